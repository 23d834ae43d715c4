// Rules for the ops that cut arrays and put them together: slice, pad, concatenate and slide.
//
// A slice moves toward the array that its elements come from, and vanishes if it takes all of it.
#include "passes/simplify.h"

#include "base/integer.h"

// Keeps a chain of concatenates from growing quadratically as it is flattened.
enum { MAX_FLATTENED_OPERANDS = 32 };

Box whole_box(Shape shape) {
    return (Box){repeated(0, shape.rank), buffer_of(shape_sizes(shape)), repeated(1, shape.rank)};
}

static Box box_of_slice(const Node *slice) {
    return (Box){buffer_of(slice->attributes[SLICE_STARTS]), buffer_of(shape_sizes(slice->shape)),
                 buffer_of(slice->attributes[SLICE_STRIDES])};
}

// One past the last index that the box takes.
static int64_t box_limit(const Box *box, int dimension) {
    return box->starts.values[dimension] +
           (box->sizes.values[dimension] - 1) * box->strides.values[dimension] + 1;
}

Node *build_box(Builder *builder, Node *operand, const Box *box) {
    IntegerBuffer limits = {0}, strides = {0};
    for (int at = 0; at < box->sizes.count; at++) {
        append(&limits, box_limit(box, at));
        append(&strides, box->sizes.values[at] == 1 ? 1 : box->strides.values[at]);
    }
    return build_slice(builder, operand, integers_of(&box->starts), integers_of(&limits),
                       integers_of(&strides));
}

// The same elements, counted within a part of the array. False unless they all lie in the part.
static bool move_into_part(Box *box, const Box *part) {
    for (int at = 0; at < box->sizes.count; at++) {
        box->starts.values[at] -= part->starts.values[at];
        if (box->starts.values[at] < 0 || box_limit(box, at) > part->sizes.values[at])
            return false;
    }
    return true;
}

static bool boxes_are_apart(const Box *first, const Box *second) {
    for (int at = 0; at < first->sizes.count; at++)
        if (box_limit(first, at) <= second->starts.values[at] ||
            box_limit(second, at) <= first->starts.values[at])
            return true;
    return false;
}

static Node *slice_slice(Builder *builder, const Node *inner, Box *box) {
    for (int at = 0; at < box->sizes.count; at++) {
        int64_t stride = inner->attributes[SLICE_STRIDES].values[at];
        box->starts.values[at] = inner->attributes[SLICE_STARTS].values[at] + box->starts.values[at] * stride;
        box->strides.values[at] *= stride;
    }
    return build_box(builder, inner->operands[0], box);
}

static Node *slice_arrangement(Builder *builder, const Node *inner, const Box *box) {
    Arrangement found = find_arrangement(inner);
    if (found.source == inner)
        return NULL;
    Box moved = whole_box(found.source->shape);
    for (int at = 0; at < found.targets.count; at++) {
        int64_t target = found.targets.values[at];
        if (target >= 0) {
            moved.starts.values[at] = box->starts.values[target];
            moved.sizes.values[at] = box->sizes.values[target];
            moved.strides.values[at] = box->strides.values[target];
        }
    }
    return build_arranged(builder, build_box(builder, found.source, &moved), &found.targets,
                          integers_of(&box->sizes));
}

static Node *slice_reverse(Builder *builder, const Node *inner, Box *box) {
    Integers dimensions = inner->attributes[DIMENSIONS];
    for (int at = 0; at < dimensions.count; at++) {
        int dimension = (int)dimensions.values[at];
        box->starts.values[dimension] = inner->shape.sizes[dimension] - box_limit(box, dimension);
    }
    return build_reverse(builder, build_box(builder, inner->operands[0], box), dimensions);
}

static Node *slice_iota(Builder *builder, const Node *inner, const Box *box) {
    int dimension = (int)attribute_value(inner, DIMENSIONS);
    int64_t start = box->starts.values[dimension], stride = box->strides.values[dimension];
    Shape shape = shape_of(inner->shape.type, integers_of(&box->sizes));
    if ((start || stride > 1) && !type_is_integer(shape.type))
        return NULL;
    Node *counts = build_iota(builder, shape, dimension);
    if (stride > 1)
        counts =
            build_binary(builder, OP_MULTIPLY, counts, build_splat_bits(builder, shape, (uint64_t)stride));
    return start ? build_binary(builder, OP_ADD, counts, build_splat_bits(builder, shape, (uint64_t)start))
                 : counts;
}

