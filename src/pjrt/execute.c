// Runs an executable on buffers, on the calling thread. No lock is held meanwhile, so a callback may use JAX.
#include "pjrt/plugin.h"
#include "pjrt/signals.h"

#include <stdlib.h>

enum { MOST_USER_DATA = 16, ARGUMENTS_ON_STACK = 64 };

// What the host attaches to one run, for custom calls: above all its Python callbacks.
typedef struct {
    int count;
    FfiUserData items[MOST_USER_DATA];
} Context;

typedef struct {
    Header header;
    void *senders, *receivers;
    size_t sender_count, receiver_count;
    int launch;
    const int64_t *kept; // Parameters that are not donated this time.
    size_t kept_count;
    const Context *context;
} ExecuteOptions;

// Each list has one entry for each device.
typedef QUESTION(const ExecuteOptions *options; Buffer *const *const *parameter_lists; size_t device_count;
                 size_t parameter_count; Buffer * *const *result_lists; Event * *finished;) Execute;

typedef struct {
    const Executable *executable;
    const ExecuteOptions *options;
    Buffer *const *parameters, **results;
    int held, made;   // How many parameters and results.
    void **addresses; // Of the parameters, then the results.
    Error error;
} Run;

static bool hold_parameters(Run *run) {
    for (; run->held < run->executable->parameter_count; run->held++) {
        Buffer *buffer = run->parameters[run->held];
        const Argument *wanted = &run->executable->arguments[run->held];
        if (!wanted->is_token && !shapes_equal(buffer->shape, wanted->shape))
            return fail(&run->error, "parameter %d must be %s, not %s", run->held,
                        shape_text(wanted->shape).text, shape_text(buffer->shape).text);
        if (buffer->memory->client != run->executable->client)
            return fail(&run->error, "parameter %d is on another device", run->held);
        if (!buffer_hold(buffer, &run->error))
            return false;
        run->addresses[run->held] = buffer->block.address;
    }
    return true;
}

static bool is_donated(const Run *run, int parameter) {
    if (parameter < 0 || !run->executable->arguments[parameter].is_donated)
        return false;
    for (size_t at = 0; at < run->options->kept_count; at++)
        if (run->options->kept[at] == parameter)
            return false;
    return true;
}

// Results that need memory of their own get it first, so that running out of it leaves the donors alone.
static bool make_results(Run *run) {
    const Executable *executable = run->executable;
    const Argument *results = executable->arguments + executable->parameter_count;
    while (run->made < executable->result_count) {
        const Argument *result = &results[run->made];
        Buffer *buffer =
            buffer_new(&executable->client->memories[result->memory_kind], result->shape, &run->error);
        if (!buffer)
            return false;
        buffer->is_token = result->is_token;
        run->results[run->made++] = buffer;
        if (!is_donated(run, result->donor) && !buffer_allocate(buffer, &run->error))
            return false;
    }
    for (int at = 0; at < executable->result_count; at++) {
        Buffer *buffer = run->results[at];
        if (is_donated(run, results[at].donor) &&
            !buffer_bequeath(run->parameters[results[at].donor], buffer) &&
            !buffer_allocate(buffer, &run->error))
            return false;
        run->addresses[executable->parameter_count + at] = buffer->block.address;
    }
    for (int at = 0; at < executable->parameter_count; at++)
        if (is_donated(run, at))
            buffer_delete(run->parameters[at]);
    return true;
}

// After Ctrl-C the call seems to succeed, with deleted results, since a failure would reach Python first.
static bool run_program(Run *run) {
    const Executable *executable = run->executable;
    const Context *context = run->options->context;
    SignalWatch watch = {0};
    RunRequest request = {context ? context->items : NULL, context ? context->count : 0, signal_has_raised,
                          &watch, .is_resident = executable->client->gpu != NULL};
    bool succeeded = api_run_request(executable->program, &request, (const void *const *)run->addresses,
                                     run->addresses + executable->parameter_count, &run->error);
    uint64_t ticket = client_ticket(executable->client);
    for (int at = 0; at < run->made; at++) {
        run->results[at]->ticket = ticket;
        if (!succeeded)
            buffer_delete(run->results[at]);
    }
    return succeeded || watch.has_raised;
}

static Failure *execute(Execute *call) {
    const Executable *executable = call->subject;
    if (executable->is_deleted)
        return refuse(STATUS_INVALID_ARGUMENT, "the executable has been deleted");
    if (call->device_count != 1)
        return refuse(STATUS_UNIMPLEMENTED, "several devices are not supported");
    if (call->parameter_count != (size_t)executable->parameter_count)
        return refuse(STATUS_INVALID_ARGUMENT, "the program takes %d parameters, not %zu",
                      executable->parameter_count, call->parameter_count);
    size_t count = call->parameter_count + (size_t)executable->result_count;
    void *few[ARGUMENTS_ON_STACK], **many = NULL;
    if (count > ARGUMENTS_ON_STACK && !(many = (void **)malloc(count * sizeof *many)))
        return out_of_memory();
    Run run = {executable, call->options, call->parameter_lists[0], call->result_lists[0],
               .addresses = many ? many : few};
    bool succeeded = hold_parameters(&run) && make_results(&run) && run_program(&run);
    for (int at = 0; at < run.held; at++)
        buffer_drop(run.parameters[at]);
    for (int at = 0; !succeeded && at < run.made; at++)
        buffer_destroy(run.results[at]);
    free((void *)many);
    if (call->finished) // The host uses it to wait for effects, and those are over.
        call->finished[0] = &ready_event;
    return succeeded ? NULL : failure_from(&run.error);
}

static Failure *create_context(Command *call) {
    Context *context = call->subject = malloc(sizeof *context);
    if (!context)
        return out_of_memory();
    context->count = 0;
    return NULL;
}

static Failure *destroy_context(Command *call) {
    free(call->subject);
    return NULL;
}

Failure *add_user_data(void *call) {
    const QUESTION(FfiUserData data;) *addition = call;
    Context *context = addition->subject;
    if (context->count == MOST_USER_DATA)
        return refuse(STATUS_UNIMPLEMENTED, "over %d items of user data are not supported", MOST_USER_DATA);
    context->items[context->count++] = addition->data;
    return NULL;
}

const Entry execute_entries[] = {
    ENTRY(55, execute), ENTRY(98, create_context), ENTRY(99, destroy_context), {0}};
