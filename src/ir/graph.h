// Graphs: immutable nodes in an order where operands come first.
//
// A node with exactly one result is that value itself. The values of any other node are reached through
// OP_RESULT nodes. A graph sees only its own parameters. Equal graphs of one module are the same object.
// Nodes with side effects need no user, are never merged, and must keep their order among themselves.
#pragma once

#include "base/table.h"
#include "ir/op.h"
#include "ir/shape.h"

typedef struct Graph Graph;
typedef struct Node Node;

struct Node {
    Opcode opcode;
    int id;               // Its position in graph->nodes, to index side tables.
    Shape shape;          // Unless `results` is set.
    const Shape *results; // Set when the node has none or several.
    int result_count;     // Read it through node_result_count.
    int operand_count, graph_count;
    Node *const *operands;
    const Graph *const *graphs;
    const Integers *attributes;
    const void *data; // A constant's elements. It must outlive every module that refers to it.
    Position position;
};

struct Graph {
    int id; // Its number within the module, above those of the graphs that it uses.
    int node_count, parameter_count, result_count;
    Node *const *nodes; // The parameters first, in order. Every other node leads to a result or an effect.
    Node *const *results;
    bool has_effects;
};

typedef struct {
    Arena arena;
    const char *name;
    const Graph *entry;
    const bool *donated; // For each parameter of the entry, whether a result may take its memory. Or NULL.
    Table graphs;
    Position elided_constant; // Of the first `{...}` in the source, read as zeros. Line 0 if there is none.
} Module;

bool module_open(Module *module, Error *error);
void module_release(Module *module);

static inline bool node_has_trait(const Node *node, unsigned trait) {
    return (op_info[node->opcode].traits & trait) != 0;
}
static inline int64_t attribute_value(const Node *node, int attribute) {
    return node->attributes[attribute].values[0];
}
static inline int node_result_count(const Node *node) {
    return node->results ? node->result_count : 1;
}
static inline Shape node_result_shape(const Node *node, int result) {
    return node->results ? node->results[result] : node->shape;
}
static inline bool node_is_product(const Node *node) {
    return node->opcode == OP_MULTIPLY || node->opcode == OP_MULTIPLY_TF32 ||
           node->opcode == OP_MULTIPLY_UNTIL || node->opcode == OP_DOT_HALVES || node->opcode == OP_DOT_BYTES;
}
static inline bool node_updates_in_runs(const Node *node) {
    return node->opcode == OP_SCATTER && node->attributes[SCATTER_RUN_DIMENSION].count;
}

// Of a dot or a convolution.
static inline FactorFormat node_factor_format(const Node *node) {
    Integers list = node->attributes[node->opcode == OP_DOT ? DOT_FACTORS : CONVOLUTION_FACTORS];
    return list.count ? (FactorFormat)list.values[0] : FACTORS_EXACT;
}
// The same, unless its types leave nothing to round: it must sum in f32, and have a factor of that type.
FactorFormat node_rounds_factors(const Node *node);

bool node_has_effects(const Node *node); // Its own, or those of its graphs.
bool node_is_elementwise(const Node *node);
// Whether the node names its operand's bytes anew: a reshape, or a bitcast-convert that changes the rank.
bool node_is_view(const Node *node);
// Whether every element is the same known real value, and if so its bits.
bool node_is_splat(const Node *node, uint64_t *bits);

// For each node id, how many operand slots and results of the graph refer to it.
int *graph_count_uses(Arena *arena, const Graph *graph);

// Whether a reducer is a single add, multiply, maximum, minimum, and, or or xor of its two real
// parameters. Such a reduction may be reordered, and has an identity.
bool graph_monoid(const Graph *reducer, Opcode *opcode);
uint64_t monoid_identity(Opcode opcode, ElementType type);
