// A nest's kept positions are its items, and its reduced or scanned positions its terms. Both are counted in
// vectors and dealt out to threads, so that neighbours in a warp touch neighbours in memory.
//
// Nests that pass values on share their blocks, one for each tile, with a barrier between them. Nests that
// have nothing to do with each other get blocks of their own, side by side.
#include "kernel/blocks.h"

#include "base/integer.h"
#include "kernel/nest.h"
#include "kernel/traffic.h"

#include <math.h>

enum {
    MOST_GPU_LANES = 8,
    LONGEST_WARP_ROW = 1024, // Up to here one warp keeps a row, and needs no barrier.
    TERMS_FOR_THREAD = 8,
    SECTOR_BYTES = 32,
    LARGEST_SIDE_BY_SIDE_BYTES = 4 << 20,
    LARGEST_REREAD_BYTES = 1 << 10,
    LARGEST_UNTILED_ELEMENTS = 2048, // A transpose or product this small may run as a plain nest.
};

// Whether two updates that differ only along this axis might meet in one element. A run is left to the
// thread of its first update.
static bool is_sequential(const Stage *stage, const Axis *axis) {
    return stage->kind == STAGE_UPDATE && !node_updates_in_runs(stage->node) &&
           !access_map_forward(&stage->write, axis->stride, axis->extent);
}

static const Stage *first_stage(const Nest *nest) {
    return nest->members.items[0]->stage;
}

static bool may_regroup(const Nest *nest) {
    FOR_EACH (member, nest->members)
        if ((*member)->stage->kind != STAGE_MAP && !(*member)->stage->is_monoid)
            return false;
    return true;
}

// The axis along which most bytes are contiguous for a whole warp. A map follows what it writes.
static int contiguous_axis(const Nest *nest) {
    int best = nest->axes.count - 1;
    double most = 0;
    for (int at = 0; at < nest->axes.count; at++) {
        const Axis *axis = &nest->axes.items[at];
        double bytes = 0;
        FOR_EACH (member, nest->members)
            FOR_EACH (access, (*member)->stage->reads)
                if ((*member)->stage->kind != STAGE_MAP && access->source &&
                    access_step(access, axis->stride, axis->extent) == 1)
                    bytes += (double)shape_bytes(access->source->shape) *
                             (double)smaller(axis->extent, GPU_WARP_THREADS);
        if (bytes > 0 && bytes >= most && first_stage(nest)->kind != STAGE_UPDATE) {
            best = at;
            most = bytes;
        }
    }
    return best;
}

bool is_aligned_for_lanes(const Access *access, const Axis *axis, int lanes) {
    int64_t step = access_step(access, axis->stride, axis->extent);
    int unaligned = 0; // The lanes' own term is one.
    for (int at = 0; at < access->offset->term_count; at++)
        unaligned += access->offset->terms[at].coefficient % lanes != 0;
    return !step || (step == 1 && unaligned <= 1 && access->offset->constant % lanes == 0);
}

static bool takes_lanes(const Target *target, const Nest *nest, const Axis *axis, int lanes) {
    FOR_EACH (member, nest->members) {
        const Stage *stage = (*member)->stage;
        if (!is_aligned_for_lanes(&stage->write, axis, lanes) ||
            lanes * type_bytes(stage->domain.type) > target->vector_bytes ||
            (stage->kind == STAGE_SCAN && axis->is_ordered))
            return false;
        FOR_EACH (access, stage->reads)
            if (access->source && (!is_aligned_for_lanes(access, axis, lanes) ||
                                   (access_step(access, axis->stride, axis->extent) &&
                                    lanes * type_bytes(access->source->shape.type) > target->vector_bytes)))
                return false;
    }
    return lanes * nest_effort(nest).size <= 1000;
}

static int64_t count_vectors(const Nest *nest, bool ordered) {
    int64_t count = 1;
    FOR_EACH (axis, nest->axes)
        count *= axis->is_ordered == ordered ? axis->block / axis->lanes : 1;
    return count;
}

// Puts the tiled axis first, so that a short last tile is a prefix of the items, and the contiguous one last.
static Axis *order_for_threads(Nest *nest, int64_t block) {
    FOR_EACH (axis, nest->axes) {
        axis->block = axis->is_tiled ? block : axis->extent;
        axis->is_ordered |= is_sequential(first_stage(nest), axis);
        axis->lanes = 1;
    }
    if (!nest->axes.count)
        return NULL;
    int64_t stride = nest->axes.items[contiguous_axis(nest)].stride;
    for (int at = 0; at < nest->axes.count; at++)
        if (nest->axes.items[at].is_tiled)
            nest_move_axis(nest, at, 0);
    for (int at = 0; at < nest->axes.count; at++) {
        Axis *axis = &nest->axes.items[at];
        // Only a reduction by a monoid may take its terms in another order.
        bool keeps_order = first_stage(nest)->kind == STAGE_SCAN &&
                           axis->stride != shape_stride(first_stage(nest)->domain,
                                                        __builtin_ctzll(first_stage(nest)->ordered));
        if (axis->stride == stride && axis->is_ordered && (keeps_order || !may_regroup(nest)))
            return NULL;
        if (axis->stride == stride) {
            nest_move_axis(nest, at, nest->axes.count - 1);
            break;
        }
    }
    return &nest->axes.items[nest->axes.count - 1];
}

