// Turns the reducers that front ends spell at length into monoids, which the back ends may reorder.
//
// Components that ignore each other are split apart. A reducer that only compares and picks is then
// recognised by what it does and not by how it is written: its outcome depends only on how its inputs
// are ordered, so running it on one example of each order tells all.
#include "passes/decompose.h"

#include "base/integer.h"

#include <math.h>

// A set of components is one word.
enum { MAX_SPLIT_COMPONENTS = 64, MAX_PICKER_NODES = 64 };

// For each component, the set of those that must be combined together with it.
static void find_groups(Arena *arena, const Graph *reducer, uint64_t *groups) {
    int count = reducer->result_count;
    uint64_t *reads = NEW_ARRAY(arena, uint64_t, reducer->node_count);
    for (int at = 0; at < reducer->node_count; at++) {
        const Node *node = reducer->nodes[at];
        reads[at] = node->opcode == OP_PARAMETER ? (uint64_t)1 << at % count : 0;
        for (int operand = 0; operand < node->operand_count; operand++)
            reads[at] |= reads[node->operands[operand]->id];
    }
    for (int at = 0; at < count; at++)
        groups[at] = reads[reducer->results[at]->id] | (uint64_t)1 << at;
    for (int link = 0; link < count; link++) { // Joins all the sets that share this component.
        uint64_t joined = 0;
        for (int at = 0; at < count; at++)
            joined |= groups[at] >> link & 1 ? groups[at] : 0;
        for (int at = 0; at < count; at++)
            groups[at] |= groups[at] >> link & 1 ? joined : 0;
    }
}

static const Graph *reducer_of_group(const Builder *outer, const Graph *reducer, uint64_t group) {
    Builder builder = builder_nested(outer);
    Node *arguments[2 * MAX_SPLIT_COMPONENTS], *kept[MAX_SPLIT_COMPONENTS];
    int kept_count = 0;
    for (int at = 0; at < reducer->parameter_count; at++) {
        Shape shape = reducer->nodes[at]->shape;
        bool is_member = group >> at % reducer->result_count & 1;
        arguments[at] = is_member ? build_parameter(&builder, shape) : build_splat_bits(&builder, shape, 0);
    }
    Node *all = build_inline(&builder, reducer, arguments);
    for (int at = 0; at < reducer->result_count; at++)
        if (group >> at & 1)
            kept[kept_count++] = build_result(&builder, all, at);
    return builder_finish(&builder, kept_count, kept);
}

static Node *decompose_connected(Builder *builder, const Node *node);

static Node *build_group(Builder *builder, const Node *node, uint64_t group) {
    int count = node->result_count, shared = node->operand_count - 2 * count; // A scatter's indices.
    const Graph *reducer = reducer_of_group(builder, node->graphs[0], group);
    if (!reducer)
        return NULL;
    Node *operands[2 * MAX_SPLIT_COMPONENTS + 1] = {0};
    Shape shapes[MAX_SPLIT_COMPONENTS];
    Node part = {.opcode = node->opcode,
                 .results = shapes,
                 .graph_count = 1,
                 .operands = operands,
                 .graphs = &reducer,
                 .attributes = node->attributes};
    for (int at = 0; at < node->operand_count; at++) {
        int component = at < count ? at : at - count - shared;
        if (component < 0 || group >> component & 1)
            operands[part.operand_count++] = node->operands[at];
        if (at < count && group >> at & 1)
            shapes[part.result_count++] = node->results[at];
    }
    if (part.result_count == 1) {
        part.shape = shapes[0];
        part.results = NULL;
    }
    return decompose_connected(builder, &part);
}

// What a node of a picking reducer holds: one of a component's two inputs, or a truth about them.
typedef struct {
    int component;
    double value;
} Example;
enum { TRUTH = -1, UNKNOWN = -2 };

