// Building graphs. Equal nodes are made once, and nodes that lead to no result are dropped at the end.
// A node with side effects is the exception to both, so build one only if it is to run.
//
// The build functions copy their arguments, but for a constant's data. They check nothing and never
// return NULL; verify_node does the checking. After a failure, builder_finish returns NULL.
// Give each building call its own statement where order matters: C leaves argument order unspecified.
#pragma once

#include "ir/graph.h"

typedef struct Builder Builder;

// Sees a node before it is made. Returns an equal value, or NULL to have the node made as it is.
// `node` is temporary. Several values are returned as a tuple.
typedef Node *(*Rule)(Builder *builder, const Node *node);

struct Builder {
    Module *module;
    Arena *arena;
    Error *error;
    Position position;   // Given to new nodes.
    Rule simplify;       // If set, it sees every node, those that it builds itself too.
    void *state;         // For the rules.
    const Graph *source; // The graph being rewritten. A node that `rule` sees still has its id there.
    LIST(Node *) nodes, parameters;
    Table interned;
};

Builder builder_open(Module *module, Error *error);
// Renumbers the nodes, which belong to the graph from then on.
const Graph *builder_finish(Builder *builder, int result_count, Node *const *results);

// A prototype with `results` set and a result_count of 1 makes an ordinary single-valued node.
Node *build_node(Builder *builder, const Node *prototype);
Node *build_parameter(Builder *builder, Shape shape);                // The next one in order.
Node *build_result(Builder *builder, Node *node, int result);        // The node itself if it has one result.
Node *build_tuple(Builder *builder, int count, Node *const *values); // The value itself if there is one.
// Builds a copy of the graph's nodes on these arguments, and returns its results as a tuple.
Node *build_inline(Builder *builder, const Graph *graph, Node *const *arguments);

Node *build_constant(Builder *builder, Shape shape, const void *data);
Node *build_splat_bits(Builder *builder, Shape shape, uint64_t bits); // Real types only, as the next.
Node *build_splat(Builder *builder, Shape shape, double value);
Node *build_iota(Builder *builder, Shape shape, int dimension);

// The result has the operands' shape.
Node *build_unary(Builder *builder, Opcode opcode, Node *operand);
Node *build_binary(Builder *builder, Opcode opcode, Node *left, Node *right);
Node *build_ternary(Builder *builder, Opcode opcode, Node *first, Node *second, Node *third);
Node *build_compare(Builder *builder, Direction direction, Node *left, Node *right);

// These return the operand itself where they would change nothing.
Node *build_convert(Builder *builder, Node *operand, ElementType type);
Node *build_bitcast_convert(Builder *builder, Node *operand, ElementType type); // Keeps the sizes.
Node *build_broadcast(Builder *builder, Node *operand, Integers sizes, Integers dimensions);
Node *build_reshape(Builder *builder, Node *operand, Integers sizes);
Node *build_transpose(Builder *builder, Node *operand, Integers permutation);
Node *build_reverse(Builder *builder, Node *operand, Integers dimensions);
Node *build_slice(Builder *builder, Node *operand, Integers starts, Integers limits, Integers strides);
Node *build_slice_along(Builder *builder, Node *operand, int dimension, int64_t start, int64_t limit);
Node *build_pad(Builder *builder, Node *operand, Node *value, Integers low, Integers high, Integers interior);
Node *build_concatenate(Builder *builder, int count, Node *const *operands, int dimension);

const Graph *build_monoid(Builder *builder, Opcode opcode, ElementType type);
Node *build_reduce(Builder *builder, Opcode monoid, Node *operand, Node *initial, Integers dimensions);
Node *build_identity(Builder *builder, Opcode monoid, ElementType type); // A scalar.

// Rebuilds a graph, and each graph that it uses, once. `rule` sees each old node with its operands and
// graphs already rebuilt. Either rule may be NULL.
typedef struct {
    Rule rule;
    Rule simplify; // See Builder.
    void *state;
    bool skip_scalar_graphs; // Copy reducers and comparators as they are.
} Rewrite;

const Graph *rewrite_graph(Module *module, const Graph *graph, Rewrite rewrite, Error *error);
