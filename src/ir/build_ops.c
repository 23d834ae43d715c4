// One building function for each common op, which works out the result's shape.
#include "ir/builder.h"

#include "base/integer.h"

static Node *build_simple(Builder *builder, Opcode opcode, Shape shape, Node *const *operands,
                          const Integers *attributes) {
    return build_node(builder, &(Node){.opcode = opcode,
                                       .shape = shape,
                                       .operand_count = op_info[opcode].operand_count,
                                       .operands = operands,
                                       .attributes = attributes});
}

Node *build_constant(Builder *builder, Shape shape, const void *data) {
    return build_node(builder, &(Node){.opcode = OP_CONSTANT, .shape = shape, .data = data});
}

Node *build_splat_bits(Builder *builder, Shape shape, uint64_t bits) {
    uint64_t *data = NEW(builder->arena, uint64_t);
    store_bits(shape.type, data, 0, bits);
    Node *scalar = build_constant(builder, (Shape){.type = shape.type}, data);
    return build_broadcast(builder, scalar, shape_sizes(shape), (Integers){0});
}

Node *build_splat(Builder *builder, Shape shape, double value) {
    return build_splat_bits(builder, shape, bits_from_double(shape.type, value));
}

Node *build_iota(Builder *builder, Shape shape, int dimension) {
    return build_simple(builder, OP_IOTA, shape, NULL, &INTEGERS(dimension));
}

Node *build_unary(Builder *builder, Opcode opcode, Node *operand) {
    return build_simple(builder, opcode, operand->shape, &operand, NULL);
}

Node *build_binary(Builder *builder, Opcode opcode, Node *left, Node *right) {
    return build_simple(builder, opcode, left->shape, (Node *[]){left, right}, NULL);
}

Node *build_ternary(Builder *builder, Opcode opcode, Node *first, Node *second, Node *third) {
    return build_simple(builder, opcode, second->shape, (Node *[]){first, second, third}, NULL);
}

Node *build_compare(Builder *builder, Direction direction, Node *left, Node *right) {
    return build_simple(builder, OP_COMPARE, shape_with_type(left->shape, TYPE_PRED), (Node *[]){left, right},
                        (Integers[]){INTEGERS(direction), INTEGERS(false)});
}

static Node *build_retype(Builder *builder, Opcode opcode, Node *operand, ElementType type) {
    if (operand->shape.type == type)
        return operand;
    return build_simple(builder, opcode, shape_with_type(operand->shape, type), &operand, NULL);
}

Node *build_convert(Builder *builder, Node *operand, ElementType type) {
    return build_retype(builder, OP_CONVERT, operand, type);
}

Node *build_bitcast_convert(Builder *builder, Node *operand, ElementType type) {
    return build_retype(builder, OP_BITCAST_CONVERT, operand, type);
}

Node *build_broadcast(Builder *builder, Node *operand, Integers sizes, Integers dimensions) {
    if (integers_equal(sizes, shape_sizes(operand->shape)) && integers_are_identity(dimensions))
        return operand;
    return build_simple(builder, OP_BROADCAST, shape_of(operand->shape.type, sizes), &operand, &dimensions);
}

Node *build_reshape(Builder *builder, Node *operand, Integers sizes) {
    if (integers_equal(sizes, shape_sizes(operand->shape)))
        return operand;
    return build_simple(builder, OP_RESHAPE, shape_of(operand->shape.type, sizes), &operand, NULL);
}

Node *build_transpose(Builder *builder, Node *operand, Integers permutation) {
    if (integers_are_identity(permutation))
        return operand;
    IntegerBuffer sizes = {0};
    for (int at = 0; at < permutation.count; at++)
        append(&sizes, operand->shape.sizes[permutation.values[at]]);
    return build_simple(builder, OP_TRANSPOSE, shape_of(operand->shape.type, integers_of(&sizes)), &operand,
                        &permutation);
}

