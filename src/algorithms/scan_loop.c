// A scan with any body, as a while loop. Its state is a counter, the inputs, the outputs and the carries.
#include "algorithms/algorithms.h"

#include "math/formula.h"

typedef struct {
    ScanForm form;
    const Graph *body;
    int inputs, outputs, carries;
    int64_t length;
} Scan;

// Whether `whole` is `slice` with the scanned dimension put in. The first to be asked sets its length.
static bool is_slice_of(Scan *scan, Shape slice, Shape whole) {
    int64_t dimension = scan->form.dimension;
    if (slice.type != whole.type || slice.rank + 1 != whole.rank || dimension < 0 || dimension >= whole.rank)
        return false;
    for (int at = 0; at < slice.rank; at++)
        if (slice.sizes[at] != whole.sizes[at + (at >= dimension)])
            return false;
    scan->length = scan->length < 0 ? whole.sizes[dimension] : scan->length;
    return scan->length == whole.sizes[dimension];
}

static bool fits_body(Scan *scan, int operand_count, Node *const *operands, int result_count,
                      const Shape *results) {
    const Graph *body = scan->body;
    if (body->parameter_count != operand_count || body->result_count != result_count)
        return false;
    while (scan->inputs < operand_count &&
           is_slice_of(scan, body->nodes[scan->inputs]->shape, operands[scan->inputs]->shape))
        scan->inputs++;
    scan->carries = operand_count - scan->inputs;
    scan->outputs = result_count - scan->carries;
    for (int at = 0; at < scan->outputs; at++)
        if (!is_slice_of(scan, body->results[at]->shape, results[at]))
            return false;
    for (int at = 0; at < scan->carries && scan->outputs >= 0; at++) {
        Shape carry = operands[scan->inputs + at]->shape;
        if (!shapes_equal(carry, body->nodes[scan->inputs + at]->shape) ||
            !shapes_equal(carry, body->results[scan->outputs + at]->shape))
            return false;
    }
    return scan->outputs >= 0 && scan->length >= 0;
}

// The slice of `whole` at this place, or with an update, `whole` with that slice replaced.
static Node *build_at_place(Builder *builder, const Scan *scan, Node *whole, Node *update, Node *place) {
    Node *operands[2 + MAX_RANK] = {whole};
    IntegerBuffer sizes = {0};
    int count = update ? 2 : 1;
    for (int at = 0; at < whole->shape.rank; at++) {
        append(&sizes, at == scan->form.dimension ? 1 : whole->shape.sizes[at]);
        operands[count++] = at == scan->form.dimension ? place : build_splat(builder, place->shape, 0);
    }
    if (update)
        operands[1] = build_reshape(builder, update, integers_of(&sizes));
    return build_node(
        builder, &(Node){update ? OP_DYNAMIC_UPDATE_SLICE : OP_DYNAMIC_SLICE,
                         .shape = update ? whole->shape : shape_of(whole->shape.type, integers_of(&sizes)),
                         .operand_count = count, .operands = operands});
}

static const Graph *build_part(const Builder *outer, const Scan *scan, int count, Node *const *first,
                               bool is_condition) {
    Builder inner = builder_open(outer->module, outer->error), *builder = &inner;
    builder->position = outer->position;
    Node **state = NEW_ARRAY(builder->arena, Node *, count),
         **arguments = NEW_ARRAY(builder->arena, Node *, count);
    for (int at = 0; at < count; at++)
        state[at] = build_parameter(builder, first[at]->shape);
    Term counter = term_of(builder, state[0]);
    if (is_condition)
        return builder_finish(builder, 1, (Node *[]){less(counter, scan->length).node});
    Node *place = scan->form.is_reversed ? subtract(scan->length - 1, counter).node : counter.node;
    Node **outputs = state + 1 + scan->inputs;
    for (int at = 0; at < scan->body->parameter_count; at++)
        arguments[at] =
            at < scan->inputs
                ? build_reshape(builder, build_at_place(builder, scan, state[1 + at], NULL, place),
                                shape_sizes(scan->body->nodes[at]->shape))
                : state[1 + at + scan->outputs];
    Node *next = build_inline(builder, scan->body, arguments);
    for (int at = 0; at < scan->body->result_count; at++) {
        Node *result = build_result(builder, next, at);
        outputs[at] = at < scan->outputs ? build_at_place(builder, scan, outputs[at], result, place) : result;
    }
    state[0] = add(counter, 1).node;
    return builder_finish(builder, count, state);
}

Node *build_scan_loop(Builder *builder, ScanForm form, const Graph *body, int operand_count,
                      Node *const *operands, int result_count, const Shape *results) {
    Scan scan = {form, body, .length = -1};
    if (!fits_body(&scan, operand_count, operands, result_count, results)) {
        fail_at(builder->error, builder->position,
                "scan needs a body that takes and gives slices along its dimension, and then the carries");
        return NULL;
    }
    int count = 1 + scan.inputs + result_count;
    Node **state = NEW_ARRAY(builder->arena, Node *, count), **outputs = state + 1 + scan.inputs;
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, count);
    state[0] = build_splat(builder, (Shape){.type = TYPE_S64}, 0);
    for (int at = 0; at < operand_count; at++)
        state[1 + at + (at < scan.inputs ? 0 : scan.outputs)] = operands[at];
    for (int at = 0; at < scan.outputs; at++)
        outputs[at] = build_convert(builder, build_splat(builder, shape_with_type(results[at], TYPE_U8), 0),
                                    results[at].type);
    for (int at = 0; at < count; at++)
        shapes[at] = state[at]->shape;
    if (scan.length) {
        const Graph *graphs[] = {build_part(builder, &scan, count, state, true), NULL};
        if (!(graphs[1] = build_part(builder, &scan, count, state, false)))
            return NULL;
        Node *loop =
            build_node(builder, &(Node){OP_WHILE, .operand_count = count, .operands = state, .graph_count = 2,
                                        .graphs = graphs, .result_count = count, .results = shapes});
        for (int at = 0; at < result_count; at++)
            outputs[at] = build_result(builder, loop, 1 + scan.inputs + at);
    }
    return build_tuple(builder, result_count, outputs);
}
