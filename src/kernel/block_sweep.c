// Schedules a sweep: reductions along the columns of products that are never stored.
//
// Attention is the usual case. Its maximum, its sum, its last product and each of its gradients is a sweep
// that computes the scores anew. A block takes some rows, and goes along the columns of the inner products in
// steps.
//
// Each dimension of a reduction stands for a digit of the first inner product's domain, which gives its role
// and its place among the others. So all the stages count their batches, rows and terms alike.
#include "base/integer.h"
#include "kernel/blocks.h"
#include "kernel/panel.h"

#include <math.h>
#include <string.h>

enum {
    FEWEST_SWEPT = 32, // Rows, and terms.
    FEWEST_INNER_TERMS = 8,
    LONGEST_STEP = 64,
    WARPS = GPU_BLOCK_THREADS / GPU_WARP_THREADS,
    SPARE_REGISTERS = 48, // For addresses, and for the elements on their way from one product to the next.
    MOST_REGISTERS = 255,
    BLOCK_REGISTERS = 128, // With no more for each thread, two blocks share a multiprocessor.
};

bool may_be_inner_product(const Stage *stage) {
    int64_t terms = stage_extent(stage, stage->ordered);
    return stage->factor_dimensions[0] && stage->factor_dimensions[1] && terms >= FEWEST_INNER_TERMS &&
           terms <= MOST_INNER_TERMS && tensor_core_type(stage) != TYPE_COUNT;
}

static bool factor_varies(const Stage *stage, int factor, Digit digit) {
    for (int at = 0; at < stage->domain.rank; at++) {
        int64_t stride = shape_stride(stage->domain, at);
        if (stage->factor_dimensions[factor] >> at & 1 && stride < digit.stride * digit.extent &&
            digit.stride < stride * stage->domain.sizes[at])
            return true;
    }
    return false;
}

static bool factor_varies_along(const Frame *frame, int factor, FrameRole role) {
    FOR_EACH (digit, frame->roles[role])
        if (factor_varies(frame->stage, factor, *digit))
            return true;
    return false;
}

// The factor that has the columns, if they are its alone and the rows the other's. Otherwise -1.
static int column_factor(const Frame *frame) {
    for (int factor = 0; factor < 2; factor++)
        if (!factor_varies_along(frame, factor, FRAME_ROWS) &&
            !factor_varies_along(frame, !factor, FRAME_COLUMNS))
            return factor;
    return -1;
}

// The digit of the inner product's domain that a digit of its reader's stands for. Its stride is 0 if none
// does.
static Digit inner_digit(const Stage *inner, const Access *read, Digit digit) {
    int64_t stride = access_map_forward(read, digit.stride, digit.extent);
    return (Digit){stride ? access_map_back(&inner->write, stride, digit.extent) : 0, digit.extent, 1};
}

static const Access *find_read(const Stage *stage, const Stage *inner) {
    FOR_EACH (access, stage->reads)
        if (access->source == inner->node)
            return access;
    return NULL;
}

// `read` is its access to the first inner product.
static Frame *frame_reduction(Arena *arena, const Stage *stage, const Stage *inner, const Access *read) {
    Frame *frame = NEW(arena, Frame);
    frame->stage = stage;
    Digits digits = domain_digits(arena, stage, ~(uint64_t)0);
    int swept = 0;
    for (int at = 0; at < digits.count; at++) { // Sorts by the stride in the inner product, kept in `step`.
        Digit digit = digits.items[at], within = inner_digit(inner, read, digit);
        if (within.stride && stage_is_ordered_at(stage, digit.stride))
            swept = factor_varies(inner, 1, within);
        digit.step = within.stride;
        int place = at;
        for (; place && digits.items[place - 1].step < digit.step; place--)
            digits.items[place] = digits.items[place - 1];
        digits.items[place] = digit;
    }
    FOR_EACH (digit, digits) {
        FrameRole role = stage_is_ordered_at(stage, digit->stride)                             ? FRAME_TERMS
                         : !digit->step                                                        ? FRAME_COLUMNS
                         : factor_varies(inner, swept, (Digit){digit->step, digit->extent, 1}) ? FRAME_BATCH
                                                                                               : FRAME_ROWS;
        PUSH(arena, &frame->roles[role], *digit);
    }
    return frame;
}

