// Dots and convolutions become sums of products: reduce(multiply(broadcast, broadcast)), with a
// convolution's input seen through sliding windows. Nothing is stored for that. The scheduler then finds
// the register tile from the way each operand is reused, as it would for any other reduction.
//
// An operand is copied first only when that pays. A copy that shares the product's kernel is tile-local,
// and so is a packed panel.
#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rebuild.h"
#include "passes/window.h"

enum {
    FEWEST_PACKED_REUSES = 24, // A register tile's height is reuse enough, without a copy.
    FEWEST_LANE_ELEMENTS = 8,
    LONGEST_UNPACKED_ROW_BYTES = 512,
};

// The product's dimensions are numbered in the order that they are added.
typedef struct {
    IntegerBuffer sizes, summed;
} Product;

typedef struct {
    Node *value;
    int64_t places[MAX_RANK]; // For each of its dimensions, the product's. Unused for a size of 1.
} Factor;

// A GPU brings each tile of an operand into shared memory, in whatever order it lies.
static bool packs(const Builder *builder) {
    return !((const Target *)builder->state)->multiprocessors;
}

static ElementType sum_type(const Node *node) {
    ElementType type = type_for_arithmetic(node->shape.type);
    for (int at = 0; at < 2; at++)
        if (node->operands[at]->shape.type == TYPE_F64 && type_is_float(type))
            type = TYPE_F64;
    return type;
}

// Size 1 is left out, which keeps the rank within bounds.
static int64_t add_dimension(Product *product, int64_t size, bool is_summed) {
    if (size == 1)
        return -1;
    if (is_summed)
        append(&product->summed, product->sizes.count);
    append(&product->sizes, size);
    return product->sizes.count - 1;
}

static Node *spread(Builder *builder, const Product *product, const Factor *factor) {
    IntegerBuffer sizes = {0}, places = {0};
    for (int at = 0; at < factor->value->shape.rank; at++)
        if (factor->value->shape.sizes[at] != 1) {
            append(&sizes, factor->value->shape.sizes[at]);
            append(&places, factor->places[at]);
        }
    Node *squeezed = build_reshape(builder, factor->value, integers_of(&sizes));
    return build_broadcast(builder, squeezed, integers_of(&product->sizes), integers_of(&places));
}

static Node *build_sum(Builder *builder, const Product *product, const Factor *left, const Factor *right) {
    Node *first = spread(builder, product, left), *second = spread(builder, product, right);
    Node *terms = build_binary(builder, OP_MULTIPLY, first, second);
    Node *zero = build_splat(builder, (Shape){.type = terms->shape.type}, 0);
    return build_reduce(builder, OP_ADD, terms, zero, integers_of(&product->summed));
}

// Stores the factor with its dimensions in the product's order.
static void pack(Builder *builder, Factor *factor) {
    IntegerBuffer order = {0};
    int64_t places[MAX_RANK];
    for (int64_t place = -1; place < MAX_RANK; place++)
        for (int at = 0; at < factor->value->shape.rank; at++)
            if (factor->places[at] == place) {
                places[order.count] = place;
                append(&order, at);
            }
    factor->value =
        build_unary(builder, OP_COPY, build_transpose(builder, factor->value, integers_of(&order)));
    for (int at = 0; at < order.count; at++)
        factor->places[at] = places[at];
}

// The dimension that is contiguous in whatever the node is a transpose of.
static int contiguous_dimension(const Node *node) {
    const Node *source = node->opcode == OP_TRANSPOSE ? node->operands[0] : node;
    int last = source->shape.rank - 1;
    while (last > 0 && source->shape.sizes[last] == 1)
        last--;
    return source == node ? last : integers_find(node->attributes[DIMENSIONS], last);
}

