// The CPU back end: from a fused graph to a program that the runtime can run.
#pragma once

#include "ir/graph.h"
#include "runtime/archive.h"
#include "runtime/program.h"
#include "target/target.h"

#include <stdio.h>

// Adds the records of the custom calls to the archive, and then what cpu_load reads. `threads` bounds those
// used to compile; 0 means all.
bool cpu_compile(Module *module, const Target *target, int threads, Archive *archive, Error *error);

typedef struct {
    Program program;
    char *code;
    int64_t code_bytes;
    void *functions[];
} CpuExecutable;

// The archive must outlive the executable.
CpuExecutable *cpu_load(const char **cursor, Error *error);
void cpu_release(CpuExecutable *executable); // Harmless on NULL.

typedef enum { CPU_TEXT_KERNELS, CPU_TEXT_LLVM, CPU_TEXT_ASSEMBLY } CpuText;

// Writes the tile programs, LLVM IR or assembly that cpu_compile would make.
bool cpu_print(Module *module, const Target *target, CpuText form, FILE *stream, Error *error);
