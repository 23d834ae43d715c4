#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 3, 0))) static void record(Error *error, Position position, const char *format,
                                                         va_list arguments) {
    if (error->failed)
        return;
    error->failed = true;
    error->position = (Position){.line = position.line, .column = position.column};
    size_t length = (size_t)vsnprintf(error->message, sizeof error->message, format, arguments);
    const Origin *origin = position.origin;
    if (origin && length < sizeof error->message)
        snprintf(error->message + length, sizeof error->message - length, " (from %s:%d%s%s)", origin->file,
                 origin->line, origin->function ? ", in " : "", origin->function ? origin->function : "");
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
