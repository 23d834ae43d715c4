// What a GPU's products and sweeps share: panels, and the cost of going through them in steps.
#pragma once

#include "kernel/kernel.h"

// What a multiprocessor does in a cycle.
enum {
    BANK_ROW_BYTES = 128,     // Of shared memory read.
    THREAD_OPERATIONS = 128,  // Four warps each issue an instruction.
    TENSOR_CORE_BYTES = 2048, // Multiplications, times the size of a factor.
};

Digits domain_digits(Arena *arena, const Stage *stage, uint64_t dimensions);
// The type in which tensor cores could take the stage's factors, or TYPE_COUNT.
ElementType tensor_core_type(const Stage *stage);

// Chooses the panel's type, and how it is fetched.
Panel open_panel(const Frame *frame, int factor, FrameRole places);
// Gives it a size, and the next of a step's bytes. It must have an element for each thread.
void place_panel(Panel *panel, int width, int depth, int *step_bytes);

double fetch_cycles(const Panel *panel, double work_for_element);
// For all blocks, if at most `resident` share a multiprocessor, and each keeps it busy for `step` cycles in
// every step and for `last` at the end.
double stepped_cycles(const Target *target, int64_t blocks, int resident, int64_t steps, double step,
                      double last);
