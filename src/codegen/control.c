#include "codegen/control.h"

static void jump_to(Emitter *emitter, LLVMBasicBlockRef block) {
    emit_here(emitter);
    LLVMBuildBr(emitter->builder, block);
}

void emit_while_step(Emitter *emitter, const Step *step, StepEmitter steps) {
    LLVMBasicBlockRef test = new_block(emitter), inside = new_block(emitter), after = new_block(emitter);
    jump_to(emitter, test);
    continue_in(emitter, test);
    steps.emit_steps(steps.state, step->blocks.items[0]);
    LLVMValueRef goes_on = steps.load_selector(steps.state, step, TYPE_U8);
    LLVMBuildCondBr(emitter->builder, LLVMBuildIsNotNull(emitter->builder, goes_on, ""), inside, after);
    continue_in(emitter, inside);
    steps.emit_steps(steps.state, step->blocks.items[1]);
    jump_to(emitter, test);
    continue_in(emitter, after);
}

// An index out of range takes the last branch. So does a pred that is true, as its order is reversed here.
void emit_conditional_step(Emitter *emitter, const Step *step, StepEmitter steps) {
    bool is_pred = step->node->operands[0]->shape.type == TYPE_PRED;
    ElementType type = is_pred ? TYPE_U8 : TYPE_S32;
    int count = step->blocks.count;
    LLVMBasicBlockRef last = new_block(emitter), after = new_block(emitter);
    LLVMValueRef selector = steps.load_selector(steps.state, step, type);
    LLVMValueRef choice = LLVMBuildSwitch(emitter->builder, selector, last, count - 1);
    for (int at = 0; at < count; at++) {
        LLVMBasicBlockRef block = at < count - 1 ? new_block(emitter) : last;
        if (block != last)
            LLVMAddCase(choice, constant_bits(emitter, type, 1, (uint64_t)at).llvm, block);
        continue_in(emitter, block);
        steps.emit_steps(steps.state, step->blocks.items[is_pred ? !at : at]);
        jump_to(emitter, after);
    }
    continue_in(emitter, after);
}
