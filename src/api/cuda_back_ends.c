// The CUDA back ends. They differ only in their driver: NVIDIA's or the simulator.
#include "api/back_end.h"
#include "cuda/arguments.h"
#include "cuda/image.h"
#include "gpu/compile.h"
#include "sim/simulator.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_STAGED_UPLOAD = 64 << 10 };

static const char USUAL_ARCHITECTURE[] = "sm_90";

static void *open_device(const BackEnd *back_end, Error *error) {
    static CudaDevice real = {.lock = PTHREAD_MUTEX_INITIALIZER},
                      simulated = {.lock = PTHREAD_MUTEX_INITIALIZER};
    CudaDevice *device = back_end->is_simulated ? &simulated : &real;
    const Driver *driver = back_end->is_simulated ? simulator_driver() : cuda_load_driver(error);
    return driver && cuda_open(device, driver, error) ? device : NULL;
}

static bool loads_blas(void) {
    Error error = {0};
    CudaQueue *queue = cuda_enter(open_device(&cuda_back_end, &error), &error);
    bool is_loaded = queue && blas_open(queue->device, &error);
    cuda_leave(queue);
    return is_loaded;
}

// A named architecture gives the same code on every machine. Without one, the code is cut to the device.
static bool describe(CompileOptions options, bool will_run, Target *target, Error *error) {
    const char *named = options.architecture;
    if (!target_gpu(named ? named : USUAL_ARCHITECTURE, 0, target, error))
        return false;
    if (named && !will_run)
        return true;
    const CudaDevice *device = open_device(options.back_end, will_run ? error : &(Error){0});
    if (!device)
        return !will_run;
    char own[16];
    snprintf(own, sizeof own, "sm_%d", device->capability);
    if (named)
        return strtol(named + sizeof "sm_" - 1, NULL, 10) <= device->capability ||
               fail(error, "the GPU is %s, which cannot run code for %s", own, named);
    bool is_known = target_gpu(own, device->multiprocessors, target, error);
    target->loads_blas = options.back_end->is_simulated ? NULL : loads_blas;
    return is_known;
}

static bool compile(Module *optimised, const Target *target, int threads, Archive *archive, Error *error) {
    const GpuProgram *program = gpu_compile(optimised, target, threads, error);
    return program && cuda_save_image(program, archive);
}

static bool load(FuseeExecutable *executable, const char **cursor, Error *error) {
    CudaDevice *device = open_device(executable->back_end, error);
    int64_t code_bytes = 0;
    CudaExecutable *loaded = executable->program =
        device ? cuda_load_image(device, cursor, executable->options, &code_bytes, error) : NULL;
    if (loaded)
        executable->footprint =
            (Footprint){loaded->slots, loaded->slot_count, loaded->temporary_bytes, code_bytes};
    return loaded != NULL;
}

static bool print(Module *optimised, const Target *target, int form, FILE *stream, Error *error) {
    return gpu_print(optimised, target, (GpuText)form, stream, error);
}

static bool run(void *program, RunOptions options, const void *const *parameters, void *const *results,
                Error *error) {
    return cuda_run_from_host(program, options.host, parameters, results, error);
}

static void release(void *program) {
    cuda_unload(program);
}

static bool allocate(void *device, int64_t bytes, Block *block, Error *error) {
    CudaBlock made;
    bool allocated = cuda_allocate(device, bytes, false, &made, error);
    *block = (Block){(char *)made.address, made.bytes}; // NOLINT(performance-no-int-to-ptr)
    return allocated;
}

static void release_block(void *device, Block block) {
    cuda_release(device, &(CudaBlock){(uintptr_t)block.address, block.bytes});
}

static bool leave(CudaQueue *queue, bool succeeded) {
    cuda_leave(queue);
    return succeeded;
}

// The driver takes its copy of pageable memory at once, but reads pinned memory in the stream's own time.
// A small array goes by way of the stack, which is known to be pageable, so that the host need not wait.
static bool upload(void *device, void *to, const void *from, int64_t bytes, Error *error) {
    char staged[LARGEST_STAGED_UPLOAD];
    bool is_staged = bytes <= LARGEST_STAGED_UPLOAD;
    if (is_staged && bytes)
        from = memcpy(staged, from, (size_t)bytes);
    CudaQueue *queue = cuda_enter(device, error);
    return leave(queue, queue && cuda_upload(queue, (uintptr_t)to, from, bytes, error) &&
                            (is_staged || cuda_wait(queue, error)));
}

static bool download(void *device, void *to, const void *from, int64_t bytes, Error *error) {
    CudaQueue *queue = cuda_enter(device, error);
    return leave(queue,
                 queue && cuda_download(queue, to, (uintptr_t)from, bytes, error) && cuda_wait(queue, error));
}

static bool copy(void *device, void *to, const void *from, int64_t bytes, Error *error) {
    CudaQueue *queue = cuda_enter(device, error);
    return leave(queue, queue && cuda_copy(queue, (uintptr_t)to, (uintptr_t)from, bytes, error));
}

static bool wait(void *device, Error *error) {
    CudaQueue *queue = cuda_enter(device, error);
    return leave(queue, queue && cuda_wait(queue, error));
}

static bool run_resident(void *program, RunOptions options, const void *const *parameters,
                         void *const *results, Error *error) {
    CudaExecutable *executable = program;
    int inputs = executable->parameter_count, count = inputs + executable->result_count;
    CudaBlock *blocks = malloc(((size_t)count + 1) * sizeof *blocks);
    if (!blocks)
        return fail(error, "out of memory");
    for (int at = 0; at < count; at++) // The caller vouches for their sizes.
        blocks[at] = (CudaBlock){(uintptr_t)(at < inputs ? parameters[at] : results[at - inputs]), INT64_MAX};
    CudaQueue *queue = cuda_enter(executable->device, error);
    bool queued = queue && cuda_run(queue, executable, options.host, blocks, blocks + inputs, error);
    free(blocks);
    return leave(queue, queued);
}

static const DeviceFunctions device_functions = {open_device, allocate, release_block, upload,
                                                 download,    copy,     wait,          run_resident};

#define CUDA_BACK_END                                                                                        \
    .is_gpu = true,                                                                                          \
    .forms = {[GPU_TEXT_KERNELS] = "kernels", [GPU_TEXT_LLVM] = "llvm", [GPU_TEXT_PTX] = "ptx"},             \
    .describe = describe, .compile = compile, .load = load, .print = print, .run = run, .release = release,  \
    .device = &device_functions

const BackEnd cuda_back_end = {.name = "cuda", CUDA_BACK_END};
const BackEnd simulated_cuda_back_end = {.name = "cuda-sim", .is_simulated = true, CUDA_BACK_END};
