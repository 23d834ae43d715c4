// Reduce-window and select-and-scatter, as scans, reductions and movement.
//
// Select-and-scatter first labels each window with the tap that it selects. Each element of the result
// then looks at the few windows that cover it, so nothing is scattered and all elements are independent.
#include "passes/decompose.h"

#include "base/integer.h"
#include "passes/window.h"

enum { MAX_UNROLLED_TAPS = 32, MAX_COVERING_WINDOWS = 64 };

static bool is_plain_along(const Node *node, int dimension) {
    const Integers *window = node->attributes;
    return window[WINDOW_BASE_DILATIONS].values[dimension] == 1 &&
           window[WINDOW_DILATIONS].values[dimension] == 1 && !window[WINDOW_REVERSALS].values[dimension];
}

// A window that always reaches back to the start of one dimension, or on to its end, is a scan.
static Node *recognise_scan(Builder *builder, const Node *node) {
    const Integers *window = node->attributes;
    Node *operand = node->operands[0], *initial = node->operands[1];
    Opcode monoid;
    if (!graph_monoid(node->graphs[0], &monoid))
        return NULL;
    int dimension = -1;
    for (int at = 0; at < operand->shape.rank; at++) {
        int64_t size = window[WINDOW_SIZES].values[at];
        int64_t low = window[WINDOW_PAD_LOW].values[at], high = window[WINDOW_PAD_HIGH].values[at];
        if (!is_plain_along(node, at) || window[WINDOW_STRIDES].values[at] != 1 || low + high != size - 1 ||
            (low && high))
            return NULL;
        if (size > 1 && (dimension >= 0 || size < operand->shape.sizes[at]))
            return NULL;
        dimension = size > 1 ? at : dimension;
    }
    if (dimension < 0)
        return NULL;
    Integers attributes[] = {[SCAN_DIMENSION] = INTEGERS(dimension),
                             [SCAN_IS_REVERSED] = INTEGERS(window[WINDOW_PAD_HIGH].values[dimension] != 0)};
    Node *scan = build_node(builder, &(Node){.opcode = OP_SCAN,
                                             .shape = node->shape,
                                             .operand_count = 1,
                                             .operands = &operand,
                                             .graph_count = 1,
                                             .graphs = node->graphs,
                                             .attributes = attributes});
    return build_binary(builder, monoid, scan, build_filled(builder, initial, shape_sizes(scan->shape)));
}

// `operands` holds the windows of each component, then the initial values.
static Node *reduce_taps(Builder *builder, const Graph *reducer, Node *const *operands) {
    int count = reducer->result_count, rank = operands[0]->shape.rank / 2;
    Shape *shapes = shapes_of_values(builder, count, operands);
    for (int at = 0; at < count; at++)
        shapes[at] = (Shape){reducer->results[at]->shape.type, rank, shapes[at].sizes};
    IntegerBuffer taps = consecutive(rank, rank);
    Integers dimensions = integers_of(&taps);
    return build_node(builder, &(Node){.opcode = OP_REDUCE,
                                       .results = shapes,
                                       .result_count = count,
                                       .operand_count = 2 * count,
                                       .operands = operands,
                                       .graph_count = 1,
                                       .graphs = &reducer,
                                       .attributes = &dimensions});
}

static bool has_padding(const Node *node) {
    const Integers *window = node->attributes;
    for (int at = 0; at < window[WINDOW_SIZES].count; at++)
        if (window[WINDOW_PAD_LOW].values[at] > 0 || window[WINDOW_PAD_HIGH].values[at] > 0 ||
            window[WINDOW_BASE_DILATIONS].values[at] > 1)
            return true;
    return false;
}

// The reducer with one more component, which says whether a term counts. It relies on terms coming in order.
static const Graph *build_skipping_reducer(const Builder *outer, const Graph *reducer) {
    Builder builder = builder_nested(outer);
    int count = reducer->result_count;
    Node **arguments = NEW_ARRAY(builder.arena, Node *, 2 * count),
         **results = NEW_ARRAY(builder.arena, Node *, count + 1);
    for (int at = 0; at < 2 * count; at++) {
        arguments[at] = build_parameter(&builder, reducer->nodes[at]->shape);
        if (at % count == count - 1)
            results[count] = build_parameter(&builder, (Shape){.type = TYPE_PRED});
    }
    Node *combined = build_inline(&builder, reducer, arguments);
    for (int at = 0; at < count; at++)
        results[at] = build_ternary(&builder, OP_SELECT, results[count], build_result(&builder, combined, at),
                                    arguments[at]);
    return builder_finish(&builder, count + 1, results);
}

