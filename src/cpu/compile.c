// Shares the program's functions out among LLVM modules, compiles those on all threads, and loads them.
#include "cpu/compile.h"

#include "base/integer.h"
#include "codegen/llvm.h"
#include "cpu/functions.h"
#include "runtime/threads.h"

#include <llvm-c/Analysis.h>
#include <stdlib.h>
#include <string.h>

// Each module has a fixed cost, about that of compiling SMALLEST_BATCH instructions.
enum { SMALLEST_BATCH = 60, LARGEST_BATCH = 2000 };

struct CpuExecutable {
    Program program;
    Loader *loader;
    void **functions;
    Slot *slots;
    char *constants;
};

typedef struct {
    LIST(const Function *) functions;
    int size;
    LLVMMemoryBufferRef output;
    Error error;
} Batch;

typedef struct {
    const Target *target;
    Functions functions;
    LIST(Batch) batches;
    Loader *loader;
    LLVMTargetMachineRef *machines; // One for each thread.
    enum { OUTPUT_OBJECT, OUTPUT_ASSEMBLY, OUTPUT_LLVM } output;
} Build;

static LLVMMemoryBufferRef print_unit(const Unit *unit) {
    char *text = LLVMPrintModuleToString(unit->module);
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
    LLVMDisposeMessage(text);
    return buffer;
}

static bool verify_unit(const Unit *unit, Error *error) {
    char *message = NULL;
    if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message))
        fail(error, "internal error: invalid LLVM IR: %s", message);
    LLVMDisposeMessage(message);
    return !error->failed;
}

static void compile_batch(const Build *build, Batch *batch, LLVMTargetMachineRef machine) {
    Error *error = &batch->error;
    Module scratch;
    if (!module_open(&scratch, error))
        return;
    Unit unit = unit_open(&scratch, build->target, machine, error);
    bool has_loop = false;
    FOR_EACH (function, batch->functions) {
        emit_function(&unit, &build->functions, *function);
        has_loop |= (*function)->kind == FUNCTION_LOOP;
    }
    // LLVM may crash on faulty IR, and checking it costs little.
    if (!error->failed && verify_unit(&unit, error) &&
        (!has_loop || unit_promote_buffers(&unit, machine, error)))
        batch->output =
            build->output == OUTPUT_LLVM
                ? print_unit(&unit)
                : unit_compile(&unit, machine,
                               build->output == OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, error);
    unit_release(&unit);
    module_release(&scratch);
}

static void compile_batches(void *state, int64_t begin, int64_t end, int thread) {
    Build *build = state;
    for (Batch *batch = build->batches.items + begin; batch < build->batches.items + end; batch++) {
        if (!batch->functions.count) {
            build->loader = loader_open(&batch->error);
            continue;
        }
        if (!build->machines[thread])
            build->machines[thread] = machine_open(build->target, &batch->error);
        if (build->machines[thread])
            compile_batch(build, batch, build->machines[thread]);
    }
}

static int larger_first(const void *left, const void *right) {
    const Function *first = *(const Function *const *)left, *second = *(const Function *const *)right;
    return first->size != second->size ? second->size - first->size : first->number - second->number;
}

// Largest first, each to the lightest batch.
static void form_batches(Arena *arena, Build *build, int threads) {
    int count = build->functions.all.count;
    const Function **sorted = COPY_ARRAY(arena, const Function *, build->functions.all.items, count);
    qsort((void *)sorted, (size_t)count, sizeof *sorted, larger_first);
    int64_t total = 0;
    for (int at = 0; at < count; at++)
        total += sorted[at]->size;
    int64_t wanted =
        larger(total / LARGEST_BATCH, smaller(threads, 2 + (total - sorted[0]->size) / SMALLEST_BATCH));
    int batches = build->output == OUTPUT_OBJECT ? (int)smaller(wanted, count) : 1;
    for (int at = 0; at < batches; at++)
        PUSH(arena, &build->batches, (Batch){0});
    for (int at = 0; at < count; at++) {
        Batch *lightest = build->batches.items;
        FOR_EACH (batch, build->batches)
            lightest = batch->size < lightest->size ? batch : lightest;
        PUSH(arena, &lightest->functions, sorted[at]);
        lightest->size += sorted[at]->size + 1;
    }
    if (build->output == OUTPUT_OBJECT) // A batch with no functions opens the loader meanwhile.
        PUSH(arena, &build->batches, (Batch){0});
}

static bool run_build(Module *module, Build *build, int threads, Error *error) {
    if (!list_functions(module, build->target, &build->functions, error))
        return false;
    threads = threads ? (int)smaller(threads, threads_available()) : threads_available();
    form_batches(&module->arena, build, threads);
    build->machines = NEW_ARRAY(&module->arena, LLVMTargetMachineRef, threads);
    threads_run(threads, build->batches.count, compile_batches, build);
    for (int at = 0; at < threads; at++)
        if (build->machines[at])
            LLVMDisposeTargetMachine(build->machines[at]);
    FOR_EACH (batch, build->batches)
        if (batch->error.failed)
            return fail_at(error, batch->error.position, "%s", batch->error.message);
    return true;
}

static void release_build(Build *build) {
    loader_release(build->loader);
    FOR_EACH (batch, build->batches)
        if (batch->output)
            LLVMDisposeMemoryBuffer(batch->output);
}

