// Maps, reductions, scans and updates: a block's threads take its items in turns, and each item's threads
// take its terms in turns. Their totals then meet by shuffles, and through shared memory only if the item
// has threads in several warps. The order is fixed throughout.
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "gpu/work.h"
#include "kernel/nest.h"

enum { TERMS_IN_FLIGHT = 4, LARGEST_UNROLLED_TURN = 120 };

typedef struct {
    Work *work;
    Emitter *emitter;
    IndexPool *pool;
    const Threads *threads;
    int item_threads, unrolled;
    const Index *item_thread, *term_thread;
    const Index *item_position; // With every ordered axis at 0.
    Value is_item;              // Unset if every thread has one.
    Totals totals;
} Dealer;

// The position of item or term number `number`.
static const Index *position_of(Dealer *dealer, const Index *number, bool is_term) {
    const Tile *tile = dealer->work->tile;
    const Axis *axes[MAX_RANK] = {0};
    const Index *digits[MAX_RANK] = {0}, *position = index_constant(dealer->pool, 0);
    IntegerBuffer sizes = {0};
    FOR_EACH (axis, dealer->work->nest->axes)
        if (axis->is_ordered == is_term) {
            axes[sizes.count] = axis;
            append(&sizes, axis->block / axis->lanes);
        }
    index_unflatten(dealer->pool, number, integers_of(&sizes), digits);
    for (int at = 0; at < sizes.count; at++) {
        const Index *coordinate = vector_positions(dealer->emitter, digits[at], axes[at]->lanes);
        if (axes[at]->is_tiled)
            coordinate = index_add(dealer->pool, coordinate, tile->start, 1);
        position = index_add(dealer->pool, position, coordinate, axes[at]->stride);
    }
    return position;
}

static bool is_across(const Dealer *dealer) {
    return dealer->threads->pattern == PATTERN_ROWS;
}

static Value scan_step(Dealer *dealer, const Stage *stage, Value *total, Value is_term) {
    Emitter *emitter = dealer->emitter;
    const Graph *monoid = stage->node->graphs[0];
    int width = dealer->threads->term_threads;
    Value terms =
        evaluate(&dealer->work->evaluator, stage->node->operands[0], work_point(dealer->work, stage));
    if (is_term.llvm)
        terms = emit_select(emitter, is_term, terms, monoid_start(emitter, monoid, 1));
    for (int distance = 1; distance < width; distance *= 2) {
        Value before = emit_combine(emitter, monoid,
                                    emit_warp_shuffle(emitter, SHUFFLE_UP, terms, distance, width), terms);
        terms = emit_select(
            emitter,
            also_below(emitter, (Value){0}, dealer->term_thread, index_constant(dealer->pool, distance)),
            terms, before);
    }
    Value prefixes = emit_combine(emitter, monoid, *total, terms);
    *total = width > 1 ? emit_warp_shuffle(emitter, SHUFFLE_FROM, prefixes, width - 1, width) : prefixes;
    return prefixes;
}

static void emit_term(Dealer *dealer, const Index *turn) {
    Work *work = dealer->work;
    Emitter *emitter = dealer->emitter;
    const Index *term = index_add(dealer->pool, dealer->term_thread, turn, dealer->threads->term_threads);
    const Index *limit = index_constant(dealer->pool, dealer->threads->terms);
    Value is_term = also_below(emitter, (Value){0}, term, limit);
    work->is_active = also_below(emitter, dealer->is_item, term, limit);
    work->position = index_add(dealer->pool, dealer->item_position,
                               position_of(dealer, clamp_below(emitter, term, limit), true), 1);
    Value *totals = dealer->totals.values;
    FOR_EACH (member, work->nest->members) {
        const Stage *stage = (*member)->stage;
        const Point *point = work_point(work, stage);
        if (stage->kind == STAGE_UPDATE) {
            emit_update(work, stage);
        } else if (stage->kind == STAGE_SCAN) {
            Value prefixes = scan_step(dealer, stage, totals, is_term);
            work_store(work, tile_place(work->tile, stage->node, 0, point), prefixes);
        } else if (stage->kind == STAGE_REDUCE && !stage->is_monoid) {
            accumulate_in_order(&work->evaluator, stage->node, totals, point, work->lanes);
        } else if (stage->kind == STAGE_REDUCE) {
            Value total = accumulate(&work->evaluator, stage->node, *totals, point);
            *totals = is_term.llvm ? emit_select(emitter, is_term, total, *totals) : total;
            totals++;
        }
    }
    emit_maps(work);
}

