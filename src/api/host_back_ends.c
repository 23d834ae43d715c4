// The back ends that run on the host: compiled code, and the reference evaluator.
#include "api/back_end.h"
#include "cpu/compile.h"
#include "reference/reference.h"

static bool describe_cpu(CompileOptions options, bool will_run, Target *target, Error *error) {
    (void)options, (void)will_run, (void)error;
    *target = target_host();
    return true;
}

static void *compile_cpu(Module *optimised, const Target *target, CompileOptions options, Error *error) {
    return cpu_compile(optimised, target, options.threads, error);
}

static bool print_cpu(Module *optimised, const Target *target, int form, FILE *stream, Error *error) {
    return cpu_print(optimised, target, (CpuText)form, stream, error);
}

static bool run_cpu(void *program, RunOptions options, const void *const *parameters, void *const *results,
                    Error *error) {
    return program_run(cpu_program(program), options, parameters, results, error);
}

static void release_cpu(void *program) {
    cpu_release(program);
}

const BackEnd cpu_back_end = {
    .name = "cpu",
    .forms = {[CPU_TEXT_KERNELS] = "kernels", [CPU_TEXT_LLVM] = "llvm", [CPU_TEXT_ASSEMBLY] = "asm"},
    .describe = describe_cpu,
    .compile = compile_cpu,
    .print = print_cpu,
    .run = run_cpu,
    .release = release_cpu,
};

static bool run_reference(void *program, RunOptions options, const void *const *parameters,
                          void *const *results, Error *error) {
    (void)options;
    return reference_run(((const FuseeModule *)program)->source.entry, parameters, results, error);
}

static void release_reference(void *program) {
    fusee_module_release(program);
}

const BackEnd reference_back_end = {.name = "reference", .run = run_reference, .release = release_reference};
