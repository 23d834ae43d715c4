// Errors are values: a failing function fills the caller's Error and returns false or NULL.
#pragma once

#include <stdbool.h>

typedef struct {
    int line, column; // From 1. Line 0 means that the error has no place in a source text.
} Position;

typedef struct {
    bool failed;
    Position position;
    char message[512];
} Error;

// Both keep the first failure, and return false so that callers can `return fail(...)`.
bool fail(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool fail_at(Error *error, Position position, const char *format, ...) __attribute__((format(printf, 3, 4)));
