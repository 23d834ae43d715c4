// Fourier transforms of any length.
//
// All work is on the middle dimension of an array [outer, length, inner]. A length n1 * n2 becomes
// transforms of length n1, a product with twiddle factors, a transpose, and transforms of length n2 (Cooley
// and Tukey). The two are as equal as can be, so that `inner` is long and vectors lie along it. A short
// length is a product with its Fourier matrix. A long prime one is a convolution of a length with small
// factors (Bluestein). Real data of even length is packed into a complex transform of half that length.
//
// Every root of unity is computed by itself in long double, and rounded once. Each level of recursion
// takes a factor off the length, or is the one use of Bluestein's method.
#include "algorithms/fft.h"

#include "base/integer.h"
#include "math/complex.h"
#include "math/special.h"

#include <math.h>

const char *const fft_kind_names[FFT_KINDS] = {"FFT", "IFFT", "RFFT", "IRFFT"};

enum {
    LONGEST_MATRIX = 6,
    LONGEST_PRIME_MATRIX = 256, // About where Bluestein's method starts to be faster.
    LARGEST_TABLE = 1 << 14,    // More twiddle factors are the products of two tables.
    LONGEST_LENGTH = 1 << 29,
};

typedef struct {
    Builder *builder;
    ElementType type;
    int sign; // Of the exponent.
} Fourier;

// Stores exp(2 pi i numerator / denominator). Quarter turns are taken out first, so that they are exact.
static void store_root(const Fourier *fourier, void *data, int64_t index, int64_t numerator,
                       int64_t denominator) {
    int64_t quarters = (4 * numerator + denominator / 2) / denominator;
    long double angle =
        M_PI_2l * (long double)(4 * numerator - quarters * denominator) / (long double)denominator;
    double cosine = (double)cosl(angle), sine = (double)sinl(angle);
    double cycle[] = {cosine, sine, -cosine, -sine};
    ElementType part = type_real_part(fourier->type);
    store_bits(part, data, 2 * index, bits_from_double(part, cycle[-quarters & 3]));
    store_bits(part, data, 2 * index + 1, bits_from_double(part, fourier->sign * cycle[(1 - quarters) & 3]));
}

typedef int64_t (*Exponent)(int64_t row, int64_t column);

static int64_t product_of(int64_t row, int64_t column) {
    return row * column;
}

static int64_t column_of(int64_t row, int64_t column) {
    (void)row;
    return column;
}

static int64_t square_of_column(int64_t row, int64_t column) {
    (void)row;
    return column * column;
}

// The table of exp(2 pi i step exponent(row, column) / order).
static Node *build_roots(const Fourier *fourier, int64_t rows, int64_t columns, Exponent exponent,
                         int64_t step, int64_t order) {
    Builder *builder = fourier->builder;
    Shape shape = shape_of(fourier->type, INTEGERS(rows, columns));
    void *data = arena_try_allocate(builder->arena, (size_t)shape_bytes(shape), builder->error);
    if (!data)
        return build_convert(builder, build_splat(builder, shape_with_type(shape, TYPE_F32), 0), shape.type);
    for (int64_t at = 0; at < rows * columns; at++)
        store_root(fourier, data, at, exponent(at / columns, at % columns) % order * step % order, order);
    return build_constant(builder, shape, data);
}

// x times a table, which has the given dimensions of x.
static Node *scale_by(Builder *builder, Node *x, Node *table, Integers dimensions) {
    return build_binary(builder, OP_MULTIPLY, x,
                        build_broadcast(builder, table, shape_sizes(x->shape), dimensions));
}

// The divisor of `length` that is nearest below its square root. But 16 * 64 takes fewer passes than 32 * 32.
static int64_t middle_divisor(int64_t length) {
    int64_t divisor = (int64_t)sqrt((double)length);
    while (length % divisor)
        divisor--;
    return divisor > 4 && __builtin_ctzll((uint64_t)divisor) % 2 && !(length & (length - 1)) ? divisor / 2
                                                                                             : divisor;
}

// Multiplies x[outer, rows, columns, inner] by exp(2 pi i row column / order).
static Node *twiddle(const Fourier *fourier, Node *x, int64_t order) {
    Builder *builder = fourier->builder;
    const int64_t *sizes = x->shape.sizes;
    int64_t rows = sizes[1], columns = sizes[2], low = middle_divisor(rows);
    if (rows * columns <= LARGEST_TABLE || low == 1)
        return scale_by(builder, x, build_roots(fourier, rows, columns, product_of, 1, order),
                        INTEGERS(1, 2));
    Node *split = build_reshape(builder, x, INTEGERS(sizes[0], rows / low, low, columns, sizes[3]));
    split = scale_by(builder, split, build_roots(fourier, rows / low, columns, product_of, low, order),
                     INTEGERS(1, 3));
    split =
        scale_by(builder, split, build_roots(fourier, low, columns, product_of, 1, order), INTEGERS(2, 3));
    return build_reshape(builder, split, shape_sizes(x->shape));
}