static int64_t power_of_two_at_most(int64_t value) {
    return power_of_two_at_least(larger(value, 1) + 1) / 2;
}

// `spread` is how many blocks the items could be spread over; 1 where a tile's block has them all.
static int choose_term_threads(const Nest *nest, const Axis *contiguous, int64_t spread) {
    const Threads *threads = &nest->threads;
    int64_t most = smaller(power_of_two_at_least(threads->terms), GPU_BLOCK_THREADS);
    int64_t spare =
        power_of_two_at_most(spread * GPU_BLOCK_THREADS / threads->items); // What would stand idle.
    bool is_scan = first_stage(nest)->kind == STAGE_SCAN;
    if (threads->pattern == PATTERN_ROWS) {
        if (is_scan || (spread > 1 && threads->terms * contiguous->lanes <= LONGEST_WARP_ROW))
            return (int)smaller(most, GPU_WARP_THREADS);
        int64_t busy = spread > 1 ? power_of_two_at_most(threads->terms / TERMS_FOR_THREAD) : 1;
        return (int)smaller(most, larger(GPU_WARP_THREADS, larger(spare, busy)));
    }
    // Columns: neighbouring threads must still cover whole sectors.
    int64_t narrowest =
        smaller(power_of_two_at_least(contiguous->block / contiguous->lanes),
                larger(4 * SECTOR_BYTES / (contiguous->lanes * first_stage(nest)->lane_bytes), 1));
    return is_scan ? 1
                   : (int)smaller(smaller(power_of_two_at_most(threads->terms / 4), spare),
                                  GPU_BLOCK_THREADS / smaller(narrowest, GPU_WARP_THREADS));
}

static int64_t total_bytes(const Nest *nest) {
    int64_t bytes = 0;
    FOR_EACH (member, nest->members)
        if ((*member)->stage->kind == STAGE_REDUCE)
            bytes += round_up(type_bytes((*member)->stage->domain.type), 4);
    return bytes;
}

static void deal_out(const Target *target, Nest *nest, int64_t block, bool has_own_blocks) {
    Axis *contiguous = order_for_threads(nest, block);
    int64_t spread = has_own_blocks ? 4 * (int64_t)target->multiprocessors : 1;
    int64_t elements = count_vectors(nest, false) * (may_regroup(nest) ? count_vectors(nest, true) : 1);
    for (int lanes = MOST_GPU_LANES; contiguous && lanes > 1 && contiguous->lanes == 1; lanes /= 2)
        if (contiguous->block % lanes == 0 && contiguous->extent % lanes == 0 &&
            elements / lanes >= (has_own_blocks ? target->multiprocessors : 1) * (int64_t)GPU_BLOCK_THREADS &&
            takes_lanes(target, nest, contiguous, lanes))
            contiguous->lanes = lanes;
    Threads *threads = &nest->threads;
    *threads = (Threads){.items = count_vectors(nest, false),
                         .terms = count_vectors(nest, true),
                         .term_threads = 1,
                         .blocks = 1};
    threads->pattern = contiguous && contiguous->is_ordered ? PATTERN_ROWS : PATTERN_COLUMNS;
    if (contiguous && may_regroup(nest))
        threads->term_threads = choose_term_threads(nest, contiguous, spread);
    int item_threads = GPU_BLOCK_THREADS / threads->term_threads, parts = partial_totals(threads);
    threads->items_per_block =
        has_own_blocks ? item_threads * ceiling_divide(threads->items, (int64_t)item_threads * INT32_MAX)
                       : threads->items;
    threads->blocks = ceiling_divide(threads->items, threads->items_per_block);
    int lanes = threads->pattern == PATTERN_ROWS || !contiguous ? 1 : contiguous->lanes;
    threads->shared_bytes =
        parts > 1 ? round_up((int64_t)parts * item_threads * lanes, 4) * total_bytes(nest) : 0;
    nest->size = nest_effort(nest).size * (contiguous ? contiguous->lanes : 1) *
                     (threads->terms > threads->term_threads ? 4 : 1) +
                 10;
}

static bool reads_other_nest(const Kernel *kernel) {
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        FOR_EACH (access, member->stage->reads) {
            const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
            if (maker && maker->nest != member->nest)
                return true;
        }
    return false;
}

static bool nest_reads(const Nest *nest, const Node *value) {
    FOR_EACH (member, nest->members)
        FOR_EACH (access, (*member)->stage->reads)
            if (access->source == value)
                return true;
    return false;
}

// Only small nests gain, and two that read one input in their own ways would read it twice.
static bool may_stand_side_by_side(const Kernel *kernel) {
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        if (shape_bytes(member->stage->domain) > LARGEST_SIDE_BY_SIDE_BYTES)
            return false;
        FOR_EACH (access, member->stage->reads)
            for (int other = 0; access->source && shape_bytes(access->source->shape) > LARGEST_REREAD_BYTES &&
                                other < member->nest;
                 other++)
                if (nest_reads(&kernel->nests.items[other], access->source))
                    return false;
    }
    return true;
}

