// The CUDA back ends. They differ only in their driver: NVIDIA's or the simulator.
#include "api/back_end.h"
#include "cuda/arguments.h"
#include "gpu/compile.h"
#include "sim/simulator.h"

#include <stdlib.h>

static const char USUAL_ARCHITECTURE[] = "sm_90";

static CudaDevice *open_device(const BackEnd *back_end, Error *error) {
    static CudaDevice real = {.lock = PTHREAD_MUTEX_INITIALIZER},
                      simulated = {.lock = PTHREAD_MUTEX_INITIALIZER};
    CudaDevice *device = back_end->is_simulated ? &simulated : &real;
    const Driver *driver = back_end->is_simulated ? simulator_driver() : cuda_load_driver(error);
    return driver && cuda_open(device, driver, error) ? device : NULL;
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
    if (!named)
        return target_gpu(own, device->multiprocessors, target, error);
    return strtol(named + sizeof "sm_" - 1, NULL, 10) <= device->capability ||
           fail(error, "the GPU is %s, which cannot run code for %s", own, named);
}

static void *compile(Module *optimised, const Target *target, CompileOptions options, Error *error) {
    CudaDevice *device = open_device(options.back_end, error);
    const GpuProgram *program = device ? gpu_compile(optimised, target, options.threads, error) : NULL;
    return program ? cuda_load(device, program, run_options(options), error) : NULL;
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

#define CUDA_BACK_END                                                                                        \
    .is_gpu = true,                                                                                          \
    .forms = {[GPU_TEXT_KERNELS] = "kernels", [GPU_TEXT_LLVM] = "llvm", [GPU_TEXT_PTX] = "ptx"},             \
    .describe = describe, .compile = compile, .print = print, .run = run, .release = release

const BackEnd cuda_back_end = {.name = "cuda", CUDA_BACK_END};
const BackEnd simulated_cuda_back_end = {.name = "cuda-sim", .is_simulated = true, CUDA_BACK_END};
