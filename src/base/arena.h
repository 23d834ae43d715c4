// Arenas own memory: objects are never freed singly. An arena is used by one thread at a time.
//
// An arena reserves address space once, so only opening one and asking it for tensor-sized blocks can
// fail. Small allocations need no check. Instead, a loop whose length the input controls calls
// arena_has_room once a turn, which fails while a quarter of the reservation is still free.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *start;
    size_t used, capacity;
} Arena;

bool arena_open(Arena *arena, Error *error);
size_t arena_reservation(void);   // The address space that an open arena takes.
void arena_release(Arena *arena); // Harmless on a zeroed or released arena.
bool arena_has_room(const Arena *arena, Error *error);

// Zeroed, aligned to 16 bytes, never NULL.
void *arena_allocate(Arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *source, size_t bytes) __attribute__((returns_nonnull));
// For sizes that the input dictates, such as a constant's data. NULL on failure.
void *arena_try_allocate(Arena *arena, size_t bytes, Error *error);
// Frees all that was allocated since `used` had the value `mark`.
void arena_rewind(Arena *arena, size_t mark);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, sizeof(Type) * (size_t)(count)))
#define COPY_ARRAY(arena, Type, source, count)                                                               \
    ((Type *)arena_copy(arena, (const void *)(source), sizeof(Type) * (size_t)(count)))

// A growing list in an arena. Zero is the empty list. Pushing may move the items.
#define LIST(Type)                                                                                           \
    struct {                                                                                                 \
        Type *items;                                                                                         \
        int count, capacity;                                                                                 \
    }
#define PUSH(arena, list, ...)                                                                               \
    do {                                                                                                     \
        if ((list)->count == (list)->capacity)                                                               \
            (list)->items = (__typeof__((list)->items))list_grow(arena, (void *)(list)->items,               \
                                                                 &(list)->capacity, sizeof *(list)->items);  \
        (list)->items[(list)->count] = (__VA_ARGS__);                                                        \
        (list)->count++;                                                                                     \
    } while (0)
// Declares `item` as a pointer to each element in turn. The list must not grow meanwhile.
#define FOR_EACH(item, list)                                                                                 \
    for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)

void *list_grow(Arena *arena, void *items, int *capacity, size_t item_bytes) __attribute__((returns_nonnull));
