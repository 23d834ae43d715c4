// Small blocks come from malloc. Large ones are mappings, which go into a cache when they are released.
//
// The cache holds at most an eighth of the memory that the process may use. It also gives way to new
// mappings, so that it adds little to the most memory that was ever in use at once.
#include "runtime/memory.h"

#include "base/integer.h"
#include "runtime/limits.h"

#include <inttypes.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST_MAPPING = 32 << 10, HUGE_PAGE = 2 << 20, CACHE_ENTRIES = 1024, ALLOWED_OVER_PEAK = 64 << 20 };

// Stored just before each block.
typedef struct {
    char *start;
    int64_t bytes; // 0 if it came from malloc.
} Region;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int64_t limit, used, peak, cached;
    int count;
    Region regions[CACHE_ENTRIES]; // The oldest first.
} cache;

static void lock_cache(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_cache(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

static Region take_cached(int at) {
    Region region = cache.regions[at];
    cache.count--;
    cache.cached -= region.bytes;
    memmove(&cache.regions[at], &cache.regions[at + 1], (size_t)(cache.count - at) * sizeof region);
    return region;
}

static void unmap(Region region) {
    ASAN_UNPOISON_MEMORY_REGION(region.start, (size_t)region.bytes);
    munmap(region.start, (size_t)region.bytes);
}

static void shrink_cache(int64_t bytes) {
    while (cache.count && (cache.cached > bytes || cache.count == CACHE_ENTRIES))
        unmap(take_cached(0));
}

// A large mapping starts on a huge page. Its ragged end stays in small pages, so none is wasted.
static Region map(int64_t bytes) {
    int64_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, (size_t)(bytes + slack), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return (Region){0};
    if (slack) {
        int64_t skipped = slack - (int64_t)((uintptr_t)start % HUGE_PAGE);
        munmap(start, (size_t)skipped);
        start += skipped;
        if (skipped < slack)
            munmap(start + bytes, (size_t)(slack - skipped));
        madvise(start, (size_t)bytes, MADV_HUGEPAGE);
    }
    return (Region){start, bytes};
}

static bool has_room(int64_t bytes, Error *error) {
    if (!cache.limit)
        cache.limit = process_memory_bytes();
    int64_t left = cache.limit - cache.used;
    return bytes <= left ||
           fail(error, "out of memory: %" PRId64 " bytes are needed, and %" PRId64 " of %" PRId64 " are left",
                bytes, left, cache.limit);
}

static Region take_region(int64_t bytes) {
    for (int at = cache.count - 1; at >= 0; at--)
        if (cache.regions[at].bytes >= bytes && cache.regions[at].bytes <= bytes + bytes / 8)
            return take_cached(at);
    shrink_cache(smaller(cache.peak + ALLOWED_OVER_PEAK, cache.limit) - cache.used - bytes);
    Region region = map(bytes);
    if (region.start)
        return region;
    shrink_cache(0); // Under `ulimit -v`, the cache may be what is in the way.
    return map(bytes);
}

void *memory_allocate(int64_t bytes, Error *error) {
    Region region = {0};
    if (bytes < SMALLEST_MAPPING) {
        region.start = malloc((size_t)bytes + MEMORY_ALIGNMENT);
    } else {
        lock_cache();
        if (has_room(bytes, error))
            region = take_region(round_up(bytes + MEMORY_ALIGNMENT, getpagesize()));
        cache.used += region.bytes;
        cache.peak = larger(cache.peak, cache.used);
        unlock_cache();
    }
    if (!region.start) {
        fail(error, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
        return NULL;
    }
    // malloc aligns to 16 bytes, which leaves room for the Region.
    char *block = region.start + MEMORY_ALIGNMENT - (uintptr_t)region.start % MEMORY_ALIGNMENT;
    ASAN_POISON_MEMORY_REGION(region.start, (size_t)region.bytes);
    ASAN_UNPOISON_MEMORY_REGION(block - sizeof region, sizeof region + (size_t)bytes);
    memcpy(block - sizeof region, &region, sizeof region);
    return block;
}

void memory_release(void *block) {
    if (!block)
        return;
    Region region = ((Region *)block)[-1];
    if (!region.bytes) {
        free(region.start);
        return;
    }
    ASAN_POISON_MEMORY_REGION(region.start, (size_t)region.bytes);
    lock_cache();
    cache.used -= region.bytes;
    int64_t room = cache.limit / 8 - region.bytes;
    if (room >= 0) {
        shrink_cache(room);
        cache.regions[cache.count++] = region;
        cache.cached += region.bytes;
    } else {
        unmap(region);
    }
    unlock_cache();
}

bool memory_has_room(int64_t bytes, Error *error) {
    lock_cache();
    bool fits = has_room(bytes, error);
    unlock_cache();
    return fits;
}

int64_t memory_cached_bytes(void) {
    lock_cache();
    int64_t bytes = cache.cached;
    unlock_cache();
    return bytes;
}
