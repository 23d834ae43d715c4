// Expands CHLO's elementwise ops, which may broadcast as in NumPy, and its top_k and ragged_dot.
//
// A function of a narrow float is computed in f32 and rounded once. The formulas are in math/special.h.
#include "mlir/chlo.h"

#include "base/integer.h"
#include "formats/hlo_syntax.h"
#include "ir/verify.h"
#include "math/special.h"

#include <math.h>
#include <string.h>

enum {
    INTEGERS_ONLY = 1 << KIND_SIGNED | 1 << KIND_UNSIGNED,
    FLOATS = 1 << KIND_FLOAT,
    INEXACT = FLOATS | 1 << KIND_COMPLEX,
    NUMBERS = INEXACT | INTEGERS_ONLY,
};

// An op is a formula on the given kinds of type, or else an op of the IR.
typedef struct {
    const char *name;
    int kinds;
    Term (*unary)(Term);
    Term (*binary)(Term, Term);
    Opcode opcode;
} Elementwise;

static Term is_infinite(Term x) {
    return equal(absolute(x), INFINITY);
}

static Term is_positive_infinity(Term x) {
    return equal(x, INFINITY);
}

static Term is_negative_infinity(Term x) {
    return equal(x, -INFINITY);
}

static const Elementwise elementwise_ops[] = {
    {"acos", INEXACT, .unary = expand_acos},
    {"acosh", INEXACT, .unary = expand_acosh},
    {"asin", INEXACT, .unary = expand_asin},
    {"asinh", INEXACT, .unary = expand_asinh},
    {"atan", INEXACT, .unary = expand_atan},
    {"atanh", INEXACT, .unary = expand_atanh},
    {"bessel_i1e", FLOATS, .unary = expand_bessel_i1e},
    {"conj", NUMBERS, .unary = expand_conjugate},
    {"cosh", INEXACT, .unary = expand_cosh},
    {"digamma", FLOATS, .unary = expand_digamma},
    {"erf_inv", FLOATS, .unary = expand_erf_inv},
    {"erfc", FLOATS, .unary = expand_erfc},
    {"exp2", INEXACT, .unary = expand_binary_exponential},
    {"log2", INEXACT, .unary = expand_binary_logarithm},
    {"is_inf", FLOATS, .unary = is_infinite},
    {"is_neg_inf", FLOATS, .unary = is_negative_infinity},
    {"is_pos_inf", FLOATS, .unary = is_positive_infinity},
    {"lgamma", FLOATS, .unary = expand_lgamma},
    {"sinh", INEXACT, .unary = expand_sinh},
    {"square", NUMBERS, .unary = expand_square},
    {"mulhi", INTEGERS_ONLY, .binary = expand_multiply_high},
    {"next_after", FLOATS, .binary = expand_next_after},
    {"polygamma", FLOATS, .binary = expand_polygamma},
    {"zeta", FLOATS, .binary = expand_zeta},
    {"erf", .opcode = OP_ERF},
    {"tan", .opcode = OP_TAN},
    // These exist only with "broadcast_" before their names.
    {"add", .opcode = OP_ADD},
    {"and", .opcode = OP_AND},
    {"atan2", .opcode = OP_ATAN2},
    {"compare", .opcode = OP_COMPARE},
    {"complex", .opcode = OP_COMPLEX},
    {"divide", .opcode = OP_DIVIDE},
    {"maximum", .opcode = OP_MAXIMUM},
    {"minimum", .opcode = OP_MINIMUM},
    {"multiply", .opcode = OP_MULTIPLY},
    {"or", .opcode = OP_OR},
    {"power", .opcode = OP_POWER},
    {"remainder", .opcode = OP_REMAINDER},
    {"select", .opcode = OP_SELECT},
    {"shift_left", .opcode = OP_SHIFT_LEFT},
    {"shift_right_arithmetic", .opcode = OP_SHIFT_RIGHT_ARITHMETIC},
    {"shift_right_logical", .opcode = OP_SHIFT_RIGHT_LOGICAL},
    {"subtract", .opcode = OP_SUBTRACT},
    {"xor", .opcode = OP_XOR},
};

static bool drop_prefix(Text *text, const char *prefix) {
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->start, prefix, length) != 0)
        return false;
    *text = (Text){text->start + length, text->length - length};
    return true;
}

