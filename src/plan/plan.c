// Goes through each graph in order, giving every value a buffer. When a graph's results are wanted in given
// buffers, a result's own buffer is merged with the wanted one if their uses do not overlap in time.
#include "plan/plan.h"

#include "base/integer.h"

#include <limits.h>

enum { FEWEST_SWAPPED_BYTES = 2048, MOST_STEPS = 1 << 22 };

typedef struct {
    Arena *arena;
    Error *error;
    Buffers buffers;
    PairMap constants; // By data.
    int time, call_count;
    int64_t fewest_swapped_bytes;
    Plan *plan;
} Planner;

typedef struct {
    Buffer *buffer;
    bool is_owned; // The graph may overwrite it once it has no more use for it.
} Holding;

typedef struct {
    Planner *planner;
    const Graph *graph;
    Steps steps;
    int first_own; // Buffers from this slot on were made for this graph.
    // By node id.
    Holding **holdings;   // One for each result.
    const Node **origins; // The value whose memory it shares.
    int *last_readers;    // Of an origin.
} Scope;

static Buffer *resolve(Buffer *buffer) {
    while (buffer->same_as)
        buffer = buffer->same_as;
    return buffer;
}

static Buffer *new_buffer(Planner *planner, SlotKind kind, int64_t bytes) {
    Buffer *buffer = NEW(planner->arena, Buffer);
    *buffer = (Buffer){.kind = kind, .bytes = bytes, .first = -1, .last = -1, .slot = planner->buffers.count};
    if (kind == SLOT_TEMPORARY)
        buffer->first = planner->time;
    PUSH(planner->arena, &planner->buffers, buffer);
    return buffer;
}

static void touch(const Planner *planner, Buffer *buffer) {
    resolve(buffer)->last = planner->time;
}

// A step takes the present time, and the caller moves the time on.
static Step *add_step(Scope *scope, StepKind kind, const Node *node) {
    Step *step = NEW(scope->planner->arena, Step);
    *step = (Step){.kind = kind, .node = node, .time = scope->planner->time};
    PUSH(scope->planner->arena, &scope->steps, step);
    return step;
}

static void use(Scope *scope, Step *step, Buffer *buffer) {
    touch(scope->planner, buffer);
    PUSH(scope->planner->arena, &step->buffers, buffer);
}

static void add_transfer(Scope *scope, StepKind kind, Buffer *destination, Buffer *source) {
    if (!source->bytes)
        return;
    Step *step = add_step(scope, kind, NULL);
    use(scope, step, destination);
    use(scope, step, source);
    scope->planner->time++;
}

static Buffer *copy_of(Scope *scope, Buffer *source) {
    Buffer *copy = new_buffer(scope->planner, SLOT_TEMPORARY, source->bytes);
    add_transfer(scope, STEP_COPY, copy, source);
    return copy;
}

static Holding holding_of(const Scope *scope, const Node *value) {
    const Node *origin = scope->origins[value->id];
    return scope->holdings[value_maker(origin)->id][value_number(origin)];
}

static bool is_invariant(const Node *loop, int state) {
    return loop->graphs[1]->results[state] == loop->graphs[1]->nodes[state];
}

// The operand whose memory a value shares, or NULL.
static const Node *viewed_operand(const Node *value) {
    const Node *maker = value_maker(value);
    if (value->results)
        return NULL;
    if (maker->opcode == OP_WHILE && is_invariant(maker, value_number(value)))
        return maker->operands[value_number(value)];
    return node_is_view(value) ? value->operands[0] : NULL;
}

static int update_bases(const Node *fusion) {
    const Node *root = value_maker(fusion->graphs[0]->results[0]);
    return node_stage_kind(root) == STAGE_UPDATE ? node_result_count(root) : 0;
}

// Whether the node may take over this operand's buffer. It must not also see it through another operand.
static bool may_overwrite(const Scope *scope, const Node *node, int operand, bool may_repeat) {
    const Node *origin = scope->origins[node->operands[operand]->id];
    if (!holding_of(scope, origin).is_owned || scope->last_readers[origin->id] != node->id)
        return false;
    for (int at = 0; at < node->operand_count && !may_repeat; at++)
        if (at != operand && scope->origins[node->operands[at]->id] == origin)
            return false;
    return true;
}

static Buffer *writable_operand(Scope *scope, const Node *node, int operand) {
    Buffer *buffer = holding_of(scope, node->operands[operand]).buffer;
    return may_overwrite(scope, node, operand, false) ? buffer : copy_of(scope, buffer);
}

