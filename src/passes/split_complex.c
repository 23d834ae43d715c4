// Rewrites ops on complex arrays into ops on separate real and imaginary arrays.
//
// An op that treats the two parts alike and apart, such as movement or a sum, is made once for each. An op
// with graphs takes both parts side by side, and so do its graphs. Elementwise formulas are in
// math/complex.c. Only the entry keeps complex parameters and results. Recursion is as deep as graphs nest.
#include "math/complex.h"
#include "passes/complex_dot.h"
#include "passes/passes.h"

typedef enum { REAL_PART, IMAGINARY_PART } Part;

// How a graph's complex parameters and results are passed.
typedef enum {
    FORM_ADJACENT,    // The real part, then the imaginary part.
    FORM_COMPARATOR,  // For each pair of parameters, both real parts, then both imaginary parts.
    FORM_REAL_RESULT, // Parameters are adjacent, and only one part of the result is returned.
    FORM_IMAGINARY_RESULT,
    FORM_ENTRY, // As they were.
    FORM_COUNT,
} Form;

typedef struct {
    Module *module;
    Error *error;
    PairMap done[FORM_COUNT];
} Splitter;

typedef LIST(Node *) Nodes;

static const Graph *split_graph(Splitter *splitter, const Graph *graph, Form form);

static Shape part_shape(Shape shape) {
    return shape_with_type(shape, type_real_part(shape.type));
}

static Parts parts_of(Builder *builder, Node *real, Node *imaginary) {
    return (Parts){term_of(builder, real), term_of(builder, imaginary)};
}

// A real value stands for both its parts, as indices and predicates must.
static Node *part_of(Parts value, Part part) {
    return part == IMAGINARY_PART && value.imaginary.node ? value.imaginary.node : value.real.node;
}

static void push_parts(Builder *builder, Nodes *nodes, Parts value) {
    PUSH(builder->arena, nodes, value.real.node);
    if (value.imaginary.node)
        PUSH(builder->arena, nodes, value.imaginary.node);
}

static bool touches_complex(const Node *node) {
    for (int at = 0; at < node->operand_count; at++)
        if (type_is_complex(node->operands[at]->shape.type))
            return true;
    return type_is_complex(node->shape.type);
}

static bool holds_complex(Arena *arena, const Graph *graph, PairMap *seen) {
    if (pair_map_get(seen, graph, NULL))
        return false;
    pair_map_set(arena, seen, graph, NULL, seen);
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        for (int result = 0; result < node_result_count(node); result++)
            if (type_is_complex(node_result_shape(node, result).type))
                return true;
        for (int used = 0; used < node->graph_count; used++)
            if (holds_complex(arena, node->graphs[used], seen))
                return true;
    }
    return false;
}

static IntegerBuffer sizes_and(Shape shape, int64_t last) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < shape.rank; at++)
        append(&sizes, shape.sizes[at]);
    append(&sizes, last);
    return sizes;
}

static Node *build_bitcast_to(Builder *builder, Node *operand, ElementType type, Integers sizes) {
    return build_node(builder, &(Node){.opcode = OP_BITCAST_CONVERT,
                                       .shape = shape_of(type, sizes),
                                       .operand_count = 1,
                                       .operands = &operand});
}

// The parts as they lie in memory: along a last dimension of 2.
static Node *interleave(Builder *builder, Parts value) {
    IntegerBuffer sizes = sizes_and(value.real.node->shape, 1);
    Node *real = build_reshape(builder, value.real.node, integers_of(&sizes));
    Node *imaginary = build_reshape(builder, value.imaginary.node, integers_of(&sizes));
    return build_concatenate(builder, 2, (Node *[]){real, imaginary}, sizes.count - 1);
}

static Parts separate(Builder *builder, Node *pairs) {
    int last = pairs->shape.rank - 1;
    Integers sizes = {last, pairs->shape.sizes};
    Node *real = build_reshape(builder, build_slice_along(builder, pairs, last, 0, 1), sizes);
    return parts_of(builder, real,
                    build_reshape(builder, build_slice_along(builder, pairs, last, 1, 2), sizes));
}

