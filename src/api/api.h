// What lies behind fusee.h, for the front doors inside the library: the same handles, with the IR in view.
// These expect the default floating-point modes.
#pragma once

#include "fusee.h"
#include "ir/graph.h"

#include <stdatomic.h>

struct FuseeModule {
    Module source;
    atomic_int references; // The caller's, and one for each executable that interprets it.
};

typedef enum { BACK_END_CPU, BACK_END_REFERENCE } BackEnd;

typedef struct {
    BackEnd back_end;
    int threads;
    // Trades speed for finding faults: folds no constants, verifies after each pass, and runs guarded.
    bool checked;
} CompileOptions;

FuseeModule *api_read(const char *text, size_t length, Error *error);
FuseeModule *api_read_file(const char *path, Error *error);
FuseeModule *api_retain(const FuseeModule *module);

bool api_find_back_end(const char *name, BackEnd *back_end, Error *error);
FuseeExecutable *api_compile(const FuseeModule *module, CompileOptions options, Error *error);
bool api_print(const FuseeModule *module, CompileOptions options, const char *form, FILE *stream,
               Error *error);
bool api_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
             Error *error);
