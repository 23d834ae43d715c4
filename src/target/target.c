#include "target/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int64_t cache_bytes(int name, int64_t usual) {
    long bytes = sysconf(name);
    return bytes > 0 ? bytes : usual;
}

Target target_host(void) {
    Target target = {.vector_bytes = 16,
                     .vector_registers = 16,
                     .narrowest_masked_bytes = 16,
                     .level1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                     .level2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
    const char *limit = getenv("FUSEE_CPU");
    if (limit && strcmp(limit, "sse2") == 0) {
        target.processor = "x86-64";
        target.features = "";
    } else if (__builtin_cpu_supports("avx2")) {
        target.vector_bytes = 32;
        target.narrowest_masked_bytes = 4;
        if (limit && strcmp(limit, "avx2") == 0) {
            target.processor = "x86-64-v3";
            target.features = "";
        } else if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
            target.vector_bytes = 64;
            target.vector_registers = 32;
            target.narrowest_masked_bytes = 1;
        }
    }
    return target;
}
