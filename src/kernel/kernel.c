// From the graph of a fusion to its tile program, and from that to text.
#include "kernel/kernel.h"

#include <inttypes.h>

Kernel *schedule_kernel(Scheduler *scheduler, const Graph *graph) {
    bool *stored = NEW_ARRAY(scheduler->arena, bool, graph->node_count);
    bool *is_output = NEW_ARRAY(scheduler->arena, bool, graph->node_count);
    for (int at = 0; at < graph->result_count; at++)
        is_output[value_maker(graph->results[at])->id] = true;
    LIST(Member) members = {0};
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        bool is_stage = is_output[at] || node->opcode == OP_COPY || node_stage_kind(node) != STAGE_MAP;
        stored[at] = is_stage || node->opcode == OP_PARAMETER || node->opcode == OP_RESULT;
        if (is_stage)
            PUSH(scheduler->arena, &members,
                 (Member){.stage = describe_stage(&scheduler->pool, &scheduler->elements, node, stored),
                          .is_output = is_output[at]});
    }
    Kernel *kernel = NEW(scheduler->arena, Kernel);
    if (!share_kernel(scheduler, members.count, members.items, true, kernel)) {
        fail_at(scheduler->elements.error, graph->results[0]->position,
                "internal error: fused stages cannot share a kernel");
        return NULL;
    }
    kernel->graph = graph;
    kernel->stored = stored;
    return kernel;
}

static void print_axis(const Axis *axis, FILE *stream) {
    fprintf(stream, "    %s %" PRId64 " (stride %" PRId64 ")",
            axis->is_tiled     ? "tiled"
            : axis->is_ordered ? "ordered"
                               : "free",
            axis->extent, axis->stride);
    if (axis->block && axis->block < axis->extent)
        fprintf(stream, ", %" PRId64 " in a block", axis->block);
    if (axis->lanes > 1)
        fprintf(stream, ", %d lanes", axis->lanes);
    if (axis->copies > 1)
        fprintf(stream, ", %d copies", axis->copies);
    if (axis->cuts.count)
        fprintf(stream, ", %d pieces", axis->cuts.count + 1);
    fprintf(stream, "%s%s\n", axis->is_unrolled ? ", unrolled" : "",
            axis->overlaps ? ", last turn overlaps" : "");
}

static void print_member(const Kernel *kernel, const Member *member, FILE *stream) {
    static const char *const kinds[] = {"map", "reduce", "scan", "update"};
    const Node *node = member->stage->node;
    const char *place = member->is_output ? "memory" : "registers";
    FOR_EACH (local, kernel->locals)
        if (value_maker(local->value) == node)
            place = "tile";
    fprintf(stream, "    %s %s = %s -> %s\n", member->is_epilogue ? "then map" : kinds[member->stage->kind],
            shape_text(node_result_shape(node, 0)).text, op_info[member->stage->root->opcode].hlo_name,
            place);
}

void kernel_print(const Kernel *kernel, int indent, FILE *stream) {
    Tiling tiling = kernel->tiling;
    if (!kernel->has_own_blocks)
        fprintf(stream, "%" PRId64 " tiles of %" PRId64 " in %" PRId64 ", ", tiling_tiles(tiling),
                tiling.block, tiling.extent);
    if (kernel->blocks)
        fprintf(stream, "%" PRId64 " blocks, %" PRId64 " shared bytes", kernel->blocks, kernel->shared_bytes);
    else
        fprintf(stream, "%s, %" PRId64 " local bytes", kernel->is_parallel ? "parallel" : "one thread",
                kernel->local_bytes);
    fprintf(stream, ", about %.0f cycles\n", kernel->cycles);
    FOR_EACH (nest, kernel->nests) {
        fprintf(stream, "%*s  nest", indent, "");
        static const char *const patterns[] = {"columns", "rows", "transpose", "product", "sweep"};
        if (kernel->blocks)
            fprintf(stream, ", %s",
                    nest->threads.terms > 1 || nest->threads.pattern ? patterns[nest->threads.pattern]
                                                                     : "flat");
        if (nest->threads.term_threads > 1)
            fprintf(stream, ", %d threads for each result", nest->threads.term_threads);
        const Product *product = &nest->threads.product;
        if (nest->threads.pattern == PATTERN_PRODUCT)
            fprintf(stream, ", tiles of %dx%dx%d%s", product->sides[0].width, product->sides[1].width,
                    product->sides[0].depth, product->sides[0].is_for_tensor_cores ? " on tensor cores" : "");
        const Sweep *sweep = &nest->threads.sweep;
        if (nest->threads.pattern == PATTERN_SWEEP)
            fprintf(stream, ", %d rows by %d terms on tensor cores", sweep->inners.items[0].held.width,
                    sweep->step_terms);
        if (nest->strip)
            fprintf(stream, ", in strips of %" PRId64, nest->strip);
        fprintf(stream, "\n");
        FOR_EACH (axis, nest->axes) {
            fprintf(stream, "%*s", indent, "");
            print_axis(axis, stream);
        }
        for (const Member *member = kernel->members; member < kernel->members + kernel->member_count;
             member++)
            if (member->nest == nest - kernel->nests.items) {
                fprintf(stream, "%*s", indent, "");
                print_member(kernel, member, stream);
            }
    }
}
