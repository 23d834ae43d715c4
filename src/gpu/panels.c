#include "gpu/panels.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "kernel/blocks.h"

// With the rows' padding, a warp that stores this many terms of each place across rows meets no bank twice.
enum { TERMS_SIDE_BY_SIDE = 8, VECTOR_BYTES = 16, WORD_BYTES = 4 };

const Index *frame_position(IndexPool *pool, const Frame *frame, const Index *const *positions) {
    const Index *position = index_constant(pool, 0);
    for (int role = 0; role < FRAME_ROLES; role++) {
        if (!positions[role])
            continue;
        IntegerBuffer sizes = {0};
        const Index *digits[MAX_RANK] = {0};
        FOR_EACH (digit, frame->roles[role])
            append(&sizes, digit->extent);
        index_unflatten(pool, positions[role], integers_of(&sizes), digits);
        for (int at = 0; at < sizes.count; at++)
            position = index_add(pool, position, digits[at], frame->roles[role].items[at].stride);
    }
    return position;
}

const Index *vector_within(Emitter *emitter, const Frame *frame, FrameRole role, const Index *first,
                           int lanes, Value *is_inside) {
    const Index *number = index_divide(&emitter->pool, first, lanes),
                *count = index_constant(&emitter->pool, frame_extent(frame, role) / lanes);
    if (is_inside)
        *is_inside = also_below(emitter, *is_inside, number, count);
    return vector_positions(emitter, clamp_below(emitter, number, count), lanes);
}

const Index *with_lanes(Emitter *emitter, const Index *first, int lanes) {
    return index_add(&emitter->pool, first,
                     vector_positions(emitter, index_constant(&emitter->pool, 0), lanes), 1);
}

const Index *take_corner(Work *work, const Panel *panel, const Index **block) {
    IndexPool *pool = &work->emitter->pool;
    int64_t tiles = ceiling_divide(frame_extent(panel->frame, panel->places), panel->width);
    Value tile = emit_index(work->emitter, index_remainder(pool, *block, tiles));
    *block = index_divide(pool, *block, tiles);
    return index_affine(pool, index_of_value(work->emitter, tile, 0, tiles - 1), panel->width, 0);
}

Value step_memory(Work *work, const Index *step, int step_bytes) {
    return emit_address(work->emitter, work->scratch, index_remainder(&work->emitter->pool, step, 2),
                        step_bytes);
}

Value evaluate_factor(Work *work, const Stage *stage, int factor, ElementType panel_type) {
    IndexPool *pool = &work->emitter->pool;
    const bool *stored = work->tile->kernel->stored;
    const Point *point = work_point(work, stage);
    const Node *node = summed_product(pool, stored, stage->node, &point)->operands[factor];
    if (stage->factor_types[factor] == panel_type)
        node = narrowest_factor(pool, stored, node, &point);
    return evaluate(&work->evaluator, node, point);
}

Value finish_factor(Emitter *emitter, const Panel *panel, int factor, Value value, Value is_term) {
    if (value.type != panel->type)
        value = emit_convert(emitter, value, panel->type);
    else if (value.type == TYPE_F32 && panel->is_for_tensor_cores)
        value = emit_round_to_tf32(emitter, value);
    if (!is_term.llvm)
        return value;
    uint64_t filler = bits_from_double(value.type, factor ? 0.0 : -0.0); // Their product is -0.
    value.depth = emitter_depth(emitter);
    return emit_select(emitter, is_term, value, constant_bits(emitter, value.type, 1, filler));
}

void fetch_panel(Work *work, const Panel *panel, const Index *batch, const Index *place, const Index *term,
                 Fetches *fetches) {
    Emitter *emitter = work->emitter;
    IndexPool *pool = &emitter->pool;
    int term_lanes = panel->is_contiguous_in_terms ? panel->lanes : 1,
        place_lanes = panel->lanes / term_lanes;
    int64_t run = panel->has_terms_in_rows        ? panel->depth / term_lanes
                  : panel->is_contiguous_in_terms ? TERMS_SIDE_BY_SIDE / term_lanes
                                                  : 1;
    int64_t across = panel->width / place_lanes;
    work->lanes = panel->lanes;
    for (int first = 0; first < panel->width * panel->depth / panel->lanes; first += GPU_BLOCK_THREADS) {
        const Index *number = index_affine(pool, work->thread, 1, first);
        const Index *own_place = index_remainder(pool, index_divide(pool, number, run), across),
                    *own_term = index_add(pool, index_remainder(pool, number, run),
                                          index_divide(pool, number, run * across), run);
        Fetched fetched = {.place = vector_positions(emitter, own_place, place_lanes),
                           .term = vector_positions(emitter, own_term, term_lanes),
                           .panel = panel};
        const Index *positions[FRAME_ROLES] = {batch};
        positions[panel->places] =
            vector_within(emitter, panel->frame, panel->places,
                          index_add(pool, place, own_place, place_lanes), place_lanes, NULL);
        positions[FRAME_TERMS] =
            vector_within(emitter, panel->frame, FRAME_TERMS, index_add(pool, term, own_term, term_lanes),
                          term_lanes, &fetched.is_term);
        work->position = frame_position(pool, panel->frame, positions);
        fetched.value = evaluate_factor(work, panel->frame->stage, panel->factor, panel->type);
        PUSH(emitter->unit->arena, fetches, fetched);
    }
}

