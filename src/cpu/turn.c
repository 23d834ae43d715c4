#include "cpu/turn.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "kernel/nest.h"

// One of the copies that a turn does side by side.
typedef struct {
    const Index *position; // Row-major, in the nest's domain.
    int count;             // Of lanes in use.
    int totals;            // Which set of totals it adds to.
} Copy;

// Whether this turn has asked for the line yet, as far as constant distances show.
static bool is_new_line(Turn *turn, Place place) {
    IndexPool *pool = &turn->emitter->pool;
    int64_t constant = place.offset->constant;
    const Index *line =
        index_affine(pool, place.offset, 1,
                     floor_divide(constant * type_bytes(place.array.type), CACHE_LINE_BYTES) - constant);
    if (pair_map_get(&turn->asked, line, place.array.base.llvm))
        return false;
    pair_map_set(turn->emitter->unit->arena, &turn->asked, line, place.array.base.llvm, turn);
    return true;
}

static void look_ahead(Turn *turn, const Lookahead *lookahead, Place place) {
    Emitter *emitter = turn->emitter;
    IndexPool *pool = &emitter->pool;
    place.offset = split_by_lane(emitter, place.offset).uniform;
    if (lookahead->rows == 1) {
        if (is_new_line(turn, place))
            memory_prefetch(&turn->memory, place.array,
                            index_affine(pool, place.offset, 1, lookahead->ahead));
        return;
    }
    if (pair_map_get(&turn->asked, lookahead, NULL))
        return;
    pair_map_set(emitter->unit->arena, &turn->asked, lookahead, NULL, turn);
    int64_t period =
        smaller(CACHE_LINE_BYTES / type_bytes(place.array.type), power_of_two_at_least(lookahead->rows));
    const Index *row = index_remainder(pool, turn->spans[turn->nest->axes.count - 1].start, period);
    for (int64_t first = 0; first < lookahead->rows; first += period)
        memory_prefetch(
            &turn->memory, place.array,
            index_add(pool,
                      index_affine(pool, place.offset, 1, lookahead->ahead + first * lookahead->row_step),
                      row, lookahead->row_step));
}

static Value load_stored(void *state, const Node *value, const Point *point) {
    Turn *turn = state;
    Place place = tile_place_of_value(turn->tile, value, point);
    if (!place.array.base.llvm) // Only a read whose conditions always fail was not planned for.
        return constant_bits(turn->emitter, value->shape.type, 1, 0);
    FOR_EACH (lookahead, turn->nest->lookaheads)
        if (lookahead->value == value)
            look_ahead(turn, lookahead, place);
    Value loaded = memory_load(&turn->memory, place.array, place.offset, place.may_leave);
    return loaded.type == value->shape.type ? loaded : emit_widened_bf16(turn->emitter, loaded);
}

static bool has_totals(const Stage *stage) {
    return stage->kind == STAGE_REDUCE || stage->kind == STAGE_SCAN;
}

Turn *turn_open(Tile *tile, const Nest *nest) {
    Emitter *emitter = tile->emitter;
    Turn *turn = NEW(emitter->unit->arena, Turn);
    *turn = (Turn){.tile = tile,
                   .emitter = emitter,
                   .nest = nest,
                   .evaluator = {.emitter = emitter,
                                 .kernel = tile->kernel,
                                 .nest = nest,
                                 .load = load_stored,
                                 .state = turn},
                   .memory = {.emitter = emitter, .lanes = 1},
                   .spans = NEW_ARRAY(emitter->unit->arena, Span, nest->axes.count)};
    FOR_EACH (axis, nest->axes) {
        turn->memory.lanes *= axis->lanes;
        turn->kept_axes += !axis->is_ordered;
    }
    FOR_EACH (member, nest->members)
        turn->width += has_totals((*member)->stage) ? node_result_count((*member)->stage->node) : 0;
    return turn;
}

// The axis whose lanes are reduced or scanned together, or NULL.
static const Axis *across_axis(const Turn *turn) {
    FOR_EACH (axis, turn->nest->axes)
        if (axis->is_ordered && axis->lanes > 1)
            return axis;
    return NULL;
}

// A reduction that may regroup keeps several totals for each result, so that they overlap in time.
static int totals_per_result(const Turn *turn) {
    int count = 1;
    FOR_EACH (axis, turn->nest->axes)
        if (axis->is_ordered)
            count = (int)larger(count, totals_of_copies(axis->copies, axis->lanes));
    const Stage *first = turn->nest->members.items[0]->stage; // Only monoids share a nest.
    return first->kind == STAGE_MAP || (first->kind == STAGE_REDUCE && first->is_monoid) ? count : 1;
}

static int copies_in_span(const Turn *turn, int axis) {
    return (int)ceiling_divide(turn->spans[axis].length, turn->nest->axes.items[axis].lanes);
}

