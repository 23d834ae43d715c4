#include "cpu/compile.h"

#include "codegen/batches.h"
#include "cpu/functions.h"

#include <stdlib.h>

struct CpuExecutable {
    Program program;
    Loader *loader;
    void **functions;
    Slot *slots;
    char *constants;
};

typedef struct {
    Functions functions;
    Batches batches;
    Loader *loader;
} Build;

static bool emit_numbered(void *state, Unit *unit, int number) {
    const Functions *functions = &((const Build *)state)->functions;
    emit_function(unit, functions, functions->all.items[number]);
    return functions->all.items[number]->kind == FUNCTION_LOOP;
}

static void open_loader(void *state, Error *error) {
    ((Build *)state)->loader = loader_open(error);
}

static bool run_build(Module *module, Build *build, Compilation compilation, Error *error) {
    if (!list_functions(module, compilation.target, &build->functions, error))
        return false;
    int *sizes = NEW_ARRAY(&module->arena, int, build->functions.all.count);
    FOR_EACH (function, build->functions.all)
        sizes[(*function)->number] = (*function)->size;
    compilation.function_count = build->functions.all.count;
    compilation.sizes = sizes;
    compilation.emit = emit_numbered;
    compilation.state = build;
    return compile_batches(&module->arena, &compilation, &build->batches, error);
}

static bool load_functions(CpuExecutable *executable, Build *build, Error *error) {
    executable->loader = build->loader;
    build->loader = NULL;
    FOR_EACH (batch, build->batches) {
        LLVMMemoryBufferRef object = batch->output;
        batch->output = NULL;
        if (!loader_add(executable->loader, object, error))
            return false;
    }
    FOR_EACH (function, build->functions.all)
        if (!error->failed)
            executable->functions[(*function)->number] =
                loader_find(executable->loader, function_name(*function).text, error);
    return !error->failed;
}

static bool fill_program(CpuExecutable *executable, Build *build, Error *error) {
    const Plan *plan = &build->functions.plan;
    executable->functions = (void **)calloc((size_t)build->functions.all.count, sizeof(void *));
    executable->slots = calloc((size_t)plan->buffers.count + 1, sizeof(Slot));
    executable->constants = aligned_alloc(BUFFER_ALIGNMENT, (size_t)plan->constant_bytes + BUFFER_ALIGNMENT);
    if (!executable->functions || !executable->slots || !executable->constants)
        return fail(error, "out of memory: cannot hold the compiled program");
    plan_fill_slots(plan, executable->slots, executable->constants);
    if (!load_functions(executable, build, error))
        return false;
    executable->program = (Program){.entry = (void (*)(RunContext *))executable->functions[0],
                                    .functions = executable->functions,
                                    .slot_count = plan->buffers.count,
                                    .slots = executable->slots,
                                    .constants = executable->constants,
                                    .temporary_bytes = plan->temporary_bytes,
                                    .local_bytes = plan->local_bytes};
    return true;
}

CpuExecutable *cpu_compile(Module *module, const Target *target, int threads, Error *error) {
    Build build = {0};
    Compilation compilation = {
        .target = target, .form = OUTPUT_OBJECT, .threads = threads, .meanwhile = open_loader};
    CpuExecutable *executable = calloc(1, sizeof *executable);
    if (!executable) {
        fail(error, "out of memory: cannot hold the compiled program");
    } else if (!run_build(module, &build, compilation, error) || !fill_program(executable, &build, error)) {
        cpu_release(executable);
        executable = NULL;
    }
    loader_release(build.loader);
    batches_release(&build.batches);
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

bool cpu_print(Module *module, const Target *target, CpuText form, FILE *stream, Error *error) {
    Build build = {0};
    Compilation compilation = {.target = target,
                               .form = form == CPU_TEXT_LLVM ? OUTPUT_LLVM : OUTPUT_ASSEMBLY,
                               .is_one_module = true};
    if (form == CPU_TEXT_KERNELS && list_functions(module, target, &build.functions, error))
        plan_print(&build.functions.plan, &build.functions.by_key, stream);
    else if (form != CPU_TEXT_KERNELS && run_build(module, &build, compilation, error))
        batches_write(&build.batches, stream);
    batches_release(&build.batches);
    return !error->failed;
}