static const Elementwise *find_elementwise(Text name) {
    for (int at = 0; at < COUNT_OF(elementwise_ops); at++)
        if (text_is(name, elementwise_ops[at].name))
            return &elementwise_ops[at];
    return NULL;
}

bool chlo_replaces_composite(Text name) {
    return drop_prefix(&name, "chlo.") && (text_is(name, "top_k") || find_elementwise(name));
}

static Node *refuse(Builder *builder, const MlirOp *op, const char *reason) {
    fail_at(builder->error, op->position, "%.*s %s", TEXT_ARGUMENTS(op->name), reason);
    return NULL;
}

static Node *build_inferred(Builder *builder, const MlirOp *op, Node prototype) {
    prototype.position = op->position;
    return infer_results(builder->arena, &prototype, builder->error) ? build_node(builder, &prototype) : NULL;
}

static Node *build_checked_broadcast(Builder *builder, const MlirOp *op, Node *operand, Integers sizes,
                                     Integers dimensions) {
    return build_inferred(builder, op,
                          (Node){.opcode = OP_BROADCAST,
                                 .shape = shape_of(operand->shape.type, sizes),
                                 .operand_count = 1,
                                 .operands = &operand,
                                 .attributes = &dimensions});
}

// An operand of lower rank takes the last dimensions, unless the op says which.
static Node *broadcast_operand(Builder *builder, const MlirOp *op, Node *operand) {
    Shape shape = op->results.items[0]->type->shape;
    IntegerBuffer last = {0};
    for (int at = shape.rank - operand->shape.rank; at < shape.rank; at++)
        append(&last, at);
    Integers dimensions = integers_of(&last);
    const MlirAttribute *stated = mlir_find(op->attributes, "broadcast_dimensions");
    if (stated && operand->shape.rank && operand->shape.rank < shape.rank &&
        !mlir_integers(builder->arena, stated, &dimensions))
        return refuse(builder, op, "needs integers for broadcast_dimensions");
    return build_checked_broadcast(builder, op, operand, shape_sizes(shape), dimensions);
}

static Node *build_plain(Builder *builder, const MlirOp *op, Opcode opcode, Node *const *operands) {
    Node node = {.opcode = opcode, .operand_count = op->operands.count, .operands = operands};
    if (opcode != OP_COMPARE)
        return build_inferred(builder, op, node);
    const MlirAttribute *direction = mlir_find(op->attributes, "comparison_direction");
    const MlirAttribute *order = mlir_find(op->attributes, "compare_type");
    int number = direction ? text_find(direction->text, direction_names, DIRECTION_GE + 1) : -1;
    if (number < 0)
        return refuse(builder, op, "needs a comparison_direction such as LT");
    bool is_total = order && text_is(order->text, "TOTALORDER") && type_is_float(operands[0]->shape.type);
    node.attributes = (Integers[]){INTEGERS(number), INTEGERS(is_total)};
    return build_inferred(builder, op, node);
}

static Node *build_formula(Builder *builder, const MlirOp *op, const Elementwise *row,
                           Node *const *operands) {
    ElementType type = operands[0]->shape.type;
    Node *last = operands[op->operands.count - 1];
    if (!(row->kinds >> type_info[type].kind & 1)) {
        fail_at(builder->error, op->position, "%.*s is not defined on %s", TEXT_ARGUMENTS(op->name),
                type_info[type].name);
        return NULL;
    }
    if (!shapes_equal(operands[0]->shape, last->shape))
        return refuse(builder, op, "needs operands of one shape and type");
    ElementType wide = row->binary == expand_next_after ? type : type_for_formulas(type);
    Term x = convert(term_of(builder, operands[0]), wide);
    Term result = row->unary ? row->unary(x) : row->binary(x, convert(term_of(builder, last), wide));
    return type_of(result) == wide ? convert(result, type).node : result.node;
}

static Node *expand_elementwise(Builder *builder, const MlirOp *op, Text name, Node *const *given) {
    bool broadcasts = drop_prefix(&name, "broadcast_");
    const Elementwise *row = find_elementwise(name);
    if (!row)
        return refuse(builder, op, "is not supported");
    int count = row->unary ? 1 : row->binary ? 2 : op_info[row->opcode].operand_count;
    if (op->operands.count != count || op->results.count != 1)
        return refuse(builder, op, "has the wrong number of operands or results");
    Node *operands[3] = {0};
    for (int at = 0; at < count; at++)
        if (!(operands[at] = broadcasts ? broadcast_operand(builder, op, given[at]) : given[at]))
            return NULL;
    return row->unary || row->binary ? build_formula(builder, op, row, operands)
                                     : build_plain(builder, op, row->opcode, operands);
}

