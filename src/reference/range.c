// Elementwise ops on ranges.
//
// Nearly every op is monotonic in each operand on each side of zero, so its extremes lie where every
// operand is at an end of its range or at a zero. The op is tried at those points. Where that does not
// hold, or only some of the points give NaN, the result is undetermined.
#include "reference/range.h"

#include <math.h>

// How far from the true value each function may be, in ULPs of f32 or f64. Narrower floats are computed
// in f32 and then rounded. A complex result's error is measured against its modulus.
static const struct {
    int real, normwise;
} stated_ulps[OP_COUNT] = {
    [OP_ABS] = {0, 4},    [OP_SIGN] = {0, 8},      [OP_DIVIDE] = {0, 8}, [OP_SQRT] = {0, 8},
    [OP_RSQRT] = {4, 16}, [OP_CBRT] = {4, 16},     [OP_EXP] = {4, 16},   [OP_EXPM1] = {4, 16},
    [OP_LOG] = {4, 16},   [OP_LOG1P] = {4, 16},    [OP_TANH] = {4, 16},  [OP_SIN] = {4, 16},
    [OP_COS] = {4, 16},   [OP_TAN] = {4, 16},      [OP_ERF] = {4, 16},   [OP_POWER] = {4, 16},
    [OP_ATAN2] = {4, 16}, [OP_LOGISTIC] = {4, 16},
};
enum { NARROW_ULPS = 64 }; // Of f32. Narrow floats get shorter polynomials, and f16's own ULP is 8,192.
enum { LIBRARY_ULPS = 2 }; // The C library's own error, which matters only in f64.
enum { MAX_PROBES = 4 };

static const Range EITHER_TRUTH = {{0, 0}, {1, 0}};

double unit_roundoff(ElementType type) {
    return 0.5 / (double)((uint64_t)1 << type_info[type].mantissa_bits);
}

double least_float(ElementType type) {
    return decode_float(type, 1);
}

double greatest_float(ElementType type) {
    return decode_float(type,
                        monoid_identity(OP_MINIMUM, type) - (type_info[type].specials == SPECIALS_IEEE));
}

static bool is_nan(ElementType type, Element element) {
    return type_is_float(type) && isnan(decode_float(type, element.bits));
}

static bool is_below(ElementType type, Element left, Element right) {
    return total_order_key(type, left.bits) < total_order_key(type, right.bits);
}

static Element rounded(ElementType type, double value) {
    return (Element){.bits = encode_float(type, value)};
}

Range range_any_nan(ElementType type) {
    return (Range){rounded(type, -NAN), rounded(type, NAN)};
}

Range range_union(ElementType type, Range first, Range second) {
    if (type_is_complex(type))
        return range_of_parts(range_union(type_real_part(type), range_part(first, 0), range_part(second, 0)),
                              range_union(type_real_part(type), range_part(first, 1), range_part(second, 1)));
    if (range_is_undetermined(first) || range_is_undetermined(second) ||
        is_nan(type, first.low) != is_nan(type, second.low))
        return UNDETERMINED;
    return (Range){is_below(type, first.low, second.low) ? first.low : second.low,
                   is_below(type, first.high, second.high) ? second.high : first.high};
}

Range range_between(ElementType type, double low, double high) {
    Range range = {rounded(type, low), rounded(type, high)};
    if (!is_nan(type, range.low) && !is_nan(type, range.high))
        return range;
    // In a type with no infinity, both ends may overflow to NaN with numbers between them.
    bool is_all_nan = is_nan(type, range.low) && is_nan(type, range.high) && !(low <= 0 && high > 0);
    return is_all_nan ? range_any_nan(type) : UNDETERMINED;
}

Range range_with_both_zeros(ElementType type, Range range) {
    if (range_is_undetermined(range))
        return range;
    if (decode_float(type, range.low.bits) == 0)
        range.low = rounded(type, -0.0);
    if (decode_float(type, range.high.bits) == 0)
        range.high = rounded(type, 0.0);
    return range;
}

