// What a handler can ask of fusee. Each service takes one structure, and returns a failure or NULL.
//
// Handlers run on the host, with no stream. A task for the thread pool runs at once on the thread that
// schedules it, which the interface allows: fusee's own pool cannot take work that outlives a call.
#include "ffi/frame.h"
#include "runtime/stack.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { CODE_NOT_FOUND = 5, CODE_EXHAUSTED = 8, CODE_WRONG_STATE = 9, CODE_UNIMPLEMENTED = 12 };
enum { KEPT_HEAD = 160, KEPT_TAIL = 240 }; // Characters of a handler's message.

struct FfiFailure {
    int code;
    const char *message;
};

struct FfiFuture {
    sem_t is_ready;
    FfiFailure *failure;
};

static const FfiFailure no_memory = {CODE_EXHAUSTED, "out of memory"};

static FfiFailure *failure_of(int code, const char *message) {
    size_t bytes = strlen(message) + 1;
    FfiFailure *failure = malloc(sizeof *failure + bytes);
    if (!failure)
        return (FfiFailure *)&no_memory;
    *failure = (FfiFailure){code, memcpy(failure + 1, message, bytes)};
    return failure;
}

static void release_failure(FfiFailure *failure) {
    if (failure != &no_memory)
        free(failure);
}

// Declares a service, and its request as the fields after the header.
#define SERVICE(name, ...)                                                                                   \
    struct name {                                                                                            \
        FfiHeader header;                                                                                    \
        __VA_ARGS__                                                                                          \
    };                                                                                                       \
    static FfiFailure *name(struct name *request)

SERVICE(make_failure, const char *message; int code;) {
    return failure_of(request->code, request->message ? request->message : "");
}

SERVICE(describe_failure, FfiFailure *failure; const char *message; int code;) {
    request->message = request->failure->message;
    if (request->header.size > offsetof(struct describe_failure, code)) // Older requests end before it.
        request->code = request->failure->code;
    return NULL;
}

SERVICE(destroy_failure, FfiFailure *failure;) {
    release_failure(request->failure);
    return NULL;
}

SERVICE(refuse_registration, FfiText name;) {
    (void)request;
    return failure_of(CODE_UNIMPLEMENTED, "a running handler cannot register handlers or types with fusee");
}

SERVICE(get_stream, FfiContext *context; void *stream;) {
    request->stream = NULL; // Not a failure: jaxlib would take that for one of XLA's own, and crash.
    return NULL;
}

SERVICE(get_user_data, FfiContext *context; const int64_t *type_id; void *data;) {
    const FfiRun *run = request->context->run;
    for (int at = 0; run && at < run->user_data_count; at++)
        if (run->user_data[at].type_id == *request->type_id) {
            request->data = run->user_data[at].data;
            return NULL;
        }
    return failure_of(CODE_NOT_FOUND, "the run has no user data of this type");
}

SERVICE(set_state, FfiContext *context; int stage; const int64_t *type_id; void *object;) {
    if (request->context->run || request->context->state->object)
        return failure_of(CODE_WRONG_STATE, "a handler's state is set once, when it is instantiated");
    *request->context->state = (FfiState){*request->type_id, request->object};
    return NULL;
}

SERVICE(get_state, FfiContext *context; int stage; const int64_t *type_id; void *object;) {
    const FfiState *state = request->context->state;
    if (request->header.size < sizeof *request)
        return failure_of(CODE_UNIMPLEMENTED, "a handler with state must be built for XLA FFI 0.3 or later");
    if (!state->object)
        return failure_of(CODE_NOT_FOUND, "fusee was not given the handler's 'instantiate' stage: under JAX, "
                                          "call jax.devices() before registering the handler");
    if (request->stage != FFI_STAGE_INSTANTIATE || state->type_id != *request->type_id)
        return failure_of(CODE_NOT_FOUND, "the handler's state is of another type or stage");
    request->object = state->object;
    return NULL;
}

SERVICE(allocate_scratch, FfiContext *context; size_t bytes, alignment; void *data;) {
    size_t alignment = request->alignment > sizeof(max_align_t) ? request->alignment : sizeof(max_align_t);
    int result = posix_memalign(&request->data, alignment, request->bytes);
    return result ? failure_of(CODE_EXHAUSTED, "cannot allocate scratch memory of this size and alignment")
                  : NULL;
}

SERVICE(release_scratch, FfiContext *context; size_t bytes; void *data;) {
    free(request->data);
    return NULL;
}

SERVICE(schedule_task, FfiContext *context; void (*task)(void *state); void *state;) {
    request->task(request->state);
    return NULL;
}