static bool is_all(Integers list, int64_t value) {
    for (int at = 0; at < list.count; at++)
        if (list.values[at] != value)
            return false;
    return true;
}

// A slice that takes both padding and data stays, so that the slices of a stencil share one pad.
static Node *slice_pad(Builder *builder, const Node *inner, Box *box) {
    if (!is_all(inner->attributes[PAD_INTERIOR], 0))
        return NULL;
    Box data = whole_box(inner->operands[0]->shape);
    data.starts = buffer_of(inner->attributes[PAD_LOW]);
    if (boxes_are_apart(box, &data))
        return build_filled(builder, inner->operands[1], integers_of(&box->sizes));
    return move_into_part(box, &data) ? build_box(builder, inner->operands[0], box) : NULL;
}

static Node *slice_update(Builder *builder, const Node *inner, Box *box) {
    Box updated;
    if (!find_constant_box(inner, &updated))
        return NULL;
    if (boxes_are_apart(box, &updated))
        return build_box(builder, inner->operands[0], box);
    return move_into_part(box, &updated) ? build_box(builder, inner->operands[1], box) : NULL;
}

// Where each operand starts, and last where they end. Remembered, as each operand may get its own slice.
static const int64_t *concatenate_offsets(Builder *builder, const Node *node) {
    PairMap *known = &((Simplifier *)builder->state)->offsets;
    int64_t *offsets = pair_map_get(known, node, NULL);
    if (!offsets) {
        offsets = NEW_ARRAY(builder->arena, int64_t, node->operand_count + 1);
        for (int at = 0; at < node->operand_count; at++)
            offsets[at + 1] =
                offsets[at] + node->operands[at]->shape.sizes[attribute_value(node, DIMENSIONS)];
        pair_map_set(builder->arena, known, node, NULL, offsets);
    }
    return offsets;
}

static int operand_holding(const int64_t *offsets, int count, int64_t index) {
    int low = 0;
    for (int high = count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        *(offsets[middle] <= index ? &low : &high) = middle;
    }
    return low;
}

static Node *slice_concatenate(Builder *builder, const Node *inner, Box *box) {
    int dimension = (int)attribute_value(inner, DIMENSIONS);
    const int64_t *offsets = concatenate_offsets(builder, inner);
    int64_t start = box->starts.values[dimension], limit = box_limit(box, dimension);
    int first = operand_holding(offsets, inner->operand_count, start);
    int count = operand_holding(offsets, inner->operand_count, limit - 1) + 1 - first;
    if (count == 1) {
        box->starts.values[dimension] -= offsets[first];
        return build_box(builder, inner->operands[first], box);
    }
    // Worth it only where some operand drops out.
    if (count == inner->operand_count || count > MAX_FLATTENED_OPERANDS || box->strides.values[dimension] > 1)
        return NULL;
    Node *pieces[MAX_FLATTENED_OPERANDS];
    for (int at = first; at < first + count; at++) {
        box->starts.values[dimension] = larger(start, offsets[at]) - offsets[at];
        box->sizes.values[dimension] = smaller(limit, offsets[at + 1]) - larger(start, offsets[at]);
        pieces[at - first] = build_box(builder, inner->operands[at], box);
    }
    return build_concatenate(builder, count, pieces, dimension);
}

// One tap of every window is a strided slice.
static Node *build_single_tap(Builder *builder, const Node *slide, const Box *box) {
    int rank = slide->operands[0]->shape.rank;
    Box taken = whole_box(slide->operands[0]->shape);
    for (int at = 0; at < rank; at++) {
        int64_t stride = slide->attributes[SLIDE_STRIDES].values[at];
        if (box->sizes.values[rank + at] != 1)
            return NULL;
        taken.starts.values[at] =
            box->starts.values[at] * stride +
            box->starts.values[rank + at] * slide->attributes[SLIDE_DILATIONS].values[at];
        taken.sizes.values[at] = box->sizes.values[at];
        taken.strides.values[at] = box->sizes.values[at] == 1 ? 1 : box->strides.values[at] * stride;
    }
    return build_reshape(builder, build_box(builder, slide->operands[0], &taken), integers_of(&box->sizes));
}