static int count_copies(const Turn *turn, int axis_count) {
    int count = 1;
    for (int at = 0; at < axis_count; at++)
        count *= copies_in_span(turn, at);
    return count;
}

// What the fastest axis loads stays in registers for the whole turn, so that is the one with fewest copies.
static int fastest_axis(const Turn *turn, int axis_count) {
    int fastest = -1;
    for (int at = 0; at < axis_count; at++)
        if (copies_in_span(turn, at) > 1 &&
            (fastest < 0 || copies_in_span(turn, at) <= copies_in_span(turn, fastest)))
            fastest = at;
    return fastest;
}

// Counts copies over the first `axis_count` axes. The others stand at 0.
static Copy find_copy(Turn *turn, int number, int axis_count) {
    IndexPool *pool = &turn->emitter->pool;
    int64_t run_stride = turn->nest->tile_stride * turn->tile->kernel->tiling.run;
    Copy copy = {.position = index_affine(pool, turn->tile->run, run_stride, 0), .count = 1};
    int sets = totals_per_result(turn), ordered_copy = 0, fastest = fastest_axis(turn, axis_count),
        fastest_copy = 0;
    if (fastest >= 0) {
        fastest_copy = number % copies_in_span(turn, fastest);
        number /= copies_in_span(turn, fastest);
    }
    for (int at = axis_count - 1, scale = sets; at >= 0; at--) {
        const Axis *axis = &turn->nest->axes.items[at];
        int copies = copies_in_span(turn, at), own = at == fastest ? fastest_copy : number % copies;
        number /= at == fastest ? 1 : copies;
        const Index *coordinate = index_affine(pool, turn->spans[at].start, 1, (int64_t)own * axis->lanes);
        if (axis->lanes > 1) {
            copy.count = (int)smaller(turn->spans[at].length - (int64_t)own * axis->lanes, axis->lanes);
            coordinate =
                index_add(pool, coordinate, index_of_lane(turn->emitter, copy.count, axis->lanes), 1);
        }
        copy.position = index_add(pool, copy.position, coordinate, axis->stride);
        if (!axis->is_ordered) {
            copy.totals += own * scale;
            scale *= copies;
        } else {
            ordered_copy += own;
        }
    }
    copy.totals += ordered_copy % sets;
    return copy;
}

static const Point *point_in(Turn *turn, const Stage *stage, Copy copy) {
    return point_at_offset(&turn->emitter->pool, stage->domain, copy.position);
}

static void store_result(Turn *turn, const Stage *stage, int result, const Point *point, Value value,
                         int count) {
    Place place = tile_place(turn->tile, stage->node, result, point);
    if (place.array.base.llvm)
        memory_store(&turn->memory, place.array, place.offset,
                     emit_convert(turn->emitter, value, place.array.type), count);
}

static Value identity(const Turn *turn, const Stage *stage) {
    ElementType type = stage->domain.type;
    return constant_bits(turn->emitter, type, turn->memory.lanes, monoid_identity(stage->monoid, type));
}

// Prefixes within the vector by doubling steps. The total then waits for one operation a vector.
static Value scan_lanes(Turn *turn, const Stage *stage, Value *total, Value terms, int count) {
    Emitter *emitter = turn->emitter;
    const Graph *monoid = stage->node->graphs[0];
    int lanes = turn->memory.lanes;
    int64_t picks[MOST_LANES] = {0};
    terms = emit_splat(emitter, terms, lanes);
    for (int distance = 1; distance < count; distance *= 2) {
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lane < distance ? lanes + lane : lane - distance;
        terms = emit_combine(emitter, monoid,
                             emit_shuffled(emitter, terms, identity(turn, stage).llvm, lanes, picks), terms);
    }
    Value prefixes = emit_combine(emitter, monoid, *total, terms);
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = count - 1;
    *total = emit_combine(emitter, monoid, *total, emit_shuffled(emitter, terms, NULL, lanes, picks));
    return prefixes;
}

static void emit_scan(Turn *turn, const Stage *stage, Copy copy, Value *total) {
    const Point *point = point_in(turn, stage, copy);
    Value terms = evaluate(&turn->evaluator, stage->node->operands[0], point), prefixes;
    if (across_axis(turn))
        prefixes = scan_lanes(turn, stage, total, terms, copy.count);
    else
        prefixes = *total = emit_combine(turn->emitter, stage->node->graphs[0], *total, terms);
    store_result(turn, stage, 0, point, prefixes, copy.count);
}

