// Element types, and how their values are stored.
//
// Every element takes whole bytes. A type under 8 bits keeps its value in the low bits of one byte:
// readers ignore the other bits and arithmetic clears them. A pred is a byte holding 0 or 1.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { KIND_PRED, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT, KIND_COMPLEX } TypeKind;

// Which bit patterns of a float format are not finite numbers.
typedef enum {
    SPECIALS_IEEE,          // The top exponent holds infinities and NaNs.
    SPECIALS_NAN_ALL_ONES,  // No infinity. NaN has every exponent and mantissa bit set.
    SPECIALS_NAN_SIGN_ONLY, // No infinity and no -0, whose pattern is the NaN.
    SPECIALS_NONE,          // Overflow saturates.
} FloatSpecials;

// clang-format off
#define FOR_EACH_TYPE(X) /* name, HLO spelling, kind, bits, exponent bits, mantissa bits, bias, specials */ \
    X(PRED,          "pred",          KIND_PRED,       8,  0,  0,    0, SPECIALS_NONE) \
    X(S2,            "s2",            KIND_SIGNED,     2,  0,  0,    0, SPECIALS_NONE) \
    X(S4,            "s4",            KIND_SIGNED,     4,  0,  0,    0, SPECIALS_NONE) \
    X(S8,            "s8",            KIND_SIGNED,     8,  0,  0,    0, SPECIALS_NONE) \
    X(S16,           "s16",           KIND_SIGNED,    16,  0,  0,    0, SPECIALS_NONE) \
    X(S32,           "s32",           KIND_SIGNED,    32,  0,  0,    0, SPECIALS_NONE) \
    X(S64,           "s64",           KIND_SIGNED,    64,  0,  0,    0, SPECIALS_NONE) \
    X(U2,            "u2",            KIND_UNSIGNED,   2,  0,  0,    0, SPECIALS_NONE) \
    X(U4,            "u4",            KIND_UNSIGNED,   4,  0,  0,    0, SPECIALS_NONE) \
    X(U8,            "u8",            KIND_UNSIGNED,   8,  0,  0,    0, SPECIALS_NONE) \
    X(U16,           "u16",           KIND_UNSIGNED,  16,  0,  0,    0, SPECIALS_NONE) \
    X(U32,           "u32",           KIND_UNSIGNED,  32,  0,  0,    0, SPECIALS_NONE) \
    X(U64,           "u64",           KIND_UNSIGNED,  64,  0,  0,    0, SPECIALS_NONE) \
    X(F4E2M1FN,      "f4e2m1fn",      KIND_FLOAT,      4,  2,  1,    1, SPECIALS_NONE) \
    X(F8E3M4,        "f8e3m4",        KIND_FLOAT,      8,  3,  4,    3, SPECIALS_IEEE) \
    X(F8E4M3,        "f8e4m3",        KIND_FLOAT,      8,  4,  3,    7, SPECIALS_IEEE) \
    X(F8E4M3FN,      "f8e4m3fn",      KIND_FLOAT,      8,  4,  3,    7, SPECIALS_NAN_ALL_ONES) \
    X(F8E4M3FNUZ,    "f8e4m3fnuz",    KIND_FLOAT,      8,  4,  3,    8, SPECIALS_NAN_SIGN_ONLY) \
    X(F8E4M3B11FNUZ, "f8e4m3b11fnuz", KIND_FLOAT,      8,  4,  3,   11, SPECIALS_NAN_SIGN_ONLY) \
    X(F8E5M2,        "f8e5m2",        KIND_FLOAT,      8,  5,  2,   15, SPECIALS_IEEE) \
    X(F8E5M2FNUZ,    "f8e5m2fnuz",    KIND_FLOAT,      8,  5,  2,   16, SPECIALS_NAN_SIGN_ONLY) \
    X(F8E8M0FNU,     "f8e8m0fnu",     KIND_FLOAT,      8,  8,  0,  127, SPECIALS_NAN_ALL_ONES) \
    X(F16,           "f16",           KIND_FLOAT,     16,  5, 10,   15, SPECIALS_IEEE) \
    X(BF16,          "bf16",          KIND_FLOAT,     16,  8,  7,  127, SPECIALS_IEEE) \
    X(F32,           "f32",           KIND_FLOAT,     32,  8, 23,  127, SPECIALS_IEEE) \
    X(F64,           "f64",           KIND_FLOAT,     64, 11, 52, 1023, SPECIALS_IEEE) \
    X(C64,           "c64",           KIND_COMPLEX,   64,  8, 23,  127, SPECIALS_IEEE) \
    X(C128,          "c128",          KIND_COMPLEX,  128, 11, 52, 1023, SPECIALS_IEEE)
// clang-format on

#define AS_TYPE_ENUMERATOR(name, ...) TYPE_##name,
typedef enum { FOR_EACH_TYPE(AS_TYPE_ENUMERATOR) TYPE_COUNT } ElementType;

typedef struct {
    const char *name;
    TypeKind kind;
    int bits, exponent_bits, mantissa_bits, bias;
    FloatSpecials specials;
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

static inline int type_bytes(ElementType type) {
    return (type_info[type].bits + 7) / 8;
}
static inline bool type_is_float(ElementType type) {
    return type_info[type].kind == KIND_FLOAT;
}
static inline bool type_is_complex(ElementType type) {
    return type_info[type].kind == KIND_COMPLEX;
}
static inline bool type_is_signed(ElementType type) {
    return type_info[type].kind == KIND_SIGNED;
}
static inline bool type_is_integer(ElementType type) {
    return type_is_signed(type) || type_info[type].kind == KIND_UNSIGNED;
}

// The type of each part of a complex type; any other type itself.
ElementType type_real_part(ElementType type);
// The integer type with this many bits: 2, 4, 8, 16, 32 or 64.
ElementType integer_type(int bits, bool is_signed);
// The type in which processors do this type's arithmetic: f32 for narrower floats, 8 bits for narrower
// integers, and otherwise the type itself.
ElementType type_for_arithmetic(ElementType type);
// Whether a real type has every value of another.
bool type_holds(ElementType wide, ElementType narrow);

// One element of any real type as its bit pattern, in the low bits of a word.
uint64_t load_bits(ElementType type, const void *array, int64_t index);
void store_bits(ElementType type, void *array, int64_t index, uint64_t bits);
int64_t bits_to_integer(ElementType type, uint64_t bits); // Sign-extends the signed types.
double bits_to_double(ElementType type, uint64_t bits);
// Floats round to nearest even. Integers truncate and saturate, and NaN gives 0.
uint64_t bits_from_double(ElementType type, double value);
