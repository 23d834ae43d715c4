// Complex arithmetic and functions.
//
// The formulas avoid overflow in intermediate values, and cancellation near the zeros of a function.
// Branch cuts follow the signs of zeros, as in C.
#include "math/complex.h"

#include <math.h>

static Parts choose_parts(Term condition, Parts chosen, Parts other) {
    return (Parts){choose(condition, chosen.real, other.real),
                   choose(condition, chosen.imaginary, other.imaginary)};
}

static Parts number_like(Parts model, double real) {
    return (Parts){splat_like(model.real, real), splat_like(model.real, 0)};
}

static Term parts_equal(Parts left, Parts right) {
    return bit_and(equal(left.real, right.real), equal(left.imaginary, right.imaginary));
}

// By the real parts, and where those are equal by the imaginary ones.
static Term compare_parts(Direction direction, Parts left, Parts right) {
    return choose(equal(left.real, right.real), term_compare(direction, left.imaginary, right.imaginary),
                  term_compare(direction, left.real, right.real));
}

static Parts complex_extreme(Direction direction, Parts left, Parts right) {
    Term is_chosen = bit_or(compare_parts(direction, left, right), bit_not(parts_equal(left, left)));
    return choose_parts(bit_and(is_chosen, parts_equal(right, right)), left, right);
}

static Term is_number(Parts z, double real) {
    return parts_equal(z, number_like(z, real));
}

static Term is_infinite(Term x) {
    return equal(absolute(x), INFINITY);
}

static Term has_infinity(Parts z) {
    return bit_or(is_infinite(z.real), is_infinite(z.imaginary));
}

static Term is_all_finite(Parts z) {
    return bit_and(less(absolute(z.real), INFINITY), less(absolute(z.imaginary), INFINITY));
}

static Parts each_part(Opcode opcode, Parts left, Parts right) {
    return (Parts){term_binary(opcode, left.real, right.real),
                   term_binary(opcode, left.imaginary, right.imaginary)};
}

static Parts scale(Parts z, Term factor) {
    return (Parts){multiply(z.real, factor), multiply(z.imaginary, factor)};
}

static Parts plus_one(Parts z) {
    return (Parts){add(z.real, 1), z.imaginary};
}

static Parts times_i(Parts z) {
    return (Parts){negate(z.imaginary), z.real};
}

static Parts over_i(Parts z) {
    return (Parts){z.imaginary, negate(z.real)};
}

static Parts complex_multiply(Parts left, Parts right) {
    return (Parts){subtract(multiply(left.real, right.real), multiply(left.imaginary, right.imaginary)),
                   add(multiply(left.real, right.imaginary), multiply(left.imaginary, right.real))};
}

// 1 for an infinite part and 0 for another, with the part's sign.
static Parts direction_of_infinity(Parts z) {
    return (Parts){copy_sign(convert(is_infinite(z.real), type_of(z.real)), z.real),
                   copy_sign(convert(is_infinite(z.imaginary), type_of(z.real)), z.imaginary)};
}

// Smith's method, which never squares the divisor, with C's results for zeros and infinities.
static Parts complex_divide(Parts top, Parts bottom) {
    Term is_steep = less(absolute(bottom.real), absolute(bottom.imaginary));
    Parts upper = choose_parts(is_steep, over_i(top), top),
          lower = choose_parts(is_steep, over_i(bottom), bottom);
    Term ratio = divide(lower.imaginary, lower.real),
         divisor = multiply_add(lower.imaginary, ratio, lower.real);
    Parts quotient = {divide(multiply_add(upper.imaginary, ratio, upper.real), divisor),
                      divide(multiply_add(negate(upper.real), ratio, upper.imaginary), divisor)};

    Parts conjugate = {bottom.real, negate(bottom.imaginary)};
    Term infinity = splat_like(ratio, INFINITY), zero = splat_like(ratio, 0);
    Parts limit =
        choose_parts(bit_and(has_infinity(bottom), is_all_finite(top)),
                     scale(complex_multiply(top, direction_of_infinity(conjugate)), zero), quotient);
    limit = choose_parts(bit_and(has_infinity(top), is_all_finite(bottom)),
                         scale(complex_multiply(direction_of_infinity(top), conjugate), infinity), limit);
    limit = choose_parts(is_number(bottom, 0), scale(top, copy_sign(infinity, bottom.real)), limit);
    Term is_lost =
        bit_and(unequal(quotient.real, quotient.real), unequal(quotient.imaginary, quotient.imaginary));
    return choose_parts(is_lost, limit, quotient);
}

