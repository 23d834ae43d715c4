// A compiled program as the runtime sees it, and the interface between generated code and the runtime.
//
// Generated code holds no addresses. It finds each array in a table, context->buffers, by slot number.
#pragma once

#include "base/error.h"

#include <stdint.h>

// Runs tiles [begin, end) of a kernel whose array number n is buffers[slots[n]]. `local` is 64-byte
// aligned scratch of Program.local_bytes, private to the calling thread. Tiles may run in any order.
typedef void (*KernelFunction)(void *const *buffers, const int32_t *slots, int64_t begin, int64_t end,
                               void *local);

// Whether element `left` of the arrays goes before element `right`, both counted from the arrays' starts.
typedef int32_t (*LessFunction)(void *const *buffers, const int32_t *slots, int64_t left, int64_t right);

enum { RECORD_FUNCTION, RECORD_TILES, RECORD_IS_PARALLEL, RECORD_SLOT_COUNT, RECORD_FIELDS };

typedef struct RunContext RunContext;

// Generated code reads these fields by offset.
struct RunContext {
    void **buffers; // A loop may swap two entries, and swaps them back before it ends.
    void *const *functions;
    void *local;
    // Shares a kernel's tiles among the threads, and returns when all are done.
    void (*launch)(RunContext *context, KernelFunction kernel, const int32_t *slots, int64_t tiles);
    // OP_ARGSORT. The first array is the result, s32[rows, keep]; the operands, [rows, length], follow.
    // With `less` NULL there is one, of unsigned keys `key_bytes` wide. `less` is given these same slots.
    void (*argsort)(RunContext *context, const int32_t *slots, int64_t rows, int64_t length, int64_t keep,
                    int64_t key_bytes, LessFunction less);
    // memcpy, on several threads if that pays.
    void (*copy)(RunContext *context, void *destination, const void *source, int64_t bytes);
    // Runs `count` kernels in turn, each described by the RECORD_ fields and then its slots.
    void (*run_kernels)(RunContext *context, const int32_t *records, int64_t count);
    // The custom call of this number, on `count` arrays.
    void (*call)(RunContext *context, int64_t number, const int32_t *slots, int64_t count);
    // Loops take the cycles of each turn from the fuel, and ask for more when it is negative. If it is still
    // negative then, or after a custom call, the run has failed and every function returns at once.
    int64_t fuel;
    void (*refuel)(RunContext *context);
};

typedef enum { SLOT_PARAMETER, SLOT_RESULT, SLOT_CONSTANT, SLOT_TEMPORARY } SlotKind;

typedef struct {
    SlotKind kind;
    int64_t bytes;
    // The parameter's or result's number, or an offset into the constants or the temporaries.
    int64_t place;
    // Of a result: the caller may give it the very memory of the parameter numbered `donor`, if that memory
    // is no other parameter's. Memory of its own is always right too.
    bool has_donor;
    int donor;
} Slot;

// The number of the slot that holds the result's donor, or -1.
static inline int find_donor(const Slot *slots, int count, const Slot *result) {
    for (int at = 0; result->has_donor && at < count; at++)
        if (slots[at].kind == SLOT_PARAMETER && slots[at].place == result->donor)
            return at;
    return -1;
}

typedef struct {
    void (*entry)(RunContext *context);
    void *const *functions;
    int slot_count;
    const Slot *slots;
    const char *constants;
    int64_t temporary_bytes, local_bytes;
} Program;

// What a run asks of its caller, always on the calling thread. Either function may be NULL.
typedef struct {
    // Makes the program's custom call of this number on its operands, then its results, in the host's memory.
    bool (*call)(void *state, int number, void *const *arrays, Error *error);
    void *call_state;
    // Loops ask after each few milliseconds of work. True ends the run with an error.
    bool (*should_stop)(void *state);
    void *stop_state;
} RunHost;

bool host_call(RunHost host, int number, void *const *arrays, Error *error);
bool host_lets_run_go_on(RunHost host, Error *error);

typedef struct {
    int threads; // At most this many, the caller's included. 0 means as many as the process may use.
    // Gives each slot its own allocation, ending at a guard page, and poisons all but the inputs.
    // A slot is then aligned only as far as its size is, and only a result and its donor share memory.
    bool guarded;
    RunHost host;
} RunOptions;

// Parameters are only read and results overlap nothing, donors aside. Several threads may run one program at
// once.
bool program_run(const Program *program, RunOptions options, const void *const *parameters,
                 void *const *results, Error *error);
