// program_run and its memory, with C functions standing for generated code.
#include "base/integer.h"
#include "runtime/limits.h"
#include "runtime/memory.h"
#include "runtime/program.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "unit.h"

enum { LENGTH = 100003, BYTES = LENGTH * 4, FLUSH_SUBNORMALS = 0x8040 };
enum { INPUT, OUTPUT, FACTOR, TEMPORARY, SLOTS };

static const Slot layout[SLOTS] = {{SLOT_PARAMETER, BYTES, .place = 0},
                                   {SLOT_RESULT, BYTES, .place = 0},
                                   {SLOT_CONSTANT, 4, .place = 4},
                                   {SLOT_TEMPORARY, BYTES, .place = 64}};
static float input[LENGTH], output[LENGTH];

static bool run(void (*entry)(RunContext *), RunOptions options, Error *error) {
    static const float constants[] = {0, 0.5F};
    Program program = {entry, NULL, SLOTS, layout, (const char *)constants, 64 + BYTES, 64};
    return program_run(&program, options, (const void *[]){input}, (void *[]){output}, error);
}

static void scale(void *const *buffers, const int32_t *slots, int64_t begin, int64_t end, void *local) {
    volatile float *scratch = local;
    for (int64_t at = begin; at < end; at++) {
        *scratch = ((float *)buffers[slots[0]])[at];
        ((float *)buffers[slots[2]])[at] = *scratch * *(float *)buffers[slots[1]] + (uintptr_t)local % 64;
    }
}

static void halve(RunContext *context) {
    context->launch(context, scale, (int32_t[]){INPUT, FACTOR, TEMPORARY}, LENGTH);
    context->copy(context, context->buffers[OUTPUT], context->buffers[TEMPORARY], BYTES);
}

TEST(kernels_keep_subnormals_whatever_the_callers_modes) {
    for (int at = 0; at < LENGTH; at++)
        input[at] = (float)at * 0x1p-148F;
    for (int turn = 0; turn < 8; turn++) {
        memset(output, 0, sizeof output);
        unsigned usual = _mm_getcsr();
        _mm_setcsr(usual | FLUSH_SUBNORMALS);
        bool ran = run(halve, (RunOptions){(int[]){8, 3, 1, 0}[turn / 2], .guarded = turn % 2}, &(Error){0});
        unsigned after = _mm_getcsr();
        _mm_setcsr(usual);
        assert_true(ran);
        assert_int_equal(after & FLUSH_SUBNORMALS, FLUSH_SUBNORMALS);
        for (int at = 0; at < LENGTH; at++)
            assert_true(output[at] == (float)at * 0x1p-149F);
    }
}

static void read_unwritten(RunContext *context) {
    float *result = context->buffers[OUTPUT];
    result[0] = *(float *)context->buffers[TEMPORARY];
    result[1] = *(float *)context->local;
}

TEST(a_guarded_run_poisons_what_was_not_written) {
    assert_true(run(read_unwritten, (RunOptions){1, .guarded = true}, &(Error){0}));
    for (int at = 0; at < 3; at++)
        assert_true(__builtin_isnan(output[at]));
}

static void read_past_input(RunContext *context) {
    output[0] = ((float *)context->buffers[INPUT])[LENGTH];
}

static void write_input(RunContext *context) {
    *(float *)context->buffers[INPUT] = 1;
}

static void write_past_scratch(RunContext *context) {
    ((char *)context->local)[64] = 1;
}

TEST(a_guarded_run_faults_on_a_stray_access) {
    void (*const entries[])(RunContext *) = {read_past_input, write_input, write_past_scratch};
    for (int at = 0; at < COUNT_OF(entries); at++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGSEGV, SIG_DFL);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0});
            _exit(run(entries[at], (RunOptions){2, .guarded = true}, &(Error){0}));
        }
        int status = 0;
        waitpid(child, &status, 0);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    }
}

static void sort_beyond_memory(RunContext *context) {
    context->argsort(context, (int32_t[]){OUTPUT, INPUT}, 1, process_memory_bytes(), 1, 4, NULL);
}

TEST(running_out_of_memory_is_an_error) {
    Error error = {0};
    assert_false(run(sort_beyond_memory, (RunOptions){0}, &error));
    assert_non_null(strstr(error.message, "out of memory"));
    Slot huge = {SLOT_TEMPORARY, process_memory_bytes() + 1, .place = 0};
    Program program = {.entry = halve, .slot_count = 1, .slots = &huge, .temporary_bytes = huge.bytes};
    for (int guarded = 0; guarded < 2; guarded++) {
        error = (Error){0};
        assert_false(program_run(&program, (RunOptions){1, .guarded = guarded}, NULL, NULL, &error));
        assert_non_null(strstr(error.message, "out of memory"));
    }
}

TEST(blocks_are_aligned_and_reused) {
    for (int64_t bytes = 0; bytes < 20 << 20; bytes = 3 * bytes + 1) {
        char *block = memory_allocate(bytes, &(Error){0});
        assert_non_null(block);
        assert_int_equal((uintptr_t)block % MEMORY_ALIGNMENT, 0);
        memset(block, 7, (size_t)bytes);
        memory_release(block);
        if (bytes < 1 << 20)
            continue;
        block = memory_allocate(bytes, &(Error){0});
        assert_int_equal(block[bytes - 1], 7); // Fresh pages would be zero.
        memory_release(block);
    }
}

TEST(the_cache_gives_way_to_new_blocks) {
    for (int64_t bytes = 50 << 20; bytes < 200 << 20; bytes += bytes / 4)
        memory_release(memory_allocate(bytes, &(Error){0}));
    assert_in_range(memory_cached_bytes(), 1, (200 + 64) << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_keep_subnormals_whatever_the_callers_modes),
        cmocka_unit_test(a_guarded_run_poisons_what_was_not_written),
        cmocka_unit_test(a_guarded_run_faults_on_a_stray_access),
        cmocka_unit_test(running_out_of_memory_is_an_error),
        cmocka_unit_test(blocks_are_aligned_and_reused),
        cmocka_unit_test(the_cache_gives_way_to_new_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
