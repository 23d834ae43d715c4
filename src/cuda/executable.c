// Loads a program: has the driver compile its PTX, uploads its constants, and copies its steps.
#include "cuda/executable.h"

#include "base/integer.h"
#include "cuda/launcher.h"
#include "runtime/threads.h"

#include <stdlib.h>
#include <string.h>

// Copying takes two passes. In the first there is no block, and the bytes are only counted.
typedef struct {
    char *block;
    size_t used;
} Copies;

static void *copy_array(Copies *copies, const void *items, int count, size_t item_bytes) {
    size_t at = copies->used, bytes = (size_t)count * item_bytes;
    copies->used += (size_t)round_up((int64_t)bytes, sizeof(int64_t));
    return copies->block && count ? memcpy(copies->block + at, items, bytes) : NULL;
}

// Recurs as deep as control flow nests, which the reader limits.
static GpuSteps copy_steps(CudaExecutable *executable, Copies *copies, GpuSteps steps) {
    GpuStep *items = copy_array(copies, steps.items, steps.count, sizeof *items);
    for (int at = 0; at < steps.count; at++) {
        GpuStep step = steps.items[at];
        executable->widest_step = (int)larger(executable->widest_step, step.slot_count + step.number_count);
        GpuSteps *lists = copy_array(copies, step.lists, step.list_count, sizeof *lists);
        for (int list = 0; list < step.list_count; list++) {
            GpuSteps inner = copy_steps(executable, copies, step.lists[list]);
            if (lists)
                lists[list] = inner;
        }
        step.lists = lists;
        step.slots = copy_array(copies, step.slots, step.slot_count, sizeof *step.slots);
        step.numbers = copy_array(copies, step.numbers, step.number_count, sizeof *step.numbers);
        if (items)
            items[at] = step;
    }
    return (GpuSteps){steps.count, items};
}

static size_t copy_program(CudaExecutable *executable, const GpuProgram *program) {
    Copies copies = {executable->copies, 0};
    executable->slots = copy_array(&copies, program->slots, program->slot_count, sizeof(Slot));
    GpuFunction *descriptions =
        copy_array(&copies, program->functions, program->function_count, sizeof(GpuFunction));
    for (int at = 0; descriptions && at < program->function_count; at++)
        descriptions[at].name = NULL;
    executable->descriptions = descriptions;
    executable->steps = copy_steps(executable, &copies, program->steps);
    return copies.used;
}

static int count_places(const GpuProgram *program, SlotKind kind) {
    int64_t count = 0;
    for (int at = 0; at < program->slot_count; at++)
        if (program->slots[at].kind == kind)
            count = larger(count, program->slots[at].place + 1);
    return (int)count;
}

typedef struct {
    CudaExecutable *executable;
    const GpuProgram *program;
    Error *errors; // One for each module.
} Loading;

static void load_module(const Driver *driver, const char *ptx, CudaModule **module, Error *error) {
    char log[400] = "";
    int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_BYTES};
    void *values[] = {log,
                      (void *)(sizeof log - 1)}; // NOLINT(performance-no-int-to-ptr): as the manual asks.
    int result = driver->module_load(module, ptx, COUNT_OF(options), options, values);
    if (result)
        *module = NULL;
    if (result == CUDA_INVALID_PTX && *log)
        fail(error, "internal error: the driver refuses the generated code: %.*s", (int)strcspn(log, "\n"),
             log);
    cuda_check(driver, result, "load the generated code", error);
}

static void load_modules(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Loading *loading = state;
    const CudaDevice *device = loading->executable->device;
    if (!cuda_push_context(device, &loading->errors[begin]))
        return;
    for (int64_t at = begin; at < end; at++)
        load_module(device->driver, loading->program->modules[at], &loading->executable->modules[at],
                    &loading->errors[at]);
    cuda_pop_context(device);
}

