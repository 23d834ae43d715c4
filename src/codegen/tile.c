#include "codegen/tile.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

enum { LARGEST_STACK_LOCAL = 256 };

static bool is_result(const Node *value, const Node *maker, int result) {
    return value_maker(value) == maker && value_number(value) == result;
}

static int array_number(const Graph *graph, const Node *maker, int result) {
    if (maker->opcode == OP_PARAMETER)
        return maker->id;
    for (int at = 0; at < graph->result_count; at++)
        if (is_result(graph->results[at], maker, result))
            return graph->parameter_count + at;
    return -1;
}

// The value's own layout, with the tile axis cut down to one block.
static const Index *local_offset(Tile *tile, const Local *local, const Point *point) {
    IndexPool *pool = &tile->emitter->pool;
    Shape shape = local->value->shape;
    Tiling tiling = tile->kernel->tiling;
    if (tiling.extent == 1)
        return point_offset(pool, shape, point);
    // The dimensions up to `split` lie above the tile axis, wholly or in part.
    int64_t span = local->stride * tiling.extent;
    int split = shape.rank - 1;
    while (split > 0 && shape_stride(shape, split) * shape.sizes[split] % span)
        split--;
    int64_t inner = shape_stride(shape, split);
    const Index *outer = index_flatten(pool, point->coordinates, (Integers){split + 1, shape.sizes});
    const Index *offset = index_add(pool, point_offset(pool, shape, point), tile->start, -local->stride);
    if (span == shape_elements(shape))
        return offset;
    const Index *above = span % inner ? index_divide(pool, point_offset(pool, shape, point), span)
                                      : index_divide(pool, outer, span / inner);
    return index_add(pool, offset, above, local->stride * tiling.block - span);
}

static Value array_base(Tile *tile, const void *key, int number, const Local *local) {
    Emitter *emitter = tile->emitter;
    Value *base = pair_map_get(&emitter->memo, tile, key);
    if (base)
        return *base;
    base = NEW(emitter->unit->arena, Value);
    base->depth = emit_at(emitter, 0);
    if (!local)
        base->llvm = tile->arrays.find(tile->arrays.state, emitter, number);
    else if (tile->stack_locals[number])
        base->llvm = tile->stack_locals[number];
    else
        base->llvm = emit_byte_offset(emitter, tile->arrays.local, local->offset);
    pair_map_set(emitter->unit->arena, &emitter->memo, tile, key, base);
    return *base;
}

static const Local *find_local(const Tile *tile, const Node *maker, int result) {
    FOR_EACH (local, tile->kernel->locals)
        if (is_result(local->value, maker, result) && !(local->is_input && tile->nest <= local->first_nest))
            return local;
    return NULL;
}

Array tile_array(Tile *tile, const Node *maker, int result) {
    Shape shape = node_result_shape(maker, result);
    Array array = {.type = shape.type, .elements = shape_elements(shape)};
    int number = array_number(tile->kernel->graph, maker, result);
    if (number >= 0)
        array.base = array_base(tile, index_constant(&tile->emitter->pool, number), number, NULL);
    return array;
}

Place tile_place_in_local(Tile *tile, const Local *local, const Point *point) {
    Shape shape = local->value->shape;
    Place place = {.array = {array_base(tile, local, (int)(local - tile->kernel->locals.items), local),
                             local->type, local->bytes / type_bytes(local->type)},
                   .offset = local_offset(tile, local, point)};
    for (int at = 0; at < shape.rank; at++)
        place.may_leave |= point->coordinates[at]->low < 0 || point->coordinates[at]->high >= shape.sizes[at];
    return place;
}

Place tile_place(Tile *tile, const Node *maker, int result, const Point *point) {
    const Local *local = find_local(tile, maker, result);
    if (local)
        return tile_place_in_local(tile, local, point);
    Place place = {.array = tile_array(tile, maker, result)};
    if (place.array.base.llvm) {
        place.offset = point_offset(&tile->emitter->pool, node_result_shape(maker, result), point);
        place.may_leave = place.offset->low < 0 || place.offset->high >= place.array.elements;
    }
    return place;
}

Place tile_place_of_value(Tile *tile, const Node *value, const Point *point) {
    return tile_place(tile, value_maker(value), value_number(value), point);
}

static void locate_tile(Tile *tile, const Index *number) {
    Emitter *emitter = tile->emitter;
    IndexPool *pool = &emitter->pool;
    Tiling tiling = tile->kernel->tiling;
    int64_t per_run = ceiling_divide(tiling.run, tiling.block);
    // As unknowns of their own, these stay simple in every address.
    tile->run = index_of_value(emitter, emit_index(emitter, index_divide(pool, number, per_run)), 0,
                               tiling.extent / tiling.run - 1);
    Value block = emit_index(emitter, index_remainder(pool, number, per_run));
    tile->block = index_of_value(emitter, block, 0, per_run - 1);
    tile->start = index_add(pool, index_affine(pool, tile->run, tiling.run, 0), tile->block, tiling.block);
}

Tile *open_tile(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value number) {
    Tile *tile = NEW(emitter->unit->arena, Tile);
    *tile = (Tile){.emitter = emitter, .kernel = kernel, .arrays = arrays};
    tile->stack_locals = NEW_ARRAY(emitter->unit->arena, LLVMValueRef, kernel->locals.count);
    for (int at = 0; at < kernel->locals.count && arrays.keeps_small_locals_on_stack; at++)
        if (kernel->locals.items[at].bytes <= LARGEST_STACK_LOCAL)
            tile->stack_locals[at] = emit_stack_buffer(emitter, kernel->locals.items[at].bytes);
    emitter_forget(emitter);
    locate_tile(tile, index_of_value(emitter, number, 0, tiling_tiles(kernel->tiling) - 1));
    return tile;
}
