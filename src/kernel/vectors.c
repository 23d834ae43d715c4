// Chooses which axis of a nest goes in vector lanes, and which axes have copies side by side.
//
// Copies serve three ends: more independent work in a turn, a register tile that reuses what it loads, and
// a square of strided elements that can be moved with whole vectors and transposed in registers. Each
// candidate is priced by the cycles of one turn, and the cheapest wins.
#include "kernel/nest.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_SIDE_COPIES = 12,
    LONGEST_SQUARE = 16,
    TURN_CODE_BUDGET = 400,
    LOOK_AHEAD = 90,
    CACHE_WAY_BYTES = 4096, // Of the first cache, on every x86-64.
    CACHE_WAYS = 8,
    CROWDED_STRIDE_BYTES = 1024,
    FEWEST_WIDENED_ELEMENTS = 1 << 14
};

// What an instruction of code must save to be worth compiling: a share of the nest's time, up to a limit.
static const double SHARE_FOR_INSTRUCTION = 1.0 / 600, MOST_CYCLES_FOR_INSTRUCTION = 1000;

typedef struct {
    double cycles, size;
    double stalls; // Cycles that overlap with nothing.
} Cost;

typedef struct {
    const int64_t *steps; // For each axis.
    int bytes;
    bool is_store, is_per_result; // A reduction stores once for each result, not once a turn.
    uint64_t crowded_axes;        // Along which its elements fall into one set of the first cache.
    bool is_refetched;            // Many results reuse it, and it is too large to stay in the first cache.
    bool is_far;                  // It is too large for the first cache.
} Stream;

typedef struct {
    int lane_axis, lanes, lane_copies;
    int side_axes[2], side_copies[2];
} Choice;

typedef struct {
    const Target *target;
    const Nest *nest;
    const Axis *axes;
    int axis_count;
    NestLimits limits;
    LIST(Stream) streams;
    Effort effort;
    int arithmetic_size, natural_lanes, accumulators;

    double fixed_positions; // Of the tile axis above its run.
    bool is_scan, is_update, may_regroup, may_widen;
    Choice best;
    Cost best_cost;
    double best_score;
} Search;

static int copies_along(const Choice *choice, int axis) {
    return axis == choice->lane_axis      ? choice->lane_copies
           : axis == choice->side_axes[0] ? choice->side_copies[0]
           : axis == choice->side_axes[1] ? choice->side_copies[1]
                                          : 1;
}

static Cost vector_cost(const Choice *choice, const Stream *stream, int lanes) {
    int64_t step = choice->lane_axis < 0 ? 0 : stream->steps[choice->lane_axis];
    double whole = stream->is_store ? 1 : 0.5;
    if (step == 0 || step == 1 || step == -1)
        return (Cost){whole + (step < 0 ? 0.5 : 0), 1.5, 0};
    int side = choice->side_axes[0];
    if (step != STEP_IRREGULAR && side >= 0 && stream->steps[side] == 1) {
        double square = (double)smaller(choice->side_copies[0], choice->lanes);
        double pieces = step == choice->side_copies[0] ? 1 : choice->lanes / square;
        return (Cost){whole * pieces + 0.6 * log2(square) + 0.3 * (pieces - 1), 2 * (pieces + log2(square)),
                      0};
    }
    if (step >= -9 && step <= 9 && !stream->is_store)
        return (Cost){1 + 0.25 * fabs((double)step), 2 * fabs((double)step), 0};
    return stream->is_store ? (Cost){1.6 * lanes, 2 * lanes, 0} : (Cost){1.2 * lanes, 6, 0};
}

// LLVM splits an over-wide vector into registers whose instructions alternate, unlike those of copies.
static int registers_per_vector(const Search *search, const Choice *choice) {
    return (int)ceiling_divide(choice->lanes, search->natural_lanes);
}

// How many cache lines a register tile begins in each turn, to read one element for each row.
static double lines_begun(const Search *search, const Choice *choice, const Stream *stream) {
    int side = choice->side_axes[0], last = search->axis_count - 1;
    while (last > 0 && !search->axes[last].is_ordered)
        last--;
    if (side < 0 || !search->axes[last].is_ordered || !stream->steps[last])
        return 0;
    double apart = fabs((double)stream->steps[side]) * stream->bytes / CACHE_LINE_BYTES;
    double onward = fabs((double)stream->steps[last]) * stream->bytes / CACHE_LINE_BYTES;
    return (1 + (choice->side_copies[0] - 1) * fmin(apart, 1)) *
           fmax(fmin(onward, 1), 1 / (double)search->axes[last].extent);
}

