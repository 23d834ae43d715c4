// Runs a launch: blocks side by side on the host's threads, and a block's warps in turn from one barrier to
// the next.
//
// Counts are sums, and the fault reported is that of the lowest block, so neither depends on timing. Kernels
// with global atomics keep to one thread, which fixes their order.
#include "base/integer.h"
#include "runtime/threads.h"
#include "sim/warp.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_SHARED_BYTES = 48 << 10, MOST_LOCAL_BYTES = 512 << 10, MOST_BLOCK_DEPTH = 64 };

typedef struct {
    const Launch *launch;
    const DeviceMemory *memory;
    int threads, warps; // Of a block.
    _Atomic int64_t first_fault;
    Block **blocks; // For each host thread, once it has work.
    Watch *watch;
} Grid;

int launch_check(const Launch *launch, int granted, Error *error) {
    const PtxKernel *kernel = launch->kernel;
    const unsigned *block = launch->block, *grid = launch->grid;
    const struct {
        const char *what;
        int64_t amount, least, most;
    } limits[] = {
        {"blocks along x", grid[0], 1, INT32_MAX},
        {"blocks along y", grid[1], 1, UINT16_MAX},
        {"blocks along z", grid[2], 1, UINT16_MAX},
        {"threads along x", block[0], 1, MOST_BLOCK_THREADS},
        {"threads along y", block[1], 1, MOST_BLOCK_THREADS},
        {"threads along z", block[2], 1, MOST_BLOCK_DEPTH},
        {"threads in a block", block[0] * block[1] * block[2], 1,
         kernel->most_threads ? smaller(kernel->most_threads, MOST_BLOCK_THREADS) : MOST_BLOCK_THREADS},
        {"bytes of shared memory", kernel->shared.bytes + launch->dynamic_shared_bytes, 0,
         granted ? kernel->shared.bytes + granted : MOST_SHARED_BYTES},
        {"bytes of local memory", kernel->local.bytes, 0, MOST_LOCAL_BYTES},
        {"bytes of parameters", kernel->parameters.bytes, 0, kernel->parameter_limit},
    };
    for (int at = 0; at < COUNT_OF(limits); at++)
        if (limits[at].amount < limits[at].least || limits[at].amount > limits[at].most) {
            fail(error, "kernel %s is launched with %ld %s, but the limit is %ld", kernel->name,
                 limits[at].amount, limits[at].what, limits[at].amount ? limits[at].most : limits[at].least);
            return CUDA_INVALID_VALUE;
        }
    return 0;
}

static int64_t touch_bytes(const PtxKernel *kernel) {
    return ceiling_divide(kernel->shared.bytes, kernel->shared_grain) * (int64_t)sizeof(Touches);
}

static int64_t local_bytes(const PtxKernel *kernel) {
    return LANES * round_up(kernel->local.bytes, 16);
}

static void set_special(const PtxKernel *kernel, char *file, int special, uint64_t value) {
    if (kernel->specials[special])
        column_fill(file, (Column){kernel->specials[special], 4}, value);
}

// One allocation, which starts with the block. Without barriers, each warp ends before the next starts, and
// they share one register file.
static Block *block_create(const Grid *grid) {
    const Launch *launch = grid->launch;
    const PtxKernel *kernel = launch->kernel;
    int files = kernel->has_barrier ? grid->warps : 1;
    int64_t head = round_up((int64_t)(sizeof(Block) + sizeof(Warp) * (size_t)grid->warps), 64),
            shared = round_up(kernel->shared.bytes, 64), touches = round_up(touch_bytes(kernel), 64),
            each = round_up(kernel->file_bytes + local_bytes(kernel), 64);
    char *memory = aligned_alloc(64, (size_t)(head + shared + touches + files * each));
    if (!memory)
        return NULL;
    Block *block = (Block *)memory;
    *block = (Block){.launch = launch,
                     .memory = grid->memory,
                     .watch = grid->watch,
                     .warps = (Warp *)(block + 1),
                     .shared = memory + head,
                     .touches = memset(memory + head + shared, 0, (size_t)touches)};
    for (int at = 0; at < grid->warps; at++) {
        Warp *warp = &block->warps[at];
        warp->file = memory + head + shared + touches + at % files * each;
        warp->local = warp->file + kernel->file_bytes;
        warp->first_thread = at * LANES;
        warp->lanes = (uint32_t)low_ones(grid->threads - warp->first_thread);
        if (at >= files)
            continue;
        memset(warp->file, 0, (size_t)kernel->file_bytes);
        FOR_EACH (preset, kernel->constants)
            column_fill(warp->file, preset->column, preset->value);
        for (int axis = 0; axis < 3; axis++) {
            set_special(kernel, warp->file, SPECIAL_BLOCK_SIZE + axis, launch->block[axis]);
            set_special(kernel, warp->file, SPECIAL_GRID_SIZE + axis, launch->grid[axis]);
        }
        EACH_LANE (lane)
            ((Lane32 *)(warp->file + kernel->specials[SPECIAL_LANE]))[lane] = (uint32_t)lane;
    }
    return block;
}

