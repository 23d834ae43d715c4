#include "kernel/panel.h"

#include "base/integer.h"
#include "kernel/blocks.h"

#include <math.h>
#include <stdlib.h>

enum {
    VECTOR_BYTES = 16,
    FETCHED_BYTES = 48, // By a multiprocessor in a cycle, from the second cache.
    STEP_CYCLES = 700,  // A step waits at least for one load from there, and for a barrier.
};

int64_t frame_extent(const Frame *frame, FrameRole role) {
    int64_t extent = 1;
    FOR_EACH (digit, frame->roles[role])
        extent *= digit->extent;
    return extent;
}

Digits domain_digits(Arena *arena, const Stage *stage, uint64_t dimensions) {
    Digits digits = {0};
    for (int at = 0; at < stage->domain.rank; at++)
        if (dimensions >> at & 1 && stage->domain.sizes[at] > 1)
            PUSH(arena, &digits, (Digit){shape_stride(stage->domain, at), stage->domain.sizes[at], 1});
    return digits;
}

// They multiply narrow factors exactly, and sum in 32 bits. Their f32 is tf32.
ElementType tensor_core_type(const Stage *stage) {
    static const ElementType types[][2] = {{TYPE_S32, TYPE_S8}, {TYPE_F32, TYPE_BF16}, {TYPE_F32, TYPE_F16}};
    for (int at = 0; at < COUNT_OF(types); at++)
        if (stage->domain.type == types[at][0] && type_holds(types[at][1], stage->factor_types[0]) &&
            type_holds(types[at][1], stage->factor_types[1]))
            return types[at][1];
    return stage->rounds_factors ? TYPE_F32 : TYPE_COUNT;
}

// The load that moves the most of a factor, if any.
static const Access *main_access(const Stage *stage, uint64_t dimensions) {
    const Access *best = NULL;
    FOR_EACH (access, stage->reads)
        if (access->source && !(access->offset->dependencies & ~dimensions) &&
            (!best || shape_bytes(access->source->shape) > shape_bytes(best->source->shape)))
            best = access;
    return best;
}

// Threads fetch a factor along the direction in which it is contiguous, in vectors if those are aligned.
Panel open_panel(const Frame *frame, int factor, FrameRole places) {
    const Stage *stage = frame->stage;
    ElementType type = tensor_core_type(stage);
    Panel panel = {
        frame,     factor, places, type == TYPE_COUNT ? stage->domain.type : type, type != TYPE_COUNT,
        .lanes = 1};
    const Access *access = main_access(stage, stage->factor_dimensions[factor]);
    if (!access)
        return panel;
    FOR_EACH (digit, access->digits)
        if (llabs(digit->step == STEP_IRREGULAR ? 0 : digit->step) == 1)
            panel.is_contiguous_in_terms = stage_is_ordered_at(stage, digit->stride);
    Digits along = frame->roles[panel.is_contiguous_in_terms ? FRAME_TERMS : places];
    Axis axis = {.stride = along.items[along.count - 1].stride,
                 .extent = along.items[along.count - 1].extent};
    for (int lanes = VECTOR_BYTES / type_bytes(panel.type); lanes > 1 && panel.lanes == 1; lanes /= 2)
        if (axis.extent % lanes == 0 && is_aligned_for_lanes(access, &axis, lanes) &&
            lanes * stage->effort.size <= 1000)
            panel.lanes = lanes;
    return panel;
}

// A tensor core's panel lies as its source does. Any other has a row for each term, as threads read it.
void place_panel(Panel *panel, int width, int depth, int *step_bytes) {
    int bytes = type_bytes(panel->type);
    panel->width = width;
    panel->depth = depth;
    panel->has_terms_in_rows = panel->is_for_tensor_cores && panel->is_contiguous_in_terms;
    // The padding moves each row on by some banks.
    panel->pitch = (panel->has_terms_in_rows ? depth : width) +
                   (panel->is_for_tensor_cores || panel->is_contiguous_in_terms ? VECTOR_BYTES / bytes : 0);
    if (panel->is_for_tensor_cores && bytes == 4 && !panel->has_terms_in_rows) // Read 8 words to a row.
        panel->pitch += VECTOR_BYTES / bytes;
    panel->start = *step_bytes;
    panel->bytes = panel->pitch * (panel->has_terms_in_rows ? width : depth) * bytes;
    *step_bytes += panel->bytes;
    while (panel->lanes > 1 && panel->lanes * GPU_BLOCK_THREADS > width * depth)
        panel->lanes /= 2;
}

double fetch_cycles(const Panel *panel, double work_for_element) {
    return (double)panel->width * panel->depth *
           ((double)type_bytes(panel->type) / FETCHED_BYTES +
            (work_for_element + 6.0 / panel->lanes) / THREAD_OPERATIONS);
}

double stepped_cycles(const Target *target, int64_t blocks, int resident, int64_t steps, double step,
                      double last) {
    double turns = ceil((double)blocks / target->multiprocessors), sharing = fmin(turns, resident);
    return turns *
           ((double)steps * fmax(step, (STEP_CYCLES + step / 2) / sharing) + last + STEP_CYCLES / sharing);
}
