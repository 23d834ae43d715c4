// On a GPU, a large product with few terms may cost less to compute again in each reduction that reads it
// than to store. Each such reduction is then a sweep, with the product among its kernel's stages.
#pragma once

#include "kernel/kernel.h"

typedef LIST(Member) Members;

// Marks, by node id, the products that might be treated so and all that lies between them and their
// reductions.
void find_recomputed(const Target *target, Arena *arena, const Graph *graph, bool *recomputed);
// Leaves the mark only on the stages that gain by it. `stages` is by node id, and NULL for any other node.
void confirm_recomputed(Scheduler *scheduler, const Graph *graph, Stage *const *stages, bool *recomputed);
// The marked stages that this one reads, and then itself.
Members members_for_stage(Arena *arena, const Stage *stage, Stage *const *stages, const bool *recomputed);
