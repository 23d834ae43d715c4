// Rules for the ops whose indices are values: dynamic slices and updates, gather and scatter.
//
// One index vector makes a gather or scatter a dynamic slice or update, and constant starts make those
// static.
#include "passes/simplify.h"

#include "base/integer.h"
#include "passes/scalar_graph.h"

// Up to this size, copying the rest of an array costs less than the kernel that an update in place needs.
enum { MAX_SPLICED_ELEMENTS = 512, MAX_SCANNED_INDICES = 4096, FEWEST_WINDOWS = 32 };

static int64_t clamp_start(ElementType type, uint64_t bits, int64_t last) {
    int64_t start = bits_to_integer(type, bits);
    return start >= 0 ? smaller(start, last) : type_is_signed(type) ? 0 : last;
}

bool find_constant_box(const Node *node, Box *box) {
    bool updates = node->opcode == OP_DYNAMIC_UPDATE_SLICE;
    *box = whole_box(updates ? node->operands[1]->shape : node->shape);
    for (int at = 0; at < node->shape.rank; at++) {
        const Node *start = node->operands[1 + updates + at];
        int64_t last = node->operands[0]->shape.sizes[at] - box->sizes.values[at];
        uint64_t bits = 0;
        if (last && !node_is_splat(start, &bits))
            return false;
        box->starts.values[at] = clamp_start(start->shape.type, bits, last);
    }
    return true;
}

static Node *dynamic_slice_to_slice(Builder *builder, const Node *node) {
    Box box;
    return find_constant_box(node, &box) ? build_box(builder, node->operands[0], &box) : NULL;
}

// Whether a dynamic-slice and a dynamic-update-slice work on the same part of their arrays.
static bool share_window(const Node *slice, const Node *update) {
    if (slice->opcode != OP_DYNAMIC_SLICE || update->opcode != OP_DYNAMIC_UPDATE_SLICE ||
        !shapes_equal(slice->shape, update->operands[1]->shape))
        return false;
    for (int at = 0; at < slice->shape.rank; at++)
        if (slice->operands[1 + at] != update->operands[2 + at])
            return false;
    return true;
}

static Node *read_back_update(Builder *builder, const Node *node) {
    (void)builder;
    return share_window(node, node->operands[0]) ? node->operands[0]->operands[1] : NULL;
}

static Node *write_back_slice(Builder *builder, const Node *node) {
    (void)builder;
    const Node *update = node->operands[1];
    return share_window(update, node) && update->operands[0] == node->operands[0] ? node->operands[0] : NULL;
}

// A constant update of a fill is a pad. One that spans all but a dimension of a small array is a concatenate.
static Node *splice_update(Builder *builder, const Node *node) {
    Node *base = node->operands[0], *update = node->operands[1];
    Box box;
    if (!find_constant_box(node, &box))
        return NULL;
    IntegerBuffer high = {0}, partial = {0}, interior = repeated(0, node->shape.rank);
    for (int at = 0; at < node->shape.rank; at++) {
        append(&high, node->shape.sizes[at] - box.starts.values[at] - box.sizes.values[at]);
        if (box.sizes.values[at] < node->shape.sizes[at])
            append(&partial, at);
    }
    if (partial.count == 0)
        return update;
    if (filled_with(base))
        return build_pad(builder, update, filled_with(base), integers_of(&box.starts), integers_of(&high),
                         integers_of(&interior));
    if (partial.count > 1 || shape_elements(node->shape) > MAX_SPLICED_ELEMENTS)
        return NULL;
    int dimension = (int)partial.values[0];
    int64_t size = node->shape.sizes[dimension];
    Node *pieces[3] = {build_slice_along(builder, base, dimension, 0, box.starts.values[dimension]), update};
    pieces[2] = build_slice_along(builder, base, dimension, size - high.values[dimension], size);
    return build_concatenate(builder, 3, pieces, dimension);
}

static bool has_one_index_vector(const Node *node, const Node *indices) {
    return shape_elements(indices->shape) == node->attributes[SLICES_START_MAP].count;
}

// The scalar start of each operand dimension, out of the only index vector.
static void unpack_starts(Builder *builder, const Node *node, Node *indices, Node **starts) {
    Integers map = node->attributes[SLICES_START_MAP];
    Node *vector = build_reshape(builder, indices, INTEGERS(map.count));
    for (int at = 0; at < node->operands[0]->shape.rank; at++) {
        int place = integers_find(map, at);
        starts[at] = place < 0
                         ? build_splat_bits(builder, (Shape){.type = indices->shape.type}, 0)
                         : build_reshape(builder, build_slice_along(builder, vector, 0, place, place + 1),
                                         (Integers){0});
    }
}

