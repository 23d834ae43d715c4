// How much work a fused program does, for users to read.
#pragma once

#include "ir/graph.h"

// A loop counts as one turn, and a conditional as its dearest branch.
typedef struct {
    double flops, transcendentals;
    double bytes; // Of the arrays that each kernel reads and writes.
} Work;

Work count_work(Arena *arena, const Graph *fused);
