// Argsort under a comparator: a bottom-up merge sort of positions.
//
// Only the first `keep` positions of a run can reach the result, so merges stop there. No loop's bounds
// depend on the comparator's answers, which makes an inconsistent one harmless; qsort promises neither that
// nor stability.
#include "base/integer.h"
#include "runtime/argsort.h"
#include "runtime/threads.h"

#include <string.h>

typedef struct {
    const Argsort *sort;
    int64_t row_start, width; // Runs of `width` merge in pairs.
    int32_t *from, *to;
} Level;

static void merge_pairs(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Level level = *(const Level *)state;
    const Argsort sort = *level.sort;
    int64_t kept = smaller(level.width, sort.keep);
    for (int64_t pair = begin; pair < end; pair++) {
        int64_t start = 2 * pair * level.width, left = start,
                right = smaller(left + level.width, sort.length);
        int64_t left_end = smaller(left + kept, sort.length), right_end = smaller(right + kept, sort.length);
        int64_t at = start, stop = start + smaller(sort.keep, left_end - left + right_end - right);
        while (at < stop && left < left_end && right < right_end) {
            int32_t first = level.from[left], second = level.from[right];
            bool swaps =
                sort.less(sort.buffers, sort.slots, level.row_start + second, level.row_start + first) != 0;
            level.to[at++] = swaps ? second : first;
            right += swaps;
            left += !swaps;
        }
        for (int64_t rest = left < left_end ? left : right; at < stop;)
            level.to[at++] = level.from[rest++];
    }
}

void merge_sort_row(const Argsort *sort, int64_t row, void *scratch, int threads) {
    Level level = {sort, row * sort->length, 1, scratch, (int32_t *)scratch + sort->length};
    for (int32_t at = 0; at < sort->length; at++)
        level.from[at] = at;
    while (level.width < sort->length) {
        threads_run(threads, ceiling_divide(sort->length, 2 * level.width), merge_pairs, &level);
        level = (Level){sort, level.row_start, 2 * level.width, level.to, level.from};
    }
    memcpy(argsort_result(sort, row), level.from, (size_t)sort->keep * sizeof(int32_t));
}
