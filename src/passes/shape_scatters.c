// Makes long scatters parallel on a GPU, where updates that might meet would otherwise share one thread.
//
// Each update first gets one number, its bin, such that two updates meet exactly if their bins are equal.
// Then either parts of the updates go into private copies of the array, which are reduced, or the updates are
// sorted by bin and each run gets a thread. Neither needs atomics, and any regrouping follows from the shapes
// and the indices alone, so every run of the program gives the same bits.
#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

#include <math.h>

// Times are estimated in steps, the time that one thread takes for one update. They come from memory latency
// and bandwidth, and are not measured.
enum {
    SORT_STEPS = 48, // For the launches alone.
    SORTED_IN_A_STEP = 1 << 12,
    COPIED_IN_A_STEP = 1 << 17,   // Elements of private copies, filled and then reduced.
    MOST_COPY_ELEMENTS = 1 << 23, // They should stay in the second-level cache.
    FEWEST_UPDATES_IN_PART = 8,
    CHUNK = 64,              // A monoid's runs are cut into pieces of at most this length,
    LONGEST_UNCUT_ROW = 256, // unless all of them together are this short.
};

typedef struct {
    Builder *builder;
    const Node *node;
    int count;                // Of arrays.
    IntegerBuffer window;     // Its size along each dimension of the arrays.
    IntegerBuffer indexed;    // The dimensions of the arrays that make up a bin, in order.
    IntegerBuffer from_batch; // These dimensions of the updates make up rows,
    IntegerBuffer from_steps; // these a row's updates,
    IntegerBuffer from_width; // and these what one update writes.
    int64_t rows, length, width, bins;
    bool may_regroup;
    Opcode monoid;
} Scatter;

static const Node *first_updates(const Scatter *scatter) {
    return scatter->node->operands[scatter->count + 1];
}

static IntegerBuffer sizes_along(Shape shape, const IntegerBuffer *dimensions) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < dimensions->count; at++)
        append(&sizes, shape.sizes[dimensions->values[at]]);
    return sizes;
}

static int64_t elements_along(Shape shape, const IntegerBuffer *dimensions) {
    IntegerBuffer sizes = sizes_along(shape, dimensions);
    return integers_product(integers_of(&sizes));
}

static void append_all(IntegerBuffer *buffer, Integers more) {
    for (int at = 0; at < more.count; at++)
        append(buffer, more.values[at]);
}

// The dimensions of the updates that pick a start.
static IntegerBuffer start_dimensions(const Scatter *scatter) {
    IntegerBuffer dimensions = {0};
    for (int at = 0; at < first_updates(scatter)->shape.rank; at++)
        if (integers_find(scatter->node->attributes[SLICES_WINDOW_DIMENSIONS], at) < 0)
            append(&dimensions, at);
    return dimensions;
}

// The dimension of the updates that runs along this one of the arrays, or -1.
static int window_dimension(const Node *node, int dimension) {
    int before = 0;
    for (int at = 0; at <= dimension; at++)
        if (integers_find(node->attributes[SLICES_COLLAPSED], at) < 0 &&
            integers_find(node->attributes[SLICES_OPERAND_BATCH], at) < 0)
            before++;
        else if (at == dimension)
            return -1;
    return (int)node->attributes[SLICES_WINDOW_DIMENSIONS].values[before - 1];
}

