// OP_ARGSORT: for each row, the first positions of its stable ascending order.
#pragma once

#include "runtime/program.h"

// The arguments of RunContext.argsort.
typedef struct {
    void *const *buffers;
    const int32_t *slots; // `less` gets these as they are, the result's first.
    int64_t rows, length, keep;
    int key_bytes;
    LessFunction less;
} Argsort;

// Fails only for want of memory. Whatever `less` answers, a row's positions are distinct and in range.
bool argsort(const Argsort *sort, int threads, Error *error);

// The methods that argsort chooses among. Each writes its rows of the result.
enum { SORT_SCRATCH_PER_ELEMENT = 16, RANKED_ROWS = 16, LONGEST_RANKED_ROW = 32 };
void merge_sort_row(const Argsort *sort, int64_t row, void *scratch, int threads);
void radix_sort_row(const Argsort *sort, int64_t row, void *scratch, int threads);
void rank_rows(const Argsort *sort, int64_t first_row, int64_t count); // At most RANKED_ROWS.

static inline int32_t *argsort_result(const Argsort *sort, int64_t row) {
    return (int32_t *)sort->buffers[sort->slots[0]] + row * sort->keep;
}
static inline const char *argsort_keys(const Argsort *sort, int64_t row) {
    return (const char *)sort->buffers[sort->slots[1]] + row * sort->length * sort->key_bytes;
}
