// A dot as a sum of products: chooses which side goes in the lanes, what is packed, and the order of
// dimensions.
#include "base/integer.h"
#include "passes/contraction.h"
#include "passes/layout.h"

enum {
    FEWEST_LANE_ELEMENTS = 8,
    LONGEST_UNPACKED_ROW_BYTES = 512,
    FEWEST_REORDERED_REUSES = 4, // Of an operand that vectors cannot read as it lies.
    FEWEST_TRANSPOSED_COLUMNS = 256,
    FOLDING_VECTORS = 8, // Adding up the lanes of a total takes as long as this many more terms in each.
    TERMS_IN_PART = 512,
};

typedef struct {
    Factor factor;
    IntegerBuffer batch, contracting, free;
    int64_t free_elements;
    int contiguous, added;
    bool is_strided; // Its elements lie apart, as do the parts of complex numbers.
    bool is_packed;
    bool has_panels; // Its last free dimension is a panel's width.
} Side;

typedef enum { SUMS_FIRST, SUMS_BEFORE_COLUMNS, SUMS_LAST } SumPlace;

static const Target *target_of(const Builder *builder) {
    return &((const ContractionState *)builder->state)->target;
}

static bool is_strided(const Node *value) {
    while (value->opcode == OP_RESHAPE)
        value = value->operands[0];
    if (value->opcode != OP_SLICE)
        return false;
    int last = contiguous_dimension(value);
    return value->attributes[SLICE_STRIDES].values[last] > 1 ||
           shape_stride(value->operands[0]->shape, last) > 1;
}

// It reads through a transpose, which is then never done.
static Side open_side(Node *operand, Integers batch, Integers contracting) {
    IntegerBuffer order = consecutive(0, operand->shape.rank), free = {0};
    for (int at = 0; at < operand->shape.rank; at++)
        if (integers_find(batch, at) < 0 && integers_find(contracting, at) < 0)
            append(&free, at);
    if (operand->opcode == OP_TRANSPOSE) {
        order = buffer_of(operand->attributes[DIMENSIONS]);
        operand = operand->operands[0];
    }
    Side side = {.factor.value = operand,
                 .batch = picked_from(integers_of(&order), batch),
                 .contracting = picked_from(integers_of(&order), contracting),
                 .free = picked_from(integers_of(&order), integers_of(&free)),
                 .free_elements = 1,
                 .contiguous = contiguous_dimension(operand),
                 .is_strided = is_strided(operand)};
    for (int at = 0; at < side.free.count; at++)
        side.free_elements *= operand->shape.sizes[side.free.values[at]];
    return side;
}

static int64_t size_of(const Side *side, int64_t dimension) {
    return side->factor.value->shape.sizes[dimension];
}

static int contiguous_among(const Side *side, const IntegerBuffer *dimensions) {
    return integers_find(integers_of(dimensions), side->contiguous);
}

static bool runs_along_sum(const Side *side) {
    return contiguous_among(side, &side->contracting) >= 0;
}

// How far apart neighbouring terms lie.
static int64_t term_stride(const Side *side) {
    int64_t stride = INT64_MAX;
    for (int at = 0; at < side->contracting.count; at++)
        if (size_of(side, side->contracting.values[at]) > 1)
            stride =
                smaller(stride, shape_stride(side->factor.value->shape, (int)side->contracting.values[at]));
    return stride == INT64_MAX ? 0 : stride;
}

static bool runs_along_results(const Side *side) {
    int last = side->free.count - 1;
    while (last > 0 && size_of(side, side->free.values[last]) == 1)
        last--;
    return last >= 0 && side->free.values[last] == side->contiguous;
}

// How many terms are neighbours in memory.
static int64_t adjacent_terms(const Side *side) {
    int64_t terms = 1;
    for (int at = side->contiguous;
         at >= 0 && (size_of(side, at) == 1 || integers_find(integers_of(&side->contracting), at) >= 0); at--)
        terms *= size_of(side, at);
    return terms;
}

static int64_t count_terms(const Side *side) {
    IntegerBuffer sizes =
        picked_from(shape_sizes(side->factor.value->shape), integers_of(&side->contracting));
    return integers_product(integers_of(&sizes));
}