static Node *multiply_by_matrix(Builder *builder, Node *matrix, Node *x) {
    const int64_t *sizes = x->shape.sizes;
    Node *product = build_node(
        builder,
        &(Node){.opcode = OP_DOT,
                .shape = shape_of(x->shape.type, INTEGERS(matrix->shape.sizes[0], sizes[0], sizes[2])),
                .operand_count = 2,
                .operands = (Node *[]){matrix, x},
                .attributes = (Integers[DOT_ATTRIBUTES]){{0}, {0}, INTEGERS(1), INTEGERS(1)}});
    return build_transpose(builder, product, INTEGERS(1, 0, 2));
}

static Parts multiply_by_real_matrix(Term matrix, Node *x) {
    Builder *builder = matrix.builder;
    Parts z = split_parts(term_of(builder, x));
    Term real = term_of(builder, multiply_by_matrix(builder, matrix.node, z.real.node));
    return (Parts){real, term_of(builder, multiply_by_matrix(builder, matrix.node, z.imaginary.node))};
}

// For an odd length. Elements j and -j meet the same cosines and opposite sines, and so do results k and -k.
// That saves three quarters of the products, and some rounding.
static Node *multiply_by_halves(const Fourier *fourier, Node *x) {
    Builder *builder = fourier->builder;
    int64_t length = x->shape.sizes[1], count = length / 2 + 1;
    Node *table =
        build_slice_along(builder, build_roots(fourier, count, count, product_of, 1, length), 1, 1, count);
    Parts roots = split_parts(term_of(builder, table));
    Node *low = build_slice_along(builder, x, 1, 1, count);
    Node *high = build_reverse(builder, build_slice_along(builder, x, 1, count, length), INTEGERS(1));
    Node *even =
        join_parts(multiply_by_real_matrix(roots.real, build_binary(builder, OP_ADD, low, high))).node;
    Node *first = build_broadcast(builder, build_slice_along(builder, x, 1, 0, 1), shape_sizes(even->shape),
                                  INTEGERS(0, 1, 2));
    even = build_binary(builder, OP_ADD, even, first);
    Parts odd = multiply_by_real_matrix(roots.imaginary, build_binary(builder, OP_SUBTRACT, low, high));
    Node *turned = join_parts((Parts){negate(odd.imaginary), odd.real}).node;
    Node *ahead = build_binary(builder, OP_ADD, even, turned);
    Node *behind = build_slice_along(builder, build_binary(builder, OP_SUBTRACT, even, turned), 1, 1, count);
    return build_concatenate(builder, 2, (Node *[]){ahead, build_reverse(builder, behind, INTEGERS(1))}, 1);
}

static Node *transform(const Fourier *fourier, Node *x);

static Node *conjugate(Builder *builder, Node *x) {
    return expand_conjugate(term_of(builder, x)).node;
}

static Node *pad_to(Builder *builder, Node *x, int64_t length) {
    Node *zero = build_convert(builder, build_splat(builder, (Shape){.type = TYPE_F32}, 0), x->shape.type);
    return build_pad(builder, x, zero, INTEGERS(0, 0, 0), INTEGERS(0, length - x->shape.sizes[1], 0),
                     INTEGERS(0, 0, 0));
}

static Node *times_real(Builder *builder, Node *x, double factor) {
    if (!type_is_complex(x->shape.type))
        return multiply(term_of(builder, x), factor).node;
    Parts z = split_parts(term_of(builder, x));
    return join_parts((Parts){multiply(z.real, factor), multiply(z.imaginary, factor)}).node;
}

