// Loads and stores of scalars and vectors, for any pattern of offsets.
//
// Accesses whose lanes are a fixed stride apart are collected, so that neighbours can be moved together with
// whole vectors and sorted out in registers. That is how transposes and interleaved data get their speed.
#pragma once

#include "codegen/address.h"

// One member of a Bundle.
typedef struct {
    int64_t offset;
    LLVMValueRef value; // For a load, a stand-in until the bundle is settled.
} Column;

// Accesses to one array that differ only by a constant offset.
typedef struct {
    Array array;
    LLVMValueRef address;  // Of offset 0 in lane 0.
    LLVMValueRef position; // The same as a count of elements, if the lanes may leave the array.
    int64_t step;
    int count, lanes;
    LIST(Column) columns;
} Bundle;

typedef struct {
    LIST(Bundle *) all;
    PairMap by_offset;
} Bundles;

typedef struct {
    Emitter *emitter;
    int lanes;
    Bundles loads, guarded_loads, stores;
} Memory;

// If `may_leave`, lanes outside the array are not read, and get any value.
Value memory_load(Memory *memory, Array array, const Index *offset, bool may_leave);
// A load that stays where it is, after the stores before it.
Value memory_reload(Memory *memory, Array array, const Index *offset);
// Stores the first `count` lanes.
void memory_store(Memory *memory, Array array, const Index *offset, Value value, int count);
void memory_prefetch(Memory *memory, Array array, const Index *offset); // It may lie outside the array.
void memory_settle_stores(Memory *memory); // Before leaving the level at which they were asked for.
void memory_settle_loads(Memory *memory);  // Once no value that they gave is needed any more.

// For the bundles' own use. All emit where the builder stands, and work on memory types.
// `position` is as in Bundle, or NULL. The lanes past `count` are 0.
LLVMValueRef load_run(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef position, int count,
                      int lanes);
void store_run(Emitter *emitter, LLVMValueRef address, LLVMValueRef value, int count);
LLVMValueRef load_scattered(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef offsets,
                            LLVMValueRef mask);
void store_scattered(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef offsets,
                     LLVMValueRef value, int count);
// Which of position + offsets lie in the array.
LLVMValueRef lanes_inside(Emitter *emitter, Array array, LLVMValueRef position, int lanes,
                          const int64_t *offsets);