// The two halves keep the dimension's number and the next. The first is left out of the lists.
static void split_side(Builder *builder, Side *side, int64_t dimension, int64_t outer) {
    side->factor.value = split_dimension(builder, side->factor.value, dimension, outer);
    IntegerBuffer *lists[] = {&side->batch, &side->contracting, &side->free};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int at = 0; at < lists[list]->count; at++)
            lists[list]->values[at] += lists[list]->values[at] >= dimension;
    side->contiguous += side->contiguous >= dimension;
}

// A register tile goes down a few columns. If those are packed on their own, it reads them in one stream, in
// whatever kernel the copy is made.
static void split_into_panels(Builder *builder, Side *side, int64_t rows, ElementType type) {
    int64_t width = panel_width(builder, type), last = side->free.values[side->free.count - 1];
    if (rows > side->free_elements) // Otherwise tiles go along the columns, and each packs its own.
        side->factor.value = pad_to_panels(builder, side->factor.value, (int)last, count_terms(side), type);
    if (size_of(side, last) % width || size_of(side, last) == width)
        return;
    split_side(builder, side, last, size_of(side, last) / width);
    side->free.values[side->free.count - 1] = last;
    append(&side->free, last + 1);
    side->has_panels = true;
}

// Adds those before `end` that it has not added yet.
static void add_free_dimensions(Product *product, Side *side, int end) {
    while (side->added < end) {
        int64_t dimension = side->free.values[side->added++];
        side->factor.places[dimension] = add_dimension(product, size_of(side, dimension), false);
    }
}

// In the order that `leader` has them, so that its reads go forward.
static void add_summed_dimensions(Product *product, Side *leader, Side *other) {
    for (int at = 0; at < leader->factor.value->shape.rank; at++) {
        int pair = integers_find(integers_of(&leader->contracting), at);
        if (pair >= 0)
            leader->factor.places[at] = other->factor.places[other->contracting.values[pair]] =
                add_dimension(product, size_of(leader, at), true);
    }
}

static double filled_share(int64_t extent, int64_t lanes) {
    return (double)extent / (double)round_up(extent, lanes);
}

static bool have_same_run(const Side *first, const Side *second) {
    return runs_along_sum(first) &&
           contiguous_among(first, &first->contracting) == contiguous_among(second, &second->contracting);
}

// The right side goes in the lanes. If it would have to be transposed, let that fall to the smaller side. And
// a few columns leave the lanes to many rows that lie ready for them.
static bool gains_from_swapping(const Side *left, const Side *right, int64_t lanes) {
    int64_t rows = left->free_elements, columns = right->free_elements;
    if (runs_along_results(left) && columns > 1 && columns < lanes &&
        size_of(left, left->contiguous) >= 2 * lanes && count_terms(left) >= 2 * lanes)
        return true;
    return runs_along_sum(right) && rows >= FEWEST_PACKED_REUSES && rows < count_terms(left) &&
           columns > (runs_along_sum(left) ? 2 : 1) * rows;
}

// A register tile reads each term of such a left side from another cache line. That is quick while the lines
// stay cached for the next rows, but a stride that is a large power of two crowds them into a few sets.
static bool is_worth_transposing(const Target *target, const Side *left, int64_t columns) {
    Shape shape = left->factor.value->shape;
    if (runs_along_sum(left) || shape_bytes(shape) <= target->level2_bytes)
        return false;
    int64_t step = size_of(left, left->contiguous) * type_bytes(shape.type);
    if (!runs_along_results(left) ||
        (step < CACHE_LINE_BYTES && left->free_elements > size_of(left, left->contiguous)))
        return columns >= FEWEST_TRANSPOSED_COLUMNS / 4; // Its rows are not even neighbours.
    return columns >= FEWEST_TRANSPOSED_COLUMNS &&
           count_terms(left) > target->level2_bytes / larger(step & -step, CACHE_LINE_BYTES);
}

// How many of the last rows are equally far apart. A tile cannot take more at once.
static int64_t evenly_spaced_rows(const Side *side) {
    Shape shape = side->factor.value->shape;
    int64_t rows = 1, next = 0;
    for (int at = side->free.count - 1; at >= 0; at--) {
        int64_t size = size_of(side, side->free.values[at]),
                stride = shape_stride(shape, (int)side->free.values[at]);
        if (size > 1 && next && stride != next)
            break;
        rows *= size;
        next = size > 1 ? size * stride : next;
    }
    return rows;
}

