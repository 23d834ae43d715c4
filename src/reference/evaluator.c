// Evaluating graphs and control flow, node by node.
//
// A graph drops its reference to a value before the value's last user runs. So an array is freed after
// its last use, and an update in a loop works in place.
#include "reference/evaluator.h"

#include "base/integer.h"
#include "ir/custom_call.h"

enum { MAX_DEPTH = 256 };

static void (*const evaluators[OP_COUNT])(const Step *step) = {
    [OP_IOTA] = evaluate_iota,
    [OP_BITCAST_CONVERT] = evaluate_repacking,
    [OP_BROADCAST] = evaluate_rearrangement,
    [OP_TRANSPOSE] = evaluate_rearrangement,
    [OP_REVERSE] = evaluate_rearrangement,
    [OP_SLICE] = evaluate_rearrangement,
    [OP_SLIDE] = evaluate_rearrangement,
    [OP_PAD] = evaluate_pad,
    [OP_CONCATENATE] = evaluate_concatenate,
    [OP_DYNAMIC_SLICE] = evaluate_dynamic_slice,
    [OP_DYNAMIC_UPDATE_SLICE] = evaluate_dynamic_slice,
    [OP_GATHER] = evaluate_gather,
    [OP_SCATTER] = evaluate_scatter,
    [OP_REDUCE] = evaluate_reduce,
    [OP_REDUCE_WINDOW] = evaluate_reduce_window,
    [OP_SELECT_AND_SCATTER] = evaluate_select_and_scatter,
    [OP_SCAN] = evaluate_scan,
    [OP_MAP] = evaluate_map,
    [OP_DOT] = evaluate_dot,
    [OP_CONVOLUTION] = evaluate_convolution,
    [OP_SORT] = evaluate_sort,
    [OP_TOP_K] = evaluate_sort,
    [OP_ARGSORT] = evaluate_sort,
};

static void release_all(Array *arrays, int count) {
    for (int at = 0; arrays && at < count; at++)
        array_release(&arrays[at]);
}

static Array take(Array *array) {
    Array taken = *array;
    *array = (Array){0};
    return taken;
}

void leave_undetermined(const Node *node, const Array *results) {
    for (int at = 0; at < node_result_count(node); at++)
        array_fill(&results[at], shape_elements(node_result_shape(node, at)), UNDETERMINED);
}

static void give_up_on_branch(Evaluator *evaluator, const Node *node, Array *results) {
    for (int at = 0; at < node_result_count(node); at++)
        if (!array_allocate(evaluator, node_result_shape(node, at), &results[at]))
            return;
    leave_undetermined(node, results);
}

static void evaluate_while(Evaluator *evaluator, const Node *node, Array *state, Array *results) {
    Array *arguments = SCRATCH(evaluator, Array, node->operand_count);
    while (!evaluator->error->failed) {
        Array verdict = {0};
        for (int at = 0; at < node->operand_count; at++)
            arguments[at] = array_share(state[at]);
        bool is_evaluated = evaluate_graph(evaluator, node->graphs[0], arguments, &verdict);
        Range goes_on = is_evaluated ? array_load(&verdict, 0) : (Range){0};
        array_release(&verdict);
        if (!range_is_exact(goes_on)) {
            give_up_on_branch(evaluator, node, results);
            return;
        }
        for (int at = 0; at < node->operand_count; at++)
            (goes_on.low.bits ? arguments : results)[at] = take(&state[at]);
        if (!goes_on.low.bits)
            return;
        evaluate_graph(evaluator, node->graphs[1], arguments, state);
    }
}

static void evaluate_conditional(Evaluator *evaluator, const Node *node, Array *operands, Array *results) {
    Range selector = array_load(&operands[0], 0);
    if (!range_is_exact(selector)) {
        give_up_on_branch(evaluator, node, results);
        return;
    }
    int branch = operands[0].type == TYPE_PRED
                     ? !selector.low.bits
                     : (int)smaller((int64_t)selector.low.bits, node->graph_count - 1);
    int first = 1;
    for (int at = 0; at < branch; at++)
        first += node->graphs[at]->parameter_count;
    release_all(operands, first);
    int end = first + node->graphs[branch]->parameter_count;
    release_all(operands + end, node->operand_count - end);
    evaluate_graph(evaluator, node->graphs[branch], operands + first, results);
}

