// A map with transposed reads. The block goes over its tile twice: in the sources' order to bring them into
// shared memory, and then in the result's order to compute it.
#include "base/integer.h"
#include "gpu/work.h"

typedef struct {
    Work *work;
    IndexPool *pool;
    IntegerBuffer orders[2];        // The nest's, and the sources'.
    const Index *corner[MAX_RANK];  // Of the tile, by axis.
    const Index *inside[MAX_RANK];  // The present point, within the tile
    const Index *overall[MAX_RANK]; // and within the domain.
} Transposer;

static const Axis *axis_at(const Transposer *transposer, int64_t number) {
    return &transposer->work->nest->axes.items[number];
}

static IntegerBuffer tile_sizes(const Transposer *transposer, const IntegerBuffer *order) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < order->count; at++)
        append(&sizes, axis_at(transposer, order->values[at])->block);
    return sizes;
}

static Place shared_place(Transposer *transposer, const Staging *staging) {
    const IntegerBuffer *order = &transposer->orders[staging->is_in_source_order],
                        sizes = tile_sizes(transposer, order);
    const Index *coordinates[MAX_RANK] = {0};
    for (int at = 0; at < order->count; at++)
        coordinates[at] = transposer->inside[order->values[at]];
    const Index *position = index_flatten(transposer->pool, coordinates, integers_of(&sizes));
    return (Place){.array = scratch_array(transposer->work, staging->access->source->shape.type,
                                          staging->offset, staging->elements),
                   .offset = index_add(transposer->pool, position,
                                       index_divide(transposer->pool, position, staging->period),
                                       staging->padding)};
}

// The present point's offset in an access, or with none its position in the domain.
static const Index *offset_in(Transposer *transposer, const Access *access) {
    const Index *offset = index_constant(transposer->pool, access ? access->offset->constant : 0);
    for (int at = 0; at < transposer->orders[0].count; at++) {
        const Axis *axis = axis_at(transposer, at);
        offset = index_add(transposer->pool, offset, transposer->overall[at],
                           access ? access_step(access, axis->stride, axis->extent) : axis->stride);
    }
    return offset;
}

// Moves to the thread's point for this turn, and says whether there is one.
static Value take_turn(Transposer *transposer, const IntegerBuffer *order, int64_t turn) {
    Work *work = transposer->work;
    Emitter *emitter = work->emitter;
    const Index *vector = index_affine(transposer->pool, work->thread, 1, turn * GPU_BLOCK_THREADS),
                *digits[MAX_RANK] = {0};
    Value is_inside =
        also_below(emitter, (Value){0}, vector, index_constant(transposer->pool, work->threads->items));
    IntegerBuffer sizes = tile_sizes(transposer, order);
    sizes.values[sizes.count - 1] /= work->lanes;
    index_unflatten(transposer->pool, vector, integers_of(&sizes), digits);
    for (int at = 0; at < order->count; at++) {
        int64_t number = order->values[at];
        const Axis *axis = axis_at(transposer, number);
        int lanes = at == order->count - 1 ? work->lanes : 1;
        transposer->inside[number] = vector_positions(emitter, digits[at], lanes);
        const Index *vectors =
            index_add(transposer->pool, index_divide(transposer->pool, transposer->corner[number], lanes),
                      digits[at], 1);
        if (axis->extent % axis->block)
            is_inside = also_below(emitter, is_inside, vectors,
                                   index_constant(transposer->pool, axis->extent / lanes));
        if (vectors->high >= axis->extent / lanes) // Its true range lets the offsets simplify.
            vectors = index_of_value(emitter, emit_index(emitter, vectors), 0, axis->extent / lanes - 1);
        transposer->overall[number] = vector_positions(emitter, vectors, lanes);
    }
    return is_inside;
}

static void bring_in(Transposer *transposer) {
    Work *work = transposer->work;
    FOR_EACH (staging, work->threads->stagings) {
        Array source = tile_array(work->tile, staging->access->source, 0);
        const Index *offset = offset_in(transposer, staging->access);
        bool may_leave = staging->access->offset->low < 0 || staging->access->offset->high >= source.elements;
        Value value = gpu_load(work->emitter, source, offset, work->lanes, may_leave, work->evaluator.floor);
        work_store(work, shared_place(transposer, staging), value);
    }
}

static void compute(Transposer *transposer) {
    Work *work = transposer->work;
    Arena *arena = work->emitter->unit->arena;
    FOR_EACH (staging, work->threads->stagings) {
        Place place = shared_place(transposer, staging);
        pair_map_set(arena, &work->staged, staging->access->source, offset_in(transposer, staging->access),
                     COPY_ARRAY(arena, Place, &place, 1));
    }
    work->evaluator.values = work->evaluator.starts =
        (PairMap){0}; // They may belong to the last turn's branch.
    work->position = offset_in(transposer, NULL);
    emit_maps(work);
}

void emit_transpose(Work *work) {
    Emitter *emitter = work->emitter;
    Transposer transposer = {.work = work, .pool = &emitter->pool};
    IntegerBuffer tiles = {0};
    FOR_EACH (axis, work->nest->axes) {
        append(&transposer.orders[1], work->threads->source_order.values[tiles.count]);
        append(&transposer.orders[0], tiles.count);
        append(&tiles, ceiling_divide(axis->extent, axis->block));
    }
    index_unflatten(transposer.pool, work->block, integers_of(&tiles), transposer.corner);
    for (int at = 0; at < tiles.count; at++) { // As unknowns of their own, they keep offsets linear.
        const Index *number =
            index_of_value(emitter, emit_index(emitter, transposer.corner[at]), 0, tiles.values[at] - 1);
        transposer.corner[at] = index_affine(transposer.pool, number, axis_at(&transposer, at)->block, 0);
    }
    for (int side = 1; side >= 0; side--) {
        for (int64_t turn = 0; turn * GPU_BLOCK_THREADS < work->threads->items; turn++) {
            Value is_inside = take_turn(&transposer, &transposer.orders[side], turn);
            Branch branch;
            if (is_inside.llvm)
                branch = branch_open(emitter, is_inside.llvm, false);
            work->evaluator.floor = emitter_depth(emitter);
            (side ? bring_in : compute)(&transposer);
            if (is_inside.llvm)
                branch_close(emitter, &branch);
        }
        if (side)
            emit_barrier(emitter);
    }
}
