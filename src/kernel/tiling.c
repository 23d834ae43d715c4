// Whether stages can share a kernel, and if so how it is tiled.
//
// Each axis that a stage keeps is a candidate for the tile axis. It is followed through the accesses to the
// other stages, and fails if a read of a member would leave the tile. The survivors are scheduled, and the
// cheapest wins. Work too small to share among threads is one tile, and needs no search.
#include "kernel/kernel.h"

#include "base/integer.h"
#include "kernel/blocks.h"
#include "kernel/nest.h"
#include "kernel/traffic.h"

#include <math.h>

enum {
    MOST_MEMBERS = 48,
    KERNEL_CODE_BUDGET = 1000, // LLVM's time grows faster than the size of a function.
    NEST_CODE_BUDGET = 500,
    MOST_CANDIDATES = 16,
    CALL_CYCLES = 40,
    SPILLED_TILE_POSITIONS = 64,
    NOMINAL_THREADS = 4, // Fixed, as the schedule must not depend on the real number.
};

Scheduler scheduler_open(Module *module, const Target *target, Error *error) {
    return (Scheduler){.arena = &module->arena,
                       .target = target,
                       .pool = {.arena = &module->arena},
                       .elements = {.module = module, .error = error}};
}

const Member *kernel_member(const Kernel *kernel, const Node *value) {
    value = value_maker(value);
    for (int at = 0; at < kernel->member_count; at++)
        if (kernel->members[at].stage->node == value)
            return &kernel->members[at];
    return NULL;
}

static double rough_cycles(const Target *target, const Stage *stage) {
    double vectors = ceil((double)shape_elements(stage->domain) * stage->lane_bytes / target->vector_bytes);
    return vectors * (0.3 * stage->effort.work + stage->reads.count + 1) * (stage->is_plain ? 1 : 2);
}

// Gives the other end of one access its tile stride, if this end has one. Returns whether it did.
static bool follow(Kernel *kernel, Member *reader, const Access *access, bool through_inputs) {
    int64_t extent = kernel->tiling.extent;
    Member *maker = (Member *)kernel_member(kernel, access->source);
    if (maker && reader->tile_stride && !maker->tile_stride) {
        int64_t stride = access_map_forward(access, reader->tile_stride, extent);
        maker->tile_stride = stride ? access_map_back(&maker->stage->write, stride, extent) : 0;
        return maker->tile_stride != 0;
    }
    if (reader->tile_stride)
        return false;
    int64_t stride = maker && maker->tile_stride
                         ? access_map_forward(&maker->stage->write, maker->tile_stride, extent)
                         : 0;
    for (int at = 0; through_inputs && !maker && !stride && at < kernel->member_count; at++)
        FOR_EACH (other, kernel->members[at].stage->reads)
            if (!stride && other->source == access->source && kernel->members[at].tile_stride)
                stride = access_map_forward(other, kernel->members[at].tile_stride, extent);
    reader->tile_stride = stride ? access_map_back(access, stride, extent) : 0;
    return reader->tile_stride != 0;
}

static bool follow_all(Kernel *kernel, bool through_inputs) {
    bool changed = false;
    for (int at = 0; at < kernel->member_count && !(changed && through_inputs); at++)
        FOR_EACH (access, kernel->members[at].stage->reads)
            changed |= access->source && follow(kernel, &kernel->members[at], access, through_inputs);
    return changed;
}

static bool reads_stay_in_tiles(const Kernel *kernel) {
    int64_t extent = kernel->tiling.extent;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        if (!member->tile_stride || !access_map_forward(&member->stage->write, member->tile_stride, extent))
            return false;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        FOR_EACH (access, member->stage->reads) {
            const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
            if (maker && access_map_forward(access, member->tile_stride, extent) !=
                             access_map_forward(&maker->stage->write, maker->tile_stride, extent))
                return false;
        }
    return true;
}

// The first nest that the member could join: it may share one only with makers that it reads in step.
static int earliest_nest(const Kernel *kernel, const Member *member) {
    int earliest = 0;
    FOR_EACH (access, member->stage->reads) {
        const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
        if (maker)
            earliest = (int)larger(earliest,
                                   maker->nest + !(access->is_identity && maker->stage->kind == STAGE_MAP &&
                                                   !maker->is_epilogue));
    }
    return earliest;
}

