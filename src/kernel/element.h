// What one element of a node takes: its expansion into core ops, and from that its cost.
#pragma once

#include "ir/graph.h"

typedef struct {
    const Node *example;
    const Graph *graph; // On scalars, with a parameter for each operand. NULL for a core op.
    // For each node of the graph, the rare select that alone needs it, or NULL. See math/expand.h.
    const Node **rare_owner;
    double work; // In simple instructions.
    int size;    // Instructions of code.
} Element;

// Remembers one Element for each op and set of types.
typedef struct {
    Module *module;
    Error *error;
    Table known;
} Elements;

const Element *element_of(Elements *elements, const Node *elementwise);

// The cost of a node with its operands at hand. Movement is free but for its selects.
typedef struct {
    double work;
    int size;
} Effort;

Effort node_effort(Elements *elements, const Node *node);
Effort scalar_graph_effort(Elements *elements, const Graph *graph);
