// Gets a program ready to run. Every array is allocated before any is filled, so that a program too large
// for memory is refused at once, and inputs are read straight into the arrays that the program uses.
#include "cli/command.h"
#include "formats/npy.h"
#include "reference/random_input.h"
#include "runtime/clock.h"
#include "runtime/memory.h"

#include <stdlib.h>

static void release_arrays(Arrays *arrays) {
    for (int at = arrays->count - 1; arrays->data && at >= 0; at--)
        memory_release(arrays->data[at]);
    free((void *)arrays->data);
    arrays->data = NULL;
}

static bool allocate_arrays(Arrays *arrays, const char *role, Error *error) {
    arrays->data = (void **)calloc((size_t)arrays->count + 1, sizeof(void *));
    if (!arrays->data)
        return fail(error, "out of memory");
    Error cause = {0};
    for (int at = 0; at < arrays->count; at++) {
        const Node *node = arrays->nodes[at];
        arrays->data[at] = memory_allocate(shape_bytes(node->shape), &cause);
        if (!arrays->data[at])
            return fail_at(error, node->position, "%s %d, %s, is too large: %s", role, at,
                           shape_text(node->shape).text, cause.message);
    }
    return true;
}

static bool read_input(const char *path, Shape shape, void *data, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "cannot open: %m");
    bool complete = npy_read(file, shape, data, error);
    fclose(file);
    return complete;
}

static bool fill_parameters(const Arrays *parameters, const Options *options, Failure *failure) {
    if (options->input_count && options->input_count != parameters->count)
        return fail(&failure->error, "the program takes %d input%s, but --input gave %d", parameters->count,
                    parameters->count == 1 ? "" : "s", options->input_count);
    for (int at = 0; at < parameters->count; at++) {
        Shape shape = parameters->nodes[at]->shape;
        if (!options->input_count) {
            fill_random(shape, hash_word(options->seed, (uint64_t)at), parameters->data[at]);
        } else if (!read_input(options->inputs[at], shape, parameters->data[at], &failure->error)) {
            failure->file = options->inputs[at];
            return false;
        }
    }
    return true;
}

bool job_open(Job *job, const Options *options, Failure *failure) {
    int64_t start = clock_nanoseconds();
    *job = (Job){.module = api_read_file(failure->file, &failure->error)};
    job->parse_ms = (double)(clock_nanoseconds() - start) / 1e6;
    return job->module && job_prepare(job, options, failure);
}

bool job_prepare(Job *job, const Options *options, Failure *failure) {
    Error *error = &failure->error;
    const Graph *entry = job->module->source.entry;
    job->parameters = (Arrays){entry->parameter_count, entry->nodes, NULL};
    job->results = (Arrays){entry->result_count, entry->results, NULL};
    if (!api_open_target(options->compile, error) || !allocate_arrays(&job->parameters, "parameter", error) ||
        !allocate_arrays(&job->results, "result", error) ||
        !fill_parameters(&job->parameters, options, failure))
        return false;
    int64_t start = clock_nanoseconds();
    job->executable = api_compile(job->module, options->compile, error);
    job->compile_ms = (double)(clock_nanoseconds() - start) / 1e6;
    return job->executable != NULL;
}

bool job_run(Job *job, Error *error) {
    release_arrays(&job->results);
    return allocate_arrays(&job->results, "result", error) &&
           api_run(job->executable, (const void *const *)job->parameters.data, job->results.data, error);
}

void job_close(Job *job) {
    release_arrays(&job->results);
    release_arrays(&job->parameters);
    fusee_executable_release(job->executable);
    fusee_module_release(job->module);
}
