#include "target/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Levels of the x86-64 ABI rather than exact processors: LLVM takes a millisecond to look a host up and to
// parse its hundred features, and the few that these leave out gain us nothing.
static const Target SSE2 = {16, 16, 16, 16, .processor = "x86-64", .features = ""};
static const Target AVX2 = {32, 16, 4, 16, .processor = "x86-64-v3", .features = ""};
static const Target AVX512 = {64, 32, 1, 16, .processor = "x86-64-v4", .features = ""};
static const Target AVX2_WITH_BYTE_SUMS = {32, 16, 4, 8, .processor = "x86-64-v3", .features = "+avxvnni"};
static const Target AVX512_WITH_BYTE_SUMS = {
    64, 32, 1, 8, .processor = "x86-64-v4", .features = "+avx512vnni"};
static const Target AVX512_WITH_BYTE_SUMS_AND_SHUFFLES = {
    64, 32, 1, 8, .processor = "x86-64-v4", .features = "+avx512vnni,+avx512vbmi,+avx512vbmi2"};

static int64_t cache_bytes(int name, int64_t usual) {
    long bytes = sysconf(name);
    return bytes > 0 ? bytes : usual;
}

static Target instruction_set(const char *limit) {
    if (strcmp(limit, "sse2") == 0 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return SSE2;
    if (strcmp(limit, "avx2") == 0 || strcmp(limit, "wide") == 0)
        return AVX2;
    if (strcmp(limit, "avxvnni") == 0 || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512vl"))
        return __builtin_cpu_supports("avxvnni") ? AVX2_WITH_BYTE_SUMS : AVX2;
    if (!__builtin_cpu_supports("avx512vnni"))
        return AVX512;
    return __builtin_cpu_supports("avx512vbmi2") ? AVX512_WITH_BYTE_SUMS_AND_SHUFFLES : AVX512_WITH_BYTE_SUMS;
}

Target target_host(void) {
    const char *name = getenv("FUSEE_CPU");
    Target target = instruction_set(name ? name : "");
    if (name && strcmp(name, "wide") == 0) { // LLVM splits the vectors, but cannot split the sums of words.
        target.vector_bytes = AVX512.vector_bytes;
        target.vector_registers = AVX512.vector_registers;
        target.narrowest_summed_bits = 0;
    }
    target.prefetches_next_rows = target.vector_bytes == AVX512.vector_bytes;
    bool is_miniature = name && strcmp(name, "miniature") == 0;
    target.level1_bytes = is_miniature ? 512 : cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10);
    target.level2_bytes = is_miniature ? 8 << 10 : cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10);
    target.launch_cycles = is_miniature ? 10 : 2500;
    return target;
}
