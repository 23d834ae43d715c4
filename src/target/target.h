// What the scheduler knows of a machine, as plain data. It holds no thread count: generated code, and so
// the order of every sum, is the same however many threads run it.
#pragma once

#include "base/error.h"
#include <stdint.h>

enum { MOST_LANES = 64 }; // Of any vector, on any target.
enum { CACHE_LINE_BYTES = 64 };
// Every launch has blocks of this size in a grid of one dimension, and this much shared memory needs no
// asking.
enum { GPU_WARP_THREADS = 32, GPU_BLOCK_THREADS = 256, GPU_SHARED_BYTES = 48 << 10 };

typedef struct {
    int vector_bytes, vector_registers;
    int narrowest_masked_bytes;         // The smallest element that loads and stores can mask in hardware.
    int narrowest_summed_bits;          // Of the parts of words that it multiplies and adds up at once, or 0.
    int64_t level1_bytes, level2_bytes; // Data caches of one core.
    double launch_cycles;               // To hand work to the other threads and wait for them.
    // The processor and features to generate code for, in LLVM's spelling.
    const char *processor, *features;
    // Whether a register tile asks for its next rows. That gains on Zen 5, and costs Zen 3 up to 30%.
    bool prefetches_next_rows;
    // Not 0 for a GPU. Its vectors are one thread's widest access, and its first cache is shared memory.
    int multiprocessors;
    // If set, whether cuBLASLt can be used. It is large, so it is loaded only when this is asked.
    bool (*loads_blas)(void);
} Target;

// The machine that this process runs on. For tests, FUSEE_CPU=avxvnni, avx2 or sse2 describes an older one,
// and FUSEE_CPU=miniature one with tiny caches and cheap threads, on which small arrays are tiled like large
// ones. FUSEE_CPU=wide has AVX-512's vectors and registers in the instructions of AVX2 at most.
Target target_host(void);
// An NVIDIA GPU: "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", or any later one, for which the driver
// translates sm_90's code. `multiprocessors` may be 0, for the count of the largest such GPU.
bool target_gpu(const char *architecture, int multiprocessors, Target *target, Error *error);
