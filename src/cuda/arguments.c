// Each array gets a block from the pool, which gives a repeated run the addresses that it had before.
#include "cuda/arguments.h"

#include <stdlib.h>

static void release_blocks(CudaDevice *device, CudaBlock *blocks, int count) {
    for (int at = 0; blocks && at < count; at++)
        cuda_release(device, &blocks[at]);
}

static bool allocate_blocks(const CudaExecutable *executable, SlotKind kind, CudaBlock *blocks,
                            Error *error) {
    for (int at = 0; at < executable->slot_count; at++) {
        const Slot *slot = &executable->slots[at];
        if (slot->kind == kind && !blocks[slot->place].bytes &&
            !cuda_allocate(executable->device, slot->bytes, false, &blocks[slot->place], error))
            return false;
    }
    return true;
}

bool cuda_arguments_open(CudaArguments *arguments, CudaExecutable *executable, const void *const *parameters,
                         Error *error) {
    *arguments = (CudaArguments){cuda_enter(executable->device, error),
                                 executable,
                                 calloc((size_t)executable->parameter_count + 1, sizeof(CudaBlock)),
                                 calloc((size_t)executable->result_count + 1, sizeof(CudaBlock)),
                                 {0}};
    if (!arguments->parameters || !arguments->results)
        return fail(error, "out of memory");
    bool succeeded =
        arguments->queue && allocate_blocks(executable, SLOT_PARAMETER, arguments->parameters, error);
    for (int at = 0; succeeded && at < executable->slot_count; at++) {
        const Slot *slot = &executable->slots[at];
        succeeded = slot->kind != SLOT_PARAMETER ||
                    cuda_upload(arguments->queue, arguments->parameters[slot->place].address,
                                parameters[slot->place], slot->bytes, error);
    }
    return arguments->queue && cuda_wait(arguments->queue, error) && succeeded;
}

bool cuda_arguments_run(CudaArguments *arguments, Error *error) {
    CudaExecutable *executable = arguments->executable;
    release_blocks(executable->device, arguments->results, executable->result_count);
    return allocate_blocks(executable, SLOT_RESULT, arguments->results, error) &&
           cuda_run(arguments->queue, executable, arguments->host, arguments->parameters, arguments->results,
                    error) &&
           cuda_wait(arguments->queue, error);
}

void cuda_arguments_close(CudaArguments *arguments) {
    const CudaExecutable *executable = arguments->executable;
    if (!executable)
        return;
    release_blocks(executable->device, arguments->parameters, executable->parameter_count);
    release_blocks(executable->device, arguments->results, executable->result_count);
    cuda_leave(arguments->queue);
    free(arguments->parameters);
    free(arguments->results);
}

static bool download_results(const CudaArguments *arguments, void *const *results, Error *error) {
    bool succeeded = true;
    for (int at = 0; succeeded && at < arguments->executable->slot_count; at++) {
        const Slot *slot = &arguments->executable->slots[at];
        succeeded = slot->kind != SLOT_RESULT ||
                    cuda_download(arguments->queue, results[slot->place],
                                  arguments->results[slot->place].address, slot->bytes, error);
    }
    return cuda_wait(arguments->queue, error) && succeeded;
}

bool cuda_run_from_host(CudaExecutable *executable, RunHost host, const void *const *parameters,
                        void *const *results, Error *error) {
    CudaArguments arguments;
    bool succeeded = cuda_arguments_open(&arguments, executable, parameters, error);
    arguments.host = host;
    succeeded =
        succeeded && cuda_arguments_run(&arguments, error) && download_results(&arguments, results, error);
    cuda_arguments_close(&arguments);
    return succeeded;
}
