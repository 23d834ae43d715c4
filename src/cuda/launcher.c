// A batch is written out as words: each step, then its addresses. The words say all that the batch does, so
// they are also the key of its graph, and no graph can be replayed on addresses that have since changed.
//
// A batch is launched step by step when it is first seen, and captured the second time. Nothing here knows
// of programs or loops: a whole program repeats from run to run, and a loop's body with its condition from
// turn to turn, or every other turn if it swaps buffers.
#include "cuda/launcher.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH_WORDS = 8192, REMEMBERED_BATCHES = 256, FEWEST_GRAPH_STEPS = 2 };

typedef union {
    const GpuStep *step;
    DeviceAddress address;
} Word;

typedef struct {
    uint64_t hash, last_use;
    int word_count;
    Word *words; // With the graph: NULL until the batch repeats.
    CudaGraphExecutable *graph;
} Batch;

struct CudaLauncher {
    CudaExecutable *executable;
    CudaQueue *queue;
    CudaLauncher *next;
    void **parameters;
    uint64_t clock;
    int batch_count, step_count, word_count;
    Batch batches[REMEMBERED_BATCHES];
    Word words[]; // BATCH_WORDS, and room for the step that goes past them.
};

static CudaLauncher *new_launcher(CudaExecutable *executable, Error *error) {
    size_t widest = (size_t)executable->widest_step;
    CudaLauncher *launcher = calloc(1, sizeof *launcher + (BATCH_WORDS + widest) * sizeof(Word));
    void **parameters = (void **)calloc(widest + 1, sizeof(void *));
    if (launcher && parameters) {
        launcher->executable = executable;
        launcher->parameters = parameters;
        return launcher;
    }
    free(launcher);
    free((void *)parameters);
    fail(error, "out of memory");
    return NULL;
}

CudaLauncher *launcher_take(CudaQueue *queue, CudaExecutable *executable, Error *error) {
    pthread_mutex_lock(&executable->device->lock);
    CudaLauncher *launcher = executable->idle_launchers;
    if (launcher)
        executable->idle_launchers = launcher->next;
    pthread_mutex_unlock(&executable->device->lock);
    launcher = launcher ? launcher : new_launcher(executable, error);
    if (launcher)
        launcher->queue = queue;
    return launcher;
}

void launcher_give_back(CudaLauncher *launcher) {
    CudaExecutable *executable = launcher->executable;
    launcher->step_count = launcher->word_count = 0;
    pthread_mutex_lock(&executable->device->lock);
    launcher->next = executable->idle_launchers;
    executable->idle_launchers = launcher;
    pthread_mutex_unlock(&executable->device->lock);
}

// The driver lets a graph that is running finish.
static void forget(const Driver *driver, Batch *batch) {
    if (batch->graph)
        driver->executable_destroy(batch->graph);
    free(batch->words);
    *batch = (Batch){0};
}

void launchers_destroy(CudaExecutable *executable) {
    while (executable->idle_launchers) {
        CudaLauncher *launcher = executable->idle_launchers;
        executable->idle_launchers = launcher->next;
        for (int at = 0; at < launcher->batch_count; at++)
            forget(executable->device->driver, &launcher->batches[at]);
        free((void *)launcher->parameters);
        free(launcher);
    }
}

static int64_t copied_bytes(const CudaLauncher *launcher, const GpuStep *step) {
    return launcher->executable->slots[step->slots[0]].bytes;
}

static bool launch(CudaLauncher *launcher, const GpuStep *step, Word *addresses, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    if (step->blocks > INT32_MAX)
        return fail(error, "a kernel needs %lld blocks, which is more than a GPU has",
                    (long long)step->blocks);
    for (int at = 0; at < step->slot_count; at++)
        launcher->parameters[at] = &addresses[at].address;
    for (int at = 0; at < step->number_count; at++)
        launcher->parameters[step->slot_count + at] = (void *)&step->numbers[at];
    int result = driver->launch(
        launcher->executable->functions[step->function], (unsigned)step->blocks, 1, 1, GPU_BLOCK_THREADS, 1,
        1, (unsigned)launcher->executable->descriptions[step->function].dynamic_shared_bytes,
        launcher->queue->stream, launcher->parameters, NULL);
    return cuda_check(driver, result, "run a kernel", error);
}

