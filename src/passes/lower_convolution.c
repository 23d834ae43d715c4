// A convolution as a sum of products, with its input seen through sliding windows.
#include "base/integer.h"
#include "passes/contraction.h"
#include "passes/window.h"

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

Node *lower_convolution(Builder *builder, const Node *node) {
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
