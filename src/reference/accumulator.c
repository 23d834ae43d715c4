// Sums, products and the other monoids.
//
// A float sum is compensated in double and rounded once. Its range comes from summing the low and the
// high ends apart, since a rounded sum in any order is monotonic in each term. If every partial sum fits
// the accumulating type, as with small whole numbers, no error is allowed at all.
#include "reference/accumulator.h"

#include "base/integer.h"

#include <math.h>

// Long sums are blocked or pairwise, so their error stops growing with their length.
enum { MAX_SUM_ROUNDINGS = 128 };

double grain_of(double value) {
    if (value == 0 || !isfinite(value))
        return INFINITY;
    double size = fabs(value), rest;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits = bits << 12 ? bits & (bits - 1) : 0; // Without the last set bit of the significand.
    memcpy(&rest, &bits, sizeof rest);
    return size - rest;
}

static bool is_float_sum(const Accumulator *accumulator) {
    return accumulator->opcode == OP_ADD &&
           (type_is_float(accumulator->type) || type_is_complex(accumulator->type));
}

static bool is_bounded_product(const Accumulator *accumulator) {
    return accumulator->opcode == OP_MULTIPLY && type_is_float(accumulator->type) &&
           accumulator->rounding != ROUNDING_PLAIN;
}

void accumulator_clear(Accumulator *accumulator) {
    accumulator->count = 0;
    accumulator->is_undetermined = false;
    for (int part = 0; part < 2; part++)
        for (int end = 0; end < 2; end++)
            accumulator->totals[part][end] = (Total){.value = -0.0, .grain = INFINITY};
    if (is_bounded_product(accumulator))
        accumulator->product =
            (Product){.value = range_between(TYPE_F64, 1, 1), .grown = 1, .shrunk = 1, .digits = 1};
}

static void add_to_total(Total *total, double term) {
    double sum = total->value + term, grain = grain_of(term);
    if (isfinite(sum)) {
        double taken = sum - total->value;
        total->compensation += (total->value - (sum - taken)) + (term - taken);
    }
    total->value = sum;
    total->size += isfinite(term) ? fabs(term) : 0;
    total->grain = grain < total->grain ? grain : total->grain;
}

static double total_value(const Total *total) {
    return total->compensation != 0 ? total->value + total->compensation : total->value;
}

// The error of rounding partial sums to a type so many times. Infinite if one may overflow.
static double total_error(const Total *total, ElementType type, int64_t roundings) {
    if (!roundings)
        return 0;
    double unit = unit_roundoff(type), underflow = total->grain < least_float(type) ? least_float(type) : 0;
    double error = (double)roundings * (unit * total->size + underflow);
    if (!(total->size + error <= greatest_float(type)))
        return INFINITY;
    return underflow == 0 && total->size * unit < total->grain ? 0 : error;
}

static Range sum_value(const Accumulator *accumulator, int part) {
    ElementType type = type_real_part(accumulator->type), wide = type_for_arithmetic(type);
    const Total *totals = accumulator->totals[part];
    double low = total_value(&totals[0]), high = total_value(&totals[1]), errors[2];
    if (accumulator->rounding == ROUNDING_PLAIN)
        return exactly((Element){.bits = encode_float(type, accumulator->count ? low : 0)});
    for (int end = 0; end < 2; end++) {
        errors[end] = total_error(&totals[end], wide, smaller(accumulator->count, MAX_SUM_ROUNDINGS));
        if (type != wide)
            errors[end] +=
                total_error(&totals[end], type, smaller(accumulator->count, accumulator->narrow_roundings));
    }
    if (accumulator->is_undetermined || isinf(errors[0] + errors[1]) ||
        (low < high && isinf(low) && isinf(high)))
        return UNDETERMINED;
    return range_with_both_zeros(type, range_between(type, low - errors[0], high + errors[1]));
}

static void add_factor(Product *product, ElementType type, Range factor) {
    double low = decode_float(type, factor.low.bits), high = decode_float(type, factor.high.bits);
    double outer = fmax(fabs(low), fabs(high)),
           inner = low <= 0 && high >= 0 ? 0 : fmin(fabs(low), fabs(high));
    product->value = range_binary(OP_MULTIPLY, TYPE_F64, product->value, range_between(TYPE_F64, low, high),
                                  ROUNDING_FUSED);
    product->has_zero |= inner == 0;
    product->has_infinity |= isinf(outer);
    product->grown *= outer > 1 && isfinite(outer) ? outer : 1;
    product->shrunk *= outer > 0 && inner < 1 ? inner : 1;
    product->digits *= low != high ? INFINITY : outer > 0 && isfinite(outer) ? outer / grain_of(outer) : 1;
}

static Range product_value(const Accumulator *accumulator) {
    const Product *product = &accumulator->product;
    ElementType type = accumulator->type;
    double unit = unit_roundoff(type), count = (double)accumulator->count;
    double growth = product->digits * unit < 1 ? 1 : pow(1 + unit, count);
    double shrinkage = product->digits * unit < 1 ? 1 : pow(1 - unit, count);
    bool may_overflow = !(product->grown * growth <= greatest_float(type));
    bool may_underflow = product->shrunk * shrinkage * unit < least_float(type);
    if (accumulator->is_undetermined || range_is_undetermined(product->value) ||
        (may_overflow && (product->has_zero || product->shrunk < 1 || isinf(growth))) ||
        (may_underflow && product->has_infinity))
        return UNDETERMINED;
    double low = decode_float(TYPE_F64, product->value.low.bits);
    double high = decode_float(TYPE_F64, product->value.high.bits);
    double lost = may_underflow ? count * least_float(type) * product->grown * growth : 0;
    return range_between(type, low * (low < 0 ? growth : shrinkage) - lost,
                         high * (high < 0 ? shrinkage : growth) + lost);
}

void accumulator_add(Accumulator *accumulator, ElementType type, Range term) {
    accumulator->is_undetermined |= range_is_undetermined(term);
    if (is_float_sum(accumulator)) {
        ElementType real = type_is_complex(type) ? type_real_part(type) : type;
        for (int part = 0; part <= type_is_complex(type); part++) {
            Range ends = range_part(term, part);
            add_to_total(&accumulator->totals[part][0], decode_float(real, ends.low.bits));
            if (accumulator->rounding != ROUNDING_PLAIN)
                add_to_total(&accumulator->totals[part][1], decode_float(real, ends.high.bits));
        }
    } else if (is_bounded_product(accumulator)) {
        add_factor(&accumulator->product, type, term);
    } else if (accumulator->count) {
        accumulator->value =
            range_binary(accumulator->opcode, type, accumulator->value, term, accumulator->rounding);
    } else {
        accumulator->value = term;
    }
    accumulator->count++;
}

Range accumulator_value(const Accumulator *accumulator) {
    ElementType type = accumulator->type;
    if (is_float_sum(accumulator))
        return type_is_complex(type) ? range_of_parts(sum_value(accumulator, 0), sum_value(accumulator, 1))
                                     : sum_value(accumulator, 0);
    return is_bounded_product(accumulator) ? product_value(accumulator) : accumulator->value;
}
