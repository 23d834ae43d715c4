// Instantiates sort_keys.inc for each width of key.
#include "runtime/sort_keys.h"

#include "base/integer.h"
#include "runtime/argsort.h"

#include <string.h>

#define KEY uint8_t
#define LANE uint32_t
#define NAMED(name) name##_8
#include "runtime/sort_keys.inc"

#define KEY uint16_t
#define LANE uint32_t
#define NAMED(name) name##_16
#include "runtime/sort_keys.inc"

#define KEY uint32_t
#define LANE uint32_t
#define NAMED(name) name##_32
#include "runtime/sort_keys.inc"

#define KEY uint64_t
#define LANE uint64_t
#define NAMED(name) name##_64
#include "runtime/sort_keys.inc"

const KeyLoops *key_loops(int key_bytes) {
    static const KeyLoops *const loops[] = {
        [1] = &loops_8, [2] = &loops_16, [4] = &loops_32, [8] = &loops_64};
    return loops[key_bytes];
}

void rank_rows(const Argsort *sort, int64_t first_row, int64_t count) {
    static __typeof__(&rank_8) const rank[] = {[1] = rank_8, [2] = rank_16, [4] = rank_32, [8] = rank_64};
    rank[sort->key_bytes](argsort_keys(sort, first_row), count, sort->length, argsort_result(sort, first_row),
                          sort->keep);
}