// Windows that may overlap in part count as one update for each position along the dimensions that move.
static Scatter describe_scatter(Builder *builder, const Node *node) {
    const Integers *attributes = node->attributes;
    Scatter scatter = {.builder = builder, .node = node, .count = node_result_count(node)};
    Shape array = node->operands[0]->shape, updates = first_updates(&scatter)->shape;
    IntegerBuffer starts = start_dimensions(&scatter), moving = {0};
    for (int at = 0; at < array.rank; at++) {
        int own = window_dimension(node, at), batch = integers_find(attributes[SLICES_OPERAND_BATCH], at);
        append(&scatter.window, own < 0 ? 1 : updates.sizes[own]);
        bool is_indexed = integers_find(attributes[SLICES_START_MAP], at) >= 0 &&
                          (own < 0 || updates.sizes[own] < array.sizes[at]);
        if (is_indexed)
            append(&scatter.indexed, at);
        if (own >= 0)
            append(is_indexed ? &moving : &scatter.from_width, own);
        if (batch >= 0) {
            int64_t place = attributes[SLICES_INDICES_BATCH].values[batch];
            append(&scatter.from_batch,
                   starts.values[place - (place > attribute_value(node, SLICES_INDEX_VECTOR))]);
        }
    }
    for (int at = 0; at < starts.count; at++)
        if (integers_find(integers_of(&scatter.from_batch), starts.values[at]) < 0)
            append(&scatter.from_steps, starts.values[at]);
    append_all(&scatter.from_steps, integers_of(&moving));
    scatter.rows = elements_along(updates, &scatter.from_batch);
    scatter.length = elements_along(updates, &scatter.from_steps);
    scatter.width = elements_along(updates, &scatter.from_width);
    scatter.bins = elements_along(array, &scatter.indexed);
    // The order of a float product decides whether it overflows.
    scatter.may_regroup = graph_monoid(node->graphs[0], &scatter.monoid) &&
                          !(scatter.monoid == OP_MULTIPLY && type_is_float(array.type));
    return scatter;
}

static Node *with_number(Builder *builder, Opcode opcode, Node *value, int64_t number) {
    return build_binary(builder, opcode, value, build_splat_bits(builder, value->shape, (uint64_t)number));
}

static Node *number_unless(Builder *builder, Node *keeps, Node *value, int64_t number) {
    return build_ternary(builder, OP_SELECT, keeps, value,
                         build_splat_bits(builder, value->shape, (uint64_t)number));
}

// One component of the starts, with these dimensions of the updates. It is unsigned, so that a negative one
// is too large.
static Node *build_start(const Scatter *scatter, int component, const IntegerBuffer *order, Integers sizes) {
    Builder *builder = scatter->builder;
    Node *start = scatter->node->operands[scatter->count];
    int vector = (int)attribute_value(scatter->node, SLICES_INDEX_VECTOR);
    if (vector < start->shape.rank)
        start = build_slice_along(builder, start, vector, component, component + 1);
    IntegerBuffer own = start_dimensions(scatter),
                  own_sizes = sizes_along(first_updates(scatter)->shape, &own);
    for (int at = 0; at < own.count; at++)
        own.values[at] = integers_find(integers_of(order), own.values[at]);
    start = build_convert(builder, build_reshape(builder, start, integers_of(&own_sizes)),
                          type_bytes(start->shape.type) == 8 ? TYPE_U64 : TYPE_U32);
    return build_broadcast(builder, start, sizes, integers_of(&own));
}

// u32[rows, length]. An update that is dropped gets the bin after the last.
static Node *build_bins(const Scatter *scatter) {
    Builder *builder = scatter->builder;
    Shape array = scatter->node->operands[0]->shape;
    IntegerBuffer order = scatter->from_batch;
    append_all(&order, integers_of(&scatter->from_steps));
    IntegerBuffer sizes = sizes_along(first_updates(scatter)->shape, &order);
    Shape shape = shape_of(TYPE_U32, integers_of(&sizes));
    Node *bins = build_splat(builder, shape, 0),
         *fits = build_splat(builder, shape_with_type(shape, TYPE_PRED), 1);
    for (int at = 0; at < array.rank; at++) {
        int component = integers_find(scatter->node->attributes[SLICES_START_MAP], at);
        if (component < 0)
            continue;
        Node *start = build_start(scatter, component, &order, integers_of(&sizes));
        Node *last =
            build_splat_bits(builder, start->shape, (uint64_t)(array.sizes[at] - scatter->window.values[at]));
        fits = build_binary(builder, OP_AND, fits, build_compare(builder, DIRECTION_LE, start, last));
        if (integers_find(integers_of(&scatter->indexed), at) < 0)
            continue;
        bins = with_number(builder, OP_MULTIPLY, bins, array.sizes[at]);
        bins = build_binary(builder, OP_ADD, bins, build_convert(builder, start, TYPE_U32));
        int moving = integers_find(integers_of(&order), window_dimension(scatter->node, at));
        if (moving >= 0)
            bins = build_binary(builder, OP_ADD, bins, build_iota(builder, shape, moving));
    }
    return build_reshape(builder, number_unless(builder, fits, bins, scatter->bins),
                         INTEGERS(scatter->rows, scatter->length));
}

