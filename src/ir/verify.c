// The verifier's driver, and its rules for elementwise ops, reductions, sorts and control flow.
//
// A rule checks a node's operands and attributes and works out its results, as XLA's shape inference
// does. The driver then holds the node's own results against those.
#include "ir/verify.h"

#include "base/integer.h"
#include "ir/inference.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool reject(Inference *inference, const char *format, ...) {
    char cause[sizeof inference->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const Node *node = inference->node;
    return fail_at(inference->error, node->position, "%s %s", op_info[node->opcode].hlo_name, cause);
}

bool verify_shape(Shape shape, Position position, Error *error) {
    if (shape.rank > MAX_RANK)
        return fail_at(error, position, "rank %d is over the limit of %d", shape.rank, MAX_RANK);
    WideInteger bytes = type_bytes(shape.type);
    for (int at = 0; at < shape.rank; at++) {
        if (shape.sizes[at] < 0)
            return fail_at(error, position, "%s has a negative size", shape_text(shape).text);
        bytes *= larger(shape.sizes[at], 1); // So that the strides of an empty array fit too.
        if (bytes > LARGEST_EXTENT)
            return fail_at(error, position, "%s is too large: its size in bytes must fit in 62 bits",
                           shape_text(shape).text);
    }
    return true;
}

bool add_size(Inference *inference, WideInteger size) {
    if (inference->sizes.count == MAX_RANK)
        return reject(inference, "gives a rank over the limit of %d", MAX_RANK);
    if (size < 0 || size > LARGEST_EXTENT)
        return reject(inference, "gives dimension %d a size that is %s", inference->sizes.count,
                      size < 0 ? "negative" : "too large");
    append(&inference->sizes, (int64_t)size);
    return true;
}

bool add_other_sizes(Inference *inference, Shape shape, uint64_t dimensions) {
    for (int at = 0; at < shape.rank; at++)
        if (!(dimensions >> at & 1) && !add_size(inference, shape.sizes[at]))
            return false;
    return true;
}

bool add_sizes(Inference *inference, Integers sizes) {
    return add_other_sizes(inference, shape_of(inference->type, sizes), 0);
}

bool expect_operand(Inference *inference, int operand, Shape expected) {
    Shape found = operand_shape(inference, operand);
    return shapes_equal(found, expected) || reject(inference, "needs operand %d to be %s, found %s", operand,
                                                   shape_text(expected).text, shape_text(found).text);
}

bool expect_length(Inference *inference, const char *name, Integers list, int length) {
    return list.count == length || reject(inference, "needs %d %s in %s, found %d", length,
                                          length == 1 ? "entry" : "entries", name, list.count);
}

bool claim_dimensions(Inference *inference, const char *name, Integers dimensions, int rank, uint64_t *set) {
    for (int at = 0; at < dimensions.count; at++) {
        int64_t dimension = dimensions.values[at];
        if (dimension < 0 || dimension >= smaller(rank, MAX_RANK))
            return reject(inference, "has dimension %" PRId64 " in %s, out of range for rank %d", dimension,
                          name, rank);
        if (*set >> dimension & 1)
            return reject(inference, "uses dimension %" PRId64 " a second time in %s", dimension, name);
        *set |= (uint64_t)1 << dimension;
    }
    return true;
}

bool expect_dimension(Inference *inference, int attribute, int rank) {
    Integers list = inference->node->attributes[attribute];
    return expect_length(inference, "dimensions", list, 1) &&
           claim_dimensions(inference, "dimensions", list, rank, &(uint64_t){0});
}

static bool expect_choice(Inference *inference, int attribute, int64_t last) {
    Integers list = inference->node->attributes[attribute];
    return (list.count == 1 && list.values[0] >= 0 && list.values[0] <= last) ||
           reject(inference, "needs attribute %d to be one number from 0 to %" PRId64, attribute, last);
}

// The first `count` operands may differ in type alone.
static bool expect_equal_sizes(Inference *inference, int count) {
    for (int at = 1; at < count; at++)
        if (!expect_operand(inference, at,
                            shape_with_type(operand_shape(inference, 0), operand_shape(inference, at).type)))
            return false;
    return true;
}

static bool add_operand_sizes(Inference *inference) {
    return add_sizes(inference, shape_sizes(operand_shape(inference, 0)));
}

// ---- The signatures of graphs

