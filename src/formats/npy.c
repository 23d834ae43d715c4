// A .npy file is a magic string, a version, a Python dictionary that describes the array, and the elements.
//
// Elements in row-major order are read straight into the caller's array and fixed in place. Those in
// Fortran order pass through one small buffer. Neither way seeks, so a pipe will do.
#include "formats/npy.h"

#include "base/integer.h"
#include "formats/scanner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    HEADER_ALIGNMENT = 64,
    LONGEST_HEADER = 1 << 20,
    CHUNK_BYTES = 1 << 14,
};

typedef struct {
    char text[8];
} TypeCode;

// NumPy's kind and size, such as "f4".
static TypeCode type_code(ElementType type) {
    static const char kinds[] = {[KIND_PRED] = 'b',
                                 [KIND_SIGNED] = 'i',
                                 [KIND_UNSIGNED] = 'u',
                                 [KIND_FLOAT] = 'f',
                                 [KIND_COMPLEX] = 'c'};
    const TypeInfo *info = &type_info[type];
    bool is_void = type == TYPE_BF16 || info->bits < (type_is_float(type) ? 16 : 8);
    TypeCode code;
    snprintf(code.text, sizeof code.text, "%c%u", is_void ? 'V' : kinds[info->kind],
             (uint8_t)type_bytes(type));
    return code;
}

typedef struct {
    Text type;
    IntegerBuffer sizes;
    bool is_fortran, is_big_endian;
} Header;

static bool scan_sizes(Scanner *scanner, IntegerBuffer *sizes) {
    if (!expect_mark(scanner, '('))
        return false;
    for (sizes->count = 0; !accept_mark(scanner, ')');) {
        if (sizes->count == MAX_RANK)
            return fail_expecting(scanner, "')'");
        if (!scan_integer(scanner, &sizes->values[sizes->count++]))
            return false;
        accept_mark(scanner, 'L'); // Python 2 marked long integers.
        if (peek(scanner) != ')' && !expect_separator(scanner, ')'))
            return false;
    }
    return true;
}

static bool scan_header(Scanner *scanner, Header *header) {
    static const char *const keys[] = {"descr", "fortran_order", "shape"};
    unsigned seen = 0;
    if (!expect_mark(scanner, '{'))
        return false;
    while (!accept_mark(scanner, '}')) {
        Text key;
        if (!scan_quoted(scanner, &key) || !expect_mark(scanner, ':'))
            return false;
        int which = text_find(key, keys, COUNT_OF(keys));
        if (which < 0)
            return fail(scanner->error, "it has a key other than descr, fortran_order and shape");
        seen |= 1U << which;
        if (which == 0 && peek(scanner) == '[')
            return fail(scanner->error, "structured types are not supported");
        if (which == 0 && !scan_quoted(scanner, &header->type))
            return false;
        if (which == 1) {
            header->is_fortran = accept_word(scanner, "True");
            if (!header->is_fortran && !accept_word(scanner, "False"))
                return fail_expecting(scanner, "True or False");
        }
        if ((which == 2 && !scan_sizes(scanner, &header->sizes)) ||
            (peek(scanner) != '}' && !expect_separator(scanner, '}')))
            return false;
    }
    return seen == (1U << COUNT_OF(keys)) - 1 ||
           fail(scanner->error, "it lacks descr, fortran_order or shape");
}

static bool check_header(Header *header, Shape expected, Error *error) {
    Text code = header->type;
    if (code.length && *code.start && strchr("<>|=", *code.start)) {
        header->is_big_endian = *code.start == '>';
        code = (Text){code.start + 1, code.length - 1};
    }
    Shape found = shape_of(expected.type, integers_of(&header->sizes));
    // ml_dtypes declares float8_e5m2 to be a float, and NumPy saves it as one.
    if (text_is(code, type_code(expected.type).text) || (expected.type == TYPE_F8E5M2 && text_is(code, "f1")))
        return shapes_equal(found, expected) ||
               fail(error, "expected %s, found %s", shape_text(expected).text, shape_text(found).text);
    for (found.type = 0; found.type < TYPE_COUNT; found.type++)
        if (text_is(code, type_code(found.type).text) && *code.start != 'V')
            return fail(error, "expected %s (NumPy type %s), found %s", shape_text(expected).text,
                        type_code(expected.type).text, shape_text(found).text);
    return fail(error, "expected %s (NumPy type %s), found NumPy type %.*s", shape_text(expected).text,
                type_code(expected.type).text, TEXT_ARGUMENTS(code));
}

static bool read_header_bytes(FILE *stream, void *bytes, size_t count, Error *error) {
    if (fread(bytes, 1, count, stream) == count)
        return true;
    return ferror(stream) ? fail(error, "cannot read: %m")
                          : fail(error, "the file ends inside its .npy header");
}

