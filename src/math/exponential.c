// Exponentials, logarithms, and the functions built on them.
//
// An exponential splits its argument into n log 2 + r, and multiplies a polynomial in r by 2^n. A logarithm
// splits its argument into 2^n m, with m between sqrt(1/2) and sqrt(2), and adds n log 2 to a polynomial.
#include "math/coefficients.h"

#include <math.h>

// log 2 in two parts. The first is short, so that its product with any exponent is exact.
static double log2_high(Precision precision) {
    return precision == PRECISION_DOUBLE ? 0x1.62e42fefa38p-1 : 0x1.62e4p-1;
}

static double log2_low(Precision precision) {
    return precision == PRECISION_DOUBLE ? 0x1.ef35793c7673p-45 : 0x1.7f7d1cp-20;
}

// x - count * step * log 2
static Term remove_log2(Term x, Term count, double step, Precision precision) {
    if (precision == PRECISION_NARROW)
        return multiply_add(count, -step * M_LN2, x);
    return multiply_add(count, -step * log2_low(precision),
                        multiply_add(count, -step * log2_high(precision), x));
}

// Results span more binades than one power of two can reach. So exp counts powers of four, and scales
// twice by the same number. That is cheaper than making two scales, even with the longer polynomial.
static Rounded count_powers_of_four(Term bounded) {
    return round_product(bounded, M_LOG2E / 2, format_of(bounded)->bias);
}

// At the lower bound the scale is exactly 0, so a masked input such as -inf makes no subnormal.
static Term bound_exp_argument(Term x) {
    return bound_size(x, format_of(x)->bias * 2 * M_LN2);
}

static Term finish_exp(Rounded fours, Term rest, Precision precision) {
    Term scale = power_of_two(fours);
    return multiply(multiply(evaluate_polynomial(&exp_polynomials[precision], rest), scale), scale);
}

Term expand_exp(Term x, Precision precision) {
    x = bound_exp_argument(x);
    Rounded fours = count_powers_of_four(x);
    return finish_exp(fours, remove_log2(x, fours.value, 2, precision), precision);
}

Term expand_exp2(Term x, Precision precision) {
    // The whole part is applied as two exact scales, so a whole x gives an exact result.
    int bias = format_of(x)->bias;
    x = bound_size(x, 2 * bias - 2);
    Term whole = term_unary(OP_ROUND_EVEN, x), rest = multiply(subtract(x, whole), M_LN2);
    Rounded first = round_product(whole, 0.5, bias),
            second = round_product(subtract(whole, first.value), 1, bias);
    Term near_one = multiply_add(evaluate_polynomial(&expm1_polynomials[precision], rest), rest, 1);
    return multiply(multiply(near_one, power_of_two(first)), power_of_two(second));
}

// exp(rate * x) - 1, for a rate that is a power of two, and where the result is far from overflow.
// One part of log 2 is enough for callers whose result flattens out as n grows.
static Term flattening_expm1(Term x, double rate, Precision precision) {
    Polynomial polynomial = expm1_polynomials[precision];
    for (int at = 0; at < polynomial.count; at++)
        polynomial.coefficients[at] *= pow(rate, at + 1);
    Rounded twos = round_product(x, rate * M_LOG2E, format_of(x)->bias);
    Term rest = multiply_add(twos.value, -M_LN2 / rate, x), scale = power_of_two(twos);
    Term small = multiply(rest, evaluate_polynomial(&polynomial, rest));
    return multiply_add(scale, small, negate(subtract(1, scale))); // Unlike scale - 1, this keeps a -0.
}

Term expand_expm1(Term x, Precision precision) {
    int bias = format_of(x)->bias;
    Term bounded = bound_above(bound_below(x, -40), (bias + 1.25) * M_LN2);
    Rounded twos = round_product(bounded, M_LOG2E, bias - 1); // 2^n itself may overflow.
    Term rest = remove_log2(bounded, twos.value, 1, precision), half_scale = power_of_two(twos);
    Term small = multiply(rest, evaluate_polynomial(&expm1_polynomials[precision], rest));
    Term half = multiply_add(half_scale, small, subtract(half_scale, 0.5));
    return choose(less(absolute(x), 0x1p-60), x, add(half, half));
}

Term expand_tanh(Term x, Precision precision) {
    Term grown = flattening_expm1(bound_size(x, 20), 2, precision);
    return divide(grown, add(grown, 2));
}

Term expand_erf(Term x, Precision precision) {
    Term size = bound_above(absolute(x), precision == PRECISION_DOUBLE ? 6 : 4);
    Term decay = multiply_add(size, evaluate_polynomial(&erf_polynomials[precision], size), size);
    return copy_sign(flattening_expm1(decay, -1, precision), x);
}

