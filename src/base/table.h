// Hash tables in an arena. Zero is the empty table.
#pragma once

#include "base/arena.h"

typedef struct {
    uint64_t hash;
    void *entry;
} TableCell;

// A set of entries that hold their own keys.
typedef struct {
    TableCell *cells;
    size_t count, capacity;
} Table;

typedef bool (*TableMatch)(const void *entry, const void *key);

void *table_find(const Table *table, uint64_t hash, TableMatch matches, const void *key);
void table_insert(Arena *arena, Table *table, uint64_t hash, void *entry);

// A map from a pair of pointers to a pointer.
typedef struct {
    Table table;
} PairMap;

void *pair_map_get(const PairMap *map, const void *first, const void *second); // NULL if absent.
void pair_map_set(Arena *arena, PairMap *map, const void *first, const void *second, void *value);

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count);
uint64_t hash_word(uint64_t seed, uint64_t word);