static void emit_reduce(Turn *turn, const Stage *stage, Copy copy, Value *totals) {
    Emitter *emitter = turn->emitter;
    const Node *node = stage->node;
    const Point *point = point_in(turn, stage, copy);
    int lanes = turn->memory.lanes;
    if (stage->is_monoid) {
        Value total = accumulate(&turn->evaluator, node, *totals, point);
        bool is_partial = copy.count < lanes && across_axis(turn);
        *totals = is_partial ? emit_select(emitter, first_lanes(emitter, copy.count, lanes), total, *totals)
                             : total;
        return;
    }
    accumulate_in_order(&turn->evaluator, node, totals, point, lanes);
}

typedef struct {
    Turn *turn;
    const Stage *stage;
    int count;
} Update;

static Value reload_updated(void *state, int result, const Point *point) {
    Update *update = state;
    Place place = tile_place(update->turn->tile, update->stage->node, result, point);
    return memory_reload(&update->turn->memory, place.array, place.offset);
}

static void store_updated(void *state, int result, const Point *point, Value value) {
    Update *update = state;
    store_result(update->turn, update->stage, result, point, value, update->count);
    if (update->stage->node->opcode == OP_SCATTER) // The next copy may hit the same elements.
        memory_settle_stores(&update->turn->memory);
}

// Once for each cache line, or for each turn if that is shorter.
static void prefetch(Turn *turn, Copy copy, int number) {
    Emitter *emitter = turn->emitter;
    const Index *position = split_by_lane(emitter, copy.position).uniform;
    FOR_EACH (stream, turn->nest->prefetches) {
        int bytes = type_bytes(stream->value->shape.type);
        for (int lane = 0; lane < copy.count; lane++)
            if ((number * turn->memory.lanes + lane) * bytes % CACHE_LINE_BYTES == 0)
                memory_prefetch(&turn->memory, tile_array(turn->tile, stream->value, 0),
                                index_affine(&emitter->pool, position, 1, stream->ahead + lane));
    }
}

void emit_turn(Turn *turn) {
    int axis_count = turn->nest->axes.count;
    turn->asked = (PairMap){0};
    for (int number = 0, copies = count_copies(turn, axis_count); number < copies; number++) {
        Copy copy = find_copy(turn, number, axis_count);
        int next_total = copy.totals * turn->width;
        prefetch(turn, copy, number);
        FOR_EACH (member, turn->nest->members) {
            const Stage *stage = (*member)->stage;
            if (stage->kind == STAGE_MAP) {
                const Point *point = point_in(turn, stage, copy);
                store_result(turn, stage, 0, point, evaluate(&turn->evaluator, stage->node, point),
                             copy.count);
            } else if (stage->kind == STAGE_UPDATE) {
                evaluate_update(&turn->evaluator, stage->node, point_in(turn, stage, copy),
                                (Updater){reload_updated, store_updated, &(Update){turn, stage, copy.count}});
            } else {
                (stage->kind == STAGE_SCAN ? emit_scan : emit_reduce)(turn, stage, copy,
                                                                      &turn->totals[next_total]);
                next_total += node_result_count(stage->node);
            }
        }
    }
    memory_settle_stores(&turn->memory);
}

// Whether every total may start from the initial value, since applying that again changes nothing.
static bool has_neutral_start(const Stage *stage, uint64_t *bits) {
    return stage->kind == STAGE_REDUCE && node_is_splat(stage->node->operands[1], bits) &&
           (*bits == monoid_identity(stage->monoid, stage->domain.type) ||
            (stage->monoid == OP_ADD && !*bits));
}

static Value first_total(Turn *turn, const Stage *stage, int result) {
    uint64_t bits;
    if (!stage->is_monoid)
        return emit_splat(turn->emitter, evaluate_initial(&turn->evaluator, stage->node, result),
                          turn->memory.lanes);
    return has_neutral_start(stage, &bits)
               ? constant_bits(turn->emitter, stage->domain.type, turn->memory.lanes, bits)
               : identity(turn, stage);
}

static void reset_totals(Turn *turn) {
    for (int next = 0; next < turn->total_count;)
        FOR_EACH (member, turn->nest->members)
            for (int at = 0; has_totals((*member)->stage) && at < node_result_count((*member)->stage->node);
                 at++)
                turn->totals[next++] = first_total(turn, (*member)->stage, at);
}

static Value emit_greater(Emitter *emitter, Value left, Value right) {
    return emit_select(emitter, emit_compare(emitter, DIRECTION_GT, left, right), left, right);
}

