#include "kernel/traffic.h"

#include "base/integer.h"
#include "kernel/nest.h"

#include <math.h>

enum { LOCAL_ALIGNMENT = 64, FEWEST_FAR_CACHES = 4, ROWS_AHEAD = 16, WIDE_STRIDE_BYTES = 512 };

void find_locals(Arena *arena, const Target *target, Kernel *kernel, bool every) {
    kernel->locals.count = 0;
    for (const Member *reader = kernel->members; reader < kernel->members + kernel->member_count; reader++) {
        FOR_EACH (access, reader->stage->reads) {
            const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
            if (!maker || maker->nest == reader->nest || (maker->is_output && !every))
                continue;
            int at = 0;
            while (at < kernel->locals.count && kernel->locals.items[at].value != access->source)
                at++;
            if (at == kernel->locals.count) {
                Local local = {
                    .value = access->source, .type = access->source->shape.type, .first_nest = maker->nest};
                if (local.type == TYPE_BF16 && maker->stage->lane_bytes >= 4 && !target->multiprocessors)
                    local.type = TYPE_F32;
                local.stride =
                    access_map_forward(&maker->stage->write, maker->tile_stride, kernel->tiling.extent);
                PUSH(arena, &kernel->locals, local);
            }
            kernel->locals.items[at].last_nest =
                (int)larger(kernel->locals.items[at].last_nest, reader->nest);
        }
    }
}

int64_t place_locals(Kernel *kernel, int64_t block) {
    int64_t span = 0;
    FOR_EACH (local, kernel->locals) {
        local->bytes =
            shape_elements(local->value->shape) / kernel->tiling.extent * block * type_bytes(local->type);
        local->offset = 0;
        for (const Local *other = kernel->locals.items; other < local;) {
            bool clashes = other->first_nest <= local->last_nest && local->first_nest <= other->last_nest &&
                           other->offset < local->offset + local->bytes &&
                           local->offset < other->offset + other->bytes;
            if (clashes)
                local->offset = round_up(other->offset + other->bytes, LOCAL_ALIGNMENT);
            other = clashes ? kernel->locals.items : other + 1;
        }
        span = larger(span, local->offset + local->bytes);
    }
    return span;
}

double touched_bytes(const Access *access, Shape source) {
    double elements = 1;
    FOR_EACH (digit, access->digits)
        elements *= (double)digit->extent;
    return fmin(elements, (double)shape_elements(source)) * type_bytes(source.type);
}

double written_bytes(const Stage *stage) {
    double bytes = 0;
    for (int at = 0; at < node_result_count(stage->node); at++)
        bytes += touched_bytes(&stage->write, node_result_shape(stage->node, at));
    return bytes;
}

// Whether an earlier access has brought the same part of the same input into this tile.
static bool is_read_again(const Kernel *kernel, const Member *member, const Access *access) {
    int64_t extent = kernel->tiling.extent,
            step = access_step(access, member->tile_stride, kernel->tiling.run);
    for (const Member *earlier = kernel->members; earlier <= member; earlier++)
        FOR_EACH (other, earlier->stage->reads) {
            if (other == access)
                return false;
            if (other->source == access->source &&
                (extent == 1 || access_step(other, earlier->tile_stride, kernel->tiling.run) == step))
                return true;
        }
    return false;
}

static bool is_input(const Kernel *kernel, const Access *access) {
    return access->source && !kernel_member(kernel, access->source);
}

double bytes_per_position(const Kernel *kernel) {
    double bytes = 0;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        bytes += member->is_output ? written_bytes(member->stage) : 0;
        FOR_EACH (access, member->stage->reads)
            if (is_input(kernel, access) && access_step(access, member->tile_stride, kernel->tiling.run) &&
                !is_read_again(kernel, member, access))
                bytes += touched_bytes(access, access->source->shape);
    }
    return bytes / (double)kernel->tiling.extent;
}

// For data that a core has used lately, by how much of it there is.
static double cycles_per_byte_again(const Target *target, double bytes) {
    return bytes <= (double)target->level1_bytes        ? 0
           : bytes <= (double)target->level2_bytes / 2  ? 1.0 / 96
           : bytes <= (double)target->level2_bytes * 16 ? 1.0 / 16
                                                        : 1.0 / 8;
}

// Whether a register tile uses each element for several vectors of results.
static bool feeds_scalars(const Nest *nest, const Access *access) {
    FOR_EACH (axis, nest->axes)
        if (axis->lanes > 1 && axis->copies > 2 && !axis->is_ordered)
            return nest->members.items[0]->stage->ordered && !access_step(access, axis->stride, axis->extent);
    return false;
}