static bool join_nest(Arena *arena, Nest *nest, const Member *member, int64_t tile_extent) {
    const Stage *first = nest->members.items[0]->stage, *stage = member->stage;
    if (!first->is_plain || !stage->is_plain || nest->tile_stride != member->tile_stride ||
        shape_elements(first->domain) != shape_elements(stage->domain) ||
        nest_effort(nest).size + stage->effort.size > NEST_CODE_BUDGET)
        return false;
    PUSH(arena, &nest->members, member);
    if (find_axes(arena, nest, tile_extent))
        return true;
    nest->members.count--;
    return false;
}

// Whether the member reads the nest's totals in step, and nothing else that is made there or later.
static bool is_epilogue_of(const Kernel *kernel, const Member *member, int nest) {
    if (member->stage->kind != STAGE_MAP || !member->stage->is_plain)
        return false;
    FOR_EACH (access, member->stage->reads) {
        const Member *maker = access->source ? kernel_member(kernel, access->source) : NULL;
        if (maker && maker->nest >= nest &&
            !(access->is_identity && (maker->is_epilogue || maker->stage->kind == STAGE_REDUCE)))
            return false;
    }
    return nest >= 0;
}

static bool form_nests(const Scheduler *scheduler, Kernel *kernel) {
    Arena *arena = scheduler->arena;
    for (Member *member = kernel->members; member < kernel->members + kernel->member_count; member++) {
        member->nest = earliest_nest(kernel, member);
        member->is_epilogue =
            scheduler->target->multiprocessors && is_epilogue_of(kernel, member, member->nest - 1);
        if (member->is_epilogue) {
            member->nest--;
            PUSH(arena, &kernel->nests.items[member->nest].epilogue, member);
            continue;
        }
        while (member->nest < kernel->nests.count &&
               !join_nest(arena, &kernel->nests.items[member->nest], member, kernel->tiling.extent))
            member->nest++;
        if (member->nest == kernel->nests.count) {
            PUSH(arena, &kernel->nests, (Nest){.tile_stride = member->tile_stride});
            PUSH(arena, &kernel->nests.items[member->nest].members, member);
        }
    }
    kernel->tiling.run = kernel->tiling.extent;
    FOR_EACH (nest, kernel->nests) {
        if (!find_axes(arena, nest, kernel->tiling.extent))
            return false;
        if (kernel->tiling.extent > 1)
            kernel->tiling.run = common_divisor(kernel->tiling.run, nest_tiled_axis(nest)->extent);
    }
    FOR_EACH (nest, kernel->nests)
        if (kernel->tiling.extent > 1)
            nest_tiled_axis(nest)->extent = kernel->tiling.run;
    return true;
}

static double nest_weight(const Target *target, const Nest *nest) {
    double cycles = 0;
    FOR_EACH (member, nest->members)
        cycles += rough_cycles(target, (*member)->stage);
    return cycles;
}

// Heavy nests choose first and may ask for tiles that fill the second cache. The others make do with tiles
// of about `snug_block`. Returns the length that every nest's turn divides.
static int64_t choose_all_vectors(Scheduler *scheduler, Kernel *kernel, int64_t snug_block,
                                  int64_t largest_block) {
    double heaviest = 0;
    FOR_EACH (nest, kernel->nests)
        heaviest = fmax(heaviest, nest_weight(scheduler->target, nest));
    int64_t granule = 1;
    for (int round = 0; round < 3; round++)
        FOR_EACH (nest, kernel->nests) {
            double weight = nest_weight(scheduler->target, nest);
            if (round != (weight == heaviest ? 0 : weight * 16 > heaviest ? 1 : 2))
                continue;
            choose_vectors(scheduler, nest,
                           (NestLimits){granule, round < 2 ? largest_block : snug_block,
                                        arrival_cycles(scheduler->target, kernel, nest)});
            int64_t turn = kernel->tiling.extent > 1 ? axis_turn(nest_tiled_axis(nest)) : 1;
            granule = smaller(granule / common_divisor(granule, turn) * turn, kernel->tiling.run);
        }
    return granule;
}

static double elapsed_cycles(const Target *target, Kernel *kernel, double work) {
    double tiles = (double)tiling_tiles(kernel->tiling);
    double total = work + traffic_cycles(target, kernel) +
                   tiles * kernel->nests.count * target->launch_cycles / 250 + CALL_CYCLES;
    double shared = total / fmin(tiles, NOMINAL_THREADS * tiles / (tiles + 0.5)) + target->launch_cycles;
    kernel->is_parallel = shared < total && total > 2.5 * target->launch_cycles;
    return kernel->is_parallel ? shared : total;
}

