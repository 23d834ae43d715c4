// Ranges: all the values that a correct target may give for one element.
//
// Both ends have the element's own type. Rounding never reverses an order, so rounding the ends of an
// exact interval bounds the rounded results, overflow and underflow included. -0 lies below +0. Two
// different NaNs stand for any NaN. A complex range is a range for each part.
#pragma once

#include "reference/element.h"

typedef struct {
    Element low, high;
} Range;

// Any value at all. No other range has these ends, which descend in every type.
#define UNDETERMINED ((Range){{1, 1}, {0, 0}})

// How an op may round.
typedef enum {
    ROUNDING_PLAIN,     // As element_apply does: exact operands give an exact result.
    ROUNDING_STATED,    // As the op's accuracy allows.
    ROUNDING_FUSED,     // Besides, an f32 or f64 product may stay unrounded.
    ROUNDING_REORDERED, // Besides, sums and products may round either way, as their terms may be regrouped.
} Rounding;

static inline Range exactly(Element element) {
    return (Range){element, element};
}
static inline bool range_is_exact(Range range) {
    return range.low.bits == range.high.bits && range.low.imaginary == range.high.imaginary;
}
static inline bool range_is_undetermined(Range range) {
    return (range.low.bits == 1 && range.high.bits == 0) ||
           (range.low.imaginary == 1 && range.high.imaginary == 0);
}
// Part 0 is the real one, and all there is to a real range.
static inline Range range_part(Range range, int part) {
    return (Range){{.bits = part ? range.low.imaginary : range.low.bits},
                   {.bits = part ? range.high.imaginary : range.high.bits}};
}
static inline Range range_of_parts(Range real, Range imaginary) {
    return (Range){{real.low.bits, imaginary.low.bits}, {real.high.bits, imaginary.high.bits}};
}

Range range_any_nan(ElementType type);
// The real floats from `low` to `high`, rounded to the type.
Range range_between(ElementType type, double low, double high);
// A real float range that holds a zero, with both zeros.
Range range_with_both_zeros(ElementType type, Range range);
Range range_union(ElementType type, Range first, Range second);
bool range_contains(ElementType type, Range range, Element element);

// `is_repeated` says that both operands of a binary op are one value, as in x * x.
Range range_apply(const Operation *operation, const Range *operands, bool is_repeated, Rounding rounding);
Range range_binary(Opcode opcode, ElementType type, Range left, Range right, Rounding rounding);
Range range_convert(Range range, ElementType from, ElementType to, Rounding rounding);

// Of a float type: half the gap above 1, the least positive number, and the greatest finite one.
double unit_roundoff(ElementType type);
double least_float(ElementType type);
double greatest_float(ElementType type);
