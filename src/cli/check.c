// The verb check. Each file gets a process, and passes if all the tests in it do.
#include "api/back_end.h"
#include "cli/command.h"
#include "formats/scanner.h"
#include "reference/agreement.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// The command runs only two effects. Assertions take the reference evaluator's place, and rng has no one
// answer.
static bool check_module(FuseeModule *module, const Options *options, Failure *failure) {
    Job job = {.module = module};
    bool agrees = module && job_prepare(&job, options, failure) && job_run(&job, &failure->error) &&
                  (module->source.entry->has_effects ||
                   (options->compile.back_end->is_gpu ? reference_check_gpu : reference_check)(
                       module->source.entry, (const void *const *)job.parameters.data,
                       (const void *const *)job.results.data, &failure->error));
    job_close(&job);
    return agrees;
}

static bool check_part(Text part, const Options *options, Failure *failure) {
    for (TestChoice test = {.count = 1}; test.number < test.count; test.number++)
        if (!check_module(api_read_test(part.start, part.length, &test, &failure->error), options, failure))
            return false;
    return true;
}

static bool check_file(Options options, Failure *failure) {
    options.compile.checked = true;
    char *text = NULL;
    size_t length = 0;
    bool passed = api_load_file(failure->file, &text, &length, &failure->error);
    Text rest = {text, length};
    for (int lines = 0; passed;) {
        int lines_before = lines;
        passed = check_part(mlir_take_part(&rest, &lines), &options, failure);
        if (!passed && failure->error.position.line)
            failure->error.position.line += lines_before;
        if (!rest.length)
            break;
    }
    free(text);
    return passed;
}

// A fault at a guard page or on a GPU must end only this file's check. `failure` is in memory shared with the
// child. CUDA does not survive a fork, so only the child may open the target.
static bool check_in_child(const Options *options, Failure *failure) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        exit(check_file(*options, failure) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return fail(&failure->error, "cannot run a process for the check: %m");
    if (WIFSIGNALED(status))
        return fail(&failure->error, "the check crashed: %s%s", strsignal(WTERMSIG(status)),
                    WTERMSIG(status) == SIGSEGV ? ", perhaps from an access outside a buffer" : "");
    return status == 0 || fail(&failure->error, "the check ended with status %d", WEXITSTATUS(status));
}

bool verb_check(const Options *options, Failure *failure) {
    Failure *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail(&failure->error, "out of memory");
    signal(SIGCHLD, SIG_DFL); // If our parent had it ignored, waitpid would lose the status.
    int failed = 0;
    for (int at = 0; at < options->file_count; at++) {
        *shared = (Failure){.file = options->files[at]};
        bool passed = check_in_child(options, shared);
        if (!passed)
            report(shared);
        printf("%s %s\n", passed ? "ok    " : "FAILED", options->files[at]);
        failed += !passed;
    }
    munmap(shared, sizeof *shared);
    printf("%d passed, %d failed\n", options->file_count - failed, failed);
    return failed == 0;
}