// A transposing square that takes only part of a line must come back for the rest. By then the line is gone,
// if the rows lie a large power of two apart.
static double partial_line_cycles(const Choice *choice, const Stream *stream) {
    int side = choice->side_axes[0], columns = choice->lanes * choice->lane_copies;
    if (side < 0 || !stream->is_far)
        return 0;
    bool is_along_lanes = stream->steps[choice->lane_axis] == 1;
    int64_t apart = stream->steps[is_along_lanes ? side : choice->lane_axis];
    int rows = is_along_lanes ? choice->side_copies[0] : columns;
    double piece = (is_along_lanes ? columns : choice->side_copies[0]) * stream->bytes;
    if (apart <= 1 || (!is_along_lanes && stream->steps[side] != 1) || piece >= CACHE_LINE_BYTES)
        return 0;
    double cycles = apart * stream->bytes % CROWDED_STRIDE_BYTES ? 0 : stream->is_store ? 10 : 2;
    return rows * cycles * (1 - piece / CACHE_LINE_BYTES);
}

static Cost stream_cost(const Search *search, const Choice *choice, const Stream *stream) {
    Cost cost = vector_cost(choice, stream, (int)smaller(choice->lanes, search->natural_lanes));
    int axes[] = {choice->lane_axis, choice->side_axes[0], choice->side_axes[1]}, copies = 1;
    for (int at = 0; at < COUNT_OF(axes); at++)
        if (axes[at] >= 0 && stream->steps[axes[at]])
            copies *= copies_along(choice, axes[at]);
    int64_t lane_step = choice->lane_axis < 0 ? 0 : stream->steps[choice->lane_axis];
    if (lane_step)
        copies *= registers_per_vector(search, choice);
    int64_t inner_step = search->axis_count ? stream->steps[search->axis_count - 1] : 0;
    if (choice->lane_axis < 0 && (inner_step == STEP_IRREGULAR || llabs(inner_step) * stream->bytes >= 64))
        cost.cycles += 1; // A new cache line for each element.
    double stalls = stream->is_refetched ? (lane_step ? 0.5 : 0.27) : 0;
    int side = choice->side_axes[0];
    if (side >= 0 && stream->crowded_axes >> side & 1 && choice->side_copies[0] > CACHE_WAYS &&
        search->accumulators)
        stalls += 0.3;
    double waits =
        stream->is_refetched && !lane_step ? 2 * fmax(lines_begun(search, choice, stream) - 1.4, 0) : 0;
    if (!search->accumulators)
        waits += partial_line_cycles(choice, stream);
    return (Cost){cost.cycles * copies, cost.size * copies, stalls * copies + waits};
}

// Of one copy. What varies with only one factor of a product is shared by the copies that differ in the
// other.
static Effort unshared_effort(const Search *search, const Choice *choice, Effort effort) {
    const Stage *stage = search->nest->members.items[0]->stage;
    int axes[] = {choice->lane_axis, choice->side_axes[0], choice->side_axes[1]};
    for (int factor = 0; factor < 2 && stage->factor_efforts[0].size + stage->factor_efforts[1].size;
         factor++) {
        int sharers = 1;
        for (int at = 0; at < COUNT_OF(axes); at++)
            if (axes[at] >= 0 && !(stage->factor_dimensions[factor] &
                                   stage_dimension_at(stage, search->axes[axes[at]].stride)))
                sharers *= copies_along(choice, axes[at]);
        effort.work -= stage->factor_efforts[factor].work * (sharers - 1) / sharers;
        effort.size -= stage->factor_efforts[factor].size * (sharers - 1) / sharers;
    }
    return effort;
}

