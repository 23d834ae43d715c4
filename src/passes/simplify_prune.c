// Drops the loop state, branch arguments and branch results that no result or side effect needs.
//
// One worklist spreads need backward from the entry's results through every level of control flow, so state
// that only feeds itself is found dead however deep it is nested. Each use of a graph has its own scope.
#include "passes/simplify.h"

typedef struct Scope Scope;

// A while or conditional that is needed.
typedef struct {
    const Node *node;
    Scope *outer, *inner; // The one around it, and one for each of its graphs.
    bool *needed;         // By result.
    int *new_numbers;     // Of the needed results, once the others are gone.
} Control;

struct Scope {
    const Graph *graph;
    bool *needed; // By node id, as the next.
    Control **controls;
    Control *owner;     // NULL for the entry.
    int first_argument; // Among the owner's operands.
};

typedef struct {
    Scope *scope;
    const Node *node;
} Place;

typedef struct {
    Module *module;
    Error *error;
    LIST(Place) pending;
} Pruner;

static bool is_prunable(const Node *node) {
    return node->opcode == OP_WHILE || node->opcode == OP_CONDITIONAL;
}

static Scope open_scope(Arena *arena, const Graph *graph, Control *owner, int first_argument) {
    return (Scope){graph, NEW_ARRAY(arena, bool, graph->node_count),
                   NEW_ARRAY(arena, Control *, graph->node_count), owner, first_argument};
}

static void need(Pruner *pruner, Scope *scope, const Node *node) {
    if (!scope->needed[node->id])
        PUSH(&pruner->module->arena, &pruner->pending, (Place){scope, node});
    scope->needed[node->id] = true;
}

static void need_effects(Pruner *pruner, Scope *scope);

static Control *need_control(Pruner *pruner, Scope *scope, const Node *node) {
    if (scope->controls[node->id])
        return scope->controls[node->id];
    Arena *arena = &pruner->module->arena;
    Control *control = scope->controls[node->id] = NEW(arena, Control);
    *control = (Control){node, scope, NEW_ARRAY(arena, Scope, node->graph_count),
                         NEW_ARRAY(arena, bool, node_result_count(node)),
                         NEW_ARRAY(arena, int, node_result_count(node))};
    for (int at = 0, first = 1; at < node->graph_count; first += node->graphs[at++]->parameter_count)
        control->inner[at] = open_scope(arena, node->graphs[at], control, first);
    for (int at = 0; at < node->graph_count; at++)
        need_effects(pruner, &control->inner[at]);
    if (node->opcode == OP_WHILE)
        need(pruner, &control->inner[0], node->graphs[0]->results[0]);
    else
        need(pruner, scope, node->operands[0]);
    return control;
}

// Recurs as deep as control flow nests.
static void need_effects(Pruner *pruner, Scope *scope) {
    for (int at = 0; scope->graph->has_effects && at < scope->graph->node_count; at++) {
        const Node *node = scope->graph->nodes[at];
        if (node_has_effects(node) && is_prunable(node))
            need_control(pruner, scope, node);
        else if (node_has_effects(node))
            need(pruner, scope, node);
    }
}

static void need_result(Pruner *pruner, Control *control, int result) {
    const Node *node = control->node;
    control->needed[result] = true;
    for (int at = node->opcode == OP_WHILE; at < node->graph_count; at++)
        need(pruner, &control->inner[at], node->graphs[at]->results[result]);
    if (node->opcode == OP_WHILE)
        need(pruner, control->outer, node->operands[result]);
}

static void spread_need(Pruner *pruner, Scope *scope, const Node *node) {
    Control *owner = scope->owner;
    if (node->opcode == OP_PARAMETER && owner && owner->node->opcode == OP_WHILE)
        need_result(pruner, owner, node->id);
    else if (node->opcode == OP_PARAMETER && owner)
        need(pruner, owner->outer, owner->node->operands[scope->first_argument + node->id]);
    else if (node->opcode == OP_RESULT && is_prunable(node->operands[0]))
        need_result(pruner, need_control(pruner, scope, node->operands[0]),
                    (int)attribute_value(node, RESULT_NUMBER));
    else if (is_prunable(node))
        need_result(pruner, need_control(pruner, scope, node), 0);
    else
        for (int at = 0; at < node->operand_count; at++)
            need(pruner, scope, node->operands[at]);
}

static bool keeps_parameter(const Scope *scope, int number) {
    if (!scope->owner)
        return true;
    return scope->owner->node->opcode == OP_WHILE ? scope->owner->needed[number] : scope->needed[number];
}

// Control flow may stay for its effects alone, with no value of it needed.
static bool keeps_node(const Scope *scope, int id) {
    return id < scope->graph->parameter_count ? keeps_parameter(scope, id)
                                              : scope->needed[id] || scope->controls[id];
}

