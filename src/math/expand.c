// Says which ops are core, and expands the others.
//
// An op on a narrow type widens its operands, runs in the type that processors have, and rounds its
// result. The math functions and the conversions have files of their own; the short formulas are here.
#include "math/expand.h"

#include "math/convert.h"
#include "math/functions.h"

#include <math.h>

static bool is_native(ElementType type) {
    return type == type_for_arithmetic(type);
}

static bool is_half(ElementType type) {
    return type == TYPE_F16 || type == TYPE_BF16;
}

bool is_core_op(const Node *node) {
    ElementType from = node->operands[0]->shape.type, to = node->shape.type;
    switch (node->opcode) {
    case OP_SELECT:
    case OP_BITCAST_CONVERT:
        return true;
    case OP_CONVERT:
        return (is_native(from) && is_native(to)) || (from == TYPE_F32 && is_half(to)) ||
               (is_half(from) && to == TYPE_F32);
    case OP_COMPARE:
        return is_native(from) && !attribute_value(node, COMPARE_TOTAL_ORDER);
    case OP_NOT:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return is_native(from);
    case OP_POPULATION_COUNT:
    case OP_COUNT_LEADING_ZEROS:
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT_LOGICAL:
    case OP_SHIFT_RIGHT_ARITHMETIC:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_DIVIDE:
    case OP_REMAINDER:
    case OP_NEGATE:
    case OP_ABS:
    case OP_MAXIMUM:
    case OP_MINIMUM:
    case OP_FMA:
    case OP_SQRT:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND_EVEN:
        return is_native(from) && from != TYPE_PRED;
    default:
        return false;
    }
}

// Wraps as repeated multiplication would. A negative exponent gives the integer part of the true result.
static Term integer_power(Term base, Term exponent) {
    enum { USUAL_BITS = 6 }; // A longer exponent overflows with any base but 0, 1 and -1.
    bool is_signed = type_is_signed(type_of(base));
    Term product = splat_like(base, 1), square = base, usual = product;
    for (int bit = 0; bit < format_of(base)->bits - is_signed; bit++) {
        Term is_set = unequal(bit_and(exponent, (int64_t)((uint64_t)1 << bit)), 0);
        product = choose(is_set, bit ? multiply(product, square) : base, product);
        square = multiply(square, square);
        if (bit < USUAL_BITS)
            usual = product;
    }
    if (is_signed)
        product = choose(bit_and(less(exponent, 0), unequal(absolute(base), 1)), 0, product);
    return choose_rarely(unequal(shift_right(exponent, USUAL_BITS), 0), product, usual);
}

static Term dot_of_parts(Term left, Term right, int bits) {
    Term sum = splat_like(left, 0);
    for (int above = 0; above < 32; above += bits) {
        Term top = shift_left(right, above);
        sum =
            add(sum, multiply(shift_right_signed(shift_left(left, above), 32 - bits),
                              bits == 8 ? shift_right(top, 32 - bits) : shift_right_signed(top, 32 - bits)));
    }
    return sum;
}

static Term sign_of(Term x) {
    if (type_is_float(type_of(x)))
        return choose(greater(absolute(x), 0), flip_sign(splat_like(x, 1), sign_bit_of(x)), x);
    return minimum(type_is_signed(type_of(x)) ? maximum(x, -1) : x, 1);
}

static Term round_away(Term x) {
    // Adding a full half would carry the float just below a half up to 1.
    double almost_half = 0.5 - ldexp(0.25, -format_of(x)->mantissa_bits);
    return flip_sign(term_unary(OP_FLOOR, add(absolute(x), almost_half)), sign_bit_of(x));
}

// Floats become integers in the same total order.
static Term order_key(Term x) {
    if (!type_is_float(type_of(x)))
        return expand_convert(x, type_for_arithmetic(type_of(x)));
    if (type_of(x) == TYPE_F8E8M0FNU) // It has no sign.
        return reinterpret(x, TYPE_U8);
    Term bits = format_of(x)->bits < 8 ? extend_integer(x, true) : bits_of(x);
    return bit_xor(bits, shift_right(shift_right_signed(bits, format_of(bits)->bits - 1), 1));
}

static Term round_to_tf32(Term x) {
    int64_t step = 1 << (format_of(x)->mantissa_bits - TF32_MANTISSA_BITS);
    return choose(equal(x, x), reinterpret(bit_and(add(bits_of(x), step / 2), -step), TYPE_F32), x);
}

static Term reduce_precision(const Node *node, Term x) {
    // As in XLA, the smallest floats are reduced as f16, which decides what counts as subnormal.
    ElementType type = type_of(x);
    ElementType carrier = type == TYPE_F8E8M0FNU ? TYPE_F32 : type_info[type].bits <= 8 ? TYPE_F16 : type;
    Term reduced =
        expand_reduce_precision(expand_convert(x, carrier), attribute_value(node, PRECISION_EXPONENT_BITS),
                                attribute_value(node, PRECISION_MANTISSA_BITS));
    return expand_convert(reduced, type);
}

