// Custom calls, donation and stopping, from HLO text to a run on the CPU and on the simulated GPU.
#include "hlo_testing.h"

#include "api/api.h"
#include "ffi/frame.h"
#include "reference/reference.h"

#define CALL(target) ", custom_call_target=\"" target "\", api_version=API_VERSION_TYPED_FFI"
#define EFFECT CALL("note") ", custom_call_has_side_effect=true "
#define NOTE(name, value) name " = () custom-call(" value ")" EFFECT
#define BELOW(limit) "c { i = s32[] parameter(0) r = compare(i, s32[] constant(" limit ")), direction=LT } "
#define NEXT "r = add(i, s32[] constant(1)) } "

static const char *const targets[] = {"cpu", "cuda-sim"};
static char notes[200];

// Writes its first operand down, and gives it as its result if it has one.
static FfiFailure *note(FfiFrame *frame) {
    int32_t value = frame->operands.count ? *(int32_t *)frame->operands.buffers[0]->data : -1;
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%d ", value);
    if (frame->results.count && frame->results.buffers[0]->data)
        *(int32_t *)frame->results.buffers[0]->data = value;
    return NULL;
}

// Adds each element's position in memory to it, in place.
static FfiFailure *add_positions(FfiFrame *frame) {
    const FfiBuffer *result = frame->results.buffers[0];
    assert_ptr_equal(result->data, frame->operands.buffers[0]->data);
    assert_true(result->rank == 2 && result->sizes[0] == 2 && result->sizes[1] == 3);
    for (int at = 0; at < 6; at++)
        ((int32_t *)result->data)[at] += at;
    return NULL;
}

static void call_back(void *callable, int operands, int results, const FfiCallbackArray *arrays,
                      char *message, size_t capacity) {
    int32_t value = *(int32_t *)arrays[0].data;
    assert_true(operands == 1 && results == 1);
    assert_string_equal(arrays[0].type, "s32");
    *(int32_t *)arrays[1].data = value + 1;
    snprintf(message, capacity, "%s", value == 3 ? (const char *)callable : "");
}

static void find_handlers(const char *target, FfiHandlers *found) {
    found->execute = strcmp(target, "note") == 0  ? (void *)note
                     : strcmp(target, "add") == 0 ? (void *)add_positions
                                                  : NULL;
    found->callback = strcmp(target, "callback") == 0 ? call_back : NULL;
}

static bool call_from_reference(void *state, const Node *node, void *const *arrays, Error *error) {
    (void)state;
    Integers record = node->attributes[CUSTOM_CALL_RECORD];
    int64_t words[200] = {record.count};
    memcpy(words + 1, record.values, (size_t)record.count * sizeof *words);
    FfiCalls *calls = ffi_bind(words, (record.count + 1) * (int64_t)sizeof *words,
                               (FfiRegistry){find_handlers, NULL}, error);
    bool succeeded = calls && ffi_call(&(FfiRun){.calls = calls}, 0, arrays, error);
    ffi_release(calls);
    return succeeded;
}

static FuseeModule *read_module(const char *text) {
    Error error = {0};
    FuseeModule *module = api_read(text, strlen(text), &error);
    if (!module)
        fail_msg("%d:%d: %s in\n%s", error.position.line, error.position.column, error.message, text);
    return module;
}

static CompileOptions options_for(const char *target, bool checked) {
    CompileOptions options = {.checked = checked, .registry.find_handlers = find_handlers};
    assert_true(api_choose_target(target, &options, &(Error){0}));
    return options;
}

static FuseeExecutable *compile(const FuseeModule *module, const char *target, bool checked) {
    Error error = {0};
    FuseeExecutable *executable = api_compile(module, options_for(target, checked), &error);
    if (!executable)
        fail_msg("%s", error.message);
    return executable;
}

static FuseeModule *optimise_and_read_back(const FuseeModule *module) {
    char *text = NULL;
    FILE *stream = open_memstream(&text, &(size_t){0});
    assert_true(api_print(module, options_for("cpu", true), "hlo", stream, &(Error){0}));
    fclose(stream);
    FuseeModule *again = read_module(text);
    free(text);
    return again;
}

