// Rules for arithmetic, comparisons, conversions and reductions.
//
// On floats they keep every rounding, NaN, infinity and sign of zero. The one exception is a power with a
// constant exponent, which like any power stays within a few ULPs. Constants stand on the right.
#include "passes/simplify.h"

#include "base/integer.h"
#include "passes/scalar_graph.h"

#include <math.h>
#include <stdlib.h>

static bool splat_value(const Node *node, double *value) {
    uint64_t bits;
    if (!node_is_splat(node, &bits))
        return false;
    *value = bits_to_double(node->shape.type, bits);
    return true;
}

static bool is_splat_of(const Node *node, double wanted) {
    double value;
    return splat_value(node, &value) && value == wanted && !signbit(value) == !signbit(wanted);
}

static Node *put_constant_right(Builder *builder, const Node *node) {
    uint64_t bits;
    if (!node_is_splat(node->operands[0], &bits) || node_is_splat(node->operands[1], &bits))
        return NULL;
    Node swapped = *node;
    swapped.operands = (Node *[]){node->operands[1], node->operands[0]};
    if (node->opcode != OP_COMPARE)
        return build_node(builder, &swapped);
    swapped.attributes =
        (Integers[]){INTEGERS(direction_mirrored((Direction)attribute_value(node, COMPARE_DIRECTION))),
                     node->attributes[COMPARE_TOTAL_ORDER]};
    return build_node(builder, &swapped);
}

// x * 1, max(x, -inf), x + -0 and their kin.
static Node *drop_identity(Builder *builder, const Node *node) {
    (void)builder;
    ElementType type = node->shape.type;
    uint64_t bits;
    if (node->opcode == OP_ADD && type == TYPE_F8E8M0FNU) // It has no zero.
        return NULL;
    for (int at = 0; at < 2; at++)
        if (node_is_splat(node->operands[at], &bits) && bits == monoid_identity(node->opcode, type))
            return node->operands[!at];
    return NULL;
}

// On integers: x * 0, x & 0, x | ~0, and the maximum or minimum with the end of the range.
static Node *absorb_operand(Builder *builder, const Node *node) {
    (void)builder;
    static const Opcode opposites[OP_COUNT] = {[OP_MULTIPLY] = OP_ADD,
                                               [OP_AND] = OP_OR,
                                               [OP_OR] = OP_AND,
                                               [OP_MAXIMUM] = OP_MINIMUM,
                                               [OP_MINIMUM] = OP_MAXIMUM};
    uint64_t bits;
    if (type_is_float(node->shape.type) || !node_is_splat(node->operands[1], &bits))
        return NULL;
    return bits == monoid_identity(opposites[node->opcode], node->shape.type) ? node->operands[1] : NULL;
}

static Node *combine_with_itself(Builder *builder, const Node *node) {
    if (node->operands[0] != node->operands[1])
        return NULL;
    if (node->opcode != OP_SUBTRACT && node->opcode != OP_XOR)
        return node->operands[0];
    return type_is_float(node->shape.type) ? NULL : build_splat(builder, node->shape, 0);
}

// On integers, (x + a) + b -> x + (a + b).
static Node *gather_addends(Builder *builder, const Node *node) {
    const Node *inner = node->operands[0];
    uint64_t first, second;
    if (!type_is_integer(node->shape.type) || inner->opcode != OP_ADD ||
        !node_is_splat(inner->operands[1], &first) || !node_is_splat(node->operands[1], &second))
        return NULL;
    return build_binary(builder, OP_ADD, inner->operands[0],
                        build_splat_bits(builder, node->shape, first + second));
}

// x - 0, and shifts by 0.
static Node *drop_right_zero(Builder *builder, const Node *node) {
    (void)builder;
    return is_splat_of(node->operands[1], 0) ? node->operands[0] : NULL;
}

