// The verifier. Everything after it may assume well-formed graphs whose sizes in bytes fit in 62 bits.
#pragma once

#include "ir/graph.h"

// Checks one node, or a prototype, against its operands and graphs, which it takes to be sound.
bool verify_node(const Node *node, Error *error);
// Checks every node of the graph and of the graphs that it uses.
bool verify_graph(const Graph *graph, Error *error);
