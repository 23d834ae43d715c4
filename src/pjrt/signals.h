// Lets Python's signal handlers run during a long loop, and ends the run if one raises, as Ctrl-C's does.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Starts as zero, for each run.
typedef struct {
    int64_t next_look;
    bool has_raised; // Python will raise the exception as soon as it has control again.
} SignalWatch;

// A RunHost.should_stop. It is always false outside Python, or off its main thread.
bool signal_has_raised(void *watch);
