// Dots and convolutions. A block computes a tile of the result. In each step it evaluates some terms of both
// factors, whatever they are made of, while it multiplies the panels that the step before left in shared
// memory. The finished tile goes through shared memory too, so that the epilogue runs in whole rows.
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "gpu/multiplier.h"
#include "kernel/blocks.h"

// With the rows' padding, a warp that stores this many terms of each place across rows meets no bank twice.
enum { TERMS_SIDE_BY_SIDE = 8, VECTOR_BYTES = 16 };

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Stage *stage;
    const Product *product;
    const Index *batch, *corners[2];
    Array panels, tile;
    Totals totals;
} ProductBlock;

// A vector on its way to a panel.
typedef struct {
    Value value, is_term;
    const Index *place, *term;
    const ProductSide *side;
} Fetched;

typedef LIST(Fetched) Fetches;

static void spread_over(ProductBlock *block, uint64_t dimensions, const Index *position,
                        const Index **coordinates) {
    Shape domain = block->stage->domain;
    IntegerBuffer sizes = {0};
    const Index *digits[MAX_RANK] = {0};
    for (int at = 0; at < domain.rank; at++)
        if (dimensions >> at & 1)
            append(&sizes, domain.sizes[at]);
    index_unflatten(block->pool, position ? position : index_constant(block->pool, 0), integers_of(&sizes),
                    digits);
    for (int at = 0, next = 0; at < domain.rank; at++)
        if (dimensions >> at & 1)
            coordinates[at] = digits[next++];
}

// The row, the column and the term may each be NULL, for 0.
static const Point *point_at(ProductBlock *block, const Index *const *places, const Index *term) {
    const ProductSide *sides = block->product->sides;
    const Index *coordinates[MAX_RANK] = {0};
    spread_over(block, ~(sides[0].dimensions | sides[1].dimensions | block->stage->ordered), block->batch,
                coordinates);
    for (int side = 0; side < 2; side++)
        spread_over(block, sides[side].dimensions, places[side], coordinates);
    spread_over(block, block->stage->ordered, term, coordinates);
    return point_of(block->pool, block->stage->domain, coordinates);
}

// The lanes of a vector that starts at `first` along these dimensions, or of the last one if there is none.
// Adds whether there is to *is_inside.
static const Index *vector_within(ProductBlock *block, uint64_t dimensions, const Index *first, int lanes,
                                  Value *is_inside) {
    const Index *number = index_divide(block->pool, first, lanes),
                *count = index_constant(block->pool, stage_extent(block->stage, dimensions) / lanes);
    if (is_inside)
        *is_inside = also_below(block->emitter, *is_inside, number, count);
    return vector_positions(block->emitter, clamp_below(block->emitter, number, count), lanes);
}

static Fetched fetch_vector(ProductBlock *block, int side_number, const Index *number, const Index *step) {
    IndexPool *pool = block->pool;
    Work *work = block->work;
    const ProductSide *side = &block->product->sides[side_number];
    int term_lanes = side->is_contiguous_in_terms ? side->lanes : 1, place_lanes = side->lanes / term_lanes;
    int64_t run = side->has_terms_in_rows        ? block->product->depth / term_lanes
                  : side->is_contiguous_in_terms ? TERMS_SIDE_BY_SIDE / term_lanes
                                                 : 1;
    int64_t across = side->width / place_lanes;
    const Index *place = index_remainder(pool, index_divide(pool, number, run), across),
                *term = index_add(pool, index_remainder(pool, number, run),
                                  index_divide(pool, number, run * across), run);
    Fetched fetched = {.place = vector_positions(block->emitter, place, place_lanes),
                       .term = vector_positions(block->emitter, term, term_lanes),
                       .side = side};
    const Index *places[2] = {0};
    places[side_number] =
        vector_within(block, side->dimensions,
                      index_add(pool, block->corners[side_number], place, place_lanes), place_lanes, NULL);
    term = index_add(pool, index_affine(pool, step, block->product->depth, 0), term, term_lanes);
    const Point *point = point_at(
        block, places, vector_within(block, block->stage->ordered, term, term_lanes, &fetched.is_term));
    const bool *stored = work->tile->kernel->stored;
    const Node *factor = summed_product(pool, stored, block->stage->node, &point)->operands[side->factor];
    if (block->stage->factor_types[side->factor] == block->panels.type)
        factor = narrowest_factor(pool, stored, factor, &point);
    work->lanes = side->lanes;
    fetched.value = evaluate(&work->evaluator, factor, point);
    return fetched;
}

static Fetches fetch_panels(ProductBlock *block, const Index *step) {
    Fetches fetches = {0};
    for (int side = 0; side < 2; side++) {
        const ProductSide *plan = &block->product->sides[side];
        for (int first = 0; first < plan->width * block->product->depth / plan->lanes;
             first += GPU_BLOCK_THREADS) {
            Fetched fetched =
                fetch_vector(block, side, index_affine(block->pool, block->work->thread, 1, first), step);
            PUSH(block->emitter->unit->arena, &fetches, fetched);
        }
    }
    return fetches;
}

