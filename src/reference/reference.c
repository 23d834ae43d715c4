// Running a graph or a node on the caller's arrays.
#include "reference/reference.h"

#include "reference/evaluator.h"

static void copy_out(void *data, const Array *array, Shape shape) {
    Array result = array_borrow(shape.type, data);
    array_copy(&result, array, shape);
}

bool reference_run(const Graph *graph, const void *const *arguments, void *const *results, Error *error) {
    return reference_run_calling(graph, NULL, NULL, arguments, results, error);
}

bool reference_run_calling(const Graph *graph, ReferenceCall call, void *state, const void *const *arguments,
                           void *const *results, Error *error) {
    Evaluator evaluator = {.call = call, .call_state = state, .error = error};
    Array *arrays = evaluate_entry(&evaluator, graph, arguments);
    if (!arrays)
        return false;
    for (int at = 0; at < graph->result_count; at++)
        copy_out(results[at], &arrays[at], graph->results[at]->shape);
    release_results(&evaluator, arrays, graph->result_count);
    return true;
}

bool reference_run_node(const Node *node, const void *const *operands, void *const *results, Error *error) {
    Evaluator evaluator = {.error = error};
    int count = node_result_count(node);
    Array *arrays = SCRATCH(&evaluator, Array, count + node->operand_count);
    if (!arrays)
        return false;
    Node plain = *node; // A prototype may list its one result.
    if (count == 1)
        plain.shape = node_result_shape(node, 0);
    for (int at = 0; at < node->operand_count; at++)
        arrays[count + at] = array_borrow(node->operands[at]->shape.type, operands[at]);
    bool is_evaluated = evaluate_node(&evaluator, &plain, ROUNDING_PLAIN, arrays + count, arrays);
    for (int at = 0; is_evaluated && at < count; at++)
        copy_out(results[at], &arrays[at], node_result_shape(node, at));
    release_results(&evaluator, arrays, count);
    return is_evaluated;
}
