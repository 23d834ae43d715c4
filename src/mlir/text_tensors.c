// Numbers and tensors in MLIR text.
//
// A type follows the values that it describes, so the values are skipped first and read on a second pass.
// As in MLIR, a float is read as a double and then rounded to its type, and a hexadecimal number gives its
// bits. An integer may have either sign's range, since "i8" has no sign.
#include "mlir/text_parser.h"

#include "base/integer.h"

#include <string.h>

static bool is_hexadecimal(const Scanner *scanner) {
    return scanner->end - scanner->at >= 2 && scanner->at[0] == '0' && scanner->at[1] == 'x';
}

static bool parse_real(Parser *parser, ElementType type, uint64_t *bits) {
    Scanner *scanner = &parser->scanner, start = *scanner;
    if (type_is_float(type) && !is_hexadecimal(scanner)) {
        double value = 0;
        bool is_read = scan_decimal(scanner, &value, &(Text){0});
        *bits = bits_from_double(type, value);
        return is_read;
    }
    *bits = type == TYPE_PRED && accept_keyword(parser, "true");
    if (*bits || (type == TYPE_PRED && accept_keyword(parser, "false")))
        return true;
    bool is_negative = accept_mark(scanner, '-'), is_negative_again = false;
    uint64_t size;
    if (is_hexadecimal(scanner) ? !scan_hexadecimal(scanner, &size)
                                : !scan_magnitude(scanner, &is_negative_again, &size))
        return false;
    uint64_t mask = low_ones(type == TYPE_PRED ? 1 : type_info[type].bits);
    uint64_t largest = !is_negative ? mask : type_info[type].kind == KIND_UNSIGNED ? 0 : mask / 2 + 1;
    *bits = (is_negative ? -size : size) & mask;
    return (size <= largest && !is_negative_again) ||
           fail_at(parser->error, scanner_position(&start), "%.*s is out of range for %s",
                   TEXT_ARGUMENTS(peek_word(&start)), type_info[type].name);
}

static bool parse_element(Parser *parser, ElementType type, void *data, int64_t index) {
    Scanner *scanner = &parser->scanner;
    if (type_is_complex(type))
        return expect_mark(scanner, '(') && parse_element(parser, type_real_part(type), data, 2 * index) &&
               expect_mark(scanner, ',') &&
               parse_element(parser, type_real_part(type), data, 2 * index + 1) && expect_mark(scanner, ')');
    uint64_t bits;
    if (!parse_real(parser, type, &bits))
        return false;
    store_bits(type, data, index, bits);
    return true;
}

const MlirAttribute *parse_number(Parser *parser, bool may_have_type) {
    Scanner *scanner = &parser->scanner, start = *scanner;
    Text word = peek_word(scanner);
    ElementType type = peek_identifier(parser).length ? TYPE_PRED
                       : text_holds(word, ".")        ? TYPE_F64
                                                      : TYPE_S64;
    if (type == TYPE_F64)
        scan_decimal(scanner, &(double){0}, &word);
    else
        scanner_advance(scanner, word.length);
    MlirAttribute number = {.kind = MLIR_NUMBER, .type = &parser->scalars[type]};
    if (may_have_type && accept_mark(scanner, ':'))
        number.type = parse_type(parser);
    if (parser->error->failed)
        return NULL;
    if (number.type->kind == MLIR_TYPE_UNSUPPORTED)
        return new_attribute(parser, number);
    Scanner end = *scanner;
    *scanner = start;
    if (number.type->kind != MLIR_TYPE_SCALAR || type_is_complex(number.type->shape.type))
        fail_at(parser->error, scanner_position(scanner), "a number must have an integer or a float type");
    else if (parse_real(parser, number.type->shape.type, &number.bits) &&
             scanner->at < word.start + word.length)
        fail_expecting(&start, "a number");
    *scanner = end;
    return parser->error->failed ? NULL : new_attribute(parser, number);
}

// Reads the block of the dimensions from `dimension` on, which is number `block` among its like.
static bool parse_block(Parser *parser, Shape shape, int dimension, void *data, int64_t block) {
    Scanner *scanner = &parser->scanner;
    if (dimension == shape.rank)
        return parse_element(parser, shape.type, data, block);
    int64_t size = shape.sizes[dimension], count = 0;
    if (expect_mark(scanner, '['))
        FOR_ITEMS (parser, ']') {
            if (count++ == size)
                break;
            parse_block(parser, shape, dimension + 1, data, block * size + count - 1);
        }
    if (count != size)
        fail_at(parser->error, scanner_position(scanner), "too %s elements in dimension %d of %s",
                count < size ? "few" : "many", dimension, shape_text(shape).text);
    return !parser->error->failed;
}