static bool send_steps(CudaLauncher *launcher, Error *error) {
    for (Word *word = launcher->words; word < launcher->words + launcher->word_count;) {
        const GpuStep *step = word++->step;
        if (step->kind == GPU_STEP_LAUNCH ? !launch(launcher, step, word, error)
                                          : !cuda_copy(launcher->queue, word[0].address, word[1].address,
                                                       copied_bytes(launcher, step), error))
            return false;
        word += step->slot_count;
    }
    return true;
}

static bool capture(CudaLauncher *launcher, Batch *batch, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    CudaQueue *queue = launcher->queue;
    CudaStream *stream = queue->capture_stream;
    if (!cuda_check(driver, driver->capture_begin(stream, CUDA_CAPTURE_THREAD_LOCAL), "begin a graph", error))
        return false;
    queue->stream = stream;
    bool sent = send_steps(launcher, error);
    queue->stream = queue->device->stream;
    CudaGraph *graph = NULL;
    CudaGraphExecutable *instance = NULL;
    bool captured =
        cuda_check(driver, driver->capture_end(stream, &graph), "capture a graph", error) && sent &&
        cuda_check(driver, driver->graph_instantiate(&instance, graph, 0), "prepare a graph", error);
    if (graph)
        driver->graph_destroy(graph);
    if (!captured)
        return false;
    size_t bytes = (size_t)launcher->word_count * sizeof(Word);
    batch->graph = instance;
    batch->words = malloc(bytes);
    if (!batch->words) {
        forget(driver, batch);
        return fail(error, "out of memory");
    }
    memcpy(batch->words, launcher->words, bytes);
    return true;
}

// The record of the present batch. If it has none, it gets a free one or the one longest unused, and the
// answer is NULL.
static Batch *recall(CudaLauncher *launcher) {
    size_t bytes = (size_t)launcher->word_count * sizeof(Word);
    uint64_t hash = hash_bytes(0, launcher->words, bytes);
    Batch *oldest = launcher->batches;
    for (Batch *batch = launcher->batches; batch < launcher->batches + launcher->batch_count; batch++) {
        if (batch->hash == hash && batch->word_count == launcher->word_count &&
            (!batch->words || memcmp(batch->words, launcher->words, bytes) == 0)) {
            batch->last_use = ++launcher->clock;
            return batch;
        }
        oldest = batch->last_use < oldest->last_use ? batch : oldest;
    }
    if (launcher->batch_count < REMEMBERED_BATCHES)
        oldest = &launcher->batches[launcher->batch_count++];
    forget(launcher->executable->device->driver, oldest);
    *oldest = (Batch){.hash = hash, .last_use = ++launcher->clock, .word_count = launcher->word_count};
    return NULL;
}

int launcher_steps(const CudaLauncher *launcher) {
    return launcher->step_count;
}

bool launcher_flush(CudaLauncher *launcher, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    Batch *batch = launcher->step_count >= FEWEST_GRAPH_STEPS ? recall(launcher) : NULL;
    bool sent = batch ? (batch->graph || capture(launcher, batch, error)) &&
                            cuda_check(driver, driver->graph_launch(batch->graph, launcher->queue->stream),
                                       "run a graph of kernels", error)
                      : send_steps(launcher, error);
    launcher->step_count = launcher->word_count = 0;
    return sent;
}

bool launcher_add(CudaLauncher *launcher, const GpuStep *step, const DeviceAddress *addresses, Error *error) {
    if ((step->kind == GPU_STEP_LAUNCH ? step->blocks : copied_bytes(launcher, step)) == 0)
        return true;
    launcher->words[launcher->word_count++].step = step;
    for (int at = 0; at < step->slot_count; at++)
        launcher->words[launcher->word_count++].address = addresses[step->slots[at]];
    launcher->step_count++;
    return launcher->word_count < BATCH_WORDS || launcher_flush(launcher, error);
}