Term expand_logistic(Term x, Precision precision) {
    // exp(-|x|) is at most 1, so one scale reaches the subnormals if the polynomial carries part of it.
    enum { CARRIED = 64 };
    int offset = format_of(x)->bias + CARRIED;
    Polynomial polynomial = expm1_polynomials[precision];
    for (int at = 0; at < polynomial.count; at++)
        polynomial.coefficients[at] = ldexp(polynomial.coefficients[at], -CARRIED);
    Term falling = bound_below(negate(absolute(x)), -offset * M_LN2);
    Rounded twos = round_product(falling, M_LOG2E, offset);
    Term rest = remove_log2(falling, twos.value, 1, precision);
    Term near_one = multiply_add(evaluate_polynomial(&polynomial, rest), rest, ldexp(1, -CARRIED));
    Term decayed = multiply(near_one, power_of_two(twos));
    return divide(choose(less(x, 0), decayed, 1), add(decayed, 1));
}

typedef struct {
    Term exponent, mantissa;
    Term exponent_field; // The exponent as an integer, shifted to its place in a float.
} Binade;

// Splits a positive normal number. `lift` is an exponent field to take off first.
static Binade split_normal(Term x, Term lift) {
    const TypeInfo *format = format_of(x);
    int64_t start = (int64_t)bits_from_double(type_of(x), M_SQRT1_2), mask = low_bits(format->mantissa_bits);
    Term offset = subtract(bits_of(x), lift);
    Binade binade = {.mantissa = reinterpret(add(bit_and(offset, mask), start), type_of(x)),
                     .exponent_field = bit_and(offset, ~mask)};
    if (type_of(x) == TYPE_F32) {
        binade.exponent = convert(shift_right_signed(offset, format->mantissa_bits), TYPE_F32);
    } else { // AVX2 has neither of those instructions in 64 bits. The xor adds 2^11, and the bits of 2^52.
        double shifter = 0x1p52 + 0x1p11;
        Term shifted =
            bit_xor(shift_right(offset, format->mantissa_bits), (int64_t)bits_from_double(TYPE_F64, shifter));
        binade.exponent = subtract(reinterpret(shifted, TYPE_F64), shifter);
    }
    return binade;
}

// The bits of the lowest mantissa, times 2^exponent.
static Term binade_start(Term x, int exponent) {
    return splat_like(bits_of(x), (int64_t)bits_from_double(type_of(x), ldexp(M_SQRT1_2, exponent)));
}

static Term is_below_normal(Term x) {
    return less(x, ldexp(1, 1 - format_of(x)->bias));
}

static Binade split_positive(Term x) {
    int lift = format_of(x)->mantissa_bits;
    Term is_tiny = is_below_normal(x);
    return split_normal(choose(is_tiny, multiply(x, ldexp(1, lift)), x),
                        choose(is_tiny, binade_start(x, lift), binade_start(x, 0)));
}

// log(1 + fraction), for a mantissa's fraction.
static Term log_of_mantissa(Term fraction, Precision precision) {
    const Polynomial *polynomial = &log_polynomials[precision];
    if (precision != PRECISION_DOUBLE)
        return multiply_add(multiply(fraction, evaluate_polynomial(polynomial, fraction)), fraction,
                            fraction);
    // Here a division saves a dozen terms. 2 ratio = f - f ratio.
    Term ratio = divide(fraction, add(fraction, 2)), square = multiply(ratio, ratio);
    Term excess = multiply_add(square, evaluate_polynomial(polynomial, square), negate(fraction));
    return multiply_add(ratio, excess, fraction);
}

// log(2^exponent * (1 + fraction))
static Term finish_log(Term exponent, Term fraction, Precision precision) {
    return multiply_add(exponent, M_LN2, log_of_mantissa(fraction, precision));
}

// `logarithm` where x is positive and finite. Elsewhere, what log(x) is.
static Term with_log_limits(Term x, Term logarithm) {
    Term outside = choose(equal(x, 0), splat_like(x, -INFINITY), NAN);
    return choose(greater(x, 0), choose(less(x, INFINITY), logarithm, x), outside);
}

Term expand_log(Term x, Precision precision) {
    Binade binade = split_positive(x);
    return with_log_limits(x, finish_log(binade.exponent, subtract(binade.mantissa, 1), precision));
}

Term expand_log2(Term x, Precision precision) {
    Binade binade = split_positive(x);
    Term small = log_of_mantissa(subtract(binade.mantissa, 1), precision);
    return with_log_limits(x, multiply_add(small, M_LOG2E, binade.exponent));
}

Term expand_log1p(Term x, Precision precision) {
    // The rounded sum only picks n. The fraction is x / 2^n + (1 / 2^n - 1), which loses nothing of x.
    Term sum = add(x, 1);
    Binade binade = split_normal(sum, binade_start(x, 0));
    Term scaled = reinterpret(subtract(bits_of(x), binade.exponent_field), type_of(x));
    Term four =
        reinterpret(subtract((int64_t)bits_from_double(type_of(x), 4), binade.exponent_field), type_of(x));
    Term fraction = add(scaled, multiply_add(four, 0.25, -1)); // 1 / 2^n itself may be subnormal.
    return choose(equal(x, 0), x, with_log_limits(sum, finish_log(binade.exponent, fraction, precision)));
}

