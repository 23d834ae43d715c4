// Device memory. Released blocks are kept, because the driver's allocator takes longer than most kernels
// do, and because a graph can only be replayed on the addresses that it was captured with.
//
// Kept blocks give way to new ones, so the pool at most doubles the most memory that was ever in use at
// once. They all go back to the driver before an allocation is called impossible.
#include "base/integer.h"
#include "cuda/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ALLOWED_OVER_PEAK = 64 << 20 };

static CudaBlock take_kept(CudaDevice *device, int at) {
    KeptBlock *kept = device->pool.kept;
    CudaBlock block = kept[at].block;
    device->pool.count--;
    device->pool.cached -= block.bytes;
    memmove(&kept[at], &kept[at + 1], (size_t)(device->pool.count - at) * sizeof *kept);
    return block;
}

// The oldest go first. The driver waits for the device before it frees one.
static void shrink(CudaDevice *device, int64_t bytes) {
    while (device->pool.count && (device->pool.cached > bytes || device->pool.count == CUDA_POOL_BLOCKS)) {
        int oldest = 0;
        for (int at = 1; at < device->pool.count; at++)
            oldest = device->pool.kept[at].time < device->pool.kept[oldest].time ? at : oldest;
        CudaBlock block = take_kept(device, oldest);
        if (cuda_push_context(device, &(Error){0})) {
            device->driver->release(block.address);
            cuda_pop_context(device);
        }
    }
}

// How many kept blocks come before this one.
static int count_above(const CudaDevice *device, CudaBlock block) {
    int low = 0;
    for (int high = device->pool.count; low < high;) {
        int middle = (low + high) / 2;
        CudaBlock other = device->pool.kept[middle].block;
        if (other.bytes > block.bytes || (other.bytes == block.bytes && other.address > block.address))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int ask_driver(CudaDevice *device, int64_t bytes, CudaBlock *block) {
    const Driver *driver = device->driver;
    DeviceAddress address = 0;
    int result = driver->context_push(device->context);
    if (result)
        return result;
    result = driver->allocate(&address, (size_t)bytes);
    cuda_pop_context(device);
    if (result == 0)
        *block = (CudaBlock){address, bytes};
    return result;
}

// Takes the smallest that fits, and of those the lowest: a choice that does not depend on the order of
// release, so that repeated runs get the same addresses.
static int take_block(CudaDevice *device, int64_t bytes, bool exact, CudaBlock *block) {
    int best = count_above(device, (CudaBlock){0, bytes}) - 1;
    if (best >= 0 && device->pool.kept[best].block.bytes - bytes <= (exact ? 0 : bytes / 8)) {
        *block = take_kept(device, best);
        return 0;
    }
    int64_t peak = device->pool.peak;
    shrink(device, peak + larger(peak, ALLOWED_OVER_PEAK) - device->pool.used - bytes);
    int result = ask_driver(device, bytes, block);
    if (result != CUDA_OUT_OF_MEMORY || !device->pool.count)
        return result;
    shrink(device, 0);
    return ask_driver(device, bytes, block);
}

bool cuda_allocate(CudaDevice *device, int64_t bytes, bool exact, CudaBlock *block, Error *error) {
    *block = (CudaBlock){0};
    if (!bytes)
        return true;
    pthread_mutex_lock(&device->lock);
    int result = take_block(device, bytes, exact, block);
    int64_t used = device->pool.used += block->bytes;
    device->pool.peak = larger(device->pool.peak, used);
    pthread_mutex_unlock(&device->lock);
    if (result == 0)
        return true;
    char action[96];
    snprintf(action, sizeof action, "allocate %" PRId64 " bytes beside the %" PRId64 " in use", bytes, used);
    return cuda_check(device->driver, result, action, error);
}

void cuda_release(CudaDevice *device, CudaBlock *block) {
    if (!block->bytes)
        return;
    pthread_mutex_lock(&device->lock);
    shrink(device, INT64_MAX);
    KeptBlock *kept = device->pool.kept;
    int at = count_above(device, *block);
    memmove(&kept[at + 1], &kept[at], (size_t)(device->pool.count++ - at) * sizeof *kept);
    kept[at] = (KeptBlock){*block, ++device->pool.clock};
    device->pool.used -= block->bytes;
    device->pool.cached += block->bytes;
    pthread_mutex_unlock(&device->lock);
    *block = (CudaBlock){0};
}

void cuda_empty_pool(CudaDevice *device) {
    pthread_mutex_lock(&device->lock);
    shrink(device, 0);
    device->pool.peak = device->pool.used;
    pthread_mutex_unlock(&device->lock);
}
