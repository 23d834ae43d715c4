// Moves transposes from before an op to after it, by renumbering the op's dimensions.
#include "passes/layout.h"

IntegerBuffer order_of(Laid value) {
    return value.order.count ? buffer_of(value.order) : consecutive(0, value.node->shape.rank);
}

IntegerBuffer places_in(Integers order, Integers dimensions) {
    IntegerBuffer places = {0};
    for (int at = 0; at < dimensions.count; at++)
        append(&places, integers_find(order, dimensions.values[at]));
    return places;
}

IntegerBuffer picked_from(Integers list, Integers positions) {
    IntegerBuffer picked = {0};
    for (int at = 0; at < positions.count; at++)
        append(&picked, list.values[positions.values[at]]);
    return picked;
}

// Whether the dimensions whose entry in `sizes` is not 1 come in ascending order.
static bool ascends(Integers order, const int64_t *sizes) {
    int64_t last = -1;
    for (int at = 0; at < order.count; at++) {
        if (sizes[at] != 1 && order.values[at] < last)
            return false;
        last = sizes[at] == 1 ? last : order.values[at];
    }
    return true;
}

Node *in_order(Builder *builder, Laid value, Integers order) {
    IntegerBuffer own = order_of(value), plain = consecutive(0, own.count);
    IntegerBuffer places = places_in(integers_of(&own), order.count ? order : integers_of(&plain));
    Node *moved = build_transpose(builder, value.node, integers_of(&places));
    // Simplifying takes a stored copy out of the loop.
    bool is_stored =
        value.is_invariant && !value.is_repeated && !ascends(integers_of(&places), moved->shape.sizes);
    return is_stored ? build_unary(builder, OP_COPY, moved) : moved;
}

Node in_program_order(Builder *builder, const Node *node, const Laid *operands) {
    Node prototype = *node, **plain = NEW_ARRAY(builder->arena, Node *, node->operand_count);
    for (int at = 0; at < node->operand_count; at++)
        plain[at] = in_order(builder, operands[at], (Integers){0});
    prototype.operands = plain;
    return prototype;
}

bool is_repeated(const Node *node, const Laid *operands) {
    if (node->opcode == OP_BROADCAST)
        return shape_elements(node->shape) > shape_elements(node->operands[0]->shape) ||
               operands[0].is_repeated;
    if (!node->operand_count)
        return node->opcode != OP_PARAMETER && !(node->opcode == OP_CONSTANT && node->shape.rank);
    bool repeats = node_is_elementwise(node) || node->opcode == OP_RESHAPE;
    for (int at = 0; at < node->operand_count; at++)
        repeats &= operands[at].is_repeated;
    return repeats;
}

Laid lay(Builder *builder, Node *node, Integers order) {
    Laid value = {.node = node, .order = integers_copy(builder->arena, order)};
    if (node->results || !ascends(order, node->shape.sizes))
        return value;
    return (Laid){.node = in_order(builder, value, (Integers){0})};
}

// Completes an order with the dimensions that it lacks, each right after the one before it in the program.
static IntegerBuffer completed(const IntegerBuffer *partial, int rank) {
    IntegerBuffer order = {0};
    for (int at = -1; at < partial->count; at++) {
        int64_t dimension = at < 0 ? -1 : partial->values[at];
        if (at >= 0)
            append(&order, dimension);
        for (dimension++; dimension < rank && integers_find(integers_of(partial), dimension) < 0; dimension++)
            append(&order, dimension);
    }
    return order;
}

static Laid lay_broadcast(Builder *builder, const Node *node, Laid operand) {
    IntegerBuffer targets = picked_from(node->attributes[DIMENSIONS], operand.order);
    IntegerBuffer order = completed(&targets, node->shape.rank);
    IntegerBuffer sizes = picked_from(shape_sizes(node->shape), integers_of(&order));
    IntegerBuffer places = places_in(integers_of(&order), integers_of(&targets));
    return lay(builder, build_broadcast(builder, operand.node, integers_of(&sizes), integers_of(&places)),
               integers_of(&order));
}

