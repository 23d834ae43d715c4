// The custom calls that need no handler from the host: assertions, and new keys for the op rng.
#pragma once

#include "base/error.h"

#include <stdint.h>

bool is_builtin_target(const char *target);
// Takes a custom call's record, and its operands and then its results.
bool call_builtin(const int64_t *record, void *const *arrays, Error *error);
