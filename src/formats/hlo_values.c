// HLO's shapes and tuples, which exist only while a module is read.
#include "formats/hlo_reader.h"

#include "base/integer.h"
#include "ir/verify.h"

#include <stdio.h>

bool make_tuple(Reader *reader, ValueList items, Position position, Value *tuple) {
    int64_t depth = 0, parts = items.count;
    FOR_EACH (item, items) {
        depth = larger(depth, item->depth);
        parts += item->parts;
    }
    if (depth >= MAX_TEXT_NESTING)
        return fail_at(reader->error, position, "tuples nest over %d deep", MAX_TEXT_NESTING);
    if (parts > MAX_TUPLE_PARTS)
        return fail_at(reader->error, position, "this tuple has over %d parts", MAX_TUPLE_PARTS);
    *tuple = (Value){true, items.count, (int)depth + 1, (int)parts, .items = items.items};
    return true;
}

Value array_value(Node *node) {
    return (Value){.shape = node->shape, .node = node};
}

Node *value_node(Reader *reader, const Value *array) {
    return build_result(&reader->scope->builder, array->node, array->result);
}

void flatten(Reader *reader, const Value *value, ValueList *arrays) {
    if (!value->is_tuple)
        PUSH(&reader->scratch, arrays, *value);
    for (int at = 0; at < value->count; at++)
        flatten(reader, &value->items[at], arrays);
}

Value bind_results(Reader *reader, const Value *shape, Node *node, int *next) {
    Value value = *shape;
    if (!shape->is_tuple) {
        value.node = node;
        value.result = (*next)++;
        return value;
    }
    Value *items = NEW_ARRAY(&reader->scratch, Value, shape->count);
    for (int at = 0; at < shape->count; at++)
        items[at] = bind_results(reader, &shape->items[at], node, next);
    value.items = items;
    return value;
}

Value with_layouts(Reader *reader, const Value *value, const Value *shape) {
    if (!shape->is_tuple)
        return bind_results(reader, shape, value->node, &(int){value->result});
    Value *items = NEW_ARRAY(&reader->scratch, Value, shape->count);
    for (int at = 0; at < shape->count; at++)
        items[at] = with_layouts(reader, &value->items[at], &shape->items[at]);
    Value tuple = *shape;
    tuple.items = items;
    return tuple;
}

// Narrows both values to the first parts in which they differ. Returns false if there are none.
static bool find_difference(const Value **found, const Value **expected) {
    const Value *left = *found, *right = *expected;
    if (!left->is_tuple && !right->is_tuple)
        return !shapes_equal(left->shape, right->shape);
    if (left->is_tuple != right->is_tuple || left->count != right->count)
        return true;
    for (int at = 0; at < left->count; at++) {
        *found = &left->items[at];
        *expected = &right->items[at];
        if (find_difference(found, expected))
            return true;
    }
    return false;
}

static ShapeText describe(const Value *value) {
    ShapeText description = shape_text(value->shape);
    if (value->is_tuple)
        snprintf(description.text, sizeof description.text, "a tuple of %d", value->count);
    return description;
}

bool expect_shape(Reader *reader, Position position, const char *subject, const Value *found,
                  const Value *expected) {
    const Value *part = found;
    return !find_difference(&part, &expected) ||
           fail_at(reader->error, position, "%s %s %s, but should %s %s", subject,
                   part == found ? "is" : "holds", describe(part).text, part == found ? "be" : "hold",
                   describe(expected).text);
}

bool reader_has_room(Reader *reader) {
    // Text that spells its shapes out stays far below this. Only tuples with inferred shapes can pass it.
    enum { FREE_BYTES = 128 << 20, BYTES_PER_CHARACTER = 1024 };
    if (reader->scratch.used > FREE_BYTES + BYTES_PER_CHARACTER * reader->source.length)
        return fail_at(reader->error, scanner_position(&reader->scanner),
                       "the tuples up to here take over %d bytes for each character of the text",
                       BYTES_PER_CHARACTER);
    return arena_has_room(&reader->scratch, reader->error);
}

bool enter_nesting(Reader *reader) {
    return ++reader->nesting <= MAX_TEXT_NESTING || fail_at(reader->error, scanner_position(&reader->scanner),
                                                            "the text nests over %d deep", MAX_TEXT_NESTING);
}

