// The verifier's rules for windows and contractions. Passes turn these ops into padded operands and arrays
// of all their terms, so the sizes of those must fit in 62 bits as well.
#include "base/integer.h"
#include "ir/inference.h"

#include <inttypes.h>

// HLO labels each spatial dimension with one digit.
enum { MAX_SPATIAL_DIMENSIONS = 10, WIDEST_ELEMENT_BYTES = 16 };

static bool expect_product_fits(Inference *inference, Integers first, Integers second) {
    WideInteger bytes = WIDEST_ELEMENT_BYTES;
    for (int at = 0; at < first.count + second.count; at++) {
        bytes *= larger(at < first.count ? first.values[at] : second.values[at - first.count], 1);
        if (bytes > LARGEST_EXTENT)
            return reject(inference, "is too large: its terms in bytes must fit in 62 bits");
    }
    return true;
}

// Works out the padded size of each of these dimensions, and how many windows fit along it.
static bool place_windows(Inference *inference, Integers sizes, IntegerBuffer *padded,
                          IntegerBuffer *places) {
    const Integers *lists = inference->node->attributes;
    for (int list = 0; list < WINDOW_ATTRIBUTES; list++)
        if (!expect_length(inference, "window", lists[list], sizes.count))
            return false;
    for (int at = 0; at < sizes.count; at++) {
        int64_t window[WINDOW_ATTRIBUTES];
        for (int list = 0; list < WINDOW_ATTRIBUTES; list++) {
            bool is_padding = list == WINDOW_PAD_LOW || list == WINDOW_PAD_HIGH;
            bool is_flag = list == WINDOW_REVERSALS;
            window[list] = lists[list].values[at];
            if (window[list] < (is_padding ? -LARGEST_EXTENT : !is_flag) ||
                window[list] > (is_flag ? 1 : LARGEST_EXTENT))
                return reject(inference, "has %" PRId64 " in dimension %d of its window, out of range",
                              window[list], at);
        }
        int64_t size = sizes.values[at];
        WideInteger spread = size ? (WideInteger)(size - 1) * window[WINDOW_BASE_DILATIONS] + 1 : 0;
        WideInteger extent = spread + window[WINDOW_PAD_LOW] + window[WINDOW_PAD_HIGH];
        WideInteger reach = (WideInteger)(window[WINDOW_SIZES] - 1) * window[WINDOW_DILATIONS] + 1;
        if (spread > LARGEST_EXTENT || extent > LARGEST_EXTENT || reach > LARGEST_EXTENT)
            return reject(inference, "has a window that is too large in dimension %d", at);
        append(padded, larger((int64_t)extent, 0));
        append(places, extent < reach ? 0 : (int64_t)(extent - reach) / window[WINDOW_STRIDES] + 1);
    }
    return true;
}

static bool place_windows_on_operand(Inference *inference, IntegerBuffer *places) {
    IntegerBuffer padded = {0};
    return place_windows(inference, shape_sizes(operand_shape(inference, 0)), &padded, places) &&
           expect_product_fits(inference, integers_of(&padded), (Integers){0}) &&
           expect_product_fits(inference, integers_of(places), inference->node->attributes[WINDOW_SIZES]);
}

bool infer_reduce_window(Inference *inference) {
    return expect_reduction(inference) && place_windows_on_operand(inference, &inference->sizes);
}

bool infer_select_and_scatter(Inference *inference) {
    IntegerBuffer places = {0};
    return place_windows_on_operand(inference, &places) &&
           expect_operand(inference, 1, shape_of(inference->type, integers_of(&places))) &&
           expect_operand(inference, 2, (Shape){.type = inference->type}) &&
           expect_comparator(inference, 0, 1) && expect_reducer(inference, 1, 1) &&
           add_sizes(inference, shape_sizes(operand_shape(inference, 0)));
}

// A contraction names its own result type, and its operands' types may differ.
static bool take_result_type(Inference *inference) {
    inference->type = inference->node->shape.type;
    for (int at = 0; at < 2; at++)
        if (type_is_complex(operand_shape(inference, at).type) && !type_is_complex(inference->type))
            return reject(inference, "of complex numbers cannot give %s", type_info[inference->type].name);
    return true;
}

