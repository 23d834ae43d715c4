// Machine code in memory. Linked code holds no addresses: it reaches the few library functions that it may
// need through a table at its start, which is filled here.
#pragma once

#include "base/error.h"

#include <stdint.h>

// All that LLVM may call for an instruction that the processor lacks, in the order of the table.
// clang-format off
#define FOR_EACH_LIBRARY_FUNCTION(X) \
    X(memcpy) X(memmove) X(memset) X(fma) X(fmaf) X(floor) X(floorf) X(ceil) X(ceilf) \
    X(rint) X(rintf) X(trunc) X(truncf) X(__extendhfsf2) X(__truncsfhf2)
// clang-format on

// Returns an executable copy, or NULL.
char *code_map(const void *linked, int64_t bytes, Error *error);
void code_unmap(char *code, int64_t bytes); // Harmless on NULL.
