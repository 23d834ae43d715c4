// Runs a program: fills its table of buffers, and gives generated code the services of RunContext.
//
// A plain run takes one block for the table, each thread's scratch and the temporaries. A guarded run
// moves every slot and scratch area into pages of its own, so that a stray access faults.
#include "runtime/program.h"

#include "base/integer.h"
#include "runtime/argsort.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

#include <fenv.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    POISON = 0xff, // A NaN in every float type that has IEEE's.
    COPY_PIECE = 16 << 10,
    COPY_BYTES_PER_THREAD = 128 << 10,
    FULL_FUEL = 16 << 20,
    MOST_STACKED_ARRAYS = 64,
};

typedef struct {
    RunContext context; // First, so that a pointer to it is one to the Run.
    const Program *program;
    const void *const *parameters;
    void *const *results;
    int threads;
    int64_t local_stride; // From one thread's scratch to the next.
    bool guarded, failed;
    RunHost host;
    Error *error;
} Run;

typedef struct {
    KernelFunction kernel;
    void *const *buffers;
    const int32_t *slots;
    char *local;
    int64_t local_stride, poisoned_bytes;
} Launch;

static void run_tiles(void *state, int64_t begin, int64_t end, int thread) {
    const Launch *launch = state;
    char *local = launch->local + thread * launch->local_stride;
    if (launch->poisoned_bytes)
        memset(local, POISON, (size_t)launch->poisoned_bytes);
    launch->kernel(launch->buffers, launch->slots, begin, end, local);
}

static void launch_kernel(RunContext *context, KernelFunction kernel, const int32_t *slots, int64_t tiles) {
    const Run *run = (Run *)context;
    Launch launch = {kernel,         context->buffers,  slots,
                     context->local, run->local_stride, run->guarded ? run->program->local_bytes : 0};
    threads_run(run->threads, tiles, run_tiles, &launch);
}

static void run_kernels(RunContext *context, const int32_t *records, int64_t count) {
    for (; count; count--, records += RECORD_FIELDS + records[RECORD_SLOT_COUNT]) {
        KernelFunction kernel = (KernelFunction)context->functions[records[RECORD_FUNCTION]];
        if (records[RECORD_IS_PARALLEL])
            launch_kernel(context, kernel, records + RECORD_FIELDS, records[RECORD_TILES]);
        else
            kernel(context->buffers, records + RECORD_FIELDS, 0, records[RECORD_TILES], context->local);
    }
}

static void run_argsort(RunContext *context, const int32_t *slots, int64_t rows, int64_t length, int64_t keep,
                        int64_t key_bytes, LessFunction less) {
    Run *run = (Run *)context;
    Argsort sort = {context->buffers, slots, rows, length, keep, (int)key_bytes, less};
    if (run->failed || !argsort(&sort, run->threads, run->error)) {
        // Generated code cannot be stopped, so it gets positions that are at least in range.
        run->failed = true;
        memset(context->buffers[slots[0]], 0, (size_t)(rows * keep) * sizeof(int32_t));
    }
}

bool host_call(RunHost host, int number, void *const *arrays, Error *error) {
    return host.call ? host.call(host.call_state, number, arrays, error)
                     : fail(error, "the program has custom calls, but the run was given no handlers");
}

bool host_lets_run_go_on(RunHost host, Error *error) {
    return !host.should_stop || !host.should_stop(host.stop_state) || fail(error, "the run was interrupted");
}

static void refuel(RunContext *context) {
    Run *run = (Run *)context;
    run->failed = run->failed || !host_lets_run_go_on(run->host, run->error);
    context->fuel = run->failed ? -1 : FULL_FUEL;
}

static void run_call(RunContext *context, int64_t number, const int32_t *slots, int64_t count) {
    Run *run = (Run *)context;
    void *stacked[MOST_STACKED_ARRAYS];
    void **arrays = count <= MOST_STACKED_ARRAYS
                        ? stacked
                        : (void **)memory_allocate(count * (int64_t)sizeof(void *), run->error);
    for (int64_t at = 0; arrays && at < count; at++)
        arrays[at] = context->buffers[slots[at]];
    run->failed = run->failed || !arrays || !host_call(run->host, (int)number, arrays, run->error);
    if (arrays != stacked)
        memory_release((void *)arrays);
    refuel(context); // Nothing tells how long the call took.
}

typedef struct {
    char *destination;
    const char *source;
    int64_t bytes;
} Copy;

static void copy_pieces(void *state, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Copy *copy = state;
    int64_t offset = begin * COPY_PIECE;
    memcpy(copy->destination + offset, copy->source + offset,
           (size_t)(smaller(end * COPY_PIECE, copy->bytes) - offset));
}

static void copy_bytes(RunContext *context, void *destination, const void *source, int64_t bytes) {
    if (destination == source) // A result and its donor.
        return;
    int threads = (int)smaller(((Run *)context)->threads, bytes / COPY_BYTES_PER_THREAD);
    threads_run(threads, ceiling_divide(bytes, COPY_PIECE), copy_pieces, &(Copy){destination, source, bytes});
}

