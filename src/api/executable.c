// Takes a module through a back end, to something that runs or to text.
#include "api/back_end.h"
#include "api/pipeline.h"
#include "base/integer.h"
#include "formats/hlo.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

#include <stdlib.h>
#include <string.h>

static const BackEnd *const back_ends[] = {&cpu_back_end, &cuda_back_end, &simulated_cuda_back_end,
                                           &reference_back_end};

bool api_choose_target(const char *name, CompileOptions *options, Error *error) {
    name = name ? name : "";
    size_t length = strcspn(name, ":");
    for (int at = 0; at < COUNT_OF(back_ends); at++)
        if (strlen(back_ends[at]->name) == length && strncmp(name, back_ends[at]->name, length) == 0) {
            options->back_end = back_ends[at];
            options->architecture = name[length] ? name + length + 1 : options->architecture;
            return true;
        }
    return fail(error, "unknown target '%s': expected cpu, cuda, cuda-sim or reference", name);
}

bool api_choose_layouts(const char *name, CompileOptions *options, Error *error) {
    const char *choice = name ? name : getenv("FUSEE_CONV_LAYOUT");
    if (!name && (!choice || !*choice))
        choice = "auto";
    options->keeps_layouts = strcmp(choice, "keep") == 0;
    return options->keeps_layouts || strcmp(choice, "auto") == 0 ||
           fail(error, "%s must be auto or keep, not '%s'", name ? "--conv-layout" : "FUSEE_CONV_LAYOUT",
                choice);
}

static bool describe(CompileOptions options, bool will_run, Target *target, Error *error) {
    const BackEnd *back_end = options.back_end;
    if (options.architecture && !back_end->is_gpu)
        return fail(error, "the %s target takes no architecture: '%s' is for cuda or cuda-sim",
                    back_end->name, options.architecture);
    return !back_end->describe || back_end->describe(options, will_run, target, error);
}

bool api_describe_target(CompileOptions options, Target *target, Error *error) {
    return threads_check_cap(error) && describe(options, true, target, error);
}

bool api_open_target(CompileOptions options, Error *error) {
    return api_describe_target(options, &(Target){0}, error);
}

// The caller releases `optimised`, even after a failure.
static bool optimise(Module *optimised, const FuseeModule *module, const Target *target,
                     CompileOptions options, Error *error) {
    PassOptions passes = {
        .target = target, .fold_constants = !options.checked, .keeps_layouts = options.keeps_layouts};
    return pipeline_open(optimised, &module->source, error) &&
           pipeline_run(optimised, &passes, options.checked, error);
}

static bool check_threads(CompileOptions options, Error *error) {
    return (options.threads >= 0 && options.threads <= MAX_THREADS) ||
           fail(error, "the thread count must be from 0 to %d, not %d", MAX_THREADS, options.threads);
}

bool api_compile_to_archive(const FuseeModule *module, CompileOptions options, Archive *archive,
                            Error *error) {
    Target target;
    if (!describe(options, true, &target, error))
        return false;
    Module optimised;
    bool compiled = optimise(&optimised, module, &target, options, error);
    if (compiled) {
        Work work = count_work(&optimised.arena, optimised.entry);
        compiled = ARCHIVE_ADD(archive, &work, 1) &&
                   options.back_end->compile(&optimised, &target, options.threads, archive, error);
    }
    module_release(&optimised);
    return compiled;
}

static FuseeExecutable *new_executable(CompileOptions options, Error *error) {
    FuseeExecutable *executable = malloc(sizeof *executable);
    if (executable)
        *executable = (FuseeExecutable){.back_end = options.back_end,
                                        .options = {.threads = options.threads, .guarded = options.checked}};
    else
        fail(error, "out of memory");
    return executable;
}

FuseeExecutable *api_load(const char **cursor, CompileOptions options, Error *error) {
    FuseeExecutable *executable = new_executable(options, error);
    if (!executable)
        return NULL;
    executable->work = *(const Work *)archive_next(cursor, NULL);
    int64_t call_bytes;
    const void *calls = archive_next(cursor, &call_bytes);
    if (call_bytes)
        executable->calls = ffi_bind(calls, call_bytes, options.registry, error);
    if (!error->failed && options.back_end->load(executable, cursor, error))
        return executable;
    fusee_executable_release(executable);
    return NULL;
}

FuseeExecutable *api_compile(const FuseeModule *module, CompileOptions options, Error *error) {
    if (!check_threads(options, error) || !api_open_target(options, error))
        return NULL;
    FuseeExecutable *executable = NULL;
    if (!options.back_end->describe) {
        executable = new_executable(options, error);
        if (executable)
            executable->program = api_retain(module);
        return executable;
    }
    Archive archive = {.error = error};
    if (api_compile_to_archive(module, options, &archive, error))
        executable = api_load(&(const char *){archive.bytes}, options, error);
    if (executable)
        executable->archive = archive.bytes;
    else
        memory_release(archive.bytes);
    return executable;
}

bool api_print(const FuseeModule *module, CompileOptions options, const char *form, FILE *stream,
               Error *error) {
    const BackEnd *back_end = options.back_end;
    const char *const *forms = back_end->forms;
    bool is_hlo = strcmp(form, "hlo") == 0;
    Target target;
    if (!describe(options, false, &target, error))
        return false;
    if (!back_end->describe)
        return is_hlo
                   ? hlo_print(&module->source, stream, error)
                   : fail(error, "the %s target generates no code, so its only form is hlo", back_end->name);
    int text = 0;
    while (text < CODE_FORMS && strcmp(form, forms[text]) != 0)
        text++;
    if (!is_hlo && text == CODE_FORMS)
        return fail(error, "unknown form '%s': expected hlo, %s, %s or %s for the %s target", form, forms[0],
                    forms[1], forms[2], back_end->name);
    Module optimised;
    bool printed = optimise(&optimised, module, &target, options, error) &&
                   (is_hlo ? hlo_print(&optimised, stream, error)
                           : back_end->print(&optimised, &target, text, stream, error));
    module_release(&optimised);
    return printed;
}

bool api_run_request(const FuseeExecutable *executable, const RunRequest *request,
                     const void *const *parameters, void *const *results, Error *error) {
    const BackEnd *back_end = executable->back_end;
    FfiRun calls = {executable->calls, request->user_data, request->user_data_count, 0};
    RunOptions options = executable->options;
    options.host = (RunHost){ffi_call, &calls, request->should_stop, request->stop_state};
    return (request->is_resident ? back_end->device->run : back_end->run)(executable->program, options,
                                                                          parameters, results, error);
}

bool api_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
             Error *error) {
    return api_run_request(executable, &(RunRequest){0}, parameters, results, error);
}

void fusee_executable_release(FuseeExecutable *executable) {
    if (!executable)
        return;
    executable->back_end->release(executable->program);
    ffi_release(executable->calls);
    memory_release(executable->archive);
    free(executable);
}
