// Calls of functions, composites and custom calls. Some of the last two name an op that fusee has itself.
#include "mlir/importer.h"

#include "base/integer.h"
#include "ir/custom_call.h"
#include "ir/verify.h"
#include "mlir/chlo.h"

#include <stdio.h>
#include <string.h>

static const MlirAttribute absent;

static const MlirAttribute *attribute_of(const Step *step, const char *name) {
    const MlirAttribute *attribute = mlir_find(step->op->attributes, name);
    return attribute ? attribute : &absent;
}

static Node *call_function(Step *step, const char *attribute) {
    const Graph *graph = import_function(step, attribute_of(step, attribute));
    return graph ? build_step(step, (Node){OP_CALL, .graph_count = 1, .graphs = &graph}, (ShapeList){0})
                 : NULL;
}

Node *import_call(Step *step) {
    return call_function(step, "callee");
}

static Node *expand_as(Step *step, Text name, MlirEntries attributes) {
    FOR_EACH (operand, step->op->operands)
        if (!(*operand)->binding->node)
            return REFUSE(step, "cannot take a tuple as an operand");
    FOR_EACH (result, step->op->results)
        if ((*result)->type->kind != MLIR_TYPE_TENSOR)
            return REFUSE(step, "can give only tensors");
    MlirOp op = *step->op;
    op.name = name;
    op.attributes = attributes;
    return chlo_expand(step->builder, &op, step->operands.items);
}

Node *import_chlo(Step *step) {
    return expand_as(step, step->op->name, step->op->attributes);
}

Node *import_composite(Step *step) {
    Text name = attribute_of(step, "name")->text;
    if (chlo_replaces_composite(name))
        return expand_as(step, name, attribute_of(step, "composite_attributes")->entries);
    return call_function(step, "decomposition");
}

// ---- Custom calls that stand for ops

// Before composites existed, CHLO's ops travelled as calls of "mhlo.erf" and the like.
static Node *import_encoded_op(Step *step, Text target) {
    MlirEntries attributes = attribute_of(step, "mhlo.attributes")->entries;
    int64_t is_largest = true;
    if (!read_number(step, attributes, "largest", &is_largest))
        return NULL;
    if (text_is(target, "mhlo.topk"))
        return build_step(step, (Node){OP_TOP_K, .attributes = &INTEGERS(is_largest)}, (ShapeList){0});
    char name[128];
    int length = snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(target));
    name[0] = 'c';
    return expand_as(step, (Text){name, (size_t)length}, attributes);
}

// The exact answer: the start of a sort, which the simplifier then narrows to what is read.
static Node *import_approximate_top_k(Step *step, MlirEntries configuration) {
    MlirEntries called = attribute_of(step, "called_computations")->entries;
    int count = step->results.count;
    int64_t dimension = -1;
    if (!read_number(step, configuration, "reduction_dim", &dimension) ||
        !expect_counts(step, 2 * count, count))
        return NULL;
    const Graph *comparator = import_function(step, called.count == 1 ? called.items->value : NULL);
    Node sort = {OP_SORT,
                 .operand_count = count,
                 .operands = step->operands.items,
                 .graph_count = 1,
                 .graphs = &comparator,
                 .attributes = (Integers[]){INTEGERS(dimension), INTEGERS(true)},
                 .position = step->op->position};
    if (!comparator || !infer_results(step->importer->scratch, &sort, step->importer->error))
        return NULL;
    Shape all = node_result_shape(&sort, 0), kept = step->results.items[0];
    if (kept.rank != all.rank || kept.sizes[dimension] > all.sizes[dimension])
        return REFUSE(step, "cannot take %s from %s", shape_text(kept).text, shape_text(all).text);
    Node *sorted = build_node(step->builder, &sort), **results = step->operands.items;
    for (int at = 0; at < count; at++)
        results[at] = build_slice_along(step->builder, build_result(step->builder, sorted, at),
                                        (int)dimension, 0, kept.sizes[dimension]);
    return build_tuple(step->builder, count, results);
}

// ---- Calls of handlers

static const char *terminated(Step *step, Text text) {
    if (!spend_parts(step->importer, step->op, 1 + (int64_t)text.length / 16))
        return "";
    char *copy = arena_allocate(step->importer->scratch, text.length + 1);
    return text.length ? memcpy(copy, text.start, text.length) : copy;
}

static bool convert_array(Step *step, const MlirAttribute *tensor, CallAttribute *array) {
    Shape shape = tensor->type->shape;
    *array = (CallAttribute){array->name, CALL_ARRAY, shape.type, shape_elements(shape), tensor->data};
    if (!spend_parts(step->importer, step->op, shape_bytes(shape) / 16))
        return false;
    if (!tensor->is_splat)
        return true;
    char *data =
        arena_try_allocate(step->importer->scratch, (size_t)shape_bytes(shape), step->importer->error);
    for (int64_t at = 0; data && at < array->count; at++)
        memcpy(data + at * type_bytes(shape.type), tensor->data, (size_t)type_bytes(shape.type));
    array->data = data;
    return data;
}

