// Graphs on scalars, such as reducers and comparators, applied to whole arrays.
#pragma once

#include "passes/rebuild.h"

// The value of each node of the graph, by id, when it is applied to every element of arguments that have
// these sizes. Fails and returns NULL unless the graph is elementwise work on single elements, perhaps
// under conditionals.
Node **lift_nodes(Builder *builder, const Graph *graph, Node *const *arguments, Integers sizes);
// Only the values of its results.
Node **lift_results(Builder *builder, const Graph *graph, Node *const *arguments, Integers sizes);

// Given a conditional's index and the results of each of its branches, picks the right ones by selects.
// The index is a scalar, or has the sizes of the results. Returns a tuple.
Node *build_branch_selects(Builder *builder, const Node *conditional, Node **const *branch_results);
