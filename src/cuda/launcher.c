// A batch is written out as words: each step, then its addresses. The words say all that the batch does, so
// they are also the key of its graph, and no graph can be replayed on addresses that have since changed.
//
// A batch is launched step by step when it is first seen, and captured the second time. Nothing here knows
// of programs or loops: a whole program repeats from run to run, and a loop's body with its condition from
// turn to turn, or every other turn if it swaps buffers.
//
// Some never repeat: a training step that is given a new batch of data, or whose loss is kept, has a new
// address or two each time. These share a loose graph, whose key leaves the launches' addresses out, and in
// which the launches that differ from last time are changed.
#include "cuda/launcher.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH_WORDS = 8192, REMEMBERED_BATCHES = 256, FEWEST_GRAPH_STEPS = 2 };
// Two sets of addresses that take turns are common, and each soon has an exact graph.
enum { SIGHTINGS_FOR_EXACT_GRAPH = 2, SIGHTINGS_FOR_LOOSE_GRAPH = 3 };

typedef union {
    const GpuStep *step;
    DeviceAddress address;
} Word;

typedef struct {
    uint64_t hash, last_use;
    int word_count, sightings;
    bool is_loose;
    Word *words; // With the graph: NULL until the batch repeats.
    CudaGraphExecutable *graph;
    CudaGraph *source;     // Of a loose graph, to keep its nodes alive.
    CudaGraphNode **nodes; // By step.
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
    if (batch->source)
        driver->graph_destroy(batch->source);
    free(batch->words);
    free((void *)batch->nodes);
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

// It holds until the next is described.
static CudaLaunch describe_launch(CudaLauncher *launcher, Word *words) {
    const GpuStep *step = words->step;
    for (int at = 0; at < step->slot_count; at++)
        launcher->parameters[at] = &words[1 + at].address;
    for (int at = 0; at < step->number_count; at++)
        launcher->parameters[step->slot_count + at] = (void *)&step->numbers[at];
    return (CudaLaunch){launcher->executable->functions[step->function],
                        {(unsigned)step->blocks, 1, 1},
                        {GPU_BLOCK_THREADS, 1, 1},
                        (unsigned)launcher->executable->descriptions[step->function].dynamic_shared_bytes,
                        .parameters = launcher->parameters};
}

static bool launch(CudaLauncher *launcher, Word *words, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    if (words->step->blocks > INT32_MAX)
        return fail(error, "a kernel needs %lld blocks, which is more than a GPU has",
                    (long long)words->step->blocks);
    CudaLaunch made = describe_launch(launcher, words);
    int result = driver->launch(made.function, made.grid[0], 1, 1, made.block[0], 1, 1, made.shared_bytes,
                                launcher->queue->stream, made.parameters, NULL);
    return cuda_check(driver, result, "run a kernel", error);
}

#define FOR_EACH_STEP(word, launcher)                                                                        \
    for (Word *word = (launcher)->words; word < (launcher)->words + (launcher)->word_count;                  \
         word += 1 + word->step->slot_count)

static bool find_last_node(const CudaQueue *queue, CudaGraphNode **node, Error *error) {
    const Driver *driver = queue->device->driver;
    CudaGraphNode *const *last = NULL;
    size_t count = 0;
    int result = driver->capture_state(queue->stream, &(int){0}, NULL, NULL, &last, &count);
    *node = count == 1 ? *last : NULL;
    return cuda_check(driver, result, "capture a graph", error) &&
           (*node || fail(error, "internal error: a captured launch is not one node"));
}

// While capturing, `node` may be given to learn that of a launch.
static bool send_step(CudaLauncher *launcher, Word *words, CudaGraphNode **node, Error *error) {
    const GpuStep *step = words->step;
    if (step->kind == GPU_STEP_LAUNCH)
        return launch(launcher, words, error) && (!node || find_last_node(launcher->queue, node, error));
    if (step->kind == GPU_STEP_BLAS)
        return blas_multiply(launcher->queue, launcher->executable->products[step->function],
                             words[1].address, words[2].address, words[3].address, error);
    return cuda_copy(launcher->queue, words[1].address, words[2].address, copied_bytes(launcher, step),
                     error);
}

static bool send_steps(CudaLauncher *launcher, CudaGraphNode **nodes, Error *error) {
    FOR_EACH_STEP (word, launcher)
        if (!send_step(launcher, word, nodes ? nodes++ : NULL, error))
            return false;
    return true;
}

static bool record_graph(CudaLauncher *launcher, Batch *batch, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    CudaQueue *queue = launcher->queue;
    CudaStream *stream = queue->capture_stream;
    if (!cuda_check(driver, driver->capture_begin(stream, CUDA_CAPTURE_THREAD_LOCAL), "begin a graph", error))
        return false;
    queue->stream = stream;
    bool sent = send_steps(launcher, batch->nodes, error);
    queue->stream = queue->device->stream;
    CudaGraphExecutable *instance = NULL;
    if (!cuda_check(driver, driver->capture_end(stream, &batch->source), "capture a graph", error) || !sent ||
        !cuda_check(driver, driver->graph_instantiate(&instance, batch->source, 0), "prepare a graph", error))
        return false;
    batch->graph = instance;
    if (!batch->is_loose) {
        driver->graph_destroy(batch->source);
        batch->source = NULL;
    }
    return true;
}

static bool capture(CudaLauncher *launcher, Batch *batch, Error *error) {
    size_t bytes = (size_t)launcher->word_count * sizeof(Word);
    batch->words = malloc(bytes);
    if (batch->is_loose)
        batch->nodes = (CudaGraphNode **)calloc((size_t)launcher->step_count, sizeof *batch->nodes);
    if (!batch->words || (batch->is_loose && !batch->nodes))
        return fail(error, "out of memory");
    memcpy(batch->words, launcher->words, bytes);
    return record_graph(launcher, batch, error);
}

// The driver leaves launches of the graph that are already queued as they were.
static bool readdress(CudaLauncher *launcher, Batch *batch, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    CudaGraphNode **node = batch->nodes;
    FOR_EACH_STEP (word, launcher) {
        Word *old = batch->words + (word - launcher->words);
        size_t bytes = (size_t)(1 + word->step->slot_count) * sizeof *word;
        if (memcmp(old, word, bytes) != 0) {
            CudaLaunch changed = describe_launch(launcher, word);
            if (!cuda_check(driver, driver->graph_change_launch(batch->graph, *node, &changed),
                            "change a graph", error))
                return false;
            memcpy(old, word, bytes);
        }
        node++;
    }
    return true;
}

// How much of a step's words is in the key.
static size_t key_bytes(const Word *word, bool is_loose) {
    return (size_t)(is_loose && word->step->kind == GPU_STEP_LAUNCH ? 1 : 1 + word->step->slot_count) *
           sizeof *word;
}

static bool has_key_of(CudaLauncher *launcher, const Batch *batch) {
    FOR_EACH_STEP (word, launcher)
        if (memcmp(word, batch->words + (word - launcher->words), key_bytes(word, batch->is_loose)) != 0)
            return false;
    return true;
}

// The record of the present batch. If it has none, it gets a free one or the one longest unused.
static Batch *recall(CudaLauncher *launcher, bool is_loose) {
    uint64_t hash = 0;
    FOR_EACH_STEP (word, launcher)
        hash = hash_bytes(hash, word, key_bytes(word, is_loose));
    Batch *oldest = launcher->batches;
    for (Batch *batch = launcher->batches; batch < launcher->batches + launcher->batch_count; batch++) {
        if (batch->hash == hash && batch->is_loose == is_loose && batch->word_count == launcher->word_count &&
            (!batch->words || has_key_of(launcher, batch))) {
            batch->last_use = ++launcher->clock;
            batch->sightings += !batch->graph;
            return batch;
        }
        oldest = batch->last_use < oldest->last_use ? batch : oldest;
    }
    if (launcher->batch_count < REMEMBERED_BATCHES)
        oldest = &launcher->batches[launcher->batch_count++];
    forget(launcher->executable->device->driver, oldest);
    *oldest = (Batch){hash, ++launcher->clock, launcher->word_count, .sightings = 1, .is_loose = is_loose};
    return oldest;
}

// The record whose graph should serve the present batch, or NULL.
static Batch *choose_graph(CudaLauncher *launcher) {
    if (launcher->step_count < FEWEST_GRAPH_STEPS)
        return NULL;
    Batch *batch = recall(launcher, false);
    if (batch->sightings >= SIGHTINGS_FOR_EXACT_GRAPH)
        return batch;
    batch = recall(launcher, true);
    return batch->sightings >= SIGHTINGS_FOR_LOOSE_GRAPH ? batch : NULL;
}

static bool replay(CudaLauncher *launcher, Batch *batch, Error *error) {
    const Driver *driver = launcher->executable->device->driver;
    if (batch->graph ? !batch->is_loose || readdress(launcher, batch, error)
                     : capture(launcher, batch, error))
        return cuda_check(driver, driver->graph_launch(batch->graph, launcher->queue->stream),
                          "run a graph of kernels", error);
    forget(driver, batch);
    return false;
}

int launcher_steps(const CudaLauncher *launcher) {
    return launcher->step_count;
}

bool launcher_flush(CudaLauncher *launcher, Error *error) {
    Batch *batch = choose_graph(launcher);
    bool sent = batch ? replay(launcher, batch, error) : send_steps(launcher, NULL, error);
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
