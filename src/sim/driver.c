// The simulated driver: contexts, modules, streams and graphs over the device of device.h.
//
// A stream's work waits until something synchronises with it, which is as late as the manual allows. One lock
// guards everything, and is held while work runs.
#include "base/integer.h"
#include "sim/device.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_WRONG_THREAD = 908,
    CAPTURE_GLOBAL = 0,
    CAPTURE_RELAXED = 2,
    MULTIPROCESSORS = 132,
    TEXT_BYTES = sizeof(Error) + 32, // A message, and its line.
};

struct CudaFunction {
    CudaModule *module;
    const PtxKernel *kernel;
    int most_dynamic_shared_bytes;
};

struct CudaModule {
    Arena arena;
    int references; // The caller's, and one for each command that launches from it.
    int count;
    CudaFunction *functions; // By name.
};

typedef enum { COMMAND_LAUNCH, COMMAND_GRAPH, COMMAND_UPLOAD, COMMAND_COPY, COMMAND_FILL } CommandKind;

typedef struct Command Command;
struct Command {
    Command *next;
    CommandKind kind;
    int64_t number; // Its place in its list. A captured command is also its node.
    CudaModule *module;
    CudaGraph *graph;
    Launch launch;
    DeviceAddress to, from;
    size_t bytes;
    unsigned char value;
    _Alignas(16) char payload[]; // A launch's parameters, or an upload's staged bytes.
};

typedef struct {
    Command *first, *last;
} Commands;

// Never changes while it is shared, so an executable graph is one more reference to it. Holds no graphs.
struct CudaGraph {
    Commands commands;
    int references;
};

struct CudaGraphExecutable {
    CudaGraph *graph;
};

struct CudaStream {
    CudaStream *next;
    bool is_blocking;
    Commands pending;
    CudaGraph *capture;
    int capture_mode;
    bool is_capture_invalid;
    pthread_t capturer;
    int fault; // Not yet reported.
    Error error;
    bool is_counting;
    SimulatorCounts *counts;
    int64_t count;
};

struct CudaContext {
    pthread_mutex_t lock;
    bool is_initialized;
    DeviceMemory memory;
    CudaStream streams; // The default stream, which leads the list.
};

static CudaContext device = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    int64_t contexts; // The depth of its stack, on which there can only be the one.
    int result;       // The last failure, and its text.
    char text[TEXT_BYTES];
} caller;

static int refuse(int result, const char *text) {
    caller.result = result;
    snprintf(caller.text, sizeof caller.text, "%s", text);
    return result;
}

static int out_of_memory(void) {
    return refuse(CUDA_OUT_OF_MEMORY, "out of memory");
}

static void unlock(CudaContext **context) {
    pthread_mutex_unlock(&(*context)->lock);
}

static CudaContext *lock(void) {
    pthread_mutex_lock(&device.lock);
    return &device;
}

// Each holds the lock until the function returns. The last also turns a handle into a live stream.
#define LOCK() __attribute__((cleanup(unlock), unused)) CudaContext *locked = lock()
#define ENTER()                                                                                              \
    LOCK();                                                                                                  \
    if (!caller.contexts)                                                                                    \
    return refuse(INVALID_CONTEXT, "no context is current on this thread")
#define ENTER_STREAM(stream)                                                                                 \
    ENTER();                                                                                                 \
    if (!((stream) = find_stream(stream)))                                                                   \
    return refuse(INVALID_HANDLE, "the stream does not exist")

static CudaStream *find_stream(const CudaStream *handle) {
    CudaStream *stream = &device.streams;
    while (handle && stream && stream != handle)
        stream = stream->next;
    return stream;
}

static void drop_module(CudaModule *module) {
    if (module && !--module->references) {
        arena_release(&module->arena);
        free(module);
    }
}

static void drop_graph(CudaGraph *graph);

static void drop_commands(Commands *commands) {
    for (Command *command = commands->first, *next; command; command = next) {
        next = command->next;
        drop_module(command->module);
        drop_graph(command->graph);
        free(command);
    }
    *commands = (Commands){0};
}

static void drop_graph(CudaGraph *graph) {
    if (graph && !--graph->references) {
        drop_commands(&graph->commands);
        free(graph);
    }
}

static char *locate(DeviceAddress address, size_t bytes, Error *error) {
    const Allocation *home = device_find(&device.memory, address, bytes);
    if (!home)
        fail(error, "out-of-bounds copy or fill of %zu bytes at 0x%lx", bytes, address);
    return home ? home->data + (address - home->address) : NULL;
}

