// Ops of HLO and StableHLO that the IR lacks, as whole algorithms in the ops that it has.
//
// Each function checks its operands. It returns the results as build_tuple does, or NULL after a failure at
// builder->position.
#pragma once

#include "ir/builder.h"

typedef enum { GENERATOR_THREEFRY, GENERATOR_PHILOX } Generator;

// The next state, and an array of this shape. Both have XLA's bits.
Node *build_random_bits(Builder *builder, Generator generator, Node *state, Shape shape);

// New numbers on every run: uniform from `first` up to `second`, or normal with that mean and deviation.
Node *build_random_numbers(Builder *builder, bool is_normal, Node *first, Node *second, Shape shape);

typedef enum { BATCH_NORM_INFERENCE, BATCH_NORM_TRAINING, BATCH_NORM_GRADIENT } BatchNorm;

Node *build_batch_norm(Builder *builder, BatchNorm kind, int count, Node *const *operands, int64_t feature,
                       double epsilon);

typedef struct {
    int64_t dimension;
    bool is_reversed;
} ScanForm;

// Runs `body` on each slice of the inputs in turn. It takes those slices and then the carries, and gives
// slices of the outputs and then the next carries. `results` are the shapes of the whole outputs and of the
// carries.
Node *build_scan_loop(Builder *builder, ScanForm form, const Graph *body, int operand_count,
                      Node *const *operands, int result_count, const Shape *results);

enum { TRANSPOSITIONS = 3 };
extern const char
    *const transposition_names[TRANSPOSITIONS]; // None, plain and conjugated, as both formats spell them.

typedef struct {
    bool is_left; // Solves op(a) x = b, and not x op(a) = b.
    bool is_lower, has_unit_diagonal;
    bool is_transposed, is_conjugated; // What op does.
} TriangularForm;

// Both take batches of matrices, and read only the named triangle.
Node *build_triangular_solve(Builder *builder, Node *matrix, Node *right_side, TriangularForm form);
// The other triangle of the factor is zero. A matrix that is not positive definite gives all NaNs.
Node *build_cholesky(Builder *builder, Node *matrix, bool is_lower);
