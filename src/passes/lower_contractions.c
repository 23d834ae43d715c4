// Dots and convolutions become sums of products: reduce(multiply(broadcast, broadcast)), with a
// convolution's input seen through sliding windows. Nothing is stored for that. The scheduler then finds
// the register tile from the way each operand is reused, as it would for any other reduction.
//
// An operand is copied first only when that pays. A copy that shares the product's kernel is tile-local,
// and so is a packed panel.
#include "base/integer.h"
#include "passes/contraction.h"
#include "passes/passes.h"

#include <string.h>

bool packs(const Builder *builder) {
    return !((const ContractionState *)builder->state)->target.multiprocessors;
}

ElementType sum_type(const Node *node) {
    ElementType type = type_for_arithmetic(node->shape.type);
    for (int at = 0; at < 2; at++)
        if (node->operands[at]->shape.type == TYPE_F64 && type_is_float(type))
            type = TYPE_F64;
    return type;
}

int64_t add_dimension(Product *product, int64_t size, bool is_summed) {
    if (size == 1)
        return -1;
    if (is_summed)
        append(&product->summed, product->sizes.count);
    append(&product->sizes, size);
    return product->sizes.count - 1;
}

static Node *spread(Builder *builder, const Product *product, const Factor *factor) {
    IntegerBuffer sizes = {0}, places = {0};
    for (int at = 0; at < factor->value->shape.rank; at++)
        if (factor->value->shape.sizes[at] != 1) {
            append(&sizes, factor->value->shape.sizes[at]);
            append(&places, factor->places[at]);
        }
    Node *squeezed = build_reshape(builder, factor->value, integers_of(&sizes));
    return build_broadcast(builder, squeezed, integers_of(&product->sizes), integers_of(&places));
}

// Thin and small products wait for memory or for the launch, so they may as well be exact.
static bool gains_from_tf32(const Product *product, const Factor *left, const Factor *right) {
    enum { FEWEST_REUSES = 16, FEWEST_TERMS = 8, FEWEST_PRODUCTS = 1 << 24 };
    double products = 1, terms = 1;
    for (int at = 0; at < product->sizes.count; at++) {
        products *= (double)product->sizes.values[at];
        terms *=
            integers_find(integers_of(&product->summed), at) >= 0 ? (double)product->sizes.values[at] : 1;
    }
    return products >= FEWEST_PRODUCTS && terms >= FEWEST_TERMS &&
           products >= FEWEST_REUSES * (double)larger(shape_elements(left->value->shape),
                                                      shape_elements(right->value->shape));
}

static Node *spread_rounded(Builder *builder, const Product *product, Factor factor) {
    if (product->format == FACTORS_BF16 && !packs(builder))
        factor.value = build_convert(builder, build_convert(builder, factor.value, TYPE_BF16), TYPE_F32);
    return spread(builder, product, &factor);
}

Node *build_sum(Builder *builder, const Product *product, const Factor *left, const Factor *right) {
    Node *first = spread_rounded(builder, product, *left), *second = spread_rounded(builder, product, *right);
    bool is_tf32 = !packs(builder) &&
                   (product->format == FACTORS_TF32 ||
                    (product->format == FACTORS_TF32_IF_FASTER && gains_from_tf32(product, left, right)));
    Node *terms = build_binary(
        builder, is_tf32 ? OP_MULTIPLY_TF32 : ((const ContractionState *)builder->state)->multiply, first,
        second);
    Node *zero = build_splat(builder, (Shape){.type = terms->shape.type}, 0);
    return build_reduce(builder, OP_ADD, terms, zero, integers_of(&product->summed));
}

int64_t panel_width(const Builder *builder, ElementType type) {
    const Target *target = &((const ContractionState *)builder->state)->target;
    return (int64_t)target->vector_registers / 8 * target->vector_bytes / type_bytes(type);
}

// It stays a constant, and so is packed while compiling. `padded` is what it stands for.
static Node *pad_constant(Builder *builder, const Node *constant, int dimension, Node *padded) {
    size_t bytes = (size_t)shape_bytes(padded->shape);
    char *data = arena_try_allocate(builder->arena, bytes, builder->error);
    if (!data)
        return padded;
    size_t step = (size_t)(shape_stride(padded->shape, dimension) * type_bytes(padded->shape.type));
    size_t from = step * (size_t)constant->shape.sizes[dimension],
           to = step * (size_t)padded->shape.sizes[dimension];
    memset(data, 0, bytes);
    for (size_t row = 0; row < bytes / to; row++)
        memcpy(data + row * to, (const char *)constant->data + row * from, from);
    return build_constant(builder, padded->shape, data);
}