bool read_integers(Reader *reader, Integers *list) {
    Scanner *scanner = &reader->scanner;
    IntegerBuffer buffer;
    buffer.count = 0;
    if (is_digit(peek(scanner)) || peek(scanner) == '-') {
        do {
            if (buffer.count == MAX_RANK)
                return fail_at(reader->error, scanner_position(scanner), "a list has over %d entries",
                               MAX_RANK);
            if (!scan_integer(scanner, &buffer.values[buffer.count++]))
                return false;
        } while (accept_mark(scanner, ','));
    }
    *list = integers_copy(&reader->scratch, integers_of(&buffer));
    return true;
}

bool is_at_shape(const Reader *reader) {
    Scanner ahead = reader->scanner;
    Text word = peek_word(&ahead);
    scanner_advance(&ahead, word.length);
    return peek(&ahead) == (word.length ? '[' : '(');
}

// A brace after a shape may also open a computation's body, or a literal.
static bool is_at_layout(const Reader *reader) {
    Scanner ahead = reader->scanner;
    bool is_attached = ahead.at[-1] == ']';
    return accept_mark(&ahead, '{') &&
           (is_digit(peek(&ahead)) || peek(&ahead) == ':' || (is_attached && peek(&ahead) == '}'));
}

static bool read_layout(Reader *reader, Value *array) {
    Scanner inside = reader->scanner;
    Position position = scanner_position(&inside);
    Text layout;
    if (!expect_mark(&reader->scanner, '{') || !read_integers(reader, &array->layout))
        return false;
    if (peek(&reader->scanner) == ':') { // Tiles, packing and memory spaces.
        reader->scanner = inside;
        if (!scan_opaque(&reader->scanner, &layout))
            return false;
        array->is_tiled = text_holds(layout, "T(");
    } else if (!expect_mark(&reader->scanner, '}')) {
        return false;
    }
    bool is_permutation = array->layout.count == array->shape.rank;
    for (int at = 0; at < array->shape.rank; at++)
        is_permutation &= integers_find(array->layout, at) >= 0;
    return is_permutation || fail_at(reader->error, position, "a layout must list each dimension of %s once",
                                     shape_text(array->shape).text);
}

static bool check_rank(Reader *reader, int rank, Position position) {
    // Optimised modules hold sliding windows, which double a rank. Passes still need a little room.
    if (rank > reader->rank_limit && text_holds(reader->source, " slide("))
        reader->rank_limit = MAX_RANK - 2;
    return rank <= reader->rank_limit ||
           fail_at(reader->error, position, "rank %d is over the limit of %d", rank, reader->rank_limit);
}

static bool read_array_shape(Reader *reader, Value *array) {
    Scanner *scanner = &reader->scanner;
    Position position = scanner_position(scanner);
    Text name;
    if (!is_at_shape(reader))
        return fail_expecting(scanner, "a shape");
    if (!scan_word(scanner, "a shape", &name) || !expect_mark(scanner, '['))
        return false;
    if (text_is(name, "token")) {
        *array = (Value){.shape = token_shape, .is_token = true};
        return expect_mark(scanner, ']');
    }
    int type = 0;
    while (type < TYPE_COUNT && !text_is(name, type_info[type].name))
        type++;
    if (type == TYPE_COUNT)
        return fail_at(reader->error, position, "the element type '%.*s' is not supported",
                       TEXT_ARGUMENTS(name));
    Scanner ahead = *scanner;
    while (is_digit(peek(&ahead)) || peek(&ahead) == ',')
        scanner_advance(&ahead, 1);
    if (peek(&ahead) == '<' || peek(&ahead) == '?')
        return fail_at(reader->error, scanner_position(&ahead), "dynamic dimensions are not supported");
    Integers sizes = {0};
    if (!read_integers(reader, &sizes) || !expect_mark(scanner, ']'))
        return false;
    *array = (Value){.shape = shape_of((ElementType)type, sizes)};
    return check_rank(reader, sizes.count, position) && verify_shape(array->shape, position, reader->error) &&
           (!is_at_layout(reader) || read_layout(reader, array));
}

bool read_shape(Reader *reader, Value *shape) {
    Scanner *scanner = &reader->scanner;
    Position position = scanner_position(scanner);
    if (peek(scanner) != '(')
        return read_array_shape(reader, shape);
    if (!enter_nesting(reader) || !expect_mark(scanner, '('))
        return false;
    ValueList items = {0};
    while (!accept_mark(scanner, ')')) {
        Value item;
        if ((items.count && !expect_separator(scanner, ')')) || !read_shape(reader, &item) ||
            !reader_has_room(reader))
            return false;
        PUSH(&reader->scratch, &items, item);
    }
    reader->nesting--;
    return make_tuple(reader, items, position, shape);
}