// Whether the lanes should take terms, as the larger side has them, at the cost of packing the smaller to
// suit.
static bool prefers_terms_in_lanes(const Side *left, const Side *right, int64_t lanes) {
    int64_t rows = left->free_elements, columns = right->free_elements, terms = count_terms(left);
    if (rows <= columns && rows < FEWEST_PACKED_REUSES)
        return columns >= FEWEST_REORDERED_REUSES && 2 * adjacent_terms(right) >= lanes &&
               runs_along_sum(right);
    double share =
        filled_share(adjacent_terms(left), lanes) * (double)terms / (double)(terms + FOLDING_VECTORS * lanes);
    return rows >= FEWEST_PACKED_REUSES && rows > columns && runs_along_sum(left) && !left->is_strided &&
           share > 1.6 * filled_share(columns, lanes);
}

// The order in which the larger side is best read as it lies.
static SumPlace place_sums(const Side *left, const Side *right) {
    const Side *large = left->free_elements > right->free_elements ? left : right,
               *small = large == left ? right : left;
    if (runs_along_sum(large) && (runs_along_sum(small) || small->free_elements == 1))
        return SUMS_LAST;
    return large == left && !runs_along_sum(left) && right->free_elements < FEWEST_LANE_ELEMENTS
               ? SUMS_FIRST
               : SUMS_BEFORE_COLUMNS;
}

// Marks the sides to pack, and returns the place of the sums that suits them.
static SumPlace choose_packing(const Target *target, Side *left, Side *right, ElementType type) {
    int64_t rows = left->free_elements, columns = right->free_elements, bytes = type_bytes(type);
    left->is_packed = (left->is_strided && columns >= FEWEST_PACKED_REUSES) ||
                      (left->factor.value->shape.type != type && columns >= FEWEST_PACKED_REUSES);
    right->is_packed = right->is_strided && rows >= FEWEST_REORDERED_REUSES;
    if (prefers_terms_in_lanes(left, right, target->vector_bytes / bytes)) {
        Side *small = rows > columns ? right : left;
        small->is_packed |= !have_same_run(left, right) || small->factor.value->shape.type != type;
        return SUMS_LAST;
    }
    if (rows >= FEWEST_PACKED_REUSES && columns >= FEWEST_LANE_ELEMENTS) {
        right->is_packed |= !runs_along_results(right) || right->factor.value->shape.type != type ||
                            larger(columns, term_stride(right)) * bytes > LONGEST_UNPACKED_ROW_BYTES;
        left->is_packed |=
            is_worth_transposing(target, left, columns) ||
            (columns >= FEWEST_TRANSPOSED_COLUMNS && evenly_spaced_rows(left) < FEWEST_PACKED_REUSES);
    }
    if (right->is_packed)
        return SUMS_BEFORE_COLUMNS;
    // While a large right side streams past, a few long rows would crowd into one set of the cache.
    if (rows > 1 && rows < smaller(columns, FEWEST_PACKED_REUSES) && runs_along_results(right) &&
        count_terms(left) * columns * bytes > target->level2_bytes) {
        left->is_packed = true;
        return SUMS_FIRST;
    }
    return place_sums(left, right);
}

static void widen(Builder *builder, Side *side, ElementType type) {
    side->factor.value = build_convert(builder, side->factor.value, type);
    if (side->is_packed)
        pack(builder, &side->factor);
}

// The result's sizes are the batch, the rows and the columns, each as one dimension.
static Node *multiply_sides(Builder *builder, const Node *node, Side left, Side right) {
    ElementType type = sum_type(node);
    bool is_swapped = packs(builder) &&
                      gains_from_swapping(&left, &right, target_of(builder)->vector_bytes / type_bytes(type));
    if (is_swapped) {
        Side kept = left;
        left = right;
        right = kept;
    }
    SumPlace sums =
        packs(builder) ? choose_packing(target_of(builder), &left, &right, type) : place_sums(&left, &right);
    bool has_packed_columns = right.is_packed && sums == SUMS_BEFORE_COLUMNS && right.free.count;
    Side *leader = has_packed_columns || left.free_elements > right.free_elements ? &left : &right,
         *other = leader == &left ? &right : &left;
    int64_t last_columns = right.free.count ? size_of(&right, right.free.values[right.free.count - 1]) : 1;
    if (has_packed_columns)
        split_into_panels(builder, &right, left.free_elements, type);

    Product product = {.format = node_rounds_factors(node)};
    for (int at = 0; at < left.batch.count; at++)
        left.factor.places[left.batch.values[at]] = right.factor.places[right.batch.values[at]] =
            add_dimension(&product, size_of(&left, left.batch.values[at]), false);
    int64_t batch = integers_product(integers_of(&product.sizes));
    if (sums == SUMS_FIRST)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &left, left.free.count);
    if (right.has_panels)
        add_free_dimensions(&product, &right, right.free.count - 1);
    if (sums == SUMS_BEFORE_COLUMNS)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &right, right.free.count);
    if (sums == SUMS_LAST)
        add_summed_dimensions(&product, leader, other);

    widen(builder, &left, type);
    widen(builder, &right, type);
    Node *sum = build_sum(builder, &product, is_swapped ? &right.factor : &left.factor,
                          is_swapped ? &left.factor : &right.factor);
    int64_t rows = left.free_elements, columns = right.free_elements;
    int64_t lines = batch * rows * (columns / last_columns);
    if (shape_elements(sum->shape) > lines * last_columns)
        sum = build_slice_along(
            builder, build_reshape(builder, sum, INTEGERS(lines, shape_elements(sum->shape) / lines)), 1, 0,
            last_columns);
    sum = build_reshape(builder, sum, INTEGERS(batch, rows, columns));
    return is_swapped ? build_transpose(builder, sum, INTEGERS(0, 2, 1)) : sum;
}

