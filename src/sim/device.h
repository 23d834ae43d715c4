// The simulated device: its memory, and running one launch on it.
#pragma once

#include "sim/ptx.h"
#include "sim/simulator.h"

typedef struct {
    DeviceAddress address;
    uint64_t bytes;
    char *data;
} Allocation;

// Addresses are not the host's. They lie far apart and are never used again, so that a stray access or one
// to freed memory hits nothing. Zero is the empty memory.
typedef struct {
    Allocation *allocations; // By rising address.
    int count;
    uint64_t bytes_in_use, span;
} DeviceMemory;

bool device_allocate(DeviceMemory *memory, uint64_t bytes, DeviceAddress *address);
bool device_release(DeviceMemory *memory, DeviceAddress address);
// The allocation that holds all of the range, or NULL.
const Allocation *device_find(const DeviceMemory *memory, DeviceAddress address, uint64_t bytes);

typedef struct {
    const PtxKernel *kernel;
    unsigned grid[3], block[3];
    const char *parameters;
    unsigned dynamic_shared_bytes;
} Launch;

// Both return a CUresult, and on failure describe it in `error`.
// `granted` is the dynamic shared memory that the function has been allowed, or 0.
int launch_check(const Launch *launch, int granted, Error *error);
int launch_run(const Launch *launch, const DeviceMemory *memory, SimulatorCounts *counts, Error *error);
