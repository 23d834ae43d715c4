#include "ir/index_map.h"

#include "base/integer.h"

typedef struct {
    IndexPool *pool;
    const Node *node;
    const Point *point;
    StartReader starts;
    Reads reads;
    Read next;                          // Collects the conditions of the coming read.
    bool never;                         // One of them cannot hold.
    const Index *coordinates[MAX_RANK]; // Of the coming read.
} Mapping;

static void require(Mapping *mapping, const Index *condition) {
    mapping->never |= condition->high < 0;
    if (condition->low < 0)
        PUSH(mapping->pool->arena, &mapping->next.conditions, condition);
}

static void require_within(Mapping *mapping, const Index *index, int64_t size) {
    require(mapping, index);
    require(mapping, index_affine(mapping->pool, index, -1, size - 1));
}

// Returns whether the read always happens, so that no later one matters.
static bool add_read(Mapping *mapping, int operand) {
    Read read = mapping->next;
    bool never = mapping->never;
    mapping->next = (Read){0};
    mapping->never = false;
    if (never)
        return false;
    read.node = mapping->node->operands[operand];
    read.point = point_of(mapping->pool, read.node->shape, mapping->coordinates);
    PUSH(mapping->pool->arena, &mapping->reads, read);
    return !read.conditions.count;
}

static void keep_coordinates(Mapping *mapping) {
    for (int at = 0; at < mapping->point->rank; at++)
        mapping->coordinates[at] = mapping->point->coordinates[at];
}

// Works on the shortest runs of dimensions with equal products, so that the others stay untouched.
static void map_reshape(Mapping *mapping) {
    Shape from = mapping->node->shape, to = mapping->node->operands[0]->shape;
    for (int first = 0, target = 0; target < to.rank;) {
        int first_end = first, target_end = target + 1;
        for (int64_t have = 1, want = to.sizes[target]; have != want;) {
            if (have < want)
                have *= from.sizes[first_end++];
            else
                want *= to.sizes[target_end++];
        }
        const Index *offset = index_flatten(mapping->pool, mapping->point->coordinates + first,
                                            (Integers){first_end - first, from.sizes + first});
        index_unflatten(mapping->pool, offset, (Integers){target_end - target, to.sizes + target},
                        mapping->coordinates + target);
        first = first_end;
        target = target_end;
    }
}

static void map_pad(Mapping *mapping) {
    IndexPool *pool = mapping->pool;
    const Integers *attributes = mapping->node->attributes;
    Shape operand = mapping->node->operands[0]->shape;
    for (int at = 0; at < operand.rank; at++) {
        int64_t low = attributes[PAD_LOW].values[at], high = attributes[PAD_HIGH].values[at];
        int64_t step = operand.sizes[at] > 1 ? attributes[PAD_INTERIOR].values[at] + 1 : 1;
        const Index *shifted = index_affine(pool, mapping->point->coordinates[at], 1, -low);
        if (low > 0)
            require(mapping, shifted);
        if (high > 0)
            require(mapping, index_affine(pool, shifted, -1, (operand.sizes[at] - 1) * step));
        if (step > 1)
            require(mapping, index_affine(pool, index_remainder(pool, shifted, step), -1, 0));
        mapping->coordinates[at] = index_divide(pool, shifted, step);
    }
    if (!add_read(mapping, 0))
        add_read(mapping, 1);
}

static void map_concatenate(Mapping *mapping) {
    const Node *node = mapping->node;
    int dimension = (int)attribute_value(node, DIMENSIONS);
    const Index *position = mapping->point->coordinates[dimension];
    int64_t start = 0;
    for (int operand = 0;; operand++) {
        int64_t end = start + node->operands[operand]->shape.sizes[dimension];
        bool is_last = operand == node->operand_count - 1;
        if (is_last || position->low < end) {
            if (!is_last)
                require(mapping, index_affine(mapping->pool, position, -1, end - 1));
            mapping->coordinates[dimension] = index_affine(mapping->pool, position, 1, -start);
            if (add_read(mapping, operand))
                return;
        }
        start = end;
    }
}

