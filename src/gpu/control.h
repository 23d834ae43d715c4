// A small while or conditional as one kernel of one block, so that the host never waits for a predicate.
#pragma once

#include "codegen/emitter.h"
#include "plan/plan.h"

bool stays_on_device(const Plan *plan, const Step *step);
int device_control_size(const Plan *plan, const Step *step);
// Of a while, or -1 if only its condition can tell.
int64_t step_trips(const Step *step);
// Whether the step is a while that is not known to end soon.
bool may_run_long(const Step *step);
// The kernel takes the step's loop_buffers, in order. A loop that `pauses` returns after some thousands of
// turns, so that the host can end the run. It takes one more array, an s32, and leaves 1 there if it has to
// be launched again.
void emit_device_control(Unit *unit, const char *name, const Plan *plan, const Step *step, bool pauses);
