// Chooses the order in memory of the arrays around convolutions.
//
// One forward walk. Each convolution takes its input as it comes, if it can, and gives its result in the
// order that suits it. Later ops work in their operands' order, so a transpose appears only where an op
// cannot, or at a result. A loop's state takes the order in which its body leaves it.
#include "passes/convolution.h"
#include "passes/layout.h"
#include "passes/passes.h"

enum { FEWEST_LAST_FEATURES = 8 };

typedef struct {
    const Target *target;
    PairMap convolves; // By graph: itself if it holds a convolution, or else this map.
    PairMap controls;  // By old node.
} Assigner;

// A while or a conditional as it was rebuilt.
typedef struct {
    const Graph **graphs;
    Integers *operand_orders, *result_orders;
} Control;

static bool convolves(Builder *builder, const Node *node);

static bool graph_convolves(Builder *builder, const Graph *graph) {
    PairMap *known = &((Assigner *)builder->state)->convolves;
    const void *answer = pair_map_get(known, graph, NULL);
    if (!answer) {
        answer = known;
        for (int at = 0; at < graph->node_count && answer != graph; at++)
            answer = convolves(builder, graph->nodes[at]) ? graph : answer;
        pair_map_set(builder->arena, known, graph, NULL, (void *)answer);
    }
    return answer == graph;
}

static bool convolves(Builder *builder, const Node *node) {
    for (int at = 0; at < node->graph_count && node_has_trait(node, TRAIT_CONTROL); at++)
        if (graph_convolves(builder, node->graphs[at]))
            return true;
    return node->opcode == OP_CONVOLUTION && shape_elements(node->shape) &&
           shape_elements(node->operands[0]->shape) && shape_elements(node->operands[1]->shape);
}

// Which nodes lead to an image that is convolved, through ops that pass an order on.
static bool *find_wanted(Builder *builder, const Graph *graph, bool wants_results) {
    bool *wanted = NEW_ARRAY(builder->arena, bool, graph->node_count);
    for (int at = 0; at < graph->result_count; at++)
        wanted[graph->results[at]->id] = wants_results;
    for (int at = graph->node_count - 1; at >= 0; at--) {
        const Node *node = graph->nodes[at];
        bool wants =
            convolves(builder, node) || (wanted[at] && (node->opcode == OP_RESULT || passes_order_on(node)));
        int count = wants ? node->operand_count : 0;
        if (wants && node->opcode == OP_CONVOLUTION) {
            Convolution convolution = describe_convolution(node);
            count = 1 + is_kernel_gradient(&convolution);
        }
        for (int operand = 0; operand < count; operand++)
            wanted[node->operands[operand]->id] = true;
    }
    return wanted;
}

// Makes a dimension the last, in a stored copy, unless that or its `alternative` is the last already.
static Laid store_with_last(Builder *builder, Laid value, int64_t dimension, int64_t alternative) {
    IntegerBuffer own = order_of(value), order = with_last(&own, dimension);
    if (own.values[own.count - 1] == dimension || own.values[own.count - 1] == alternative)
        return value;
    Laid moved = lay(builder, in_order(builder, value, integers_of(&order)), integers_of(&order));
    if (moved.node->opcode != OP_COPY &&
        value.node->shape.sizes[integers_find(integers_of(&own), dimension)] > 1)
        moved.node = build_unary(builder, OP_COPY, moved.node);
    return moved;
}

// A convolution reads any order, so it need not wait for a transpose.
static Laid before_transpose(Builder *builder, Laid value) {
    if (value.node->opcode != OP_TRANSPOSE)
        return value;
    IntegerBuffer own = order_of(value), plain = consecutive(0, own.count);
    IntegerBuffer places = places_in(value.node->attributes[DIMENSIONS], integers_of(&plain));
    IntegerBuffer order = picked_from(integers_of(&own), integers_of(&places));
    return lay(builder, value.node->operands[0], integers_of(&order));
}

static Node *build_convolution(Builder *builder, const Node *node, const Laid *operands, Integers order) {
    Integers attributes[CONVOLUTION_ATTRIBUTES];
    for (int at = 0; at < CONVOLUTION_ATTRIBUTES; at++)
        attributes[at] = node->attributes[at];
    IntegerBuffer labels[3] = {order_of(operands[0]), order_of(operands[1]), buffer_of(order)};
    for (int at = 0; at < 3; at++) {
        labels[at] = places_in(integers_of(&labels[at]), attributes[CONVOLUTION_INPUT + at]);
        attributes[CONVOLUTION_INPUT + at] = integers_of(&labels[at]);
    }
    IntegerBuffer sizes = picked_from(shape_sizes(node->shape), order);
    Node prototype = *node;
    prototype.shape = shape_of(node->shape.type, integers_of(&sizes));
    prototype.operands = (Node *[]){operands[0].node, operands[1].node};
    prototype.attributes = attributes;
    return build_node(builder, &prototype);
}

