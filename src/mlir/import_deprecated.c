// Ops that StableHLO still accepts but leaves out of its specification, as the ops that replace them.
#include "mlir/importer.h"

#include "ir/verify.h"

#include <string.h>

// A failure is left in the builder's error, and then the operand comes back.
static Node *build_verified(Step *step, Node prototype) {
    prototype.position = step->op->position;
    return !step->importer->error->failed && verify_node(&prototype, step->importer->error)
               ? build_node(step->builder, &prototype)
               : prototype.operands[0];
}

// The labels of the operands and then of the result, from "ab,bc->ac". False unless each names every
// dimension once.
static bool split_labels(const Step *step, Text formula, Text *labels) {
    const char *at = formula.start, *end = at + formula.length;
    for (int array = 0; array <= step->operands.count; array++) {
        bool is_result = array == step->operands.count;
        int rank = is_result ? step->results.items->rank : step->operands.items[array]->shape.rank;
        const char *mark = is_result ? "" : array + 1 < step->operands.count ? "," : "->";
        if (rank > MAX_INPUT_RANK || (size_t)(end - at) < (size_t)rank + strlen(mark) ||
            memcmp(at + rank, mark, strlen(mark)) != 0)
            return false;
        labels[array] = (Text){at, (size_t)rank};
        for (int label = 0; label < rank; label++)
            if (!strchr("abcdefghijklmnopqrstuvwxyz", at[label] | ' ') ||
                memchr(at, at[label], (size_t)label))
                return false;
        at += (size_t)rank + strlen(mark);
    }
    return at == end;
}

// A sum of products over every label, the result's first.
Node *import_einsum(Step *step) {
    int count = text_is(step->op->name, "einsum") ? 2 : 1;
    const MlirAttribute *formula = mlir_find(step->op->attributes, "einsum_config");
    Text labels[3] = {0};
    if (!expect_counts(step, count, 1))
        return NULL;
    if (!formula || !formula->text.length || !split_labels(step, formula->text, labels))
        return REFUSE(
            step,
            "needs an 'einsum_config' with one distinct letter for each dimension, such as \"ab,bc->ac\"");
    Shape result = step->results.items[0];
    IntegerBuffer letters = {0}, sizes = {0}, summed = {0}, places[2] = {0};
    for (int at = 0; at < result.rank; at++) {
        append(&letters, labels[count].start[at]);
        append(&sizes, result.sizes[at]);
    }
    for (int side = 0; side < count; side++)
        for (int at = 0; at < (int)labels[side].length; at++) {
            if (integers_find(integers_of(&letters), labels[side].start[at]) < 0) {
                append(&summed, letters.count);
                append(&letters, labels[side].start[at]);
                append(&sizes, step->operands.items[side]->shape.sizes[at]);
            }
            append(&places[side], integers_find(integers_of(&letters), labels[side].start[at]));
        }
    ElementType type = type_is_float(result.type) ? type_for_arithmetic(result.type) : result.type;
    Shape domain = shape_of(type, integers_of(&sizes));
    if (domain.rank > MAX_INPUT_RANK)
        return REFUSE(step, "has over %d labels", MAX_INPUT_RANK);
    Node *terms = NULL;
    for (int side = 0; side < count; side++) {
        Node *factor = build_convert(step->builder, step->operands.items[side], type);
        factor = build_verified(step,
                                (Node){OP_BROADCAST, .shape = domain, .operand_count = 1, .operands = &factor,
                                       .attributes = (Integers[]){integers_of(&places[side])}});
        if (step->importer->error->failed)
            return NULL;
        terms = side ? build_binary(step->builder, OP_MULTIPLY, terms, factor) : factor;
    }
    Node *zero =
        build_convert(step->builder, build_splat_bits(step->builder, (Shape){.type = TYPE_U8}, 0), type);
    return build_convert(step->builder,
                         build_reduce(step->builder, OP_ADD, terms, zero, integers_of(&summed)), result.type);
}

// result[batch, before, place, after] = operand[batch, before, index[batch, place], after]
Node *import_index_select(Step *step) {
    int64_t dimension = 0, batch = 0;
    if (!expect_counts(step, 2, 1) || !read_number(step, step->op->attributes, "dim", &dimension) ||
        !read_number(step, step->op->attributes, "batch_dims", &batch))
        return NULL;
    Shape operand = step->operands.items[0]->shape;
    int index_rank = step->operands.items[1]->shape.rank;
    dimension += dimension < 0 ? operand.rank : 0;
    batch += batch < 0 ? index_rank : 0;
    if (batch < 0 || batch > index_rank || dimension < batch || dimension >= operand.rank)
        return REFUSE(step, "needs 'dim' and 'batch_dims' in range");
    IntegerBuffer batching = {0}, windows = {0}, sizes = {0};
    for (int at = 0; at < operand.rank; at++) {
        append(&sizes, at < batch || at == dimension ? operand.sizes[at] > 0 : operand.sizes[at]);
        if (at < batch)
            append(&batching, at);
        else if (at != dimension)
            append(&windows, at < dimension ? at : at - 1 + index_rank - batch);
    }
    Integers lists[GATHER_ATTRIBUTES] = {
        [SLICES_WINDOW_DIMENSIONS] = integers_of(&windows), [SLICES_COLLAPSED] = INTEGERS(dimension),
        [SLICES_START_MAP] = INTEGERS(dimension),           [SLICES_OPERAND_BATCH] = integers_of(&batching),
        [SLICES_INDICES_BATCH] = integers_of(&batching),    [SLICES_INDEX_VECTOR] = INTEGERS(index_rank),
        [GATHER_SLICE_SIZES] = integers_of(&sizes)};
    return build_step(step, (Node){OP_GATHER, .attributes = lists}, (ShapeList){0});
}