static int run_launch(CudaStream *stream, const Launch *launch) {
    SimulatorCounts counts;
    int result = launch_run(launch, &device.memory, &counts, &stream->error);
    if (result || !stream->is_counting)
        return result;
    if (!(stream->count & (stream->count - 1))) {
        SimulatorCounts *grown =
            realloc(stream->counts, sizeof counts * (size_t)larger(2 * stream->count, 1));
        if (!grown) {
            fail(&stream->error, "out of memory");
            return CUDA_OUT_OF_MEMORY;
        }
        stream->counts = grown;
    }
    stream->counts[stream->count++] = counts;
    return 0;
}

static int run_transfer(const Command *command, Error *error) {
    char *to = locate(command->to, command->bytes, error);
    const char *from =
        command->kind == COMMAND_COPY ? locate(command->from, command->bytes, error) : command->payload;
    if (!to || !from)
        return CUDA_ILLEGAL_ADDRESS;
    if (command->kind == COMMAND_FILL)
        memset(to, command->value, command->bytes);
    else
        memmove(to, from, command->bytes);
    return 0;
}

static void run_commands(CudaStream *stream, const Commands *commands) {
    for (const Command *command = commands->first; command && !stream->fault; command = command->next)
        if (command->kind == COMMAND_GRAPH)
            run_commands(stream, &command->graph->commands);
        else if (command->kind == COMMAND_LAUNCH)
            stream->fault = run_launch(stream, &command->launch);
        else
            stream->fault = run_transfer(command, &stream->error);
}

static void drain(CudaStream *stream) {
    femode_t callers; // A GPU knows nothing of the host's floating-point modes.
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
    run_commands(stream, &stream->pending);
    fesetmode(&callers);
    drop_commands(&stream->pending);
}

// The default stream and the blocking streams wait for each other.
static void drain_peers(const CudaStream *stream) {
    if (stream->is_blocking)
        drain(&device.streams);
    for (CudaStream *other = stream == &device.streams ? stream->next : NULL; other; other = other->next)
        if (other->is_blocking)
            drain(other);
}

static int spoil_capture(CudaStream *stream) {
    stream->is_capture_invalid = true;
    return refuse(CUDA_STREAM_CAPTURE_UNSUPPORTED, "the call is not permitted while a stream is capturing");
}

// For calls that no graph could replay.
static int check_no_capture(void) {
    for (CudaStream *stream = &device.streams; stream; stream = stream->next)
        if (stream->capture && stream->capture_mode != CAPTURE_RELAXED &&
            (stream->capture_mode == CAPTURE_GLOBAL || pthread_equal(stream->capturer, pthread_self())))
            return spoil_capture(stream);
    return 0;
}

static int synchronise(CudaStream *stream) {
    if (stream->capture)
        return spoil_capture(stream);
    drain_peers(stream);
    drain(stream);
    int fault = stream->fault;
    stream->fault = 0;
    stream->error.failed = false;
    return fault ? refuse(fault, stream->error.message) : 0;
}

// Returns the queued copy, with room for its payload, or NULL.
static Command *enqueue(CudaStream *stream, Command command, size_t payload_bytes) {
    Command *copy = malloc(sizeof command + payload_bytes);
    if (!copy)
        return NULL;
    *copy = command;
    if (!stream->capture)
        drain_peers(stream);
    Commands *commands = stream->capture ? &stream->capture->commands : &stream->pending;
    copy->number = commands->last ? commands->last->number + 1 : 0;
    *(commands->last ? &commands->last->next : &commands->first) = copy;
    commands->last = copy;
    return copy;
}

static int initialize(unsigned flags) {
    LOCK();
    device.is_initialized |= !flags;
    return flags ? refuse(CUDA_INVALID_VALUE, "the flags must be 0") : 0;
}

static int error_text(int result, const char **text) {
    *text = !result ? "no error" : result == caller.result ? caller.text : "an error of the simulated driver";
    return 0;
}

static int check_device(int ordinal) {
    LOCK();
    if (!device.is_initialized)
        return refuse(NOT_INITIALIZED, "the driver is not initialized");
    return ordinal ? refuse(INVALID_DEVICE, "the simulator has only device 0") : 0;
}

static int device_get(int *handle, int ordinal) {
    *handle = 0;
    return check_device(ordinal);
}

static int device_attribute(int *value, int attribute, int handle) {
    if (attribute != CUDA_ATTRIBUTE_MULTIPROCESSORS && attribute != CUDA_ATTRIBUTE_MAJOR &&
        attribute != CUDA_ATTRIBUTE_MINOR)
        return refuse(CUDA_INVALID_VALUE, "the simulator does not know the attribute");
    *value = attribute == CUDA_ATTRIBUTE_MAJOR ? 9 : attribute == CUDA_ATTRIBUTE_MINOR ? 0 : MULTIPROCESSORS;
    return check_device(handle);
}

