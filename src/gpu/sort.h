// OP_ARGSORT on the GPU, as a few launches of kernels made for its shapes and keys.
#pragma once

#include "codegen/emitter.h"

typedef struct {
    int variant; // Which kernel, below SortPlan.variant_count.
    int64_t blocks;
    Integers numbers;
} SortLaunch;

// Each kernel takes the result, the operands and the scratch, and then the launch's numbers.
typedef struct {
    int variant_count;
    LIST(SortLaunch) launches;
    int64_t scratch_bytes;
} SortPlan;

SortPlan plan_sort(Arena *arena, const Node *argsort);
void emit_sort_kernel(Unit *unit, const char *name, const Node *argsort, int variant);
