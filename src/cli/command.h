// The fusee command. It is the only part of the library that prints.
#pragma once

#include "api/api.h"

// The whole command, exported so that the executable is a few bytes beside the library.
FUSEE_API int fusee_main(int argument_count, char **arguments);

typedef struct {
    char **files, **inputs;
    int file_count, input_count;
    const char *output, *emit;
    CompileOptions compile;
    uint64_t seed;
    bool json;
} Options;

// An error, and the file to blame for it. A verb starts with the program's file there.
typedef struct {
    const char *file;
    Error error;
} Failure;

void report(const Failure *failure);

bool verb_run(const Options *options, Failure *failure);
bool verb_bench(const Options *options, Failure *failure);
bool verb_compile(const Options *options, Failure *failure);
bool verb_check(const Options *options, Failure *failure); // Reports each file's failure itself.

// The arrays for the parameters or the results of a graph.
typedef struct {
    int count;
    Node *const *nodes;
    void **data;
} Arrays;

// Writes folder/0.npy, folder/1.npy...: all of them or none.
bool write_results(const Arrays *results, const char *folder, Error *error);
void summarise_results(const Arrays *results);

// A program with its inputs loaded, compiled and ready to run.
typedef struct {
    FuseeModule *module;
    FuseeExecutable *executable;
    Arrays parameters, results;
    double parse_ms, compile_ms;
} Job;

// Opens failure->file. Close the job even if this fails.
bool job_open(Job *job, const Options *options, Failure *failure);
// The same, for a job that has its module already.
bool job_prepare(Job *job, const Options *options, Failure *failure);
// Runs it into newly allocated results.
bool job_run(Job *job, Error *error);
void job_close(Job *job);
