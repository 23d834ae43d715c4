// Schedules a map with transposed reads on a GPU, which passes them through a tile of shared memory.
#include "base/integer.h"
#include "kernel/blocks.h"
#include "kernel/nest.h"

#include <stdlib.h>

enum {
    BANKS = 32,
    SECTOR_BYTES = 32,
    FEWEST_TRANSPOSED_ELEMENTS = 1024,
    TURNS_FOR_TILE = 4,
};

static int64_t step_along(const Access *access, const Axis *axis) {
    return access_step(access, axis->stride, axis->extent);
}

// Lists the axes as they lie in the source, outermost first, if that is a regular and another order than
// the nest's, so that a warp going the nest's way would use only part of each sector.
static bool find_source_order(const Nest *nest, const Access *access, IntegerBuffer *order) {
    const Axis *axes = nest->axes.items;
    int64_t run = 1, source_run = 1;
    *order = (IntegerBuffer){0};
    for (int at = 0; at < nest->axes.count; at++) {
        int64_t step = step_along(access, &axes[at]);
        if (step == STEP_IRREGULAR || step <= 0)
            return false;
        int place = order->count++;
        for (; place && step_along(access, &axes[order->values[place - 1]]) < step; place--)
            order->values[place] = order->values[place - 1];
        order->values[place] = at;
    }
    for (int at = nest->axes.count - 1; at >= 0 && step_along(access, &axes[at]) == run; at--)
        run *= axes[at].extent;
    for (int at = order->count - 1; at >= 0 && step_along(access, &axes[order->values[at]]) == source_run;
         at--)
        source_run *= axes[order->values[at]].extent;
    return run * type_bytes(access->source->shape.type) < SECTOR_BYTES && source_run > run;
}

static int64_t tile_elements(const Nest *nest) {
    int64_t elements = 1;
    FOR_EACH (axis, nest->axes)
        elements *= axis->block;
    return elements;
}

// Widens the tile until it has a run of `wanted` elements in this order.
static void cover_run(Nest *nest, const IntegerBuffer *order, int64_t wanted) {
    for (int at = order->count - 1; at >= 0 && wanted > 1; at--) {
        Axis *axis = &nest->axes.items[order->values[at]];
        axis->block = larger(axis->block, smaller(axis->extent, power_of_two_at_least(wanted)));
        wanted = axis->block < axis->extent ? 1 : ceiling_divide(wanted, axis->block);
    }
}

static void choose_tile(const Target *target, Nest *nest, const IntegerBuffer *orders, int lanes) {
    FOR_EACH (axis, nest->axes)
        axis->block = 1;
    for (int side = 0; side < 2; side++)
        cover_run(nest, &orders[side], (int64_t)GPU_WARP_THREADS * lanes);
    int64_t elements = shape_elements(nest->members.items[0]->stage->domain);
    int64_t wanted = smaller(larger(elements / (2 * (int64_t)target->multiprocessors), GPU_BLOCK_THREADS),
                             (int64_t)TURNS_FOR_TILE * GPU_BLOCK_THREADS * lanes);
    for (int at = nest->axes.count - 1; at >= 0; at--)
        for (Axis *axis = &nest->axes.items[at];
             axis->block < axis->extent && 3 * tile_elements(nest) <= 2 * wanted;)
            axis->block = smaller(2 * axis->block, axis->extent);
}

// The position, counted in order `to`, of the tile's element number `position` in order `from`.
static int64_t reorder(const Nest *nest, const IntegerBuffer *from, const IntegerBuffer *to,
                       int64_t position) {
    int64_t coordinates[MAX_RANK] = {0}, result = 0;
    for (int at = from->count - 1; at >= 0; position /= nest->axes.items[from->values[at--]].block)
        coordinates[from->values[at]] = position % nest->axes.items[from->values[at]].block;
    for (int at = 0; at < to->count; at++)
        result = result * nest->axes.items[to->values[at]].block + coordinates[to->values[at]];
    return result;
}

// Plays the first warps' accesses, going in and coming out.
static int count_conflicts(const Nest *nest, const IntegerBuffer *orders, const Staging *staging, int lanes) {
    int bytes = type_bytes(staging->access->source->shape.type), conflicts = 0;
    int group = bytes > 4 ? GPU_WARP_THREADS / 2 : GPU_WARP_THREADS, word_bytes = (int)larger(bytes, 4);
    int64_t threads = smaller(tile_elements(nest) / lanes, 2 * (int64_t)GPU_BLOCK_THREADS);
    for (int side = 0; side < 2; side++)
        for (int64_t first = 0; first < threads; first += group) {
            int64_t words[BANKS] = {0};
            for (int64_t thread = first; thread < smaller(first + group, threads); thread++) {
                int64_t position =
                    reorder(nest, &orders[side], &orders[staging->is_in_source_order], thread * lanes);
                int64_t word =
                    (position + position / staging->period * staging->padding) * bytes / word_bytes + 1;
                conflicts += words[word % group] && words[word % group] != word;
                words[word % group] = word;
            }
        }
    return conflicts;
}

