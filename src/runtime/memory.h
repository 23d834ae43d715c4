// Memory for arrays. Large blocks are kept for reuse, because fresh pages cost more than most kernels do.
// Any thread may call these.
#pragma once

#include "base/error.h"

#include <stdint.h>

enum { MEMORY_ALIGNMENT = 64 };

// Not zeroed. NULL on failure, which includes blocks in use coming to more than the process may have.
void *memory_allocate(int64_t bytes, Error *error);
void memory_release(void *block); // Harmless on NULL.

// Whether `bytes` more would fit beside the blocks in use. The kernel would grant them, then kill us.
bool memory_has_room(int64_t bytes, Error *error);
int64_t memory_cached_bytes(void);