// As in XLA, padding and the holes of a dilation are skipped, so the initial value counts once.
Node *decompose_reduce_window(Builder *builder, const Node *node) {
    Node *scan = recognise_scan(builder, node);
    if (scan)
        return scan;
    int count = node_result_count(node);
    Opcode monoid;
    bool is_monoid = graph_monoid(node->graphs[0], &monoid), is_flagged = !is_monoid && has_padding(node);
    int width = count + is_flagged;
    Node **operands = NEW_ARRAY(builder->arena, Node *, 2 * width);
    for (int at = 0; at < count; at++) {
        Node *initial = operands[width + at] = node->operands[count + at];
        Node *padding = is_monoid ? build_identity(builder, monoid, initial->shape.type) : initial;
        operands[at] = build_windows(builder, node->operands[at], padding, node->attributes);
    }
    if (!is_flagged)
        return reduce_taps(builder, node->graphs[0], operands);
    Node *everywhere = build_splat(builder, shape_with_type(node->operands[0]->shape, TYPE_PRED), true);
    operands[width + count] = build_splat(builder, (Shape){.type = TYPE_PRED}, false);
    operands[count] = build_windows(builder, everywhere, operands[width + count], node->attributes);
    const Graph *reducer = build_skipping_reducer(builder, node->graphs[0]);
    Node *reduced = reducer ? reduce_taps(builder, reducer, operands) : NULL;
    for (int at = 0; reduced && at < count; at++)
        operands[at] = build_result(builder, reduced, at);
    return reduced ? build_tuple(builder, count, operands) : NULL;
}

// A reducer of (value, label) that keeps what `select` prefers. Padding has a negative label, and loses.
static const Graph *build_chooser(const Builder *outer, const Graph *select, ElementType label_type) {
    Builder builder = builder_nested(outer);
    Node *inputs[4];
    for (int at = 0; at < 4; at++)
        inputs[at] =
            build_parameter(&builder, at % 2 ? (Shape){.type = label_type} : select->nodes[0]->shape);
    Node *zero = build_splat(&builder, inputs[1]->shape, 0);
    Node *keeps = build_inline(&builder, select, (Node *[]){inputs[0], inputs[2]});
    keeps = build_binary(&builder, OP_AND, keeps, build_compare(&builder, DIRECTION_GE, inputs[1], zero));
    keeps = build_binary(&builder, OP_OR, keeps, build_compare(&builder, DIRECTION_LT, inputs[3], zero));
    Node *results[2];
    for (int at = 0; at < 2; at++)
        results[at] = build_ternary(&builder, OP_SELECT, keeps, inputs[at], inputs[2 + at]);
    return builder_finish(&builder, 2, results);
}

// Steps to the next index within `sizes`, the last dimension fastest. False after the last one.
static bool advance(IntegerBuffer *index, const int64_t *sizes) {
    for (int at = index->count - 1; at >= 0; at--) {
        if (++index->values[at] < sizes[at])
            return true;
        index->values[at] = 0;
    }
    return false;
}

static Node *build_tap(Builder *builder, Node *windows, const IntegerBuffer *tap) {
    int rank = tap->count;
    for (int at = 0; at < rank; at++)
        windows = build_slice_along(builder, windows, rank + at, tap->values[at], tap->values[at] + 1);
    return build_reshape(builder, windows, (Integers){rank, windows->shape.sizes});
}

