// Rules for while and conditional.
//
// Their graphs are first specialised to their arguments: constants and broadcasts move inside, and equal
// values share a parameter. Then a small loop is unrolled, and any other has its invariant work hoisted; a
// small conditional becomes selects. What this leaves unused, prune_control_flow drops.
#include "ir/trips.h"
#include "passes/simplify.h"

#include "base/integer.h"
#include "passes/scalar_graph.h"

enum {
    MAX_SPECIALISATIONS = 4, // Of one loop. Each can show more of its state to be invariant.
    MAX_IMPORT_DEPTH = 3,
    MAX_UNROLLED_WORK = 600,
    MAX_SPECULATED_WORK = 24, // Of all the branches together, or of a loop's condition.
    MAX_SPECULATED_ELEMENTS = 256,
    MATH_WORK = 10,
    SMALL_BYTES = 256, // A value this small is always worth hoisting.
};

// How many simple ops the graph comes to, or INT32_MAX unless they could all fuse into one kernel.
static int64_t fusible_work(const Graph *graph, int64_t max_elements) {
    int64_t work = 0;
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if ((node->operand_count || node_has_trait(node, TRAIT_CONTROL)) &&
            (!node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_MOVEMENT) || node->opcode == OP_COPY ||
             node->opcode == OP_DYNAMIC_UPDATE_SLICE || shape_elements(node->shape) > max_elements))
            return INT32_MAX;
        if (node->operand_count && node->opcode != OP_RESHAPE && node->opcode != OP_BROADCAST)
            work += node_has_trait(node, TRAIT_MATH) ? MATH_WORK : 1;
    }
    return larger(work, graph->node_count / 8 + 1); // The other nodes are free to run, but not to copy.
}

// A graph under construction, whose parameters stand for values of the graph around it.
typedef struct {
    Builder builder;
    NodeList passed;  // The outer value of each parameter.
    PairMap imported; // An outer value that never changes, to its value in here.
    Node **arguments; // What stands for each parameter of the old graph.
} Closure;

static Node *pass_in(Closure *closure, Node *outer) {
    PUSH(closure->builder.arena, &closure->passed, outer);
    return build_parameter(&closure->builder, outer->shape);
}

// Constants, iotas and broadcasts are made again inside, where they cost nothing.
static Node *import(Closure *closure, Node *outer, int depth) {
    Node *inner = pair_map_get(&closure->imported, outer, NULL);
    if (inner)
        return inner;
    bool is_free = outer->opcode == OP_BROADCAST ||
                   (outer->opcode == OP_RESHAPE && outer->operands[0]->opcode == OP_IOTA);
    if (outer->opcode == OP_CONSTANT || outer->opcode == OP_IOTA || (is_free && depth < MAX_IMPORT_DEPTH)) {
        Node copy = *outer, *operand = is_free ? import(closure, outer->operands[0], depth + 1) : NULL;
        copy.operands = &operand;
        inner = build_node(&closure->builder, &copy);
    } else {
        inner = pass_in(closure, outer);
    }
    pair_map_set(closure->builder.arena, &closure->imported, outer, NULL, inner);
    return inner;
}

enum { INVARIANT = -1 };

// `twins` gives for each operand the first one that always equals it, or INVARIANT. NULL means all invariant.
static Closure open_closure(const Builder *outer, int count, Node *const *operands, const int *twins) {
    Closure closure = {.builder = builder_nested(outer), .arguments = NEW_ARRAY(outer->arena, Node *, count)};
    for (int at = 0; at < count; at++)
        closure.arguments[at] = !twins || twins[at] == INVARIANT ? import(&closure, operands[at], 0)
                                : twins[at] == at                ? pass_in(&closure, operands[at])
                                                                 : closure.arguments[twins[at]];
    return closure;
}

static bool passes_all_as_before(const Closure *closure, int count) {
    for (int at = 0; at < count; at++)
        if (closure->passed.count != count || closure->arguments[at] != closure->builder.parameters.items[at])
            return false;
    return true;
}

// The graph on the closure's parameters. A loop's body, which comes with `twins`, gives back those
// parameters' next values. NULL on failure.
static const Graph *specialise(const Builder *outer, Closure *closure, const Graph *graph, const int *twins) {
    if (passes_all_as_before(closure, graph->parameter_count))
        return simplify_graph(outer, graph);
    Builder *builder = &closure->builder;
    Node **results = build_graph_results(builder, graph, closure->arguments);
    int count = graph->result_count;
    if (results && twins) {
        Node **next =
            COPY_ARRAY(builder->arena, Node *, builder->parameters.items, builder->parameters.count);
        for (int at = 0; at < count; at++)
            if (twins[at] == at)
                next[attribute_value(closure->arguments[at], PARAMETER_NUMBER)] = results[at];
        results = next;
        count = builder->parameters.count;
    }
    return note_simplified(outer, builder_finish(builder, count, results));
}

