#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __SANITIZE_ADDRESS__
enum { RED_ZONE = 32 };
#else
enum { RED_ZONE = 0 };
#endif

static const size_t LARGEST_RESERVATION = (size_t)16 << 30;

// Under `ulimit -v` or `ulimit -d` a reservation competes with the tensors, so it takes a small share.
size_t arena_reservation(void) {
    size_t capacity = LARGEST_RESERVATION;
    struct rlimit limit;
    for (int at = 0; at < 2; at++)
        if (getrlimit(at ? RLIMIT_DATA : RLIMIT_AS, &limit) == 0 && limit.rlim_cur / 16 < capacity)
            capacity = limit.rlim_cur / 16;
    return capacity;
}

bool arena_open(Arena *arena, Error *error) {
    size_t capacity = arena_reservation();
    void *start =
        mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return fail(error, "out of memory: cannot reserve %zu bytes of address space", capacity);
    *arena = (Arena){.start = start, .capacity = capacity};
    return true;
}

void arena_release(Arena *arena) {
    if (arena->start) {
        ASAN_UNPOISON_MEMORY_REGION(arena->start, arena->used);
        munmap(arena->start, arena->capacity);
    }
    *arena = (Arena){0};
}

static size_t safe_capacity(const Arena *arena) {
    return arena->capacity / 4 * 3;
}

bool arena_has_room(const Arena *arena, Error *error) {
    return arena->used <= safe_capacity(arena) ||
           fail(error, "out of memory: the program needs over %zu bytes to compile", safe_capacity(arena));
}

void *arena_allocate(Arena *arena, size_t bytes) {
    char *block = arena->start + arena->used;
    size_t padded = ((bytes + 15) & ~(size_t)15) + RED_ZONE;
    ASAN_POISON_MEMORY_REGION(block + bytes, padded - bytes);
    arena->used += padded;
    return block;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *block = arena_allocate(arena, bytes);
    if (bytes)
        memcpy(block, source, bytes);
    return block;
}

void *arena_try_allocate(Arena *arena, size_t bytes, Error *error) {
    if (bytes > safe_capacity(arena) || arena->used + bytes > safe_capacity(arena)) {
        fail(error, "out of memory: cannot allocate %zu bytes", bytes);
        return NULL;
    }
    return arena_allocate(arena, bytes);
}

void arena_rewind(Arena *arena, size_t mark) {
    ASAN_UNPOISON_MEMORY_REGION(arena->start + mark, arena->used - mark);
    memset(arena->start + mark, 0, arena->used - mark);
    arena->used = mark;
}

void *list_grow(Arena *arena, void *items, int *capacity, size_t item_bytes) {
    size_t old_bytes = (size_t)*capacity * item_bytes;
    *capacity = *capacity ? 2 * *capacity : 4;
    void *grown = arena_allocate(arena, (size_t)*capacity * item_bytes);
    if (old_bytes)
        memcpy(grown, items, old_bytes);
    return grown;
}