static void *slot_address(const Run *run, const Slot *slot, char *temporaries) {
    switch (slot->kind) {
    case SLOT_PARAMETER:
        return (void *)run->parameters[slot->place];
    case SLOT_RESULT:
        return run->results[slot->place];
    case SLOT_CONSTANT:
        return (void *)(run->program->constants + slot->place);
    default:
        return temporaries + slot->place;
    }
}

static void enter(Run *run) {
    femode_t callers; // The host may flush subnormals, round another way or trap.
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
    run->program->entry(&run->context);
    fesetmode(&callers);
}

static bool run_plain(Run *run) {
    const Program *program = run->program;
    run->local_stride = round_up(program->local_bytes, MEMORY_ALIGNMENT);
    int64_t table_bytes = round_up(program->slot_count * (int64_t)sizeof(void *), MEMORY_ALIGNMENT);
    int64_t temporaries_at = table_bytes + run->threads * run->local_stride;
    char *block = memory_allocate(temporaries_at + program->temporary_bytes, run->error);
    if (!block)
        return false;
    run->context.buffers = (void **)block;
    run->context.local = block + table_bytes;
    for (int at = 0; at < program->slot_count; at++)
        run->context.buffers[at] = slot_address(run, &program->slots[at], block + temporaries_at);
    enter(run);
    memory_release(block);
    return !run->failed;
}

// The room that an array takes in a guarded run: whole pages, and the guard after them.
static int64_t fenced_bytes(int64_t bytes) {
    return round_up(bytes, getpagesize()) + getpagesize();
}

// Opens the pages at *cursor for an array that ends where they do, and steps past its guard. The array is
// a read-only copy of `input`, or without one is poisoned.
static void *fence(Run *run, char **cursor, int64_t bytes, const void *input) {
    char *pages = *cursor;
    size_t page_bytes = (size_t)round_up(bytes, getpagesize());
    char *array = pages + page_bytes - bytes;
    *cursor += fenced_bytes(bytes);
    if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) {
        run->failed = true;
        fail(run->error, "cannot put guard pages around %d arrays: %m", run->program->slot_count);
        return array;
    }
    memset(pages, POISON, page_bytes);
    if (input) {
        memcpy(array, input, (size_t)bytes);
        mprotect(pages, page_bytes, PROT_READ);
    }
    return array;
}

static void run_fenced(Run *run, char *cursor) {
    const Program *program = run->program;
    int64_t local_bytes = round_up(program->local_bytes, MEMORY_ALIGNMENT);
    void **buffers = fence(run, &cursor, program->slot_count * (int64_t)sizeof(void *), NULL);
    run->context.buffers = buffers;
    run->context.local = fence(run, &cursor, local_bytes, NULL);
    for (int thread = 1; thread < run->threads; thread++)
        fence(run, &cursor, local_bytes, NULL);
    for (int at = 0; at < program->slot_count && !run->failed; at++) {
        const Slot *slot = &program->slots[at];
        bool is_input = slot->kind == SLOT_PARAMETER || slot->kind == SLOT_CONSTANT;
        buffers[at] = fence(run, &cursor, slot->bytes, is_input ? slot_address(run, slot, NULL) : NULL);
    }
    if (run->failed)
        return;
    for (int at = 0; at < program->slot_count; at++) {
        int donor = find_donor(program->slots, program->slot_count, &program->slots[at]);
        if (donor >= 0)
            buffers[donor] = memcpy(buffers[at], buffers[donor], (size_t)program->slots[at].bytes);
    }
    enter(run);
    for (int at = 0; at < program->slot_count; at++)
        if (program->slots[at].kind == SLOT_RESULT)
            copy_bytes(&run->context, run->results[program->slots[at].place], buffers[at],
                       program->slots[at].bytes);
}

static bool run_guarded(Run *run) {
    const Program *program = run->program;
    run->local_stride = fenced_bytes(program->local_bytes);
    int64_t bytes = getpagesize() + fenced_bytes(program->slot_count * (int64_t)sizeof(void *)) +
                    run->threads * run->local_stride;
    for (int at = 0; at < program->slot_count; at++)
        if (__builtin_add_overflow(bytes, fenced_bytes(program->slots[at].bytes), &bytes))
            bytes = INT64_MAX;
    if (!memory_has_room(bytes, run->error))
        return false;
    char *pages = mmap(NULL, (size_t)bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return fail(run->error, "out of memory: cannot map the arrays of a guarded run");
    run_fenced(run, pages + getpagesize());
    munmap(pages, (size_t)bytes);
    return !run->failed;
}

bool program_run(const Program *program, RunOptions options, const void *const *parameters,
                 void *const *results, Error *error) {
    Run run = {.context = {.functions = program->functions,
                           .launch = launch_kernel,
                           .argsort = run_argsort,
                           .copy = copy_bytes,
                           .run_kernels = run_kernels,
                           .call = run_call,
                           .fuel = FULL_FUEL,
                           .refuel = refuel},
               .program = program,
               .parameters = parameters,
               .results = results,
               .threads = options.threads ? options.threads : threads_available(),
               .guarded = options.guarded,
               .host = options.host,
               .error = error};
    return options.guarded ? run_guarded(&run) : run_plain(&run);
}
