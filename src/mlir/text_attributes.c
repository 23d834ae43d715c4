// Attributes in MLIR text, but for numbers and tensors. Those of other dialects than StableHLO's are skipped.
#include "mlir/text_parser.h"

#include "base/integer.h"

#include <string.h>

MlirAttribute *new_attribute(Parser *parser, MlirAttribute attribute) {
    return COPY_ARRAY(parser->scratch, MlirAttribute, &attribute, 1);
}

const MlirAttribute *integer_attribute(Parser *parser, int64_t value) {
    return new_attribute(
        parser,
        (MlirAttribute){.kind = MLIR_NUMBER, .type = &parser->scalars[TYPE_S64], .bits = (uint64_t)value});
}

const MlirAttribute *list_attribute(Parser *parser, Integers values) {
    MlirAttribute *list = new_attribute(parser, (MlirAttribute){.kind = MLIR_LIST});
    for (int at = 0; at < values.count; at++)
        add_entry(parser, &list->entries, "", integer_attribute(parser, values.values[at]));
    return list;
}

void add_entry(Parser *parser, MlirEntries *entries, const char *name, const MlirAttribute *value) {
    PUSH(parser->scratch, entries, (MlirEntry){{name, strlen(name)}, value});
}

static const MlirAttribute *string_attribute(Parser *parser, Text text) {
    return new_attribute(parser, (MlirAttribute){.kind = MLIR_STRING, .text = text});
}

static const MlirAttribute *skip_attribute(Parser *parser) {
    while (peek(&parser->scanner) == '<')
        if (!skip_group(parser))
            return NULL;
    if (accept_mark(&parser->scanner, ':') && !parse_type(parser))
        return NULL;
    return new_attribute(parser, (MlirAttribute){.kind = MLIR_OPAQUE});
}

// Reads "key = value, ..." up to and with `closing`.
static bool parse_fields(Parser *parser, char closing, MlirEntries *entries) {
    FOR_ITEMS (parser, closing) {
        if (accept_mark(&parser->scanner, closing)) // StableHLO's records allow a last comma.
            break;
        MlirEntry entry;
        if (!parse_key(parser, &entry.name))
            return false;
        entry.value = accept_mark(&parser->scanner, '=')
                          ? parse_attribute(parser)
                          : new_attribute(parser, (MlirAttribute){.kind = MLIR_UNIT});
        PUSH(parser->scratch, entries, entry);
    }
    return !parser->error->failed;
}

bool parse_entries(Parser *parser, MlirEntries *entries) {
    return expect_mark(&parser->scanner, '{') && parse_fields(parser, '}', entries);
}

// One of the three lists in [b, 0, f]x[0, i, o]->[b, 0, f]. The names are those of each letter's dimension,
// then that of the numbered ones.
static bool parse_convolution_layout(Parser *parser, MlirEntries *entries, const char *letters,
                                     const char *const *names) {
    enum { LETTERS = 2 };
    Scanner *scanner = &parser->scanner;
    Position position = scanner_position(scanner);
    int64_t places[MAX_RANK];
    uint64_t seen = 0;
    int rank = 0;
    if (!expect_mark(scanner, '['))
        return false;
    FOR_ITEMS (parser, ']') {
        int64_t role = accept_mark(scanner, letters[0]) ? -2 : accept_mark(scanner, letters[1]) ? -1 : 0;
        if (!role && !(is_digit(peek(scanner)) && scan_integer(scanner, &role) && role < MAX_RANK - LETTERS))
            break;
        if (seen >> (role + LETTERS) & 1)
            break;
        seen |= (uint64_t)1 << (role + LETTERS);
        places[role + LETTERS] = rank++;
        if (peek(scanner) == ']' && rank >= LETTERS && seen == low_ones(rank)) {
            for (int at = 0; at < LETTERS; at++)
                add_entry(parser, entries, names[at], integer_attribute(parser, places[at]));
            add_entry(parser, entries, names[LETTERS],
                      list_attribute(parser, (Integers){rank - LETTERS, places + LETTERS}));
            return expect_mark(scanner, ']');
        }
    }
    return fail_at(parser->error, position,
                   "this layout must hold %c, %c and the numbers from 0 up, once each", letters[0],
                   letters[1]);
}

