// MLIR's tokens, lists and names, on top of the scanner.
#include "mlir/text_parser.h"

#include <string.h>

static bool is_letter(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           character == '_';
}

static bool is_in_identifier(char character) {
    return is_letter(character) || is_digit(character) || character == '.' || character == '$';
}

Text peek_identifier(const Parser *parser) {
    const Scanner *scanner = &parser->scanner;
    const char *end = scanner->at;
    if (is_letter(peek(scanner)) || (unsigned char)peek(scanner) >= 0x80)
        while (end < scanner->end && (is_in_identifier(*end) || is_foreign_letter(end, scanner->end)))
            end++;
    return (Text){scanner->at, (size_t)(end - scanner->at)};
}

bool accept_keyword(Parser *parser, const char *keyword) {
    return peek(&parser->scanner) == *keyword && text_is(peek_identifier(parser), keyword) &&
           accept_prefix(&parser->scanner, keyword);
}

bool expect_keyword(Parser *parser, const char *keyword) {
    return accept_keyword(parser, keyword) || fail_expecting(&parser->scanner, keyword);
}

bool parse_identifier(Parser *parser, const char *wanted, Text *identifier) {
    *identifier = peek_identifier(parser);
    if (!identifier->length)
        return fail_expecting(&parser->scanner, wanted);
    scanner_advance(&parser->scanner, identifier->length);
    return true;
}

bool parse_name(Parser *parser, char sigil, Text *name) {
    Scanner *scanner = &parser->scanner;
    const char *end = scanner->at + (peek(scanner) == sigil);
    while (end < scanner->end && (is_in_identifier(*end) || is_foreign_letter(end, scanner->end) ||
                                  (*end == '-' && end + 1 < scanner->end && end[1] != '>')))
        end++;
    *name = (Text){scanner->at, (size_t)(end - scanner->at)};
    if (peek(scanner) != sigil || name->length < 2) {
        char wanted[] = "a name that starts with ' '";
        wanted[sizeof wanted - 3] = sigil;
        return fail_expecting(scanner, wanted);
    }
    scanner_advance(scanner, name->length);
    return true;
}

bool parse_string(Parser *parser, Text *string) {
    Position position = scanner_position(&parser->scanner);
    if (peek(&parser->scanner) != '"')
        return fail_expecting(&parser->scanner, "a string");
    if (!scan_quoted(&parser->scanner, string))
        return false;
    if (!memchr(string->start, '\\', string->length))
        return true;
    char *bytes = arena_try_allocate(parser->scratch, string->length, parser->error);
    if (!bytes)
        return false;
    size_t length = 0;
    // A backslash is never last, and the closing quote stops a look past it.
    for (const char *at = string->start; at < string->start + string->length; at++) {
        char next = *at;
        if (next == '\\') {
            next = *++at;
            if (hex_digit(next) >= 0 && hex_digit(at[1]) >= 0)
                next = (char)(hex_digit(next) << 4 | hex_digit(*++at));
            else if (next == 'n' || next == 't')
                next = next == 'n' ? '\n' : '\t';
            else if (next != '"' && next != '\\')
                return fail_at(parser->error, position, "this string has an unknown escape");
        }
        bytes[length++] = next;
    }
    *string = (Text){bytes, length};
    return true;
}

bool parse_key(Parser *parser, Text *key) {
    return peek(&parser->scanner) == '"' ? parse_string(parser, key)
                                         : parse_identifier(parser, "a name", key);
}

static bool is_among(char character, const char *marks) {
    return character && strchr(marks, character);
}

bool skip_group(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    Position position = scanner_position(scanner);
    char opening = peek(scanner);
    if (!is_among(opening, "<[({"))
        return fail_expecting(scanner, "an opening bracket");
    size_t depth = 0;
    do {
        char next = peek(scanner);
        if (scanner->at == scanner->end)
            return fail_at(parser->error, position, "this '%c' is never closed", opening);
        if (next == '"') {
            if (!scan_quoted(scanner, &(Text){0}))
                return false;
        } else if (next != '-' || !accept_prefix(scanner, "->")) {
            depth += (size_t)is_among(next, "<[({") - (size_t)is_among(next, ">])}");
            scanner_advance(scanner, 1);
        }
    } while (depth);
    return true;
}

bool has_item(Parser *parser, char closing, bool is_first) {
    return !parser->error->failed && !accept_mark(&parser->scanner, closing) &&
           (is_first || expect_separator(&parser->scanner, closing)) && parser_has_room(parser);
}

bool parser_has_room(Parser *parser) {
    return arena_has_room(parser->scratch, parser->error) && arena_has_room(parser->lasting, parser->error);
}

bool parser_descend(Parser *parser, int levels) {
    parser->depth += levels;
    if (parser->depth > parser->deepest)
        parser->deepest = parser->depth;
    return parser->depth <= MAX_MLIR_NESTING ||
           fail_at(parser->error, scanner_position(&parser->scanner), "the nesting is over the limit of %d",
                   MAX_MLIR_NESTING);
}

static bool symbol_matches(const void *entry, const void *key) {
    const Text *left = &((const Symbol *)entry)->name, *right = key;
    return left->length == right->length && memcmp(left->start, right->start, left->length) == 0;
}

Symbol *symbol_of(Parser *parser, Text name) {
    uint64_t hash = hash_bytes(0, name.start, name.length);
    Symbol *symbol = table_find(&parser->symbols, hash, symbol_matches, &name);
    if (!symbol) {
        symbol = NEW(parser->scratch, Symbol);
        symbol->name = name;
        table_insert(parser->scratch, &parser->symbols, hash, symbol);
    }
    return symbol;
}

bool use_alias(Parser *parser, const Symbol *alias, bool is_defined, Position position) {
    if (!is_defined)
        return fail_at(parser->error, position, "the alias %.*s is not defined", TEXT_ARGUMENTS(alias->name));
    bool fits = parser_descend(parser, alias->height);
    parser->depth -= alias->height;
    return fits;
}
