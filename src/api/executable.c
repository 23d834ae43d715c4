// Takes a module through a back end, to something that runs or to text. The reference back end has no
// passes: it interprets the module as it was read.
#include "api/api.h"
#include "api/pipeline.h"
#include "base/integer.h"
#include "cpu/compile.h"
#include "formats/hlo.h"
#include "reference/reference.h"
#include "runtime/threads.h"

#include <stdlib.h>
#include <string.h>

struct FuseeExecutable {
    FuseeModule *interpreted; // Exactly one of these two is set.
    CpuExecutable *compiled;
    RunOptions options;
};

bool api_find_back_end(const char *name, BackEnd *back_end, Error *error) {
    static const char *const names[] = {[BACK_END_CPU] = "cpu", [BACK_END_REFERENCE] = "reference"};
    for (int at = 0; name && at < COUNT_OF(names); at++)
        if (strcmp(name, names[at]) == 0) {
            *back_end = (BackEnd)at;
            return true;
        }
    return fail(error, "unknown target '%s': expected cpu or reference", name ? name : "");
}

// The caller releases `optimised`, even after a failure.
static bool optimise(Module *optimised, const FuseeModule *module, const Target *target,
                     CompileOptions options, Error *error) {
    PassOptions passes = {.target = target, .fold_constants = !options.checked};
    return pipeline_open(optimised, &module->source, error) &&
           pipeline_run(optimised, &passes, options.checked, error);
}

FuseeExecutable *api_compile(const FuseeModule *module, CompileOptions options, Error *error) {
    if (options.threads < 0 || options.threads > MAX_THREADS) {
        fail(error, "the thread count must be from 0 to %d, not %d", MAX_THREADS, options.threads);
        return NULL;
    }
    FuseeExecutable *executable = calloc(1, sizeof *executable);
    if (!executable) {
        fail(error, "out of memory");
        return NULL;
    }
    executable->options = (RunOptions){.threads = options.threads, .guarded = options.checked};
    if (options.back_end == BACK_END_REFERENCE) {
        executable->interpreted = api_retain(module);
        return executable;
    }
    Module optimised;
    Target target = target_host();
    if (optimise(&optimised, module, &target, options, error))
        executable->compiled = cpu_compile(&optimised, &target, options.threads, error);
    module_release(&optimised);
    if (executable->compiled)
        return executable;
    free(executable);
    return NULL;
}

bool api_print(const FuseeModule *module, CompileOptions options, const char *form, FILE *stream,
               Error *error) {
    static const char *const forms[] = {
        [CPU_TEXT_KERNELS] = "kernels", [CPU_TEXT_LLVM] = "llvm", [CPU_TEXT_ASSEMBLY] = "asm"};
    bool is_hlo = strcmp(form, "hlo") == 0;
    int text = 0;
    while (text < COUNT_OF(forms) && strcmp(form, forms[text]) != 0)
        text++;
    if (!is_hlo && text == COUNT_OF(forms))
        return fail(error, "unknown form '%s': expected hlo, kernels, llvm or asm", form);
    if (options.back_end == BACK_END_REFERENCE)
        return is_hlo ? hlo_print(&module->source, stream, error)
                      : fail(error, "the reference target generates no code, so its only form is hlo");
    Module optimised;
    Target target = target_host();
    bool printed = optimise(&optimised, module, &target, options, error) &&
                   (is_hlo ? hlo_print(&optimised, stream, error)
                           : cpu_print(&optimised, &target, (CpuText)text, stream, error));
    module_release(&optimised);
    return printed;
}

bool api_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
             Error *error) {
    if (executable->interpreted)
        return reference_run(executable->interpreted->source.entry, parameters, results, error);
    return program_run(cpu_program(executable->compiled), executable->options, parameters, results, error);
}

void fusee_executable_release(FuseeExecutable *executable) {
    if (!executable)
        return;
    fusee_module_release(executable->interpreted);
    if (executable->compiled)
        cpu_release(executable->compiled);
    free(executable);
}