static void start_warp(const Block *block, Warp *warp, const uint32_t *position) {
    const PtxKernel *kernel = block->launch->kernel;
    const unsigned *sizes = block->launch->block;
    for (unsigned axis = 0, stride = 1; axis < 3; stride *= sizes[axis++]) {
        set_special(kernel, warp->file, SPECIAL_BLOCK + (int)axis, position[axis]);
        if (!kernel->specials[SPECIAL_THREAD + axis])
            continue;
        Lane32 *numbers = (Lane32 *)(warp->file + kernel->specials[SPECIAL_THREAD + axis]);
        uint32_t first = (uint32_t)warp->first_thread;
        if (!axis && sizes[1] * sizes[2] == 1)
            EACH_LANE (lane)
                numbers[lane] = first + (uint32_t)lane;
        else
            EACH_LANE (lane)
                numbers[lane] = (first + (uint32_t)lane) / stride % sizes[axis];
    }
    memset(warp->local, 0xff, (size_t)local_bytes(kernel));
    warp->paths[0] = (Path){0, kernel->code.count, warp->lanes};
    warp->depth = 1;
}

static void start_phase(Block *block) {
    block->phase += PHASE_STEP;
    if (!block->phase) {
        memset(block->touches, 0, (size_t)touch_bytes(block->launch->kernel));
        block->phase = PHASE_STEP;
    }
}

// The barrier at which the warp waits, or NULL if it has ended.
static const Instruction *barrier_of(const Block *block, const Warp *warp) {
    return warp->depth ? &block->launch->kernel->code.items[warp->paths[warp->depth - 1].next - 1] : NULL;
}

static bool run_block(const Grid *grid, Block *block) {
    const unsigned *sizes = grid->launch->grid;
    uint32_t position[] = {(uint32_t)(block->number % sizes[0]),
                           (uint32_t)(block->number / sizes[0] % sizes[1]),
                           (uint32_t)(block->number / sizes[0] / sizes[1])};
    memset(block->shared, 0xff, (size_t)grid->launch->kernel->shared.bytes);
    Warp *warps = block->warps;
    for (bool is_first = true; is_first || warps->depth; is_first = false) {
        start_phase(block);
        for (Warp *warp = warps; warp < warps + grid->warps; warp++) {
            if (is_first)
                start_warp(block, warp, position);
            if (!warp_run(block, warp))
                return false;
            const Instruction *awaited = barrier_of(block, warps), *reached = barrier_of(block, warp);
            if (awaited != reached)
                return block_fault(block, CUDA_LAUNCH_FAILED, awaited ? awaited : reached,
                                   awaited ? warp->first_thread : 0,
                                   "divergent barrier: the thread does not arrive with its block");
        }
    }
    return true;
}

static void run_blocks(void *state, int64_t begin, int64_t end, int thread) {
    Grid *grid = state;
    if (!grid->blocks[thread] && !(grid->blocks[thread] = block_create(grid))) {
        grid->first_fault = -1;
        return;
    }
    Block *block = grid->blocks[thread];
    for (int64_t number = begin; number < end && number < grid->first_fault; number++) {
        block->number = number;
        block->error.failed = false; // Any fault that it holds is of a later block.
        if (run_block(grid, block))
            continue;
        block->faulty_number = number;
        for (int64_t first = grid->first_fault; number < first;)
            if (atomic_compare_exchange_weak(&grid->first_fault, &first, number))
                break;
    }
}