// NULL unless the reduction reads each of its elements once, whatever the column.
static Frame *frame_inner(Arena *arena, const Frame *reduction, const Stage *inner, const Access *read) {
    static const FrameRole roles[][2] = {
        {FRAME_BATCH, FRAME_BATCH}, {FRAME_ROWS, FRAME_ROWS}, {FRAME_TERMS, FRAME_COLUMNS}};
    Frame *frame = NEW(arena, Frame);
    frame->stage = inner;
    frame->roles[FRAME_TERMS] = domain_digits(arena, inner, inner->ordered);
    int64_t elements = 1;
    for (int at = 0; at < COUNT_OF(roles); at++)
        FOR_EACH (digit, reduction->roles[roles[at][0]]) {
            Digit within = inner_digit(inner, read, *digit);
            if (!within.stride)
                return NULL;
            PUSH(arena, &frame->roles[roles[at][1]], within);
            elements *= digit->extent;
        }
    return elements == shape_elements(inner->node->shape) && column_factor(frame) >= 0 ? frame : NULL;
}

static bool are_same_frames(const Frame *first, const Frame *second) {
    for (int role = 0; role < FRAME_ROLES; role++) {
        Digits left = first->roles[role], right = second->roles[role];
        if (left.count != right.count ||
            (left.count && memcmp(left.items, right.items, (size_t)left.count * sizeof(Digit)) != 0))
            return false;
    }
    return true;
}

static bool add_inner(Arena *arena, Sweep *sweep, const Frame *frame) {
    FOR_EACH (known, sweep->inners)
        if (known->held.frame->stage == frame->stage)
            return are_same_frames(known->held.frame, frame);
    int swept = column_factor(frame);
    PUSH(arena, &sweep->inners,
         (InnerProduct){open_panel(frame, !swept, FRAME_ROWS), open_panel(frame, swept, FRAME_COLUMNS)});
    return true;
}

static bool is_inner(const Member *member) {
    return !member->is_output && may_be_inner_product(member->stage);
}

static bool add_reduction(Arena *arena, const Kernel *kernel, Sweep *sweep, const Stage *stage) {
    const Stage *first = kernel->members[0].stage;
    if (stage->kind != STAGE_REDUCE || !stage->is_monoid || !find_read(stage, first))
        return false;
    const Frame *frame = frame_reduction(arena, stage, first, find_read(stage, first));
    if (smaller(frame_extent(frame, FRAME_ROWS), frame_extent(frame, FRAME_TERMS)) < FEWEST_SWEPT)
        return false;
    FOR_EACH (access, stage->reads) {
        const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
        const Frame *inner = maker && is_inner(maker) && access == find_read(stage, maker->stage)
                                 ? frame_inner(arena, frame, maker->stage, access)
                                 : NULL;
        if (maker && !(inner && add_inner(arena, sweep, inner)))
            return false;
    }
    Panel panel = {.frame = frame};
    if (frame->roles[FRAME_COLUMNS].count) {
        if (frame_extent(frame, FRAME_COLUMNS) > MOST_SWEEP_COLUMNS || !stage->factor_dimensions[0] ||
            stage->domain.type != TYPE_F32 || tensor_core_type(stage) == TYPE_COUNT ||
            column_factor(frame) < 0)
            return false;
        panel = open_panel(frame, column_factor(frame), FRAME_COLUMNS);
        panel.deals_terms = panel.type == TYPE_F32;
    }
    PUSH(arena, &sweep->reductions, panel);
    return true;
}

static bool reads_member(const Kernel *kernel, const Stage *stage) {
    FOR_EACH (access, stage->reads)
        if (access->source && kernel_member(kernel, access->source))
            return true;
    return false;
}

// What tensor cores go through of a role, in whole matrices.
static double padded_bytes(const Panel *panel, FrameRole role) {
    int bytes = type_bytes(panel->type);
    return (double)round_up(frame_extent(panel->frame, role) * bytes,
                            role == FRAME_TERMS ? MATRIX_TERM_BYTES : MATRIX_ROWS * bytes);
}

static int64_t count_blocks(const Sweep *sweep) {
    const Panel *held = &sweep->inners.items[0].held;
    return frame_extent(held->frame, FRAME_BATCH) *
           ceiling_divide(frame_extent(held->frame, FRAME_ROWS), held->width);
}

// The held factors pass through shared memory one at a time, before the steps begin.
static int64_t lay_out(Sweep *sweep) {
    int64_t held_bytes = 0;
    sweep->step_bytes = 0;
    FOR_EACH (inner, sweep->inners) {
        int depth = (int)power_of_two_at_least((int64_t)padded_bytes(&inner->held, FRAME_TERMS)) /
                    type_bytes(inner->held.type);
        place_panel(&inner->held, sweep->row_parts * MATRIX_ROWS * WARPS, depth, &(int){0});
        place_panel(&inner->swept, sweep->step_terms, depth, &sweep->step_bytes);
        held_bytes = larger(held_bytes, inner->held.bytes);
    }
    FOR_EACH (panel, sweep->reductions)
        if (panel->places == FRAME_COLUMNS)
            place_panel(
                panel,
                (int)power_of_two_at_least(larger(frame_extent(panel->frame, FRAME_COLUMNS), MATRIX_ROWS)),
                sweep->step_terms, &sweep->step_bytes);
    sweep->steps =
        ceiling_divide(frame_extent(sweep->reductions.items[0].frame, FRAME_TERMS), sweep->step_terms);
    return larger(held_bytes, 2 * (int64_t)sweep->step_bytes);
}

