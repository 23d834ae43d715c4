// Chooses which axis of a nest goes in vector lanes, and which axes have copies side by side.
//
// Copies serve three ends: more independent work in a turn, a register tile that reuses what it loads, and
// a square of strided elements that can be moved with whole vectors and transposed in registers. Each
// candidate is priced by the cycles of one turn, and the cheapest wins.
#include "kernel/nest.h"

#include "base/integer.h"

#include <math.h>

enum { MOST_LANES = 64, MOST_SIDE_COPIES = 12, LONGEST_SQUARE = 16, TURN_CODE_BUDGET = 400 };

// Compiling an instruction takes as long as a great many runs of it.
static const double CYCLES_PER_INSTRUCTION_OF_CODE = 4;

typedef struct {
    const int64_t *steps; // For each axis.
    int bytes;
    bool is_store, is_per_result; // A reduction stores once for each result, not once a turn.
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
    TileLimits limits;
    LIST(Stream) streams;
    Effort effort;
    int natural_lanes, accumulators;
    double fixed_positions; // Of the tile axis above its run.
    bool is_scan, is_update, may_regroup;
    Choice best;
    double best_cycles, best_score;
} Search;

static int copies_along(const Choice *choice, int axis) {
    return axis == choice->lane_axis      ? choice->lane_copies
           : axis == choice->side_axes[0] ? choice->side_copies[0]
           : axis == choice->side_axes[1] ? choice->side_copies[1]
                                          : 1;
}

static double vector_cycles(const Choice *choice, const Stream *stream) {
    int64_t step = choice->lane_axis < 0 ? 0 : stream->steps[choice->lane_axis];
    double whole = stream->is_store ? 1 : 0.5;
    if (step == 0 || step == 1 || step == -1)
        return whole + (step < 0 ? 0.5 : 0);
    int side = choice->side_axes[0];
    if (step != STEP_IRREGULAR && side >= 0 && stream->steps[side] == 1) {
        double square = (double)smaller(choice->side_copies[0], choice->lanes);
        double pieces = step == choice->side_copies[0] ? 1 : choice->lanes / square;
        return whole * pieces + 0.6 * log2(square) + 0.3 * (pieces - 1);
    }
    if (step > 0 && step <= 9 && !stream->is_store)
        return 1 + 0.25 * (double)step;
    return (stream->is_store ? 1.6 : 1.2) * choice->lanes;
}

static double stream_cycles(const Search *search, const Choice *choice, const Stream *stream) {
    double cycles = vector_cycles(choice, stream);
    int axes[] = {choice->lane_axis, choice->side_axes[0], choice->side_axes[1]};
    bool uses_whole_lines = search->axis_count == 0;
    for (int at = 0; at < COUNT_OF(axes); at++)
        if (axes[at] >= 0 && stream->steps[axes[at]])
            cycles *= copies_along(choice, axes[at]);
    for (int at = 0; at < search->axis_count; at++) {
        int64_t step = stream->steps[at];
        bool is_inner = at == search->axis_count - 1 || at == axes[0] || at == axes[1];
        uses_whole_lines |= is_inner && step != STEP_IRREGULAR && larger(step, -step) * stream->bytes < 64;
    }
    return uses_whole_lines || choice->lane_axis >= 0 ? cycles : cycles + 1;
}

static double estimate(const Search *search, const Choice *choice) {
    double kept_turns = search->fixed_positions, ordered_turns = 1, copies = 1, results = 1, chain = 1;
    double innermost_turns = 1;
    for (int at = 0; at < search->axis_count; at++) {
        const Axis *axis = &search->axes[at];
        int own = copies_along(choice, at);
        double steps = (double)ceiling_divide(axis->extent, at == choice->lane_axis ? choice->lanes : 1);
        double turns = 0.75 * steps / own + 0.25 * ceil(steps / own); // A short last turn is less efficient.
        *(axis->is_ordered ? &ordered_turns : &kept_turns) *= turns;
        copies *= own;
        results *= axis->is_ordered ? 1 : own;
        chain *= axis->is_ordered && (at != choice->lane_axis || search->is_scan) ? own : 1;
        if (turns > 1 && (axis->is_ordered || ordered_turns == 1))
            innermost_turns = turns;
    }
    bool is_across = choice->lane_axis >= 0 && search->axes[choice->lane_axis].is_ordered;
    double memory = 0, finish = 0;
    FOR_EACH (stream, search->streams)
        *(stream->is_per_result ? &finish : &memory) += stream_cycles(search, choice, stream);
    double work = search->effort.work + (is_across && search->is_scan ? 3 * log2(choice->lanes) : 0);
    double arithmetic = 0.3 * work * copies;
    double turn = fmax(arithmetic, memory) + 0.2 * fmin(arithmetic, memory) + 0.4 + 1.5 / innermost_turns;
    if (search->accumulators && ordered_turns > 8) // Each sum waits for the one before.
        turn = fmax(turn, 4 * chain);
    if (is_across && !search->is_scan)
        finish += results * search->accumulators * (1.2 * log2(choice->lanes) + 0.4 * choice->lane_copies);
    return kept_turns * (ordered_turns * turn + finish);
}

