// Locations in MLIR text. Of each, only the first place in a file is kept, with the name around it.
//
// A location changes no result, so an alias that is never defined, as in a function cut from its file,
// counts as an unknown place.
#include "mlir/text_parser.h"

#include "base/integer.h"

#include <limits.h>
#include <string.h>

static const char *keep_string(Parser *parser, Text text) {
    char *copy = arena_try_allocate(parser->lasting, text.length + 1, parser->error);
    return copy ? memcpy(copy, text.start, text.length) : NULL;
}

// "file":line, then perhaps :column, then perhaps "to line:column" or "to :column".
static const Origin *parse_place(Parser *parser, Text file) {
    Scanner *scanner = &parser->scanner;
    int64_t line = 0, column = 0, end;
    if (scan_integer(scanner, &line) && accept_mark(scanner, ':') && scan_integer(scanner, &column) &&
        accept_keyword(parser, "to") && (peek(scanner) == ':' || scan_integer(scanner, &end)) &&
        expect_mark(scanner, ':'))
        scan_integer(scanner, &end);
    Origin origin = {.file = keep_string(parser, file),
                     .line = (int)smaller(line, INT_MAX),
                     .column = (int)smaller(column, INT_MAX)};
    return COPY_ARRAY(parser->lasting, Origin, &origin, 1);
}

static const Origin *with_function(Parser *parser, const Origin *origin, Text name) {
    if (!origin || origin->function)
        return origin;
    Origin *named = COPY_ARRAY(parser->lasting, Origin, origin, 1);
    named->function = keep_string(parser, name);
    return named;
}

// Sets `*first` unless it is set already.
static bool parse_inner_location(Parser *parser, const Origin **first) {
    Scanner *scanner = &parser->scanner;
    const Origin *origin = NULL;
    Text text;
    if (!parser_descend(parser, 1))
        return false;
    if (peek(scanner) == '#') {
        if (parse_name(parser, '#', &text) && (peek(scanner) != '<' || skip_group(parser)))
            origin = symbol_of(parser, text)->origin;
    } else if (accept_keyword(parser, "callsite")) {
        if (expect_mark(scanner, '(') && parse_inner_location(parser, &origin) &&
            expect_keyword(parser, "at") && parse_inner_location(parser, &origin))
            expect_mark(scanner, ')');
    } else if (accept_keyword(parser, "fused")) {
        if ((peek(scanner) != '<' || skip_group(parser)) && expect_mark(scanner, '['))
            FOR_ITEMS (parser, ']')
                parse_inner_location(parser, &origin);
    } else if (peek(scanner) != '"') {
        if (!accept_keyword(parser, "unknown"))
            fail_expecting(scanner, "a location");
    } else if (parse_string(parser, &text)) {
        if (accept_mark(scanner, ':'))
            origin = parse_place(parser, text);
        else if (peek(scanner) == '(' && parse_location(parser, &origin))
            origin = with_function(parser, origin, text);
    }
    parser->depth--;
    *first = *first ? *first : origin;
    return !parser->error->failed;
}

bool parse_location(Parser *parser, const Origin **origin) {
    *origin = NULL;
    return expect_mark(&parser->scanner, '(') && parse_inner_location(parser, origin) &&
           expect_mark(&parser->scanner, ')');
}

bool parse_trailing_location(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    if (!accept_keyword(parser, "loc"))
        return true;
    if (!op)
        return skip_group(parser);
    // An alias that is the whole location may be defined further on.
    Scanner start = *scanner;
    Text name;
    if (accept_mark(scanner, '(') && peek(scanner) == '#' && parse_name(parser, '#', &name) &&
        accept_mark(scanner, ')')) {
        PUSH(parser->scratch, &parser->late_locations, (LateLocation){op, symbol_of(parser, name)});
        return true;
    }
    *scanner = start;
    return parse_location(parser, &op->position.origin);
}
