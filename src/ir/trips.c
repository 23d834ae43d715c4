#include "ir/trips.h"

// A node, and the fusion whose graph it is in, if any.
typedef struct {
    const Node *node, *fusion;
} Inner;

static Inner maker_of(const Node *value) {
    bool is_one_of_several = value->opcode == OP_RESULT;
    const Node *maker = is_one_of_several ? value->operands[0] : value;
    if (maker->opcode != OP_FUSION)
        return (Inner){value, NULL};
    return (Inner){maker->graphs[0]->results[is_one_of_several ? attribute_value(value, RESULT_NUMBER) : 0],
                   maker};
}

// The number of the loop's state that the first operand is, or -1.
static int state_operand(Inner inner) {
    const Node *operand = inner.node->operands[0];
    if (inner.fusion && operand->opcode == OP_PARAMETER)
        operand = inner.fusion->operands[operand->id];
    else if (inner.fusion)
        return -1;
    return operand->opcode == OP_PARAMETER ? operand->id : -1;
}

static bool constant_integer(const Node *node, bool is_signed, __int128 *value) {
    uint64_t bits;
    if (!type_is_integer(node->shape.type) || !node_is_splat(node, &bits))
        return false;
    *value = is_signed ? (__int128)bits_to_integer(integer_type(type_info[node->shape.type].bits, true), bits)
                       : bits;
    return true;
}

int64_t count_trips(Node *const *initial, const Graph *condition, const Graph *body) {
    Inner test = maker_of(condition->results[0]);
    int state = test.node->opcode == OP_COMPARE ? state_operand(test) : -1;
    if (state < 0 || condition->has_effects)
        return -1;
    Inner next = maker_of(body->results[state]);
    bool is_signed = type_is_signed(next.node->shape.type), subtracts = next.node->opcode == OP_SUBTRACT;
    __int128 start, bound, step;
    if ((next.node->opcode != OP_ADD && !subtracts) || state_operand(next) != state ||
        !constant_integer(maker_of(initial[state]).node, is_signed, &start) ||
        !constant_integer(test.node->operands[1], is_signed, &bound) ||
        !constant_integer(next.node->operands[1], true, &step) || !step)
        return -1;
    step = subtracts ? -step : step;
    Direction direction = (Direction)attribute_value(test.node, COMPARE_DIRECTION);
    __int128 stride = step < 0 ? -step : step, distance = step < 0 ? start - bound : bound - start;
    if (direction == (step < 0 ? DIRECTION_GE : DIRECTION_LE))
        distance++;
    else if (direction == DIRECTION_NE ? distance < 0 || distance % stride
                                       : direction != (step < 0 ? DIRECTION_GT : DIRECTION_LT))
        return -1;
    __int128 trips = distance > 0 ? (distance + stride - 1) / stride : 0, last = start + trips * step;
    __int128 limit = (__int128)1 << (type_info[next.node->shape.type].bits - is_signed);
    return last < (is_signed ? -limit : 0) || last >= limit || trips > INT64_MAX ? -1 : (int64_t)trips;
}
