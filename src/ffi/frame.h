// The binary interface between a runtime and an XLA FFI handler, versions 0.3 to 0.6: what a handler is
// passed, and the table of services that it may call back. The layouts and numbers are XLA's.
#pragma once

#include "ffi/calls.h"

// Most structures start so. `size` runs to the end of the last field that is an input, padding left out.
typedef struct {
    size_t size;
    void *extension;
} FfiHeader;

typedef struct {
    FfiHeader header;
    int major, minor;
} FfiVersion;

typedef struct {
    FfiHeader header;
    int type; // XLA's number for it.
    void *data;
    int64_t rank;
    const int64_t *sizes;
} FfiBuffer;

enum { FFI_KIND_BUFFER = 1 };

typedef struct {
    FfiHeader header;
    int64_t count;
    const int *kinds;
    FfiBuffer **buffers;
} FfiBuffers;

typedef struct {
    const char *start;
    size_t length;
} FfiText;

typedef struct {
    int type;
    const void *value;
} FfiScalar;

typedef struct {
    int type;
    size_t count;
    const void *elements;
} FfiArray;

enum { FFI_KIND_ARRAY = 1, FFI_KIND_DICTIONARY, FFI_KIND_SCALAR, FFI_KIND_TEXT };

// Sorted by name.
typedef struct {
    FfiHeader header;
    int64_t count;
    int *kinds;
    FfiText **names;
    void **values;
} FfiDictionary;

enum { FFI_STAGE_INSTANTIATE = 0, FFI_STAGE_EXECUTE = 3 };

// A handler sees these three only as pointers.
typedef struct FfiFailure FfiFailure;
typedef struct FfiFuture FfiFuture;
typedef struct FfiContext FfiContext;

typedef struct FfiServices FfiServices;

typedef struct {
    FfiHeader header;
    const FfiServices *services;
    FfiContext *context;
    int stage;
    FfiBuffers operands, results;
    FfiDictionary attributes;
    FfiFuture *future; // The handler sets it if it will finish later.
} FfiFrame;

typedef FfiFailure *(*FfiHandler)(FfiFrame *frame);

// A frame with this extension asks only which version the handler was built for.
enum { FFI_EXTENSION_DESCRIBE = 1 };

typedef struct {
    size_t size;
    FfiVersion version;
    uint32_t traits;
    int64_t state_type_id;
} FfiDescription;

typedef struct {
    size_t size;
    int kind;
    void *next;
    FfiDescription *description;
} FfiDescribe;

typedef struct {
    FfiHeader header;
    void (*destroy)(void *object);
} FfiType;

// ---- fusee's side, in services.c

// What one call keeps from its instantiation until the program is released.
typedef struct {
    int64_t type_id;
    void *object;
} FfiState;

struct FfiContext {
    FfiRun *run; // NULL while instantiating.
    FfiState *state;
};

// Calls the handler with fusee's services, and waits for its future if it gives one.
bool ffi_invoke(FfiHandler handler, FfiFrame *frame, const char *target, Error *error);
