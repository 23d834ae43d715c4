// A warp's loads, stores and atomics: checks each lane's address, counts the traffic and moves the data.
//
// Idle lanes are given the address of the first active one. That changes no check and no count, and lets the
// loops run over all 32 lanes.
#include "base/integer.h"
#include "sim/warp.h"

#include <stdio.h>

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

typedef struct {
    Block *block;
    Warp *warp;
    const Instruction *instruction;
    uint32_t mask;
    uint64_t bytes; // For each lane.
    bool is_dense;  // Whether all lanes are active, and each follows the one before in one array.
    uint64_t addresses[LANES];
    char *places[LANES];
} Request;

static const char *const verbs[] = {[DO_LOAD] = "load", [DO_STORE] = "store", [DO_ATOMIC] = "atomic"};

static bool bad_address(const Request *request, int result, const char *space, uint32_t lane) {
    return block_fault(request->block, result, request->instruction, request->warp->first_thread + (int)lane,
                       "%s %s %s of %lu bytes at 0x%lx",
                       result == CUDA_MISALIGNED_ADDRESS ? "misaligned" : "out-of-bounds", space,
                       verbs[request->instruction->action], request->bytes, request->addresses[lane]);
}

// Whether every lane's access is aligned, and lies in the `bytes` from `start`.
LANE_HELPER bool all_inside(const Request *request, uint64_t start, uint64_t bytes) {
    uint64_t signs = 0, ones = 0, last = start + bytes - request->bytes;
    for (int lane = 0; lane < LANES; lane++) {
        signs |= (request->addresses[lane] - start) | (last - request->addresses[lane]);
        ones |= request->addresses[lane];
    }
    return !(signs >> 63) && !(ones & (request->bytes - 1));
}

LANE_HELPER int count_sectors(const Request *request) {
    const uint64_t *addresses = request->addresses;
    uint64_t seen[LANES], highest = 0;
    int count = 0;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t sector = addresses[lane] / SECTOR_BYTES;
        int at = sector > highest ? -1 : count - 1;
        while (at >= 0 && seen[at] != sector)
            at--;
        if (at < 0)
            seen[count++] = sector;
        highest = sector > highest ? sector : highest;
    }
    return count;
}

static void watch_request(const Request *request) {
    const Block *block = request->block;
    int *count = &block->watch->counts[block->number];
    EACH_LANE_OF (lane, request->is_dense ? 1 : request->mask) {
        if (*count == WATCHED_SPANS)
            return;
        uint64_t begin = request->addresses[lane];
        block->watch->spans[block->number * WATCHED_SPANS + (*count)++] =
            (Span){begin,
                   begin + request->bytes * (request->is_dense ? LANES : 1),
                   request->instruction,
                   (int16_t)block->number,
                   (int16_t)(request->warp->first_thread + (int)lane),
                   (int16_t)request->bytes};
    }
}

LANE_HELPER bool locate_global(Request *request) {
    const DeviceMemory *memory = request->block->memory;
    const uint64_t *addresses = request->addresses;
    const Allocation *home = device_find(memory, addresses[0], request->bytes);
    if (home && all_inside(request, home->address, home->bytes)) {
        EACH_LANE (lane)
            request->places[lane] = home->data + (addresses[lane] - home->address);
    } else {
        EACH_LANE_OF (lane, request->mask) {
            if (addresses[lane] & (request->bytes - 1))
                return bad_address(request, CUDA_MISALIGNED_ADDRESS, "global", lane);
            if (!(home = device_find(memory, addresses[lane], request->bytes)))
                return bad_address(request, CUDA_ILLEGAL_ADDRESS, "global", lane);
            request->places[lane] = home->data + (addresses[lane] - home->address);
        }
    }
    if (request->block->number < WATCHED_BLOCKS && request->block->watch &&
        (request->instruction->is_noncoherent || request->instruction->action != DO_LOAD))
        watch_request(request);
    int64_t sectors = request->is_dense ? (int64_t)request->bytes + (addresses[0] % SECTOR_BYTES != 0)
                                        : count_sectors(request);
    if (request->instruction->action != DO_STORE)
        request->block->counts.global_bytes_read += sectors * SECTOR_BYTES;
    if (request->instruction->action != DO_LOAD)
        request->block->counts.global_bytes_written += sectors * SECTOR_BYTES;
    return true;
}

