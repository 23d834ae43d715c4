// Values, tuples and scopes.
//
// A region may use the values around it, but a graph sees only its parameters. So the first use of an outer
// node captures it: it becomes one more parameter of each graph on the way in, or is built again there if it
// is a constant.
#include "mlir/importer.h"

#include "ir/custom_call.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *refuse_op(Importer *importer, const MlirOp *op, const char *format, ...) {
    char cause[sizeof importer->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_at(importer->error, op->position, "%.*s %s", TEXT_ARGUMENTS(op->name), cause);
    return NULL;
}

bool is_of_dialect(Text name, const char *dialect) {
    size_t length = strlen(dialect);
    return name.length > length && name.start[length] == '.' && memcmp(name.start, dialect, length) == 0;
}

bool spend_parts(Importer *importer, const MlirOp *op, int64_t count) {
    if (count > importer->parts_left)
        return refuse_op(importer, op,
                         "has tuples or attributes that are too large for a program of this size");
    importer->parts_left -= count;
    return arena_has_room(importer->scratch, importer->error);
}

bool flatten_type(Importer *importer, const MlirOp *op, const MlirType *type, TypeList *arrays) {
    if (type->kind == MLIR_TYPE_TUPLE) {
        FOR_EACH (item, type->items)
            if (!spend_parts(importer, op, 1) || !flatten_type(importer, op, *item, arrays))
                return false;
        return true;
    }
    if (type->kind != MLIR_TYPE_TENSOR && type->kind != MLIR_TYPE_TOKEN)
        return refuse_op(importer, op, "uses %s, which is not supported",
                         type->flaw ? type->flaw : "a value that is not a tensor");
    if (type->shape.rank > MAX_INPUT_RANK)
        return refuse_op(importer, op, "uses rank %d, over the limit of %d", type->shape.rank,
                         MAX_INPUT_RANK);
    PUSH(importer->scratch, arrays, type);
    return true;
}

Shape shape_of_type(const MlirType *array) {
    return array->kind == MLIR_TYPE_TOKEN ? token_shape : array->shape;
}

static Binding *make_binding(Importer *importer, const MlirType *type, Node *const **nodes) {
    Binding *binding = NEW(importer->scratch, Binding);
    binding->scope = importer->scope;
    if (type->kind != MLIR_TYPE_TUPLE) {
        binding->node = *(*nodes)++;
        return binding;
    }
    binding->items = NEW_ARRAY(importer->scratch, Binding *, type->items.count);
    FOR_EACH (item, type->items)
        binding->items[binding->item_count++] = make_binding(importer, *item, nodes);
    return binding;
}

void bind_value(Importer *importer, MlirValue *value, Node *const **nodes) {
    value->binding = make_binding(importer, value->type, nodes);
}

static Node *build_again(Builder *builder, const Node *node) {
    if (node->opcode == OP_CONSTANT)
        return build_constant(builder, node->shape, node->data);
    if (node->opcode != OP_BROADCAST || node->operands[0]->opcode != OP_CONSTANT)
        return NULL;
    return build_broadcast(builder, build_again(builder, node->operands[0]), shape_sizes(node->shape),
                           node->attributes[DIMENSIONS]);
}

Node *capture(Importer *importer, Scope *scope, Node *outer_node) {
    Node *node = pair_map_get(&importer->captures, scope, outer_node);
    if (node)
        return node;
    node = build_again(&scope->builder, outer_node);
    if (!node) {
        node = build_parameter(&scope->builder, outer_node->shape);
        PUSH(importer->scratch, &scope->captured, outer_node);
    }
    pair_map_set(importer->scratch, &importer->captures, scope, outer_node, node);
    return node;
}

static Node *node_in(Importer *importer, Scope *scope, const Binding *binding) {
    if (scope == binding->scope)
        return binding->node;
    Node *outer_node = scope->outer ? node_in(importer, scope->outer, binding) : NULL;
    return outer_node ? capture(importer, scope, outer_node) : NULL;
}

static bool flatten_binding(Importer *importer, const MlirOp *op, const Binding *binding, NodeList *nodes) {
    if (binding && !binding->node) {
        for (int at = 0; at < binding->item_count; at++)
            if (!spend_parts(importer, op, 1) || !flatten_binding(importer, op, binding->items[at], nodes))
                return false;
        return true;
    }
    Node *node = binding ? node_in(importer, importer->scope, binding) : NULL;
    if (!node)
        return refuse_op(importer, op, "uses a value from outside its function");
    PUSH(importer->scratch, nodes, node);
    return arena_has_room(importer->scratch, importer->error) && !importer->error->failed;
}

bool flatten_operands(Importer *importer, const MlirOp *op, NodeList *nodes) {
    FOR_EACH (operand, op->operands)
        if (!flatten_binding(importer, op, (*operand)->binding, nodes))
            return false;
    return true;
}

static bool bind_parameters(Importer *importer, const MlirOp *owner, const MlirRegion *region) {
    Builder *builder = &importer->scope->builder;
    TypeList arrays = {0};
    FOR_EACH (argument, region->arguments)
        if (!flatten_type(importer, owner, (*argument)->type, &arrays))
            return false;
    for (int at = 0; at < arrays.count && !importer->error->failed; at++)
        build_parameter(builder, shape_of_type(arrays.items[at]));
    if (importer->error->failed)
        return false;
    Node *const *next = builder->parameters.items;
    FOR_EACH (argument, region->arguments)
        bind_value(importer, *argument, &next);
    return true;
}

Scope *import_region(Importer *importer, const MlirOp *owner, const MlirRegion *region, Scope *outer,
                     NodeList first_captured, NodeList *results) {
    Scope *scope = NEW(importer->scratch, Scope), *previous = importer->scope;
    *scope = (Scope){builder_open(importer->module, importer->error), .outer = outer};
    scope->builder.position = owner->position;
    importer->scope = scope;
    bool is_bound = bind_parameters(importer, owner, region);
    FOR_EACH (node, first_captured)
        capture(importer, scope, *node);
    bool is_imported = is_bound && import_ops(importer, owner, region, results);
    importer->scope = previous;
    if (outer && outer->height <= scope->height)
        outer->height = scope->height + 1;
    return is_imported ? scope : NULL;
}