// Neighbours in both orders make a block. The reshape may cut each block anew, but must not join two.
static Laid lay_reshape(Builder *builder, const Node *node, Laid operand) {
    Shape before = node->operands[0]->shape, after = node->shape;
    IntegerBuffer partial = {0};
    for (int at = 0; at < before.rank;) {
        int dimension = (int)operand.order.values[at++];
        int64_t low = shape_stride(before, dimension), high = low * before.sizes[dimension];
        for (; at < before.rank && high > low; at++) {
            dimension = (int)operand.order.values[at];
            if (before.sizes[dimension] > 1 &&
                shape_stride(before, dimension) * before.sizes[dimension] != low)
                break;
            low /= before.sizes[dimension];
        }
        int64_t covered = 1;
        for (dimension = 0; dimension < after.rank; dimension++) {
            int64_t stride = shape_stride(after, dimension), size = after.sizes[dimension];
            if (size > 1 && stride >= low && stride * size <= high) {
                append(&partial, dimension);
                covered *= size;
            }
        }
        if (covered != high / low)
            return (Laid){0};
    }
    IntegerBuffer order = completed(&partial, after.rank);
    IntegerBuffer sizes = picked_from(shape_sizes(after), integers_of(&order));
    return lay(builder, build_reshape(builder, operand.node, integers_of(&sizes)), integers_of(&order));
}

static Laid lay_transpose(Builder *builder, const Node *node, Laid operand) {
    IntegerBuffer own = order_of(operand), order = places_in(node->attributes[DIMENSIONS], integers_of(&own));
    return lay(builder, operand.node, integers_of(&order));
}

// A gather that picks positions along one dimension, and leaves them in its place.
static bool is_take(const Node *node) {
    const Integers *attributes = node->attributes;
    return node->opcode == OP_GATHER && node->shape.rank == node->operands[0]->shape.rank &&
           attributes[SLICES_COLLAPSED].count == 1 && !attributes[SLICES_OPERAND_BATCH].count &&
           integers_find(attributes[SLICES_WINDOW_DIMENSIONS], attribute_value(node, SLICES_COLLAPSED)) < 0;
}

// How many of the first operands have the order of the op. 0 if it has none.
static int count_ordered_operands(const Node *node) {
    switch (node->opcode) {
    case OP_CONCATENATE:
        return node->operand_count;
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
        return node->operand_count / 2;
    case OP_SELECT_AND_SCATTER:
    case OP_DYNAMIC_UPDATE_SLICE:
        return 2;
    case OP_PAD:
    case OP_SLICE:
    case OP_REVERSE:
    case OP_DYNAMIC_SLICE:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
        return 1;
    default:
        return node_is_elementwise(node) ? node->operand_count : is_take(node);
    }
}

bool passes_order_on(const Node *node) {
    return count_ordered_operands(node) && shape_elements(node->operands[0]->shape) &&
           shape_elements(node_result_shape(node, 0));
}

// A reducer that is not known to commute must meet its terms in the program's order.
static bool keeps_terms_in_order(const Node *node, Integers order) {
    Opcode monoid;
    if (!node->graph_count || (node->graph_count == 1 && graph_monoid(node->graphs[0], &monoid)))
        return true;
    IntegerBuffer terms = {0};
    for (int at = 0; at < order.count; at++)
        append(&terms, node->opcode != OP_REDUCE
                           ? node->attributes[WINDOW_SIZES].values[order.values[at]]
                           : 1 + (integers_find(node->attributes[DIMENSIONS], order.values[at]) >= 0));
    return ascends(order, terms.values);
}

