// Reading a custom call. Its backend_config is an MLIR dictionary, of the kinds that a handler can be given.
//
// As in XLA, the operands' layouts come from operand_layout_constraints, and are otherwise row-major.
#include "formats/hlo_reader.h"

#include "base/integer.h"
#include "formats/conventions.h"

#include <string.h>

// ---- The configuration

// A quoted string with MLIR's escapes, or else a word. The bytes end in a NUL.
static bool read_string(Reader *reader, const char **string, int64_t *length) {
    Scanner *scanner = &reader->scanner;
    Position position = scanner_position(scanner);
    Text text;
    if (peek(scanner) == '"' ? !scan_quoted(scanner, &text) : !scan_word(scanner, "a name", &text))
        return false;
    char *bytes = arena_try_allocate(&reader->scratch, text.length + 1, reader->error);
    *string = bytes;
    *length = 0;
    for (const char *at = text.start, *end = at + text.length; bytes && at < end; at++) {
        char next = *at;
        if (next == '\\' && end - at > 2 && hex_digit(at[1]) >= 0 && hex_digit(at[2]) >= 0) {
            next = (char)(16 * hex_digit(at[1]) + hex_digit(at[2]));
            at += 2;
        } else if (next == '\\') {
            next = *++at;
            if (!next || !strchr("nt\\\"", next))
                return fail_at(reader->error, position, "this string has an unknown escape");
            next = (char)(next == 'n' ? '\n' : next == 't' ? '\t' : next);
        }
        bytes[(*length)++] = next;
    }
    return bytes != NULL;
}

static bool read_type(Scanner *scanner, ElementType *type) {
    for (*type = 0; *type < TYPE_COUNT; (*type)++) {
        Scanner ahead = *scanner;
        if (type_is_signed(*type)) // As in si32.
            accept_prefix(&ahead, "s");
        if (attribute_type_names[*type] && accept_word(&ahead, attribute_type_names[*type])) {
            *scanner = ahead;
            return true;
        }
    }
    return fail_expecting(scanner, "i1, an integer type of 8 to 64 bits, f32 or f64");
}

// MLIR writes a float in hexadecimal where decimal would lose bits.
static bool read_number(Reader *reader, ElementType type, void *data, int64_t index) {
    Scanner *scanner = &reader->scanner, ahead = *scanner;
    uint64_t bits;
    if (!accept_prefix(&ahead, "0x"))
        return read_real(reader, type, data, index);
    Position position = scanner_position(scanner);
    if (!scan_hexadecimal(scanner, &bits))
        return false;
    store_bits(type, data, index, bits);
    return bits <= (type == TYPE_PRED ? 1 : low_ones(type_info[type].bits)) ||
           fail_at(reader->error, position, "this number is out of range for %s", attribute_type_names[type]);
}

// A number's type comes after it.
static bool read_scalar(Reader *reader, CallAttribute *attribute) {
    Scanner *scanner = &reader->scanner, start = *scanner;
    Text word;
    if (!scan_word(scanner, "an attribute's value", &word) ||
        (accept_mark(scanner, '+') && !scan_word(scanner, "an exponent", &(Text){0})))
        return false;
    attribute->kind = CALL_SCALAR;
    attribute->type = text_is(word, "true") || text_is(word, "false") ? TYPE_PRED
                      : text_holds(word, ".")                         ? TYPE_F64
                                                                      : TYPE_S64;
    const char *number_end = scanner->at;
    if (accept_mark(scanner, ':') && !read_type(scanner, &attribute->type))
        return false;
    Scanner end = *scanner;
    void *data = NEW(&reader->scratch, uint64_t);
    attribute->data = data;
    *scanner = start;
    if (!read_number(reader, attribute->type, data, 0))
        return false;
    if (scanner->at != number_end)
        return fail_expecting(&start, "a number of its type");
    *scanner = end;
    return true;
}

// Numbers and commas up to '>'. The brackets of an array of several dimensions are passed over.
static bool read_numbers(Reader *reader, CallAttribute *attribute) {
    Scanner *scanner = &reader->scanner;
    LIST(char) bytes = {0};
    while (!accept_mark(scanner, '>')) {
        if (accept_mark(scanner, '[') || accept_mark(scanner, ']') || accept_mark(scanner, ','))
            continue;
        for (int at = 0; at < type_bytes(attribute->type); at++)
            PUSH(&reader->scratch, &bytes, 0);
        if (!read_number(reader, attribute->type, bytes.items, attribute->count++) ||
            !reader_has_room(reader))
            return false;
    }
    attribute->data = bytes.items;
    return true;
}

// The "tensor<2x3xf32>" after a dense attribute's elements.
static bool read_tensor_type(Scanner *scanner, ElementType *type, int64_t *count) {
    if (!expect_mark(scanner, ':') ||
        !(accept_word(scanner, "tensor") || fail_expecting(scanner, "'tensor'")) ||
        !expect_mark(scanner, '<'))
        return false;
    for (*count = 1; is_digit(peek(scanner));) {
        int64_t size = 0;
        for (; is_digit(peek(scanner)); scanner_advance(scanner, 1))
            size = smaller(10 * size + peek(scanner) - '0', MOST_ATTRIBUTE_BYTES + 1);
        *count = smaller(*count * size, MOST_ATTRIBUTE_BYTES + 1);
        if (!expect_mark(scanner, 'x'))
            return false;
    }
    return read_type(scanner, type) && expect_mark(scanner, '>');
}

