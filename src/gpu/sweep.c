// A sweep. Each warp keeps its rows of the inner products' held factors in registers. For each chunk of a
// step's terms it multiplies them by the swept panels, and evaluates the reductions' terms on the elements
// where tensor cores leave them: two neighbours in each of two rows, for every lane. That is also where
// tensor cores take a left factor from, so a second product needs no shuffle.
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "gpu/panels.h"
#include "kernel/blocks.h"

enum { PAIR = 2, CHUNK_ELEMENTS = 512 }; // A chunk is this many for each warp.

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Sweep *sweep;
    int chunk_terms;
    const Index *batch, *corner;
    const Index *warp_row, *own_row, *own_pair;  // Within the block, the warp's matrix, and its row.
    const Index *rows[2 * MOST_SWEEP_ROW_PARTS]; // The lane's own, or the last one.
    Value **held;                                // By inner product: its squares, by terms and then by part.
    // For each reduction and each part of the rows: one for each half of the part, or for each 8 columns.
    Totals totals;
    int *first_totals;
    const Index *step;
    Value memory;
} Sweeper;

static int matrix_terms(const Panel *panel) {
    return MATRIX_TERM_BYTES / type_bytes(panel->type);
}

static int term_matrices(const Panel *panel) {
    return (int)ceiling_divide(frame_extent(panel->frame, FRAME_TERMS), matrix_terms(panel));
}

static int totals_in_part(const Panel *reduction) {
    return 2 * (int)ceiling_divide(frame_extent(reduction->frame, FRAME_COLUMNS), MATRIX_ROWS);
}

static Value *totals_of(const Sweeper *sweeper, const Panel *reduction, int part) {
    return &sweeper->totals.values[sweeper->first_totals[reduction - sweeper->sweep->reductions.items] +
                                   part * totals_in_part(reduction)];
}

static void open_totals(Sweeper *sweeper) {
    Arena *arena = sweeper->emitter->unit->arena;
    LIST(Value) values = {0};
    LIST(const Graph *) monoids = {0};
    sweeper->first_totals = NEW_ARRAY(arena, int, sweeper->sweep->reductions.count);
    FOR_EACH (reduction, sweeper->sweep->reductions) {
        const Graph *monoid = reduction->frame->stage->node->graphs[0];
        sweeper->first_totals[reduction - sweeper->sweep->reductions.items] = values.count;
        for (int at = 0; at < sweeper->sweep->row_parts * totals_in_part(reduction); at++) {
            PUSH(arena, &values, monoid_start(sweeper->emitter, monoid, reduction->width ? QUAD : PAIR));
            PUSH(arena, &monoids, monoid);
        }
    }
    sweeper->totals = (Totals){values.count, values.items, monoids.items};
}

static Value *hold_factor(Sweeper *sweeper, const Panel *panel) {
    Work *work = sweeper->work;
    int parts = sweeper->sweep->row_parts, count = term_matrices(panel) * parts;
    Fetches fetches = {0};
    fetch_panel(work, panel, sweeper->batch, sweeper->corner, index_constant(sweeper->pool, 0), &fetches);
    store_panels(work, fetches, work->scratch);
    Value *squares = NEW_ARRAY(sweeper->emitter->unit->arena, Value, count * QUAD);
    for (int64_t at = 0; at < count; at++)
        load_squares(work, panel, work->scratch,
                     index_affine(sweeper->pool, sweeper->warp_row, 1, at % parts * MATRIX_ROWS),
                     index_constant(sweeper->pool, at / parts * matrix_terms(panel)), &squares[at * QUAD]);
    emit_barrier(sweeper->emitter);
    return squares;
}

// Adds the products of each part's left squares with 16 places of the panel to two of its totals.
static void multiply_parts(Sweeper *sweeper, const Panel *panel, const Index *place, const Index *term,
                           const Value *left, Value *totals, int64_t totals_in_part) {
    Value right[QUAD];
    load_squares(sweeper->work, panel, sweeper->memory, place, term, right);
    for (int64_t part = 0; part < sweeper->sweep->row_parts; part++)
        for (int half = 0; half < 2; half++) {
            Value *total = &totals[part * totals_in_part + half];
            *total = emit_multiply_matrices(sweeper->emitter, panel->type, &left[part * QUAD],
                                            half ? &right[2] : right, *total);
        }
}