typedef struct {
    Factor factor;
    Integers batch, contracting;
    IntegerBuffer free;
    int64_t free_elements;
    int contiguous;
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

static void add_free_dimensions(Product *product, Side *side) {
    for (int at = 0; at < side->free.count; at++) {
        int64_t dimension = side->free.values[at];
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

static Node *lower_dot(Builder *builder, const Node *node) {
    const Integers *attributes = node->attributes;
    ElementType type = sum_type(node);
    Side left = open_side(node->operands[0], attributes[DOT_LEFT_BATCH], attributes[DOT_LEFT_CONTRACTING]);
    Side right = open_side(node->operands[1], attributes[DOT_RIGHT_BATCH], attributes[DOT_RIGHT_CONTRACTING]);
    // The right side goes in the lanes. If it would have to be transposed, let that fall to the smaller side.
    bool is_swapped = packs(builder) && runs_along_sum(&right) &&
                      left.free_elements >= FEWEST_PACKED_REUSES &&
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
    // The dimensions come in the order in which the larger operand is best read.
    Side *leader = packs_right || rows > columns ? &left : &right, *other = leader == &left ? &right : &left;
    bool sums_last =
        !packs_right && runs_along_sum(leader) && (runs_along_sum(other) || other->free_elements == 1);
    bool sums_first = !packs_right && leader == &left && !runs_along_sum(&left) && !is_wide;

    Product product = {0};
    for (int at = 0; at < left.batch.count; at++)
        left.factor.places[left.batch.values[at]] = right.factor.places[right.batch.values[at]] =
            add_dimension(&product, node->shape.sizes[at], false);
    if (sums_first)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &left);
    if (!sums_first && !sums_last)
        add_summed_dimensions(&product, leader, other);
    add_free_dimensions(&product, &right);
    if (sums_last)
        add_summed_dimensions(&product, leader, other);

    widen(builder, &left, type, packs_left);
    widen(builder, &right, type, packs_right);
    Node *sum = build_sum(builder, &product, &left.factor, &right.factor);
    if (is_swapped)
        sum = swap_sides(builder, sum, rows, columns);
    return build_convert(builder, build_reshape(builder, sum, shape_sizes(node->shape)), node->shape.type);
}

// Splits a dimension in two, the first of size `outer`.
static Node *split_dimension(Builder *builder, Node *value, int64_t dimension, int64_t outer) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < value->shape.rank; at++) {
        if (at == dimension)
            append(&sizes, outer);
        append(&sizes, value->shape.sizes[at] / (at == dimension ? outer : 1));
    }
    return build_reshape(builder, value, integers_of(&sizes));
}

// A convolution's operand with its group as a dimension of its own, before dimension `split`.
typedef struct {
    Factor factor;
    int64_t split;
} Grouped;

static int64_t *place_of(Grouped *grouped, int64_t dimension) {
    return &grouped->factor.places[dimension + (dimension >= grouped->split)];
}

static Node *window_input(Builder *builder, const Node *node, Node *input, int64_t split) {
    static const int64_t defaults[WINDOW_ATTRIBUTES] = {
        [WINDOW_SIZES] = 1, [WINDOW_STRIDES] = 1, [WINDOW_BASE_DILATIONS] = 1, [WINDOW_DILATIONS] = 1};
    Integers dimensions = node->attributes[CONVOLUTION_INPUT], window[WINDOW_ATTRIBUTES];
    for (int attribute = 0; attribute < WINDOW_ATTRIBUTES; attribute++) {
        int64_t *values = NEW_ARRAY(builder->arena, int64_t, input->shape.rank);
        for (int at = 0; at < input->shape.rank; at++) {
            int spatial = at == split ? -1 : integers_find(dimensions, at - (at > split)) - 2;
            values[at] = spatial >= 0 ? node->attributes[attribute].values[spatial] : defaults[attribute];
        }
        window[attribute] = (Integers){input->shape.rank, values};
    }
    return build_windows(builder, input, build_splat(builder, (Shape){.type = input->shape.type}, 0), window);
}

typedef struct {
    const Node *node;
    Product product;
    Grouped input, kernel;
    int64_t groups;
} Convolution;

// `role` is a position in the lists of dimension numbers: 0 for batch, 1 for feature, then spatial.
static void add_output_dimension(Convolution *convolution, int role, int64_t size) {
    const Integers *attributes = convolution->node->attributes;
    Grouped *input = &convolution->input, *kernel = &convolution->kernel;
    if (role != 1) {
        *place_of(input, attributes[CONVOLUTION_INPUT].values[role]) =
            add_dimension(&convolution->product, size, false);
        return;
    }
    input->factor.places[input->split] = kernel->factor.places[kernel->split] =
        add_dimension(&convolution->product, convolution->groups, false);
    *place_of(kernel, kernel->split) =
        add_dimension(&convolution->product, size / convolution->groups, false);
}

