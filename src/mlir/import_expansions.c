// Ops that are no single op of the IR: each becomes several, or none.
#include "mlir/importer.h"

#include "algorithms/algorithms.h"
#include "algorithms/fft.h"
#include "base/integer.h"
#include "ir/custom_call.h"
#include "math/formula.h"

Node *build_value_attribute(Step *step) {
    const MlirAttribute *value = mlir_find(step->op->attributes, "value");
    if (!value || value->kind != MLIR_TENSOR || value->type->kind != MLIR_TYPE_TENSOR)
        return REFUSE(step, "needs a dense tensor as its 'value'");
    Shape shape = value->type->shape;
    if (!shape_elements(shape))
        return build_constant(step->builder, shape, "");
    if (value->data && !value->is_splat)
        return build_constant(step->builder, shape, value->data);
    static const int64_t zeros[2];
    Module *module = step->importer->module;
    if (!value->data && !module->elided_constant.line)
        module->elided_constant = step->op->position;
    Node *scalar =
        build_constant(step->builder, (Shape){.type = shape.type}, value->data ? value->data : zeros);
    return build_broadcast(step->builder, scalar, shape_sizes(shape), (Integers){0});
}

Node *import_constant(Step *step) {
    return expect_counts(step, 0, 1) ? build_value_attribute(step) : NULL;
}

Node *import_identity(Step *step) {
    return build_tuple(step->builder, step->operands.count, step->operands.items);
}

Node *import_token(Step *step) {
    return build_constant(step->builder, token_shape, "");
}

Node *import_device_number(Step *step) {
    return build_splat_bits(step->builder, (Shape){.type = TYPE_U32}, 0);
}

Node *import_dimension_size(Step *step) {
    int64_t dimension = -1;
    if (!expect_counts(step, 1, 1) || !read_number(step, step->op->attributes, "dimension", &dimension))
        return NULL;
    Shape shape = step->operands.items[0]->shape;
    if (dimension < 0 || dimension >= shape.rank || shape.sizes[dimension] > INT32_MAX)
        return REFUSE(step, "needs a dimension of its operand whose size fits in 32 bits");
    return build_splat_bits(step->builder, (Shape){.type = TYPE_S32}, (uint64_t)shape.sizes[dimension]);
}

// With one device there is nothing to exchange. A reduction may still widen its type.
Node *import_collective(Step *step) {
    bool is_permutation = text_is(step->op->name, "collective_permute");
    const MlirAttribute *groups =
        mlir_find(step->op->attributes, is_permutation ? "source_target_pairs" : "replica_groups");
    Integers devices = {0};
    bool is_alone =
        !groups || groups->kind != MLIR_TENSOR || mlir_integers(step->importer->scratch, groups, &devices);
    for (int at = 0; at < devices.count; at++)
        is_alone &= devices.values[at] == 0;
    if (!is_alone)
        return REFUSE(step, "across several devices is not supported");
    int count = (int)smaller(step->operands.count, step->results.count);
    Node **nodes = step->operands.items;
    for (int at = 0; at < count; at++) {
        if (is_permutation && !devices.count) // A device that nothing is sent to gets zeros.
            nodes[at] = build_splat_bits(step->builder, shape_with_type(nodes[at]->shape, TYPE_U8), 0);
        if (is_permutation || step->op->regions.count)
            nodes[at] = build_convert(step->builder, nodes[at], step->results.items[at].type);
    }
    return build_tuple(step->builder, count, nodes);
}

static bool read_flag(Step *step, const char *name, bool *flag) {
    int64_t value = false;
    bool is_read = read_number(step, step->op->attributes, name, &value);
    *flag = value;
    return is_read;
}

// The position of an enumerator among the names, or -1 after a failure.
static int read_choice(Step *step, const char *attribute, const char *const *names, int count) {
    const MlirAttribute *value = mlir_find(step->op->attributes, attribute);
    int choice = value ? text_find(value->text, names, count) : -1;
    if (choice < 0)
        REFUSE(step, "needs a known value for '%s'", attribute);
    return choice;
}

// The default is XLA:CPU's.
Node *import_random_bits(Step *step) {
    static const char *const names[] = {"THREE_FRY", "PHILOX", "DEFAULT"};
    int choice = read_choice(step, "rng_algorithm", names, COUNT_OF(names));
    if (choice < 0 || !expect_counts(step, 1, 2))
        return NULL;
    return build_random_bits(step->builder, choice ? GENERATOR_PHILOX : GENERATOR_THREEFRY,
                             step->operands.items[0], step->results.items[1]);
}

