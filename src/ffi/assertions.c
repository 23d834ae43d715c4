#include "ffi/assertions.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef enum { EXPECT_EQUAL, EXPECT_ALMOST_EQUAL, EXPECT_CLOSE, EXPECTATIONS } Expectation;

static Expectation expectation_of(const char *target) {
    static const char *const targets[] = {"check.expect_eq", "check.expect_almost_eq", "check.expect_close"};
    Expectation expectation = 0;
    while (expectation < EXPECTATIONS && strcmp(target, targets[expectation]) != 0)
        expectation++;
    return expectation;
}

bool is_assertion_target(const char *target) {
    return expectation_of(target) != EXPECTATIONS;
}

static double number_of(const CustomCall *call, const char *name, double fallback) {
    const CallAttribute *entries = call->configuration.data;
    for (int64_t at = 0; call->configuration.kind == CALL_DICTIONARY && at < call->configuration.count; at++)
        if (entries[at].kind == CALL_SCALAR && strcmp(entries[at].name, name) == 0)
            return bits_to_double(entries[at].type, load_bits(entries[at].type, entries[at].data, 0));
    return fallback;
}

// Of finite floats. The two zeros count as one.
static uint64_t ulps_between(ElementType type, uint64_t left, uint64_t right) {
    uint64_t size = low_ones(type_info[type].exponent_bits + type_info[type].mantissa_bits);
    if ((left ^ right) & ~size)
        return (left & size) + (right & size);
    return left > right ? left - right : right - left;
}

// In the assertion's own unit.
static double distance(Expectation expectation, ElementType type, uint64_t actual, uint64_t expected) {
    if (!type_is_float(type))
        return actual == expected ? 0 : INFINITY;
    double found = bits_to_double(type, actual), wanted = bits_to_double(type, expected);
    if (found == wanted || (isnan(found) && isnan(wanted)))
        return 0;
    if (!isfinite(found) || !isfinite(wanted))
        return INFINITY;
    return expectation == EXPECT_CLOSE ? (double)ulps_between(type, actual, expected) : fabs(found - wanted);
}

typedef struct {
    char text[80];
} ElementText;

static ElementText element_text(ElementType type, const void *array, int64_t at) {
    ElementText element;
    ElementType part = type_real_part(type);
    int digits = part == TYPE_F64 ? 17 : 9;
    uint64_t bits = load_bits(part, array, type_is_complex(type) ? 2 * at : at);
    if (type_is_complex(type))
        snprintf(element.text, sizeof element.text, "(%.*g, %.*g)", digits, bits_to_double(part, bits),
                 digits, bits_to_double(part, load_bits(part, array, 2 * at + 1)));
    else if (type_is_float(type))
        snprintf(element.text, sizeof element.text, "%.*g", digits, bits_to_double(type, bits));
    else if (type_is_signed(type))
        snprintf(element.text, sizeof element.text, "%" PRId64, bits_to_integer(type, bits));
    else
        snprintf(element.text, sizeof element.text, "%" PRIu64, bits);
    return element;
}

static int place_of(const CustomCall *call, const char *name) {
    return (int)bits_from_double(TYPE_S32, number_of(call, name, 0));
}

bool evaluate_assertion(const CustomCall *call, void *const *arrays, Error *error) {
    Position position = {place_of(call, "line"), place_of(call, "column"), NULL};
    if (call->operand_count != 2 || call->result_count ||
        !shapes_equal(call->operands[0].shape, call->operands[1].shape))
        return fail_at(error, position, "%s takes two arrays of one type and gives nothing", call->target);
    Expectation expectation = expectation_of(call->target);
    double least = 0, most = 0;
    if (expectation == EXPECT_ALMOST_EQUAL)
        most = number_of(call, "tolerance", 0.001);
    if (expectation == EXPECT_CLOSE) {
        least = number_of(call, "min_ulp_difference", 0);
        most = number_of(call, "max_ulp_difference", 3);
    }
    Shape shape = call->operands[0].shape;
    ElementType part = type_real_part(shape.type);
    int parts = type_is_complex(shape.type) ? 2 : 1;
    for (int64_t at = 0; at < shape_elements(shape); at++) {
        double apart = 0;
        for (int64_t index = parts * at; index < parts * (at + 1); index++)
            apart = fmax(apart, distance(expectation, part, load_bits(part, arrays[0], index),
                                         load_bits(part, arrays[1], index)));
        if (apart >= least && apart <= most)
            continue;
        char margin[100] = "";
        if (expectation != EXPECT_EQUAL)
            snprintf(margin, sizeof margin, ": they are %g%s apart, and may be %g to %g", apart,
                     expectation == EXPECT_CLOSE ? " ULPs" : "", least, most);
        return fail_at(error, position, "%s fails: element %" PRId64 " of %s is %s, and should be %s%s",
                       call->target, at, shape_text(shape).text, element_text(shape.type, arrays[0], at).text,
                       element_text(shape.type, arrays[1], at).text, margin);
    }
    return true;
}
