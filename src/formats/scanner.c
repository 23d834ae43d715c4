// Nothing here reads past `end` or depends on the locale.
#include "formats/scanner.h"

#include "base/integer.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

bool text_is(Text text, const char *string) {
    return text.length ? *text.start == *string && strlen(string) == text.length &&
                             memcmp(text.start, string, text.length) == 0
                       : !*string;
}

bool text_holds(Text text, const char *string) {
    return text.length && memmem(text.start, text.length, string, strlen(string));
}

int text_find(Text text, const char *const *strings, int count) {
    for (int at = 0; at < count; at++)
        if (text_is(text, strings[at]))
            return at;
    return -1;
}

static bool starts_with(const Scanner *scanner, const char *prefix) {
    size_t length = strlen(prefix);
    return (size_t)(scanner->end - scanner->at) >= length && memcmp(scanner->at, prefix, length) == 0;
}

// Moves one byte, counting a line that ends in LF, CRLF or CR.
static void step(Scanner *scanner) {
    char passed = *scanner->at++;
    if (passed == '\n' || (passed == '\r' && peek(scanner) != '\n')) {
        scanner->line += scanner->line < INT_MAX;
        scanner->line_start = scanner->at;
    }
}

static bool skip_comment(Scanner *scanner) {
    if (starts_with(scanner, "//")) {
        while (scanner->at < scanner->end && *scanner->at != '\n' && *scanner->at != '\r')
            scanner->at++;
        return true;
    }
    if (!starts_with(scanner, "/*"))
        return false;
    Position start = scanner_position(scanner);
    for (scanner->at += 2; !starts_with(scanner, "*/"); step(scanner))
        if (scanner->at == scanner->end)
            return fail_at(scanner->error, start, "this comment never ends");
    scanner->at += 2;
    return true;
}

void scanner_advance(Scanner *scanner, size_t length) {
    scanner->at += length;
    for (;;) {
        char next = peek(scanner);
        if (next == ' ' || next == '\n' || next == '\t' || next == '\r')
            step(scanner);
        else if (next != '/' || !skip_comment(scanner))
            return;
    }
}

Scanner scanner_open(const char *text, size_t length, Error *error) {
    text = length ? text : "";
    Scanner scanner = {.at = text, .end = text + length, .line = 1, .error = error};
    if (starts_with(&scanner, "\xEF\xBB\xBF"))
        scanner.at += 3;
    scanner.line_start = scanner.at;
    scanner_advance(&scanner, 0);
    return scanner;
}

Position scanner_position(const Scanner *scanner) {
    return (Position){.line = scanner->line,
                      .column = (int)smaller(scanner->at - scanner->line_start + 1, INT_MAX)};
}

bool fail_expecting(const Scanner *scanner, const char *wanted) {
    Position position = scanner_position(scanner);
    if (scanner->at == scanner->end)
        return fail_at(scanner->error, position, "expected %s, found the end of the text", wanted);
    unsigned char next = (unsigned char)*scanner->at;
    if (next < ' ' || next > '~')
        return fail_at(scanner->error, position, "expected %s, found the byte 0x%02x", wanted, next);
    Text found = peek_word(scanner);
    found.length += !found.length;
    return fail_at(scanner->error, position, "expected %s, found '%.*s'", wanted, TEXT_ARGUMENTS(found));
}

bool accept_mark(Scanner *scanner, char mark) {
    if (peek(scanner) != mark)
        return false;
    scanner_advance(scanner, 1);
    return true;
}

bool expect_mark(Scanner *scanner, char mark) {
    return accept_mark(scanner, mark) || fail_expecting(scanner, (char[]){'\'', mark, '\'', '\0'});
}

bool expect_separator(Scanner *scanner, char closing) {
    char wanted[] = "',' or ' '";
    wanted[sizeof wanted - 3] = closing;
    return accept_mark(scanner, ',') || fail_expecting(scanner, wanted);
}

bool accept_prefix(Scanner *scanner, const char *prefix) {
    if (!starts_with(scanner, prefix))
        return false;
    scanner_advance(scanner, strlen(prefix));
    return true;
}

static bool is_in_word(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           is_digit(character) || character == '_' || character == '.' || character == '-';
}

Text peek_word(const Scanner *scanner) {
    const char *end = scanner->at;
    while (end < scanner->end && (is_in_word(*end) || is_foreign_letter(end, scanner->end)))
        end++;
    return (Text){scanner->at, (size_t)(end - scanner->at)};
}

bool accept_word(Scanner *scanner, const char *word) {
    return peek(scanner) == *word && text_is(peek_word(scanner), word) && accept_prefix(scanner, word);
}

