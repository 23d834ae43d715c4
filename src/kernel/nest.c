// The axes of a nest, and the arrangement of its loops.
#include "kernel/nest.h"

#include "base/integer.h"

enum {
    HOT_CYCLES = 2000,      // Below this, short code matters more than the last cycle.
    CUT_CODE_BUDGET = 1200, // Instructions that cutting may grow a nest to.
    UNROLL_CODE_BUDGET = 24,
    WORTHWHILE_CUT = 3,   // Scalar conditions that it must remove. One that needs a mask is enough.
    STREAMED_ROWS = 16,   // How many rows the hardware prefetcher follows at once.
    SHORTEST_STRIP = 512, // Of a product. Each starts a new stream for every row.
    MOST_STRIPS = 1024,   // Their sums are added in order, so more would drift.
};

const Member *nest_member(const Nest *nest, const Node *value) {
    FOR_EACH (member, nest->members)
        if ((*member)->stage->node == value_maker(value))
            return *member;
    return NULL;
}

Axis *nest_tiled_axis(const Nest *nest) {
    FOR_EACH (axis, nest->axes)
        if (axis->is_tiled)
            return axis;
    return NULL;
}

Effort nest_effort(const Nest *nest) {
    Effort total = {0};
    FOR_EACH (member, nest->members) {
        total.work += (*member)->stage->effort.work;
        total.size += (*member)->stage->effort.size;
    }
    return total;
}

// Borders between axes are strides in the domain, kept ascending. Each must divide the next.
static bool add_border(IntegerBuffer *borders, int64_t border) {
    int at = 0;
    while (at < borders->count && borders->values[at] < border)
        at++;
    if (at == borders->count || borders->values[at] == border)
        return at < borders->count;
    if (border % borders->values[at - 1] || borders->values[at] % border)
        return false;
    for (int later = borders->count++; later > at; later--)
        borders->values[later] = borders->values[later - 1];
    borders->values[at] = border;
    return true;
}

static void add_digit_borders(IntegerBuffer *borders, Digits digits) {
    FOR_EACH (digit, digits) {
        add_border(borders, digit->stride);
        add_border(borders, digit->stride * digit->extent);
    }
}

// The borders between what a stage keeps and what it reduces or scans.
static bool add_order_borders(IntegerBuffer *borders, const Stage *stage) {
    for (int at = 1; at < stage->domain.rank; at++) {
        int64_t stride = shape_stride(stage->domain, at - 1);
        if (stride > 1 && stage_is_ordered_at(stage, stride) != stage_is_ordered_at(stage, stride - 1) &&
            !add_border(borders, stride))
            return false;
    }
    return true;
}

// Fails if two reductions disagree.
static bool mark_ordered(const Nest *nest, Axis *axis) {
    bool is_set = false;
    FOR_EACH (member, nest->members) {
        if ((*member)->stage->kind == STAGE_MAP)
            continue;
        bool is_ordered = stage_is_ordered_at((*member)->stage, axis->stride);
        if (is_set && is_ordered != axis->is_ordered)
            return false;
        axis->is_ordered = is_ordered;
        is_set = true;
    }
    return true;
}

bool find_axes(Arena *arena, Nest *nest, int64_t tile_extent) {
    int64_t elements = shape_elements(nest->members.items[0]->stage->domain);
    int64_t tile_low = nest->tile_stride, tile_high = tile_low * tile_extent;
    IntegerBuffer borders = {elements > 1 ? 2 : 1, {1, elements}};
    FOR_EACH (member, nest->members)
        if (!add_order_borders(&borders, (*member)->stage))
            return false;
    if (tile_extent > 1 && !(add_border(&borders, tile_low) && add_border(&borders, tile_high)))
        return false;
    // A border that does not fit is left out. That access then divides at run time.
    FOR_EACH (member, nest->members) {
        const Stage *stage = (*member)->stage;
        add_digit_borders(&borders, stage->write.digits);
        if (stage->kind == STAGE_UPDATE)
            add_digit_borders(&borders, stage->write.exact);
        FOR_EACH (access, stage->reads)
            add_digit_borders(&borders, access->digits);
    }
    nest->axes.count = 0;
    for (int at = borders.count - 2; at >= 0; at--) {
        int64_t stride = borders.values[at];
        Axis axis = {.stride = stride, .extent = borders.values[at + 1] / stride, .lanes = 1, .copies = 1};
        axis.is_tiled = tile_extent > 1 && stride == tile_low;
        if (!mark_ordered(nest, &axis))
            return false;
        if (stride <= tile_low || stride >= tile_high) // The tile axis above its run is fixed in a tile.
            PUSH(arena, &nest->axes, axis);
    }
    return true;
}

