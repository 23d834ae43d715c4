// The functions of fusee.h that can fail. Each sets the host's state aside while it works.
#include "api/api.h"
#include "api/host_state.h"

typedef struct {
    HostState host;
    Error error;
} Call;

static void enter(Call *call) {
    call->error.failed = false;
    call->host = set_host_state_aside();
}

static bool leave(Call *call, bool succeeded, FuseeError *error) {
    restore_host_state(call->host);
    if (!succeeded && error) {
        *error = (FuseeError){.line = call->error.position.line, .column = call->error.position.column};
        snprintf(error->message, sizeof error->message, "%s", call->error.message);
    }
    return succeeded;
}

const char *fusee_version(void) {
    return FUSEE_VERSION;
}

FuseeModule *fusee_module_read(const char *text, size_t length, FuseeError *error) {
    Call call;
    enter(&call);
    FuseeModule *module = api_read(text, length, &call.error);
    leave(&call, module, error);
    return module;
}

FuseeModule *fusee_module_read_file(const char *path, FuseeError *error) {
    Call call;
    enter(&call);
    FuseeModule *module = api_read_file(path, &call.error);
    leave(&call, module, error);
    return module;
}

bool fusee_print(const FuseeModule *module, const char *target, const char *form, FILE *stream,
                 FuseeError *error) {
    Call call;
    enter(&call);
    CompileOptions options = {0};
    bool printed = api_choose_target(target, &options, &call.error) &&
                   api_choose_layouts(NULL, &options, &call.error) &&
                   api_print(module, options, form ? form : "", stream, &call.error) &&
                   ((fflush(stream) == 0 && !ferror(stream)) || fail(&call.error, "cannot write: %m"));
    return leave(&call, printed, error);
}

FuseeExecutable *fusee_compile(const FuseeModule *module, const char *target, int threads,
                               FuseeError *error) {
    Call call;
    enter(&call);
    CompileOptions options = {.threads = threads};
    FuseeExecutable *executable = NULL;
    if (api_choose_target(target, &options, &call.error) && api_choose_layouts(NULL, &options, &call.error))
        executable = api_compile(module, options, &call.error);
    leave(&call, executable, error);
    return executable;
}

bool fusee_run(const FuseeExecutable *executable, const void *const *parameters, void *const *results,
               FuseeError *error) {
    Call call;
    enter(&call);
    return leave(&call, api_run(executable, parameters, results, &call.error), error);
}
