// One tile of a kernel as CPU code.
#pragma once

#include "cpu/memory.h"
#include "kernel/kernel.h"

// Where a kernel's arrays are: its operands, then its results.
typedef struct {
    LLVMValueRef (*find)(void *state, Emitter *emitter, int number); // Emits where the builder stands.
    void *state;
    LLVMValueRef local;
    bool keeps_small_locals_on_stack;
} Arrays;

typedef struct {
    Emitter *emitter;
    const Kernel *kernel;
    Arrays arrays;
    LLVMValueRef *stack_locals; // For each local, or NULL.
    const Index *run, *block;   // Which run of the tile axis, and which block of that.
    const Index *start;         // The first position, along the whole tile axis.
} Tile;

// May emit a call in place of a nest, and says whether it did. Zero never does.
typedef struct {
    bool (*call)(const void *state, Emitter *emitter, const Nest *nest, Value tile);
    const void *state;
} NestCaller;

// Emits the loop over tiles [begin, end).
void emit_tiles(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value begin, Value end,
                NestCaller caller);
Tile *open_tile(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value number);
void emit_nest(Tile *tile, const Nest *nest);

// One result of a stage, or an operand. Its base is NULL if it is stored nowhere.
Array tile_array(Tile *tile, const Node *maker, int result);

typedef struct {
    Array array;
    const Index *offset;
    bool may_leave;
} Place;

Place tile_place(Tile *tile, const Node *maker, int result, const Point *point);
