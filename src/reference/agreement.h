// Whether a target's results agree with the reference evaluator.
//
// The graph is evaluated on ranges: each element holds the least and greatest value that a correct
// target can give. Integers, data movement and exactly rounded ops on exact operands have a single value.
// Math functions are evaluated in f64 and widened by their stated ULPs, sums by a small multiple of
// epsilon times the sum of their terms' sizes, and a product that feeds a sum may stay unrounded.
// Any NaN matches any NaN, and a zero from a reduction may have either sign.
#pragma once

#include "ir/graph.h"

// False at the first element out of its range, with a message that names it and gives both values.
bool reference_check(const Graph *graph, const void *const *arguments, const void *const *results,
                     Error *error);
// The same, but a dot's or a convolution's f32 factors may be rounded either way, if its precision allows.
bool reference_check_gpu(const Graph *graph, const void *const *arguments, const void *const *results,
                         Error *error);

// How much a check proves. An element is undetermined, and passes with any value, where rounding could
// change an index, a branch or whether it is NaN.
typedef struct {
    int64_t exact, bounded, undetermined;
} Coverage;

// As reference_check, and adds the elements that passed to `coverage`.
bool reference_check_coverage(const Graph *graph, const void *const *arguments, const void *const *results,
                              Coverage *coverage, Error *error);
