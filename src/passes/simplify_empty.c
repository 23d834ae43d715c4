// Removes work on arrays with no elements, so that no back end meets a loop of no turns.
#include "passes/simplify.h"

static bool is_empty(const Node *node) {
    return !node->results && !shape_elements(node->shape);
}

static Node *build_zeros(Builder *builder, Shape shape) {
    static const uint64_t zero[2];
    if (!shape_elements(shape))
        return build_constant(builder, shape, zero);
    return build_filled(builder, build_constant(builder, (Shape){.type = shape.type}, zero),
                        shape_sizes(shape));
}

// Each result is filled with its own scalar, or else with zeros.
static Node *fill_results(Builder *builder, const Node *node, Node *const *scalars) {
    int count = node_result_count(node);
    Node **results = NEW_ARRAY(builder->arena, Node *, count);
    for (int at = 0; at < count; at++) {
        Shape shape = node_result_shape(node, at);
        results[at] =
            scalars ? build_filled(builder, scalars[at], shape_sizes(shape)) : build_zeros(builder, shape);
    }
    return build_tuple(builder, count, results);
}

static Node *concatenate_the_rest(Builder *builder, const Node *node) {
    NodeList rest = {0};
    for (int at = 0; at < node->operand_count; at++)
        if (!is_empty(node->operands[at]))
            PUSH(builder->arena, &rest, node->operands[at]);
    return build_concatenate(builder, rest.count, rest.items, (int)attribute_value(node, DIMENSIONS));
}

static Node *add_last_dimension(Builder *builder, Node *operand) {
    IntegerBuffer sizes = buffer_of(shape_sizes(operand->shape));
    append(&sizes, 1);
    return build_reshape(builder, operand, integers_of(&sizes));
}

// Index vectors of length 0 put every slice of a gather or scatter at the origin. So do zeros that index
// a new dimension of size 1.
static Node *replace_empty_index_vectors(Builder *builder, const Node *node) {
    int count = node_result_count(node), rank = node->operands[0]->shape.rank;
    Node **operands = COPY_ARRAY(builder->arena, Node *, node->operands, node->operand_count);
    for (int at = 0; at < count; at++)
        operands[at] = add_last_dimension(builder, operands[at]);
    IntegerBuffer index_sizes = buffer_of(shape_sizes(operands[count]->shape));
    index_sizes.values[attribute_value(node, SLICES_INDEX_VECTOR)] = 1;
    operands[count] = build_zeros(builder, shape_of(TYPE_S32, integers_of(&index_sizes)));

    Integers attributes[GATHER_ATTRIBUTES] = {0};
    for (int at = 0; at < op_info[node->opcode].attribute_count; at++)
        attributes[at] = node->attributes[at];
    IntegerBuffer collapsed = buffer_of(attributes[SLICES_COLLAPSED]), slice_sizes;
    append(&collapsed, rank);
    attributes[SLICES_COLLAPSED] = integers_of(&collapsed);
    attributes[SLICES_START_MAP] = INTEGERS(rank);
    Node wider = *node;
    wider.operands = operands;
    wider.attributes = attributes;
    if (node->opcode == OP_GATHER) {
        slice_sizes = buffer_of(attributes[GATHER_SLICE_SIZES]);
        append(&slice_sizes, 1);
        attributes[GATHER_SLICE_SIZES] = integers_of(&slice_sizes);
        return build_node(builder, &wider);
    }
    wider.results = shapes_of_values(builder, count, operands);
    wider.result_count = count;
    Node *scattered = build_node(builder, &wider);
    for (int at = 0; at < count; at++)
        operands[at] = build_reshape(builder, build_result(builder, scattered, at),
                                     shape_sizes(node->operands[at]->shape));
    return build_tuple(builder, count, operands);
}

Node *remove_empty_arrays(Builder *builder, const Node *node) {
    if (node->opcode == OP_CONSTANT || node_has_trait(node, TRAIT_CONTROL))
        return NULL;
    if (!shape_elements(node_result_shape(node, 0)))
        return fill_results(builder, node, NULL);
    bool takes_empty = false;
    for (int at = 0; at < node->operand_count; at++)
        takes_empty |= is_empty(node->operands[at]);
    if (!takes_empty)
        return NULL;
    int count = node_result_count(node);
    switch (node->opcode) {
    case OP_CONCATENATE:
        return concatenate_the_rest(builder, node);
    case OP_PAD:
    case OP_REDUCE:
        return fill_results(builder, node, node->operands + count);
    case OP_DOT:
    case OP_CONVOLUTION:
        return fill_results(builder, node, NULL);
    case OP_DYNAMIC_UPDATE_SLICE:
        return node->operands[0];
    case OP_GATHER:
        return is_empty(node->operands[0]) ? fill_results(builder, node, NULL)
                                           : replace_empty_index_vectors(builder, node);
    case OP_SCATTER:
        return is_empty(node->operands[count + 1]) ? build_tuple(builder, count, node->operands)
                                                   : replace_empty_index_vectors(builder, node);
    default:
        return NULL;
    }
}