// How many different places the access reaches along an axis of the domain.
static double count_distinct(const Access *access, int64_t stride, int64_t extent) {
    double places = 1;
    FOR_EACH (digit, access->digits)
        places *= fmax((double)smaller(digit->stride * digit->extent, stride * extent) /
                           (double)larger(digit->stride, stride),
                       1);
    return fmin(places, (double)extent);
}

static double access_cycles(const Target *target, const Kernel *kernel, const Member *member,
                            const Access *access, Shape source, double bytes) {
    double first_time = fmax(cycles_per_byte_again(target, (double)shape_bytes(source)), 1.0 / 32);
    Tiling tiling = kernel->tiling;
    if (tiling.extent == 1)
        return bytes * first_time;
    int64_t runs = tiling.extent / tiling.run, step = access_step(access, member->tile_stride, tiling.run);
    double distinct = count_distinct(access, member->tile_stride * tiling.run, runs);
    double repeats = (step ? 1 : (double)ceiling_divide(tiling.run, tiling.block)) * (double)runs / distinct;
    // Short pieces defeat the prefetcher, and share cache lines with other tiles.
    double piece = step && step != STEP_IRREGULAR
                       ? fabs((double)step) * (double)tiling.block * type_bytes(source.type)
                       : bytes;
    double again = cycles_per_byte_again(target, bytes / distinct);
    if (feeds_scalars(&kernel->nests.items[member->nest], access)) // Slowly enough to be prefetched.
        again = fmin(again, 1.0 / 96);
    return bytes * (first_time * (1 + 256 / fmax(piece, 4)) + (repeats - 1) * again);
}

double arrival_cycles(const Target *target, const Kernel *kernel, const Nest *nest) {
    double cycles = 0;
    FOR_EACH (member, nest->members) {
        double bytes = (*member)->is_output ? written_bytes((*member)->stage) : 0;
        cycles += 1.5 * bytes * cycles_per_byte_again(target, bytes);
        FOR_EACH (access, (*member)->stage->reads) {
            bytes = is_input(kernel, access) && !is_read_again(kernel, *member, access)
                        ? touched_bytes(access, access->source->shape)
                        : 0;
            cycles += bytes * cycles_per_byte_again(target, bytes);
        }
    }
    return cycles;
}

// A register tile goes down the same narrow panel of an operand again for each few rows. If the panel's rows
// lie far apart they crowd into a few cache sets and pages, and every pass comes from far away.
static double scattered_panel_cycles(const Target *target, const Nest *nest, const Stage *stage,
                                     const Access *access) {
    double passes = 1, terms = 1;
    int64_t row_step = 0, width = 0;
    FOR_EACH (axis, nest->axes) {
        int64_t step = access_step(access, axis->stride, axis->extent);
        if (axis->is_ordered) {
            terms *= (double)axis->extent;
            row_step = step;
        } else if (axis->lanes > 1 && step == 1) {
            width = (int64_t)axis->lanes * axis->copies;
        } else if (!step) {
            passes *= (double)ceiling_divide(axis->extent, axis->copies);
        }
    }
    double bytes = type_bytes(access->source->shape.type);
    if (stage->kind != STAGE_REDUCE || !width || row_step < 4 * width ||
        terms * (double)row_step * bytes <= (double)target->level2_bytes / 2)
        return 0;
    return (passes - 1) * touched_bytes(access, access->source->shape) / 32;
}

double traffic_cycles(const Target *target, const Kernel *kernel) {
    double tile_bytes =
        bytes_per_position(kernel) * (double)kernel->tiling.block + (double)kernel->local_bytes;
    double again = cycles_per_byte_again(target, tile_bytes), cycles = 0;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        const Stage *stage = member->stage;
        if (member->is_output) // A store fetches its line first.
            cycles += 1.5 * access_cycles(target, kernel, member, &stage->write,
                                          node_result_shape(stage->node, 0), written_bytes(stage));
        FOR_EACH (access, stage->reads) {
            if (!access->source)
                continue;
            double bytes = touched_bytes(access, access->source->shape);
            const Member *maker = kernel_member(kernel, access->source);
            if (maker)
                cycles += maker->nest == member->nest
                              ? 0
                              : bytes * cycles_per_byte_again(target, (double)kernel->local_bytes);
            else if (is_read_again(kernel, member, access))
                cycles += kernel->nests.count > 1 ? bytes * again : 0;
            else
                cycles += access_cycles(target, kernel, member, access, access->source->shape, bytes) +
                          scattered_panel_cycles(target, &kernel->nests.items[member->nest], stage, access);
        }
    }
    return cycles;
}