// For each window, the label of the tap that it selects, or -1. `labels` is shaped like the windows.
static Node *choose_labels(Builder *builder, const Node *node, Node *labels) {
    const Graph *chooser = build_chooser(builder, node->graphs[0], labels->shape.type);
    if (!chooser)
        return NULL;
    Node *unused = build_splat_bits(builder, (Shape){.type = node->operands[0]->shape.type}, 0);
    Node *windows = build_windows(builder, node->operands[0], unused, node->attributes);
    Integers taps = node->attributes[WINDOW_SIZES];
    if (integers_product(taps) > MAX_UNROLLED_TAPS) {
        Node *none = build_splat(builder, (Shape){.type = labels->shape.type}, -1);
        return build_result(builder, reduce_taps(builder, chooser, (Node *[]){windows, labels, unused, none}),
                            1);
    }
    IntegerBuffer tap = repeated(0, taps.count);
    Node *first[] = {build_tap(builder, windows, &tap), build_tap(builder, labels, &tap)}, **best = first;
    while (best && advance(&tap, taps.values)) {
        Node *arguments[] = {best[0], best[1], NULL, build_tap(builder, labels, &tap)};
        arguments[2] = build_tap(builder, windows, &tap);
        best = lift_results(builder, chooser, arguments, shape_sizes(best[0]->shape));
    }
    return best ? best[1] : NULL;
}

static Shape label_shape(Integers sizes) {
    return shape_of(integers_product(sizes) > INT32_MAX ? TYPE_S64 : TYPE_S32, sizes);
}

// 0, 1, 2... in row-major order.
static Node *build_numbering(Builder *builder, Integers sizes) {
    Shape flat = shape_of(label_shape(sizes).type, INTEGERS(integers_product(sizes)));
    return build_reshape(builder, build_iota(builder, flat, 0), sizes);
}

// The general way: labels are positions in the operand, and a scatter drops the negative ones.
static Node *scatter_to_selected(Builder *builder, const Node *node) {
    Node *positions = build_numbering(builder, shape_sizes(node->shape));
    Node *none = build_splat(builder, (Shape){.type = positions->shape.type}, -1);
    Node *chosen = choose_labels(builder, node, build_windows(builder, positions, none, node->attributes));
    if (!chosen)
        return NULL;
    Node *flat = build_filled(builder, node->operands[2], INTEGERS(shape_elements(node->shape)));
    Integers attributes[SCATTER_ATTRIBUTES] = {[SLICES_COLLAPSED] = INTEGERS(0),
                                               [SLICES_START_MAP] = INTEGERS(0),
                                               [SLICES_INDEX_VECTOR] = INTEGERS(chosen->shape.rank)};
    flat = build_node(builder, &(Node){.opcode = OP_SCATTER,
                                       .shape = flat->shape,
                                       .operand_count = 3,
                                       .operands = (Node *[]){flat, chosen, node->operands[1]},
                                       .graph_count = 1,
                                       .graphs = node->graphs + 1,
                                       .attributes = attributes});
    return build_reshape(builder, flat, shape_sizes(node->shape));
}

// The padded operand, cut into blocks of one stride. Window p covers the blocks p to p + reach - 1.
typedef struct {
    IntegerBuffer strides, reach;
    IntegerBuffer grid;  // Sizes of a window, rounded up to whole blocks. Labels number it.
    IntegerBuffer sizes; // Blocks, then the stride, for each dimension in turn.
    IntegerBuffer block_axes, in_block_axes; // Where those two lie in `sizes`.
} Blocks;

static Blocks cut_into_blocks(const Node *node) {
    Blocks blocks = {0};
    for (int at = 0; at < node->shape.rank; at++) {
        int64_t size = node->attributes[WINDOW_SIZES].values[at],
                positions = node->operands[1]->shape.sizes[at];
        int64_t stride = positions == 1 ? size : node->attributes[WINDOW_STRIDES].values[at];
        int64_t reach = ceiling_divide(size, stride);
        append(&blocks.strides, stride);
        append(&blocks.reach, reach);
        append(&blocks.grid, reach * stride);
        append(&blocks.block_axes, blocks.sizes.count);
        append(&blocks.sizes, positions + reach - 1);
        append(&blocks.in_block_axes, blocks.sizes.count);
        append(&blocks.sizes, stride);
    }
    return blocks;
}

// The box of `numbers` that starts `offset` blocks in.
static Node *cut_labels(Builder *builder, Node *numbers, const Blocks *blocks, const IntegerBuffer *offset,
                        Integers sizes) {
    for (int at = 0; at < sizes.count; at++) {
        int64_t start = offset->values[at] * blocks->strides.values[at];
        numbers = build_slice_along(builder, numbers, at, start, start + sizes.values[at]);
    }
    return numbers;
}

