// PTX's cvt in general. The commonest forms have rows in operations.c instead.
//
// A long double holds every source exactly, so each result is rounded once.
#include "base/integer.h"
#include "sim/ptx.h"

#include <math.h>

static long double to_integral(long double value, Rounding rounding) {
    return (rounding == ROUND_NEAREST ? rintl
            : rounding == ROUND_ZERO  ? truncl
            : rounding == ROUND_DOWN  ? floorl
                                      : ceill)(value);
}

static uint64_t to_integer(const Instruction *instruction, long double value) {
    int bits = type_info[instruction->type].bits;
    bool is_signed = type_is_signed(instruction->type);
    uint64_t highest = low_ones(bits - is_signed);
    if (isnan(value) && bits < 64 && instruction->source_type != TYPE_F64)
        return 0;
    if (isnan(value))
        return is_signed ? ~highest : highest / 2 + 1;
    if (value >= 0)
        return value >= highest ? highest : (uint64_t)value;
    return !is_signed ? 0 : -value > highest ? ~highest : (uint64_t)(int64_t)value;
}

static uint64_t to_float(ElementType type, long double value, Rounding rounding) {
    if (isnan(value) && type != TYPE_F64)
        return low_ones(type_info[type].bits - 1);
    double near = (double)value;
    // Rounding to odd on the way keeps a narrower type's rounding right.
    if (type != TYPE_F64 && near != value && !(bits_from_double(TYPE_F64, near) & 1))
        near = nextafter(near, value > near ? INFINITY : -INFINITY);
    uint64_t bits = bits_from_double(type, near);
    if (rounding == ROUND_NEAREST)
        return bits;
    long double excess = fabsl(bits_to_double(type, bits)) - fabsl(value);
    bool is_outward = rounding == (signbit(value) ? ROUND_DOWN : ROUND_UP);
    return is_outward ? bits + (excess < 0) : bits - (excess > 0);
}

VECTORISED static void extend(uint64_t *values, ElementType type) {
    uint64_t mask = low_ones(type_info[type].bits), sign = type_is_signed(type) ? mask / 2 + 1 : 0;
    EACH_LANE (lane)
        values[lane] = ((values[lane] & mask) ^ sign) - sign;
}

void ptx_convert(const Instruction *instruction, uint64_t *values) {
    ElementType from = instruction->source_type, to = instruction->type;
    Rounding rounding = (Rounding)instruction->mode;
    extend(values, from);
    if (!type_is_float(from) && !type_is_float(to) && !instruction->is_saturating) {
        extend(values, to);
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        long double value = type_is_float(from)    ? (long double)bits_to_double(from, values[lane])
                            : type_is_signed(from) ? (long double)(int64_t)values[lane]
                                                   : (long double)values[lane];
        if (instruction->is_integral)
            value = to_integral(value, rounding);
        if (instruction->is_saturating && type_is_float(to))
            value = value > 1 ? 1 : value > 0 ? value : 0;
        values[lane] = type_is_float(to) ? to_float(to, value, rounding) : to_integer(instruction, value);
    }
}