// A dynamic-update-slice if there is an update, and else a dynamic-slice of these sizes.
static Node *build_dynamic(Builder *builder, Node *array, Node *update, Node *const *starts, Integers sizes) {
    Node *operands[MAX_RANK + 2] = {array, update};
    int count = update ? 2 : 1;
    for (int at = 0; at < sizes.count; at++)
        operands[count++] = starts[at];
    return build_node(builder, &(Node){.opcode = update ? OP_DYNAMIC_UPDATE_SLICE : OP_DYNAMIC_SLICE,
                                       .shape = update ? array->shape : shape_of(array->shape.type, sizes),
                                       .operand_count = count,
                                       .operands = operands});
}

// x + update(zeros, u) -> update(x, slice(x) + u), which keeps the gradient of a loop over rows linear in
// time. As in XLA, a -0 outside the window then stays -0.
static Node *add_within_window(Builder *builder, const Node *node) {
    for (int side = 0; side < 2; side++) {
        const Node *sparse = node->operands[side];
        uint64_t bits;
        if (sparse->opcode != OP_DYNAMIC_UPDATE_SLICE || !node_is_splat(sparse->operands[0], &bits) || bits ||
            node->shape.type == TYPE_F8E8M0FNU ||
            shape_elements(sparse->operands[1]->shape) * FEWEST_WINDOWS > shape_elements(node->shape))
            continue;
        Node *dense = node->operands[!side], *update = sparse->operands[1];
        Integers sizes = shape_sizes(update->shape);
        Node *before = build_dynamic(builder, dense, NULL, sparse->operands + 2, sizes);
        return build_dynamic(builder, dense, build_binary(builder, OP_ADD, before, update),
                             sparse->operands + 2, sizes);
    }
    return NULL;
}

// For each dimension of the operand, the one among the slices that runs along it, or -1.
static IntegerBuffer window_dimensions(const Node *node) {
    IntegerBuffer dimensions = {0};
    for (int at = 0, next = 0; at < node->operands[0]->shape.rank; at++) {
        bool is_dropped = integers_find(node->attributes[SLICES_COLLAPSED], at) >= 0 ||
                          integers_find(node->attributes[SLICES_OPERAND_BATCH], at) >= 0;
        append(&dimensions, is_dropped ? -1 : node->attributes[SLICES_WINDOW_DIMENSIONS].values[next++]);
    }
    return dimensions;
}

// The sizes of one slice, at the rank of the operand.
static IntegerBuffer window_sizes(const Node *node, Shape slices) {
    IntegerBuffer sizes = window_dimensions(node);
    for (int at = 0; at < sizes.count; at++)
        sizes.values[at] = sizes.values[at] < 0 ? 1 : slices.sizes[sizes.values[at]];
    return sizes;
}

static Node *gather_to_dynamic_slice(Builder *builder, const Node *node) {
    if (!has_one_index_vector(node, node->operands[1]))
        return NULL;
    Node *starts[MAX_RANK];
    unpack_starts(builder, node, node->operands[1], starts);
    IntegerBuffer sizes = window_sizes(node, node->shape);
    Node *slice = build_dynamic(builder, node->operands[0], NULL, starts, integers_of(&sizes));
    return build_reshape(builder, slice, shape_sizes(node->shape));
}

// Whether the starts, once clamped to `last`, are known and go up in equal steps.
static bool find_progression(const Node *indices, int64_t last, int64_t *first, int64_t *step) {
    ElementType type = indices->shape.type;
    int64_t count = shape_elements(indices->shape);
    uint64_t bits = 0;
    const Node *source = indices->opcode == OP_RESHAPE ? indices->operands[0] : indices;
    *step = !node_is_splat(indices, &bits);
    *first = clamp_start(type, bits, last);
    if (!*step || source->opcode != OP_CONSTANT)
        return !*step || (source->opcode == OP_IOTA && source->shape.rank == 1 &&
                          type_info[type].bits >= 32 && count - 1 <= smaller(last, INT32_MAX));
    *first = clamp_start(type, load_bits(type, source->data, 0), last);
    *step = clamp_start(type, load_bits(type, source->data, 1), last) - *first;
    for (int64_t at = 1, previous = *first; at < count; at++, previous += *step)
        if (at > MAX_SCANNED_INDICES ||
            clamp_start(type, load_bits(type, source->data, at), last) - previous != *step)
            return false;
    return *step >= 0;
}