static bool is_half(const Node *node) {
    return node->shape.type == TYPE_F16 || node->shape.type == TYPE_BF16;
}

// The label of the result's dimension that a CPU should have last, or -1 for any.
static int choose_last_label(const Target *target, const Node *node, bool is_wanted) {
    Convolution convolution = describe_convolution(node);
    int role = choose_lane_role(target, &convolution, is_wanted);
    if (role_is_summed(role))
        return is_wanted && convolution.sizes[ROLE_OUTPUT] >= FEWEST_LAST_FEATURES ? 1 : -1;
    return role == ROLE_BATCH ? 0 : role < ROLE_POSITION ? 1 : 2 + role - ROLE_POSITION;
}

static Laid lay_convolution(Builder *builder, const Node *node, const Laid *given, bool is_wanted) {
    const Target *target = ((const Assigner *)builder->state)->target;
    Convolution convolution = describe_convolution(node);
    bool is_gradient = is_kernel_gradient(&convolution);
    Laid operands[] = {before_transpose(builder, given[0]), before_transpose(builder, given[1])};
    IntegerBuffer order = consecutive(0, node->shape.rank);
    int label = -1;
    if (!target->multiprocessors) {
        label = choose_last_label(target, build_convolution(builder, node, operands, integers_of(&order)),
                                  is_wanted && !is_gradient);
    } else if (is_half(node->operands[0]) && is_half(node->operands[1])) {
        // A kernel's gradient has the channels as its input's batch and its kernel's output features.
        const int64_t *input = node->attributes[CONVOLUTION_INPUT].values,
                      *kernel = node->attributes[CONVOLUTION_KERNEL].values;
        operands[0] = store_with_last(builder, operands[0], input[!is_gradient], input[1]);
        operands[1] = store_with_last(builder, operands[1],
                                      kernel[!is_gradient && convolution.sizes[ROLE_INPUT] > 1], kernel[0]);
        label = 1;
    }
    if (label >= 0)
        order = with_last(&order, node->attributes[CONVOLUTION_OUTPUT].values[label]);
    Laid result =
        lay(builder, build_convolution(builder, node, operands, integers_of(&order)), integers_of(&order));
    // Weights keep their order, or all of an optimiser's state would be transposed to meet them.
    return is_gradient ? (Laid){.node = in_order(builder, result, (Integers){0})} : result;
}

static const Graph *lay_graph(const Builder *outer, const Graph *graph, const Integers *parameter_orders,
                              Integers *result_orders, bool chooses_results, const Graph *loop_body);

static void lay_loop(Builder *builder, const Node *node, Control *control) {
    const Graph *body = node->graphs[1];
    Integers *state = control->operand_orders;
    control->graphs[1] = lay_graph(builder, body, state, control->result_orders, true, body);
    bool is_settled = true;
    for (int at = 0; at < node->operand_count; at++) {
        is_settled &= integers_equal(state[at], control->result_orders[at]);
        state[at] = control->result_orders[at];
    }
    if (!is_settled)
        control->graphs[1] = lay_graph(builder, body, state, state, false, body);
    control->graphs[0] = lay_graph(builder, node->graphs[0], state, &(Integers){0}, false, body);
}

// The first branch that convolves sets the order of the results.
static void lay_branches(Builder *builder, const Node *node, Control *control) {
    bool is_chosen = false;
    for (int round = 0; round < 2; round++)
        for (int at = 0, first = 1; at < node->graph_count; first += node->graphs[at++]->parameter_count)
            if (graph_convolves(builder, node->graphs[at]) == !round) {
                control->graphs[at] = lay_graph(builder, node->graphs[at], control->operand_orders + first,
                                                control->result_orders, !is_chosen, NULL);
                is_chosen = true;
            }
}

static Shape *shapes_in_orders(Builder *builder, const Node *node, const Integers *orders) {
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, node_result_count(node));
    for (int at = 0; at < node_result_count(node); at++) {
        shapes[at] = node_result_shape(node, at);
        IntegerBuffer sizes = picked_from(shape_sizes(shapes[at]), orders[at]);
        if (sizes.count)
            shapes[at] = shape_of(shapes[at].type, integers_copy(builder->arena, integers_of(&sizes)));
    }
    return shapes;
}