static Example run_on_examples(const Node *node, const Example *examples) {
    const Example unknown = {UNKNOWN, 0};
    if (node->operand_count == 0)
        return unknown;
    Example first = examples[node->operands[0]->id];
    Example last = examples[node->operands[node->operand_count - 1]->id];
    if (node->opcode == OP_SELECT) {
        Example chosen = examples[node->operands[1]->id];
        if (first.component != TRUTH || chosen.component != last.component)
            return unknown;
        return first.value != 0 ? chosen : last;
    }
    if (first.component != last.component || first.component == UNKNOWN)
        return unknown;
    bool is_unordered = isnan(first.value) || isnan(last.value), is_truth = first.component == TRUTH;
    int order = (first.value > last.value) - (first.value < last.value);
    switch (node->opcode) {
    case OP_COMPARE: {
        Direction direction = (Direction)attribute_value(node, COMPARE_DIRECTION);
        if (attribute_value(node, COMPARE_TOTAL_ORDER))
            return unknown;
        return (Example){TRUTH, is_unordered ? direction == DIRECTION_NE : direction_holds(direction, order)};
    }
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return isnan(first.value) || (!is_unordered && (order > 0) == (node->opcode == OP_MAXIMUM)) ? first
                                                                                                    : last;
    case OP_AND:
    case OP_OR:
        return !is_truth ? unknown : (order > 0) == (node->opcode == OP_OR) ? first : last;
    case OP_NOT:
        return is_truth ? (Example){TRUTH, first.value == 0} : unknown;
    default:
        return unknown;
    }
}

static void run_reducer(const Graph *reducer, const double *inputs, Example *examples) {
    for (int at = 0; at < reducer->node_count; at++)
        examples[at] = at < reducer->parameter_count ? (Example){at % reducer->result_count, inputs[at]}
                                                     : run_on_examples(reducer->nodes[at], examples);
}

static bool reducer_gives(const Graph *reducer, const double *inputs, const double *expected) {
    Example examples[MAX_PICKER_NODES] = {0};
    run_reducer(reducer, inputs, examples);
    for (int at = 0; at < reducer->result_count; at++) {
        Example result = examples[reducer->results[at]->id];
        if (result.component != at ||
            (isnan(expected[at]) ? !isnan(result.value) : result.value != expected[at]))
            return false;
    }
    return true;
}

// Whether the reducer keeps the extreme value, or else the first NaN. If it has a second component, that
// must be the index that came with the value, the lower one in a tie.
static bool picks_extreme(const Graph *reducer, Opcode extreme) {
    const double values[] = {0, 1, NAN};
    int value_count = type_is_float(reducer->results[0]->shape.type) ? 3 : 2;
    for (int pair = 0; pair < value_count * value_count; pair++) {
        double left = values[pair / value_count], right = values[pair % value_count];
        bool left_wins = isnan(left) || (extreme == OP_MAXIMUM ? left > right : left < right);
        for (int index = -1; index <= 1; index++) {
            double with_index[4] = {left, index, right, 0}, alone[4] = {left, right};
            double expected[] = {left_wins ? left : right,
                                 left_wins || (left == right && index < 0) ? index : 0};
            if (!reducer_gives(reducer, reducer->result_count == 2 ? with_index : alone, expected))
                return false;
        }
    }
    return true;
}

static bool find_extreme(const Graph *reducer, Opcode *extreme) {
    if (reducer->node_count > MAX_PICKER_NODES)
        return false;
    *extreme = picks_extreme(reducer, OP_MAXIMUM) ? OP_MAXIMUM : OP_MINIMUM;
    return picks_extreme(reducer, *extreme);
}

// The maximum or minimum of the elements that `mask` marks, or of all, over the dimensions of a reduce.
static Node *reduce_marked(Builder *builder, const Node *reduce, Opcode extreme, Node *operand, Node *mask) {
    Node *identity = build_identity(builder, extreme, operand->shape.type);
    if (mask)
        operand = build_ternary(builder, OP_SELECT, mask, operand,
                                build_filled(builder, identity, shape_sizes(operand->shape)));
    return build_reduce(builder, extreme, operand, identity, reduce->attributes[DIMENSIONS]);
}

// Marks the elements that equal what they were reduced to.
static Node *mark_equal(Builder *builder, const Node *reduce, Node *operand, Node *reduced) {
    IntegerBuffer kept = {0};
    for (int at = 0; at < operand->shape.rank; at++)
        if (integers_find(reduce->attributes[DIMENSIONS], at) < 0)
            append(&kept, at);
    Node *spread = build_broadcast(builder, reduced, shape_sizes(operand->shape), integers_of(&kept));
    return build_compare(builder, DIRECTION_EQ, operand, spread);
}