bool parse_convolution_layouts(Parser *parser, MlirEntries *entries) {
    static const char *const names[][3] = {
        {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
        {"kernel_input_feature_dimension", "kernel_output_feature_dimension", "kernel_spatial_dimensions"},
        {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};
    Scanner *scanner = &parser->scanner;
    return parse_convolution_layout(parser, entries, "bf", names[0]) && expect_mark(scanner, 'x') &&
           parse_convolution_layout(parser, entries, "io", names[1]) &&
           (accept_prefix(scanner, "->") || fail_expecting(scanner, "'->'")) &&
           parse_convolution_layout(parser, entries, "bf", names[2]);
}

// What follows the name in #stablehlo<precision HIGH>, #stablehlo.precision<HIGH> or #stablehlo.dot<...>.
static const MlirAttribute *parse_dialect_attribute(Parser *parser, Text name) {
    static const char *const dialects[] = {"#stablehlo", "#chlo", "#mhlo"};
    static const char *const records[] = {".dot",
                                          ".gather",
                                          ".scatter",
                                          ".conv",
                                          ".ragged_dot",
                                          ".dot_algorithm",
                                          ".result_accuracy",
                                          ".channel_handle",
                                          ".output_operand_alias"};
    Scanner *scanner = &parser->scanner, start = *scanner;
    const char *dot = memchr(name.start, '.', name.length);
    Text dialect = {name.start, dot ? (size_t)(dot - name.start) : name.length};
    Text kind = {name.start + dialect.length, name.length - dialect.length};
    if (text_find(dialect, dialects, COUNT_OF(dialects)) < 0 || !accept_mark(scanner, '<'))
        return skip_attribute(parser);
    if (text_find(kind, records, COUNT_OF(records)) >= 0) {
        MlirAttribute *record = new_attribute(parser, (MlirAttribute){.kind = MLIR_DICTIONARY});
        bool is_read = text_is(kind, ".conv") && !accept_keyword(parser, "raw")
                           ? parse_convolution_layouts(parser, &record->entries) && expect_mark(scanner, '>')
                           : parse_fields(parser, '>', &record->entries);
        return is_read ? record : NULL;
    }
    if (!dot)
        scanner_advance(scanner, peek_identifier(parser).length);
    Text enumerator = peek_identifier(parser);
    scanner_advance(scanner, enumerator.length);
    if (enumerator.length && accept_mark(scanner, '>'))
        return string_attribute(parser, enumerator);
    *scanner = start;
    return skip_attribute(parser);
}

static const MlirAttribute *parse_alias_or_dialect_attribute(Parser *parser) {
    Position position = scanner_position(&parser->scanner);
    Text name;
    if (!parse_name(parser, '#', &name))
        return NULL;
    if (text_is(name, "#complex.number"))
        return parse_complex_number(parser);
    if (text_holds(name, ".") || peek(&parser->scanner) == '<')
        return parse_dialect_attribute(parser, name);
    const Symbol *alias = symbol_of(parser, name);
    return use_alias(parser, alias, alias->attribute, position) ? alias->attribute : NULL;
}

// Of @outer::@inner, the last part is kept.
static const MlirAttribute *parse_symbol_reference(Parser *parser) {
    Text name;
    do {
        if (!expect_mark(&parser->scanner, '@') || !parse_key(parser, &name))
            return NULL;
    } while (accept_prefix(&parser->scanner, "::"));
    return string_attribute(parser, name);
}

static const MlirAttribute *parse_worded_attribute(Parser *parser, bool is_bare) {
    static const char *const skipped[] = {"affine_map", "affine_set", "strided", "sparse", "distinct", "loc"};
    Scanner *scanner = &parser->scanner;
    Text word = peek_identifier(parser);
    if (accept_keyword(parser, "dense"))
        return parse_dense(parser);
    if (accept_keyword(parser, "dense_resource"))
        return parse_dense_resource(parser);
    if (accept_keyword(parser, "array"))
        return parse_array(parser);
    if (accept_keyword(parser, "unit"))
        return new_attribute(parser, (MlirAttribute){.kind = MLIR_UNIT});
    if (text_is(word, "true") || text_is(word, "false"))
        return parse_number(parser, false);
    if (text_find(word, skipped, COUNT_OF(skipped)) >= 0) {
        scanner_advance(scanner, word.length);
        return skip_group(parser) ? skip_attribute(parser) : NULL;
    }
    if (is_bare)
        return parse_identifier(parser, "a value", &word) ? string_attribute(parser, word) : NULL;
    if (!word.length && peek(scanner) != '(' && peek(scanner) != '!') {
        fail_expecting(scanner, "an attribute");
        return NULL;
    }
    const MlirType *type = parse_type(parser);
    return type ? new_attribute(parser, (MlirAttribute){.kind = MLIR_TYPE, .type = type}) : NULL;
}

static const MlirAttribute *parse_any_attribute(Parser *parser, bool is_bare) {
    Scanner *scanner = &parser->scanner;
    char next = peek(scanner);
    if (is_digit(next) || next == '-')
        return parse_number(parser, !is_bare);
    if (next == '#')
        return parse_alias_or_dialect_attribute(parser);
    if (next == '@')
        return parse_symbol_reference(parser);
    MlirAttribute attribute = {.kind = MLIR_DICTIONARY};
    if (next == '"') {
        attribute.kind = MLIR_STRING;
        if (parse_string(parser, &attribute.text) && !is_bare && accept_mark(scanner, ':'))
            parse_type(parser);
    } else if (accept_mark(scanner, '[')) {
        attribute.kind = MLIR_LIST;
        FOR_ITEMS (parser, ']')
            add_entry(parser, &attribute.entries, "",
                      is_bare ? parse_bare_attribute(parser) : parse_attribute(parser));
    } else if (accept_mark(scanner, '{') || (is_bare && accept_mark(scanner, '<'))) {
        parse_fields(parser, next == '{' ? '}' : '>', &attribute.entries);
    } else {
        return parse_worded_attribute(parser, is_bare);
    }
    return parser->error->failed ? NULL : new_attribute(parser, attribute);
}

static const MlirAttribute *parse_nested_attribute(Parser *parser, bool is_bare) {
    const MlirAttribute *attribute = parser_descend(parser, 1) ? parse_any_attribute(parser, is_bare) : NULL;
    parser->depth--;
    return attribute;
}

const MlirAttribute *parse_attribute(Parser *parser) {
    return parse_nested_attribute(parser, false);
}

const MlirAttribute *parse_bare_attribute(Parser *parser) {
    return parse_nested_attribute(parser, true);
}
