// Dots and convolutions. A block computes a tile of the result. For each few terms, it evaluates both factors
// into shared memory, whatever they are made of, and each thread adds to its own small square from there.
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "gpu/work.h"
#include "kernel/blocks.h"

enum { TERMS_SIDE_BY_SIDE = 8 }; // With the rows' padding, a warp that stores these meets no bank twice.

typedef struct {
    const ProductSide *plan;
    int factor;
    int64_t extent, width, pitch;
    const Index *corner, *thread;
    Array panel;
} Side;

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Stage *stage;
    const Index *batch;
    uint64_t batch_dimensions;
    Side rows, columns; // Columns have the result's last dimension, and go in lanes.
    Totals totals;      // One for each of a thread's rows.
} Product;

static void spread_over(Product *product, uint64_t dimensions, const Index *position,
                        const Index **coordinates) {
    Shape domain = product->stage->domain;
    IntegerBuffer sizes = {0};
    const Index *digits[MAX_RANK] = {0};
    for (int at = 0; at < domain.rank; at++)
        if (dimensions >> at & 1)
            append(&sizes, domain.sizes[at]);
    index_unflatten(product->pool, position, integers_of(&sizes), digits);
    for (int at = 0, next = 0; at < domain.rank; at++)
        if (dimensions >> at & 1)
            coordinates[at] = digits[next++];
}

// Any of the three may be NULL, for 0.
static const Point *point_at(Product *product, const Index *row, const Index *column, const Index *term) {
    const Index *zero = index_constant(product->pool, 0), *coordinates[MAX_RANK] = {0};
    spread_over(product, product->batch_dimensions, product->batch, coordinates);
    spread_over(product, product->rows.plan->dimensions, row ? row : zero, coordinates);
    spread_over(product, product->columns.plan->dimensions, column ? column : zero, coordinates);
    spread_over(product, product->stage->ordered, term ? term : zero, coordinates);
    return point_of(product->pool, product->stage->domain, coordinates);
}

static void fill_panel(Product *product, const Side *side, const Index *step) {
    Work *work = product->work;
    Emitter *emitter = product->emitter;
    IndexPool *pool = product->pool;
    const Index *terms = index_constant(pool, stage_extent(product->stage, product->stage->ordered));
    for (int turn = 0; turn < side->plan->each; turn++) {
        const Index *number = index_affine(pool, work->thread, 1, (int64_t)turn * GPU_BLOCK_THREADS);
        int64_t run = side->plan->is_contiguous_in_terms ? TERMS_SIDE_BY_SIDE : 1;
        const Index *place = index_remainder(pool, index_divide(pool, number, run), side->width);
        const Index *depth = index_add(pool, index_remainder(pool, number, run),
                                       index_divide(pool, number, run * side->width), run);
        const Index *term = index_add(pool, depth, step, PRODUCT_DEPTH);
        const Index *own =
            clamp_below(emitter, index_add(pool, side->corner, place, 1), index_constant(pool, side->extent));
        const Point *point = point_at(product, side == &product->rows ? own : NULL,
                                      side == &product->rows ? NULL : own, clamp_below(emitter, term, terms));
        const Node *multiply = summed_product(pool, work->tile->kernel->stored, product->stage->node, &point);
        Value value = evaluate(&work->evaluator, multiply->operands[side->factor], point),
              is_term = also_below(emitter, (Value){0}, term, terms);
        if (is_term.llvm) // The product of the fillers is -0, which changes no sum.
            value = emit_select(emitter, is_term, value,
                                constant_bits(emitter, value.type, 1,
                                              bits_from_double(value.type, side->factor ? 0.0 : -0.0)));
        gpu_store(emitter, side->panel, index_add(pool, place, depth, side->pitch), value, 1);
    }
}

static Value load_own(Product *product, const Side *side, const Index *depth) {
    const Index *offset =
        index_add(product->pool, vector_positions(product->emitter, side->thread, side->plan->each), depth,
                  side->pitch);
    return gpu_load(product->emitter, side->panel, offset, side->plan->each, false,
                    emitter_depth(product->emitter));
}

static void multiply_depth(void *state, const Index *depth) {
    Product *product = state;
    Emitter *emitter = product->emitter;
    Value rows = load_own(product, &product->rows, depth),
          columns = load_own(product, &product->columns, depth);
    for (int row = 0; row < product->totals.count; row++) {
        Value *total = &product->totals.values[row], own = emit_lane(emitter, rows, row);
        *total = type_is_float(own.type)
                     ? emit_core_op(emitter, OP_FMA, DIRECTION_EQ, own.type, (Value[]){own, columns, *total})
                     : emit_binary(emitter, OP_ADD, *total, emit_binary(emitter, OP_MULTIPLY, own, columns));
    }
}

