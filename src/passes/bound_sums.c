// Tells products next to a mask how many of their terms matter, so that a CPU skips the masked tiles.
//
// Both cases are exact, and decided when the program runs. A result that a select will drop needs no terms.
// Where one factor ends in zeros, the sum may stop there, but not before the other's last infinity or NaN.
// The patterns only guess where asking pays.
#include "ir/index_map.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

#include <math.h>

enum {
    FEWEST_TERMS = 32,
    FEWEST_SHORTENED_TERMS = 128,
    MOST_TERMS = 1 << 24, // Counts are floats.
    FEWEST_REUSES = 32,
    FEWEST_PRODUCTS = 1 << 22,
    SEARCH_BUDGET = 64,
};

typedef struct {
    Builder *builder;
    IndexPool pool;
    int budget;
} Search;

// The terms of a large matrix product with one summed dimension, or 0.
static int64_t count_terms(const Node *node) {
    Opcode monoid;
    if (node->opcode != OP_REDUCE || !graph_monoid(node->graphs[0], &monoid) || monoid != OP_ADD ||
        node->attributes[DIMENSIONS].count != 1)
        return 0;
    const Node *product = node->operands[0];
    int64_t products = shape_elements(product->shape);
    if (product->opcode != OP_MULTIPLY || products < FEWEST_PRODUCTS ||
        (node->shape.type != TYPE_F32 && node->shape.type != TYPE_F64))
        return 0;
    for (int side = 0; side < 2; side++)
        if (product->operands[side]->opcode != OP_BROADCAST ||
            shape_elements(product->operands[side]->operands[0]->shape) > products / FEWEST_REUSES)
            return 0;
    int64_t terms = products / shape_elements(node->shape);
    return terms <= MOST_TERMS ? terms : 0;
}

// `ends` has the shape of the sum.
static Node *build_bounded(Builder *builder, const Node *sum, Node *ends) {
    const Node *product = sum->operands[0];
    IntegerBuffer kept = {0};
    for (int at = 0; at < product->shape.rank; at++)
        if (at != attribute_value(sum, DIMENSIONS))
            append(&kept, at);
    ends = build_broadcast(builder, ends, shape_sizes(product->shape), integers_of(&kept));
    Node *terms = build_ternary(builder, OP_MULTIPLY_UNTIL, product->operands[0], product->operands[1], ends);
    return build_reduce(builder, OP_ADD, terms, sum->operands[1], sum->attributes[DIMENSIONS]);
}

static bool keeps_positions(const Node *node) {
    return node->opcode == OP_RESHAPE || node->opcode == OP_COPY || node_is_elementwise(node);
}

// Whether the mask is given or comes from coordinates, as that of dropout or of a ReLU's gradient does not.
static bool is_patterned(Search *search, const Node *mask) {
    if (mask->opcode == OP_BROADCAST || mask->opcode == OP_IOTA)
        return mask->opcode == OP_IOTA || shape_elements(mask->operands[0]->shape) > 1;
    if (mask->shape.type == TYPE_PRED && (mask->opcode == OP_PARAMETER || mask->opcode == OP_CONSTANT))
        return true;
    for (int at = 0; at < mask->operand_count && mask->shape.type == TYPE_PRED && search->budget-- > 0; at++)
        if (is_patterned(search, mask->operands[at]))
            return true;
    return false;
}

// The node again, with a product behind it bounded by the select's mask, or NULL. `old` is the node in the
// source graph, where the select must be its only reader.
static Node *bound_behind(Search *search, const Node *node, const Node *old, Node *mask, bool when) {
    Builder *builder = search->builder;
    if (search->budget-- <= 0 || node->opcode != old->opcode ||
        source_use_counts(builder, builder->state)[old->id] != 1)
        return NULL;
    int64_t terms = count_terms(node);
    if (terms >= FEWEST_TERMS) {
        Node *all = build_splat(builder, node->shape, (double)terms);
        Node *none = build_splat(builder, node->shape, 0);
        mask = build_reshape(builder, mask, shape_sizes(node->shape));
        return build_bounded(builder, node,
                             build_ternary(builder, OP_SELECT, mask, when ? all : none, when ? none : all));
    }
    for (int at = 0; keeps_positions(node) && at < node->operand_count; at++) {
        Node *bounded = bound_behind(search, node->operands[at], old->operands[at], mask, when);
        if (!bounded)
            continue;
        Node copy = *node,
             **operands = COPY_ARRAY(builder->arena, Node *, node->operands, node->operand_count);
        operands[at] = bounded;
        copy.operands = operands;
        return build_node(builder, &copy);
    }
    return NULL;
}

static Node *skip_dropped_results(Builder *builder, const Node *select) {
    Search search = {.builder = builder, .budget = SEARCH_BUDGET};
    const Node *old = builder->source->nodes[select->id];
    Node *mask = select->operands[0], *arms[] = {select->operands[1], select->operands[2]};
    if (!is_patterned(&search, mask))
        return NULL;
    for (int arm = 0; arm < 2; arm++) {
        Node *bounded = bound_behind(&search, arms[arm], old->operands[1 + arm], mask, arm == 0);
        arms[arm] = bounded ? bounded : arms[arm];
    }
    return build_ternary(builder, OP_SELECT, mask, arms[0], arms[1]);
}

// The point of an operand, for ops that read one element of each. Otherwise NULL.
static const Point *point_of_operand(Search *search, const Node *node, const Point *point) {
    if (search->budget-- <= 0 || !point->dependencies)
        return NULL;
    if (node_is_elementwise(node))
        return point;
    bool is_view = keeps_positions(node) || node->opcode == OP_BROADCAST || node->opcode == OP_TRANSPOSE;
    return is_view ? node_reads(&search->pool, node, point, (StartReader){0}).items[0].point : NULL;
}

