// Accumulators for monoids, whose terms a target may take in any order.
#pragma once

#include "reference/range.h"

// A float sum, and what limits its error in any order.
typedef struct {
    double value, compensation;
    double size;  // The sum of the finite terms' magnitudes.
    double grain; // A power of two that divides every term.
} Total;

// A float product, and how far from 1 a part of it can be.
typedef struct {
    Range value;          // In f64.
    double grown, shrunk; // The products of the finite factors above 1, and of the nonzero ones below.
    double digits;        // The product of the factors' odd parts, while all are exact.
    bool has_zero, has_infinity;
} Product;

typedef struct {
    Opcode opcode;
    ElementType type;
    Rounding rounding;
    int narrow_roundings; // How often a target may round a sum to a type narrower than f32 on the way.
    int64_t count;
    bool is_undetermined;
    Total totals[2][2]; // By part, then of the low ends and of the high ends.
    Product product;
    Range value; // For all but float sums and bounded products.
} Accumulator;

// The greatest power of two that divides a value. Infinite for zero, infinity and NaN.
double grain_of(double value);

// The first four fields must be set.
void accumulator_clear(Accumulator *accumulator);
// The term of a float or complex sum may have a wider type than the accumulator. Others have the same.
void accumulator_add(Accumulator *accumulator, ElementType type, Range term);
// There must have been a term, unless it is a float sum.
Range accumulator_value(const Accumulator *accumulator);
