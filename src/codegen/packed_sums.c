// x86's instructions that multiply the parts of words and add up the products.
#include "codegen/arithmetic.h"

#include "base/integer.h"

#include <stdio.h>

enum { NARROWEST_LANES = 4, WORD_BITS = 32 };

bool has_packed_sum(const Emitter *emitter, Opcode opcode) {
    int narrowest = emitter->unit->target->narrowest_summed_bits;
    return narrowest && (opcode == OP_DOT_HALVES || (opcode == OP_DOT_BYTES && narrowest == 8));
}

static LLVMValueRef add_in_register(Emitter *emitter, Opcode opcode, int lanes, LLVMValueRef *operands) {
    char name[48];
    if (emitter->unit->target->narrowest_summed_bits == 8) {
        snprintf(name, sizeof name, "llvm.x86.avx512.%s.%d", opcode == OP_DOT_BYTES ? "vpdpbusd" : "vpdpwssd",
                 lanes * WORD_BITS);
        return emit_intrinsic(emitter, name, 0, NULL, 3, operands);
    }
    LLVMValueRef halves[2];
    for (int at = 0; at < 2; at++)
        halves[at] = LLVMBuildBitCast(emitter->builder, operands[1 + at],
                                      memory_type(emitter->unit, TYPE_S16, 2 * lanes), "");
    LLVMValueRef sums = emit_intrinsic(emitter,
                                       lanes == NARROWEST_LANES       ? "llvm.x86.sse2.pmadd.wd"
                                       : lanes == 2 * NARROWEST_LANES ? "llvm.x86.avx2.pmadd.wd"
                                                                      : "llvm.x86.avx512.pmaddw.d.512",
                                       0, NULL, 2, halves);
    return LLVMBuildAdd(emitter->builder, operands[0], sums, "");
}

// Any number of lanes is widened to a register, or halved until it fits one.
static LLVMValueRef add_in_lanes(Emitter *emitter, Opcode opcode, int lanes, LLVMValueRef *operands) {
    int own = lanes < NARROWEST_LANES                                       ? NARROWEST_LANES
              : lanes * WORD_BITS > 8 * emitter->unit->target->vector_bytes ? lanes / 2
                                                                            : lanes;
    if (own == lanes)
        return add_in_register(emitter, opcode, lanes, operands);
    int64_t picks[MOST_LANES] = {0};
    for (int lane = 0; lane < larger(lanes, own); lane++)
        picks[lane] = lane % lanes;
    LLVMValueRef sums[2] = {0}, parts[3];
    for (int part = 0; part * own < lanes; part++) {
        for (int at = 0; at < 3; at++)
            parts[at] = emit_shuffle(emitter, operands[at], NULL, own, picks + (ptrdiff_t)part * own);
        sums[part] = add_in_lanes(emitter, opcode, own, parts);
    }
    return emit_shuffle(emitter, sums[0], sums[1], lanes, picks);
}

Value emit_packed_sum(Emitter *emitter, Opcode opcode, Value total, Value left, Value right) {
    int lanes = (int)larger(total.lanes, larger(left.lanes, right.lanes)), width = (int)larger(lanes, 2);
    Value inputs[] = {emit_splat(emitter, total, width), emit_splat(emitter, right, width),
                      emit_splat(emitter, left, width)};
    Value sums = {.type = TYPE_S32, .lanes = lanes};
    sums.depth = emit_at(emitter, (int)larger(inputs[0].depth, larger(inputs[1].depth, inputs[2].depth)));
    sums.llvm = add_in_lanes(emitter, opcode, width,
                             (LLVMValueRef[]){inputs[0].llvm, inputs[1].llvm, inputs[2].llvm});
    if (lanes == 1)
        sums.llvm = LLVMBuildExtractElement(emitter->builder, sums.llvm, constant_index(emitter, 0).llvm, "");
    return sums;
}