// The chunk's matrices, by part and then by 8 terms.
static Value *multiply_inner(Sweeper *sweeper, int number, const Index *first) {
    const Panel *panel = &sweeper->sweep->inners.items[number].swept;
    int64_t parts = sweeper->sweep->row_parts, across = sweeper->chunk_terms / MATRIX_COLUMNS;
    Value *matrices = NEW_ARRAY(sweeper->emitter->unit->arena, Value, parts * across);
    for (int at = 0; at < parts * across; at++)
        matrices[at] =
            emit_splat(sweeper->emitter,
                       evaluate_initial(&sweeper->work->evaluator, panel->frame->stage->node, 0), QUAD);
    for (int64_t depth = 0; depth < term_matrices(panel); depth++)
        for (int64_t at = 0; at < across; at += 2)
            multiply_parts(sweeper, panel, index_affine(sweeper->pool, first, 1, at * MATRIX_COLUMNS),
                           index_constant(sweeper->pool, depth * matrix_terms(panel)),
                           &sweeper->held[number][depth * parts * QUAD], &matrices[at], across);
    return matrices;
}

static Value half_of(Emitter *emitter, Value matrix, int64_t half) {
    return emit_shuffled(emitter, matrix, NULL, PAIR, (int64_t[]){PAIR * half, PAIR * half + 1});
}

static const Index *row_of(const Sweeper *sweeper, int64_t part, int64_t half) {
    const Index *row = index_add(
        sweeper->pool, index_add(sweeper->pool, sweeper->corner, sweeper->warp_row, 1), sweeper->own_row, 1);
    return index_affine(sweeper->pool, row, 1, part * MATRIX_ROWS + half * MATRIX_COLUMNS);
}

// The lane's two of the 8 terms from `first` on. An odd last term has no neighbour.
static const Index *own_terms(Sweeper *sweeper, const Frame *frame, const Index *first, Value *is_term) {
    first =
        index_add(sweeper->pool, index_add(sweeper->pool, first, sweeper->step, sweeper->sweep->step_terms),
                  sweeper->own_pair, PAIR);
    if (frame_extent(frame, FRAME_TERMS) % PAIR == 0)
        return vector_within(sweeper->emitter, frame, FRAME_TERMS, first, PAIR, is_term);
    return vector_within(sweeper->emitter, frame, FRAME_TERMS, with_lanes(sweeper->emitter, first, PAIR), 1,
                         is_term);
}

// Adds the pair to a plain reduction's total, or returns it as a product's left factor.
static Value take_pair(Sweeper *sweeper, const Panel *reduction, Value *total, const Index *const *positions,
                       Value is_term) {
    Work *work = sweeper->work;
    Emitter *emitter = sweeper->emitter;
    const Frame *frame = reduction->frame;
    work->position = frame_position(sweeper->pool, frame, positions);
    work->lanes = PAIR;
    if (reduction->width) {
        Value factor = evaluate_factor(work, frame->stage, !reduction->factor, reduction->type);
        return emit_splat(emitter, finish_factor(emitter, reduction, !reduction->factor, factor, is_term),
                          PAIR);
    }
    Value more = accumulate(&work->evaluator, frame->stage->node, *total, work_point(work, frame->stage));
    return *total = is_term.llvm ? emit_select(emitter, is_term, more, *total) : more;
}

