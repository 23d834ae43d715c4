// Reading and writing .npy files.
#include "formats/npy.h"

#include "base/integer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    char bytes[50000];
    size_t length;
} File;

static File make_file(int version, const char *header, const void *data, size_t bytes) {
    File file = {.bytes = "\x93NUMPY"};
    size_t length = strlen(header), start = version == 1 ? 10 : 12;
    file.bytes[6] = (char)version;
    file.bytes[8] = (char)length;
    snprintf(file.bytes + start, length + 1, "%s", header);
    memcpy(file.bytes + start + length, data, bytes);
    file.length = start + length + bytes;
    return file;
}

// Returns the error, which is empty on success.
static Error read_file(File file, Shape shape, void *data) {
    Error error = {0};
    FILE *stream = fmemopen(file.bytes, file.length, "r");
    assert_non_null(stream);
    assert_true(npy_read(stream, shape, data, &error) != error.failed);
    fclose(stream);
    return error;
}

static File write_file(Shape shape, const void *data) {
    File file = {0};
    FILE *stream = fmemopen(file.bytes, sizeof file.bytes, "w");
    assert_true(stream && npy_write(stream, shape, data, &(Error){0}));
    file.length = (size_t)ftell(stream);
    fclose(stream);
    return file;
}

static void writes_what_numpy_writes(void **state) {
    (void)state;
    char header[119];
    snprintf(header, sizeof header, "%-117s\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
    int16_t data[] = {1, -2};
    File expected = make_file(1, header, data, sizeof data),
         found = write_file(shape_of(TYPE_S16, INTEGERS(2)), data);
    assert_int_equal(found.length, expected.length);
    assert_memory_equal(found.bytes, expected.bytes, expected.length);
    File scalar = write_file((Shape){.type = TYPE_BF16}, data);
    assert_non_null(strstr(scalar.bytes + 10, "{'descr': '|V2', 'fortran_order': False, 'shape': (), }"));

    Error error = {0};
    FILE *small = fmemopen(NULL, 100, "w");
    assert_false(npy_write(small, (Shape){.type = TYPE_S16}, data, &error));
    assert_non_null(strstr(error.message, "cannot write"));
    fclose(small);
}

static void every_type_reads_back(void **state) {
    (void)state;
    const Integers sizes[] = {{0}, INTEGERS(5), INTEGERS(2, 0, 3), INTEGERS(2, 1, 3)};
    char data[96];
    for (int at = 0; at < COUNT_OF(data); at++)
        data[at] = (char)(at % 3 == 0);
    for (ElementType type = 0; type < TYPE_COUNT; type++)
        for (int at = 0; at < COUNT_OF(sizes); at++) {
            Shape shape = shape_of(type, sizes[at]);
            char found[96];
            assert_string_equal(read_file(write_file(shape, data), shape, found).message, "");
            assert_memory_equal(found, data, (size_t)shape_bytes(shape));
        }
}

static void other_writers_forms_are_read(void **state) {
    (void)state;
    static const struct {
        int version;
        ElementType type;
        const char *header, *stored, *meant;
    } cases[] = {
        {2, TYPE_U8, "{\"shape\":(2L,3L),\n\t\"fortran_order\":True,\"descr\":\"u1\"}", "adbecf", "abcdef"},
        {3, TYPE_S16, " { 'descr' : '>i2' , 'fortran_order' : False , 'shape' : ( 2 , 3 , ) , }\r\n",
         "badcfehgjilk", "abcdefghijkl"},
        {1, TYPE_PRED, "{'descr':'|b1','fortran_order':False,'shape':(2,3)}", "\1\2\377abc", "\1\1\1\1\1\1"},
        {1, TYPE_S4, "{'descr':'<V1','fortran_order':False,'shape':(2,3)}", "\377\1\2abc", "\17\1\2\1\2\3"},
        {1, TYPE_F8E5M2, "{'descr':'<f1','fortran_order':False,'shape':(2,3)}", "abcdef", "abcdef"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char found[13] = {0};
        File file =
            make_file(cases[at].version, cases[at].header, cases[at].stored, strlen(cases[at].stored));
        assert_string_equal(read_file(file, shape_of(cases[at].type, INTEGERS(2, 3)), found).message, "");
        assert_string_equal(found, cases[at].meant);
    }
    char found[9] = {0};
    File file = make_file(1, "{'descr':'>c8','fortran_order':True,'shape':()}", "dcbahgfe", 8);
    assert_string_equal(read_file(file, (Shape){.type = TYPE_C64}, found).message, "");
    assert_string_equal(found, "abcdefgh");
}

static void fortran_order_spans_chunks(void **state) {
    (void)state;
    static int32_t stored[23][19][21], found[21][19][23];
    for (int at = 0; at < 21 * 19 * 23; at++)
        stored[at % 23][at / 23 % 19][at / 23 / 19] = at;
    File file =
        make_file(1, "{'descr':'<i4','fortran_order':True,'shape':(21,19,23)}", stored, sizeof stored);
    assert_string_equal(read_file(file, shape_of(TYPE_S32, INTEGERS(21, 19, 23)), found).message, "");
    for (int at = 0; at < 21 * 19 * 23; at++)
        assert_int_equal(found[at / 23 / 19][at / 23 % 19][at % 23], at);
}

static void bad_files_name_their_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'descr':'<f8','fortran_order':False,'shape':(3,)}",
         "expected f32[3] (NumPy type f4), found f64[3]"},
        {"{'descr':'|O','fortran_order':False,'shape':(3,)}", "found NumPy type O"},
        {"{'descr':'<f4','fortran_order':False,'shape':(1,3)}", "expected f32[3], found f32[1,3]"},
        {"{'descr':'<f4','fortran_order':False,'shape':(3,)}", "f32[3] takes 12 bytes, found 8"},
        {"{'descr':'<f4','fortran_order':True,'shape':(3,)}", "f32[3] takes 12 bytes, found 8"},
        {"{'descr':[('a','<f4')],'fortran_order':False,'shape':(3,)}", "structured types"},
        {"{'descr':'<f4','shape':(3,)}", "lacks"},
        {"{'descr':'<f4','other':1}", "a key other than"},
        {"{'fortran_order':0}", "expected True or False"},
        {"{'shape':(3 3)}", "expected ',' or ')'"},
    };
    float data[3] = {0};
    Shape shape = shape_of(TYPE_F32, INTEGERS(3));
    for (int at = 0; at < COUNT_OF(cases); at++) {
        Error error = read_file(make_file(1, cases[at][0], data, 8), shape, data);
        if (!strstr(error.message, cases[at][1]) || error.position.line)
            fail_msg("wanted %s, found %s", cases[at][1], error.message);
    }
    assert_string_equal(read_file(make_file(4, "", data, 0), shape, data).message,
                        ".npy version 4.0 is not supported");
    assert_string_equal(read_file((File){"1,2,3\n", 6}, shape, data).message, "not a .npy file");
    assert_string_equal(read_file((File){"\x93NUMPY\2\0\377\377\377\377", 12}, shape, data).message,
                        "the .npy header is over 1048576 bytes long");
    for (File file = write_file(shape, data); file.length--;)
        assert_true(read_file(file, shape, data).failed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_what_numpy_writes),     cmocka_unit_test(every_type_reads_back),
        cmocka_unit_test(other_writers_forms_are_read), cmocka_unit_test(fortran_order_spans_chunks),
        cmocka_unit_test(bad_files_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