typedef struct {
    int count;
    Node *const *initial;
    const Graph *condition, *body;
} Loop;

static bool are_same_splat(const Node *left, const Node *right) {
    uint64_t left_bits, right_bits;
    return node_is_splat(left, &left_bits) && node_is_splat(right, &right_bits) && left_bits == right_bits;
}

// What the body adds to one part of the state, if that is all it does to it.
static const Node *find_increment(const Loop *loop, int state) {
    const Node *next = loop->body->results[state];
    return next->opcode == OP_ADD && next->operands[0] == loop->body->nodes[state] ? next->operands[1] : NULL;
}

static int *find_twins(Arena *arena, const Loop *loop) {
    int *twins = NEW_ARRAY(arena, int, loop->count);
    PairMap by_next = {0}, by_increment = {0};
    for (int at = 0; at < loop->count; at++) {
        const Node *initial = loop->initial[at], *next = loop->body->results[at],
                   *increment = find_increment(loop, at);
        bool copies_invariant = next->opcode == OP_PARAMETER && loop->body->results[next->id] == next;
        if ((copies_invariant && loop->initial[next->id] == initial) || are_same_splat(initial, next) ||
            !shape_elements(next->shape)) {
            twins[at] = INVARIANT;
            continue;
        }
        const int *first = pair_map_get(&by_next, initial, next);
        first = first || !increment ? first : pair_map_get(&by_increment, initial, increment);
        twins[at] = first ? *first : at;
        pair_map_set(arena, &by_next, initial, next, &twins[at]);
        pair_map_set(arena, &by_increment, initial, increment, &twins[at]);
    }
    return twins;
}

static bool never_runs(Builder *builder, const Loop *loop) {
    if (fusible_work(loop->condition, INT64_MAX) > MAX_SPECULATED_WORK)
        return false;
    Node **first_test = build_graph_results(builder, loop->condition, loop->initial);
    uint64_t bits;
    return first_test && node_is_splat(first_test[0], &bits) && !bits;
}

static Node *unroll(Builder *builder, const Loop *loop) {
    if (loop->condition->has_effects)
        return NULL;
    int64_t work = fusible_work(loop->body, INT64_MAX);
    int64_t trips = never_runs(builder, loop) ? 0 : count_trips(loop->initial, loop->condition, loop->body);
    if (trips > larger(MAX_UNROLLED_WORK / work, 1))
        return NULL;
    Node *const *state = loop->initial;
    for (int64_t trip = 0; state && trip < trips; trip++)
        state = build_graph_results(builder, loop->body, state);
    return trips >= 0 && state ? build_tuple(builder, loop->count, state) : NULL;
}

// Movement is free where it is used, and work on broadcasts would take more memory than it saves time.
static bool is_worth_storing(const Node *node, int64_t source_bytes) {
    if (node->results || node->operand_count == 0 || node_is_view(node))
        return false;
    if (!node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_MOVEMENT) || node->opcode == OP_COPY)
        return true;
    bool does_work = node_is_elementwise(node) || node->opcode == OP_CONCATENATE ||
                     node->opcode == OP_GATHER || node->opcode == OP_DYNAMIC_UPDATE_SLICE;
    return does_work && shape_bytes(node->shape) <= larger(source_bytes, SMALL_BYTES);
}

// Which nodes of one of a loop's graphs are the same on every trip, and worth storing.
static bool *find_hoistable(Arena *arena, const Loop *loop, const Graph *graph) {
    bool *hoistable = NEW_ARRAY(arena, bool, graph->node_count),
         *varies = NEW_ARRAY(arena, bool, graph->node_count);
    int64_t *source_bytes =
        NEW_ARRAY(arena, int64_t, graph->node_count); // What computing it in place would read.
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        // Control flow and custom calls stay: they may end, or succeed, only when the loop would run them.
        varies[at] = at < loop->count ? loop->body->results[at] != loop->body->nodes[at]
                                      : node_has_trait(node, TRAIT_CONTROL);
        int64_t sum = 0, own = node->results ? 0 : shape_bytes(node->shape);
        for (int operand = 0; operand < node->operand_count; operand++) {
            varies[at] |= varies[node->operands[operand]->id];
            sum = smaller(sum + source_bytes[node->operands[operand]->id], own);
        }
        hoistable[at] = !varies[at] && is_worth_storing(node, sum);
        source_bytes[at] =
            hoistable[at] || node->opcode == OP_PARAMETER || node->opcode == OP_CONSTANT ? own : sum;
    }
    return hoistable;
}

