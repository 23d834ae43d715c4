// Building steps that several passes share.
#pragma once

#include "ir/builder.h"

typedef LIST(Node *) NodeList;

// A builder for a graph that a node of `outer` will use, under the same rules.
Builder builder_nested(const Builder *outer);
// Makes the node as it is, without asking builder->simplify.
Node *build_unsimplified(Builder *builder, const Node *prototype);
// The same, with each graph replaced by what `rebuild` makes of it. NULL if that fails.
Node *build_with_graphs(Builder *builder, const Node *prototype,
                        const Graph *(*rebuild)(const Builder *outer, const Graph *graph));
// By id, how many readers each node of builder->source has. `counted` remembers them.
const int *source_use_counts(const Builder *builder, PairMap *counted);
// Ends a pass. False if the graph is NULL.
bool set_entry(Module *module, const Graph *graph);

// Gives a new builder the parameters of the graph, and returns them.
Node **build_parameters_like(Builder *builder, const Graph *graph);
// A prototype of a node from another graph, on the `values` that stand for that graph's nodes by id. Its
// operand list lives in `operands`.
Node node_on_values(Builder *builder, const Node *node, Node *const *values, NodeList *operands);
// A table of values by node id that holds the arguments of the graph.
Node **bind_arguments(Builder *builder, const Graph *graph, Node *const *arguments);
// The entries of such a table for the graph's results.
Node **results_among(Builder *builder, const Graph *graph, Node *const *values);
// The shapes of the values, for the `results` of a prototype.
Shape *shapes_of_values(Builder *builder, int count, Node *const *values);

// A scalar, repeated.
Node *build_filled(Builder *builder, Node *scalar, Integers sizes);
// The elementwise op of `node` on other operands, which may have other sizes.
Node *build_elementwise_like(Builder *builder, const Node *node, Node *const *operands);
Node *build_argsort(Builder *builder, int count, Node *const *rows, const Graph *comparator, int64_t kept);
// result[row, i, ...] = rows[row, order[row, i], ...]
Node *build_gather_rows(Builder *builder, Node *rows, Node *order);

// The dimension of `reshaped` whose index always equals that of a dimension of `shape`, or -1.
int find_same_dimension(Shape reshaped, Shape shape, int dimension);
IntegerBuffer repeated(int64_t value, int count);
// first, first + 1...
IntegerBuffer consecutive(int64_t first, int count);
IntegerBuffer buffer_of(Integers list);
// The direction that gives the same answer with the operands exchanged.
Direction direction_mirrored(Direction direction);
// The answer of a comparison of two values that are ordered: `order` is negative, zero or positive.
bool direction_holds(Direction direction, int order);