static Node *label_taps(Builder *builder, const Node *node, const Blocks *blocks, Node *numbers) {
    int rank = node->shape.rank;
    Node *inside = build_splat(builder, shape_with_type(node->shape, TYPE_PRED), 1);
    inside =
        build_windows(builder, inside, build_splat(builder, (Shape){.type = TYPE_PRED}, 0), node->attributes);
    IntegerBuffer origin = repeated(0, rank), taps = consecutive(rank, rank);
    Node *labels = cut_labels(builder, numbers, blocks, &origin, node->attributes[WINDOW_SIZES]);
    labels = build_broadcast(builder, labels, shape_sizes(inside->shape), integers_of(&taps));
    return build_ternary(builder, OP_SELECT, inside, labels, build_splat(builder, labels->shape, -1));
}

// Gives each element the value of the window that starts `offset` blocks before its own, or -1.
static Node *spread_over_blocks(Builder *builder, Node *by_window, const Blocks *blocks,
                                const IntegerBuffer *offset) {
    IntegerBuffer high = {0}, interior = repeated(0, offset->count);
    for (int at = 0; at < offset->count; at++)
        append(&high, blocks->reach.values[at] - 1 - offset->values[at]);
    Node *none = build_splat(builder, (Shape){.type = by_window->shape.type}, -1);
    Node *shifted =
        build_pad(builder, by_window, none, integers_of(offset), integers_of(&high), integers_of(&interior));
    return build_broadcast(builder, shifted, integers_of(&blocks->sizes), integers_of(&blocks->block_axes));
}

// Joins the blocks, and cuts or fills them to the operand's bounds.
static Node *join_blocks(Builder *builder, const Node *node, const Blocks *blocks, Node *blocked) {
    IntegerBuffer sizes = {0}, low = {0}, high = {0}, interior = repeated(0, node->shape.rank);
    for (int at = 0; at < node->shape.rank; at++) {
        append(&sizes, blocks->sizes.values[blocks->block_axes.values[at]] * blocks->strides.values[at]);
        append(&low, -node->attributes[WINDOW_PAD_LOW].values[at]);
        append(&high, node->shape.sizes[at] - sizes.values[at] - low.values[at]);
    }
    return build_pad(builder, build_reshape(builder, blocked, integers_of(&sizes)), node->operands[2],
                     integers_of(&low), integers_of(&high), integers_of(&interior));
}

Node *decompose_select_and_scatter(Builder *builder, const Node *node) {
    int rank = node->shape.rank;
    if (!shape_elements(node->shape) || !shape_elements(node->operands[1]->shape))
        return build_filled(builder, node->operands[2], shape_sizes(node->shape));
    Blocks blocks = cut_into_blocks(node);
    bool is_simple = integers_product(integers_of(&blocks.reach)) <= MAX_COVERING_WINDOWS;
    for (int at = 0; at < rank; at++)
        is_simple &= is_plain_along(node, at);
    if (!is_simple)
        return scatter_to_selected(builder, node);

    Node *numbers = build_numbering(builder, integers_of(&blocks.grid));
    Node *chosen = choose_labels(builder, node, label_taps(builder, node, &blocks, numbers));
    if (!chosen)
        return NULL;
    Integers sizes = integers_of(&blocks.sizes);
    Node *total = build_filled(builder, node->operands[2], sizes);
    IntegerBuffer step = repeated(0, rank), offset = step;
    do { // The earliest window first, as a scatter would go.
        for (int at = 0; at < rank; at++)
            offset.values[at] = blocks.reach.values[at] - 1 - step.values[at];
        Node *own = cut_labels(builder, numbers, &blocks, &offset, integers_of(&blocks.strides));
        own = build_broadcast(builder, own, sizes, integers_of(&blocks.in_block_axes));
        Node *is_chosen =
            build_compare(builder, DIRECTION_EQ, spread_over_blocks(builder, chosen, &blocks, &offset), own);
        Node *source = spread_over_blocks(builder, node->operands[1], &blocks, &offset);
        Node **combined = lift_results(builder, node->graphs[1], (Node *[]){total, source}, sizes);
        if (!combined)
            return NULL;
        total = build_ternary(builder, OP_SELECT, is_chosen, combined[0], total);
    } while (advance(&step, blocks.reach.values));
    return join_blocks(builder, node, &blocks, total);
}
