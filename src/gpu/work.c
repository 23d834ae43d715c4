#include "gpu/work.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

static Value load_stored(void *state, const Node *value, const Point *point) {
    Work *work = state;
    const Value *result = pair_map_get(&work->results, value_maker(value),
                                       index_constant(&work->emitter->pool, value_number(value)));
    if (result)
        return *result;
    Place place = tile_place_of_value(work->tile, value, point);
    if (!place.array.base.llvm) // Only a read whose conditions always fail was not planned for.
        return constant_bits(work->emitter, value->shape.type, 1, 0);
    const Place *staged = pair_map_get(&work->staged, value, place.offset);
    place = staged ? *staged : place;
    return gpu_load(work->emitter, place.array, place.offset, work->lanes, place.may_leave,
                    work->evaluator.floor);
}

const Point *work_point(Work *work, const Stage *stage) {
    return point_at_offset(&work->emitter->pool, stage->domain, work->position);
}

void work_store(Work *work, Place place, Value value) {
    if (!place.array.base.llvm)
        return;
    if (!work->is_active.llvm) {
        gpu_store(work->emitter, place.array, place.offset, value, work->lanes);
        return;
    }
    Branch branch = branch_open(work->emitter, work->is_active.llvm, false);
    gpu_store(work->emitter, place.array, place.offset, value, work->lanes);
    branch_close(work->emitter, &branch);
}

Array scratch_array(Work *work, ElementType type, int64_t byte_offset, int64_t elements) {
    Value base =
        emit_address(work->emitter, work->scratch, index_constant(&work->emitter->pool, byte_offset), 1);
    return (Array){base, type, elements};
}

Value also_below(Emitter *emitter, Value so_far, const Index *index, const Index *limit) {
    if (index->high < limit->low)
        return so_far;
    Value excess = emit_index(emitter, index_add(&emitter->pool, index, limit, -1));
    Value is_below = emit_compare(emitter, DIRECTION_LT, excess, constant_bits(emitter, excess.type, 1, 0));
    return so_far.llvm ? emit_binary(emitter, OP_AND, so_far, is_below) : is_below;
}

const Index *clamp_below(Emitter *emitter, const Index *index, const Index *limit) {
    if (index->high < limit->low)
        return index;
    Value value = emit_index(emitter, index),
          last = emit_index(emitter, index_affine(&emitter->pool, limit, 1, -1));
    return index_of_value(emitter,
                          emit_binary(emitter, OP_MINIMUM, value, emit_convert(emitter, last, value.type)), 0,
                          smaller(index->high, limit->high - 1));
}

const Index *vector_positions(Emitter *emitter, const Index *number, int lanes) {
    return lanes == 1 ? number
                      : index_add(&emitter->pool, index_of_lane(emitter, lanes, lanes), number, lanes);
}

Value monoid_start(const Emitter *emitter, const Graph *monoid, int lanes) {
    const Node *root = monoid->results[0];
    return constant_bits(emitter, root->shape.type, lanes, monoid_identity(root->opcode, root->shape.type));
}

static bool drifts(Totals totals) {
    for (int at = 0; totals.monoids && at < totals.count; at++)
        if (totals.monoids[at]->results[0]->opcode == OP_ADD && type_is_float(totals.values[at].type))
            return true;
    return false;
}

// Runs turns [from, to), of which there are at least one and at most `most`.
static void repeat_range(Emitter *emitter, Totals totals, const Repeat *repeat, Value from, Value to,
                         int64_t most) {
    int64_t block = drifts(totals) ? summed_block(most, repeat->chain) : 0;
    Loop loop = loop_open(emitter, from, to, larger(block, 1), totals.count, totals.values);
    if (block) {
        Value *aside = COPY_ARRAY(emitter->unit->arena, Value, totals.values, totals.count);
        for (int at = 0; at < totals.count; at++)
            totals.values[at] = monoid_start(emitter, totals.monoids[at], aside[at].lanes);
        Value end =
            emit_binary(emitter, OP_ADD, loop.counter, constant_bits(emitter, from.type, 1, (uint64_t)block));
        repeat_range(emitter, totals, repeat, loop.counter, emit_binary(emitter, OP_MINIMUM, end, to), block);
        for (int at = 0; at < totals.count; at++)
            totals.values[at] = emit_combine(emitter, totals.monoids[at], aside[at], totals.values[at]);
    } else {
        repeat->emit(repeat->state, index_of_value(emitter, loop.counter, 0, repeat->count - 1));
    }
    loop_close(emitter, &loop);
}

void emit_repeat(Emitter *emitter, Totals totals, Repeat repeat) {
    if (repeat.count == 1)
        repeat.emit(repeat.state, index_constant(&emitter->pool, 0));
    if (repeat.count <= 1)
        return;
    Value count = emit_index(emitter, index_constant(&emitter->pool, repeat.count));
    repeat_range(emitter, totals, &repeat, constant_bits(emitter, count.type, 1, 0), count, repeat.count);
}

