// Prints the GFLOP/s of one core in f32 multiply-adds, at its best over a second. bench/peers.py builds it.
#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
enum { VECTOR_BYTES = 64 };
#else
enum { VECTOR_BYTES = 32 };
#endif
enum { CHAINS = 12, STEPS = 2000000, ROUNDS = 250 }; // Chains enough to hide the latency of two units.

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void) {
    Vector chains[CHAINS];
    for (int at = 0; at < CHAINS; at++)
        chains[at] = (Vector){0} + (float)at;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = nanoseconds();
        for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
            for (int at = 0; at < CHAINS; at++)
                chains[at] = chains[at] * 0.9F + 0.37F;
        }
        double rate = 2.0 * STEPS * CHAINS * VECTOR_BYTES / sizeof(float) / (nanoseconds() - start);
        best = rate > best ? rate : best;
    }
    for (int at = 1; at < CHAINS; at++)
        chains[0] += chains[at];
    printf("%.1f\n", best);
    return chains[0][0] < 0;
}
