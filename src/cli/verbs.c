// run, compile and check. None but check prints before its work has succeeded.
#include "api/back_end.h"
#include "cli/command.h"
#include "reference/agreement.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void warn_of_elided_constant(const FuseeModule *module, const char *file) {
    Failure warning = {.file = file};
    if (!module->source.elided_constant.line)
        return;
    fail_at(
        &warning.error, module->source.elided_constant,
        "warning: constants printed as {...} or __elided__ have lost their values, and are read as zeros");
    report(&warning);
}

bool verb_run(const Options *options, Failure *failure) {
    Job job;
    bool succeeded = job_open(&job, options, failure) && job_run(&job, &failure->error);
    if (succeeded && options->output) {
        failure->file = options->output;
        succeeded = write_results(&job.results, options->output, &failure->error);
    } else if (succeeded) {
        summarise_results(&job.results);
    }
    if (succeeded)
        warn_of_elided_constant(job.module, options->files[0]);
    job_close(&job);
    return succeeded;
}

bool verb_compile(const Options *options, Failure *failure) {
    Error *error = &failure->error;
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return fail(error, "out of memory");
    FuseeModule *module = api_read_file(failure->file, error);
    bool succeeded = module && api_print(module, options->compile, options->emit, stream, error) &&
                     ((fflush(stream) == 0 && !ferror(stream)) || fail(error, "out of memory"));
    if (succeeded) {
        fwrite(text, 1, length, stdout);
        warn_of_elided_constant(module, failure->file);
    }
    fclose(stream);
    free(text);
    fusee_module_release(module);
    return succeeded;
}

static bool check_file(Options options, Failure *failure) {
    options.compile.checked = true;
    Job job;
    bool agrees = job_open(&job, &options, failure) && job_run(&job, &failure->error) &&
                  (options.compile.back_end->is_gpu ? reference_check_gpu : reference_check)(
                      job.module->source.entry, (const void *const *)job.parameters.data,
                      (const void *const *)job.results.data, &failure->error);
    job_close(&job);
    return agrees;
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
