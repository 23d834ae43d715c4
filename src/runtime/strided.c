// The copy goes tile by tile. A tile's columns are the destination's last dimension, and its rows the
// dimension along which the source is densest, so that a transpose uses whole cache lines on both sides.
#include "runtime/strided.h"

#include "base/integer.h"
#include "runtime/threads.h"

#include <stdlib.h>
#include <string.h>

enum { TILE_BYTES = 16 << 10, TILE_SIDE = 32, BYTES_PER_THREAD = 128 << 10 };

typedef struct {
    int64_t size, from_stride, to_stride;
    int64_t step; // From one tile to the next.
} Dimension;

typedef struct {
    char *to;
    const char *from;
    int rank, element_bytes;
    Dimension dimensions[MOST_STRIDED_DIMENSIONS + 2]; // The columns, the rows, then the rest.
} Copy;

// Lists the dimensions from the last, without those of size 1, and with neighbours merged where they can be.
// Returns the bytes of the whole.
static int64_t list_dimensions(Copy *copy, const StridedArray *array) {
    int64_t bytes = array->element_bytes;
    Dimension *last = copy->dimensions;
    *last = (Dimension){1, bytes, bytes, 1};
    for (int at = array->rank - 1; at >= 0; bytes *= array->sizes[at--]) {
        Dimension next = {array->sizes[at], array->strides ? array->strides[at] : bytes, bytes, 1};
        if (next.size == 1)
            continue;
        if (last->size == 1)
            *last = next;
        else if (next.from_stride == last->size * last->from_stride)
            last->size *= next.size;
        else
            *++last = next;
    }
    copy->rank = (int)(last - copy->dimensions) + 1;
    return bytes;
}

bool strided_is_dense(const StridedArray *array) {
    Copy copy;
    return !list_dimensions(&copy, array) ||
           (copy.rank == 1 && copy.dimensions[0].from_stride == array->element_bytes);
}

static inline __attribute__((always_inline)) void gather(char *to, const char *from, int64_t count,
                                                         int64_t stride, size_t bytes) {
    for (int64_t at = 0; at < count; at++)
        memcpy(to + (size_t)at * bytes, from + at * stride, bytes);
}

static void copy_row(char *to, const char *from, int64_t count, int64_t stride, int bytes) {
    if (stride == bytes)
        memcpy(to, from, (size_t)(count * bytes));
    else if (bytes == 1) // With a constant length, each memcpy is one move.
        gather(to, from, count, stride, 1);
    else if (bytes == 2)
        gather(to, from, count, stride, 2);
    else if (bytes == 4)
        gather(to, from, count, stride, 4);
    else if (bytes == 8)
        gather(to, from, count, stride, 8);
    else
        gather(to, from, count, stride, (size_t)bytes);
}

static void copy_tiles(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Copy *copy = state;
    const Dimension *columns = copy->dimensions, *rows = columns + 1;
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t rest = tile, to = 0, from = 0, extents[2] = {0};
        for (int at = 0; at < copy->rank; at++) {
            const Dimension *dimension = &copy->dimensions[at];
            int64_t tiles = ceiling_divide(dimension->size, dimension->step),
                    first = rest % tiles * dimension->step;
            rest /= tiles;
            to += first * dimension->to_stride;
            from += first * dimension->from_stride;
            if (at < 2)
                extents[at] = smaller(dimension->step, dimension->size - first);
        }
        for (int64_t row = 0; row < extents[1]; row++)
            copy_row(copy->to + to + row * rows->to_stride, copy->from + (from + row * rows->from_stride),
                     extents[0], columns->from_stride, copy->element_bytes);
    }
}

void strided_copy(void *to, const StridedArray *from, int threads) {
    Copy copy;
    copy.to = to, copy.from = from->data, copy.element_bytes = from->element_bytes;
    int64_t bytes = list_dimensions(&copy, from), tiles = 1;
    if (!bytes)
        return;
    Dimension *columns = copy.dimensions, *rows = columns + 1;
    if (copy.rank == 1)
        copy.dimensions[copy.rank++] = (Dimension){1, columns->from_stride, bytes, 1};
    for (Dimension *other = rows + 1; other < columns + copy.rank; other++)
        if (llabs(other->from_stride) < llabs(rows->from_stride)) {
            Dimension densest = *other;
            *other = *rows;
            *rows = densest;
        }
    int64_t elements = TILE_BYTES / copy.element_bytes;
    bool transposes = llabs(rows->from_stride) < llabs(columns->from_stride);
    columns->step = smaller(columns->size, transposes ? TILE_SIDE : elements);
    rows->step = elements / columns->step;
    for (int at = 0; at < copy.rank; at++)
        tiles *= ceiling_divide(copy.dimensions[at].size, copy.dimensions[at].step);
    threads_run((int)smaller(threads, bytes / BYTES_PER_THREAD), tiles, copy_tiles, &copy);
}