static bool load_functions(CpuExecutable *executable, Build *build, Error *error) {
    executable->loader = build->loader;
    build->loader = NULL;
    FOR_EACH (batch, build->batches) {
        LLVMMemoryBufferRef object = batch->output;
        batch->output = NULL;
        if (object && !loader_add(executable->loader, object, error))
            return false;
    }
    FOR_EACH (function, build->functions.all)
        if (!error->failed)
            executable->functions[(*function)->number] =
                loader_find(executable->loader, function_name(*function).text, error);
    return !error->failed;
}

static bool fill_program(CpuExecutable *executable, Build *build, Error *error) {
    static const SlotKind kinds[] = {[BUFFER_PARAMETER] = SLOT_PARAMETER,
                                     [BUFFER_RESULT] = SLOT_RESULT,
                                     [BUFFER_CONSTANT] = SLOT_CONSTANT,
                                     [BUFFER_TEMPORARY] = SLOT_TEMPORARY};
    const Plan *plan = &build->functions.plan;
    executable->functions = (void **)calloc((size_t)build->functions.all.count, sizeof(void *));
    executable->slots = calloc((size_t)plan->buffers.count + 1, sizeof(Slot));
    executable->constants = aligned_alloc(BUFFER_ALIGNMENT, (size_t)plan->constant_bytes + BUFFER_ALIGNMENT);
    if (!executable->functions || !executable->slots || !executable->constants)
        return fail(error, "out of memory: cannot hold the compiled program");
    FOR_EACH (item, plan->buffers) {
        const Buffer *buffer = *item;
        executable->slots[buffer->slot] = (Slot){kinds[buffer->kind], buffer->bytes, buffer->place};
        if (buffer->kind == BUFFER_CONSTANT && buffer->bytes)
            memcpy(executable->constants + buffer->place, buffer->data, (size_t)buffer->bytes);
    }
    if (!load_functions(executable, build, error))
        return false;
    executable->program = (Program){.entry = (void (*)(RunContext *))executable->functions[0],
                                    .functions = executable->functions,
                                    .slot_count = plan->buffers.count,
                                    .slots = executable->slots,
                                    .constants = executable->constants,
                                    .temporary_bytes = plan->temporary_bytes,
                                    .local_bytes = build->functions.local_bytes};
    return true;
}

CpuExecutable *cpu_compile(Module *module, const Target *target, int threads, Error *error) {
    Build build = {.target = target, .output = OUTPUT_OBJECT};
    CpuExecutable *executable = calloc(1, sizeof *executable);
    if (!executable) {
        fail(error, "out of memory: cannot hold the compiled program");
    } else if (!run_build(module, &build, threads, error) || !fill_program(executable, &build, error)) {
        cpu_release(executable);
        executable = NULL;
    }
    release_build(&build);
    return executable;
}

const Program *cpu_program(const CpuExecutable *executable) {
    return &executable->program;
}

void cpu_release(CpuExecutable *executable) {
    if (!executable)
        return;
    loader_release(executable->loader);
    free((void *)executable->functions);
    free(executable->slots);
    free(executable->constants);
    free(executable);
}

static void print_kernels(const Functions *functions, Steps steps, int depth, FILE *stream) {
    static const char *const kinds[] = {"kernel", "argsort", "copy", "swap", "while", "conditional"};
    FOR_EACH (item, steps) {
        const Step *step = *item;
        fprintf(stream, "%*s%s", 2 * depth, "", kinds[step->kind]);
        if (step->kind == STEP_KERNEL) {
            fprintf(stream, ": ");
            kernel_print(step_kernel(functions, step), 2 * depth, stream);
        } else if (step->kind == STEP_COPY || step->kind == STEP_SWAP) {
            fprintf(stream, ": %lld bytes\n", (long long)step->buffers.items[0]->bytes);
        } else {
            fprintf(stream, pair_map_get(&functions->by_key, step, NULL) ? ": kernels inline\n" : "\n");
        }
        FOR_EACH (block, step->blocks) {
            if (step->kind == STEP_WHILE)
                fprintf(stream, "%*s%s\n", 2 * depth + 2, "",
                        block == step->blocks.items ? "condition" : "body");
            else
                fprintf(stream, "%*sbranch %d\n", 2 * depth + 2, "", (int)(block - step->blocks.items));
            print_kernels(functions, *block, depth + 2, stream);
        }
    }
}

bool cpu_print(Module *module, const Target *target, CpuText form, FILE *stream, Error *error) {
    Build build = {.target = target, .output = form == CPU_TEXT_LLVM ? OUTPUT_LLVM : OUTPUT_ASSEMBLY};
    if (form == CPU_TEXT_KERNELS && list_functions(module, target, &build.functions, error)) {
        print_kernels(&build.functions, build.functions.plan.steps, 0, stream);
        fprintf(stream, "temporaries: %lld bytes\n", (long long)build.functions.plan.temporary_bytes);
    } else if (form != CPU_TEXT_KERNELS && run_build(module, &build, 1, error)) {
        FOR_EACH (batch, build.batches)
            fwrite(LLVMGetBufferStart(batch->output), 1, LLVMGetBufferSize(batch->output), stream);
    }
    release_build(&build);
    return !error->failed;
}
