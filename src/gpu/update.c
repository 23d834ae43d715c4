// Scatters and dynamic-update-slices. Updates that could meet go in order on one thread, so no atomics are
// needed and every run gives the same bits.
#include "gpu/work.h"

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

void emit_update(Work *work, const Stage *stage) {
    evaluate_update(&work->evaluator, stage->node, work_point(work, stage),
                    (Updater){reload, store, &(Update){work, stage->node}});
}