static const Index *read_start(Mapping *mapping, const Node *source, const Point *point, int64_t highest) {
    uint64_t bits = 0;
    // A scatter drops what it would have to clamp, so its reader must see every start.
    if (mapping->node->opcode == OP_SCATTER || (highest && !node_is_splat(source, &bits)))
        return mapping->starts.read(mapping->starts.state, source, point, highest);
    if (type_is_signed(source->shape.type) && bits_to_integer(source->shape.type, bits) < 0)
        bits = 0;
    return index_constant(mapping->pool, bits < (uint64_t)highest ? (int64_t)bits : highest);
}

// Adds `sign` times the clamped start of a dynamic slice or update to each coordinate.
static void add_dynamic_starts(Mapping *mapping, Shape window, int64_t sign) {
    const Node *node = mapping->node;
    const Point *scalar = point_of(mapping->pool, (Shape){0}, NULL);
    for (int at = 0; at < window.rank; at++) {
        const Index *start = read_start(mapping, node->operands[node->operand_count - window.rank + at],
                                        scalar, node->operands[0]->shape.sizes[at] - window.sizes[at]);
        mapping->coordinates[at] = index_add(mapping->pool, mapping->point->coordinates[at], start, sign);
    }
}

static void map_update_slice(Mapping *mapping) {
    Shape update = mapping->node->operands[1]->shape;
    add_dynamic_starts(mapping, update, -1);
    for (int at = 0; at < update.rank; at++)
        if (update.sizes[at] < mapping->node->shape.sizes[at])
            require_within(mapping, mapping->coordinates[at], update.sizes[at]);
    if (!add_read(mapping, 1)) {
        keep_coordinates(mapping);
        add_read(mapping, 0);
    }
}

// From a point of a gather's result or of a scatter's updates, which have the shape `slices`.
static void map_slices(Mapping *mapping, Shape slices, const Node *indices) {
    IndexPool *pool = mapping->pool;
    const Integers *attributes = mapping->node->attributes;
    Shape operand = mapping->node->operands[0]->shape;
    Integers window = attributes[SLICES_WINDOW_DIMENSIONS], start_map = attributes[SLICES_START_MAP];
    int vector = (int)attribute_value(mapping->node, SLICES_INDEX_VECTOR);

    const Index **in_indices = NEW_ARRAY(pool->arena, const Index *, slices.rank + 2);
    for (int at = 0, next = 0; at < slices.rank; at++)
        if (integers_find(window, at) < 0) {
            next += next == vector;
            in_indices[next++] = mapping->point->coordinates[at];
        }
    for (int at = 0, next = 0; at < operand.rank; at++) {
        int batch = integers_find(attributes[SLICES_OPERAND_BATCH], at),
            component = integers_find(start_map, at);
        const Index *coordinate = index_constant(pool, 0);
        int64_t size = 1;
        if (batch >= 0) {
            coordinate = in_indices[attributes[SLICES_INDICES_BATCH].values[batch]];
        } else if (integers_find(attributes[SLICES_COLLAPSED], at) < 0) {
            coordinate = mapping->point->coordinates[window.values[next]];
            size = slices.sizes[window.values[next++]];
        }
        if (component >= 0) {
            in_indices[vector] = index_constant(pool, component);
            const Point *where = point_of(pool, indices->shape, in_indices);
            coordinate =
                index_add(pool, coordinate, read_start(mapping, indices, where, operand.sizes[at] - size), 1);
        }
        mapping->coordinates[at] = coordinate;
    }
}