static Node *expand_constant_like(Builder *builder, const MlirOp *op, Shape shape) {
    const MlirAttribute *value = mlir_find(op->attributes, "value");
    if (value && value->kind == MLIR_NUMBER && value->type->kind == MLIR_TYPE_SCALAR)
        return build_splat_bits(builder, shape_with_type(shape, value->type->shape.type), value->bits);
    if (!value || value->kind != MLIR_TENSOR || value->type->kind != MLIR_TYPE_TENSOR || !value->data)
        return refuse(builder, op, "needs a number for its value");
    Node *scalar = build_constant(builder, value->type->shape, value->data);
    return build_checked_broadcast(builder, op, scalar, shape_sizes(shape), (Integers){0});
}

static Node *expand_top_k(Builder *builder, const MlirOp *op, Node *operand) {
    Shape shape = op->results.items[0]->type->shape;
    int64_t k;
    if (!mlir_integer(mlir_find(op->attributes, "k"), &k) || !shape.rank || k != shape.sizes[shape.rank - 1])
        return refuse(builder, op, "needs a k that is the last size of its results");
    return build_inferred(builder, op,
                          (Node){.opcode = OP_TOP_K,
                                 .shape = shape,
                                 .operand_count = 1,
                                 .operands = &operand,
                                 .attributes = &INTEGERS(true)});
}

// ---- ragged_dot is one dense product, whose left operand has a masked copy for each group. So the work
// grows with the number of groups, as it does in JAX's own lowering for a CPU.

enum { RAGGED = DOT_RIGHT_CONTRACTING + 1, GROUP, LISTS }; // Each is of the left operand, then of the right.

// Which dimensions of [group, left operand...] those of the group sizes stand for.
static IntegerBuffer place_group_sizes(const Integers *lists, int rank) {
    Integers batch = lists[DOT_LEFT_BATCH], contracting = lists[DOT_LEFT_CONTRACTING];
    int64_t ragged = lists[RAGGED].values[0];
    int contracted = integers_find(contracting, ragged);
    IntegerBuffer places = {0};
    for (int at = 0; rank > 1 && at < batch.count; at++)
        append(&places, batch.values[at] + 1);
    for (int at = 0; rank > 1 && at < contracted; at++)
        append(&places, contracting.values[at] + 1);
    for (int at = 0; rank > 1 && contracted < 0 && at < ragged; at++)
        if (integers_find(batch, at) < 0 && integers_find(contracting, at) < 0)
            append(&places, at + 1);
    append(&places, 0);
    return places;
}

static Node *mask_groups(Builder *builder, const MlirOp *op, const Integers *lists, Node *left,
                         Node *lengths) {
    int last = lengths->shape.rank - 1;
    IntegerBuffer sizes = {1, {lengths->shape.sizes[last]}}, inner = {0};
    for (int at = 0; at < left->shape.rank; at++) {
        append(&sizes, left->shape.sizes[at]);
        append(&inner, at + 1);
    }
    lengths = build_convert(builder, lengths, lengths->shape.type == TYPE_S32 ? TYPE_S32 : TYPE_S64);
    Node *ends = build_node(
        builder, &(Node){.opcode = OP_SCAN,
                         .shape = lengths->shape,
                         .operand_count = 1,
                         .operands = &lengths,
                         .graph_count = 1,
                         .graphs = (const Graph *[]){build_monoid(builder, OP_ADD, lengths->shape.type)},
                         .attributes = (Integers[]){INTEGERS(last), INTEGERS(false)}});
    Node *starts = build_binary(builder, OP_SUBTRACT, ends, lengths);
    IntegerBuffer places = place_group_sizes(lists, last + 1);
    if (!(ends = build_checked_broadcast(builder, op, ends, integers_of(&sizes), integers_of(&places))) ||
        !(left = build_checked_broadcast(builder, op, left, integers_of(&sizes), integers_of(&inner))))
        return NULL;
    starts = build_broadcast(builder, starts, integers_of(&sizes), integers_of(&places));
    Term place = term_of(builder, build_iota(builder, ends->shape, (int)lists[RAGGED].values[0] + 1));
    Term is_inside = bit_and(at_least(place, term_of(builder, starts)), less(place, term_of(builder, ends)));
    Term zero = convert(splat_like(place, 0), left->shape.type);
    return choose(is_inside, term_of(builder, left), zero).node;
}