// The taps and the input feature, in the input's order.
static void add_window_dimensions(Convolution *convolution) {
    const Node *node = convolution->node;
    int rank = node->shape.rank;
    for (int at = 0; at < rank; at++) {
        int role = integers_find(node->attributes[CONVOLUTION_INPUT], at);
        if (!role)
            continue;
        int64_t dimension = node->attributes[CONVOLUTION_KERNEL].values[role];
        int64_t place = add_dimension(&convolution->product, node->operands[1]->shape.sizes[dimension], true);
        *place_of(&convolution->kernel, dimension) = place;
        place_of(&convolution->input, at)[role == 1 ? 0 : rank + 1] = place;
    }
}

// Fusion stores a padded input that is much reused, so it needs no copy of ours.
static bool pads_input(const Node *node) {
    for (int at = 0; at < node->attributes[WINDOW_SIZES].count; at++)
        if (node->attributes[WINDOW_PAD_LOW].values[at] > 0 ||
            node->attributes[WINDOW_PAD_HIGH].values[at] > 0)
            return true;
    return false;
}

static Node *lower_convolution(Builder *builder, const Node *node) {
    const Integers *attributes = node->attributes;
    ElementType type = sum_type(node);
    int64_t batch_groups = attribute_value(node, CONVOLUTION_BATCH_GROUPS);
    Convolution convolution = {.node = node,
                               .groups = batch_groups * attribute_value(node, CONVOLUTION_FEATURE_GROUPS),
                               .input.split = attributes[CONVOLUTION_INPUT].values[batch_groups > 1 ? 0 : 1],
                               .kernel.split = attributes[CONVOLUTION_KERNEL].values[0]};
    Grouped *input = &convolution.input, *kernel = &convolution.kernel;
    int rank = node->shape.rank;
    for (int at = 0; at < rank; at++) {
        if (at == rank - 1)
            add_window_dimensions(&convolution);
        add_output_dimension(&convolution, integers_find(attributes[CONVOLUTION_OUTPUT], at),
                             node->shape.sizes[at]);
    }
    // Tensor cores take the windows of a narrow input.
    Node *wide = packs(builder) ? build_convert(builder, node->operands[0], type) : node->operands[0];
    int64_t features = node->shape.sizes[attributes[CONVOLUTION_OUTPUT].values[1]] / convolution.groups;
    if (packs(builder) && wide != node->operands[0] && features >= FEWEST_PACKED_REUSES && !pads_input(node))
        wide = build_unary(builder, OP_COPY, wide);
    input->factor.value = window_input(
        builder, node, split_dimension(builder, wide, input->split, convolution.groups), input->split);
    input->factor.value = build_convert(builder, input->factor.value, type);
    wide = build_convert(builder, node->operands[1], type);
    kernel->factor.value = split_dimension(builder, wide, kernel->split, convolution.groups);
    // Lanes along the output features want those contiguous in the kernel too.
    bool has_features_last = attributes[CONVOLUTION_OUTPUT].values[1] == rank - 1;
    if (packs(builder) &&
        (wide != node->operands[1] || (has_features_last && kernel->split != contiguous_dimension(wide))))
        pack(builder, &kernel->factor);
    Node *sum = build_sum(builder, &convolution.product, &input->factor, &kernel->factor);
    return build_convert(builder, build_reshape(builder, sum, shape_sizes(node->shape)), node->shape.type);
}

static Node *lower(Builder *builder, const Node *node) {
    return node->opcode == OP_DOT           ? lower_dot(builder, node)
           : node->opcode == OP_CONVOLUTION ? lower_convolution(builder, node)
                                            : NULL;
}

bool lower_contractions(Module *module, const PassOptions *options, Error *error) {

    return set_entry(
        module,
        rewrite_graph(module, module->entry,
                      (Rewrite){.rule = lower, .state = (void *)options->target, .skip_scalar_graphs = true},
                      error));
}
