// Functions that have no op in the IR, as formulas of its elementwise ops. docs/numerics.md has their errors.
//
// All take f32 or f64. Those that say so also take c64 and c128, and keep each part accurate by itself.
#pragma once

#include "math/functions.h"

// elementary.c. All take complex numbers.
Term expand_asin(Term x);
Term expand_acos(Term x);
Term expand_atan(Term x);
Term expand_asinh(Term x);
Term expand_acosh(Term x);
Term expand_atanh(Term x);
Term expand_sinh(Term x);
Term expand_cosh(Term x);
Term expand_binary_exponential(Term x);
Term expand_binary_logarithm(Term x);
Term expand_square(Term x); // Takes integers too.
Term expand_conjugate(Term x);

// special.c
Term expand_erfc(Term x);
Term expand_erf_inv(Term x);
Term expand_bessel_i1e(Term x);
Term expand_lgamma(Term x);
Term expand_digamma(Term x);
Term expand_zeta(Term s, Term q);
Term expand_polygamma(Term n, Term x);

// bits.c
Term expand_next_after(Term x, Term toward);      // Of any float type.
Term expand_multiply_high(Term left, Term right); // Of any integer type.

static inline Precision precision_of(Term x) {
    return type_of(x) == TYPE_F64 ? PRECISION_DOUBLE : PRECISION_SINGLE;
}
static inline Term approximate(const Polynomial *polynomials, Term x) {
    return evaluate_polynomial(&polynomials[precision_of(x)], x);
}
