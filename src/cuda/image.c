#include "cuda/image.h"

#include "base/arena.h"

// Both of these recur as deep as control flow nests, which the readers limit.
static void save_steps(Archive *archive, GpuSteps steps) {
    archive_add_number(archive, steps.count);
    for (const GpuStep *step = steps.items; step < steps.items + steps.count; step++) {
        const int64_t fields[] = {step->kind, step->function, step->blocks, step->list_count};
        archive_add(archive, fields, sizeof fields);
        ARCHIVE_ADD(archive, step->slots, step->slot_count);
        ARCHIVE_ADD(archive, step->numbers, step->number_count);
        for (int at = 0; at < step->list_count; at++)
            save_steps(archive, step->lists[at]);
    }
}

static GpuSteps read_steps(Arena *arena, const char **cursor) {
    int count = (int)archive_next_number(cursor);
    GpuStep *steps = NEW_ARRAY(arena, GpuStep, count);
    for (GpuStep *step = steps; step < steps + count; step++) {
        const int64_t *fields = archive_next(cursor, NULL);
        GpuSteps *lists = NEW_ARRAY(arena, GpuSteps, fields[3]);
        *step = (GpuStep){(GpuStepKind)fields[0], (int)fields[1], fields[2], .list_count = (int)fields[3],
                          .lists = lists};
        step->slots = archive_next_array(cursor, sizeof *step->slots, &step->slot_count);
        step->numbers = archive_next_array(cursor, sizeof *step->numbers, &step->number_count);
        for (int at = 0; at < step->list_count; at++)
            lists[at] = read_steps(arena, cursor);
    }
    return (GpuSteps){count, steps};
}

bool cuda_save_image(const GpuProgram *program, Archive *archive) {
    archive_add(archive, program->calls, program->call_bytes);
    archive_add_number(archive, program->module_count);
    for (int at = 0; at < program->module_count; at++)
        archive_add_text(archive, program->modules[at]);
    archive_add_number(archive, program->function_count);
    for (int at = 0; at < program->function_count; at++) {
        archive_add_number(archive, program->functions[at].module);
        archive_add_text(archive, program->functions[at].name);
        archive_add_number(archive, program->functions[at].dynamic_shared_bytes);
    }
    archive_add_number(archive, program->product_count);
    save_steps(archive, program->steps);
    archive_add_number(archive, program->temporary_bytes);
    ARCHIVE_ADD(archive, program->slots, program->slot_count);
    return archive_add(archive, program->constants, program->constant_bytes) != NULL;
}

static GpuProgram read_program(Arena *arena, const char **cursor, int64_t *code_bytes) {
    GpuProgram program = {.module_count = (int)archive_next_number(cursor)};
    const char **modules = NEW_ARRAY(arena, const char *, program.module_count);
    *code_bytes = 0;
    for (int64_t at = 0, bytes; at < program.module_count; at++, *code_bytes += bytes)
        modules[at] = archive_next(cursor, &bytes);
    program.modules = modules;
    program.function_count = (int)archive_next_number(cursor);
    GpuFunction *functions = NEW_ARRAY(arena, GpuFunction, program.function_count);
    for (int at = 0; at < program.function_count; at++) {
        functions[at].module = (int)archive_next_number(cursor);
        functions[at].name = archive_next(cursor, NULL);
        functions[at].dynamic_shared_bytes = (int)archive_next_number(cursor);
    }
    program.functions = functions;
    program.product_count = (int)archive_next_number(cursor);
    program.steps = read_steps(arena, cursor);
    program.temporary_bytes = archive_next_number(cursor);
    program.slots = archive_next_array(cursor, sizeof(Slot), &program.slot_count);
    program.constants = archive_next(cursor, &program.constant_bytes);
    return program;
}

CudaExecutable *cuda_load_image(CudaDevice *device, const char **cursor, RunOptions options,
                                int64_t *code_bytes, Error *error) {
    Arena arena;
    if (!arena_open(&arena, error))
        return NULL;
    GpuProgram program = read_program(&arena, cursor, code_bytes);
    CudaExecutable *executable = cuda_load(device, &program, options, error);
    arena_release(&arena);
    return executable;
}
