// The verifier's rules for ops that move elements. Once they pass, every index that an op forms after its
// own clamping lies inside its operand.
#include "base/integer.h"
#include "ir/inference.h"

#include <inttypes.h>

static bool expect_integers(Inference *inference, int operand) {
    Shape shape = operand_shape(inference, operand);
    return type_is_integer(shape.type) || reject(inference, "needs integer indices as operand %d, found %s",
                                                 operand, shape_text(shape).text);
}

// Each of the first `count` attributes has an entry for each dimension of the operand.
static bool expect_full_lists(Inference *inference, const char *name, int count) {
    for (int at = 0; at < count; at++)
        if (!expect_length(inference, name, inference->node->attributes[at],
                           operand_shape(inference, 0).rank))
            return false;
    return true;
}

static bool expect_window_fits(Inference *inference, Integers window) {
    Shape operand = operand_shape(inference, 0);
    if (!expect_length(inference, "the slice's sizes", window, operand.rank))
        return false;
    for (int at = 0; at < operand.rank; at++)
        if (window.values[at] < 0 || window.values[at] > operand.sizes[at])
            return reject(inference, "cannot fit a slice of size %" PRId64 " in dimension %d of %s",
                          window.values[at], at, shape_text(operand).text);
    return true;
}

bool infer_broadcast(Inference *inference) {
    Shape operand = operand_shape(inference, 0), result = inference->node->shape;
    Integers dimensions = inference->node->attributes[DIMENSIONS];
    if (!expect_full_lists(inference, "dimensions", 1) ||
        !claim_dimensions(inference, "dimensions", dimensions, result.rank, &(uint64_t){0}))
        return false;
    for (int at = 0; at < operand.rank; at++)
        if (operand.sizes[at] != 1 && operand.sizes[at] != result.sizes[dimensions.values[at]])
            return reject(inference, "cannot map dimension %d of %s to dimension %" PRId64 " of %s", at,
                          shape_text(operand).text, dimensions.values[at], shape_text(result).text);
    return add_sizes(inference, shape_sizes(result));
}

bool infer_reshape(Inference *inference) {
    Shape operand = operand_shape(inference, 0), result = inference->node->shape;
    if (shape_elements(operand) != shape_elements(result))
        return reject(inference, "from %s to %s changes the number of elements", shape_text(operand).text,
                      shape_text(result).text);
    return add_sizes(inference, shape_sizes(result));
}

bool infer_transpose(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    Integers permutation = inference->node->attributes[DIMENSIONS];
    if (!expect_full_lists(inference, "dimensions", 1) ||
        !claim_dimensions(inference, "dimensions", permutation, operand.rank, &(uint64_t){0}))
        return false;
    for (int at = 0; at < operand.rank; at++)
        append(&inference->sizes, operand.sizes[permutation.values[at]]);
    return true;
}

bool infer_reverse(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    return claim_dimensions(inference, "dimensions", inference->node->attributes[DIMENSIONS], operand.rank,
                            &(uint64_t){0}) &&
           add_sizes(inference, shape_sizes(operand));
}

bool infer_slice(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    const Integers *lists = inference->node->attributes;
    if (!expect_full_lists(inference, "slice", SLICE_ATTRIBUTES))
        return false;
    for (int at = 0; at < operand.rank; at++) {
        int64_t start = lists[SLICE_STARTS].values[at], limit = lists[SLICE_LIMITS].values[at];
        int64_t stride = lists[SLICE_STRIDES].values[at];
        if (start < 0 || start > limit || limit > operand.sizes[at] || stride < 1 || stride > LARGEST_EXTENT)
            return reject(inference,
                          "cannot take [%" PRId64 ":%" PRId64 ":%" PRId64 "] of dimension %d of %s", start,
                          limit, stride, at, shape_text(operand).text);
        append(&inference->sizes, ceiling_divide(limit - start, stride));
    }
    return true;
}

bool infer_pad(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    const Integers *lists = inference->node->attributes;
    if (!expect_full_lists(inference, "padding", PAD_ATTRIBUTES) ||
        !expect_operand(inference, 1, (Shape){.type = operand.type}))
        return false;
    for (int at = 0; at < operand.rank; at++) {
        int64_t low = lists[PAD_LOW].values[at], high = lists[PAD_HIGH].values[at];
        int64_t interior = lists[PAD_INTERIOR].values[at];
        if (interior < 0)
            return reject(inference, "has negative interior padding in dimension %d", at);
        WideInteger spread = operand.sizes[at] + (WideInteger)larger(operand.sizes[at] - 1, 0) * interior;
        if (spread > LARGEST_EXTENT || interior > LARGEST_EXTENT || smaller(low, high) < -LARGEST_EXTENT ||
            larger(low, high) > LARGEST_EXTENT)
            return reject(inference, "has padding in dimension %d that is too large", at);
        if (!add_size(inference, spread + low + high))
            return false;
    }
    return true;
}

