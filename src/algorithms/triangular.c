// Triangular solves and Cholesky factors, of arrays [batch, rows, columns].
//
// Every form is first turned into the lower, left one. Both then halve their matrix, so that most of the
// work is in products. A tiny matrix is halved down to single elements, which leaves elementwise work across
// the batch. Any other ends in a bounded number of blocks, each a loop over its rows or columns.
#include "algorithms/algorithms.h"

#include "base/integer.h"
#include "math/complex.h"
#include "math/special.h"

#include <math.h>

const char *const transposition_names[TRANSPOSITIONS] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};

enum { BATCH, ROWS, COLUMNS };
enum { LARGEST_UNROLLED = 4, SMALLEST_BLOCK = 64, MOST_BLOCKS = 8 };

static int64_t size_of(const Node *node, int dimension) {
    return node->shape.sizes[dimension];
}

static int64_t block_size(int64_t size) {
    return size <= LARGEST_UNROLLED ? 1 : larger(SMALLEST_BLOCK, ceiling_divide(size, MOST_BLOCKS));
}

static Node *filled(Builder *builder, Shape shape, double value) {
    Node *real = build_splat(builder, shape_with_type(shape, type_real_part(shape.type)), value);
    return build_convert(builder, real, shape.type);
}

static Node *real_part(Builder *builder, Node *node) {
    return type_is_complex(node->shape.type) ? split_parts(term_of(builder, node)).real.node : node;
}

static Node *transposed(Builder *builder, Node *node) {
    return build_transpose(builder, node, INTEGERS(BATCH, COLUMNS, ROWS));
}

static Node *adjoint(Builder *builder, Node *node) {
    return expand_conjugate(term_of(builder, transposed(builder, node))).node;
}

static Node *spread_like(Builder *builder, Node *node, const Node *model) {
    return build_broadcast(builder, node, shape_sizes(model->shape), INTEGERS(BATCH, ROWS, COLUMNS));
}

static Node *divided(Builder *builder, Node *node, Node *divisors) {
    return build_binary(builder, OP_DIVIDE, node, spread_like(builder, divisors, node));
}

static Node *minus_product(Builder *builder, Node *from, Node *left, Node *right) {
    Integers dimensions[DOT_ATTRIBUTES] = {INTEGERS(BATCH), INTEGERS(BATCH), INTEGERS(COLUMNS),
                                           INTEGERS(ROWS)};
    Node *product =
        build_node(builder, &(Node){OP_DOT, .shape = from->shape, .operand_count = 2,
                                    .operands = (Node *[]){left, right}, .attributes = dimensions});
    return build_binary(builder, OP_SUBTRACT, from, product);
}

static Node *half_of(Builder *builder, Node *node, int dimension, bool is_second) {
    int64_t size = size_of(node, dimension);
    return build_slice_along(builder, node, dimension, is_second ? size / 2 : 0, is_second ? size : size / 2);
}

static Node *quarter_of(Builder *builder, Node *node, bool is_low, bool is_right) {
    return half_of(builder, half_of(builder, node, ROWS, is_low), COLUMNS, is_right);
}

static Node *root_of(Builder *builder, Node *node) {
    return build_convert(builder, build_unary(builder, OP_SQRT, real_part(builder, node)), node->shape.type);
}

// ---- Loops that fill a result of zeros, one row or column in each turn

typedef struct {
    Builder *builder;
    Node *index, *matrix, *right_side, *result;
} Turn;

// Reads the turn's row or column of an array, or else writes it.
static Node *move_line(const Turn *turn, Node *array, int dimension, Node *update) {
    Node *zero = filled(turn->builder, turn->index->shape, 0), *operands[5] = {array, update};
    IntegerBuffer sizes = {0};
    int count = update ? 2 : 1;
    for (int at = BATCH; at <= COLUMNS; at++) {
        operands[count++] = at == dimension ? turn->index : zero;
        append(&sizes, at == dimension && !update ? 1 : size_of(array, at));
    }
    return build_node(turn->builder, &(Node){update ? OP_DYNAMIC_UPDATE_SLICE : OP_DYNAMIC_SLICE,
                                             .shape = shape_of(array->shape.type, integers_of(&sizes)),
                                             .operand_count = count, .operands = operands});
}

// Takes `other` wherever the position along a line does not compare in this way with the turn's index.
static Node *keep_where(const Turn *turn, Node *line, int dimension, Direction direction, Node *other) {
    Builder *builder = turn->builder;
    Node *positions = build_iota(builder, shape_with_type(line->shape, turn->index->shape.type), dimension);
    Node *index = build_broadcast(builder, turn->index, shape_sizes(line->shape), (Integers){0});
    return build_ternary(builder, OP_SELECT, build_compare(builder, direction, positions, index), line,
                         other);
}