// Fills the tensor from a string of bytes, of which the first `skipped` are not data.
static bool parse_bytes(Parser *parser, size_t skipped, MlirAttribute *tensor) {
    Scanner start = parser->scanner;
    Text digits;
    if (!parse_string(parser, &digits))
        return false;
    size_t mark = parser->scratch->used, length = digits.length / 2 - 1;
    if (digits.length % 2 || digits.length < 2 + 2 * skipped || memcmp(digits.start, "0x", 2) != 0)
        return fail_expecting(&start, "a string of hexadecimal bytes");
    uint8_t *bytes = arena_try_allocate(parser->scratch, length, parser->error);
    if (!bytes)
        return false;
    for (size_t at = 0; at < length; at++) {
        int high = hex_digit(digits.start[2 * at + 2]), low = hex_digit(digits.start[2 * at + 3]);
        if (high < 0 || low < 0)
            return fail_expecting(&start, "a string of hexadecimal bytes");
        bytes[at] = (uint8_t)(high << 4 | low);
    }
    bool fits = mlir_unpack_tensor(parser->lasting, bytes + skipped, (int64_t)(length - skipped), tensor,
                                   parser->error);
    arena_rewind(parser->scratch, mark);
    return fits || fail_at(parser->error, scanner_position(&start), "%zu bytes do not fit %s",
                           length - skipped, shape_text(tensor->type->shape).text);
}

static bool parse_values(Parser *parser, MlirAttribute *tensor) {
    Scanner *scanner = &parser->scanner;
    Shape shape = tensor->type->shape;
    if (peek(scanner) == '"')
        return parse_bytes(parser, 0, tensor);
    bool is_nested = peek(scanner) == '[';
    tensor->is_splat = !is_nested && (shape_elements(shape) || peek(scanner) != '>');
    // An element takes a character at least, so the text bounds what it can fill.
    int64_t count = tensor->is_splat ? 1 : smaller(shape_elements(shape), scanner->end - scanner->at);
    void *data = arena_try_allocate(parser->lasting, (size_t)(count * type_bytes(shape.type)), parser->error);
    tensor->data = data;
    return data && (is_nested ? parse_block(parser, shape, 0, data, 0)
                              : !tensor->is_splat || parse_element(parser, shape.type, data, 0));
}

// Skips "<...>", and reads the type after it.
static MlirAttribute *parse_tensor_type(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    if ((peek(scanner) != '<' && !expect_mark(scanner, '<')) || !skip_group(parser) ||
        !expect_mark(scanner, ':'))
        return NULL;
    Scanner start = *scanner;
    const MlirType *type = parse_type(parser);
    if (type && (type->kind == MLIR_TYPE_TENSOR || type->kind == MLIR_TYPE_UNSUPPORTED))
        return new_attribute(parser, (MlirAttribute){.kind = MLIR_TENSOR, .type = type});
    fail_expecting(&start, "a tensor type");
    return NULL;
}

const MlirAttribute *parse_dense(Parser *parser) {
    Scanner *scanner = &parser->scanner, start = *scanner;
    MlirAttribute *tensor = parse_tensor_type(parser);
    if (!tensor || tensor->type->kind == MLIR_TYPE_UNSUPPORTED)
        return tensor;
    Scanner end = *scanner;
    *scanner = start;
    bool is_read = expect_mark(scanner, '<') && parse_values(parser, tensor) && expect_mark(scanner, '>');
    *scanner = end;
    return is_read ? tensor : NULL;
}

// Its data comes at the end of the text, or never, as for the name __elided__.
const MlirAttribute *parse_dense_resource(Parser *parser) {
    Scanner *scanner = &parser->scanner, start = *scanner;
    Text name;
    if (!expect_mark(scanner, '<') || !parse_key(parser, &name))
        return NULL;
    *scanner = start;
    MlirAttribute *tensor = parse_tensor_type(parser);
    Symbol *resource = symbol_of(parser, name);
    if (tensor && tensor->type->kind == MLIR_TYPE_TENSOR)
        PUSH(parser->scratch, &resource->tensors, tensor);
    return tensor;
}

