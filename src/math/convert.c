// Conversions to and from narrow types, and reduce-precision, by integer arithmetic on bit patterns.
//
// A value is first widened, exactly, to a type that processors know. It is then rounded once: where it must
// pass through f32 or f64 on the way, the bits that would be lost are gathered into the lowest one kept.
#include "math/convert.h"

#include <math.h>

static int magnitude_bits(const TypeInfo *format) {
    return format->exponent_bits + format->mantissa_bits;
}

static int64_t infinity_bits(const TypeInfo *format) {
    return low_bits(format->exponent_bits) << format->mantissa_bits;
}

// What to add to a narrow format's magnitude to give it a wide format's bias.
static int64_t bias_difference(const TypeInfo *wide, const TypeInfo *narrow) {
    return (int64_t)(wide->bias - narrow->bias) << narrow->mantissa_bits;
}

Term extend_integer(Term value, bool is_signed) {
    int bits = format_of(value)->bits;
    Term low = bit_and(reinterpret(value, integer_type(8, is_signed)), low_bits(bits));
    return is_signed ? subtract(bit_xor(low, 1 << (bits - 1)), 1 << (bits - 1)) : low;
}

static Term decode_float(Term value) {
    const TypeInfo *format = format_of(value), *single = &type_info[TYPE_F32];
    int width = magnitude_bits(format);
    Term bits = convert(reinterpret(value, TYPE_U8), TYPE_S32), magnitude = bit_and(bits, low_bits(width));
    Term rebiased = add(magnitude, bias_difference(single, format));
    Term size = reinterpret(shift_left(rebiased, single->mantissa_bits - format->mantissa_bits), TYPE_F32);
    if (!format->mantissa_bits) // Only powers of two, the least of them subnormal in f32.
        return choose(equal(bits, low_bits(width)), NAN, bound_below(size, ldexp(1, -format->bias)));
    Term subnormal = multiply(convert(magnitude, TYPE_F32), bits_to_double(type_of(value), 1));
    size = choose(less(magnitude, 1 << format->mantissa_bits), subnormal, size);
    if (format->specials == SPECIALS_IEEE)
        size = choose(less(magnitude, infinity_bits(format)), size,
                      choose(equal(magnitude, infinity_bits(format)), splat_like(size, INFINITY), NAN));
    else if (format->specials == SPECIALS_NAN_ALL_ONES)
        size = choose(equal(magnitude, low_bits(width)), NAN, size);
    else if (format->specials == SPECIALS_NAN_SIGN_ONLY)
        size = choose(equal(bits, 1 << width), NAN, size);
    return flip_sign(size, shift_left(shift_right(bits, width), 31));
}

// After this, cutting off the lowest `dropped` bits rounds to nearest, with ties to even.
static Term add_rounding_bias(Term bits, int dropped) {
    return add(add(bits, low_bits(dropped - 1)), bit_and(shift_right(bits, dropped), 1));
}

// The bits below the sign, as if the format had no largest exponent.
static Term round_to_magnitude(Term size, const TypeInfo *format) {
    const TypeInfo *wide = format_of(size);
    int dropped = wide->mantissa_bits - format->mantissa_bits;
    double least_normal = ldexp(1, 1 - format->bias);
    Term bits = bits_of(size), biased, subnormal;
    if (format->mantissa_bits) {
        Term shifter =
            splat_like(size, ldexp(least_normal, dropped)); // Its neighbours are one subnormal away.
        subnormal = bit_and(bits_of(add(size, shifter)), 0xff);
        biased = add_rounding_bias(bits, dropped);
    } else { // The only digit is the implicit 1, so ties go up.
        subnormal = convert(at_least(size, 0.75 * least_normal), type_of(bits));
        biased = add(bits, (int64_t)1 << (dropped - 1));
    }
    Term normal = subtract(shift_right(biased, dropped), bias_difference(wide, format));
    return choose(less(size, least_normal), subnormal, normal);
}