// x / 1 -> x, and on floats x / 2^n -> x * 2^-n.
static Node *divide_by_constant(Builder *builder, const Node *node) {
    ElementType type = node->shape.type;
    double divisor;
    int exponent;
    if (!splat_value(node->operands[1], &divisor))
        return NULL;
    if (divisor == 1)
        return node->operands[0];
    if (!type_is_float(type) || fabs(frexp(divisor, &exponent)) != 0.5 ||
        abs(exponent - 1) >= type_info[type].bias ||
        bits_to_double(type, bits_from_double(type, 1 / divisor)) != 1 / divisor)
        return NULL;
    return build_binary(builder, OP_MULTIPLY, node->operands[0],
                        build_splat(builder, node->shape, 1 / divisor));
}

static Node *cancel_involution(Builder *builder, const Node *node) {
    (void)builder;
    const Node *inner = node->operands[0];
    return inner->opcode == node->opcode && node->shape.type != TYPE_F8E8M0FNU ? inner->operands[0] : NULL;
}

static Node *drop_repeated(Builder *builder, const Node *node) {
    (void)builder;
    return node->operands[0]->opcode == node->opcode ? node->operands[0] : NULL;
}

// x^0.5, which unlike a square root is +0 at -0 and +inf at -inf.
static Node *build_half_power(Builder *builder, Node *base) {
    Node *root = build_unary(builder, OP_ABS, build_unary(builder, OP_SQRT, base));
    Node *is_lowest =
        build_compare(builder, DIRECTION_EQ, base, build_splat(builder, base->shape, -INFINITY));
    return build_ternary(builder, OP_SELECT, is_lowest, build_splat(builder, base->shape, INFINITY), root);
}

static Node *build_reciprocal(Builder *builder, Node *value) {
    return build_binary(builder, OP_DIVIDE, build_splat(builder, value->shape, 1), value);
}

// At most three roundings' worth of error. No step overflows or underflows unless the result does.
static Node *build_power(Builder *builder, Node *base, double exponent) {
    if (exponent == 1)
        return base;
    if (exponent == 0.5)
        return build_half_power(builder, base);
    if (exponent == 0.25)
        return build_unary(builder, OP_SQRT, build_half_power(builder, base));
    if (exponent == -1 || exponent == -0.5)
        return build_reciprocal(builder, build_power(builder, base, -exponent));
    if (exponent == 2 || exponent == 4 || exponent == -2) {
        Node *half = build_power(builder, base, exponent / 2);
        return build_binary(builder, OP_MULTIPLY, half, half);
    }
    Node *factor = exponent == 3 ? base : build_unary(builder, OP_ABS, base);
    if (exponent == -1.5)
        return build_binary(builder, OP_DIVIDE, build_power(builder, base, -0.5), factor);
    return build_binary(builder, OP_MULTIPLY, build_power(builder, base, exponent - 1), factor);
}

static Node *expand_constant_power(Builder *builder, const Node *node) {
    static const double exponents[] = {1, 2, 3, 4, -1, -2, 0.25, 0.5, 1.5, 2.5, -0.5, -1.5};
    enum { INTEGER_EXPONENTS = 4 };
    ElementType type = node->shape.type;
    double exponent;
    if (!splat_value(node->operands[1], &exponent))
        return NULL;
    if (exponent == 0)
        return build_splat(builder, node->shape, 1);
    for (int at = 0; at < (type_is_float(type) ? COUNT_OF(exponents) : INTEGER_EXPONENTS); at++)
        if (exponent == exponents[at]) {
            Node *base = build_convert(builder, node->operands[0],
                                       type_is_float(type) ? type_for_arithmetic(type) : type);
            return build_convert(builder, build_power(builder, base, exponent), type);
        }
    return NULL;
}

static Node *compare_with_itself(Builder *builder, const Node *node) {
    if (node->operands[0] != node->operands[1] || type_is_float(node->operands[0]->shape.type))
        return NULL;
    return build_splat(builder, node->shape,
                       direction_holds((Direction)attribute_value(node, COMPARE_DIRECTION), 0));
}

// A truth value that was made an integer only to be compared, as for the index of a conditional.
static Node *compare_truth(Builder *builder, const Node *node) {
    const Node *left = node->operands[0];
    Direction direction = (Direction)attribute_value(node, COMPARE_DIRECTION);
    double right;
    if (left->opcode != OP_CONVERT || left->operands[0]->shape.type != TYPE_PRED ||
        !type_is_integer(left->shape.type) || !splat_value(node->operands[1], &right))
        return NULL;
    bool if_false = direction_holds(direction, (0 > right) - (0 < right));
    bool if_true = direction_holds(direction, (1 > right) - (1 < right));
    if (if_false == if_true)
        return build_splat(builder, node->shape, if_true);
    return if_true ? left->operands[0] : build_unary(builder, OP_NOT, left->operands[0]);
}