// Checks two lists of a dot's dimensions against each other, and collects their sizes.
static bool pair_dimensions(Inference *inference, const char *name, const Integers lists[2], uint64_t used[2],
                            IntegerBuffer *sizes) {
    Shape left = operand_shape(inference, 0), right = operand_shape(inference, 1);
    if (!expect_length(inference, name, lists[1], lists[0].count) ||
        !claim_dimensions(inference, name, lists[0], left.rank, &used[0]) ||
        !claim_dimensions(inference, name, lists[1], right.rank, &used[1]))
        return false;
    for (int at = 0; at < lists[0].count; at++) {
        int64_t in_left = lists[0].values[at], in_right = lists[1].values[at];
        if (left.sizes[in_left] != right.sizes[in_right])
            return reject(inference,
                          "cannot pair dimension %" PRId64 " of %s with dimension %" PRId64 " of %s", in_left,
                          shape_text(left).text, in_right, shape_text(right).text);
        append(sizes, left.sizes[in_left]);
    }
    return true;
}

bool infer_dot(Inference *inference) {
    const Integers *lists = inference->node->attributes;
    uint64_t used[2] = {0};
    IntegerBuffer contracted = {0};
    return take_result_type(inference) &&
           pair_dimensions(inference, "the batch dimensions", &lists[DOT_LEFT_BATCH], used,
                           &inference->sizes) &&
           pair_dimensions(inference, "the contracting dimensions", &lists[DOT_LEFT_CONTRACTING], used,
                           &contracted) &&
           add_other_sizes(inference, operand_shape(inference, 0), used[0]) &&
           add_other_sizes(inference, operand_shape(inference, 1), used[1]) &&
           expect_product_fits(inference, integers_of(&inference->sizes), integers_of(&contracted));
}

// An operand's sizes in the order of its labels: two named dimensions, then the spatial ones.
static IntegerBuffer labelled_sizes(const Inference *inference, int operand, int labels) {
    IntegerBuffer sizes = {0};
    Integers order = inference->node->attributes[labels];
    for (int at = 0; at < order.count; at++)
        append(&sizes, operand_shape(inference, operand).sizes[order.values[at]]);
    return sizes;
}

static bool expect_labels(Inference *inference) {
    const Integers *lists = inference->node->attributes;
    int rank = operand_shape(inference, 0).rank;
    if (rank < 2 || rank > 2 + MAX_SPATIAL_DIMENSIONS || operand_shape(inference, 1).rank != rank)
        return reject(inference, "needs operands of one rank, from 2 to %d", 2 + MAX_SPATIAL_DIMENSIONS);
    for (int list = CONVOLUTION_INPUT; list <= CONVOLUTION_OUTPUT; list++)
        if (!expect_length(inference, "dim_labels", lists[list], rank) ||
            !claim_dimensions(inference, "dim_labels", lists[list], rank, &(uint64_t){0}))
            return false;
    return expect_length(inference, "feature_group_count", lists[CONVOLUTION_FEATURE_GROUPS], 1) &&
           expect_length(inference, "batch_group_count", lists[CONVOLUTION_BATCH_GROUPS], 1);
}

bool infer_convolution(Inference *inference) {
    const Node *node = inference->node;
    if (!take_result_type(inference) || !expect_labels(inference))
        return false;
    IntegerBuffer input = labelled_sizes(inference, 0, CONVOLUTION_INPUT);
    IntegerBuffer kernel = labelled_sizes(inference, 1, CONVOLUTION_KERNEL);
    int64_t batch = input.values[0], features = input.values[1], outputs = kernel.values[0];
    int64_t feature_groups = attribute_value(node, CONVOLUTION_FEATURE_GROUPS);
    int64_t batch_groups = attribute_value(node, CONVOLUTION_BATCH_GROUPS);
    if (smaller(feature_groups, batch_groups) != 1)
        return reject(inference, "needs positive group counts, at most one of them over 1");
    if ((WideInteger)kernel.values[1] * feature_groups != features)
        return reject(inference, "has %" PRId64 " input features, but %" PRId64 " groups that take %" PRId64,
                      features, feature_groups, kernel.values[1]);
    if (outputs % feature_groups || outputs % batch_groups || batch % batch_groups)
        return reject(inference, "has a group count that does not divide its output features or its batch");

    int spatial = input.count - 2;
    IntegerBuffer padded = {2, {batch, features}}, result = {2, {batch / batch_groups, outputs}};
    if (!place_windows(inference, (Integers){spatial, input.values + 2}, &padded, &result))
        return false;
    if (!integers_equal(node->attributes[WINDOW_SIZES], (Integers){spatial, kernel.values + 2}))
        return reject(inference, "has a window whose size differs from that of its kernel, %s",
                      shape_text(operand_shape(inference, 1)).text);
    inference->sizes.count = result.count;
    for (int at = 0; at < result.count; at++)
        inference->sizes.values[node->attributes[CONVOLUTION_OUTPUT].values[at]] = result.values[at];
    return expect_product_fits(inference, integers_of(&padded), (Integers){0}) &&
           expect_product_fits(inference, integers_of(&result), (Integers){spatial + 1, kernel.values + 1});
}