// The same bytes as another real shape.
static Node *view_as(Builder *builder, Node *operand, Shape shape) {
    int from = type_info[operand->shape.type].bits, to = type_info[shape.type].bits;
    if (from == to)
        return build_reshape(builder, build_bitcast_convert(builder, operand, shape.type),
                             shape_sizes(shape));
    IntegerBuffer sizes = from > to ? sizes_and(operand->shape, from / to) : sizes_and(shape, to / from);
    if (from > to)
        return build_reshape(builder, build_bitcast_to(builder, operand, shape.type, integers_of(&sizes)),
                             shape_sizes(shape));
    return build_bitcast_to(builder, build_reshape(builder, operand, integers_of(&sizes)), shape.type,
                            shape_sizes(shape));
}

static Parts split_bitcast(Builder *builder, Parts operand, Shape shape) {
    Node *bytes = operand.imaginary.node ? interleave(builder, operand) : operand.real.node;
    if (!type_is_complex(shape.type))
        return parts_of(builder, view_as(builder, bytes, shape), NULL);
    IntegerBuffer sizes = sizes_and(shape, 2);
    return separate(builder,
                    view_as(builder, bytes, shape_of(type_real_part(shape.type), integers_of(&sizes))));
}

static Node *constant_part(Builder *builder, const Node *node, Part part) {
    Shape shape = part_shape(node->shape);
    void *data = arena_try_allocate(builder->arena, (size_t)shape_bytes(shape), builder->error);
    if (!data)
        return build_splat(builder, shape, 0);
    for (int64_t at = 0, count = shape_elements(shape); at < count; at++)
        store_bits(shape.type, data, at, load_bits(shape.type, node->data, 2 * at + part));
    return build_constant(builder, shape, data);
}

// The node with a real result, on these operands and with this graph, if it takes one.
static Node *build_variant(Builder *builder, const Node *node, int count, Node *const *operands,
                           const Graph *graph) {
    Node variant = *node;
    variant.shape = part_shape(node->shape);
    variant.operand_count = count;
    variant.operands = operands;
    variant.graphs = &graph;
    return build_node(builder, &variant);
}

static Parts split_each_part(Builder *builder, const Node *node, const Parts *operands, const Graph *graph) {
    Node **inputs = NEW_ARRAY(builder->arena, Node *, node->operand_count), *results[2];
    for (Part part = REAL_PART; part <= IMAGINARY_PART; part++) {
        for (int at = 0; at < node->operand_count; at++)
            inputs[at] = part_of(operands[at], part);
        results[part] = build_variant(builder, node, node->operand_count, inputs, graph);
    }
    return parts_of(builder, results[REAL_PART], results[IMAGINARY_PART]);
}

static Parts split_contraction(Builder *builder, const Node *node, const Parts *operands) {
    ElementType type = type_real_part(node->shape.type) == TYPE_F64 ? TYPE_C128 : TYPE_C64;
    Parts left = convert_parts(operands[0], type), right = convert_parts(operands[1], type);
    Node contraction = *node;
    contraction.shape.type = type;
    Parts paired =
        node->opcode == OP_DOT ? multiply_pairs(builder, &contraction, (Parts[]){left, right}) : (Parts){0};
    if (paired.real.node)
        return convert_parts(paired, node->shape.type);
    Parts alike = split_each_part(builder, &contraction, (Parts[]){left, right}, NULL);
    Parts crossed =
        split_each_part(builder, &contraction, (Parts[]){left, {right.imaginary, right.real}}, NULL);
    return convert_parts((Parts){subtract(alike.real, alike.imaginary), add(crossed.real, crossed.imaginary)},
                         node->shape.type);
}

// For a reducer that adds its two parameters or returns one, the same on one part. Otherwise NULL.
// Two plain sums run much faster than one reduction of pairs.
static const Graph *reducer_of_one_part(Builder *builder, const Graph *reducer) {
    const Node *root = reducer->results[0];
    Shape shape = part_shape(root->shape);
    if (reducer->parameter_count != 2)
        return NULL;
    if (root->opcode == OP_ADD && reducer->node_count == 3 && root->operands[0] != root->operands[1])
        return build_monoid(builder, OP_ADD, shape.type);
    if (root->opcode != OP_PARAMETER)
        return NULL;
    Builder inner = builder_open(builder->module, builder->error);
    build_parameter(&inner, shape);
    build_parameter(&inner, shape);
    return builder_finish(&inner, 1, &inner.parameters.items[root->id]);
}

