// What the lowerings of dots and convolutions share: a sum of products, put together dimension by dimension.
#pragma once

#include "passes/rebuild.h"
#include "target/target.h"

enum { FEWEST_PACKED_REUSES = 24 }; // A register tile's height is reuse enough, without a copy.

// The builder's state.
typedef struct {
    Target target;
    Opcode multiply; // Of the left operand by the right.
} ContractionState;

// The product's dimensions are numbered in the order that they are added.
typedef struct {
    IntegerBuffer sizes, summed;
    FactorFormat format;
} Product;

typedef struct {
    Node *value;
    int64_t places[MAX_RANK]; // For each of its dimensions, the product's. Unused for a size of 1.
} Factor;

// Whether operands are ever copied first. A GPU brings each tile into shared memory, in whatever order it
// lies.
bool packs(const Builder *builder);
ElementType sum_type(const Node *node);
// Returns its number. Size 1 is left out, which keeps the rank within bounds.
int64_t add_dimension(Product *product, int64_t size, bool is_summed);
int64_t panel_width(const Builder *builder, ElementType type); // That of the best register tile.
// Adds columns of zeros to fill the last panel, if the operand is too large to stay in cache without panels.
Node *pad_to_panels(Builder *builder, Node *value, int dimension, int64_t terms, ElementType type);
// Stores the factor with its dimensions in the product's order.
void pack(Builder *builder, Factor *factor);
Node *build_sum(Builder *builder, const Product *product, const Factor *left, const Factor *right);
// The dimension that is contiguous in whatever the node is a transpose of.
int contiguous_dimension(const Node *node);
// Splits a dimension in two, the first of size `outer`.
Node *split_dimension(Builder *builder, Node *value, int64_t dimension, int64_t outer);

Node *lower_to_blas(Builder *builder, const Node *node);  // NULL unless it is large, or its transpose.
Node *lower_in_words(Builder *builder, const Node *node); // NULL unless it has narrow integers.
Node *lower_dot(Builder *builder, const Node *node);
Node *lower_convolution(Builder *builder, const Node *node);