static void emit_unrolled_terms(void *state, const Index *turn) {
    Dealer *dealer = state;
    for (int at = 0; at < dealer->unrolled; at++)
        emit_term(dealer, index_affine(dealer->pool, turn, dealer->unrolled, at));
}

static void open_totals(Dealer *dealer) {
    Work *work = dealer->work;
    Arena *arena = dealer->emitter->unit->arena;
    LIST(Value) values = {0};
    LIST(const Graph *) monoids = {0};
    FOR_EACH (member, work->nest->members) {
        const Stage *stage = (*member)->stage;
        if (stage->is_monoid)
            PUSH(arena, &values, monoid_start(dealer->emitter, stage->node->graphs[0], work->lanes));
        if (stage->is_monoid && stage->kind == STAGE_REDUCE)
            PUSH(arena, &monoids, stage->node->graphs[0]);
        for (int at = 0;
             stage->kind == STAGE_REDUCE && !stage->is_monoid && at < node_result_count(stage->node); at++)
            PUSH(arena, &values,
                 emit_splat(dealer->emitter, evaluate_initial(&work->evaluator, stage->node, at),
                            work->lanes));
    }
    dealer->totals = (Totals){values.count, values.items, monoids.items};
}

static void meet_in_warp(Dealer *dealer) {
    Emitter *emitter = dealer->emitter;
    int nearest = is_across(dealer) ? 1 : dealer->item_threads, count = term_threads_in_warp(dealer->threads);
    for (int at = 0; at < dealer->totals.count; at++) {
        const Graph *monoid = dealer->totals.monoids[at];
        Value *total = &dealer->totals.values[at];
        if (is_across(dealer))
            *total = emit_fold_lanes(emitter, monoid, *total);
        for (int distance = nearest; distance < nearest * count; distance *= 2)
            *total =
                emit_combine(emitter, monoid, *total,
                             emit_warp_shuffle(emitter, SHUFFLE_XOR, *total, distance, GPU_WARP_THREADS));
    }
}

// Each total has a table in shared memory, with a row for each warp that shares its item.
static Place partial_place(Dealer *dealer, int total, const Index *part) {
    Work *work = dealer->work;
    int64_t elements = (int64_t)partial_totals(dealer->threads) * dealer->item_threads * work->lanes,
            offset = 0;
    for (int at = 0; at < total; at++)
        offset += round_up(elements, 4) * round_up(type_bytes(dealer->totals.values[at].type), 4);
    const Index *vector = index_add(dealer->pool, dealer->item_thread, part, dealer->item_threads);
    return (Place){scratch_array(work, dealer->totals.values[total].type, offset, elements),
                   vector_positions(dealer->emitter, vector, work->lanes), false};
}

static void publish_partials(Dealer *dealer) {
    int count = term_threads_in_warp(dealer->threads);
    dealer->work->is_active =
        also_below(dealer->emitter, (Value){0}, index_remainder(dealer->pool, dealer->term_thread, count),
                   index_constant(dealer->pool, 1));
    for (int at = 0; at < dealer->totals.count; at++)
        work_store(dealer->work,
                   partial_place(dealer, at, index_divide(dealer->pool, dealer->term_thread, count)),
                   dealer->totals.values[at]);
    emit_barrier(dealer->emitter);
}

static void store_results(Dealer *dealer) {
    Work *work = dealer->work;
    Emitter *emitter = dealer->emitter;
    work->position = dealer->item_position;
    work->is_active = (Value){0};
    const Stage *reduction = NULL;
    int next = 0;
    FOR_EACH (member, work->nest->members) {
        const Stage *stage = (*member)->stage;
        for (int at = 0; stage->kind == STAGE_REDUCE && at < node_result_count(stage->node); at++, next++) {
            Value total = dealer->totals.values[next];
            for (int part = 1; part < partial_totals(dealer->threads); part++) {
                Place place = partial_place(dealer, next, index_constant(dealer->pool, part));
                Value partial =
                    gpu_load(emitter, place.array, place.offset, work->lanes, false, emitter_depth(emitter));
                total = emit_combine(emitter, stage->node->graphs[0], total, partial);
            }
            store_total(work, stage, at, total);
            reduction = stage;
        }
    }
    if (reduction)
        emit_epilogue(work, reduction);
}

