// Ops that compute each element alone, and calls of the scalar graphs that other ops apply.
#include "reference/evaluator.h"

static Operation operation_of(const Node *node) {
    return (Operation){node->opcode, node->shape.type, node->operands[node->operand_count - 1]->shape.type,
                       node->attributes};
}

static bool repeats_operand(const Node *node) {
    return node->operand_count == 2 && node->operands[0] == node->operands[1];
}

void evaluate_elementwise(const Step *step) {
    const Node *node = step->node;
    Operation operation = operation_of(node);
    if (step->rounding == ROUNDING_PLAIN) {
        const void *arrays[MAX_ELEMENTWISE_OPERANDS];
        for (int at = 0; at < node->operand_count; at++)
            arrays[at] = step->operands[at].low;
        elements_apply(&operation, arrays, step->results->low, shape_elements(node->shape));
        return;
    }
    Range operands[MAX_ELEMENTWISE_OPERANDS];
    for (int64_t index = 0, count = shape_elements(node->shape); index < count; index++) {
        for (int at = 0; at < node->operand_count; at++)
            operands[at] = array_load(&step->operands[at], index);
        array_store(step->results, index,
                    range_apply(&operation, operands, repeats_operand(node), step->rounding));
    }
}

void evaluate_iota(const Step *step) {
    Shape shape = step->node->shape;
    Walk along = walk_along(shape, step->node->attributes[DIMENSIONS]);
    Walk across = walk_across(shape, step->node->attributes[DIMENSIONS]);
    WALK (along) {
        Range value =
            exactly(element_convert((Element){.bits = (uint64_t)along.index[0]}, TYPE_S64, shape.type));
        WALK (across)
            array_store(step->results, along.offset + across.offset, value);
    }
}

void evaluate_repacking(const Step *step) {
    const Array *from = &step->operands[0], *to = step->results;
    int from_bits = type_info[from->type].bits, to_bits = type_info[to->type].bits;
    int from_count = to_bits > from_bits ? to_bits / from_bits : 1,
        to_count = from_bits * from_count / to_bits;
    for (int64_t group = 0, count = shape_elements(step->node->shape) / to_count; group < count; group++) {
        unsigned __int128 packed = 0;
        bool is_exact = true;
        for (int at = 0; at < from_count; at++) {
            Range piece = array_load(from, group * from_count + at);
            unsigned __int128 bits = 0;
            store_element(from->type, &bits, 0, piece.low);
            packed |= bits << at * from_bits;
            is_exact &= range_is_exact(piece);
        }
        for (int at = 0; at < to_count; at++) {
            unsigned __int128 bits = packed >> at * to_bits;
            array_store(to, group * to_count + at,
                        is_exact ? exactly(load_element(to->type, &bits, 0)) : UNDETERMINED);
        }
    }
}

static bool is_simple_scalar(const Node *node) {
    return !node->results && shape_elements(node->shape) == 1 &&
           (node->opcode == OP_PARAMETER || node->opcode == OP_CONSTANT || node_is_elementwise(node));
}

bool scalar_call_open(ScalarCall *call, const Step *step, int graph_number) {
    Evaluator *evaluator = step->evaluator;
    const Graph *graph = step->node->graphs[graph_number];
    // Each node has a place in `arguments`, and the parameters come first.
    *call = (ScalarCall){.evaluator = evaluator,
                         .graph = graph,
                         .rounding = evaluator->is_bounding ? ROUNDING_FUSED : ROUNDING_PLAIN,
                         .arguments = SCRATCH(evaluator, Range, graph->node_count),
                         .results = SCRATCH(evaluator, Range, graph->result_count)};
    for (int at = 0; at < graph->node_count && !call->arrays && !evaluator->error->failed; at++)
        if (!is_simple_scalar(graph->nodes[at]))
            call->arrays = SCRATCH(evaluator, Array, graph->parameter_count + graph->result_count);
    return !evaluator->error->failed;
}

static void call_on_arrays(ScalarCall *call) {
    const Graph *graph = call->graph;
    Array *results = call->arrays + graph->parameter_count;
    for (int at = 0; at < graph->parameter_count; at++) {
        Range *argument = &call->arguments[at]; // Its own memory holds it as an array.
        call->arrays[at] =
            (Array){graph->nodes[at]->shape.type, (char *)&argument->low, (char *)&argument->high, NULL};
        array_store(&call->arrays[at], 0, *argument);
    }
    bool is_evaluated =
        !call->evaluator->error->failed && evaluate_graph(call->evaluator, graph, call->arrays, results);
    for (int at = 0; at < graph->result_count; at++) {
        if (is_evaluated)
            call->results[at] = array_load(&results[at], 0);
        array_release(&results[at]);
    }
}

void scalar_call(ScalarCall *call) {
    const Graph *graph = call->graph;
    if (call->arrays) {
        call_on_arrays(call);
        return;
    }
    Range *values = call->arguments, operands[MAX_ELEMENTWISE_OPERANDS];
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (node->opcode == OP_CONSTANT) {
            values[at] = exactly(load_element(node->shape.type, node->data, 0));
            continue;
        }
        for (int operand = 0; operand < node->operand_count; operand++)
            operands[operand] = values[node->operands[operand]->id];
        Operation operation = operation_of(node);
        values[at] = range_apply(&operation, operands, repeats_operand(node), call->rounding);
    }
    for (int at = 0; at < graph->result_count; at++)
        call->results[at] = values[graph->results[at]->id];
}

void evaluate_map(const Step *step) {
    ScalarCall call;
    if (!scalar_call_open(&call, step, 0))
        return;
    for (int64_t index = 0, count = shape_elements(step->node->shape); index < count; index++) {
        for (int at = 0; at < step->node->operand_count; at++)
            call.arguments[at] = array_load(&step->operands[at], index);
        scalar_call(&call);
        array_store(step->results, index, call.results[0]);
    }
}
