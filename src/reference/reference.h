// The reference evaluator: plain loops over whole arrays, for every op. It is the oracle of the tests,
// so it shares no code with the passes or the back ends.
#pragma once

#include "ir/graph.h"

// Arrays are dense and row-major, and the caller owns them all.
bool reference_run(const Graph *graph, const void *const *arguments, void *const *results, Error *error);
// Makes one custom call, on its operands and then its results.
typedef bool (*ReferenceCall)(void *state, const Node *node, void *const *arrays, Error *error);
// As reference_run, which refuses custom calls.
bool reference_run_calling(const Graph *graph, ReferenceCall call, void *state, const void *const *arguments,
                           void *const *results, Error *error);
// One node, or a prototype, on the data of its operands. For constant folding.
bool reference_run_node(const Node *node, const void *const *operands, void *const *results, Error *error);