// Whether it is a sum of a few coordinates and small constants, which stays far inside an s32.
static bool is_small_index(const Node *node, int depth) {
    enum { LARGEST = 1 << 24, DEEPEST = 5 };
    double value;
    if (splat_value(node, &value))
        return fabs(value) <= LARGEST;
    if (node->opcode == OP_IOTA)
        return shape_elements(node->shape) <= LARGEST;
    bool is_sum = node->opcode == OP_ADD || node->opcode == OP_SUBTRACT;
    return depth < DEEPEST && (is_sum || node->opcode == OP_BROADCAST || node->opcode == OP_RESHAPE) &&
           is_small_index(node->operands[0], depth + 1) &&
           (!is_sum || is_small_index(node->operands[1], depth + 1));
}

static Node *build_narrow_index(Builder *builder, const Node *node) {
    double value;
    Node copy = *node, *operands[2];
    copy.shape.type = TYPE_S32;
    if (splat_value(node, &value))
        return build_splat(builder, copy.shape, value);
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = build_narrow_index(builder, node->operands[at]);
    copy.operands = operands;
    return build_node(builder, &copy);
}

// With 64-bit types on, JAX makes masks from s64 coordinates, which would halve their readers' lanes.
static Node *compare_narrow_indices(Builder *builder, const Node *node) {
    if (node->operands[0]->shape.type != TYPE_S64 || !is_small_index(node->operands[0], 0) ||
        !is_small_index(node->operands[1], 0))
        return NULL;
    Node *left = build_narrow_index(builder, node->operands[0]);
    return build_compare(builder, (Direction)attribute_value(node, COMPARE_DIRECTION), left,
                         build_narrow_index(builder, node->operands[1]));
}

static Node *simplify_select(Builder *builder, const Node *node) {
    Node *condition = node->operands[0], *if_true = node->operands[1], *if_false = node->operands[2];
    uint64_t bits = 1;
    if (if_true == if_false || node_is_splat(condition, &bits))
        return bits ? if_true : if_false;
    if (condition->opcode == OP_NOT)
        return build_ternary(builder, OP_SELECT, condition->operands[0], if_false, if_true);
    if (if_true->opcode == OP_SELECT && if_true->operands[0] == condition)
        return build_ternary(builder, OP_SELECT, condition, if_true->operands[1], if_false);
    if (if_false->opcode == OP_SELECT && if_false->operands[0] == condition)
        return build_ternary(builder, OP_SELECT, condition, if_true, if_false->operands[2]);
    if (node->shape.type == TYPE_PRED && is_splat_of(if_true, 1))
        return build_binary(builder, OP_OR, condition, if_false);
    if (node->shape.type == TYPE_PRED && is_splat_of(if_false, 0))
        return build_binary(builder, OP_AND, condition, if_true);
    return NULL;
}

static Node *merge_converts(Builder *builder, const Node *node) {
    Node *inner = node->operands[0];
    if (inner->shape.type == node->shape.type)
        return inner;
    if (inner->opcode != OP_CONVERT)
        return NULL;
    ElementType first = inner->operands[0]->shape.type, middle = inner->shape.type, last = node->shape.type;
    // On the way to a narrower integer a float saturates, where an integer wraps.
    bool saturates =
        !type_is_float(first) && type_is_float(middle) && type_is_integer(last) && !type_holds(last, first);
    if (type_is_complex(first) || saturates || !type_holds(middle, first))
        return NULL;
    return build_convert(builder, inner->operands[0], last);
}

static Node *merge_bitcasts(Builder *builder, const Node *node) {
    Node *inner = node->operands[0];
    if (shapes_equal(inner->shape, node->shape))
        return inner;
    if (inner->opcode != OP_BITCAST_CONVERT || inner->shape.type == TYPE_PRED)
        return NULL;
    Node *source = inner->operands[0];
    if (type_info[source->shape.type].bits != type_info[node->shape.type].bits ||
        type_is_complex(source->shape.type) || source->shape.rank != node->shape.rank)
        return NULL;
    return build_bitcast_convert(builder, source, node->shape.type);
}