// "0x..." gives the elements' bytes.
static bool read_hexadecimal_elements(Reader *reader, CallAttribute *attribute) {
    Scanner start = reader->scanner;
    Text text;
    if (!scan_quoted(&reader->scanner, &text))
        return false;
    size_t count = text.length / 2, width = (size_t)type_bytes(attribute->type);
    char *bytes = arena_try_allocate(&reader->scratch, count, reader->error);
    bool is_sound = bytes && attribute->type != TYPE_PRED && text.length == 2 * count && count &&
                    (count - 1) % width == 0 && strncmp(text.start, "0x", 2) == 0;
    for (size_t at = 1; is_sound && at < count; at++) {
        int high = hex_digit(text.start[2 * at]), low = hex_digit(text.start[2 * at + 1]);
        is_sound = high >= 0 && low >= 0;
        bytes[at - 1] = (char)(16 * high + low);
    }
    attribute->data = bytes;
    attribute->count = (int64_t)((count - 1) / width);
    return is_sound || fail_expecting(&start, "the bytes of whole numbers in hexadecimal");
}

static bool read_dense(Reader *reader, CallAttribute *attribute) {
    Scanner *scanner = &reader->scanner, start = *scanner;
    int64_t count;
    while (peek(scanner) && peek(scanner) != '>')
        scanner_advance(scanner, 1);
    if (!expect_mark(scanner, '>') || !read_tensor_type(scanner, &attribute->type, &count))
        return false;
    if (count * type_bytes(attribute->type) > MOST_ATTRIBUTE_BYTES)
        return fail_at(reader->error, scanner_position(&start), "this attribute has over 64 MiB");
    Scanner end = *scanner;
    *scanner = start;
    if (!(peek(scanner) == '"' ? read_hexadecimal_elements : read_numbers)(reader, attribute))
        return false;
    *scanner = end;
    if (attribute->count == count)
        return true;
    if (attribute->count != 1)
        return fail_at(reader->error, scanner_position(&start), "these elements do not fill their tensor");
    size_t width = (size_t)type_bytes(attribute->type);
    char *repeated = arena_try_allocate(&reader->scratch, (size_t)count * width, reader->error);
    for (int64_t at = 0; repeated && at < count; at++)
        memcpy(repeated + (size_t)at * width, attribute->data, width);
    attribute->data = repeated;
    attribute->count = count;
    return repeated && reader_has_room(reader);
}

static bool read_attribute_value(Reader *reader, CallAttribute *attribute);

static bool read_dictionary(Reader *reader, CallAttribute *dictionary) {
    Scanner *scanner = &reader->scanner;
    LIST(CallAttribute) entries = {0};
    if (!enter_nesting(reader) || !expect_mark(scanner, '{'))
        return false;
    while (!accept_mark(scanner, '}')) {
        CallAttribute entry = {0};
        if ((entries.count && !expect_separator(scanner, '}')) ||
            !read_string(reader, &entry.name, &(int64_t){0}) || !expect_mark(scanner, '=') ||
            !read_attribute_value(reader, &entry) || !reader_has_room(reader))
            return false;
        PUSH(&reader->scratch, &entries, entry);
    }
    reader->nesting--;
    dictionary->kind = CALL_DICTIONARY;
    dictionary->count = entries.count;
    dictionary->data = entries.items;
    return true;
}

static bool read_attribute_value(Reader *reader, CallAttribute *attribute) {
    Scanner *scanner = &reader->scanner;
    attribute->kind = CALL_ARRAY;
    if (peek(scanner) == '{')
        return read_dictionary(reader, attribute);
    if (accept_word(scanner, "dense"))
        return expect_mark(scanner, '<') && read_dense(reader, attribute);
    if (accept_word(scanner, "array"))
        return expect_mark(scanner, '<') && read_type(scanner, &attribute->type) &&
               (peek(scanner) == '>' || expect_mark(scanner, ':')) && read_numbers(reader, attribute);
    if (peek(scanner) != '"')
        return read_scalar(reader, attribute);
    const char *bytes = NULL;
    attribute->kind = CALL_STRING;
    bool is_read = read_string(reader, &bytes, &attribute->count);
    attribute->data = bytes;
    return is_read;
}

// ---- The call

static bool read_layouts(Reader *reader, const Instruction *instruction, CallArray *operands) {
    Scanner *scanner = &reader->scanner;
    if (!expect_mark(scanner, '{'))
        return false;
    for (int at = 0; at < instruction->operands.count; at++) {
        Value shape;
        if (at && !expect_mark(scanner, ','))
            return false;
        Position position = scanner_position(scanner);
        if (!read_shape(reader, &shape) ||
            !expect_shape(reader, position, "this operand", &instruction->operands.items[at], &shape))
            return false;
        operands[at].layout = shape.layout;
        operands[at].is_token = shape.is_token;
    }
    return expect_mark(scanner, '}');
}