bool scan_word(Scanner *scanner, const char *wanted, Text *word) {
    *word = peek_word(scanner);
    if (!word->length)
        return fail_expecting(scanner, wanted);
    scanner_advance(scanner, word->length);
    return true;
}

bool scan_magnitude(Scanner *scanner, bool *is_negative, uint64_t *magnitude) {
    *is_negative = peek(scanner) == '-';
    *magnitude = 0;
    const char *digits = scanner->at + *is_negative, *end = digits;
    for (; end < scanner->end && is_digit(*end); end++)
        if (__builtin_mul_overflow(*magnitude, 10, magnitude) ||
            __builtin_add_overflow(*magnitude, *end - '0', magnitude))
            return fail_expecting(scanner, "an integer that fits in 64 bits");
    if (end == digits || (end < scanner->end && (*end == '.' || *end == 'e')))
        return fail_expecting(scanner, "an integer");
    scanner_advance(scanner, (size_t)(end - scanner->at));
    return true;
}

bool scan_integer(Scanner *scanner, int64_t *value) {
    Scanner start = *scanner;
    bool is_negative;
    uint64_t magnitude;
    if (!scan_magnitude(scanner, &is_negative, &magnitude))
        return false;
    if (magnitude > INT64_MAX)
        return fail_expecting(&start, "an integer that fits in 63 bits");
    *value = is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

bool scan_decimal(Scanner *scanner, double *value, Text *spelling) {
    enum { LONGEST_NUMBER = 1100 }; // The exact decimal form of any double fits.
    char digits[LONGEST_NUMBER + 1], *end = NULL;
    size_t length = 0;
    for (const char *at = scanner->at; at < scanner->end && *at && strchr("0123456789.-+eE", *at); at++) {
        if (length == LONGEST_NUMBER)
            return fail_at(scanner->error, scanner_position(scanner), "a number has over %d characters",
                           LONGEST_NUMBER);
        digits[length++] = *at;
    }
    digits[length] = '\0';
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); // This one is built in, and costs nothing.
    if (!plain)
        return fail(scanner->error, "out of memory");
    *value = strtod_l(digits, &end, plain);
    freelocale(plain);
    if (!length || *end)
        return fail_expecting(scanner, "a number");
    *spelling = (Text){scanner->at, length};
    scanner_advance(scanner, length);
    return true;
}

int hex_digit(char character) {
    char lower = (char)(character | 0x20);
    return is_digit(character) ? character - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool scan_hexadecimal(Scanner *scanner, uint64_t *value) {
    size_t length = 2;
    *value = 0;
    for (; length < (size_t)(scanner->end - scanner->at) && hex_digit(scanner->at[length]) >= 0; length++) {
        if (*value >> 60)
            return fail_expecting(scanner, "an integer that fits in 64 bits");
        *value = *value << 4 | (uint64_t)hex_digit(scanner->at[length]);
    }
    if (!starts_with(scanner, "0x") || length == 2)
        return fail_expecting(scanner, "a hexadecimal number such as 0x1");
    scanner_advance(scanner, length);
    return true;
}

bool scan_quoted(Scanner *scanner, Text *content) {
    char quote = peek(scanner);
    if (quote != '"' && quote != '\'')
        return fail_expecting(scanner, "a string");
    Position position = scanner_position(scanner);
    const char *start = ++scanner->at;
    for (bool is_escaped = false; scanner->at < scanner->end; step(scanner)) {
        if (*scanner->at == quote && !is_escaped) {
            *content = (Text){start, (size_t)(scanner->at - start)};
            scanner_advance(scanner, 1);
            return true;
        }
        is_escaped = !is_escaped && *scanner->at == '\\';
    }
    return fail_at(scanner->error, position, "this string never ends");
}

bool scan_opaque(Scanner *scanner, Text *text) {
    if (peek(scanner) == '"')
        return scan_quoted(scanner, text);
    if (peek(scanner) != '{')
        return scan_word(scanner, "a value", text);
    Scanner start = *scanner;
    size_t depth = 0;
    do {
        if (scanner->at == scanner->end)
            return fail_at(scanner->error, scanner_position(&start), "this '{' is never closed");
        char next = *scanner->at;
        depth += (size_t)(next == '{') - (size_t)(next == '}');
        if (next != '"')
            scanner_advance(scanner, 1);
        else if (!scan_quoted(scanner, text))
            return false;
    } while (depth);
    *text = (Text){start.at, (size_t)(scanner->at - start.at)};
    return true;
}