// x[[2, 4, 6]] -> x[2:7:2], and x[[2, 2, 2]] -> a broadcast.
static Node *gather_to_slice(Builder *builder, const Node *node) {
    if (node->attributes[SLICES_START_MAP].count != 1 || node->attributes[SLICES_OPERAND_BATCH].count)
        return NULL;
    Node *operand = node->operands[0];
    int dimension = (int)attribute_value(node, SLICES_START_MAP);
    int64_t count = shape_elements(node->operands[1]->shape), step;
    Box box = whole_box(operand->shape);
    box.sizes = window_sizes(node, node->shape);
    if (!find_progression(node->operands[1], operand->shape.sizes[dimension] - box.sizes.values[dimension],
                          &box.starts.values[dimension], &step))
        return NULL;
    IntegerBuffer targets = window_dimensions(node);
    if (step) {
        int along = -1; // The one dimension of the result that runs over all the indices.
        for (int at = 0; at < node->shape.rank; at++)
            if (node->shape.sizes[at] == count &&
                integers_find(node->attributes[SLICES_WINDOW_DIMENSIONS], at) < 0)
                along = at;
        if (along < 0 || box.sizes.values[dimension] != 1)
            return NULL;
        targets.values[dimension] = along;
        box.sizes.values[dimension] = count;
        box.strides.values[dimension] = step;
    }
    return build_arranged(builder, build_box(builder, operand, &box), &targets, shape_sizes(node->shape));
}

// Whether the whole window lies in the operand. Seen as unsigned, a negative start is too large.
static Node *build_window_fits(Builder *builder, Shape operand, Node *const *starts, Integers sizes) {
    Node *fits = build_splat(builder, (Shape){.type = TYPE_PRED}, 1);
    for (int at = 0; at < operand.rank; at++) {
        uint64_t last = (uint64_t)(operand.sizes[at] - sizes.values[at]), bits;
        Node *within;
        if (node_is_splat(starts[at], &bits)) {
            within = build_splat(builder, fits->shape,
                                 (uint64_t)bits_to_integer(starts[at]->shape.type, bits) <= last);
        } else {
            Node *start = build_convert(builder, starts[at], TYPE_U64);
            within =
                build_compare(builder, DIRECTION_LE, start, build_splat_bits(builder, start->shape, last));
        }
        fits = build_binary(builder, OP_AND, fits, within);
    }
    return fits;
}

// A scatter drops a window that does not fit, where an update would clamp it. So that one writes back what
// was there.
static Node *scatter_to_update(Builder *builder, const Node *node) {
    int count = node_result_count(node);
    if (!has_one_index_vector(node, node->operands[count]))
        return NULL;
    Node *starts[MAX_RANK], **values = NEW_ARRAY(builder->arena, Node *, 2 * count);
    unpack_starts(builder, node, node->operands[count], starts);
    IntegerBuffer window = window_sizes(node, node->operands[count + 1]->shape);
    Integers sizes = integers_of(&window);
    Node *fits =
        build_filled(builder, build_window_fits(builder, node->operands[0]->shape, starts, sizes), sizes);
    uint64_t bits;
    if (node_is_splat(fits, &bits) && !bits)
        return build_tuple(builder, count, node->operands);
    for (int at = 0; at < count; at++) {
        values[at] = build_dynamic(builder, node->operands[at], NULL, starts, sizes);
        values[count + at] = build_reshape(builder, node->operands[count + 1 + at], sizes);
    }
    Node **results = lift_results(builder, node->graphs[0], values, sizes);
    if (!results)
        return NULL;
    for (int at = 0; at < count; at++) {
        Node *update = build_ternary(builder, OP_SELECT, fits, results[at], values[at]);
        results[at] = build_dynamic(builder, node->operands[at], update, starts, sizes);
    }
    return build_tuple(builder, count, results);
}

const RuleTable indexing_rules = {
    [OP_ADD] = {add_within_window},
    [OP_DYNAMIC_SLICE] = {dynamic_slice_to_slice, read_back_update},
    [OP_DYNAMIC_UPDATE_SLICE] = {write_back_slice, splice_update},
    [OP_GATHER] = {gather_to_dynamic_slice, gather_to_slice},
    [OP_SCATTER] = {scatter_to_update},
};
