#include "runtime/stack.h"

#include <pthread.h>
#include <stdint.h>

enum { STACK_BYTES = 8 << 20, ENOUGH_STACK_BYTES = 7 << 20 };

static size_t free_stack_bytes(void) {
    static _Thread_local void *lowest; // For the main thread, asking reads /proc.
    pthread_attr_t attributes;
    if (!lowest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &(size_t){0});
        pthread_attr_destroy(&attributes);
    }
    return lowest ? (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest : 0;
}

bool call_with_full_stack(void *(*work)(void *state), void *state) {
    if (free_stack_bytes() >= ENOUGH_STACK_BYTES) {
        work(state);
        return true;
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(&thread, &attributes, work, state) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        pthread_join(thread, NULL);
    return started;
}