static bool expect_signature(Inference *inference, const Graph *graph, int parameters, int results) {
    if (graph->parameter_count != parameters)
        return reject(inference, "needs a computation with %d parameters, found %d", parameters,
                      graph->parameter_count);
    return graph->result_count == results ||
           reject(inference, "needs a computation with %d results, found %d", results, graph->result_count);
}

static bool expect_in_graph(Inference *inference, const char *role, Node *const *nodes, int at,
                            Shape expected) {
    return shapes_equal(nodes[at]->shape, expected) ||
           reject(inference, "needs %s %d of its computation to be %s, found %s", role, at,
                  shape_text(expected).text, shape_text(nodes[at]->shape).text);
}

static Shape element_of(const Inference *inference, int operand) {
    return (Shape){.type = operand_shape(inference, operand).type};
}

bool expect_reducer(Inference *inference, int graph, int count) {
    const Graph *reducer = inference->node->graphs[graph];
    if (!expect_equal_sizes(inference, count) || !expect_signature(inference, reducer, 2 * count, count))
        return false;
    for (int at = 0; at < count; at++) {
        Shape element = element_of(inference, at);
        if (!expect_in_graph(inference, "parameter", reducer->nodes, at, element) ||
            !expect_in_graph(inference, "parameter", reducer->nodes, count + at, element) ||
            !expect_in_graph(inference, "result", reducer->results, at, element))
            return false;
    }
    inference->result_count = count;
    return true;
}

bool expect_comparator(Inference *inference, int graph, int count) {
    const Graph *comparator = inference->node->graphs[graph];
    if (!expect_signature(inference, comparator, 2 * count, 1))
        return false;
    for (int at = 0; at < 2 * count; at++)
        if (!expect_in_graph(inference, "parameter", comparator->nodes, at, element_of(inference, at / 2)))
            return false;
    return expect_in_graph(inference, "result", comparator->results, 0, (Shape){.type = TYPE_PRED});
}

// The graph's parameters match the operands from `first` on.
static bool expect_arguments(Inference *inference, const Graph *graph, int first) {
    for (int at = 0; at < graph->parameter_count; at++)
        if (!expect_operand(inference, first + at, graph->nodes[at]->shape))
            return false;
    return true;
}

// ---- Elementwise ops

enum {
    PREDS = 1 << KIND_PRED,
    SIGNED_INTEGERS = 1 << KIND_SIGNED,
    ALL_INTEGERS = SIGNED_INTEGERS | 1 << KIND_UNSIGNED,
    FLOATS = 1 << KIND_FLOAT,
    INEXACT = FLOATS | 1 << KIND_COMPLEX,
    NUMBERS = ALL_INTEGERS | INEXACT,
    ORDERED = PREDS | ALL_INTEGERS | FLOATS,
};

static bool reject_type(Inference *inference, ElementType type) {
    return reject(inference, "is not defined on %s", type_info[type].name);
}

static bool infer_elementwise(Inference *inference) {
    for (int at = 1; at < inference->node->operand_count; at++)
        if (!expect_operand(inference, at, operand_shape(inference, 0)))
            return false;
    return add_operand_sizes(inference);
}

static bool infer_real_valued(Inference *inference) {
    inference->type = type_real_part(inference->type);
    return infer_elementwise(inference);
}

static bool infer_predicate(Inference *inference) {
    inference->type = TYPE_PRED;
    return infer_elementwise(inference);
}

static bool infer_compare(Inference *inference) {
    if (!expect_choice(inference, COMPARE_DIRECTION, DIRECTION_GE) ||
        !expect_choice(inference, COMPARE_TOTAL_ORDER, type_is_float(inference->type)))
        return false;
    return infer_predicate(inference);
}

static bool infer_single_float(Inference *inference) {
    return (operand_shape(inference, 0).type == TYPE_F32 || reject(inference, "takes only f32")) &&
           infer_elementwise(inference);
}

static bool infer_wide_float(Inference *inference) {
    if (inference->type != TYPE_F32 && inference->type != TYPE_F64)
        return reject_type(inference, inference->type);
    if (inference->node->opcode == OP_COMPLEX)
        inference->type = inference->type == TYPE_F32 ? TYPE_C64 : TYPE_C128;
    return infer_elementwise(inference);
}

static bool infer_words(Inference *inference) {
    return inference->type == TYPE_S32 ? infer_elementwise(inference)
                                       : reject_type(inference, inference->type);
}

