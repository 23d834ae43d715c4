// What the verifier's files share. Each rule checks one kind of node and works out its result.
#pragma once

#include "ir/graph.h"

// Wide enough for a product of two sizes or attributes.
typedef __int128 WideInteger;

static const int64_t LARGEST_EXTENT = ((int64_t)1 << 62) - 1;

typedef struct {
    const Node *node;
    Error *error;
    // What a rule works out. They start as the first operand's type, no sizes and one result.
    ElementType type;
    IntegerBuffer sizes;
    int result_count;
} Inference;

static inline Shape operand_shape(const Inference *inference, int operand) {
    return inference->node->operands[operand]->shape;
}

// Fails at the node, with a message that starts with the op's name.
bool reject(Inference *inference, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool add_size(Inference *inference, WideInteger size);
bool add_sizes(Inference *inference, Integers sizes);
// Adds the sizes of the dimensions that are not in the set.
bool add_other_sizes(Inference *inference, Shape shape, uint64_t dimensions);
bool expect_operand(Inference *inference, int operand, Shape expected);
bool expect_length(Inference *inference, const char *name, Integers list, int length);
// Adds the dimensions to a set, one bit each. Fails if one is out of range or there already.
bool claim_dimensions(Inference *inference, const char *name, Integers dimensions, int rank, uint64_t *set);
// An attribute that names exactly one dimension.
bool expect_dimension(Inference *inference, int attribute, int rank);
// The first `count` operands have equal sizes, and the graph folds two scalars of each type into one.
bool expect_reducer(Inference *inference, int graph, int count);
// The graph takes two scalars of each of the first `count` operands' types, and gives a pred.
bool expect_comparator(Inference *inference, int graph, int count);
// Checks the arrays, initial values and reducer of a reduce or a reduce-window.
bool expect_reduction(Inference *inference);

// In verify_movement.c.
bool infer_broadcast(Inference *inference);
bool infer_reshape(Inference *inference);
bool infer_transpose(Inference *inference);
bool infer_reverse(Inference *inference);
bool infer_slice(Inference *inference);
bool infer_pad(Inference *inference);
bool infer_concatenate(Inference *inference);
bool infer_dynamic_slice(Inference *inference);
bool infer_dynamic_update_slice(Inference *inference);
bool infer_gather(Inference *inference);
bool infer_scatter(Inference *inference);
bool infer_slide(Inference *inference);

// In verify_windows.c.
bool infer_reduce_window(Inference *inference);
bool infer_select_and_scatter(Inference *inference);
bool infer_dot(Inference *inference);
bool infer_convolution(Inference *inference);
