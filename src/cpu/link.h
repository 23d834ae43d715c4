// Links the objects of a CPU program into one block for code_map.
#pragma once

#include "codegen/batches.h"

typedef struct {
    char *bytes; // In the arena.
    int64_t size;
    Table symbols;
} LinkedCode;

// The symbols last as long as the batches.
bool link_batches(Arena *arena, const Batches *batches, LinkedCode *code, Error *error);
// Where a function starts in the block, or -1 after an error.
int64_t linked_offset(const LinkedCode *code, const char *name, Error *error);