bool range_contains(ElementType type, Range range, Element element) {
    if (range_is_undetermined(range))
        return true;
    if (type_is_complex(type))
        return range_contains(type_real_part(type), range_part(range, 0), (Element){.bits = element.bits}) &&
               range_contains(type_real_part(type), range_part(range, 1),
                              (Element){.bits = element.imaginary});
    if (is_nan(type, range.low) || is_nan(type, element))
        return is_nan(type, range.low) && is_nan(type, element);
    return !is_below(type, element, range.low) && !is_below(type, range.high, element);
}

// The gap between floats of the type around a finite value.
static double unit_in_last_place(ElementType type, double value) {
    return value == 0 ? least_float(type)
                      : fmax(ldexp(2 * unit_roundoff(type), ilogb(value)), least_float(type));
}

static Range bound_function(Opcode opcode, ElementType type, double x, double y) {
    double value = real_function(opcode, x, y);
    if (!isfinite(value) || value == 0)
        return range_between(type, value, value);
    int ulps =
        type_bytes(type) < 4 ? NARROW_ULPS : stated_ulps[opcode].real + (type == TYPE_F64 ? LIBRARY_ULPS : 0);
    double error = ulps * unit_in_last_place(type_for_arithmetic(type), value);
    double inner = copysign(fmax(fabs(value) - error, 0), value), outer = value + copysign(error, value);
    return value < 0 ? range_between(type, outer, inner) : range_between(type, inner, outer);
}

// The floats on both sides of the true sum or product, of which `nearest` is one.
static Range bound_either_way(Opcode opcode, ElementType type, double x, double y, Element nearest) {
    double value = decode_float(type, nearest.bits), rest;
    if (opcode == OP_MULTIPLY) {
        rest = fma(x, y, -value);
    } else {
        y = opcode == OP_SUBTRACT ? -y : y;
        rest = fabs(x) > fabs(y) ? (x - value) + y : (y - value) + x;
    }
    if (rest == 0 || isnan(rest))
        return exactly(nearest);
    Element neighbour = {.bits = (rest < 0) == (signbit(value) != 0) ? nearest.bits + 1 : nearest.bits - 1};
    return rest < 0 ? (Range){neighbour, nearest} : (Range){nearest, neighbour};
}

// A real op on exact operands.
static Range bound_point(const Operation *operation, const Element *operands, Rounding rounding) {
    Opcode opcode = operation->opcode;
    ElementType type = operation->type, from = operation->operand_type;
    if (!type_is_float(type))
        return exactly(element_apply(operation, operands));
    Element x = operands[0], y = operands[op_info[opcode].operand_count - 1];
    if (stated_ulps[opcode].real)
        return bound_function(opcode, type, decode_float(type, x.bits), decode_float(type, y.bits));
    Element nearest = element_apply(operation, operands);
    if (is_nan(type, nearest))
        return range_any_nan(type);
    int bits = type_info[type].bits;
    if (opcode == OP_CONVERT && bits < 32 && type_info[from].bits >= 32 && from != TYPE_F32) {
        // XLA takes these through f32, which rounds twice.
        Element twice = element_convert(element_convert(x, from, TYPE_F32), TYPE_F32, type);
        return range_union(type, exactly(nearest), exactly(twice));
    }
    bool is_arithmetic = opcode == OP_MULTIPLY || opcode == OP_ADD || opcode == OP_SUBTRACT;
    if ((rounding == ROUNDING_FUSED && opcode == OP_MULTIPLY && bits >= 32) ||
        (rounding == ROUNDING_REORDERED && is_arithmetic && bits >= 16))
        return bound_either_way(opcode, type, decode_float(type, x.bits), decode_float(type, y.bits),
                                nearest);
    return exactly(nearest);
}

static bool integer_op_is_monotonic(const Operation *operation, Range operand) {
    ElementType from = operation->operand_type, to = operation->type;
    switch (operation->opcode) {
    case OP_CONVERT: // Unless it wraps.
        return !type_is_integer(to) || (bits_to_double(to, element_convert(operand.low, from, to).bits) ==
                                            bits_to_double(from, operand.low.bits) &&
                                        bits_to_double(to, element_convert(operand.high, from, to).bits) ==
                                            bits_to_double(from, operand.high.bits));
    case OP_COMPARE:
    case OP_MAXIMUM:
    case OP_MINIMUM:
    case OP_CLAMP:
        return true;
    default:
        return from == TYPE_PRED; // Both of its values are tried.
    }
}