static bool infer_select(Inference *inference) {
    Shape shape = operand_shape(inference, 1);
    inference->type = shape.type;
    return expect_operand(inference, 0, shape_with_type(shape, TYPE_PRED)) &&
           expect_operand(inference, 2, shape) && add_operand_sizes(inference);
}

static bool infer_convert(Inference *inference) {
    inference->type = inference->node->shape.type;
    return add_operand_sizes(inference);
}

static bool infer_bitcast_convert(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    inference->type = inference->node->shape.type;
    if (inference->type == TYPE_PRED && operand.type != TYPE_PRED)
        return reject(inference, "cannot give pred, which holds only 0 or 1");
    int from = type_info[operand.type].bits, to = type_info[inference->type].bits;
    if (from >= to)
        return add_operand_sizes(inference) && (from == to || add_size(inference, from / to));
    if (!operand.rank || operand.sizes[operand.rank - 1] != to / from)
        return reject(inference, "to %s needs a last dimension of size %d, found %s",
                      type_info[inference->type].name, to / from, shape_text(operand).text);
    return add_sizes(inference, (Integers){operand.rank - 1, operand.sizes});
}

static bool infer_reduce_precision(Inference *inference) {
    if (!expect_choice(inference, PRECISION_EXPONENT_BITS, INT32_MAX) ||
        !expect_choice(inference, PRECISION_MANTISSA_BITS, INT32_MAX))
        return false;
    if (!attribute_value(inference->node, PRECISION_EXPONENT_BITS))
        return reject(inference, "needs at least one exponent bit");
    return infer_elementwise(inference);
}

// ---- Leaves and results

static bool infer_leaf(Inference *inference) {
    const Node *node = inference->node;
    inference->type = node->shape.type;
    if (node->opcode == OP_CONSTANT && !node->data && shape_elements(node->shape))
        return reject(inference, "has no data");
    if (node->opcode == OP_IOTA && node->shape.type == TYPE_PRED)
        return reject_type(inference, TYPE_PRED);
    if (node->opcode == OP_IOTA && !expect_dimension(inference, DIMENSIONS, node->shape.rank))
        return false;
    return add_sizes(inference, shape_sizes(node->shape));
}

static bool infer_result(Inference *inference) {
    const Node *source = inference->node->operands[0];
    if (!expect_choice(inference, RESULT_NUMBER, source->result_count - 1))
        return false;
    Shape shape = source->results[attribute_value(inference->node, RESULT_NUMBER)];
    inference->type = shape.type;
    return add_sizes(inference, shape_sizes(shape));
}

// ---- Reductions and sorts

bool expect_reduction(Inference *inference) {
    int count = inference->node->operand_count / 2;
    if (inference->node->operand_count % 2)
        return reject(inference, "needs one initial value for each array");
    for (int at = 0; at < count; at++)
        if (!expect_operand(inference, count + at, element_of(inference, at)))
            return false;
    return expect_reducer(inference, 0, count);
}

static bool infer_reduce(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    uint64_t reduced = 0;
    return expect_reduction(inference) &&
           claim_dimensions(inference, "dimensions", inference->node->attributes[DIMENSIONS], operand.rank,
                            &reduced) &&
           add_other_sizes(inference, operand, reduced);
}

static bool infer_scan(Inference *inference) {
    Opcode monoid;
    if (!expect_reducer(inference, 0, 1) || !expect_choice(inference, SCAN_IS_REVERSED, 1) ||
        !expect_dimension(inference, SCAN_DIMENSION, operand_shape(inference, 0).rank))
        return false;
    if (!graph_monoid(inference->node->graphs[0], &monoid))
        return reject(inference, "needs a computation that is one commutative op on real numbers");
    return add_operand_sizes(inference);
}

static bool infer_map(Inference *inference) {
    const Graph *graph = inference->node->graphs[0];
    int count = inference->node->operand_count;
    if (!expect_equal_sizes(inference, count) || !expect_signature(inference, graph, count, 1))
        return false;
    for (int at = 0; at < count; at++)
        if (!expect_in_graph(inference, "parameter", graph->nodes, at, element_of(inference, at)))
            return false;
    inference->type = graph->results[0]->shape.type;
    return expect_in_graph(inference, "result", graph->results, 0, (Shape){.type = inference->type}) &&
           add_operand_sizes(inference);
}

