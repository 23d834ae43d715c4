// The process's one pool of worker threads.
#pragma once

#include "base/error.h"

#include <stdint.h>

enum { MAX_THREADS = 1024 };

// How many threads the process may use, given its affinity mask, its container's CPU quota and the cap
// in FUSEE_THREADS.
int threads_available(void);
bool threads_check_cap(Error *error); // Fails if FUSEE_THREADS makes no sense.

// `thread` is below the count given to threads_run, and differs among calls that run at the same time.
typedef void (*ThreadTask)(void *state, int64_t begin, int64_t end, int thread);

// Covers [0, count) with calls to `task` on at most `threads` threads, the caller among them, and
// returns when all are done. With one thread, no other is started or woken.
void threads_run(int threads, int64_t count, ThreadTask task, void *state);