static Node *solve_row(const Turn *turn) {
    Builder *builder = turn->builder;
    Node *row = move_line(turn, turn->matrix, ROWS, NULL);
    Node *known = keep_where(turn, row, COLUMNS, DIRECTION_LT, filled(builder, row->shape, 0));
    Node *rest = minus_product(builder, move_line(turn, turn->right_side, ROWS, NULL), known, turn->result);
    return move_line(turn, turn->result, ROWS, divided(builder, rest, move_line(turn, row, COLUMNS, NULL)));
}

static Node *factor_column(const Turn *turn) {
    Builder *builder = turn->builder;
    Node *known = adjoint(builder, move_line(turn, turn->result, ROWS, NULL));
    Node *rest = minus_product(builder, move_line(turn, turn->matrix, COLUMNS, NULL), turn->result, known);
    Node *root = root_of(builder, move_line(turn, rest, ROWS, NULL));
    Node *column = divided(builder, rest, root);
    column = keep_where(turn, column, ROWS, DIRECTION_NE, spread_like(builder, root, column));
    column = keep_where(turn, column, ROWS, DIRECTION_GE, filled(builder, column->shape, 0));
    return move_line(turn, turn->result, COLUMNS, column);
}

static Node *build_loop(Builder *builder, Node *matrix, Node *right_side, Node *(*take_turn)(const Turn *)) {
    enum { INDEX, MATRIX, RIGHT_SIDE, RESULT, STATE_COUNT };
    Shape shapes[STATE_COUNT] = {{.type = TYPE_S32}, matrix->shape, right_side->shape, right_side->shape};
    const Graph *graphs[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        Builder inner = builder_open(builder->module, builder->error);
        inner.position = builder->position;
        Node *state[STATE_COUNT];
        for (int at = 0; at < STATE_COUNT; at++)
            state[at] = build_parameter(&inner, shapes[at]);
        Term index = term_of(&inner, state[INDEX]);
        if (is_body)
            state[RESULT] =
                take_turn(&(Turn){&inner, state[INDEX], state[MATRIX], state[RIGHT_SIDE], state[RESULT]});
        state[INDEX] = is_body ? add(index, 1).node : less(index, size_of(matrix, ROWS)).node;
        graphs[is_body] = builder_finish(&inner, is_body ? STATE_COUNT : 1, state);
        if (!graphs[is_body])
            return right_side;
    }
    Node *start[STATE_COUNT] = {filled(builder, shapes[INDEX], 0), matrix, right_side};
    start[RESULT] = filled(builder, shapes[RESULT], 0);
    Node loop = {OP_WHILE,
                 .results = shapes,
                 .result_count = STATE_COUNT,
                 .operand_count = STATE_COUNT,
                 .operands = start,
                 .graph_count = 2,
                 .graphs = graphs};
    return build_result(builder, build_node(builder, &loop), RESULT);
}

// ---- Halving

static Node *solve(Builder *builder, Node *matrix, Node *right_side, int64_t block) {
    if (size_of(matrix, ROWS) == 1)
        return divided(builder, right_side, matrix);
    if (size_of(matrix, ROWS) <= block)
        return build_loop(builder, matrix, right_side, solve_row);
    Node *halves[2] = {half_of(builder, right_side, ROWS, false)};
    halves[0] = solve(builder, quarter_of(builder, matrix, false, false), halves[0], block);
    halves[1] = half_of(builder, right_side, ROWS, true);
    halves[1] = minus_product(builder, halves[1], quarter_of(builder, matrix, true, false), halves[0]);
    halves[1] = solve(builder, quarter_of(builder, matrix, true, true), halves[1], block);
    return build_concatenate(builder, 2, halves, ROWS);
}

static Node *factor(Builder *builder, Node *matrix, int64_t block) {
    if (size_of(matrix, ROWS) == 1)
        return root_of(builder, matrix);
    if (size_of(matrix, ROWS) <= block)
        return build_loop(builder, matrix, matrix, factor_column);
    Node *first = factor(builder, quarter_of(builder, matrix, false, false), block);
    Node *beside = solve(builder, first, adjoint(builder, quarter_of(builder, matrix, true, false)), block);
    Node *below = adjoint(builder, beside);
    Node *last = factor(
        builder, minus_product(builder, quarter_of(builder, matrix, true, true), below, beside), block);
    Node *halves[2];
    halves[0] = build_concatenate(builder, 2, (Node *[]){first, filled(builder, beside->shape, 0)}, COLUMNS);
    halves[1] = build_concatenate(builder, 2, (Node *[]){below, last}, COLUMNS);
    return build_concatenate(builder, 2, halves, ROWS);
}