// |z| = larger * sqrt(1 + ratio^2)
typedef struct {
    Term larger, smaller, ratio;
} Sides;

static Sides sides_of(Parts z) {
    Term real = absolute(z.real), imaginary = absolute(z.imaginary), is_steep = less(real, imaginary);
    Sides sides = {.larger = choose(is_steep, imaginary, real), .smaller = choose(is_steep, real, imaginary)};
    sides.ratio = choose(equal(real, imaginary), 1, divide(sides.smaller, sides.larger));
    return sides;
}

Term complex_abs(Parts z) {
    Sides sides = sides_of(z);
    Term size = multiply(sides.larger, term_unary(OP_SQRT, multiply_add(sides.ratio, sides.ratio, 1)));
    return choose(has_infinity(z), INFINITY, size);
}

// A number whose square scales z well away from both overflow and the subnormals.
static Term moderating_root(Parts z) {
    return choose(greater(sides_of(z).larger, 1), splat_like(z.real, 0x1p-1), 0x1p28);
}

static Parts complex_sign(Parts z) {
    Term root = moderating_root(z);
    Parts scaled = scale(z, multiply(root, root));
    Term size = complex_abs(scaled);
    return choose_parts(equal(size, 0), z,
                        (Parts){divide(scaled.real, size), divide(scaled.imaginary, size)});
}

static Parts complex_sqrt(Parts z) {
    Term root = moderating_root(z);
    Parts scaled = scale(z, multiply(root, root));
    Term mean = multiply(add(absolute(scaled.real), complex_abs(scaled)), 0.5);
    Term larger = choose(is_infinite(z.imaginary), INFINITY, divide(term_unary(OP_SQRT, mean), root));
    Term smaller = choose(bit_or(equal(larger, 0), is_infinite(z.imaginary)), larger,
                          divide(absolute(z.imaginary), add(larger, larger)));
    Term is_left = less(z.real, 0);
    return (Parts){choose(is_left, smaller, larger),
                   copy_sign(choose(is_left, larger, smaller), z.imaginary)};
}

static Parts unit_circle(Term angle) {
    return (Parts){term_unary(OP_COS, angle), term_unary(OP_SIN, angle)};
}

// A product in which an exact zero outweighs an infinity or a NaN.
static Term times_or_zero(Term factor, Term maybe_zero) {
    Term product = multiply(factor, maybe_zero);
    return choose(bit_and(equal(maybe_zero, 0), unequal(product, product)), maybe_zero, product);
}

static Parts complex_cbrt(Parts z) {
    Term root = moderating_root(z);
    Term size = term_unary(OP_CBRT, complex_abs(scale(z, multiply(multiply(root, root), root))));
    Parts unit = unit_circle(divide(term_binary(OP_ATAN2, z.imaginary, z.real), 3));
    size = divide(size, root);
    return (Parts){multiply(size, unit.real), times_or_zero(size, unit.imaginary)};
}

// As in XLA, it is NaN wherever the angle is not finite.
static Parts complex_exp(Parts z) {
    // The size may overflow where a part does not, so a large one is applied in two halves.
    Term is_large = greater(z.real, 64);
    Term first = term_unary(OP_EXP, choose(is_large, multiply(z.real, 0.5), z.real)),
         second = choose(is_large, first, 1);
    Parts result = scale(scale(unit_circle(z.imaginary), first), second);
    return (Parts){result.real, choose(equal(z.imaginary, 0), z.imaginary, result.imaginary)};
}

static Parts complex_expm1(Parts z) {
    Parts whole = complex_exp(z);
    Term half_sine = term_unary(OP_SIN, multiply(z.imaginary, 0.5)); // cos(b) - 1 = -2 sin(b / 2)^2
    Term near = multiply_add(term_unary(OP_EXPM1, z.real), term_unary(OP_COS, z.imaginary),
                             multiply(multiply(half_sine, -2), half_sine));
    return (Parts){choose(less(absolute(z.real), 1), near, subtract(whole.real, 1)), whole.imaginary};
}