Node *pad_to_panels(Builder *builder, Node *value, int dimension, int64_t terms, ElementType type) {
    enum { FEWEST_PANELS = 4, FEWEST_TERMS = 128 }; // The results must repay being cropped.
    int64_t size = value->shape.sizes[dimension], width = panel_width(builder, type);
    int64_t cache = ((const ContractionState *)builder->state)->target.level2_bytes;
    if (size < FEWEST_PANELS * width || terms < FEWEST_TERMS || size * terms * type_bytes(type) <= cache / 2)
        return value;
    IntegerBuffer zeros = repeated(0, value->shape.rank), high = zeros;
    high.values[dimension] = round_up(size, width) - size;
    Node *padded = build_pad(builder, value, build_splat(builder, (Shape){.type = value->shape.type}, 0),
                             integers_of(&zeros), integers_of(&high), integers_of(&zeros));
    return value->opcode == OP_CONSTANT && padded != value ? pad_constant(builder, value, dimension, padded)
                                                           : padded;
}

// Now, rather than on every run. `moved` is the transpose of `shape` by `order` that it stands for.
static Node *pack_constant(Builder *builder, const char *data, Shape shape, Integers order, Node *moved) {
    char *packed = arena_try_allocate(builder->arena, (size_t)shape_bytes(shape), builder->error);
    if (!packed)
        return moved;
    int64_t bytes = type_bytes(shape.type), length = moved->shape.sizes[order.count - 1],
            step = shape_stride(shape, (int)order.values[order.count - 1]);
    for (int64_t row = 0; row < shape_elements(shape) / length; row++) {
        int64_t start = 0, rest = row;
        for (int at = order.count - 2; at >= 0; rest /= moved->shape.sizes[at--])
            start += rest % moved->shape.sizes[at] * shape_stride(shape, (int)order.values[at]);
        for (int64_t at = 0, piece = step == 1 ? length : 1; at < length; at += piece)
            memcpy(packed + (row * length + at) * bytes, data + (start + at * step) * bytes,
                   (size_t)(piece * bytes));
    }
    return build_constant(builder, moved->shape, packed);
}

void pack(Builder *builder, Factor *factor) {
    IntegerBuffer order = {0};
    int64_t places[MAX_RANK];
    for (int64_t place = -1; place < MAX_RANK; place++)
        for (int at = 0; at < factor->value->shape.rank; at++)
            if (factor->places[at] == place) {
                places[order.count] = place;
                append(&order, at);
            }
    Node *moved = build_transpose(builder, factor->value, integers_of(&order));
    const Node *source = factor->value;
    while (source->opcode == OP_RESHAPE)
        source = source->operands[0];
    factor->value =
        source->opcode == OP_CONSTANT && source->shape.rank
            ? pack_constant(builder, source->data, factor->value->shape, integers_of(&order), moved)
            : build_unary(builder, OP_COPY, moved);
    for (int at = 0; at < order.count; at++)
        factor->places[at] = places[at];
}

int contiguous_dimension(const Node *node) {
    const Node *source = node->opcode == OP_TRANSPOSE ? node->operands[0] : node;
    int last = source->shape.rank - 1;
    while (last > 0 && source->shape.sizes[last] == 1)
        last--;
    return source == node ? last : integers_find(node->attributes[DIMENSIONS], last);
}

Node *split_dimension(Builder *builder, Node *value, int64_t dimension, int64_t outer) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < value->shape.rank; at++) {
        if (at == dimension)
            append(&sizes, outer);
        append(&sizes, value->shape.sizes[at] / (at == dimension ? outer : 1));
    }
    return build_reshape(builder, value, integers_of(&sizes));
}

static Node *lower(Builder *builder, const Node *node) {
    Node *kept = lower_to_blas(builder, node);
    if (kept || (node->opcode != OP_DOT && node->opcode != OP_CONVOLUTION))
        return kept;
    Node *in_words = lower_in_words(builder, node);
    return in_words ? in_words : (node->opcode == OP_DOT ? lower_dot : lower_convolution)(builder, node);
}

bool lower_contractions(Module *module, const PassOptions *options, Error *error) {
    ContractionState lowering = {*options->target, OP_MULTIPLY};
    return set_entry(module,
                     rewrite_graph(module, module->entry,
                                   (Rewrite){.rule = lower, .state = &lowering, .skip_scalar_graphs = true},
                                   error));
}