static Cost estimate(const Search *search, const Choice *choice) {
    double kept_turns = search->fixed_positions, ordered_turns = 1, copies = 1, results = 1, chain = 1;
    double innermost_turns = 1, versions = 1;
    for (int at = 0; at < search->axis_count; at++) {
        const Axis *axis = &search->axes[at];
        int own = copies_along(choice, at), lanes = at == choice->lane_axis ? choice->lanes : 1;
        double steps = (double)ceiling_divide(axis->extent, lanes);
        double turns = 0.75 * steps / own + 0.25 * ceil(steps / own); // A short last turn is less efficient.
        *(axis->is_ordered ? &ordered_turns : &kept_turns) *= turns;
        copies *= own;
        results *= axis->is_ordered ? 1 : own;
        if (axis->is_ordered)
            chain *=
                search->is_scan || !search->may_regroup ? own : (double)own / totals_of_copies(own, lanes);
        if (turns > 1 && (axis->is_ordered || ordered_turns == 1))
            innermost_turns = turns;
        if (steps > own) // The short turn is code of its own.
            versions *= 1 + (double)ceiling_divide(axis->extent % ((int64_t)own * lanes), lanes) / own;
    }
    bool is_across = choice->lane_axis >= 0 && search->axes[choice->lane_axis].is_ordered;
    int registers = registers_per_vector(search, choice);
    Effort effort = unshared_effort(search, choice, (Effort){search->effort.work, search->arithmetic_size});
    double memory = 0, finish = 0, stalls = 0, size = effort.size * copies * registers;
    FOR_EACH (stream, search->streams) {
        Cost cost = stream_cost(search, choice, stream);
        *(stream->is_per_result ? &finish : &memory) += cost.cycles;
        size += cost.size;
        stalls += cost.stalls;
    }
    double rounds = is_across ? log2(choice->lanes) : 0;
    // A long chain of instructions runs at their latency, unless the processor sees past it to the next.
    double work = effort.work + (search->is_scan ? 3 * rounds : 0), visible = work * registers;
    double arithmetic = copies * fmax(0.3 * visible, 2.2 * work * visible / (visible + LOOK_AHEAD));
    double turn =
        fmax(arithmetic, memory) + 0.2 * fmin(arithmetic, memory) + stalls + 0.4 + 1.5 / innermost_turns;
    if (search->accumulators && ordered_turns > 8) // Each sum waits for the one before.
        turn = fmax(turn, 4 * chain);
    if (is_across && !search->is_scan)
        finish += results * search->accumulators * (rounds + 0.4 * choice->lane_copies);
    size += results * search->accumulators * 2 * rounds;
    return (Cost){kept_turns * (ordered_turns * turn + finish), size * versions, 0};
}

// Several terms at once of any but the last ordered axis would overtake the terms between them.
static bool keeps_order(const Search *search, const Choice *choice) {
    bool is_ahead = false;
    for (int at = 0; at < search->axis_count; at++) {
        if (!search->axes[at].is_ordered)
            continue;
        if (is_ahead)
            return false;
        is_ahead = at == choice->lane_axis || copies_along(choice, at) > 1;
    }
    return true;
}

static void consider(Search *search, Choice choice) {
    if ((search->is_scan || !search->may_regroup) && !keeps_order(search, &choice))
        return;
    int copies = 1;
    for (int at = 0; at < search->axis_count; at++) {
        int64_t turn = (int64_t)copies_along(&choice, at) * (at == choice.lane_axis ? choice.lanes : 1);
        int64_t granule = search->limits.granule, multiple = granule / common_divisor(granule, turn) * turn;
        if (search->axes[at].is_tiled &&
            smaller(multiple, search->axes[at].extent) > larger(search->limits.largest_block, granule))
            return;
        copies *= copies_along(&choice, at);
    }
    if (copies > 1 && copies * unshared_effort(search, &choice, search->effort).size > TURN_CODE_BUDGET)
        return;
    Cost cost = estimate(search, &choice);
    // Arithmetic mostly hides behind memory, and then more code buys little.
    double memory = search->limits.memory_cycles;
    double elapsed = fmax(cost.cycles, memory) + 0.3 * fmin(cost.cycles, memory);
    double score =
        elapsed + cost.size * fmin(fmax(elapsed * SHARE_FOR_INSTRUCTION, 1), MOST_CYCLES_FOR_INSTRUCTION);
    if (score < search->best_score) {
        search->best = choice;
        search->best_cost = cost;
        search->best_score = score;
    }
}

// The most copies up to `limit` that cover the extent in equal turns, or nearly.
static int balance(int64_t extent, int limit) {
    return (int)ceiling_divide(extent, ceiling_divide(extent, larger(limit, 1)));
}

// Whether some load that changes from term to term is the same all along this axis.
static bool is_reused_along(const Search *search, int axis) {
    if (search->axes[axis].is_ordered || !search->accumulators || search->is_scan)
        return false;
    FOR_EACH (stream, search->streams)
        for (int at = 0; !stream->is_store && !stream->steps[axis] && at < search->axis_count; at++)
            if (search->axes[at].is_ordered && stream->steps[at])
                return true;
    return false;
}