// The parabola through (-1, 1 / base), (0, 1) and (1, base).
static Term small_power(double base, Term exponent) {
    Polynomial parabola = {3, {1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1}};
    return evaluate_polynomial(&parabola, exponent);
}

Term expand_cbrt(Term x, Precision precision) {
    Term size = absolute(x);
    Binade binade = split_positive(size);
    Rounded thirds = round_product(binade.exponent, 1.0 / 3, format_of(x)->bias);
    Term spare = multiply_add(thirds.value, -3, binade.exponent);
    Term cube = multiply(binade.mantissa, small_power(2, spare));
    // Newton's steps for the inverse root need no division.
    Term inverse = multiply(evaluate_polynomial(&cbrt_polynomials[precision], subtract(binade.mantissa, 1)),
                            small_power(cbrt(0.5), spare));
    if (precision == PRECISION_DOUBLE) {
        Term miss = multiply_add(multiply(cube, inverse), multiply(inverse, inverse), -1);
        inverse = multiply_add(multiply(inverse, -1.0 / 3), miss, inverse);
    }
    Term slope = multiply(inverse, inverse), root = multiply(cube, slope);
    root =
        multiply_add(multiply_add(multiply(root, root), root, negate(cube)), multiply(slope, -1.0 / 3), root);
    Term result = flip_sign(multiply(root, power_of_two(thirds)), sign_bit_of(x));
    return choose(bit_and(greater(size, 0), less(size, INFINITY)), result, x);
}

// log(x) / 2 as a sum of two floats. It needs ten bits more than one float has, since exp magnifies them.
static Term precise_half_log(Term x, Term *low, Precision precision) {
    Binade binade = split_positive(x);
    Term fraction = subtract(binade.mantissa, 1), inverse = divide(1, add(binade.mantissa, 1));
    Term ratio = multiply(fraction, inverse), square = multiply(ratio, ratio), cube = multiply(square, ratio);
    Term ratio_low =
        multiply(multiply_add(negate(ratio), fraction, multiply_add(ratio, -2, fraction)), inverse);
    Term cube_low = multiply_add(multiply_add(ratio, ratio, negate(square)), ratio,
                                 multiply_add(square, ratio, negate(cube)));

    // log(m) / 2 = atanh(ratio) = ratio + cube / 3 + ...
    double third = precision == PRECISION_DOUBLE ? 1.0 / 3 : (float)(1.0 / 3),
           third_low = fma(third, -3, 1) / 3;
    Term series = multiply_add(cube, third, ratio);
    Term rest = multiply_add(cube_low, third, multiply_add(cube, third, subtract(ratio, series)));
    rest = multiply_add(ratio_low, multiply_add(square, square, add(square, 1)), rest);
    Term tail = multiply_add(evaluate_polynomial(&power_polynomials[precision], square), square, third_low);

    Term whole = multiply(binade.exponent, log2_high(precision) / 2), high = add(whole, series);
    rest = add(rest, add(subtract(whole, high), series));
    *low = multiply_add(cube, tail, multiply_add(binade.exponent, log2_low(precision) / 2, rest));
    return high;
}

// x^y for a positive finite x.
static Term positive_power(Term x, Term y, Precision precision) {
    Term low, high = precise_half_log(x, &low, precision);
    Term twice = bound_size(add(y, y), 0x1p70); // Enough to overflow with any x but 1.
    Rounded fours = count_powers_of_four(bound_exp_argument(multiply(twice, add(high, low))));
    Term rest = multiply_add(twice, high, multiply(fours.value, -2 * log2_high(precision)));
    rest = add(rest, multiply_add(twice, low, multiply(fours.value, -2 * log2_low(precision))));
    return finish_exp(fours, bound_size(rest, 1), precision);
}

Term expand_power(Term x, Term y, Precision precision) {
    Term size = absolute(x), usual = positive_power(size, y, precision);

    Term is_zero = equal(x, 0), is_regular = bit_and(bit_not(is_zero), less(size, INFINITY));
    Term limit = bound_below(multiply(y, choose(is_zero, -INFINITY, size)), 0);
    Term rare = choose(is_regular, choose(bit_or(greater(x, 0), is_whole(y)), usual, NAN), limit);
    Term is_odd = bit_and(is_whole(y), bit_not(is_whole(multiply(y, 0.5))));
    rare = choose(is_odd, flip_sign(rare, sign_bit_of(x)), rare);
    rare = choose(bit_or(equal(x, 1), equal(y, 0)), 1, rare);
    return choose_rarely(bit_not(bit_and(greater(x, 0), less(add(x, y), INFINITY))), rare, usual);
}
