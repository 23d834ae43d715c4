// A large dot gains more from the GPU maker's library than from fusing with its neighbours. It stays a dot,
// in the one form that the library takes: a batch of dense matrices, each plain or transposed.
#include "base/integer.h"
#include "passes/contraction.h"

enum {
    FEWEST_SIDE = 128, // With fewer rows or columns, memory is the limit.
    FEWEST_TERMS = 256,
    ALIGNED_BYTES = 16,
};

static const double FEWEST_BF16_PRODUCTS = 1 << 30; // Or as many of another type as take as long.

// The dimensions of an operand, or of what it is a transpose of.
typedef struct {
    Node *value;
    IntegerBuffer batch, free, summed;
} Operand;

static Operand open_operand(Node *value, Integers batch, Integers summed) {
    Operand operand = {.value = value, .batch = buffer_of(batch), .summed = buffer_of(summed)};
    for (int at = 0; at < value->shape.rank; at++)
        if (integers_find(batch, at) < 0 && integers_find(summed, at) < 0)
            append(&operand.free, at);
    if (value->opcode != OP_TRANSPOSE)
        return operand;
    IntegerBuffer *lists[] = {&operand.batch, &operand.free, &operand.summed};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int at = 0; at < lists[list]->count; at++)
            lists[list]->values[at] = value->attributes[DIMENSIONS].values[lists[list]->values[at]];
    operand.value = value->operands[0];
    return operand;
}

static int64_t extent_of(const Operand *operand, const IntegerBuffer *dimensions) {
    int64_t extent = 1;
    for (int at = 0; at < dimensions->count; at++)
        extent *= operand->value->shape.sizes[dimensions->values[at]];
    return extent;
}

static bool ends_in_sum(const Operand *operand) {
    return integers_find(integers_of(&operand->summed), contiguous_dimension(operand->value)) >= 0;
}

// Rows are padded to whole vectors, or the library would fall back on slow kernels.
static Node *build_matrices(Builder *builder, const Operand *operand, bool sums_last, int64_t granule) {
    const IntegerBuffer *groups[] = {&operand->batch, sums_last ? &operand->free : &operand->summed,
                                     sums_last ? &operand->summed : &operand->free};
    IntegerBuffer order = {0}, sizes = {0}, high = {0}, zeros = repeated(0, COUNT_OF(groups));
    for (int group = 0; group < COUNT_OF(groups); group++) {
        for (int at = 0; at < groups[group]->count; at++)
            append(&order, groups[group]->values[at]);
        int64_t extent = extent_of(operand, groups[group]);
        append(&sizes, extent);
        append(&high, group ? round_up(extent, granule) - extent : 0);
    }
    Node *matrices = build_reshape(builder, build_transpose(builder, operand->value, integers_of(&order)),
                                   integers_of(&sizes));
    Node *zero = build_splat(builder, (Shape){.type = matrices->shape.type}, 0);
    return build_pad(builder, matrices, zero, integers_of(&zeros), integers_of(&high), integers_of(&zeros));
}

static Node *build_matrix_product(Builder *builder, Node *const *matrices, const int64_t *summed,
                                  Integers format, ElementType type) {
    const int64_t sizes[] = {matrices[0]->shape.sizes[0], matrices[0]->shape.sizes[3 - summed[0]],
                             matrices[1]->shape.sizes[3 - summed[1]]};
    return build_node(builder,
                      &(Node){.opcode = OP_DOT,
                              .shape = {type, COUNT_OF(sizes), sizes},
                              .operand_count = 2,
                              .operands = matrices,
                              .attributes = (Integers[]){INTEGERS(0), INTEGERS(0), INTEGERS(summed[0]),
                                                         INTEGERS(summed[1]), format}});
}

// How long one product takes beside one of bf16, or 0 if the library lacks these types.
static double relative_time(const Node *dot) {
    ElementType type = dot->operands[0]->shape.type, result = dot->shape.type;
    if (type != dot->operands[1]->shape.type || node_rounds_factors(dot) == FACTORS_BF16)
        return 0;
    if (type == TYPE_BF16 || type == TYPE_F16)
        return result == type || result == TYPE_F32;
    if (type == TYPE_S8)
        return result == TYPE_S32 ? 0.5 : 0;
    return result != type || (type != TYPE_F32 && type != TYPE_F64) ? 0 : node_rounds_factors(dot) ? 2 : 8;
}

