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
    PairMap values, starts;
} Evaluator;

Value evaluate(Evaluator *evaluator, const Node *node, const Point *point);
// The total with the element at `point` combined into it, by a fused multiply-add where it is a product.
Value accumulate(Evaluator *evaluator, const Node *reduction, Value total, const Point *point);

// Where a point of the stage's domain is written. If `is_inside` is false a scatter drops it, and the
// point may be anywhere.
const Point *evaluate_destination(Evaluator *evaluator, const Node *stage, const Point *point,
                                  Value *is_inside);
