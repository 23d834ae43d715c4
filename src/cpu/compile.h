// The CPU back end: from a fused graph to a program that the runtime can run.
#pragma once

#include "ir/graph.h"
#include "runtime/program.h"
#include "target/target.h"

#include <stdio.h>

typedef struct CpuExecutable CpuExecutable;

// The executable keeps nothing of the module. `threads` bounds those used to compile; 0 means all.
CpuExecutable *cpu_compile(Module *module, const Target *target, int threads, Error *error);
const Program *cpu_program(const CpuExecutable *executable);
void cpu_release(CpuExecutable *executable);

typedef enum { CPU_TEXT_KERNELS, CPU_TEXT_LLVM, CPU_TEXT_ASSEMBLY } CpuText;

// Writes the tile programs, LLVM IR or assembly that cpu_compile would make.
bool cpu_print(Module *module, const Target *target, CpuText form, FILE *stream, Error *error);
