// The GPU back end: from a fused graph to PTX and launches. It needs no GPU.
#pragma once

#include "cuda/program.h"
#include "ir/graph.h"
#include "target/target.h"

#include <stdio.h>

// The program lives in the module's arena, and its constants too. `threads` is as for cpu_compile.
const GpuProgram *gpu_compile(Module *module, const Target *target, int threads, Error *error);

typedef enum { GPU_TEXT_KERNELS, GPU_TEXT_LLVM, GPU_TEXT_PTX } GpuText;

// PTX comes as one module.
bool gpu_print(Module *module, const Target *target, GpuText form, FILE *stream, Error *error);