// Tries blocks from the smallest that is worth taking upward, as long as they grow clearly cheaper.
static void choose_block(const Target *target, Kernel *kernel, int64_t granule, int64_t largest_block) {
    Tiling *tiling = &kernel->tiling;
    double work = 0;
    FOR_EACH (nest, kernel->nests)
        work += nest->cycles;
    double per_position = fmax(work / (double)tiling->extent, bytes_per_position(kernel) / 12);
    // Enough work to hide the taking of a tile, but less where the locals should stay in the first cache.
    int64_t wanted = (int64_t)((kernel->locals.count ? 0.4 : 1.6) * target->launch_cycles / per_position);
    int64_t best = 0;
    double best_cycles = INFINITY;
    for (int64_t block = larger(smaller(wanted, largest_block) / granule, 1) * granule;; block *= 2) {
        // Evening out the blocks keeps the last one from being a sliver.
        int64_t even = round_up(ceiling_divide(tiling->run, ceiling_divide(tiling->run, block)), granule);
        tiling->block = smaller(even, tiling->run);
        kernel->local_bytes = place_locals(kernel, tiling->block);
        double cycles = elapsed_cycles(target, kernel, work);
        if (cycles > 0.98 * best_cycles)
            break;
        best = tiling->block;
        best_cycles = cycles;
        if (block >= tiling->run || 2 * block > largest_block)
            break;
    }
    tiling->block = best;
    kernel->local_bytes = place_locals(kernel, best);
    kernel->cycles = elapsed_cycles(target, kernel, work);
}

static int count_products(const Kernel *kernel) {
    int count = 0;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        count += member->stage->factor_dimensions[0] && !member->stage->is_plain;
    return count;
}

static bool schedule_tiles(Scheduler *scheduler, Kernel *kernel, bool is_small) {
    const Target *target = scheduler->target;
    if (!form_nests(scheduler, kernel))
        return false;
    if (target->multiprocessors)
        return schedule_blocks(scheduler, kernel);
    // Judged as if no member were an output, since later fusion may take outputs away.
    find_locals(scheduler->arena, target, kernel, true);
    double local_bytes = 0;
    if (kernel->locals.count)
        local_bytes = (double)place_locals(kernel, 64) / 64;
    if (local_bytes > (count_products(kernel) ? 4 : 1) * (double)target->level2_bytes && !is_small)
        return false;
    find_locals(scheduler->arena, target, kernel, false);

    int64_t largest = kernel->tiling.run, snug = largest;
    if (kernel->nests.count > 1) {
        largest =
            (int64_t)fmax(fmin((double)target->level2_bytes / 2 / fmax(local_bytes, 1), (double)largest), 1);
        // Tiles of a few rows would each fetch all of a product's other operand, which is worse than
        // spilling.
        double spilled = 4 * (double)target->level2_bytes / fmax(local_bytes, 1);
        if (count_products(kernel))
            largest = larger(largest,
                             smaller(smaller(SPILLED_TILE_POSITIONS, kernel->tiling.run), (int64_t)spilled));
        snug = (int64_t)((double)target->level1_bytes / 2 / (local_bytes + bytes_per_position(kernel) + 1));
    }
    choose_block(target, kernel, choose_all_vectors(scheduler, kernel, smaller(snug, largest), largest),
                 largest);
    return true;
}

typedef struct {
    Scheduler *scheduler;
    int count;
    const Member *members;
    Kernel *best;
    int tried_count;
    Digit tried[MOST_CANDIDATES]; // By the first member's stride.
} Candidates;

static Kernel open_kernel(Candidates *candidates, int64_t extent) {
    Kernel kernel = {.member_count = candidates->count, .tiling = {extent, extent, extent}};
    kernel.members = COPY_ARRAY(candidates->scheduler->arena, Member, candidates->members, candidates->count);
    for (int at = 0; at < kernel.member_count; at++)
        kernel.members[at].tile_stride = extent == 1;
    return kernel;
}

