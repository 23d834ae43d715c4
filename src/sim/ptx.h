// PTX, decoded for the simulator.
//
// Each warp has a register file, in which a register is a column of 32 lanes of its own width. A predicate's
// lane is a byte holding 0 or 1. Constants and special registers are columns too, so an operand is always
// a place in the file.
#pragma once

#include "base/arena.h"
#include "ir/type.h"

enum {
    LANES = 32,
    COLUMN_BYTES = 8 * LANES, // Of the widest. The file starts with one as scratch, so place 0 means "none".
    // A shared or local address is the variable's number from 1, then these bits of offset in the space.
    // An access that strays from one variable therefore never lands in the next.
    VARIABLE_SHIFT = 20,
};

// Where the spaces lie among generic addresses.
#define SHARED_WINDOW ((uint64_t)1 << 32)
#define LOCAL_WINDOW ((uint64_t)2 << 32)
#define GLOBAL_WINDOW ((uint64_t)1 << 40)

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif
#define EACH_LANE(lane) _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)
#define EACH_LANE_OF(lane, mask)                                                                             \
    for (uint32_t rest = (mask), lane; rest && (lane = (uint32_t)__builtin_ctz(rest), true); rest &= rest - 1)

// A column is read as whichever type the instruction names.
typedef uint8_t __attribute__((may_alias)) Lane8;
typedef uint16_t __attribute__((may_alias)) Lane16;
typedef uint32_t __attribute__((may_alias)) Lane32;
typedef uint64_t __attribute__((may_alias)) Lane64;

typedef struct {
    int32_t place, bytes;
} Column;

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAMETER } Space;
typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP } Rounding;
typedef enum { SHFL_UP, SHFL_DOWN, SHFL_BUTTERFLY, SHFL_INDEX } ShuffleMode;
typedef enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT, VOTE_ACTIVE } VoteMode;

typedef enum {
    DO_COMPUTE,
    DO_CONVERT,
    DO_LOAD,
    DO_STORE,
    DO_ATOMIC,
    DO_SHUFFLE,
    DO_VOTE,
    DO_DEAL_SQUARES, // The second half of ldmatrix.
    DO_MULTIPLY_MATRICES,
    DO_BARRIER,
    DO_BRANCH,
    DO_TRAP,
} Action;

// Computes all 32 lanes, whatever they hold. The result may be one of the sources.
typedef void (*LaneFunction)(void *result, const void *a, const void *b, const void *c, const void *d);

typedef struct {
    const char *name; // As in PTX, with underscores for dots.
    LaneFunction function;
    int source_count, result_bytes, source_bytes[4];
} Operation;

typedef struct {
    Action action;
    int32_t guard; // The place of a predicate, or 0.
    bool is_guard_negated;
    bool is_saturating, is_integral; // Of a conversion.
    bool is_noncoherent;             // Of a load.
    bool is_transposed;              // Of squares.
    int line;
    LaneFunction function; // Also what an atomic does to the old value.
    Column result, second_result;
    Column operands[4];      // The sources, or the elements that are loaded or stored.
    const Column *fragments; // Of mma, in the order of its text.
    ElementType type, source_type;
    int mode; // A Space, Rounding, ShuffleMode or VoteMode.
    int elements;
    Column base;
    int64_t offset;
    int target, join; // Of a branch: where it leads, and where lanes that part at it meet again.
} Instruction;

typedef struct {
    int64_t begin, end;
} Extent;

typedef struct {
    LIST(Extent) variables;
    int64_t bytes;
} Layout;

typedef struct {
    Column column;
    uint64_t value;
} Preset;

// The first three of each have the axes x, y and z.
enum { SPECIAL_THREAD = 0, SPECIAL_BLOCK_SIZE = 3, SPECIAL_BLOCK = 6, SPECIAL_GRID_SIZE = 9 };
enum { SPECIAL_LANE = 12, SPECIAL_COUNT };

typedef struct {
    const char *name;
    LIST(Instruction) code; // Threads end by running off it.
    LIST(Preset) constants;
    int32_t specials[SPECIAL_COUNT]; // The places of those in use.
    int64_t file_bytes;
    Layout parameters, shared, local;
    int64_t most_threads; // 0 if the kernel states none.
    int parameter_limit;
    bool has_dynamic_shared; // Then it has no other.
    int shared_grain;        // The narrowest access that may reach shared memory, in bytes.
    bool has_barrier, has_global_atomic, has_noncoherent_load;
} PtxKernel;

typedef LIST(PtxKernel *) PtxKernels;

// An error has the line as its position.
bool ptx_read(Arena *arena, const char *text, PtxKernels *kernels, Error *error);
void ptx_find_joins(Arena *arena, PtxKernel *kernel);
const Operation *ptx_operations(int *count);
// `values` holds each lane's source, and then its result extended to 64 bits.
void ptx_convert(const Instruction *instruction, uint64_t *values);
