// Rebuilds each graph with a fusion for every kernel.
//
// Inside a fusion, a stored value that is neither a result nor a reduction is marked by a copy. An update's
// bases are the first operands, even where one is also read as an ordinary input. Equal kernels end up with
// the very same graph, so they are compiled once.
#include "fusion/fusion.h"

#include "fusion/groups.h"
#include "ir/builder.h"

#include <stdlib.h>

typedef struct {
    Module *module;
    Scheduler scheduler;
    PairMap fused; // By old graph.
    Error *error;
} Fuser;

typedef struct {
    Fuser *fuser;
    Builder builder;
    Storage storage;
    Node **values;       // By old id: the node of the new graph.
    const Node ***parts; // By old id of a node with several results: its OP_RESULT nodes.
} Outer;

typedef struct {
    Outer *outer;
    Builder builder;
    PairMap values; // By old node.
    LIST(Node *) operands;
} Inner;

static const Graph *fuse_graph(Fuser *fuser, const Graph *graph);

static Node *outer_value(Outer *outer, const Node *value) {
    Node **known = &outer->values[value->id];
    if (*known)
        return *known;
    if (value->opcode == OP_RESULT)
        *known = build_result(&outer->builder, outer->values[value->operands[0]->id],
                              (int)attribute_value(value, RESULT_NUMBER));
    else if (value->opcode == OP_RESHAPE)
        *known =
            build_reshape(&outer->builder, outer_value(outer, value->operands[0]), shape_sizes(value->shape));
    else
        *known = build_constant(&outer->builder, value->shape, value->data);
    return *known;
}

static void copy_outside_node(Outer *outer, const Node *node) {
    Arena *arena = outer->builder.arena;
    Node copy = *node, **operands = NEW_ARRAY(arena, Node *, node->operand_count);
    const Graph **graphs = COPY_ARRAY(arena, const Graph *, node->graphs, node->graph_count);
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = outer_value(outer, node->operands[at]);
    for (int at = 0; at < node->graph_count && node_has_trait(node, TRAIT_CONTROL); at++)
        graphs[at] = fuse_graph(outer->fuser, node->graphs[at]);
    copy.operands = operands;
    copy.graphs = graphs;
    outer->builder.position = node->position;
    if (!outer->fuser->error->failed)
        outer->values[node->id] = build_node(&outer->builder, &copy);
}

static Node *add_operand(Inner *inner, const Node *value) {
    PUSH(inner->builder.arena, &inner->operands, outer_value(inner->outer, value));
    return build_parameter(&inner->builder, value->shape);
}

// An operand that no point of the kernel reads may hold anything. Each gets a parameter of its own, or two
// stages that differ only in such operands would become one node.
static Node *add_stand_in(Inner *inner, const Node *value) {
    Shape scalar = {.type = value->shape.type};
    PUSH(inner->builder.arena, &inner->operands, build_splat_bits(&inner->outer->builder, scalar, 0));
    Node *made = build_broadcast(&inner->builder, build_parameter(&inner->builder, scalar),
                                 shape_sizes(value->shape), (Integers){0});
    pair_map_set(inner->builder.arena, &inner->values, value, NULL, made);
    return made;
}

static Node *inner_value(Inner *inner, const Node *value) {
    Node *maker = pair_map_get(&inner->values, value_maker(value), NULL);
    if (maker)
        return value->opcode == OP_RESULT
                   ? build_result(&inner->builder, maker, (int)attribute_value(value, RESULT_NUMBER))
                   : maker;
    Node *input = pair_map_get(&inner->values, value, NULL);
    if (input)
        return input;
    uint64_t bits;
    if (!node_is_splat(value, &bits))
        return add_stand_in(inner, value);
    // A stage uses a splat, such as a constant start, without reading it.
    Node copy = *value, *source = value->operand_count ? inner_value(inner, value->operands[0]) : NULL;
    copy.operands = &source;
    return build_node(&inner->builder, &copy);
}

static int compare_ids(const void *left, const void *right) {
    return (*(const Node *const *)left)->id - (*(const Node *const *)right)->id;
}

static const Member *group_member(const Group *group, const Node *node) {
    FOR_EACH (member, group->members)
        if (member->stage->node == node)
            return member;
    return NULL;
}

static void copy_inner_node(Inner *inner, const Group *group, const Node *node) {
    const Member *member = group_member(group, node);
    int bases = member && member->stage->kind == STAGE_UPDATE ? node_result_count(node) : 0;
    Node copy = *node, **operands = NEW_ARRAY(inner->builder.arena, Node *, node->operand_count);
    inner->builder.position = node->position;
    for (int at = 0; at < node->operand_count; at++)
        operands[at] =
            at < bases ? inner->builder.parameters.items[at] : inner_value(inner, node->operands[at]);
    copy.operands = operands;
    Node *made = build_node(&inner->builder, &copy);
    if (member && !member->is_output && member->stage->kind == STAGE_MAP && node->opcode != OP_COPY)
        made = build_unary(&inner->builder, OP_COPY, made);
    pair_map_set(inner->builder.arena, &inner->values, node, NULL, made);
}