static IntegerBuffer shifted(Integers list, int offset) {
    IntegerBuffer moved = {0};
    for (int at = 0; at < list.count; at++)
        append(&moved, list.values[at] + offset);
    return moved;
}

static bool read_lists(Builder *builder, const MlirOp *op, Node *const *operands, Integers *lists) {
    static const char *const names[LISTS] = {"lhs_batching_dimensions",    "rhs_batching_dimensions",
                                             "lhs_contracting_dimensions", "rhs_contracting_dimensions",
                                             "lhs_ragged_dimensions",      "rhs_group_dimensions"};
    for (int list = 0; list < LISTS; list++) {
        const MlirAttribute *attribute = mlir_find(op->attributes, names[list]);
        int rank = operands[list % 2]->shape.rank;
        if (rank > MAX_INPUT_RANK || (attribute && !mlir_integers(builder->arena, attribute, &lists[list])) ||
            lists[list].count > rank)
            return false;
        for (int at = 0; at < lists[list].count; at++)
            if (lists[list].values[at] < 0 || lists[list].values[at] >= rank)
                return false;
    }
    return lists[RAGGED].count == 1;
}

static Node *expand_ragged_dot(Builder *builder, const MlirOp *op, Node *const *operands) {
    Integers lists[LISTS] = {0};
    if (!read_lists(builder, op, operands, lists) || !operands[2]->shape.rank ||
        !type_is_integer(operands[2]->shape.type))
        return refuse(builder, op, "needs dimensions in range, one ragged one, and an array of group sizes");
    Node *factors[] = {operands[0], operands[1]};
    Integers attributes[DOT_ATTRIBUTES] = {0};
    memcpy(attributes, lists, RAGGED * sizeof *lists);
    Node dot = {.opcode = OP_DOT,
                .shape = op->results.items[0]->type->shape,
                .operand_count = 2,
                .operands = factors,
                .attributes = attributes};
    bool is_batch = integers_find(lists[DOT_LEFT_BATCH], lists[RAGGED].values[0]) >= 0;
    bool is_contracted = integers_find(lists[DOT_LEFT_CONTRACTING], lists[RAGGED].values[0]) >= 0;
    if (lists[GROUP].count != (!is_batch && !is_contracted))
        return refuse(builder, op,
                      "needs one group dimension if its ragged dimension is free, and else none");
    if (is_batch)
        return build_inferred(builder, op, dot);
    if (!(factors[0] = mask_groups(builder, op, lists, operands[0], operands[2])))
        return NULL;
    IntegerBuffer batch = shifted(lists[DOT_LEFT_BATCH], 1), left = shifted(lists[DOT_LEFT_CONTRACTING], 1);
    IntegerBuffer right = shifted(lists[DOT_RIGHT_CONTRACTING], 0);
    if (!is_contracted) {
        append(&left, 0);
        append(&right, lists[GROUP].values[0]);
    }
    attributes[DOT_LEFT_BATCH] = integers_of(&batch);
    attributes[DOT_LEFT_CONTRACTING] = integers_of(&left);
    attributes[DOT_RIGHT_CONTRACTING] = integers_of(&right);
    Node *product = build_inferred(builder, op, dot);
    if (!product || !is_contracted)
        return product;
    IntegerBuffer order = {1, {batch.count}}; // The groups follow the batch, and must come first.
    for (int at = 0; at < product->shape.rank; at++)
        if (at != batch.count)
            append(&order, at);
    return build_transpose(builder, product, integers_of(&order));
}

Node *chlo_expand(Builder *builder, const MlirOp *op, Node *const *operands) {
    Text name = op->name;
    drop_prefix(&name, "chlo.");
    bool is_ragged = text_is(name, "ragged_dot"), is_top_k = text_is(name, "top_k");
    if (!is_ragged && !is_top_k && !text_is(name, "constant_like"))
        return expand_elementwise(builder, op, name, operands);
    if (op->operands.count != (is_ragged ? 3 : 1) || op->results.count != 1 + is_top_k)
        return refuse(builder, op, "has the wrong number of operands or results");
    if (is_ragged)
        return expand_ragged_dot(builder, op, operands);
    return is_top_k ? expand_top_k(builder, op, operands[0])
                    : expand_constant_like(builder, op, operands[0]->shape);
}
