#include "base/integer.h"
#include "target/target.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_SHARED_KILOBYTES = 99 }; // Assumed of an architecture that is not listed.

static const struct {
    int capability;
    const char *name;
    int multiprocessors, level2_megabytes;
    int shared_kilobytes; // The most for one block.
} gpus[] = {{80, "sm_80", 108, 40, 163},
            {86, "sm_86", 84, 6, 99},
            {87, "sm_87", 16, 4, 163},
            {89, "sm_89", 142, 96, 99},
            {90, "sm_90", 132, 50, 227}};

bool target_gpu(const char *architecture, int multiprocessors, Target *target, Error *error) {
    char *end = NULL;
    long capability = strncmp(architecture, "sm_", 3) == 0 ? strtol(architecture + 3, &end, 10) : 0;
    if (capability < gpus[0].capability || *end)
        return fail(error, "unsupported GPU architecture '%s': expected sm_80 or later", architecture);
    int at = COUNT_OF(gpus) - 1;
    while (gpus[at].capability > capability)
        at--;
    *target = (Target){
        .vector_bytes = 16,
        .level1_bytes =
            (int64_t)(gpus[at].capability == capability ? gpus[at].shared_kilobytes : LEAST_SHARED_KILOBYTES)
            << 10,
        .level2_bytes = (int64_t)gpus[at].level2_megabytes << 20,
        .launch_cycles = 4000,
        .processor = gpus[at].name,
        .features = "+ptx81", // The first with room for over 4 KB of parameters.
        .multiprocessors = multiprocessors ? multiprocessors : gpus[at].multiprocessors};
    return true;
}