// Runs the program in every way that there is. It may have one parameter and one result.
static void expect_run(const char *text, const void *input, const void *wanted, size_t bytes,
                       const char *noted) {
    FuseeModule *module = read_module(text), *again = optimise_and_read_back(module);
    for (int way = 0; way < 6; way++) {
        char output[100] = {0};
        Error error = {0};
        *notes = 0;
        FuseeExecutable *executable = way < 4 ? compile(module, targets[way / 2], way % 2) : NULL;
        bool ran = executable
                       ? api_run(executable, &input, (void *[]){output}, &error)
                       : reference_run_calling((way == 4 ? module : again)->source.entry, call_from_reference,
                                               NULL, &input, (void *[]){output}, &error);
        if (!ran || strcmp(notes, noted) != 0 || memcmp(output, wanted, bytes) != 0)
            fail_msg("way %d: %s noted '%s', not '%s', in\n%s", way, error.message, notes, noted, text);
        fusee_executable_release(executable);
    }
    fusee_module_release(module);
    fusee_module_release(again);
}

static void side_effects_happen_once_each_and_in_order(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"e { x = s32[] parameter(0) " NOTE("a", "x") NOTE("b", "x") NOTE("n", "") "r = tuple() }",
         "7 7 -1 "},
        {"f { x = s32[] parameter(0) " NOTE(
             "a",
             "x") "}"
                  "e { x = s32[] parameter(0) a = call(x), to_apply=f b = call(x), to_apply=f r = tuple() }",
         "7 7 "},
        // Tokens alone make an effect.
        {"e { x = s32[] parameter(0) t = after-all() a = (s32[], token[]) custom-call(x, t)" CALL(
             "note") " b = (s32[], token[]) custom-call(negate(x), t)" CALL("note") " r = tuple() }",
         "7 -7 "},
        // Without one, a call is merged with its equal, or dropped.
        {"e { x = s32[] parameter(0) a = s32[] custom-call(x)" CALL("note") " b = s32[] custom-call(x)" CALL(
             "note") " c = s32[] custom-call(negate(x))" CALL("note") " r = add(a, b) }",
         "7 "},
        // The first call's operand could share a kernel with a value that waits for the second call.
        {"e { x = s32[] parameter(0) n = negate(x) " NOTE("a", "n") "b = s32[] custom-call(x)" EFFECT
                                                                    "r = multiply(n, b) }",
         "-7 7 "},
        // Loops whose results nobody wants: an invariant call, one trip, no trip, and an effect in the test.
        {BELOW("3") "b { i = s32[] parameter(0) " NOTE("a", "s32[] constant(5)") NEXT
         "e { w = while(s32[] constant(0)), condition=c, body=b r = tuple() }",
         "5 5 5 "},
        {BELOW("1") "b { i = s32[] parameter(0) " NOTE("a", "i") NEXT
         "e { w = while(s32[] constant(0)), condition=c, body=b v = while(s32[] constant(0)), condition=c, "
         "body=b"
         " r = tuple() }",
         "0 0 "},
        {BELOW("0") "b { i = s32[] parameter(0) " NOTE("a", "") NEXT
         "e { w = while(s32[] parameter(0)), condition=c, body=b }",
         ""},
        {"c { i = s32[] parameter(0) " NOTE("a",
                                            "i") "r = compare(i, s32[] constant(2)), direction=LT }"
                                                 "b { i = s32[] parameter(0) " NEXT
                                                 "e { w = while(s32[] constant(0)), condition=c, body=b }",
         "0 1 2 "},
        {"c { p = () parameter(0) " NOTE("a", "") "r = pred[] constant(false) } b { p = () parameter(0) }"
                                                  "e { w = while(tuple()), condition=c, body=b }",
         "-1 "},
        // Hoisting other work leaves the call behind.
        {"c { p = (s32[], s32[]) parameter(0) i = get-tuple-element(p), index=0"
         "    r = compare(i, s32[] constant(2)), direction=LT }"
         "b { p = (s32[], s32[]) parameter(0) i = get-tuple-element(p), index=0 x = get-tuple-element(p), "
         "index=1 " NOTE("a", "multiply(x, x)") "r = tuple(add(i, s32[] constant(1)), x) }"
                                                "e { w = while(tuple(s32[] constant(0), s32[] "
                                                "parameter(0))), condition=c, body=b r = tuple() }",
         "49 49 "},
        // A loop is kept for its effect, and only then is its one result found to be needed.
        {BELOW("9") "b { i = s32[] parameter(0) " NOTE("a", "i") NEXT
         "e { w = while(s32[] parameter(0)), condition=c, body=b " NOTE("a", "w") "r = tuple() }",
         "7 8 9 "},
        // Small branches are not both run, here inside a loop.
        {"t { i = s32[] parameter(0) " NOTE("a", "") "} f { i = s32[] parameter(0) " NOTE("a", "i") "}" BELOW(
             "4") "b { i = s32[] parameter(0) p = compare(i, s32[] constant(2)), direction=EQ"
                  "    a = conditional(p, i, i), true_computation=t, false_computation=f " NEXT
                  "e { w = while(s32[] constant(0)), condition=c, body=b r = tuple() }",
         "0 1 -1 3 "},
    };
    for (int at = 0; at < COUNT_OF(cases); at++)
        expect_run(cases[at][0], &(int32_t){7}, "", 0, cases[at][1]);
}