// The name is set already.
static bool convert_attribute(Step *step, const MlirAttribute *from, CallAttribute *to) {
    if (from->kind == MLIR_NUMBER && from->type->kind == MLIR_TYPE_SCALAR) {
        *to = (CallAttribute){to->name, CALL_SCALAR, from->type->shape.type, 1, &from->bits};
        return true;
    }
    if (from->kind == MLIR_STRING) {
        *to = (CallAttribute){to->name, CALL_STRING, .count = (int64_t)from->text.length,
                              .data = from->text.start};
        return spend_parts(step->importer, step->op, to->count / 16);
    }
    if (from->kind == MLIR_TENSOR && from->type->kind == MLIR_TYPE_TENSOR &&
        (from->data || !shape_elements(from->type->shape)))
        return convert_array(step, from, to);
    if (from->kind != MLIR_DICTIONARY)
        return REFUSE(step, "cannot pass on '%.100s', which is no number, string, array or dictionary",
                      to->name);
    if (!spend_parts(step->importer, step->op, from->entries.count))
        return false;
    CallAttribute *entries = NEW_ARRAY(step->importer->scratch, CallAttribute, from->entries.count);
    *to = (CallAttribute){to->name, CALL_DICTIONARY, .count = from->entries.count, .data = entries};
    FOR_EACH (entry, from->entries) {
        entries->name = terminated(step, entry->name);
        if (!convert_attribute(step, entry->value, entries++))
            return false;
    }
    return true;
}

// JAX keeps a typed configuration in a second attribute, whatever API version it names.
static const MlirAttribute *configuration_of(const Step *step) {
    enum { TYPED_API_VERSION = 4 };
    static const MlirAttribute no_entries = {.kind = MLIR_DICTIONARY},
                               no_text = {MLIR_STRING, .text.start = ""};
    const MlirAttribute *typed = attribute_of(step, "mhlo.backend_config");
    const MlirAttribute *plain = attribute_of(step, "backend_config");
    if (typed->kind == MLIR_DICTIONARY)
        return typed;
    if (plain->kind == MLIR_DICTIONARY || plain->text.length)
        return plain;
    int64_t version;
    return mlir_integer(attribute_of(step, "api_version"), &version) && version == TYPED_API_VERSION
               ? &no_entries
               : &no_text;
}

static CallArray *describe_arrays(Step *step, bool are_results) {
    const MlirOp *op = step->op;
    TypeList types = {0};
    for (int at = 0; at < (are_results ? op->results.count : op->operands.count); at++)
        if (!flatten_type(step->importer, op,
                          (are_results ? op->results.items : op->operands.items)[at]->type, &types))
            return NULL;
    const char *name = are_results ? "result_layouts" : "operand_layouts";
    MlirEntries layouts = attribute_of(step, name)->entries;
    if (types.count != (are_results ? step->results.count : step->operands.count) ||
        (layouts.count && layouts.count != types.count))
        return REFUSE(step, "needs one entry in '%s' for each array", name);
    CallArray *arrays = NEW_ARRAY(step->importer->scratch, CallArray, types.count);
    for (int at = 0; at < types.count; at++) {
        arrays[at].shape = are_results ? step->results.items[at] : step->operands.items[at]->shape;
        arrays[at].is_token = types.items[at]->kind == MLIR_TYPE_TOKEN;
        if (layouts.count && !arrays[at].is_token &&
            !mlir_integers(step->importer->scratch, layouts.items[at].value, &arrays[at].layout))
            return REFUSE(step, "needs lists of dimensions in '%s'", name);
    }
    return arrays;
}

static bool read_alias(Step *step, MlirEntries alias, CallArray *results) {
    Integers output = {0}, inner = {0};
    int64_t operand = 0;
    if (!read_list(step, alias, "output_tuple_indices", &output) ||
        !read_list(step, alias, "operand_tuple_indices", &inner) ||
        !read_number(step, alias, "operand_index", &operand))
        return false;
    if (inner.count || output.count > 1 || step->operands.count != step->op->operands.count)
        return REFUSE(step, "has an alias into a nested tuple, which is not supported");
    int64_t result = output.count ? output.values[0] : 0;
    if (result < 0 || result >= step->results.count || results[result].is_aliased || operand < 0 ||
        operand >= step->operands.count)
        return REFUSE(step, "has an alias that is out of range or given twice");
    results[result].is_aliased = true;
    results[result].operand = (int)operand;
    return true;
}

Node *import_custom_call(Step *step) {
    Text target = attribute_of(step, "call_target_name")->text;
    const MlirAttribute *configuration = configuration_of(step);
    if (is_annotation_target(target))
        return import_identity(step);
    if (text_is(target, "ApproxTopK"))
        return import_approximate_top_k(step, configuration->entries);
    if (is_of_dialect(target, "check"))
        return import_assertion(step, target);
    if (is_of_dialect(target, "mhlo"))
        return import_encoded_op(step, target);
    if (attribute_of(step, "called_computations")->entries.count)
        return REFUSE(step, "'%.*s' calls computations, which is not supported", TEXT_ARGUMENTS(target));
    CallArray *operands = describe_arrays(step, false), *results = describe_arrays(step, true);
    CustomCall call = {terminated(step, target),
                       .configuration.name = "",
                       .operand_count = step->operands.count,
                       .result_count = step->results.count,
                       .operands = operands,
                       .results = results};
    int64_t has_side_effect = false;
    if (step->importer->error->failed || !operands || !results ||
        !read_number(step, step->op->attributes, "has_side_effect", &has_side_effect) ||
        !convert_attribute(step, configuration, &call.configuration))
        return NULL;
    call.has_side_effect = has_side_effect;
    FOR_EACH (alias, attribute_of(step, "output_operand_aliases")->entries)
        if (!read_alias(step, alias->value->entries, results))
            return NULL;
    return build_custom_call(step->builder, &call, step->operands.items);
}
