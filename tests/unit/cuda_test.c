// The CUDA runtime on the simulator, behind a driver that counts calls and can pretend to be a lesser one.
#include "unit.h"

#include "base/integer.h"
#include "cuda/arguments.h"
#include "sim/simulator.h"

#include <stdatomic.h>
#include <string.h>

// add: to[i] = from[i] + amount, for one block's worth of s32. less: *flag = from[0] < limit.
static const char PTX[] =
    ".version 8.1\n.target sm_80\n.address_size 64\n"
    ".visible .entry add(.param .u64 to, .param .u64 from, .param .u64 amount) {\n"
    ".reg .b32 %r<4>; .reg .b64 %rd<5>;\n"
    "ld.param.u64 %rd1, [to]; ld.param.u64 %rd2, [from]; ld.param.u64 %rd3, [amount];\n"
    "mov.u32 %r1, %tid.x; mul.wide.u32 %rd4, %r1, 4;\n"
    "add.s64 %rd1, %rd1, %rd4; add.s64 %rd2, %rd2, %rd4;\n"
    "ld.global.u32 %r2, [%rd2]; cvt.u32.u64 %r3, %rd3; add.s32 %r2, %r2, %r3;\n"
    "st.global.u32 [%rd1], %r2; ret; }\n"
    ".visible .entry less(.param .u64 flag, .param .u64 from, .param .u64 limit) {\n"
    ".reg .pred %p<3>; .reg .b16 %rs<2>; .reg .b32 %r<4>; .reg .b64 %rd<4>;\n"
    "ld.param.u64 %rd1, [flag]; ld.param.u64 %rd2, [from]; ld.param.u64 %rd3, [limit];\n"
    "ld.global.u32 %r2, [%rd2]; cvt.u32.u64 %r3, %rd3; setp.lt.s32 %p1, %r2, %r3;\n"
    "selp.u16 %rs1, 1, 0, %p1; mov.u32 %r1, %tid.x; setp.eq.s32 %p2, %r1, 0;\n"
    "@%p2 st.global.u8 [%rd1], %rs1; ret; }\n";

enum { ELEMENTS = GPU_BLOCK_THREADS, BYTES = 4 * ELEMENTS, MEGABYTE = 1 << 20 };
enum { INPUT, SELECTOR, OUTPUT, CONSTANT, FIRST, SECOND, FLAG, EMPTY, SLOTS };

static const Slot slots[SLOTS] = {
    {SLOT_PARAMETER, BYTES, .place = 0}, {SLOT_PARAMETER, 4, .place = 1},
    {SLOT_RESULT, BYTES, .place = 0},    {SLOT_CONSTANT, BYTES, .place = 16},
    {SLOT_TEMPORARY, BYTES, .place = 0}, {SLOT_TEMPORARY, BYTES, .place = BYTES},
    {SLOT_TEMPORARY, 1, .place = 2048},  {SLOT_RESULT, 0, .place = 1},
};

#define ARRAY(Type, ...) ((const Type[]){__VA_ARGS__})
#define STEPS(...) ((GpuSteps){COUNT_OF(ARRAY(GpuStep, __VA_ARGS__)), ARRAY(GpuStep, __VA_ARGS__)})
#define LAUNCH(function, blocks, to, from, number)                                                           \
    {GPU_STEP_LAUNCH, function, blocks, 2, 1, 0, ARRAY(int32_t, to, from), ARRAY(int64_t, number), NULL}
#define ADD(to, from, amount) LAUNCH(0, 1, to, from, amount)
#define LESS(from, limit) LAUNCH(1, 1, FLAG, from, limit)
#define MOVE(how, to, from) {.kind = GPU_STEP_##how, .slot_count = 2, .slots = ARRAY(int32_t, to, from)}
#define CONTROL(how, slot, count, ...)                                                                       \
    {.kind = GPU_STEP_##how,                                                                                 \
     .slot_count = 1,                                                                                        \
     .slots = ARRAY(int32_t, slot),                                                                          \
     .list_count = (count),                                                                                  \
     .lists = ARRAY(GpuSteps, __VA_ARGS__)}

static struct {
    atomic_int launches, graphs_made, graphs_alive, replays, allocations, blocks_alive, pushes;
    int64_t most_blocks;
    int start_result, load_result, major;
} seen;

static int initialize(unsigned flags) {
    return seen.start_result ? seen.start_result : simulator_driver()->initialize(flags);
}

