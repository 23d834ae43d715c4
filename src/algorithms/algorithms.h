// Ops of HLO and StableHLO that the IR lacks, as whole algorithms in the ops that it has.
//
// Each function checks its operands. It returns the results as build_tuple does, or NULL after a failure at
// builder->position.
#pragma once

#include "ir/builder.h"

typedef enum { GENERATOR_THREEFRY, GENERATOR_PHILOX } Generator;

// The next state, and an array of this shape. Both have XLA's bits.
Node *build_random_bits(Builder *builder, Generator generator, Node *state, Shape shape);

typedef struct {
    bool is_left; // Solves op(a) x = b, and not x op(a) = b.
    bool is_lower, has_unit_diagonal;
    bool is_transposed, is_conjugated; // What op does.
} TriangularForm;

// Both take batches of matrices, and read only the named triangle.
Node *build_triangular_solve(Builder *builder, Node *matrix, Node *right_side, TriangularForm form);
// The other triangle of the factor is zero. A matrix that is not positive definite gives all NaNs.
Node *build_cholesky(Builder *builder, Node *matrix, bool is_lower);