static Node *lower_large_dot(Builder *builder, const Node *dot, bool (*loads_blas)(void)) {
    const Integers *attributes = dot->attributes;
    Operand left =
        open_operand(dot->operands[0], attributes[DOT_LEFT_BATCH], attributes[DOT_LEFT_CONTRACTING]);
    Operand right =
        open_operand(dot->operands[1], attributes[DOT_RIGHT_BATCH], attributes[DOT_RIGHT_CONTRACTING]);
    int64_t batch = extent_of(&left, &left.batch), rows = extent_of(&left, &left.free),
            columns = extent_of(&right, &right.free), terms = extent_of(&left, &left.summed);
    // A batch of products with 128 columns may be the end of an attention.
    if (smaller(rows, columns) < FEWEST_SIDE + (batch > 1) || terms < FEWEST_TERMS ||
        larger(larger(batch, terms), larger(rows, columns)) > INT32_MAX - ALIGNED_BYTES ||
        (double)shape_elements(dot->shape) * (double)terms * relative_time(dot) < FEWEST_BF16_PRODUCTS ||
        !loads_blas())
        return NULL;
    int64_t granule = ALIGNED_BYTES / type_bytes(left.value->shape.type);
    bool is_integer = dot->shape.type == TYPE_S32; // Its kernels need both operands to end in the sum.
    const int64_t summed[] = {1 + (is_integer || ends_in_sum(&left)),
                              1 + (is_integer || ends_in_sum(&right))};
    Node *matrices[2] = {build_matrices(builder, &left, summed[0] == 2, granule)};
    matrices[1] = build_matrices(builder, &right, summed[1] == 2, granule);
    Node *product = build_matrix_product(builder, matrices, summed, attributes[DOT_FACTORS], dot->shape.type);
    product =
        build_slice(builder, product, INTEGERS(0, 0, 0), INTEGERS(batch, rows, columns), INTEGERS(1, 1, 1));
    return build_reshape(builder, product, shape_sizes(dot->shape));
}

// JAX transposes the gradient of every weight. The product of the other order costs the same.
static Node *exchange_sides(Builder *builder, const Node *transpose) {
    const Node *operand = transpose->operands[0],
               *dot = operand->opcode == OP_RESHAPE ? operand->operands[0] : operand;
    if (dot->opcode != OP_DOT)
        return NULL;
    Integers order = transpose->attributes[DIMENSIONS];
    int first = 0;
    while (first < order.count - 1 && order.values[first] == first)
        first++;
    for (int at = first + 1; at < order.count; at++)
        if (order.values[at] != (order.values[at - 1] == order.count - 1 ? first : order.values[at - 1] + 1))
            return NULL;
    if (integers_product((Integers){first, operand->shape.sizes}) != dot->shape.sizes[0] ||
        shape_stride(operand->shape, (int)order.values[first] - 1) != dot->shape.sizes[2])
        return NULL;
    const int64_t summed[] = {attribute_value(dot, DOT_RIGHT_CONTRACTING),
                              attribute_value(dot, DOT_LEFT_CONTRACTING)};
    Node *product = build_matrix_product(builder, (Node *[]){dot->operands[1], dot->operands[0]}, summed,
                                         dot->attributes[DOT_FACTORS], dot->shape.type);
    return build_reshape(builder, product, shape_sizes(transpose->shape));
}

Node *lower_to_blas(Builder *builder, const Node *node) {
    bool (*loads_blas)(void) = ((const ContractionState *)builder->state)->target.loads_blas;
    return !loads_blas                    ? NULL
           : node->opcode == OP_DOT       ? lower_large_dot(builder, node, loads_blas)
           : node->opcode == OP_TRANSPOSE ? exchange_sides(builder, node)
                                          : NULL;
}