static void plan_kernel(Scope *scope, const Node *node) {
    Holding *results = scope->holdings[node->id];
    int bases = node->opcode == OP_FUSION ? update_bases(node) : 0;
    for (int at = 0; at < node_result_count(node); at++) {
        int64_t bytes = shape_bytes(node_result_shape(node, at));
        results[at] = (Holding){at < bases ? writable_operand(scope, node, at)
                                           : new_buffer(scope->planner, SLOT_TEMPORARY, bytes),
                                true};
    }
    Step *step = add_step(scope,
                          node->opcode == OP_FUSION ? STEP_KERNEL
                          : node->opcode == OP_DOT  ? STEP_BLAS
                                                    : STEP_ARGSORT,
                          node);
    if (step->kind != STEP_KERNEL)
        use(scope, step, results[0].buffer);
    for (int at = 0; at < node->operand_count; at++)
        use(scope, step, at < bases ? results[at].buffer : holding_of(scope, node->operands[at]).buffer);
    for (int at = 0; step->kind == STEP_KERNEL && at < node_result_count(node); at++)
        use(scope, step, results[at].buffer);
    scope->planner->time++;
}

static void plan_call(Scope *scope, const Node *node) {
    Planner *planner = scope->planner;
    Holding *results = scope->holdings[node->id];
    Buffer **overwritten = NEW_ARRAY(planner->arena, Buffer *, node->operand_count);
    for (int at = 0; at < node_result_count(node); at++) {
        int operand = (int)node->attributes[CUSTOM_CALL_ALIASES].values[at];
        if (operand >= 0)
            results[at] = (Holding){overwritten[operand] = writable_operand(scope, node, operand), true};
    }
    Step *step = add_step(scope, STEP_CALL, node);
    for (int at = 0; at < node->operand_count; at++)
        use(scope, step, overwritten[at] ? overwritten[at] : holding_of(scope, node->operands[at]).buffer);
    for (int at = 0; at < node_result_count(node); at++) {
        if (!results[at].buffer)
            results[at] = (Holding){
                new_buffer(planner, SLOT_TEMPORARY, shape_bytes(node_result_shape(node, at))), true};
        use(scope, step, results[at].buffer);
    }
    step->call = planner->call_count++;
    Integers record = node->attributes[CUSTOM_CALL_RECORD];
    for (int at = -1; at < record.count; at++)
        PUSH(planner->arena, &planner->plan->calls, at < 0 ? record.count : record.values[at]);
    planner->time++;
}

static Scope plan_nodes(Planner *planner, const Graph *graph, const Holding *parameters);

// Leaves each result in its destination. The destinations may hold parameters, and even other results.
// `loop_start` is the time at which the loop began if this is its body, and otherwise -1.
static void deliver_results(Scope *scope, Buffer *const *destinations, int loop_start) {
    Planner *planner = scope->planner;
    int count = scope->graph->result_count;
    Buffer **sources = NEW_ARRAY(planner->arena, Buffer *, count);
    PairMap is_destination = {0}, uses = {0};
    for (int at = 0; at < count; at++) {
        sources[at] = resolve(holding_of(scope, scope->graph->results[at]).buffer);
        touch(planner, sources[at]);
        pair_map_set(planner->arena, &is_destination, destinations[at], NULL, scope);
        pair_map_set(planner->arena, &uses, sources[at],
                     pair_map_get(&uses, sources[at], NULL) ? scope : NULL, scope);
    }
    planner->time++;
    for (int at = 0; at < count; at++) {
        Buffer *source = resolve(sources[at]), *destination = destinations[at];
        if (source->slot >= scope->first_own && source->kind == SLOT_TEMPORARY &&
            destination->last < source->first) {
            source->same_as = destination;
            destination->last = source->last;
        } else if (source != destination && pair_map_get(&is_destination, sources[at], NULL)) {
            sources[at] = copy_of(scope, source); // Another result is about to replace it.
        }
    }
    for (int at = 0; at < count; at++) {
        Buffer *source = resolve(sources[at]);
        bool swaps = loop_start >= 0 && source->bytes >= scope->planner->fewest_swapped_bytes &&
                     source->kind == SLOT_TEMPORARY && source->slot >= scope->first_own &&
                     !pair_map_get(&uses, source, scope);
        if (source != destinations[at])
            add_transfer(scope, swaps ? STEP_SWAP : STEP_COPY, destinations[at], source);
        if (swaps) // Half the time its memory holds the state.
            source->first = loop_start;
    }
}