// ---- The forms

static bool check_matrix(Builder *builder, const char *name, Shape shape, Shape right_side) {
    if (shape.rank < 2 || shape.sizes[shape.rank - 1] != shape.sizes[shape.rank - 2] ||
        type_info[shape.type].kind < KIND_FLOAT)
        return fail_at(builder->error, builder->position, "%s needs square matrices of floats, found %s",
                       name, shape_text(shape).text);
    enum { WIDEST_ELEMENT_BYTES = 16, SIZE_BITS = 62 };
    __int128 terms = (__int128)shape_elements(right_side) * shape.sizes[shape.rank - 1];
    return terms < ((int64_t)1 << SIZE_BITS) / WIDEST_ELEMENT_BYTES ||
           fail_at(builder->error, builder->position,
                   "%s is too large: its terms in bytes must fit in 62 bits", name);
}

static Node *as_batch(Builder *builder, Node *node) {
    int outer = node->shape.rank - 2;
    Integers sizes = INTEGERS(integers_product((Integers){outer, node->shape.sizes}), size_of(node, outer),
                              size_of(node, outer + 1));
    return build_convert(builder, build_reshape(builder, node, sizes), type_for_arithmetic(node->shape.type));
}

static Node *restored(Builder *builder, Node *node, Shape shape) {
    node = build_reshape(builder, build_convert(builder, node, shape.type), shape_sizes(shape));
    return builder->error->failed ? NULL : node;
}

static Node *with_unit_diagonal(Builder *builder, Node *matrix) {
    Shape positions = shape_with_type(matrix->shape, TYPE_S32);
    Node *rows = build_iota(builder, positions, ROWS);
    Node *is_on = build_compare(builder, DIRECTION_EQ, rows, build_iota(builder, positions, COLUMNS));
    return build_ternary(builder, OP_SELECT, is_on, filled(builder, matrix->shape, 1), matrix);
}

Node *build_triangular_solve(Builder *builder, Node *matrix, Node *right_side, TriangularForm form) {
    Shape left = matrix->shape, shape = right_side->shape;
    if (!check_matrix(builder, "triangular-solve", left, shape))
        return NULL;
    int outer = left.rank - 2;
    if (shape.type != left.type || shape.rank != left.rank ||
        !integers_equal((Integers){outer, left.sizes}, (Integers){outer, shape.sizes}) ||
        shape.sizes[outer + !form.is_left] != left.sizes[outer]) {
        fail_at(builder->error, builder->position, "triangular-solve cannot pair %s with %s",
                shape_text(left).text, shape_text(shape).text);
        return NULL;
    }
    if (!shape_elements(shape))
        return right_side;
    matrix = as_batch(builder, matrix);
    if (form.has_unit_diagonal)
        matrix = with_unit_diagonal(builder, matrix);
    if (form.is_conjugated)
        matrix = expand_conjugate(term_of(builder, matrix)).node;
    // x a = b is a' x' = b', and an upper triangle is a lower one read backward.
    bool is_flipped = form.is_transposed == form.is_left, is_upper = form.is_lower == is_flipped;
    matrix = is_flipped ? transposed(builder, matrix) : matrix;
    matrix = is_upper ? build_reverse(builder, matrix, INTEGERS(ROWS, COLUMNS)) : matrix;
    Node *node = as_batch(builder, right_side);
    node = form.is_left ? node : transposed(builder, node);
    node = is_upper ? build_reverse(builder, node, INTEGERS(ROWS)) : node;
    node = solve(builder, matrix, node, block_size(left.sizes[outer]));
    node = is_upper ? build_reverse(builder, node, INTEGERS(ROWS)) : node;
    return restored(builder, form.is_left ? node : transposed(builder, node), shape);
}

Node *build_cholesky(Builder *builder, Node *matrix, bool is_lower) {
    Shape shape = matrix->shape;
    if (!check_matrix(builder, "cholesky", shape, shape))
        return NULL;
    if (!shape_elements(shape))
        return matrix;
    Node *node = as_batch(builder, matrix);
    int64_t size = size_of(node, ROWS);
    node = factor(builder, is_lower ? node : transposed(builder, node), block_size(size));
    // A pivot that is not positive spoils all that follow it, so the last one tells.
    Node *last = build_slice_along(builder, build_slice_along(builder, node, ROWS, size - 1, size), COLUMNS,
                                   size - 1, size);
    Term is_sound = greater(term_of(builder, real_part(builder, last)), 0.0);
    Node *spoiled = filled(builder, node->shape, NAN);
    node = build_ternary(builder, OP_SELECT, spread_like(builder, is_sound.node, node), node, spoiled);
    return restored(builder, is_lower ? node : transposed(builder, node), shape);
}
