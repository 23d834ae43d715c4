// Evaluates one element of a node inside a nest, by following index maps down to the stored values.
#pragma once

#include "codegen/emitter.h"
#include "kernel/kernel.h"

typedef struct {
    Emitter *emitter;
    const Kernel *kernel;
    const Nest *nest;
    // The target's way to read a stored value. The point may lie outside it, and then any value will do.
    Value (*load)(void *state, const Node *value, const Point *point);
    void *state;
    int floor; // Loads are not lifted above this level.
    int open_branches;
    PairMap values, starts;
} Evaluator;

Value evaluate(Evaluator *evaluator, const Node *node, const Point *point);
// The same for a stored map, which is computed rather than loaded.
Value evaluate_stage(Evaluator *evaluator, const Node *node, const Point *point);
// The total with the element at `point` combined into it, by a fused multiply-add where it is a product.
Value accumulate(Evaluator *evaluator, const Node *reduction, Value total, const Point *point);
// For a sum of multiply-until: how many terms the result at `point` needs, as a float.
Value evaluate_bound(Evaluator *evaluator, const Node *reduction, const Point *point);

// Where a point of the stage's domain is written. If `is_inside` is false a scatter drops it, and the
// point may be anywhere.
const Point *evaluate_destination(Evaluator *evaluator, const Node *stage, const Point *point,
                                  Value *is_inside);

// A reduce's initial value.
Value evaluate_initial(Evaluator *evaluator, const Node *reduce, int result);
// One step of any reducer. The totals come out with this many lanes.
void accumulate_in_order(Evaluator *evaluator, const Node *reduce, Value *totals, const Point *point,
                         int lanes);

// The target's way to read and write the arrays of an update, at the innermost level.
typedef struct {
    Value (*reload)(void *state, int result, const Point *point);
    void (*store)(void *state, int result, const Point *point, Value value);
    void *state;
} Updater;

// Applies the element at `point` of a scatter's or dynamic-update-slice's updates.
void evaluate_update(Evaluator *evaluator, const Node *update, const Point *point, Updater updater);
