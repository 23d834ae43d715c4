// The loops of argsort that depend on the width of a key, or that need wide vectors to be fast.
#pragma once

#include <stdint.h>

// Compiles a function for each generation of vector unit. The loader picks one, which would be
// before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define VECTORISED
#endif

// A key, or the high half of a 64-bit one, above a position. Items are distinct, and ordering them as
// numbers is stable.
typedef uint64_t Item;

enum { KEY_BLOCK = 32 };

typedef struct {
    // Makes the items of keys[begin, end).
    void (*load)(const void *keys, int64_t begin, int64_t end, Item *items);
    // minima[n] becomes the least of keys[begin + n], keys[begin + n + groups]... up to `end`.
    void (*find_minima)(const void *keys, int64_t begin, int64_t end, void *minima, int64_t groups);
    // Like load, but only for keys below *bound and at least the first `keep` that equal it. Returns how
    // many there are.
    int64_t (*load_least)(const void *keys, int64_t begin, int64_t end, Item *items, const void *bound,
                          int64_t keep);
} KeyLoops;

const KeyLoops *key_loops(int key_bytes);