static void consider_register_tiles(Search *search, Choice choice, int side) {
    int registers = search->target->vector_registers - 2, each = search->accumulators;
    int64_t vectors = ceiling_divide(search->axes[choice.lane_axis].extent, choice.lanes);
    bool is_across = search->axes[choice.lane_axis].is_ordered;
    int held = (int)larger(stage_filter_taps(search->nest->members.items[0]->stage), 1);
    choice.side_axes[0] = side;
    for (int width = 1; width <= 4 && width <= vectors; width++) {
        int limit = (int)smaller((registers - width * held) / (width * each), MOST_SIDE_COPIES);
        choice.lane_copies = width;
        for (int fewer = 0; fewer < 3 && limit > 0 && limit >> fewer > 1; fewer++) {
            choice.side_copies[0] = balance(search->axes[side].extent, limit >> fewer);
            consider(search, choice);
        }
    }
    choice.lane_copies = 1;
    for (int other = side + 1; is_across && other < search->axis_count; other++) {
        choice.side_axes[1] = other;
        for (int width = 2; width <= 6 && is_reused_along(search, other); width++) {
            int limit = (int)smaller((registers - width) / (width * each), MOST_SIDE_COPIES);
            choice.side_copies[0] = balance(search->axes[side].extent, limit);
            choice.side_copies[1] = (int)smaller(width, search->axes[other].extent);
            consider(search, choice);
        }
    }
}

// Where the results fill only a few vectors, taking several terms at once keeps the adders busy.
static void consider_more_totals(Search *search, Choice choice, int side) {
    choice.lane_copies = (int)ceiling_divide(search->axes[choice.lane_axis].extent, choice.lanes);
    choice.side_axes[0] = side;
    for (int copies = 2; copies <= 4 && copies <= search->axes[side].extent && choice.lane_copies <= 4;
         copies *= 2) {
        choice.side_copies[0] = copies;
        consider(search, choice);
    }
}

// Whether some access is strided along the lanes but contiguous along this axis.
static bool is_transposed_along(const Search *search, int lane_axis, int axis) {
    FOR_EACH (stream, search->streams) {
        int64_t step = stream->steps[lane_axis];
        if (stream->steps[axis] == 1 && step != STEP_IRREGULAR && (step > 1 || step < -1))
            return true;
    }
    return false;
}

static void consider_lane_axis(Search *search, int lane_axis) {
    int64_t extent = search->axes[lane_axis].extent;
    Choice plain = {.lane_axis = lane_axis, .lane_copies = 1, .side_axes = {-1, -1}};
    plain.lanes = (int)smaller(search->natural_lanes, power_of_two_at_least(extent));
    int64_t most = search->accumulators ? search->target->vector_registers / 4 / search->accumulators : 2;
    for (Choice choice = plain; choice.lane_copies <= larger(most, 1); choice.lane_copies *= 2) {
        Choice balanced = choice;
        balanced.lane_copies = balance(ceiling_divide(extent, plain.lanes), choice.lane_copies);
        consider(search, balanced);
    }
    int64_t most_in_line = smaller(CACHE_LINE_BYTES / search->target->vector_bytes, extent / plain.lanes);
    most_in_line = search->accumulators ? 1 : larger(most_in_line, 1);
    Choice wide = plain;
    for (wide.lanes *= 2; search->may_widen && wide.lanes <= smaller(MOST_LANES, extent) &&
                          registers_per_vector(search, &wide) <= search->target->vector_registers / 8;
         wide.lanes *= 2)
        consider(search, wide);
    for (int side = 0; side < search->axis_count; side++) {
        if (side == lane_axis)
            continue;
        if (is_reused_along(search, side))
            consider_register_tiles(search, plain, side);
        else if (search->axes[side].is_ordered && search->may_regroup && !search->axes[lane_axis].is_ordered)
            consider_more_totals(search, plain, side);
        if (!is_transposed_along(search, lane_axis, side))
            continue;
        Choice choice = plain;
        choice.side_axes[0] = side;
        for (choice.lanes = plain.lanes; choice.lanes >= smaller(plain.lanes, LONGEST_SQUARE);
             choice.lanes /= 2)
            for (int square = LONGEST_SQUARE; square > 1; square /= 2) {
                choice.side_copies[0] = (int)smaller(square, search->axes[side].extent);
                for (choice.lane_copies = 1; choice.lane_copies <= most_in_line; choice.lane_copies *= 2)
                    consider(search, choice);
            }
    }
}

