// The part of PJRT's binary interface that several files share. Each file declares its own calls.
//
// The host calls through one table of functions. Each takes a pointer to a struct that holds both its
// arguments and its answers, and returns NULL or a failure. Later versions only add to the end of the table
// and of the structs, so ours stop at the last field that we use.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Starts nearly every struct.
typedef struct {
    size_t bytes;
    const void *extensions;
} Header;

// Most calls name one object, and many ask one thing of it.
#define QUESTION(...)                                                                                        \
    struct {                                                                                                 \
        Header header;                                                                                       \
        void *subject;                                                                                       \
        __VA_ARGS__                                                                                          \
    }
typedef QUESTION() Command;
typedef QUESTION(bool answer;) FlagQuestion;
typedef QUESTION(int answer;) NumberQuestion;
typedef QUESTION(size_t answer;) SizeQuestion;
typedef QUESTION(void *answer;) ObjectQuestion;
typedef QUESTION(const void *items; size_t count;) ListQuestion; // Text too, which needs no NUL.
typedef QUESTION(size_t count; const void *items;) CountedListQuestion;
typedef QUESTION(size_t count; const void *items; const size_t *lengths;) ListsQuestion;
// The host calls `release` on `owner` once it has copied the bytes.
typedef QUESTION(const char *bytes; size_t count; void *owner; void (*release)(void *owner);) BytesQuestion;

typedef enum { VALUE_TEXT, VALUE_INTEGER, VALUE_INTEGERS, VALUE_FLOAT } ValueKind;

typedef struct {
    Header header;
    const char *name;
    size_t name_length;
    ValueKind kind;
    union {
        const char *text;
        int64_t integer;
        const int64_t *integers;
        float real;
    };
    size_t count; // Of characters or integers, and otherwise 1.
} NamedValue;

#define NAMED_VALUE(label, ...) {{sizeof(NamedValue), NULL}, label, sizeof(label) - 1, __VA_ARGS__}

// The order of an array's dimensions in memory. jaxlib never sends the other kind, which has strides.
typedef struct {
    Header header, inner_header;
    const int64_t *minor_to_major;
    size_t rank;
    const void *tile_sizes, *tile_ranks;
    size_t tile_count;
    int has_strides;
} HostLayout;

typedef struct {
    Header header;
    char *code;
    size_t code_bytes;
    const char *format;
    size_t format_length;
} HostProgram;

enum { HOST_TYPE_TOKEN = 23 };

typedef enum {
    STATUS_INVALID_ARGUMENT = 3,
    STATUS_RESOURCE_EXHAUSTED = 8,
    STATUS_UNIMPLEMENTED = 12,
    STATUS_INTERNAL = 13,
} Status;

// An optional group of calls, whose functions follow. The table leads to a chain of these.
typedef struct Extension {
    size_t bytes;
    int kind;
    const struct Extension *next;
} Extension;

typedef void (*AnyFunction)(void);

// A function and its place in the table. A list of them ends with a zeroed one.
typedef struct {
    int place;
    AnyFunction function;
} Entry;

#define ENTRY(place, function) {place, (AnyFunction)(function)}
