// Chooses a sorting method and shares the work out: whole rows if there are enough, else within each row.
#include "runtime/argsort.h"

#include "base/integer.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

enum { ELEMENTS_PER_THREAD = 2048, SHORTEST_SHARED_ROW = 1 << 16 };

typedef struct {
    const Argsort *sort;
    char *scratch;
    int64_t scratch_stride;
    int threads_per_row;
} Rows;

static void sort_rows(void *state, int64_t begin, int64_t end, int thread) {
    const Rows *rows = state;
    char *scratch = rows->scratch + thread * rows->scratch_stride;
    for (int64_t row = begin; row < end; row++)
        (rows->sort->less ? merge_sort_row : radix_sort_row)(rows->sort, row, scratch, rows->threads_per_row);
}

static void rank_groups(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Argsort *sort = state;
    for (int64_t row = begin * RANKED_ROWS; row < end * RANKED_ROWS; row += RANKED_ROWS)
        rank_rows(sort, row, smaller(RANKED_ROWS, sort->rows - row));
}

bool argsort(const Argsort *sort, int threads, Error *error) {
    if (!sort->rows || !sort->keep)
        return true;
    threads = (int)smaller(threads, ceiling_divide(sort->rows * sort->length, ELEMENTS_PER_THREAD));
    int64_t longest_ranked = LONGEST_RANKED_ROW / (sort->key_bytes == 8 ? 2 : 1);
    if (!sort->less && sort->length <= longest_ranked && sort->rows >= RANKED_ROWS / 2) {
        threads_run(threads, ceiling_divide(sort->rows, RANKED_ROWS), rank_groups, (void *)sort);
        return true;
    }
    bool shares_rows =
        sort->length >= SHORTEST_SHARED_ROW && sort->rows < 4 * (int64_t)threads && sort->rows % threads != 0;
    int rows_at_once = shares_rows ? 1 : (int)smaller(threads, sort->rows);
    Rows rows = {.sort = sort,
                 .scratch_stride = round_up(sort->length * SORT_SCRATCH_PER_ELEMENT, MEMORY_ALIGNMENT),
                 .threads_per_row = shares_rows ? threads : 1};
    rows.scratch = memory_allocate(rows_at_once * rows.scratch_stride, error);
    if (!rows.scratch)
        return false;
    threads_run(rows_at_once, sort->rows, sort_rows, &rows);
    memory_release(rows.scratch);
    return true;
}
