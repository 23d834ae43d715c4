// Fused multiply-adds are chosen here, on the graph, so that a value has the same bits in every kernel
// that computes it.
#include "passes/passes.h"
#include "passes/rebuild.h"

static bool is_private_product(const Node *node, const int *uses) {
    return node->opcode == OP_MULTIPLY && uses[node->id] == 1;
}

// `old` tells what is used once; `node` is the same on the new graph's operands.
static Node *contract(Builder *builder, const Node *old, const Node *node, const int *uses) {
    bool is_sum = node->opcode == OP_ADD || node->opcode == OP_SUBTRACT;
    if (!is_sum || (node->shape.type != TYPE_F32 && node->shape.type != TYPE_F64))
        return NULL;
    for (int side = 1; side >= 0; side--) {
        const Node *product = node->operands[side];
        if (!is_private_product(old->operands[side], uses))
            continue;
        Node *factor = product->operands[0], *addend = node->operands[!side];
        if (node->opcode == OP_SUBTRACT && side == 1)
            factor = build_unary(builder, OP_NEGATE, factor);
        else if (node->opcode == OP_SUBTRACT)
            addend = build_unary(builder, OP_NEGATE, addend);
        return build_ternary(builder, OP_FMA, factor, product->operands[1], addend);
    }
    return NULL;
}

static Node *contract_rule(Builder *builder, const Node *node) {
    return contract(builder, builder->source->nodes[node->id], node,
                    source_use_counts(builder, builder->state));
}

bool fuse_multiply_adds(Module *module, const PassOptions *options, Error *error) {
    (void)options;
    PairMap counted = {0};
    Rewrite rewrite = {.rule = contract_rule, .state = &counted, .skip_scalar_graphs = true};
    return set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
