// Index algebra: simplifying never changes a value, ranges hold, and reshapes cancel.
#include "unit.h"

#include "base/integer.h"
#include "ir/index.h"

enum { VARIABLES = 3, EXPRESSIONS = 24, ROUNDS = 400 };

static uint64_t next_random(uint64_t *state, uint64_t limit) {
    *state = hash_word(*state, 1);
    return *state % limit;
}

// A variable's payload is its present value.
static int64_t value_of(const Index *index) {
    int64_t sum = index->constant;
    for (int at = 0; at < index->term_count; at++) {
        const Atom *atom = index->terms[at].atom;
        int64_t value =
            atom->kind == ATOM_VARIABLE ? *(const int64_t *)atom->payload : value_of(atom->dividend);
        if (atom->kind != ATOM_VARIABLE) {
            int64_t quotient = floor_divide(value, atom->divisor);
            value = atom->kind == ATOM_QUOTIENT ? quotient : value - quotient * atom->divisor;
        }
        sum += index->terms[at].coefficient * value;
    }
    return sum;
}

typedef struct {
    enum { SUM, QUOTIENT, REMAINDER, FLATTEN } kind;
    int left, right;
    int64_t number, offset;
} Recipe;

static const Index *cook(IndexPool *pool, Recipe recipe, const Index *const *indices) {
    const Index *left = indices[recipe.left], *right = indices[recipe.right];
    switch (recipe.kind) {
    case SUM:
        return index_add(pool, index_affine(pool, left, recipe.offset < -3 ? -1 : 1, recipe.offset), right,
                         recipe.number);
    case QUOTIENT:
        return index_divide(pool, left, recipe.number);
    case REMAINDER:
        return index_remainder(pool, left, recipe.number);
    default:
        return index_flatten(pool, (const Index *[]){left, right}, INTEGERS(9, recipe.number));
    }
}

static int64_t work_out(Recipe recipe, const int64_t *values) {
    int64_t left = values[recipe.left], right = values[recipe.right], number = recipe.number;
    switch (recipe.kind) {
    case SUM:
        return (recipe.offset < -3 ? -left : left) + recipe.offset + right * number;
    case QUOTIENT:
        return floor_divide(left, number);
    case REMAINDER:
        return left - floor_divide(left, number) * number;
    default:
        return left * number + right;
    }
}

TEST(random_expressions_keep_their_values_and_ranges) {
    static const int64_t numbers[] = {2, 2, 3, 4, 4, 6, 8, 12}, extents[VARIABLES] = {24, 4, 6};
    for (uint64_t round = 0; round < ROUNDS; round++) {
        Arena arena;
        assert_true(arena_open(&arena, &(Error){0}));
        IndexPool pool = {.arena = &arena};
        uint64_t state = round;
        int64_t values[EXPRESSIONS];
        const Index *indices[EXPRESSIONS];
        Recipe recipes[EXPRESSIONS];
        for (int at = 0; at < VARIABLES; at++)
            indices[at] = index_variable(&pool, 0, extents[at] - 1, 0, &values[at]);
        for (int at = VARIABLES; at < EXPRESSIONS; at++) {
            recipes[at].kind = next_random(&state, 4);
            recipes[at].left = (int)next_random(&state, at);
            recipes[at].right = (int)next_random(&state, at);
            recipes[at].number = numbers[next_random(&state, COUNT_OF(numbers))];
            recipes[at].offset = next_random(&state, 2) ? (int64_t)next_random(&state, 13) - 6 : 0;
            indices[at] = cook(&pool, recipes[at], indices);
        }
        for (int64_t point = 0; point < extents[0] * extents[1] * extents[2]; point++) {
            values[0] = point % extents[0];
            values[1] = point / extents[0] % extents[1];
            values[2] = point / extents[0] / extents[1];
            for (int at = VARIABLES; at < EXPRESSIONS; at++) {
                values[at] = work_out(recipes[at], values);
                assert_int_equal(value_of(indices[at]), values[at]);
                assert_true(indices[at]->low <= values[at] && values[at] <= indices[at]->high);
            }
        }
        arena_release(&arena);
    }
}

TEST(flattening_undoes_unflattening) {
    Arena arena;
    assert_true(arena_open(&arena, &(Error){0}));
    IndexPool pool = {.arena = &arena};
    const Index *turn = index_variable(&pool, 0, 104, 0, NULL), *lane = index_variable(&pool, 0, 15, 0, NULL);
    const Index *offset = index_add(&pool, lane, turn, 16);
    Integers shapes[] = {INTEGERS(1680), INTEGERS(7, 240), INTEGERS(2, 3, 5, 7, 8), INTEGERS(1, 48, 1, 35),
                         INTEGERS(3, 5, 112)};
    for (int at = 0; at < COUNT_OF(shapes); at++) {
        Shape shape = shape_of(TYPE_F32, shapes[at]);
        assert_ptr_equal(point_offset(&pool, shape, point_at_offset(&pool, shape, offset)), offset);
    }
    // Lanes never straddle a row that is a multiple of the vector.
    assert_ptr_equal(index_divide(&pool, offset, 240), index_divide(&pool, turn, 15));
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_expressions_keep_their_values_and_ranges),
                                       cmocka_unit_test(flattening_undoes_unflattening)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
