#include "cpu/compile.h"

#include "cpu/functions.h"
#include "cpu/link.h"
#include "runtime/code.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Functions functions;
    Batches batches;
} Build;

static LLVMValueRef emit_numbered(void *state, Unit *unit, int number) {
    const Functions *functions = &((const Build *)state)->functions;
    const Function *function = functions->all.items[number];
    emit_function(unit, functions, function);
    return function->kind == FUNCTION_LOOP ? LLVMGetNamedFunction(unit->module, function_name(function).text)
                                           : NULL;
}

// Hasty code takes up to three times as long. That is lost in the cost of a call if the program takes less
// than waking a thread does.
static bool has_little_work(const Plan *plan, const Target *target) {
    double cycles = 0;
    FOR_EACH (step, plan->steps) {
        if ((*step)->blocks.count || ((*step)->kind == STEP_ARGSORT && (*step)->node->graph_count))
            return false;
        cycles += (*step)->kind == STEP_KERNEL ? step_kernel(plan, *step)->cycles : 0;
    }
    return cycles < target->launch_cycles / 2;
}

static bool run_build(Module *module, Build *build, Compilation compilation, Error *error) {
    if (!list_functions(module, compilation.target, &build->functions, error))
        return false;
    int *sizes = NEW_ARRAY(&module->arena, int, build->functions.all.count);
    FOR_EACH (function, build->functions.all)
        sizes[(*function)->number] = (*function)->size;
    compilation.function_count = build->functions.all.count;
    compilation.sizes = sizes;
    compilation.is_hasty = has_little_work(&build->functions.plan, compilation.target);
    compilation.emit = emit_numbered;
    compilation.state = build;
    return compile_batches(&module->arena, &compilation, &build->batches, error);
}

static bool save_program(Arena *arena, const Build *build, Archive *archive, Error *error) {
    const Plan *plan = &build->functions.plan;
    LinkedCode code;
    if (!link_batches(arena, &build->batches, &code, error))
        return false;
    int64_t *offsets = NEW_ARRAY(arena, int64_t, build->functions.all.count);
    FOR_EACH (function, build->functions.all)
        offsets[(*function)->number] = linked_offset(&code, function_name(*function).text, error);
    ARCHIVE_ADD(archive, plan->calls.items, plan->calls.count);
    ARCHIVE_ADD(archive, offsets, build->functions.all.count);
    archive_add(archive, code.bytes, code.size);
    archive_add_number(archive, plan->temporary_bytes);
    archive_add_number(archive, plan->local_bytes);
    char *constants = archive_add(archive, NULL, plan->constant_bytes);
    if (!constants)
        return false;
    Slot *slots = NEW_ARRAY(arena, Slot, plan->buffers.count);
    memset(constants, 0, (size_t)plan->constant_bytes); // The gaps would hold stale data.
    plan_fill_slots(plan, slots, constants);
    return ARCHIVE_ADD(archive, slots, plan->buffers.count) != NULL;
}

bool cpu_compile(Module *module, const Target *target, int threads, Archive *archive, Error *error) {
    Build build = {0};
    Compilation compilation = {.target = target, .form = OUTPUT_OBJECT, .threads = threads};
    bool compiled =
        run_build(module, &build, compilation, error) && save_program(&module->arena, &build, archive, error);
    batches_release(&build.batches);
    return compiled;
}

CpuExecutable *cpu_load(const char **cursor, Error *error) {
    int count;
    const int64_t *offsets = archive_next_array(cursor, sizeof *offsets, &count);
    CpuExecutable *executable = calloc(1, sizeof *executable + (size_t)count * sizeof(void *));
    if (!executable) {
        fail(error, "out of memory: cannot hold the compiled program");
        return NULL;
    }
    const void *linked = archive_next(cursor, &executable->code_bytes);
    executable->code = code_map(linked, executable->code_bytes, error);
    if (!executable->code) {
        cpu_release(executable);
        return NULL;
    }
    for (int at = 0; at < count; at++)
        executable->functions[at] = executable->code + offsets[at];
    Program *program = &executable->program;
    program->entry = (void (*)(RunContext *))executable->functions[0];
    program->functions = executable->functions;
    program->temporary_bytes = archive_next_number(cursor);
    program->local_bytes = archive_next_number(cursor);
    program->constants = archive_next(cursor, NULL);
    program->slots = archive_next_array(cursor, sizeof(Slot), &program->slot_count);
    return executable;
}

void cpu_release(CpuExecutable *executable) {
    if (executable)
        code_unmap(executable->code, executable->code_bytes);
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