// One of a loop's graphs, split into what stays and what is hoisted.
typedef struct {
    bool *stays;
    NodeList hoisted; // Nodes of the graph that become state.
} Split;

// Builds the hoisted values before the loop, and appends them to its initial state.
static Split split_invariants(Builder *builder, const Loop *loop, const Graph *graph, NodeList *initial) {
    bool *hoistable = find_hoistable(builder->arena, loop, graph);
    bool *leaves = NEW_ARRAY(builder->arena, bool, graph->node_count);
    Split split = {.stays = NEW_ARRAY(builder->arena, bool, graph->node_count)};
    for (int at = 0; at < graph->result_count; at++)
        split.stays[graph->results[at]->id] = true;
    for (int at = graph->node_count - 1; at >= 0; at--) {
        Node *node = graph->nodes[at];
        split.stays[at] |= node_has_effects(node);
        if (split.stays[at] && hoistable[at]) {
            PUSH(builder->arena, &split.hoisted, node);
            split.stays[at] = false;
            leaves[at] = true;
        }
        for (int operand = 0; operand < node->operand_count; operand++) {
            split.stays[node->operands[operand]->id] |= split.stays[at];
            leaves[node->operands[operand]->id] |= leaves[at];
        }
    }
    Node **values = bind_arguments(builder, graph, loop->initial);
    if (split.hoisted.count && build_nodes(builder, graph, values, leaves))
        FOR_EACH (node, split.hoisted)
            PUSH(builder->arena, initial, values[(*node)->id]);
    return split;
}

// The graph on the longer state, where its own hoisted values start at `first`.
static const Graph *rebuild_hoisted(const Builder *outer, const Graph *graph, const Split *split,
                                    const NodeList *initial, int first, bool is_body) {
    Builder builder = builder_open(outer->module, outer->error);
    Node **state = NEW_ARRAY(builder.arena, Node *, initial->count);
    for (int at = 0; at < initial->count; at++)
        state[at] = build_parameter(&builder, initial->items[at]->shape);
    Node **values = bind_arguments(&builder, graph, state);
    for (int at = 0; at < split->hoisted.count; at++)
        values[split->hoisted.items[at]->id] = state[first + at];
    build_nodes(&builder, graph, values, split->stays);
    for (int at = 0; at < graph->result_count; at++)
        state[at] = values[graph->results[at]->id];
    return note_simplified(outer, builder_finish(&builder, is_body ? initial->count : 1, state));
}

// The loop itself. Its results may be followed by more. NULL on failure.
static Node *build_hoisted_loop(Builder *builder, const Loop *loop) {
    NodeList initial = {0};
    for (int at = 0; at < loop->count; at++)
        PUSH(builder->arena, &initial, loop->initial[at]);
    Split condition = split_invariants(builder, loop, loop->condition, &initial);
    Split body = split_invariants(builder, loop, loop->body, &initial);
    const Graph *graphs[] = {loop->condition, loop->body};
    if (initial.count > loop->count && !builder->error->failed) {
        graphs[0] = rebuild_hoisted(builder, loop->condition, &condition, &initial, loop->count, false);
        graphs[1] = rebuild_hoisted(builder, loop->body, &body, &initial,
                                    loop->count + condition.hoisted.count, true);
    }
    if (builder->error->failed)
        return NULL;
    return build_unsimplified(builder,
                              &(Node){.opcode = OP_WHILE,
                                      .results = shapes_of_values(builder, initial.count, initial.items),
                                      .result_count = initial.count,
                                      .operand_count = initial.count,
                                      .operands = initial.items,
                                      .graph_count = 2,
                                      .graphs = graphs});
}

static Node *simplify_loop(Builder *builder, const Loop *loop, int specialisations) {
    const int *twins = find_twins(builder->arena, loop);
    Closure test = open_closure(builder, loop->count, loop->initial, twins);
    Closure step = open_closure(builder, loop->count, loop->initial, twins);
    Loop next = {step.passed.count, step.passed.items, specialise(builder, &test, loop->condition, NULL),
                 NULL};
    next.body = specialise(builder, &step, loop->body, twins);
    if (builder->error->failed)
        return NULL;
    Node *state = next.body != loop->body && specialisations < MAX_SPECIALISATIONS
                      ? simplify_loop(builder, &next, specialisations + 1)
                      : unroll(builder, &next);
    state = state ? state : build_hoisted_loop(builder, &next);
    if (!state)
        return NULL;
    Node **results = COPY_ARRAY(builder->arena, Node *, loop->initial, loop->count);
    for (int at = 0; at < loop->count; at++)
        if (twins[at] != INVARIANT)
            results[at] =
                build_result(builder, state, (int)attribute_value(step.arguments[at], PARAMETER_NUMBER));
    return build_tuple(builder, loop->count, results);
}

