// Chooses the order of the arrays between dots, so that a CPU has no transpose to do.
//
// A backward walk gathers what readers do along each dimension, and a forward one carries new orders to them.
// A dot swaps its operands if its readers all transpose its rows to the end, or if they normalise along the
// rows and then sum over them in another dot. On such a way from dot to dot nothing else is transposed
// either, so that one tile axis runs through it all.
#include "passes/layout.h"
#include "passes/passes.h"

// Sets of a value's dimensions.
typedef struct {
    uint64_t last; // That some reader needs contiguous.
    uint64_t normalised, contracted;
    bool feeds_dot;
} Demands;

static uint64_t set_of(Integers dimensions) {
    uint64_t set = 0;
    for (int at = 0; at < dimensions.count; at++)
        set |= (uint64_t)1 << dimensions.values[at];
    return set;
}

static uint64_t own_last(const Node *node) {
    int last = node->shape.rank - 1;
    while (last >= 0 && node->shape.sizes[last] == 1)
        last--;
    return last < 0 ? 0 : (uint64_t)1 << last;
}

// The operand's dimensions for these of a transpose, a reshape or an elementwise op.
static uint64_t in_operand(const Node *node, uint64_t set) {
    if (node_is_elementwise(node))
        return set;
    uint64_t moved = 0;
    for (int at = 0; at < node->shape.rank; at++) {
        int64_t source = node->opcode == OP_TRANSPOSE
                             ? node->attributes[DIMENSIONS].values[at]
                             : find_same_dimension(node->operands[0]->shape, node->shape, at);
        moved |= source < 0 ? 0 : (set >> at & 1) << source;
    }
    return moved;
}

static void pass_demands(const Node *node, Demands own, int operand, Demands *demands) {
    demands->feeds_dot |= node->opcode == OP_DOT || (own.feeds_dot && passes_order_on(node));
    if (node->opcode == OP_DOT) {
        demands->contracted |= set_of(node->attributes[DOT_LEFT_CONTRACTING + operand]);
    } else if (node->opcode == OP_REDUCE && own.feeds_dot) {
        demands->normalised |= set_of(node->attributes[DIMENSIONS]);
    } else if (node->opcode == OP_TRANSPOSE || node->opcode == OP_RESHAPE || node_is_elementwise(node)) {
        demands->normalised |= in_operand(node, own.normalised);
        demands->contracted |= in_operand(node, own.contracted);
    }
    if (node->opcode != OP_DOT)
        demands->last |=
            node->opcode == OP_TRANSPOSE ? in_operand(node, own.last) : own_last(node->operands[operand]);
}

static Demands *find_demands(Arena *arena, const Graph *graph) {
    Demands *demands = NEW_ARRAY(arena, Demands, graph->node_count);
    for (int at = 0; at < graph->result_count; at++)
        demands[graph->results[at]->id].last = own_last(graph->results[at]);
    for (int at = graph->node_count - 1; at >= 0; at--)
        for (int operand = 0; operand < graph->nodes[at]->operand_count; operand++)
            pass_demands(graph->nodes[at], demands[at], operand,
                         &demands[graph->nodes[at]->operands[operand]->id]);
    return demands;
}

static int first_column(const Node *dot) {
    return dot->operands[0]->shape.rank - dot->attributes[DOT_LEFT_CONTRACTING].count;
}

static bool wants_rows_last(const Node *node, Demands demands) {
    if (node->opcode != OP_DOT)
        return false;
    uint64_t columns = ~(uint64_t)0 << first_column(node);
    uint64_t rows = ~columns & ~(uint64_t)0 << node->attributes[DOT_LEFT_BATCH].count;
    if (demands.normalised & demands.contracted & rows)
        return !((demands.normalised | demands.contracted) & columns);
    return demands.last & rows && !(demands.last & ~rows);
}

static bool is_reordered(const Node *node, Demands demands) {
    return wants_rows_last(node, demands) ||
           (node->opcode == OP_TRANSPOSE && demands.normalised & demands.contracted);
}

