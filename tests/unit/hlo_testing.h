// What the tests of the HLO reader, the printer and the verifier share.
#pragma once

#include "base/integer.h"
#include "formats/hlo.h"
#include "ir/verify.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

// Reads from a block of exactly the text's length, so that a sanitizer sees any read past its end.
static inline bool read_exactly(Module *module, const char *text, size_t length, Error *error) {
    char *copy = malloc(length + !length);
    assert_non_null(copy);
    memcpy(copy, text, length);
    bool is_read = hlo_read(module, copy, length, error);
    free(copy);
    assert_true(is_read != error->failed);
    return is_read;
}

static inline const Graph *read_good(Module *module, const char *text) {
    Error error = {0};
    if (!read_exactly(module, text, strlen(text), &error) || !verify_graph(module->entry, &error))
        fail_msg("%d:%d: %s in\n%s", error.position.line, error.position.column, error.message, text);
    return module->entry;
}

// The error must be at the '^' in the text, which is taken out first.
static inline void expect_refusal(const char *marked, const char *message) {
    const char *mark = strchr(marked, '^');
    assert_non_null(mark);
    Position place = {.line = 1, .column = 1};
    for (const char *at = marked; at < mark; at++)
        place = *at == '\n' ? (Position){.line = place.line + 1, .column = 1}
                            : (Position){.line = place.line, .column = place.column + 1};
    char *text = NULL;
    int length = asprintf(&text, "%.*s%s", (int)(mark - marked), marked, mark + 1);
    Module module;
    Error error = {0};
    assert_true(length >= 0 && module_open(&module, &error));
    read_exactly(&module, text, (size_t)length, &error);
    module_release(&module);
    free(text);
    if (!error.failed || !strstr(error.message, message) ||
        memcmp(&error.position, &place, sizeof place) != 0)
        fail_msg("wanted %d:%d: %s\nfound %d:%d: %s\nin %.2000s", place.line, place.column, message,
                 error.position.line, error.position.column, error.message, marked);
}

// A fixture: *state is an open module.
static inline int open_module(void **state) {
    *state = malloc(sizeof(Module));
    return *state && module_open(*state, &(Error){0}) ? 0 : -1;
}

static inline int close_module(void **state) {
    module_release(*state);
    free(*state);
    return 0;
}

#define MODULE_TEST(test) cmocka_unit_test_setup_teardown(test, open_module, close_module)
