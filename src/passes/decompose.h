// The rules of the decompose pass. Each is a Rule that takes a node whose graphs are plain scalar ones.
// They return NULL to keep the node, and after a failure.
#pragma once

#include "passes/scalar_graph.h"

// Takes a reduce, reduce-window or scatter.
Node *decompose_combining(Builder *builder, const Node *node);
Node *decompose_reduce_window(Builder *builder, const Node *node);
Node *decompose_select_and_scatter(Builder *builder, const Node *node);
Node *decompose_sort(Builder *builder, const Node *node);
Node *decompose_top_k(Builder *builder, const Node *node);

// Whether each element is an integer equal to its own position along the dimension.
bool counts_along(const Node *node, int dimension);
