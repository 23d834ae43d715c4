#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void add_origin(Error *error, const Origin *origin) {
    if (!origin || !error->failed || error->names_origin)
        return;
    error->names_origin = true;
    size_t length = strlen(error->message);
    snprintf(error->message + length, sizeof error->message - length, " (from %s:%d%s%s)", origin->file,
             origin->line, origin->function ? ", in " : "", origin->function ? origin->function : "");
}

__attribute__((format(printf, 3, 0))) static void record(Error *error, Position position, const char *format,
                                                         va_list arguments) {
    if (error->failed)
        return;
    error->failed = true;
    error->position = (Position){.line = position.line, .column = position.column};
    error->names_origin = false;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    add_origin(error, position.origin);
}

bool fail(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(error, (Position){0}, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_at(Error *error, Position position, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(error, position, format, arguments);
    va_end(arguments);
    return false;
}
