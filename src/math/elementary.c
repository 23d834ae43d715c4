// Elementary functions that the IR lacks, real and complex: mostly inverse and hyperbolic ones.
//
// Each is arranged so that no sum cancels, and takes a simpler form where a square would overflow.
// Branch cuts follow the signs of zeros, as in C.
#include "math/complex.h"
#include "math/special.h"
#include "math/special_coefficients.h"

#include <math.h>

static bool is_complex(Term x) {
    return type_is_complex(type_of(x));
}

static Term logarithm_of_one_plus(Term x) {
    return term_unary(OP_LOG1P, x);
}

// For an odd function that is real on the real axis, -i f(iz) is f between two of these swaps.
static Parts swapped(Parts z) {
    return (Parts){z.imaginary, z.real};
}

// Squares of numbers up to this size, and of their inverses, leave room for a few sums.
static double largest_root(Term x) {
    return ldexp(1, format_of(x)->bias / 2 - 3);
}

// |z| / 2, which cannot overflow.
static Term half_size(Parts z) {
    return complex_abs((Parts){multiply(z.real, 0.5), multiply(z.imaginary, 0.5)});
}

static Term is_huge(Parts z) {
    double limit = largest_root(z.real);
    return bit_or(greater(absolute(z.real), limit), greater(absolute(z.imaginary), limit));
}

// With x + iy for z's sizes, let A be the mean of its distances from -1 and 1. Then
// asin z = atan2(x, sqrt(A^2 - x^2)) + i acosh A. Both A - x and A - 1 are half of y^2 / v plus either u or
// y^2 / u, where u and v are those distances plus their horizontal parts.
typedef struct {
    Term side, height; // sqrt(A^2 - x^2) and acosh A.
} Ellipse;

static Ellipse ellipse_through(Parts z) {
    Term x = absolute(z.real), y = absolute(z.imaginary), square = multiply(y, y);
    Term right = absolute(subtract(x, 1)), left = add(x, 1);
    Term to_right = choose(equal(x, 1), y, square_root(multiply_add(right, right, square)));
    Term to_left = square_root(multiply_add(left, left, square));
    Term mean = multiply(add(to_left, to_right), 0.5), u = add(to_right, right), v = add(to_left, left);
    Term far = add(divide(square, v), u), near = add(divide(1, v), divide(1, u)); // `near` lacks its y^2.

    Term is_outside = greater(x, 1), is_inside = less(x, 1);
    Term side = square_root(multiply(choose(is_outside, near, far), multiply(add(mean, x), 0.5)));
    Term rise = square_root(multiply(choose(is_inside, near, far), multiply(add(mean, 1), 0.5)));
    Term excess = multiply_add(choose(is_inside, multiply(near, square), far), 0.5,
                               choose(is_inside, multiply(rise, y), rise));
    Term huge = is_huge(z), height = logarithm_of_one_plus(choose(huge, half_size(z), excess));
    return (Ellipse){choose(huge, y, choose(is_outside, multiply(side, y), side)),
                     choose(huge, add(height, 2 * M_LN2), height)};
}

static Parts complex_asin(Parts z) {
    Ellipse ellipse = ellipse_through(z);
    return (Parts){term_binary(OP_ATAN2, z.real, ellipse.side), copy_sign(ellipse.height, z.imaginary)};
}

static Parts complex_acosh(Parts z) {
    Ellipse ellipse = ellipse_through(z);
    return (Parts){ellipse.height, copy_sign(term_binary(OP_ATAN2, ellipse.side, z.real), z.imaginary)};
}

// log1p(4x / ((1 - x)^2 + y^2)) / 4 + i atan2(2y, 1 - x^2 - y^2) / 2
static Parts complex_atanh(Parts z) {
    Term x = absolute(z.real), y = absolute(z.imaginary), gap = subtract(1, x);
    Term is_at_pole = bit_and(equal(x, 1), less(y, 1 / largest_root(x)));
    Term ratio = divide(multiply(x, 4), multiply_add(gap, gap, multiply(y, y)));
    Term logarithm = logarithm_of_one_plus(choose(is_at_pole, term_unary(OP_RSQRT, y), ratio));
    Term real = choose(is_at_pole, add(logarithm, M_LN2 / 2), multiply(logarithm, 0.25));
    Term angle = term_binary(OP_ATAN2, add(y, y), multiply_add(negate(y), y, multiply_add(negate(x), x, 1)));

    Term huge = is_huge(z), size = half_size(z);
    real =
        choose(huge, choose(equal(size, INFINITY), 0, divide(divide(multiply(x, 0.25), size), size)), real);
    angle = choose(bit_and(huge, equal(y, y)), M_PI, angle);
    return (Parts){copy_sign(real, z.real), copy_sign(multiply(angle, 0.5), z.imaginary)};
}

// asin |x| where that size is at most a half, and else acos |x| / 2.
static Term reduced_asin(Term x, Term *is_small) {
    Term size = absolute(x);
    *is_small = less(size, 0.5);
    Term square = choose(*is_small, multiply(x, x), multiply_add(size, -0.5, 0.5));
    Term sine = choose(*is_small, size, square_root(square));
    return multiply_add(multiply(sine, square), approximate(asin_polynomials, square), sine);
}

