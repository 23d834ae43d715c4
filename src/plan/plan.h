// The buffer plan: the steps of a fused program, and the memory that each one works on.
//
// An update, a loop and a conditional work in place on a buffer that nothing needs afterwards, and on a
// copy otherwise. No other kernel's output overlaps one of its inputs. Parameters are never written.
// Only a result's donor is an exception to the last two.
#pragma once

#include "kernel/kernel.h"
#include "runtime/program.h"

typedef struct Buffer Buffer;

struct Buffer {
    SlotKind kind;
    int64_t bytes;
    int64_t place;       // A parameter's or result's number, or an offset among the constants or temporaries.
    const void *data;    // A constant's.
    int first, last;     // The times of the first and last step that needs it.
    int slot;            // Its position in Plan.buffers.
    const Buffer *donor; // Of a result: a parameter whose memory the caller may give it.
    Buffer *same_as;     // While planning: it turned out to be this other buffer.
};

typedef LIST(Buffer *) Buffers;
typedef struct Step Step;
typedef LIST(Step *) Steps;

typedef enum {
    STEP_KERNEL,      // Buffers: the fusion's operands, then its results.
    STEP_ARGSORT,     // The result, then the operands.
    STEP_BLAS,        // A dot on cuBLASLt. The same.
    STEP_COPY,        // The destination, then the source.
    STEP_SWAP,        // A copy at the end of a loop's body, done by exchanging the two buffers' memory.
    STEP_WHILE,       // The condition's result. Blocks: the condition, then the body.
    STEP_CONDITIONAL, // The selector. A block for each branch.
    STEP_CALL,        // A custom call's operands, then its results.
} StepKind;

struct Step {
    StepKind kind;
    const Node *node;
    Buffers buffers;
    LIST(Steps) blocks;
    int time;
    int call; // A custom call's number.
};

typedef struct {
    Steps steps;
    Buffers buffers;
    int64_t constant_bytes, temporary_bytes;
    LIST(int64_t) calls; // For each custom call in turn, the length of its record and then the record.
    PairMap kernels;     // By graph.
    PairMap overwriting; // By kernel: an output may be in the memory of an input.
    int64_t local_bytes; // The most that one needs.
} Plan;

// Plans the module's buffers and schedules its kernels.
bool plan_program(Module *module, const Target *target, Plan *plan, Error *error);
// `constants` takes constant_bytes, and `slots` one for each buffer.
void plan_fill_slots(const Plan *plan, Slot *slots, char *constants);
// `inline_loops` has an entry for each step that is one.
void plan_print(const Plan *plan, const PairMap *inline_loops, FILE *stream);

static inline const Kernel *step_kernel(const Plan *plan, const Step *step) {
    return pair_map_get(&plan->kernels, step->node->graphs[0], NULL);
}

// The size of a step with its kernels inline; over the budget if they cannot be.
enum { LOOP_CODE_BUDGET = 1500 };
int step_inline_size(const Plan *plan, const Step *step,
                     bool (*may_inline)(const Plan *plan, const Step *step));

typedef struct {
    const Buffer *buffer;
    int number;
    bool is_from_outside, is_written;
} LoopBuffer;

// Every buffer that a loop uses, once.
typedef struct {
    LIST(LoopBuffer *) list;
    PairMap by_buffer;
} LoopBuffers;

LoopBuffers loop_buffers(Arena *arena, const Step *loop);

bool plan_buffers(Arena *arena, const Graph *fused, const Target *target, Plan *plan, Error *error);
// Gives temporaries offsets such that those alive at the same time never overlap.
bool place_temporaries(Arena *arena, Plan *plan, int times, Error *error);
// Needs the kernels' schedules. `donated` is as in a Module.
void find_donors(Arena *arena, Plan *plan, const bool *donated);

enum { BUFFER_ALIGNMENT = 64 };
