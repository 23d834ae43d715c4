// Errors are values: a failing function fills the caller's Error and returns false or NULL.
#pragma once

#include <stdbool.h>

// The place in the user's own code, such as a Python file, from which an op was traced.
typedef struct {
    const char *file, *function; // The function may be NULL.
    int line, column;
} Origin;

typedef struct {
    int line, column;     // From 1. Line 0 means no place in the text that was read.
    const Origin *origin; // May be NULL. It lives as long as the module that was read.
} Position;

static inline bool position_is_known(Position position) {
    return position.line || position.origin;
}

typedef struct {
    bool failed, names_origin;
    Position position;
    char message[512];
} Error;

// Both keep the first failure, and return false so that callers can `return fail(...)`. An error may outlive
// the module, so an origin goes into the message and is not kept.
bool fail(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool fail_at(Error *error, Position position, const char *format, ...) __attribute__((format(printf, 3, 4)));
// Gives a failure that names no origin this one, such as that of the call that led to it. It may be NULL.
void add_origin(Error *error, const Origin *origin);