static int device_attribute(int *value, int attribute, int device) {
    int result = simulator_driver()->device_attribute(value, attribute, device);
    *value = attribute == CUDA_ATTRIBUTE_MAJOR && seen.major ? seen.major : *value;
    return result;
}

static int module_load(CudaModule **module, const void *ptx, unsigned count, int *options, void **values) {
    return seen.load_result ? seen.load_result
                            : simulator_driver()->module_load(module, ptx, count, options, values);
}

static int allocate(DeviceAddress *address, size_t bytes) {
    if (seen.most_blocks && seen.blocks_alive >= seen.most_blocks)
        return CUDA_OUT_OF_MEMORY;
    seen.allocations++;
    seen.blocks_alive++;
    return simulator_driver()->allocate(address, bytes);
}

static int launch(CudaFunction *function, unsigned blocks, unsigned y, unsigned z, unsigned threads,
                  unsigned block_y, unsigned block_z, unsigned shared, CudaStream *stream, void **parameters,
                  void **extra) {
    seen.launches++;
    return simulator_driver()->launch(function, blocks, y, z, threads, block_y, block_z, shared, stream,
                                      parameters, extra);
}

#define COUNTED(function, parameters, arguments, counting)                                                   \
    static int function parameters {                                                                         \
        counting;                                                                                            \
        return simulator_driver()->function arguments;                                                       \
    }
COUNTED(release, (DeviceAddress address), (address), seen.blocks_alive--)
COUNTED(context_push, (CudaContext * context), (context), seen.pushes++)
COUNTED(context_pop, (CudaContext * *context), (context), seen.pushes--)
COUNTED(graph_launch, (CudaGraphExecutable * graph, CudaStream *stream), (graph, stream), seen.replays++)
COUNTED(executable_destroy, (CudaGraphExecutable * graph), (graph), seen.graphs_alive--)
COUNTED(graph_instantiate, (CudaGraphExecutable * *made, CudaGraph *graph, unsigned long long flags),
        (made, graph, flags), seen.graphs_made++;
        seen.graphs_alive++)

static Driver driver;
static CudaDevice device = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int set_up(__attribute__((unused)) void **fixture) {
    memset(&seen, 0, sizeof seen);
    driver = *simulator_driver();
    driver.initialize = initialize, driver.device_attribute = device_attribute, driver.launch = launch;
    driver.module_load = module_load, driver.allocate = allocate, driver.release = release;
    driver.context_push = context_push, driver.context_pop = context_pop, driver.graph_launch = graph_launch;
    driver.executable_destroy = executable_destroy, driver.graph_instantiate = graph_instantiate;
    return !cuda_open(&device, &driver, &(Error){0});
}

// Every test must give back all that it took.
static int tear_down(__attribute__((unused)) void **fixture) {
    return seen.pushes || seen.graphs_alive || seen.blocks_alive || device.pool.used;
}

static CudaExecutable *try_load(const char *ptx, GpuSteps steps, bool guarded, Error *error) {
    int32_t constants[4 + ELEMENTS] = {0};
    for (int at = 0; at < ELEMENTS; at++)
        constants[4 + at] = 1000 + at;
    GpuProgram program = {.module_count = 3,
                          .modules = (const char *[]){PTX, PTX, ptx},
                          .function_count = 2,
                          .functions = ARRAY(GpuFunction, {0, "add", 0}, {2, "less", 0}),
                          .slot_count = SLOTS,
                          .slots = slots,
                          .constants = (const char *)constants,
                          .constant_bytes = sizeof constants,
                          .temporary_bytes = 2 * BYTES + 1,
                          .steps = steps};
    return cuda_load(&device, &program, (RunOptions){.threads = 3, .guarded = guarded}, error);
}

static CudaExecutable *load(GpuSteps steps, bool guarded) {
    Error error = {0};
    CudaExecutable *executable = try_load(PTX, steps, guarded, &error);
    assert_string_equal(error.message, "");
    return executable;
}

// Runs it on first, first + 1... The result must count up likewise, and its start is returned.
static int run(CudaExecutable *executable, int first, int32_t selector, Error *error) {
    int32_t input[ELEMENTS], output[ELEMENTS];
    for (int at = 0; at < ELEMENTS; at++)
        input[at] = first + at;
    if (!cuda_run_from_host(executable, (RunHost){0}, (const void *[]){input, &selector},
                            (void *[]){output, NULL}, error))
        return INT32_MIN;
    for (int at = 0; at < ELEMENTS; at++)
        if (output[at] != output[0] + at)
            fail(error, "element %d is %d after %d", at, output[at], output[0]);
    return output[0];
}

