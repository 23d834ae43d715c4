#include "runtime/archive.h"

#include "base/integer.h"
#include "runtime/memory.h"

#include <string.h>

enum { WORD = sizeof(int64_t), SPARE_BYTES = 2048 };

// From the end of the last field to the start of this one's contents. Its length is in the first whole word.
static int64_t lead_bytes(uintptr_t end, int64_t bytes) {
    int64_t offset = (int64_t)(end % MEMORY_ALIGNMENT);
    return round_up(offset + WORD, bytes < MEMORY_ALIGNMENT ? WORD : MEMORY_ALIGNMENT) - offset;
}

static bool make_room(Archive *archive, int64_t size) {
    if (size <= archive->capacity)
        return true;
    int64_t capacity = size + size / 4 + SPARE_BYTES;
    char *grown = memory_allocate(capacity, archive->error);
    if (!grown)
        return false;
    if (archive->size)
        memcpy(grown, archive->bytes, (size_t)archive->size);
    memory_release(archive->bytes);
    archive->bytes = grown;
    archive->capacity = capacity;
    return true;
}

void *archive_add(Archive *archive, const void *items, int64_t bytes) {
    int64_t start = archive->size + lead_bytes((uintptr_t)archive->size, bytes);
    int64_t end = start + round_up(bytes, WORD);
    if (archive->error->failed || !make_room(archive, end))
        return NULL;
    memset(archive->bytes + archive->size, 0, (size_t)(start - archive->size));
    memset(archive->bytes + start + bytes, 0, (size_t)(end - start - bytes));
    memcpy(archive->bytes + archive->size, &bytes, WORD);
    archive->size = end;
    return items ? memcpy(archive->bytes + start, items, (size_t)bytes) : archive->bytes + start;
}

void archive_add_number(Archive *archive, int64_t number) {
    archive_add(archive, &number, WORD);
}

void archive_add_text(Archive *archive, const char *text) {
    archive_add(archive, text, (int64_t)strlen(text) + 1);
}

const void *archive_next(const char **cursor, int64_t *bytes) {
    int64_t length = *(const int64_t *)*cursor;
    const char *field = *cursor + lead_bytes((uintptr_t)*cursor, length);
    *cursor = field + round_up(length, WORD);
    if (bytes)
        *bytes = length;
    return field;
}

const void *archive_next_array(const char **cursor, size_t item_bytes, int *count) {
    int64_t bytes;
    const void *items = archive_next(cursor, &bytes);
    *count = (int)((size_t)bytes / item_bytes);
    return items;
}

int64_t archive_next_number(const char **cursor) {
    return *(const int64_t *)archive_next(cursor, NULL);
}