static void a_handler_works_in_place_in_its_own_layout(void **state) {
    (void)state;
    expect_run(
        "e { x = s32[2,3] parameter(0) y = s32[2,3]{0,1} custom-call(x)" CALL(
            "add") ", operand_layout_constraints={s32[2,3]{0,1}}, output_to_operand_aliasing={{}: (0, {})}"
                   " r = add(x, y) }",
        (int32_t[]){10, 20, 30, 40, 50, 60}, (int32_t[]){20, 42, 64, 81, 103, 125}, 24, "");
    // The operand is the caller's, and is still needed.
    expect_run("e { x = s32[2,3] parameter(0) y = s32[2,3] custom-call(x)" CALL(
                   "add") ", output_to_operand_aliasing={{}: (0, {})} r = subtract(y, x) }",
               (int32_t[]){10, 20, 30, 40, 50, 60}, (int32_t[]){0, 1, 2, 3, 4, 5}, 24, "");
    // A complex number's parts lie side by side: the handler copies the first real part.
    expect_run("e { x = c64[1] parameter(0) y = s32[] custom-call(negate(x))" CALL("note") "}",
               (int32_t[]){INT32_MIN + 9, 1}, &(int32_t){9}, 4, "9 ");
}

static void a_failure_ends_the_run_with_its_message(void **state) {
    (void)state;
    FuseeModule *module =
        read_module(BELOW("9") "b { i = s32[] parameter(0) " NOTE("a", "i") "r = s32[] custom-call(i)" CALL(
            "callback") ", backend_config={index = 1 : ui64} }"
                        "e { w = while(s32[] constant(0)), condition=c, body=b " NOTE("a", "w") "}");
    struct {
        const char **callables;
        uint32_t count;
    } list = {(const char *[]){"the wrong one", "three is too many"}, 2};
    for (int at = 0; at < COUNT_OF(targets); at++) {
        FuseeExecutable *executable = compile(module, targets[at], false);
        Error error = {0}, lack = {0};
        *notes = 0;
        assert_false(api_run_request(
            executable, &(RunRequest){&(FfiUserData){1, &list}, .user_data_count = 1}, NULL, NULL, &error));
        assert_string_equal(error.message, "three is too many");
        assert_string_equal(notes, "0 1 2 3 ");
        assert_false(api_run(executable, NULL, NULL, &lack));
        assert_non_null(strstr(lack.message, "not given the function"));
        fusee_executable_release(executable);
    }
    fusee_module_release(module);
}

static void what_cannot_be_called_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"cpu", "e { a = s32[] custom-call()" CALL("nobody") "}", "'nobody' is not supported"},
        {"cuda-sim", "e { a = s32[] custom-call()" CALL("nobody") "}", "'nobody' is not supported"},
        {"cpu", "e { a = s4[] custom-call()" CALL("note") "}", "'note' works on s4"},
        {"cpu", "e { a = s32[] custom-call()" CALL("callback") "}", "'index'"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        FuseeModule *module = read_module(cases[at][1]);
        Error error = {0};
        assert_null(api_compile(module, options_for(cases[at][0], false), &error));
        assert_non_null(strstr(error.message, cases[at][2]));
        fusee_module_release(module);
    }
}