static void evaluate_custom_call(Evaluator *evaluator, const Node *node, const Array *operands,
                                 Array *results) {
    if (!evaluator->call) {
        fail(evaluator->error, "the custom call '%.100s' is not supported: the reference has no handlers",
             custom_call_target(node));
        return;
    }
    void **arrays = SCRATCH(evaluator, void *, node->operand_count + node_result_count(node));
    for (int at = 0; arrays && at < node->operand_count; at++)
        arrays[at] = operands[at].low;
    for (int at = 0; arrays && at < node_result_count(node); at++) {
        int64_t operand = node->attributes[CUSTOM_CALL_ALIASES].values[at];
        if (!array_allocate(evaluator, node_result_shape(node, at), &results[at]))
            return;
        arrays[node->operand_count + at] = results[at].low;
        if (operand >= 0) {
            array_copy(&results[at], &operands[operand], node_result_shape(node, at));
            arrays[operand] = results[at].low;
        }
    }
    if (arrays)
        evaluator->call(evaluator->call_state, node, arrays, evaluator->error);
}

static void evaluate_into_arrays(const Step *step, Array *results) {
    const Node *node = step->node;
    bool updates = node->opcode == OP_DYNAMIC_UPDATE_SLICE || node->opcode == OP_SCATTER,
         has_elements = false;
    for (int at = 0; at < node_result_count(node); at++) {
        Shape shape = node_result_shape(node, at);
        if (updates && array_is_unshared(step->operands[at]))
            results[at] = array_share(step->operands[at]);
        else if (!array_allocate(step->evaluator, shape, &results[at]))
            return;
        if (updates)
            array_copy(&results[at], &step->operands[at], shape);
        has_elements |= shape_elements(shape) > 0;
    }
    if (has_elements)
        (node_is_elementwise(node) ? evaluate_elementwise : evaluators[node->opcode])(step);
}

bool evaluate_node(Evaluator *evaluator, const Node *node, Rounding rounding, Array *operands,
                   Array *results) {
    const Block *mark = evaluator->scratch;
    switch (node->opcode) {
    case OP_CONSTANT:
        results[0] = array_borrow(node->shape.type, node->data);
        break;
    case OP_RESULT: // Its operand is the one value that it names.
    case OP_TUPLE:
    case OP_RESHAPE:
    case OP_COPY:
        for (int at = 0; at < node->operand_count; at++)
            results[at] = take(&operands[at]);
        break;
    case OP_CALL:
    case OP_FUSION:
        evaluate_graph(evaluator, node->graphs[0], operands, results);
        break;
    case OP_WHILE:
        evaluate_while(evaluator, node, operands, results);
        break;
    case OP_CONDITIONAL:
        evaluate_conditional(evaluator, node, operands, results);
        break;
    case OP_CUSTOM_CALL:
        evaluate_custom_call(evaluator, node, operands, results);
        break;
    case OP_PARAMETER:
        fail(evaluator->error, "a parameter has no value outside its graph");
        break;
    default:
        evaluate_into_arrays(&(Step){evaluator, node, operands, results, rounding}, results);
    }
    release_all(operands, node->operand_count);
    scratch_rewind(evaluator, mark);
    if (evaluator->error->failed && !evaluator->error->position.line) {
        evaluator->error->position = (Position){.line = node->position.line, .column = node->position.column};
        add_origin(evaluator->error, node->position.origin);
    }
    return !evaluator->error->failed;
}

typedef struct {
    int first_value; // Where the node's results are among the graph's values.
    bool feeds_sum;  // Whether a product here could become part of a fused multiply-add.
} NodePlan;

typedef struct {
    NodePlan *nodes;
    Array *values, *operands;
    int *uses; // Still to come, for each value.
    int value_count;
} Frame;

static int value_read_by(const Frame *frame, const Node *node, int operand) {
    int first = frame->nodes[node->operands[operand]->id].first_value;
    return node->opcode == OP_RESULT ? first + (int)attribute_value(node, RESULT_NUMBER) : first;
}

