#include "base/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

void *table_find(const Table *table, uint64_t hash, TableMatch matches, const void *key) {
    if (!table->capacity)
        return NULL;
    for (size_t at = hash;; at++) {
        const TableCell *cell = &table->cells[at & (table->capacity - 1)];
        if (!cell->entry || (cell->hash == hash && matches(cell->entry, key)))
            return cell->entry;
    }
}

static void place(Table *table, TableCell cell) {
    size_t at = cell.hash;
    while (table->cells[at & (table->capacity - 1)].entry)
        at++;
    table->cells[at & (table->capacity - 1)] = cell;
}

void table_insert(Arena *arena, Table *table, uint64_t hash, void *entry) {
    if (2 * table->count >= table->capacity) {
        Table old = *table;
        table->capacity = old.capacity ? 4 * old.capacity : 16;
        table->cells = NEW_ARRAY(arena, TableCell, table->capacity);
        for (size_t at = 0; at < old.capacity; at++)
            if (old.cells[at].entry)
                place(table, old.cells[at]);
    }
    place(table, (TableCell){hash, entry});
    table->count++;
}

typedef struct {
    const void *first, *second;
    void *value;
} Pair;

static bool pair_matches(const void *entry, const void *key) {
    const Pair *left = entry, *right = key;
    return left->first == right->first && left->second == right->second;
}

static uint64_t hash_pair(const Pair *pair) {
    return hash_word((uintptr_t)pair->first, (uintptr_t)pair->second);
}

void *pair_map_get(const PairMap *map, const void *first, const void *second) {
    Pair key = {first, second, NULL};
    const Pair *pair = table_find(&map->table, hash_pair(&key), pair_matches, &key);
    return pair ? pair->value : NULL;
}

void pair_map_set(Arena *arena, PairMap *map, const void *first, const void *second, void *value) {
    Pair key = {first, second, value};
    Pair *pair = table_find(&map->table, hash_pair(&key), pair_matches, &key);
    if (pair)
        pair->value = value;
    else
        table_insert(arena, &map->table, hash_pair(&key), COPY_ARRAY(arena, Pair, &key, 1));
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count) {
    return count ? XXH3_64bits_withSeed(bytes, count, seed) : seed;
}

uint64_t hash_word(uint64_t seed, uint64_t word) {
    uint64_t words[] = {seed, word};
    return XXH3_64bits(words, sizeof words);
}