static int context_retain(CudaContext **context, int handle) {
    *context = &device;
    return check_device(handle);
}

static int context_push(CudaContext *context) {
    if (context != &device)
        return refuse(INVALID_CONTEXT, "the context does not exist");
    caller.contexts++;
    return 0;
}

static int context_pop(CudaContext **context) {
    ENTER();
    caller.contexts--;
    if (context)
        *context = &device;
    return 0;
}

static int compare_functions(const void *left, const void *right) {
    return strcmp(((const CudaFunction *)left)->kernel->name, ((const CudaFunction *)right)->kernel->name);
}

static void write_log(const char *text, unsigned option_count, const int *options, void **values) {
    char *log = NULL;
    size_t bytes = 0;
    for (unsigned at = 0; at < option_count; at++)
        if (options[at] == CUDA_JIT_ERROR_LOG)
            log = values[at];
        else if (options[at] == CUDA_JIT_ERROR_LOG_BYTES)
            bytes = (unsigned)(uintptr_t)values[at];
    if (log)
        snprintf(log, bytes, "%s", text);
}

static int module_load(CudaModule **loaded, const void *ptx, unsigned option_count, int *options,
                       void **values) {
    ENTER();
    CudaModule *module = calloc(1, sizeof *module);
    if (!module)
        return out_of_memory();
    module->references = 1;
    Error error = {0};
    PtxKernels kernels = {0};
    if (!arena_open(&module->arena, &error) || !ptx_read(&module->arena, ptx, &kernels, &error)) {
        drop_module(module);
        if (!error.position.line)
            return out_of_memory();
        char text[TEXT_BYTES];
        snprintf(text, sizeof text, "PTX line %d: %s", error.position.line, error.message);
        write_log(text, option_count, options, values);
        return refuse(CUDA_INVALID_PTX, text);
    }
    module->functions = NEW_ARRAY(&module->arena, CudaFunction, kernels.count);
    FOR_EACH (kernel, kernels)
        module->functions[module->count++] = (CudaFunction){module, *kernel, 0};
    qsort(module->functions, (size_t)module->count, sizeof(CudaFunction), compare_functions);
    *loaded = module;
    return 0;
}

static int module_unload(CudaModule *module) {
    ENTER();
    drop_module(module);
    return module ? 0 : refuse(INVALID_HANDLE, "the module does not exist");
}

static int module_function(CudaFunction **function, CudaModule *module, const char *name) {
    ENTER();
    CudaFunction key = {.kernel = &(PtxKernel){.name = name}};
    *function = bsearch(&key, module->functions, (size_t)module->count, sizeof key, compare_functions);
    return *function ? 0 : refuse(CUDA_NOT_FOUND, "the module has no kernel of that name");
}

static int function_attribute(CudaFunction *function, int attribute, int value) {
    enum { MOST_SHARED_BYTES = 227 << 10 };
    ENTER();
    if (attribute != CUDA_FUNCTION_MOST_DYNAMIC_SHARED_BYTES)
        return refuse(CUDA_INVALID_VALUE, "the simulator does not know that attribute");
    if (value < 0 || function->kernel->shared.bytes + value > MOST_SHARED_BYTES)
        return refuse(CUDA_INVALID_VALUE, "a block can have at most 227 KB of shared memory");
    function->most_dynamic_shared_bytes = value;
    return 0;
}

static int allocate(DeviceAddress *address, size_t bytes) {
    ENTER();
    if (!bytes)
        return refuse(CUDA_INVALID_VALUE, "an allocation cannot be empty");
    int result = check_no_capture();
    return result ? result : device_allocate(&device.memory, bytes, address) ? 0 : out_of_memory();
}

// The real driver also waits for the device here.
static int release(DeviceAddress address) {
    ENTER();
    int result = check_no_capture();
    if (result || !address)
        return result;
    for (CudaStream *stream = &device.streams; stream; stream = stream->next)
        drain(stream);
    return device_release(&device.memory, address)
               ? 0
               : refuse(CUDA_INVALID_VALUE, "the address is not that of an allocation");
}

static int transfer(CudaStream *stream, Command command, const void *staged) {
    ENTER_STREAM(stream);
    Error error = {0};
    if (staged && stream->capture)
        return spoil_capture(stream);
    if (!command.bytes)
        return 0;
    if (!locate(command.to, command.bytes, &error) ||
        (command.kind == COMMAND_COPY && !locate(command.from, command.bytes, &error)))
        return refuse(CUDA_INVALID_VALUE, error.message);
    Command *queued = enqueue(stream, command, staged ? command.bytes : 0);
    if (queued && staged)
        memcpy(queued->payload, staged, command.bytes);
    return queued ? 0 : out_of_memory();
}

