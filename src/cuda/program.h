// A compiled GPU program as the CUDA runtime sees it: PTX, and steps for the host to take.
#pragma once

#include "runtime/program.h"
#include "target/target.h"

typedef struct {
    int module;
    const char *name;
    int dynamic_shared_bytes; // What each launch of it asks for.
} GpuFunction;

typedef enum {
    GPU_STEP_LAUNCH, // Its parameters are the slots' addresses, then the numbers as 64 bits each.
    GPU_STEP_BLAS,   // Product number `function`. Slots: the result, then the operands. Numbers: see blas.h.
    GPU_STEP_COPY,   // Slots: the destination, then the source.
    GPU_STEP_SWAP,   // The same, at the end of a while's body, by exchanging the slots' memory. When
                     // the loop ends after an odd number, the host copies once and swaps back.
    GPU_STEP_WHILE,  // Slot: the pred that the first list leaves. Lists: the condition, then the body.
    GPU_STEP_REPEAT, // A while with no condition to run. Number: its trips.
    GPU_STEP_CONDITIONAL, // Slot: a pred of one byte (lists: true, false), or an s32 that picks a list, the
                          // last if it is out of range.
    GPU_STEP_CALL,        // Custom call number `function`. Slots: its operands, then its results. The one
                          // number says how many are operands.
} GpuStepKind;

typedef struct GpuStep GpuStep;

typedef struct {
    int count;
    const GpuStep *items;
} GpuSteps;

struct GpuStep {
    GpuStepKind kind;
    int function;
    int64_t blocks;

    int slot_count, number_count, list_count;
    const int32_t *slots;
    const int64_t *numbers;
    const GpuSteps *lists;
};

// Every array must start on a multiple of 16 bytes. Offsets among constants and temporaries do.
typedef struct {
    int module_count, function_count, product_count, slot_count;
    const char *const *modules; // PTX, each ending in a NUL.
    const GpuFunction *functions;
    const Slot *slots;
    const char *constants;
    const void *calls; // The records of the custom calls.
    int64_t constant_bytes, temporary_bytes, call_bytes;
    GpuSteps steps;
} GpuProgram;
