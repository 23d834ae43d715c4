// Index expressions as values and addresses. Sums are built from the outermost term inward, so each loop
// adds only its own part.
#pragma once

#include "codegen/emitter.h"

// The dependency bits of indices in generated code.
enum { VARIES_BY_LANE = 1, IS_LANE_NUMBER = 2 };

// An index that stands for an integer value, which must lie in [low, high].
const Index *index_of_value(Emitter *emitter, Value value, int64_t low, int64_t high);
// The lane's number, where only the first `count` lanes matter. The others repeat the last of those.
const Index *index_of_lane(Emitter *emitter, int count, int lanes);

// An s64, or an s32 where that is enough and it is a vector or on a GPU.
Value emit_index(Emitter *emitter, const Index *index);
// base + offset * bytes, for an offset that is the same in all lanes.
Value emit_address(Emitter *emitter, Value base, const Index *offset, int bytes);

typedef struct {
    Value base;
    ElementType type;
    int64_t elements;
} Array;

// The offset as an unsigned value, or 0 where it lies outside the array.
Value emit_offset_inside(Emitter *emitter, Array array, const Index *offset);
// What was loaded in the type's memory form. It was emitted at level `depth`.
Value value_from_memory(Emitter *emitter, ElementType type, LLVMValueRef raw, int depth);

// offset = uniform + varying. If `varying` is just the lane's number times a step, `count` is not 0.
typedef struct {
    const Index *uniform, *varying;
    int64_t step;
    int count;
} LaneSplit;

LaneSplit split_by_lane(Emitter *emitter, const Index *offset);
