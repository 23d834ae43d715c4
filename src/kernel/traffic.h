// What a tiled kernel stores locally, and what it pays to move its data.
#pragma once

#include "kernel/kernel.h"

// Lists the values that pass from nest to nest and are not outputs. With `every`, the outputs too.
void find_locals(Arena *arena, const Target *target, Kernel *kernel, bool every);
// Gives the locals their sizes and offsets for this block, and returns the bytes that they span.
int64_t place_locals(Kernel *kernel, int64_t block);
double touched_bytes(const Access *access, Shape source);
double written_bytes(const Stage *stage);
// Bytes read and written outside the kernel for each position of the tile axis.
double bytes_per_position(const Kernel *kernel);
// Cycles that one core would spend on memory beyond the nearest cache.
double traffic_cycles(const Target *target, const Kernel *kernel);
// The part of that which one nest must wait for, however the kernel is tiled.
double arrival_cycles(const Target *target, const Kernel *kernel, const Nest *nest);
// Nests take turns, so a tile would first wait for memory and then compute while memory idles. Instead the
// busiest nest fetches the next tile's inputs, and the lines that later nests will write.
void plan_prefetches(Arena *arena, const Target *target, Kernel *kernel);
