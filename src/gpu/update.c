// Scatters and dynamic-update-slices. Updates that could meet go in order on one thread, so no atomics are
// needed and every run gives the same bits.
#include "gpu/work.h"

#include "codegen/arithmetic.h"

typedef struct {
    Work *work;
    const Node *node;
} Update;

static Value reload(void *state, int result, const Point *point) {
    Update *update = state;
    Work *work = update->work;
    Place place = tile_place(work->tile, update->node, result, point);
    return gpu_load(work->emitter, place.array, place.offset, work->lanes, false,
                    emitter_depth(work->emitter));
}

static void store(void *state, int result, const Point *point, Value value) {
    Update *update = state;
    work_store(update->work, tile_place(update->work->tile, update->node, result, point), value);
}

// The present point, moved to `place` along the run dimension. A place outside it gives the last.
static const Point *point_in_row(Work *work, const Stage *stage, Value place, Value *is_inside) {
    Emitter *emitter = work->emitter;
    int dimension = (int)attribute_value(stage->node, SCATTER_RUN_DIMENSION);
    int64_t highest = stage->domain.sizes[dimension] - 1;
    place.type = integer_type(type_info[place.type].bits, false);
    Value last = constant_bits(emitter, place.type, 1, (uint64_t)highest);
    *is_inside = emit_compare(emitter, DIRECTION_LE, place, last);
    const Point *own = work_point(work, stage);
    const Index **coordinates = COPY_ARRAY(emitter->unit->arena, const Index *, own->coordinates, own->rank);
    coordinates[dimension] =
        index_of_value(emitter, emit_binary(emitter, OP_MINIMUM, place, last), 0, highest);
    return point_of(&emitter->pool, stage->domain, coordinates);
}

static Value is_in_run(Work *work, const Stage *stage, Value place, const Point *destination) {
    Emitter *emitter = work->emitter;
    Value exists, fits;
    const Point *other =
        evaluate_destination(&work->evaluator, stage->node, point_in_row(work, stage, place, &exists), &fits);
    fits = emit_binary(emitter, OP_AND, fits, exists);
    for (int at = 0; at < other->rank; at++) {
        Value gap = emit_index(
            emitter, index_add(&emitter->pool, other->coordinates[at], destination->coordinates[at], -1));
        fits = emit_binary(emitter, OP_AND, fits,
                           emit_compare(emitter, DIRECTION_EQ, gap, constant_bits(emitter, gap.type, 1, 0)));
    }
    return fits;
}

// The thread of a run's first update does them all, with the totals in registers.
static void emit_run(Work *work, const Stage *stage, Update *update) {
    Emitter *emitter = work->emitter;
    const Node *node = stage->node;
    int count = node_result_count(node), dimension = (int)attribute_value(node, SCATTER_RUN_DIMENSION);
    const Point *point = work_point(work, stage);
    Value is_first, place = emit_index(emitter, point->coordinates[dimension]);
    Value one = constant_bits(emitter, place.type, 1, 1);
    const Point *destination = evaluate_destination(&work->evaluator, node, point, &is_first);
    Value follows = is_in_run(work, stage, emit_binary(emitter, OP_SUBTRACT, place, one), destination);
    is_first = emit_select(emitter, follows, constant_bits(emitter, TYPE_PRED, 1, false), is_first);
    if (work->is_active.llvm)
        is_first = emit_binary(emitter, OP_AND, is_first, work->is_active);
    Branch branch = branch_open(emitter, is_first.llvm, false);
    Value *totals = NEW_ARRAY(emitter->unit->arena, Value, 2 * count);
    for (int at = 0; at < count; at++)
        totals[at] = emit_splat(emitter, reload(update, at, destination), work->lanes);
    Loop loop = loop_open(emitter, place, place, 1, count, totals);
    point = point_in_row(work, stage, loop.counter, &(Value){0});
    for (int at = 0; at < count; at++)
        totals[count + at] = evaluate(&work->evaluator, node->operands[count + 1 + at], point);
    Value goes_on = is_in_run(work, stage, emit_binary(emitter, OP_ADD, loop.counter, one), destination);
    emit_scalar_graph(emitter, node->graphs[0], totals, totals);
    for (int at = 0; at < count; at++)
        totals[at] = emit_splat(emitter, totals[at], work->lanes);
    loop.limit =
        emit_select(emitter, goes_on,
                    constant_bits(emitter, place.type, 1, (uint64_t)stage->domain.sizes[dimension]), place);
    loop_close(emitter, &loop);
    for (int at = 0; at < count; at++)
        store(update, at, destination, totals[at]);
    branch_close(emitter, &branch);
}

void emit_update(Work *work, const Stage *stage) {
    Update update = {work, stage->node};
    if (node_updates_in_runs(stage->node))
        emit_run(work, stage, &update);
    else
        evaluate_update(&work->evaluator, stage->node, work_point(work, stage),
                        (Updater){reload, store, &update});
}