static Node *slide_to_slice(Builder *builder, const Node *node) {
    Box box = whole_box(node->shape);
    return build_single_tap(builder, node, &box);
}

// The first columns of sorted rows need only those of the order, which may then be a partial sort.
static Node *slice_sorted(Builder *builder, const Node *inner, Box *box) {
    Node *order = inner->operands[inner->operand_count - 1];
    if (inner->opcode == OP_CONVERT)
        return build_convert(builder, build_box(builder, order, box), inner->shape.type);
    if (inner->shape.rank != 2 || box->sizes.values[0] != inner->shape.sizes[0] ||
        attribute_value(inner, SLICES_INDEX_VECTOR) != 2 ||
        integers_find(inner->attributes[SLICES_INDICES_BATCH], 1) >= 0)
        return NULL;
    Node narrower = *inner;
    narrower.shape = shape_of(inner->shape.type, integers_of(&box->sizes));
    narrower.operands = (Node *[]){inner->operands[0], build_box(builder, order, box)};
    return build_node(builder, &narrower);
}

// Gives equal slices equal attributes.
static Node *tighten_slice(Builder *builder, const Node *node) {
    Box box = box_of_slice(node);
    bool is_loose = shapes_equal(node->shape, node->operands[0]->shape);
    for (int at = 0; at < node->shape.rank; at++)
        is_loose |= node->attributes[SLICE_LIMITS].values[at] != box_limit(&box, at) ||
                    (box.sizes.values[at] == 1 && box.strides.values[at] != 1);
    return is_loose ? build_box(builder, node->operands[0], &box) : NULL;
}

static Node *slice_nearer_source(Builder *builder, const Node *node) {
    const Node *inner = node->operands[0];
    Box box = box_of_slice(node);
    switch (inner->opcode) {
    case OP_SLICE:
        return slice_slice(builder, inner, &box);
    case OP_REVERSE:
        return slice_reverse(builder, inner, &box);
    case OP_IOTA:
        return slice_iota(builder, inner, &box);
    case OP_PAD:
        return slice_pad(builder, inner, &box);
    case OP_DYNAMIC_UPDATE_SLICE:
        return slice_update(builder, inner, &box);
    case OP_CONCATENATE:
        return slice_concatenate(builder, inner, &box);
    case OP_CONVERT:
    case OP_GATHER:
        return inner->operands[inner->operand_count - 1]->opcode == OP_ARGSORT
                   ? slice_sorted(builder, inner, &box)
                   : NULL;
    case OP_SLIDE:
        return build_single_tap(builder, inner, &box);
    default:
        return slice_arrangement(builder, inner, &box);
    }
}

static Node *pad_filled(Builder *builder, const Node *node) {
    Node *value = node->operands[1];
    return filled_with(node->operands[0]) == value ? build_filled(builder, value, shape_sizes(node->shape))
                                                   : NULL;
}

// Negative padding is a slice, and a pad that adds nothing is its operand.
static Node *pad_to_slice(Builder *builder, const Node *node) {
    Box kept = whole_box(node->operands[0]->shape);
    IntegerBuffer low = {0}, high = {0};
    bool cuts = false;
    if (!is_all(node->attributes[PAD_INTERIOR], 0))
        return NULL;
    for (int at = 0; at < node->shape.rank; at++) {
        int64_t before = node->attributes[PAD_LOW].values[at], after = node->attributes[PAD_HIGH].values[at];
        cuts |= before < 0 || after < 0;
        kept.starts.values[at] = larger(-before, 0);
        kept.sizes.values[at] += smaller(before, 0) + smaller(after, 0);
        append(&low, larger(before, 0));
        append(&high, larger(after, 0));
        if (kept.sizes.values[at] <= 0)
            return build_filled(builder, node->operands[1], shape_sizes(node->shape));
    }
    if (!cuts && !shapes_equal(node->shape, node->operands[0]->shape))
        return NULL;
    return build_pad(builder, build_box(builder, node->operands[0], &kept), node->operands[1],
                     integers_of(&low), integers_of(&high), node->attributes[PAD_INTERIOR]);
}

