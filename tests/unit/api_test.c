// The C API, through fusee.h alone. Tests that compile run once for each target.
#include <fenv.h>
#include <fusee.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "unit.h"

enum { ROWS = 300, COLUMNS = 257, CALLERS = 4 };

static const char row_sums[] =
    "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }\n"
    "ENTRY main {\n"
    "  matrix = s32[300,257] parameter(0)\n"
    "  start = s32[] parameter(1)\n"
    "  ROOT sums = s32[300] reduce(matrix, start), dimensions={1}, to_apply=sum\n"
    "}";

static FuseeModule *read_text(const char *text) {
    FuseeModule *module = fusee_module_read(text, strlen(text), NULL);
    assert_non_null(module);
    return module;
}

TEST(a_module_describes_its_arrays) {
    FuseeModule *module = read_text(row_sums);
    assert_int_equal(fusee_parameter_count(module), 2);
    assert_int_equal(fusee_result_count(module), 1);
    FuseeShape matrix = fusee_parameter_shape(module, 0);
    assert_string_equal(matrix.type, "s32");
    assert_int_equal(matrix.rank, 2);
    assert_int_equal(matrix.sizes[1], COLUMNS);
    assert_int_equal(fusee_result_shape(module, 0).bytes, ROWS * 4);
    assert_null(fusee_parameter_shape(module, -1).type);
    assert_null(fusee_result_shape(module, 1).type);
    fusee_module_release(module);
}

TEST(errors_give_cause_and_place) {
    FuseeError error;
    const char *text = "ENTRY main {\n  ROOT x = f32[] frobnicate()\n}";
    assert_null(fusee_module_read(text, strlen(text), NULL));
    assert_null(fusee_module_read(text, strlen(text), &error));
    assert_int_equal(error.line, 2);
    assert_true(error.column > 1 && strstr(error.message, "frobnicate"));
    assert_null(fusee_module_read_file("examples/absent.hlo", &error));
    assert_true(error.line == 0 && strstr(error.message, "No such file"));

    FuseeModule *module = fusee_module_read_file("examples/softmax.hlo", &error);
    assert_non_null(module);
    assert_null(fusee_compile(module, "abacus", 0, &error));
    assert_non_null(strstr(error.message, "abacus"));
    assert_null(fusee_compile(module, "reference", -1, &error));
    assert_non_null(strstr(error.message, "thread count"));
    FILE *full = fopen("/dev/full", "w");
    if (full) {
        assert_false(fusee_print(module, "reference", "hlo", full, &error));
        fclose(full);
    }
    assert_non_null(strstr(error.message, "cannot write"));
    fusee_module_release(module);
    fusee_module_release(NULL);
    fusee_executable_release(NULL);
}

typedef struct {
    const char *target;
    FuseeModule *module;
    FuseeExecutable *executable;
    int32_t matrix[ROWS][COLUMNS];
    atomic_int next_start, right_runs;
} Shared;

static void run_and_count(Shared *shared, const FuseeExecutable *executable) {
    int32_t start = shared->next_start++, sums[ROWS];
    bool right =
        executable && fusee_run(executable, (const void *[]){shared->matrix, &start}, (void *[]){sums}, NULL);
    for (int row = 0; right && row < ROWS; row++)
        right = sums[row] == start + row * COLUMNS;
    shared->right_runs += right;
}

static void *compile_and_run(void *state) {
    Shared *shared = state;
    for (int threads = 0; threads < 4; threads++) {
        FuseeExecutable *own = fusee_compile(shared->module, shared->target, threads, NULL);
        run_and_count(shared, own);
        run_and_count(shared, shared->executable);
        fusee_executable_release(own);
    }
    return NULL;
}

static void threads_share_modules_and_executables(void **target) {
    static Shared shared;
    shared = (Shared){.target = *target, .module = read_text(row_sums)};
    for (int at = 0; at < ROWS * COLUMNS; at++)
        shared.matrix[at / COLUMNS][at % COLUMNS] = at / COLUMNS;
    shared.executable = fusee_compile(shared.module, shared.target, 3, NULL);
    pthread_t callers[CALLERS];
    for (int at = 0; at < CALLERS; at++)
        assert_int_equal(pthread_create(&callers[at], NULL, compile_and_run, &shared), 0);
    for (int at = 0; at < CALLERS; at++)
        pthread_join(callers[at], NULL);
    fusee_module_release(shared.module); // The executable outlives it.
    run_and_count(&shared, shared.executable);
    fusee_executable_release(shared.executable);
    assert_int_equal(shared.right_runs, CALLERS * 8 + 1);
}

static void the_hosts_rounding_mode_changes_nothing(void **target) {
    static const float one = 1;
    float sum = 0;
    fesetround(FE_UPWARD);
    FuseeModule *module = read_text("ENTRY main { x = f32[] parameter(0)  tiny = f32[] constant(1e-20)"
                                    "             ROOT y = f32[] add(x, tiny) }");
    FuseeExecutable *executable = fusee_compile(module, *target, 1, NULL);
    bool ran = executable && fusee_run(executable, (const void *[]){&one}, (void *[]){&sum}, NULL);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_true(ran && sum == 1 && mode == FE_UPWARD);
    fusee_executable_release(executable);
    fusee_module_release(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_module_describes_its_arrays),
        cmocka_unit_test(errors_give_cause_and_place),
        cmocka_unit_test_prestate(threads_share_modules_and_executables, "reference"),
        cmocka_unit_test_prestate(the_hosts_rounding_mode_changes_nothing, "reference"),
        cmocka_unit_test_prestate(threads_share_modules_and_executables, "cpu"),
        cmocka_unit_test_prestate(the_hosts_rounding_mode_changes_nothing, "cpu"),
        cmocka_unit_test_prestate(threads_share_modules_and_executables, "cuda-sim"),
        cmocka_unit_test_prestate(the_hosts_rounding_mode_changes_nothing, "cuda-sim:sm_80"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
