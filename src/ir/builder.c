// Interning of nodes and graphs, and the rewrite engine.
#include "ir/builder.h"

#include "base/integer.h"

#include <string.h>

// Enough of a constant to tell it from others, without reading gigabytes in every pass.
enum { HASHED_CONSTANT_BYTES = 4096 };

Builder builder_open(Module *module, Error *error) {
    return (Builder){.module = module, .arena = &module->arena, .error = error};
}

static uint64_t hash_integers(uint64_t hash, Integers list) {
    return hash_bytes(hash, list.values, (size_t)list.count * sizeof(int64_t));
}

// Operands count by id, so that the same function serves for nodes of different graphs.
static uint64_t hash_node(const Node *node) {
    uint64_t hash = hash_word(node->opcode, node->results ? TYPE_COUNT : node->shape.type);
    if (!node->results)
        hash = hash_integers(hash, shape_sizes(node->shape));
    for (int at = 0; at < node->operand_count; at++)
        hash = hash_word(hash, (uint64_t)node->operands[at]->id);
    for (int at = 0; at < node->graph_count; at++)
        hash = hash_word(hash, (uint64_t)node->graphs[at]->id);
    for (int at = 0; at < op_info[node->opcode].attribute_count; at++)
        hash = hash_integers(hash, node->attributes[at]);
    if (node->opcode == OP_CONSTANT)
        hash = hash_bytes(hash, node->data, (size_t)smaller(shape_bytes(node->shape), HASHED_CONSTANT_BYTES));
    return hash;
}

static bool nodes_match(const void *entry, const void *key) {
    const Node *left = entry, *right = key;
    if (left->opcode != right->opcode || left->operand_count != right->operand_count ||
        left->graph_count != right->graph_count || node_result_count(left) != node_result_count(right))
        return false;
    for (int at = 0; at < node_result_count(left); at++)
        if (!shapes_equal(node_result_shape(left, at), node_result_shape(right, at)))
            return false;
    for (int at = 0; at < left->operand_count; at++)
        if (left->operands[at]->id != right->operands[at]->id)
            return false;
    for (int at = 0; at < left->graph_count; at++)
        if (left->graphs[at] != right->graphs[at])
            return false;
    for (int at = 0; at < op_info[left->opcode].attribute_count; at++)
        if (!integers_equal(left->attributes[at], right->attributes[at]))
            return false;
    return left->opcode != OP_CONSTANT || left->data == right->data || !shape_bytes(left->shape) ||
           memcmp(left->data, right->data, (size_t)shape_bytes(left->shape)) == 0;
}

static Shape copy_shape(Arena *arena, Shape shape) {
    return shape_of(shape.type, integers_copy(arena, shape_sizes(shape)));
}

static Node *add_node(Builder *builder, const Node *prototype) {
    Arena *arena = builder->arena;
    Node *node = COPY_ARRAY(arena, Node, prototype, 1);
    node->id = builder->nodes.count;
    node->position = builder->position;
    node->operands = COPY_ARRAY(arena, Node *, prototype->operands, prototype->operand_count);
    node->graphs = COPY_ARRAY(arena, const Graph *, prototype->graphs, prototype->graph_count);
    if (prototype->results) {
        Shape *results = NEW_ARRAY(arena, Shape, prototype->result_count);
        for (int at = 0; at < prototype->result_count; at++)
            results[at] = copy_shape(arena, prototype->results[at]);
        node->results = results;
        node->shape = (Shape){0};
    } else {
        node->shape = copy_shape(arena, prototype->shape);
    }
    Integers *attributes = NEW_ARRAY(arena, Integers, op_info[node->opcode].attribute_count);
    for (int at = 0; at < op_info[node->opcode].attribute_count; at++)
        attributes[at] = integers_copy(arena, prototype->attributes[at]);
    node->attributes = attributes;
    PUSH(arena, &builder->nodes, node);
    arena_has_room(arena, builder->error);
    return node;
}