// [rows, length, width]
static Node *build_updates(const Scatter *scatter, int number) {
    IntegerBuffer order = scatter->from_batch;
    append_all(&order, integers_of(&scatter->from_steps));
    append_all(&order, integers_of(&scatter->from_width));
    Node *updates = scatter->node->operands[scatter->count + 1 + number];
    return build_reshape(scatter->builder, build_transpose(scatter->builder, updates, integers_of(&order)),
                         INTEGERS(scatter->rows, scatter->length, scatter->width));
}

// Start vectors, along a new last dimension. The bin after the last is out of range in the first component.
static Node *build_starts(const Scatter *scatter, Node *bins, IntegerBuffer sizes) {
    Builder *builder = scatter->builder;
    append(&sizes, 1);
    Node *components[MAX_RANK], *rest = build_reshape(builder, bins, integers_of(&sizes));
    for (int at = scatter->indexed.count - 1; at > 0; at--) {
        int64_t size = scatter->node->operands[0]->shape.sizes[scatter->indexed.values[at]];
        components[at] = with_number(builder, OP_REMAINDER, rest, size);
        rest = with_number(builder, OP_DIVIDE, rest, size);
    }
    components[0] = rest;
    return build_concatenate(builder, scatter->indexed.count, components, sizes.count - 1);
}

// Scatters by bins. If `parts_dimension` is negative, equal bins must be in runs. Otherwise the arrays have
// that one more dimension, and the updates are dealt out in turn along it.
static Node *build_scatter(const Scatter *scatter, Node *const *arrays, Node *bins, Node *const *updates,
                           int parts_dimension) {
    Builder *builder = scatter->builder;
    Shape original = first_updates(scatter)->shape;
    bool has_parts = parts_dimension >= 0;
    int64_t parts = has_parts ? arrays[0]->shape.sizes[parts_dimension] : 1;
    IntegerBuffer sizes = sizes_along(original, &scatter->from_batch), lists[SCATTER_ATTRIBUTES] = {0};
    int steps = sizes.count, count = scatter->count;
    append(&sizes, bins->shape.sizes[1] / parts);
    if (has_parts)
        append(&sizes, parts);
    else
        append(&lists[SCATTER_RUN_DIMENSION], steps);
    append(&lists[SLICES_INDEX_VECTOR], sizes.count);
    Node **operands = NEW_ARRAY(builder->arena, Node *, 2 * count + 1);
    operands[count] = build_starts(scatter, bins, sizes);
    for (int at = 0, own = 0, batch = 0; at < arrays[0]->shape.rank; own += at != parts_dimension, at++) {
        if (at == parts_dimension ||
            integers_find(scatter->node->attributes[SLICES_OPERAND_BATCH], own) >= 0) {
            append(&lists[SLICES_OPERAND_BATCH], at);
            append(&lists[SLICES_INDICES_BATCH], at == parts_dimension ? steps + 1 : batch++);
        } else if (integers_find(integers_of(&scatter->indexed), own) >= 0) {
            append(&lists[SLICES_START_MAP], at);
            append(&lists[SLICES_COLLAPSED], at);
        } else {
            append(&lists[SLICES_WINDOW_DIMENSIONS], sizes.count);
            append(&sizes, scatter->window.values[own]);
        }
    }
    Integers attributes[SCATTER_ATTRIBUTES];
    for (int at = 0; at < SCATTER_ATTRIBUTES; at++)
        attributes[at] = integers_of(&lists[at]);
    for (int at = 0; at < count; at++) {
        operands[at] = arrays[at];
        operands[count + 1 + at] = build_reshape(builder, updates[at], integers_of(&sizes));
    }
    const Graph *combiner =
        has_parts ? build_monoid(builder, scatter->monoid, arrays[0]->shape.type) : scatter->node->graphs[0];
    return build_node(builder, &(Node){.opcode = OP_SCATTER,
                                       .results = shapes_of_values(builder, count, arrays),
                                       .result_count = count,
                                       .operand_count = 2 * count + 1,
                                       .operands = operands,
                                       .graph_count = 1,
                                       .graphs = &combiner,
                                       .attributes = attributes});
}