// quarters * pi / 2 + factor * angle, with more digits of pi than the type has.
static Term turned(double quarters, double factor, Term angle) {
    double high = type_of(angle) == TYPE_F32 ? (float)M_PI_2 : M_PI_2, low = cos(high);
    return add(multiply_add(angle, factor, quarters * high), quarters * low);
}

Term expand_asin(Term x) {
    if (is_complex(x))
        return join_parts(complex_asin(split_parts(x)));
    Term is_small, angle = reduced_asin(x, &is_small);
    return copy_sign(choose(is_small, angle, turned(1, -2, angle)), x);
}

Term expand_acos(Term x) {
    if (is_complex(x)) {
        Parts z = split_parts(x), turned_back = complex_acosh(z);
        return join_parts(
            (Parts){absolute(turned_back.imaginary), negate(copy_sign(turned_back.real, z.imaginary))});
    }
    Term is_small, angle = reduced_asin(x, &is_small);
    return choose(is_small, turned(1, -1, copy_sign(angle, x)),
                  choose(less(x, 0), turned(2, -2, angle), add(angle, angle)));
}

Term expand_atan(Term x) {
    if (is_complex(x))
        return join_parts(swapped(complex_atanh(swapped(split_parts(x)))));
    return term_binary(OP_ATAN2, x, TERM(1));
}

// log1p(excess), or log(2 size) where `excess`, which is about as large, has overflowed on the way.
static Term area_from(Term size, Term excess) {
    Term huge = greater(size, largest_root(size)), area = logarithm_of_one_plus(choose(huge, size, excess));
    return choose(huge, add(area, M_LN2), area);
}

Term expand_asinh(Term x) {
    if (is_complex(x))
        return join_parts(swapped(complex_asin(swapped(split_parts(x)))));
    Term size = absolute(x), slope = divide(size, add(square_root(multiply_add(x, x, 1)), 1));
    return copy_sign(area_from(size, multiply_add(size, slope, size)), x);
}

Term expand_acosh(Term x) {
    if (is_complex(x))
        return join_parts(complex_acosh(split_parts(x)));
    return choose(less(x, 1), NAN, area_from(x, add(subtract(x, 1), square_root(multiply_add(x, x, -1)))));
}

Term expand_atanh(Term x) {
    if (is_complex(x))
        return join_parts(complex_atanh(split_parts(x)));
    Term size = absolute(x);
    return copy_sign(multiply(logarithm_of_one_plus(divide(add(size, size), subtract(1, size))), 0.5), x);
}

// exp |x| overflows before half of it does. So a large size first loses 2, which is exact.
static Term lowered_exponential(Opcode opcode, Term x, Term *factor) {
    Term size = absolute(x), is_large = greater(size, 64);
    *factor = choose(is_large, splat_like(x, M_E * M_E / 2), 0.5);
    return term_unary(opcode, choose(is_large, subtract(size, 2), size));
}

Term expand_sinh(Term x) {
    if (is_complex(x))
        return join_parts(swapped(split_parts(term_unary(OP_SIN, join_parts(swapped(split_parts(x)))))));
    Term factor, excess = lowered_exponential(OP_EXPM1, x, &factor), bounded = bound_above(excess, 0x1p100);
    return copy_sign(multiply(add(excess, divide(bounded, add(bounded, 1))), factor), x);
}

Term expand_cosh(Term x) {
    if (is_complex(x)) {
        Parts z = split_parts(x);
        return term_unary(OP_COS, join_parts((Parts){negate(z.imaginary), z.real}));
    }
    Term factor, grown = lowered_exponential(OP_EXP, x, &factor);
    return multiply_add(grown, factor, divide(0.5, grown));
}

Term expand_binary_exponential(Term x) {
    if (!is_complex(x))
        return expand_exp2(x, precision_of(x));
    Parts z = split_parts(x);
    Term size = expand_exp2(z.real, precision_of(z.real)), angle = multiply(z.imaginary, M_LN2);
    return join_parts((Parts){multiply(size, term_unary(OP_COS, angle)),
                              choose(equal(angle, 0), angle, multiply(size, term_unary(OP_SIN, angle)))});
}

Term expand_binary_logarithm(Term x) {
    if (!is_complex(x))
        return expand_log2(x, precision_of(x));
    Parts natural = split_parts(term_unary(OP_LOG, x));
    return join_parts((Parts){multiply(natural.real, M_LOG2E), multiply(natural.imaginary, M_LOG2E)});
}

Term expand_square(Term x) {
    if (!is_complex(x))
        return multiply(x, x);
    Parts z = split_parts(x);
    Term product = multiply(z.real, z.imaginary);
    Term is_diagonal =
        bit_and(equal(absolute(z.real), absolute(z.imaginary)), less(absolute(z.real), INFINITY));
    return join_parts(
        (Parts){choose(is_diagonal, 0, multiply(subtract(z.real, z.imaginary), add(z.real, z.imaginary))),
                add(product, product)});
}

Term expand_conjugate(Term x) {
    if (!is_complex(x))
        return x;
    Parts z = split_parts(x);
    return join_parts((Parts){z.real, negate(z.imaginary)});
}