// `pairs` are by part, by 8 terms and by half. A pair of 16-bit factors is a word. A pair of tf32 stands for
// terms 4 apart, which the panel has dealt out to match.
static void multiply_outer(Sweeper *sweeper, const Panel *panel, const Value *pairs, const Index *first) {
    int64_t across = sweeper->chunk_terms / MATRIX_COLUMNS;
    for (int64_t term = 0; term < sweeper->chunk_terms; term += matrix_terms(panel)) {
        Value left[MOST_SWEEP_ROW_PARTS * QUAD];
        for (int at = 0; at < sweeper->sweep->row_parts * QUAD; at++) {
            const Value *own = &pairs[(at / QUAD * across + term / MATRIX_COLUMNS) * 2];
            left[at] =
                panel->deals_terms ? emit_lane(sweeper->emitter, own[at % 2], at % QUAD / 2) : own[at % QUAD];
        }
        for (int64_t at = 0; at < totals_in_part(panel); at += 2)
            multiply_parts(sweeper, panel, index_constant(sweeper->pool, at * MATRIX_COLUMNS),
                           index_affine(sweeper->pool, first, 1, term), left,
                           &totals_of(sweeper, panel, 0)[at], totals_in_part(panel));
    }
}

static void emit_chunk(void *state, const Index *chunk) {
    Sweeper *sweeper = state;
    const Sweep *sweep = sweeper->sweep;
    Arena *arena = sweeper->emitter->unit->arena;
    const Index *first = index_affine(sweeper->pool, chunk, sweeper->chunk_terms, 0);
    int across = sweeper->chunk_terms / MATRIX_COLUMNS, pair_count = sweep->row_parts * across * 2;
    Value **matrices = NEW_ARRAY(arena, Value *, sweep->inners.count);
    Value *pairs = NEW_ARRAY(arena, Value, sweep->reductions.count * pair_count);
    for (int number = 0; number < sweep->inners.count; number++)
        matrices[number] = multiply_inner(sweeper, number, first);
    for (int at = 0; at < pair_count; at++) {
        int part = at / 2 / across, half = at % 2;
        const Frame *frame = sweep->reductions.items[0].frame;
        Value is_term = {0};
        const Index *positions[FRAME_ROLES] = {sweeper->batch, sweeper->rows[2 * part + half]};
        positions[FRAME_TERMS] = own_terms(
            sweeper, frame, index_affine(sweeper->pool, first, 1, (int64_t)at / 2 % across * MATRIX_COLUMNS),
            &is_term);
        for (int number = 0; number < sweep->inners.count; number++)
            hold_result(sweeper->work, sweep->inners.items[number].held.frame->stage->node, 0,
                        half_of(sweeper->emitter, matrices[number][at / 2], half));
        FOR_EACH (reduction, sweep->reductions)
            pairs[(reduction - sweep->reductions.items) * pair_count + at] =
                take_pair(sweeper, reduction, &totals_of(sweeper, reduction, part)[half], positions, is_term);
    }
    for (int64_t number = 0; number < sweep->reductions.count; number++)
        if (sweep->reductions.items[number].width)
            multiply_outer(sweeper, &sweep->reductions.items[number], &pairs[number * pair_count], first);
}

static Fetches fetch_step(Sweeper *sweeper, const Index *step) {
    const Index *first = index_affine(sweeper->pool, step, sweeper->sweep->step_terms, 0),
                *zero = index_constant(sweeper->pool, 0);
    Fetches fetches = {0};
    FOR_EACH (inner, sweeper->sweep->inners)
        fetch_panel(sweeper->work, &inner->swept, sweeper->batch, first, zero, &fetches);
    FOR_EACH (reduction, sweeper->sweep->reductions)
        if (reduction->width)
            fetch_panel(sweeper->work, reduction, sweeper->batch, zero, first, &fetches);
    return fetches;
}

static void emit_step(void *state, const Index *step) {
    Sweeper *sweeper = state;
    const Sweep *sweep = sweeper->sweep;
    const Index *next = index_affine(sweeper->pool, step, 1, 1);
    Fetches fetches =
        fetch_step(sweeper, clamp_below(sweeper->emitter, next, index_constant(sweeper->pool, sweep->steps)));
    sweeper->step = step;
    sweeper->memory = step_memory(sweeper->work, step, sweep->step_bytes);
    emit_repeat(sweeper->emitter, sweeper->totals,
                (Repeat){emit_chunk, sweeper, sweep->step_terms / sweeper->chunk_terms,
                         sweeper->chunk_terms / MATRIX_COLUMNS});
    store_panels(sweeper->work, fetches, step_memory(sweeper->work, next, sweep->step_bytes));
}

