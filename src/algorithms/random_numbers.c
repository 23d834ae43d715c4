// The op rng, which takes no state. Each time it runs, it asks the host for a new key for Philox.
#include "algorithms/algorithms.h"

#include "ir/custom_call.h"
#include "math/formula.h"

#include <math.h>

static Term next_bits(Builder *builder, Node **state, Shape shape) {
    Node *both = build_random_bits(builder, GENERATOR_PHILOX, *state, shape);
    if (!both)
        return (Term){0};
    *state = build_result(builder, both, 0);
    return term_of(builder, build_result(builder, both, 1));
}

// In [0, 1).
static Term fraction_of(Term bits, ElementType type) {
    int digits = type_info[type].mantissa_bits + 1;
    return multiply(convert(reinterpret(shift_right(bits, format_of(bits)->bits - digits),
                                        integer_type(format_of(bits)->bits, true)),
                            type),
                    ldexp(1, -digits));
}

Node *build_random_numbers(Builder *builder, bool is_normal, Node *first, Node *second, Shape shape) {
    Shape scalar = {.type = shape.type};
    if (!shapes_equal(first->shape, scalar) || !shapes_equal(second->shape, scalar) ||
        type_is_complex(shape.type) || (is_normal && !type_is_float(shape.type))) {
        fail_at(builder->error, builder->position,
                "rng needs two real scalars of its result's type, and floats if it is normal");
        return NULL;
    }
    CustomCall call = {NEXT_KEY_TARGET,
                       .has_side_effect = true,
                       {.kind = CALL_DICTIONARY},
                       .result_count = 1,
                       .results = &(CallArray){.shape = shape_of(TYPE_U64, INTEGERS(2))}};
    Node *state = build_custom_call(builder, &call, NULL);
    ElementType wide = type_is_float(shape.type) ? type_for_arithmetic(shape.type) : TYPE_U64;
    Shape words = shape_with_type(shape, integer_type(type_info[wide].bits, false));
    Term bits = state ? next_bits(builder, &state, words) : (Term){0};
    if (!bits.node)
        return NULL;
    Term low = term_of(builder, build_broadcast(builder, first, shape_sizes(shape), (Integers){0}));
    Term high = term_of(builder, build_broadcast(builder, second, shape_sizes(shape), (Integers){0}));
    Term start = convert(low, wide), end = convert(high, wide);
    if (wide == TYPE_U64)
        return convert(add(start, term_binary(OP_REMAINDER, bits, subtract(end, start))), shape.type).node;
    Term fraction = fraction_of(bits, wide);
    if (is_normal) { // Box and Muller's method.
        Term radius = square_root(multiply(term_unary(OP_LOG1P, negate(fraction)), -2));
        Term angle = multiply(fraction_of(next_bits(builder, &state, words), wide), 2 * M_PI);
        return convert(add(start, multiply(end, multiply(radius, term_unary(OP_COS, angle)))), shape.type)
            .node;
    }
    // The width itself may overflow. What rounds up to the end wraps round.
    Term value = convert(add(multiply(start, subtract(1, fraction)), multiply(end, fraction)), shape.type);
    return choose(less(value, high), maximum(value, low), low).node;
}
