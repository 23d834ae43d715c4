// The importer on what JAX does not produce, and the bytecode reader on damaged input.
#include "unit.h"

#include "base/integer.h"
#include "ir/custom_call.h"
#include "ir/verify.h"
#include "mlir/mlir.h"
#include "reference/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Reads from a block of exactly this length, so that a sanitizer sees any read past its end or after the
// call.
static Error import(Module *module, const char *input, size_t length, Signature *signature) {
    Error error = {0};
    char *copy = memcpy(malloc(length + !length), input, length);
    assert_true(module_open(module, &error));
    bool is_read = mlir_read(module, copy, length, signature, &error);
    free(copy);
    assert_true(is_read != error.failed);
    if (is_read)
        assert_string_equal(verify_graph(module->entry, &error) ? "" : error.message, "");
    return error;
}

// %row is 0, 1, 2, 3 and %two is 2, but neither is a constant.
static char *program_around(const char *body) {
    char *text;
    assert_true(asprintf(&text,
                         "!one = tensor<i32>\n!row = tensor<4xi32>\nfunc.func @main() -> !row {\n"
                         "%%row = stablehlo.iota dim = 0 : !row\n"
                         "%%one = stablehlo.constant dense<1> : !one\n"
                         "%%two = stablehlo.add %%one, %%one : !one\n%s\nreturn %%result : !row\n}",
                         body) > 0);
    return text;
}

static void expect_row(const char *body, const int32_t expected[4]) {
    char *text = program_around(body);
    Module module;
    Error error = import(&module, text, strlen(text), &(Signature){0});
    int32_t found[4];
    assert_string_equal(error.message, "");
    assert_true(reference_run(module.entry, NULL, (void *[]){found}, &error));
    assert_memory_equal(found, expected, sizeof found);
    module_release(&module);
    free(text);
}
#define EXPECT_ROW(body, ...) expect_row(body, (int32_t[]){__VA_ARGS__})

static void expect_refusal(const char *text, int line, const char *message) {
    Module module;
    Error error = import(&module, text, strlen(text), &(Signature){0});
    module_release(&module);
    assert_string_equal(strstr(error.message, message) ? message : error.message, message);
    if (line)
        assert_int_equal(error.position.line, line);
}

static void expect_op_refusal(const char *body, const char *message) {
    char *text = program_around(body);
    expect_refusal(text, 7, message);
    free(text);
}

TEST(loops_and_branches_capture_through_several_levels) {
    EXPECT_ROW("%limit = stablehlo.add %two, %one : !one\n"
               "%count, %result = stablehlo.while(%i = %one, %sum = %row) : !one, !row cond {\n"
               "  %c = stablehlo.compare LE, %i, %limit : (!one, !one) -> tensor<i1>\n"
               "  stablehlo.return %c : tensor<i1>\n"
               "} do {\n"
               "  %k = stablehlo.subtract %i, %two : !one\n"
               "  %new = \"stablehlo.case\"(%k) ({\n"
               "    %0 = stablehlo.multiply %sum, %row : !row\n stablehlo.return %0 : !row\n"
               "  }, {\n"
               "    %0 = stablehlo.add %row, %sum : !row\n stablehlo.return %0 : !row\n"
               "  }) : (!one) -> !row\n"
               "  %j = stablehlo.add %i, %one : !one\n"
               "  stablehlo.return %j, %new : !one, !row\n"
               "}",
               0, 3, 10, 21);
}

TEST(regions_on_scalars_capture_too) {
    EXPECT_ROW("%result = \"stablehlo.map\"(%row) ({ ^bb0(%a: !one):\n"
               "  %0 = stablehlo.subtract %a, %two : !one\n stablehlo.return %0 : !one\n"
               "}) {dimensions = array<i64: 0>} : (!row) -> !row",
               -2, -1, 0, 1);
    EXPECT_ROW("%result = \"stablehlo.sort\"(%row) ({ ^bb0(%a: !one, %b: !one):\n"
               "  %0 = stablehlo.xor %a, %two : !one\n %1 = stablehlo.xor %b, %two : !one\n"
               "  %2 = stablehlo.compare LT, %0, %1 : (!one, !one) -> tensor<i1>\n"
               "  stablehlo.return %2 : tensor<i1>\n"
               "}) : (!row) -> !row",
               2, 3, 0, 1);
#define ADD_TWO_MORE                                                                                         \
    "({ ^bb0(%a: !one, %b: !one):\n %0 = stablehlo.add %a, %b : !one\n"                                      \
    "%1 = stablehlo.add %0, %two : !one\n stablehlo.return %1 : !one\n })"
    EXPECT_ROW("%start = stablehlo.negate %two : !one\n"
               "%grid = stablehlo.broadcast %row, sizes = [3] : (!row) -> tensor<3x4xi32>\n"
               "%result = \"stablehlo.reduce\"(%grid, %start) " ADD_TWO_MORE
               "{dimensions = array<i64: 0>} : (tensor<3x4xi32>, !one) -> !row",
               4, 7, 10, 13);
    EXPECT_ROW("%at = stablehlo.constant dense<[3]> : tensor<1xi32>\n"
               "%result = \"stablehlo.scatter\"(%row, %at, %one) " ADD_TWO_MORE
               "{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], "
               "scatter_dims_to_operand_dims = [0]>} : (!row, tensor<1xi32>, !one) -> !row",
               0, 1, 2, 6);
}