static void copy_stages(Inner *inner, const Group *group) {
    Arena *arena = inner->builder.arena;
    const Stage *first = group->members.items[0].stage;
    for (int at = 0; first->kind == STAGE_UPDATE && at < node_result_count(first->node); at++)
        add_operand(inner, first->node->operands[at]);
    LIST(const Node *) nodes = {0};
    FOR_EACH (member, group->members) {
        FOR_EACH (node, member->stage->computed)
            PUSH(arena, &nodes, *node);
        FOR_EACH (access, member->stage->reads)
            if (access->source && !group_member(group, value_maker(access->source)) &&
                !pair_map_get(&inner->values, access->source, NULL))
                pair_map_set(arena, &inner->values, access->source, NULL, add_operand(inner, access->source));
    }
    if (nodes.count > 1)
        qsort((void *)nodes.items, (size_t)nodes.count, sizeof *nodes.items, compare_ids);
    for (int at = 0; at < nodes.count; at++)
        if (!at || nodes.items[at] != nodes.items[at - 1])
            copy_inner_node(inner, group, nodes.items[at]);
}

static void build_fusion(Outer *outer, const Group *group) {
    Arena *arena = outer->builder.arena;
    Inner inner = {.outer = outer, .builder = builder_open(outer->fuser->module, outer->fuser->error)};
    copy_stages(&inner, group);
    LIST(Node *) results = {0};
    LIST(Shape) shapes = {0};
    LIST(const Node *) old_values = {0};
    FOR_EACH (member, group->members) {
        const Node *node = member->stage->node;
        for (int at = 0; member->is_output && at < node_result_count(node); at++) {
            const Node *old = node->results ? outer->parts[node->id][at] : node;
            if (!old && member->stage->kind != STAGE_UPDATE)
                continue;
            PUSH(arena, &results, build_result(&inner.builder, pair_map_get(&inner.values, node, NULL), at));
            PUSH(arena, &shapes, node_result_shape(node, at));
            PUSH(arena, &old_values, old);
        }
        outer->builder.position = node->position;
    }
    const Graph *graph = results.count ? builder_finish(&inner.builder, results.count, results.items) : NULL;
    if (!graph)
        return;
    Node *fusion = build_node(&outer->builder, &(Node){.opcode = OP_FUSION,
                                                       .results = shapes.items,
                                                       .result_count = shapes.count,
                                                       .operand_count = inner.operands.count,
                                                       .operands = inner.operands.items,
                                                       .graph_count = 1,
                                                       .graphs = &graph});
    for (int at = 0; at < old_values.count; at++)
        if (old_values.items[at])
            outer->values[old_values.items[at]->id] = build_result(&outer->builder, fusion, at);
}

static const Node ***find_parts(Arena *arena, const Graph *graph) {
    const Node ***parts = NEW_ARRAY(arena, const Node **, graph->node_count);
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (node->results)
            parts[at] = NEW_ARRAY(arena, const Node *, node->result_count);
        if (node->opcode == OP_RESULT)
            parts[node->operands[0]->id][attribute_value(node, RESULT_NUMBER)] = node;
    }
    return parts;
}

static const Graph *fuse_graph(Fuser *fuser, const Graph *graph) {
    const Graph *fused = pair_map_get(&fuser->fused, graph, NULL);
    if (fused || fuser->error->failed)
        return fused;
    Arena *arena = &fuser->module->arena;
    Outer outer = {.fuser = fuser,
                   .builder = builder_open(fuser->module, fuser->error),
                   .values = NEW_ARRAY(arena, Node *, graph->node_count),
                   .parts = find_parts(arena, graph)};
    Groups groups = {0};
    if (!choose_stored_values(&fuser->scheduler, graph, &outer.storage) ||
        !form_groups(&fuser->scheduler, graph, outer.storage, &groups))
        return NULL;
    for (int at = 0; at < graph->parameter_count; at++)
        outer.values[at] = build_parameter(&outer.builder, graph->nodes[at]->shape);
    FOR_EACH (group, groups) {
        if (!(*group)->outside)
            build_fusion(&outer, *group);
        else if ((*group)->outside->opcode != OP_PARAMETER)
            copy_outside_node(&outer, (*group)->outside);
        if (fuser->error->failed)
            return NULL;
    }
    Node **results = NEW_ARRAY(arena, Node *, graph->result_count);
    for (int at = 0; at < graph->result_count; at++)
        results[at] = outer_value(&outer, graph->results[at]);
    fused = builder_finish(&outer.builder, graph->result_count, results);
    pair_map_set(arena, &fuser->fused, graph, NULL, (void *)fused);
    return fused;
}

bool fuse_kernels(Module *module, const PassOptions *options, Error *error) {
    Fuser fuser = {
        .module = module, .scheduler = scheduler_open(module, options->target, error), .error = error};
    module->entry = fuse_graph(&fuser, module->entry);
    return module->entry != NULL;
}
