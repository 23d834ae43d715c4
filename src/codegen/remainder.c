// The exact remainder of floats, by long division. LLVM's own is a library call for each lane on a CPU, and
// inexact on a GPU.
#include "base/integer.h"
#include "codegen/arithmetic.h"

#include <math.h>

static Value number_like(const Emitter *emitter, Value like, double value) {
    return constant_bits(emitter, like.type, like.lanes, bits_from_double(like.type, value));
}

static Value unary(Emitter *emitter, Opcode opcode, ElementType type, Value value) {
    return emit_core_op(emitter, opcode, DIRECTION_EQ, type, &value);
}

static Loop open_while(Emitter *emitter, int count, Value *carried) {
    return loop_open(emitter, constant_index(emitter, 0), constant_index(emitter, 0), 0, count, carried);
}

static void close_while(Emitter *emitter, Loop *loop, Value goes_on) {
    loop->limit = emit_convert(emitter, emit_any_lane(emitter, goes_on), TYPE_S64);
    loop_close(emitter, loop);
}

// Doubles the divisor past the dividend, then halves it back, taking it away wherever it fits.
static Value divide_long(Emitter *emitter, Value rest, Value divisor) {
    Value state[] = {divisor, rest};
    Loop loop = open_while(emitter, 1, state);
    Value doubled = emit_binary(emitter, OP_ADD, state[0], state[0]),
          fits = emit_compare(emitter, DIRECTION_LE, doubled, rest);
    state[0] = emit_select(emitter, fits, doubled, state[0]);
    close_while(emitter, &loop, fits);

    loop = open_while(emitter, 2, state);
    Value less = emit_binary(emitter, OP_SUBTRACT, state[1], state[0]);
    state[1] = emit_select(emitter, emit_compare(emitter, DIRECTION_GE, state[1], state[0]), less, state[1]);
    Value is_scaled = emit_compare(emitter, DIRECTION_GT, state[0], divisor);
    state[0] =
        emit_select(emitter, is_scaled,
                    emit_binary(emitter, OP_MULTIPLY, state[0], number_like(emitter, rest, 0.5)), state[0]);
    close_while(emitter, &loop, is_scaled);
    return state[1];
}

Value emit_float_remainder(Emitter *emitter, Value left, Value right) {
    InnerLevels inner = leave_inner_levels(emitter, (int)larger(left.depth, right.depth));
    Value size = unary(emitter, OP_ABS, left.type, left), divisor = unary(emitter, OP_ABS, left.type, right);
    Value is_finite = emit_compare(emitter, DIRECTION_LT, size, number_like(emitter, left, INFINITY));
    Value is_defined =
        emit_binary(emitter, OP_AND, is_finite,
                    emit_compare(emitter, DIRECTION_GT, divisor, number_like(emitter, left, 0)));
    Value dividend = emit_select(emitter, is_defined, size, number_like(emitter, left, 0));
    Value rest = divide_long(emitter, dividend,
                             emit_select(emitter, is_defined, divisor, number_like(emitter, left, 1)));
    ElementType bits = integer_type(type_info[left.type].bits, true);
    Value is_negative = emit_compare(emitter, DIRECTION_LT, unary(emitter, OP_BITCAST_CONVERT, bits, left),
                                     constant_bits(emitter, bits, 1, 0));
    rest = emit_select(emitter, is_negative, unary(emitter, OP_NEGATE, left.type, rest), rest);
    rest = emit_select(emitter, is_defined, rest, number_like(emitter, left, NAN));
    restore_inner_levels(emitter, inner);
    return rest;
}