// Takes the operands as they lie. The result has their free dimensions in those orders.
static Laid lay_dot(Builder *builder, const Node *node, const Laid *operands, bool swaps) {
    IntegerBuffer order = consecutive(0, node->attributes[DOT_LEFT_BATCH].count), lists[4];
    Integers attributes[DOT_ATTRIBUTES] = {[DOT_FACTORS] = node->attributes[DOT_FACTORS]};
    Node *sides[2];
    for (int side = 0; side < 2; side++) {
        int old = side ^ swaps;
        IntegerBuffer own = order_of(operands[old]), free = {0};
        uint64_t paired = 0;
        for (int list = DOT_LEFT_BATCH; list <= DOT_LEFT_CONTRACTING; list += 2) {
            lists[list + side] = places_in(integers_of(&own), node->attributes[list + old]);
            attributes[list + side] = integers_of(&lists[list + side]);
            paired |= set_of(node->attributes[list + old]);
        }
        for (int at = 0; at < own.count; at++)
            if (!(paired >> at & 1))
                append(&free, at);
        for (int at = 0; at < own.count; at++)
            if (!(paired >> own.values[at] & 1))
                append(&order, (old ? first_column(node) : attributes[side].count) +
                                   integers_find(integers_of(&free), own.values[at]));
        sides[side] = operands[old].node;
    }
    IntegerBuffer sizes = picked_from(shape_sizes(node->shape), integers_of(&order));
    Node dot = *node;
    dot.shape = shape_of(node->shape.type, integers_of(&sizes));
    dot.operands = sides;
    dot.attributes = attributes;
    return lay(builder, build_node(builder, &dot), integers_of(&order));
}

static const Graph *orient_graph(const Builder *outer, const Graph *graph);

static Laid orient_node(Builder *builder, const Node *node, const Laid *operands, Demands demands) {
    if (node->opcode == OP_DOT)
        return lay_dot(builder, node, operands, wants_rows_last(node, demands));
    // Another array is transposed to suit only on the way from one dot to the next.
    bool has_order = is_reordered(node, demands);
    for (int at = 0; at < node->operand_count; at++)
        has_order |= operands[at].order.count > 0;
    Laid value = has_order && !node->results
                     ? build_in_operand_order(builder, node, operands, demands.feeds_dot)
                     : (Laid){0};
    if (value.node)
        return value;
    Node plain = in_program_order(builder, node, operands);
    return (Laid){.node = node_has_trait(node, TRAIT_CONTROL)
                              ? build_with_graphs(builder, &plain, orient_graph)
                              : build_node(builder, &plain)};
}

static const Graph *rebuild_oriented(const Builder *outer, const Graph *graph, const Demands *demands) {
    Builder builder = builder_nested(outer);
    Laid *values = NEW_ARRAY(builder.arena, Laid, graph->node_count);
    Node **parameters = build_parameters_like(&builder, graph);
    LIST(Laid) operands = {0};
    for (int at = 0; at < graph->node_count && !builder.error->failed; at++) {
        const Node *node = graph->nodes[at];
        if (position_is_known(node->position))
            builder.position = node->position;
        operands.count = 0;
        for (int operand = 0; operand < node->operand_count; operand++)
            PUSH(builder.arena, &operands, values[node->operands[operand]->id]);
        values[at] = at < graph->parameter_count ? (Laid){.node = parameters[at]}
                                                 : orient_node(&builder, node, operands.items, demands[at]);
        values[at].is_repeated = is_repeated(node, operands.items);
    }
    if (builder.error->failed)
        return NULL;
    Node **results = NEW_ARRAY(builder.arena, Node *, graph->result_count);
    for (int at = 0; at < graph->result_count; at++)
        results[at] = in_order(&builder, values[graph->results[at]->id], (Integers){0});
    return builder_finish(&builder, graph->result_count, results);
}

static const Graph *orient_graph(const Builder *outer, const Graph *graph) {
    const Graph *oriented = pair_map_get(outer->state, graph, NULL);
    if (oriented)
        return oriented;
    const Demands *demands = find_demands(outer->arena, graph);
    bool changes = false;
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        changes |= is_reordered(node, demands[at]);
        for (int used = 0; node_has_trait(node, TRAIT_CONTROL) && used < node->graph_count; used++)
            changes |= orient_graph(outer, node->graphs[used]) != node->graphs[used];
    }
    oriented = outer->error->failed ? NULL : changes ? rebuild_oriented(outer, graph, demands) : graph;
    pair_map_set(outer->arena, outer->state, graph, NULL, (void *)oriented);
    return oriented;
}

bool orient_dots(Module *module, const PassOptions *options, Error *error) {
    Builder root = builder_open(module, error);
    root.state = &(PairMap){0}; // Each graph as it was rebuilt.
    return options->target->multiprocessors || set_entry(module, orient_graph(&root, module->entry));
}