// Pads or cuts the rows of [rows, length] or [rows, length, width] at both ends.
static Node *pad_rows(Builder *builder, Node *value, int64_t filler, int64_t low, int64_t high) {
    IntegerBuffer zeros = repeated(0, value->shape.rank), lows = zeros, highs = zeros;
    lows.values[1] = low;
    highs.values[1] = high;
    return build_pad(builder, value,
                     build_splat_bits(builder, (Shape){.type = value->shape.type}, (uint64_t)filler),
                     integers_of(&lows), integers_of(&highs), integers_of(&zeros));
}

static Node *scatter_in_parts(const Scatter *scatter, int64_t parts) {
    Builder *builder = scatter->builder;
    Node *array = scatter->node->operands[0];
    ElementType type = array->shape.type, wide = type_is_float(type) ? type_for_arithmetic(type) : type;
    // Neighbouring threads take neighbouring parts, unless they can share an update.
    int dimension = scatter->width == 1 ? array->shape.rank : 0;
    IntegerBuffer sizes = {0};
    append_all(&sizes, dimension ? shape_sizes(array->shape) : INTEGERS(parts));
    append_all(&sizes, dimension ? INTEGERS(parts) : shape_sizes(array->shape));
    int64_t padding = round_up(scatter->length, parts) - scatter->length;
    Node *identity = build_identity(builder, scatter->monoid, wide);
    Node *copies = build_filled(builder, identity, integers_of(&sizes));
    Node *bins = pad_rows(builder, build_bins(scatter), scatter->bins, 0, padding);
    Node *updates = pad_rows(builder, build_convert(builder, build_updates(scatter, 0), wide), 0, 0, padding);
    copies = build_scatter(scatter, &copies, bins, &updates, dimension);
    Node *totals = build_reduce(builder, scatter->monoid, copies, identity, INTEGERS(dimension));
    return build_convert(
        builder, build_binary(builder, scatter->monoid, build_convert(builder, array, wide), totals), type);
}

// Each update's neighbour: the bin of the one `distance` later, or none beyond the row's end.
static Node *shifted_bins(const Scatter *scatter, Node *bins, int64_t distance) {
    return pad_rows(scatter->builder, bins, scatter->bins, -distance, distance);
}

// A run that goes on from one chunk into the next leaves its updates there to be reduced, and the chunks'
// totals are scattered in the same way. So no thread takes more than a chunk, however many updates share a
// bin.
static Node *scatter_in_chunks(const Scatter *scatter, Node *bins, Node *updates, Node *order) {
    Builder *builder = scatter->builder;
    Node *array = scatter->node->operands[0],
         *identity = build_identity(builder, scatter->monoid, array->shape.type);
    while (bins->shape.sizes[1] > LONGEST_UNCUT_ROW) {
        int64_t length = bins->shape.sizes[1], chunks = ceiling_divide(length, CHUNK),
                padded = chunks * CHUNK;
        bins = pad_rows(builder, bins, scatter->bins, 0, padded - length);
        order = pad_rows(builder, order, 0, 0, padded - length);
        Node *before = build_slice(builder, shifted_bins(scatter, bins, -1), INTEGERS(0, 0),
                                   shape_sizes(bins->shape), INTEGERS(1, CHUNK));
        Node *spread =
            build_broadcast(builder, before, INTEGERS(scatter->rows, chunks, CHUNK), INTEGERS(0, 1));
        Node *goes_on = build_compare(builder, DIRECTION_EQ, bins,
                                      build_reshape(builder, spread, shape_sizes(bins->shape)));
        Node *own_bins = number_unless(builder, build_unary(builder, OP_NOT, goes_on), bins, scatter->bins);
        Node *sorted = build_gather_rows(builder, updates, order);
        array = build_scatter(scatter, &array, own_bins, &sorted, -1);

        // The other updates are not needed here, so they all read the first, which stays in cache.
        Node *terms = build_gather_rows(builder, updates, number_unless(builder, goes_on, order, 0));
        Integers sizes = shape_sizes(terms->shape);
        Node *is_term = build_broadcast(builder, goes_on, sizes, INTEGERS(0, 1));
        terms = build_ternary(builder, OP_SELECT, is_term, terms, build_filled(builder, identity, sizes));
        terms = build_reshape(builder, terms, INTEGERS(scatter->rows, chunks, CHUNK, scatter->width));
        updates = build_reduce(builder, scatter->monoid, terms, identity, INTEGERS(2));
        bins = before;
        order = build_iota(builder, shape_with_type(bins->shape, TYPE_S32), 1);
    }
    updates = build_gather_rows(builder, updates, order);
    return build_scatter(scatter, &array, bins, &updates, -1);
}