// As j k = (j^2 + k^2 - (k - j)^2) / 2, the sum over j is a convolution between two products with a chirp.
static Node *convolve_with_chirp(const Fourier *fourier, Node *x) {
    Builder *builder = fourier->builder;
    int64_t length = x->shape.sizes[1], padded = power_of_two_at_least(2 * length - 1);
    if (padded / 4 * 3 >= 2 * length - 1)
        padded = padded / 4 * 3;
    Node *chirp = build_reshape(builder, build_roots(fourier, 1, length, square_of_column, 1, 2 * length),
                                INTEGERS(length));
    Node *ahead = conjugate(builder, build_reshape(builder, chirp, INTEGERS(1, length, 1)));
    Node *behind = build_reverse(builder, build_slice_along(builder, ahead, 1, 1, length), INTEGERS(1));
    Node *filter =
        build_concatenate(builder, 2, (Node *[]){pad_to(builder, ahead, padded - length + 1), behind}, 1);
    filter = times_real(builder, build_reshape(builder, transform(fourier, filter), INTEGERS(padded)),
                        1.0 / padded);

    Fourier inverse = {builder, fourier->type, -fourier->sign};
    x = transform(fourier, pad_to(builder, scale_by(builder, x, chirp, INTEGERS(1)), padded));
    x = transform(&inverse, scale_by(builder, x, filter, INTEGERS(1)));
    return scale_by(builder, build_slice_along(builder, x, 1, 0, length), chirp, INTEGERS(1));
}

// Not scaled, whatever the sign.
static Node *transform(const Fourier *fourier, Node *x) {
    Builder *builder = fourier->builder;
    int64_t outer = x->shape.sizes[0], length = x->shape.sizes[1], inner = x->shape.sizes[2];
    int64_t first = middle_divisor(length), second = length / first;
    if (length == 1)
        return x;
    if (length <= LONGEST_MATRIX)
        return multiply_by_matrix(builder, build_roots(fourier, length, length, product_of, 1, length), x);
    if (first == 1)
        return (length <= LONGEST_PRIME_MATRIX ? multiply_by_halves : convolve_with_chirp)(fourier, x);
    x = transform(fourier, build_reshape(builder, x, INTEGERS(outer, first, second * inner)));
    x = twiddle(fourier, build_reshape(builder, x, INTEGERS(outer, first, second, inner)), length);
    x = build_transpose(builder, x, INTEGERS(0, 2, 1, 3));
    x = transform(fourier, build_reshape(builder, x, INTEGERS(outer, second, first * inner)));
    return build_reshape(builder, x, INTEGERS(outer, length, inner));
}

static Node *view_along(Builder *builder, Node *x, int dimension) {
    return build_reshape(builder, x,
                         INTEGERS(integers_product((Integers){dimension, x->shape.sizes}),
                                  x->shape.sizes[dimension], shape_stride(x->shape, dimension)));
}

// Along the dimensions from `start` up to `limit`.
static Node *transform_each(const Fourier *fourier, Node *x, int start, int limit) {
    for (int dimension = limit - 1; dimension >= start; dimension--)
        x = build_reshape(fourier->builder, transform(fourier, view_along(fourier->builder, x, dimension)),
                          shape_sizes(x->shape));
    return x;
}

// Turns the transform of (even elements) + i (odd elements) into the first half of that of all elements, or
// back. z[outer, half + 1, 1] gives the same shape, and twice the values.
static Node *mix_halves(const Fourier *fourier, Node *z) {
    Builder *builder = fourier->builder;
    int64_t count = z->shape.sizes[1];
    Node *mirror = conjugate(builder, build_reverse(builder, z, INTEGERS(1)));
    Node *roots = build_roots(fourier, 1, count, column_of, 1, 2 * (count - 1));
    Parts odd =
        split_parts(term_of(builder, scale_by(builder, build_binary(builder, OP_SUBTRACT, z, mirror),
                                              build_reshape(builder, roots, INTEGERS(count)), INTEGERS(1))));
    Node *turned = join_parts((Parts){negate(odd.imaginary), odd.real}).node;
    return build_binary(builder, fourier->sign < 0 ? OP_SUBTRACT : OP_ADD,
                        build_binary(builder, OP_ADD, z, mirror), turned);
}

static Node *transform_real(const Fourier *fourier, Node *x) {
    Builder *builder = fourier->builder;
    int64_t outer = x->shape.sizes[0], length = x->shape.sizes[1];
    if (length % 2)
        return build_slice_along(builder, transform(fourier, build_convert(builder, x, fourier->type)), 1, 0,
                                 length / 2 + 1);
    Node *pairs = build_reshape(builder, x, INTEGERS(outer, length / 2, 2));
    Parts packed = {term_of(builder, build_slice_along(builder, pairs, 2, 0, 1)),
                    term_of(builder, build_slice_along(builder, pairs, 2, 1, 2))};
    Node *z = transform(fourier, join_parts(packed).node);
    z = build_concatenate(builder, 2, (Node *[]){z, build_slice_along(builder, z, 1, 0, 1)}, 1);
    return times_real(builder, mix_halves(fourier, z), 0.5);
}

