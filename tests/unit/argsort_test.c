// Every sorting method against qsort, at lengths on both sides of where the method changes.
#include "base/integer.h"
#include "base/table.h"
#include "ir/type.h"
#include "runtime/argsort.h"

#include <stdlib.h>
#include <string.h>

#include "unit.h"

typedef enum { RANDOM, FEW_VALUES, ALL_ZERO, ALL_ONES, DESCENDING, SKEWED, TWO_CLUSTERS, PATTERNS } Pattern;

static uint64_t make_key(Pattern pattern, int bits, int64_t at) {
    uint64_t random = hash_word(pattern, (uint64_t)at) >> (64 - bits), half = (uint64_t)1 << (bits - 1);
    uint64_t keys[PATTERNS] = {
        [RANDOM] = random,
        [FEW_VALUES] = random % 3,
        [ALL_ONES] = UINT64_MAX,
        [DESCENDING] = UINT64_MAX - (uint64_t)at,
        [SKEWED] = random >> (random % (uint64_t)bits),
        [TWO_CLUSTERS] = half + random % 100000 - 50000,
    };
    return keys[pattern];
}

typedef struct {
    ElementType type;
    void *keys;
    int64_t row_start;
} Keys;

static int compare_positions(const void *left, const void *right, void *state) {
    const Keys *keys = state;
    int32_t first = *(const int32_t *)left, second = *(const int32_t *)right;
    uint64_t a = load_bits(keys->type, keys->keys, keys->row_start + first);
    uint64_t b = load_bits(keys->type, keys->keys, keys->row_start + second);
    return a != b ? (a > b) - (a < b) : first - second;
}

static int32_t less_u32(void *const *buffers, const int32_t *slots, int64_t left, int64_t right) {
    const uint32_t *keys = buffers[slots[1]];
    return keys[left] < keys[right];
}

static void check_keys(int64_t rows, int64_t length, int bytes, Pattern pattern, LessFunction less) {
    Keys keys = {integer_type(8 * bytes, false), test_malloc((size_t)(rows * length * bytes)), 0};
    int32_t *expected = test_malloc((size_t)(rows * length) * sizeof *expected);
    for (int64_t at = 0; at < rows * length; at++) {
        store_bits(keys.type, keys.keys, at, make_key(pattern, 8 * bytes, at));
        expected[at] = (int32_t)(at % length);
    }
    for (; keys.row_start < rows * length; keys.row_start += length)
        qsort_r(expected + keys.row_start, (size_t)length, sizeof *expected, compare_positions, &keys);
    const int64_t keeps[] = {length, length, 1, smaller(5, length), length / 20 + 1, length / 2 + 1};
    for (int turn = 0; turn < COUNT_OF(keeps); turn++) {
        int64_t keep = keeps[turn];
        int32_t *result = test_malloc((size_t)(rows * keep) * sizeof *result);
        Argsort sort = {(void *[]){keys.keys, result}, (int32_t[]){1, 0}, rows, length, keep, bytes, less};
        assert_true(argsort(&sort, turn ? 3 : 1, &(Error){0}));
        for (int64_t row = 0; row < rows; row++)
            if (memcmp(result + row * keep, expected + row * length, (size_t)keep * sizeof *result) != 0) {
                print_error("row %ld of [%ld,%ld], keep %ld, %d bytes, pattern %d\n", row, rows, length, keep,
                            bytes, pattern);
                assert_true(false);
            }
        test_free(result);
    }
    test_free(expected);
    test_free(keys.keys);
}

static const int64_t shapes[][2] = {{1, 1},  {2, 5},   {20, 1},  {1500, 4}, {3, 7},   {37, 13},  {17, 32},
                                    {9, 33}, {2, 224}, {2, 225}, {3, 131},  {9, 700}, {3, 4099}, {1, 100003}};

TEST(keys_of_every_width_sort_stably) {
    for (int at = 0; at < COUNT_OF(shapes); at++)
        for (int bytes = 1; bytes <= 8; bytes *= 2)
            for (Pattern pattern = 0; pattern < PATTERNS; pattern++)
                check_keys(shapes[at][0], shapes[at][1], bytes, pattern, NULL);
}

TEST(a_comparator_sorts_stably) {
    for (int at = 0; at < COUNT_OF(shapes); at++) {
        check_keys(shapes[at][0], shapes[at][1], 4, SKEWED, less_u32);
        check_keys(shapes[at][0], shapes[at][1], 4, DESCENDING, less_u32);
    }
}

static int32_t toss_coin(void *const *buffers, const int32_t *slots, int64_t left, int64_t right) {
    (void)buffers, (void)slots;
    return (int32_t)(hash_word((uint64_t)left, (uint64_t)right) & 1);
}

TEST(an_inconsistent_comparator_still_gives_a_permutation) {
    enum { LENGTH = 1001 };
    int32_t result[LENGTH], seen[LENGTH] = {0};
    Argsort sort = {(void *[]){result}, (int32_t[]){0}, 1, LENGTH, LENGTH, 0, toss_coin};
    assert_true(argsort(&sort, 1, &(Error){0}));
    for (int at = 0; at < LENGTH; at++) {
        assert_in_range(result[at], 0, LENGTH - 1);
        assert_int_equal(seen[result[at]]++, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_of_every_width_sort_stably),
        cmocka_unit_test(a_comparator_sorts_stably),
        cmocka_unit_test(an_inconsistent_comparator_still_gives_a_permutation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
