// Types in MLIR text. One that fusee cannot hold is read all the same, and marked with the reason.
#include "mlir/text_parser.h"

#include "base/integer.h"
#include "ir/verify.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static MlirType *new_type(Parser *parser, MlirType type) {
    return COPY_ARRAY(parser->scratch, MlirType, &type, 1);
}

static const MlirType *unsupported(Parser *parser, const char *flaw) {
    return new_type(parser, (MlirType){.flaw = flaw});
}

// Skips the type's parameters too.
static const MlirType *unknown_type(Parser *parser, Text name) {
    char flaw[120];
    int length = snprintf(flaw, sizeof flaw, "the type %.*s", TEXT_ARGUMENTS(name));
    if (peek(&parser->scanner) == '<' && !skip_group(parser))
        return NULL;
    return unsupported(parser, text_holds(name, "!quant.")
                                   ? "a quantized type"
                                   : arena_copy(parser->scratch, flaw, (size_t)length + 1));
}

const MlirType *tensor_type(Parser *parser, Shape shape) {
    shape.sizes = integers_copy(parser->scratch, shape_sizes(shape)).values;
    return new_type(parser, (MlirType){.kind = MLIR_TYPE_TENSOR, .shape = shape});
}

const MlirType *function_type(Parser *parser, MlirTypes inputs, MlirTypes results) {
    MlirType *type = new_type(parser, (MlirType){.kind = MLIR_TYPE_FUNCTION, .input_count = inputs.count});
    FOR_EACH (input, inputs)
        PUSH(parser->scratch, &type->items, *input);
    FOR_EACH (result, results)
        PUSH(parser->scratch, &type->items, *result);
    return type;
}

// Floats are spelled as in HLO but for their case. TYPE_COUNT if the name is no element type of ours.
static ElementType element_type_named(Text name) {
    if (text_is(name, "i1") || text_is(name, "index"))
        return name.length == 2 ? TYPE_PRED : TYPE_S64;
    size_t prefix = *name.start == 'i' ? 1 : name.length > 2 && name.start[1] == 'i' ? 2 : 0;
    TypeKind kind = !prefix ? KIND_FLOAT : *name.start == 'u' ? KIND_UNSIGNED : KIND_SIGNED;
    for (ElementType type = TYPE_COUNT; type-- > 0;) {
        const char *spelling = type_info[type].name + (prefix > 0);
        if (type_info[type].kind == kind && strlen(spelling) == name.length - prefix &&
            strncasecmp(spelling, name.start + prefix, name.length - prefix) == 0)
            return type;
    }
    return TYPE_COUNT;
}

// Whether the name has the form of an integer's or a float's: i3, ui128, f80, f6E2M3FN.
static bool is_number_type(Text name) {
    static const char *const prefixes[] = {"i", "si", "ui", "f", "bf", "tf"};
    size_t letters = 0;
    while (letters < name.length && !is_digit(name.start[letters]))
        letters++;
    return text_is(name, "index") || (letters < name.length && text_find((Text){name.start, letters},
                                                                         prefixes, COUNT_OF(prefixes)) >= 0);
}

static const MlirType *parse_complex(Parser *parser) {
    const MlirType *part = expect_mark(&parser->scanner, '<') ? parse_type(parser) : NULL;
    if (!part || !expect_mark(&parser->scanner, '>'))
        return NULL;
    if (part == &parser->scalars[TYPE_F32] || part == &parser->scalars[TYPE_F64])
        return &parser->scalars[part->shape.type == TYPE_F32 ? TYPE_C64 : TYPE_C128];
    return unsupported(parser, "a complex type with parts other than f32 or f64");
}

static const MlirType *parse_tensor(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    Position position = scanner_position(scanner);
    IntegerBuffer sizes;
    sizes.count = 0;
    const char *flaw = NULL;
    if (!expect_mark(scanner, '<'))
        return NULL;
    while (is_digit(peek(scanner)) || peek(scanner) == '?' || peek(scanner) == '*') {
        int64_t size = 0;
        if (accept_mark(scanner, '?') || accept_mark(scanner, '*'))
            flaw = "a dynamic shape";
        else if (!scan_integer(scanner, &size))
            return NULL;
        if (sizes.count == MAX_RANK)
            fail_at(parser->error, position, "this tensor's rank is over the limit of %d", MAX_RANK);
        if (parser->error->failed || !expect_mark(scanner, 'x'))
            return NULL;
        append(&sizes, size);
    }
    const MlirType *element = parse_type(parser);
    if (!element)
        return NULL;
    if (!flaw && element->kind != MLIR_TYPE_SCALAR)
        flaw = element->flaw ? element->flaw : "a tensor whose elements are not numbers";
    if (accept_mark(scanner, ',')) {
        flaw = flaw ? flaw : "a tensor with an encoding";
        if (!parse_attribute(parser))
            return NULL;
    }
    if (!expect_mark(scanner, '>'))
        return NULL;
    if (flaw)
        return unsupported(parser, flaw);
    Shape shape = shape_of(element->shape.type, integers_of(&sizes));
    return verify_shape(shape, position, parser->error) ? tensor_type(parser, shape) : NULL;
}