SERVICE(count_threads, FfiContext *context; int64_t *count;) {
    *request->count = 1;
    return NULL;
}

SERVICE(make_future, FfiFuture *future;) {
    request->future = calloc(1, sizeof(FfiFuture));
    if (!request->future)
        return (FfiFailure *)&no_memory;
    sem_init(&request->future->is_ready, 0, 0);
    return NULL;
}

SERVICE(complete_future, FfiFuture *future;) {
    sem_post(&request->future->is_ready);
    return NULL;
}

SERVICE(fail_future, FfiFuture *future; FfiFailure * failure;) {
    request->future->failure = request->failure;
    sem_post(&request->future->is_ready);
    return NULL;
}

SERVICE(get_run_id, FfiContext *context; int64_t id;) {
    static _Atomic int64_t numbered;
    FfiRun *run = request->context->run;
    if (!run)
        return failure_of(CODE_WRONG_STATE, "there is no run while a handler is instantiated");
    if (!run->id)
        run->id = atomic_fetch_add(&numbered, 1) + 1;
    request->id = run->id;
    return NULL;
}

SERVICE(get_device_number, FfiContext *context; int32_t number;) {
    request->number = 0;
    return NULL;
}

SERVICE(find_extension, FfiContext *context; int64_t kind; const void *extension;) {
    request->extension = NULL;
    return NULL;
}

SERVICE(get_run_options, FfiContext *context; const FfiDictionary *options;) {
    static const FfiDictionary none = {.header.size = sizeof none};
    request->options = &none;
    return NULL;
}

SERVICE(get_device_place, FfiContext *context; int32_t replica, partition, replicas, partitions;) {
    request->replica = request->partition = 0;
    request->replicas = request->partitions = 1;
    return NULL;
}

// clang-format off
#define FOR_EACH_SERVICE(X) /* field and function, in the table's order */ \
    X(error_create, make_failure) X(error_details, describe_failure) X(error_destroy, destroy_failure) \
    X(register_handler, refuse_registration) X(stream, get_stream) X(register_type, refuse_registration) \
    X(user_data, get_user_data) X(state_set, set_state) X(state_get, get_state) \
    X(allocate, allocate_scratch) X(release, release_scratch) X(schedule, schedule_task) \
    X(threads, count_threads) X(future_create, make_future) X(future_complete, complete_future) \
    X(future_fail, fail_future) X(run_id, get_run_id) X(device_number, get_device_number) \
    X(extension, find_extension) X(run_options, get_run_options) X(device_place, get_device_place)
// clang-format on

#define AS_SERVICE_FIELD(field, function) FfiFailure *(*field)(struct function *);
#define AS_SERVICE(field, function) function,

struct FfiServices {
    FfiHeader header;
    FfiVersion version;
    const void *internals; // Only for handlers inside XLA.
    FOR_EACH_SERVICE(AS_SERVICE_FIELD)
};

static const FfiServices services = {
    {.size = sizeof services}, {{.size = sizeof(FfiVersion)}, 0, 6}, NULL, FOR_EACH_SERVICE(AS_SERVICE)};

static FfiFailure *await(FfiFuture *future) {
    while (sem_wait(&future->is_ready) != 0 && errno == EINTR) {
    }
    FfiFailure *failure = future->failure;
    sem_destroy(&future->is_ready);
    free(future);
    return failure;
}

typedef struct {
    FfiHandler handler;
    FfiFrame *frame;
    FfiFailure *failure;
} Invocation;

static void *call_handler(void *state) {
    Invocation *invocation = state;
    invocation->failure = invocation->handler(invocation->frame);
    return NULL;
}

// Handlers count on the stacks of XLA's own threads: OpenBLAS takes megabytes to factor a matrix.
bool ffi_invoke(FfiHandler handler, FfiFrame *frame, const char *target, Error *error) {
    frame->header.size = offsetof(FfiFrame, future);
    frame->services = &services;
    Invocation invocation = {handler, frame, NULL};
    FfiFailure *failure =
        call_with_full_stack(call_handler, &invocation) ? invocation.failure : (FfiFailure *)&no_memory;
    if (!failure && frame->future)
        failure = await(frame->future);
    if (!failure)
        return true;
    // A long message keeps both its ends, since a traceback gives its cause last.
    size_t length = strlen(failure->message);
    bool is_cut = length > KEPT_HEAD + KEPT_TAIL;
    fail(error, "the custom call '%.60s' failed: %.*s%s%s", target, is_cut ? KEPT_HEAD : 0, failure->message,
         is_cut ? " ... " : "", failure->message + (is_cut ? length - KEPT_TAIL : 0));
    release_failure(failure);
    return false;
}
