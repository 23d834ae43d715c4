// Elementwise ops as LLVM instructions, with HLO's meaning at every edge. Scalars and vectors mix freely.
#pragma once

#include "codegen/emitter.h"

// Any elementwise node, whatever its shape.
Value emit_elementwise(Emitter *emitter, const Node *node, const Value *operands);
// A reducer, comparator or other graph of scalar elementwise ops.
void emit_scalar_graph(Emitter *emitter, const Graph *graph, const Value *arguments, Value *results);

// One core op (see math/expand.h). `direction` is for a compare, and `type` is the result's.
Value emit_core_op(Emitter *emitter, Opcode opcode, Direction direction, ElementType type,
                   const Value *operands);

Value emit_binary(Emitter *emitter, Opcode opcode, Value left, Value right);
Value emit_compare(Emitter *emitter, Direction direction, Value left, Value right);
Value emit_select(Emitter *emitter, Value condition, Value if_true, Value if_false);
Value emit_convert(Emitter *emitter, Value value, ElementType type);
Value emit_splat(Emitter *emitter, Value value, int lanes); // A vector comes back as it is.
Value emit_any_lane(Emitter *emitter, Value condition);
Value emit_float_remainder(Emitter *emitter, Value left, Value right); // With equal lanes.
// Whether the op is a dot of a word's parts that the target adds to a total in one instruction.
bool has_packed_sum(const Emitter *emitter, Opcode opcode);
Value emit_packed_sum(Emitter *emitter, Opcode opcode, Value total, Value left, Value right);
// A GPU's f16 and bf16, two at a time. The lanes are a power of two. The last two emit where the builder
// stands.
bool has_paired_op(const Emitter *emitter, const Node *node);
Value emit_paired_op(Emitter *emitter, Opcode opcode, Value left, Value right);
LLVMValueRef emit_narrowed_pairs(Emitter *emitter, Value wide, ElementType type);
LLVMValueRef emit_widened_pairs(Emitter *emitter, Value bf16);
// The bf16 that this f32 holds exactly.
Value emit_widened_bf16(Emitter *emitter, Value wide);
// One step of a reduction by a monoid. Its maximum and minimum need not order the zeros, which is cheaper.
Value emit_combine(Emitter *emitter, const Graph *monoid, Value total, Value term);

// These emit at the innermost level. `second` is as for emit_shuffle.
Value emit_shuffled(Emitter *emitter, Value first, LLVMValueRef second, int lanes, const int64_t *picks);
Value emit_lane(Emitter *emitter, Value value, int lane);
Value emit_fold_lanes(Emitter *emitter, const Graph *monoid, Value total); // Pairwise.
