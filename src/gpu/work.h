// One nest as the work of one thread.
#pragma once

#include "codegen/evaluate.h"
#include "codegen/tile.h"
#include "gpu/primitives.h"

typedef struct {
    Tile *tile;
    Emitter *emitter;
    const Nest *nest;
    const Threads *threads;
    Evaluator evaluator;
    const Index *thread, *block; // The block counts from the nest's first.
    Value scratch;               // The nest's own shared memory.
    int lanes;
    const Index *position; // Of the present point, row-major in the nest's domain.
    Value is_active;       // If set, stores happen only where it holds.
    PairMap staged;        // Places in shared memory, by source and offset.
    PairMap results;       // What is in registers at the present position, by maker and number.
} Work;

// Runs one block of the kernel. `arrays.local` is its shared memory.
void emit_block(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value block);

// One for each pattern.
void emit_dealt_nest(Work *work);
void emit_transpose(Work *work);
void emit_product(Work *work);
void emit_sweep(Work *work);
// At the present position.
void emit_maps(Work *work);
void emit_update(Work *work, const Stage *stage);

// Until `results` is emptied, this stands for any element of that result.
void hold_result(Work *work, const Node *maker, int result, Value value);
// Stores one result of a reduction at the present position. The epilogue follows the last of them.
void store_total(Work *work, const Stage *stage, int result, Value total);
void emit_epilogue(Work *work, const Stage *reduction);

const Point *work_point(Work *work, const Stage *stage);
void work_store(Work *work, Place place, Value value);
Array scratch_array(Work *work, ElementType type, int64_t byte_offset, int64_t elements);

// Whether index < limit, added to `so_far`. Both conditions are unset where they always hold.
Value also_below(Emitter *emitter, Value so_far, const Index *index, const Index *limit);
// The index, or the last one below the limit.
const Index *clamp_below(Emitter *emitter, const Index *index, const Index *limit);
// The lanes of the vector with this number.
const Index *vector_positions(Emitter *emitter, const Index *number, int lanes);

// Running totals. `monoids` has each one's reducer, or is NULL if they may not regroup.
typedef struct {
    int count;
    Value *values;
    const Graph **monoids;
} Totals;

Value monoid_start(const Emitter *emitter, const Graph *monoid, int lanes);
// A loop of `count` turns, each of which adds `chain` terms to a total. Float sums go in blocks.
typedef struct {
    void (*emit)(void *state, const Index *turn);
    void *state;
    int64_t count, chain;
} Repeat;

void emit_repeat(Emitter *emitter, Totals totals, Repeat repeat);