// Zeros of both signs tie, so a float's value must come from the same element as the reducer's would. Most
// programs use only the index, and never run this.
static Node *find_tied_value(Builder *builder, const Node *node, Opcode extreme, Node *is_best) {
    Example examples[MAX_PICKER_NODES] = {0};
    run_reducer(node->graphs[0], (double[]){0.0, 0, -0.0, 1}, examples);
    bool keeps_later = signbit(examples[node->graphs[0]->results[0]->id].value);
    Node *place =
        reduce_marked(builder, node, keeps_later ? OP_MAXIMUM : OP_MINIMUM, node->operands[1], is_best);
    return reduce_marked(builder, node, extreme, node->operands[0],
                         mark_equal(builder, node, node->operands[1], place));
}

// argmax(x) is the lowest index at which x is its own maximum or a NaN.
static Node *split_arg_extreme(Builder *builder, const Node *node) {
    Node *values = node->operands[0], *indices = node->operands[1];
    Integers dimensions = node->attributes[DIMENSIONS], sizes = shape_sizes(node->results[0]);
    bool is_float = type_is_float(values->shape.type);
    Opcode extreme;
    if (!type_is_integer(indices->shape.type) || !find_extreme(node->graphs[0], &extreme) ||
        (is_float && (dimensions.count != 1 || !counts_along(indices, (int)dimensions.values[0]))))
        return NULL;
    Node *best = reduce_marked(builder, node, extreme, values, NULL);
    Node *is_best = mark_equal(builder, node, values, best);
    if (is_float)
        is_best = build_binary(builder, OP_OR, is_best, build_compare(builder, DIRECTION_NE, values, values));
    Node *arguments[] = {NULL, NULL, best, reduce_marked(builder, node, OP_MINIMUM, indices, is_best)};
    for (int at = 0; at < 2; at++)
        arguments[at] = build_filled(builder, node->operands[2 + at], sizes);
    Node **results = lift_results(builder, node->graphs[0], arguments, sizes);
    if (results && is_float) {
        arguments[2] = find_tied_value(builder, node, extreme, is_best);
        Node **exact = lift_results(builder, node->graphs[0], arguments, sizes);
        results[0] = exact ? exact[0] : results[0];
    }
    return results ? build_tuple(builder, 2, results) : NULL;
}

static Node *decompose_connected(Builder *builder, const Node *node) {
    Node plain = *node;
    const Graph *reducer = node->graphs[0];
    ElementType type = reducer->results[0]->shape.type;
    Opcode extreme;
    // On floats, a select and a maximum differ in the sign of zero.
    if (reducer->result_count == 1 && !type_is_float(type) && find_extreme(reducer, &extreme))
        reducer = build_monoid(builder, extreme, type);
    plain.graphs = &reducer;
    if (node->opcode == OP_REDUCE_WINDOW)
        return decompose_reduce_window(builder, &plain);
    Node *split =
        node->opcode == OP_REDUCE && reducer->result_count == 2 ? split_arg_extreme(builder, node) : NULL;
    return split ? split : build_node(builder, &plain);
}

Node *decompose_combining(Builder *builder, const Node *node) {
    int count = node_result_count(node);
    if (count == 1 || count > MAX_SPLIT_COMPONENTS)
        return decompose_connected(builder, node);
    uint64_t groups[MAX_SPLIT_COMPONENTS] = {0};
    find_groups(builder->arena, node->graphs[0], groups);
    Node *parts[MAX_SPLIT_COMPONENTS], *results[MAX_SPLIT_COMPONENTS];
    for (int at = 0; at < count; at++) {
        int first = __builtin_ctzll(groups[at]);
        parts[at] = first < at ? parts[first] : build_group(builder, node, groups[at]);
        if (!parts[at])
            return NULL;
        results[at] = build_result(builder, parts[at], __builtin_popcountll(groups[at] & low_ones(at)));
    }
    return build_tuple(builder, count, results);
}
