// Lifts a graph on scalars to arrays by giving each of its nodes the sizes of the arrays.
#include "passes/scalar_graph.h"

Node *build_branch_selects(Builder *builder, const Node *conditional, Node **const *branch_results) {
    Node *index = conditional->operands[0];
    int count = node_result_count(conditional), last = conditional->graph_count - 1;
    // An index out of range takes the last branch.
    Node **picked = COPY_ARRAY(builder->arena, Node *, branch_results[last], count);
    for (int branch = last - 1; branch >= 0; branch--) {
        Node *taken = index;
        if (index->shape.type != TYPE_PRED)
            taken = build_compare(builder, DIRECTION_EQ, index, build_splat(builder, index->shape, branch));
        for (int at = 0; at < count; at++) {
            Node *mask =
                taken->shape.rank ? taken : build_filled(builder, taken, shape_sizes(picked[at]->shape));
            picked[at] = build_ternary(builder, OP_SELECT, mask, branch_results[branch][at], picked[at]);
        }
    }
    return build_tuple(builder, count, picked);
}

static Node *lift_conditional(Builder *builder, const Node *node, Integers sizes) {
    Node ***results = NEW_ARRAY(builder->arena, Node **, node->graph_count);
    Node *const *arguments = node->operands + 1;
    for (int branch = 0; branch < node->graph_count; branch++) {
        results[branch] = lift_results(builder, node->graphs[branch], arguments, sizes);
        if (!results[branch])
            return NULL;
        arguments += node->graphs[branch]->parameter_count;
    }
    return build_branch_selects(builder, node, results);
}

// NULL if the op cannot be lifted.
static Node *lift_node(Builder *builder, const Node *node, Integers sizes) {
    for (int at = 0; at < node_result_count(node); at++)
        if (shape_elements(node_result_shape(node, at)) != 1)
            return NULL;
    switch (node->opcode) {
    case OP_CONSTANT:
        return build_filled(builder, build_constant(builder, (Shape){.type = node->shape.type}, node->data),
                            sizes);
    case OP_IOTA:
        return build_splat(builder, shape_of(node->shape.type, sizes), 0);
    case OP_RESULT:
        return build_result(builder, node->operands[0], (int)attribute_value(node, RESULT_NUMBER));
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_REVERSE:
    case OP_SLICE:
    case OP_DYNAMIC_SLICE:
    case OP_CONCATENATE:
    case OP_COPY:
        return node->operands[0];
    case OP_DYNAMIC_UPDATE_SLICE:
        return node->operands[1];
    case OP_CONDITIONAL:
        return lift_conditional(builder, node, sizes);
    case OP_CALL:
    case OP_FUSION:
    case OP_MAP: {
        Node **results = lift_results(builder, node->graphs[0], node->operands, sizes);
        return results ? build_tuple(builder, node_result_count(node), results) : NULL;
    }
    default:
        return node_is_elementwise(node) ? build_elementwise_like(builder, node, node->operands) : NULL;
    }
}

Node **lift_nodes(Builder *builder, const Graph *graph, Node *const *arguments, Integers sizes) {
    Node **values = bind_arguments(builder, graph, arguments);
    Position position = builder->position;
    NodeList operands = {0};
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        Node node = node_on_values(builder, graph->nodes[at], values, &operands);
        values[at] = lift_node(builder, &node, sizes);
        if (!values[at])
            fail_at(builder->error, builder->position,
                    "a reducer, comparator or mapped computation may only do elementwise work on scalars, "
                    "which this %s is not",
                    op_info[node.opcode].hlo_name);
        if (builder->error->failed)
            return NULL;
    }
    builder->position = position;
    return values;
}

Node **lift_results(Builder *builder, const Graph *graph, Node *const *arguments, Integers sizes) {
    Node **values = lift_nodes(builder, graph, arguments, sizes);
    return values ? results_among(builder, graph, values) : NULL;
}
