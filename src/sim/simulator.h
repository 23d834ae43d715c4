// A simulated CUDA driver with one device, which interprets PTX and checks it as it runs.
#pragma once

#include "cuda/driver.h"

// After a fault, error_text gives the cause and the place: the kernel, PTX line, block and thread.
const Driver *simulator_driver(void);

typedef struct {
    int64_t kernels, blocks;
    int64_t shared_bytes;                                // The most in one block.
    int64_t global_bytes_read, global_bytes_written;     // Whole 32-byte sectors for each warp's request.
    int64_t shuffles, barriers, atomics, bank_conflicts; // Counted once a warp.
} SimulatorCounts;

// The counts of each kernel that has run on the stream since the last call, oldest first, in a list that
// the caller frees. Only kept once simulator_count has been called on the stream.
void simulator_count(CudaStream *stream);
SimulatorCounts *simulator_take_counts(CudaStream *stream, int64_t *count);