// Each lane's own copy of the space is `stride` bytes after the last one's.
LANE_HELPER bool locate_variable(Request *request, const char *space, const Layout *layout, char *data,
                                 int64_t stride) {
    uint64_t first = (request->addresses[0] >> VARIABLE_SHIFT) - 1;
    if (first < (uint64_t)layout->variables.count && !stride) {
        Extent extent = layout->variables.items[first];
        uint64_t origin = (first + 1) << VARIABLE_SHIFT;
        if (all_inside(request, origin + (uint64_t)extent.begin, (uint64_t)(extent.end - extent.begin))) {
            EACH_LANE (lane)
                request->places[lane] = data + (request->addresses[lane] - origin);
            return true;
        }
    }
    EACH_LANE_OF (lane, request->mask) {
        uint64_t address = request->addresses[lane], variable = (address >> VARIABLE_SHIFT) - 1;
        int64_t offset = (int64_t)(address & low_ones(VARIABLE_SHIFT));
        if (address & (request->bytes - 1))
            return bad_address(request, CUDA_MISALIGNED_ADDRESS, space, lane);
        if (variable >= (uint64_t)layout->variables.count ||
            offset < layout->variables.items[variable].begin ||
            offset + (int64_t)request->bytes > layout->variables.items[variable].end)
            return bad_address(request, CUDA_ILLEGAL_ADDRESS, space, lane);
        request->places[lane] = data + lane * stride + offset;
    }
    return true;
}

static bool report_race(const Request *request, uint32_t lane, const Touches *touches, uint32_t self) {
    uint32_t phase = request->block->phase;
    bool was_written = touches->writer >= phase && touches->writer != self;
    bool was_read =
        request->instruction->action != DO_LOAD && touches->reader >= phase && touches->reader != self;
    uint32_t other = (was_written ? touches->writer : was_read ? touches->reader : touches->updater) - phase;
    char who[32] = "another thread";
    if (other != SEVERAL_THREADS)
        snprintf(who, sizeof who, "thread %u", other);
    return block_fault(request->block, CUDA_LAUNCH_FAILED, request->instruction, (int)(self - phase),
                       "shared-memory race: %s at offset %ld, which %s has %s since the last barrier",
                       verbs[request->instruction->action], request->places[lane] - request->block->shared,
                       who, !was_written && was_read ? "read" : "written");
}

LANE_HELPER bool check_races(const Request *request) {
    Block *block = request->block;
    Action action = request->instruction->action;
    int shift = __builtin_ctz((unsigned)block->launch->kernel->shared_grain);
    uint32_t phase = block->phase;
    EACH_LANE_OF (lane, request->mask) {
        uint32_t self = phase + (uint32_t)request->warp->first_thread + lane;
        Touches *touches = block->touches + ((request->places[lane] - block->shared) >> shift);
        for (const Touches *end = touches + (request->bytes >> shift); touches < end; touches++) {
            bool written = touches->writer >= phase && touches->writer != self,
                 read = touches->reader >= phase && touches->reader != self,
                 updated = touches->updater >= phase && touches->updater != self;
            if (written || (read && action != DO_LOAD) || (updated && action != DO_ATOMIC))
                return report_race(request, lane, touches, self);
            if (action == DO_LOAD)
                touches->reader = read ? phase + SEVERAL_THREADS : self;
            else if (action == DO_STORE)
                touches->writer = self;
            else
                touches->updater = updated ? phase + SEVERAL_THREADS : self;
        }
    }
    return true;
}

