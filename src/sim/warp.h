// The state of a running block, shared by launch.c, warp.c, access.c and matrix.c.
#pragma once

#include "sim/device.h"

#include <string.h>

enum { MOST_BLOCK_THREADS = 1024 };

// Lanes that run together from `next` until they reach `join`.
typedef struct {
    int next, join;
    uint32_t mask;
} Path;

typedef struct {
    char *file, *local;
    int first_thread;
    uint32_t lanes; // Those that exist.
    int depth;      // 0 once the warp has ended.
    Path paths[2 * LANES];
} Warp;

// Who has touched one grain of shared memory. Each is the phase times PHASE_STEP plus a thread's number, or
// plus SEVERAL_THREADS.
typedef struct {
    uint32_t writer, reader, updater;
} Touches;
enum { SEVERAL_THREADS = MOST_BLOCK_THREADS, PHASE_STEP = 2 * MOST_BLOCK_THREADS };

// Global memory that one instruction has written, or read through ld.global.nc, for a run of threads.
typedef struct {
    DeviceAddress begin, end;
    const Instruction *instruction;
    int16_t block, thread, thread_bytes;
} Span;

// No launch may do both to one byte. To stay cheap, only the first spans of the first blocks are compared.
enum { WATCHED_BLOCKS = 16, WATCHED_SPANS = 1024 };
typedef struct {
    int counts[WATCHED_BLOCKS];
    Span spans[WATCHED_BLOCKS * WATCHED_SPANS];
} Watch;

// Each host thread has one, and runs one block after another in it.
typedef struct {
    const Launch *launch;
    const DeviceMemory *memory;
    int64_t number, faulty_number;
    Watch *watch; // NULL if the kernel has no ld.global.nc.
    Warp *warps;
    char *shared;
    Touches *touches;
    uint32_t phase; // Times PHASE_STEP. A phase runs from one barrier to the next.
    SimulatorCounts counts;
    int result;
    Error error;
} Block;

// Records a fault of a thread of the block, and returns false.
bool block_fault(Block *block, int result, const Instruction *instruction, int thread, const char *format,
                 ...) __attribute__((format(printf, 5, 6)));
// Runs until the warp ends or has arrived at a barrier. These return false after a fault.
bool warp_run(Block *block, Warp *warp);
bool warp_access(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask);
bool warp_matrix(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask);

// Runs the statement with `Lane` as the unsigned type of that many bytes.
#define WITH_LANE_TYPE(Lane, bytes, ...)                                                                     \
    do {                                                                                                     \
        if ((bytes) == 4) {                                                                                  \
            typedef Lane32 Lane;                                                                             \
            __VA_ARGS__;                                                                                     \
        } else if ((bytes) == 8) {                                                                           \
            typedef Lane64 Lane;                                                                             \
            __VA_ARGS__;                                                                                     \
        } else if ((bytes) == 2) {                                                                           \
            typedef Lane16 Lane;                                                                             \
            __VA_ARGS__;                                                                                     \
        } else {                                                                                             \
            typedef Lane8 Lane;                                                                              \
            __VA_ARGS__;                                                                                     \
        }                                                                                                    \
    } while (0)

// Inlined always, so that they take on the vector width of their callers.
#define LANE_HELPER static inline __attribute__((always_inline))

LANE_HELPER void column_read(const char *file, Column column, uint64_t *values) {
    WITH_LANE_TYPE(Lane, column.bytes,
                   EACH_LANE (lane) values[lane] = ((const Lane *)(file + column.place))[lane]);
}

LANE_HELPER void column_fill(char *file, Column column, uint64_t value) {
    WITH_LANE_TYPE(Lane, column.bytes, EACH_LANE (lane)((Lane *)(file + column.place))[lane] = (Lane)value);
}

// An instruction that some lanes sit out writes to the scratch column, from which the others take theirs.
LANE_HELPER char *column_target(char *file, Column column, uint32_t mask) {
    return mask == UINT32_MAX ? file + column.place : file;
}

LANE_HELPER void column_commit(char *file, Column column, uint32_t mask) {
    if (mask != UINT32_MAX)
        WITH_LANE_TYPE(
            Lane, column.bytes, Lane *to = (Lane *)(file + column.place); EACH_LANE (lane) {
                Lane taken = (Lane) - (Lane)(mask >> lane & 1);
                to[lane] = (Lane)((((const Lane *)file)[lane] & taken) | (to[lane] & ~taken));
            });
}

LANE_HELPER void column_write(char *file, Column column, uint32_t mask, const uint64_t *values) {
    char *target = column_target(file, column, mask);
    WITH_LANE_TYPE(Lane, column.bytes, EACH_LANE (lane)((Lane *)target)[lane] = (Lane)values[lane]);
    column_commit(file, column, mask);
}