// Pads a word after every so many elements. The right period is a multiple of a stride in the tile.
static void choose_layout(const Nest *nest, const IntegerBuffer *orders, Staging *staging, int lanes) {
    int bytes = type_bytes(staging->access->source->shape.type), fewest = INT32_MAX;
    Staging trial = *staging;
    for (int layout = 0; layout < 2 && fewest; layout++) {
        trial.is_in_source_order = layout;
        int64_t stride = larger(reorder(nest, &orders[!layout], &orders[layout], 1), 1);
        int64_t bank_row = BANKS * 4 / bytes, common = stride / common_divisor(stride, bank_row) * bank_row;
        const int64_t periods[] = {tile_elements(nest), common, common * lanes, stride, stride * lanes};
        for (int at = 0; at < 2 * COUNT_OF(periods) && fewest; at++) {
            trial.period = periods[at / 2];
            trial.padding = larger(4 / bytes, 1) * (at % 2 + 1);
            int conflicts = trial.period % lanes ? INT32_MAX : count_conflicts(nest, orders, &trial, lanes);
            if (conflicts < fewest) {
                fewest = conflicts;
                *staging = trial;
            }
        }
    }
    int64_t elements = tile_elements(nest);
    staging->elements = elements + elements / staging->period * staging->padding;
}

// Narrow elements go a word at a time, where both sides are aligned for that.
static int packed_lanes(const Nest *nest, const Access *access, const IntegerBuffer *order) {
    const Stage *stage = nest->members.items[0]->stage;
    const Axis *inner = &nest->axes.items[nest->axes.count - 1],
               *source_inner = &nest->axes.items[order->values[order->count - 1]];
    int lanes = (int)larger(4 / type_bytes(access->source->shape.type), 1);
    bool is_aligned =
        inner != source_inner && inner->extent % lanes == 0 && source_inner->extent % lanes == 0 &&
        is_aligned_for_lanes(access, source_inner, lanes) && lanes * type_bytes(stage->domain.type) <= 16;
    return is_aligned ? lanes : 1;
}

static void stage_access(Arena *arena, Nest *nest, const Access *access, const IntegerBuffer *orders,
                         int lanes) {
    Threads *threads = &nest->threads;
    Staging staging = {.access = access, .period = 1, .offset = threads->shared_bytes};
    choose_layout(nest, orders, &staging, lanes);
    int64_t end = staging.offset + round_up(staging.elements * type_bytes(access->source->shape.type), 16);
    if (end <= GPU_SHARED_BYTES) { // Otherwise it is read the slow way.
        threads->shared_bytes = end;
        PUSH(arena, &threads->stagings, staging);
    }
}

bool schedule_transpose(Scheduler *scheduler, Nest *nest) {
    const Stage *stage = nest->members.items[0]->stage;
    if (stage->kind != STAGE_MAP || nest->members.count > 1 ||
        shape_elements(stage->domain) < FEWEST_TRANSPOSED_ELEMENTS)
        return false;
    IntegerBuffer orders[2] = {0}, order; // The nest's, and the source's.
    const Access *leader = NULL;
    FOR_EACH (access, stage->reads)
        if (!leader && access->source && find_source_order(nest, access, &orders[1]))
            leader = access;
    if (!leader)
        return false;
    for (int at = 0; at < nest->axes.count; at++)
        append(&orders[0], at);
    int lanes = packed_lanes(nest, leader, &orders[1]);
    choose_tile(scheduler->target, nest, orders, lanes);
    if (tile_elements(nest) * type_bytes(leader->source->shape.type) > GPU_SHARED_BYTES / 2)
        choose_tile(scheduler->target, nest, orders, lanes = 1);
    nest->axes.items[nest->axes.count - 1].lanes = lanes;
    Threads *threads = &nest->threads;
    *threads = (Threads){.pattern = PATTERN_TRANSPOSE, .term_threads = 1, .terms = 1, .blocks = 1};
    threads->items = threads->items_per_block = tile_elements(nest) / lanes;
    threads->source_order = integers_copy(scheduler->arena, integers_of(&orders[1]));
    FOR_EACH (axis, nest->axes)
        threads->blocks *= ceiling_divide(axis->extent, axis->block);
    FOR_EACH (access, stage->reads)
        if (access->source && find_source_order(nest, access, &order) &&
            integers_equal(integers_of(&order), threads->source_order))
            stage_access(scheduler->arena, nest, access, orders, lanes);
    nest->size = (stage->effort.size * lanes + 10) * TURNS_FOR_TILE;
    return true;
}
