#include "codegen/batches.h"

#include "base/integer.h"
#include "runtime/threads.h"

#include <llvm-c/Analysis.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Each module has a fixed cost, about that of compiling SMALLEST_BATCH instructions.
enum { SMALLEST_BATCH = 60, LARGEST_BATCH = 2000 };

typedef struct {
    const Compilation *compilation;
    Batches *batches;
    Machine **machines; // One for each thread.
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

static void compile_batch(const Compilation *compilation, Batch *batch, LLVMTargetMachineRef machine) {
    Error *error = &batch->error;
    Module scratch;
    if (!module_open(&scratch, error))
        return;
    Unit unit = unit_open(&scratch, compilation->target, machine, error);
    PairMap promoted = {0};
    FOR_EACH (number, batch->functions) {
        LLVMValueRef function = compilation->emit(compilation->state, &unit, *number);
        if (function)
            pair_map_set(unit.arena, &promoted, function, NULL, function);
    }
    // LLVM may crash on faulty IR, and checking it costs little.
    if (!error->failed && verify_unit(&unit, error) &&
        (!promoted.table.count || unit_promote_buffers(&unit, &promoted, machine, error))) {
        if (compilation->is_hasty)
            unit_keep_loads_apart(&unit);
        batch->output =
            compilation->form == OUTPUT_LLVM
                ? print_unit(&unit)
                : unit_compile(&unit, machine,
                               compilation->form == OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, error);
    }
    unit_release(&unit);
    module_release(&scratch);
}

static void run_tasks(void *state, int64_t begin, int64_t end, int thread) {
    Build *build = state;
    const Compilation *compilation = build->compilation;
    for (int64_t task = begin; task < end; task++) {
        Batch *batch = &build->batches->items[task];
        if (!build->machines[thread])
            build->machines[thread] = machine_open(compilation->target, compilation->is_hasty, &batch->error);
        if (build->machines[thread])
            compile_batch(compilation, batch, build->machines[thread]->llvm);
    }
}

static int larger_first(const void *left, const void *right, void *sizes) {
    int first = *(const int *)left, second = *(const int *)right,
        difference = ((int *)sizes)[second] - ((int *)sizes)[first];
    return difference ? difference : first - second;
}

// Largest first, each to the lightest batch.
static void form_batches(Arena *arena, const Compilation *compilation, int threads, Batches *batches) {
    int count = compilation->function_count, *sorted = NEW_ARRAY(arena, int, count);
    int64_t total = 0;
    for (int at = 0; at < count; at++) {
        sorted[at] = at;
        total += compilation->sizes[at];
    }
    qsort_r(sorted, (size_t)count, sizeof *sorted, larger_first, (void *)compilation->sizes);
    int64_t rest = count ? total - compilation->sizes[sorted[0]] : 0;
    int64_t worthwhile = (compilation->is_hasty ? 1 : 2) + rest / SMALLEST_BATCH;
    int64_t wanted = smaller(count, larger(total / LARGEST_BATCH, smaller(threads, worthwhile)));
    for (int at = 0; at < (compilation->is_one_module ? 1 : wanted); at++)
        PUSH(arena, batches, (Batch){0});
    for (int at = 0; at < count; at++) {
        Batch *lightest = batches->items;
        FOR_EACH (batch, *batches)
            lightest = batch->size < lightest->size ? batch : lightest;
        PUSH(arena, &lightest->functions, sorted[at]);
        lightest->size += compilation->sizes[sorted[at]] + 1;
    }
}

// LLVM ends the process if an allocation fails, so ample room must be there before it starts. Each further
// thread also takes a stack and a heap of malloc's.
static bool has_room_for_llvm(const Batches *batches, int threads) {
    enum { FIXED_BYTES = 24 << 20, THREAD_BYTES = 144 << 20, WORKING_BYTES = 16 << 10, OUTPUT_BYTES = 256 };
    size_t largest = 0, total = 0;
    FOR_EACH (batch, *batches) {
        largest = (size_t)larger((int64_t)largest, batch->size);
        total += (size_t)batch->size;
    }
    size_t bytes = (size_t)threads * (arena_reservation() + FIXED_BYTES + largest * WORKING_BYTES) +
                   (size_t)(threads - 1) * THREAD_BYTES + total * OUTPUT_BYTES;
    void *room =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, bytes) == 0;
}

bool compile_batches(Arena *arena, const Compilation *compilation, Batches *batches, Error *error) {
    int threads =
        compilation->threads ? (int)smaller(compilation->threads, threads_available()) : threads_available();
    form_batches(arena, compilation, threads, batches);
    threads = (int)smaller(threads, larger(batches->count, 1));
    while (threads && !has_room_for_llvm(batches, threads))
        threads /= 2;
    if (!threads)
        return fail(error, "out of memory: too little is left to generate code");
    Build build = {
        .compilation = compilation, .batches = batches, .machines = NEW_ARRAY(arena, Machine *, threads)};
    threads_run(threads, batches->count, run_tasks, &build);
    for (int at = 0; at < threads; at++)
        machine_release(build.machines[at]);
    FOR_EACH (batch, *batches)
        if (batch->error.failed && !error->failed)
            *error = batch->error;
    return !error->failed;
}

void batches_release(Batches *batches) {
    FOR_EACH (batch, *batches)
        if (batch->output)
            LLVMDisposeMemoryBuffer(batch->output);
}

void batches_write(const Batches *batches, FILE *stream) {
    FOR_EACH (batch, *batches)
        fwrite(LLVMGetBufferStart(batch->output), 1, LLVMGetBufferSize(batch->output), stream);
}