// log(z), given |z|^2 - 1 for use where that is small.
static Parts log_with_excess(Parts z, Term excess) {
    Sides sides = sides_of(z);
    Term is_near = less(absolute(excess), 0.5);
    Term rest = term_unary(OP_LOG1P, choose(is_near, excess, multiply(sides.ratio, sides.ratio)));
    Term real = multiply_add(rest, 0.5, choose(is_near, 0, term_unary(OP_LOG, sides.larger)));
    return (Parts){choose(has_infinity(z), INFINITY, real), term_binary(OP_ATAN2, z.imaginary, z.real)};
}

static Parts complex_log(Parts z) {
    Sides sides = sides_of(z);
    return log_with_excess(
        z, multiply_add(sides.smaller, sides.smaller, multiply_add(sides.larger, sides.larger, -1)));
}

static Parts complex_log1p(Parts z) {
    Term excess = multiply_add(z.real, z.real, multiply_add(z.imaginary, z.imaginary, add(z.real, z.real)));
    return log_with_excess(plus_one(z), excess);
}

static Parts complex_power(Parts base, Parts exponent) {
    Parts logarithm = complex_log(base);
    // A real exponent must not meet the infinite logarithm of 0 or infinity in the imaginary part.
    Parts product = {
        subtract(multiply(exponent.real, logarithm.real), multiply(exponent.imaginary, logarithm.imaginary)),
        add(times_or_zero(exponent.real, logarithm.imaginary),
            times_or_zero(logarithm.real, exponent.imaginary))};
    // A size of zero needs no angle.
    Parts power = choose_parts(equal(product.real, -INFINITY), number_like(base, 0), complex_exp(product));
    return choose_parts(bit_or(is_number(base, 1), is_number(exponent, 0)), number_like(base, 1), power);
}

// cosh(x) and sinh(x), each over `spare`, which keeps them finite a little longer.
typedef struct {
    Term cosh, sinh, spare;
} Hyperbolic;

static Hyperbolic hyperbolic_of(Term x) {
    Term size = absolute(x), is_large = greater(size, 40);
    Term excess = term_unary(OP_EXPM1, choose(is_large, multiply(size, 0.5), size)), grown = add(excess, 1);
    Term cosh = multiply(choose(is_large, grown, add(grown, divide(1, grown))), 0.5);
    Term sinh = multiply(choose(is_large, grown, add(excess, divide(excess, grown))), 0.5);
    return (Hyperbolic){cosh, copy_sign(sinh, x), choose(is_large, grown, 1)};
}

// cosh(y) * with_cosh + i sinh(y) * with_sinh
static Parts hyperbolic_mix(Term y, Term with_cosh, Term with_sinh) {
    Hyperbolic hyperbolic = hyperbolic_of(y);
    Term imaginary = choose(equal(with_sinh, 0), times_or_zero(hyperbolic.sinh, with_sinh),
                            times_or_zero(with_sinh, hyperbolic.sinh));
    return (Parts){times_or_zero(hyperbolic.spare, times_or_zero(hyperbolic.cosh, with_cosh)),
                   times_or_zero(hyperbolic.spare, imaginary)};
}

static Parts complex_tanh(Parts z) {
    Hyperbolic hyperbolic = hyperbolic_of(z.real);
    Parts unit = unit_circle(z.imaginary);
    Term turn = multiply(unit.real, unit.imaginary);
    Term divisor = multiply_add(hyperbolic.sinh, hyperbolic.sinh, multiply(unit.real, unit.real));
    Parts near = {divide(multiply(hyperbolic.sinh, hyperbolic.cosh), divisor),
                  choose(equal(z.imaginary, 0), z.imaginary, divide(turn, divisor))};
    Parts far = {copy_sign(splat_like(turn, 1), z.real),
                 times_or_zero(multiply(turn, 4), term_unary(OP_EXP, multiply(absolute(z.real), -2)))};
    return choose_parts(
        bit_and(greater(absolute(z.real), 20), bit_or(equal(turn, turn), is_infinite(z.real))), far, near);
}

static Parts complex_logistic(Parts z) {
    Term is_left = less(z.real, 0);
    Parts decayed = complex_exp(choose_parts(is_left, z, (Parts){negate(z.real), negate(z.imaginary)}));
    return complex_divide(choose_parts(is_left, decayed, number_like(z, 1)), plus_one(decayed));
}

