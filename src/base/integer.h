// Small integer helpers.
#pragma once

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// The divisor must be positive.
static inline int64_t floor_divide(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

static inline int64_t ceiling_divide(int64_t value, int64_t divisor) {
    return value / divisor + (value % divisor > 0);
}

static inline int64_t round_up(int64_t value, int64_t step) {
    return ceiling_divide(value, step) * step;
}

// A word with its low `count` bits set.
static inline uint64_t low_ones(int count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static inline int64_t common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static inline int64_t power_of_two_at_least(int64_t value) {
    int64_t power = 1;
    while (power < value)
        power *= 2;
    return power;
}
