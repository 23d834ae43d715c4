// Dots and convolutions. A block computes a tile of the result. In each step it evaluates some terms of both
// factors, whatever they are made of, while it multiplies the panels that the step before left in shared
// memory. The finished tile goes through shared memory too, so that the epilogue runs in whole rows.
#include "base/integer.h"
#include "gpu/multiplier.h"
#include "kernel/blocks.h"

enum { VECTOR_BYTES = 16 };

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Frame *frame;
    const Product *product;
    const Index *batch, *corners[2];
    Array tile;
    Totals totals;
} ProductBlock;

static Fetches fetch_step(ProductBlock *block, const Index *step) {
    Fetches fetches = {0};
    for (int side = 0; side < 2; side++) {
        const Panel *panel = &block->product->sides[side];
        fetch_panel(block->work, panel, block->batch, block->corners[side],
                    index_affine(block->pool, step, panel->depth, 0), &fetches);
    }
    return fetches;
}

// The last step fetches its own terms again, which nothing reads.
static void emit_step(void *state, const Index *step) {
    ProductBlock *block = state;
    const Product *product = block->product;
    const Index *next = index_affine(block->pool, step, 1, 1);
    Fetches fetches = {0};
    if (product->steps > 1)
        fetches =
            fetch_step(block, clamp_below(block->emitter, next, index_constant(block->pool, product->steps)));
    multiplier_add(block->work, block->totals, step_memory(block->work, step, product->step_bytes));
    store_panels(block->work, fetches, step_memory(block->work, next, product->step_bytes));
}

static void finish_vector(void *state, const Index *turn) {
    ProductBlock *block = state;
    Work *work = block->work;
    IndexPool *pool = block->pool;
    int vectors = block->product->sides[1].width / work->lanes;
    const Index *number = index_add(pool, work->thread, turn, GPU_BLOCK_THREADS);
    const Index *row = index_divide(pool, number, vectors), *column = index_remainder(pool, number, vectors);
    const Index *offset = index_add(pool, vector_positions(block->emitter, column, work->lanes), row,
                                    block->product->result_pitch);
    Value total =
        gpu_load(block->emitter, block->tile, offset, work->lanes, false, emitter_depth(block->emitter));
    store_frame_total(work, block->frame, block->batch, index_add(pool, block->corners[0], row, 1),
                      index_add(pool, block->corners[1], column, work->lanes), total);
}

static void finish_tile(ProductBlock *block) {
    Work *work = block->work;
    const Panel *sides = block->product->sides;
    multiplier_store(work, block->totals, block->tile);
    emit_barrier(block->emitter);
    int results = sides[0].width * sides[1].width;
    Digits columns = block->frame->roles[FRAME_COLUMNS];
    work->lanes = (int)common_divisor(
        columns.items[columns.count - 1].extent,
        smaller(VECTOR_BYTES / type_bytes(block->tile.type), results / GPU_BLOCK_THREADS));
    emit_repeat(block->emitter, (Totals){0},
                (Repeat){finish_vector, block, results / work->lanes / GPU_BLOCK_THREADS, 1});
}

void emit_product(Work *work) {
    Emitter *emitter = work->emitter;
    const Product *product = &work->threads->product;
    const Panel *sides = product->sides;
    const Stage *stage = sides[0].frame->stage;
    ProductBlock block = {
        .work = work,
        .emitter = emitter,
        .pool = &emitter->pool,
        .frame = sides[0].frame,
        .product = product,
        .batch = work->block,
        .tile = scratch_array(work, stage->domain.type, 0, (int64_t)sides[0].width * product->result_pitch),
        .totals = multiplier_open(work, stage->node->graphs[0])};
    for (int side = 1; side >= 0; side--)
        block.corners[side] = take_corner(work, &sides[side], &block.batch);
    store_panels(work, fetch_step(&block, index_constant(block.pool, 0)), work->scratch);
    int additions =
        sides[0].depth / (sides[0].is_for_tensor_cores ? MATRIX_TERM_BYTES / type_bytes(sides[0].type) : 1);
    emit_repeat(emitter, block.totals, (Repeat){emit_step, &block, product->steps, additions});
    finish_tile(&block);
}