static bool frame_open(Evaluator *evaluator, const Graph *graph, Frame *frame) {
    int64_t most_operands = 0;
    if (!(frame->nodes = SCRATCH(evaluator, NodePlan, graph->node_count)))
        return false;
    for (int at = 0; at < graph->node_count; at++) {
        frame->nodes[at].first_value = frame->value_count;
        frame->value_count += node_result_count(graph->nodes[at]);
        most_operands = larger(most_operands, graph->nodes[at]->operand_count);
    }
    frame->values = SCRATCH(evaluator, Array, frame->value_count);
    frame->operands = SCRATCH(evaluator, Array, most_operands);
    frame->uses = SCRATCH(evaluator, int, frame->value_count);
    if (!frame->values || !frame->operands || !frame->uses)
        return false;
    for (int at = 0; at < graph->result_count; at++) {
        NodePlan *result = &frame->nodes[graph->results[at]->id];
        frame->uses[result->first_value]++;
        result->feeds_sum = evaluator->depth > 1;
    }
    for (int at = graph->node_count - 1; at >= 0; at--) {
        const Node *node = graph->nodes[at];
        bool may_add = node->opcode == OP_ADD || node->opcode == OP_SUBTRACT || node->graph_count > 0;
        for (int operand = 0; operand < node->operand_count; operand++) {
            frame->uses[value_read_by(frame, node, operand)]++;
            frame->nodes[node->operands[operand]->id].feeds_sum |= may_add || frame->nodes[at].feeds_sum;
        }
    }
    return true;
}

static Array use_value(Frame *frame, int value) {
    return --frame->uses[value] ? array_share(frame->values[value]) : take(&frame->values[value]);
}

static void run_frame(Evaluator *evaluator, const Graph *graph, Frame *frame, Array *arguments,
                      Array *results) {
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        const NodePlan *plan = &frame->nodes[at];
        Rounding rounding = plan->feeds_sum ? ROUNDING_FUSED : ROUNDING_STATED;
        for (int operand = 0; operand < node->operand_count; operand++)
            frame->operands[operand] = use_value(frame, value_read_by(frame, node, operand));
        if (at < graph->parameter_count)
            frame->values[plan->first_value] = take(&arguments[at]);
        else if (!evaluate_node(evaluator, node, evaluator->is_bounding ? rounding : ROUNDING_PLAIN,
                                frame->operands, &frame->values[plan->first_value]))
            return;
        for (int value = plan->first_value; value < plan->first_value + node_result_count(node); value++)
            if (!frame->uses[value])
                array_release(&frame->values[value]);
    }
    for (int at = 0; at < graph->result_count; at++)
        results[at] = use_value(frame, frame->nodes[graph->results[at]->id].first_value);
}

bool evaluate_graph(Evaluator *evaluator, const Graph *graph, Array *arguments, Array *results) {
    const Block *mark = evaluator->scratch;
    Frame frame = {0};
    if (++evaluator->depth > MAX_DEPTH)
        fail(evaluator->error, "the reference takes computations nested up to %d deep", MAX_DEPTH);
    else if (frame_open(evaluator, graph, &frame))
        run_frame(evaluator, graph, &frame, arguments, results);
    evaluator->depth--;
    release_all(arguments, graph->parameter_count);
    release_all(frame.values, frame.value_count);
    scratch_rewind(evaluator, mark);
    return !evaluator->error->failed;
}

void release_results(Evaluator *evaluator, Array *results, int count) {
    release_all(results, count);
    scratch_rewind(evaluator, NULL);
}

Array *evaluate_entry(Evaluator *evaluator, const Graph *graph, const void *const *arguments) {
    Array *results = SCRATCH(evaluator, Array, graph->result_count + graph->parameter_count);
    if (!results)
        return NULL;
    Array *borrowed = results + graph->result_count;
    for (int at = 0; at < graph->parameter_count; at++)
        borrowed[at] = array_borrow(graph->nodes[at]->shape.type, arguments[at]);
    if (evaluate_graph(evaluator, graph, borrowed, results))
        return results;
    release_results(evaluator, results, graph->result_count);
    return NULL;
}