// A pass serves one word from each bank. Wide accesses are aligned, so they can be taken as fewer, wider
// banks that serve as few lanes.
LANE_HELPER int count_conflicts(const Request *request) {
    int shift = __builtin_ctzll((uint64_t)larger((int64_t)request->bytes, BANK_BYTES));
    int banks = BANKS * BANK_BYTES >> shift, conflicts = 0;
    for (int first = 0; first < LANES; first += banks) {
        uint32_t used = 0;
        for (int lane = first; lane < first + banks; lane++)
            used |= 1U << (request->addresses[lane] >> shift & (uint64_t)(banks - 1));
        if (used == low_ones(banks)) // Each lane has a bank to itself.
            continue;
        uint32_t words[BANKS][LANES];
        uint8_t depths[BANKS] = {0};
        int passes = 1;
        EACH_LANE_OF (lane, request->mask & (uint32_t)low_ones(banks) << first) {
            uint32_t word = (uint32_t)request->addresses[lane] >> shift, bank = word & (uint32_t)(banks - 1);
            int at = 0;
            while (at < depths[bank] && words[bank][at] != word)
                at++;
            if (at == depths[bank])
                words[bank][depths[bank]++] = word;
            passes = (int)larger(passes, at + 1);
        }
        conflicts += passes - 1;
    }
    return conflicts;
}

LANE_HELPER bool locate(Request *request, Space space) {
    Block *block = request->block;
    const PtxKernel *kernel = block->launch->kernel;
    if (space == SPACE_GLOBAL)
        return locate_global(request);
    if (space == SPACE_LOCAL) {
        request->is_dense = false;
        return locate_variable(request, "local", &kernel->local, request->warp->local,
                               round_up(kernel->local.bytes, 16));
    }
    if (!locate_variable(request, "shared", &kernel->shared, block->shared, 0) || !check_races(request))
        return false;
    block->counts.bank_conflicts += request->is_dense ? 0 : count_conflicts(request);
    return true;
}

// Constant steps let the compiler turn a dense request's loop into vector moves.
#define WITH_STEP(step, elements, ...)                                                                       \
    do {                                                                                                     \
        if ((elements) == 1) {                                                                               \
            enum { step = 1 };                                                                               \
            __VA_ARGS__;                                                                                     \
        } else if ((elements) == 2) {                                                                        \
            enum { step = 2 };                                                                               \
            __VA_ARGS__;                                                                                     \
        } else {                                                                                             \
            enum { step = 4 };                                                                               \
            __VA_ARGS__;                                                                                     \
        }                                                                                                    \
    } while (0)

LANE_HELPER void load(const Request *request, int bytes) {
    const Instruction *instruction = request->instruction;
    char *file = request->warp->file, *const *places = request->places;
    uint64_t sign = type_is_signed(instruction->type) ? (uint64_t)1 << (8 * bytes - 1) : 0;
    for (int at = 0; at < instruction->elements; at++) {
        Column column = instruction->operands[at];
        char *target = column.bytes == bytes ? file + column.place : file;
        if (request->is_dense)
            WITH_LANE_TYPE(Lane, bytes, const Lane *from = (const Lane *)places[0] + at;
                           WITH_STEP(step, instruction->elements,
                                     EACH_LANE (lane)((Lane *)target)[lane] = from[lane * step]));
        else
            WITH_LANE_TYPE(Lane, bytes,
                           EACH_LANE_OF (lane, request->mask)((Lane *)target)[lane] =
                               ((const Lane *)places[lane])[at]);
        if (column.bytes == bytes)
            continue;
        uint64_t values[LANES];
        column_read(file, (Column){0, bytes}, values);
        EACH_LANE (lane)
            values[lane] = (values[lane] ^ sign) - sign;
        column_write(file, column, request->mask, values);
    }
}

LANE_HELPER void store(const Request *request, int bytes) {
    const Instruction *instruction = request->instruction;
    char *file = request->warp->file, *const *places = request->places;
    for (int at = 0; at < instruction->elements; at++) {
        Column column = instruction->operands[at];
        const char *source = file + column.place;
        if (column.bytes != bytes) {
            uint64_t values[LANES];
            column_read(file, column, values);
            column_write(file, (Column){0, bytes}, UINT32_MAX, values);
            source = file;
        }
        if (request->is_dense)
            WITH_LANE_TYPE(Lane, bytes, Lane *to = (Lane *)places[0] + at;
                           WITH_STEP(step, instruction->elements,
                                     EACH_LANE (lane) to[lane * step] = ((const Lane *)source)[lane]));
        else
            WITH_LANE_TYPE(Lane, bytes,
                           EACH_LANE_OF (lane, request->mask)((Lane *)places[lane])[at] =
                               ((const Lane *)source)[lane]);
    }
}