bool infer_concatenate(Inference *inference) {
    const Node *node = inference->node;
    Shape first = operand_shape(inference, 0);
    if (!expect_dimension(inference, DIMENSIONS, first.rank) || !add_sizes(inference, shape_sizes(first)))
        return false;
    int64_t dimension = attribute_value(node, DIMENSIONS), total = 0;
    int64_t *size = &inference->sizes.values[dimension];
    for (int at = 0; at < node->operand_count; at++) {
        Shape operand = operand_shape(inference, at);
        if (operand.rank == first.rank)
            *size = operand.sizes[dimension];
        if (!expect_operand(inference, at, shape_of(first.type, integers_of(&inference->sizes))))
            return false;
        total += *size;
        if (total > LARGEST_EXTENT)
            return reject(inference, "gives a size that is too large");
    }
    *size = total;
    return true;
}

// The operands from `first` on are one integer scalar for each dimension.
static bool expect_starts(Inference *inference, int first) {
    int count = first + operand_shape(inference, 0).rank;
    if (inference->node->operand_count != count)
        return reject(inference, "of %s takes %d operands, found %d",
                      shape_text(operand_shape(inference, 0)).text, count, inference->node->operand_count);
    for (int at = first; at < count; at++)
        if (!expect_integers(inference, at) ||
            !expect_operand(inference, at, (Shape){.type = operand_shape(inference, at).type}))
            return false;
    return true;
}

bool infer_dynamic_slice(Inference *inference) {
    Integers window = shape_sizes(inference->node->shape);
    return expect_starts(inference, 1) && expect_window_fits(inference, window) &&
           add_sizes(inference, window);
}

bool infer_dynamic_update_slice(Inference *inference) {
    if (!expect_starts(inference, 2))
        return false;
    Shape update = operand_shape(inference, 1);
    return expect_operand(inference, 1, shape_with_type(update, inference->type)) &&
           expect_window_fits(inference, shape_sizes(update)) &&
           add_sizes(inference, shape_sizes(operand_shape(inference, 0)));
}

// ---- Gather and scatter

// How the array of slices, a gather's result or a scatter's updates, relates to the other operands.
typedef struct {
    int rank;
    uint64_t window;  // Its dimensions that run along a slice.
    uint64_t dropped; // The operand's dimensions that it lacks.
    IntegerBuffer batch_sizes;
} Slices;

static bool expect_batch_dimensions(Inference *inference, Shape indices, int64_t vector) {
    const Integers *lists = inference->node->attributes;
    Integers in_operand = lists[SLICES_OPERAND_BATCH], in_indices = lists[SLICES_INDICES_BATCH];
    uint64_t used = vector < indices.rank ? (uint64_t)1 << vector : 0;
    const char *name = "the indices' batching dimensions";
    if (!expect_length(inference, name, in_indices, in_operand.count) ||
        !claim_dimensions(inference, name, in_indices, indices.rank, &used))
        return false;
    for (int at = 0; at < in_operand.count; at++)
        if (operand_shape(inference, 0).sizes[in_operand.values[at]] != indices.sizes[in_indices.values[at]])
            return reject(inference, "pairs batching dimensions of different sizes");
    return true;
}

static bool is_ascending(Integers list) {
    for (int at = 1; at < list.count; at++)
        if (list.values[at - 1] > list.values[at])
            return false;
    return true;
}

static bool describe_slices(Inference *inference, int indices_operand, Slices *slices) {
    const Integers *lists = inference->node->attributes;
    Shape operand = operand_shape(inference, 0), indices = operand_shape(inference, indices_operand);
    if (!expect_integers(inference, indices_operand) ||
        !expect_length(inference, "index_vector_dim", lists[SLICES_INDEX_VECTOR], 1))
        return false;
    int64_t vector = attribute_value(inference->node, SLICES_INDEX_VECTOR);
    if (vector < 0 || vector > indices.rank)
        return reject(inference, "has an index_vector_dim that is out of range for %s",
                      shape_text(indices).text);
    int64_t vector_size = vector < indices.rank ? indices.sizes[vector] : 1;
    if (lists[SLICES_START_MAP].count != vector_size)
        return reject(inference, "has index vectors of size %" PRId64 ", but maps them to %d dimensions",
                      vector_size, lists[SLICES_START_MAP].count);
    if (!claim_dimensions(inference, "the operand's batching dimensions", lists[SLICES_OPERAND_BATCH],
                          operand.rank, &slices->dropped) ||
        !claim_dimensions(inference, "the map of start indices", lists[SLICES_START_MAP], operand.rank,
                          &(uint64_t){slices->dropped}) ||
        !claim_dimensions(inference, "the collapsed dimensions", lists[SLICES_COLLAPSED], operand.rank,
                          &slices->dropped) ||
        !expect_batch_dimensions(inference, indices, vector))
        return false;

    for (int at = 0; at < indices.rank; at++)
        if (at != vector)
            append(&slices->batch_sizes, indices.sizes[at]);
    Integers window = lists[SLICES_WINDOW_DIMENSIONS];
    const char *name = "the window's dimensions";
    slices->rank = slices->batch_sizes.count + window.count;
    if (!expect_length(inference, name, window, operand.rank - __builtin_popcountll(slices->dropped)) ||
        !claim_dimensions(inference, name, window, slices->rank, &slices->window))
        return false;
    if (!is_ascending(window) || !is_ascending(lists[SLICES_COLLAPSED]) ||
        !is_ascending(lists[SLICES_OPERAND_BATCH]))
        return reject(inference,
                      "needs its window, collapsed and operand batching dimensions each in ascending order");
    return slices->rank <= MAX_RANK || reject(inference, "gives a rank over the limit of %d", MAX_RANK);
}

