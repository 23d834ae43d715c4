#include "kernel/element.h"

#include "ir/builder.h"
#include "math/expand.h"

static ElementType last_operand_type(const Node *node) {
    return node->operands[node->operand_count - 1]->shape.type;
}

static bool element_matches(const void *entry, const void *key) {
    const Node *left = ((const Element *)entry)->example, *right = key;
    if (left->opcode != right->opcode || left->shape.type != right->shape.type ||
        last_operand_type(left) != last_operand_type(right))
        return false;
    for (int at = 0; at < op_info[left->opcode].attribute_count; at++)
        if (!integers_equal(left->attributes[at], right->attributes[at]))
            return false;
    return true;
}

static double core_work(const Node *node) {
    bool is_float = type_is_float(node->shape.type);
    uint64_t bits;
    switch (node->opcode) {
    case OP_BITCAST_CONVERT:
        return 0;
    case OP_DIVIDE:
    case OP_REMAINDER:
        if (is_float)
            return node->opcode == OP_DIVIDE ? 8 : 80;
        return node_is_splat(node->operands[1], &bits) ? 6 : 100;
    case OP_SQRT:
        return 10;
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return is_float ? 2 : 1;
    case OP_CONVERT:
        return node->shape.type == TYPE_BF16 ? 4 : 1;
    default:
        return 1;
    }
}

// A node belongs to a rare select if every path from it to the result enters by that select's rare operand.
static const Node **find_rare_owners(Arena *arena, const Graph *graph) {
    const Node **owners = NEW_ARRAY(arena, const Node *, graph->node_count);
    bool *seen = NEW_ARRAY(arena, bool, graph->node_count);
    for (int at = graph->node_count - 1; at >= graph->parameter_count; at--) {
        const Node *node = graph->nodes[at];
        for (int operand = 0; operand < node->operand_count; operand++) {
            int id = node->operands[operand]->id;
            const Node *owner = !owners[at] && operand == 1 && is_rare_select(node) ? node : owners[at];
            owners[id] = !seen[id] || owners[id] == owner ? owner : NULL;
            seen[id] = true;
        }
    }
    return owners;
}

static void expand(Elements *elements, Element *element) {
    Builder builder = builder_open(elements->module, elements->error);
    Node scalar = *element->example, *parameters[3];
    for (int at = 0; at < scalar.operand_count; at++)
        parameters[at] = build_parameter(&builder, (Shape){.type = scalar.operands[at]->shape.type});
    scalar.shape = (Shape){.type = scalar.shape.type};
    scalar.operands = parameters;
    Node *root = expand_to_core_ops(&builder, &scalar);
    const Graph *graph = element->graph = builder_finish(&builder, 1, &root);
    if (!graph)
        return;
    element->rare_owner = find_rare_owners(builder.arena, graph);
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        // Widening a narrow float mostly cancels against the rounding before it.
        if (node->opcode == OP_CONSTANT ||
            (node->opcode == OP_CONVERT && node->operands[0]->opcode == OP_PARAMETER))
            continue;
        element->size++;
        element->work += element->rare_owner[at] ? 0 : core_work(node);
    }
}

const Element *element_of(Elements *elements, const Node *elementwise) {
    uint64_t hash =
        hash_word(elementwise->opcode, elementwise->shape.type * TYPE_COUNT + last_operand_type(elementwise));
    Element *element = table_find(&elements->known, hash, element_matches, elementwise);
    if (element)
        return element;
    element = NEW(&elements->module->arena, Element);
    element->example = elementwise;
    if (!is_core_op(elementwise))
        expand(elements, element);
    table_insert(&elements->module->arena, &elements->known, hash, element);
    return element;
}

Effort scalar_graph_effort(Elements *elements, const Graph *graph) {
    Effort total = {0};
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        Effort effort = node_effort(elements, graph->nodes[at]);
        total.work += effort.work;
        total.size += effort.size;
    }
    return total;
}

Effort node_effort(Elements *elements, const Node *node) {
    if (node_is_product(node) && node->opcode != OP_MULTIPLY) // Lowering makes these only if they are native.
        return (Effort){1, 1};
    if (node_is_elementwise(node)) {
        const Element *element = element_of(elements, node);
        return element->graph ? (Effort){element->work, element->size} : (Effort){core_work(node), 1};
    }
    switch (node->opcode) {
    case OP_IOTA:
        return (Effort){1, 2};
    case OP_PAD:
    case OP_DYNAMIC_UPDATE_SLICE:
    case OP_CONCATENATE:
        return (Effort){3, 3};
    case OP_GATHER:
    case OP_DYNAMIC_SLICE:
        return (Effort){2, 3};
    default:
        return (Effort){0};
    }
}
