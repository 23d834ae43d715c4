// The buffer plan: the steps of a fused program, and the memory that each one works on.
//
// An update, a loop and a conditional work in place on a buffer that nothing needs afterwards, and on a
// copy otherwise. No other kernel's output overlaps one of its inputs. Parameters are never written.
#pragma once

#include "ir/graph.h"

typedef enum { BUFFER_PARAMETER, BUFFER_RESULT, BUFFER_CONSTANT, BUFFER_TEMPORARY } BufferKind;

typedef struct Buffer Buffer;

struct Buffer {
    BufferKind kind;
    int64_t bytes;
    int64_t place;    // A parameter's or result's number, or an offset among the constants or temporaries.
    const void *data; // A constant's.
    int first, last;  // The times of the first and last step that needs it.
    int slot;         // Its position in Plan.buffers.
    Buffer *same_as;  // While planning: it turned out to be this other buffer.
};

typedef LIST(Buffer *) Buffers;
typedef struct Step Step;
typedef LIST(Step *) Steps;

typedef enum {
    STEP_KERNEL,      // Buffers: the fusion's operands, then its results.
    STEP_ARGSORT,     // The result, then the operands.
    STEP_COPY,        // The destination, then the source.
    STEP_SWAP,        // A copy at the end of a loop's body, done by exchanging the two buffers' memory.
    STEP_WHILE,       // The condition's result. Blocks: the condition, then the body.
    STEP_CONDITIONAL, // The selector. A block for each branch.
} StepKind;

struct Step {
    StepKind kind;
    const Node *node;
    Buffers buffers;
    LIST(Steps) blocks;
    int time;
};

typedef struct {
    Steps steps;
    Buffers buffers;
    int64_t constant_bytes, temporary_bytes;
} Plan;

bool plan_buffers(Arena *arena, const Graph *fused, Plan *plan, Error *error);
// Gives temporaries offsets such that those alive at the same time never overlap.
bool place_temporaries(Arena *arena, Plan *plan, int times, Error *error);

enum { BUFFER_ALIGNMENT = 64 };