TEST(a_reducer_may_widen_its_operands) {
    EXPECT_ROW("%grid = stablehlo.constant dense<100> : tensor<3x4xi8>\n"
               "%start = stablehlo.constant dense<0> : tensor<i8>\n"
               "%result = \"stablehlo.reduce\"(%grid, %start) ({ ^bb0(%a: !one, %b: !one):\n"
               "  %0 = stablehlo.add %a, %b : !one\n stablehlo.return %0 : !one\n"
               "}) {dimensions = array<i64: 0>} : (tensor<3x4xi8>, tensor<i8>) -> !row",
               300, 300, 300, 300);
}

TEST(tuples_pass_through_branches) {
    EXPECT_ROW("%inner = stablehlo.tuple %two, %row : tuple<!one, !row>\n"
               "%yes = stablehlo.constant dense<true> : tensor<i1>\n"
               "%branch = stablehlo.negate %row : !row\n"
               "%chosen = \"stablehlo.if\"(%yes) ({\n"
               "  %0 = stablehlo.tuple %one, %branch : tuple<!one, !row>\n"
               "  stablehlo.return %0 : tuple<!one, !row>\n"
               "}, { stablehlo.return %inner : tuple<!one, !row> }) : (tensor<i1>) -> tuple<!one, !row>\n"
               "%result = stablehlo.get_tuple_element %chosen[1] : (tuple<!one, !row>) -> !row",
               0, -1, -2, -3);
}

TEST(a_device_that_is_sent_nothing_gets_zeros) {
    EXPECT_ROW("%result = \"stablehlo.collective_permute\"(%row) "
               "{source_target_pairs = dense<> : tensor<0x2xi64>} : (!row) -> !row",
               0, 0, 0, 0);
}

TEST(faults_are_named_at_their_op) {
    expect_op_refusal("%result = stablehlo.reshape %one : (!one) -> !row", "reshape");
    expect_op_refusal("%result = \"stablehlo.optimization_barrier\"(%one) : (!one) -> !row",
                      "gives s32[], but declares s32[4]");
    expect_op_refusal("%result = \"stablehlo.blend\"(%row, %row, %row) : (!row, !row, !row) -> !row",
                      "the op 'blend' is unknown");
    expect_op_refusal("%result = func.call @absent() : () -> !row", "'absent', which is not defined");
    expect_op_refusal("%result = stablehlo.cholesky %row : !row", "needs square matrices of floats");
    expect_op_refusal("%result = \"stablehlo.all_gather\"(%row) {replica_groups = dense<[[0, 1]]> : "
                      "tensor<1x2xi64>} : (!row) -> !row",
                      "several devices");
    expect_op_refusal("%result = stablehlo.custom_call @f() {backend_config = {all = [1]}} : () -> !row",
                      "cannot pass on 'all'");
    expect_refusal("func.func @main(%x: tensor<!quant.uniform<i8:f32, 1.0>>) {\nreturn\n}", 1, "quantized");
    expect_refusal("func.func @main() {\ncall @main() : () -> ()\nreturn\n}", 1, "'main' calls itself");
    expect_refusal("func.func @main(%x: tensor<f32>) -> tensor<i1> {\nreturn %x : tensor<f32>\n}", 2,
                   "the type that its function declares");
    expect_refusal("func.func @a() {\nreturn\n}\nfunc.func @b() {\nreturn\n}", 0, "one public function");
    expect_refusal("module attributes {mhlo.num_replicas = 2 : i32} {}", 1, "several devices");
}

TEST(deep_calls_and_doubling_tuples_are_refused) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (int at = 0; at < 300; at++)
        fprintf(stream, "func.func private @f%d() {\ncall @f%d() : () -> ()\nreturn\n}\n", at, at + 1);
    fputs("func.func @main() {\ncall @f0() : () -> ()\nreturn\n}\n", stream);
    fflush(stream);
    expect_refusal(text, 0, "nest over 200 deep");
    assert_int_equal(fseek(stream, 0, SEEK_SET), 0);
    fputs("!t0 = tuple<>\n", stream);
    for (int at = 0; at < 60; at++)
        fprintf(stream, "!t%d = tuple<!t%d, !t%d>\n", at + 1, at, at);
    fputs("func.func @main(%x: !t60) {\nreturn\n}\n", stream);
    fclose(stream);
    expect_refusal(text, 62, "too large");
    free(text);
}

static size_t load(const char *path, char *buffer, size_t capacity) {
    FILE *file = fopen(path, "rb");
    size_t length = file ? fread(buffer, 1, capacity, file) : 0;
    if (file)
        fclose(file);
    assert_in_range(length, 1, capacity - 1);
    return length;
}