static bool read_header(FILE *stream, Shape expected, Header *header, Error *error) {
    unsigned char start[MAGIC_BYTES] = {0}, version[2];
    if (fread(start, 1, MAGIC_BYTES, stream) != MAGIC_BYTES && ferror(stream))
        return fail(error, "cannot read: %m");
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return fail(error, "not a .npy file%s",
                    memcmp(start, "PK", 2) == 0 ? ": save each array of a .npz archive with numpy.save" : "");
    if (!read_header_bytes(stream, version, sizeof version, error))
        return false;
    if (version[0] < 1 || version[0] > 3 || version[1])
        return fail(error, ".npy version %d.%d is not supported", version[0], version[1]);
    uint32_t length = 0;
    if (!read_header_bytes(stream, &length, version[0] == 1 ? 2 : 4, error))
        return false;
    if (length > LONGEST_HEADER)
        return fail(error, "the .npy header is over %d bytes long", LONGEST_HEADER);
    char *text = malloc(length + 1);
    if (!text)
        return fail(error, "out of memory");
    bool is_read = read_header_bytes(stream, text, length, error);
    if (is_read) {
        Error cause = {0}; // Its line and column would mean nothing in a binary file.
        Scanner scanner = scanner_open(text, length, &cause);
        is_read = scan_header(&scanner, header) ? check_header(header, expected, error)
                                                : fail(error, "bad .npy header: %s", cause.message);
    }
    free(text);
    return is_read;
}

// Returns how many bytes there were.
static size_t read_fortran_order(FILE *stream, Shape shape, char *data) {
    size_t width = (size_t)type_bytes(shape.type), total = (size_t)shape_bytes(shape), done = 0;
    int64_t index[MAX_RANK] = {0}, strides[MAX_RANK] = {0}, offset = 0;
    for (int at = 0; at < shape.rank; at++)
        strides[at] = shape_stride(shape, at) * (int64_t)width;
    char chunk[CHUNK_BYTES];
    while (done < total) {
        size_t wanted = (size_t)smaller(CHUNK_BYTES, (int64_t)(total - done));
        size_t count = fread(chunk, 1, wanted, stream);
        done += count;
        if (count < wanted)
            break;
        for (size_t from = 0; from < count; from += width) {
            memcpy(data + offset, chunk + from, width);
            for (int at = 0; at < shape.rank; at++) {
                offset += strides[at];
                if (++index[at] < shape.sizes[at])
                    break;
                offset -= index[at] * strides[at];
                index[at] = 0;
            }
        }
    }
    return done;
}

static void swap_bytes(unsigned char *data, size_t total, size_t width) {
    for (unsigned char *number = data; number < data + total; number += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            unsigned char byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
}

bool npy_read(FILE *stream, Shape expected, void *data, Error *error) {
    Header header = {0};
    if (!read_header(stream, expected, &header, error))
        return false;
    size_t total = (size_t)shape_bytes(expected);
    if (!total)
        return true;
    size_t done =
        header.is_fortran ? read_fortran_order(stream, expected, data) : fread(data, 1, total, stream);
    if (done < total)
        return ferror(stream) ? fail(error, "cannot read: %m")
                              : fail(error, "the file is too short: %s takes %zu bytes, found %zu",
                                     shape_text(expected).text, total, done);
    if (header.is_big_endian)
        swap_bytes(data, total, (size_t)type_bytes(type_real_part(expected.type)));
    if (expected.type == TYPE_PRED || type_info[expected.type].bits < 8)
        for (int64_t at = 0; at < (int64_t)total; at++)
            store_bits(expected.type, data, at, load_bits(expected.type, data, at));
    return true;
}

bool npy_write(FILE *stream, Shape shape, const void *data, Error *error) {
    TypeCode code = type_code(shape.type);
    char text[sizeof(ShapeText) + MAX_RANK + HEADER_ALIGNMENT];
    int length = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                          *code.text == 'V' || type_bytes(shape.type) == 1 ? '|' : '<', code.text);
    for (int at = 0; at < shape.rank; at++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%" PRId64, at ? ", " : "",
                           shape.sizes[at]);
    const char *ending = shape.rank == 1 ? ",), }" : "), }";
    // The version and the length come after the magic string, and a newline ends the header.
    int before = MAGIC_BYTES + 4;
    int padded = (int)round_up(before + length + (int)strlen(ending) + 1, HEADER_ALIGNMENT) - before;
    fprintf(stream, MAGIC "%c%c%c%c%s%-*s\n", 1, 0, padded & 255, padded >> 8, text, padded - length - 1,
            ending);
    size_t total = (size_t)shape_bytes(shape);
    bool is_written = !total || fwrite(data, 1, total, stream) == total;
    return (is_written && fflush(stream) == 0 && !ferror(stream)) || fail(error, "cannot write: %m");
}