// Whether trying the ends and zeros of the operands finds the extremes.
static bool is_monotonic(const Operation *operation, const Range *operands) {
    ElementType type = operation->operand_type;
    if (!type_is_float(type))
        return integer_op_is_monotonic(operation, operands[0]);
    double low = decode_float(type, operands[0].low.bits), high = decode_float(type, operands[0].high.bits);
    switch (operation->opcode) {
    case OP_SIN:
    case OP_TAN:
        return isnan(low) || (high - low < 1 && cos(low) * cos(high) > 0);
    case OP_COS:
        return isnan(low) || (high - low < 1 && (sin(low) * sin(high) > 0 || fabs(low) < 1));
    case OP_POWER: // A negative base gives NaN between whole exponents.
        return !signbit(low) || range_is_exact(operands[1]) || isnan(low);
    case OP_REMAINDER: {
        double divisor = decode_float(type, operands[1].low.bits);
        return (range_is_exact(operands[1]) || isnan(divisor)) && !(high - low > fabs(divisor) / 2) &&
               !(fmod(low, divisor) > fmod(high, divisor));
    }
    default:
        return true;
    }
}

static Range bound_wave(const Operation *operation, Range operand) {
    ElementType type = operation->type;
    double low = decode_float(type, operand.low.bits), high = decode_float(type, operand.high.bits);
    if (!isfinite(high - low))
        return UNDETERMINED;
    // The slope is at most 1.
    double value = real_function(operation->opcode, low, 0);
    double error = (stated_ulps[operation->opcode].real + LIBRARY_ULPS) *
                   unit_in_last_place(type_for_arithmetic(type), 1);
    return range_between(type, fmax(value - (high - low), -1) - error, fmin(value + (high - low), 1) + error);
}

// Returns how many points of the range there are to try.
static int list_probes(ElementType type, Range range, Element *probes) {
    int count = 0;
    probes[count++] = range.low;
    if (range_is_exact(range))
        return count;
    probes[count++] = range.high;
    if (signbit(decode_float(type, range.low.bits)) && decode_float(type, range.high.bits) >= 0) {
        probes[count++] = rounded(type, -0.0);
        probes[count++] = rounded(type, 0.0);
    }
    return count;
}

static bool is_zero(ElementType type, Range range) {
    return decode_float(type, range.low.bits) == 0 && decode_float(type, range.high.bits) == 0;
}

// Whether two ranges that are not both exact may hold equal values, which their ends need not show.
static bool may_tie(const Operation *operation, const Range *operands) {
    ElementType type = operation->operand_type;
    if (is_nan(type, operands[0].low) || is_nan(type, operands[1].low))
        return operation->attributes[COMPARE_TOTAL_ORDER].values[0] &&
               is_nan(type, operands[0].low) == is_nan(type, operands[1].low);
    int64_t direction = operation->attributes[COMPARE_DIRECTION].values[0];
    return (direction == DIRECTION_EQ || direction == DIRECTION_NE) &&
           is_below(type, operands[0].low, operands[1].high) &&
           is_below(type, operands[1].low, operands[0].high) &&
           !(is_zero(type, operands[0]) && is_zero(type, operands[1]));
}

static Range bound_real(const Operation *operation, const Range *operands, bool is_repeated,
                        Rounding rounding) {
    Opcode opcode = operation->opcode;
    ElementType type = operation->operand_type;
    int arity = op_info[opcode].operand_count, counts[MAX_ELEMENTWISE_OPERANDS], combinations = 1;
    Element probes[MAX_ELEMENTWISE_OPERANDS][MAX_PROBES], point[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int at = 0; at < arity; at++) {
        bool is_open = range_is_undetermined(operands[at]);
        if (is_open && type != TYPE_PRED)
            return operation->type == TYPE_PRED ? EITHER_TRUTH : UNDETERMINED;
        counts[at] = list_probes(type, is_open ? EITHER_TRUTH : operands[at], probes[at]);
        point[at] = probes[at][0];
        combinations *= is_repeated && at ? 1 : counts[at];
    }
    if (combinations == 1)
        return bound_point(operation, point, rounding);
    if (!is_monotonic(operation, operands))
        return opcode == OP_SIN || opcode == OP_COS ? bound_wave(operation, operands[0]) : UNDETERMINED;
    if (opcode == OP_COMPARE && !is_repeated && may_tie(operation, operands))
        return EITHER_TRUTH;
    Range result = bound_point(operation, point, rounding);
    for (int combination = 1; combination < combinations; combination++) {
        for (int at = 0, rest = combination; at < arity; rest /= counts[at], at++)
            point[at] = is_repeated && at ? point[0] : probes[at][rest % counts[at]];
        result = range_union(operation->type, result, bound_point(operation, point, rounding));
    }
    return result;
}