static void map_reduce(Mapping *mapping) {
    Shape operand = mapping->node->operands[0]->shape;
    Integers reduced = mapping->node->attributes[DIMENSIONS];
    add_read(mapping, 1);
    for (int64_t term = 0; term < shape_elements(operand) / shape_elements(mapping->node->shape); term++) {
        int64_t rest = term;
        for (int at = operand.rank - 1, kept = mapping->point->rank; at >= 0; at--) {
            if (integers_find(reduced, at) < 0) {
                mapping->coordinates[at] = mapping->point->coordinates[--kept];
            } else {
                mapping->coordinates[at] = index_constant(mapping->pool, rest % operand.sizes[at]);
                rest /= operand.sizes[at];
            }
        }
        add_read(mapping, 0);
    }
}

// The ops that move each coordinate on its own.
static void map_coordinates(Mapping *mapping) {
    IndexPool *pool = mapping->pool;
    const Node *node = mapping->node;
    const Integers *attributes = node->attributes;
    const Index *const *from = mapping->point->coordinates, **to = mapping->coordinates;
    int rank = node->operands[0]->shape.rank;
    for (int at = 0; at < rank; at++) {
        if (node->opcode == OP_BROADCAST)
            to[at] = from[attributes[DIMENSIONS].values[at]];
        else if (node->opcode == OP_TRANSPOSE)
            to[attributes[DIMENSIONS].values[at]] = from[at];
        else if (node->opcode == OP_REVERSE && integers_find(attributes[DIMENSIONS], at) >= 0)
            to[at] = index_affine(pool, from[at], -1, node->shape.sizes[at] - 1);
        else if (node->opcode == OP_SLICE)
            to[at] = index_affine(pool, from[at], attributes[SLICE_STRIDES].values[at],
                                  attributes[SLICE_STARTS].values[at]);
        else if (node->opcode == OP_SLIDE)
            to[at] = index_add(pool, index_affine(pool, from[at], attributes[SLIDE_STRIDES].values[at], 0),
                               from[rank + at], attributes[SLIDE_DILATIONS].values[at]);
    }
}

Reads node_reads(IndexPool *pool, const Node *node, const Point *point, StartReader starts) {
    if (node_is_elementwise(node) || node->opcode == OP_COPY || !node->operand_count) {
        Reads reads = {NEW_ARRAY(pool->arena, Read, node->operand_count), node->operand_count,
                       node->operand_count};
        for (int at = 0; at < node->operand_count; at++)
            reads.items[at] = (Read){.node = node->operands[at], .point = point};
        return reads;
    }
    Mapping mapping = {.pool = pool, .node = node, .point = point, .starts = starts};
    keep_coordinates(&mapping);
    switch (node->opcode) {
    case OP_PAD:
        map_pad(&mapping);
        return mapping.reads;
    case OP_CONCATENATE:
        map_concatenate(&mapping);
        return mapping.reads;
    case OP_DYNAMIC_UPDATE_SLICE:
        map_update_slice(&mapping);
        return mapping.reads;
    case OP_REDUCE:
        map_reduce(&mapping);
        return mapping.reads;
    case OP_RESHAPE:
        map_reshape(&mapping);
        break;
    case OP_DYNAMIC_SLICE:
        add_dynamic_starts(&mapping, node->shape, 1);
        break;
    case OP_GATHER:
        map_slices(&mapping, node->shape, node->operands[1]);
        break;
    default:
        map_coordinates(&mapping);
    }
    add_read(&mapping, 0);
    return mapping.reads;
}

const Point *update_destination(IndexPool *pool, const Node *node, const Point *point, StartReader starts) {
    Mapping mapping = {.pool = pool, .node = node, .point = point, .starts = starts};
    int count = node_result_count(node);
    if (node->opcode == OP_SCATTER)
        map_slices(&mapping, node->operands[count + 1]->shape, node->operands[count]);
    else
        add_dynamic_starts(&mapping, node->operands[1]->shape, 1);
    return point_of(pool, node->operands[0]->shape, mapping.coordinates);
}
