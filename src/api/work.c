#include "api/work.h"

#include <math.h>

typedef struct {
    Arena *arena;
    PairMap known; // By graph, and whether it lies inside a kernel.
} Counter;

static Work graph_work(Counter *counter, const Graph *graph, bool in_kernel);

static void add_work(Work *total, Work part, double times) {
    total->flops += part.flops * times;
    total->transcendentals += part.transcendentals * times;
    total->bytes += part.bytes * times;
}

static double node_bytes(const Node *node) {
    double bytes = 0;
    for (int at = 0; at < node->operand_count; at++)
        bytes += (double)shape_bytes(node->operands[at]->shape);
    for (int at = 0; at < node_result_count(node); at++)
        bytes += (double)shape_bytes(node_result_shape(node, at));
    return bytes;
}

// How many times a reduction, scan, scatter or sort calls its graph on scalars.
static double graph_calls(const Node *node) {
    Shape input = node->operands[node->opcode == OP_SCATTER ? node->operand_count - 1 : 0]->shape;
    return (double)shape_elements(input) *
           (node->opcode == OP_ARGSORT ? log2((double)input.sizes[1] + 1) : 1);
}

static Work node_work(Counter *counter, const Node *node, bool in_kernel) {
    Work work = {0};
    if (node_has_trait(node, TRAIT_MATH))
        work.transcendentals = (double)shape_elements(node->shape);
    else if (node_is_elementwise(node))
        work.flops = (double)shape_elements(node->shape) * (node->opcode == OP_FMA ? 2 : 1);
    else if (node->opcode == OP_DOT)
        work.flops = 2 * (double)shape_elements(node->operands[0]->shape) * (double)node->shape.sizes[2];
    bool has_kernels = node->opcode == OP_WHILE || node->opcode == OP_CONDITIONAL;
    for (int at = 0; at < node->graph_count; at++) {
        Work inner = graph_work(counter, node->graphs[at], in_kernel || !has_kernels);
        if (node->opcode != OP_CONDITIONAL)
            add_work(&work, inner, node_has_trait(node, TRAIT_CONTROL) ? 1 : graph_calls(node));
        else if (inner.flops + inner.bytes > work.flops + work.bytes)
            work = inner;
    }
    if (!in_kernel && !has_kernels && node->operand_count && node->opcode != OP_RESULT && !node_is_view(node))
        work.bytes += node_bytes(node);
    return work;
}

// Recurs as deep as graphs nest, which the readers limit.
static Work graph_work(Counter *counter, const Graph *graph, bool in_kernel) {
    const Work *known = pair_map_get(&counter->known, graph, in_kernel ? graph : NULL);
    if (known)
        return *known;
    Work *work = NEW(counter->arena, Work);
    for (int at = 0; at < graph->node_count; at++)
        add_work(work, node_work(counter, graph->nodes[at], in_kernel), 1);
    pair_map_set(counter->arena, &counter->known, graph, in_kernel ? graph : NULL, work);
    return *work;
}

Work count_work(Arena *arena, const Graph *fused) {
    return graph_work(&(Counter){.arena = arena}, fused, false);
}