static void expect(CudaExecutable *executable, int first, int32_t selector, int result) {
    Error error = {0};
    int got = run(executable, first, selector, &error);
    assert_string_equal(error.message, "");
    assert_int_equal(got, result);
}

static void expect_message(const Error *error, const char *part) {
    if (!strstr(error->message, part))
        assert_string_equal(error->message, part);
}

static CudaExecutable *load_chain(void) {
    return load(STEPS(ADD(FIRST, INPUT, 1), MOVE(COPY, SECOND, FIRST), ADD(OUTPUT, SECOND, 10)), false);
}

// Counts up to 100 in threes. The result is the loop's state, so its address matters.
static CudaExecutable *load_loop(bool guarded) {
    GpuSteps body = STEPS(ADD(FIRST, OUTPUT, 1), ADD(SECOND, FIRST, 2), MOVE(SWAP, OUTPUT, SECOND));
    return load(STEPS(MOVE(COPY, OUTPUT, INPUT), CONTROL(WHILE, FLAG, 2, STEPS(LESS(OUTPUT, 100)), body)),
                guarded);
}

TEST(a_repeated_program_becomes_one_graph_and_allocates_nothing) {
    CudaExecutable *executable = load_chain();
    expect(executable, 0, 0, 11);
    assert_int_equal(seen.graphs_made, 0);
    for (int turn = 1; turn < 3; turn++)
        expect(executable, turn, 0, turn + 11);
    int launches = seen.launches, allocations = seen.allocations, replays = seen.replays;
    for (int turn = 3; turn < 8; turn++)
        expect(executable, turn, 0, turn + 11);
    assert_int_equal(seen.launches, launches);
    assert_int_equal(seen.allocations, allocations);
    assert_int_equal(seen.replays, replays + 5);
    cuda_unload(executable);
}

TEST(one_kernel_needs_no_graph_and_empty_steps_are_skipped) {
    CudaExecutable *executable =
        load(STEPS(MOVE(COPY, EMPTY, EMPTY), LAUNCH(0, 0, EMPTY, EMPTY, 0), ADD(OUTPUT, CONSTANT, 5)), false);
    for (int turn = 0; turn < 3; turn++)
        expect(executable, 0, 0, 1005);
    assert_int_equal(seen.launches, 3);
    assert_int_equal(seen.graphs_made, 0);
    cuda_unload(executable);
}

TEST(graphs_follow_their_addresses_and_are_bounded) {
    enum { PLACES = 300 };
    CudaExecutable *executable = load_chain();
    Error error = {0};
    CudaQueue *queue = cuda_enter(&device, &error);
    CudaBlock input, outputs;
    int32_t values[ELEMENTS] = {0};
    assert_true(cuda_allocate(&device, BYTES, true, &input, &error));
    assert_true(cuda_allocate(&device, (int64_t)PLACES * BYTES, true, &outputs, &error));
    for (int turn = 0; turn < 2 * PLACES; turn++) {
        CudaBlock output = {outputs.address + (DeviceAddress)(turn / 2) * BYTES, BYTES};
        values[0] = turn;
        assert_true(cuda_upload(queue, input.address, values, BYTES, &error));
        assert_true(cuda_run(queue, executable, (RunHost){0}, (CudaBlock[]){input, input},
                             (CudaBlock[]){output, {0}}, &error));
        assert_true(cuda_download(queue, values, output.address, 4, &error) && cuda_wait(queue, &error));
        assert_int_equal(values[0], turn + 11);
    }
    assert_int_equal(seen.graphs_made, PLACES + 1);
    assert_in_range(seen.graphs_alive, 1, PLACES - 1);
    CudaBlock crooked = {outputs.address + 4, BYTES};
    assert_false(cuda_run(queue, executable, (RunHost){0}, (CudaBlock[]){input, input},
                          (CudaBlock[]){crooked, {0}}, &error));
    expect_message(&error, "result 0 needs 1024 bytes that start on a multiple of 16");
    cuda_release(&device, &input);
    cuda_release(&device, &outputs);
    cuda_leave(queue);
    cuda_unload(executable);
}