static Array panel_array(const Panel *panel, Value memory) {
    return (Array){memory, panel->type, (panel->start + panel->bytes) / type_bytes(panel->type)};
}

static const Index *panel_offset(IndexPool *pool, const Panel *panel, const Index *place, const Index *term) {
    const Index *inside = panel->has_terms_in_rows ? index_add(pool, term, place, panel->pitch)
                                                   : index_add(pool, place, term, panel->pitch);
    return index_affine(pool, inside, 1, panel->start / type_bytes(panel->type));
}

static const Index *dealt_term(IndexPool *pool, const Index *term) {
    const Index *pair = index_remainder(pool, index_divide(pool, term, 2), QUAD);
    return index_add(pool, index_add(pool, pair, index_remainder(pool, term, 2), QUAD),
                     index_divide(pool, term, MATRIX_COLUMNS), MATRIX_COLUMNS);
}

void store_panels(Work *work, Fetches fetches, Value memory) {
    Emitter *emitter = work->emitter;
    FOR_EACH (fetched, fetches) {
        const Panel *panel = fetched->panel;
        const Index *term = panel->deals_terms ? dealt_term(&emitter->pool, fetched->term) : fetched->term;
        gpu_store(
            emitter, panel_array(panel, memory), panel_offset(&emitter->pool, panel, fetched->place, term),
            finish_factor(emitter, panel, panel->factor, fetched->value, fetched->is_term), panel->lanes);
    }
    emit_barrier(emitter);
}

Value load_panel(Emitter *emitter, const Panel *panel, Value memory, const Index *place, const Index *term,
                 int lanes) {
    return gpu_load(emitter, panel_array(panel, memory), panel_offset(&emitter->pool, panel, place, term),
                    lanes, false, emitter_depth(emitter));
}

void load_squares(Work *work, const Panel *panel, Value memory, const Index *place, const Index *term,
                  Value *words) {
    Emitter *emitter = work->emitter;
    IndexPool *pool = &emitter->pool;
    int bytes = type_bytes(panel->type), square_terms = VECTOR_BYTES / bytes;
    bool is_columns = panel->places == FRAME_COLUMNS;
    const Index *lane = index_remainder(pool, work->thread, GPU_WARP_THREADS);
    if (panel->has_terms_in_rows || bytes == 2) { // Each lane names one row in memory of one square.
        const Index *row = index_remainder(pool, lane, MATRIX_COLUMNS),
                    *square = index_divide(pool, lane, MATRIX_COLUMNS),
                    *digits[] = {index_remainder(pool, square, 2), index_divide(pool, square, 2)};
        const Index *own_place = index_add(pool, place, digits[is_columns], MATRIX_COLUMNS),
                    *own_term = index_add(pool, term, digits[!is_columns], square_terms);
        const Index **with_row = panel->has_terms_in_rows ? &own_place : &own_term;
        *with_row = index_add(pool, *with_row, row, 1);
        emit_load_squares(emitter, panel_array(panel, memory), panel_offset(pool, panel, own_place, own_term),
                          !panel->has_terms_in_rows, words);
        return;
    }
    int lanes = WORD_BYTES / bytes;
    for (int square = 0; square < QUAD; square++) {
        const int64_t digits[] = {square % 2, square / 2};
        const Index *own_place =
            index_add(pool, index_affine(pool, place, 1, digits[is_columns] * MATRIX_COLUMNS),
                      index_divide(pool, lane, QUAD), 1);
        const Index *own_term =
            index_add(pool, index_affine(pool, term, 1, digits[!is_columns] * square_terms),
                      index_remainder(pool, lane, QUAD), lanes);
        words[square] =
            load_panel(emitter, panel, memory, own_place, with_lanes(emitter, own_term, lanes), lanes);
    }
}

void store_frame_total(Work *work, const Frame *frame, const Index *batch, const Index *row,
                       const Index *column, Value total) {
    const Index *positions[FRAME_ROLES] = {batch};
    work->is_active = (Value){0};
    positions[FRAME_ROWS] = vector_within(work->emitter, frame, FRAME_ROWS, row, 1, &work->is_active);
    positions[FRAME_COLUMNS] =
        vector_within(work->emitter, frame, FRAME_COLUMNS, column, work->lanes, &work->is_active);
    work->position = frame_position(&work->emitter->pool, frame, positions);
    store_total(work, frame->stage, 0, total);
    emit_epilogue(work, frame->stage);
}