// "{{result}: (operand, {}), ...}", where the result's index is empty if it is not in a tuple.
static bool read_aliases(Reader *reader, const CustomCall *call, CallArray *results) {
    Scanner *scanner = &reader->scanner;
    if (!expect_mark(scanner, '{'))
        return false;
    for (bool is_first = true; !accept_mark(scanner, '}'); is_first = false) {
        int64_t result = 0, operand;
        if (!is_first && !expect_separator(scanner, '}'))
            return false;
        Position position = scanner_position(scanner);
        if (!expect_mark(scanner, '{') || (peek(scanner) != '}' && !scan_integer(scanner, &result)) ||
            !expect_mark(scanner, '}') || !expect_mark(scanner, ':') || !expect_mark(scanner, '(') ||
            !scan_integer(scanner, &operand) || !expect_mark(scanner, ',') || !expect_mark(scanner, '{') ||
            !expect_mark(scanner, '}') || !expect_mark(scanner, ')'))
            return false;
        if (result < 0 || result >= call->result_count || operand < 0 || operand >= call->operand_count)
            return fail_at(reader->error, position, "this alias names no result, or no operand");
        results[result].is_aliased = true;
        results[result].operand = (int)operand;
    }
    return true;
}

// Goes back to an attribute's value, if it was given.
static bool revisit(Reader *reader, const Instruction *instruction, CallField field) {
    if (instruction->fields[field].at)
        reader->scanner = instruction->fields[field];
    return instruction->fields[field].at != NULL;
}

static CallArray *describe_arrays(Reader *reader, const Instruction *instruction, ValueList arrays) {
    CallArray *described = NEW_ARRAY(&reader->scratch, CallArray, arrays.count);
    for (int at = 0; at < arrays.count; at++) {
        const Value *array = &arrays.items[at];
        if (array->is_tuple) {
            fail_at(reader->error, instruction->position, "custom-call cannot take a tuple as an operand");
            return NULL;
        }
        described[at] = (CallArray){.shape = array->shape, .is_token = array->is_token};
    }
    return described;
}

static bool build_typed_call(Reader *reader, const Instruction *instruction, const char *target,
                             Value *value) {
    Scanner *scanner = &reader->scanner;
    if (!instruction->declared)
        return fail_at(reader->error, instruction->position, "custom-call needs a shape before its name");
    ValueList declared = {0};
    flatten(reader, instruction->declared, &declared);
    CallArray *operands = describe_arrays(reader, instruction, instruction->operands),
              *results = describe_arrays(reader, instruction, declared);
    CustomCall call = {
        target,   false,  {.kind = CALL_DICTIONARY}, instruction->operands.count, declared.count,
        operands, results};
    for (int at = 0; at < declared.count; at++)
        results[at].layout = declared.items[at].layout;
    if (!operands ||
        (revisit(reader, instruction, CALL_LAYOUTS) && !read_layouts(reader, instruction, operands)) ||
        (revisit(reader, instruction, CALL_ALIASES) && !read_aliases(reader, &call, results)) ||
        (revisit(reader, instruction, CALL_CONFIGURATION) && !accept_prefix(scanner, "\"\"") &&
         !read_dictionary(reader, &call.configuration)))
        return false;
    if (revisit(reader, instruction, CALL_HAS_SIDE_EFFECT) && !accept_word(scanner, "false"))
        call.has_side_effect = accept_word(scanner, "true") || fail_expecting(scanner, "true or false");
    Node **nodes = NEW_ARRAY(&reader->scratch, Node *, call.operand_count);
    for (int at = 0; at < call.operand_count; at++)
        nodes[at] = value_node(reader, &instruction->operands.items[at]);
    Node *all = build_custom_call(&reader->scope->builder, &call, nodes);
    if (all)
        *value = bind_results(reader, instruction->declared, all, &(int){0});
    return !reader->error->failed;
}

bool make_custom_call(Reader *reader, Instruction *instruction, Value *value) {
    Scanner *scanner = &reader->scanner, end = *scanner;
    Text target = {0};
    if (!revisit(reader, instruction, CALL_TARGET))
        return fail_at(reader->error, instruction->position,
                       "custom-call needs the attribute 'custom_call_target'");
    if (!read_string(reader, &target.start, &(int64_t){0}))
        return false;
    target.length = strlen(target.start);
    bool is_built;
    if (is_annotation_target(target))
        is_built = pass_through(reader, instruction, value);
    else if (revisit(reader, instruction, CALL_API_VERSION) && accept_word(scanner, "API_VERSION_TYPED_FFI"))
        is_built = build_typed_call(reader, instruction, target.start, value);
    else
        is_built = fail_at(reader->error, instruction->position, "the custom call '%.*s' is not supported",
                           TEXT_ARGUMENTS(target));
    *scanner = end;
    return is_built;
}