static void add_prefetch(Arena *arena, const Target *target, Nest *nest, const Member *member,
                         const Access *access, int64_t ahead) {
    const Node *value = access->source;
    if (!access->is_identity || member->tile_stride != nest->tile_stride || value->results ||
        shape_bytes(value->shape) <= target->level2_bytes ||
        shape_elements(value->shape) != shape_elements(nest->members.items[0]->stage->domain))
        return;
    FOR_EACH (known, nest->prefetches)
        if (known->value == value)
            return;
    PUSH(arena, &nest->prefetches, (Prefetch){value, ahead});
}

// The hardware follows a few long streams, but neither wide strides nor a register tile's jump to new rows.
static Lookahead choose_lookahead(const Kernel *kernel, const Nest *nest, const Access *access) {
    Lookahead down = {0}, next_rows = {0};
    int64_t bytes = type_bytes(access->source->shape.type), width = 0;
    bool is_sum = nest->members.items[0]->stage->ordered;
    FOR_EACH (axis, nest->axes) {
        int64_t step = access_step(access, axis->stride, axis->extent);
        if (step == STEP_IRREGULAR || (axis->lanes > 1 && step && step != 1))
            return (Lookahead){0};
        width = axis->lanes > 1 && step ? axis_turn(axis) : width;
        if (step * bytes < WIDE_STRIDE_BYTES)
            continue;
        bool goes_down = is_sum ? axis->is_ordered : axis_turn(axis) == 1 && !axis->is_tiled;
        if (goes_down && nest_passes(nest, kernel) <= 2 && axis->extent >= 2 * (int64_t)ROWS_AHEAD)
            down = (Lookahead){access->source, step * ROWS_AHEAD, 1, 0};
        // Staying a few lines behind keeps the new rows out of the cache sets that the present ones use.
        if (is_sum && !axis->is_ordered && axis->copies >= 4 &&
            step * bytes >= 2 * (int64_t)WIDE_STRIDE_BYTES)
            next_rows = (Lookahead){access->source, step * axis->copies - 4 * (CACHE_LINE_BYTES / bytes),
                                    axis->copies, step};
    }
    if (!width)
        return down.value ? (Lookahead){0} : next_rows;
    return down.ahead > width * ROWS_AHEAD ? down : (Lookahead){0};
}

// For products, and for the copies that pack their operands.
static void plan_lookaheads(Arena *arena, const Target *target, const Kernel *kernel, Nest *nest) {
    const Stage *stage = nest->members.items[0]->stage;
    if (stage->kind == STAGE_REDUCE ? stage->is_plain : stage->node->opcode != OP_COPY)
        return;
    FOR_EACH (access, stage->reads)
        if (is_input(kernel, access) &&
            touched_bytes(access, access->source->shape) > FEWEST_FAR_CACHES * (double)target->level2_bytes) {
            Lookahead lookahead = choose_lookahead(kernel, nest, access);
            if (lookahead.value && (lookahead.rows == 1 || target->prefetches_next_rows))
                PUSH(arena, &nest->lookaheads, lookahead);
        }
}

void plan_prefetches(Arena *arena, const Target *target, Kernel *kernel) {
    FOR_EACH (nest, kernel->nests)
        plan_lookaheads(arena, target, kernel, nest);
    Nest *busiest = kernel->nests.items;
    FOR_EACH (nest, kernel->nests)
        busiest = nest->cycles > busiest->cycles ? nest : busiest;
    bool is_contiguous = false;
    FOR_EACH (axis, busiest->axes)
        is_contiguous |= axis->lanes > 1 && axis->stride == 1;
    if (!is_contiguous || kernel->nests.count == 1 ||
        bytes_per_position(kernel) * (double)kernel->tiling.block > (double)target->level2_bytes / 4)
        return;
    int number = (int)(busiest - kernel->nests.items);
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        FOR_EACH (access, member->stage->reads)
            if (is_input(kernel, access) && member->nest != number && !is_read_again(kernel, member, access))
                add_prefetch(arena, target, busiest, member, access,
                             member->nest < number ? kernel->tiling.block * busiest->tile_stride : 0);
        if (member->is_output && member->nest > number)
            add_prefetch(arena, target, busiest, member, &member->stage->write, 0);
    }
}
