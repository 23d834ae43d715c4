// The evaluator's memory: counted arrays, and a stack of scratch blocks.
#include "reference/evaluator.h"

#include <inttypes.h>
#include <stdlib.h>

struct Block {
    int64_t references;
    Block *below;
    _Alignas(16) char bytes[];
};

static Block *allocate_block(Evaluator *evaluator, int64_t count, size_t item_bytes) {
    int64_t bytes;
    Block *block =
        __builtin_mul_overflow(count, item_bytes, &bytes) ? NULL : calloc(1, sizeof *block + (size_t)bytes);
    if (!block)
        fail(evaluator->error, "out of memory: the reference cannot allocate %" PRId64 " items of %zu bytes",
             count, item_bytes);
    return block;
}

bool array_allocate(Evaluator *evaluator, Shape shape, Array *array) {
    size_t ends = evaluator->is_bounding ? 2 : 1;
    Block *block = allocate_block(evaluator, shape_elements(shape), ends * (size_t)type_bytes(shape.type));
    if (!block)
        return false;
    block->references = 1;
    *array = (Array){shape.type, block->bytes, block->bytes + (ends - 1) * (size_t)shape_bytes(shape), block};
    return true;
}

Array array_borrow(ElementType type, const void *data) {
    return (Array){type, (char *)data, (char *)data, NULL};
}

Array array_share(Array array) {
    if (array.block)
        array.block->references++;
    return array;
}

bool array_is_unshared(Array array) {
    return array.block && array.block->references == 1;
}

void array_release(Array *array) {
    if (array->block && --array->block->references == 0)
        free(array->block);
    *array = (Array){0};
}

void array_fill(const Array *array, int64_t count, Range range) {
    for (int64_t at = 0; at < count; at++)
        array_store(array, at, range);
}

void array_copy(const Array *to, const Array *from, Shape shape) {
    size_t bytes = (size_t)shape_bytes(shape);
    if (bytes && to->low != from->low)
        memcpy(to->low, from->low, bytes);
    if (bytes && to->high != to->low && to->high != from->high)
        memcpy(to->high, from->high, bytes);
}

void *scratch_allocate(Evaluator *evaluator, int64_t count, size_t item_bytes) {
    Block *block = allocate_block(evaluator, count, item_bytes);
    if (!block)
        return NULL;
    block->below = evaluator->scratch;
    evaluator->scratch = block;
    return block->bytes;
}

void scratch_rewind(Evaluator *evaluator, const Block *mark) {
    while (evaluator->scratch != mark) {
        Block *block = evaluator->scratch;
        evaluator->scratch = block->below;
        free(block);
    }
}
