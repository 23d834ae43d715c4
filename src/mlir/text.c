// The structure of MLIR text: aliases, regions, values and the generic form of an op.
//
// A value's name is visible from the end of its op to the end of its region, and may hide one from further
// out. Each name is hashed once for each mention, so the time is linear in the length of the text.
#include "mlir/text_parser.h"

#include "base/integer.h"

// "%name" or "%name:count", before the '=' of an op.
typedef struct {
    Text name;
    int64_t count;
} ResultName;

MlirValue *new_value(Parser *parser, const MlirType *type) {
    MlirValue *value = NEW(parser->scratch, MlirValue);
    value->type = type;
    return value;
}

void add_results(Parser *parser, MlirOp *op, int count, const MlirType *const *types) {
    for (int at = 0; at < count; at++)
        PUSH(parser->scratch, &op->results, new_value(parser, types[at]));
}

static bool define_values(Parser *parser, Text name, Position position, MlirValue **values, int count) {
    Symbol *symbol = symbol_of(parser, name);
    if (symbol->values && symbol->values->depth == parser->depth)
        return fail_at(parser->error, position, "%.*s is defined twice", TEXT_ARGUMENTS(name));
    ValueGroup group = {symbol, symbol->values, parser->newest, values, count, parser->depth};
    symbol->values = parser->newest = COPY_ARRAY(parser->scratch, ValueGroup, &group, 1);
    return true;
}

bool parse_operand(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    Position position = scanner_position(scanner);
    Text name;
    int64_t number = 0;
    if (!parser_has_room(parser) || !parse_name(parser, '%', &name) ||
        (accept_mark(scanner, '#') && !scan_integer(scanner, &number)))
        return false;
    const ValueGroup *group = symbol_of(parser, name)->values;
    if (!group)
        return fail_at(parser->error, position, "%.*s is not defined", TEXT_ARGUMENTS(name));
    if (number < 0 || number >= group->count)
        return fail_at(parser->error, position, "%.*s has no result number %lld", TEXT_ARGUMENTS(name),
                       (long long)number);
    PUSH(parser->scratch, &op->operands, group->values[number]);
    return true;
}

bool parse_operands(Parser *parser, MlirOp *op) {
    for (Scanner ahead = parser->scanner; peek(&ahead) == '%';) {
        parser->scanner = ahead;
        if (!parse_operand(parser, op))
            return false;
        ahead = parser->scanner;
        if (!accept_mark(&ahead, ','))
            break;
    }
    return true;
}

bool parse_argument(Parser *parser, Arguments *arguments, MlirEntries *attributes) {
    Scanner *scanner = &parser->scanner;
    Argument argument = {.position = scanner_position(scanner)};
    if (!parse_name(parser, '%', &argument.name) || !expect_mark(scanner, ':') ||
        !(argument.type = parse_type(parser)))
        return false;
    PUSH(parser->scratch, arguments, argument);
    return (peek(scanner) != '{' || parse_entries(parser, attributes)) &&
           parse_trailing_location(parser, NULL);
}

bool parse_arguments(Parser *parser, Arguments *arguments) {
    if (expect_mark(&parser->scanner, '('))
        FOR_ITEMS (parser, ')')
            parse_argument(parser, arguments, &(MlirEntries){0});
    return !parser->error->failed;
}

// Tuples are not compared item by item, as aliases can make them huge.
bool check_operand_types(Parser *parser, const MlirOp *op, MlirTypes types) {
    if (types.count != op->operands.count)
        return fail_at(parser->error, op->position, "%.*s has %d operands, and types for %d",
                       TEXT_ARGUMENTS(op->name), op->operands.count, types.count);
    for (int at = 0; at < types.count; at++) {
        const MlirType *actual = op->operands.items[at]->type, *stated = types.items[at];
        if (actual->kind != stated->kind || actual->items.count != stated->items.count)
            return fail_at(parser->error, op->position,
                           "operand %d of %.*s does not have the type written for it", at,
                           TEXT_ARGUMENTS(op->name));
        if (!shapes_equal(actual->shape, stated->shape))
            return fail_at(parser->error, op->position, "operand %d of %.*s is %s, but is written as %s", at,
                           TEXT_ARGUMENTS(op->name), shape_text(actual->shape).text,
                           shape_text(stated->shape).text);
    }
    return true;
}

bool parse_signature(Parser *parser, MlirOp *op) {
    Scanner start = parser->scanner;
    const MlirType *type = parse_type(parser);
    if (!type || type->kind != MLIR_TYPE_FUNCTION)
        return fail_expecting(&start, "the types of the operands and results");
    int inputs = type->input_count;
    if (type->items.count > inputs)
        add_results(parser, op, type->items.count - inputs, type->items.items + inputs);
    return check_operand_types(parser, op, (MlirTypes){.items = type->items.items, .count = inputs});
}

bool parse_generic_form(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    if (!expect_mark(scanner, '(') || !parse_operands(parser, op) || !expect_mark(scanner, ')'))
        return false;
    if (accept_mark(scanner, '<') && !(parse_entries(parser, &op->attributes) && expect_mark(scanner, '>')))
        return false;
    if (accept_mark(scanner, '('))
        FOR_ITEMS (parser, ')')
            parse_region(parser, op, (Arguments){0});
    return !parser->error->failed && (peek(scanner) != '{' || parse_entries(parser, &op->attributes)) &&
           expect_mark(scanner, ':') && parse_signature(parser, op);
}

