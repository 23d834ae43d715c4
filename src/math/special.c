// Error, Bessel and gamma functions.
//
// Most are one polynomial near the origin and another in an inverse power beyond it, with their zeros and
// poles factored out, so that the error stays relative. Poles give what XLA gives.
#include "math/special.h"

#include "base/integer.h"
#include "math/special_coefficients.h"

#include <math.h>

static Term nearest_whole(Term x) {
    return term_unary(OP_ROUND_EVEN, x);
}

static Term logarithm(Term x) {
    return term_unary(OP_LOG, x);
}

Term expand_erfc(Term x) {
    Term size = bound_above(absolute(x), type_of(x) == TYPE_F64 ? 28 : 10.25); // From there on it is 0.
    Term scaled = approximate(erfc_polynomials, divide(subtract(size, 3), add(size, 3)));
    scaled = divide(scaled, multiply_add(size, 2, 1));
    // exp magnifies the rounding of the square, so what that lost is put back.
    Term square = multiply(size, size), lost = multiply_add(negate(size), size, square);
    Term tail = multiply(multiply_add(scaled, lost, scaled), term_unary(OP_EXP, negate(square)));
    return choose(less(x, 0), subtract(2, tail), tail);
}

Term expand_erf_inv(Term x) {
    Term w = negate(logarithm(multiply_add(negate(x), x, 1))), root = square_root(w);
    Term tail = multiply(root, approximate(erf_inv_tail_polynomials, subtract(divide(1, root), 0.375)));
    Term ratio = choose(less(w, 4), approximate(erf_inv_polynomials, subtract(w, 2)), tail);
    return multiply(x, choose(equal(w, INFINITY), w, ratio));
}

Term expand_bessel_i1e(Term x) {
    Term size = absolute(x), bounded = bound_above(size, 8);
    Term near = multiply(approximate(bessel_polynomials, multiply(bounded, bounded)),
                         term_unary(OP_EXP, negate(bounded)));
    Term far =
        divide(approximate(bessel_tail_polynomials, subtract(divide(1, size), 0.0625)), square_root(size));
    return copy_sign(choose(less(size, 8), multiply(near, size), far), x);
}

// sin(pi x) / pi, for sizes up to a half.
static Term sine_over_pi(Term x) {
    return multiply(x, approximate(sin_pi_polynomials, multiply(x, x)));
}

Term expand_lgamma(Term x) {
    Term is_reflected = less(x, -0.5), y = choose(is_reflected, negate(x), x);
    Term whole = nearest_whole(y), fraction = subtract(y, whole), is_near = less(y, 4.5);
    // Gamma at y is gamma at 2 + fraction, times or over the numbers between them.
    Term above = multiply(subtract(y, 1), choose(greater(whole, 3), subtract(y, 2), 1));
    Term below = choose(less(whole, 1), absolute(multiply_add(y, y, y)), y);
    Term steps = choose(less(whole, 2), below, choose(greater(whole, 2), above, 1));
    Term logged = logarithm(choose(is_near, steps, y));
    Term near = multiply_add(fraction, approximate(lgamma_polynomials, fraction),
                             choose(less(whole, 2), negate(logged), logged));

    Term inverse = divide(1, y), rest = approximate(lgamma_tail_polynomials, multiply(inverse, inverse));
    Term far = multiply_add(subtract(y, 0.5), subtract(logged, 1),
                            multiply_add(rest, inverse, 0.41893853320467274178));
    Term positive = choose(is_near, near, far);
    Term reflected = negate(add(logarithm(multiply(y, sine_over_pi(absolute(fraction)))), positive));
    return choose(is_reflected, choose(equal(whole, y), INFINITY, reflected), positive);
}

