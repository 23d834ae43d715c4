// Finds NVIDIA's driver when it is first wanted, so that the library loads on machines that have none.
#include "cuda/device.h"

#include <dlfcn.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static Driver loaded;
static Error failure;

static void *find_symbol(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    if (!symbol)
        fail(&failure, "the NVIDIA driver is too old: it has no %s", name);
    return symbol;
}

static void load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail(&failure, "the cuda target needs an NVIDIA driver, and none was found (%s)", dlerror());
        return;
    }
#define AS_LOOKUP(field, symbol, parameters)                                                                 \
    loaded.field = (__typeof__(loaded.field))find_symbol(library, #symbol);
    FOR_EACH_DRIVER_FUNCTION(AS_LOOKUP)
}

const Driver *cuda_load_driver(Error *error) {
    pthread_once(&once, load);
    if (!failure.failed)
        return &loaded;
    fail(error, "%s", failure.message);
    return NULL;
}