// In these, only the summed coordinate has a dependency.
static bool varies(Search *search, const Node *node, const Point *point) {
    if (node->opcode == OP_IOTA)
        return point->coordinates[attribute_value(node, DIMENSIONS)]->dependencies;
    const Point *inner = point_of_operand(search, node, point);
    for (int at = 0; inner && at < node->operand_count; at++)
        if (varies(search, node->operands[at], inner))
            return true;
    return !inner && point->dependencies;
}

// Whether the mask may differ from `when` in all the last terms.
static bool may_end_early(Search *search, const Node *mask, const Point *point, bool when) {
    if (mask->opcode == OP_COMPARE && attribute_value(mask, COMPARE_DIRECTION) > DIRECTION_NE) {
        bool is_less = direction_holds((Direction)attribute_value(mask, COMPARE_DIRECTION), -1);
        return varies(search, mask->operands[is_less != when], point);
    }
    const Point *inner = mask->opcode == OP_COMPARE ? NULL : point_of_operand(search, mask, point);
    for (int at = 0; inner && at < mask->operand_count; at++)
        if (may_end_early(search, mask->operands[at], inner, when != (mask->opcode == OP_NOT)))
            return true;
    return !inner && point->dependencies;
}

static bool may_end_in_zeros(Search *search, const Node *node, const Point *point) {
    uint64_t bits;
    for (int arm = 1; node->opcode == OP_SELECT && arm <= 2; arm++)
        if (node_is_splat(node->operands[arm], &bits) && is_patterned(search, node->operands[0]) &&
            may_end_early(search, node->operands[0], point, arm == 2))
            return true;
    const Point *inner = point_of_operand(search, node, point);
    for (int at = 0; inner && at < node->operand_count; at++)
        if (may_end_in_zeros(search, node->operands[at], inner))
            return true;
    return false;
}

// One more than the last position along `dimension` at which `holds` does, over all the `reduced` dimensions.
static Node *build_end(Builder *builder, Node *holds, ElementType type, int dimension, Integers reduced) {
    Shape shape = shape_with_type(holds->shape, type);
    Node *positions =
        build_convert(builder, build_iota(builder, shape_with_type(shape, TYPE_S32), dimension), type);
    Node *marked = build_ternary(builder, OP_SELECT, holds, positions, build_splat(builder, shape, 0));
    Node *last =
        build_reduce(builder, OP_MAXIMUM, marked, build_identity(builder, OP_MAXIMUM, type), reduced);
    return build_binary(builder, OP_ADD, last, build_splat(builder, last->shape, 1));
}

static Node *build_ends(Builder *builder, const Node *sum, const Node *sparse, const Node *other) {
    int64_t summed = attribute_value(sum, DIMENSIONS);
    Integers places = sparse->attributes[DIMENSIONS];
    Node *weights = sparse->operands[0], *values = other->operands[0];
    int along = integers_find(places, summed),
        other_along = integers_find(other->attributes[DIMENSIONS], summed);
    if (along < 0 || other_along < 0 || weights->shape.sizes[along] != values->shape.sizes[other_along])
        return NULL;
    IntegerBuffer all = consecutive(0, values->shape.rank), kept = {0};
    Node *is_not_finite =
        build_unary(builder, OP_NOT,
                    build_compare(builder, DIRECTION_LT, build_unary(builder, OP_ABS, values),
                                  build_splat(builder, values->shape, INFINITY)));
    Node *least = build_end(builder, is_not_finite, sum->shape.type, other_along, integers_of(&all));
    Node *is_not_zero =
        build_compare(builder, DIRECTION_NE, weights, build_splat(builder, weights->shape, 0));
    Node *ends = build_end(builder, is_not_zero, sum->shape.type, along, INTEGERS(along));
    ends = build_binary(builder, OP_MAXIMUM, ends, build_filled(builder, least, shape_sizes(ends->shape)));
    for (int at = 0; at < places.count; at++)
        if (at != along)
            append(&kept, places.values[at] - (places.values[at] > summed));
    return build_broadcast(builder, ends, shape_sizes(sum->shape), integers_of(&kept));
}

static Node *skip_last_zeros(Builder *builder, const Node *sum) {
    const Node *product = sum->operands[0];
    for (int side = 0; side < 2; side++) {
        Search search = {builder, {.arena = builder->arena}, SEARCH_BUDGET};
        const Index *coordinates[MAX_RANK];
        for (int at = 0; at < product->shape.rank; at++)
            coordinates[at] = index_variable(&search.pool, 0, product->shape.sizes[at] - 1,
                                             at == attribute_value(sum, DIMENSIONS), NULL);
        if (!may_end_in_zeros(&search, product->operands[side],
                              point_of(&search.pool, product->shape, coordinates)))
            continue;
        Node *ends = build_ends(builder, sum, product->operands[side], product->operands[!side]);
        return ends ? build_bounded(builder, sum, ends) : NULL;
    }
    return NULL;
}

static Node *bound(Builder *builder, const Node *node) {
    if (node->opcode == OP_SELECT && node->shape.rank)
        return skip_dropped_results(builder, node);
    return count_terms(node) >= FEWEST_SHORTENED_TERMS ? skip_last_zeros(builder, node) : NULL;
}

bool bound_sums(Module *module, const PassOptions *options, Error *error) {
    PairMap counted = {0};
    Rewrite rewrite = {.rule = bound, .state = &counted, .skip_scalar_graphs = true};
    return options->target->multiprocessors ||
           set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
