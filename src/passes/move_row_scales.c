// sum(weights / sum(weights) * values) -> sum(weights * values) / sum(weights)
//
// Both sums can then share a sweep, and there is one division for each result, not for each term. This
// changes rounding. It keeps NaNs and overflows only for the weights of a softmax, which are at most 1, so it
// takes no others.
#include "ir/index_map.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

enum { LONGEST_CHAIN = 16 };

typedef struct {
    const Node *node;
    const Point *point;
} Element;

static bool is_splat_of(const Node *node, Opcode monoid) {
    uint64_t bits;
    return node_is_splat(node, &bits) && bits == monoid_identity(monoid, node->shape.type);
}

// Whether the node's element is one of its first operand's, moved or in another float type.
static bool only_carries(const Node *node) {
    return node->opcode == OP_BROADCAST || node->opcode == OP_RESHAPE || node->opcode == OP_TRANSPOSE ||
           (node->opcode == OP_CONVERT && type_is_float(node->shape.type) &&
            type_is_float(node->operands[0]->shape.type) && type_bytes(node->shape.type) > 1);
}

static Element source_of(IndexPool *pool, Element element) {
    for (int steps = 0; steps < LONGEST_CHAIN; steps++) {
        const Node *node = element.node;
        if (only_carries(node))
            element = (Element){node->operands[0],
                                node_reads(pool, node, element.point, (StartReader){0}).items[0].point};
        else if (node->opcode == OP_MAXIMUM && is_splat_of(node->operands[0], OP_MAXIMUM))
            element.node = node->operands[1];
        else if (node->opcode == OP_MAXIMUM && is_splat_of(node->operands[1], OP_MAXIMUM))
            element.node = node->operands[0];
    }
    return element;
}

static Element operand_source(IndexPool *pool, Element element, int operand) {
    return source_of(pool, (Element){element.node->operands[operand], element.point});
}

// Whether `total` is a reduction by this monoid, with `term` among its terms.
static bool reduces(IndexPool *pool, Element total, Opcode monoid, Element term) {
    Opcode own;
    if (total.node->opcode != OP_REDUCE || !graph_monoid(total.node->graphs[0], &own) || own != monoid)
        return false;
    Shape shape = total.node->operands[0]->shape;
    if (!integers_equal(shape_sizes(shape), shape_sizes(term.node->shape)))
        return false;
    for (int at = 0, kept = 0; at < shape.rank; at++)
        if (integers_find(total.node->attributes[DIMENSIONS], at) < 0 &&
            total.point->coordinates[kept++] != term.point->coordinates[at])
            return false;
    Element found = source_of(pool, (Element){total.node->operands[0], term.point});
    return found.node == term.node && found.point == term.point;
}

static bool is_softmax_along(IndexPool *pool, Element quotient, uint64_t summed) {
    if (quotient.node->opcode != OP_DIVIDE)
        return false;
    Element weight = operand_source(pool, quotient, 0), sum = operand_source(pool, quotient, 1);
    if (weight.node->opcode != OP_EXP || sum.point->dependencies & summed ||
        !reduces(pool, sum, OP_ADD, weight))
        return false;
    uint64_t bits;
    Element shifted = operand_source(pool, weight, 0);
    return node_is_splat(sum.node->operands[1], &bits) && bits_to_double(sum.node->shape.type, bits) == 0 &&
           shifted.node->opcode == OP_SUBTRACT &&
           reduces(pool, operand_source(pool, shifted, 1), OP_MAXIMUM, operand_source(pool, shifted, 0));
}

// The factor, with one of its quotient's operands in place of the quotient. A divisor stays in f32.
static Node *build_with_operand(Builder *builder, const Node *factor, int operand) {
    if (factor->opcode == OP_DIVIDE)
        return operand ? build_convert(builder, factor->operands[1], TYPE_F32) : factor->operands[0];
    Node *inner = build_with_operand(builder, factor->operands[0], operand), copy = *factor;
    if (operand && factor->opcode == OP_CONVERT)
        return inner;
    copy.operands = &inner;
    copy.shape.type = operand ? TYPE_F32 : copy.shape.type;
    return build_node(builder, &copy);
}

static Node *divide_afterwards(Builder *builder, const Node *sum, int side) {
    const Node *product = sum->operands[0];
    Node *factors[] = {product->operands[0], product->operands[1]};
    Node *divisors = build_with_operand(builder, factors[side], 1);
    factors[side] = build_with_operand(builder, factors[side], 0);
    Integers summed = sum->attributes[DIMENSIONS];
    for (int at = 0; at < summed.count; at++)
        divisors = build_slice_along(builder, divisors, (int)summed.values[at], 0, 1);
    divisors = build_reshape(builder, divisors, shape_sizes(sum->shape));
    Node *terms = build_binary(builder, product->opcode, factors[0], factors[1]);
    return build_binary(builder, OP_DIVIDE, build_reduce(builder, OP_ADD, terms, sum->operands[1], summed),
                        divisors);
}

static bool reaches_quotient(const Node *node) {
    for (int steps = 0; steps < LONGEST_CHAIN && only_carries(node); steps++)
        node = node->operands[0];
    return node->opcode == OP_DIVIDE && type_bytes(node->shape.type) <= 4;
}

static Node *move_scale(Builder *builder, const Node *node) {
    Opcode monoid;
    uint64_t bits, summed = 0;
    if (node->opcode != OP_REDUCE || !graph_monoid(node->graphs[0], &monoid) || monoid != OP_ADD ||
        node->shape.type != TYPE_F32 || !node_is_product(node->operands[0]) ||
        !node_is_splat(node->operands[1], &bits) || bits)
        return NULL;
    const Node *product = node->operands[0];
    for (int side = 0; side < 2; side++) {
        if (product->operands[side]->opcode != OP_BROADCAST || !reaches_quotient(product->operands[side]))
            continue;
        IndexPool pool = {.arena = builder->arena};
        const Index *coordinates[MAX_RANK];
        for (int at = 0; at < product->shape.rank; at++) {
            coordinates[at] = index_variable(&pool, 0, product->shape.sizes[at] - 1, (uint64_t)1 << at, NULL);
            summed |= (uint64_t)(integers_find(node->attributes[DIMENSIONS], at) >= 0) << at;
        }
        Element term = {product, point_of(&pool, product->shape, coordinates)};
        if (is_softmax_along(&pool, operand_source(&pool, term, side), summed))
            return divide_afterwards(builder, node, side);
    }
    return NULL;
}

bool move_row_scales(Module *module, const PassOptions *options, Error *error) {
    Rewrite rewrite = {.rule = move_scale, .skip_scalar_graphs = true};
    return !options->target->multiprocessors ||
           set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