Term expand_digamma(Term x) {
    const double root = 0x1.762d86356be3fp+0, rounded_root = type_of(x) == TYPE_F64 ? root : (float)root;
    Term is_reflected = less(x, 0), y = choose(is_reflected, subtract(1, x), x);
    Term from_root = subtract(subtract(y, rounded_root), root - rounded_root + 9.549995429965697e-17);
    Term near = divide(multiply(from_root, approximate(digamma_polynomials, subtract(y, 1.5))),
                       multiply_add(y, y, y));
    Term inverse = divide(1, y), rest = approximate(digamma_tail_polynomials, multiply(inverse, inverse));
    Term positive = choose(less(y, 3), near,
                           multiply_add(negate(inverse), multiply_add(rest, inverse, 0.5), logarithm(y)));

    Term fraction = subtract(x, nearest_whole(x));
    Term cotangent = divide(sine_over_pi(subtract(0.5, absolute(fraction))), sine_over_pi(fraction));
    Term value = choose(is_reflected, multiply_add(cotangent, -M_PI, positive), positive);
    return choose(bit_and(equal(fraction, 0), less(x, 1)), NAN, value);
}

// The sum of (q + k)^-s for a positive q: the first terms one by one, the rest by Euler and Maclaurin.
static Term positive_zeta(Term s, Term q) {
    static const double bernoulli[] = {1.0 / 6,       -1.0 / 30,       1.0 / 42,       -1.0 / 30,
                                       5.0 / 66,      -691.0 / 2730,   7.0 / 6,        -3617.0 / 510,
                                       43867.0 / 798, -174611.0 / 330, 854513.0 / 138, -236364091.0 / 2730};
    int direct = type_of(s) == TYPE_F64 ? 8 : 3,
        corrections = type_of(s) == TYPE_F64 ? COUNT_OF(bernoulli) : 7;
    Term start = add(q, direct), inverse = divide(1, start),
         series = splat_like(s, bernoulli[corrections - 1]);
    for (int k = corrections - 1; k > 0; k--) {
        Term step = multiply(multiply(add(s, 2 * k - 1), inverse), multiply(add(s, 2 * k), inverse));
        series = multiply_add(multiply(step, 1.0 / ((2 * k + 1) * (2 * k + 2))), series, bernoulli[k - 1]);
    }
    // The power is taken one step short, as it may underflow before the sum does.
    Term power = term_binary(OP_POWER, start, subtract(1, s));
    Term rest = multiply_add(multiply(inverse, 0.5), multiply_add(multiply(s, inverse), series, 1),
                             divide(1, subtract(s, 1)));
    Term sum = choose(equal(power, 0), 0, multiply(power, rest));
    for (int k = direct - 1; k >= 0; k--)
        sum = add(sum, term_binary(OP_POWER, add(q, k), negate(s)));
    return sum;
}

Term expand_zeta(Term s, Term q) {
    // Below zero, the negative terms are the difference of two such sums.
    Term is_positive = greater(q, 0), is_even = is_whole(multiply(s, 0.5));
    Term sum = positive_zeta(s, choose(is_positive, q, subtract(q, term_unary(OP_FLOOR, q))));
    Term mirrored =
        subtract(positive_zeta(s, subtract(term_unary(OP_CEIL, q), q)), positive_zeta(s, subtract(1, q)));
    Term negative = choose(is_whole(s), choose(is_even, add(sum, mirrored), subtract(sum, mirrored)), NAN);
    negative = choose(is_whole(q), choose(is_even, splat_like(s, INFINITY), NAN), negative);
    return choose(greater(s, 1), choose(is_positive, sum, negative),
                  choose(equal(s, 1), splat_like(s, INFINITY), NAN));
}

Term expand_polygamma(Term n, Term x) {
    // Small factorials are exact, and the logarithm of a large one loses a few digits.
    enum { EXACT = 12 };
    Term next = add(n, 1), factorial = splat_like(n, 1);
    for (int factor = 2; factor <= EXACT; factor++)
        factorial = choose(less(n, factor), factorial, tgamma(factor + 1));
    factorial = choose(greater(n, EXACT), term_unary(OP_EXP, expand_lgamma(next)), factorial);
    Term size = multiply(factorial, expand_zeta(next, x));
    Term value =
        choose(equal(n, 0), expand_digamma(x), choose(is_whole(multiply(n, 0.5)), negate(size), size));
    return choose(bit_and(is_whole(n), at_least(n, 0)), value, NAN);
}