static bool infer_sort(Inference *inference) {
    int count = inference->result_count = inference->node->operand_count;
    return expect_equal_sizes(inference, count) && expect_comparator(inference, 0, count) &&
           expect_dimension(inference, SORT_DIMENSION, operand_shape(inference, 0).rank) &&
           expect_choice(inference, SORT_IS_STABLE, 1) && add_operand_sizes(inference);
}

// The operand's sizes, but with the result's own last size: that is k.
static bool add_first_k_sizes(Inference *inference) {
    Shape operand = operand_shape(inference, 0);
    Shape result = node_result_count(inference->node) ? node_result_shape(inference->node, 0) : (Shape){0};
    if (!operand.rank || !result.rank)
        return reject(inference, "needs an operand and a result of rank 1 or more");
    int64_t length = operand.sizes[operand.rank - 1], k = result.sizes[result.rank - 1];
    if (length > INT32_MAX)
        return reject(inference, "cannot number %" PRId64 " elements in s32", length);
    if (k > length)
        return reject(inference, "cannot take %" PRId64 " of %" PRId64 " elements", k, length);
    return add_sizes(inference, (Integers){operand.rank - 1, operand.sizes}) && add_size(inference, k);
}

static bool infer_top_k(Inference *inference) {
    inference->result_count = 2;
    return expect_choice(inference, TOP_K_LARGEST, 1) && add_first_k_sizes(inference);
}

static bool infer_argsort(Inference *inference) {
    const Node *node = inference->node;
    if (operand_shape(inference, 0).rank != 2)
        return reject(inference, "needs operands of rank 2");
    if (node->graph_count > 1 || (!node->graph_count && node->operand_count != 1))
        return reject(inference, "needs one comparator, or none and one operand");
    const TypeInfo *key = &type_info[inference->type];
    if (!node->graph_count && (key->kind != KIND_UNSIGNED || key->bits < 8))
        return reject(inference, "with no comparator is not defined on %s", key->name);
    inference->type = TYPE_S32;
    return expect_equal_sizes(inference, node->operand_count) &&
           (!node->graph_count || expect_comparator(inference, 0, node->operand_count)) &&
           add_first_k_sizes(inference);
}

// ---- Control flow. The results are those of the last graph.

static bool infer_call(Inference *inference) {
    const Graph *graph = inference->node->graphs[0];
    inference->result_count = graph->result_count;
    return expect_signature(inference, graph, inference->node->operand_count, graph->result_count) &&
           expect_arguments(inference, graph, 0);
}

static bool infer_while(Inference *inference) {
    const Graph *condition = inference->node->graphs[0], *body = inference->node->graphs[1];
    int count = inference->result_count = inference->node->operand_count;
    if (!expect_signature(inference, condition, count, 1) || !expect_signature(inference, body, count, count))
        return false;
    for (int at = 0; at < count; at++)
        if (!expect_in_graph(inference, "result", body->results, at, operand_shape(inference, at)))
            return false;
    return expect_arguments(inference, condition, 0) && expect_arguments(inference, body, 0) &&
           expect_in_graph(inference, "result", condition->results, 0, (Shape){.type = TYPE_PRED});
}

static bool infer_conditional(Inference *inference) {
    const Node *node = inference->node;
    if (!node->operand_count || !node->graph_count)
        return reject(inference, "needs a selector and at least one branch");
    bool is_binary = inference->type == TYPE_PRED;
    if (!expect_operand(inference, 0, (Shape){.type = is_binary ? TYPE_PRED : TYPE_S32}))
        return false;
    if (is_binary && node->graph_count != 2)
        return reject(inference, "on a pred needs 2 branches, found %d", node->graph_count);
    const Graph *model = node->graphs[0];
    inference->result_count = model->result_count;
    int next = 1;
    for (int branch = 0; branch < node->graph_count; branch++) {
        const Graph *graph = node->graphs[branch];
        if (graph->parameter_count > node->operand_count - next)
            return reject(inference, "has too few operands for branch %d", branch);
        if (!expect_signature(inference, graph, graph->parameter_count, model->result_count) ||
            !expect_arguments(inference, graph, next))
            return false;
        for (int at = 0; at < model->result_count; at++)
            if (!expect_in_graph(inference, "result", graph->results, at, model->results[at]->shape))
                return false;
        next += graph->parameter_count;
    }
    return next == node->operand_count || reject(inference, "has more operands than its branches take");
}