static void faulty_calls_are_refused_where_they_stand(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {", backend_config={a = ^300 : i8}", "out of range"},
        {", backend_config={a = ^1.5 : i32}", "expected"},
        {", backend_config={a = 1 : ^f16}", "f32 or f64"},
        {", backend_config={a = ^[1]}", "value"},
        {", backend_config={a = ^\"\\q\"}", "unknown escape"},
        {", backend_config={a = dense<^[1, 2]> : tensor<3xi32>}", "do not fill"},
        {", backend_config={a = dense<^\"0x010\"> : tensor<1xi8>}", "hexadecimal"},
        {", backend_config={a = dense<^1> : tensor<99999999999x99999999999xi8>}", "64 MiB"},
        {", output_to_operand_aliasing={^{}: (1, {})}", "no operand"},
        {", operand_layout_constraints={^f32[3]}", "should be f32[3]"},
        {", ^api_version=API_VERSION_TYPED_FFI", "given twice"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char text[300];
        snprintf(text, sizeof text, "e { a = s32[] custom-call(s32[] parameter(0))" CALL("f") "%s }",
                 cases[at][0]);
        expect_refusal(text, cases[at][1]);
    }
    expect_refusal("e { a = s32[] ^custom-call()" CALL("f") ", backend_config={a = 1, a = 2} }", "one name");
    expect_refusal("e { a = s8[] ^custom-call(s32[] parameter(0))" CALL(
                       "f") ", output_to_operand_aliasing={{}: (0, {})} }",
                   "another size");
    expect_refusal("f { x = s32[] parameter(0) " NOTE(
                       "a", "x") "r = negate(x) }"
                                 "e { m = ^map(s32[2] parameter(0)), dimensions={0}, to_apply=f }",
                   "side effects");
}

static void spellings_of_one_configuration_agree(void **state) {
    static const char *const pairs[][2] = {
        {"b = 1, a = 2.0", "a = 0x4000000000000000 : f64, \"b\" = 1 : si64"},
        {"a = array<i16: 258, 258>", "a = dense<258> : tensor<2xi16>"},
        {"a = dense<[[1], [2]]> : tensor<2x1xui8>", "a = dense<\"0x0102\"> : tensor<2xui8>"},
        {"a = array<f32>", "a = dense<> : tensor<0xf32>"},
        {"a = \"\\n\\\"\"", "a = \"\\0A\\22\""},
    };
    const Graph *previous = NULL;
    for (int at = 0; at < COUNT_OF(pairs); at++) {
        const Graph *graphs[2];
        for (int side = 0; side < 2; side++) {
            char text[300];
            snprintf(text, sizeof text, "e { a = s32[] custom-call()" CALL("f") ", backend_config={%s} }",
                     pairs[at][side]);
            graphs[side] = read_good(*state, text);
        }
        assert_true(graphs[0] == graphs[1] && graphs[0] != previous);
        previous = graphs[0];
    }
}

// ---- Donation