static bool schedule_own_blocks(Scheduler *scheduler, Kernel *kernel) {
    if (kernel->nests.count > 1 && !may_stand_side_by_side(kernel))
        return false;
    FOR_EACH (nest, kernel->nests) {
        if (!schedule_product(scheduler, nest) && !schedule_transpose(scheduler, nest))
            deal_out(scheduler->target, nest, 1, true);
        nest->threads.first_block = kernel->blocks;
        kernel->blocks += nest->threads.blocks;
        kernel->shared_bytes = larger(kernel->shared_bytes, nest->threads.shared_bytes);
    }
    kernel->has_own_blocks = true;
    kernel->cycles = block_cycles(scheduler->target, kernel);
    return kernel->shared_bytes <= scheduler->target->level1_bytes && kernel->blocks <= INT32_MAX;
}

// An input that a later nest reads again is kept in shared memory by the first, if that one sees all of it.
static void keep_input(Arena *arena, Kernel *kernel, const Member *member, const Access *access) {
    int64_t extent = kernel->tiling.extent, stride = access_map_forward(access, member->tile_stride, extent);
    Local local = {.value = access->source,
                   .type = access->source->shape.type,
                   .is_input = true,
                   .stride = stride,
                   .first_nest = member->nest};
    FOR_EACH (known, kernel->locals)
        if (known->value == local.value)
            return;
    for (const Member *other = kernel->members; other < kernel->members + kernel->member_count; other++)
        FOR_EACH (again, other->stage->reads) {
            if (again->source != local.value || other->nest == member->nest)
                continue;
            if (other->nest < member->nest ||
                (extent > 1 && access_map_forward(again, other->tile_stride, extent) != stride))
                return;
            local.last_nest = (int)larger(local.last_nest, other->nest);
        }
    if (local.last_nest && (stride || extent == 1))
        PUSH(arena, &kernel->locals, local);
}

static double try_block(const Target *target, Kernel *kernel, int64_t block) {
    kernel->tiling.block = block;
    kernel->blocks = tiling_tiles(kernel->tiling);
    kernel->shared_bytes = kernel->local_bytes = round_up(place_locals(kernel, block), 16);
    bool is_sound = kernel->blocks <= INT32_MAX;
    FOR_EACH (nest, kernel->nests) {
        deal_out(target, nest, block, false);
        kernel->shared_bytes = larger(kernel->shared_bytes, kernel->local_bytes + nest->threads.shared_bytes);
        int kept_before = 0;
        for (const Axis *axis = nest->axes.items; kernel->tiling.run % block && !axis->is_tiled; axis++)
            kept_before += !axis->is_ordered;
        is_sound &= !kept_before;
    }
    return kernel->cycles = is_sound && kernel->shared_bytes <= target->level1_bytes
                                ? block_cycles(target, kernel)
                                : INFINITY;
}

static bool choose_tile_block(const Target *target, Kernel *kernel) {
    int64_t best = 1;
    double best_cycles = INFINITY;
    for (int64_t block = 1; block <= smaller(kernel->tiling.run, 4 * (int64_t)GPU_BLOCK_THREADS); block *= 2)
        if (try_block(target, kernel, block) < 0.99 * best_cycles) {
            best = block;
            best_cycles = kernel->cycles;
        }
    return !isinf(try_block(target, kernel, best));
}

static bool schedule_shared_blocks(Scheduler *scheduler, Kernel *kernel) {
    FOR_EACH (nest, kernel->nests) {
        Nest whole = {.members = {nest->members.items, nest->members.count, nest->members.count}};
        if (shape_elements(first_stage(nest)->domain) > LARGEST_UNTILED_ELEMENTS &&
            !first_stage(nest)->is_plain && find_axes(scheduler->arena, &whole, 1) &&
            (schedule_product(scheduler, &whole) || schedule_transpose(scheduler, &whole)))
            return false;
    }
    // Judged as if no member were an output, since later fusion may take outputs away.
    find_locals(scheduler->arena, scheduler->target, kernel, true);
    if (isinf(try_block(scheduler->target, kernel, 1)))
        return false;
    find_locals(scheduler->arena, scheduler->target, kernel, false);
    int own_locals = kernel->locals.count;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        FOR_EACH (access, member->stage->reads)
            if (access->source && access->is_identity && !member->is_epilogue &&
                !kernel_member(kernel, access->source))
                keep_input(scheduler->arena, kernel, member, access);
    if (choose_tile_block(scheduler->target, kernel))
        return true;
    kernel->locals.count = own_locals;
    return choose_tile_block(scheduler->target, kernel);
}

bool schedule_blocks(Scheduler *scheduler, Kernel *kernel) {
    if (kernel->tiling.extent == 1 && !reads_other_nest(kernel))
        return schedule_own_blocks(scheduler, kernel);
    return kernel->nests.count > 1 && schedule_shared_blocks(scheduler, kernel);
}