// As in NumPy, the imaginary parts that symmetry makes zero are not read.
static Node *transform_to_real(const Fourier *fourier, Node *x, int64_t length) {
    Builder *builder = fourier->builder;
    int64_t outer = x->shape.sizes[0];
    Parts z = split_parts(term_of(builder, x));
    Term twice = multiply(term_of(builder, build_iota(builder, shape_with_type(x->shape, TYPE_S32), 1)), 2);
    x = join_parts((Parts){z.real, choose(bit_or(equal(twice, 0), equal(twice, length)), 0, z.imaginary)})
            .node;
    if (length % 2) {
        Node *rest = build_slice_along(builder, x, 1, 1, length / 2 + 1);
        x = build_concatenate(
            builder, 2, (Node *[]){x, conjugate(builder, build_reverse(builder, rest, INTEGERS(1)))}, 1);
        return split_parts(term_of(builder, transform(fourier, x))).real.node;
    }
    z = split_parts(term_of(
        builder, transform(fourier, build_slice_along(builder, mix_halves(fourier, x), 1, 0, length / 2))));
    return build_reshape(builder, build_concatenate(builder, 2, (Node *[]){z.real.node, z.imaginary.node}, 2),
                         INTEGERS(outer, length, 1));
}

static int64_t half_length(int64_t length) {
    return length ? length / 2 + 1 : 0;
}

static bool check_fft(Builder *builder, FftKind kind, Shape shape, Integers lengths) {
    if (kind == FFT_FROM_REAL ? shape.type != TYPE_F32 && shape.type != TYPE_F64
                              : !type_is_complex(shape.type))
        return fail_at(builder->error, builder->position, "%s is not defined on %s", fft_kind_names[kind],
                       type_info[shape.type].name);
    bool fits = lengths.count >= 1 && lengths.count <= shape.rank;
    for (int at = 0; fits && at < lengths.count; at++) {
        int64_t length = lengths.values[at], size = shape.sizes[shape.rank - lengths.count + at];
        if (length > LONGEST_LENGTH)
            return fail_at(builder->error, builder->position, "an FFT's length is over the limit of %d",
                           LONGEST_LENGTH);
        fits = length >= 0 &&
               size == (kind == FFT_TO_REAL && at == lengths.count - 1 ? half_length(length) : length);
    }
    if (fits && shape_elements(shape) > INT64_MAX >> 10) // Padding and widening must not overflow a size.
        return fail_at(builder->error, builder->position, "%s is too large for an FFT",
                       shape_text(shape).text);
    return fits ||
           fail_at(builder->error, builder->position, "the lengths of this %s do not fit its operand %s",
                   fft_kind_names[kind], shape_text(shape).text);
}

Node *build_fft(Builder *builder, FftKind kind, Node *operand, Integers lengths) {
    Shape shape = operand->shape;
    if (!check_fft(builder, kind, shape, lengths))
        return NULL;
    Fourier fourier = {builder, type_real_part(shape.type) == TYPE_F32 ? TYPE_C64 : TYPE_C128,
                       kind == FFT_FORWARD || kind == FFT_FROM_REAL ? -1 : 1};
    int first = shape.rank - lengths.count, last = shape.rank - 1;
    int64_t length = lengths.values[lengths.count - 1];
    IntegerBuffer buffer = {0};
    for (int at = 0; at < last; at++)
        append(&buffer, shape.sizes[at]);
    append(&buffer, kind == FFT_FROM_REAL ? half_length(length) : length);
    Integers sizes = integers_of(&buffer);
    Node *x = operand;
    if (!shape_elements(shape)) {
        x = build_splat(builder, shape_of(type_real_part(shape.type), sizes), 0);
        return kind == FFT_TO_REAL ? x : build_convert(builder, x, fourier.type);
    }
    if (kind == FFT_FROM_REAL)
        x = build_reshape(builder, transform_real(&fourier, view_along(builder, x, last)), sizes);
    x = transform_each(&fourier, x, first, kind == FFT_FORWARD || kind == FFT_INVERSE ? last + 1 : last);
    if (kind == FFT_TO_REAL)
        x = build_reshape(builder, transform_to_real(&fourier, view_along(builder, x, last), length), sizes);
    if (fourier.sign > 0)
        x = times_real(builder, x, 1.0 / (double)integers_product(lengths));
    return builder->error->failed ? NULL : x;
}
