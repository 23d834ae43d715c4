// Scheduling one loop nest: its axes, their order, and which of them go in vector lanes and side by side.
#pragma once

#include "kernel/kernel.h"

// Finds the axes. Fails if the members' domains cannot be cut the same way. The tiled axis comes out as
// long as it can be, for the caller to shorten to the kernel's run.
bool find_axes(Arena *arena, Nest *nest, int64_t tile_extent);

typedef struct {
    // A turn along the tiled axis and `granule` must have a common multiple of at most `largest_block`.
    int64_t granule, largest_block;
    double memory_cycles; // The nest cannot be faster than its data arrives.
} NestLimits;

// Chooses the cheapest lanes and copies, and sets nest->cycles and nest->size.
void choose_vectors(Scheduler *scheduler, Nest *nest, NestLimits limits);
// Settles order, cuts, tails, strips and unrolling.
void arrange_loops(Scheduler *scheduler, Nest *nest, const Kernel *kernel);

const Member *nest_member(const Nest *nest, const Node *value); // NULL if it is made elsewhere.
Axis *nest_tiled_axis(const Nest *nest);                        // NULL if the kernel is one tile.
Effort nest_effort(const Nest *nest);
// How often, in one tile, a product goes down the factor that fills the lanes. 1 for any other nest.
int64_t nest_passes(const Nest *nest, const Kernel *kernel);
void nest_move_axis(Nest *nest, int from, int to);

static inline int64_t axis_turn(const Axis *axis) {
    return (int64_t)axis->lanes * axis->copies;
}

// The terms of a product so short that they are unrolled, with one factor's kept in registers. Otherwise 0.
static inline int64_t stage_filter_taps(const Stage *stage) {
    int64_t terms = stage_extent(stage, stage->ordered);
    return stage->factor_dimensions[0] && terms <= MOST_INLINE_TERMS ? terms : 0;
}

// How many totals the copies of an ordered axis keep apart, in a reduction that may regroup.
static inline int totals_of_copies(int copies, int lanes) {
    return lanes > 1 || copies < 4 ? copies : 4;
}
