// A contraction of narrow integers as one of 32-bit words, each holding several neighbouring terms, which
// processors multiply and add in one instruction.
//
// The instruction for bytes takes one side as signed and the other as unsigned. A signed right operand is
// therefore raised by 128, and what that adds to each sum is taken off again.
#include "base/integer.h"
#include "passes/contraction.h"

enum { WORD_BITS = 32, FEWEST_TERMS = 8, FEWEST_COLUMNS_FOR_RAISING = 3 };
static const uint32_t RAISED_ZEROS = 0x80808080;

static Node *with_bits(Builder *builder, Opcode opcode, Node *words, uint64_t bits) {
    return build_binary(builder, opcode, words, build_splat_bits(builder, words->shape, bits));
}

// Zeros fill the last word.
static Node *build_words(Builder *builder, Node *value, int dimension, ElementType part_type) {
    int bits = type_info[part_type].bits, parts = WORD_BITS / bits;
    int64_t count = ceiling_divide(value->shape.sizes[dimension], parts);
    IntegerBuffer zeros = repeated(0, value->shape.rank), high = zeros,
                  sizes = buffer_of(shape_sizes(value->shape));
    high.values[dimension] = count * parts - sizes.values[dimension];
    sizes.values[dimension] = count;
    value = build_convert(builder, value, part_type);
    value = build_pad(builder, value, build_splat(builder, (Shape){.type = part_type}, 0),
                      integers_of(&zeros), integers_of(&high), integers_of(&zeros));
    value = split_dimension(builder, value, dimension, count);
    if (shape_stride(value->shape, dimension + 1) == 1) {
        IntegerBuffer with_parts = sizes;
        append(&with_parts, parts);
        value = build_reshape(builder, value, integers_of(&with_parts));
        return build_node(builder, &(Node){.opcode = OP_BITCAST_CONVERT,
                                           .shape = shape_of(TYPE_S32, integers_of(&sizes)),
                                           .operand_count = 1,
                                           .operands = &value});
    }
    value = build_bitcast_convert(builder, value, integer_type(bits, false));
    Node *words = NULL;
    for (int part = 0; part < parts; part++) {
        Node *own = build_reshape(builder, build_slice_along(builder, value, dimension + 1, part, part + 1),
                                  integers_of(&sizes));
        own = build_convert(builder, own, TYPE_S32);
        words = part ? build_binary(builder, OP_OR, words,
                                    with_bits(builder, OP_SHIFT_LEFT, own, (uint64_t)part * bits))
                     : own;
    }
    return words;
}

// The summed dimension of each operand that wastes least on filling, and at a tie the later one.
static void choose_dimensions(const Node *node, int *dimensions) {
    const Integers *attributes = node->attributes;
    if (node->opcode == OP_CONVOLUTION) {
        dimensions[0] = (int)attributes[CONVOLUTION_INPUT].values[1];
        dimensions[1] = (int)attributes[CONVOLUTION_KERNEL].values[1];
        return;
    }
    double best = 0;
    for (int at = 0; at < attributes[DOT_LEFT_CONTRACTING].count; at++) {
        int left = (int)attributes[DOT_LEFT_CONTRACTING].values[at];
        int64_t size = node->operands[0]->shape.sizes[left];
        double used = (double)size / (double)round_up(size, 4);
        if (used > best || (used == best && left > dimensions[0])) {
            best = used;
            dimensions[0] = left;
            dimensions[1] = (int)attributes[DOT_RIGHT_CONTRACTING].values[at];
        }
    }
}

// The contraction with a right operand that is the same for all its columns, and so needs only one.
static void narrow_to_one_column(const Node *node, IntegerBuffer *right, IntegerBuffer *result) {
    const Integers *attributes = node->attributes;
    if (node->opcode == OP_CONVOLUTION) {
        right->values[attributes[CONVOLUTION_KERNEL].values[0]] = 1;
        result->values[attributes[CONVOLUTION_OUTPUT].values[1]] = 1;
        return;
    }
    for (int at = right->count - 1, last = result->count - 1; at >= 0; at--)
        if (integers_find(attributes[DOT_RIGHT_BATCH], at) < 0 &&
            integers_find(attributes[DOT_RIGHT_CONTRACTING], at) < 0)
            right->values[at] = result->values[last--] = 1;
}

