// What lies behind fusee.h, for the front doors inside the library: the same handles, with the IR in view.
// These expect the default floating-point modes.
#pragma once

#include "fusee.h"
#include "ir/graph.h"
#include "mlir/mlir.h"
#include "runtime/program.h"

#include <stdatomic.h>

struct FuseeModule {
    Module source;
    Signature signature;
    atomic_int references; // The caller's, and one for each executable that interprets it.
};

typedef struct BackEnd BackEnd;

struct FuseeExecutable {
    const BackEnd *back_end;
    void *program; // The back end's own. For a GPU it is a CudaExecutable.
    RunOptions options;
};

typedef struct {
    const BackEnd *back_end;
    const char *architecture; // Of a GPU. NULL means the device's.
    int threads;
    // Trades speed for finding faults: folds no constants, verifies after each pass, and runs guarded.
    bool checked;
} CompileOptions;

FuseeModule *api_read(const char *text, size_t length, Error *error);
FuseeModule *api_read_file(const char *path, Error *error);
FuseeModule *api_retain(const FuseeModule *module);

// Sets the back end, and the architecture if the name has one, as "cuda:sm_80" does. It points into `name`.
bool api_choose_target(const char *name, CompileOptions *options, Error *error);
// Finds the device and starts its driver, which api_compile would otherwise do.
bool api_open_target(CompileOptions options, Error *error);
FuseeExecutable *api_compile(const FuseeModule *module, CompileOptions options, Error *error);
bool api_print(const FuseeModule *module, CompileOptions options, const char *form, FILE *stream,
               Error *error);
bool api_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
             Error *error);
