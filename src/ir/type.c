#include "ir/type.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

#define AS_TYPE_INFO(name, ...) [TYPE_##name] = {__VA_ARGS__},
const TypeInfo type_info[TYPE_COUNT] = {FOR_EACH_TYPE(AS_TYPE_INFO)};

ElementType type_real_part(ElementType type) {
    return type == TYPE_C64 ? TYPE_F32 : type == TYPE_C128 ? TYPE_F64 : type;
}

ElementType integer_type(int bits, bool is_signed) {
    ElementType type = is_signed ? TYPE_S2 : TYPE_U2;
    while (type_info[type].bits < bits)
        type++;
    return type;
}

ElementType type_for_arithmetic(ElementType type) {
    if (type_is_float(type) && type_info[type].bits < 32)
        return TYPE_F32;
    return type_info[type].bits < 8 ? integer_type(8, type_is_signed(type)) : type;
}

uint64_t load_bits(ElementType type, const void *array, int64_t index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * type_bytes(type), (size_t)type_bytes(type));
    return type == TYPE_PRED ? bits != 0 : bits & low_ones(type_info[type].bits);
}

void store_bits(ElementType type, void *array, int64_t index, uint64_t bits) {
    bits &= low_ones(type_info[type].bits);
    memcpy((char *)array + index * type_bytes(type), &bits, (size_t)type_bytes(type));
}

int64_t bits_to_integer(ElementType type, uint64_t bits) {
    int spare = 64 - type_info[type].bits;
    return type_is_signed(type) ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
}

static double decode_narrow_float(const TypeInfo *info, uint64_t bits) {
    int magnitude_bits = info->exponent_bits + info->mantissa_bits;
    uint64_t magnitude = bits & low_ones(magnitude_bits), mantissa = bits & low_ones(info->mantissa_bits);
    int exponent = (int)(magnitude >> info->mantissa_bits);
    double sign = bits >> magnitude_bits ? -1 : 1;
    if (info->specials == SPECIALS_IEEE && exponent == (int)low_ones(info->exponent_bits))
        return copysign(mantissa ? NAN : INFINITY, sign);
    if ((info->specials == SPECIALS_NAN_ALL_ONES && magnitude == low_ones(magnitude_bits)) ||
        (info->specials == SPECIALS_NAN_SIGN_ONLY && sign < 0 && !magnitude))
        return copysign(NAN, sign);
    // A format with no mantissa has no subnormals and no zero.
    if (exponent || !info->mantissa_bits)
        mantissa |= (uint64_t)1 << info->mantissa_bits;
    else
        exponent = 1;
    return sign * ldexp((double)mantissa, exponent - info->bias - info->mantissa_bits);
}

double bits_to_double(ElementType type, uint64_t bits) {
    if (type == TYPE_F64)
        return ((union {
                   uint64_t bits;
                   double value;
               }){bits})
            .value;
    if (type == TYPE_F32)
        return ((union {
                   uint32_t bits;
                   float value;
               }){(uint32_t)bits})
            .value;
    if (type_is_float(type))
        return decode_narrow_float(&type_info[type], bits);
    return type_is_signed(type) ? (double)bits_to_integer(type, bits) : (double)bits;
}

// The bits below the sign, as if the format had no largest exponent.
static uint64_t round_magnitude(const TypeInfo *info, double size) {
    if (!size)
        return 0;
    int lowest = (info->mantissa_bits ? 1 : 0) - info->bias;
    int exponent = ilogb(size) < lowest ? lowest : ilogb(size);
    uint64_t steps = (uint64_t)nearbyint(ldexp(size, info->mantissa_bits - exponent));
    uint64_t magnitude = ((uint64_t)(exponent - lowest) << info->mantissa_bits) + steps;
    return info->mantissa_bits || !magnitude ? magnitude : magnitude - 1;
}

static uint64_t encode_narrow_float(const TypeInfo *info, double value) {
    int magnitude_bits = info->exponent_bits + info->mantissa_bits;
    uint64_t all = low_ones(magnitude_bits), sign = signbit(value) ? all + 1 : 0;
    uint64_t magnitude = isfinite(value) ? round_magnitude(info, fabs(value)) : UINT64_MAX;
    switch (info->specials) {
    case SPECIALS_IEEE: {
        uint64_t infinity = all - low_ones(info->mantissa_bits);
        if (isnan(value))
            return sign | infinity | (uint64_t)1 << (info->mantissa_bits - 1);
        return sign | (magnitude < infinity ? magnitude : infinity);
    }
    case SPECIALS_NAN_ALL_ONES:
        if (magnitude_bits == info->bits) // No sign bit, so only positive numbers.
            return value > 0 && magnitude < all ? magnitude : all;
        return sign | (magnitude < all ? magnitude : all);
    case SPECIALS_NAN_SIGN_ONLY:
        return magnitude > all ? all + 1 : magnitude ? sign | magnitude : 0;
    default:
        return isnan(value) ? all + 1 : sign | (magnitude < all ? magnitude : all);
    }
}

uint64_t bits_from_double(ElementType type, double value) {
    const TypeInfo *info = &type_info[type];
    if (type == TYPE_F64)
        return ((union {
                   double value;
                   uint64_t bits;
               }){value})
            .bits;
    if (type == TYPE_F32)
        return ((union {
                   float value;
                   uint32_t bits;
               }){(float)value})
            .bits;
    if (type_is_float(type))
        return encode_narrow_float(info, value);
    if (type == TYPE_PRED)
        return value != 0;
    int value_bits = info->bits - type_is_signed(type);
    double limit = ldexp(1, value_bits);
    if (isnan(value) || (value <= 0 && !type_is_signed(type)))
        return 0;
    if (value >= limit)
        return low_ones(value_bits);
    return value >= 0 ? (uint64_t)value : (uint64_t)(int64_t)fmax(value, -limit) & low_ones(info->bits);
}

bool type_holds(ElementType wide, ElementType narrow) {
    const TypeInfo *outer = &type_info[wide], *inner = &type_info[narrow];
    int digits = narrow == TYPE_PRED ? 1 : inner->bits - type_is_signed(narrow);
    if (wide == narrow)
        return true;
    if (type_is_integer(wide))
        return !type_is_float(narrow) && digits <= outer->bits - type_is_signed(wide) &&
               type_is_signed(wide) >= type_is_signed(narrow);
    if (!type_is_float(wide) || outer->bits < 16)
        return false;
    if (!type_is_float(narrow))
        return digits <= outer->mantissa_bits + 1;
    return inner->exponent_bits <= outer->exponent_bits && inner->mantissa_bits <= outer->mantissa_bits;
}
