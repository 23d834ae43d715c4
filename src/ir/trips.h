// How often a loop runs, where that can be told without running it.
#pragma once

#include "ir/graph.h"

// The trips of a loop that ends by a counter alone: one that starts at a constant, steps by another and is
// compared with a third, without wrapping round. Otherwise -1. The graphs may be fused.
int64_t count_trips(Node *const *initial, const Graph *condition, const Graph *body);