void nest_move_axis(Nest *nest, int from, int to) {
    Axis moved = nest->axes.items[from];
    for (int step = from < to ? 1 : -1; from != to; from += step)
        nest->axes.items[from] = nest->axes.items[from + step];
    nest->axes.items[to] = moved;
}

static int64_t extent_in_tile(const Axis *axis, const Kernel *kernel) {
    return axis->is_tiled ? kernel->tiling.block : axis->extent;
}

// How many terms of the factor that fills the lanes stay in the second cache, if the loops from `first` on
// are inside the loop that reuses them.
static int64_t terms_that_fit(const Target *target, const Nest *nest, const Kernel *kernel,
                              const Axis *first) {
    int64_t bytes = nest->members.items[0]->stage->lane_bytes;
    for (const Axis *axis = first; !axis->is_ordered; axis++)
        bytes *= extent_in_tile(axis, kernel);
    return target->level2_bytes / 2 / bytes;
}

// A register tile goes over rows and over panels of the factor that fills the lanes. Rows too many for the
// cache are fetched once for all panels, if long enough strips of those fit. Otherwise the panels stay in
// cache, one at a time unless they all fit. Returns the most terms of such a strip, or 0.
static int64_t order_register_tile(const Target *target, Nest *nest, const Kernel *kernel, int side,
                                   int lane) {
    const Stage *stage = nest->members.items[0]->stage;
    const Axis *rows = &nest->axes.items[side];
    int64_t terms = stage_extent(stage, stage->ordered),
            fitting = terms_that_fit(target, nest, kernel, rows + 1);
    int64_t row_bytes = extent_in_tile(rows, kernel) * terms * stage->lane_bytes;
    if (row_bytes > target->level2_bytes / 2 && fitting >= smaller(terms, SHORTEST_STRIP))
        return fitting;
    if (2 * terms > fitting)
        nest_move_axis(nest, side, lane);
    else
        nest_move_axis(nest, lane, side);
    return 0;
}

// Returns as order_register_tile.
static int64_t order_axes(const Target *target, Nest *nest, const Kernel *kernel) {
    Axis *axes = nest->axes.items;
    int kept = 0, lane = -1, side = -1;
    for (int at = 0; at < nest->axes.count; at++)
        if (!axes[at].is_ordered)
            nest_move_axis(nest, at, kept++);
    for (int at = 0; at < kept; at++) {
        if (axes[at].lanes > 1)
            lane = at;
        else if (axes[at].copies > 1)
            side = at;
    }
    if (lane < 0 || side < 0 || nest->members.items[0]->stage->kind == STAGE_UPDATE)
        return 0;
    if (kept < nest->axes.count)
        return lane > side ? order_register_tile(target, nest, kernel, side, lane) : 0;
    // A transpose. Going along the tile's short side first finishes cache lines while they are near.
    nest_move_axis(nest,
                   extent_in_tile(&axes[lane], kernel) <= extent_in_tile(&axes[side], kernel) ? lane : side,
                   kept - 1);
    return 0;
}

static void add_cut(Arena *arena, Axis *axis, int64_t position) {
    if (position <= 0 || position >= axis->extent)
        return;
    int at = axis->cuts.count;
    while (at && axis->cuts.items[at - 1] > position)
        at--;
    if (at && axis->cuts.items[at - 1] == position)
        return;
    PUSH(arena, &axis->cuts, position);
    for (int later = axis->cuts.count - 1; later > at; later--)
        axis->cuts.items[later] = axis->cuts.items[later - 1];
    axis->cuts.items[at] = position;
}

// Cuts the axis that sways the condition most, where it starts and where it stops being in doubt.
static void cut_at_condition(Arena *arena, Nest *nest, const Access *condition, int *benefits) {
    Axis *best = NULL;
    int64_t step = 0, sway = 0;
    bool needs_mask = false;
    FOR_EACH (axis, nest->axes) {
        int64_t own = access_step(condition, axis->stride, axis->extent);
        if (own == STEP_IRREGULAR)
            return;
        needs_mask |= own && (axis->lanes > 1 || axis->is_ordered);
        if (larger(own, -own) * (axis->extent - 1) > sway) {
            best = axis;
            step = own;
            sway = larger(own, -own) * (axis->extent - 1);
        }
    }
    if (!best)
        return;
    benefits[best - nest->axes.items] += needs_mask ? WORTHWHILE_CUT : 1;
    int64_t rest[] = {condition->offset->low + (step < 0 ? sway : 0),
                      condition->offset->high - (step > 0 ? sway : 0)};
    for (int at = 0; at < 2; at++)
        add_cut(arena, best, step > 0 ? ceiling_divide(-rest[at], step) : floor_divide(rest[at], -step) + 1);
}

