// A program's custom calls, bound to their handlers through XLA's foreign function interface.
//
// A compiled program holds only the calls' records. Binding finds each handler by name and builds its call
// frame, so it is done after compiling and again after loading.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// One array of a callback: dense and row-major, with a byte for each element of a type under 8 bits.
typedef struct {
    const char *type; // As HLO spells it: "f32", "pred", "token".
    int64_t rank;
    const int64_t *sizes;
    void *data; // It may be NULL if there are no elements.
} FfiCallbackArray;

// Calls one of the host's callables on the operands and fills the results, which follow them in `arrays`.
// It succeeds by emptying the message, so that a function which is cut short has failed.
typedef void (*FfiCallback)(void *callable, int operand_count, int result_count,
                            const FfiCallbackArray *arrays, char *message, size_t message_capacity);

// What serves a target. All NULL means that there is no such target.
typedef struct {
    void *instantiate, *execute; // XLA FFI handlers. The first is optional.
    // Instead of those: the call's attribute `index` picks a callable from the run's first user data, which
    // is a {void **callables; uint32_t count}.
    FfiCallback callback;
} FfiHandlers;

// The host's registry. Either function may be NULL, and any thread may call them.
typedef struct {
    void (*find_handlers)(const char *target, FfiHandlers *zeroed);
    // The XLA_FFI_TypeInfo registered under this id, or NULL. It says how to free a handler's state.
    const void *(*find_type)(int64_t type_id);
} FfiRegistry;

typedef struct FfiCalls FfiCalls;

// `records` is as Plan.calls holds them, at any alignment, and is copied. Fails if a target is unknown.
FfiCalls *ffi_bind(const void *records, int64_t bytes, FfiRegistry registry, Error *error);
void ffi_release(FfiCalls *calls); // Harmless on NULL.

typedef struct {
    int64_t type_id;
    void *data;
} FfiUserData;

// What the handlers see of one run.
typedef struct {
    const FfiCalls *calls;
    const FfiUserData *user_data;
    int user_data_count;
    int64_t id; // Start it at 0. It is numbered when a handler first asks.
} FfiRun;

// A RunHost.call, whose state is an FfiRun. Several runs may share the calls at once.
bool ffi_call(void *run, int number, void *const *arrays, Error *error);
