#include "passes/complex_dot.h"

#include "base/integer.h"
#include "passes/contraction.h"
#include "passes/layout.h"
#include "passes/rebuild.h"

static bool lies_in_pairs(Parts value) {
    const Node *part = value.real.node;
    while (part->opcode == OP_RESHAPE)
        part = part->operands[0];
    return value.imaginary.node && part->opcode == OP_SLICE &&
           part->operands[0]->opcode == OP_BITCAST_CONVERT;
}

// The two arrays alternate along the dimension, which doubles.
static Node *alternate(Builder *builder, Term even, Term odd, int dimension) {
    IntegerBuffer sizes = buffer_of(shape_sizes(even.node->shape));
    int64_t size = sizes.values[dimension];
    Node *first = split_dimension(builder, even.node, dimension, size);
    Node *second = split_dimension(builder, odd.node, dimension, size);
    sizes.values[dimension] *= 2;
    return build_reshape(builder, build_concatenate(builder, 2, (Node *[]){first, second}, dimension + 1),
                         integers_of(&sizes));
}

static Term every_other(Builder *builder, Node *value, int dimension, int64_t first) {
    IntegerBuffer starts = repeated(0, value->shape.rank), strides = repeated(1, value->shape.rank);
    starts.values[dimension] = first;
    strides.values[dimension] = 2;
    return term_of(builder, build_slice(builder, value, integers_of(&starts), shape_sizes(value->shape),
                                        integers_of(&strides)));
}

static Node *build_real_dot(Builder *builder, const Node *dot, Integers sizes, int side, Node *large,
                            Node *small) {
    Node real = *dot;
    real.shape = shape_of(large->shape.type, sizes);
    real.operands = (Node *[]){side ? small : large, side ? large : small};
    return build_node(builder, &real);
}

Parts multiply_pairs(Builder *builder, const Node *dot, const Parts *operands) {
    int side = shape_elements(dot->operands[1]->shape) > shape_elements(dot->operands[0]->shape);
    Parts large = operands[side], small = operands[!side];
    Shape shape = large.real.node->shape;
    Integers summed = dot->attributes[DOT_LEFT_CONTRACTING + side],
             batch = dot->attributes[DOT_LEFT_BATCH + side];
    IntegerBuffer sizes = buffer_of(shape_sizes(dot->shape)),
                  term_sizes = picked_from(shape_sizes(shape), summed);
    int last = shape.rank - 1, pair = integers_find(summed, last);
    double products = (double)shape_elements(dot->shape) * (double)integers_product(integers_of(&term_sizes));
    if (last < 0 || !products || products >= FEWEST_PACKED_REUSES * (double)shape_elements(shape) ||
        !lies_in_pairs(large) || !small.imaginary.node || integers_find(batch, last) >= 0)
        return (Parts){0};
    Node *pairs = alternate(builder, large.real, large.imaginary, last);
    if (pair >= 0) {
        int along = (int)dot->attributes[DOT_LEFT_CONTRACTING + !side].values[pair];
        Node *conjugate = alternate(builder, small.real, negate(small.imaginary), along);
        Node *real = build_real_dot(builder, dot, integers_of(&sizes), side, pairs, conjugate);
        Node *crossed = alternate(builder, small.imaginary, small.real, along);
        return (Parts){
            term_of(builder, real),
            term_of(builder, build_real_dot(builder, dot, integers_of(&sizes), side, pairs, crossed))};
    }
    int doubled = side ? sizes.count - 1 : last - summed.count;
    sizes.values[doubled] *= 2;
    Node *by_real = build_real_dot(builder, dot, integers_of(&sizes), side, pairs, small.real.node);
    Node *by_imaginary = build_real_dot(builder, dot, integers_of(&sizes), side, pairs, small.imaginary.node);
    Term parts[4];
    for (int at = 0; at < COUNT_OF(parts); at++)
        parts[at] = every_other(builder, at < 2 ? by_real : by_imaginary, doubled, at % 2);
    Term real = subtract(parts[0], parts[3]);
    return (Parts){real, add(parts[1], parts[2])};
}