static void a_result_shares_only_memory_that_it_safely_can(void **state) {
    (void)state;
    enum { COUNT = 1003 };
    // The second string gives each result's donor, or '-'.
    static const char *const cases[][2] = {
        {"r = add(y, y)", "1"},
        {"n = add(x, x) r = tuple(n, multiply(n, y))", "01"},
        {"r = tuple(add(x, x), negate(x), y)", "-01"},
        {"s = add(x, y) r = reverse(s), dimensions={0}", "-"},
        {"r = dynamic-update-slice(x, s32[1] reshape(i), i)", "0"},
        {"v = reverse(x), dimensions={0} r = tuple(dynamic-update-slice(x, s32[1] reshape(i), i), add(v, y))",
         "01"},
        {"r = conditional(i, x, x), branch_computations={{a = s32[1003] parameter(0) n = negate(a)}, {a = "
         "s32[1003] parameter(0)}}",
         "0"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char text[400], donors[4] = "";
        snprintf(text, sizeof text,
                 "e { x = s32[1003] parameter(0) y = s32[1003] parameter(1) i = s32[] parameter(2) %s }",
                 cases[at][0]);
        FuseeModule *module = read_module(text);
        module->source.donated = (bool[]){true, true, false};
        FuseeExecutable *executable = compile(module, "cpu", false);
        int32_t inputs[2][COUNT], wanted[3][COUNT], fresh[3][COUNT];
        for (int element = 0; element < 2 * COUNT; element++)
            inputs[element / COUNT][element % COUNT] = element;
        const void *parameters[] = {inputs[0], inputs[1], &(int32_t){0}};
        void *results[3] = {0};
        Footprint footprint = executable->footprint;
        for (const Slot *slot = footprint.slots; slot < footprint.slots + footprint.slot_count; slot++)
            if (slot->kind == SLOT_RESULT) {
                donors[slot->place] = (char)(slot->has_donor ? '0' + slot->donor : '-');
                results[slot->place] = slot->has_donor ? inputs[slot->donor] : fresh[slot->place];
            }
        assert_string_equal(donors, cases[at][1]);
        assert_true(reference_run(module->source.entry, parameters,
                                  (void *[]){wanted[0], wanted[1], wanted[2]}, &(Error){0}));
        assert_true(api_run(executable, parameters, results, &(Error){0}));
        for (int result = 0; donors[result]; result++)
            assert_memory_equal(results[result], wanted[result], sizeof *wanted);
        fusee_executable_release(executable);
        fusee_module_release(module);
    }
}

// ---- Stopping

static bool stop_at_third_time(void *state) {
    return ++*(int *)state == 3;
}

static void endless_loops_can_be_stopped(void **state) {
    (void)state;
    // One that is inline, one that calls its kernels, and an inner one with a call after it.
    static const char *const bodies[] = {"w = copy(x)", "w = copy(x)",
                                         "w = while(x), condition=c, body=b " NOTE("a", "")};
    for (int at = 0; at < 5; at++) {
        char text[800];
        snprintf(
            text, sizeof text,
            "s { x = s32[] parameter(0) y = s32[] parameter(1) r = maximum(x, y) }"
            "c { x = s32[%1$d] parameter(0) m = reduce(x, s32[] constant(0)), dimensions={0}, to_apply=s"
            "    r = compare(m, s32[] constant(0)), direction=GE }"
            "b { x = s32[%1$d] parameter(0) r = not(x) } o { x = s32[%1$d] parameter(0) %2$s r = negate(w) }"
            "e { i = s32[%1$d] iota(), iota_dimension=0 w = while(i), condition=c, body=o }",
            at % 3 == 1 ? 99999 : 1, bodies[at % 3]);
        FuseeModule *module = read_module(text);
        FuseeExecutable *executable = compile(module, targets[at / 3], false);
        void *result = malloc(99999 * sizeof(int32_t));
        int asked = 0;
        *notes = 0;
        Error error = {0};
        assert_false(api_run_request(executable,
                                     &(RunRequest){.should_stop = stop_at_third_time, .stop_state = &asked},
                                     NULL, &result, &error));
        assert_string_equal(error.message, "the run was interrupted");
        assert_true(asked == 3 && !*notes);
        free(result);
        fusee_executable_release(executable);
        fusee_module_release(module);
    }
}

// A loop inside one GPU kernel pauses every 4,096 turns.
static void a_loop_goes_on_where_it_paused(void **state) {
    (void)state;
    FuseeModule *module = read_module(
        "c { i = s32[] parameter(0) r = compare(i, s32[] constant(0)), direction=NE }"
        "b { i = s32[] parameter(0) " NEXT "e { w = while(s32[] parameter(0)), condition=c, body=b }");
    FuseeExecutable *executable = compile(module, "cuda-sim", true);
    for (int32_t turns = 4095; turns <= 4097; turns++) {
        int32_t result = 1, asked = 0;
        assert_true(api_run_request(executable,
                                    &(RunRequest){.should_stop = stop_at_third_time, .stop_state = &asked},
                                    (const void *[]){&(int32_t){-turns}}, (void *[]){&result}, &(Error){0}));
        assert_true(result == 0 && asked == (turns >= 4096));
    }
    fusee_executable_release(executable);
    fusee_module_release(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(side_effects_happen_once_each_and_in_order),
        cmocka_unit_test(a_handler_works_in_place_in_its_own_layout),
        cmocka_unit_test(a_failure_ends_the_run_with_its_message),
        cmocka_unit_test(what_cannot_be_called_is_refused_by_name),
        cmocka_unit_test(faulty_calls_are_refused_where_they_stand),
        MODULE_TEST(spellings_of_one_configuration_agree),
        cmocka_unit_test(a_result_shares_only_memory_that_it_safely_can),
        cmocka_unit_test(endless_loops_can_be_stopped),
        cmocka_unit_test(a_loop_goes_on_where_it_paused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
