// Simplification: the engine that applies the rules.
//
// Every node goes through the rules as it is built, and so does every node that a rule builds, so one walk
// reaches a fixed point. The walk goes from the entry down: a loop or branch is simplified once, with what
// is known of its arguments. A backward step then drops the values that control flow carries in vain.
#include "passes/simplify.h"

#include "base/integer.h"
#include "passes/passes.h"

// Rules that follow a chain of operands stop here, which bounds the stack and keeps the time linear.
enum { MAX_RULE_DEPTH = 24, FUEL_PER_NODE = 400 };

static bool touches_complex(const Node *node) {
    bool found = !node->results && type_is_complex(node->shape.type);
    for (int at = 0; at < node->operand_count; at++)
        found |= type_is_complex(node->operands[at]->shape.type);
    return found;
}

static Node *apply_rules(Builder *builder, const Node *node) {
    const Simplifier *simplifier = builder->state;
    const Rule *const lists[] = {movement_rules[node->opcode], slice_rules[node->opcode],
                                 indexing_rules[node->opcode], algebra_rules[node->opcode]};
    Node *simpler = node_is_elementwise(node) ? move_before_broadcasts(builder, node) : NULL;
    if (!simpler && simplifier->fold_constants)
        simpler = fold_constants(builder, node);
    for (size_t list = 0; list < sizeof lists / sizeof *lists; list++)
        for (int at = 0; !simpler && at < MAX_RULES && lists[list][at]; at++)
            simpler = lists[list][at](builder, node);
    return simpler;
}

static Node *simplify_node(Builder *builder, const Node *node) {
    Simplifier *simplifier = builder->state;
    Node *simpler = remove_empty_arrays(builder, node);
    if (simpler)
        return simpler;
    // No rule builds these two, so they start at depth 0 and leave each node of their graphs its own fuel.
    if (node->opcode == OP_WHILE)
        return simplify_while(builder, node);
    if (node->opcode == OP_CONDITIONAL)
        return simplify_conditional(builder, node);
    if (simplifier->depth == 0)
        simplifier->fuel = FUEL_PER_NODE;
    if (simplifier->depth < MAX_RULE_DEPTH && simplifier->fuel > 0 && !touches_complex(node)) {
        simplifier->fuel--;
        simplifier->depth++;
        simpler = apply_rules(builder, node);
        simplifier->depth--;
    }
    return !simpler && node->graph_count ? build_with_graphs(builder, node, simplify_graph) : simpler;
}

// A sum of products of broadcasts is a contraction, which the back ends need to find in that form.
static bool is_product_of_broadcasts(const Node *node) {
    return node_is_product(node) && node->operands[0]->opcode == OP_BROADCAST &&
           node->operands[1]->opcode == OP_BROADCAST;
}

// What the users of a node say about it, which no rule can see.
typedef struct {
    bool is_reduced;
    int64_t columns_read; // Of an argsort.
} Demand;

static Demand *find_demands(Arena *arena, const Graph *graph) {
    Demand *demands = NEW_ARRAY(arena, Demand, graph->node_count);
    for (int at = 0; at < graph->result_count; at++)
        demands[graph->results[at]->id].columns_read = INT64_MAX;
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        for (int operand = 0; operand < node->operand_count; operand++) {
            Demand *demand = &demands[node->operands[operand]->id];
            bool cuts_columns = node->opcode == OP_SLICE && node->shape.rank == 2;
            demand->is_reduced |= node->opcode == OP_REDUCE;
            demand->columns_read = larger(
                demand->columns_read, cuts_columns ? node->attributes[SLICE_LIMITS].values[1] : INT64_MAX);
        }
    }
    return demands;
}

// Top-k spelled as a sort and a slice. The padding keeps the shape, and the slices cut it off again.
static Node *build_partial_argsort(Builder *builder, const Node *node, int64_t columns) {
    Node partial = *node;
    partial.shape = shape_of(TYPE_S32, INTEGERS(node->shape.sizes[0], columns));
    Node *order = build_node(builder, &partial);
    return build_pad(builder, order, build_splat(builder, (Shape){.type = TYPE_S32}, 0), INTEGERS(0, 0),
                     INTEGERS(0, node->shape.sizes[1] - columns), INTEGERS(0, 0));
}

static Node *build_on_demand(Builder *builder, const Node *node, Demand demand) {
    if (demand.is_reduced && is_product_of_broadcasts(node))
        return build_unsimplified(builder, node);
    if (node->opcode == OP_ARGSORT && demand.columns_read < node->shape.sizes[1])
        return build_partial_argsort(builder, node, demand.columns_read);
    return build_node(builder, node);
}

bool build_nodes(Builder *builder, const Graph *graph, Node **values, const bool *wanted) {
    const Demand *demands = find_demands(builder->arena, graph);
    Position position = builder->position;
    NodeList operands = {0};
    for (int at = graph->parameter_count; at < graph->node_count && !builder->error->failed; at++) {
        if (values[at] || (wanted && !wanted[at]))
            continue;
        Node node = node_on_values(builder, graph->nodes[at], values, &operands);
        values[at] = build_on_demand(builder, &node, demands[at]);
    }
    builder->position = position;
    return !builder->error->failed;
}

Node **build_graph_results(Builder *builder, const Graph *graph, Node *const *arguments) {
    Node **values = bind_arguments(builder, graph, arguments);
    return build_nodes(builder, graph, values, NULL) ? results_among(builder, graph, values) : NULL;
}

const Graph *note_simplified(const Builder *builder, const Graph *graph) {
    pair_map_set(builder->arena, &((Simplifier *)builder->state)->simplified, graph, NULL, (void *)graph);
    return graph;
}

const Graph *simplify_graph(const Builder *outer, const Graph *graph) {
    Simplifier *simplifier = outer->state;
    const Graph *simplified = pair_map_get(&simplifier->simplified, graph, NULL);
    if (simplified)
        return simplified;
    Builder builder = builder_nested(outer);
    Node **results = build_graph_results(&builder, graph, build_parameters_like(&builder, graph));
    simplified = builder_finish(&builder, graph->result_count, results);
    pair_map_set(builder.arena, &simplifier->simplified, graph, NULL, (void *)simplified);
    return note_simplified(outer, simplified);
}

bool simplify(Module *module, const PassOptions *options, Error *error) {
    Simplifier simplifier = {.fold_constants = options->fold_constants};
    Builder root = builder_open(module, error);
    root.simplify = simplify_node;
    root.state = &simplifier;
    const Graph *simplified = simplify_graph(&root, module->entry);
    return simplified && set_entry(module, prune_control_flow(module, simplified, error));
}