// A body is built twice, so each node in it keeps its first choice. That keeps nested loops linear.
static Laid lay_control(Builder *builder, const Node *node, const Laid *operands) {
    PairMap *known = &((Assigner *)builder->state)->controls;
    Control *control = pair_map_get(known, node, NULL);
    if (!control) {
        control = NEW(builder->arena, Control);
        *control = (Control){NEW_ARRAY(builder->arena, const Graph *, node->graph_count),
                             NEW_ARRAY(builder->arena, Integers, node->operand_count),
                             NEW_ARRAY(builder->arena, Integers, node_result_count(node))};
        for (int at = 0; at < node->operand_count; at++)
            control->operand_orders[at] = operands[at].order;
        (node->opcode == OP_WHILE ? lay_loop : lay_branches)(builder, node, control);
        pair_map_set(builder->arena, known, node, NULL, control);
    }
    if (builder->error->failed)
        return (Laid){0};
    Node prototype = *node, **moved = NEW_ARRAY(builder->arena, Node *, node->operand_count);
    for (int at = 0; at < node->operand_count; at++)
        moved[at] = in_order(builder, operands[at], control->operand_orders[at]);
    prototype.operands = moved;
    prototype.graphs = control->graphs;
    prototype.results = shapes_in_orders(builder, node, control->result_orders);
    prototype.result_count = node_result_count(node);
    return (Laid){.node = build_node(builder, &prototype),
                  .order = node->results ? (Integers){0} : control->result_orders[0]};
}

static Laid lay_node(Builder *builder, const Node *node, const Laid *operands, bool is_wanted) {
    if (node->opcode == OP_RESULT) {
        int result = (int)attribute_value(node, RESULT_NUMBER);
        const Control *control =
            pair_map_get(&((Assigner *)builder->state)->controls, node->operands[0], NULL);
        return (Laid){.node = build_result(builder, operands[0].node, result),
                      .order = control ? control->result_orders[result] : operands[0].order};
    }
    if (convolves(builder, node))
        return node->opcode == OP_CONVOLUTION ? lay_convolution(builder, node, operands, is_wanted)
                                              : lay_control(builder, node, operands);
    Laid value = build_in_operand_order(builder, node, operands, is_wanted);
    if (value.node)
        return value;
    Node prototype = in_program_order(builder, node, operands);
    return (Laid){.node = build_node(builder, &prototype)};
}

// With `chooses_results`, it fills in their orders. `loop_body` tells which parameters are invariant.
static const Graph *lay_graph(const Builder *outer, const Graph *graph, const Integers *parameter_orders,
                              Integers *result_orders, bool chooses_results, const Graph *loop_body) {
    Builder builder = builder_nested(outer);
    const bool *wanted = find_wanted(&builder, graph, graph != outer->module->entry);
    Laid *values = NEW_ARRAY(builder.arena, Laid, graph->node_count);
    LIST(Laid) operands = {0};
    for (int at = 0; at < graph->node_count && !builder.error->failed; at++) {
        const Node *node = graph->nodes[at];
        if (position_is_known(node->position))
            builder.position = node->position;
        if (at < graph->parameter_count) {
            values[at] =
                (Laid){build_parameter(&builder, *shapes_in_orders(&builder, node, &parameter_orders[at])),
                       parameter_orders[at], .is_invariant = loop_body && loop_body->results[at]->id == at};
            continue;
        }
        bool is_invariant = loop_body && !node_has_trait(node, TRAIT_CONTROL);
        operands.count = 0;
        for (int operand = 0; operand < node->operand_count; operand++) {
            Laid value = values[node->operands[operand]->id];
            PUSH(builder.arena, &operands, value);
            is_invariant &= value.is_invariant;
        }
        values[at] = lay_node(&builder, node, operands.items, wanted[at]);
        values[at].is_invariant = is_invariant;
        values[at].is_repeated = is_repeated(node, operands.items);
    }
    if (builder.error->failed)
        return NULL;
    Node **results = NEW_ARRAY(builder.arena, Node *, graph->result_count);
    for (int at = 0; at < graph->result_count; at++) {
        Laid value = values[graph->results[at]->id];
        if (chooses_results)
            result_orders[at] = value.order;
        results[at] = in_order(&builder, value, result_orders[at]);
    }
    return builder_finish(&builder, graph->result_count, results);
}

bool assign_layouts(Module *module, const PassOptions *options, Error *error) {
    Builder root = builder_open(module, error);
    root.state = &(Assigner){.target = options->target};
    const Graph *entry = module->entry;
    if (options->keeps_layouts || !graph_convolves(&root, entry))
        return true;
    return set_entry(module, lay_graph(&root, entry, NEW_ARRAY(root.arena, Integers, entry->parameter_count),
                                       NEW_ARRAY(root.arena, Integers, entry->result_count), false, NULL));
}
