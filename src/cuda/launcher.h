// Sends launches and copies to the device in batches, and replays a batch that repeats as one CUDA graph.
#pragma once

#include "cuda/executable.h"

// A launcher serves one run at a time, and keeps its graphs from one run to the next.
CudaLauncher *launcher_take(CudaQueue *queue, CudaExecutable *executable, Error *error);
void launcher_give_back(CudaLauncher *launcher); // Drops what was not flushed.
void launchers_destroy(CudaExecutable *executable);

// Adds a launch, or for any other step a copy, on the addresses that the slots have now.
bool launcher_add(CudaLauncher *launcher, const GpuStep *step, const DeviceAddress *addresses, Error *error);
int launcher_steps(const CudaLauncher *launcher); // Added since the last flush.
// Puts all that was added in the queue.
bool launcher_flush(CudaLauncher *launcher, Error *error);