TEST(addresses_that_never_repeat_share_one_graph) {
    enum { PLACES = 20 };
    CudaExecutable *executable = load_chain();
    Error error = {0};
    CudaQueue *queue = cuda_enter(&device, &error);
    CudaBlock arrays;
    int32_t last = 0;
    assert_true(cuda_allocate(&device, (int64_t)(PLACES + 1) * BYTES, true, &arrays, &error));
    assert_true(cuda_upload(queue, arrays.address, (int32_t[ELEMENTS]){0}, BYTES, &error));
    CudaBlock input = {arrays.address, BYTES};
    for (int turn = 0; turn < PLACES; turn++, input.address += BYTES) // All are queued before any has run.
        assert_true(cuda_run(queue, executable, (RunHost){0}, (CudaBlock[]){input, input},
                             (CudaBlock[]){{input.address + BYTES, BYTES}, {0}}, &error));
    assert_true(cuda_download(queue, &last, input.address, sizeof last, &error) && cuda_wait(queue, &error));
    assert_int_equal(last, 11 * PLACES);
    assert_int_equal(seen.graphs_made, 1);
    assert_int_equal(seen.replays, PLACES - 2);
    cuda_release(&device, &arrays);
    cuda_leave(queue);
    cuda_unload(executable);
}

TEST(a_loop_swaps_for_any_number_of_turns) {
    for (int guarded = 0; guarded < 2; guarded++) {
        CudaExecutable *executable = load_loop(guarded);
        for (int turns = 0; turns < 7; turns++)
            expect(executable, 101 - 3 * turns, 0, 101);
        cuda_unload(executable);
    }
}

TEST(a_body_and_its_condition_are_one_graph_for_each_side_of_a_swap) {
    CudaExecutable *executable = load_loop(false);
    expect(executable, 10, 0, 100);
    assert_int_equal(seen.graphs_made, 2);
    assert_int_equal(seen.replays, 30 - 2);
    cuda_unload(executable);
}

TEST(a_program_longer_than_a_batch_is_cut_into_several) {
    enum { COUNT = 3000 };
    static GpuStep steps[COUNT];
    const GpuStep *ends = ARRAY(GpuStep, MOVE(COPY, OUTPUT, INPUT), ADD(OUTPUT, OUTPUT, 1));
    for (int at = 0; at < COUNT; at++)
        steps[at] = ends[at > 0];
    CudaExecutable *executable = load((GpuSteps){COUNT, steps}, false);
    memset(steps, 0xff, sizeof steps);
    for (int turn = 0; turn < 3; turn++)
        expect(executable, turn, 0, turn + COUNT - 1);
    assert_in_range(seen.replays, 2, 4);
    cuda_unload(executable);
}

TEST(a_conditional_takes_a_pred_or_a_clamped_index) {
    GpuSteps one = STEPS(ADD(OUTPUT, INPUT, 1)), two = STEPS(ADD(OUTPUT, INPUT, 2));
    GpuSteps by_pred = STEPS(LESS(INPUT, 50), CONTROL(CONDITIONAL, FLAG, 2, one, two));
    CudaExecutable *executable = load(STEPS(CONTROL(CONDITIONAL, SELECTOR, 3, by_pred, one, two)), false);
    expect(executable, 10, 0, 11);
    expect(executable, 60, 0, 62);
    expect(executable, 60, 1, 61);
    for (const int32_t *selector = ARRAY(int32_t, 2, 3, 256, -1, INT32_MIN, 0); *selector; selector++)
        expect(executable, 10, *selector, 12);
    cuda_unload(executable);
}

static void *run_often(void *executable) {
    for (int turn = 0; turn < 20; turn++)
        if (run(executable, 100 - 3 * turn, 0, &(Error){0}) != 100)
            return executable;
    return NULL;
}

TEST(threads_share_an_executable) {
    CudaExecutable *executable = load_loop(false);
    pthread_t threads[4];
    for (int at = 0; at < COUNT_OF(threads); at++)
        assert_int_equal(pthread_create(&threads[at], NULL, run_often, executable), 0);
    for (int at = 0; at < COUNT_OF(threads); at++) {
        void *failed;
        pthread_join(threads[at], &failed);
        assert_null(failed);
    }
    cuda_unload(executable);
}

static void expect_guarded_failure(GpuSteps steps, const char *message) {
    CudaExecutable *executable = load(steps, true);
    Error error = {0};
    run(executable, 0, 0, &error);
    expect_message(&error, message);
    cuda_unload(executable);
}

TEST(a_guarded_run_poisons_and_watches_its_inputs) {
    expect_guarded_failure(STEPS(ADD(OUTPUT, FIRST, 0)), "element 1 is -1 after -1");
    expect_guarded_failure(STEPS(ADD(INPUT, INPUT, 1)), "a kernel wrote to a parameter");
    expect_guarded_failure(STEPS(ADD(CONSTANT, INPUT, 1)), "a kernel wrote to a constant");
}

