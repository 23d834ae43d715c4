// A dot as a sum of products: chooses which side goes in the lanes, what is packed, and the order of
// dimensions.
#include "base/integer.h"
#include "passes/contraction.h"

enum { FEWEST_LANE_ELEMENTS = 8, LONGEST_UNPACKED_ROW_BYTES = 512 };

typedef struct {
    Factor factor;
    Integers batch, contracting;
    IntegerBuffer free;
    int64_t free_elements;
    int contiguous, added;
    bool has_panels; // Its last free dimension is a panel's width.
} Side;

static Side open_side(Node *operand, Integers batch, Integers contracting) {
    Side side = {.factor.value = operand, .batch = batch, .contracting = contracting, .free_elements = 1};
    side.contiguous = contiguous_dimension(operand);
    for (int at = 0; at < operand->shape.rank; at++)
        if (integers_find(batch, at) < 0 && integers_find(contracting, at) < 0) {
            append(&side.free, at);
            side.free_elements *= operand->shape.sizes[at];
        }
    return side;
}

// Adds those before `end` that it has not added yet.
static void add_free_dimensions(Product *product, Side *side, int end) {
    while (side->added < end) {
        int64_t dimension = side->free.values[side->added++];
        side->factor.places[dimension] =
            add_dimension(product, side->factor.value->shape.sizes[dimension], false);
    }
}

// In the order that `leader` has them, so that its reads go forward.
static void add_summed_dimensions(Product *product, Side *leader, Side *other) {
    for (int at = 0; at < leader->factor.value->shape.rank; at++) {
        int pair = integers_find(leader->contracting, at);
        if (pair >= 0)
            leader->factor.places[at] = other->factor.places[other->contracting.values[pair]] =
                add_dimension(product, leader->factor.value->shape.sizes[at], true);
    }
}

static bool runs_along_sum(const Side *side) {
    return integers_find(side->contracting, side->contiguous) >= 0;
}

static Integers after_split(Arena *arena, Integers dimensions, int64_t split) {
    int64_t *values = NEW_ARRAY(arena, int64_t, dimensions.count);
    for (int at = 0; at < dimensions.count; at++)
        values[at] = dimensions.values[at] + (dimensions.values[at] > split);
    return (Integers){dimensions.count, values};
}

// A register tile goes down a few columns. If those are packed on their own, it reads them in one stream, in
// whatever kernel the copy is made.
static void split_into_panels(Builder *builder, Side *side, ElementType type) {
    int64_t width = panel_width(builder, type), last = side->free.values[side->free.count - 1];
    int64_t size = side->factor.value->shape.sizes[last];
    if (size % width || size == width)
        return;
    *side = open_side(split_dimension(builder, side->factor.value, last, size / width),
                      after_split(builder->arena, side->batch, last),
                      after_split(builder->arena, side->contracting, last));
    side->has_panels = true;
}

static void widen(Builder *builder, Side *side, ElementType type, bool is_packed) {
    Node *value = side->factor.value;
    // A transpose that stays on top merges into the broadcast, and is never done.
    if (value->opcode == OP_TRANSPOSE)
        side->factor.value = build_transpose(builder, build_convert(builder, value->operands[0], type),
                                             value->attributes[DIMENSIONS]);
    else
        side->factor.value = build_convert(builder, value, type);
    if (is_packed)
        pack(builder, &side->factor);
}

static Node *swap_sides(Builder *builder, Node *sum, int64_t rows, int64_t columns) {
    Node *matrices =
        build_reshape(builder, sum, INTEGERS(shape_elements(sum->shape) / (rows * columns), rows, columns));
    return build_transpose(builder, matrices, INTEGERS(0, 2, 1));
}

Node *lower_dot(Builder *builder, const Node *node) {
    const Integers *attributes = node->attributes;
    ElementType type = sum_type(node);
    Side left = open_side(node->operands[0], attributes[DOT_LEFT_BATCH], attributes[DOT_LEFT_CONTRACTING]);
    Side right = open_side(node->operands[1], attributes[DOT_RIGHT_BATCH], attributes[DOT_RIGHT_CONTRACTING]);
    // The right side goes in the lanes. If it would have to be transposed, let that fall to the smaller side.
    bool is_swapped = packs(builder) && runs_along_sum(&right) &&
                      left.free_elements >= FEWEST_PACKED_REUSES &&
                      shape_elements(node->shape) < shape_elements(right.factor.value->shape) &&
                      right.free_elements > (runs_along_sum(&left) ? 2 : 1) * left.free_elements;
    if (is_swapped) {
        Side kept = left;
        left = right;
        right = kept;
    }
    int64_t rows = left.free_elements, columns = right.free_elements;
    bool is_wide = columns >= FEWEST_LANE_ELEMENTS;
    bool packs_right = packs(builder) && rows >= FEWEST_PACKED_REUSES && is_wide &&
                       (runs_along_sum(&right) || right.factor.value->shape.type != type ||
                        columns * type_bytes(type) > LONGEST_UNPACKED_ROW_BYTES);
    bool packs_left =
        packs(builder) && columns >= FEWEST_PACKED_REUSES && left.factor.value->shape.type != type;
    if (packs_right)
        split_into_panels(builder, &right, type);
    // The dimensions come in the order in which the larger operand is best read.
    Side *leader = packs_right || rows > columns ? &left : &right, *other = leader == &left ? &right : &left;
    bool sums_last =
        !packs_right && runs_along_sum(leader) && (runs_along_sum(other) || other->free_elements == 1);
    bool sums_first = !packs_right && leader == &left && !runs_along_sum(&left) && !is_wide;

    Product product = {.format = node_rounds_factors(node)};
    for (int at = 0; at < left.batch.count; at++)
        left.factor.places[left.batch.values[at]] = right.factor.places[right.batch.values[at]] =
            add_dimension(&product, node->shape.sizes[at], false);
    if (sums_first)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &left, left.free.count);
    if (right.has_panels)
        add_free_dimensions(&product, &right, right.free.count - 1);
    if (!sums_first && !sums_last)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &right, right.free.count);
    if (sums_last)
        add_summed_dimensions(&product, leader, other);

    widen(builder, &left, type, packs_left);
    widen(builder, &right, type, packs_right);
    Node *sum = build_sum(builder, &product, is_swapped ? &right.factor : &left.factor,
                          is_swapped ? &left.factor : &right.factor);
    if (is_swapped)
        sum = swap_sides(builder, sum, rows, columns);
    return build_convert(builder, build_reshape(builder, sum, shape_sizes(node->shape)), node->shape.type);
}