// What the blocks use from outside them must last until they are done.
static void finish_control(Scope *scope, const Node *node, const Step *step) {
    for (int at = 0; at < node->operand_count; at++)
        if (node->opcode != OP_WHILE || is_invariant(node, at))
            touch(scope->planner, holding_of(scope, node->operands[at]).buffer);
    for (int at = 0; at < node_result_count(node); at++)
        touch(scope->planner, scope->holdings[node->id][at].buffer);
    FOR_EACH (block, step->blocks)
        FOR_EACH (inner, *block)
            if ((*inner)->kind == STEP_SWAP)
                touch(scope->planner, (*inner)->buffers.items[1]);
    scope->planner->time++;
}

static void plan_while(Scope *scope, const Node *node) {
    Planner *planner = scope->planner;
    Holding *state = scope->holdings[node->id],
            *read_only = NEW_ARRAY(planner->arena, Holding, node->operand_count);
    Buffer **destinations = NEW_ARRAY(planner->arena, Buffer *, node->operand_count);
    for (int at = 0; at < node->operand_count; at++) {
        bool changes = !is_invariant(node, at);
        Buffer *buffer =
            changes ? writable_operand(scope, node, at) : holding_of(scope, node->operands[at]).buffer;
        destinations[at] = read_only[at].buffer = resolve(buffer);
        state[at] = (Holding){destinations[at], changes};
    }
    Step *step = add_step(scope, STEP_WHILE, node);
    planner->time++;
    Scope condition = plan_nodes(planner, node->graphs[0], read_only);
    if (planner->error->failed)
        return;
    use(scope, step, holding_of(&condition, node->graphs[0]->results[0]).buffer);
    planner->time++;
    Scope body = plan_nodes(planner, node->graphs[1], state);
    if (planner->error->failed)
        return;
    deliver_results(&body, destinations, step->time);
    PUSH(planner->arena, &step->blocks, condition.steps);
    PUSH(planner->arena, &step->blocks, body.steps);
    finish_control(scope, node, step);
}

// The parameter that a value is, or updates in place; otherwise -1.
static int updated_parameter(const Node *value) {
    while (value->opcode != OP_PARAMETER) {
        const Node *maker = value_maker(value);
        if (maker->opcode == OP_WHILE || node_is_view(maker) ||
            (maker->opcode == OP_FUSION && update_bases(maker)))
            value = maker->operands[value_number(value)];
        else
            return -1;
    }
    return value->id;
}

// A result goes where the operand was that some branch hands back or updates, if that operand dies here.
static Buffer *choose_destination(Scope *scope, const Node *node, int result, PairMap *taken) {
    for (int branch = 0, first = 1; branch < node->graph_count;
         first += node->graphs[branch++]->parameter_count) {
        int parameter = updated_parameter(node->graphs[branch]->results[result]);
        if (parameter < 0 || !may_overwrite(scope, node, first + parameter, true))
            continue;
        Buffer *buffer = resolve(holding_of(scope, node->operands[first + parameter]).buffer);
        if (!pair_map_get(taken, buffer, NULL)) {
            pair_map_set(scope->planner->arena, taken, buffer, NULL, buffer);
            return buffer;
        }
    }
    return new_buffer(scope->planner, SLOT_TEMPORARY, shape_bytes(node_result_shape(node, result)));
}

static void plan_conditional(Scope *scope, const Node *node) {
    Planner *planner = scope->planner;
    PairMap taken = {0};
    Buffer **destinations = NEW_ARRAY(planner->arena, Buffer *, node_result_count(node));
    for (int at = 0; at < node_result_count(node); at++) {
        destinations[at] = choose_destination(scope, node, at, &taken);
        scope->holdings[node->id][at] = (Holding){destinations[at], true};
    }
    Step *step = add_step(scope, STEP_CONDITIONAL, node);
    use(scope, step, holding_of(scope, node->operands[0]).buffer);
    planner->time++;
    for (int branch = 0, first = 1; branch < node->graph_count;
         first += node->graphs[branch++]->parameter_count) {
        int count = node->graphs[branch]->parameter_count;
        Holding *parameters = NEW_ARRAY(planner->arena, Holding, count);
        PairMap seen = {0};
        for (int at = 0; at < count; at++) {
            Buffer *buffer = resolve(holding_of(scope, node->operands[first + at]).buffer);
            Holding *earlier = pair_map_get(&seen, buffer, NULL);
            parameters[at] = (Holding){buffer, !earlier && may_overwrite(scope, node, first + at, true)};
            if (earlier)
                earlier->is_owned = false;
            else
                pair_map_set(planner->arena, &seen, buffer, NULL, &parameters[at]);
        }
        Scope inner = plan_nodes(planner, node->graphs[branch], parameters);
        if (planner->error->failed)
            return;
        deliver_results(&inner, destinations, -1);
        PUSH(planner->arena, &step->blocks, inner.steps);
    }
    finish_control(scope, node, step);
}

