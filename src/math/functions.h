// The math functions on f32 and f64, as branch-free formulas of core ops. docs/numerics.md has their errors.
#pragma once

#include "math/formula.h"

// What the result will be rounded to. A narrow one is computed in f32, with shorter polynomials.
typedef enum { PRECISION_NARROW, PRECISION_SINGLE, PRECISION_DOUBLE } Precision;

Term expand_exp(Term x, Precision precision);
Term expand_exp2(Term x, Precision precision);
Term expand_expm1(Term x, Precision precision);
Term expand_logistic(Term x, Precision precision);
Term expand_tanh(Term x, Precision precision);
Term expand_erf(Term x, Precision precision);
Term expand_log(Term x, Precision precision);
Term expand_log2(Term x, Precision precision);
Term expand_log1p(Term x, Precision precision);
Term expand_cbrt(Term x, Precision precision);
Term expand_power(Term x, Term y, Precision precision);
Term expand_sin(Term x, Precision precision);
Term expand_cos(Term x, Precision precision);
Term expand_tan(Term x, Precision precision);
Term expand_atan2(Term y, Term x, Precision precision);

// What the functions share.

typedef struct {
    int count;
    double coefficients[33];
} Polynomial;

Term evaluate_polynomial(const Polynomial *polynomial, Term x);

// A whole number, as a float and as an integer whose low bits alone count.
typedef struct {
    Term value, bits;
} Rounded;

// The whole number nearest to x * factor, which must be under 2^22 in size (2^51 in f64).
// `bits` has `offset` added.
Rounded round_product(Term x, double factor, int offset);
// 2^n, from a number rounded with the exponent's bias as its offset. It is 0 for n = -bias.
Term power_of_two(Rounded biased);