// A reduction of one element applies the reducer once.
static Node *reduce_single_element(Builder *builder, const Node *node) {
    int count = node_result_count(node);
    Integers sizes = shape_sizes(node_result_shape(node, 0));
    if (shape_elements(node->operands[0]->shape) != integers_product(sizes))
        return NULL;
    Node **arguments = NEW_ARRAY(builder->arena, Node *, 2 * count);
    for (int at = 0; at < count; at++) {
        arguments[at] = build_filled(builder, node->operands[count + at], sizes);
        arguments[count + at] = build_reshape(builder, node->operands[at], sizes);
    }
    Node **results = lift_results(builder, node->graphs[0], arguments, sizes);
    return results ? build_tuple(builder, count, results) : NULL;
}

// reduce(reshape(x)) -> reshape(reduce(x)), where the reshape only adds or drops dimensions of size 1.
static Node *reduce_before_reshape(Builder *builder, const Node *node) {
    const Node *reshape = node->operands[0];
    if (node->results || !is_unit_reshape(reshape))
        return NULL;
    Node *source = reshape->operands[0];
    IntegerBuffer reduced = {0}, sizes = {0};
    for (int at = 0; at < source->shape.rank; at++) {
        int64_t size = source->shape.sizes[at];
        if (size > 1 && integers_find(node->attributes[DIMENSIONS],
                                      find_same_dimension(reshape->shape, source->shape, at)) >= 0)
            append(&reduced, at);
        else
            append(&sizes, size);
    }
    Integers dimensions = integers_of(&reduced);
    Node moved = *node;
    moved.shape = shape_of(node->shape.type, integers_of(&sizes));
    moved.operands = (Node *[]){source, node->operands[1]};
    moved.attributes = &dimensions;
    return build_reshape(builder, build_node(builder, &moved), shape_sizes(node->shape));
}

static Node *scan_single_element(Builder *builder, const Node *node) {
    (void)builder;
    return node->shape.sizes[attribute_value(node, SCAN_DIMENSION)] == 1 ? node->operands[0] : NULL;
}

const RuleTable algebra_rules = {
    [OP_ADD] = {put_constant_right, drop_identity, gather_addends},
    [OP_MULTIPLY] = {put_constant_right, drop_identity, absorb_operand},
    [OP_MAXIMUM] = {put_constant_right, drop_identity, absorb_operand, combine_with_itself},
    [OP_MINIMUM] = {put_constant_right, drop_identity, absorb_operand, combine_with_itself},
    [OP_AND] = {put_constant_right, drop_identity, absorb_operand, combine_with_itself},
    [OP_OR] = {put_constant_right, drop_identity, absorb_operand, combine_with_itself},
    [OP_XOR] = {put_constant_right, drop_identity, combine_with_itself},
    [OP_SUBTRACT] = {drop_right_zero, combine_with_itself},
    [OP_DIVIDE] = {divide_by_constant},
    [OP_POWER] = {expand_constant_power},
    [OP_SHIFT_LEFT] = {drop_right_zero},
    [OP_SHIFT_RIGHT_LOGICAL] = {drop_right_zero},
    [OP_SHIFT_RIGHT_ARITHMETIC] = {drop_right_zero},
    [OP_NEGATE] = {cancel_involution},
    [OP_NOT] = {cancel_involution},
    [OP_ABS] = {drop_repeated},
    [OP_FLOOR] = {drop_repeated},
    [OP_CEIL] = {drop_repeated},
    [OP_COMPARE] = {put_constant_right, compare_with_itself, compare_truth, compare_narrow_indices},
    [OP_SELECT] = {simplify_select},
    [OP_CONVERT] = {merge_converts},
    [OP_BITCAST_CONVERT] = {merge_bitcasts},
    [OP_REDUCE] = {reduce_single_element, reduce_before_reshape},
    [OP_SCAN] = {scan_single_element},
};