// Any node, with the parts of each operand and result side by side. Returns the value of each result.
static Parts *split_adjacent(Splitter *splitter, Builder *builder, const Node *node, const Parts *operands) {
    Nodes inputs = {0};
    for (int at = 0; at < node->operand_count; at++)
        push_parts(builder, &inputs, operands[at]);
    const Graph **graphs = NEW_ARRAY(builder->arena, const Graph *, node->graph_count);
    for (int at = 0; at < node->graph_count; at++)
        graphs[at] = split_graph(splitter, node->graphs[at],
                                 node->opcode == OP_SORT || node->opcode == OP_ARGSORT ? FORM_COMPARATOR
                                                                                       : FORM_ADJACENT);
    if (builder->error->failed)
        return NULL;
    int count = node_result_count(node), made = 0;
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, 2 * count);
    for (int at = 0; at < count; at++)
        for (int part = 0; part <= type_is_complex(node_result_shape(node, at).type); part++)
            shapes[made++] = part_shape(node_result_shape(node, at));
    Node *whole = build_node(builder, &(Node){.opcode = node->opcode,
                                              .results = shapes,
                                              .result_count = made,
                                              .operand_count = inputs.count,
                                              .operands = inputs.items,
                                              .graph_count = node->graph_count,
                                              .graphs = graphs,
                                              .attributes = node->attributes,
                                              .data = node->data});
    Parts *results = NEW_ARRAY(builder->arena, Parts, count);
    for (int at = 0, next = 0; at < count; at++) {
        results[at].real = term_of(builder, build_result(builder, whole, next++));
        if (type_is_complex(node_result_shape(node, at).type))
            results[at].imaginary = term_of(builder, build_result(builder, whole, next++));
    }
    return results;
}

// The handler gets the same bytes as before, as real arrays with a last dimension of 2.
static Parts *split_custom_call(Builder *builder, const Node *node, const Parts *operands) {
    int count = node_result_count(node);
    Node call = *node, **inputs = NEW_ARRAY(builder->arena, Node *, node->operand_count);
    Shape *shapes = NEW_ARRAY(builder->arena, Shape, count);
    for (int at = 0; at < node->operand_count; at++)
        inputs[at] = operands[at].imaginary.node ? interleave(builder, operands[at]) : operands[at].real.node;
    for (int at = 0; at < count; at++) {
        Shape shape = node_result_shape(node, at);
        IntegerBuffer sizes = sizes_and(shape, 2);
        shapes[at] =
            type_is_complex(shape.type)
                ? shape_of(type_real_part(shape.type), integers_copy(builder->arena, integers_of(&sizes)))
                : shape;
    }
    call.operands = inputs;
    call.results = shapes;
    call.result_count = count;
    Node *whole = build_node(builder, &call);
    Parts *results = NEW_ARRAY(builder->arena, Parts, count);
    for (int at = 0; at < count; at++) {
        Node *result = build_result(builder, whole, at);
        results[at] = type_is_complex(node_result_shape(node, at).type) ? separate(builder, result)
                                                                        : parts_of(builder, result, NULL);
    }
    return results;
}

// A map has one result, so each part takes a map of its own.
static Parts split_map(Splitter *splitter, Builder *builder, const Node *node, const Parts *operands) {
    Nodes inputs = {0};
    for (int at = 0; at < node->operand_count; at++)
        push_parts(builder, &inputs, operands[at]);
    const Graph *for_real = split_graph(splitter, node->graphs[0], FORM_REAL_RESULT);
    const Graph *for_imaginary = split_graph(splitter, node->graphs[0], FORM_IMAGINARY_RESULT);
    if (builder->error->failed)
        return operands[0];
    Node *real = build_variant(builder, node, inputs.count, inputs.items, for_real);
    return parts_of(builder, real, build_variant(builder, node, inputs.count, inputs.items, for_imaginary));
}

// A reducer of (value, position) pairs that keeps what `select` prefers. Position -1 is no candidate.
static const Graph *build_selector(Builder *builder, const Graph *select, ElementType type) {
    Builder inner = builder_open(builder->module, builder->error);
    Node *values[2];
    Term positions[2];
    for (int at = 0; at < 2; at++) {
        values[at] = build_parameter(&inner, (Shape){.type = type});
        positions[at] = term_of(&inner, build_parameter(&inner, (Shape){.type = TYPE_S64}));
    }
    Term is_preferred = term_of(&inner, build_inline(&inner, select, values));
    Term keeps = bit_or(less(positions[1], 0), bit_and(at_least(positions[0], 0), is_preferred));
    Node *value = build_ternary(&inner, OP_SELECT, keeps.node, values[0], values[1]);
    return builder_finish(&inner, 2, (Node *[]){value, choose(keeps, positions[0], positions[1]).node});
}

