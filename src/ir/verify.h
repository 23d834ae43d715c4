// The verifier. Everything after it may assume well-formed graphs whose sizes in bytes fit in 62 bits.
#pragma once

#include "ir/graph.h"

// Checks one node, or a prototype, against its operands and graphs, which it takes to be sound.
bool verify_node(const Node *node, Error *error);
// Checks every node of the graph and of the graphs that it uses.
bool verify_graph(const Graph *graph, Error *error);
// Gives a prototype the result shapes that its operands imply, and checks it. Where an op leaves part of
// its result free, such as a reshape's sizes or a dot's element type, that part is taken from `shape`.
bool infer_results(Arena *arena, Node *prototype, Error *error);
// Whether the rank, the sizes and the size in bytes are within limits.
bool verify_shape(Shape shape, Position position, Error *error);