static void multiply_step(void *state, const Index *step) {
    Product *product = state;
    fill_panel(product, &product->rows, step);
    fill_panel(product, &product->columns, step);
    emit_barrier(product->emitter);
    emit_repeat(product->emitter, product->totals, (Repeat){multiply_depth, product, PRODUCT_DEPTH, 1});
    emit_barrier(product->emitter);
}

static void store_row(Product *product, const Index *row, Value total) {
    Work *work = product->work;
    Emitter *emitter = product->emitter;
    const Side *columns = &product->columns;
    int each = columns->plan->each, last = 63 - __builtin_clzll(columns->plan->dimensions);

    work->lanes = product->stage->domain.sizes[last] % each ? 1 : each;
    for (int lane = 0; lane < each; lane += work->lanes) {
        const Index *first = index_affine(
            product->pool, index_add(product->pool, columns->corner, columns->thread, each), 1, lane);
        work->is_active =
            also_below(emitter, (Value){0}, row, index_constant(product->pool, product->rows.extent));
        work->is_active =
            also_below(emitter, work->is_active, first, index_constant(product->pool, columns->extent));
        const Index *column =
            index_add(product->pool, first,
                      vector_positions(emitter, index_constant(product->pool, 0), work->lanes), 1);
        work->position =
            point_offset(product->pool, product->stage->domain, point_at(product, row, column, NULL));
        store_total(work, product->stage, 0, work->lanes == each ? total : emit_lane(emitter, total, lane));
        emit_epilogue(work, product->stage);
    }
}

// Takes the side's digit off the block's number.
static Side open_side(Product *product, int factor, const Index *thread, const Index **block,
                      int64_t *bytes) {
    const ProductSide *plan = &product->work->threads->sides[factor];
    Side side = {.plan = plan,
                 .factor = factor,
                 .extent = stage_extent(product->stage, plan->dimensions),
                 .width = (int64_t)PRODUCT_SIDE * plan->each,
                 .thread = thread};
    side.pitch = side.width + PRODUCT_ROW_PADDING;
    int64_t tiles = ceiling_divide(side.extent, side.width);
    Value tile = emit_index(product->emitter, index_remainder(product->pool, *block, tiles));
    side.corner =
        index_affine(product->pool, index_of_value(product->emitter, tile, 0, tiles - 1), side.width, 0);
    *block = index_divide(product->pool, *block, tiles);
    side.panel =
        scratch_array(product->work, product->stage->domain.type, *bytes, PRODUCT_DEPTH * side.pitch);
    *bytes += side.panel.elements * type_bytes(side.panel.type);
    return side;
}

void emit_product(Work *work) {
    Emitter *emitter = work->emitter;
    const Stage *stage = work->nest->members.items[0]->stage;
    const ProductSide *sides = work->threads->sides;
    Product product = {
        .work = work, .emitter = emitter, .pool = &emitter->pool, .stage = stage, .batch = work->block};
    product.batch_dimensions = ~(sides[0].dimensions | sides[1].dimensions | stage->ordered);
    int inner = sides[1].dimensions > sides[0].dimensions;
    int64_t bytes = 0;
    product.columns = open_side(&product, inner, index_remainder(product.pool, work->thread, PRODUCT_SIDE),
                                &product.batch, &bytes);
    product.rows = open_side(&product, !inner, index_divide(product.pool, work->thread, PRODUCT_SIDE),
                             &product.batch, &bytes);
    int each = product.rows.plan->each;
    product.totals = (Totals){each, NEW_ARRAY(emitter->unit->arena, Value, each),
                              NEW_ARRAY(emitter->unit->arena, const Graph *, each)};
    for (int row = 0; row < each; row++) {
        product.totals.monoids[row] = stage->node->graphs[0];
        product.totals.values[row] =
            monoid_start(emitter, stage->node->graphs[0], product.columns.plan->each);
    }
    emit_repeat(emitter, product.totals,
                (Repeat){multiply_step, &product,
                         ceiling_divide(stage_extent(stage, stage->ordered), PRODUCT_DEPTH), PRODUCT_DEPTH});
    const Index *first = index_add(product.pool, product.rows.corner, product.rows.thread, each);
    for (int row = 0; row < each; row++)
        store_row(&product, index_affine(product.pool, first, 1, row), product.totals.values[row]);
}
