#include "fusion/recomputed.h"

#include "base/integer.h"
#include "kernel/blocks.h"

#include <math.h>

enum { FEWEST_RESULTS = 1 << 12, MOST_ROUNDS = 4 };

static bool is_narrow_factor(const Node *factor) {
    while (factor->opcode == OP_BROADCAST || factor->opcode == OP_RESHAPE || factor->opcode == OP_TRANSPOSE)
        factor = factor->operands[0];
    return factor->opcode == OP_CONVERT && type_bytes(factor->operands[0]->shape.type) < 4;
}

// A guess, as there are no stages yet.
static bool is_shallow_product(const Node *node) {
    if (node->opcode != OP_REDUCE || node->results || node_stage_kind(node) != STAGE_REDUCE)
        return false;
    const Node *terms = node->operands[0];
    return shape_elements(node->shape) >= FEWEST_RESULTS &&
           shape_elements(terms->shape) / shape_elements(node->shape) <= MOST_INNER_TERMS &&
           (terms->opcode == OP_MULTIPLY_TF32 ||
            (terms->opcode == OP_MULTIPLY && is_narrow_factor(terms->operands[0]) &&
             is_narrow_factor(terms->operands[1])));
}

// Whether a sweep could evaluate the node on its operands' elements, where they are.
static bool passes_elements_on(const Node *node) {
    return node_is_elementwise(node) || node->opcode == OP_RESHAPE || node->opcode == OP_TRANSPOSE ||
           (node->opcode == OP_BROADCAST &&
            shape_elements(node->shape) / MOST_SWEEP_COLUMNS <= shape_elements(node->operands[0]->shape));
}

void find_recomputed(const Target *target, Arena *arena, const Graph *graph, bool *recomputed) {
    if (!target->multiprocessors)
        return;
    bool *escapes = NEW_ARRAY(arena, bool, graph->node_count); // Something other than a reduction needs it.
    for (int at = 0; at < graph->result_count; at++)
        escapes[graph->results[at]->id] = true;
    for (int at = graph->node_count - 1; at >= 0; at--) {
        const Node *node = graph->nodes[at];
        bool is_reduction =
            node->opcode == OP_REDUCE && !node->results && node_stage_kind(node) == STAGE_REDUCE;
        for (int operand = 0; operand < node->operand_count; operand++)
            escapes[node->operands[operand]->id] |=
                !is_reduction && (escapes[at] || !passes_elements_on(node));
    }
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        recomputed[at] = !escapes[at] && is_shallow_product(node);
        for (int operand = 0; operand < node->operand_count && passes_elements_on(node); operand++)
            recomputed[at] |= recomputed[node->operands[operand]->id];
    }
}

Members members_for_stage(Arena *arena, const Stage *stage, Stage *const *stages, const bool *recomputed) {
    Members members = {0};
    for (int last = -1;;) { // In the graph's order, and each once.
        int next = stage->node->id;
        FOR_EACH (access, stage->reads)
            if (access->source && recomputed[access->source->id] && access->source->id > last)
                next = (int)smaller(next, access->source->id);
        PUSH(arena, &members, (Member){.stage = stages[next], .is_output = next == stage->node->id});
        if (next == stage->node->id)
            return members;
        last = next;
    }
}

// Infinite if there are several, and they make no sweep.
static double price(Scheduler *scheduler, int count, const Member *members) {
    size_t mark = scheduler->arena->used;
    Kernel kernel;
    bool is_sound = share_kernel(scheduler, count, members, false, &kernel) &&
                    (count == 1 || kernel.nests.items[0].threads.pattern == PATTERN_SWEEP);
    arena_rewind(scheduler->arena, mark);
    return is_sound ? kernel.cycles : INFINITY;
}

// Returns whether any product lost its mark, which changes the sweeps of those that it met.
static bool drop_losers(Scheduler *scheduler, const Graph *graph, Stage *const *stages, bool *recomputed) {
    double *gains = NEW_ARRAY(scheduler->arena, double, graph->node_count);
    for (int at = 0; at < graph->node_count; at++) {
        Members members =
            stages[at] ? members_for_stage(scheduler->arena, stages[at], stages, recomputed) : (Members){0};
        if (recomputed[at]) // A sweep has no products within products.
            gains[at] = members.count == 1 ? price(scheduler, 1, members.items) : -INFINITY;
        if (members.count < 2)
            continue;
        double gain = price(scheduler, 1, &members.items[members.count - 1]) -
                      price(scheduler, members.count, members.items);
        for (int inner = 0; inner < members.count - 1; inner++)
            gains[members.items[inner].stage->node->id] += gain / (members.count - 1);
    }
    bool has_dropped = false;
    for (int at = 0; at < graph->node_count; at++)
        if (recomputed[at] && !(gains[at] > 0)) {
            recomputed[at] = false;
            has_dropped = true;
        }
    return has_dropped;
}

void confirm_recomputed(Scheduler *scheduler, const Graph *graph, Stage *const *stages, bool *recomputed) {
    bool is_unsettled = false;
    for (int at = 0; at < graph->node_count; at++) {
        recomputed[at] = recomputed[at] && stages[at] && may_be_inner_product(stages[at]);
        is_unsettled |= recomputed[at];
    }
    for (int round = 0; is_unsettled && round < MOST_ROUNDS; round++)
        is_unsettled = drop_losers(scheduler, graph, stages, recomputed);
    for (int at = 0; is_unsettled && at < graph->node_count; at++)
        recomputed[at] = false;
}
