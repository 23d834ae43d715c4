// Ops that are no single op of the IR: each becomes several, or none.
#include "mlir/importer.h"

#include "algorithms/algorithms.h"
#include "algorithms/fft.h"
#include "base/integer.h"
#include "ir/custom_call.h"

Node *import_constant(Step *step) {
    const MlirAttribute *value = mlir_find(step->op->attributes, "value");
    if (!value || value->kind != MLIR_TENSOR || value->type->kind != MLIR_TYPE_TENSOR)
        return REFUSE(step, "needs a dense tensor as its 'value'");
    if (!expect_counts(step, 0, 1))
        return NULL;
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

Node *import_cholesky(Step *step) {
    bool is_lower;
    return expect_counts(step, 1, 1) && read_flag(step, "lower", &is_lower)
               ? build_cholesky(step->builder, step->operands.items[0], is_lower)
               : NULL;
}

Node *import_triangular_solve(Step *step) {
    static const char *const names[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
    int choice = read_choice(step, "transpose_a", names, COUNT_OF(names));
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