static Buffer *constant_buffer(Planner *planner, const Node *node) {
    Buffer *buffer = pair_map_get(&planner->constants, node->data, NULL);
    if (!buffer || buffer->bytes != shape_bytes(node->shape)) {
        buffer = new_buffer(planner, SLOT_CONSTANT, shape_bytes(node->shape));
        buffer->data = node->data;
        pair_map_set(planner->arena, &planner->constants, node->data, NULL, buffer);
    }
    return buffer;
}

static void find_last_readers(Scope *scope) {
    const Graph *graph = scope->graph;
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at], *viewed = viewed_operand(node);
        scope->origins[at] = viewed ? scope->origins[viewed->id] : node;
        for (int operand = 0; operand < node->operand_count && !node_is_view(node); operand++)
            scope->last_readers[scope->origins[node->operands[operand]->id]->id] = at;
    }
    for (int at = 0; at < graph->result_count; at++)
        scope->last_readers[scope->origins[graph->results[at]->id]->id] = INT_MAX;
}

static Scope plan_nodes(Planner *planner, const Graph *graph, const Holding *parameters) {
    Arena *arena = planner->arena;
    Scope scope = {.planner = planner,
                   .graph = graph,
                   .first_own = planner->buffers.count,
                   .holdings = NEW_ARRAY(arena, Holding *, graph->node_count),
                   .origins = NEW_ARRAY(arena, const Node *, graph->node_count),
                   .last_readers = NEW_ARRAY(arena, int, graph->node_count)};
    find_last_readers(&scope);
    for (int at = 0; at < graph->node_count && !planner->error->failed; at++) {
        const Node *node = graph->nodes[at];
        scope.holdings[at] = NEW_ARRAY(arena, Holding, node_result_count(node));
        if (planner->time > MOST_STEPS)
            fail_at(planner->error, node->position, "the program has over %d steps", MOST_STEPS);
        else if (node->opcode == OP_PARAMETER)
            scope.holdings[at][0] = parameters[at];
        else if (node->opcode == OP_CONSTANT)
            scope.holdings[at][0].buffer = constant_buffer(planner, node);
        else if (node->opcode == OP_WHILE)
            plan_while(&scope, node);
        else if (node->opcode == OP_CONDITIONAL)
            plan_conditional(&scope, node);
        else if (node->opcode == OP_FUSION || node->opcode == OP_ARGSORT || node->opcode == OP_DOT)
            plan_kernel(&scope, node);
        else if (node->opcode == OP_CUSTOM_CALL)
            plan_call(&scope, node);
        arena_has_room(arena, planner->error);
    }
    return scope;
}

static void resolve_steps(Steps steps) {
    FOR_EACH (step, steps) {
        FOR_EACH (buffer, (*step)->buffers)
            *buffer = resolve(*buffer);
        FOR_EACH (block, (*step)->blocks)
            resolve_steps(*block);
    }
}

bool plan_buffers(Arena *arena, const Graph *fused, const Target *target, Plan *plan, Error *error) {
    *plan = (Plan){0};
    Planner planner = {.arena = arena, .error = error, .plan = plan};
    // On a GPU even the smallest copy costs as much as a launch.
    planner.fewest_swapped_bytes = target->multiprocessors ? 1 : FEWEST_SWAPPED_BYTES;
    Holding *parameters = NEW_ARRAY(arena, Holding, fused->parameter_count);
    Buffer **results = NEW_ARRAY(arena, Buffer *, fused->result_count);
    for (int at = 0; at < fused->parameter_count; at++) {
        parameters[at].buffer = new_buffer(&planner, SLOT_PARAMETER, shape_bytes(fused->nodes[at]->shape));
        parameters[at].buffer->place = at;
    }
    for (int at = 0; at < fused->result_count; at++) {
        results[at] = new_buffer(&planner, SLOT_RESULT, shape_bytes(fused->results[at]->shape));
        results[at]->place = at;
    }
    Scope entry = plan_nodes(&planner, fused, parameters);
    if (error->failed)
        return false;
    deliver_results(&entry, results, -1);
    resolve_steps(entry.steps);

    plan->steps = entry.steps;
    FOR_EACH (item, planner.buffers) {
        Buffer *buffer = *item;
        if (buffer->same_as)
            continue;
        buffer->slot = plan->buffers.count;
        PUSH(arena, &plan->buffers, buffer);
        if (buffer->kind == SLOT_CONSTANT) {
            buffer->place = plan->constant_bytes;
            plan->constant_bytes += round_up(buffer->bytes, BUFFER_ALIGNMENT);
        }
    }
    return place_temporaries(arena, plan, planner.time + 1, error);
}
