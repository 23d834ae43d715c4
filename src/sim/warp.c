// Runs one warp, with its lanes in step.
//
// Lanes that disagree at a branch go on as two paths, one after the other, and meet at the branch's join.
// Each split leaves fewer lanes on the path, which bounds the stack.
#include "sim/warp.h"

#include <stdarg.h>
#include <stdio.h>

bool block_fault(Block *block, int result, const Instruction *instruction, int thread, const char *format,
                 ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    block->result = result;
    return fail(&block->error, "%s (kernel %s, PTX line %d, block %ld, thread %d)", cause,
                block->launch->kernel->name, instruction->line, block->number, thread);
}

LANE_HELPER uint32_t true_lanes(const char *predicate) {
    uint32_t mask = 0;
    // The product gathers the low bits of eight bytes in its top byte.
#pragma GCC unroll 4
    for (int word = 0; word < 4; word++)
        mask |=
            (uint32_t)((((const Lane64 *)predicate)[word] & 0x0101010101010101) * 0x0102040810204080 >> 56)
            << 8 * word;
    return mask;
}

LANE_HELPER bool check_members(Block *block, const Warp *warp, const Instruction *instruction,
                               uint32_t mask) {
    const Lane32 *members = (const Lane32 *)(warp->file + instruction->operands[3].place);
    uint32_t differences = 0;
    for (int lane = 0; lane < LANES; lane++)
        differences |= members[lane] ^ mask;
    EACH_LANE_OF (lane, differences ? mask : 0)
        if (!(members[lane] >> lane & 1) || members[lane] & warp->lanes & ~mask)
            return block_fault(block, CUDA_LAUNCH_FAILED, instruction, warp->first_thread + (int)lane,
                               "divergent %s: it names lanes 0x%08x, but lanes 0x%08x run it",
                               instruction->action == DO_VOTE ? "vote" : "shuffle", members[lane], mask);
    return true;
}

VECTORISED static bool shuffle(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask) {
    if (!check_members(block, warp, instruction, mask))
        return false;
    char *file = warp->file;
    const Lane32 *values = (const Lane32 *)(file + instruction->operands[0].place),
                 *steps = (const Lane32 *)(file + instruction->operands[1].place),
                 *bounds = (const Lane32 *)(file + instruction->operands[2].place),
                 *members = (const Lane32 *)(file + instruction->operands[3].place);
    int mode = instruction->mode, sources[LANES];
    uint64_t moved[LANES], is_inside[LANES];
    uint32_t orphans = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int step = (int)(steps[lane] & 31), group = (int)(bounds[lane] >> 8 & 31);
        int limit = (lane & group) | ((int)(bounds[lane] & 31) & ~group);
        int source = mode == SHFL_UP          ? lane - step
                     : mode == SHFL_DOWN      ? lane + step
                     : mode == SHFL_BUTTERFLY ? lane ^ step
                                              : (lane & group) | (step & ~group);
        is_inside[lane] = mode == SHFL_UP ? source >= limit : source <= limit;
        sources[lane] = is_inside[lane] ? source : lane;
        moved[lane] = values[sources[lane]];
        orphans |= (~(members[lane] & mask) >> sources[lane] & 1) << lane;
    }
    EACH_LANE_OF (lane, orphans & mask)
        return block_fault(block, CUDA_LAUNCH_FAILED, instruction, warp->first_thread + (int)lane,
                           "divergent shuffle: it reads lane %d, which takes no part", sources[lane]);
    column_write(file, instruction->result, mask, moved);
    if (instruction->second_result.place)
        column_write(file, instruction->second_result, mask, is_inside);
    block->counts.shuffles++;
    return true;
}

static bool vote(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask) {
    VoteMode mode = (VoteMode)instruction->mode;
    if (mode != VOTE_ACTIVE && !check_members(block, warp, instruction, mask))
        return false;
    uint32_t votes = true_lanes(warp->file + instruction->operands[0].place);
    uint64_t results[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t voters = mask & ((const Lane32 *)(warp->file + instruction->operands[3].place))[lane];
        uint32_t ayes = votes & voters;
        results[lane] = mode == VOTE_ACTIVE   ? mask
                        : mode == VOTE_BALLOT ? ayes
                        : mode == VOTE_ANY    ? ayes != 0
                                              : ayes == voters || (mode == VOTE_UNIFORM && !ayes);
    }
    column_write(warp->file, instruction->result, mask, results);
    return true;
}

VECTORISED static void convert(char *file, const Instruction *instruction, uint32_t mask) {
    uint64_t values[LANES];
    column_read(file, instruction->operands[0], values);
    ptx_convert(instruction, values);
    column_write(file, instruction->result, mask, values);
}

static Path split(Warp *warp, Path path, const Instruction *branch, uint32_t taken) {
    if (branch->join != path.join)
        warp->paths[warp->depth++] = (Path){branch->join, path.join, path.mask};
    warp->paths[warp->depth++] = (Path){branch->target, branch->join, taken};
    return (Path){path.next, branch->join, path.mask & ~taken};
}

VECTORISED static bool run_paths(Block *block, Warp *warp) {
    const Instruction *code = block->launch->kernel->code.items;
    char *file = warp->file;
    for (Path path = warp->paths[--warp->depth];;) {
        if (path.next == path.join) {
            if (!warp->depth)
                return true;
            path = warp->paths[--warp->depth];
            continue;
        }
        const Instruction *instruction = &code[path.next++];
        const Column *operands = instruction->operands;
        uint32_t mask = path.mask;
        if (instruction->guard) {
            mask &= true_lanes(file + instruction->guard) ^ -(uint32_t)instruction->is_guard_negated;
            if (!mask)
                continue;
        }
        if (instruction->action == DO_COMPUTE) {
            instruction->function(column_target(file, instruction->result, mask), file + operands[0].place,
                                  file + operands[1].place, file + operands[2].place,
                                  file + operands[3].place);
            column_commit(file, instruction->result, mask);
            continue;
        }
        switch (instruction->action) {
        case DO_CONVERT:
            convert(file, instruction, mask);
            break;
        case DO_BRANCH:
            if (mask == path.mask)
                path.next = instruction->target;
            else
                path = split(warp, path, instruction, mask);
            break;
        case DO_BARRIER:
            if (mask != warp->lanes)
                return block_fault(block, CUDA_LAUNCH_FAILED, instruction,
                                   warp->first_thread + __builtin_ctz(warp->lanes & ~mask),
                                   "divergent barrier: the thread does not arrive with its warp");
            warp->paths[warp->depth++] = path;
            block->counts.barriers++;
            return true;
        case DO_TRAP:
            return block_fault(block, CUDA_LAUNCH_FAILED, instruction,
                               warp->first_thread + __builtin_ctz(mask), "trap");
        case DO_SHUFFLE:
        case DO_VOTE:
            if (!(instruction->action == DO_VOTE ? vote : shuffle)(block, warp, instruction, mask))
                return false;
            break;
        case DO_DEAL_SQUARES:
        case DO_MULTIPLY_MATRICES:
            if (!warp_matrix(block, warp, instruction, mask))
                return false;
            break;
        default:
            if (!warp_access(block, warp, instruction, mask))
                return false;
        }
    }
}

bool warp_run(Block *block, Warp *warp) {
    return run_paths(block, warp);
}