// The four lanes of a row all end with its total. All but the first have a column that does not exist.
static void store_plain_total(Sweeper *sweeper, const Panel *reduction, int part, int half) {
    Emitter *emitter = sweeper->emitter;
    const Graph *monoid = reduction->frame->stage->node->graphs[0];
    Value total = emit_fold_lanes(emitter, monoid, totals_of(sweeper, reduction, part)[half]);
    for (int distance = 1; distance < QUAD; distance *= 2)
        total = emit_combine(emitter, monoid, total,
                             emit_warp_shuffle(emitter, SHUFFLE_XOR, total, distance, GPU_WARP_THREADS));
    sweeper->work->lanes = 1;
    store_frame_total(sweeper->work, reduction->frame, sweeper->batch, row_of(sweeper, part, half),
                      sweeper->own_pair, total);
}

static void store_product_totals(Sweeper *sweeper, const Panel *reduction, int part, int half) {
    int lanes = sweeper->work->lanes =
        (int)common_divisor(frame_extent(reduction->frame, FRAME_COLUMNS), PAIR);
    for (int64_t at = 0; at < totals_in_part(reduction); at++) {
        Value pair = half_of(sweeper->emitter, totals_of(sweeper, reduction, part)[at], half);
        for (int lane = 0; lane < PAIR; lane += lanes)
            store_frame_total(
                sweeper->work, reduction->frame, sweeper->batch, row_of(sweeper, part, half),
                index_affine(sweeper->pool, sweeper->own_pair, PAIR, at * MATRIX_COLUMNS + lane),
                lanes == PAIR ? pair : emit_lane(sweeper->emitter, pair, lane));
    }
}

void emit_sweep(Work *work) {
    const Sweep *sweep = &work->threads->sweep;
    IndexPool *pool = &work->emitter->pool;
    const Index *lane = index_remainder(pool, work->thread, GPU_WARP_THREADS);
    Sweeper sweeper = {.work = work,
                       .emitter = work->emitter,
                       .pool = pool,
                       .sweep = sweep,
                       .chunk_terms = CHUNK_ELEMENTS / MATRIX_ROWS / sweep->row_parts,
                       .batch = work->block,
                       .warp_row = index_affine(pool, index_divide(pool, work->thread, GPU_WARP_THREADS),
                                                (int64_t)sweep->row_parts * MATRIX_ROWS, 0),
                       .own_row = index_divide(pool, lane, QUAD),
                       .own_pair = index_remainder(pool, lane, QUAD),
                       .held = NEW_ARRAY(work->emitter->unit->arena, Value *, sweep->inners.count)};
    sweeper.corner = take_corner(work, &sweep->inners.items[0].held, &sweeper.batch);
    for (int at = 0; at < 2 * sweep->row_parts; at++)
        sweeper.rows[at] = vector_within(work->emitter, sweep->reductions.items[0].frame, FRAME_ROWS,
                                         row_of(&sweeper, at / 2, at % 2), 1, NULL);
    Fetches first = fetch_step(&sweeper, index_constant(pool, 0));
    for (int number = 0; number < sweep->inners.count; number++)
        sweeper.held[number] = hold_factor(&sweeper, &sweep->inners.items[number].held);
    store_panels(work, first, work->scratch);
    open_totals(&sweeper);
    emit_repeat(work->emitter, sweeper.totals,
                (Repeat){emit_step, &sweeper, sweep->steps, sweep->step_terms / MATRIX_COLUMNS});
    FOR_EACH (reduction, sweep->reductions)
        for (int at = 0; at < 2 * sweep->row_parts; at++)
            (reduction->width ? store_product_totals : store_plain_total)(&sweeper, reduction, at / 2,
                                                                          at % 2);
}
