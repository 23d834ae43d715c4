// JAX's tests cover the plugin's meaning. These put its lifetimes under the sanitizers.
#include "plugin_calls.h"

#include <string.h>

#include "unit.h"

enum { LENGTH = 300, F32 = 11, UNCHANGED_FOR_LIFE = 2 };

static const char PROGRAM[] = "func.func public @main(%x: tensor<300xf32> {tf.aliasing_output = 0 : i32}) -> "
                              "tensor<300xf32> {\n"
                              "  %y = stablehlo.add %x, %x : tensor<300xf32>\n"
                              "  return %y : tensor<300xf32>\n"
                              "}";

static Call succeed(Call call) {
    assert_null(call.failure);
    return call;
}

#define CALL(place, ...) succeed(TRY(place, __VA_ARGS__))

static void expect_refusal(Call call, const char *part) {
    assert_non_null(call.failure);
    assert_non_null(strstr(TRY(MESSAGE, {call.failure}).words[1].pointer, part));
    TRY(DESTROY_FAILURE, {call.failure});
}

static const void *open_client(const char *target) {
    NamedValue option = NAMED_VALUE("target", VALUE_TEXT, .text = target, strlen(target));
    return CALL(CREATE_CLIENT, {&option}, N(1)).words[6].pointer;
}

static Call try_compile(const void *client, size_t bytes) {
    HostProgram program = {.code = (char *)PROGRAM, bytes, "mlir", 4};
    return TRY(COMPILE, {client}, {&program});
}

static Call try_run(const void *executable, const void *parameter, const void **result) {
    const void *parameters = &parameter;
    Word options[16] = {0};
    return TRY(EXECUTE, {executable}, {options}, {&parameters}, N(1), N(1), {&result});
}

static void count_call(void *failure, void *count) {
    *(int *)count += !failure;
}

static void run_through_life(const char *target, bool borrows) {
    _Alignas(64) float values[LENGTH] = {[LENGTH - 1] = 3}, copy[LENGTH] = {0};
    const void *client = open_client(target), *first = NULL, *second = NULL, *third = NULL;
    expect_refusal(try_compile(client, sizeof PROGRAM / 2), "fusee: ");
    const void *executable = succeed(try_compile(client, strlen(PROGRAM))).words[4].pointer;
    Call saved = CALL(SERIALISE, {executable});
    CALL(DESTROY_EXECUTABLE, {executable});
    expect_refusal(TRY(DESERIALISE, {client}, saved.words[1], N(saved.words[2].number - 1)), "damaged");
    executable = CALL(DESERIALISE, {client}, saved.words[1], saved.words[2]).words[3].pointer;
    saved.words[4].release(saved.words[3].pointer);

    Call put = succeed(TRY(FROM_HOST, {client}, {values}, N(F32), {(int64_t[]){LENGTH}}, N(1), N(0), N(0),
                           N(UNCHANGED_FOR_LIFE)));
    int returns = 0;
    CALL(WHEN_READY, put.words[11], {.listener = count_call}, {&returns});
    CALL(DESTROY_EVENT, put.words[11]);
    assert_int_equal(returns, !borrows);
    succeed(try_run(executable, put.words[12].pointer, &first));
    assert_int_equal(returns, 1);
    expect_refusal(try_run(executable, put.words[12].pointer, &second), "deleted or donated");
    CALL(DESTROY_BUFFER, put.words[12]);

    // A view outlasts both its buffer's donation and its handle.
    CALL(HOLD, {first});
    const float *view = CALL(ADDRESS, {first}).words[1].pointer;
    succeed(try_run(executable, first, &second));
    CALL(DESTROY_BUFFER, {first});
    succeed(try_run(executable, second, &third));
    CALL(DESTROY_BUFFER, {second});
    CALL(DESTROY_EXECUTABLE, {executable});
    CALL(TO_HOST, {third}, N(0), {copy}, N(sizeof copy));
    assert_true(values[LENGTH - 1] == 3 && view[LENGTH - 1] == 6 && copy[LENGTH - 1] == 24);
    CALL(DROP, {first});
    CALL(DESTROY_BUFFER, {third});
    CALL(DESTROY_CLIENT, {client});
}

TEST(everything_is_given_back_on_the_cpu) {
    run_through_life("cpu", true);
}

TEST(everything_is_given_back_on_a_gpu) {
    run_through_life("cuda-sim", false);
}

TEST(unknown_options_and_calls_are_refused) {
    NamedValue option = NAMED_VALUE("devices", VALUE_INTEGER, .integer = 2, 1);
    expect_refusal(TRY(CREATE_CLIENT, {&option}, N(1)), "the client option 'devices' is not supported");
    expect_refusal(TRY(137, N(0)), "not supported");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(everything_is_given_back_on_the_cpu),
                                       cmocka_unit_test(everything_is_given_back_on_a_gpu),
                                       cmocka_unit_test(unknown_options_and_calls_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
