// Runs each file in tests/passes: a module under comment lines that say what to do with it.
//
//   // passes: decompose simplify    The passes to run, by their names in the pipeline.
//   // gpu: sm_90                    The target, if it is not this machine.
//   // expect: TEXT                  The printed result holds TEXT.
//   // expect-not: TEXT              It does not.
//   // expect-count: N TEXT          It holds TEXT exactly N times.
//   // expect-error: TEXT            A pass fails with a message that holds TEXT.
//
// The printed result must also read back and give the same values as the file, with constant folding and
// without. The expectations are for the run with folding.
#include "unit.h"

#include "api/pipeline.h"
#include "formats/hlo.h"
#include "reference/agreement.h"
#include "reference/random_input.h"
#include "reference/reference.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { SEEDS = 8 };

// The rest of the next line that starts with `prefix`, in the arena, or NULL. Moves `text` past it.
static char *next_directive(Arena *arena, const char **text, const char *prefix) {
    const char *start = strstr(*text, prefix);
    if (!start)
        return NULL;
    start += strlen(prefix);
    size_t length = strcspn(start, "\n");
    *text = start + length;
    return memcpy(arena_allocate(arena, length + 1), start, length);
}

static bool check_count(const char *printed, const char *wanted, long least, long most, Error *error) {
    long count = 0;
    for (const char *at = strstr(printed, wanted); at; at = strstr(at + 1, wanted))
        count++;
    return (count >= least && count <= most) || fail(error, "found '%s' %ld times", wanted, count);
}

static bool check_text(Arena *arena, const char *source, const char *printed, Error *error) {
    char *wanted;
    for (const char *at = source; (wanted = next_directive(arena, &at, "// expect: "));)
        check_count(printed, wanted, 1, INT32_MAX, error);
    for (const char *at = source; (wanted = next_directive(arena, &at, "// expect-not: "));)
        check_count(printed, wanted, 0, 0, error);
    for (const char *at = source; (wanted = next_directive(arena, &at, "// expect-count: "));) {
        long count = strtol(wanted, &wanted, 10);
        check_count(printed, wanted + 1, count, count, error);
    }
    return !error->failed;
}

static bool check_values(Arena *arena, const Graph *before, const Graph *after, Error *error) {
    void **arguments = NEW_ARRAY(arena, void *, before->parameter_count);
    void **results = NEW_ARRAY(arena, void *, before->result_count);
    for (int at = 0; at < before->result_count; at++) {
        if (after->result_count != before->result_count ||
            !shapes_equal(before->results[at]->shape, after->results[at]->shape))
            return fail(error, "result %d changed its shape", at);
        results[at] = arena_allocate(arena, (size_t)shape_bytes(before->results[at]->shape));
    }
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        for (int at = 0; at < before->parameter_count; at++) {
            arguments[at] = arena_allocate(arena, (size_t)shape_bytes(before->nodes[at]->shape));
            fill_random(before->nodes[at]->shape, seed + SEEDS * (uint64_t)at, arguments[at]);
        }
        if (!reference_run(after, (const void *const *)arguments, results, error) ||
            !reference_check(before, (const void *const *)arguments, (const void *const *)results, error))
            return false;
    }
    return true;
}

static bool run_passes(Module *module, const char *source, bool fold_constants, Error *error) {
    Target target = target_host();
    char *gpu = next_directive(&module->arena, &(const char *){source}, "// gpu: ");
    if (gpu && !target_gpu(gpu, 0, &target, error))
        return false;
    PassOptions options = {.target = &target, .fold_constants = fold_constants};
    char *names = next_directive(&module->arena, &source, "// passes: "), *rest;
    if (!names)
        return fail(error, "the file names no passes");
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        if (!pipeline_run_pass(module, name, &options, error))
            return false;
    return true;
}

// Leaves the printed result, if it gets that far, for the caller to free.
static bool check_passes(const Module *original, const char *source, bool fold_constants, char **printed,
                         Error *error) {
    Module module = {0}, reread = {0};
    size_t length = 0;
    FILE *stream = open_memstream(printed, &length);
    bool passed = pipeline_open(&module, original, error) &&
                  run_passes(&module, source, fold_constants, error) && hlo_print(&module, stream, error);
    fclose(stream);
    passed = passed && module_open(&reread, error) && hlo_read(&reread, *printed, length, error) &&
             check_values(&module.arena, original->entry, reread.entry, error) &&
             (!fold_constants || check_text(&module.arena, source, *printed, error));
    module_release(&reread);
    module_release(&module);
    return passed;
}

static void run_file(void **path) {
    char *source = NULL;
    FILE *file = fopen(*path, "r");
    assert_non_null(file);
    if (!file)
        return;
    assert_true(getdelim(&source, &(size_t){0}, '\0', file) > 0);
    fclose(file);
    Module original;
    Error unread = {0};
    if (!module_open(&original, &unread) || !hlo_read(&original, source, strlen(source), &unread))
        print_error("line %d: %s\n", unread.position.line, unread.message);
    assert_false(unread.failed);
    const char *refusal = next_directive(&original.arena, &(const char *){source}, "// expect-error: ");
    bool as_expected = true;
    for (int fold_constants = 0; fold_constants < 2 && as_expected; fold_constants++) {
        Error error = {0};
        char *printed = NULL;
        bool passed = check_passes(&original, source, fold_constants, &printed, &error);
        as_expected = refusal ? strstr(error.message, refusal) != NULL : passed;
        if (!as_expected)
            fprintf(stderr, "%s%s folding: %s\n", printed, fold_constants ? "With" : "Without",
                    passed ? "no pass failed" : error.message);
        free(printed);
    }
    module_release(&original);
    free(source);
    assert_true(as_expected);
}

int main(void) {
    glob_t files;
    if (glob("tests/passes/*.hlo", 0, NULL, &files) != 0) {
        fputs("found no tests/passes/*.hlo: run this from the root of the repository\n", stderr);
        return 1;
    }
    struct CMUnitTest *tests = calloc(files.gl_pathc, sizeof *tests);
    for (size_t at = 0; at < files.gl_pathc; at++)
        tests[at] = (struct CMUnitTest){
            .name = files.gl_pathv[at], .test_func = run_file, .initial_state = files.gl_pathv[at]};
    int failures = _cmocka_run_group_tests("passes", tests, files.gl_pathc, NULL, NULL);
    free(tests);
    globfree(&files);
    return failures != 0;
}