// The last operand gives sizes, which a static result has already.
Node *import_random_numbers(Step *step) {
    int choice = read_choice(step, "rng_distribution", (const char *[]){"UNIFORM", "NORMAL"}, 2);
    return choice >= 0 && expect_counts(step, 3, 1)
               ? build_random_numbers(step->builder, choice, step->operands.items[0], step->operands.items[1],
                                      step->results.items[0])
               : NULL;
}

Node *import_batch_norm(Step *step) {
    const MlirAttribute *epsilon = mlir_find(step->op->attributes, "epsilon");
    int64_t feature = -1;
    if (!epsilon || epsilon->kind != MLIR_NUMBER || epsilon->type->kind != MLIR_TYPE_SCALAR)
        return REFUSE(step, "needs a number for 'epsilon'");
    BatchNorm kind = text_holds(step->op->name, "inference")  ? BATCH_NORM_INFERENCE
                     : text_holds(step->op->name, "training") ? BATCH_NORM_TRAINING
                                                              : BATCH_NORM_GRADIENT;
    return read_number(step, step->op->attributes, "feature_index", &feature)
               ? build_batch_norm(step->builder, kind, step->operands.count, step->operands.items, feature,
                                  bits_to_double(epsilon->type->shape.type, epsilon->bits))
               : NULL;
}

// An i1 is one bit here, though it takes a byte in memory.
Node *import_bitcast(Step *step) {
    if (!expect_counts(step, 1, 1))
        return NULL;
    Builder *builder = step->builder;
    Node *operand = step->operands.items[0];
    Shape from = operand->shape, to = step->results.items[0];
    if ((from.type == TYPE_PRED) == (to.type == TYPE_PRED))
        return build_step(step, (Node){.opcode = OP_BITCAST_CONVERT}, (ShapeList){0});
    Shape bits = from.type == TYPE_PRED ? from : to, whole = from.type == TYPE_PRED ? to : from;
    int width = type_info[whole.type].bits;
    if (type_is_complex(whole.type) || bits.rank != whole.rank + 1 || bits.sizes[whole.rank] != width ||
        !integers_equal(shape_sizes(whole), (Integers){whole.rank, bits.sizes}))
        return REFUSE(step, "between i1 and %s needs a real type, and a last dimension of its %d bits",
                      type_info[whole.type].name, width);
    ElementType word = integer_type(width, false), work = width < 8 ? TYPE_U8 : word;
    Term places = term_of(builder, build_iota(builder, shape_with_type(bits, work), whole.rank));
    if (from.type == TYPE_PRED) {
        Term placed = shift_left(convert(term_of(builder, operand), work), places);
        Node *joined = build_reduce(builder, OP_OR, placed.node, build_identity(builder, OP_OR, work),
                                    INTEGERS(whole.rank));
        return reinterpret(convert(term_of(builder, joined), word), to.type).node;
    }
    IntegerBuffer leading = {0};
    for (int at = 0; at < whole.rank; at++)
        append(&leading, at);
    Node *words = convert(reinterpret(term_of(builder, operand), word), work).node;
    words = build_broadcast(builder, words, shape_sizes(bits), integers_of(&leading));
    return unequal(bit_and(shift_right(term_of(builder, words), places), 1), 0).node;
}

Node *import_cholesky(Step *step) {
    bool is_lower;
    return expect_counts(step, 1, 1) && read_flag(step, "lower", &is_lower)
               ? build_cholesky(step->builder, step->operands.items[0], is_lower)
               : NULL;
}

Node *import_triangular_solve(Step *step) {
    int choice = read_choice(step, "transpose_a", transposition_names, TRANSPOSITIONS);
    TriangularForm form = {.is_transposed = choice > 0, .is_conjugated = choice > 1};
    if (choice < 0 || !expect_counts(step, 2, 1) || !read_flag(step, "left_side", &form.is_left) ||
        !read_flag(step, "lower", &form.is_lower) ||
        !read_flag(step, "unit_diagonal", &form.has_unit_diagonal))
        return NULL;
    return build_triangular_solve(step->builder, step->operands.items[0], step->operands.items[1], form);
}

Node *import_fft(Step *step) {
    int kind = read_choice(step, "fft_type", fft_kind_names, FFT_KINDS);
    Integers lengths = {0};
    return kind >= 0 && expect_counts(step, 1, 1) &&
                   read_list(step, step->op->attributes, "fft_length", &lengths)
               ? build_fft(step->builder, (FftKind)kind, step->operands.items[0], lengths)
               : NULL;
}
