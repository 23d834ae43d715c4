// A concatenate's kernel has a loop for each operand, and LLVM's time grows faster than a function's size.
// So a very wide one is built from stored parts.
#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

enum { MOST_OPERANDS = 128, OPERANDS_IN_PART = 64 };

static Node *split(Builder *builder, const Node *node) {
    if (node->opcode != OP_CONCATENATE || node->operand_count <= MOST_OPERANDS)
        return NULL;
    int dimension = (int)attribute_value(node, DIMENSIONS), count = node->operand_count;
    Node **parts = COPY_ARRAY(builder->arena, Node *, node->operands, count);
    for (; count > MOST_OPERANDS; count = (int)ceiling_divide(count, OPERANDS_IN_PART))
        for (int first = 0; first < count; first += OPERANDS_IN_PART) {
            Node *part = build_concatenate(builder, (int)smaller(count - first, OPERANDS_IN_PART),
                                           parts + first, dimension);
            parts[first / OPERANDS_IN_PART] = build_unary(builder, OP_COPY, part);
        }
    return build_concatenate(builder, count, parts, dimension);
}

bool split_concatenates(Module *module, const PassOptions *options, Error *error) {
    (void)options;
    return set_entry(module, rewrite_graph(module, module->entry,
                                           (Rewrite){.rule = split, .skip_scalar_graphs = true}, error));
}
