// Rules for constants, iotas, and the ops that rearrange a whole array.
//
// A chain of broadcasts, transposes and reshapes that only add or drop dimensions of size 1 has one form: a
// reshape, a transpose, or a broadcast of an array with no dimension of size 1. An iota has rank 1, and a
// uniform constant rank 0. Elementwise ops move before all of these, so that equal values are shared.
#include "passes/simplify.h"

// Simplified chains are shorter than this.
enum { MAX_ARRANGEMENT_STEPS = 4 };

static IntegerBuffer sizes_above_one(Shape shape) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < shape.rank; at++)
        if (shape.sizes[at] != 1)
            append(&sizes, shape.sizes[at]);
    return sizes;
}

bool is_unit_reshape(const Node *node) {
    if (node->opcode != OP_RESHAPE)
        return false;
    IntegerBuffer before = sizes_above_one(node->operands[0]->shape), after = sizes_above_one(node->shape);
    return integers_equal(integers_of(&before), integers_of(&after));
}

// Where the node puts a dimension of its operand whose size is above 1.
static int64_t dimension_after(const Node *node, int dimension) {
    if (node->opcode == OP_RESHAPE)
        return find_same_dimension(node->shape, node->operands[0]->shape, dimension);
    Integers dimensions = node->attributes[DIMENSIONS];
    return node->opcode == OP_BROADCAST ? dimensions.values[dimension] : integers_find(dimensions, dimension);
}

Arrangement find_arrangement(const Node *node) {
    Arrangement found = {.source = (Node *)node};
    for (int at = 0; at < node->shape.rank; at++)
        append(&found.targets, node->shape.sizes[at] == 1 ? -1 : at);
    for (int step = 0; step < MAX_ARRANGEMENT_STEPS; step++, node = found.source) {
        if (node->opcode != OP_BROADCAST && node->opcode != OP_TRANSPOSE && !is_unit_reshape(node))
            break;
        IntegerBuffer outer = found.targets;
        found.source = node->operands[0];
        found.targets.count = 0;
        for (int at = 0; at < found.source->shape.rank; at++)
            append(&found.targets,
                   found.source->shape.sizes[at] == 1 ? -1 : outer.values[dimension_after(node, at)]);
    }
    return found;
}

// Drops the source's dimensions of size 1, and gives the targets of the others.
static Node *squeeze(Builder *builder, Node *source, const IntegerBuffer *targets,
                     IntegerBuffer *dimensions) {
    IntegerBuffer sizes = sizes_above_one(source->shape);
    for (int at = 0; at < source->shape.rank; at++)
        if (source->shape.sizes[at] != 1)
            append(dimensions, targets->values[at]);
    return build_reshape(builder, source, integers_of(&sizes));
}

Node *build_arranged(Builder *builder, Node *source, const IntegerBuffer *targets, Integers sizes) {
    IntegerBuffer dimensions = {0};
    Node *squeezed = squeeze(builder, source, targets, &dimensions);
    return build_broadcast(builder, squeezed, sizes, integers_of(&dimensions));
}

static Node *build_final(Builder *builder, Opcode opcode, Node *operand, const IntegerBuffer *dimensions,
                         Integers sizes) {
    Integers attribute = integers_of(dimensions);
    return build_unsimplified(builder, &(Node){.opcode = opcode,
                                               .shape = shape_of(operand->shape.type, sizes),
                                               .operand_count = 1,
                                               .operands = &operand,
                                               .attributes = &attribute});
}

