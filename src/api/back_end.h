// What each target does for the API, as one row of a table.
#pragma once

#include "api/api.h"

enum { CODE_FORMS = 3 };

// Memory where a target's programs run. Only the host's may be read through its address.
typedef struct {
    char *address; // It may be NULL if the block is empty.
    int64_t bytes;
} Block;

// For callers that keep their arrays on a GPU between runs. Work is done in the order of the calls, from
// whichever thread, but may not be over when they return. A failure may therefore surface in a later call.
typedef struct {
    void *(*open)(const BackEnd *back_end, Error *error); // The device lasts as long as the process.
    bool (*allocate)(void *device, int64_t bytes, Block *block, Error *error);
    void (*release)(void *device, Block block);
    // These two are done with the host's memory when they return.
    bool (*upload)(void *device, void *to, const void *from, int64_t bytes, Error *error);
    bool (*download)(void *device, void *to, const void *from, int64_t bytes, Error *error);
    bool (*copy)(void *device, void *to, const void *from, int64_t bytes, Error *error);
    bool (*wait)(void *device, Error *error);
    bool (*run)(void *program, RunOptions options, const void *const *parameters, void *const *results,
                Error *error);
} DeviceFunctions;

struct BackEnd {
    const char *name;
    bool is_gpu, is_simulated;
    const char *forms[CODE_FORMS]; // Of text besides hlo, in the order that `print` counts them.
    // The machine to compile for. Unless `will_run`, it need not be there. A back end without this function
    // has no passes and no code: its program is the FuseeModule.
    bool (*describe)(CompileOptions options, bool will_run, Target *target, Error *error);
    // Adds the records of the custom calls to the archive, and then what `load` reads.
    bool (*compile)(Module *optimised, const Target *target, int threads, Archive *archive, Error *error);
    // Sets the executable's program and footprint.
    bool (*load)(FuseeExecutable *executable, const char **cursor, Error *error);
    bool (*print)(Module *optimised, const Target *target, int form, FILE *stream, Error *error);
    // On arrays of the host.
    bool (*run)(void *program, RunOptions options, const void *const *parameters, void *const *results,
                Error *error);
    void (*release)(void *program);
    const DeviceFunctions *device; // Of a GPU.
};

extern const BackEnd cpu_back_end, reference_back_end, cuda_back_end, simulated_cuda_back_end;
