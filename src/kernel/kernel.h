// The tile program.
//
// A kernel is a grid of tiles, and a tile is a sequence of loop nests. Each nest runs one or more stages
// over the tile's part of their domain. Every stage has one axis that stands for the kernel's tile axis, and
// reads of another stage's value never leave the tile. So a value that only the kernel uses lives in a
// small tile-local buffer, or in registers when its readers share its nest.
#pragma once

#include "kernel/stage.h"
#include "target/target.h"

#include <stdio.h>

typedef struct {
    const Stage *stage;
    bool is_output;      // Its value is wanted outside the kernel.
    int64_t tile_stride; // Of the tile axis, in its domain.
    int nest;
    bool is_epilogue;
} Member;

// The tile axis has `extent` positions, in runs along which every access is regular. A tile is `block`
// positions of one run, or what is left of the run.
typedef struct {
    int64_t extent, run, block;
} Tiling;

static inline int64_t tiling_tiles(Tiling tiling) {
    return tiling.extent / tiling.run * ((tiling.run + tiling.block - 1) / tiling.block);
}

typedef struct {
    int64_t stride, extent; // A digit of the row-major position in the nest's domain.
    bool is_ordered;        // Reduced or scanned.
    bool is_tiled;          // It is the tiling's run.
    int lanes, copies;      // One turn of its loop does lanes * copies positions, side by side.
    int64_t block;          // On a GPU, how much of it one block takes.
    bool is_unrolled;
    bool overlaps;      // A last short turn steps back to be whole, and repeats some work.
    LIST(int64_t) cuts; // Where the loop restarts because a pad or a concatenate changes operand.
} Axis;

// An array that a nest asks the cache for as it goes, this many elements ahead of its own position.
typedef struct {
    const Node *value;
    int64_t ahead;
} Prefetch;

// A read whose lines a reduction asks for `ahead` elements before it needs them. Where a turn takes one
// element from each of several rows, the rows take turns to ask.
typedef struct {
    const Node *value;
    int64_t ahead;
    int rows;
    int64_t row_step;
} Lookahead;

// A transposed read, which goes through shared memory.
typedef struct {
    const Access *access;
    bool is_in_source_order; // Otherwise the tile lies in the nest's order.
    int64_t period, padding; // So many elements of padding after every so many, against bank conflicts.
    int64_t offset, elements;
} Staging;

// A stage's domain, seen as a batch of matrix products. Each role has some digits, outermost first.
typedef enum { FRAME_BATCH, FRAME_ROWS, FRAME_COLUMNS, FRAME_TERMS, FRAME_ROLES } FrameRole;

typedef struct {
    const Stage *stage;
    Digits roles[FRAME_ROLES];
} Frame;

int64_t frame_extent(const Frame *frame, FrameRole role);

// Part of a factor, on its way through a GPU's shared memory: some places by some terms.
typedef struct {
    const Frame *frame;
    int factor;
    FrameRole places; // Rows or columns.
    ElementType type;
    bool is_for_tensor_cores, is_contiguous_in_terms;
    int lanes; // That a thread fetches at once, along the terms if it is contiguous in them.
    int width, depth;
    bool has_terms_in_rows;
    bool deals_terms; // Of each eight, the even terms come first.
    int pitch;        // In elements.
    int start, bytes;
} Panel;

typedef struct {
    Panel sides[2]; // Rows, then columns, which have the result's last dimension.
    int64_t steps;
    int step_bytes, result_pitch;
    int warp_rows; // Among how many warps tensor cores share the rows.
} Product;

// A product with few terms, which a sweep computes in registers. Its columns are the sweep's terms.
typedef struct {
    Panel held, swept; // Rows and columns.
} InnerProduct;

// Reductions along the columns of inner products. One with columns of its own is a product in turn.
typedef struct {
    LIST(InnerProduct) inners;
    LIST(Panel) reductions; // Of the factor that has the columns. If there is none, only the frame is set.
    int row_parts;          // Matrices of rows for each warp.
    int step_terms, step_bytes;
    int64_t steps;
} Sweep;

// How a nest maps to a GPU's threads. Items are kept positions and terms ordered ones, both in vectors.
typedef struct {
    enum {
        PATTERN_COLUMNS, // Neighbouring threads take neighbouring items.
        PATTERN_ROWS,    // They take neighbouring terms.
        PATTERN_TRANSPOSE,
        PATTERN_PRODUCT,
        PATTERN_SWEEP,
    } pattern;
    int64_t items, items_per_block, terms;
    int term_threads; // How many share an item.
    int64_t first_block, blocks;
    int64_t shared_bytes;  // For its own use, after the kernel's locals.
    Integers source_order; // A transpose's axes, as its sources have them.
    LIST(Staging) stagings;
    Product product;
    Sweep sweep;
} Threads;

// How many of an item's threads are in one warp, where shuffles can combine their totals.
static inline int term_threads_in_warp(const Threads *threads) {
    int room = threads->pattern == PATTERN_ROWS
                   ? GPU_WARP_THREADS
                   : GPU_WARP_THREADS * threads->term_threads / GPU_BLOCK_THREADS;
    return room < 1 ? 1 : room < threads->term_threads ? room : threads->term_threads;
}

// How many totals for each item then meet in shared memory.
static inline int partial_totals(const Threads *threads) {
    return threads->term_threads / term_threads_in_warp(threads);
}

typedef struct {
    LIST(const Member *) members;
    // On a GPU, maps over the results of its reductions, done by the thread that ends up with each total.
    LIST(const Member *) epilogue;
    LIST(Axis) axes; // Outermost first. Ordered axes come last.
    int64_t tile_stride;
    // If not 0, the first ordered axis goes in strips of this length. The loop over strips is outermost,
    // and sums carry over in the result.
    int64_t strip;
    LIST(Prefetch) prefetches;
    LIST(Lookahead) lookaheads;
    Threads threads;
    double cycles; // For the whole domain, with all data in the nearest cache.
    int size;      // Instructions of code.
} Nest;

typedef struct {
    const Node *value;
    ElementType type; // f32 for a computed bf16, which saves narrowing and widening it.
    int64_t stride;   // Of the tile axis, in the value. The buffer has `block` positions along that axis.
    int64_t offset, bytes;
    int first_nest, last_nest;
    bool is_input; // The first nest keeps a copy of what it reads, for the others.
} Local;

typedef struct {
    const Graph *graph;
    const bool *stored; // By node id.
    int member_count;
    Member *members;
    Tiling tiling;
    LIST(Nest) nests;
    LIST(Local) locals;
    int64_t local_bytes;
    bool is_parallel;
    // On a GPU, a block is a tile, unless each nest has blocks of its own.
    bool has_own_blocks;
    int64_t blocks, shared_bytes;
    double cycles; // Elapsed, with memory traffic and the launch.
    int size;
} Kernel;

typedef struct {
    Arena *arena;
    const Target *target;
    IndexPool pool;
    Elements elements;
} Scheduler;

Scheduler scheduler_open(Module *module, const Target *target, Error *error);

// The one test of whether stages can share a kernel. If they can, it chooses the tiling and fills in
// kernel->cycles; with `in_full`, the rest of the kernel too. Producers must come before their readers.
bool share_kernel(Scheduler *scheduler, int count, const Member *members, bool in_full, Kernel *kernel);

// Schedules the graph of a fusion. Its stages are its results, its copies and all that is not a map.
Kernel *schedule_kernel(Scheduler *scheduler, const Graph *graph);

const Member *kernel_member(const Kernel *kernel, const Node *value); // NULL for an input.
void kernel_print(const Kernel *kernel, int indent, FILE *stream);