static void flatten_dimension_numbers(Parser *parser, MlirOp *op) {
    enum { MOST_FIELDS = 9 }; // Those of a convolution.
    for (int at = 0, count = op->attributes.count; at < count; at++) {
        MlirEntry entry = op->attributes.items[at];
        if (entry.value->kind == MLIR_DICTIONARY && entry.value->entries.count <= MOST_FIELDS &&
            text_holds(entry.name, "dimension_numbers"))
            FOR_EACH (field, entry.value->entries)
                PUSH(parser->scratch, &op->attributes, *field);
    }
}

static bool parse_name_and_form(Parser *parser, MlirOp *op) {
    op->position = scanner_position(&parser->scanner);
    bool is_generic = peek(&parser->scanner) == '"';
    Text name;
    if (is_generic ? !parse_string(parser, &name) : !parse_identifier(parser, "an op", &name))
        return false;
    op->name = mlir_normal_name(name);
    if (is_generic ? !parse_generic_form(parser, op) : !parse_pretty_form(parser, op, name))
        return false;
    flatten_dimension_numbers(parser, op);
    return parse_trailing_location(parser, op);
}

static bool parse_op(Parser *parser, MlirRegion *region) {
    Scanner *scanner = &parser->scanner;
    Position position = scanner_position(scanner);
    LIST(ResultName) names = {0};
    int64_t named = 0;
    if (peek(scanner) == '%')
        FOR_ITEMS (parser, '=') {
            ResultName result = {.count = 1};
            if (parse_name(parser, '%', &result.name) && accept_mark(scanner, ':') &&
                scan_integer(scanner, &result.count) && (result.count < 1 || result.count > INT32_MAX))
                return fail_at(parser->error, position, "this count of results is out of range");
            PUSH(parser->scratch, &names, result);
            named += parser->error->failed ? 0 : result.count;
        }
    MlirOp *op = NEW(parser->scratch, MlirOp);
    if (parser->error->failed || !parser_has_room(parser) || !parse_name_and_form(parser, op))
        return false;
    if (named && named != op->results.count)
        return fail_at(parser->error, position, "%.*s has %d results, and names for %lld",
                       TEXT_ARGUMENTS(op->name), op->results.count, (long long)named);
    MlirValue **values = op->results.items;
    FOR_EACH (result, names) {
        if (!define_values(parser, result->name, position, values, (int)result->count))
            return false;
        values += result->count;
    }
    PUSH(parser->scratch, &region->ops, op);
    return true;
}

bool parse_region(Parser *parser, MlirOp *op, Arguments arguments) {
    Scanner *scanner = &parser->scanner;
    if (!parser_descend(parser, 1) || !expect_mark(scanner, '{'))
        return false;
    if (peek(scanner) == '^' && !arguments.count &&
        !(parse_name(parser, '^', &(Text){0}) &&
          (peek(scanner) != '(' || parse_arguments(parser, &arguments)) && expect_mark(scanner, ':')))
        return false;
    ValueGroup *outer = parser->newest;
    MlirRegion region = {0};
    FOR_EACH (argument, arguments)
        PUSH(parser->scratch, &region.arguments, new_value(parser, argument->type));
    for (int at = 0; at < arguments.count; at++)
        if (!define_values(parser, arguments.items[at].name, arguments.items[at].position,
                           &region.arguments.items[at], 1))
            return false;
    while (!accept_mark(scanner, '}')) {
        if (peek(scanner) == '^')
            return fail_at(parser->error, scanner_position(scanner),
                           "a region of several blocks is not supported");
        if (!parse_op(parser, &region))
            return false;
    }
    for (; parser->newest != outer; parser->newest = parser->newest->previous)
        parser->newest->symbol->values = parser->newest->hidden;
    parser->depth--;
    PUSH(parser->scratch, &op->regions, region);
    return true;
}

// An alias may be defined again, as in a file that holds several tests.
static bool parse_alias(Parser *parser) {
    char sigil = peek(&parser->scanner);
    Text name;
    if (!parse_name(parser, sigil, &name) || !expect_mark(&parser->scanner, '='))
        return false;
    Symbol *alias = symbol_of(parser, name);
    parser->deepest = 0;
    if (sigil == '!') {
        alias->type = parse_type(parser);
    } else if (accept_keyword(parser, "loc")) {
        static const MlirAttribute location = {.kind = MLIR_OPAQUE};
        alias->attribute = &location;
        return parse_location(parser, &alias->origin);
    } else {
        alias->attribute = parse_attribute(parser);
    }
    alias->height = parser->deepest - 1;
    return !parser->error->failed;
}

MlirOp *mlir_parse_text(Arena *scratch, Module *module, const char *text, size_t length, Error *error) {
    Parser *parser = NEW(scratch, Parser);
    *parser = (Parser){.scanner = scanner_open(text, length, error),
                       .scratch = scratch,
                       .lasting = &module->arena,
                       .error = error};
    for (ElementType type = 0; type < TYPE_COUNT; type++)
        parser->scalars[type] = (MlirType){.kind = MLIR_TYPE_SCALAR, .shape.type = type};
    Scanner *scanner = &parser->scanner;
    MlirOp whole = {.name = {"module", sizeof "module" - 1}, .position = scanner_position(scanner)};
    MlirRegion top = {0};
    while (!error->failed && scanner->at < scanner->end && parser_has_room(parser)) {
        if (peek(scanner) == '#' || peek(scanner) == '!')
            parse_alias(parser);
        else if (accept_prefix(scanner, "{-#"))
            parse_resources(parser);
        else
            parse_op(parser, &top);
    }
    if (error->failed)
        return NULL;
    FOR_EACH (late, parser->late_locations)
        late->op->position.origin = late->alias->origin;
    if (top.ops.count == 1 && text_is(top.ops.items[0]->name, "module"))
        return top.ops.items[0];
    PUSH(scratch, &whole.regions, top);
    return COPY_ARRAY(scratch, MlirOp, &whole, 1);
}
