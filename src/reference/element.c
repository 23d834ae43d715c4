// The meaning of each elementwise op.
//
// Floats are computed in double and rounded once, which is exact rounding for the basic operations of
// every narrower type. Integers are computed in 64 bits and wrapped. Nothing traps.
#include "reference/element.h"

#include <math.h>

static uint64_t wrap(ElementType type, uint64_t bits) {
    return type == TYPE_PRED ? bits != 0 : bits & UINT64_MAX >> (64 - type_info[type].bits);
}

uint64_t total_order_key(ElementType type, uint64_t bits) {
    uint64_t sign = (uint64_t)1 << (type_info[type].bits - 1);
    if (type_is_float(type) && type != TYPE_F8E8M0FNU)
        return bits & sign ? wrap(type, ~bits) : bits | sign;
    return type_is_signed(type) ? bits ^ sign : bits;
}

static uint64_t integer_power(ElementType type, uint64_t base, uint64_t exponent) {
    if (type_is_signed(type) && bits_to_integer(type, exponent) < 0 && base != 1 &&
        bits_to_integer(type, base) != -1)
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static uint64_t integer_function(Opcode opcode, ElementType type, uint64_t x, uint64_t y) {
    int width = type_info[type].bits, spare = 64 - width;
    bool is_signed = type_is_signed(type);
    // Arithmetic shifts take the top bit as a sign in any type.
    int64_t signed_x = (int64_t)(x << spare) >> spare, signed_y = (int64_t)(y << spare) >> spare;
    switch (opcode) {
    case OP_ABS:
        return is_signed && signed_x < 0 ? -x : x;
    case OP_NEGATE:
        return -x;
    case OP_SIGN:
        return is_signed && signed_x < 0 ? UINT64_MAX : x != 0;
    case OP_NOT:
        return type == TYPE_PRED ? !x : ~x;
    case OP_POPULATION_COUNT:
        return (uint64_t)__builtin_popcountll(x);
    case OP_COUNT_LEADING_ZEROS:
        return (uint64_t)(x ? __builtin_clzll(x) - spare : width);
    case OP_POWER:
        return integer_power(type, x, y);
    case OP_ADD:
        return x + y;
    case OP_SUBTRACT:
        return x - y;
    case OP_MULTIPLY:
        return x * y;
    case OP_DIVIDE:
        return !y ? UINT64_MAX : !is_signed ? x / y : signed_y == -1 ? -x : (uint64_t)(signed_x / signed_y);
    case OP_REMAINDER:
        return !y ? x : !is_signed ? x % y : signed_y == -1 ? 0 : (uint64_t)(signed_x % signed_y);
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return (is_signed ? signed_x < signed_y : x < y) == (opcode == OP_MINIMUM) ? x : y;
    case OP_AND:
        return x & y;
    case OP_OR:
        return x | y;
    case OP_XOR:
        return x ^ y;
    case OP_SHIFT_LEFT:
        return y < (uint64_t)width ? x << y : 0;
    case OP_SHIFT_RIGHT_LOGICAL:
        return y < (uint64_t)width ? x >> y : 0;
    case OP_SHIFT_RIGHT_ARITHMETIC:
        return (uint64_t)(signed_x >> (y < 63 ? y : 63));
    default:
        return x;
    }
}

double real_function(Opcode opcode, double x, double y) {
    switch (opcode) {
    case OP_ABS:
        return fabs(x);
    case OP_NEGATE:
        return -x;
    case OP_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case OP_FLOOR:
        return floor(x);
    case OP_CEIL:
        return ceil(x);
    case OP_ROUND_EVEN:
        return nearbyint(x);
    case OP_ROUND_AWAY:
        return round(x);
    case OP_SQRT:
        return sqrt(x);
    case OP_RSQRT:
        return 1 / sqrt(x);
    case OP_CBRT:
        return (double)cbrtl(x); // The C library's cbrt is 3 ULPs off at times.
    case OP_EXP:
        return exp(x);
    case OP_EXPM1:
        return expm1(x);
    case OP_LOG:
        return log(x);
    case OP_LOG1P:
        return log1p(x);
    case OP_LOGISTIC:
        return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
    case OP_TANH:
        return tanh(x);
    case OP_SIN:
        return sin(x);
    case OP_COS:
        return cos(x);
    case OP_TAN:
        return tan(x);
    case OP_ERF:
        return erf(x);
    case OP_POWER:
        return pow(x, y);
    case OP_ATAN2:
        return atan2(x, y);
    case OP_ADD:
        return x + y;
    case OP_SUBTRACT:
        return x - y;
    case OP_MULTIPLY:
        return x * y;
    case OP_DIVIDE:
        return x / y;
    case OP_REMAINDER:
        return fmod(x, y);
    case OP_MAXIMUM:
        return isnan(x) || x > y || (x == y && signbit(y)) ? x : y;
    case OP_MINIMUM:
        return isnan(x) || x < y || (x == y && signbit(x)) ? x : y;
    default:
        return x;
    }
}

static bool comes_before(double complex x, double complex y) {
    return creal(x) < creal(y) || (creal(x) == creal(y) && cimag(x) < cimag(y));
}

double complex complex_function(Opcode opcode, double complex x, double complex y) {
    double a = creal(x), b = cimag(x), c = creal(y), d = cimag(y);
    switch (opcode) {
    case OP_ABS:
        return cabs(x);
    case OP_NEGATE:
        return -x;
    case OP_SIGN:
        return x == 0 ? x : __builtin_complex(a / cabs(x), b / cabs(x));
    case OP_SQRT:
        return csqrt(x);
    case OP_RSQRT:
        return 1 / csqrt(x);
    case OP_CBRT:
        return cbrt(cabs(x)) * cexp(__builtin_complex(0.0, carg(x) / 3));
    case OP_EXP:
        return isfinite(b) ? cexp(x) : __builtin_complex((double)NAN, (double)NAN);
    case OP_EXPM1:
        return fabs(a) < 1 || !isfinite(b)
                   ? __builtin_complex(expm1(a) * cos(b) - 2 * pow(sin(b / 2), 2), exp(a) * sin(b))
                   : cexp(x) - 1;
    case OP_LOG:
        return clog(x);
    case OP_LOG1P:
        return cabs(x) < 0.5 ? __builtin_complex(log1p(a * (2 + a) + b * b) / 2, atan2(b, 1 + a))
                             : clog(__builtin_complex(1 + a, b));
    case OP_LOGISTIC:
        return 1 / (1 + cexp(-x));
    case OP_TANH:
        return ctanh(x);
    case OP_SIN:
        return csin(x);
    case OP_COS:
        return ccos(x);
    case OP_TAN:
        return ctan(x);
    case OP_POWER:
        return y == 0 || x == 1 ? 1 : x == 0 && c > 0 && d == 0 ? 0 : cpow(x, y);
    case OP_ATAN2:
        return -I * clog((y + I * x) / csqrt(x * x + y * y));
    case OP_ADD:
        return x + y;
    case OP_SUBTRACT:
        return x - y;
    case OP_MULTIPLY: // Unlike C's, this does not turn NaNs back into infinities.
        return __builtin_complex(a * c - b * d, a * d + b * c);
    case OP_DIVIDE:
        return x / y;
    case OP_MAXIMUM:
    case OP_MINIMUM:
        if (isunordered(a, b) || isunordered(c, d))
            return isunordered(c, d) ? y : x;
        return (opcode == OP_MAXIMUM ? comes_before(y, x) : comes_before(x, y)) ? x : y;
    default:
        return x;
    }
}

// Keeps 53 bits or fewer, and sets the last if any were lost, so that a later rounding is the only one.
static double integer_rounded_to_odd(ElementType type, uint64_t bits) {
    bool is_negative = type_is_signed(type) && bits_to_integer(type, bits) < 0;
    uint64_t size = is_negative ? wrap(type, -bits) : bits;
    if (size >> 53)
        size = (size | ((size & 0x7ff) + 0x7ff)) & ~(uint64_t)0x7ff;
    return is_negative ? -(double)size : (double)size;
}

Element element_convert(Element element, ElementType from, ElementType to) {
    if (from == to)
        return element;
    if (type_is_complex(from) || type_is_complex(to)) {
        ElementType from_part = type_real_part(from), to_part = type_real_part(to);
        Element real = element_convert((Element){.bits = element.bits}, from_part, to_part);
        Element imaginary = element_convert((Element){.bits = element.imaginary}, from_part, to_part);
        return (Element){real.bits, type_is_complex(from) && type_is_complex(to) ? imaginary.bits : 0};
    }
    if (type_is_float(from) || to == TYPE_F64)
        return (Element){.bits = encode_float(to, decode_float(from, element.bits))};
    if (type_is_float(to))
        return (Element){.bits = encode_float(to, integer_rounded_to_odd(from, element.bits))};
    return (Element){.bits = wrap(to, (uint64_t)bits_to_integer(from, element.bits))};
}

// Subnormals of the smaller format become zero, unless its exponent is as wide as the type's own.
static uint64_t reduce_precision(ElementType type, const Integers *attributes, uint64_t bits) {
    const TypeInfo *info = &type_info[type];
    int64_t exponent_bits = attributes[PRECISION_EXPONENT_BITS].values[0];
    int64_t dropped = info->mantissa_bits - attributes[PRECISION_MANTISSA_BITS].values[0];
    double value = decode_float(type, bits);
    if (isnan(value))
        return dropped < info->mantissa_bits ? bits : bits >> dropped << dropped;
    if (dropped > 0) {
        uint64_t step = (uint64_t)1 << dropped;
        bits = (bits + step / 2 - 1 + (bits >> dropped & 1)) & -step;
        value = decode_float(type, bits);
    }
    if (exponent_bits >= info->exponent_bits)
        return bits;
    int bias = (1 << (exponent_bits - 1)) - 1;
    double size = fabs(value) >= ldexp(2, bias) ? INFINITY : fabs(value) < ldexp(2, -bias) ? 0 : value;
    return encode_float(type, copysign(size, value));
}

static bool compare_elements(const Operation *operation, Element left, Element right) {
    ElementType type = operation->operand_type;
    bool less = false, greater = false, equal;
    if (type_is_complex(type)) {
        double complex x = decode_complex(type, left), y = decode_complex(type, right);
        less = comes_before(x, y), greater = comes_before(y, x), equal = x == y;
    } else if (type_is_float(type) && !operation->attributes[COMPARE_TOTAL_ORDER].values[0]) {
        double x = decode_float(type, left.bits), y = decode_float(type, right.bits);
        less = x<y, greater = x> y, equal = x == y;
    } else {
        uint64_t x = total_order_key(type, left.bits), y = total_order_key(type, right.bits);
        less = x<y, greater = x> y, equal = x == y;
    }
    const bool outcomes[] = {
        [DIRECTION_EQ] = equal,         [DIRECTION_NE] = !equal,  [DIRECTION_LT] = less,
        [DIRECTION_LE] = less || equal, [DIRECTION_GT] = greater, [DIRECTION_GE] = greater || equal};
    return outcomes[operation->attributes[COMPARE_DIRECTION].values[0]];
}

static Element apply_arithmetic(Opcode opcode, ElementType type, Element x, Element y) {
    if (type_is_float(type)) {
        double value = real_function(opcode, decode_float(type, x.bits), decode_float(type, y.bits));
        return (Element){.bits = encode_float(type, value)};
    }
    if (!type_is_complex(type))
        return (Element){.bits = wrap(type, integer_function(opcode, type, x.bits, y.bits))};
    double complex value = complex_function(opcode, decode_complex(type, x), decode_complex(type, y));
    ElementType part = type_real_part(type);
    return (Element){encode_float(part, creal(value)), encode_float(part, cimag(value))};
}

static uint64_t multiply_add(ElementType type, const Element *operands) {
    double x = decode_float(type, operands[0].bits), y = decode_float(type, operands[1].bits);
    double z = decode_float(type, operands[2].bits);
    return encode_float(type, type == TYPE_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z));
}

