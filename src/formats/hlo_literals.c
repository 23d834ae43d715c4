// The values of constants. As in XLA, a float is read as a double and then rounded to its type, a NaN's
// payload is its whole mantissa, and a number beyond its type's range is an error.
#include "formats/hlo_reader.h"

#include <math.h>

static bool fail_range(const Scanner *start, Text number, ElementType type) {
    return fail_at(start->error, scanner_position(start), "%.*s is out of range for %s",
                   TEXT_ARGUMENTS(number), type_info[type].name);
}

static bool read_integer_bits(Scanner *scanner, ElementType type, uint64_t *bits) {
    *bits = type == TYPE_PRED && accept_word(scanner, "true");
    if (*bits || (type == TYPE_PRED && accept_word(scanner, "false")))
        return true;
    Scanner start = *scanner;
    bool is_negative;
    uint64_t magnitude;
    if (!scan_magnitude(scanner, &is_negative, &magnitude))
        return false;
    uint64_t largest =
        type == TYPE_PRED ? 1 : UINT64_MAX >> (64 - type_info[type].bits + type_is_signed(type));
    if (is_negative && type != TYPE_U64) // XLA lets a u64 wrap.
        largest = type_is_signed(type) ? largest + 1 : 0;
    *bits = is_negative ? -magnitude : magnitude;
    return magnitude <= largest || fail_range(&start, peek_word(&start), type);
}

// Puts the "0x1234)" of "nan(0x1234)" into the mantissa.
static bool read_payload(Reader *reader, ElementType type, uint64_t *bits) {
    Scanner *scanner = &reader->scanner, start = *scanner;
    uint64_t payload;
    if (!scan_hexadecimal(scanner, &payload))
        return false;
    uint64_t mask = ((uint64_t)1 << type_info[type].mantissa_bits) - 1;
    if (!payload || payload > mask || type_info[type].specials != SPECIALS_IEEE)
        return fail_at(reader->error, scanner_position(&start), "a NaN of %s cannot have the payload %.*s",
                       type_info[type].name, TEXT_ARGUMENTS(peek_word(&start)));
    *bits = (*bits & ~mask) | payload;
    return expect_mark(scanner, ')');
}

static bool read_float_bits(Reader *reader, ElementType type, uint64_t *bits) {
    Scanner *scanner = &reader->scanner;
    double sign = peek(scanner) == '-' ? -1 : 1;
    if (accept_word(scanner, "inf") || accept_word(scanner, "-inf")) {
        *bits = bits_from_double(type, sign * INFINITY);
        return true;
    }
    if (accept_word(scanner, "nan") || accept_word(scanner, "-nan")) {
        *bits = bits_from_double(type, copysign(NAN, sign));
        return !accept_mark(scanner, '(') || read_payload(reader, type, bits);
    }
    Scanner start = *scanner;
    double value;
    Text spelling;
    if (!scan_decimal(scanner, &value, &spelling))
        return false;
    *bits = bits_from_double(type, value);
    return (isfinite(value) && isfinite(bits_to_double(type, *bits))) || fail_range(&start, spelling, type);
}

bool read_real(Reader *reader, ElementType type, void *data, int64_t index) {
    uint64_t bits = 0;
    if (type_is_float(type) ? !read_float_bits(reader, type, &bits)
                            : !read_integer_bits(&reader->scanner, type, &bits))
        return false;
    store_bits(type, data, index, bits);
    return true;
}

static bool read_element(Reader *reader, ElementType type, void *data, int64_t index) {
    Scanner *scanner = &reader->scanner;
    if (!type_is_complex(type))
        return read_real(reader, type, data, index);
    return expect_mark(scanner, '(') && read_real(reader, type_real_part(type), data, 2 * index) &&
           expect_mark(scanner, ',') && read_real(reader, type_real_part(type), data, 2 * index + 1) &&
           expect_mark(scanner, ')');
}

// Reads the block of the dimensions from `dimension` on, which is number `block` among its like.
static bool read_block(Reader *reader, Shape shape, int dimension, void *data, int64_t block) {
    Scanner *scanner = &reader->scanner;
    if (dimension == shape.rank)
        return read_element(reader, shape.type, data, block);
    if (!expect_mark(scanner, '{'))
        return false;
    int64_t size = shape.sizes[dimension], count = 0;
    for (; count < size && peek(scanner) != '}'; count++) {
        if (!read_block(reader, shape, dimension + 1, data, block * size + count))
            return false;
        accept_mark(scanner, ','); // XLA takes commas here as spaces.
    }
    if (count < size || is_digit(peek(scanner)) || peek(scanner) == '-' || peek(scanner) == '{')
        return fail_at(reader->error, scanner_position(scanner), "too %s elements in dimension %d of %s",
                       count < size ? "few" : "many", dimension, shape_text(shape).text);
    return expect_mark(scanner, '}');
}

static bool read_array(Reader *reader, Shape shape, Value *value) {
    void *data = arena_try_allocate(&reader->module->arena, (size_t)shape_bytes(shape), &(Error){0});
    Position position = scanner_position(&reader->scanner);
    if (!data)
        return fail_at(reader->error, position, "out of memory for a constant of %s", shape_text(shape).text);
    // XLA's dumps leave large constants out, and XLA reads such dumps back with made-up values.
    Scanner ahead = reader->scanner;
    if (shape.rank && accept_mark(&ahead, '{') && accept_prefix(&ahead, "...") && accept_mark(&ahead, '}')) {
        reader->scanner = ahead;
        if (!reader->module->elided_constant.line && shape_elements(shape))
            reader->module->elided_constant = position;
    } else if (!read_block(reader, shape, 0, data, 0)) {
        return false;
    }
    *value = array_value(build_constant(&reader->scope->builder, shape, data));
    return true;
}

bool read_literal(Reader *reader, const Value *shape, Value *value) {
    Scanner *scanner = &reader->scanner;
    if (!shape->is_tuple)
        return read_array(reader, shape->shape, value);
    Value *items = NEW_ARRAY(&reader->scratch, Value, shape->count);
    if (!expect_mark(scanner, '('))
        return false;
    for (int at = 0; at < shape->count; at++)
        if ((at && !expect_mark(scanner, ',')) || !read_literal(reader, &shape->items[at], &items[at]))
            return false;
    *value = *shape;
    value->items = items;
    return expect_mark(scanner, ')');
}
