// Constant folding, through the reference evaluator.
//
// Only small results of exactly rounded ops are folded, so a value has the same bits whether it was
// computed now or at run time.
#include "passes/simplify.h"

#include "base/integer.h"
#include "reference/reference.h"

enum {
    MAX_FOLDED_ELEMENTS = 1024,
    // A result may be larger than the literals that it is made from only up to this size.
    MAX_GROWN_ELEMENTS = 64,
    MAX_FOLDED_OPERANDS = 64,
    MAX_PATTERN_DEPTH = 3,
};

static bool is_exact(const Node *node) {
    Opcode monoid;
    if (node->opcode == OP_REDUCE || node->opcode == OP_SCAN)
        return graph_monoid(node->graphs[0], &monoid) &&
               (!type_is_float(node->shape.type) || monoid == OP_MAXIMUM || monoid == OP_MINIMUM);
    if (node->opcode == OP_ARGSORT)
        return node->graph_count == 0;
    return node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_MOVEMENT) && !node_has_trait(node, TRAIT_MATH) &&
           node->opcode != OP_COPY;
}

// The constant or iota that the value only repeats or reshapes, or NULL.
static const Node *find_origin(const Node *node) {
    for (int depth = 0; depth < MAX_PATTERN_DEPTH; depth++, node = node->operands[0]) {
        if (node->opcode == OP_CONSTANT || node->opcode == OP_IOTA)
            return node;
        if (node->opcode != OP_BROADCAST && node->opcode != OP_RESHAPE)
            break;
    }
    return NULL;
}

// Every operand must have an origin. NULL on failure.
static const void *evaluate(Builder *builder, const Node *node) {
    if (node->opcode == OP_CONSTANT)
        return node->data;
    const void *operands[MAX_FOLDED_OPERANDS];
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = evaluate(builder, node->operands[at]);
    void *result = arena_allocate(builder->arena, (size_t)shape_bytes(node->shape));
    return !builder->error->failed && reference_run_node(node, operands, &result, builder->error) ? result
                                                                                                  : NULL;
}

Node *fold_constants(Builder *builder, const Node *node) {
    // Broadcasts and reshapes of constants cost nothing as they are.
    if (node->opcode == OP_BROADCAST || node->opcode == OP_RESHAPE ||
        node->operand_count > MAX_FOLDED_OPERANDS || !is_exact(node))
        return NULL;
    int64_t literal_elements = 0;
    for (int at = 0; at < node->operand_count; at++) {
        const Node *operand = node->operands[at], *origin = find_origin(operand);
        bool is_only_sampled =
            origin == operand && operand->opcode == OP_CONSTANT && node_has_trait(node, TRAIT_MOVEMENT);
        if (!origin || (!is_only_sampled && shape_elements(operand->shape) > MAX_FOLDED_ELEMENTS))
            return NULL;
        literal_elements +=
            origin->opcode == OP_CONSTANT ? smaller(shape_elements(origin->shape), MAX_FOLDED_ELEMENTS) : 0;
    }
    if (shape_elements(node->shape) >
        smaller(larger(literal_elements, MAX_GROWN_ELEMENTS), MAX_FOLDED_ELEMENTS))
        return NULL;
    const void *data = evaluate(builder, node);
    return data ? build_constant(builder, node->shape, data) : NULL;
}