// A fault may spoil the context, so this comes last.
TEST(a_guarded_run_has_no_spare_bytes) {
    expect_guarded_failure(STEPS(ADD(FLAG, INPUT, 0)), "(CUDA error 700)");
}

TEST(the_pool_stays_near_its_peak) {
    Error error = {0};
    CudaBlock block, small[CUDA_POOL_BLOCKS + 9];
    assert_true(cuda_push_context(&device, &error));
    for (int64_t bytes = MEGABYTE; bytes <= 30L * MEGABYTE; bytes += MEGABYTE) {
        assert_true(cuda_allocate(&device, bytes, false, &block, &error));
        cuda_release(&device, &block);
        assert_in_range(device.pool.cached, bytes, bytes + 64L * MEGABYTE);
    }
    assert_true(cuda_allocate(&device, 30L * MEGABYTE - 1, false, &block, &error));
    assert_int_equal(seen.allocations, 30);
    cuda_release(&device, &block);
    for (int at = 0; at < COUNT_OF(small); at++)
        assert_true(cuda_allocate(&device, 16, false, &small[at], &error));
    for (int at = 0; at < COUNT_OF(small); at++)
        cuda_release(&device, &small[at]);
    assert_in_range(seen.blocks_alive, 1, CUDA_POOL_BLOCKS);
    cuda_empty_pool(&device);
    cuda_pop_context(&device);
}

TEST(memory_may_run_out_at_any_point_and_the_pool_then_gives_way) {
    CudaExecutable *executable = load_chain();
    for (seen.most_blocks = 1; seen.most_blocks < 5; seen.most_blocks++) {
        Error error = {0};
        run(executable, 0, 0, &error);
        expect_message(&error, "out of GPU memory: cannot allocate ");
    }
    expect(executable, 0, 0, 11);
    CudaBlock block;
    assert_true(cuda_push_context(&device, &(Error){0}));
    assert_true(cuda_allocate(&device, MEGABYTE, false, &block, &(Error){0}));
    assert_int_equal(seen.blocks_alive, 2);
    cuda_release(&device, &block);
    cuda_pop_context(&device);
    cuda_unload(executable);
}

TEST(what_stands_in_the_way_is_named) {
    Error errors[4] = {0};
    CudaDevice other = {.lock = PTHREAD_MUTEX_INITIALIZER};
    seen.major = 7;
    assert_false(cuda_open(&other, &driver, &errors[0]));
    expect_message(&errors[0], "the GPU is too old: it is sm_70");
    seen.start_result = CUDA_NO_DEVICE;
    assert_false(cuda_open(&other, &driver, &errors[1]));
    expect_message(&errors[1], "needs an NVIDIA GPU, and the driver finds none");
    assert_null(try_load("nonsense", (GpuSteps){0}, false, &errors[2]));
    expect_message(&errors[2], "the driver refuses the generated code: ");
    seen.load_result = CUDA_UNSUPPORTED_PTX_VERSION;
    assert_null(try_load(PTX, (GpuSteps){0}, false, &errors[3]));
    expect_message(&errors[3], "the NVIDIA driver is too old");
}

#define ON_DEVICE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_DEVICE(a_repeated_program_becomes_one_graph_and_allocates_nothing),
        ON_DEVICE(one_kernel_needs_no_graph_and_empty_steps_are_skipped),
        ON_DEVICE(graphs_follow_their_addresses_and_are_bounded),
        ON_DEVICE(addresses_that_never_repeat_share_one_graph),
        ON_DEVICE(a_loop_swaps_for_any_number_of_turns),
        ON_DEVICE(a_body_and_its_condition_are_one_graph_for_each_side_of_a_swap),
        ON_DEVICE(a_program_longer_than_a_batch_is_cut_into_several),
        ON_DEVICE(a_conditional_takes_a_pred_or_a_clamped_index),
        ON_DEVICE(threads_share_an_executable),
        ON_DEVICE(a_guarded_run_poisons_and_watches_its_inputs),
        ON_DEVICE(the_pool_stays_near_its_peak),
        ON_DEVICE(memory_may_run_out_at_any_point_and_the_pool_then_gives_way),
        ON_DEVICE(what_stands_in_the_way_is_named),
        ON_DEVICE(a_guarded_run_has_no_spare_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