static bool infer_custom_call(Inference *inference) {
    const Node *node = inference->node;
    Integers aliases = node->attributes[CUSTOM_CALL_ALIASES];
    inference->result_count = aliases.count;
    for (int at = 0; at < aliases.count && at < node_result_count(node); at++) {
        int64_t operand = aliases.values[at];
        if (operand >= node->operand_count)
            return reject(inference, "has no operand %" PRId64 " for result %d to alias", operand, at);
        if (operand >= 0 &&
            shape_bytes(node->operands[operand]->shape) != shape_bytes(node_result_shape(node, at)))
            return reject(inference, "aliases result %d to operand %" PRId64 ", which has another size", at,
                          operand);
        if (operand >= 0 && integers_find(aliases, operand) < at)
            return reject(inference, "aliases two results to operand %" PRId64, operand);
    }
    return true;
}

// ---- The driver

typedef struct {
    bool (*infer)(Inference *inference);
    unsigned kinds; // Of the first operand. Zero allows all.
    int graph_count;
} OpRule;

static const OpRule rules[OP_COUNT] = {
    [OP_PARAMETER] = {.infer = infer_leaf},
    [OP_CONSTANT] = {.infer = infer_leaf},
    [OP_IOTA] = {.infer = infer_leaf},
    [OP_RESULT] = {.infer = infer_result},
    [OP_ABS] = {infer_real_valued, .kinds = SIGNED_INTEGERS | INEXACT},
    [OP_NEGATE] = {infer_elementwise, .kinds = NUMBERS},
    [OP_SIGN] = {infer_elementwise, .kinds = SIGNED_INTEGERS | INEXACT},
    [OP_NOT] = {infer_elementwise, .kinds = PREDS | ALL_INTEGERS},
    [OP_POPULATION_COUNT] = {infer_elementwise, .kinds = ALL_INTEGERS},
    [OP_COUNT_LEADING_ZEROS] = {infer_elementwise, .kinds = ALL_INTEGERS},
    [OP_FLOOR] = {infer_elementwise, .kinds = FLOATS},
    [OP_CEIL] = {infer_elementwise, .kinds = FLOATS},
    [OP_ROUND_EVEN] = {infer_elementwise, .kinds = FLOATS},
    [OP_ROUND_AWAY] = {infer_elementwise, .kinds = FLOATS},
    [OP_IS_FINITE] = {infer_predicate, .kinds = FLOATS},
    [OP_SQRT] = {infer_elementwise, .kinds = INEXACT},
    [OP_REAL] = {infer_real_valued, .kinds = INEXACT},
    [OP_IMAG] = {infer_real_valued, .kinds = INEXACT},
    [OP_CONVERT] = {.infer = infer_convert},
    [OP_BITCAST_CONVERT] = {.infer = infer_bitcast_convert},
    [OP_REDUCE_PRECISION] = {infer_reduce_precision, .kinds = FLOATS},
    [OP_RSQRT] = {infer_elementwise, .kinds = INEXACT},
    [OP_CBRT] = {infer_elementwise, .kinds = INEXACT},
    [OP_EXP] = {infer_elementwise, .kinds = INEXACT},
    [OP_EXPM1] = {infer_elementwise, .kinds = INEXACT},
    [OP_LOG] = {infer_elementwise, .kinds = INEXACT},
    [OP_LOG1P] = {infer_elementwise, .kinds = INEXACT},
    [OP_LOGISTIC] = {infer_elementwise, .kinds = INEXACT},
    [OP_TANH] = {infer_elementwise, .kinds = INEXACT},
    [OP_SIN] = {infer_elementwise, .kinds = INEXACT},
    [OP_COS] = {infer_elementwise, .kinds = INEXACT},
    [OP_TAN] = {infer_elementwise, .kinds = INEXACT},
    [OP_ERF] = {infer_elementwise, .kinds = FLOATS},
    [OP_POWER] = {infer_elementwise, .kinds = NUMBERS},
    [OP_ATAN2] = {infer_elementwise, .kinds = INEXACT},
    [OP_ADD] = {.infer = infer_elementwise},
    [OP_SUBTRACT] = {infer_elementwise, .kinds = NUMBERS},
    [OP_MULTIPLY] = {.infer = infer_elementwise},
    [OP_DIVIDE] = {infer_elementwise, .kinds = NUMBERS},
    [OP_REMAINDER] = {infer_elementwise, .kinds = ALL_INTEGERS | FLOATS},
    [OP_MAXIMUM] = {.infer = infer_elementwise},
    [OP_MINIMUM] = {.infer = infer_elementwise},
    [OP_AND] = {infer_elementwise, .kinds = PREDS | ALL_INTEGERS},
    [OP_OR] = {infer_elementwise, .kinds = PREDS | ALL_INTEGERS},
    [OP_XOR] = {infer_elementwise, .kinds = PREDS | ALL_INTEGERS},
    [OP_SHIFT_LEFT] = {infer_elementwise, .kinds = ALL_INTEGERS},
    [OP_SHIFT_RIGHT_LOGICAL] = {infer_elementwise, .kinds = ALL_INTEGERS},
    [OP_SHIFT_RIGHT_ARITHMETIC] = {infer_elementwise, .kinds = ALL_INTEGERS},
    [OP_COMPLEX] = {.infer = infer_wide_float},
    [OP_COMPARE] = {.infer = infer_compare},
    [OP_SELECT] = {.infer = infer_select},
    [OP_CLAMP] = {.infer = infer_elementwise},
    [OP_BROADCAST] = {.infer = infer_broadcast},
    [OP_RESHAPE] = {.infer = infer_reshape},
    [OP_TRANSPOSE] = {.infer = infer_transpose},
    [OP_REVERSE] = {.infer = infer_reverse},
    [OP_SLICE] = {.infer = infer_slice},
    [OP_PAD] = {.infer = infer_pad},
    [OP_CONCATENATE] = {.infer = infer_concatenate},
    [OP_DYNAMIC_SLICE] = {.infer = infer_dynamic_slice},
    [OP_DYNAMIC_UPDATE_SLICE] = {.infer = infer_dynamic_update_slice},
    [OP_GATHER] = {.infer = infer_gather},
    [OP_COPY] = {.infer = infer_elementwise},
    [OP_SCATTER] = {infer_scatter, .graph_count = 1},
    [OP_REDUCE] = {infer_reduce, .graph_count = 1},
    [OP_REDUCE_WINDOW] = {infer_reduce_window, .graph_count = 1},
    [OP_SELECT_AND_SCATTER] = {infer_select_and_scatter, .graph_count = 2},
    [OP_MAP] = {infer_map, .graph_count = 1},
    [OP_DOT] = {.infer = infer_dot},
    [OP_CONVOLUTION] = {.infer = infer_convolution},
    [OP_SORT] = {infer_sort, .graph_count = 1},
    [OP_TOP_K] = {infer_top_k, .kinds = ORDERED},
    [OP_CALL] = {infer_call, .graph_count = 1},
    [OP_FUSION] = {infer_call, .graph_count = 1},
    [OP_WHILE] = {infer_while, .graph_count = 2},
    [OP_CONDITIONAL] = {infer_conditional, .graph_count = VARIADIC},
    [OP_CUSTOM_CALL] = {.infer = infer_custom_call},
    [OP_DOT_HALVES] = {.infer = infer_words},
    [OP_DOT_BYTES] = {.infer = infer_words},
    [OP_FMA] = {.infer = infer_wide_float},
    [OP_MULTIPLY_TF32] = {.infer = infer_single_float},
    [OP_MULTIPLY_UNTIL] = {.infer = infer_wide_float},
    [OP_SLIDE] = {.infer = infer_slide},
    [OP_SCAN] = {infer_scan, .graph_count = 1},
    [OP_ARGSORT] = {infer_argsort, .graph_count = VARIADIC},
};

