// Runs an executable: gives each slot an address, and takes the steps. The host waits for the device only
// to learn which way a while or a conditional goes, and around a custom call, which runs on the host.
//
// A plain run takes one block for all temporaries. A guarded run moves every slot into a block of its own,
// so that the simulator or a memory checker sees a stray access.
#include "base/integer.h"
#include "cuda/launcher.h"
#include "runtime/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xff, COMPARED_BYTES = 1 << 20, STEPS_IN_TURNS = 64, BATCHES_AHEAD = 16 };

typedef struct {
    CudaQueue *queue;
    const CudaExecutable *executable;
    RunHost host;
    const CudaBlock *parameters, *results;
    CudaLauncher *launcher;
    DeviceAddress *addresses; // By slot.
    int64_t batches_of_turns;
    Error *error;
} Run;

// Reads a pred or an s32, once all that was added has run.
static bool read_selector(const Run *run, const GpuStep *step, uint32_t *value) {
    int slot = step->slots[0];
    *value = 0; // Host and device are both little-endian.
    return launcher_flush(run->launcher, run->error) &&
           cuda_download(run->queue, value, run->addresses[slot],
                         run->executable->slots[slot].bytes == 1 ? 1 : sizeof *value, run->error) &&
           cuda_wait(run->queue, run->error);
}

static void swap(const Run *run, const GpuStep *step) {
    DeviceAddress first = run->addresses[step->slots[0]];
    run->addresses[step->slots[0]] = run->addresses[step->slots[1]];
    run->addresses[step->slots[1]] = first;
}

static bool run_steps(Run *run, GpuSteps steps);

// Batches end between whole turns, and after an even number of swaps, so that they repeat. The host does not
// run far ahead, as what it has queued cannot be interrupted.
static bool pace_turns(Run *run, int64_t turns) {
    if (turns % 2 || launcher_steps(run->launcher) < STEPS_IN_TURNS)
        return true;
    return launcher_flush(run->launcher, run->error) &&
           (++run->batches_of_turns % BATCHES_AHEAD || cuda_wait(run->queue, run->error));
}

static bool run_while(Run *run, const GpuStep *loop) {
    GpuSteps condition = loop->lists[0], body = loop->lists[1];
    int64_t turns = 0;
    for (uint32_t goes_on;; turns++) {
        if (loop->kind == GPU_STEP_REPEAT)
            goes_on = turns < loop->numbers[0];
        else if (!run_steps(run, condition) || !read_selector(run, loop, &goes_on))
            return false;
        if (!goes_on)
            break;
        if (!host_lets_run_go_on(run->host, run->error) || !pace_turns(run, turns) || !run_steps(run, body))
            return false;
    }
    for (int at = 0; turns % 2 && at < body.count; at++) {
        if (body.items[at].kind != GPU_STEP_SWAP)
            continue;
        swap(run, &body.items[at]); // The state is now in the source, from where it is copied home.
        if (!launcher_add(run->launcher, &body.items[at], run->addresses, run->error))
            return false;
    }
    return true;
}

static bool run_conditional(Run *run, const GpuStep *step) {
    uint32_t selector, last = (uint32_t)step->list_count - 1;
    if (!read_selector(run, step, &selector))
        return false;
    if (run->executable->slots[step->slots[0]].bytes == 1)
        selector = !selector;
    return run_steps(run, step->lists[selector < last ? selector : last]);
}

// Gives each of the step's slots room in `block`, after the list. An aliased result shares its operand's.
static void **place_on_host(const Run *run, const GpuStep *step, char *block, int64_t *bytes) {
    void **arrays = (void **)block;
    *bytes = round_up(step->slot_count * (int64_t)sizeof(void *), MEMORY_ALIGNMENT);
    for (int at = 0; at < step->slot_count; at++) {
        int first = 0;
        while (step->slots[first] != step->slots[at])
            first++;
        if (arrays)
            arrays[at] = first < at ? arrays[first] : block + *bytes;
        if (first == at)
            *bytes += round_up(run->executable->slots[step->slots[at]].bytes, MEMORY_ALIGNMENT);
    }
    return arrays;
}

