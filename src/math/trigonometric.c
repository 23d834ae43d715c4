// Sine, cosine, tangent and atan2.
//
// An angle is reduced by whole steps of pi or pi/2, with pi in three parts. A huge angle takes a rare path
// instead, after Payne and Hanek: it is multiplied by just those bits of 1/pi that matter modulo 2.
#include "math/coefficients.h"

#include <math.h>

// angle = (count - phase) * pi / steps + rest, where `rest` is at most about half a step.
typedef struct {
    double steps, phase;
} Grid;

typedef struct {
    Term rest;
    Term parity; // The lowest bit of the count, as a sign bit.
} Reduced;

// Returns count - phase, for the count nearest to x * factor + phase.
static Rounded nearest_step(Term x, double factor, double phase) {
    if (phase == 0)
        return round_product(x, factor, 0);
    Rounded count = round_product(factor == 1 ? add(x, phase) : multiply_add(x, factor, phase), 1, 0);
    return (Rounded){subtract(count.value, phase), count.bits};
}

static Term parity_of(Rounded count) {
    return shift_left(count.bits, format_of(count.bits)->bits - 1);
}

static Term is_huge(Term angle) {
    return greater(absolute(angle), type_of(angle) == TYPE_F64 ? 0x1p40 : 0x1p17);
}

// Every part is positive, which keeps the sign of a zero angle.
static const double single_pi[] = {0x1.921fb4p+1, 0x1.4442dp-23, 0x1.84698ap-47};
static const double double_pi[] = {0x1.921fb54442d18p+1, 0x1.1a62633145c06p-53, 0x1.c1cd129024e09p-106};

static Reduced reduce_moderate(Term angle, Grid grid) {
    const double *pi = type_of(angle) == TYPE_F64 ? double_pi : single_pi;
    Rounded count = nearest_step(angle, grid.steps * M_1_PI, grid.phase);
    for (int part = 0; part < 3; part++)
        angle = multiply_add(count.value, -pi[part] / grid.steps, angle);
    return (Reduced){angle, parity_of(count)};
}

// Two pieces of 1/pi as a whole number. Those before the point are zero.
static double inverse_pi_digit(int piece) {
    return piece < 0 ? 0 : ldexp(inverse_pi_pieces[piece], PIECE_BITS) + inverse_pi_pieces[piece + 1];
}

// An f32 angle is reduced in f64, where two digits suffice.
static Reduced reduce_huge_single(Term angle, Grid grid) {
    Term wide = convert(angle, TYPE_F64), digits[2];
    for (int piece = 0; piece < 4; piece++) {
        // From this size up the angle is a multiple of twice 2^skipped, so earlier bits add only whole turns.
        int skipped = piece * PIECE_BITS;
        double high = ldexp(inverse_pi_digit(piece), -skipped - 2 * PIECE_BITS);
        double low = ldexp(inverse_pi_digit(piece + 2) + ldexp(inverse_pi_pieces[piece + 4], -PIECE_BITS),
                           -skipped - 4 * PIECE_BITS);
        for (int at = 0; at < 2; at++) {
            Term digit = splat_like(wide, (at ? low : high) * grid.steps);
            digits[at] =
                piece ? choose(at_least(absolute(wide), ldexp(1, skipped + 24)), digit, digits[at]) : digit;
        }
    }
    Rounded count = nearest_step(multiply_add(wide, digits[0], multiply(wide, digits[1])), 1, grid.phase);
    Term rest = multiply_add(wide, digits[1], multiply_add(wide, digits[0], negate(count.value)));
    // The count came from a rounded sum, so the rest may be a step too far out.
    Rounded extra = round_product(rest, 1, 0);
    count.bits = add(count.bits, extra.bits);
    return (Reduced){convert(multiply(subtract(rest, extra.value), M_PI / grid.steps), TYPE_F32),
                     shift_left(convert(count.bits, TYPE_S32), 31)};
}

enum { DIGIT_BITS = 2 * PIECE_BITS, DIGITS_USED = 5, MOST_DIGITS_SKIPPED = 19 };

// Picks the digits of 1/pi that an f64 angle needs, by binary search, and returns the angle scaled to
// match. Its product with the first digit is then a multiple of 2^-51, and earlier digits add whole turns.
static Term pick_digits(Term angle, Term digits[MOST_DIGITS_SKIPPED + DIGITS_USED]) {
    for (int at = 0; at < MOST_DIGITS_SKIPPED + DIGITS_USED; at++)
        digits[at] = splat_like(angle, inverse_pi_digit(2 * at - 2));
    for (int left = MOST_DIGITS_SKIPPED; left;) {
        int skipped = (left + 1) / 2;
        left -= skipped;
        Term skips = at_least(absolute(angle), ldexp(2, skipped * DIGIT_BITS));
        angle = choose(skips, multiply(angle, ldexp(1, -skipped * DIGIT_BITS)), angle);
        for (int at = 0; at < left + DIGITS_USED; at++)
            digits[at] = choose(skips, digits[at + skipped], digits[at]);
    }
    return angle;
}

