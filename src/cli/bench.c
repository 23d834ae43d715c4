// The verb bench. On a GPU the inputs and results stay on the device, and a run lasts until the device is
// done. The simulator's time would mean nothing, so it runs once and gives its counts.
#include "api/back_end.h"
#include "base/integer.h"
#include "cli/command.h"
#include "cuda/arguments.h"
#include "runtime/clock.h"
#include "sim/simulator.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 1 << 20, BENCH_NANOSECONDS = 300000000 };

#define FOR_EACH_COUNT(X)                                                                                    \
    X(kernels)                                                                                               \
    X(blocks)                                                                                                \
    X(shared_bytes)                                                                                          \
    X(global_bytes_read) X(global_bytes_written) X(shuffles) X(barriers) X(atomics) X(bank_conflicts)

static int compare_times(const void *left, const void *right) {
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static void print_compile_times(const Job *job, bool json) {
    printf(json ? "{\"parse_ms\": %.6f, \"compile_ms\": %.6f, " : "parse_ms   %.3f\ncompile_ms %.3f\n",
           job->parse_ms, job->compile_ms);
}

// `on_device` is NULL for a target that runs on the host.
static bool time_runs(Job *job, CudaArguments *on_device, bool json, Error *error) {
    double *times = malloc(MOST_RUNS * sizeof *times);
    if (!times)
        return fail(error, "out of memory");
    int runs = 0;
    bool succeeded = true;
    int64_t now = clock_nanoseconds(), deadline = now + BENCH_NANOSECONDS;
    while (succeeded && (runs < FEWEST_RUNS || (runs < MOST_RUNS && now < deadline))) {
        int64_t start = now;
        succeeded = on_device ? cuda_arguments_run(on_device, error) : job_run(job, error);
        now = clock_nanoseconds();
        times[runs++] = (double)(now - start) / 1e6;
    }
    if (succeeded) {
        qsort(times, (size_t)runs, sizeof *times, compare_times);
        print_compile_times(job, json);
        printf(json ? "\"run_ms\": %.6f, \"runs\": %d}\n" : "run_ms     %.6f (median of %d runs)\n",
               (times[(runs - 1) / 2] + times[runs / 2]) / 2, runs);
    }
    free(times);
    return succeeded;
}

static void print_counts(SimulatorCounts counts, bool json) {
    const char *separator = "";
#define AS_PRINTED(name)                                                                                     \
    printf(json ? "%s\"%s\": %" PRId64 : "%s%-20s %" PRId64, separator, #name, counts.name);                 \
    separator = json ? ", " : "\n";
    FOR_EACH_COUNT(AS_PRINTED)
    fputs(json ? "" : separator, stdout);
}

static bool count_run(const Job *job, CudaArguments *on_device, bool json, Error *error) {
    simulator_count(on_device->queue->stream);
    if (!cuda_arguments_run(on_device, error))
        return false;
    int64_t kernels = 0, most_shared = 0;
    SimulatorCounts total = {0}, *each = simulator_take_counts(on_device->queue->stream, &kernels);
    for (int64_t at = 0; at < kernels; at++) {
#define AS_ADDED(name) total.name += each[at].name;
        FOR_EACH_COUNT(AS_ADDED)
        total.shared_bytes = most_shared = larger(most_shared, each[at].shared_bytes);
    }
    print_compile_times(job, json);
    print_counts(total, json);
    if (json) {
        fputs(", \"per_kernel\": [", stdout);
        for (int64_t at = 0; at < kernels; at++) {
            fputs(at ? ", {" : "{", stdout);
            print_counts(each[at], json);
            putchar('}');
        }
        puts("]}");
    }
    free(each);
    return true;
}

static bool bench_on_device(Job *job, bool json, Error *error) {
    CudaArguments on_device;
    bool succeeded = cuda_arguments_open(&on_device, job->executable->program,
                                         (const void *const *)job->parameters.data, error) &&
                     (job->executable->back_end->is_simulated ? count_run(job, &on_device, json, error)
                                                              : time_runs(job, &on_device, json, error));
    cuda_arguments_close(&on_device);
    return succeeded;
}

bool verb_bench(const Options *options, Failure *failure) {
    Job job;
    bool succeeded =
        job_open(&job, options, failure) &&
        (options->compile.back_end->is_gpu ? bench_on_device(&job, options->json, &failure->error)
                                           : time_runs(&job, NULL, options->json, &failure->error));
    job_close(&job);
    return succeeded;
}