Node *build_node(Builder *builder, const Node *prototype) {
    Node node = *prototype;
    if (node.results && node.result_count == 1) {
        node.shape = node.results[0];
        node.results = NULL;
    }
    if (node.opcode == OP_RESULT && node.operands[0]->opcode == OP_TUPLE)
        return node.operands[0]->operands[attribute_value(&node, RESULT_NUMBER)];
    uint64_t hash = hash_node(&node);
    bool is_shared = !node_has_effects(&node);
    Node *made = is_shared ? table_find(&builder->interned, hash, nodes_match, &node) : NULL;
    if (!made && builder->simplify && !builder->error->failed && node.opcode != OP_TUPLE)
        made = builder->simplify(builder, &node);
    if (!made) {
        made = add_node(builder, &node);
        if (is_shared)
            table_insert(builder->arena, &builder->interned, hash, made);
    }
    return made;
}

Node *build_parameter(Builder *builder, Shape shape) {
    Node *node = add_node(
        builder,
        &(Node){.opcode = OP_PARAMETER, .shape = shape, .attributes = &INTEGERS(builder->parameters.count)});
    PUSH(builder->arena, &builder->parameters, node);
    return node;
}

Node *build_result(Builder *builder, Node *node, int result) {
    if (!node->results)
        return node;
    return build_node(builder, &(Node){.opcode = OP_RESULT,
                                       .shape = node->results[result],
                                       .operand_count = 1,
                                       .operands = &node,
                                       .attributes = &INTEGERS(result)});
}

Node *build_tuple(Builder *builder, int count, Node *const *values) {
    if (count == 1)
        return values[0];
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, count);
    for (int at = 0; at < count; at++)
        shapes[at] = values[at]->shape;
    return build_node(builder, &(Node){.opcode = OP_TUPLE,
                                       .results = shapes,
                                       .result_count = count,
                                       .operand_count = count,
                                       .operands = values});
}

static bool graphs_match(const void *entry, const void *key) {
    const Graph *left = entry, *right = key;
    if (left->node_count != right->node_count || left->result_count != right->result_count)
        return false;
    for (int at = 0; at < left->result_count; at++)
        if (left->results[at]->id != right->results[at]->id)
            return false;
    for (int at = 0; at < left->node_count; at++)
        if (!nodes_match(left->nodes[at], right->nodes[at]))
            return false;
    return true;
}

const Graph *builder_finish(Builder *builder, int result_count, Node *const *results) {
    if (builder->error->failed)
        return NULL;
    Arena *arena = builder->arena;
    bool *live = NEW_ARRAY(arena, bool, builder->nodes.count);
    for (int at = 0; at < result_count; at++)
        live[results[at]->id] = true;
    bool has_effects = false;
    for (int at = builder->nodes.count - 1; at >= 0; at--) {
        const Node *node = builder->nodes.items[at];
        if (node_has_effects(node))
            live[at] = has_effects = true;
        for (int operand = 0; live[at] && operand < node->operand_count; operand++)
            live[node->operands[operand]->id] = true;
    }

    Node **nodes = NEW_ARRAY(arena, Node *, builder->nodes.count);
    Graph graph = {.id = (int)builder->module->graphs.count,
                   .parameter_count = builder->parameters.count,
                   .result_count = result_count,
                   .nodes = nodes,
                   .results = COPY_ARRAY(arena, Node *, results, result_count),
                   .has_effects = has_effects};
    FOR_EACH (parameter, builder->parameters)
        nodes[graph.node_count++] = *parameter;
    FOR_EACH (node, builder->nodes)
        if (live[(*node)->id] && (*node)->opcode != OP_PARAMETER)
            nodes[graph.node_count++] = *node;
    uint64_t hash = 0;
    for (int at = 0; at < graph.node_count; at++) {
        nodes[at]->id = at;
        hash = hash_word(hash, hash_node(nodes[at]));
    }
    for (int at = 0; at < result_count; at++)
        hash = hash_word(hash, (uint64_t)results[at]->id);

    Graph *known = table_find(&builder->module->graphs, hash, graphs_match, &graph);
    if (!known) {
        known = COPY_ARRAY(arena, Graph, &graph, 1);
        table_insert(arena, &builder->module->graphs, hash, known);
    }
    return known;
}