// Select-and-scatter has no form with several operands. This graph does its work with ops that have:
// a reduce-window finds the position that each window selects, and a scatter combines the source there.
static const Graph *respell_select_and_scatter(Builder *outer, const Node *node) {
    const Graph *selector = build_selector(outer, node->graphs[0], node->operands[0]->shape.type);
    if (!selector)
        return NULL;
    Builder builder = builder_open(outer->module, outer->error);
    builder.position = node->position;
    Node *input = build_parameter(&builder, node->operands[0]->shape);
    Node *source = build_parameter(&builder, node->operands[1]->shape);
    Node *initial = build_parameter(&builder, node->operands[2]->shape);
    Integers flat = INTEGERS(shape_elements(input->shape)), none = {0};
    Node *positions =
        build_reshape(&builder, build_iota(&builder, shape_of(TYPE_S64, flat), 0), shape_sizes(input->shape));
    Node *no_value = build_convert(&builder, initial, input->shape.type);
    Node *no_position = build_splat(&builder, (Shape){.type = TYPE_S64}, -1);
    Shape shapes[] = {shape_with_type(source->shape, input->shape.type),
                      shape_with_type(source->shape, TYPE_S64)};
    Node *selected =
        build_node(&builder, &(Node){.opcode = OP_REDUCE_WINDOW,
                                     .results = shapes,
                                     .result_count = 2,
                                     .operand_count = 4,
                                     .operands = (Node *[]){input, positions, no_value, no_position},
                                     .graph_count = 1,
                                     .graphs = &selector,
                                     .attributes = node->attributes});
    Node *blank = build_broadcast(&builder, initial, flat, none);
    Integers attributes[SCATTER_ATTRIBUTES] = {[SLICES_COLLAPSED] = INTEGERS(0),
                                               [SLICES_START_MAP] = INTEGERS(0),
                                               [SLICES_INDEX_VECTOR] = INTEGERS(source->shape.rank)};
    Node *scattered = build_node(
        &builder, &(Node){.opcode = OP_SCATTER,
                          .shape = blank->shape,
                          .operand_count = 3,
                          .operands = (Node *[]){blank, build_result(&builder, selected, 1), source},
                          .graph_count = 1,
                          .graphs = &node->graphs[1],
                          .attributes = attributes});
    Node *result = build_reshape(&builder, scattered, shape_sizes(node->shape));
    return builder_finish(&builder, 1, &result);
}

static Parts *split_nodes(Splitter *splitter, Builder *builder, const Graph *graph, const Parts *arguments);

// A node with one result. Returns no node where split_adjacent should do the work.
static Parts split_single(Splitter *splitter, Builder *builder, const Node *node, const Parts *operands) {
    switch (node->opcode) {
    case OP_CONSTANT: {
        Node *real = constant_part(builder, node, REAL_PART);
        return parts_of(builder, real, constant_part(builder, node, IMAGINARY_PART));
    }
    case OP_IOTA:
        return convert_parts(parts_of(builder, build_variant(builder, node, 0, NULL, NULL), NULL),
                             node->shape.type);
    case OP_BITCAST_CONVERT:
        return split_bitcast(builder, operands[0], node->shape);
    case OP_DOT:
    case OP_CONVOLUTION:
        return split_contraction(builder, node, operands);
    case OP_MAP:
        return type_is_complex(node->shape.type) ? split_map(splitter, builder, node, operands) : (Parts){0};
    case OP_SELECT_AND_SCATTER: {
        const Graph *respelled = respell_select_and_scatter(builder, node);
        Parts *results = respelled ? split_nodes(splitter, builder, respelled, operands) : NULL;
        return results ? results[0] : operands[0];
    }
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
    case OP_SCATTER: {
        const Graph *reducer = reducer_of_one_part(builder, node->graphs[0]);
        return reducer ? split_each_part(builder, node, operands, reducer) : (Parts){0};
    }
    case OP_NEGATE:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_SELECT:
        return split_each_part(builder, node, operands, NULL);
    default:
        if (node_has_trait(node, TRAIT_MOVEMENT))
            return split_each_part(builder, node, operands, NULL);
        return node_is_elementwise(node) ? expand_complex(node, operands) : (Parts){0};
    }
}