static bool is_shared_out(const Axis *axis, const Kernel *kernel) {
    return axis->is_tiled && kernel->tiling.block < kernel->tiling.run;
}

// Whether some condition picks between two arrays. Against a pad's constant, a uniform one costs little.
static bool has_alternatives(const Nest *nest) {
    FOR_EACH (member, nest->members)
        FOR_EACH (node, (*member)->stage->computed)
            if ((*node)->opcode == OP_CONCATENATE || (*node)->opcode == OP_DYNAMIC_UPDATE_SLICE)
                return true;
    return false;
}

static void choose_cuts(Arena *arena, Nest *nest, const Kernel *kernel) {
    // A concatenate at the root has only one operand's code in each piece, so its cuts add none.
    const Stage *first = nest->members.items[0]->stage;
    bool is_free = first->root->opcode == OP_CONCATENATE;
    if (!is_free && nest->cycles < HOT_CYCLES)
        return;
    int benefits[MAX_RANK] = {0};
    FOR_EACH (member, nest->members)
        FOR_EACH (access, (*member)->stage->reads)
            if (access->is_condition)
                cut_at_condition(arena, nest, access, benefits);
    int64_t joined =
        is_free ? shape_stride(first->root->shape, (int)attribute_value(first->root, DIMENSIONS)) : 0;
    FOR_EACH (axis, nest->axes) {
        int pieces = axis->cuts.count + 1;
        bool is_root_axis = is_free && axis->stride <= joined && axis->stride * axis->extent > joined;
        // Cuts shift the turns, and only a lone nest may let its turns straddle tiles.
        bool is_pinned = is_shared_out(axis, kernel) && axis_turn(axis) > 1 && kernel->nests.count > 1;
        bool is_one_turn = axis->lanes == 1 && axis->copies >= axis->extent;
        bool pays = (benefits[axis - nest->axes.items] >= WORTHWHILE_CUT || has_alternatives(nest)) &&
                    axis->extent >= 4 * axis_turn(axis) * (axis->lanes > 1 ? pieces : 1) &&
                    (int64_t)nest->size * pieces <= CUT_CODE_BUDGET;
        if (is_pinned || is_one_turn || !(is_root_axis || pays) || (axis->is_ordered && nest->strip))
            axis->cuts.count = 0;
        else if (!is_root_axis)
            nest->size *= pieces;
    }
}

// Whether a large input has a row for each term, and the nest's neighbouring turns read on along those rows.
static bool streams_rows(const Target *target, const Nest *nest, const Kernel *kernel, const Axis *ordered) {
    FOR_EACH (member, nest->members)
        FOR_EACH (access, (*member)->stage->reads) {
            if (!access->source || kernel_member(kernel, access->source) ||
                shape_bytes(access->source->shape) <= target->level2_bytes)
                continue;
            int64_t row = access_step(access, ordered->stride, ordered->extent), run = 1;
            for (const Axis *inner = ordered + 1; inner < nest->axes.items + nest->axes.count; inner++)
                run *= inner->lanes > 1 ? inner->extent : 1;
            for (const Axis *axis = nest->axes.items; axis < ordered && row > run; axis++)
                if (access_step(access, axis->stride, axis->extent) == run && (run > 1 || axis->lanes > 1) &&
                    extent_in_tile(axis, kernel) > axis_turn(axis))
                    return true;
        }
    return false;
}

int64_t nest_passes(const Nest *nest, const Kernel *kernel) {
    int64_t lane_stride = 1;
    FOR_EACH (axis, nest->axes)
        lane_stride = axis->lanes > 1 ? axis->stride : lane_stride;
    const Stage *stage = nest->members.items[0]->stage;
    uint64_t dimensions =
        stage->factor_dimensions[(stage->factor_dimensions[1] & stage_dimension_at(stage, lane_stride)) != 0];
    int64_t passes = 1;
    FOR_EACH (axis, nest->axes)
        if (!axis->is_ordered && dimensions && !(dimensions & stage_dimension_at(stage, axis->stride)))
            passes *= ceiling_divide(extent_in_tile(axis, kernel), axis->copies);
    return passes;
}

