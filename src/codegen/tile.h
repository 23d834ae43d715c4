// One tile of a kernel: where it lies, and where its arrays are.
#pragma once

#include "codegen/address.h"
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
    int nest;                   // The number of the one being emitted.
    LLVMValueRef *stack_locals; // For each local, or NULL.
    const Index *run, *block;   // Which run of the tile axis, and which block of that.
    const Index *start;         // The first position, along the whole tile axis.
} Tile;

Tile *open_tile(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value number);

// One result of a stage, or an operand. Its base is NULL unless it is in memory outside the tile.
Array tile_array(Tile *tile, const Node *maker, int result);

typedef struct {
    Array array; // Its base is NULL if the value is stored nowhere.
    const Index *offset;
    bool may_leave;
} Place;

Place tile_place(Tile *tile, const Node *maker, int result, const Point *point);
Place tile_place_of_value(Tile *tile, const Node *value, const Point *point);
Place tile_place_in_local(Tile *tile, const Local *local, const Point *point);