static bool verify_results_fit(const Node *node, Error *error) {
    for (int at = 0; at < node_result_count(node); at++)
        if (!verify_shape(node_result_shape(node, at), node->position, error))
            return false;
    return true;
}

static bool apply_rule(Inference *inference, const Node *node, Error *error) {
    *inference = (Inference){.node = node, .error = error, .result_count = 1};
    const OpRule *rule = &rules[node->opcode];
    int wanted = op_info[node->opcode].operand_count;
    if (!rule->infer)
        return reject(inference, "cannot stand in a finished graph");
    if (wanted != VARIADIC && wanted != node->operand_count)
        return reject(inference, "takes %d operand%s, found %d", wanted, wanted == 1 ? "" : "s",
                      node->operand_count);
    if (wanted == VARIADIC && !node->operand_count && !node_has_trait(node, TRAIT_CONTROL))
        return reject(inference, "takes at least one operand");
    if (rule->graph_count != VARIADIC && rule->graph_count != node->graph_count)
        return reject(inference, "takes %d computations, found %d", rule->graph_count, node->graph_count);
    for (int at = 0; at < node->operand_count; at++)
        if ((node->operands[at]->results != NULL) != (node->opcode == OP_RESULT))
            return reject(inference, "cannot take %s as operand %d",
                          node->opcode == OP_RESULT ? "an array" : "a tuple", at);
    if (!node_has_trait(node, TRAIT_CONTROL) && node_has_effects(node))
        return reject(inference, "cannot take a computation with side effects");
    if (node->operand_count)
        inference->type = operand_shape(inference, 0).type;
    if (rule->kinds && !(rule->kinds >> type_info[inference->type].kind & 1))
        return reject_type(inference, inference->type);
    return verify_results_fit(node, error) && rule->infer(inference);
}

