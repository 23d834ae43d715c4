// Room on the stack, for work that counts on the usual 8 MiB. A host's thread may have far less.
#pragma once

#include <stdbool.h>

// Calls `work` on this thread if it has the room, and otherwise waits for it on a new one. False if that
// could not start.
bool call_with_full_stack(void *(*work)(void *state), void *state);