static bool only_overwrites(const Graph *combiner) {
    for (int at = 0; at < combiner->result_count; at++)
        if (combiner->results[at] != combiner->nodes[combiner->result_count + at])
            return false;
    return true;
}

static Node *scatter_in_runs(const Scatter *scatter) {
    Builder *builder = scatter->builder;
    Node *keys = build_convert(builder, build_bins(scatter),
                               scatter->bins <= UINT8_MAX    ? TYPE_U8
                               : scatter->bins <= UINT16_MAX ? TYPE_U16
                                                             : TYPE_U32);
    Node *order = build_argsort(builder, 1, &keys, NULL, scatter->length);
    Node *bins = build_convert(builder, build_gather_rows(builder, keys, order), TYPE_U32);
    if (scatter->may_regroup)
        return scatter_in_chunks(scatter, bins, build_updates(scatter, 0), order);
    if (only_overwrites(scatter->node->graphs[0])) { // Then the last of each run is enough.
        Node *is_last = build_compare(builder, DIRECTION_NE, bins, shifted_bins(scatter, bins, 1));
        bins = number_unless(builder, is_last, bins, scatter->bins);
    }
    Node **updates = NEW_ARRAY(builder->arena, Node *, scatter->count);
    for (int at = 0; at < scatter->count; at++)
        updates[at] = build_gather_rows(builder, build_updates(scatter, at), order);
    return build_scatter(scatter, scatter->node->operands, bins, updates, -1);
}

static Node *reshape_scatter(Builder *builder, const Node *node) {
    if (node->opcode != OP_SCATTER || node_updates_in_runs(node))
        return NULL;
    Scatter scatter = describe_scatter(builder, node);
    int64_t updates = scatter.rows * scatter.length, sort_steps = SORT_STEPS + updates / SORTED_IN_A_STEP;
    int64_t elements = shape_elements(node->operands[0]->shape);
    if (scatter.length <= sort_steps || !scatter.indexed.count || !elements ||
        larger(scatter.length, scatter.bins) > INT32_MAX - CHUNK)
        return NULL;
    // The best number of parts takes as many steps for the copies as for the updates.
    int64_t parts = (int64_t)sqrt((double)scatter.length * COPIED_IN_A_STEP / (double)elements);
    parts = smaller(parts, smaller(MOST_COPY_ELEMENTS / elements, scatter.length / FEWEST_UPDATES_IN_PART));
    parts -= parts > GPU_WARP_THREADS ? parts % GPU_WARP_THREADS : 0;
    int64_t run_steps = smaller(scatter.length / scatter.bins, 2 * (int64_t)CHUNK);
    bool copies_win = scatter.may_regroup && parts > 1 &&
                      scatter.length / parts + parts * elements / COPIED_IN_A_STEP <= sort_steps + run_steps;
    return copies_win ? scatter_in_parts(&scatter, parts) : scatter_in_runs(&scatter);
}

bool shape_scatters(Module *module, const PassOptions *options, Error *error) {
    Rewrite rewrite = {.rule = reshape_scatter, .skip_scalar_graphs = true};
    return !options->target->multiprocessors ||
           set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
