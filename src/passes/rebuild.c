// Building steps that several passes share.
#include "passes/rebuild.h"

Builder builder_nested(const Builder *outer) {
    Builder inner = builder_open(outer->module, outer->error);
    inner.position = outer->position;
    inner.simplify = outer->simplify;
    inner.state = outer->state;
    return inner;
}

Node *build_unsimplified(Builder *builder, const Node *prototype) {
    Rule simplify = builder->simplify;
    builder->simplify = NULL;
    Node *node = build_node(builder, prototype);
    builder->simplify = simplify;
    return node;
}

Node *build_with_graphs(Builder *builder, const Node *prototype,
                        const Graph *(*rebuild)(const Builder *outer, const Graph *graph)) {
    const Graph **graphs = NEW_ARRAY(builder->arena, const Graph *, prototype->graph_count);
    for (int at = 0; at < prototype->graph_count; at++) {
        graphs[at] = rebuild(builder, prototype->graphs[at]);
        if (!graphs[at])
            return NULL;
    }
    Node node = *prototype;
    node.graphs = graphs;
    return build_unsimplified(builder, &node);
}

const int *source_use_counts(const Builder *builder, PairMap *counted) {
    int *uses = pair_map_get(counted, builder->source, NULL);
    if (!uses) {
        uses = graph_count_uses(builder->arena, builder->source);
        pair_map_set(builder->arena, counted, builder->source, NULL, uses);
    }
    return uses;
}

bool set_entry(Module *module, const Graph *graph) {
    if (graph)
        module->entry = graph;
    return graph != NULL;
}

Node **build_parameters_like(Builder *builder, const Graph *graph) {
    for (int at = 0; at < graph->parameter_count; at++) {
        builder->position = graph->nodes[at]->position;
        build_parameter(builder, graph->nodes[at]->shape);
    }
    return builder->parameters.items;
}

Node node_on_values(Builder *builder, const Node *node, Node *const *values, NodeList *operands) {
    operands->count = 0;
    for (int at = 0; at < node->operand_count; at++)
        PUSH(builder->arena, operands, values[node->operands[at]->id]);
    if (position_is_known(node->position))
        builder->position = node->position;
    Node prototype = *node;
    prototype.operands = operands->items;
    return prototype;
}

Node **bind_arguments(Builder *builder, const Graph *graph, Node *const *arguments) {
    Node **values = NEW_ARRAY(builder->arena, Node *, graph->node_count);
    for (int at = 0; at < graph->parameter_count; at++)
        values[at] = arguments[at];
    return values;
}

Node **results_among(Builder *builder, const Graph *graph, Node *const *values) {
    Node **results = NEW_ARRAY(builder->arena, Node *, graph->result_count);
    for (int at = 0; at < graph->result_count; at++)
        results[at] = values[graph->results[at]->id];
    return results;
}

Shape *shapes_of_values(Builder *builder, int count, Node *const *values) {
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, count);
    for (int at = 0; at < count; at++)
        shapes[at] = values[at]->shape;
    return shapes;
}

Node *build_filled(Builder *builder, Node *scalar, Integers sizes) {
    return build_broadcast(builder, scalar, sizes, (Integers){0});
}

Node *build_elementwise_like(Builder *builder, const Node *node, Node *const *operands) {
    Node prototype = *node;
    prototype.operands = operands;
    prototype.shape = shape_with_type(operands[0]->shape, node->shape.type);
    return build_node(builder, &prototype);
}

int find_same_dimension(Shape reshaped, Shape shape, int dimension) {
    for (int at = 0; at < reshaped.rank; at++)
        if (reshaped.sizes[at] == shape.sizes[dimension] &&
            shape_stride(reshaped, at) == shape_stride(shape, dimension))
            return at;
    return -1;
}

IntegerBuffer repeated(int64_t value, int count) {
    IntegerBuffer buffer = {0};
    while (buffer.count < count)
        append(&buffer, value);
    return buffer;
}

IntegerBuffer consecutive(int64_t first, int count) {
    IntegerBuffer buffer = {0};
    while (buffer.count < count)
        append(&buffer, first + buffer.count);
    return buffer;
}

IntegerBuffer buffer_of(Integers list) {
    IntegerBuffer buffer = {0};
    while (buffer.count < list.count)
        append(&buffer, list.values[buffer.count]);
    return buffer;
}

Direction direction_mirrored(Direction direction) {
    static const Direction mirrored[] = {
        [DIRECTION_EQ] = DIRECTION_EQ, [DIRECTION_NE] = DIRECTION_NE, [DIRECTION_LT] = DIRECTION_GT,
        [DIRECTION_LE] = DIRECTION_GE, [DIRECTION_GT] = DIRECTION_LT, [DIRECTION_GE] = DIRECTION_LE};
    return mirrored[direction];
}

bool direction_holds(Direction direction, int order) {
    if (order == 0)
        return direction == DIRECTION_EQ || direction == DIRECTION_LE || direction == DIRECTION_GE;
    if (order > 0)
        direction = direction_mirrored(direction);
    return direction == DIRECTION_NE || direction == DIRECTION_LT || direction == DIRECTION_LE;
}

Node *build_argsort(Builder *builder, int count, Node *const *rows, const Graph *comparator, int64_t kept) {
    return build_node(builder, &(Node){.opcode = OP_ARGSORT,
                                       .shape = shape_of(TYPE_S32, INTEGERS(rows[0]->shape.sizes[0], kept)),
                                       .operand_count = count,
                                       .operands = rows,
                                       .graph_count = comparator != NULL,
                                       .graphs = &comparator});
}

Node *build_gather_rows(Builder *builder, Node *rows, Node *order) {
    IntegerBuffer window = consecutive(2, rows->shape.rank - 2);
    IntegerBuffer slice = buffer_of(shape_sizes(rows->shape)), sizes = slice;
    slice.values[0] = slice.values[1] = 1;
    sizes.values[1] = order->shape.sizes[1];
    Integers attributes[GATHER_ATTRIBUTES] = {[SLICES_WINDOW_DIMENSIONS] = integers_of(&window),
                                              [SLICES_COLLAPSED] = INTEGERS(1),
                                              [SLICES_START_MAP] = INTEGERS(1),
                                              [SLICES_OPERAND_BATCH] = INTEGERS(0),
                                              [SLICES_INDICES_BATCH] = INTEGERS(0),
                                              [SLICES_INDEX_VECTOR] = INTEGERS(2),
                                              [GATHER_SLICE_SIZES] = integers_of(&slice)};
    return build_node(builder, &(Node){.opcode = OP_GATHER,
                                       .shape = shape_of(rows->shape.type, integers_of(&sizes)),
                                       .operand_count = 2,
                                       .operands = (Node *[]){rows, order},
                                       .attributes = attributes});
}