static Node *contract(Builder *builder, const Node *node, Opcode multiply, Node *const *words,
                      Integers sizes) {
    ContractionState *lowering = builder->state;
    Node wide = *node;
    wide.operands = words;
    wide.shape = shape_of(TYPE_S32, sizes);
    lowering->multiply = multiply;
    Node *sums = (node->opcode == OP_DOT ? lower_dot : lower_convolution)(builder, &wide);
    lowering->multiply = OP_MULTIPLY;
    return sums;
}

static bool fits(const Node *value, int bits, bool is_signed) {
    ElementType type = value->shape.type;
    return type_is_integer(type) && (is_signed || !type_is_signed(type)) &&
           type_info[type].bits + (is_signed && !type_is_signed(type)) <= bits;
}

Node *lower_in_words(Builder *builder, const Node *node) {
    const Target *target = &((const ContractionState *)builder->state)->target;
    Node *left = node->operands[0], *right = node->operands[1];
    int dimensions[2] = {-1, -1};
    if (!target->narrowest_summed_bits || !type_is_integer(node->shape.type) ||
        type_info[node->shape.type].bits > WORD_BITS || !fits(left, 16, true) || !fits(right, 16, true))
        return NULL;
    choose_dimensions(node, dimensions);
    if (dimensions[0] < 0 ||
        right->shape.sizes[dimensions[1]] < (node->opcode == OP_DOT ? FEWEST_TERMS : 2) ||
        (node->opcode == OP_CONVOLUTION &&
         (attribute_value(node, CONVOLUTION_BATCH_GROUPS) > 1 ||
          (right->shape.sizes[dimensions[1]] % 4 && attribute_value(node, CONVOLUTION_FEATURE_GROUPS) > 1))))
        return NULL;
    IntegerBuffer thin = buffer_of(shape_sizes(right->shape)), rows = buffer_of(shape_sizes(node->shape));
    narrow_to_one_column(node, &thin, &rows);
    // Words take a copy, which a single row or column does not repay.
    int64_t columns = shape_elements(node->shape) / integers_product(integers_of(&rows));
    if (columns == 1 ||
        (node->opcode == OP_DOT && shape_elements(left->shape) == integers_product(integers_of(&thin))))
        return NULL;
    bool may_raise = (node->opcode == OP_DOT || attribute_value(node, CONVOLUTION_FEATURE_GROUPS) == 1) &&
                     columns >= FEWEST_COLUMNS_FOR_RAISING;
    bool is_unsigned = fits(right, 8, false);
    bool has_bytes = target->narrowest_summed_bits == 8 && fits(left, 8, true) &&
                     (is_unsigned || (may_raise && fits(right, 8, true)));
    ElementType part_type = has_bytes ? TYPE_S8 : TYPE_S16;
    Node *words[] = {build_words(builder, left, dimensions[0], part_type),
                     build_words(builder, right, dimensions[1], part_type)};
    if (has_bytes && !is_unsigned)
        words[1] = with_bits(builder, OP_XOR, words[1], RAISED_ZEROS);
    Node *sums =
        contract(builder, node, has_bytes ? OP_DOT_BYTES : OP_DOT_HALVES, words, shape_sizes(node->shape));
    if (has_bytes && !is_unsigned) {
        thin.values[dimensions[1]] = words[1]->shape.sizes[dimensions[1]];
        words[1] = build_splat_bits(builder, shape_of(TYPE_S32, integers_of(&thin)), RAISED_ZEROS);
        Node *excess = contract(builder, node, OP_DOT_BYTES, words, integers_of(&rows));
        IntegerBuffer all = consecutive(0, rows.count);
        sums = build_binary(builder, OP_SUBTRACT, sums,
                            build_broadcast(builder, excess, shape_sizes(node->shape), integers_of(&all)));
    }
    return build_convert(builder, sums, node->shape.type);
}
