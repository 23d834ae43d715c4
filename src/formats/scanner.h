// A cursor over text, for parsers that know what they expect next and so need no token stream.
//
// Between calls the cursor rests on the start of a token: every function that takes something also skips
// the spaces and C-style comments after it. An `accept` takes its token if it is next; an `expect` or a
// `scan` otherwise fails with the place. A copy of a Scanner is a bookmark.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *start;
    size_t length;
} Text;

// For "%.*s". Long texts are cut, to leave room for the rest of a message.
#define TEXT_ARGUMENTS(text) (int)((text).length < 100 ? (text).length : 100), (text).start

bool text_is(Text text, const char *string);
bool text_holds(Text text, const char *string);
int text_find(Text text, const char *const *strings, int count); // The position of its equal, or -1.

typedef struct {
    const char *at, *end, *line_start;
    int line;
    Error *error;
} Scanner;

Scanner scanner_open(const char *text, size_t length, Error *error); // Skips a byte-order mark.
Position scanner_position(const Scanner *scanner);
void scanner_advance(Scanner *scanner, size_t length);
bool fail_expecting(const Scanner *scanner, const char *wanted); // "expected WANTED, found ..."

static inline char peek(const Scanner *scanner) {
    return scanner->at < scanner->end ? *scanner->at : '\0';
}
static inline bool is_digit(char character) {
    return character >= '0' && character <= '9';
}
// Names may hold any character beyond ASCII but the no-break space, which must be pointed out as it cannot be
// seen.
static inline bool is_foreign_letter(const char *at, const char *end) {
    return (unsigned char)*at >= 0x80 && (unsigned char)*at < 0xf8 &&
           !(end - at > 1 && at[0] == '\xc2' && at[1] == '\xa0');
}
int hex_digit(char character); // Its value, or -1.

bool accept_mark(Scanner *scanner, char mark);
bool expect_mark(Scanner *scanner, char mark);
bool accept_prefix(Scanner *scanner, const char *prefix); // Whatever follows it.
bool expect_separator(Scanner *scanner, char closing);    // The comma in a list that `closing` would end.

// A word is a run of letters of any script, digits, '_', '.' and '-'. It is empty if none is next.
Text peek_word(const Scanner *scanner);
bool accept_word(Scanner *scanner, const char *word);
bool scan_word(Scanner *scanner, const char *wanted, Text *word);

bool scan_magnitude(Scanner *scanner, bool *is_negative, uint64_t *magnitude);
bool scan_integer(Scanner *scanner, int64_t *value);
bool scan_hexadecimal(Scanner *scanner, uint64_t *value);           // With its "0x".
bool scan_decimal(Scanner *scanner, double *value, Text *spelling); // One beyond the range is infinite.
// What stands between a pair of the quotes that is next, escapes left as they are.
bool scan_quoted(Scanner *scanner, Text *content);
// A word, a string, or everything up to the brace that closes the next one.
bool scan_opaque(Scanner *scanner, Text *text);
