// A kernel's tiles and nests as CPU loops.
#pragma once

#include "codegen/tile.h"

// May emit a call in place of a nest, and says whether it did. Zero never does.
typedef struct {
    bool (*call)(const void *state, Emitter *emitter, const Nest *nest, Value tile);
    const void *state;
} NestCaller;

// Emits the loop over tiles [begin, end).
void emit_tiles(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value begin, Value end,
                NestCaller caller);
void emit_nest(Tile *tile, const Nest *nest);