static Term (*const unary_functions[OP_COUNT])(Term, Precision) = {
    [OP_EXP] = expand_exp,     [OP_EXPM1] = expand_expm1, [OP_LOGISTIC] = expand_logistic,
    [OP_TANH] = expand_tanh,   [OP_ERF] = expand_erf,     [OP_LOG] = expand_log,
    [OP_LOG1P] = expand_log1p, [OP_CBRT] = expand_cbrt,   [OP_SIN] = expand_sin,
    [OP_COS] = expand_cos,     [OP_TAN] = expand_tan,
};

// The node's op on operands of 8- to 64-bit integers, f32 or f64.
static Term apply_natively(const Node *node, const Term *operands) {
    Term x = operands[0];
    ElementType type = node->shape.type;
    Precision precision = type_of(x) == TYPE_F64 ? PRECISION_DOUBLE
                          : type == TYPE_F32     ? PRECISION_SINGLE
                                                 : PRECISION_NARROW;
    if (unary_functions[node->opcode])
        return unary_functions[node->opcode](x, precision);
    switch (node->opcode) {
    case OP_RSQRT:
        return divide(1, term_unary(OP_SQRT, x));
    case OP_POWER:
        return type_is_float(type) ? expand_power(x, operands[1], precision) : integer_power(x, operands[1]);
    case OP_ATAN2:
        return expand_atan2(x, operands[1], precision);
    case OP_DOT_HALVES:
    case OP_DOT_BYTES:
        return dot_of_parts(x, operands[1], node->opcode == OP_DOT_BYTES ? 8 : 16);
    case OP_SIGN:
        return sign_of(x);
    case OP_ROUND_AWAY:
        return round_away(x);
    case OP_IS_FINITE:
        return less(absolute(x), INFINITY);
    case OP_CLAMP:
        return minimum(maximum(x, operands[1]), operands[2]);
    case OP_REAL:
        return x;
    case OP_FMA:
        return multiply_add(x, operands[1], operands[2]);
    case OP_COMPARE:
        return term_compare((Direction)attribute_value(node, COMPARE_DIRECTION), x, operands[1]);
    case OP_COUNT_LEADING_ZEROS:
        return subtract(term_unary(node->opcode, x), format_of(x)->bits - type_info[type].bits);
    default:
        return node->operand_count == 1 ? term_unary(node->opcode, x)
                                        : term_binary(node->opcode, x, operands[1]);
    }
}

static Term widen_operand(Opcode opcode, int position, Term operand) {
    ElementType type = type_of(operand);
    if (type == TYPE_PRED)
        return convert(operand, TYPE_U8);
    if (is_native(type) || type_is_float(type))
        return expand_convert(operand, type_for_formulas(type));
    // Some ops see bit patterns, whatever the type's sign. A shift count is never negative.
    if (opcode == OP_SHIFT_RIGHT_ARITHMETIC)
        return reinterpret(extend_integer(operand, position == 0), TYPE_S8);
    bool sees_bits = opcode == OP_SHIFT_LEFT || opcode == OP_SHIFT_RIGHT_LOGICAL ||
                     opcode == OP_POPULATION_COUNT || opcode == OP_COUNT_LEADING_ZEROS;
    return extend_integer(operand, type_is_signed(type) && !sees_bits);
}

static Term expand(const Node *node, Term *operands) {
    Opcode opcode = node->opcode;
    Term x = operands[0];
    if (opcode == OP_CONVERT)
        return expand_convert(x, node->shape.type);
    if (opcode == OP_IMAG)
        return term_of(x.builder, build_splat_bits(x.builder, node->shape, 0));
    if (type_of(x) == TYPE_PRED && node_has_trait(node, TRAIT_COMMUTATIVE))
        return term_binary(opcode == OP_ADD || opcode == OP_MAXIMUM ? OP_OR : OP_AND, x, operands[1]);
    if (opcode == OP_MULTIPLY_TF32)
        return multiply(round_to_tf32(x), round_to_tf32(operands[1]));
    if (opcode == OP_MULTIPLY_UNTIL)
        return multiply(x, operands[1]);
    if (opcode == OP_REDUCE_PRECISION)
        return reduce_precision(node, x);
    if (opcode == OP_COMPARE && attribute_value(node, COMPARE_TOTAL_ORDER))
        return term_compare((Direction)attribute_value(node, COMPARE_DIRECTION), order_key(x),
                            order_key(operands[1]));
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = widen_operand(opcode, at, operands[at]);
    return expand_convert(apply_natively(node, operands), node->shape.type);
}

Node *expand_to_core_ops(Builder *builder, const Node *node) {
    if (is_core_op(node))
        return build_node(builder, node);
    Term operands[3] = {0};
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = term_of(builder, node->operands[at]);
    return expand(node, operands).node;
}
