// One turn of a nest's innermost loop: the stages' work on every lane and copy, and their running totals.
#pragma once

#include "codegen/evaluate.h"
#include "codegen/tile.h"
#include "cpu/memory.h"

// The part of an axis that the present turn covers.
typedef struct {
    const Index *start;
    int64_t length;
} Span;

typedef struct {
    Tile *tile;
    Emitter *emitter;
    const Nest *nest;
    Evaluator evaluator;
    Memory memory;
    Span *spans;        // For each axis.
    int kept_axes;      // Those before the ordered ones.
    const Index *strip; // The strip's number, if the nest has strips.
    const Index *bound; // How many terms the present results need, or NULL for all.
    PairMap asked;      // What the present turn has prefetched.
    // The totals of all reductions: `width` values for each copy that has totals of its own.
    Value *totals;
    int width, total_count;
} Turn;

Turn *turn_open(Tile *tile, const Nest *nest);
void emit_turn(Turn *turn);

// Around the ordered loops.
void open_totals(Turn *turn);
void store_totals(Turn *turn);

// Whether some total is a float sum, which drifts unless it is taken in blocks.
bool has_float_sum(const Turn *turn);
// Starts the sums afresh for a block, and adds the block to the sums before it.
Value *set_totals_aside(Turn *turn);
void add_totals_back(Turn *turn, const Value *aside);