void emit_maps(Work *work) {
    FOR_EACH (member, work->nest->members) {
        const Stage *stage = (*member)->stage;
        if (stage->kind != STAGE_MAP)
            continue;
        const Point *point = work_point(work, stage);
        Value value = evaluate(&work->evaluator, stage->node, point);
        work_store(work, tile_place(work->tile, stage->node, 0, point), value);
    }
    FOR_EACH (local, work->tile->kernel->locals)
        if (local->is_input && local->first_nest == work->tile->nest) {
            const Point *point = point_at_offset(&work->emitter->pool, local->value->shape, work->position);
            Value value = evaluate(&work->evaluator, local->value, point);
            work_store(work, tile_place_in_local(work->tile, local, point), value);
        }
}

static const Point *destination_of(Work *work, const Stage *reduction) {
    return evaluate_destination(&work->evaluator, reduction->node, work_point(work, reduction), &(Value){0});
}

void hold_result(Work *work, const Node *maker, int result, Value value) {
    Arena *arena = work->emitter->unit->arena;
    pair_map_set(arena, &work->results, maker, index_constant(&work->emitter->pool, result),
                 COPY_ARRAY(arena, Value, &value, 1));
}

static void keep_result(Work *work, const Node *maker, int result, const Point *point, Value value) {
    hold_result(work, maker, result, value);
    work_store(work, tile_place(work->tile, maker, result, point), value);
}

void store_total(Work *work, const Stage *stage, int result, Value total) {
    if (stage->is_monoid)
        total = emit_combine(work->emitter, stage->node->graphs[0],
                             evaluate_initial(&work->evaluator, stage->node, 0), total);
    keep_result(work, stage->node, result, destination_of(work, stage), total);
}

void emit_epilogue(Work *work, const Stage *reduction) {
    IndexPool *pool = &work->emitter->pool;
    const Index *offset =
        point_offset(pool, node_result_shape(reduction->node, 0), destination_of(work, reduction));
    FOR_EACH (member, work->nest->epilogue) {
        const Node *node = (*member)->stage->node;
        const Point *point = point_at_offset(pool, node->shape, offset);
        keep_result(work, node, 0, point, evaluate_stage(&work->evaluator, node, point));
    }
    work->results = (PairMap){0};
}

static void emit_nest(Tile *tile, const Nest *nest, Value block) {
    Emitter *emitter = tile->emitter;
    const Kernel *kernel = tile->kernel;
    emitter_forget(emitter); // Earlier nests have written what this one loads.
    tile->nest = (int)(nest - kernel->nests.items);
    Work work = {.tile = tile, .emitter = emitter, .nest = nest, .threads = &nest->threads, .lanes = 1};
    work.evaluator =
        (Evaluator){.emitter = emitter, .kernel = kernel, .nest = nest, .load = load_stored, .state = &work};
    work.thread = index_of_value(emitter, thread_number(emitter), 0, GPU_BLOCK_THREADS - 1);
    work.block = index_of_value(emitter, block, 0, nest->threads.blocks - 1);
    work.scratch = (Value){.llvm = tile->arrays.local
                                       ? emit_byte_offset(emitter, tile->arrays.local, kernel->local_bytes)
                                       : NULL,
                           .lanes = 1};
    FOR_EACH (axis, nest->axes)
        work.lanes *= axis->lanes;
    if (nest->threads.pattern == PATTERN_TRANSPOSE)
        emit_transpose(&work);
    else if (nest->threads.pattern == PATTERN_PRODUCT)
        emit_product(&work);
    else if (nest->threads.pattern == PATTERN_SWEEP)
        emit_sweep(&work);
    else
        emit_dealt_nest(&work);
}

void emit_block(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value block) {
    Tile *tile = open_tile(emitter, kernel, arrays, block);
    FOR_EACH (nest, kernel->nests) {
        if (kernel->has_own_blocks && kernel->nests.count > 1) {
            block.type = TYPE_U32;
            Value own = emit_binary(emitter, OP_SUBTRACT, block,
                                    constant_bits(emitter, TYPE_U32, 1, (uint64_t)nest->threads.first_block));
            Value is_own = emit_compare(emitter, DIRECTION_LT, own,
                                        constant_bits(emitter, TYPE_U32, 1, (uint64_t)nest->threads.blocks));
            Branch branch = branch_open(emitter, is_own.llvm, false);
            emit_nest(tile, nest, own);
            branch_close(emitter, &branch);
        } else {
            if (nest != kernel->nests.items)
                emit_barrier(emitter);
            emit_nest(tile, nest, block);
        }
    }
}
