// A small while or conditional as one kernel of one block, so that the host never waits for a predicate.
#pragma once

#include "codegen/emitter.h"
#include "plan/plan.h"

bool stays_on_device(const Plan *plan, const Step *step);
int device_control_size(const Plan *plan, const Step *step);
// The kernel takes the step's loop_buffers, in order.
void emit_device_control(Unit *unit, const char *name, const Plan *plan, const Step *step);
