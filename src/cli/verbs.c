// run and compile. Neither prints before its work has succeeded.
#include "cli/command.h"

#include <stdlib.h>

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