static bool keeps_result(const Scope *scope, int number) {
    const Control *owner = scope->owner;
    return !owner || (owner->node->opcode == OP_WHILE && scope == owner->inner) || owner->needed[number];
}

static const Graph *prune_scope(Pruner *pruner, const Scope *scope);

static Node *build_pruned(Builder *builder, const Control *control, const Graph *const *graphs,
                          Node *const *values) {
    const Node *node = control->node;
    bool is_loop = node->opcode == OP_WHILE;
    NodeList operands = {0};
    if (!is_loop)
        PUSH(builder->arena, &operands, values[node->operands[0]->id]);
    for (int at = is_loop; at < node->graph_count; at++) {
        const Scope *scope = &control->inner[at];
        for (int number = 0; number < scope->graph->parameter_count; number++)
            if (keeps_parameter(scope, number))
                PUSH(builder->arena, &operands,
                     values[node->operands[(is_loop ? 0 : scope->first_argument) + number]->id]);
    }
    for (int at = 1; at < node_result_count(node); at++)
        control->new_numbers[at] = control->new_numbers[at - 1] + control->needed[at - 1];
    const Graph *last = graphs[node->graph_count - 1];
    builder->position = node->position;
    return build_node(builder,
                      &(Node){.opcode = node->opcode,
                              .results = shapes_of_values(builder, last->result_count, last->results),
                              .result_count = last->result_count,
                              .operand_count = operands.count,
                              .operands = operands.items,
                              .graph_count = node->graph_count,
                              .graphs = graphs});
}

// Prunes the graphs of the scope's control flow into `graphs`, by node id. False if the scope needs no
// change.
static bool prune_inner_scopes(Pruner *pruner, const Scope *scope, const Graph ***graphs) {
    const Graph *graph = scope->graph;
    bool changes = false;
    for (int at = 0; at < graph->result_count; at++)
        changes |= !keeps_result(scope, at);
    for (int at = 0; at < graph->node_count; at++) {
        const Control *control = scope->controls[at];
        changes |= !keeps_node(scope, at);
        if (!control)
            continue;
        graphs[at] = NEW_ARRAY(&pruner->module->arena, const Graph *, control->node->graph_count);
        for (int used = 0; used < control->node->graph_count; used++) {
            graphs[at][used] = prune_scope(pruner, &control->inner[used]);
            changes |= graphs[at][used] != control->node->graphs[used];
        }
    }
    return changes;
}

static const Graph *prune_scope(Pruner *pruner, const Scope *scope) {
    const Graph *graph = scope->graph;
    Builder builder = builder_open(pruner->module, pruner->error);
    const Graph ***graphs = NEW_ARRAY(builder.arena, const Graph **, graph->node_count);
    if (!prune_inner_scopes(pruner, scope, graphs))
        return graph;
    Node **values = NEW_ARRAY(builder.arena, Node *, graph->node_count);
    NodeList operands = {0}, results = {0};
    for (int at = 0; at < graph->node_count && !pruner->error->failed; at++) {
        if (!keeps_node(scope, at))
            continue;
        const Node *old = graph->nodes[at];
        const Control *source = old->opcode == OP_RESULT ? scope->controls[old->operands[0]->id] : NULL;
        Node node = node_on_values(&builder, old, values, &operands);
        if (old->opcode == OP_PARAMETER)
            values[at] = build_parameter(&builder, old->shape);
        else if (scope->controls[at])
            values[at] = build_pruned(&builder, scope->controls[at], graphs[at], values);
        else if (source)
            values[at] = build_result(&builder, node.operands[0],
                                      source->new_numbers[attribute_value(old, RESULT_NUMBER)]);
        else
            values[at] = build_node(&builder, &node);
    }
    for (int at = 0; at < graph->result_count; at++)
        if (keeps_result(scope, at))
            PUSH(builder.arena, &results, values[graph->results[at]->id]);
    return builder_finish(&builder, results.count, results.items);
}

const Graph *prune_control_flow(Module *module, const Graph *graph, Error *error) {
    Pruner pruner = {.module = module, .error = error};
    Scope entry = open_scope(&module->arena, graph, NULL, 0);
    for (int at = 0; at < graph->result_count; at++)
        need(&pruner, &entry, graph->results[at]);
    need_effects(&pruner, &entry);
    while (pruner.pending.count) {
        Place place = pruner.pending.items[--pruner.pending.count];
        spread_need(&pruner, place.scope, place.node);
        if (!arena_has_room(&module->arena, error))
            return NULL;
    }
    return prune_scope(&pruner, &entry);
}