static void consider(Search *search, Choice choice) {
    int copies = 1;
    for (int at = 0; at < search->axis_count; at++) {
        int64_t turn = (int64_t)copies_along(&choice, at) * (at == choice.lane_axis ? choice.lanes : 1);
        int64_t granule = search->limits.granule, multiple = granule / common_divisor(granule, turn) * turn;
        if (search->axes[at].is_tiled &&
            smaller(multiple, search->axes[at].extent) > larger(search->limits.largest_block, granule))
            return;
        copies *= copies_along(&choice, at);
    }
    if (copies > 1 && copies * search->effort.size > TURN_CODE_BUDGET)
        return;
    double cycles = estimate(search, &choice);
    double score = cycles + CYCLES_PER_INSTRUCTION_OF_CODE * (copies - 1) * search->effort.size;
    if (score < search->best_score) {
        search->best = choice;
        search->best_cycles = cycles;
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
    choice.side_axes[0] = side;
    for (int width = 1; width <= 4 && width <= vectors; width++) {
        int limit = (int)smaller((registers - width) / (width * each), MOST_SIDE_COPIES);
        choice.lane_copies = width;
        for (int fewer = 0; fewer < 3 && limit >> fewer > 1; fewer++) {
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
    for (int side = 0; side < search->axis_count; side++) {
        if (side == lane_axis)
            continue;
        if (is_reused_along(search, side))
            consider_register_tiles(search, plain, side);
        if (!is_transposed_along(search, lane_axis, side))
            continue;
        Choice choice = plain;
        choice.side_axes[0] = side;
        for (choice.lanes = plain.lanes; choice.lanes >= smaller(plain.lanes, LONGEST_SQUARE);
             choice.lanes /= 2)
            for (int square = LONGEST_SQUARE; square > 1; square /= 2) {
                choice.side_copies[0] = (int)smaller(square, search->axes[side].extent);
                consider(search, choice);
            }
    }
}

static void add_stream(Arena *arena, Search *search, const Access *access, ElementType type, Stream stream) {
    int64_t *steps = NEW_ARRAY(arena, int64_t, search->axis_count);
    for (int at = 0; at < search->axis_count; at++)
        steps[at] = access_step(access, search->axes[at].stride, search->axes[at].extent);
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
        (int)smaller(search->natural_lanes, search->target->vector_bytes / stage->widest_bytes);
    add_stream(arena, search, &stage->write, node_result_shape(stage->node, 0).type,
               (Stream){.is_store = true, .is_per_result = stage->kind == STAGE_REDUCE});
    FOR_EACH (access, stage->reads)
        if (access->source && access->digits.count && !nest_member(search->nest, access->source))
            add_stream(arena, search, access, access->source->shape.type, (Stream){0});
}

static bool may_take_lanes(const Search *search, int axis) {
    // The lanes of an update must not meet in one element, and must share their start.
    int64_t write_step = search->streams.items[0].steps[axis];
    if (search->is_update)
        return write_step && write_step != STEP_IRREGULAR;
    return search->may_regroup || !search->axes[axis].is_ordered;
}

void choose_vectors(Scheduler *scheduler, Nest *nest, TileLimits limits) {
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

    consider(&search, (Choice){.lane_axis = -1, .lanes = 1, .side_axes = {-1, -1}});
    // A few scalars stay scalars, which can live in registers from one nest to the next.
    bool is_tiny = shape_elements(nest->members.items[0]->stage->domain) <= 3;
    for (int axis = search.axis_count - 1; axis >= 0 && !is_tiny; axis--)
        if (may_take_lanes(&search, axis))
            consider_lane_axis(&search, axis);

    for (int at = 0; at < nest->axes.count; at++) {
        nest->axes.items[at].lanes = at == search.best.lane_axis ? search.best.lanes : 1;
        nest->axes.items[at].copies = copies_along(&search.best, at);
    }
    nest->cycles = search.best_cycles;
    arena_rewind(scheduler->arena, mark);
}