// A corner of a complex range, chosen by two bits.
static double complex corner_of(ElementType type, Range range, int corner) {
    return decode_complex(type, (Element){corner & 1 ? range.high.bits : range.low.bits,
                                          corner & 2 ? range.high.imaginary : range.low.imaginary});
}

// How much the usual formula for a complex function magnifies the errors of its steps.
static double formula_condition(Opcode opcode, double complex x, double complex y, double complex value) {
    switch (opcode) {
    case OP_POWER:
        return 1 + cabs(y) * (1 + cabs(clog(x)));
    case OP_LOGISTIC:
        return 1 + cabs(1 - value);
    case OP_ATAN2:
        return (1 + 1 / cabs(value)) * (cabs(x * x) + cabs(y * y)) / cabs(x * x + y * y);
    default:
        return 1;
    }
}

// Conventions for infinities, NaNs and poles differ, so those are undetermined.
static Range bound_complex_function(const Operation *operation, const Range *operands) {
    Opcode opcode = operation->opcode;
    ElementType type = operation->operand_type, part = type_real_part(type);
    int last = op_info[opcode].operand_count - 1;
    if (range_is_undetermined(operands[0]) || range_is_undetermined(operands[last]))
        return UNDETERMINED;
    double complex x = corner_of(type, operands[0], 0), y = corner_of(type, operands[last], 0);
    double complex value = complex_function(opcode, x, y);
    double spread = 0, size = cabs(value);
    bool is_exact = range_is_exact(operands[0]) && range_is_exact(operands[last]);
    for (int corner = 1; !is_exact && corner < (last ? 16 : 4); corner++) {
        double complex other_x = corner_of(type, operands[0], corner);
        double complex other_y = corner_of(type, operands[last], corner >> 2);
        double distance = cabs(complex_function(opcode, other_x, other_y) - value);
        // The corners show how far the function moves only if the range is small.
        if (!(cabs(other_x - x) <= fmin(cabs(x), 1) / 16 && distance <= size / 16))
            return UNDETERMINED;
        spread = fmax(spread, distance);
    }
    double error = 2 * spread + stated_ulps[opcode].normwise * formula_condition(opcode, x, y, value) *
                                    (2 * unit_roundoff(part) * size + least_float(part));
    if (!isfinite(cabs(x) + cabs(y)) || !(size + error < greatest_float(part)))
        return UNDETERMINED;
    if (opcode == OP_ABS)
        return range_between(part, fmax(size - error, 0), size ? size + error : 0);
    return range_of_parts(range_between(part, creal(value) - error, creal(value) + error),
                          range_between(part, cimag(value) - error, cimag(value) + error));
}

static Range bound_complex_product(ElementType part, const Range *operands, Rounding rounding) {
    Range products[2][2];
    rounding = rounding == ROUNDING_STATED ? ROUNDING_FUSED : rounding;
    for (int left = 0; left < 2; left++)
        for (int right = 0; right < 2; right++)
            products[left][right] = range_binary(OP_MULTIPLY, part, range_part(operands[0], left),
                                                 range_part(operands[1], right), rounding);
    return range_of_parts(range_binary(OP_SUBTRACT, part, products[0][0], products[1][1], rounding),
                          range_binary(OP_ADD, part, products[0][1], products[1][0], rounding));
}

