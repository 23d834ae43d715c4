// An exception cannot pass through PJRT, so it is taken from Python and handed back as a pending call, which
// the interpreter makes when the jitted function returns. The library is not linked to Python: it finds
// these few functions of the stable ABI in the process.
#include "pjrt/signals.h"

#include "runtime/clock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

// Another thread may keep the GIL for 5 ms, so a look must be rare beside that.
enum { NANOSECONDS_BETWEEN_LOOKS = 100000000 };

// clang-format off
#define FOR_EACH_PYTHON_FUNCTION(X) /* field, symbol, result, parameters */ \
    X(take_lock,         PyGILState_Ensure,   int,  (void)) \
    X(give_lock_back,    PyGILState_Release,  void, (int state)) \
    X(run_handlers,      Py_MakePendingCalls, int,  (void)) \
    X(add_pending_call,  Py_AddPendingCall,   int,  (int (*function)(void *), void *argument)) \
    X(take_exception,    PyErr_Fetch,         void, (void **type, void **value, void **traceback)) \
    X(restore_exception, PyErr_Restore,       void, (void *type, void *value, void *traceback)) \
    X(clear_exception,   PyErr_Clear,         void, (void))
// clang-format on

#define AS_PYTHON_FIELD(field, symbol, result, parameters) result(*field) parameters;
static struct {
    bool is_present;
    FOR_EACH_PYTHON_FUNCTION(AS_PYTHON_FIELD)
} python;

static void find_python(void) {
#define AS_PYTHON_LOOKUP(field, symbol, result, parameters)                                                  \
    python.field = (__typeof__(python.field))dlsym(RTLD_DEFAULT, #symbol);                                   \
    python.is_present &= python.field != NULL;
    python.is_present = true;
    FOR_EACH_PYTHON_FUNCTION(AS_PYTHON_LOOKUP)
}

typedef struct {
    void *type, *value, *traceback;
} Exception;

static int raise_again(void *state) {
    Exception *exception = state;
    python.restore_exception(exception->type, exception->value, exception->traceback);
    free(exception);
    return -1;
}

static bool handlers_raise(void) {
    Exception *exception = malloc(sizeof *exception);
    if (!exception)
        return false;
    int lock = python.take_lock();
    bool raised = python.run_handlers() < 0;
    if (raised)
        python.take_exception(&exception->type, &exception->value, &exception->traceback);
    else
        free(exception);
    if (raised && python.add_pending_call(raise_again, exception) != 0) { // Its queue is full.
        raise_again(exception);
        python.clear_exception();
        raised = false;
    }
    python.give_lock_back(lock);
    return raised;
}

bool signal_has_raised(void *watch) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    SignalWatch *state = watch;
    int64_t now = clock_nanoseconds();
    if (state->has_raised || now < state->next_look)
        return state->has_raised;
    if (state->next_look && gettid() == getpid()) {
        pthread_once(&once, find_python);
        state->has_raised = python.is_present && handlers_raise();
    }
    state->next_look = now + NANOSECONDS_BETWEEN_LOOKS;
    return state->has_raised;
}
