// A while or a conditional step as branches. The target emits the steps inside.
#pragma once

#include "codegen/emitter.h"
#include "plan/plan.h"

typedef struct {
    void (*emit_steps)(void *state, Steps steps);
    // The step's pred, as a byte, or its s32. It emits at the innermost level.
    LLVMValueRef (*load_selector)(void *state, const Step *step, ElementType type);
    void *state;
} StepEmitter;

void emit_while_step(Emitter *emitter, const Step *step, StepEmitter steps);
void emit_conditional_step(Emitter *emitter, const Step *step, StepEmitter steps);
