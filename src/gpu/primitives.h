// What GPU code is made of besides arithmetic. All emit at the innermost level, unless they say otherwise.
#pragma once

#include "codegen/address.h"
#include "cuda/program.h"

// A kernel whose parameters are pointers to global memory, then s64 numbers. Nothing writes to the first
// `read_only` arrays while it runs.
Emitter kernel_open(Unit *unit, const char *name, int pointers, int numbers, int read_only);
Value kernel_parameter(const Emitter *emitter, int number);
// The function's shared memory, aligned to 16. Each call gives more of it, up to GPU_SHARED_BYTES in all. One
// call may instead ask for more than that, and then the launch must provide it.
Value shared_memory(Emitter *emitter, int64_t bytes);

// Both are s32, and lifted as far as they can be.
Value thread_number(Emitter *emitter);
Value block_number(Emitter *emitter);

// Every thread of the block, or for a shuffle of the warp, must get there together. Loads are not lifted
// above a barrier only if the emitter is told to forget.
void emit_barrier(Emitter *emitter);
typedef enum { SHUFFLE_XOR, SHUFFLE_UP, SHUFFLE_FROM } ShuffleKind;
// Any type and lanes. `width` is a power of two that cuts the warp into independent groups.
Value emit_warp_shuffle(Emitter *emitter, ShuffleKind kind, Value value, int operand, int width);

// Each lane names one row of 16 bytes in shared memory, and each 8 lanes one square. Every lane gets a word
// of each of the four squares, whose elements have 16 bits if they are transposed.
void emit_load_squares(Emitter *emitter, Array array, const Index *offset, bool transposes, Value *words);
// Tensor cores take an f32 only in this form.
Value emit_round_to_tf32(Emitter *emitter, Value value);
// On tensor cores: four words of the left factor times two of the right, plus four lanes of totals.
Value emit_multiply_matrices(Emitter *emitter, ElementType factor_type, const Value *left, const Value *right,
                             Value totals);

// Arrays start on 16 bytes. Lanes that are provably contiguous and aligned move in one access.
// If `may_leave`, lanes outside the array get any value. A load is lifted as far as its offset allows,
// but not above level `floor`.
Value gpu_load(Emitter *emitter, Array array, const Index *offset, int lanes, bool may_leave, int floor);
void gpu_store(Emitter *emitter, Array array, const Index *offset, Value value, int lanes);