// Downloads the operands, or uploads the results.
static bool transfer(const Run *run, const GpuStep *step, void *const *arrays, bool uploads) {
    int operand_count = (int)step->numbers[0], end = uploads ? step->slot_count : operand_count;
    bool succeeded = true;
    for (int at = uploads ? operand_count : 0; succeeded && at < end; at++) {
        DeviceAddress address = run->addresses[step->slots[at]];
        int64_t bytes = run->executable->slots[step->slots[at]].bytes;
        succeeded = uploads ? cuda_upload(run->queue, address, arrays[at], bytes, run->error)
                            : cuda_download(run->queue, arrays[at], address, bytes, run->error);
    }
    return cuda_wait(run->queue, run->error) && succeeded;
}

static bool run_call(const Run *run, const GpuStep *step) {
    int64_t bytes;
    place_on_host(run, step, NULL, &bytes);
    void **arrays = place_on_host(run, step, memory_allocate(bytes, run->error), &bytes);
    bool succeeded =
        arrays && launcher_flush(run->launcher, run->error) && transfer(run, step, arrays, false) &&
        host_call(run->host, step->function, arrays, run->error) && transfer(run, step, arrays, true);
    memory_release((void *)arrays);
    return succeeded;
}

static bool copies_onto_itself(const Run *run, const GpuStep *step) { // A result and its donor.
    return step->kind == GPU_STEP_COPY && run->addresses[step->slots[0]] == run->addresses[step->slots[1]];
}

// Recurs as deep as control flow nests, which the reader limits.
static bool run_steps(Run *run, GpuSteps steps) {
    bool succeeded = true;
    for (int at = 0; succeeded && at < steps.count; at++) {
        const GpuStep *step = &steps.items[at];
        if (step->kind == GPU_STEP_SWAP)
            swap(run, step);
        else if (step->kind == GPU_STEP_WHILE || step->kind == GPU_STEP_REPEAT)
            succeeded = run_while(run, step);
        else if (step->kind == GPU_STEP_CONDITIONAL)
            succeeded = run_conditional(run, step);
        else if (step->kind == GPU_STEP_CALL)
            succeeded = run_call(run, step);
        else if (!copies_onto_itself(run, step))
            succeeded = launcher_add(run->launcher, step, run->addresses, run->error);
    }
    return succeeded;
}

static bool run_program(Run *run) {
    return run_steps(run, run->executable->steps) && launcher_flush(run->launcher, run->error);
}

static DeviceAddress slot_address(const Run *run, const Slot *slot, DeviceAddress temporaries) {
    if (slot->kind == SLOT_PARAMETER || slot->kind == SLOT_RESULT)
        return (slot->kind == SLOT_PARAMETER ? run->parameters : run->results)[slot->place].address;
    return (slot->kind == SLOT_CONSTANT ? run->executable->constants.address : temporaries) +
           (DeviceAddress)slot->place;
}

static bool run_plain(Run *run) {
    const CudaExecutable *executable = run->executable;
    CudaBlock temporaries;
    bool succeeded =
        cuda_allocate(executable->device, executable->temporary_bytes, false, &temporaries, run->error);
    for (int at = 0; at < executable->slot_count; at++)
        run->addresses[at] = slot_address(run, &executable->slots[at], temporaries.address);
    succeeded = succeeded && run_program(run);
    cuda_release(executable->device, &temporaries);
    return succeeded;
}

static bool is_input(const Slot *slot) {
    return slot->kind == SLOT_PARAMETER || slot->kind == SLOT_CONSTANT;
}

static bool open_guarded(const Run *run, const Slot *slot, CudaBlock *block) {
    const Driver *driver = run->executable->device->driver;
    if (!cuda_allocate(run->executable->device, slot->bytes, true, block, run->error))
        return false;
    if (is_input(slot))
        return cuda_copy(run->queue, block->address, slot_address(run, slot, 0), slot->bytes, run->error);
    return !slot->bytes ||
           cuda_check(driver, driver->fill(block->address, POISON, (size_t)slot->bytes, run->queue->stream),
                      "poison an array", run->error);
}

