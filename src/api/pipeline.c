// The one list of passes, and the driver that runs and verifies them.
#include "api/pipeline.h"

#include "base/integer.h"
#include "fusion/fusion.h"
#include "ir/verify.h"

#include <string.h>

typedef struct {
    const char *name;
    PassFunction run;
} Pass;

static const Pass pipeline[] = {
    {"inline", inline_calls},
    {"split-complex", split_complex},
    {"assign-layouts", assign_layouts},
    {"orient-dots", orient_dots},
    {"decompose", decompose},
    {"simplify", simplify},
    {"lower-contractions", lower_contractions},
    {"move-row-scales", move_row_scales},
    {"shape-scatters", shape_scatters},
    {"shape-reductions", shape_reductions},
    {"simplify", simplify},
    {"bound-sums", bound_sums},
    {"split-concatenates", split_concatenates},
    {"fuse-multiply-adds", fuse_multiply_adds},
    {"fuse", fuse_kernels},
};

bool pipeline_open(Module *module, const Module *source, Error *error) {
    if (!module_open(module, error))
        return false;
    module->name = source->name;
    module->entry = source->entry;
    module->donated = source->donated;
    return true;
}

static bool run_pass(Module *module, const Pass *pass, const PassOptions *options, bool verify,
                     Error *error) {
    if (!pass->run(module, options, error))
        return false;
    Error flaw = {0};
    return !verify || verify_graph(module->entry, &flaw) ||
           fail_at(error, flaw.position, "internal error: after the pass %s, %s", pass->name, flaw.message);
}

bool pipeline_run_pass(Module *module, const char *name, const PassOptions *options, Error *error) {
    for (int at = 0; at < COUNT_OF(pipeline); at++)
        if (strcmp(pipeline[at].name, name) == 0)
            return run_pass(module, &pipeline[at], options, true, error);
    return fail(error, "unknown pass '%s'", name);
}

bool pipeline_run(Module *module, const PassOptions *options, bool verify_each, Error *error) {
    for (int at = 0; at < COUNT_OF(pipeline); at++)
        if (!run_pass(module, &pipeline[at], options, verify_each, error))
            return false;
    return true;
}