static bool load_functions(CudaExecutable *executable, const GpuProgram *program, int threads, Error *error) {
    Loading loading = {executable, program, calloc((size_t)program->module_count + 1, sizeof(Error))};
    if (!loading.errors)
        return fail(error, "out of memory");
    threads_run(threads ? threads : threads_available(), program->module_count, load_modules, &loading);
    bool loaded = true;
    for (int at = 0; loaded && at < program->module_count; at++)
        loaded = !loading.errors[at].failed || fail(error, "%s", loading.errors[at].message);
    free(loading.errors);
    const Driver *driver = executable->device->driver;
    for (int at = 0; loaded && at < program->function_count; at++) {
        GpuFunction function = program->functions[at];
        int result = driver->module_function(&executable->functions[at], executable->modules[function.module],
                                             function.name);
        loaded = cuda_check(driver, result, "find a kernel in the generated code", error);
        if (loaded && function.dynamic_shared_bytes) {
            result =
                driver->function_attribute(executable->functions[at], CUDA_FUNCTION_MOST_DYNAMIC_SHARED_BYTES,
                                           function.dynamic_shared_bytes);
            loaded = cuda_check(driver, result, "give a kernel the shared memory of its architecture", error);
        }
    }
    return loaded;
}

static bool prepare_products(CudaExecutable *executable, GpuSteps steps, Error *error) {
    for (const GpuStep *step = steps.items; step < steps.items + steps.count; step++) {
        if (step->kind == GPU_STEP_BLAS && !executable->products[step->function] &&
            !(executable->products[step->function] = blas_prepare(executable->device, step->numbers, error)))
            return false;
        for (int at = 0; at < step->list_count; at++)
            if (!prepare_products(executable, step->lists[at], error))
                return false;
    }
    return true;
}

static bool fill_executable(CudaExecutable *executable, const GpuProgram *program, int threads,
                            Error *error) {
    executable->modules = (CudaModule **)calloc((size_t)program->module_count + 1, sizeof(CudaModule *));
    executable->functions =
        (CudaFunction **)calloc((size_t)program->function_count + 1, sizeof(CudaFunction *));
    executable->products = (BlasProduct **)calloc((size_t)program->product_count + 1, sizeof(BlasProduct *));
    executable->copies = malloc(copy_program(executable, program) + 1);
    if (!executable->modules || !executable->functions || !executable->products || !executable->copies)
        return fail(error, "out of memory: cannot hold the compiled program");
    copy_program(executable, program);
    executable->module_count = program->module_count;
    executable->product_count = program->product_count;
    CudaQueue *queue = cuda_enter(executable->device, error);
    bool filled =
        queue && load_functions(executable, program, threads, error) &&
        prepare_products(executable, program->steps, error) &&
        cuda_allocate(executable->device, program->constant_bytes, true, &executable->constants, error) &&
        cuda_upload(queue, executable->constants.address, program->constants, program->constant_bytes,
                    error) &&
        cuda_wait(queue, error);
    cuda_leave(queue);
    return filled;
}

CudaExecutable *cuda_load(CudaDevice *device, const GpuProgram *program, RunOptions options, Error *error) {
    CudaExecutable *executable = malloc(sizeof *executable);
    if (!executable) {
        fail(error, "out of memory: cannot hold the compiled program");
        return NULL;
    }
    *executable = (CudaExecutable){.device = device,
                                   .guarded = options.guarded,
                                   .slot_count = program->slot_count,
                                   .parameter_count = count_places(program, SLOT_PARAMETER),
                                   .result_count = count_places(program, SLOT_RESULT),
                                   .temporary_bytes = program->temporary_bytes};
    if (fill_executable(executable, program, options.threads, error))
        return executable;
    cuda_unload(executable);
    return NULL;
}

void cuda_unload(CudaExecutable *executable) {
    if (!executable)
        return;
    // If the device can no longer be used, its calls fail harmlessly, and the host's memory still goes.
    CudaDevice *device = executable->device;
    bool pushed = cuda_push_context(device, &(Error){0});
    device->driver->stream_wait(device->stream); // Its kernels may still be in there.
    launchers_destroy(executable);
    for (int at = 0; at < executable->module_count; at++)
        if (executable->modules[at])
            device->driver->module_unload(executable->modules[at]);
    for (int at = 0; at < executable->product_count; at++)
        blas_release(executable->products[at]);
    cuda_release(device, &executable->constants);
    cuda_empty_pool(device); // The blocks were cut to this program's sizes, and others may need the room.
    if (pushed)
        cuda_pop_context(device);
    free((void *)executable->modules);
    free((void *)executable->functions);
    free((void *)executable->products);
    free(executable->copies);
    free(executable);
}
