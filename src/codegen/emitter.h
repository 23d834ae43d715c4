// Emitting one LLVM function: values, loops and branches.
//
// Each open loop or branch is a level. A value is emitted at the level of its deepest operand, so what a
// loop does not change is lifted out of it with no LLVM pass. Stores go at the innermost level.
#pragma once

#include "ir/index.h"
#include "kernel/element.h"
#include "target/target.h"

#include <llvm-c/Core.h>

// One LLVM module, which one thread fills and compiles.
typedef struct {
    Arena *arena;
    const Target *target;
    Elements elements;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    PairMap helpers;  // Functions that the module's kernels share.
    int shared_count; // Of a GPU's shared arrays.
} Unit;

// A scalar, or a vector of `lanes` elements. A pred is an i1, and a float under 32 bits is an integer.
typedef struct {
    LLVMValueRef llvm;
    ElementType type;
    int lanes, depth;
    LLVMValueRef widened; // For f16 and bf16: the same value as an f32, where that is at hand.
    bool has_short_nan;   // For f32: if it is a NaN, its low half is 0, so rounding to bf16 keeps it a NaN.
} Value;

typedef struct {
    Unit *unit;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LIST(LLVMBasicBlockRef) levels; // Where each level goes on. None of these blocks has ended yet.
    int floor;                      // Nothing is lifted above this level.
    bool is_pinned;                 // The caller has placed the builder itself.
    bool prefers_calls;             // Long element functions are called, not inlined.
    IndexPool pool;
    PairMap memo; // Of splats, indices and addresses.
} Emitter;

// A local function gets no symbol.
Emitter emitter_open(Unit *unit, const char *name, LLVMTypeRef result, int count, LLVMTypeRef *parameters);
void emitter_close(Emitter *emitter, LLVMValueRef result);
void add_function_attribute(const Emitter *emitter, const char *name);
// From now on, reuses nothing emitted so far and lifts nothing above the present level.
void emitter_forget(Emitter *emitter);

static inline int emitter_depth(const Emitter *emitter) {
    return emitter->levels.count - 1;
}
// Places the builder at the end of a level, and returns the level that it took.
int emit_at(Emitter *emitter, int depth);
static inline int emit_here(Emitter *emitter) {
    return emit_at(emitter, emitter_depth(emitter));
}

LLVMTypeRef pointer_type(const Unit *unit);
LLVMTypeRef vector_of(LLVMTypeRef element, int lanes); // The element itself for one lane.
int lanes_of(LLVMValueRef value);
LLVMTypeRef register_type(const Unit *unit, ElementType type, int lanes);
LLVMTypeRef memory_type(const Unit *unit, ElementType type, int lanes);

Value constant_bits(const Emitter *emitter, ElementType type, int lanes, uint64_t bits);
static inline Value constant_index(const Emitter *emitter, int64_t value) {
    return constant_bits(emitter, TYPE_S64, 1, (uint64_t)value);
}
LLVMValueRef constant_vector(const Emitter *emitter, ElementType type, int lanes, const int64_t *values);
// True in the first `count` lanes.
Value first_lanes(const Emitter *emitter, int count, int lanes);

// These emit where the builder stands.
LLVMValueRef emit_intrinsic(Emitter *emitter, const char *name, int overload_count, LLVMTypeRef *overloads,
                            int count, LLVMValueRef *arguments);
// A negative pick leaves its lane undefined. `second` may be NULL.
LLVMValueRef emit_shuffle(Emitter *emitter, LLVMValueRef first, LLVMValueRef second, int lanes,
                          const int64_t *picks);
// With one lane a vector is a scalar. The vector that takes a lane may be NULL, for a new one.
LLVMValueRef lane_of(Emitter *emitter, LLVMValueRef value, int lanes, int lane);
LLVMValueRef with_lane(Emitter *emitter, LLVMValueRef vector, int lanes, int lane, LLVMValueRef element);
LLVMValueRef emit_byte_offset(Emitter *emitter, LLVMValueRef pointer, int64_t bytes);

LLVMValueRef emit_stack_buffer(Emitter *emitter, int64_t bytes);

typedef struct {
    Value counter, limit;
    int64_t step;
    LLVMValueRef *phis;
    int carried_count;
    Value *carried;
} Loop;

// Counts from `from` while below `to`, and runs at least once. The values in `carried` are replaced by
// their stand-ins; whatever they hold at loop_close goes round, and holds after the loop.
Loop loop_open(Emitter *emitter, Value from, Value to, int64_t step, int carried_count, Value *carried);
void loop_close(Emitter *emitter, const Loop *loop);
// A float sum drifts unless it goes in blocks. Given a loop's turns and the additions in each, this is how
// many turns make a block, or 0 if it needs none.
int64_t summed_block(int64_t turns, int64_t chain);

typedef struct {
    LLVMValueRef condition;
    LLVMBasicBlockRef start, before, end; // The last two are known once it is closed.
    bool is_rare, is_apart;
    PairMap outer_memo; // If it is apart, what the emitter knew before.
    int outer_floor;
} Branch;

// Runs what follows only if the scalar condition holds. Afterwards, branch_join picks a value by that.
Branch branch_open(Emitter *emitter, LLVMValueRef condition, bool is_rare);
// The same, for code that shares no value with what is around it.
Branch branch_open_apart(Emitter *emitter, LLVMValueRef condition);
void branch_close(Emitter *emitter, Branch *branch);
LLVMValueRef branch_join(Emitter *emitter, const Branch *branch, LLVMValueRef taken, LLVMValueRef skipped);

LLVMBasicBlockRef new_block(const Emitter *emitter);
// Makes the innermost level go on in this block.
void continue_in(Emitter *emitter, LLVMBasicBlockRef block);

// While an outer level is made the innermost, branches can be emitted there.
typedef struct {
    int count;
    LLVMBasicBlockRef *blocks;
} InnerLevels;

InnerLevels leave_inner_levels(Emitter *emitter, int depth);
void restore_inner_levels(Emitter *emitter, InnerLevels inner);