// `scratch` has twice COMPARED_BYTES.
static bool close_guarded(const Run *run, const Slot *slot, DeviceAddress copy, char *scratch) {
    DeviceAddress home = slot_address(run, slot, 0);
    if (slot->kind == SLOT_RESULT)
        return cuda_copy(run->queue, home, copy, slot->bytes, run->error);
    for (int64_t at = 0; is_input(slot) && at < slot->bytes; at += COMPARED_BYTES) {
        int64_t bytes = smaller(COMPARED_BYTES, slot->bytes - at);
        if (!cuda_download(run->queue, scratch, home + (DeviceAddress)at, bytes, run->error) ||
            !cuda_download(run->queue, scratch + bytes, copy + (DeviceAddress)at, bytes, run->error) ||
            !cuda_wait(run->queue, run->error))
            return false;
        if (memcmp(scratch, scratch + bytes, (size_t)bytes) != 0)
            return fail(run->error, "internal error: a kernel wrote to a %s",
                        slot->kind == SLOT_PARAMETER ? "parameter" : "constant");
    }
    return true;
}

static bool run_guarded(Run *run) {
    const CudaExecutable *executable = run->executable;
    CudaBlock *blocks = calloc((size_t)executable->slot_count + 1, sizeof *blocks);
    char *scratch = malloc((size_t)2 * COMPARED_BYTES);
    bool succeeded = blocks && scratch;
    if (!succeeded)
        fail(run->error, "out of memory");
    for (int at = 0; succeeded && at < executable->slot_count; at++) {
        succeeded = open_guarded(run, &executable->slots[at], &blocks[at]);
        run->addresses[at] = blocks[at].address;
    }
    for (int at = 0; succeeded && at < executable->slot_count; at++) {
        int donor = find_donor(executable->slots, executable->slot_count, &executable->slots[at]);
        if (donor >= 0) {
            run->addresses[donor] = blocks[at].address;
            succeeded = cuda_copy(run->queue, blocks[at].address, blocks[donor].address,
                                  executable->slots[at].bytes, run->error);
        }
    }
    succeeded = succeeded && run_program(run);
    for (int at = 0; succeeded && at < executable->slot_count; at++)
        succeeded = close_guarded(run, &executable->slots[at], blocks[at].address, scratch);
    succeeded = cuda_wait(run->queue, run->error) && succeeded;
    for (int at = 0; blocks && at < executable->slot_count; at++)
        cuda_release(executable->device, &blocks[at]);
    free(blocks);
    free(scratch);
    return succeeded;
}

static bool check_arguments(const Run *run) {
    for (int at = 0; at < run->executable->slot_count; at++) {
        const Slot *slot = &run->executable->slots[at];
        if (slot->kind != SLOT_PARAMETER && slot->kind != SLOT_RESULT)
            continue;
        CudaBlock block = (slot->kind == SLOT_PARAMETER ? run->parameters : run->results)[slot->place];
        if (block.bytes < slot->bytes || block.address % CUDA_ARRAY_ALIGNMENT)
            return fail(run->error, "%s %" PRId64 " needs %" PRId64 " bytes that start on a multiple of %d",
                        slot->kind == SLOT_PARAMETER ? "parameter" : "result", slot->place, slot->bytes,
                        CUDA_ARRAY_ALIGNMENT);
    }
    return true;
}

bool cuda_run(CudaQueue *queue, CudaExecutable *executable, RunHost host, const CudaBlock *parameters,
              const CudaBlock *results, Error *error) {
    Run run = {queue, executable, host, parameters, results, .error = error};
    run.addresses = malloc(((size_t)executable->slot_count + 1) * sizeof *run.addresses);
    if (!run.addresses)
        fail(error, "out of memory");
    else if (check_arguments(&run))
        run.launcher = launcher_take(queue, executable, error);
    bool succeeded = false;
    if (run.launcher) {
        succeeded = executable->guarded ? run_guarded(&run) : run_plain(&run);
        launcher_give_back(run.launcher);
    }
    free(run.addresses);
    return succeeded;
}