// -i log((x + iy) / sqrt(x^2 + y^2))
static Parts complex_atan2(Parts y, Parts x) {
    Parts radius = complex_sqrt(each_part(OP_ADD, complex_multiply(x, x), complex_multiply(y, y)));
    return over_i(complex_log(complex_divide(each_part(OP_ADD, x, times_i(y)), radius)));
}

static Term with_type(Opcode opcode, ElementType type, int count, Term first, Term second) {
    Node node = {.opcode = opcode,
                 .shape = shape_with_type(first.node->shape, type),
                 .operand_count = count,
                 .operands = (Node *[]){first.node, second.node}};
    return term_of(first.builder, build_node(first.builder, &node));
}

Parts split_parts(Term z) {
    ElementType part = type_real_part(type_of(z));
    return (Parts){with_type(OP_REAL, part, 1, z, z), with_type(OP_IMAG, part, 1, z, z)};
}

Term join_parts(Parts z) {
    return with_type(OP_COMPLEX, type_of(z.real) == TYPE_F32 ? TYPE_C64 : TYPE_C128, 2, z.real, z.imaginary);
}

Parts convert_parts(Parts value, ElementType type) {
    Parts result = {.real = convert(value.real, type_real_part(type))};
    if (type_is_complex(type))
        result.imaginary = value.imaginary.node ? convert(value.imaginary, type_real_part(type))
                                                : splat_like(result.real, 0);
    return result;
}

static Parts expand_in_own_type(const Node *node, const Parts *operands) {
    Parts z = operands[0];
    switch (node->opcode) {
    case OP_COMPLEX:
        return (Parts){z.real, operands[1].real};
    case OP_REAL:
        return (Parts){.real = z.real};
    case OP_IMAG:
        return (Parts){.real = z.imaginary};
    case OP_CONVERT:
        return convert_parts(z, node->shape.type);
    case OP_ABS:
        return (Parts){.real = complex_abs(z)};
    case OP_COMPARE:
        return (Parts){
            .real = compare_parts((Direction)attribute_value(node, COMPARE_DIRECTION), z, operands[1])};
    case OP_MAXIMUM:
        return complex_extreme(DIRECTION_GT, z, operands[1]);
    case OP_MINIMUM:
        return complex_extreme(DIRECTION_LT, z, operands[1]);
    case OP_CLAMP:
        return complex_extreme(DIRECTION_LT, complex_extreme(DIRECTION_GT, z, operands[1]), operands[2]);
    case OP_CBRT:
        return complex_cbrt(z);
    case OP_MULTIPLY:
        return complex_multiply(z, operands[1]);
    case OP_DIVIDE:
        return complex_divide(z, operands[1]);
    case OP_SIGN:
        return complex_sign(z);
    case OP_SQRT:
        return complex_sqrt(z);
    case OP_RSQRT:
        return complex_divide(number_like(z, 1), complex_sqrt(z));
    case OP_EXP:
        return complex_exp(z);
    case OP_EXPM1:
        return complex_expm1(z);
    case OP_LOG:
        return complex_log(z);
    case OP_LOG1P:
        return complex_log1p(z);
    case OP_POWER:
        return complex_power(z, operands[1]);
    case OP_SIN:
        return hyperbolic_mix(z.imaginary, term_unary(OP_SIN, z.real), term_unary(OP_COS, z.real));
    case OP_COS:
        return hyperbolic_mix(z.imaginary, term_unary(OP_COS, z.real), negate(term_unary(OP_SIN, z.real)));
    case OP_TAN:
        return over_i(complex_tanh(times_i(z)));
    case OP_TANH:
        return complex_tanh(z);
    case OP_LOGISTIC:
        return complex_logistic(z);
    case OP_ATAN2:
        return complex_atan2(z, operands[1]);
    default:
        fail_at(z.real.builder->error, node->position, "%s does not take complex numbers",
                op_info[node->opcode].hlo_name);
        return z;
    }
}

// These formulas pile up several functions' errors, so in c64 they would be less accurate than XLA's.
Parts expand_complex(const Node *node, const Parts *operands) {
    Opcode opcode = node->opcode;
    if (node->shape.type != TYPE_C64 || (opcode != OP_POWER && opcode != OP_LOG1P))
        return expand_in_own_type(node, operands);
    Parts wide[2] = {0};
    for (int at = 0; at < node->operand_count; at++)
        wide[at] = convert_parts(operands[at], TYPE_C128);
    return convert_parts(expand_in_own_type(node, wide), TYPE_C64);
}
