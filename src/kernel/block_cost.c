// What a kernel costs on a GPU: its launch, and then whichever is slowest of memory, arithmetic and the
// chain of steps that one thread takes. The rates are round figures for recent data-centre parts.
#include "base/integer.h"
#include "kernel/blocks.h"
#include "kernel/nest.h"
#include "kernel/traffic.h"

#include <math.h>
#include <stdlib.h>

enum {
    BYTES_PER_MULTIPROCESSOR = 13, // A cycle, when all draw at once,
    BYTES_PER_BLOCK = 24,          // and what one block can draw on its own.
    OPERATIONS_PER_MULTIPROCESSOR = 128,
    SECTOR_BYTES = 32,
    TURN_CYCLES = 120, // Loads are in flight a few at a time.
    NEST_CYCLES = 200,
    RESIDENT_BLOCKS = 6,
};

static bool is_kept_input(const Kernel *kernel, const Member *member, const Access *access) {
    FOR_EACH (local, kernel->locals)
        if (local->value == access->source && local->first_nest < member->nest)
            return true;
    return false;
}

// A warp fetches whole sectors, of which it may use little.
static double waste(const Nest *nest, const Access *access, ElementType type) {
    if (!nest->axes.count || nest->threads.pattern >= PATTERN_TRANSPOSE)
        return 1;
    const Axis *axis = &nest->axes.items[nest->axes.count - 1];
    int64_t step = access_step(access, axis->stride, axis->extent);
    double most = (double)SECTOR_BYTES / type_bytes(type);
    if (step == STEP_IRREGULAR || !step)
        return 1;
    return llabs(step) == 1 && axis->is_tiled ? fmax(2 * most / (double)axis->block, 1)
                                              : fmin((double)llabs(step), most);
}

static bool is_read_earlier(const Nest *nest, const Access *access) {
    FOR_EACH (member, nest->members)
        FOR_EACH (other, (*member)->stage->reads)
            if (other->source == access->source)
                return other != access;
    return false;
}

static double global_bytes(const Kernel *kernel, const Nest *nest) {
    double bytes = 0;
    FOR_EACH (member, nest->epilogue) {
        bytes += (*member)->is_output ? written_bytes((*member)->stage) : 0;
        FOR_EACH (access, (*member)->stage->reads)
            bytes += access->source && !kernel_member(kernel, access->source)
                         ? touched_bytes(access, access->source->shape)
                         : 0;
    }
    FOR_EACH (member, nest->members) {
        const Stage *stage = (*member)->stage;
        if ((*member)->is_output)
            bytes += written_bytes(stage) * waste(nest, &stage->write, stage->domain.type);
        FOR_EACH (access, stage->reads)
            if (access->source && !kernel_member(kernel, access->source) &&
                !is_kept_input(kernel, *member, access) && !is_read_earlier(nest, access))
                bytes += touched_bytes(access, access->source->shape) *
                         waste(nest, access, access->source->shape.type);
    }
    return bytes;
}

double block_cycles(const Target *target, const Kernel *kernel) {
    double bytes = 0, operations = 0, products = 0, chain = 0, blocks = (double)kernel->blocks;
    FOR_EACH (nest, kernel->nests) {
        const Threads *threads = &nest->threads;
        double work = nest_effort(nest).work + 2,
               elements = (double)shape_elements(nest->members.items[0]->stage->domain);
        double turns =
            (double)ceiling_divide(threads->items_per_block, GPU_BLOCK_THREADS / threads->term_threads) *
            (double)ceiling_divide(threads->terms, threads->term_threads);
        double own = NEST_CYCLES + turns * (TURN_CYCLES + 2 * work);
        bytes += global_bytes(kernel, nest);
        if (threads->pattern >= PATTERN_PRODUCT)
            products += nest->cycles;
        else
            operations += elements * work;
        chain = kernel->has_own_blocks ? fmax(chain, own) : chain + own;
    }
    double resident =
        fmin(RESIDENT_BLOCKS, floor((double)target->level1_bytes / ((double)kernel->shared_bytes + 1)));
    double memory =
        bytes / fmin(BYTES_PER_MULTIPROCESSOR * (double)target->multiprocessors, BYTES_PER_BLOCK * blocks);
    double arithmetic =
        products + operations / (OPERATIONS_PER_MULTIPROCESSOR * fmin(blocks, target->multiprocessors));
    double latency = chain * fmax(blocks / (fmax(resident, 1) * target->multiprocessors), 1);
    double slowest = fmax(memory, fmax(arithmetic, latency));
    return target->launch_cycles + slowest + 0.1 * (memory + arithmetic + latency - slowest);
}
