// Ops with regions, and how each hands its graphs the outer values that they capture.
#include "mlir/importer.h"

#include "algorithms/algorithms.h"

static void push_all(Importer *importer, NodeList *list, Node *const *nodes, int count) {
    for (int at = 0; at < count; at++)
        PUSH(importer->scratch, list, nodes[at]);
}

static Scope *import_own_region(Step *step, int region, NodeList first_captured, NodeList *results) {
    Importer *importer = step->importer;
    return import_region(importer, step->op, &step->op->regions.items[region], importer->scope,
                         first_captured, results);
}

// What either region captures is state that the body passes on unchanged.
Node *import_while(Step *step) {
    Importer *importer = step->importer;
    if (step->op->regions.count != 2)
        return REFUSE(step, "needs a condition and a body");
    NodeList decision = {0}, next = {0};
    Scope *condition = import_own_region(step, 0, (NodeList){0}, &decision);
    Scope *body = condition ? import_own_region(step, 1, condition->captured, &next) : NULL;
    if (!body)
        return NULL;
    ShapeList extra = {0};
    FOR_EACH (node, body->captured) {
        capture(importer, condition, *node);
        PUSH(importer->scratch, &next, capture(importer, body, *node));
        PUSH(importer->scratch, &step->operands, *node);
        PUSH(importer->scratch, &extra, (*node)->shape);
    }
    const Graph *graphs[2];
    graphs[0] = builder_finish(&condition->builder, decision.count, decision.items);
    graphs[1] = builder_finish(&body->builder, next.count, next.items);
    return graphs[1] ? build_step(step, (Node){OP_WHILE, .graph_count = 2, .graphs = graphs}, extra) : NULL;
}

// Branches have no arguments, so each takes just what it captures.
Node *import_conditional(Step *step) {
    int count = step->op->regions.count;
    Shape selector = {.type = text_is(step->op->name, "if") ? TYPE_PRED : TYPE_S32};
    if (step->operands.count != 1 || !shapes_equal(step->operands.items[0]->shape, selector))
        return REFUSE(step, "needs one operand, of shape %s", shape_text(selector).text);
    const Graph **graphs = NEW_ARRAY(step->importer->scratch, const Graph *, count);
    for (int at = 0; at < count; at++) {
        if (step->op->regions.items[at].arguments.count)
            return REFUSE(step, "needs branches with no arguments");
        NodeList results = {0};
        Scope *branch = import_own_region(step, at, (NodeList){0}, &results);
        graphs[at] = branch ? builder_finish(&branch->builder, results.count, results.items) : NULL;
        if (!graphs[at])
            return NULL;
        push_all(step->importer, &step->operands, branch->captured.items, branch->captured.count);
    }
    return build_step(step, (Node){OP_CONDITIONAL, .graph_count = count, .graphs = graphs}, (ShapeList){0});
}

// The region takes the operands as its arguments, and then whatever it captures.
static const Graph *import_body(Step *step) {
    NodeList results = {0};
    if (step->op->regions.count != 1)
        return REFUSE(step, "needs one region");
    Scope *body = import_own_region(step, 0, (NodeList){0}, &results);
    if (!body)
        return NULL;
    push_all(step->importer, &step->operands, body->captured.items, body->captured.count);
    return builder_finish(&body->builder, results.count, results.items);
}

// A future is read as its value, so the work is simply done at the start.
Node *import_asynchronous(Step *step) {
    if (step->op->regions.count == 1 && !step->op->regions.items->arguments.count)
        step->operands.count = 0; // The region names them itself.
    const Graph *body = import_body(step);
    return body ? build_step(step, (Node){OP_CALL, .graph_count = 1, .graphs = &body}, (ShapeList){0}) : NULL;
}

Node *import_scan(Step *step) {
    ScanForm form = {0};
    int64_t is_reversed = false;
    int operands = step->operands.count;
    const Graph *body = import_body(step);
    if (!body || !read_number(step, step->op->attributes, "dimension", &form.dimension) ||
        !read_number(step, step->op->attributes, "is_reverse", &is_reversed))
        return NULL;
    if (step->operands.count != operands)
        return REFUSE(step, "needs a body that uses no outer value");
    form.is_reversed = is_reversed;
    return build_scan_loop(step->builder, form, body, operands, step->operands.items, step->results.count,
                           step->results.items);
}

// ---- Regions on scalars