typedef struct {
    Term high, low;
} Sum;

static Sum exact_sum(Term left, Term right) {
    Term high = add(left, right), taken = subtract(high, left);
    return (Sum){high, add(subtract(left, subtract(high, taken)), subtract(right, taken))};
}

static Sum accumulate(Sum sum, Term addend) {
    Sum next = exact_sum(sum.high, addend);
    return (Sum){next.high, add(sum.low, next.low)};
}

static Term modulo_two(Term x) {
    return multiply_add(term_unary(OP_ROUND_EVEN, multiply(x, 0.5)), -2, x);
}

static Reduced reduce_huge_double(Term angle, Grid grid) {
    Term digits[MOST_DIGITS_SKIPPED + DIGITS_USED], highs[DIGITS_USED], lows[DIGITS_USED];
    angle = pick_digits(angle, digits);
    for (int at = 0; at < DIGITS_USED; at++) {
        Term scaled = multiply(angle, ldexp(grid.steps, -at * DIGIT_BITS));
        highs[at] = multiply(scaled, digits[at]);
        lows[at] = multiply_add(scaled, digits[at], negate(highs[at]));
    }
    // The large terms add up exactly. The count comes off before the small ones join, as it may cancel 61
    // bits.
    Sum sum = exact_sum(modulo_two(add(modulo_two(highs[0]), modulo_two(lows[0]))), modulo_two(highs[1]));
    sum = accumulate(accumulate(sum, lows[1]), highs[2]);
    Rounded count = nearest_step(sum.high, 1, grid.phase);
    sum = accumulate(accumulate(exact_sum(subtract(sum.high, count.value), sum.low), lows[2]), highs[3]);
    Term low = add(sum.low, add(lows[3], highs[4]));
    double step = double_pi[0] / grid.steps, step_low = double_pi[1] / grid.steps;
    return (Reduced){multiply_add(sum.high, step, multiply_add(sum.high, step_low, multiply(low, step))),
                     parity_of(count)};
}

static Reduced reduce_huge(Term angle, Grid grid) {
    return type_of(angle) == TYPE_F64 ? reduce_huge_double(angle, grid) : reduce_huge_single(angle, grid);
}

// x + x^3 P(x^2)
static Term odd_polynomial(const Polynomial *polynomial, Term x) {
    Term square = multiply(x, x);
    // A zero x keeps its sign if the last product is -0. Adding 0 to the cube sees to that where P(0) < 0.
    Term cube = polynomial->coefficients[0] < 0 ? multiply_add(square, x, 0) : multiply(square, x);
    return multiply_add(cube, evaluate_polynomial(polynomial, square), x);
}

// sin(angle + phase * pi)
static Term shifted_sine(Term angle, double phase, Precision precision) {
    Reduced usual = reduce_moderate(angle, (Grid){1, phase}), rare = reduce_huge(angle, (Grid){1, phase});
    Term rest =
        choose_rarely(is_huge(angle), flip_sign(rare.rest, rare.parity), flip_sign(usual.rest, usual.parity));
    // Rounding must not take the result past 1: callers go on to sqrt(1 - s^2).
    return bound_size(odd_polynomial(&sin_polynomials[precision], rest), 1);
}

Term expand_sin(Term x, Precision precision) {
    return shifted_sine(x, 0, precision);
}

Term expand_cos(Term x, Precision precision) {
    return shifted_sine(x, 0.5, precision);
}

static Term finish_tan(Reduced reduced, Precision precision) {
    Term tangent = odd_polynomial(&tan_polynomials[precision], reduced.rest);
    return choose(less(reduced.parity, 0), divide(-1, tangent), tangent);
}

Term expand_tan(Term x, Precision precision) {
    Term usual = finish_tan(reduce_moderate(x, (Grid){2, 0}), precision);
    return choose_rarely(is_huge(x), finish_tan(reduce_huge(x, (Grid){2, 0}), precision), usual);
}

Term expand_atan2(Term y, Term x, Precision precision) {
    Term rise = absolute(y), run = absolute(x), is_steep = greater(rise, run);
    Term slope = divide(choose(is_steep, run, rise), choose(is_steep, rise, run));
    slope = choose(equal(rise, run), choose(equal(run, 0), run, 1), slope); // Two zeros, or two infinities.
    Term angle = odd_polynomial(&atan_polynomials[precision], slope);
    angle = choose(is_steep, subtract(M_PI_2, angle), angle);
    angle = choose(less(bits_of(x), 0), subtract(M_PI, angle), angle);
    return flip_sign(angle, sign_bit_of(y));
}
