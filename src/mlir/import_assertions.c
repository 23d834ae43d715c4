// The ops of the dialect `check`, and the custom calls that stand for them. Each becomes one of the calls of
// ffi/assertions.h, which has a side effect and so runs wherever control reaches it.
#include "mlir/importer.h"

#include "base/integer.h"
#include "ir/custom_call.h"

typedef struct {
    const char *name, *target;
    double op_tolerance; // The ops' defaults are stricter than the custom calls'.
} Form;

static const Form forms[] = {
    {"check.expect_eq", "check.expect_eq", 0},
    {"check.expect_eq_const", "check.expect_eq", 0},
    {"check.expect_almost_eq", "check.expect_almost_eq", 1e-4},
    {"check.expect_almost_eq_const", "check.expect_almost_eq", 1e-4},
    {"check.expect_close", "check.expect_close", 0},
    {"check.eq", "check.expect_almost_eq", 1e-4}, // It may give a result, which is true.
};

typedef LIST(CallAttribute) CallAttributes;

static void add_number(Step *step, CallAttributes *list, const char *name, double number) {
    Arena *scratch = step->importer->scratch;
    PUSH(scratch, list,
         (CallAttribute){name, CALL_SCALAR, TYPE_F64, 1, COPY_ARRAY(scratch, double, &number, 1)});
}

static void add_limit(Step *step, CallAttributes *list, const char *name, double fallback) {
    const MlirAttribute *limit = mlir_find(step->op->attributes, name);
    if (limit && (limit->kind != MLIR_NUMBER || limit->type->kind != MLIR_TYPE_SCALAR))
        REFUSE(step, "needs '%s' to be a number", name);
    else
        add_number(step, list, name, limit ? bits_to_double(limit->type->shape.type, limit->bits) : fallback);
}

Node *import_assertion(Step *step, Text name) {
    const Form *form = forms;
    while (form < forms + COUNT_OF(forms) && !text_is(name, form->name))
        form++;
    if (form == forms + COUNT_OF(forms))
        return REFUSE(step, "is not supported: '%.*s' is no known assertion", TEXT_ARGUMENTS(name));
    if (text_holds(name, "_const")) {
        Node *expected = build_value_attribute(step);
        if (!expected)
            return NULL;
        PUSH(step->importer->scratch, &step->operands, expected);
    }
    Node **operands = step->operands.items;
    if (step->operands.count != 2 || !shapes_equal(operands[0]->shape, operands[1]->shape))
        return REFUSE(step, "needs two tensors of one type to compare");
    CallAttributes attributes = {0};
    add_number(step, &attributes, "line", step->op->position.line);
    add_number(step, &attributes, "column", step->op->position.column);
    bool is_op = !text_is(step->op->name, "custom_call"), gives_result = text_is(name, "check.eq");
    if (form->op_tolerance && (is_op || gives_result))
        add_limit(step, &attributes, "tolerance", form->op_tolerance);
    if (is_op && text_is(name, "check.expect_close")) {
        add_limit(step, &attributes, "min_ulp_difference", 0);
        add_limit(step, &attributes, "max_ulp_difference", 1);
    }
    CustomCall call = {form->target,
                       .has_side_effect = true,
                       {.kind = CALL_DICTIONARY, .count = attributes.count, .data = attributes.items},
                       .operand_count = 2,
                       .operands = (CallArray[2]){{.is_token = false}}};
    Node *nothing = build_custom_call(step->builder, &call, operands);
    return nothing && gives_result && step->results.count
               ? build_splat_bits(step->builder, (Shape){.type = TYPE_PRED}, true)
               : nothing;
}
