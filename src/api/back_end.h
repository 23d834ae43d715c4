// What each target does for the API, as one row of a table.
#pragma once

#include "api/api.h"
#include "target/target.h"

enum { CODE_FORMS = 3 };

struct BackEnd {
    const char *name;
    bool is_gpu, is_simulated;
    const char *forms[CODE_FORMS]; // Of text besides hlo, in the order that `print` counts them.
    // The machine to compile for. Unless `will_run`, it need not be there. A back end without this function
    // has no passes and no code: its program is the FuseeModule.
    bool (*describe)(CompileOptions options, bool will_run, Target *target, Error *error);
    void *(*compile)(Module *optimised, const Target *target, CompileOptions options, Error *error);
    bool (*print)(Module *optimised, const Target *target, int form, FILE *stream, Error *error);
    bool (*run)(void *program, RunOptions options, const void *const *parameters, void *const *results,
                Error *error);
    void (*release)(void *program);
};

extern const BackEnd cpu_back_end, reference_back_end, cuda_back_end, simulated_cuda_back_end;

static inline RunOptions run_options(CompileOptions options) {
    return (RunOptions){.threads = options.threads, .guarded = options.checked};
}