// For an arrangement that repeats nothing: a reshape if it keeps the order, and else a transpose.
static Node *build_reordered(Builder *builder, const Arrangement *found, Shape shape) {
    Shape source = found->source->shape;
    IntegerBuffer order = {0}, permutation = {0}, sizes = {0};
    bool keeps_order = true;
    for (int at = 0; at < shape.rank; at++) {
        int dimension = integers_find(integers_of(&found->targets), at);
        keeps_order &= dimension < 0 || !order.count || order.values[order.count - 1] < dimension;
        if (dimension >= 0)
            append(&order, dimension);
    }
    if (keeps_order)
        return build_reshape(builder, found->source, shape_sizes(shape));
    Shape pattern = source.rank == shape.rank ? shape : source; // Says where the dimensions of size 1 go.
    for (int at = 0, moved = 0, unit = 0; at < source.rank; at++) {
        while (pattern.sizes[at] == 1 && source.sizes[unit] != 1)
            unit++;
        append(&permutation, pattern.sizes[at] == 1 ? unit++ : order.values[moved++]);
        append(&sizes, source.sizes[permutation.values[at]]);
    }
    Node *transposed = build_final(builder, OP_TRANSPOSE, found->source, &permutation, integers_of(&sizes));
    return build_reshape(builder, transposed, shape_sizes(shape));
}

static Node *merge_arrangements(Builder *builder, const Node *node) {
    Arrangement found = find_arrangement(node);
    bool is_splat = found.source->opcode == OP_CONSTANT && found.source->shape.rank == 0;
    if (shape_elements(found.source->shape) == shape_elements(node->shape) && !(is_splat && node->shape.rank))
        return build_reordered(builder, &found, node->shape);
    IntegerBuffer dimensions = {0};
    Node *squeezed = squeeze(builder, found.source, &found.targets, &dimensions);
    return build_final(builder, OP_BROADCAST, squeezed, &dimensions, shape_sizes(node->shape));
}

Node *filled_with(const Node *node) {
    return node->opcode == OP_BROADCAST && node->operands[0]->shape.rank == 0 ? node->operands[0] : NULL;
}

// Picking elements out of a repeated scalar gives that scalar.
static Node *pick_from_filled(Builder *builder, const Node *node) {
    Node *operand = node->operands[0];
    Node *scalar =
        operand->opcode == OP_CONSTANT && operand->shape.rank == 0 ? operand : filled_with(operand);
    return scalar ? build_filled(builder, scalar, shape_sizes(node->shape)) : NULL;
}

static Node *merge_reshapes(Builder *builder, const Node *node) {
    Node *operand = node->operands[0];
    if (operand->opcode == OP_CONSTANT)
        return build_constant(builder, node->shape, operand->data);
    if (operand->opcode != OP_RESHAPE && !shapes_equal(operand->shape, node->shape))
        return NULL;
    return build_reshape(builder, operand->opcode == OP_RESHAPE ? operand->operands[0] : operand,
                         shape_sizes(node->shape));
}

// A reshape that leaves whole each dimension along which a broadcast varies is part of the broadcast.
static Node *reshape_broadcast(Builder *builder, const Node *node) {
    const Node *broadcast = node->operands[0];
    if (broadcast->opcode != OP_BROADCAST)
        return NULL;
    Arrangement found = find_arrangement(broadcast);
    for (int at = 0; at < found.targets.count; at++) {
        int64_t *target = &found.targets.values[at];
        if (*target < 0)
            continue;
        *target = find_same_dimension(node->shape, broadcast->shape, (int)*target);
        if (*target < 0)
            return NULL;
    }
    return build_arranged(builder, found.source, &found.targets, shape_sizes(node->shape));
}

// Merges reverses, moves them before broadcasts, and drops dimensions along which nothing varies.
static Node *merge_reverses(Builder *builder, const Node *node) {
    Arrangement found = find_arrangement(node->operands[0]);
    Node *source = found.source;
    Integers inner = source->opcode == OP_REVERSE ? source->attributes[DIMENSIONS] : (Integers){0};
    IntegerBuffer dimensions = {0};
    for (int at = 0; at < source->shape.rank; at++)
        if ((integers_find(node->attributes[DIMENSIONS], found.targets.values[at]) < 0) !=
            (integers_find(inner, at) < 0))
            append(&dimensions, at);
    source = source->opcode == OP_REVERSE ? source->operands[0] : source;
    if (source == node->operands[0] && dimensions.count &&
        integers_equal(integers_of(&dimensions), node->attributes[DIMENSIONS]))
        return NULL;
    Node *reversed = build_reverse(builder, source, integers_of(&dimensions));
    return build_arranged(builder, reversed, &found.targets, shape_sizes(node->shape));
}