// From f32 or f64 to a float of 8 bits or fewer.
static Term encode_float(Term value, ElementType type) {
    const TypeInfo *format = &type_info[type];
    int width = magnitude_bits(format);
    int64_t all = low_bits(width), nan = (int64_t)bits_from_double(type, NAN);
    Term magnitude = round_to_magnitude(absolute(value), format), is_nan = unequal(value, value), code;
    Term sign = shift_right(sign_bit_of(value), format_of(value)->bits - 1 - width);
    if (!format->mantissa_bits)
        code = choose(greater(value, 0), minimum(magnitude, all), nan);
    else if (format->specials == SPECIALS_IEEE)
        code = bit_or(sign, choose(is_nan, nan, minimum(magnitude, infinity_bits(format))));
    else if (format->specials == SPECIALS_NAN_SIGN_ONLY)
        code = choose(greater(magnitude, all), nan, choose(equal(magnitude, 0), 0, bit_or(sign, magnitude)));
    else
        code = bit_or(sign, minimum(magnitude, all));
    if (format->specials == SPECIALS_NONE)
        code = choose(is_nan, nan, code);
    return reinterpret(convert(code, TYPE_U8), type);
}

// Clears the lowest `dropped` bits, and sets the next if any was set. A later, coarser rounding then gives
// what it would have given without this one.
static Term round_to_odd(Term bits, int dropped) {
    int64_t low = low_bits(dropped);
    return bit_and(bit_or(bits, add(bit_and(bits, low), low)), ~low);
}

// An f32 or f64 that rounds to the narrow float `type` as the integer does.
static Term integer_to_float(Term value, ElementType type) {
    int bits = format_of(value)->bits;
    if (bits < 32 || type_info[type].exponent_bits < 8) // What f32 cannot hold overflows anyway.
        return convert(value, TYPE_F32);
    if (bits == 64) {
        int64_t exact = (int64_t)1 << 53;
        Term is_long = greater(value, exact);
        if (type_is_signed(type_of(value)))
            is_long = bit_or(is_long, less(value, -exact));
        value = choose(is_long, round_to_odd(value, 11), value);
    }
    return convert(value, TYPE_F64);
}

static Term to_narrow_float(Term value, ElementType type) {
    if (!type_is_float(type_of(value)))
        value = integer_to_float(value, type);
    if (type_info[type].bits <= 8)
        return encode_float(value, type);
    if (type_of(value) == TYPE_F64) { // So few bits are kept that even bf16's subnormals stay exact in f32.
        int dropped = format_of(value)->mantissa_bits - type_info[type].mantissa_bits - 2;
        value = convert(reinterpret(round_to_odd(bits_of(value), dropped), TYPE_F64), TYPE_F32);
    }
    return convert(value, type);
}

static Term to_narrow_integer(Term value, ElementType type) {
    int bits = type_info[type].bits;
    Term byte = convert(value, type_for_arithmetic(type));
    if (type_is_float(type_of(value))) { // Floats saturate, where integers wrap.
        int64_t largest = low_bits(bits - type_is_signed(type));
        byte = minimum(type_is_signed(type) ? maximum(byte, -largest - 1) : byte, largest);
    }
    return reinterpret(bit_and(byte, low_bits(bits)), type);
}

static Term widen(Term value) {
    ElementType type = type_of(value);
    if (type == type_for_arithmetic(type))
        return value;
    if (type_is_integer(type))
        return extend_integer(value, type_is_signed(type));
    return type_info[type].bits == 16 ? convert(value, TYPE_F32) : decode_float(value);
}

Term expand_convert(Term value, ElementType type) {
    if (type_of(value) == type)
        return value;
    value = widen(value);
    if (type == type_for_arithmetic(type))
        return convert(value, type);
    return type_is_float(type) ? to_narrow_float(value, type) : to_narrow_integer(value, type);
}

Term expand_reduce_precision(Term value, int64_t exponent_bits, int64_t mantissa_bits) {
    const TypeInfo *format = format_of(value);
    int64_t infinity = infinity_bits(format);
    Term original = bit_and(bits_of(value), low_bits(magnitude_bits(format))), magnitude = original;
    if (mantissa_bits < format->mantissa_bits) {
        int dropped = format->mantissa_bits - (int)mantissa_bits;
        magnitude = bit_and(add_rounding_bias(magnitude, dropped), ~low_bits(dropped));
    }
    if (exponent_bits < format->exponent_bits) { // What would be subnormal becomes zero.
        int64_t bias = low_bits((int)exponent_bits - 1);
        Term overflows = at_least(magnitude, (format->bias + bias + 1) << format->mantissa_bits);
        Term underflows = less(magnitude, (format->bias - bias + 1) << format->mantissa_bits);
        magnitude = choose(underflows, 0, choose(overflows, infinity, magnitude));
    }
    // With no mantissa bits, the pattern of a NaN is that of an infinity.
    magnitude = choose(greater(original, infinity), mantissa_bits ? original : TERM(infinity), magnitude);
    return reinterpret(bit_or(magnitude, sign_bit_of(value)), type_of(value));
}