static Shape inferred_shape(const Inference *inference, int result) {
    const Node *node = inference->node;
    if (node->opcode == OP_CUSTOM_CALL)
        return node_result_shape(node, result);
    if (node_has_trait(node, TRAIT_CONTROL))
        return node->graphs[node->graph_count - 1]->results[result]->shape;
    ElementType type = inference->type;
    if (result)
        type = node->opcode == OP_TOP_K ? TYPE_S32 : operand_shape(inference, result).type;
    return shape_of(type, integers_of(&inference->sizes));
}

bool verify_node(const Node *node, Error *error) {
    Inference inference;
    if (!apply_rule(&inference, node, error))
        return false;
    if (inference.result_count != node_result_count(node))
        return reject(&inference, "gives %d result%s, but its shape has %d", inference.result_count,
                      inference.result_count == 1 ? "" : "s", node_result_count(node));
    for (int at = 0; at < inference.result_count; at++)
        if (!shapes_equal(inferred_shape(&inference, at), node_result_shape(node, at)))
            return reject(&inference, "gives %s, but its shape is %s",
                          shape_text(inferred_shape(&inference, at)).text,
                          shape_text(node_result_shape(node, at)).text);
    return true;
}

bool infer_results(Arena *arena, Node *prototype, Error *error) {
    Inference inference;
    if (!apply_rule(&inference, prototype, error))
        return false;
    Shape *results = NEW_ARRAY(arena, Shape, inference.result_count);
    for (int at = 0; at < inference.result_count; at++) {
        Shape shape = inferred_shape(&inference, at);
        results[at] = shape_of(shape.type, integers_copy(arena, shape_sizes(shape)));
    }
    prototype->result_count = inference.result_count;
    prototype->results = inference.result_count == 1 ? NULL : results;
    prototype->shape = inference.result_count == 1 ? results[0] : (Shape){0};
    return verify_results_fit(prototype, error);
}

static bool is_among_first(const Graph *graph, const Node *node, int count) {
    return node->id >= 0 && node->id < count && graph->nodes[node->id] == node;
}

static bool is_in_place(const Graph *graph, int at) {
    const Node *node = graph->nodes[at];
    for (int operand = 0; operand < node->operand_count; operand++)
        if (!is_among_first(graph, node->operands[operand], at))
            return false;
    if (node->opcode == OP_PARAMETER && !integers_equal(node->attributes[PARAMETER_NUMBER], INTEGERS(at)))
        return false;
    return node->id == at && (node->opcode == OP_PARAMETER) == (at < graph->parameter_count);
}

static bool verify_once(Arena *arena, PairMap *seen, const Graph *graph, Error *error) {
    if (pair_map_get(seen, graph, NULL))
        return true;
    pair_map_set(arena, seen, graph, NULL, seen);
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (!is_in_place(graph, at))
            return fail_at(error, node->position, "%s is out of order, or uses a node of another graph",
                           op_info[node->opcode].hlo_name);
        for (int used = 0; used < node->graph_count; used++)
            if (!verify_once(arena, seen, node->graphs[used], error))
                return false;
        if (!verify_node(node, error))
            return false;
    }
    for (int at = 0; at < graph->result_count; at++)
        if (!is_among_first(graph, graph->results[at], graph->node_count) || graph->results[at]->results)
            return fail(error, "result %d is not an array of its own graph", at);
    return arena_has_room(arena, error);
}

bool verify_graph(const Graph *graph, Error *error) {
    Arena scratch = {0};
    bool is_sound = arena_open(&scratch, error) && verify_once(&scratch, &(PairMap){0}, graph, error);
    arena_release(&scratch);
    return is_sound;
}
