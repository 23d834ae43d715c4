#include "sim/device.h"

#include <stdlib.h>
#include <string.h>

#define GAP ((uint64_t)1 << 32)
#define DEFAULT_CAPACITY ((uint64_t)80 << 30)

bool device_allocate(DeviceMemory *memory, uint64_t bytes, DeviceAddress *address) {
    const char *setting = getenv("FUSEE_SIM_MEMORY");
    uint64_t capacity = setting ? strtoull(setting, NULL, 10) : DEFAULT_CAPACITY;
    if (bytes > capacity || memory->bytes_in_use > capacity - bytes)
        return false;
    Allocation *grown = realloc(memory->allocations, sizeof *grown * (size_t)(memory->count + 1));
    if (!grown)
        return false;
    memory->allocations = grown;
    char *data = malloc(bytes);
    if (!data)
        return false;
    // No more aligned than the driver promises.
    *address = GLOBAL_WINDOW + memory->span + 256;
    grown[memory->count++] = (Allocation){*address, bytes, memset(data, 0xff, bytes)};
    memory->span += (bytes / GAP + 2) * GAP;
    memory->bytes_in_use += bytes;
    return true;
}

const Allocation *device_find(const DeviceMemory *memory, DeviceAddress address, uint64_t bytes) {
    if (!memory->count)
        return NULL;
    const Allocation *found = memory->allocations;
    for (int count = memory->count; count > 1; count -= count / 2)
        found += found[count / 2].address <= address ? count / 2 : 0;
    return bytes <= found->bytes && address - found->address <= found->bytes - bytes ? found : NULL;
}

bool device_release(DeviceMemory *memory, DeviceAddress address) {
    Allocation *found = (Allocation *)device_find(memory, address, 1);
    if (!found || found->address != address)
        return false;
    free(found->data);
    memory->bytes_in_use -= found->bytes;
    memory->count--;
    memmove(found, found + 1, sizeof *found * (size_t)(memory->allocations + memory->count - found));
    return true;
}