static int copy_to_device(DeviceAddress to, const void *from, size_t bytes, CudaStream *stream) {
    if (bytes && !from)
        return refuse(CUDA_INVALID_VALUE, "the host address is null");
    return transfer(stream, (Command){.kind = COMMAND_UPLOAD, .to = to, .bytes = bytes}, from);
}

static int copy_on_device(DeviceAddress to, DeviceAddress from, size_t bytes, CudaStream *stream) {
    return transfer(stream, (Command){.kind = COMMAND_COPY, .to = to, .from = from, .bytes = bytes}, NULL);
}

static int fill(DeviceAddress to, unsigned char value, size_t bytes, CudaStream *stream) {
    return transfer(stream, (Command){.kind = COMMAND_FILL, .to = to, .value = value, .bytes = bytes}, NULL);
}

static int copy_to_host(void *to, DeviceAddress from, size_t bytes, CudaStream *stream) {
    ENTER_STREAM(stream);
    if (!bytes)
        return 0;
    Error error = {0};
    const char *data = locate(from, bytes, &error);
    if (!data || !to)
        return refuse(CUDA_INVALID_VALUE, data ? "the host address is null" : error.message);
    int result = synchronise(stream);
    if (!result)
        memcpy(to, data, bytes);
    return result;
}

static int stream_create(CudaStream **created, unsigned flags) {
    ENTER();
    CudaStream *stream = malloc(sizeof *stream);
    if (!stream)
        return out_of_memory();
    *stream = (CudaStream){.next = device.streams.next, .is_blocking = !(flags & CUDA_STREAM_NON_BLOCKING)};
    *created = device.streams.next = stream;
    return 0;
}

static int stream_destroy(CudaStream *stream) {
    ENTER();
    CudaStream **link = &device.streams.next;
    while (*link && *link != stream)
        link = &(*link)->next;
    if (!*link)
        return refuse(INVALID_HANDLE, "the stream does not exist");
    *link = stream->next;
    drain(stream);
    drop_graph(stream->capture);
    free(stream->counts);
    free(stream);
    return 0;
}

static int stream_wait(CudaStream *stream) {
    ENTER_STREAM(stream);
    int result = check_no_capture();
    return result ? result : synchronise(stream);
}

static void take_parameters(Command *command, void **parameters) {
    command->launch.parameters = command->payload;
    FOR_EACH (extent, command->launch.kernel->parameters.variables)
        memcpy(command->payload + extent->begin, *parameters++, (size_t)(extent->end - extent->begin));
}

static int launch(CudaFunction *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                  unsigned block_y, unsigned block_z, unsigned shared_bytes, CudaStream *stream,
                  void **parameters, void **extra) {
    ENTER_STREAM(stream);
    if (!function)
        return refuse(INVALID_HANDLE, "the function does not exist");
    const Layout *layout = &function->kernel->parameters;
    if (extra || (layout->bytes && !parameters))
        return refuse(CUDA_INVALID_VALUE, "the simulator needs the parameters as a list of pointers");
    Command command = {
        .kind = COMMAND_LAUNCH,
        .module = function->module,
        .launch = {
            function->kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, NULL, shared_bytes}};
    Error error = {0};
    int result = launch_check(&command.launch, function->most_dynamic_shared_bytes, &error);
    if (result)
        return refuse(result, error.message);
    Command *queued = enqueue(stream, command, (size_t)layout->bytes);
    if (!queued)
        return out_of_memory();
    function->module->references++;
    take_parameters(queued, parameters);
    return 0;
}