static bool parse_types_within(Parser *parser, char opening, char closing, MlirTypes *types) {
    return expect_mark(&parser->scanner, opening) &&
           (accept_mark(&parser->scanner, closing) ||
            (parse_type_list(parser, types) && expect_mark(&parser->scanner, closing)));
}

static const MlirType *parse_tuple(Parser *parser) {
    MlirTypes items = {0};
    if (!parse_types_within(parser, '<', '>', &items))
        return NULL;
    return new_type(parser,
                    (MlirType){.kind = MLIR_TYPE_TUPLE, .items = {items.items, items.count, items.capacity}});
}

static const MlirType *parse_function(Parser *parser) {
    MlirTypes inputs = {0}, results = {0};
    bool is_read = parse_types_within(parser, '(', ')', &inputs) &&
                   (accept_prefix(&parser->scanner, "->") || fail_expecting(&parser->scanner, "'->'")) &&
                   parse_result_types(parser, &results);
    return is_read ? function_type(parser, inputs, results) : NULL;
}

static const MlirType *parse_alias_or_dialect_type(Parser *parser) {
    Position position = scanner_position(&parser->scanner);
    Text name;
    if (!parse_name(parser, '!', &name))
        return NULL;
    if (text_is(name, "!stablehlo.token") || text_is(name, "!mhlo.token"))
        return new_type(parser, (MlirType){.kind = MLIR_TYPE_TOKEN});
    if (text_is(name, "!stablehlo.future")) {
        const MlirType *value = expect_mark(&parser->scanner, '<') ? parse_type(parser) : NULL;
        return value && expect_mark(&parser->scanner, '>') ? value : NULL;
    }
    if (text_holds(name, ".") || peek(&parser->scanner) == '<')
        return unknown_type(parser, name);
    const Symbol *alias = symbol_of(parser, name);
    return use_alias(parser, alias, alias->type, position) ? alias->type : NULL;
}

static const MlirType *parse_any_type(Parser *parser) {
    static const char *const others[] = {"memref", "vector", "none"};
    if (accept_keyword(parser, "tensor"))
        return parse_tensor(parser);
    if (accept_keyword(parser, "complex"))
        return parse_complex(parser);
    if (accept_keyword(parser, "tuple"))
        return parse_tuple(parser);
    if (peek(&parser->scanner) == '(')
        return parse_function(parser);
    if (peek(&parser->scanner) == '!')
        return parse_alias_or_dialect_type(parser);
    Text name = peek_identifier(parser);
    bool is_number = is_number_type(name);
    if (!is_number && text_find(name, others, COUNT_OF(others)) < 0) {
        fail_expecting(&parser->scanner, "a type");
        return NULL;
    }
    scanner_advance(&parser->scanner, name.length);
    ElementType type = is_number ? element_type_named(name) : TYPE_COUNT;
    return type < TYPE_COUNT ? &parser->scalars[type] : unknown_type(parser, name);
}

const MlirType *parse_type(Parser *parser) {
    const MlirType *type = parser_descend(parser, 1) ? parse_any_type(parser) : NULL;
    parser->depth--;
    return type;
}

static bool push_type(Parser *parser, MlirTypes *types) {
    const MlirType *type = parser_has_room(parser) ? parse_type(parser) : NULL;
    if (type)
        PUSH(parser->scratch, types, type);
    return type;
}

bool parse_type_list(Parser *parser, MlirTypes *types) {
    do {
        if (!push_type(parser, types))
            return false;
    } while (accept_mark(&parser->scanner, ','));
    return true;
}

bool parse_result_types(Parser *parser, MlirTypes *types) {
    return peek(&parser->scanner) == '(' ? parse_types_within(parser, '(', ')', types)
                                         : push_type(parser, types);
}