static Node *merge_pads(Builder *builder, const Node *node) {
    const Node *inner = node->operands[0];
    if (inner->opcode != OP_PAD || inner->operands[1] != node->operands[1] ||
        !is_all(node->attributes[PAD_INTERIOR], 0))
        return NULL;
    IntegerBuffer edges[2] = {0};
    for (int edge = PAD_LOW; edge <= PAD_HIGH; edge++)
        for (int at = 0; at < node->shape.rank; at++) {
            if (inner->attributes[edge].values[at] < 0) // What it cut off must not come back.
                return NULL;
            append(&edges[edge], inner->attributes[edge].values[at] + node->attributes[edge].values[at]);
        }
    return build_pad(builder, inner->operands[0], inner->operands[1], integers_of(&edges[PAD_LOW]),
                     integers_of(&edges[PAD_HIGH]), inner->attributes[PAD_INTERIOR]);
}

static Node *flatten_concatenates(Builder *builder, const Node *node) {
    int dimension = (int)attribute_value(node, DIMENSIONS), count = 0;
    Node *flat[MAX_FLATTENED_OPERANDS];
    for (int at = 0; at < node->operand_count; at++) {
        const Node *operand = node->operands[at];
        bool is_nested =
            operand->opcode == OP_CONCATENATE && attribute_value(operand, DIMENSIONS) == dimension;
        for (int piece = 0; piece < (is_nested ? operand->operand_count : 1); piece++) {
            if (count == MAX_FLATTENED_OPERANDS)
                return NULL;
            flat[count++] = is_nested ? operand->operands[piece] : node->operands[at];
        }
    }
    return count == 1 || count > node->operand_count ? build_concatenate(builder, count, flat, dimension)
                                                     : NULL;
}

// The concatenation of two values as one fill or one slice, or NULL.
static Node *join_neighbours(Builder *builder, const Node *left, const Node *right, int dimension) {
    if (filled_with(left) && filled_with(left) == filled_with(right)) {
        IntegerBuffer sizes = buffer_of(shape_sizes(left->shape));
        sizes.values[dimension] += right->shape.sizes[dimension];
        return build_filled(builder, filled_with(left), integers_of(&sizes));
    }
    if (left->opcode != OP_SLICE || right->opcode != OP_SLICE || left->operands[0] != right->operands[0])
        return NULL;
    Box box = box_of_slice(left), next = box_of_slice(right);
    next.starts.values[dimension] -= box.sizes.values[dimension] * box.strides.values[dimension];
    if (!integers_equal(integers_of(&box.starts), integers_of(&next.starts)) ||
        !integers_equal(integers_of(&box.strides), integers_of(&next.strides)))
        return NULL;
    box.sizes.values[dimension] += next.sizes.values[dimension];
    return build_box(builder, left->operands[0], &box);
}

static Node *join_concatenated(Builder *builder, const Node *node) {
    int dimension = (int)attribute_value(node, DIMENSIONS), count = 0;
    Node **pieces = NEW_ARRAY(builder->arena, Node *, node->operand_count);
    for (int at = 0; at < node->operand_count; at++) {
        Node *joined =
            count ? join_neighbours(builder, pieces[count - 1], node->operands[at], dimension) : NULL;
        count += !joined;
        pieces[count - 1] = joined ? joined : node->operands[at];
    }
    return count < node->operand_count ? build_concatenate(builder, count, pieces, dimension) : NULL;
}

const RuleTable slice_rules = {
    [OP_SLICE] = {tighten_slice, slice_nearer_source},
    [OP_SLIDE] = {slide_to_slice},
    [OP_PAD] = {pad_filled, pad_to_slice, merge_pads},
    [OP_CONCATENATE] = {flatten_concatenates, join_concatenated},
};