// Positions from `start` on of a summed dimension, as a first batch dimension of parts.
static Side take_parts(Builder *builder, Side side, int pair, int64_t start, int64_t parts, int64_t depth) {
    int64_t dimension = side.contracting.values[pair];
    side.factor.value =
        build_slice_along(builder, side.factor.value, (int)dimension, start, start + parts * depth);
    split_side(builder, &side, dimension, parts);
    IntegerBuffer batch = {1, {dimension}};
    for (int at = 0; at < side.batch.count; at++)
        append(&batch, side.batch.values[at]);
    side.batch = batch;
    return side;
}

// A long sum with few results, such as a weight's gradient, would pack its operands through memory and leave
// threads idle. In parts, each is a product that fits the cache. NULL if that does not pay.
static Node *multiply_in_parts(Builder *builder, const Node *node, const Side *left, const Side *right) {
    int64_t terms = count_terms(left), rows = left->free_elements, columns = right->free_elements;
    if (!packs(builder) || smaller(rows, columns) < FEWEST_PACKED_REUSES ||
        terms < 4 * (int64_t)TERMS_IN_PART || terms < 8 * larger(rows, columns) ||
        rows * columns / (rows + columns) > TERMS_IN_PART)
        return NULL;
    int pair = 0;
    for (int at = 1; at < left->contracting.count; at++)
        if (size_of(left, left->contracting.values[at]) > size_of(left, left->contracting.values[pair]))
            pair = at;
    int64_t size = size_of(left, left->contracting.values[pair]);
    int64_t wanted = ceiling_divide(TERMS_IN_PART, terms / size), depth = wanted;
    while (size % depth && 2 * depth > wanted)
        depth--;
    depth = size % depth ? wanted : depth;
    int64_t parts = size / depth;
    if (parts < 2)
        return NULL;
    Node *sums = multiply_sides(builder, node, take_parts(builder, *left, pair, 0, parts, depth),
                                take_parts(builder, *right, pair, 0, parts, depth));
    sums = build_reshape(builder, sums, INTEGERS(parts, sums->shape.sizes[0] / parts, rows, columns));
    sums =
        build_reduce(builder, OP_ADD, sums, build_identity(builder, OP_ADD, sums->shape.type), INTEGERS(0));
    if (size == parts * depth)
        return sums;
    return build_binary(builder, OP_ADD, sums,
                        multiply_sides(builder, node,
                                       take_parts(builder, *left, pair, parts * depth, 1, size % depth),
                                       take_parts(builder, *right, pair, parts * depth, 1, size % depth)));
}

Node *lower_dot(Builder *builder, const Node *node) {
    const Integers *attributes = node->attributes;
    Side left = open_side(node->operands[0], attributes[DOT_LEFT_BATCH], attributes[DOT_LEFT_CONTRACTING]);
    Side right = open_side(node->operands[1], attributes[DOT_RIGHT_BATCH], attributes[DOT_RIGHT_CONTRACTING]);
    Node *sum = multiply_in_parts(builder, node, &left, &right);
    sum = sum ? sum : multiply_sides(builder, node, left, right);
    return build_convert(builder, build_reshape(builder, sum, shape_sizes(node->shape)), node->shape.type);
}
