// Inlining: replaces every call and fusion by the nodes of its graph, and drops copies.
//
// Works from the entry down, so a node is copied once for each place where it ends up, however deep the
// calls are nested. The size of the outcome is worked out first, since it can be exponential.
#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

enum { MAX_INLINED_NODES = 5000000 };

// A graph counts once for each node that uses it, as later passes specialise loops and branches.
static int64_t inlined_size(Arena *arena, PairMap *known, const Graph *graph) {
    int64_t *size = pair_map_get(known, graph, NULL);
    if (size)
        return *size;
    size = NEW(arena, int64_t);
    *size = graph->node_count;
    for (int at = 0; at < graph->node_count; at++)
        for (int used = 0; used < graph->nodes[at]->graph_count; used++)
            *size += inlined_size(arena, known, graph->nodes[at]->graphs[used]);
    *size = smaller(*size, MAX_INLINED_NODES + 1);
    pair_map_set(arena, known, graph, NULL, size);
    return *size;
}

static const Graph *inline_graph(const Builder *outer, const Graph *graph) {
    const Graph *inlined = pair_map_get(outer->state, graph, NULL);
    if (inlined)
        return inlined;
    Builder builder = builder_nested(outer);
    Node *all = build_inline(&builder, graph, build_parameters_like(&builder, graph));
    inlined = builder_finish(&builder, graph->result_count, all->results ? all->operands : &all);
    pair_map_set(builder.arena, outer->state, graph, NULL, (void *)inlined);
    return inlined;
}

static Node *inline_node(Builder *builder, const Node *node) {
    if (node->opcode == OP_COPY)
        return node->operands[0];
    if (node->opcode == OP_CALL || node->opcode == OP_FUSION)
        return build_inline(builder, node->graphs[0], node->operands);
    return node->graph_count ? build_with_graphs(builder, node, inline_graph) : NULL;
}

bool inline_calls(Module *module, const PassOptions *options, Error *error) {
    (void)options;
    if (inlined_size(&module->arena, &(PairMap){0}, module->entry) > MAX_INLINED_NODES)
        return fail(error, "the program is too large: inlining its calls would give over %d operations",
                    MAX_INLINED_NODES);
    PairMap inlined = {0};
    Builder root = builder_open(module, error);
    root.simplify = inline_node;
    root.state = &inlined;
    return set_entry(module, inline_graph(&root, module->entry));
}