typedef struct {
    Module *module;
    Error *error;
    Rewrite rewrite;
    PairMap done; // By old graph, and whether the rules applied.
} Rewriter;

static const Graph *rebuild_graph(Rewriter *rewriter, const Graph *graph, bool apply_rules);

// Without a rewriter, the graphs that nodes use are kept. Returns the values of the results.
static Node **copy_nodes(Builder *builder, const Graph *graph, Node *const *arguments, Rewriter *rewriter,
                         bool apply_rules) {
    Node **values = NEW_ARRAY(builder->arena, Node *, graph->node_count);
    LIST(Node *) operands = {0};
    for (int at = 0; at < graph->parameter_count; at++)
        values[at] = arguments[at];
    for (int at = graph->parameter_count; at < graph->node_count && !builder->error->failed; at++) {
        Node node = *graph->nodes[at];
        operands.count = 0;
        for (int operand = 0; operand < node.operand_count; operand++)
            PUSH(builder->arena, &operands, values[node.operands[operand]->id]);
        node.operands = operands.items;
        if (rewriter) {
            bool skip = rewriter->rewrite.skip_scalar_graphs && !node_has_trait(&node, TRAIT_CONTROL);
            const Graph **graphs = NEW_ARRAY(builder->arena, const Graph *, node.graph_count);
            for (int used = 0; used < node.graph_count; used++)
                graphs[used] = rebuild_graph(rewriter, node.graphs[used], apply_rules && !skip);
            node.graphs = graphs;
        }
        if (builder->error->failed)
            break;
        if (position_is_known(node.position))
            builder->position = node.position;
        // A result of a tuple is a value that the rule has already seen.
        bool is_new = node.opcode != OP_RESULT || node.operands[0]->opcode != OP_TUPLE;
        if (rewriter && apply_rules && is_new && rewriter->rewrite.rule)
            values[at] = rewriter->rewrite.rule(builder, &node);
        if (!values[at])
            values[at] = build_node(builder, &node);
    }
    Node **results = NEW_ARRAY(builder->arena, Node *, graph->result_count);
    for (int at = 0; at < graph->result_count; at++) {
        results[at] = values[graph->results[at]->id];
        if (!results[at]) // After a failure, callers still get a node of the right shape.
            results[at] = add_node(builder, &(Node){.opcode = OP_TUPLE, .shape = graph->results[at]->shape});
    }
    return results;
}

Node *build_inline(Builder *builder, const Graph *graph, Node *const *arguments) {
    Position position = builder->position;
    Node **results = copy_nodes(builder, graph, arguments, NULL, false);
    builder->position = position;
    return build_tuple(builder, graph->result_count, results);
}

static const Graph *rebuild_graph(Rewriter *rewriter, const Graph *graph, bool apply_rules) {
    const void *variant = apply_rules ? graph : NULL;
    const Graph *rebuilt = pair_map_get(&rewriter->done, graph, variant);
    if (rebuilt || rewriter->error->failed)
        return rebuilt;
    Builder builder = builder_open(rewriter->module, rewriter->error);
    builder.simplify = apply_rules ? rewriter->rewrite.simplify : NULL;
    builder.state = rewriter->rewrite.state;
    builder.source = graph;
    for (int at = 0; at < graph->parameter_count; at++) {
        builder.position = graph->nodes[at]->position;
        build_parameter(&builder, graph->nodes[at]->shape);
    }
    Node **results = copy_nodes(&builder, graph, builder.parameters.items, rewriter, apply_rules);
    rebuilt = builder_finish(&builder, graph->result_count, results);
    pair_map_set(builder.arena, &rewriter->done, graph, variant, (void *)rebuilt);
    return rebuilt;
}

const Graph *rewrite_graph(Module *module, const Graph *graph, Rewrite rewrite, Error *error) {
    return rebuild_graph(&(Rewriter){.module = module, .error = error, .rewrite = rewrite}, graph, true);
}
