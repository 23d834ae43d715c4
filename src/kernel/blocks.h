// Scheduling for a GPU: how a kernel's nests map to blocks of threads.
#pragma once

#include "kernel/kernel.h"

// Takes a kernel whose nests are formed. Fails if they cannot share a kernel with this tile axis.
bool schedule_blocks(Scheduler *scheduler, Kernel *kernel);

// Each fails, and leaves the nest as it was, if the nest is not of its kind.
bool schedule_transpose(Scheduler *scheduler, Nest *nest);
bool schedule_product(Scheduler *scheduler, Nest *nest);
// Takes a kernel with no nests yet. Fails unless it is inner products, and reductions that can sweep them.
bool schedule_sweep(Scheduler *scheduler, Kernel *kernel);
// Whether the stage is a product that a sweep could compute.
bool may_be_inner_product(const Stage *stage);

// Whether lanes along an axis can move this access with aligned vectors.
bool is_aligned_for_lanes(const Access *access, const Axis *axis, int lanes);
// Device cycles, from the launch to the end.
double block_cycles(const Target *target, const Kernel *kernel);

// Without tensor cores, a product's block is a square of threads. No thread or warp has more parts of a side.
enum { PRODUCT_SIDE = 16, MOST_PRODUCT_PARTS = 4 };
// What a warp multiplies at once on tensor cores.
enum { MATRIX_ROWS = 16, MATRIX_COLUMNS = 8, MATRIX_TERM_BYTES = 32 };
enum { MOST_INNER_TERMS = 256, MOST_SWEEP_COLUMNS = 128, MOST_SWEEP_ROW_PARTS = 2 };