static bool is_new_candidate(Candidates *candidates, const Kernel *kernel) {
    Digit candidate = {kernel->members[0].tile_stride, kernel->tiling.extent, 0};
    for (int at = 0; at < candidates->tried_count; at++)
        if (candidates->tried[at].stride == candidate.stride &&
            candidates->tried[at].extent == candidate.extent)
            return false;
    candidates->tried[candidates->tried_count++] = candidate;
    return true;
}

static void try_axis(Candidates *candidates, int member, int64_t stride, int64_t extent) {
    if (candidates->tried_count == MOST_CANDIDATES)
        return;
    size_t mark = candidates->scheduler->arena->used;
    Kernel kernel = open_kernel(candidates, extent);
    kernel.members[member].tile_stride = stride;
    while (extent > 1 && (follow_all(&kernel, false) || follow_all(&kernel, true)))
        continue;
    if ((extent == 1 || reads_stay_in_tiles(&kernel)) && is_new_candidate(candidates, &kernel) &&
        schedule_tiles(candidates->scheduler, &kernel, false) &&
        kernel.cycles < 0.99 * candidates->best->cycles)
        *candidates->best = kernel;
    else
        arena_rewind(candidates->scheduler->arena, mark);
}

// Every run of dimensions that starts where a kept run does, and every single dimension. Outer ones first.
static void try_member(Candidates *candidates, int member) {
    const Stage *stage = candidates->members[member].stage;
    for (int earlier = 0; earlier < member; earlier++) {
        const Stage *other = candidates->members[earlier].stage;
        if (other->ordered == stage->ordered &&
            integers_equal(shape_sizes(other->domain), shape_sizes(stage->domain)))
            return;
    }
    for (int at = 0; at < stage->domain.rank; at++) {
        int64_t stride = shape_stride(stage->domain, at), size = stage->domain.sizes[at];
        FOR_EACH (digit, stage->write.exact) {
            int64_t top = digit->stride * digit->extent;
            if (size == 1 || stride < digit->stride || stride * size > top)
                continue;
            try_axis(candidates, member, stride, top / stride);
            if (stride * size < top)
                try_axis(candidates, member, stride, size);
        }
    }
}

static bool try_sweep(Candidates *candidates) {
    *candidates->best = open_kernel(candidates, 1);
    return schedule_sweep(candidates->scheduler, candidates->best);
}

bool share_kernel(Scheduler *scheduler, int count, const Member *members, bool in_full, Kernel *kernel) {
    int size = 0;
    int64_t most_elements = 0;
    double cycles = 0;
    for (int at = 0; at < count; at++) {
        size += members[at].stage->effort.size;
        most_elements = larger(most_elements, shape_elements(members[at].stage->domain));
        cycles += rough_cycles(scheduler->target, members[at].stage);
        if (count > 1 && members[at].stage->kind == STAGE_UPDATE) // Others would see it half done.
            return false;
    }
    if (count > 1 && (count > MOST_MEMBERS || size > KERNEL_CODE_BUDGET))
        return false;
    Candidates candidates = {.scheduler = scheduler, .count = count, .members = members, .best = kernel};
    bool is_gpu = scheduler->target->multiprocessors;
    if (cycles < scheduler->target->launch_cycles && !is_gpu) {
        *kernel = (Kernel){0};
        if (in_full) {
            *kernel = open_kernel(&candidates, 1);
            schedule_tiles(scheduler, kernel, true);
        }
        kernel->cycles = cycles + CALL_CYCLES;
    } else if (!is_gpu || !try_sweep(&candidates)) {
        *kernel = (Kernel){.cycles = INFINITY};
        // On a GPU, a lone stage needs no tile axis, and a block has threads enough for a small kernel.
        for (int member = 0;
             member < count && !(is_gpu && (count == 1 || most_elements <= GPU_BLOCK_THREADS)); member++)
            try_member(&candidates, member);
        candidates.tried_count = 0;
        try_axis(&candidates, 0, 1, 1);
    }
    if (isinf(kernel->cycles))
        return false;
    if (!in_full)
        return true;
    FOR_EACH (nest, kernel->nests) {
        if (!is_gpu)
            arrange_loops(scheduler, nest, kernel);
        kernel->size += nest->size + 10;
        FOR_EACH (member, nest->epilogue)
            kernel->size += 4 * (*member)->stage->effort.size;
    }
    if (!is_gpu)
        plan_prefetches(scheduler->arena, scheduler->target, kernel);
    return true;
}