static int compare_spans(const void *left, const void *right) {
    DeviceAddress a = ((const Span *)left)->begin, b = ((const Span *)right)->begin;
    return (a > b) - (a < b);
}

static int check_noncoherent_loads(const Grid *grid, Error *error) {
    Span *spans = grid->watch->spans, *end = spans;
    for (int block = 0; block < WATCHED_BLOCKS; end += grid->watch->counts[block++])
        memmove(end, spans + block * WATCHED_SPANS, sizeof *end * (size_t)grid->watch->counts[block]);
    qsort(spans, (size_t)(end - spans), sizeof *spans, compare_spans);
    Span write = {0}, read = {0}; // Those that reach furthest so far.
    for (const Span *span = spans; span < end; span++) {
        Span *same = span->instruction->is_noncoherent ? &read : &write;
        if (span->end > same->end)
            *same = *span;
        if (span->begin >= read.end || span->begin >= write.end)
            continue;
        Block writer = {.launch = grid->launch, .number = write.block};
        block_fault(&writer, CUDA_LAUNCH_FAILED, write.instruction,
                    write.thread + (int)(span->begin - write.begin) / write.thread_bytes,
                    "write to 0x%lx, which line %d reads through ld.global.nc", span->begin,
                    read.instruction->line);
        *error = writer.error;
        return writer.result;
    }
    return 0;
}

static int run_grid(const Launch *launch, const DeviceMemory *memory, SimulatorCounts *counts, Error *error) {
    int64_t count = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    int threads = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    int workers = launch->kernel->has_global_atomic ? 1 : (int)smaller(threads_available(), count);
    Block *blocks[MAX_THREADS];
    memset(blocks, 0, sizeof *blocks * (size_t)workers);
    Grid grid = {launch, memory, threads, (int)ceiling_divide(threads, LANES), count, blocks, NULL};
    if (launch->kernel->has_noncoherent_load) {
        if ((grid.watch = malloc(sizeof(Watch))))
            memset(grid.watch->counts, 0, sizeof grid.watch->counts);
        else
            grid.first_fault = -1;
    }
    femode_t callers_mode;
    fegetmode(&callers_mode);
    fesetmode(FE_DFL_MODE);
    threads_run(workers, count, run_blocks, &grid);
    fesetmode(&callers_mode);
    *counts = (SimulatorCounts){.kernels = 1, .blocks = count, .shared_bytes = launch->kernel->shared.bytes};
    int result = 0;
    for (int at = 0; at < workers; at++) {
        Block *block = blocks[at];
        if (!block)
            continue;
        counts->global_bytes_read += block->counts.global_bytes_read;
        counts->global_bytes_written += block->counts.global_bytes_written;
        counts->shuffles += block->counts.shuffles;
        counts->barriers += block->counts.barriers;
        counts->atomics += block->counts.atomics;
        counts->bank_conflicts += block->counts.bank_conflicts;
        if (block->result && block->faulty_number == grid.first_fault) {
            result = block->result;
            fail(error, "%s", block->error.message);
        }
        free(block);
    }
    if (grid.watch && grid.first_fault == count)
        result = check_noncoherent_loads(&grid, error);
    free(grid.watch);
    if (grid.first_fault >= 0)
        return result;
    fail(error, "the host has no memory to run kernel %s", launch->kernel->name);
    return CUDA_OUT_OF_MEMORY;
}

int launch_run(const Launch *launch, const DeviceMemory *memory, SimulatorCounts *counts, Error *error) {
    PtxKernel kernel = *launch->kernel;
    Launch sized = *launch;
    Extent dynamic = {0, launch->dynamic_shared_bytes};
    if (kernel.has_dynamic_shared) {
        kernel.shared = (Layout){.variables = {&dynamic, 1, 1}, .bytes = dynamic.end};
        sized.kernel = &kernel;
    }
    return run_grid(&sized, memory, counts, error);
}