// Gives a reducer or a comparator two parameters for each scalar that it captured, as if those were arrays
// to reduce or sort too. A reducer passes them on.
static const Graph *widen_graph(Step *step, const Graph *graph, int captured, bool is_comparator) {
    Builder builder = builder_open(step->importer->module, step->importer->error);
    builder.position = step->op->position;
    int own = graph->parameter_count - captured;
    Node **arguments = NEW_ARRAY(step->importer->scratch, Node *, graph->parameter_count);
    for (int side = 0; side < 2; side++) {
        int first = is_comparator ? side * own : side * (own / 2);
        int end = is_comparator ? own : side ? own : own / 2;
        for (int at = first; at < end; at++)
            arguments[at] = build_parameter(&builder, graph->nodes[at]->shape);
        for (int at = own; at < graph->parameter_count; at++)
            for (int copy = 0; copy < (is_comparator ? 2 * side : 1); copy++)
                arguments[at] = build_parameter(&builder, graph->nodes[at]->shape);
    }
    Node *outcome = build_inline(&builder, graph, arguments);
    NodeList results = {0};
    for (int at = 0; at < graph->result_count; at++)
        PUSH(step->importer->scratch, &results, build_result(&builder, outcome, at));
    if (!is_comparator)
        push_all(step->importer, &results, arguments + own, captured);
    return builder_finish(&builder, results.count, results.items);
}

// Each captured scalar joins the op's arrays, and also its initial values or updates if it has those.
static bool pass_captured(Step *step, Opcode opcode, NodeList captured, ShapeList *extra) {
    Importer *importer = step->importer;
    NodeList old = step->operands, widened = {0};
    FOR_EACH (node, captured)
        if ((*node)->shape.rank || opcode == OP_SELECT_AND_SCATTER)
            return REFUSE(step, "has a region that uses an outer %s, which is not supported",
                          shape_text((*node)->shape).text);
    bool is_reducer = opcode != OP_SORT && opcode != OP_MAP;
    int arrays = is_reducer ? old.count / 2 : old.count;
    if (!arrays || !step->results.count)
        return REFUSE(step, "needs more operands or results");
    for (int side = 0; side <= is_reducer; side++) {
        push_all(importer, &widened, old.items + side * arrays, side ? old.count - arrays : arrays);
        Integers sizes = shape_sizes(widened.items[widened.count - 1]->shape);
        FOR_EACH (node, captured)
            PUSH(importer->scratch, &widened, build_broadcast(step->builder, *node, sizes, (Integers){0}));
    }
    for (int at = 0; opcode != OP_MAP && at < captured.count; at++)
        PUSH(importer->scratch, extra,
             shape_with_type(step->results.items[0], captured.items[at]->shape.type));
    step->operands = widened;
    return true;
}

// A reducer may work in wider types than its operands have.
static void promote_operands(Step *step, Opcode opcode, const Graph *reducer) {
    int arrays = step->operands.count / 2;
    if (opcode == OP_SORT || opcode == OP_MAP || opcode == OP_SELECT_AND_SCATTER ||
        arrays != reducer->result_count)
        return;
    for (int at = 0; at < 2 * arrays; at++) {
        Node **operand = &step->operands.items[at < arrays ? at : step->operands.count - 2 * arrays + at];
        const TypeInfo *from = &type_info[(*operand)->shape.type];
        ElementType type = reducer->results[at % arrays]->shape.type;
        bool is_same_kind = type_info[type].kind == from->kind ||
                            (type_is_integer(type) && type_is_integer((*operand)->shape.type));
        if (is_same_kind && type_info[type].bits >= from->bits)
            *operand = build_convert(step->builder, *operand, type);
    }
}

Node *build_with_regions(Step *step, Node prototype) {
    const Graph *graphs[2];
    ShapeList extra = {0};
    prototype.graphs = graphs;
    prototype.graph_count = prototype.opcode == OP_SELECT_AND_SCATTER ? 2 : 1;
    if (step->op->regions.count != prototype.graph_count)
        return REFUSE(step, "needs %s", prototype.graph_count == 1 ? "one region" : "two regions");
    for (int at = 0; at < prototype.graph_count; at++) {
        NodeList results = {0};
        Scope *scope = import_own_region(step, at, (NodeList){0}, &results);
        graphs[at] = scope ? builder_finish(&scope->builder, results.count, results.items) : NULL;
        if (!graphs[at])
            return NULL;
        promote_operands(step, prototype.opcode, graphs[at]);
        if (!scope->captured.count)
            continue;
        if (!pass_captured(step, prototype.opcode, scope->captured, &extra))
            return NULL;
        if (prototype.opcode != OP_MAP)
            graphs[at] = widen_graph(step, graphs[at], scope->captured.count, prototype.opcode == OP_SORT);
        if (!graphs[at])
            return NULL;
    }
    return build_step(step, prototype, extra);
}
