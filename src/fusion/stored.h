// The first half of fusion: which values are stored. Every other value is computed where it is used.
#pragma once

#include "kernel/kernel.h"

// All by node id.
typedef struct {
    bool *stored;     // Stages read it from memory.
    bool *outside;    // Something other than a stage needs it: a result, control flow, an update's base.
    bool *recomputed; // See recomputed.h.
} Storage;

// Whether the node stays as it is in the fused graph, outside every kernel.
bool is_outside_kernels(const Node *node);
bool choose_stored_values(Scheduler *scheduler, const Graph *graph, Storage *storage);