// <:f32 1.0, 2.0> : complex<f32>
const MlirAttribute *parse_complex_number(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    if (!expect_mark(scanner, '<') || !expect_mark(scanner, ':'))
        return NULL;
    bool is_single = accept_keyword(parser, "f32");
    Shape shape = {.type = is_single ? TYPE_C64 : TYPE_C128};
    void *data = arena_allocate(parser->lasting, (size_t)shape_bytes(shape));
    bool is_read = (is_single || expect_keyword(parser, "f64")) &&
                   parse_element(parser, type_real_part(shape.type), data, 0) && expect_mark(scanner, ',') &&
                   parse_element(parser, type_real_part(shape.type), data, 1) && expect_mark(scanner, '>') &&
                   (!accept_mark(scanner, ':') || parse_type(parser));
    MlirAttribute number = {.kind = MLIR_TENSOR, .type = tensor_type(parser, shape), .data = data};
    return is_read ? new_attribute(parser, number) : NULL;
}

const MlirAttribute *parse_array(Parser *parser) {
    Scanner *scanner = &parser->scanner, start = *scanner;
    const MlirType *element = expect_mark(scanner, '<') ? parse_type(parser) : NULL;
    if (element && element->kind == MLIR_TYPE_UNSUPPORTED) {
        *scanner = start;
        return skip_group(parser)
                   ? new_attribute(parser, (MlirAttribute){.kind = MLIR_TENSOR, .type = element})
                   : NULL;
    }
    if (!element || element->kind != MLIR_TYPE_SCALAR || type_is_complex(element->shape.type)) {
        fail_expecting(&start, "an array of integers or floats");
        return NULL;
    }
    ElementType type = element->shape.type;
    LIST(uint64_t) values = {0};
    if (peek(scanner) == '>' || expect_mark(scanner, ':'))
        FOR_ITEMS (parser, '>') {
            uint64_t bits = 0;
            parse_real(parser, type, &bits);
            PUSH(parser->scratch, &values, bits);
        }
    void *data =
        arena_try_allocate(parser->lasting, (size_t)values.count * (size_t)type_bytes(type), parser->error);
    if (parser->error->failed)
        return NULL;
    for (int at = 0; at < values.count; at++)
        store_bits(type, data, at, values.items[at]);
    const MlirType *list = tensor_type(parser, shape_of(type, INTEGERS(values.count)));
    return new_attribute(parser, (MlirAttribute){.kind = MLIR_TENSOR, .type = list, .data = data});
}

// The tensors that name it share one copy.
static bool parse_blob(Parser *parser, Symbol *resource) {
    enum { ALIGNMENT_BYTES = 4 };
    Position position = scanner_position(&parser->scanner);
    MlirAttribute *first = resource->tensors.items[0];
    if (!parse_bytes(parser, ALIGNMENT_BYTES, first))
        return false;
    FOR_EACH (tensor, resource->tensors) {
        Shape shape = (*tensor)->type->shape;
        if (shape.type != first->type->shape.type ||
            shape_elements(shape) != shape_elements(first->type->shape))
            return fail_at(parser->error, position, "this resource is used both as %s and as %s",
                           shape_text(first->type->shape).text, shape_text(shape).text);
        (*tensor)->data = first->data;
        (*tensor)->is_splat = first->is_splat;
    }
    resource->tensors.count = 0;
    return true;
}

// A value among the resources, which nest as section: { dialect: { name: "0x..." } }.
static bool parse_resource(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    Text name;
    if (!parse_key(parser, &name) || !expect_mark(scanner, ':'))
        return false;
    if (accept_mark(scanner, '{')) {
        if (parser_descend(parser, 1))
            FOR_ITEMS (parser, '}')
                parse_resource(parser);
        parser->depth--;
        return !parser->error->failed;
    }
    Symbol *resource = symbol_of(parser, name);
    return resource->tensors.count ? parse_blob(parser, resource) : scan_opaque(scanner, &name);
}

bool parse_resources(Parser *parser) {
    FOR_ITEMS (parser, '#')
        parse_resource(parser);
    return !parser->error->failed &&
           (accept_prefix(&parser->scanner, "-}") || fail_expecting(&parser->scanner, "'#-}'"));
}