static double sweep_cycles(const Target *target, const Sweep *sweep, int64_t shared_bytes) {
    double rows = sweep->inners.items[0].held.width, held_bytes = 0, depth_bytes = 0, totals = 0, work = 0,
           fetching = 0;
    FOR_EACH (inner, sweep->inners) {
        held_bytes += padded_bytes(&inner->held, FRAME_TERMS);
        fetching += fetch_cycles(&inner->swept, 0);
    }
    FOR_EACH (panel, sweep->reductions) {
        work = fmax(work, panel->frame->stage->effort.work) + 1; // Siblings share most of theirs.
        if (panel->width) {
            depth_bytes += padded_bytes(panel, FRAME_COLUMNS);
            totals += (double)frame_extent(panel->frame, FRAME_COLUMNS);
            fetching += fetch_cycles(panel, 0);
        }
    }
    double registers =
        SPARE_REGISTERS + (rows * (held_bytes / 4 + totals) + sweep->step_bytes / 4.0) / GPU_BLOCK_THREADS;
    if (registers + rows * totals / GPU_BLOCK_THREADS > MOST_REGISTERS || shared_bytes > target->level1_bytes)
        return INFINITY; // A long sum has two sets of totals.
    depth_bytes += held_bytes;
    double multiplying = rows * depth_bytes / TENSOR_CORE_BYTES + WARPS * depth_bytes / BANK_ROW_BYTES / 2,
           evaluating = rows * work / THREAD_OPERATIONS;
    double step =
        sweep->step_terms * (fmax(multiplying, evaluating) + fmin(multiplying, evaluating) / 2) + fetching;
    int resident = 1 + (registers <= BLOCK_REGISTERS && 2 * shared_bytes <= target->level1_bytes);
    return stepped_cycles(target, count_blocks(sweep), resident, sweep->steps, step,
                          rows * (held_bytes + 4 * totals) / 32);
}

static void choose_sizes(Scheduler *scheduler, const Sweep *plain, Nest *nest) {
    nest->cycles = INFINITY;
    for (int parts = 1; parts <= MOST_SWEEP_ROW_PARTS; parts++)
        for (int terms = LONGEST_STEP; terms >= FEWEST_SWEPT; terms /= 2) {
            Sweep sweep = *plain;
            sweep.inners.items =
                COPY_ARRAY(scheduler->arena, InnerProduct, sweep.inners.items, sweep.inners.count);
            sweep.reductions.items =
                COPY_ARRAY(scheduler->arena, Panel, sweep.reductions.items, sweep.reductions.count);
            sweep.row_parts = parts;
            sweep.step_terms = terms;
            int64_t shared_bytes = lay_out(&sweep);
            double cycles = sweep_cycles(scheduler->target, &sweep, shared_bytes);
            if (cycles >= 0.99 * nest->cycles)
                continue;
            nest->cycles = cycles;
            nest->threads = (Threads){.pattern = PATTERN_SWEEP,
                                      .term_threads = 1,
                                      .items = 1,
                                      .items_per_block = 1,
                                      .terms = 1,
                                      .blocks = count_blocks(&sweep),
                                      .shared_bytes = shared_bytes,
                                      .sweep = sweep};
        }
}

bool schedule_sweep(Scheduler *scheduler, Kernel *kernel) {
    Sweep sweep = {0};
    Nest nest = {0};
    if (!is_inner(kernel->members))
        return false;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        if (is_inner(member) ? reads_member(kernel, member->stage)
                             : !add_reduction(scheduler->arena, kernel, &sweep, member->stage))
            return false;
        if (!is_inner(member))
            PUSH(scheduler->arena, &nest.members, member);
        nest.size += 100 + 16 * member->stage->effort.size;
    }
    if (sweep.inners.count + sweep.reductions.count < kernel->member_count)
        return false;
    choose_sizes(scheduler, &sweep, &nest);
    if (isinf(nest.cycles) || nest.threads.blocks > INT32_MAX)
        return false;
    PUSH(scheduler->arena, &kernel->nests, nest);
    kernel->has_own_blocks = true;
    kernel->blocks = nest.threads.blocks;
    kernel->shared_bytes = nest.threads.shared_bytes;
    kernel->cycles = block_cycles(scheduler->target, kernel);
    return true;
}
