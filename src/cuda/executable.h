// A GpuProgram loaded on a device, and its runs on arrays that are already there.
#pragma once

#include "cuda/blas.h"
#include "cuda/program.h"

enum { CUDA_ARRAY_ALIGNMENT = 16 };

typedef struct CudaLauncher CudaLauncher;

// Only the idle launchers change once it is loaded.
typedef struct {
    CudaDevice *device;
    // Gives each slot an allocation of its own and of its exact size, poisons all but the inputs, and fails
    // a run that changes an input.
    bool guarded;
    int module_count, product_count, slot_count, parameter_count, result_count;
    int widest_step; // The most slots and numbers that one step has.
    CudaModule **modules;
    CudaFunction **functions;
    BlasProduct **products;
    const GpuFunction *descriptions; // Without their names.
    const Slot *slots;
    GpuSteps steps;
    void *copies; // Holds the descriptions, the slots and the steps.
    CudaBlock constants;
    int64_t temporary_bytes;
    CudaLauncher *idle_launchers; // Under the device's lock.
} CudaExecutable;

// Keeps nothing of `program`. The driver compiles the modules on up to options.threads threads.
CudaExecutable *cuda_load(CudaDevice *device, const GpuProgram *program, RunOptions options, Error *error);
void cuda_unload(CudaExecutable *executable); // Harmless on NULL.

// Runs after what is in the queue, and returns when it is all over, even on failure. Parameters are only
// read, and results overlap nothing. Several threads may run one executable at once.
bool cuda_run(CudaQueue *queue, CudaExecutable *executable, RunHost host, const CudaBlock *parameters,
              const CudaBlock *results, Error *error);