// Returns the values of the graph's results, or NULL on failure.
static Parts *split_nodes(Splitter *splitter, Builder *builder, const Graph *graph, const Parts *arguments) {
    const Parts **values = NEW_ARRAY(builder->arena, const Parts *, graph->node_count); // By node and result.
    for (int at = 0; at < graph->parameter_count; at++)
        values[at] = &arguments[at];
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (node->opcode == OP_RESULT) {
            values[at] = &values[node->operands[0]->id][attribute_value(node, RESULT_NUMBER)];
            continue;
        }
        builder->position = node->position;
        Parts *operands = NEW_ARRAY(builder->arena, Parts, node->operand_count), single = {0};
        for (int operand = 0; operand < node->operand_count; operand++)
            operands[operand] = *values[node->operands[operand]->id];
        if (!node->results && touches_complex(node))
            single = split_single(splitter, builder, node, operands);
        values[at] = single.real.node                 ? COPY_ARRAY(builder->arena, Parts, &single, 1)
                     : node->opcode == OP_CUSTOM_CALL ? split_custom_call(builder, node, operands)
                                                      : split_adjacent(splitter, builder, node, operands);
        if (builder->error->failed)
            return NULL;
    }
    Parts *results = NEW_ARRAY(builder->arena, Parts, graph->result_count);
    for (int at = 0; at < graph->result_count; at++)
        results[at] = *values[graph->results[at]->id];
    return results;
}

static Parts entry_parameter(Builder *builder, Shape shape) {
    Node *parameter = build_parameter(builder, shape);
    if (!type_is_complex(shape.type))
        return parts_of(builder, parameter, NULL);
    IntegerBuffer sizes = sizes_and(shape, 2);
    return separate(builder,
                    build_bitcast_to(builder, parameter, type_real_part(shape.type), integers_of(&sizes)));
}

static Parts *split_parameters(Builder *builder, const Graph *graph, Form form) {
    Parts *parameters = NEW_ARRAY(builder->arena, Parts, graph->parameter_count);
    int group = form == FORM_COMPARATOR ? 2 : 1;
    for (int first = 0; first < graph->parameter_count; first += group) {
        Shape shape = graph->nodes[first]->shape;
        builder->position = graph->nodes[first]->position;
        if (form == FORM_ENTRY) {
            parameters[first] = entry_parameter(builder, shape);
            continue;
        }
        for (int at = first; at < first + group; at++)
            parameters[at].real = term_of(builder, build_parameter(builder, part_shape(shape)));
        for (int at = first; at < first + group && type_is_complex(shape.type); at++)
            parameters[at].imaginary = term_of(builder, build_parameter(builder, part_shape(shape)));
    }
    return parameters;
}

static const Graph *split_graph(Splitter *splitter, const Graph *graph, Form form) {
    const Graph *split = pair_map_get(&splitter->done[form], graph, NULL);
    if (split)
        return split;
    Builder builder = builder_open(splitter->module, splitter->error);
    Parts *values = split_nodes(splitter, &builder, graph, split_parameters(&builder, graph, form));
    if (!values)
        return NULL;
    Nodes results = {0};
    for (int at = 0; at < graph->result_count; at++) {
        Shape shape = graph->results[at]->shape;
        if (form == FORM_ENTRY && type_is_complex(shape.type))
            PUSH(
                builder.arena, &results,
                build_bitcast_to(&builder, interleave(&builder, values[at]), shape.type, shape_sizes(shape)));
        else if (form == FORM_REAL_RESULT || form == FORM_IMAGINARY_RESULT)
            PUSH(builder.arena, &results,
                 part_of(values[at], form == FORM_REAL_RESULT ? REAL_PART : IMAGINARY_PART));
        else
            push_parts(&builder, &results, values[at]);
    }
    split = builder_finish(&builder, results.count, results.items);
    pair_map_set(builder.arena, &splitter->done[form], graph, NULL, (void *)split);
    return split;
}

bool split_complex(Module *module, const PassOptions *options, Error *error) {
    (void)options;
    if (!holds_complex(&module->arena, module->entry, &(PairMap){0}))
        return true;
    const Graph *entry =
        split_graph(&(Splitter){.module = module, .error = error}, module->entry, FORM_ENTRY);
    if (entry)
        module->entry = entry;
    return entry != NULL;
}