static const Index *panels_origin(ProductBlock *block, const Index *step) {
    return index_affine(block->pool, index_remainder(block->pool, step, 2), block->product->panel_elements,
                        0);
}

static void store_panels(ProductBlock *block, Fetches fetches, const Index *step) {
    Emitter *emitter = block->emitter;
    FOR_EACH (fetched, fetches) {
        Value value = fetched->value;
        if (value.type != block->panels.type)
            value = emit_convert(emitter, value, block->panels.type);
        else if (value.type == TYPE_F32 && block->product->uses_tensor_cores)
            value = emit_round_to_tf32(emitter, value);
        if (fetched->is_term.llvm) { // The product of the fillers is -0, which changes no sum.
            uint64_t filler = bits_from_double(value.type, fetched->side->factor ? 0.0 : -0.0);
            value.depth = emitter_depth(emitter);
            value =
                emit_select(emitter, fetched->is_term, value, constant_bits(emitter, value.type, 1, filler));
        }
        gpu_store(emitter, block->panels,
                  panel_offset(block->pool, fetched->side, panels_origin(block, step), fetched->place,
                               fetched->term),
                  value, fetched->side->lanes);
    }
    emit_barrier(emitter);
}

// The last step fetches its own terms again, which nothing reads.
static void emit_step(void *state, const Index *step) {
    ProductBlock *block = state;
    const Index *next = index_affine(block->pool, step, 1, 1);
    Fetches fetches = {0};
    if (block->product->steps > 1)
        fetches = fetch_panels(
            block, clamp_below(block->emitter, next, index_constant(block->pool, block->product->steps)));
    multiplier_add(block->work, block->totals, block->panels, panels_origin(block, step));
    store_panels(block, fetches, next);
}

static void finish_vector(void *state, const Index *turn) {
    ProductBlock *block = state;
    Work *work = block->work;
    IndexPool *pool = block->pool;
    const ProductSide *sides = block->product->sides;
    const Index *number = index_add(pool, work->thread, turn, GPU_BLOCK_THREADS);
    const Index *row = index_divide(pool, number, sides[1].width / work->lanes),
                *column = index_remainder(pool, number, sides[1].width / work->lanes);
    const Index *offset = index_add(pool, vector_positions(block->emitter, column, work->lanes), row,
                                    block->product->result_pitch);
    Value total =
        gpu_load(block->emitter, block->tile, offset, work->lanes, false, emitter_depth(block->emitter));
    work->is_active = (Value){0};
    row = vector_within(block, sides[0].dimensions, index_add(pool, block->corners[0], row, 1), 1,
                        &work->is_active);
    column =
        vector_within(block, sides[1].dimensions, index_add(pool, block->corners[1], column, work->lanes),
                      work->lanes, &work->is_active);
    work->position =
        point_offset(pool, block->stage->domain, point_at(block, (const Index *[]){row, column}, NULL));
    store_total(work, block->stage, 0, total);
    emit_epilogue(work, block->stage);
}

static void finish_tile(ProductBlock *block) {
    Work *work = block->work;
    const ProductSide *sides = block->product->sides;
    multiplier_store(work, block->totals, block->tile);
    emit_barrier(block->emitter);
    int results = sides[0].width * sides[1].width;
    int64_t last = block->stage->domain.sizes[63 - __builtin_clzll(sides[1].dimensions)];
    work->lanes = (int)common_divisor(
        last, smaller(VECTOR_BYTES / type_bytes(block->tile.type), results / GPU_BLOCK_THREADS));
    emit_repeat(block->emitter, (Totals){0},
                (Repeat){finish_vector, block, results / work->lanes / GPU_BLOCK_THREADS, 1});
}

void emit_product(Work *work) {
    Emitter *emitter = work->emitter;
    IndexPool *pool = &emitter->pool;
    const Product *product = &work->threads->product;
    const Stage *stage = work->nest->members.items[0]->stage;
    ProductBlock block = {
        .work = work,
        .emitter = emitter,
        .pool = pool,
        .stage = stage,
        .product = product,
        .batch = work->block,
        .panels = scratch_array(work, product->panel_type, 0, 2 * (int64_t)product->panel_elements),
        .tile = scratch_array(work, stage->domain.type, 0,
                              (int64_t)product->sides[0].width * product->result_pitch),
        .totals = multiplier_open(work, stage->node->graphs[0])};
    for (int side = 1; side >= 0; side--) { // Each takes a digit off the block's number.
        int width = product->sides[side].width;
        int64_t tiles = ceiling_divide(stage_extent(stage, product->sides[side].dimensions), width);
        Value tile = emit_index(emitter, index_remainder(pool, block.batch, tiles));
        block.corners[side] = index_affine(pool, index_of_value(emitter, tile, 0, tiles - 1), width, 0);
        block.batch = index_divide(pool, block.batch, tiles);
    }
    store_panels(&block, fetch_panels(&block, index_constant(pool, 0)), index_constant(pool, 0));
    int additions = product->uses_tensor_cores
                        ? product->depth * type_bytes(product->panel_type) / MATRIX_TERM_BYTES
                        : product->depth;
    emit_repeat(emitter, block.totals, (Repeat){emit_step, &block, product->steps, additions});
    finish_tile(&block);
}
