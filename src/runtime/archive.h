// Archives: a compiled program as one block of bytes with no addresses in it, which may be stored and loaded
// by another process. It is a row of fields, each with its length, that are read in the order of writing.
//
// The reader trusts the bytes. Whoever takes them from outside must first check that this build wrote them.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// Starts as {.error = error}. After a failure nothing more is added, so only the last addition needs a check.
typedef struct {
    char *bytes; // From memory_allocate, and the owner's to release.
    int64_t size, capacity;
    Error *error;
} Archive;

// Returns where the field is until the next addition, or NULL. With `items` NULL, the caller fills it.
void *archive_add(Archive *archive, const void *items, int64_t bytes);
#define ARCHIVE_ADD(archive, items, count) archive_add(archive, items, (int64_t)sizeof *(items) * (count))
void archive_add_number(Archive *archive, int64_t number);
void archive_add_text(Archive *archive, const char *text);

// A reader is a cursor, which starts at the archive's bytes. A field is aligned to 8 bytes, or to
// MEMORY_ALIGNMENT if it is at least that long. `bytes` may be NULL.
const void *archive_next(const char **cursor, int64_t *bytes);
// The same for an array, with the number of its items.
const void *archive_next_array(const char **cursor, size_t item_bytes, int *count);
int64_t archive_next_number(const char **cursor);