// A column sum that went all the way down each few columns would use a sliver of every row it fetched,
// and a product would lose its panel from the cache before coming back to it.
static void choose_strip(const Target *target, Nest *nest, const Kernel *kernel, int64_t most_terms) {
    const Axis *lane = NULL, *ordered = NULL;
    int64_t inner_terms = 1;
    FOR_EACH (axis, nest->axes) {
        lane = axis->lanes > 1 ? axis : lane;
        inner_terms *= ordered ? ceiling_divide(axis->extent, axis->lanes) : 1;
        ordered = axis->is_ordered && !ordered ? axis : ordered;
    }
    if (!lane || !ordered || axis_turn(ordered) > 1)
        return;
    FOR_EACH (member, nest->members) {
        const Stage *stage = (*member)->stage;
        if (stage->kind != STAGE_MAP && !(stage->kind == STAGE_REDUCE && stage->is_monoid))
            return;
    }
    int64_t strip = ordered->extent;
    if (most_terms) {
        strip = ceiling_divide(ordered->extent, ceiling_divide(ordered->extent * inner_terms, most_terms));
    } else if (!lane->is_ordered && nest_passes(nest, kernel) > 2) {
        int64_t panel_bytes =
            ordered->extent * inner_terms * axis_turn(lane) * nest->members.items[0]->stage->lane_bytes;
        if (panel_bytes > target->level2_bytes / 2)
            strip = ceiling_divide(ordered->extent, ceiling_divide(panel_bytes, target->level2_bytes / 4));
    } else if (streams_rows(target, nest, kernel, ordered)) {
        // Adding up lanes after each strip takes longer strips to repay.
        strip = ceiling_divide(lane->is_ordered ? 4 * STREAMED_ROWS : STREAMED_ROWS, inner_terms);
    }
    strip = larger(strip, ceiling_divide(ordered->extent, MOST_STRIPS));
    if (3 * strip <= 2 * ordered->extent)
        nest->strip = strip;
}

static void choose_tails(Nest *nest, const Kernel *kernel) {
    bool is_repeatable = nest->members.items[0]->stage->kind != STAGE_UPDATE && !nest->strip;
    FOR_EACH (axis, nest->axes) {
        int64_t turn = axis_turn(axis), repeated = round_up(axis->extent, turn) - axis->extent;
        if (axis->extent <= turn || (!repeated && !axis->cuts.count))
            continue;
        // Two tiles may write the same values to an output, but a tile's locals end where it does.
        bool stays_in_bounds = !is_shared_out(axis, kernel) || kernel->nests.count == 1;
        int64_t affordable = axis->extent / (nest->cycles < (double)HOT_CYCLES * nest->size / 10 ? 4 : 16);
        axis->overlaps = is_repeatable && !axis->is_ordered && stays_in_bounds &&
                         (nest->cycles < HOT_CYCLES || repeated <= affordable);
    }
}

static void choose_unrolling(Nest *nest, const Kernel *kernel) {
    // Over a few elements, unrolling folds every index and lets the values stay in registers.
    // The windows of a small filter's copies overlap, so unrolling its taps saves most loads.
    const Stage *stage = nest->members.items[0]->stage;
    int budget = shape_elements(stage->domain) <= 4 ? CUT_CODE_BUDGET : UNROLL_CODE_BUDGET;
    for (int at = nest->axes.count - 1; at >= 0; at--) {
        Axis *axis = &nest->axes.items[at];
        int64_t turns = ceiling_divide(axis->extent, axis_turn(axis));
        bool is_tap = axis->is_ordered && stage_filter_taps(stage);
        if (turns > 4 || nest->size * turns > (is_tap ? CUT_CODE_BUDGET : budget) ||
            is_shared_out(axis, kernel) || (axis->is_ordered && nest->strip))
            return;
        axis->is_unrolled = true;
        nest->size *= (int)turns;
    }
}

void arrange_loops(Scheduler *scheduler, Nest *nest, const Kernel *kernel) {
    int64_t most_terms = order_axes(scheduler->target, nest, kernel);
    choose_strip(scheduler->target, nest, kernel, most_terms);
    choose_cuts(scheduler->arena, nest, kernel);
    choose_tails(nest, kernel);
    choose_unrolling(nest, kernel);
}
