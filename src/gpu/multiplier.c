#include "gpu/multiplier.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "kernel/blocks.h"

enum { VECTOR_BYTES = 16, TERMS_IN_TURN = 4 };

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Product *product;
    Totals totals;
    Value memory; // Of the panels.
    // For rows, then columns: the thread or warp has `parts` runs of `length` places, `gap` apart.
    struct {
        const Index *first;
        int parts, length, gap;
    } shares[2];
} Multiplier;

static Multiplier share_out(Work *work, Totals totals) {
    const Product *product = &work->threads->product;
    IndexPool *pool = &work->emitter->pool;
    Multiplier multiplier = {
        .work = work, .emitter = work->emitter, .pool = pool, .product = product, .totals = totals};
    bool has_matrices = product->sides[0].is_for_tensor_cores;
    const Index *owner = has_matrices ? index_divide(pool, work->thread, GPU_WARP_THREADS) : work->thread;
    int across = has_matrices ? GPU_BLOCK_THREADS / GPU_WARP_THREADS / product->warp_rows : PRODUCT_SIDE;
    for (int side = 0; side < 2; side++) {
        const Index *number = (side ? index_remainder : index_divide)(pool, owner, across);
        int each = product->sides[side].width / (side || !has_matrices ? across : product->warp_rows);
        int length = has_matrices ? MATRIX_ROWS
                                  : (int)smaller(each, VECTOR_BYTES / type_bytes(product->sides[0].type));
        multiplier.shares[side].first = index_affine(pool, number, has_matrices ? each : length, 0);
        multiplier.shares[side].parts = each / length;
        multiplier.shares[side].length = length;
        multiplier.shares[side].gap = has_matrices ? length : PRODUCT_SIDE * length;
    }
    return multiplier;
}

static const Index *part_start(const Multiplier *multiplier, int side, int part) {
    return index_affine(multiplier->pool, multiplier->shares[side].first, 1,
                        (int64_t)part * multiplier->shares[side].gap);
}

// Where a part of the rows meets a part of the columns, there is a total for each row or each matrix.
static int totals_in_meeting(const Multiplier *multiplier) {
    return multiplier->product->sides[0].is_for_tensor_cores ? MATRIX_ROWS / MATRIX_COLUMNS
                                                             : multiplier->shares[0].length;
}

static Value *totals_at(const Multiplier *multiplier, int row_part, int column_part) {
    return &multiplier->totals.values[(ptrdiff_t)(row_part * multiplier->shares[1].parts + column_part) *
                                      totals_in_meeting(multiplier)];
}

Totals multiplier_open(Work *work, const Graph *sum) {
    Multiplier multiplier = share_out(work, (Totals){0});
    int count = multiplier.shares[0].parts * multiplier.shares[1].parts * totals_in_meeting(&multiplier);
    Arena *arena = work->emitter->unit->arena;
    Totals totals = {count, NEW_ARRAY(arena, Value, count), NEW_ARRAY(arena, const Graph *, count)};
    for (int at = 0; at < count; at++) {
        totals.monoids[at] = sum;
        totals.values[at] = monoid_start(
            work->emitter, sum,
            multiplier.product->sides[0].is_for_tensor_cores ? QUAD : multiplier.shares[1].length);
    }
    return totals;
}

static void add_term(const Multiplier *multiplier, const Index *term) {
    Emitter *emitter = multiplier->emitter;
    Value runs[2][MOST_PRODUCT_PARTS] = {0};
    for (int side = 0; side < 2; side++)
        for (int part = 0, length = multiplier->shares[side].length; part < multiplier->shares[side].parts;
             part++)
            runs[side][part] = load_panel(
                emitter, &multiplier->product->sides[side], multiplier->memory,
                with_lanes(multiplier->emitter, part_start(multiplier, side, part), length), term, length);
    for (int part = 0; part < multiplier->shares[0].parts; part++)
        for (int row = 0; row < multiplier->shares[0].length; row++) {
            Value own = emit_lane(emitter, runs[0][part], row);
            for (int other = 0; other < multiplier->shares[1].parts; other++) {
                Value *total = &totals_at(multiplier, part, other)[row], columns = runs[1][other];
                *total = type_is_float(own.type)
                             ? emit_core_op(emitter, OP_FMA, DIRECTION_EQ, own.type,
                                            (Value[]){own, columns, *total})
                             : emit_binary(emitter, OP_ADD, *total,
                                           emit_binary(emitter, OP_MULTIPLY, own, columns));
            }
        }
}