Element round_to_tf32(Element x) {
    uint64_t step = (uint64_t)1 << (type_info[TYPE_F32].mantissa_bits - TF32_MANTISSA_BITS);
    return isnan(decode_float(TYPE_F32, x.bits)) ? x : (Element){.bits = (x.bits + step / 2) & -step};
}

Element element_apply(const Operation *operation, const Element *operands) {
    ElementType type = operation->operand_type;
    Element x = operands[0];
    switch (operation->opcode) {
    case OP_IS_FINITE:
        return (Element){.bits = isfinite(decode_float(type, x.bits)) != 0};
    case OP_REAL:
        return (Element){.bits = x.bits};
    case OP_IMAG:
        return (Element){.bits = x.imaginary};
    case OP_COMPLEX:
        return (Element){x.bits, operands[1].bits};
    case OP_CONVERT:
        return element_convert(x, type, operation->type);
    case OP_BITCAST_CONVERT: {
        Element memory = {0};
        store_element(type, &memory, 0, x);
        return load_element(operation->type, &memory, 0);
    }
    case OP_REDUCE_PRECISION: { // As in XLA, the smallest floats are widened first.
        ElementType wide = type_info[type].bits > 8 ? type : type == TYPE_F8E8M0FNU ? TYPE_F32 : TYPE_F16;
        x.bits = reduce_precision(wide, operation->attributes, element_convert(x, type, wide).bits);
        return element_convert(x, wide, type);
    }
    case OP_COMPARE:
        return (Element){.bits = compare_elements(operation, x, operands[1])};
    case OP_SELECT:
        return operands[x.bits ? 1 : 2];
    case OP_CLAMP:
        x = apply_arithmetic(OP_MAXIMUM, type, x, operands[1]);
        return apply_arithmetic(OP_MINIMUM, type, x, operands[2]);
    case OP_DOT_HALVES:
    case OP_DOT_BYTES: {
        bool has_bytes = operation->opcode == OP_DOT_BYTES;
        ElementType left = has_bytes ? TYPE_S8 : TYPE_S16, right = has_bytes ? TYPE_U8 : TYPE_S16;
        int64_t sum = 0;
        for (int at = 0; at < 4 / type_bytes(left); at++)
            sum += bits_to_integer(left, load_bits(left, &x.bits, at)) *
                   bits_to_integer(right, load_bits(right, &operands[1].bits, at));
        return (Element){.bits = (uint32_t)sum};
    }
    case OP_MULTIPLY_TF32:
        return apply_arithmetic(OP_MULTIPLY, type, round_to_tf32(x), round_to_tf32(operands[1]));
    case OP_MULTIPLY_UNTIL:
        return apply_arithmetic(OP_MULTIPLY, type, x, operands[1]);
    case OP_FMA:
        return (Element){.bits = multiply_add(type, operands)};
    default:
        return apply_arithmetic(operation->opcode, type, x,
                                op_info[operation->opcode].operand_count > 1 ? operands[1] : x);
    }
}

// Inlining everything lets the compiler keep elements in registers, which is several times faster.
__attribute__((flatten)) void elements_apply(const Operation *operation, const void *const *operands,
                                             void *result, int64_t count) {
    const Operation local = *operation;
    int arity = op_info[local.opcode].operand_count;
    ElementType type = local.operand_type, first_type = local.opcode == OP_SELECT ? TYPE_PRED : type;
    for (int64_t at = 0; at < count; at++) {
        Element elements[MAX_ELEMENTWISE_OPERANDS] = {load_element(first_type, operands[0], at)};
        if (arity > 1)
            elements[1] = load_element(type, operands[1], at);
        if (arity > 2)
            elements[2] = load_element(type, operands[2], at);
        store_element(local.type, result, at, element_apply(&local, elements));
    }
}
