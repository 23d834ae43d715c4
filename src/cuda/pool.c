// Device memory. Released blocks are kept, because the driver's allocator takes longer than most kernels
// do, and because a graph can only be replayed on the addresses that it was captured with.
//
// Kept blocks give way to new ones, so the pool adds little to the most memory that was ever in use at
// once. They all go back to the driver before an allocation is called impossible.
#include "base/integer.h"
#include "cuda/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ALLOWED_OVER_PEAK = 64 << 20 };

static CudaBlock take_kept(CudaDevice *device, int at) {
    CudaBlock *blocks = device->pool.blocks, block = blocks[at];
    device->pool.count--;
    device->pool.cached -= block.bytes;
    memmove(&blocks[at], &blocks[at + 1], (size_t)(device->pool.count - at) * sizeof block);
    return block;
}

static void shrink(CudaDevice *device, int64_t bytes) {
    while (device->pool.count && (device->pool.cached > bytes || device->pool.count == CUDA_POOL_BLOCKS))
        device->driver->release(take_kept(device, 0).address);
}

// The smallest that fits, and of those the lowest: a choice that does not depend on the order of release,
// so that repeated runs get the same addresses. -1 if there is none.
static int find_kept(const CudaDevice *device, int64_t bytes, int64_t spare) {
    const CudaBlock *blocks = device->pool.blocks;
    int best = -1;
    for (int at = 0; at < device->pool.count; at++)
        if (blocks[at].bytes >= bytes && blocks[at].bytes - bytes <= spare &&
            (best < 0 || blocks[at].bytes < blocks[best].bytes ||
             (blocks[at].bytes == blocks[best].bytes && blocks[at].address < blocks[best].address)))
            best = at;
    return best;
}

static int take_block(CudaDevice *device, int64_t bytes, bool exact, CudaBlock *block) {
    int kept = find_kept(device, bytes, exact ? 0 : bytes / 8);
    if (kept >= 0) {
        *block = take_kept(device, kept);
        return 0;
    }
    shrink(device, device->pool.peak + ALLOWED_OVER_PEAK - device->pool.used - bytes);
    DeviceAddress address = 0;
    int result = device->driver->allocate(&address, (size_t)bytes);
    if (result == CUDA_OUT_OF_MEMORY && device->pool.count) {
        shrink(device, 0);
        result = device->driver->allocate(&address, (size_t)bytes);
    }
    if (result == 0)
        *block = (CudaBlock){address, bytes};
    return result;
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
    device->pool.blocks[device->pool.count++] = *block;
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
