// What the scheduler knows of a machine, as plain data. It holds no thread count: generated code, and so
// the order of every sum, is the same however many threads run it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes;         // The smallest element that loads and stores can mask in hardware.
    int64_t level1_bytes, level2_bytes; // Data caches of one core.
    // The processor and features to generate code for, in LLVM's spelling.
    const char *processor, *features;
} Target;

// The machine that this process runs on. FUSEE_CPU=avx2 or FUSEE_CPU=sse2 describes an older one.
Target target_host(void);