static void finish_shared_item(Dealer *dealer) {
    Work *work = dealer->work;
    Emitter *emitter = dealer->emitter;
    int lanes = work->lanes;
    meet_in_warp(dealer);
    work->lanes = is_across(dealer) ? 1 : lanes;
    bool has_partials = partial_totals(dealer->threads) > 1;
    if (has_partials)
        publish_partials(dealer);
    Value is_first =
        also_below(emitter, dealer->is_item, dealer->term_thread, index_constant(dealer->pool, 1));
    Branch branch = branch_open(
        emitter, is_first.llvm ? is_first.llvm : constant_bits(emitter, TYPE_PRED, 1, true).llvm, false);
    store_results(dealer);
    branch_close(emitter, &branch);
    if (has_partials &&
        dealer->threads->items_per_block > dealer->item_threads) // The next turn reuses the table.
        emit_barrier(emitter);
    work->lanes = lanes;
}

static void emit_item(Dealer *dealer, const Index *item) {
    const Threads *threads = dealer->threads;
    dealer->item_position = position_of(dealer, item, false);
    open_totals(dealer);
    int64_t whole = threads->terms / threads->term_threads;
    emit_repeat(dealer->emitter, dealer->totals,
                (Repeat){emit_unrolled_terms, dealer, whole / dealer->unrolled, dealer->unrolled});
    for (int64_t turn = whole - whole % dealer->unrolled; turn * threads->term_threads < threads->terms;
         turn++)
        emit_term(dealer, index_constant(dealer->pool, turn));
    if (dealer->totals.monoids)
        finish_shared_item(dealer);
    else
        store_results(dealer);
}

// A short last tile has only the first of the items.
static const Index *item_limit(Dealer *dealer) {
    const Tile *tile = dealer->work->tile;
    Tiling tiling = tile->kernel->tiling;
    if (tiling.run % tiling.block == 0)
        return index_constant(dealer->pool, dealer->threads->items);
    const Index *left = index_affine(dealer->pool, tile->block, -tiling.block, tiling.run);
    const Index *positions =
        clamp_below(dealer->emitter, left, index_constant(dealer->pool, tiling.block + 1));
    // Lanes may lie along the tiled axis itself.
    return index_divide(dealer->pool, index_affine(dealer->pool, positions, dealer->threads->items, 0),
                        tiling.block);
}

static void emit_item_turn(void *state, const Index *turn) {
    Dealer *dealer = state;
    Emitter *emitter = dealer->emitter;
    const Index *item = index_add(dealer->pool, dealer->item_thread, turn, dealer->item_threads),
                *limit = item_limit(dealer);
    item = index_add(dealer->pool, item, dealer->work->block, dealer->threads->items_per_block);
    dealer->is_item = also_below(emitter, (Value){0}, item, limit);
    // Threads that shuffle or wait together must all go on, so those with no item repeat the last.
    if (!dealer->is_item.llvm || dealer->threads->term_threads > 1) {
        emit_item(dealer, clamp_below(emitter, item, limit));
        return;
    }
    Value number = emit_index(emitter, item);
    Branch branch = branch_open(emitter, dealer->is_item.llvm, false);
    number.depth = emitter_depth(emitter);
    dealer->is_item = (Value){0};
    emit_item(dealer, index_of_value(emitter, number, 0, dealer->threads->items - 1));
    branch_close(emitter, &branch);
}

void emit_dealt_nest(Work *work) {
    const Threads *threads = work->threads;
    IndexPool *pool = &work->emitter->pool;
    Dealer dealer = {.work = work,
                     .emitter = work->emitter,
                     .pool = pool,
                     .threads = threads,
                     .item_threads = GPU_BLOCK_THREADS / threads->term_threads};
    int fastest = is_across(&dealer) ? threads->term_threads : dealer.item_threads;
    const Index *low = index_remainder(pool, work->thread, fastest),
                *high = index_divide(pool, work->thread, fastest);
    dealer.term_thread = is_across(&dealer) ? low : high;
    dealer.item_thread = is_across(&dealer) ? high : low;
    dealer.unrolled =
        nest_effort(work->nest).size * work->lanes <= LARGEST_UNROLLED_TURN ? TERMS_IN_FLIGHT : 1;
    emit_repeat(
        work->emitter, (Totals){0},
        (Repeat){emit_item_turn, &dealer, ceiling_divide(threads->items_per_block, dealer.item_threads), 1});
}
