// What lies behind fusee.h, for the front doors inside the library: the same handles, with the IR in view.
// These expect the default floating-point modes.
#pragma once

#include "api/work.h"
#include "ffi/calls.h"
#include "fusee.h"
#include "ir/graph.h"
#include "mlir/mlir.h"
#include "runtime/archive.h"
#include "runtime/program.h"
#include "target/target.h"

#include <stdatomic.h>

struct FuseeModule {
    Module source;
    Signature signature;
    atomic_int references; // The caller's, and one for each executable that interprets it.
};

typedef struct BackEnd BackEnd;

typedef struct {
    const Slot *slots;
    int slot_count;
    int64_t temporary_bytes, code_bytes;
} Footprint;

struct FuseeExecutable {
    const BackEnd *back_end;
    void *program; // The back end's own. For a GPU it is a CudaExecutable.
    RunOptions options;
    FfiCalls *calls; // NULL if there are none.
    char *archive;   // What the program was loaded from, unless the caller keeps that.
    Footprint footprint;
    Work work;
};

typedef struct {
    const BackEnd *back_end;
    const char *architecture; // Of a GPU. NULL means the device's.
    int threads;
    // Trades speed for finding faults: folds no constants, verifies after each pass, and runs guarded.
    bool checked;
    bool keeps_layouts;
    FfiRegistry registry; // Of handlers for custom calls.
} CompileOptions;

FuseeModule *api_read(const char *text, size_t length, Error *error);
FuseeModule *api_read_test(const char *text, size_t length, TestChoice *test, Error *error);
// Both must start at zero. The caller frees *text, even after a failure.
bool api_load_file(const char *path, char **text, size_t *length, Error *error);
FuseeModule *api_read_file(const char *path, Error *error);
FuseeModule *api_retain(const FuseeModule *module);

// Sets the back end, and the architecture if the name has one, as "cuda:sm_80" does. It points into `name`.
bool api_choose_target(const char *name, CompileOptions *options, Error *error);
// `name` is "auto" or "keep". NULL stands for the variable FUSEE_CONV_LAYOUT, or "auto" without it.
bool api_choose_layouts(const char *name, CompileOptions *options, Error *error);
// Finds the device and starts its driver, which api_compile would otherwise do.
bool api_open_target(CompileOptions options, Error *error);
bool api_describe_target(CompileOptions options, Target *target, Error *error); // Opens it too.
FuseeExecutable *api_compile(const FuseeModule *module, CompileOptions options, Error *error);
// The two halves of api_compile, for a back end that generates code. The archive must outlive the executable.
bool api_compile_to_archive(const FuseeModule *module, CompileOptions options, Archive *archive,
                            Error *error);
FuseeExecutable *api_load(const char **cursor, CompileOptions options, Error *error);
bool api_print(const FuseeModule *module, CompileOptions options, const char *form, FILE *stream,
               Error *error);
bool api_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
             Error *error);

// What the caller of a run offers it.
typedef struct {
    const FfiUserData *user_data;
    int user_data_count;
    bool (*should_stop)(void *state); // As in RunHost.
    void *stop_state;
    bool is_resident; // The arrays are on the GPU, and the run may not be over when the call returns.
} RunRequest;

bool api_run_request(const FuseeExecutable *executable, const RunRequest *request,
                     const void *const *parameters, void *const *results, Error *error);