static void add_terms(void *state, const Index *turn) {
    const Multiplier *multiplier = state;
    for (int at = 0; at < TERMS_IN_TURN; at++)
        add_term(multiplier, index_affine(multiplier->pool, turn, TERMS_IN_TURN, at));
}

static void add_matrices(const Multiplier *multiplier, int term) {
    Value squares[2][MOST_PRODUCT_PARTS][QUAD];
    for (int side = 0; side < 2; side++)
        for (int part = 0; part < multiplier->shares[side].parts; part++)
            load_squares(multiplier->work, &multiplier->product->sides[side], multiplier->memory,
                         part_start(multiplier, side, part), index_constant(multiplier->pool, term),
                         squares[side][part]);
    for (int part = 0; part < multiplier->shares[0].parts; part++)
        for (int other = 0; other < multiplier->shares[1].parts; other++)
            for (int half = 0; half < 2; half++) {
                Value *total = &totals_at(multiplier, part, other)[half];
                *total = emit_multiply_matrices(multiplier->emitter, multiplier->product->sides[0].type,
                                                squares[0][part], &squares[1][other][half ? 2 : 0], *total);
            }
}

void multiplier_add(Work *work, Totals totals, Value memory) {
    Multiplier multiplier = share_out(work, totals);
    multiplier.memory = memory;
    int depth = multiplier.product->sides[0].depth;
    if (!multiplier.product->sides[0].is_for_tensor_cores)
        emit_repeat(work->emitter, totals,
                    (Repeat){add_terms, &multiplier, depth / TERMS_IN_TURN, TERMS_IN_TURN});
    else
        for (int term = 0; term < depth;
             term += MATRIX_TERM_BYTES / type_bytes(multiplier.product->sides[0].type))
            add_matrices(&multiplier, term);
}

// Each four lanes hold two rows of a matrix, 8 apart, with two neighbouring columns for each lane.
static void store_matrix(const Multiplier *multiplier, Array tile, const Index *corner, Value total) {
    IndexPool *pool = multiplier->pool;
    int64_t pitch = multiplier->product->result_pitch;
    const Index *lane = index_remainder(pool, multiplier->work->thread, GPU_WARP_THREADS);
    const Index *first = index_add(pool, index_add(pool, corner, index_divide(pool, lane, QUAD), pitch),
                                   index_remainder(pool, lane, QUAD), 2);
    for (int64_t half = 0; half < 2; half++)
        gpu_store(
            multiplier->emitter, tile,
            with_lanes(multiplier->emitter, index_affine(pool, first, 1, half * MATRIX_COLUMNS * pitch), 2),
            emit_shuffled(multiplier->emitter, total, NULL, 2, (int64_t[]){2 * half, 2 * half + 1}), 2);
}

void multiplier_store(Work *work, Totals totals, Array tile) {
    Multiplier multiplier = share_out(work, totals);
    IndexPool *pool = multiplier.pool;
    int64_t pitch = multiplier.product->result_pitch;
    for (int part = 0; part < multiplier.shares[0].parts; part++)
        for (int other = 0; other < multiplier.shares[1].parts; other++) {
            const Index *corner =
                index_add(pool, part_start(&multiplier, 1, other), part_start(&multiplier, 0, part), pitch);
            for (int64_t at = 0; at < totals_in_meeting(&multiplier); at++) {
                Value total = totals_at(&multiplier, part, other)[at];
                if (multiplier.product->sides[0].is_for_tensor_cores)
                    store_matrix(&multiplier, tile, index_affine(pool, corner, 1, at * MATRIX_COLUMNS),
                                 total);
                else
                    gpu_store(
                        work->emitter, tile,
                        with_lanes(work->emitter, index_affine(pool, corner, 1, at * pitch), total.lanes),
                        total, total.lanes);
            }
        }
}