Node *build_reverse(Builder *builder, Node *operand, Integers dimensions) {
    return dimensions.count ? build_simple(builder, OP_REVERSE, operand->shape, &operand, &dimensions)
                            : operand;
}

Node *build_slice(Builder *builder, Node *operand, Integers starts, Integers limits, Integers strides) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < starts.count; at++)
        append(&sizes, ceiling_divide(limits.values[at] - starts.values[at], strides.values[at]));
    Shape shape = shape_of(operand->shape.type, integers_of(&sizes));
    if (shapes_equal(shape, operand->shape))
        return operand;
    return build_simple(builder, OP_SLICE, shape, &operand, (Integers[]){starts, limits, strides});
}

Node *build_slice_along(Builder *builder, Node *operand, int dimension, int64_t start, int64_t limit) {
    IntegerBuffer starts = {0}, limits = {0}, strides = {0};
    for (int at = 0; at < operand->shape.rank; at++) {
        append(&starts, at == dimension ? start : 0);
        append(&limits, at == dimension ? limit : operand->shape.sizes[at]);
        append(&strides, 1);
    }
    return build_slice(builder, operand, integers_of(&starts), integers_of(&limits), integers_of(&strides));
}

Node *build_pad(Builder *builder, Node *operand, Node *value, Integers low, Integers high,
                Integers interior) {
    IntegerBuffer sizes = {0};
    bool changes = false;
    for (int at = 0; at < operand->shape.rank; at++) {
        int64_t size = operand->shape.sizes[at], between = larger(size - 1, 0) * interior.values[at];
        append(&sizes, low.values[at] + size + between + high.values[at]);
        changes |= low.values[at] || between || high.values[at];
    }
    if (!changes)
        return operand;
    return build_simple(builder, OP_PAD, shape_of(operand->shape.type, integers_of(&sizes)),
                        (Node *[]){operand, value}, (Integers[]){low, high, interior});
}

Node *build_concatenate(Builder *builder, int count, Node *const *operands, int dimension) {
    if (count == 1)
        return operands[0];
    IntegerBuffer sizes = {0};
    for (int at = 0; at < operands[0]->shape.rank; at++)
        append(&sizes, operands[0]->shape.sizes[at]);
    for (int at = 1; at < count; at++)
        sizes.values[dimension] += operands[at]->shape.sizes[dimension];
    return build_node(builder, &(Node){.opcode = OP_CONCATENATE,
                                       .shape = shape_of(operands[0]->shape.type, integers_of(&sizes)),
                                       .operand_count = count,
                                       .operands = operands,
                                       .attributes = &INTEGERS(dimension)});
}

const Graph *build_monoid(Builder *builder, Opcode opcode, ElementType type) {
    Builder inner = builder_open(builder->module, &(Error){0}); // Callers need a graph after a failure too.
    Node *left = build_parameter(&inner, (Shape){.type = type});
    Node *right = build_parameter(&inner, (Shape){.type = type});
    Node *root = build_binary(&inner, opcode, left, right);
    inner.error->failed = false;
    return builder_finish(&inner, 1, &root);
}

Node *build_reduce(Builder *builder, Opcode monoid, Node *operand, Node *initial, Integers dimensions) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < operand->shape.rank; at++)
        if (integers_find(dimensions, at) < 0)
            append(&sizes, operand->shape.sizes[at]);
    const Graph *reducer = build_monoid(builder, monoid, operand->shape.type);
    return build_node(builder, &(Node){.opcode = OP_REDUCE,
                                       .shape = shape_of(operand->shape.type, integers_of(&sizes)),
                                       .operand_count = 2,
                                       .operands = (Node *[]){operand, initial},
                                       .graph_count = 1,
                                       .graphs = &reducer,
                                       .attributes = &dimensions});
}

Node *build_identity(Builder *builder, Opcode monoid, ElementType type) {
    return build_splat_bits(builder, (Shape){.type = type}, monoid_identity(monoid, type));
}