// Lanes take their turns in order, each seeing what the one before has left.
static void update(const Request *request) {
    const Instruction *instruction = request->instruction;
    char *file = request->warp->file;
    uint64_t old[LANES] = {0}, new[LANES];
    size_t bytes = request->bytes;
    EACH_LANE_OF (lane, request->mask) {
        memcpy((char *)old + lane * bytes, request->places[lane], bytes);
        instruction->function(new, old, file + instruction->operands[0].place,
                              file + instruction->operands[1].place, file);
        memcpy(request->places[lane], (char *)new + lane *bytes, bytes);
        memcpy(file + instruction->result.place + lane * bytes, (char *)old + lane * bytes, bytes);
    }
}

VECTORISED static bool serve(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask,
                             Space space, uint64_t offset) {
    int bytes = type_bytes(instruction->type);
    Request request; // Its arrays are too large to clear for each access.
    request.block = block;
    request.warp = warp;
    request.instruction = instruction;
    request.mask = mask;
    request.bytes = (uint64_t)bytes * (uint64_t)instruction->elements;
    uint64_t *addresses = request.addresses, gaps = 0;
    uint64_t width = low_ones(8 * instruction->base.bytes);
    column_read(warp->file, instruction->base, addresses);
    uint64_t first = addresses[__builtin_ctz(mask)];
    EACH_LANE_OF (lane, ~mask)
        addresses[lane] = first;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        gaps |= addresses[lane] - first - lane * (uint32_t)request.bytes;
        addresses[lane] = (addresses[lane] + offset) & width;
    }
    request.is_dense = !gaps && mask == UINT32_MAX;
    if (!locate(&request, space))
        return false;
    if (instruction->action == DO_LOAD)
        load(&request, bytes);
    else if (instruction->action == DO_STORE)
        store(&request, bytes);
    else
        update(&request);
    return true;
}

VECTORISED static void load_parameter(const Block *block, char *file, const Instruction *instruction,
                                      uint32_t mask) {
    for (int at = 0; at < instruction->elements; at++) {
        Column column = instruction->operands[at];
        uint64_t bits = load_bits(instruction->type, block->launch->parameters + instruction->offset, at);
        if (type_is_signed(instruction->type))
            bits = (uint64_t)bits_to_integer(instruction->type, bits);
        column_fill(column_target(file, column, mask), (Column){0, column.bytes}, bits);
        column_commit(file, column, mask);
    }
}

bool warp_access(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask) {
    uint64_t offset = (uint64_t)instruction->offset;
    block->counts.atomics += instruction->action == DO_ATOMIC;
    if (instruction->mode == SPACE_PARAMETER) {
        load_parameter(block, warp->file, instruction, mask);
        return true;
    }
    if (instruction->mode != SPACE_GENERIC)
        return serve(block, warp, instruction, mask, (Space)instruction->mode, offset);
    uint32_t shared = 0, local = 0;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t window =
            (((const Lane64 *)(warp->file + instruction->base.place))[lane] + offset) >> 32 << 32;
        shared |= (uint32_t)(window == SHARED_WINDOW) << lane & mask;
        local |= (uint32_t)(window == LOCAL_WINDOW) << lane & mask;
    }
    uint32_t global = mask & ~shared & ~local;
    return (!global || serve(block, warp, instruction, global, SPACE_GLOBAL, offset)) &&
           (!shared || serve(block, warp, instruction, shared, SPACE_SHARED, offset - SHARED_WINDOW)) &&
           (!local || serve(block, warp, instruction, local, SPACE_LOCAL, offset - LOCAL_WINDOW));
}