static void add_stream(Arena *arena, Search *search, const Access *access, ElementType type, Stream stream) {
    int64_t *steps = NEW_ARRAY(arena, int64_t, search->axis_count);
    double bytes = type_bytes(type);
    // The tile axis above its run is no axis of the nest, but it may reuse the stream too.
    const Axis *tiled = nest_tiled_axis(search->nest);
    int64_t outer_step =
        tiled && search->fixed_positions > 1
            ? access_step(access, tiled->stride * tiled->extent, (int64_t)search->fixed_positions)
            : 1;
    bool is_reused = !outer_step || outer_step == STEP_IRREGULAR, has_terms = false;
    for (int at = 0; at < search->axis_count; at++) {
        const Axis *axis = &search->axes[at];
        steps[at] = access_step(access, axis->stride, axis->extent);
        bytes *= steps[at] ? (double)axis->extent : 1;
        is_reused |= !steps[at] && !axis->is_ordered;
        stream.crowded_axes |=
            (uint64_t)(steps[at] > 0 && steps[at] * type_bytes(type) % CACHE_WAY_BYTES == 0) << at;
        has_terms |= steps[at] && axis->is_ordered;
    }
    stream.is_refetched =
        is_reused && has_terms && !stream.is_store && bytes > (double)search->target->level1_bytes / 2;
    stream.is_far = bytes > (double)search->target->level1_bytes;
    stream.steps = steps;
    stream.bytes = type_bytes(type);
    PUSH(arena, &search->streams, stream);
}

static void add_stage(Arena *arena, Search *search, const Stage *stage) {
    search->is_scan |= stage->kind == STAGE_SCAN;
    search->is_update |= stage->kind == STAGE_UPDATE;
    if (stage->kind == STAGE_REDUCE || stage->kind == STAGE_SCAN) {
        search->accumulators += node_result_count(stage->node);
        search->may_regroup &= stage->is_monoid;
    }
    search->natural_lanes =
        (int)smaller(search->natural_lanes, search->target->vector_bytes / stage->lane_bytes);
    search->arithmetic_size += stage->arithmetic_size;
    add_stream(arena, search, &stage->write, node_result_shape(stage->node, 0).type,
               (Stream){.is_store = true, .is_per_result = stage->kind == STAGE_REDUCE});
    FOR_EACH (access, stage->reads)
        if (access->source && access->digits.count && !nest_member(search->nest, access->source))
            add_stream(arena, search, access, access->source->shape.type,
                       (Stream){.is_per_result = access->is_per_result});
}

static bool may_take_lanes(const Search *search, int axis) {
    // The lanes of an update must not meet in one element, and must share their start.
    int64_t write_step = search->streams.items[0].steps[axis];
    if (search->is_update)
        return write_step && write_step != STEP_IRREGULAR;
    return search->may_regroup || !search->axes[axis].is_ordered;
}

void choose_vectors(Scheduler *scheduler, Nest *nest, NestLimits limits) {
    size_t mark = scheduler->arena->used;
    Search search = {.target = scheduler->target,
                     .nest = nest,
                     .axes = nest->axes.items,
                     .axis_count = nest->axes.count,
                     .limits = limits,
                     .effort = nest_effort(nest),
                     .natural_lanes = MOST_LANES,
                     .fixed_positions = (double)shape_elements(nest->members.items[0]->stage->domain),

                     .may_regroup = true,
                     .best_score = INFINITY};
    FOR_EACH (axis, nest->axes)
        search.fixed_positions /= (double)axis->extent;
    FOR_EACH (member, nest->members)
        add_stage(scheduler->arena, &search, (*member)->stage);

    int64_t elements = shape_elements(nest->members.items[0]->stage->domain);
    search.may_widen = search.effort.work > 8 && !search.is_update && elements >= FEWEST_WIDENED_ELEMENTS;
    consider(&search, (Choice){.lane_axis = -1, .lanes = 1, .side_axes = {-1, -1}});
    // A few scalars stay scalars, which can live in registers from one nest to the next.
    bool is_tiny = elements <= 3;
    for (int axis = search.axis_count - 1; axis >= 0 && !is_tiny; axis--)
        if (may_take_lanes(&search, axis))
            consider_lane_axis(&search, axis);

    for (int at = 0; at < nest->axes.count; at++) {
        nest->axes.items[at].lanes = at == search.best.lane_axis ? search.best.lanes : 1;
        nest->axes.items[at].copies = copies_along(&search.best, at);
    }
    nest->cycles = search.best_cost.cycles;
    nest->size = (int)search.best_cost.size;
    arena_rewind(scheduler->arena, mark);
}
