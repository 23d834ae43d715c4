// Failures, which jaxlib turns into Python exceptions, and events.
#include "pjrt/plugin.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t bytes, instance_bytes;
    const void *extensions;
    void (*destroy)(Failure *failure);
    void (*message)(const Failure *failure, const void **text, size_t *length);
    Status (*status)(const Failure *failure);
    Failure *(*visit_payloads)(void *failure);
} FailureFunctions;

struct Failure {
    const FailureFunctions *functions;
    Status status;
    char message[sizeof(Error)];
};

static void destroy(Failure *failure) {
    if (failure != out_of_memory())
        free(failure);
}

static void message_of(const Failure *failure, const void **text, size_t *length) {
    *text = failure->message;
    *length = strlen(failure->message);
}

static Status status_of(const Failure *failure) {
    return failure->status;
}

static const FailureFunctions functions = {sizeof functions, sizeof(void *), NULL,      destroy,
                                           message_of,       status_of,      do_nothing};

Failure *do_nothing(void *call) {
    (void)call;
    return NULL;
}

Failure *out_of_memory(void) {
    static const Failure failure = {&functions, STATUS_RESOURCE_EXHAUSTED, "fusee: out of memory"};
    return (Failure *)&failure;
}

// A message that was cut short may end inside a character, which Python would refuse to decode.
static void drop_cut_character(char *text) {
    size_t end = strlen(text);
    while (end && (text[end - 1] & 0xc0) == 0x80)
        end--;
    unsigned char lead = end ? (unsigned char)text[end - 1] : 0;
    if (lead >= 0xc0 && strlen(text + end) < (lead < 0xe0 ? 1U : lead < 0xf0 ? 2U : 3U))
        text[end - 1] = '\0';
}

Failure *refuse(Status status, const char *format, ...) {
    static const char PREFIX[] = "fusee: ";
    Failure *failure = malloc(sizeof *failure);
    if (!failure)
        return out_of_memory();
    failure->functions = &functions;
    failure->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(stpcpy(failure->message, PREFIX), sizeof failure->message - sizeof PREFIX, format, arguments);
    va_end(arguments);
    drop_cut_character(failure->message);
    return failure;
}

// Programs look for RESOURCE_EXHAUSTED to learn that they should try a smaller batch.
static Status status_for(const char *message) {
    if (strstr(message, "out of memory") || strstr(message, "out of GPU memory"))
        return STATUS_RESOURCE_EXHAUSTED;
    if (strstr(message, "internal error"))
        return STATUS_INTERNAL;
    return strstr(message, "not supported") ? STATUS_UNIMPLEMENTED : STATUS_INVALID_ARGUMENT;
}

Failure *failure_from(const Error *error) {
    return error->failed ? refuse(status_for(error->message), "%s", error->message) : NULL;
}

static void destroy_failure(Command *call) {
    destroy(call->subject);
}

static void failure_message(ListQuestion *call) {
    message_of(call->subject, &call->items, &call->count);
}

static Failure *failure_status(NumberQuestion *call) {
    call->answer = (int)status_of(call->subject);
    return NULL;
}

typedef void (*Listener)(Failure *failure, void *state);

struct Event {
    atomic_int references; // 0 for one that is never freed.
    atomic_bool is_pending;
    Listener listener;
    void *state;
    Error error;
};

Event ready_event;

static void release_event(Event *event) {
    if (event && event->references && atomic_fetch_sub(&event->references, 1) == 1)
        free(event);
}

Event *event_from(const Error *error) {
    static Event no_memory = {.error = {.failed = true, .message = "out of memory"}};
    if (!error->failed)
        return &ready_event;
    Event *event = malloc(sizeof *event);
    if (event)
        *event = (Event){.references = 1, .error = *error};
    return event ? event : &no_memory;
}

Event *event_pending(void) {
    Event *event = malloc(sizeof *event);
    if (event)
        *event = (Event){.references = 2, .is_pending = true};
    return event;
}

// The host listens before it lets go of the buffer whose end fires the event, so the two cannot race.
void event_fire(void *address, void *event) {
    (void)address;
    Event *fired = event;
    fired->is_pending = false;
    if (fired->listener)
        fired->listener(NULL, fired->state);
    release_event(fired);
}

static Failure *destroy_event(Command *call) {
    release_event(call->subject);
    return NULL;
}

static Failure *is_ready(FlagQuestion *call) {
    call->answer = !((Event *)call->subject)->is_pending;
    return NULL;
}

static Failure *outcome(Command *call) {
    const Event *event = call->subject;
    return event->is_pending
               ? refuse(STATUS_UNIMPLEMENTED, "waiting for the end of a buffer is not supported")
               : failure_from(&event->error);
}

typedef QUESTION(Listener listener; void *state;) Listen;

static Failure *when_ready(Listen *call) {
    Event *event = call->subject;
    if (event->is_pending) {
        event->listener = call->listener;
        event->state = call->state;
    } else {
        call->listener(failure_from(&event->error), call->state);
    }
    return NULL;
}

const Entry failure_entries[] = {
    ENTRY(0, destroy_failure), ENTRY(1, failure_message),
    ENTRY(2, failure_status),  ENTRY(132, do_nothing), // A failure has no payloads to visit.
    ENTRY(5, destroy_event),   ENTRY(6, is_ready),
    ENTRY(7, outcome),         ENTRY(8, outcome), // Waiting.
    ENTRY(9, when_ready),      {0}};