static Range bound_complex(const Operation *operation, const Range *operands, Rounding rounding) {
    Opcode opcode = operation->opcode;
    if (stated_ulps[opcode].normwise)
        return bound_complex_function(operation, operands);
    if (opcode == OP_MULTIPLY)
        return bound_complex_product(type_real_part(operation->type), operands, rounding);
    if (opcode == OP_MAXIMUM || opcode == OP_MINIMUM || opcode == OP_CLAMP ||
        (opcode == OP_COMPARE && operation->attributes[COMPARE_DIRECTION].values[0] > DIRECTION_NE)) {
        for (int at = 0; at < op_info[opcode].operand_count; at++)
            if (!range_is_exact(operands[at])) // The least change in a real part may turn the order.
                return UNDETERMINED;
        return range_apply(operation, operands, false, ROUNDING_PLAIN);
    }
    // The other ops work on each part alone.
    Operation real = {opcode, type_real_part(operation->type), type_real_part(operation->operand_type),
                      operation->attributes};
    Range parts[2] = {0};
    for (int part = 0; part < (type_is_complex(operation->operand_type) ? 2 : 1); part++) {
        Range inputs[MAX_ELEMENTWISE_OPERANDS] = {0};
        for (int at = 0; at < op_info[opcode].operand_count; at++)
            inputs[at] = range_part(operands[at], part);
        parts[part] = bound_real(&real, inputs, false, rounding);
    }
    if (opcode == OP_COMPARE)
        return range_binary(operation->attributes[COMPARE_DIRECTION].values[0] == DIRECTION_EQ ? OP_AND
                                                                                               : OP_OR,
                            TYPE_PRED, parts[0], parts[1], rounding);
    return type_is_complex(operation->type) ? range_of_parts(parts[0], parts[1]) : parts[0];
}

static Range range_in_tf32(Range range) {
    return range_is_undetermined(range) ? range
                                        : (Range){round_to_tf32(range.low), round_to_tf32(range.high)};
}

Range range_apply(const Operation *operation, const Range *operands, bool is_repeated, Rounding rounding) {
    if (rounding == ROUNDING_PLAIN) {
        Element elements[MAX_ELEMENTWISE_OPERANDS];
        for (int at = 0; at < op_info[operation->opcode].operand_count; at++)
            elements[at] = operands[at].low;
        return exactly(element_apply(operation, elements));
    }
    switch (operation->opcode) {
    case OP_SELECT:
        return range_is_exact(operands[0]) ? operands[operands[0].low.bits ? 1 : 2]
                                           : range_union(operation->type, operands[1], operands[2]);
    case OP_BITCAST_CONVERT:
        return range_is_exact(operands[0]) ? exactly(element_apply(operation, &operands[0].low))
                                           : UNDETERMINED;
    case OP_REAL:
        return range_part(operands[0], 0);
    case OP_IMAG:
        return type_is_complex(operation->operand_type) ? range_part(operands[0], 1) : (Range){0};
    case OP_COMPLEX:
        return range_of_parts(operands[0], operands[1]);
    case OP_MULTIPLY_UNTIL:
        return range_binary(OP_MULTIPLY, operation->type, operands[0], operands[1], ROUNDING_FUSED);
    case OP_MULTIPLY_TF32:
        return range_binary(OP_MULTIPLY, TYPE_F32, range_in_tf32(operands[0]), range_in_tf32(operands[1]),
                            ROUNDING_FUSED);
    default:
        return type_is_complex(operation->type) || type_is_complex(operation->operand_type)
                   ? bound_complex(operation, operands, rounding)
                   : bound_real(operation, operands, is_repeated, rounding);
    }
}

Range range_binary(Opcode opcode, ElementType type, Range left, Range right, Rounding rounding) {
    Operation operation = operation_on(opcode, type);
    return range_apply(&operation, (Range[MAX_ELEMENTWISE_OPERANDS]){left, right}, false, rounding);
}

Range range_convert(Range range, ElementType from, ElementType to, Rounding rounding) {
    if (from == to)
        return range;
    return range_apply(&(Operation){OP_CONVERT, to, from, NULL}, (Range[MAX_ELEMENTWISE_OPERANDS]){range},
                       false, rounding);
}
