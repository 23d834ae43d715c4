// Device copies of the arrays of a run, for callers whose own arrays are on the host.
#pragma once

#include "cuda/executable.h"

typedef struct {
    CudaQueue *queue;
    CudaExecutable *executable;
    CudaBlock *parameters, *results;
    RunHost host; // Opening leaves it empty.
} CudaArguments;

// Enters the device and copies the parameters to it. Close the arguments, on the same thread, even if
// this fails.
bool cuda_arguments_open(CudaArguments *arguments, CudaExecutable *executable, const void *const *parameters,
                         Error *error);
// Runs into newly allocated results, which stay on the device, and waits for the end.
bool cuda_arguments_run(CudaArguments *arguments, Error *error);
void cuda_arguments_close(CudaArguments *arguments); // Harmless on zeroed ones.

// All of the above, and the copy of the results back.
bool cuda_run_from_host(CudaExecutable *executable, RunHost host, const void *const *parameters,
                        void *const *results, Error *error);
