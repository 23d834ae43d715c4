// Argsort of one row of unsigned keys, as items that hold 32 bits of key and a position.
//
// A span too large for the cache is split by its highest digit, on all threads. One that fits is sorted
// from its lowest digit up, and a short one by counting. Digits cover only the range that the keys take.
// 64-bit keys are ordered by their high halves, and then each run of ties by the low. A split uses up
// a digit of a half, so splits nest at most ten deep.
//
// When few positions are kept, only keys under a bound become items: the keep-th least of the minima of
// some groups of keys, since at least `keep` keys are no greater.
#include "base/integer.h"
#include "runtime/argsort.h"
#include "runtime/sort_keys.h"
#include "runtime/threads.h"

#include <string.h>

enum {
    LONGEST_INSERTED = 5,
    LONGEST_COUNTED = 7 * KEY_BLOCK,
    LONGEST_CACHED = 40000,
    DIGIT_BITS = 11,
    NARROW_DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    MOST_PARTS = 16, // Each has a table of DIGITS counts on the stack.
    SHORTEST_PART = 1 << 14,
    PREFETCH_DISTANCE = 16,
};

typedef struct {
    Item *items, *spare; // Both are overwritten.
    int64_t count, keep;
    int32_t *result;
    const uint64_t *wide_keys; // Set while the items hold only the high halves of these.
} Span;

typedef struct {
    uint32_t least, most;
} KeyRange;

static void sort_span(Span span, int threads);

static uint32_t key_of(Item item) {
    return (uint32_t)(item >> 32);
}

static int bits_of(KeyRange range) {
    return range.most > range.least ? 32 - __builtin_clz(range.most - range.least) : 0;
}

static Span subspan(Span span, int64_t begin, int64_t end) {
    return (Span){span.items + begin,  span.spare + begin, end - begin, smaller(span.keep, end) - begin,
                  span.result + begin, span.wide_keys};
}

static Span swapped(Span span) {
    return (Span){span.spare, span.items, span.count, span.keep, span.result, span.wide_keys};
}

static int count_parts(int64_t count, int threads) {
    return (int)larger(1, smaller(smaller(threads, MOST_PARTS), count / SHORTEST_PART));
}

VECTORISED static KeyRange find_range(const Item *items, int64_t count) {
    Item least = UINT64_MAX, most = 0;
#pragma omp simd reduction(min : least) reduction(max : most)
    for (int64_t at = 0; at < count; at++) {
        least = items[at] < least ? items[at] : least;
        most = items[at] > most ? items[at] : most;
    }
    return (KeyRange){key_of(least), key_of(most)};
}