Node *simplify_while(Builder *builder, const Node *node) {
    return simplify_loop(builder,
                         &(Loop){node->operand_count, node->operands, node->graphs[0], node->graphs[1]}, 1);
}

// The branch that an index picks. The last one takes every index out of range.
static int branch_taken(const Node *conditional, uint64_t index) {
    if (conditional->operands[0]->shape.type == TYPE_PRED)
        return !index;
    return (int)smaller((int64_t)index, conditional->graph_count - 1);
}

static Node *const *branch_arguments(const Node *conditional, int branch) {
    Node *const *arguments = conditional->operands + 1;
    for (int at = 0; at < branch; at++)
        arguments += conditional->graphs[at]->parameter_count;
    return arguments;
}

// Running every branch costs less than the kernels that branching would keep apart.
static Node *conditional_to_selects(Builder *builder, const Node *node) {
    int64_t work = 0;
    for (int at = 0; at < node->graph_count; at++)
        work += fusible_work(node->graphs[at], MAX_SPECULATED_ELEMENTS);
    for (int at = 0; at < node->result_count; at++)
        work +=
            shape_elements(node->results[at]) > MAX_SPECULATED_ELEMENTS ? INT32_MAX : node->graph_count - 2;
    if (work > MAX_SPECULATED_WORK)
        return NULL;
    Node ***results = NEW_ARRAY(builder->arena, Node **, node->graph_count);
    for (int at = 0; at < node->graph_count; at++)
        results[at] = build_graph_results(builder, node->graphs[at], branch_arguments(node, at));
    return builder->error->failed ? NULL : build_branch_selects(builder, node, results);
}

// The value outside that every branch gives as this result, or NULL.
static Node *find_common_result(Builder *builder, const Node *node, int result) {
    Node *common = NULL, *const *arguments = node->operands + 1;
    for (int at = 0; at < node->graph_count; arguments += node->graphs[at++]->parameter_count) {
        const Node *inner = node->graphs[at]->results[result];
        uint64_t bits;
        Node *outer = inner->opcode == OP_PARAMETER ? arguments[inner->id]
                      : node_is_splat(inner, &bits) ? build_splat_bits(builder, inner->shape, bits)
                                                    : NULL;
        if (!outer || (common && outer != common))
            return NULL;
        common = outer;
    }
    return common;
}

Node *simplify_conditional(Builder *builder, const Node *node) {
    int count = node_result_count(node);
    uint64_t index = 0;
    if (node_is_splat(node->operands[0], &index) || node->graph_count == 1) {
        int branch = branch_taken(node, index);
        Node **results = build_graph_results(builder, node->graphs[branch], branch_arguments(node, branch));
        return results ? build_tuple(builder, count, results) : NULL;
    }
    const Graph **graphs = NEW_ARRAY(builder->arena, const Graph *, node->graph_count);
    NodeList operands = {0};
    PUSH(builder->arena, &operands, node->operands[0]);
    Node *const *arguments = node->operands + 1;
    for (int at = 0; at < node->graph_count; arguments += node->graphs[at++]->parameter_count) {
        Closure closure = open_closure(builder, node->graphs[at]->parameter_count, arguments, NULL);
        graphs[at] = specialise(builder, &closure, node->graphs[at], NULL);
        if (!graphs[at])
            return NULL;
        FOR_EACH (passed, closure.passed)
            PUSH(builder->arena, &operands, *passed);
    }
    Node branching = {.opcode = OP_CONDITIONAL,
                      .results = shapes_of_values(builder, count, graphs[0]->results),
                      .result_count = count,
                      .operand_count = operands.count,
                      .operands = operands.items,
                      .graph_count = node->graph_count,
                      .graphs = graphs};
    Node *all = conditional_to_selects(builder, &branching);
    if (all)
        return all;
    all = build_unsimplified(builder, &branching);
    Node **results = NEW_ARRAY(builder->arena, Node *, count);
    for (int at = 0; at < count; at++) {
        results[at] = find_common_result(builder, &branching, at);
        results[at] = results[at] ? results[at] : build_result(builder, all, at);
    }
    return build_tuple(builder, count, results);
}
