// PTX's arithmetic, as one table of expressions. Each row becomes a loop over a warp's lanes.
//
// Idle lanes are computed too, so no expression may trap or be undefined on any bits. As on the device,
// arithmetic narrower than f64 gives one NaN, with every bit but the sign set.
#include "base/integer.h"
#include "sim/ptx.h"

#include <math.h>
#include <string.h>

// PTX's names, so that rows can be pasted together from them.
typedef Lane8 pred;
typedef Lane16 u16;
typedef Lane32 u32;
typedef Lane64 u64;
typedef int16_t __attribute__((may_alias)) s16;
typedef int32_t __attribute__((may_alias)) s32;
typedef int64_t __attribute__((may_alias)) s64;
typedef float __attribute__((may_alias)) f32;
typedef double __attribute__((may_alias)) f64;
typedef unsigned __int128 u128;
typedef __int128 s128;

#define HELPER static inline __attribute__((always_inline))
#define BITS_AS(To, From, value)                                                                             \
    (((union {                                                                                               \
         From from;                                                                                          \
         To to;                                                                                              \
     }){.from = (value)})                                                                                    \
         .to)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
// What a choice of floats gives unless one is NaN. -0 is below +0.
#define FLOAT_LESSER(N, a, b)                                                                                \
    ((a) == (b) ? BITS_AS(f##N, u##N, BITS_AS(u##N, f##N, a) | BITS_AS(u##N, f##N, b)) : LESSER(a, b))
#define FLOAT_GREATER(N, a, b)                                                                               \
    ((a) == (b) ? BITS_AS(f##N, u##N, BITS_AS(u##N, f##N, a) & BITS_AS(u##N, f##N, b)) : GREATER(a, b))
#define UNLESS_NAN(a, b, choice) ((a) != (a) ? (b) : (b) != (b) ? (a) : (choice))
#define OR_NAN(a, b, choice) ((((a) != (a)) | ((b) != (b))) ? NAN : (choice))

HELPER uint32_t result32(float value) {
    return BITS_AS(uint32_t, float, value) * (value == value) | INT32_MAX * (value != value);
}

HELPER uint64_t result64(double value) {
    return BITS_AS(uint64_t, double, value);
}

HELPER float from_f16(uint32_t bits) {
    return (float)BITS_AS(_Float16, uint16_t, (uint16_t)bits);
}

HELPER uint32_t to_f16(double value) {
    // Going through f32 is far quicker, and is exact when the value is one.
    _Float16 half = (float)value == value ? (_Float16)(float)value : (_Float16)value;
    return value != value ? INT16_MAX : BITS_AS(uint16_t, _Float16, half);
}

HELPER uint32_t to_bf16(float value) {
    uint32_t bits = BITS_AS(uint32_t, float, value);
    return value != value ? INT16_MAX : (bits + INT16_MAX + (bits >> 16 & 1)) >> 16;
}

HELPER float from_bf16(uint32_t bits) {
    return BITS_AS(float, uint32_t, bits << 16);
}

// An inexact f32 on the way is made odd, so that it never lands on a tie.
HELPER uint32_t double_to_bf16(double value) {
    uint32_t bits = BITS_AS(uint32_t, float, (float)value);
    double near = (float)value;
    return to_bf16(BITS_AS(float, uint32_t,
                           near == value || value != value ? bits : (bits - (fabs(near) > fabs(value))) | 1));
}

HELPER float flushed(float value) {
    return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

HELPER uint64_t extract_field(uint64_t word, uint32_t start, uint32_t length, uint32_t bits, bool is_signed) {
    start &= 255;
    length &= 255;
    uint32_t inside = start < bits ? LESSER(length, bits - start) : 0;
    bool is_negative = is_signed && length && (word >> LESSER(start + length - 1, bits - 1) & 1);
    return (word >> (start & 63) & low_ones((int)inside)) | (is_negative ? ~low_ones((int)inside) : 0);
}

HELPER uint64_t insert_field(uint64_t field, uint64_t word, uint32_t start, uint32_t length) {
    uint64_t mask = (start & 255) < 64 ? low_ones((int)(length & 255)) << (start & 63) : 0;
    return (word & ~mask) | (field << (start & 63) & mask);
}

HELPER uint64_t reversed(uint64_t word) {
    word = (word & 0x5555555555555555) << 1 | (word >> 1 & 0x5555555555555555);
    word = (word & 0x3333333333333333) << 2 | (word >> 2 & 0x3333333333333333);
    return __builtin_bswap64((word & 0x0f0f0f0f0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f0f0f0f0f));
}

HELPER uint32_t picked_byte(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 255;
    return selector & 8 ? (byte >> 7) * 255 : byte;
}

HELPER uint32_t by_truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// The dot product of the fields of `a`, each of `bits`, with as many bytes of `b`.
HELPER uint32_t dot_fields(uint32_t a, bool is_a_signed, uint32_t bits, uint32_t b, bool is_b_signed) {
    uint64_t sum = 0;
    for (uint32_t at = 0; at < 32 / bits; at++)
        sum +=
            extract_field(a, at * bits, bits, 32, is_a_signed) * extract_field(b, at * 8, 8, 32, is_b_signed);
    return (uint32_t)sum;
}

// clang-format off
// A row: name, number of sources, types of the result and of the sources a, b and c (d is u32), expression.
#define UNARY(X, name, R, A, ...) X(name, 1, R, A, A, A, __VA_ARGS__)
#define BINARY(X, name, R, A, ...) X(name, 2, R, A, A, A, __VA_ARGS__)
#define TERNARY(X, name, R, A, ...) X(name, 3, R, A, A, A, __VA_ARGS__)
#define HALVES(Half, combine) ((u32)(u16)(combine((Half)a, (Half)b)) | (u32)(combine((Half)(a >> 16), (Half)(b >> 16))) << 16)
#define SUM(a, b) ((a) + (b))
#define DIFFERENCE(a, b) ((a) - (b))

#define LOGIC(X, suffix, T) \
    UNARY(X, mov_##suffix, T, T, a) \
    BINARY(X, and_##suffix, T, T, a & b) \
    BINARY(X, or_##suffix, T, T, a | b) \
    BINARY(X, xor_##suffix, T, T, a ^ b)

#define ORDERINGS(X, T) \
    BINARY(X, setp_lt_##T, pred, T, a < b) \
    BINARY(X, setp_le_##T, pred, T, a <= b) \
    BINARY(X, setp_gt_##T, pred, T, a > b) \
    BINARY(X, setp_ge_##T, pred, T, a >= b)

#define EITHER_SIGN(X, T, N, Wide) \
    ORDERINGS(X, T) \
    BINARY(X, min_##T, T, T, LESSER(a, b)) \
    BINARY(X, max_##T, T, T, GREATER(a, b)) \
    BINARY(X, mul_hi_##T, T, T, (Wide)a * b >> N) \
    TERNARY(X, mad_hi_##T, u##N, T, (u##N)((Wide)a * b >> N) + (u##N)c)

// Division by zero is unspecified, and gives all ones on the device.
#define INTEGERS(X, N, Wide) \
    LOGIC(X, b##N, u##N) \
    EITHER_SIGN(X, s##N, N, s##Wide) \
    EITHER_SIGN(X, u##N, N, u##Wide) \
    UNARY(X, not_b##N, u##N, u##N, ~a) \
    UNARY(X, neg_s##N, u##N, u##N, -a) \
    UNARY(X, abs_s##N, u##N, s##N, a < 0 ? -(u##N)a : (u##N)a) \
    BINARY(X, add_b##N, u##N, u##N, a + b) \
    BINARY(X, sub_b##N, u##N, u##N, a - b) \
    BINARY(X, mul_lo_b##N, u##N, u##N, 1U * a * b) \
    TERNARY(X, mad_lo_b##N, u##N, u##N, 1U * a * b + c) \
    BINARY(X, div_u##N, u##N, u##N, b ? a / b : (u##N)-1) \
    BINARY(X, rem_u##N, u##N, u##N, b ? a % b : (u##N)-1) \
    BINARY(X, div_s##N, u##N, s##N, b == -1 ? (u##N)-(u##N)a : (u##N)(b ? a / b : -1)) \
    BINARY(X, rem_s##N, s##N, s##N, b == -1 ? 0 : b ? a % b : -1) \
    X(shl_b##N, 2, u##N, u##N, u32, u32, b < N ? 1U * a << b : 0) \
    X(shr_b##N, 2, u##N, u##N, u32, u32, b < N ? a >> b : 0) \
    X(shr_s##N, 2, s##N, s##N, u32, u32, a >> LESSER(b, N - 1)) \
    X(selp_b##N, 3, u##N, u##N, u##N, pred, c ? a : b) \
    BINARY(X, setp_eq_b##N, pred, u##N, a == b) \
    BINARY(X, setp_ne_b##N, pred, u##N, a != b) \
    BINARY(X, setp_lo_u##N, pred, u##N, a < b) \
    BINARY(X, setp_ls_u##N, pred, u##N, a <= b) \
    BINARY(X, setp_hi_u##N, pred, u##N, a > b) \
    BINARY(X, setp_hs_u##N, pred, u##N, a >= b) \
    TERNARY(X, cas_b##N, u##N, u##N, a == b ? c : a)

#define WIDENING(X, N, Wide) \
    BINARY(X, mul_wide_s##N, s##Wide, s##N, (s##Wide)a * b) \
    BINARY(X, mul_wide_u##N, u##Wide, u##N, (u##Wide)a * b) \
    X(mad_wide_s##N, 3, u##Wide, s##N, s##N, u##Wide, (u##Wide)((s##Wide)a * b) + c) \
    X(mad_wide_u##N, 3, u##Wide, u##N, u##N, u##Wide, (u##Wide)a * b + c) \
    UNARY(X, cvt_s##Wide##_s##N, s##Wide, s##N, a) \
    UNARY(X, cvt_u##Wide##_u##N, u##Wide, u##N, a) \
    UNARY(X, cvt_u##N##_u##Wide, u##N, u##Wide, a) \
    UNARY(X, high_b##Wide, u##N, u##Wide, a >> N) \
    BINARY(X, pack_b##Wide, u##Wide, u##N, (u##Wide)b << N | a)

#define BIT_FIELDS(X, N) \
    UNARY(X, popc_b##N, u32, u##N, __builtin_popcountll(a)) \
    UNARY(X, clz_b##N, u32, u##N, a ? __builtin_clzll(a) - (64 - N) : N) \
    UNARY(X, brev_b##N, u##N, u##N, reversed(a) >> (64 - N)) \
    X(bfe_u##N, 3, u##N, u##N, u32, u32, extract_field(a, b, c, N, false)) \
    X(bfe_s##N, 3, u##N, u##N, u32, u32, extract_field(a, b, c, N, true)) \
    X(bfi_b##N, 4, u##N, u##N, u##N, u32, insert_field(a, b, c, d)) \
    BINARY(X, exch_b##N, u##N, u##N, b)

#define DOTS(X, A, is_a_signed, B, is_b_signed) \
    TERNARY(X, dp4a_##A##_##B, u32, u32, c + dot_fields(a, is_a_signed, 8, b, is_b_signed)) \
    TERNARY(X, dp2a_lo_##A##_##B, u32, u32, c + dot_fields(a, is_a_signed, 16, b, is_b_signed)) \
    TERNARY(X, dp2a_hi_##A##_##B, u32, u32, c + dot_fields(a, is_a_signed, 16, b >> 16, is_b_signed))

#define COMPARISONS(X, prefix, suffix, T, x, y) \
    BINARY(X, prefix##_eq_##suffix, pred, T, x == y) \
    BINARY(X, prefix##_ne_##suffix, pred, T, (x < y) | (x > y)) \
    BINARY(X, prefix##_lt_##suffix, pred, T, x < y) \
    BINARY(X, prefix##_le_##suffix, pred, T, x <= y) \
    BINARY(X, prefix##_gt_##suffix, pred, T, x > y) \
    BINARY(X, prefix##_ge_##suffix, pred, T, x >= y) \
    BINARY(X, prefix##_equ_##suffix, pred, T, !((x < y) | (x > y))) \
    BINARY(X, prefix##_neu_##suffix, pred, T, x != y) \
    BINARY(X, prefix##_ltu_##suffix, pred, T, !(x >= y)) \
    BINARY(X, prefix##_leu_##suffix, pred, T, !(x > y)) \
    BINARY(X, prefix##_gtu_##suffix, pred, T, !(x <= y)) \
    BINARY(X, prefix##_geu_##suffix, pred, T, !(x < y)) \
    BINARY(X, prefix##_num_##suffix, pred, T, !isunordered(x, y)) \
    BINARY(X, prefix##_nan_##suffix, pred, T, isunordered(x, y))

#define FLOATS(X, N, T, libm) \
    COMPARISONS(X, setp, T, T, a, b) \
    BINARY(X, add_##T, u##N, T, result##N(a + b)) \
    BINARY(X, sub_##T, u##N, T, result##N(a - b)) \
    BINARY(X, mul_##T, u##N, T, result##N(a * b)) \
    BINARY(X, div_##T, u##N, T, result##N(a / b)) \
    TERNARY(X, fma_##T, u##N, T, result##N(fma##libm(a, b, c))) \
    TERNARY(X, mad_##T, u##N, T, result##N(fma##libm(a, b, c))) \
    UNARY(X, rcp_##T, u##N, T, result##N(1 / a)) \
    UNARY(X, sqrt_##T, u##N, T, result##N(a < 0 ? NAN : sqrt##libm(a))) \
    UNARY(X, neg_##T, T, T, -a) \
    UNARY(X, abs_##T, T, T, fabs##libm(a)) \
    BINARY(X, copysign_##T, T, T, copysign##libm(b, a)) \
    BINARY(X, min_##T, u##N, T, result##N(UNLESS_NAN(a, b, FLOAT_LESSER(N, a, b)))) \
    BINARY(X, max_##T, u##N, T, result##N(UNLESS_NAN(a, b, FLOAT_GREATER(N, a, b)))) \
    UNARY(X, testp_finite_##T, pred, T, isfinite(a) != 0) \
    UNARY(X, testp_infinite_##T, pred, T, isinf(a) != 0) \
    UNARY(X, testp_number_##T, pred, T, a == a) \
    UNARY(X, testp_notanumber_##T, pred, T, a != a) \
    UNARY(X, testp_normal_##T, pred, T, isnormal(a) || a == 0) \
    UNARY(X, testp_subnormal_##T, pred, T, fpclassify(a) == FP_SUBNORMAL) \
    UNARY(X, cvt_rni_##T##_##T, u##N, T, result##N(rint##libm(a))) \
    UNARY(X, cvt_rmi_##T##_##T, u##N, T, result##N(floor##libm(a))) \
    UNARY(X, cvt_rn_##T##_s32, T, s32, a) \
    UNARY(X, cvt_rn_##T##_u32, T, u32, a)

// `formula` is of three floats. Rounding its f32 again is harmless, as f32 has over twice f16's precision.
#define ON_F16(formula, shift) to_f16(formula(from_f16(a >> shift), from_f16(b >> shift), from_f16(c >> shift)))
#define HALF_FLOATS(X, name, count, formula) \
    X(name##_f16, count, u16, u16, u16, u16, ON_F16(formula, 0)) \
    X(name##_f16x2, count, u32, u32, u32, u32, ON_F16(formula, 0) | ON_F16(formula, 16) << 16)
#define ON_BF16(formula, shift) double_to_bf16(formula(from_bf16(a >> shift), from_bf16(b >> shift), from_bf16(c >> shift)))
#define BF16_PAIRS(X, name, count, formula) X(name##_bf16x2, count, u32, u32, u32, u32, ON_BF16(formula, 0) | ON_BF16(formula, 16) << 16)
#define HALF_ADD(a, b, c) ((a) + (b))
#define HALF_SUB(a, b, c) ((a) - (b))
#define HALF_MUL(a, b, c) ((a) * (b))
#define HALF_FMA(a, b, c) ((double)(a) * (b) + (c))
#define HALF_NEG(a, b, c) (-(a))
#define HALF_ABS(a, b, c) fabsf(a)
#define HALF_MIN(a, b, c) UNLESS_NAN(a, b, FLOAT_LESSER(32, a, b))
#define HALF_MAX(a, b, c) UNLESS_NAN(a, b, FLOAT_GREATER(32, a, b))
#define HALF_MIN_NAN(a, b, c) OR_NAN(a, b, FLOAT_LESSER(32, a, b))
#define HALF_MAX_NAN(a, b, c) OR_NAN(a, b, FLOAT_GREATER(32, a, b))

#define FOR_EACH_COMMON_OPERATION(X) \
    LOGIC(X, pred, pred) \
    UNARY(X, not_pred, pred, pred, !a) \
    INTEGERS(X, 16, 32) INTEGERS(X, 32, 64) INTEGERS(X, 64, 128) \
    WIDENING(X, 16, 32) WIDENING(X, 32, 64) \
    FLOATS(X, 32, f32, f) FLOATS(X, 64, f64, ) \
    BINARY(X, min_NaN_f32, u32, f32, result32(OR_NAN(a, b, FLOAT_LESSER(32, a, b)))) \
    BINARY(X, max_NaN_f32, u32, f32, result32(OR_NAN(a, b, FLOAT_GREATER(32, a, b)))) \
    BIT_FIELDS(X, 32) BIT_FIELDS(X, 64) \
    TERNARY(X, prmt_b32, u32, u32, picked_byte(a, b, c) | picked_byte(a, b, c >> 4) << 8 | \
                                   picked_byte(a, b, c >> 8) << 16 | picked_byte(a, b, c >> 12) << 24) \
    TERNARY(X, shf_l_wrap_b32, u32, u32, b << (c & 31) | a >> 1 >> (~c & 31)) \
    TERNARY(X, shf_r_wrap_b32, u32, u32, a >> (c & 31) | b << 1 << (~c & 31)) \
    UNARY(X, cvt_f64_f32, f64, f32, a) \
    UNARY(X, cvt_rn_f32_f64, f32, f64, a) \
    UNARY(X, cvt_rzi_s32_f32, s32, f32, a >= 0x1p31F ? INT32_MAX : a > -0x1p31F ? (s32)a : a == a ? INT32_MIN : 0) \
    UNARY(X, cvt_rna_tf32_f32, u32, u32, a << 1 > 0xff000000 ? 0x7fffe000 : (a + 0x1000) & ~0x1fffU) \
    UNARY(X, cvt_f32_f16, u32, u16, result32(from_f16(a))) \
    UNARY(X, cvt_rn_f16_f32, u16, f32, to_f16(a)) \
    UNARY(X, cvt_rn_bf16_f32, u16, f32, to_bf16(a))

#define FOR_EACH_RARE_OPERATION(X) \
    TERNARY(X, shf_l_clamp_b32, u32, u32, ((u64)b << 32 | a) << LESSER(c, 32) >> 32) \
    TERNARY(X, shf_r_clamp_b32, u32, u32, ((u64)b << 32 | a) >> LESSER(c, 32)) \
    X(lop3_b32, 4, u32, u32, u32, u32, by_truth_table(a, b, c, d)) \
    DOTS(X, u32, false, u32, false) DOTS(X, u32, false, s32, true) \
    DOTS(X, s32, true, u32, false) DOTS(X, s32, true, s32, true) \
    BINARY(X, inc_u32, u32, u32, a >= b ? 0 : a + 1) \
    BINARY(X, dec_u32, u32, u32, !a || a > b ? b : a - 1) \
    BINARY(X, flushing_add_f32, u32, f32, result32(flushed(flushed(a) + flushed(b)))) \
    BINARY(X, add_b16x2, u32, u32, HALVES(u16, SUM)) \
    BINARY(X, sub_b16x2, u32, u32, HALVES(u16, DIFFERENCE)) \
    BINARY(X, min_s16x2, u32, u32, HALVES(s16, LESSER)) \
    BINARY(X, min_u16x2, u32, u32, HALVES(u16, LESSER)) \
    BINARY(X, max_s16x2, u32, u32, HALVES(s16, GREATER)) \
    BINARY(X, max_u16x2, u32, u32, HALVES(u16, GREATER)) \
    BINARY(X, cvt_rn_f16x2_f32, u32, f32, to_f16(a) << 16 | to_f16(b)) \
    BINARY(X, cvt_rn_bf16x2_f32, u32, f32, to_bf16(a) << 16 | to_bf16(b)) \
    HALF_FLOATS(X, add, 2, HALF_ADD) HALF_FLOATS(X, sub, 2, HALF_SUB) \
    HALF_FLOATS(X, mul, 2, HALF_MUL) HALF_FLOATS(X, fma, 3, HALF_FMA) \
    HALF_FLOATS(X, neg, 1, HALF_NEG) HALF_FLOATS(X, abs, 1, HALF_ABS) \
    HALF_FLOATS(X, min, 2, HALF_MIN) HALF_FLOATS(X, min_NaN, 2, HALF_MIN_NAN) \
    HALF_FLOATS(X, max, 2, HALF_MAX) HALF_FLOATS(X, max_NaN, 2, HALF_MAX_NAN) \
    BF16_PAIRS(X, fma, 3, HALF_FMA) BF16_PAIRS(X, min_NaN, 2, HALF_MIN_NAN) BF16_PAIRS(X, max_NaN, 2, HALF_MAX_NAN) \
    COMPARISONS(X, setp, f16, u16, from_f16(a), from_f16(b)) \
    COMPARISONS(X, setp, f16x2, u32, from_f16(a), from_f16(b)) \
    COMPARISONS(X, second_setp, f16x2, u32, from_f16(a >> 16), from_f16(b >> 16))

#define AS_FUNCTION(name, count, R, A, B, C, ...) \
    static void name(void *result, const void *first, const void *second, const void *third, const void *fourth) { \
        EACH_LANE(lane)  { \
            __attribute__((unused)) A a = ((const A *)first)[lane]; \
            __attribute__((unused)) B b = count > 1 ? ((const B *)second)[lane] : 0; \
            __attribute__((unused)) C c = count > 2 ? ((const C *)third)[lane] : 0; \
            __attribute__((unused)) u32 d = count > 3 ? ((const u32 *)fourth)[lane] : 0; \
            ((R *)result)[lane] = (R)(__VA_ARGS__); \
        } \
    }
#define AS_VECTORISED_FUNCTION(...) VECTORISED AS_FUNCTION(__VA_ARGS__)
#define AS_OPERATION(name, count, R, A, B, C, ...) {#name, name, count, sizeof(R), {sizeof(A), sizeof(B), sizeof(C), 4}},

FOR_EACH_COMMON_OPERATION(AS_VECTORISED_FUNCTION)
FOR_EACH_RARE_OPERATION(AS_FUNCTION)

const Operation *ptx_operations(int *count) {
    static const Operation operations[] = {FOR_EACH_COMMON_OPERATION(AS_OPERATION) FOR_EACH_RARE_OPERATION(AS_OPERATION)};
    *count = COUNT_OF(operations);
    return operations;
}
// clang-format on
