// The back ends that run on the host: compiled code, and the reference evaluator.
#include "api/back_end.h"
#include "cpu/compile.h"
#include "ffi/builtins.h"
#include "ir/custom_call.h"
#include "reference/reference.h"

static bool describe_cpu(CompileOptions options, bool will_run, Target *target, Error *error) {
    (void)options, (void)will_run, (void)error;
    *target = target_host();
    return true;
}

static bool load_cpu(FuseeExecutable *executable, const char **cursor, Error *error) {
    CpuExecutable *loaded = executable->program = cpu_load(cursor, error);
    if (loaded)
        executable->footprint = (Footprint){loaded->program.slots, loaded->program.slot_count,
                                            loaded->program.temporary_bytes, loaded->code_bytes};
    return loaded != NULL;
}

static bool print_cpu(Module *optimised, const Target *target, int form, FILE *stream, Error *error) {
    return cpu_print(optimised, target, (CpuText)form, stream, error);
}

static bool run_cpu(void *program, RunOptions options, const void *const *parameters, void *const *results,
                    Error *error) {
    return program_run(&((const CpuExecutable *)program)->program, options, parameters, results, error);
}

static void release_cpu(void *program) {
    cpu_release(program);
}

const BackEnd cpu_back_end = {
    .name = "cpu",
    .forms = {[CPU_TEXT_KERNELS] = "kernels", [CPU_TEXT_LLVM] = "llvm", [CPU_TEXT_ASSEMBLY] = "asm"},
    .describe = describe_cpu,
    .compile = cpu_compile,
    .load = load_cpu,
    .print = print_cpu,
    .run = run_cpu,
    .release = release_cpu,
};

static bool call_from_reference(void *state, const Node *node, void *const *arrays, Error *error) {
    (void)state;
    if (is_builtin_target(custom_call_target(node)))
        return call_builtin(node->attributes[CUSTOM_CALL_RECORD].values, arrays, error);
    return fail_at(error, node->position,
                   "the custom call '%.100s' is not supported: the reference has no handlers",
                   custom_call_target(node));
}

static bool run_reference(void *program, RunOptions options, const void *const *parameters,
                          void *const *results, Error *error) {
    (void)options;
    return reference_run_calling(((const FuseeModule *)program)->source.entry, call_from_reference, NULL,
                                 parameters, results, error);
}

static void release_reference(void *program) {
    fusee_module_release(program);
}

const BackEnd reference_back_end = {.name = "reference", .run = run_reference, .release = release_reference};