static void expect_mixed_call(Module *module) {
    const Node *node = NULL;
    for (int at = 0; at < module->entry->node_count; at++)
        node = module->entry->nodes[at]->opcode == OP_CUSTOM_CALL ? module->entry->nodes[at] : node;
    assert_non_null(node);
    const Origin *origin = node->position.origin;
    assert_string_equal(origin->file, "user.py");
    assert_string_equal(origin->function, "inner");
    assert_true(origin->line == 12 && origin->column == 4);
    assert_true(integers_equal(node->attributes[CUSTOM_CALL_ALIASES], INTEGERS(-1, 1)));
    assert_true(shapes_equal(node->operands[1]->shape, shape_of(TYPE_F32, INTEGERS(4, 2))));

    CustomCall call = custom_call_of(&module->arena, node->attributes[CUSTOM_CALL_RECORD].values);
    assert_string_equal(call.target, "handler");
    assert_true(call.operands[0].is_token && call.results[0].is_token && call.configuration.count == 4);
    const CallAttribute *entries = call.configuration.data, *sizes = entries[1].data;
    assert_true(entries[0].type == TYPE_U8 && *(const uint8_t *)entries[0].data == 7);
    assert_true(sizes->kind == CALL_ARRAY && sizes->count == 2);
    assert_memory_equal(sizes->data, ((int32_t[]){5, 5}), 8);
    assert_memory_equal(entries[2].data, "fast", 4);
    assert_true(entries[3].type == TYPE_F32 && *(const float *)entries[3].data == 0.5F);
}

TEST(both_forms_give_the_signature_the_call_and_its_origin) {
    static const char *const paths[] = {"tests/data/mixed.mlir", "tests/data/mixed.mlirbc"};
    for (int at = 0; at < COUNT_OF(paths); at++) {
        char input[8192];
        size_t length = load(paths[at], input, sizeof input);
        assert_true(mlir_is_format_of(input, length));
        Module module;
        Signature signature;
        assert_string_equal(import(&module, input, length, &signature).message, "");
        assert_string_equal(module.name, "mixed");
        const Port *ports = signature.parameters;
        assert_true(ports[0].may_donate && ports[0].aliased_result == 1 && !ports[0].is_token);
        assert_true(!ports[1].may_donate && ports[1].is_token && !ports[1].memory_kind);
        assert_true(ports[2].may_donate && ports[2].aliased_result == -1);
        assert_string_equal(ports[2].memory_kind, "pinned_host");
        assert_true(signature.results[0].is_token && !signature.results[1].is_token);
        assert_memory_equal(module.donated, ((bool[]){true, false, true}), 3);
        assert_memory_equal(module.entry->results[2]->data, "\1\0\0\1\1\0\0\0\1", 9);
        expect_mixed_call(&module);
        module_release(&module);
    }
}

TEST(only_a_layout_that_is_not_row_major_is_reported) {
    static const char *const layouts[] = {"default", "auto",          "{}", "{1,0}", "{0,1}",
                                          "{2,1}",   "{1,0:T(8,128)}"};
    enum { PLAIN_COUNT = 4 };
    for (int at = 0; at < COUNT_OF(layouts); at++) {
        char text[200];
        snprintf(text, sizeof text,
                 "func.func @main(%%x: tensor<2x3xf32> {mhlo.layout_mode = \"%s\"}) { return }", layouts[at]);
        Module module;
        Signature signature;
        assert_string_equal(import(&module, text, strlen(text), &signature).message, "");
        const char *layout = signature.parameters[0].layout;
        assert_string_equal(layout ? layout : "", at < PLAIN_COUNT ? "" : layouts[at]);
        module_release(&module);
    }
}

// `import` holds each outcome to be an error or a sound graph.
TEST(damaged_bytecode_is_refused_or_sound) {
    static const uint8_t changes[] = {0x01, 0x02, 0x10, 0xFF};
    char input[8192];
    size_t length = load("tests/data/mixed.mlirbc", input, sizeof input);
    for (size_t at = 0; at < length; at++) {
        Module module;
        assert_true(import(&module, input, at, &(Signature){0}).failed);
        module_release(&module);
        char original = input[at];
        for (int change = 0; change < COUNT_OF(changes); change++) {
            input[at] = (char)(original ^ changes[change]);
            import(&module, input, length, &(Signature){0});
            module_release(&module);
        }
        input[at] = original;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_and_branches_capture_through_several_levels),
        cmocka_unit_test(regions_on_scalars_capture_too),
        cmocka_unit_test(a_reducer_may_widen_its_operands),
        cmocka_unit_test(tuples_pass_through_branches),
        cmocka_unit_test(a_device_that_is_sent_nothing_gets_zeros),
        cmocka_unit_test(faults_are_named_at_their_op),
        cmocka_unit_test(deep_calls_and_doubling_tuples_are_refused),
        cmocka_unit_test(both_forms_give_the_signature_the_call_and_its_origin),
        cmocka_unit_test(only_a_layout_that_is_not_row_major_is_reported),
        cmocka_unit_test(damaged_bytecode_is_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
