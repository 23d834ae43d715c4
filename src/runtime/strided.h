// Copies an array with any strides into dense row-major memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOST_STRIDED_DIMENSIONS = 64 };

typedef struct {
    const void *data; // The element whose indices are all 0.
    int rank, element_bytes;
    const int64_t *sizes;
    const int64_t *strides; // In bytes, of either sign or 0. NULL means dense and row-major.
} StridedArray;

bool strided_is_dense(const StridedArray *array);
// Uses up to `threads` threads, if that pays.
void strided_copy(void *to, const StridedArray *from, int threads);