static void sort_by_insertion(Item *items, int64_t count) {
    for (int64_t next = 1; next < count; next++) {
        Item item = items[next];
        int64_t at = next;
        for (; at > 0 && items[at - 1] > item; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

// An item's place is the number of smaller keys, plus the number of equal ones already placed.
VECTORISED static void sort_by_counting(const Item *items, int64_t count, Item *restrict sorted) {
    int32_t keys[LONGEST_COUNTED] = {0}; // Signed, as older vector units compare.
    uint8_t ties[LONGEST_COUNTED] = {0};
#pragma omp simd
    for (int64_t at = 0; at < count; at++)
        keys[at] = (int32_t)key_of(items[at]) ^ INT32_MIN;
    for (int64_t start = 0; start < count; start += KEY_BLOCK) {
        int32_t places[KEY_BLOCK] = {0};
        for (int64_t other = 0; other < count; other++)
#pragma GCC unroll 4 // Once vectorised, so that the places stay in registers.
            for (int at = 0; at < KEY_BLOCK; at++)
                places[at] += keys[other] < keys[start + at];
        for (int64_t at = 0; at < smaller(KEY_BLOCK, count - start); at++)
            sorted[places[at] + ties[places[at]]++] = items[start + at];
    }
}

typedef struct {
    uint32_t least, mask;
    int shift;
} Digit;

static uint32_t digit_of(Item item, Digit digit) {
    return (key_of(item) - digit.least) >> digit.shift & digit.mask;
}

static void count_digits(const Item *items, int64_t count, Digit digit, uint32_t *counts) {
    memset(counts, 0, (digit.mask + 1) * sizeof *counts);
#pragma GCC unroll 4
    for (int64_t at = 0; at < count; at++)
        counts[digit_of(items[at], digit)]++;
}

static void distribute(const Item *items, int64_t count, Digit digit, uint32_t *places, Item *restrict to) {
#pragma GCC unroll 4
    for (int64_t at = 0; at < count; at++)
        to[places[digit_of(items[at], digit)]++] = items[at];
}

static Span sort_from_lowest_digit(Span span, KeyRange range) {
    int bits = bits_of(range);
    int passes = (int)ceiling_divide(bits, span.count < DIGITS / 2 ? NARROW_DIGIT_BITS : DIGIT_BITS);
    uint32_t places[DIGITS];
    for (int pass = 0; pass < passes; pass++) {
        int width = (int)ceiling_divide(bits, passes);
        Digit digit = {range.least, (1U << width) - 1, pass * width};
        count_digits(span.items, span.count, digit, places);
        for (uint32_t value = 0, start = 0; value <= digit.mask; value++) {
            uint32_t count = places[value];
            places[value] = start;
            start += count;
        }
        distribute(span.items, span.count, digit, places, span.spare);
        span = swapped(span);
    }
    return span;
}

// Writes the positions of sorted items, first settling any ties between halves of keys.
VECTORISED static void finish(Span span, int threads) {
#pragma omp simd
    for (int64_t at = 0; at < span.keep; at++)
        span.result[at] = (int32_t)(uint32_t)span.items[at];
    for (int64_t begin = 0, end; span.wide_keys && begin < span.keep; begin = end) {
        for (end = begin + 1; end < span.count && key_of(span.items[end]) == key_of(span.items[begin]);)
            end++;
        if (end - begin == 1)
            continue;
        Span ties = subspan(span, begin, end);
        for (Item *item = ties.items; item < ties.items + ties.count; item++)
            *item = span.wide_keys[(uint32_t)*item] << 32 | (uint32_t)*item;
        ties.wide_keys = NULL;
        for (int64_t at = end; at < smaller(end + ties.count, span.count - PREFETCH_DISTANCE); at++)
            __builtin_prefetch(&span.wide_keys[(uint32_t)span.items[at + PREFETCH_DISTANCE]]);
        sort_span(ties, threads);
    }
}

typedef struct {
    Span span;
    int parts;
    enum { FIND_RANGES, COUNT_DIGITS, DISTRIBUTE } step;
    Digit digit;
    int64_t largest_unshared; // A larger bucket gets all the threads to itself.
    KeyRange ranges[MOST_PARTS];
    uint32_t starts[DIGITS + 1];
    uint32_t (*places)[DIGITS]; // For each part.
} Split;

static void step_parts(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    Split *split = state;
    for (int64_t part = begin; part < end; part++) {
        int64_t first = split->span.count * part / split->parts;
        int64_t count = split->span.count * (part + 1) / split->parts - first;
        const Item *items = split->span.items + first;
        if (split->step == FIND_RANGES)
            split->ranges[part] = find_range(items, count);
        else if (split->step == COUNT_DIGITS)
            count_digits(items, count, split->digit, split->places[part]);
        else
            distribute(items, count, split->digit, split->places[part], split->span.spare);
    }
}

static Span bucket_of(const Split *split, int64_t digit) {
    int64_t begin = split->starts[digit];
    return begin < split->span.keep ? subspan(swapped(split->span), begin, split->starts[digit + 1])
                                    : (Span){0};
}

// Sorts the buckets that start in [begin, end). Sharing out positions, not digits, evens the work.
static void sort_buckets(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Split *split = state;
    for (int digit = 0; digit < DIGITS && split->starts[digit] < end; digit++) {
        if (split->starts[digit] < begin)
            continue;
        Span bucket = bucket_of(split, digit);
        if (bucket.count && bucket.count <= split->largest_unshared)
            sort_span(bucket, 1);
    }
}

static void split_by_highest_digit(Span span, int threads) {
    int parts = count_parts(span.count, threads);
    uint32_t places[parts][DIGITS];
    Split split = {.span = span, .parts = parts, .step = FIND_RANGES, .places = places};
    threads_run(threads, parts, step_parts, &split);
    KeyRange range = split.ranges[0];
    for (int part = 1; part < parts; part++)
        range = (KeyRange){(uint32_t)smaller(range.least, split.ranges[part].least),
                           (uint32_t)larger(range.most, split.ranges[part].most)};
    if (range.least == range.most) {
        finish(span, threads);
        return;
    }
    int width = span.count < DIGITS * DIGITS / 8 ? NARROW_DIGIT_BITS : DIGIT_BITS; // Short buckets are slow.
    split.digit = (Digit){range.least, DIGITS - 1, (int)larger(0, bits_of(range) - width)};
    split.step = COUNT_DIGITS;
    threads_run(threads, parts, step_parts, &split);
    for (uint32_t digit = 0, start = 0; digit < DIGITS; split.starts[++digit] = start)
        for (int part = 0; part < parts; part++) {
            uint32_t count = places[part][digit];
            places[part][digit] = start;
            start += count;
        }
    split.step = DISTRIBUTE;
    threads_run(threads, parts, step_parts, &split);
    split.largest_unshared = larger(LONGEST_CACHED, span.count / threads / 4);
    threads_run(threads, span.keep, sort_buckets, &split);
    for (int digit = 0; digit < DIGITS; digit++)
        if (bucket_of(&split, digit).count > split.largest_unshared)
            sort_span(bucket_of(&split, digit), threads);
}

static void sort_span(Span span, int threads) {
    if (span.count <= LONGEST_INSERTED) {
        sort_by_insertion(span.items, span.count);
        finish(span, threads);
    } else if (span.count <= LONGEST_COUNTED) {
        sort_by_counting(span.items, span.count, span.spare);
        finish(swapped(span), threads);
    } else if (span.count <= LONGEST_CACHED) {
        finish(sort_from_lowest_digit(span, find_range(span.items, span.count)), threads);
    } else {
        split_by_highest_digit(span, threads);
    }
}

typedef struct {
    const void *keys;
    int key_bytes, parts;
    Span span;
    int64_t counts[MOST_PARTS];
} Row;

static const uint64_t *if_wide(const void *keys, int key_bytes) {
    return key_bytes == 8 ? keys : NULL;
}

// Makes items, from items[begin] on, of those keys in [begin, end) that may be kept. Returns how many.
static int64_t load_part(const Row *row, int64_t begin, int64_t end) {
    const KeyLoops *loops = key_loops(row->key_bytes);
    Item *items = row->span.items + begin, *spare = row->span.spare + begin;
    int64_t keep = row->span.keep, groups = round_up(2 * keep, KEY_BLOCK);
    if (end - begin < 4 * groups) {
        loops->load(row->keys, begin, end, items);
        return end - begin;
    }
    char *minima = (char *)(spare + groups);
    int32_t *order = (int32_t *)(spare + 2 * groups);
    loops->find_minima(row->keys, begin, end, minima, groups);
    loops->load(minima, 0, groups, items);
    sort_span((Span){items, spare, groups, keep, order, if_wide(minima, row->key_bytes)}, 1);
    return loops->load_least(row->keys, begin, end, items, minima + (int64_t)order[keep - 1] * row->key_bytes,
                             keep);
}

static int64_t part_start(const Row *row, int64_t part) {
    return row->span.count * part / row->parts;
}

static void load_parts(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    Row *row = state;
    for (int64_t part = begin; part < end; part++)
        row->counts[part] = load_part(row, part_start(row, part), part_start(row, part + 1));
}

void radix_sort_row(const Argsort *sort, int64_t row_number, void *scratch, int threads) {
    const char *keys = argsort_keys(sort, row_number);
    Span span = {scratch,    (Item *)scratch + sort->length,   sort->length,
                 sort->keep, argsort_result(sort, row_number), if_wide(keys, sort->key_bytes)};
    Row row = {keys, sort->key_bytes, count_parts(sort->length, threads), span, {0}};
    threads_run(threads, row.parts, load_parts, &row);
    span.count = 0;
    for (int part = 0; part < row.parts; span.count += row.counts[part++])
        if (span.count < part_start(&row, part))
            memmove(span.items + span.count, span.items + part_start(&row, part),
                    (size_t)row.counts[part] * sizeof(Item));
    sort_span(span, threads);
}