// The sizes of the array of slices, given a slice's size in each dimension of the operand.
static IntegerBuffer sizes_of_slices(const Slices *slices, const int64_t *slice_sizes) {
    IntegerBuffer sizes = {0};
    for (int at = 0, batch = 0, dimension = 0; at < slices->rank; at++) {
        if (!(slices->window >> at & 1)) {
            append(&sizes, slices->batch_sizes.values[batch++]);
            continue;
        }
        while (slices->dropped >> dimension & 1)
            dimension++;
        append(&sizes, slice_sizes[dimension++]);
    }
    return sizes;
}

bool infer_gather(Inference *inference) {
    Integers slice_sizes = inference->node->attributes[GATHER_SLICE_SIZES];
    Slices slices = {0};
    if (!describe_slices(inference, 1, &slices) || !expect_window_fits(inference, slice_sizes))
        return false;
    inference->sizes = sizes_of_slices(&slices, slice_sizes.values);
    bool is_empty = integers_find(integers_of(&inference->sizes), 0) >= 0;
    for (int at = 0; at < slice_sizes.count; at++)
        if (slices.dropped >> at & 1 && slice_sizes.values[at] != 1 && (slice_sizes.values[at] || !is_empty))
            return reject(inference, "needs a slice size of 1 in dimension %d, which it drops", at);
    return true;
}

static bool has_valid_runs(const Node *node, int rank) {
    IntegerBuffer others = {0};
    for (int at = 0, in_indices = 0; at < rank; at++) {
        if (integers_find(node->attributes[SLICES_WINDOW_DIMENSIONS], at) >= 0)
            continue;
        in_indices += in_indices == attribute_value(node, SLICES_INDEX_VECTOR);
        if (integers_find(node->attributes[SLICES_INDICES_BATCH], in_indices++) < 0)
            append(&others, at);
    }
    return others.count == 1 && integers_equal(integers_of(&others), node->attributes[SCATTER_RUN_DIMENSION]);
}

bool infer_scatter(Inference *inference) {
    const Node *node = inference->node;
    int count = node->operand_count / 2;
    Slices slices = {0};
    if (!count || node->operand_count % 2 == 0)
        return reject(inference, "takes arrays, indices, and as many updates as arrays");
    if (!expect_reducer(inference, 0, count) || !describe_slices(inference, count, &slices))
        return false;
    Shape operand = operand_shape(inference, 0), updates = operand_shape(inference, count + 1);
    if (updates.rank != slices.rank)
        return reject(inference, "needs updates of rank %d, found %s", slices.rank, shape_text(updates).text);
    if (node_updates_in_runs(node) && !has_valid_runs(node, updates.rank))
        return reject(inference,
                      "needs run_dims to be the updates' only dimension besides windows and batches");
    IntegerBuffer slice_sizes = {0};
    const int64_t *window = node->attributes[SLICES_WINDOW_DIMENSIONS].values;
    for (int at = 0; at < operand.rank; at++) // A dropped dimension may be empty: no update then lands.
        append(&slice_sizes, slices.dropped >> at & 1 ? 0 : updates.sizes[*window++]);
    if (!expect_window_fits(inference, integers_of(&slice_sizes)))
        return false;
    IntegerBuffer sizes = sizes_of_slices(&slices, slice_sizes.values);
    for (int at = 0; at < count; at++)
        if (!expect_operand(inference, count + 1 + at,
                            shape_of(operand_shape(inference, at).type, integers_of(&sizes))))
            return false;
    return add_sizes(inference, shape_sizes(operand));
}

bool infer_slide(Inference *inference) {
    Shape operand = operand_shape(inference, 0), result = inference->node->shape;
    const Integers *lists = inference->node->attributes;
    if (!expect_full_lists(inference, "strides and dilations", SLIDE_ATTRIBUTES))
        return false;
    if (result.rank != 2 * operand.rank)
        return reject(inference, "needs a result of rank %d", 2 * operand.rank);
    for (int at = 0; at < operand.rank; at++) {
        int64_t stride = lists[SLIDE_STRIDES].values[at], dilation = lists[SLIDE_DILATIONS].values[at];
        if (smaller(stride, dilation) < 1 || larger(stride, dilation) > LARGEST_EXTENT)
            return reject(inference, "has a stride or dilation that is out of range in dimension %d", at);
        WideInteger last = (WideInteger)(result.sizes[at] - 1) * stride +
                           (WideInteger)(result.sizes[operand.rank + at] - 1) * dilation;
        if (shape_elements(result) && last >= operand.sizes[at])
            return reject(inference, "reads past the end of dimension %d of %s", at,
                          shape_text(operand).text);
    }
    return add_sizes(inference, shape_sizes(result));
}
