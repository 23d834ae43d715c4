// Shares a program's functions out among LLVM modules, and compiles those on all threads.
#pragma once

#include "codegen/llvm.h"

typedef enum { OUTPUT_OBJECT, OUTPUT_ASSEMBLY, OUTPUT_LLVM } OutputForm;

typedef struct {
    const Target *target;
    OutputForm form;
    int threads; // 0 means all.
    bool is_one_module;
    bool is_hasty; // The code does so little that its speed does not matter.
    int function_count;
    const int *sizes; // Of each function, in instructions, roughly.
    // Called on any thread. Returns the function if it has stack buffers that belong in registers, or NULL.
    LLVMValueRef (*emit)(void *state, Unit *unit, int function);
    void *state;
} Compilation;

typedef struct {
    LIST(int) functions;
    int size;
    LLVMMemoryBufferRef output;
    Error error;
} Batch;

typedef LIST(Batch) Batches;

// The caller releases the batches, even after a failure.
bool compile_batches(Arena *arena, const Compilation *compilation, Batches *batches, Error *error);
void batches_release(Batches *batches);
void batches_write(const Batches *batches, FILE *stream);