static int capture_begin(CudaStream *stream, int mode) {
    ENTER_STREAM(stream);
    if (stream == &device.streams)
        return refuse(CUDA_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    if (stream->capture)
        return refuse(ILLEGAL_STATE, "the stream is already capturing");
    if (!(stream->capture = calloc(1, sizeof(CudaGraph))))
        return out_of_memory();
    stream->capture->references = 1;
    stream->capture_mode = mode;
    stream->is_capture_invalid = false;
    stream->capturer = pthread_self();
    return 0;
}

static int capture_end(CudaStream *stream, CudaGraph **graph) {
    ENTER_STREAM(stream);
    *graph = NULL;
    if (!stream->capture)
        return refuse(ILLEGAL_STATE, "the stream is not capturing");
    if (stream->capture_mode != CAPTURE_RELAXED && !pthread_equal(stream->capturer, pthread_self()))
        return refuse(CAPTURE_WRONG_THREAD, "another thread began the capture");
    if (stream->is_capture_invalid)
        drop_graph(stream->capture);
    else
        *graph = stream->capture;
    stream->capture = NULL;
    return *graph ? 0 : refuse(CAPTURE_INVALIDATED, "a call during the capture was refused");
}

static int capture_state(CudaStream *stream, int *status, uint64_t *id, CudaGraph **graph,
                         CudaGraphNode *const **last_nodes, size_t *count) {
    ENTER_STREAM(stream);
    if (!stream->capture || stream->is_capture_invalid || id || graph)
        return refuse(CUDA_INVALID_VALUE, "the simulator tells only the last node of a capture");
    *status = 1;
    *last_nodes = (CudaGraphNode *const *)&stream->capture->commands.last;
    *count = stream->capture->commands.last != NULL;
    return 0;
}

static int graph_instantiate(CudaGraphExecutable **executable, CudaGraph *graph, unsigned long long flags) {
    ENTER();
    if (!graph || flags)
        return refuse(CUDA_INVALID_VALUE, "the simulator needs a graph and no flags");
    if (!(*executable = malloc(sizeof **executable)))
        return out_of_memory();
    (*executable)->graph = graph;
    graph->references++;
    return 0;
}

// Gives the executable a graph that nothing else refers to.
static bool unshare_graph(CudaGraphExecutable *executable) {
    CudaStream copying = {.capture = calloc(1, sizeof(CudaGraph))};
    if (!copying.capture)
        return false;
    copying.capture->references = 1;
    for (const Command *command = executable->graph->commands.first; command; command = command->next) {
        size_t bytes = command->kind == COMMAND_LAUNCH ? (size_t)command->launch.kernel->parameters.bytes : 0;
        Command *copy = enqueue(&copying, *command, bytes);
        if (!copy) {
            drop_graph(copying.capture);
            return false;
        }
        copy->next = NULL;
        copy->launch.parameters = memcpy(copy->payload, command->payload, bytes);
        if (copy->module)
            copy->module->references++;
    }
    drop_graph(executable->graph);
    executable->graph = copying.capture;
    return true;
}

static int graph_change_launch(CudaGraphExecutable *executable, CudaGraphNode *node,
                               const CudaLaunch *changed) {
    ENTER();
    if (executable->graph->references > 1 && !unshare_graph(executable))
        return out_of_memory();
    Command *command = executable->graph->commands.first;
    while (command && command->number != ((const Command *)node)->number)
        command = command->next;
    if (!command || command->launch.kernel != changed->function->kernel || changed->extra ||
        memcmp(command->launch.grid, changed->grid, sizeof changed->grid) != 0 ||
        memcmp(command->launch.block, changed->block, sizeof changed->block) != 0 ||
        command->launch.dynamic_shared_bytes != changed->shared_bytes)
        return refuse(CUDA_INVALID_VALUE,
                      "the simulator changes only the parameters of a launch in the graph");
    take_parameters(command, changed->parameters);
    return 0;
}

static int graph_launch(CudaGraphExecutable *executable, CudaStream *stream) {
    ENTER_STREAM(stream);
    if (!executable)
        return refuse(CUDA_INVALID_VALUE, "the graph does not exist");
    if (stream->capture)
        return spoil_capture(stream);
    if (!enqueue(stream, (Command){.kind = COMMAND_GRAPH, .graph = executable->graph}, 0))
        return out_of_memory();
    executable->graph->references++;
    return 0;
}

static int graph_destroy(CudaGraph *graph) {
    LOCK();
    if (!graph)
        return refuse(CUDA_INVALID_VALUE, "the graph does not exist");
    drop_graph(graph);
    return 0;
}

static int executable_destroy(CudaGraphExecutable *executable) {
    int result = graph_destroy(executable ? executable->graph : NULL);
    free(executable);
    return result;
}

#define AS_OWN_FUNCTION(field, symbol, parameters) .field = field,

const Driver *simulator_driver(void) {
    static const Driver driver = {FOR_EACH_DRIVER_FUNCTION(AS_OWN_FUNCTION)};
    return &driver;
}

void simulator_count(CudaStream *stream) {
    LOCK();
    if ((stream = find_stream(stream)))
        stream->is_counting = true;
}

SimulatorCounts *simulator_take_counts(CudaStream *stream, int64_t *count) {
    LOCK();
    *count = 0;
    if (!(stream = find_stream(stream)))
        return NULL;
    SimulatorCounts *counts = stream->counts;
    *count = stream->count;
    stream->counts = NULL;
    stream->count = 0;
    return counts;
}
