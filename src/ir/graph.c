#include "ir/graph.h"

#include <math.h>

#define AS_OP_INFO(name, ...) [OP_##name] = {__VA_ARGS__},
const OpInfo op_info[OP_COUNT] = {FOR_EACH_OP(AS_OP_INFO)};

bool module_open(Module *module, Error *error) {
    *module = (Module){.name = "module"};
    return arena_open(&module->arena, error);
}

void module_release(Module *module) {
    arena_release(&module->arena);
}

bool node_has_effects(const Node *node) {
    for (int at = 0; at < node->graph_count; at++)
        if (node->graphs[at] && node->graphs[at]->has_effects) // A graph is NULL after a failure.
            return true;
    return node->opcode == OP_CUSTOM_CALL && attribute_value(node, CUSTOM_CALL_HAS_EFFECT);
}

bool node_is_elementwise(const Node *node) {
    return node_has_trait(node, TRAIT_ELEMENTWISE) && !node_is_view(node);
}

bool node_is_view(const Node *node) {
    return node->opcode == OP_RESHAPE ||
           (node->opcode == OP_BITCAST_CONVERT && node->shape.rank != node->operands[0]->shape.rank);
}

bool node_is_splat(const Node *node, uint64_t *bits) {
    while (node->opcode == OP_BROADCAST || node->opcode == OP_RESHAPE)
        node = node->operands[0];
    if (node->opcode != OP_CONSTANT || type_is_complex(node->shape.type) || shape_elements(node->shape) != 1)
        return false;
    *bits = load_bits(node->shape.type, node->data, 0);
    return true;
}

int *graph_count_uses(Arena *arena, const Graph *graph) {
    int *uses = NEW_ARRAY(arena, int, graph->node_count);
    for (int at = 0; at < graph->node_count; at++)
        for (int operand = 0; operand < graph->nodes[at]->operand_count; operand++)
            uses[graph->nodes[at]->operands[operand]->id]++;
    for (int result = 0; result < graph->result_count; result++)
        uses[graph->results[result]->id]++;
    return uses;
}

bool graph_monoid(const Graph *reducer, Opcode *opcode) {
    if (reducer->parameter_count != 2 || reducer->result_count != 1 || reducer->node_count != 3)
        return false;
    const Node *root = reducer->results[0];
    if (!node_has_trait(root, TRAIT_COMMUTATIVE) || root->operands[0] == root->operands[1] ||
        type_is_complex(root->shape.type))
        return false;
    *opcode = root->opcode;
    return true;
}

uint64_t monoid_identity(Opcode opcode, ElementType type) {
    const TypeInfo *info = &type_info[type];
    switch (opcode) {
    case OP_MULTIPLY:
        return bits_from_double(type, 1);
    case OP_AND:
        return type == TYPE_PRED ? 1 : UINT64_MAX >> (64 - info->bits);
    case OP_MAXIMUM:
    case OP_MINIMUM:
        if (type == TYPE_PRED)
            return opcode == OP_MINIMUM;
        if (type_is_float(type) && info->specials != SPECIALS_IEEE) { // No infinity: the extreme number.
            int magnitude_bits = info->exponent_bits + info->mantissa_bits;
            uint64_t sign = (uint64_t)1 << magnitude_bits;
            uint64_t largest = sign - 1 - (info->specials == SPECIALS_NAN_ALL_ONES);
            return opcode == OP_MINIMUM ? largest : magnitude_bits == info->bits ? 0 : sign | largest;
        }
        return bits_from_double(type, opcode == OP_MINIMUM ? INFINITY : -INFINITY);
    default:
        return bits_from_double(type, -0.0); // Adding +0 would turn a sum of -0 into +0.
    }
}

FactorFormat node_rounds_factors(const Node *node) {
    ElementType left = type_real_part(node->operands[0]->shape.type),
                right = type_real_part(node->operands[1]->shape.type);
    bool sums_in_f32 = type_for_arithmetic(type_real_part(node->shape.type)) == TYPE_F32 &&
                       left != TYPE_F64 && right != TYPE_F64;
    // Any other factor must lose nothing.
    ElementType other = left == TYPE_F32 ? right : left;
    bool rounds =
        (left == TYPE_F32 || right == TYPE_F32) && (other == TYPE_F32 || type_holds(TYPE_BF16, other));
    return sums_in_f32 && rounds ? node_factor_format(node) : FACTORS_EXACT;
}
