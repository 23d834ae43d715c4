// Calls the plugin through its table, with arguments as bare words.
#pragma once

#include "pjrt/abi.h"

const void *GetPjrtApi(void);

// Places in the table.
enum { DESTROY_FAILURE, MESSAGE, DESTROY_EVENT = 5, WHEN_READY = 9, CREATE_CLIENT, DESTROY_CLIENT };
enum { COMPILE = 20, FROM_HOST = 22, SERIALISE = 49, DESTROY_EXECUTABLE, EXECUTE = 55, DESERIALISE };
enum { DESTROY_BUFFER = 58, TO_HOST = 70, HOLD = 74, DROP, ADDRESS };

typedef union {
    const void *pointer;
    size_t number;
    void (*release)(const void *owner);
    void (*listener)(void *failure, void *state);
} Word;

// The words after the header, which holds the answers afterwards.
typedef struct {
    Header header;
    Word words[16];
    const void *failure;
} Call;

// Each function has a struct of its own in place of Call, as it has for any host.
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
static inline Call
try_call(int place, Call call) {
    enum { FIRST_FUNCTION = 5 };
    call.header.bytes = offsetof(Call, failure);
    call.failure = ((void *(*const *)(Call *))GetPjrtApi())[FIRST_FUNCTION + place](&call);
    return call;
}

#define N(value) {.number = (value)}
#define TRY(place, ...) try_call(place, (Call){.words = {__VA_ARGS__}})