static Node *narrow_iota(Builder *builder, const Node *node) {
    int64_t dimension = attribute_value(node, DIMENSIONS), size = node->shape.sizes[dimension];
    if (size == 1)
        return build_splat(builder, node->shape, 0);
    if (node->shape.rank == 1)
        return NULL;
    Node *row = build_iota(builder, shape_of(node->shape.type, INTEGERS(size)), 0);
    return build_broadcast(builder, row, shape_sizes(node->shape), INTEGERS(dimension));
}

static Node *narrow_uniform_constant(Builder *builder, const Node *node) {
    if (node->shape.rank == 0 || !shape_elements(node->shape))
        return NULL;
    uint64_t first = load_bits(node->shape.type, node->data, 0);
    for (int64_t at = 1, count = shape_elements(node->shape); at < count; at++)
        if (load_bits(node->shape.type, node->data, at) != first)
            return NULL;
    return build_splat_bits(builder, node->shape, first);
}

// op(broadcast(x), broadcast(y)) -> broadcast(op(x, y)), over only the dimensions that either varies along.
static Node *shrink_to_varying_dimensions(Builder *builder, const Node *node) {
    Arrangement found[3];
    IntegerBuffer varying = {0}, sizes = {0};
    for (int at = 0; at < node->operand_count; at++)
        found[at] = find_arrangement(node->operands[at]);
    for (int dimension = 0; dimension < node->shape.rank; dimension++) {
        bool varies = false;
        for (int at = 0; at < node->operand_count; at++)
            varies |= integers_find(integers_of(&found[at].targets), dimension) >= 0;
        if (varies) {
            append(&varying, dimension);
            append(&sizes, node->shape.sizes[dimension]);
        }
    }
    if (varying.count == node->shape.rank)
        return NULL;
    Node *operands[3];
    for (int at = 0; at < node->operand_count; at++) {
        IntegerBuffer *targets = &found[at].targets;
        for (int dimension = 0; dimension < targets->count; dimension++)
            targets->values[dimension] = integers_find(integers_of(&varying), targets->values[dimension]);
        operands[at] = build_arranged(builder, found[at].source, targets, integers_of(&sizes));
    }
    return build_broadcast(builder, build_elementwise_like(builder, node, operands), shape_sizes(node->shape),
                           integers_of(&varying));
}

Node *move_before_broadcasts(Builder *builder, const Node *node) {
    if (node->shape.rank == 0)
        return NULL;
    const Node *lowest = NULL; // Of the arrays that are reshaped, one of the lowest rank.
    for (int at = 0; at < node->operand_count; at++) {
        const Node *operand = node->operands[at];
        if (operand->opcode == OP_BROADCAST)
            continue;
        if (!is_unit_reshape(operand))
            return NULL;
        if (!lowest || operand->operands[0]->shape.rank < lowest->shape.rank)
            lowest = operand->operands[0];
    }
    if (!lowest)
        return shrink_to_varying_dimensions(builder, node);
    Node *operands[3];
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = build_reshape(builder, node->operands[at], shape_sizes(lowest->shape));
    return build_reshape(builder, build_elementwise_like(builder, node, operands), shape_sizes(node->shape));
}

const RuleTable movement_rules = {
    [OP_CONSTANT] = {narrow_uniform_constant},
    [OP_IOTA] = {narrow_iota},
    [OP_BROADCAST] = {merge_arrangements},
    [OP_TRANSPOSE] = {merge_arrangements},
    [OP_RESHAPE] = {pick_from_filled, merge_reshapes, reshape_broadcast},
    [OP_REVERSE] = {merge_reverses},
    [OP_SLIDE] = {pick_from_filled},
    [OP_DYNAMIC_SLICE] = {pick_from_filled},
    [OP_GATHER] = {pick_from_filled},
};
