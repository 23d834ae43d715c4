// Decomposition: rewrites the ops that the back ends lack in terms of those that they have.
//
// Reducers and comparators are first reduced to elementwise ops on scalars, so that the rules can read
// them and apply them to arrays. Needs a graph with no complex arithmetic.
#include "passes/decompose.h"

#include "base/integer.h"
#include "passes/passes.h"

// How far back counts_along looks, which keeps it cheap on long chains.
enum { MAX_IOTA_DISTANCE = 16 };

bool counts_along(const Node *node, int dimension) {
    int64_t size = node->shape.sizes[dimension];
    for (int distance = 0; distance < MAX_IOTA_DISTANCE; distance++, node = node->operands[0]) {
        ElementType type = node->shape.type;
        if (dimension < 0 || node->shape.sizes[dimension] != size || !type_is_integer(type) ||
            (uint64_t)size - 1 > low_ones(type_info[type].bits - type_is_signed(type)))
            return false;
        if (node->opcode == OP_IOTA)
            return attribute_value(node, DIMENSIONS) == dimension;
        if (node->opcode == OP_CONSTANT) {
            int64_t at = 0;
            while (shape_elements(node->shape) == size && at < size &&
                   load_bits(type, node->data, at) == (uint64_t)at)
                at++;
            return at == size;
        }
        if (node->opcode == OP_BROADCAST)
            dimension = integers_find(node->attributes[DIMENSIONS], dimension);
        else if (node->opcode == OP_TRANSPOSE)
            dimension = (int)node->attributes[DIMENSIONS].values[dimension];
        else if (node->opcode == OP_RESHAPE)
            dimension = find_same_dimension(node->operands[0]->shape, node->shape, dimension);
        else if (node->opcode != OP_CONVERT)
            return false;
    }
    return false;
}

static Node *decompose_map(Builder *builder, const Node *node) {
    Node **results = lift_results(builder, node->graphs[0], node->operands, shape_sizes(node->shape));
    return results ? results[0] : NULL;
}

// Types under 8 bits take a byte each, so their bitcasts are not views. The first piece is the lowest.
static Node *decompose_packing(Builder *builder, const Node *node) {
    Node *operand = node->operands[0];
    bool unpacks = node->shape.rank > operand->shape.rank;
    Shape pieces = unpacks ? node->shape : operand->shape, whole = unpacks ? operand->shape : node->shape;
    int piece_bits = type_info[pieces.type].bits;
    if (!node_is_view(node) || piece_bits >= 8)
        return NULL;
    ElementType narrow = integer_type(piece_bits, false),
                wide = integer_type(type_info[whole.type].bits, false);
    Node *numbers = build_iota(builder, shape_with_type(pieces, wide), whole.rank);
    Node *shifts =
        build_binary(builder, OP_MULTIPLY, numbers, build_splat(builder, numbers->shape, piece_bits));
    Node *bits = build_bitcast_convert(builder, operand, unpacks ? wide : narrow);
    if (unpacks) {
        IntegerBuffer leading = consecutive(0, whole.rank);
        bits = build_broadcast(builder, bits, shape_sizes(pieces), integers_of(&leading));
        bits = build_convert(builder, build_binary(builder, OP_SHIFT_RIGHT_LOGICAL, bits, shifts), narrow);
    } else {
        bits = build_binary(builder, OP_SHIFT_LEFT, build_convert(builder, bits, wide), shifts);
        bits = build_reduce(builder, OP_OR, bits, build_identity(builder, OP_OR, wide), INTEGERS(whole.rank));
    }
    return build_bitcast_convert(builder, bits, node->shape.type);
}

static const Rule rules[OP_COUNT] = {
    [OP_BITCAST_CONVERT] = decompose_packing,
    [OP_MAP] = decompose_map,
    [OP_REDUCE] = decompose_combining,
    [OP_REDUCE_WINDOW] = decompose_combining,
    [OP_SCATTER] = decompose_combining,
    [OP_SELECT_AND_SCATTER] = decompose_select_and_scatter,
    [OP_SORT] = decompose_sort,
    [OP_TOP_K] = decompose_top_k,
};

static const Graph *plain_scalar_graph(const Builder *outer, const Graph *graph) {
    const Graph *plain = pair_map_get(outer->state, graph, NULL);
    if (plain)
        return plain;
    Builder builder = builder_nested(outer);
    Node **results = lift_results(&builder, graph, build_parameters_like(&builder, graph), (Integers){0});
    plain = builder_finish(&builder, graph->result_count, results);
    pair_map_set(builder.arena, outer->state, graph, NULL, (void *)plain);
    return plain;
}

static Node *decompose_node(Builder *builder, const Node *node) {
    Rule rule = rules[node->opcode];
    if (!rule)
        return NULL;
    Node plain = *node;
    const Graph *graphs[2];
    for (int at = 0; at < node->graph_count; at++)
        graphs[at] = plain_scalar_graph(builder, node->graphs[at]);
    if (builder->error->failed)
        return NULL;
    plain.graphs = graphs;
    Node *replacement = rule(builder, &plain);
    return replacement ? replacement : build_node(builder, &plain);
}

bool decompose(Module *module, const PassOptions *options, Error *error) {
    (void)options;
    PairMap plain_graphs = {0};
    Rewrite rewrite = {.rule = decompose_node, .state = &plain_graphs, .skip_scalar_graphs = true};
    return set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