static Integers renumber(Arena *arena, const Node *node, int attribute, Integers order) {
    Integers list = node->attributes[attribute];
    bool is_gather = node->opcode == OP_GATHER;
    if (node_is_elementwise(node) ||
        (is_gather && (attribute == SLICES_INDEX_VECTOR || attribute == SLICES_INDICES_BATCH)))
        return list;
    bool names_dimensions = is_gather ? attribute != GATHER_SLICE_SIZES
                                      : op_info[node->opcode].attribute_count == DIMENSIONS_ATTRIBUTES;
    IntegerBuffer renumbered = names_dimensions ? places_in(order, list) : picked_from(list, order);
    if (names_dimensions && !(is_gather && attribute == SLICES_START_MAP)) { // A set, which is kept sorted.
        renumbered.count = 0;
        for (int at = 0; at < order.count; at++)
            if (integers_find(list, order.values[at]) >= 0)
                append(&renumbered, at);
    }
    return integers_copy(arena, integers_of(&renumbered));
}

// What is left of an order after a reduction, in the numbers of its result.
static IntegerBuffer reduced_order(Integers order, Integers reduced) {
    IntegerBuffer kept = {0}, left = {0};
    for (int at = 0; at < order.count; at++) {
        if (integers_find(reduced, at) < 0)
            append(&kept, at);
        if (integers_find(reduced, order.values[at]) < 0)
            append(&left, order.values[at]);
    }
    return places_in(integers_of(&kept), integers_of(&left));
}

static Laid lay_renumbered(Builder *builder, const Node *node, const Laid *operands, Integers order) {
    int count = count_ordered_operands(node);
    bool has_starts = node->opcode == OP_DYNAMIC_SLICE || node->opcode == OP_DYNAMIC_UPDATE_SLICE;
    Node **moved = NEW_ARRAY(builder->arena, Node *, node->operand_count);
    for (int at = 0; at < node->operand_count; at++)
        moved[at] =
            in_order(builder, operands[has_starts && at >= count ? count + order.values[at - count] : at],
                     at < count ? order : (Integers){0});
    Integers attributes[MAX_ATTRIBUTES];
    for (int at = 0; at < op_info[node->opcode].attribute_count; at++)
        attributes[at] = renumber(builder->arena, node, at, order);
    IntegerBuffer result =
        reduced_order(order, node->opcode == OP_REDUCE ? node->attributes[DIMENSIONS] : (Integers){0});
    IntegerBuffer sizes = picked_from(shape_sizes(node_result_shape(node, 0)), integers_of(&result));
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, node_result_count(node));
    for (int at = 0; at < node_result_count(node); at++)
        shapes[at] = shape_of(node_result_shape(node, at).type, integers_of(&sizes));
    Node prototype = *node;
    prototype.operands = moved;
    prototype.attributes = attributes;
    prototype.results = shapes;
    prototype.result_count = node_result_count(node);
    return lay(builder, build_node(builder, &prototype), integers_of(&result));
}

Laid build_in_operand_order(Builder *builder, const Node *node, const Laid *operands, bool is_wanted) {
    if (!passes_order_on(node))
        return (Laid){0};
    // A broadcast sets the order only among its like.
    const Laid *leader = NULL;
    bool has_plain = false;
    for (const Laid *operand = operands; operand < operands + count_ordered_operands(node); operand++) {
        has_plain |= !operand->order.count && !operand->is_repeated;
        if (operand->order.count && (!leader || (leader->is_repeated && !operand->is_repeated)))
            leader = operand;
    }
    if (node->opcode == OP_TRANSPOSE && (leader || is_wanted))
        return lay_transpose(builder, node, operands[0]);
    if (!leader || (has_plain && (!is_wanted || leader->is_repeated)) ||
        !keeps_terms_in_order(node, leader->order))
        return (Laid){0};
    return node->opcode == OP_BROADCAST ? lay_broadcast(builder, node, *leader)
           : node->opcode == OP_RESHAPE ? lay_reshape(builder, node, *leader)
                                        : lay_renumbered(builder, node, operands, leader->order);
}