// The most terms that any copy or lane needs.
static const Index *find_bound(Turn *turn, const Stage *stage) {
    Emitter *emitter = turn->emitter;
    Value zero = constant_bits(emitter, stage->domain.type, 1, 0), most = zero;
    for (int number = 0, copies = count_copies(turn, turn->kept_axes); number < copies; number++) {
        Copy copy = find_copy(turn, number, turn->kept_axes);
        Value own = evaluate_bound(&turn->evaluator, stage->node, point_in(turn, stage, copy));
        if (copy.count < own.lanes)
            own = emit_select(emitter, first_lanes(emitter, copy.count, own.lanes), own, zero);
        most = emit_greater(emitter, own, most);
    }
    int64_t numbers[MOST_LANES], terms = stage_extent(stage, stage->ordered);
    for (int lane = 0; lane < MOST_LANES; lane++)
        numbers[lane] = lane;
    for (int half = most.lanes / 2; half; half /= 2) {
        Value low = emit_shuffled(emitter, most, NULL, half, numbers);
        most = emit_greater(emitter, low, emit_shuffled(emitter, most, NULL, half, numbers + half));
    }
    most = emit_binary(emitter, OP_MINIMUM, emit_convert(emitter, most, TYPE_S64),
                       constant_index(emitter, terms));
    return index_of_value(emitter, most, 0, terms);
}

void open_totals(Turn *turn) {
    const Stage *first = turn->nest->members.items[0]->stage;
    if (first->is_bounded && turn->nest->members.count == 1 && turn->nest->axes.count == turn->kept_axes + 1)
        turn->bound = find_bound(turn, first);
    turn->total_count = count_copies(turn, turn->kept_axes) * totals_per_result(turn) * turn->width;
    turn->totals = NEW_ARRAY(turn->emitter->unit->arena, Value, turn->total_count);
    reset_totals(turn);
}

bool has_float_sum(const Turn *turn) {
    FOR_EACH (member, turn->nest->members) {
        const Stage *stage = (*member)->stage;
        if (stage->kind == STAGE_REDUCE && stage->is_monoid && stage->monoid == OP_ADD &&
            type_is_float(stage->domain.type))
            return true;
    }
    return false;
}

Value *set_totals_aside(Turn *turn) {
    Value *aside = COPY_ARRAY(turn->emitter->unit->arena, Value, turn->totals, turn->total_count);
    reset_totals(turn);
    return aside;
}

void add_totals_back(Turn *turn, const Value *aside) {
    for (int next = 0; next < turn->total_count;)
        FOR_EACH (member, turn->nest->members)
            if (has_totals((*member)->stage)) { // All are monoids, as only those share a nest.
                turn->totals[next] = emit_combine(turn->emitter, (*member)->stage->node->graphs[0],
                                                  aside[next], turn->totals[next]);
                next++;
            }
}

// Folds the vectors that share a result, and then their lanes, pairwise.
static Value fold_totals(Turn *turn, const Graph *monoid, Value *totals) {
    Emitter *emitter = turn->emitter;
    for (int count = totals_per_result(turn); count > 1; count = (count + 1) / 2)
        for (ptrdiff_t at = 0, half = (count + 1) / 2; at + half < count; at++)
            totals[at * turn->width] =
                emit_combine(emitter, monoid, totals[at * turn->width], totals[(at + half) * turn->width]);
    return across_axis(turn) ? emit_fold_lanes(emitter, monoid, totals[0]) : totals[0];
}

static Value finish_monoid(Turn *turn, const Stage *stage, const Point *destination, Value *totals) {
    Emitter *emitter = turn->emitter;
    const Graph *monoid = stage->node->graphs[0];
    Value total = fold_totals(turn, monoid, totals);
    uint64_t bits;
    if (!turn->strip && has_neutral_start(stage, &bits))
        return total;
    Value before = evaluate_initial(&turn->evaluator, stage->node, 0);
    Place place = tile_place(turn->tile, stage->node, 0, destination);
    if (turn->strip && place.array.base.llvm) {
        Value is_first =
            emit_compare(emitter, DIRECTION_EQ, emit_index(emitter, turn->strip), constant_index(emitter, 0));
        before =
            emit_select(emitter, is_first, before, memory_reload(&turn->memory, place.array, place.offset));
    }
    return emit_combine(emitter, monoid, before, total);
}

void store_totals(Turn *turn) {
    for (int number = 0, copies = count_copies(turn, turn->kept_axes); number < copies; number++) {
        Copy copy = find_copy(turn, number, turn->kept_axes);
        Value *totals = turn->totals + (ptrdiff_t)copy.totals * turn->width;
        FOR_EACH (member, turn->nest->members) {
            const Stage *stage = (*member)->stage;
            if (stage->kind != STAGE_REDUCE)
                continue;
            Value is_inside;
            const Point *destination =
                evaluate_destination(&turn->evaluator, stage->node, point_in(turn, stage, copy), &is_inside);
            for (int at = 0; at < node_result_count(stage->node); at++, totals++)
                store_result(turn, stage, at, destination,
                             stage->is_monoid ? finish_monoid(turn, stage, destination, totals) : *totals,
                             copy.count);
        }
    }
    memory_settle_stores(&turn->memory);
}
