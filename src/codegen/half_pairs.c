// A GPU works on f16 and bf16 two to a word. It converts single ones at an eighth of the speed, and LLVM 19
// knows few of the paired instructions, so they are written as PTX.
#include "base/integer.h"
#include "codegen/arithmetic.h"

#include <stdio.h>
#include <string.h>

enum { SIGN_BIT = 0x8000 };

static LLVMValueRef call_ptx(Emitter *emitter, const char *name, ElementType type, const char *suffix,
                             int count, LLVMValueRef *arguments) {
    char text[64];
    snprintf(text, sizeof text, "%s.%sx2%s $0, $1, $2%s;", name, type_info[type].name, suffix,
             count > 2 ? ", $3" : "");
    const char *constraints = *suffix ? "=r,f,f" : count > 2 ? "=r,r,r,r" : "=r,r,r";
    LLVMTypeRef own = LLVMTypeOf(arguments[0]);
    LLVMTypeRef signature = LLVMFunctionType(memory_type(emitter->unit, TYPE_U32, 1),
                                             (LLVMTypeRef[]){own, own, own}, (unsigned)count, false);
    LLVMValueRef code = LLVMGetInlineAsm(signature, text, strlen(text), constraints, strlen(constraints),
                                         false, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, signature, code, arguments, (unsigned)count, "");
}

// A lone half is paired with itself.
static LLVMValueRef word_of(Emitter *emitter, Value halves, int64_t first) {
    LLVMValueRef vector = halves.llvm;
    if (halves.lanes == 1)
        vector =
            LLVMBuildInsertElement(emitter->builder, LLVMGetPoison(memory_type(emitter->unit, TYPE_U16, 2)),
                                   vector, constant_index(emitter, 0).llvm, "");
    const int64_t picks[] = {smaller(first, halves.lanes - 1), smaller(first + 1, halves.lanes - 1)};
    return LLVMBuildBitCast(emitter->builder, emit_shuffle(emitter, vector, NULL, 2, picks),
                            memory_type(emitter->unit, TYPE_U32, 1), "");
}

static LLVMValueRef halves_of(Emitter *emitter, const LLVMValueRef *words, int lanes) {
    if (lanes == 1)
        return LLVMBuildTrunc(emitter->builder, words[0], memory_type(emitter->unit, TYPE_U16, 1), "");
    LLVMValueRef vector = NULL;
    for (int at = 0; at < lanes / 2; at++)
        vector = with_lane(emitter, vector, lanes / 2, at, words[at]);
    return LLVMBuildBitCast(emitter->builder, vector, memory_type(emitter->unit, TYPE_U16, lanes), "");
}

LLVMValueRef emit_narrowed_pairs(Emitter *emitter, Value wide, ElementType type) {
    LLVMValueRef words[MOST_LANES] = {0};
    for (int lane = 0; lane < wide.lanes; lane += 2) {
        LLVMValueRef high_and_low[] = {lane_of(emitter, wide.llvm, wide.lanes, lane + 1),
                                       lane_of(emitter, wide.llvm, wide.lanes, lane)};
        words[lane / 2] = call_ptx(emitter, "cvt.rn", type, ".f32", 2, high_and_low);
    }
    return halves_of(emitter, words, wide.lanes);
}

LLVMValueRef emit_widened_pairs(Emitter *emitter, Value bf16) {
    LLVMValueRef vector = NULL;
    for (int lane = 0; lane < bf16.lanes; lane++) {
        LLVMValueRef bits = LLVMBuildBinOp(
            emitter->builder, lane % 2 ? LLVMAnd : LLVMShl, word_of(emitter, bf16, lane - lane % 2),
            constant_bits(emitter, TYPE_U32, 1, lane % 2 ? 0xffff0000 : 16).llvm, "");
        vector = with_lane(
            emitter, vector, bf16.lanes, lane,
            LLVMBuildBitCast(emitter->builder, bits, register_type(emitter->unit, TYPE_F32, 1), ""));
    }
    return vector;
}

bool has_paired_op(const Emitter *emitter, const Node *node) {
    Opcode opcode = node->opcode;
    return emitter->unit->target->multiprocessors &&
           (node->shape.type == TYPE_F16 || node->shape.type == TYPE_BF16) &&
           (opcode == OP_ADD || opcode == OP_SUBTRACT || opcode == OP_MULTIPLY || opcode == OP_MAXIMUM ||
            opcode == OP_MINIMUM);
}

// Before sm_90 the only arithmetic on bf16 is fma. With these constants it rounds as the plain op does.
Value emit_paired_op(Emitter *emitter, Opcode opcode, Value left, Value right) {
    ElementType type = left.type;
    uint64_t one = bits_from_double(type, 1);
    Value constant = constant_bits(emitter, type, 1,
                                   opcode == OP_MULTIPLY ? SIGN_BIT
                                   : opcode == OP_ADD    ? one
                                                         : one | SIGN_BIT);
    bool is_sum = opcode == OP_ADD || opcode == OP_SUBTRACT;
    const Value operands[] = {right, is_sum ? constant : left, is_sum ? left : constant};
    const char *name = opcode == OP_MAXIMUM ? "max.NaN" : opcode == OP_MINIMUM ? "min.NaN" : "fma.rn";
    int count = is_sum || opcode == OP_MULTIPLY ? 3 : 2;
    Value result = {.type = type,
                    .lanes = (int)larger(left.lanes, right.lanes),
                    .depth = emit_at(emitter, (int)larger(left.depth, right.depth))};
    LLVMValueRef words[MOST_LANES] = {0};
    for (int lane = 0; lane < result.lanes; lane += 2) {
        LLVMValueRef arguments[COUNT_OF(operands)] = {0};
        for (int at = 0; at < count; at++)
            arguments[at] = word_of(emitter, operands[at], lane);
        words[lane / 2] = call_ptx(emitter, name, type, "", count, arguments);
    }
    result.llvm = halves_of(emitter, words, result.lanes);
    return result;
}
