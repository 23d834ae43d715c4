// What the scheduler knows of a machine, as plain data. It holds no thread count: generated code, and so
// the order of every sum, is the same however many threads run it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOST_LANES = 64 }; // Of any vector, on any target.

typedef struct {
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes;         // The smallest element that loads and stores can mask in hardware.
    int64_t level1_bytes, level2_bytes; // Data caches of one core.
    double launch_cycles;               // To hand work to the other threads and wait for them.
    // The processor and features to generate code for, in LLVM's spelling.
    const char *processor, *features;
} Target;

// The machine that this process runs on. For tests, FUSEE_CPU=avx2 or sse2 describes an older one, and
// FUSEE_CPU=miniature one with tiny caches and cheap threads, on which small arrays are tiled like large
// ones.
Target target_host(void);
