// The simulator, through the driver's table, on hand-written PTX.
#include "base/integer.h"
#include "sim/simulator.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { WORDS = 1024, BYTES = 4 * WORDS };

static const Driver *driver;
static CudaStream *stream;
static DeviceAddress buffer;
static uint32_t words[WORDS];
static SimulatorCounts counts;
static const char *message;

// The body is on line 3. %r0 is the thread, %rd0 the buffer, %rd1 the thread's word in it, and %r9 its word
// in `tile`.
static int load(const char *attributes, const char *body, CudaModule **module) {
    char text[4096];
    snprintf(text, sizeof text,
             ".version 8.1 .target sm_90 .address_size 64 .shared .align 16 .b8 tile[4096]; // comment\n"
             ".visible .entry probe(.param .u64 data) %s { .reg .pred %%p<4>; .reg .b16 %%rs<4>;"
             ".reg .b32 %%r<10>; .reg .b64 %%rd<6>; ld.param.u64 %%rd0, [data]; mov.u32 %%r0, %%tid.x;"
             "mad.wide.u32 %%rd1, %%r0, 4, %%rd0; mad.lo.s32 %%r9, %%r0, 4, tile; /* comment */\n%s\nret; }",
             attributes, body);
    return driver->module_load(module, text, 0, NULL, NULL);
}

static int launch(const char *attributes, const char *body, unsigned blocks, unsigned threads) {
    CudaModule *module;
    CudaFunction *function;
    int result = load(attributes, body, &module);
    if (result)
        return result;
    DeviceAddress parameter = buffer;
    assert_int_equal(driver->module_function(&function, module, "probe"), 0);
    result = driver->launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, (void *[]){&parameter}, NULL);
    parameter = 0;
    assert_int_equal(driver->module_unload(module), 0);
    return result;
}

static int finish(int result) {
    result = result ? result : driver->copy_to_host(words, buffer, BYTES, stream);
    driver->error_text(result, &message);
    int64_t count;
    SimulatorCounts *list = simulator_take_counts(stream, &count);
    counts = count ? list[count - 1] : (SimulatorCounts){0};
    free(list);
    return result;
}

static void run(const char *body, unsigned blocks, unsigned threads) {
    if (finish(launch("", body, blocks, threads)))
        fail_msg("%s: %s", body, message);
}

static void expect_failure(int result, int expected, const char *text) {
    if (finish(result) != expected || !strstr(message, text))
        fail_msg("expected %d and '%s', found '%s'", expected, text, message);
}

static void expect_fault(const char *body, int expected, const char *text) {
    expect_failure(launch("", body, 4, 64), expected, text);
}

static int set_up(void **state) {
    (void)state;
    CudaContext *context;
    driver = simulator_driver();
    int failed = driver->initialize(0) || driver->context_retain(&context, 0) ||
                 driver->context_push(context) || driver->stream_create(&stream, CUDA_STREAM_NON_BLOCKING) ||
                 driver->allocate(&buffer, BYTES);
    simulator_count(stream);
    return failed;
}

static int tear_down(void **state) {
    (void)state;
    return driver->release(buffer) || driver->stream_destroy(stream) || driver->context_pop(NULL);
}

static void instructions_keep_to_the_manual_at_the_edges(void **state) {
    (void)state;
    // Each leaves its result in %rs1, %r1, %rd2 or %p1, whichever it writes.
    static const struct {
        const char *code;
        uint64_t expected;
    } cases[] = {
        {"mul.hi.s32 %r1, -2, 3", 0xffffffff},
        {"mul.hi.u64 %rd2, -1, -1", 0xfffffffffffffffe},
        {"mul.lo.s16 %rs1, -1, -1", 1},
        {"mul.wide.s32 %rd2, -2, 0x40000000", 0xffffffff80000000},
        {"div.s32 %r1, -2147483648, -1", 0x80000000},
        {"div.u16 %rs1, 7, 0", 0xffff},
        {"rem.s64 %rd2, -7, 2", UINT64_MAX},
        {"abs.s16 %rs1, -32768", 0x8000},
        {"shl.b32 %r1, 1, 32", 0},
        {"shr.s32 %r1, -8, 200", 0xffffffff},
        {"shr.u16 %rs1, -8, 1", 0x7ffc},
        {"shf.l.wrap.b32 %r1, 0x80000000, 1, 33", 3},
        {"shf.r.clamp.b32 %r1, 5, 7, 40", 7},
        {"bfe.s32 %r1, 0x8000, 8, 8", 0xffffff80},
        {"bfe.s32 %r1, 0x80000000, 40, 1", 0xffffffff},
        {"bfe.u32 %r1, -1, 28, 8", 15},
        {"bfi.b32 %r1, 0xabc, 0x11111111, 8, 8", 0x1111bc11},
        {"prmt.b32 %r1, 0x03020180, 0x07060504, 0x7480U", 0x0704ff80},
        {"lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0x96", 0x96},
        {"brev.b32 %r1, 6", 0x60000000},
        {"clz.b64 %r1, 0", 64},
        {"popc.b64 %r1, -2", 63},
        {"dp4a.s32.u32 %r1, 0xff01, 0xff02, 1", 0xffffff04},
        {"min.s16x2 %r1, 0x0001ffff, 0xffff0001", 0xffffffff},
        {"add.s16x2 %r1, 0x0001ffff, 1", 0x00010000},
        {"setp.lt.u32 %p1, -1, 0", 0},
        {"setp.ne.f32 %p1, 0f7FC00000, 0f00000000", 0},
        {"setp.geu.f64 %p1, 0d7FF8000000000000, 0d0000000000000000", 1},
        {"setp.lt.f16x2 %p2|%p1, 0x00003c00, 0x3c000000", 1},
        {"testp.infinite.f32 %p1, 0fFF800000", 1},
        {"mov.pred %p2, -1; not.pred %p1, %p2", 0},
        {"min.f32 %r1, 0f00000000, 0f80000000", 0x80000000},
        {"max.f32 %r1, 0f7FC00000, 0f3F800000", 0x3f800000},
        {"max.NaN.f32 %r1, 0f3F800000, 0fFFC00000", 0x7fffffff},
        {"sqrt.rn.f32 %r1, 0fBF800000", 0x7fffffff},
        {"mul.rn.f32 %r1, 0f00800000, 0f3F000000", 0x00400000},
        {"fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
        {"copysign.f32 %r1, 0f80000000, 0f3F800000", 0xbf800000},
        {"add.rn.f16x2 %r1, 0x3c007bff, 0x3c007bff", 0x40007c00},
        {"mov.b32 %r2, 0x1280; cvt.s32.s8 %r1, %r2", 0xffffff80},
        {"cvt.u64.s16 %rd2, -1", UINT64_MAX},
        {"cvt.sat.u8.s32 %rs1, 300", 255},
        {"cvt.rzi.s32.f32 %r1, 0f4F000000", 0x7fffffff},
        {"cvt.rzi.s32.f32 %r1, 0f7FC00000", 0},
        {"cvt.rzi.s64.f32 %rd2, 0f7FC00000", 0x8000000000000000},
        {"cvt.rzi.u16.f32 %rs1, 0fC0000000", 0},
        {"cvt.rni.s32.f32 %r1, 0f40200000", 2},
        {"cvt.rpi.f32.f32 %r1, 0fBF000000", 0x80000000},
        {"cvt.rn.f32.u64 %r1, 0x8000008000000001", 0x5f000001},
        {"cvt.rz.f32.f64 %r1, 0d7FE0000000000000", 0x7f7fffff},
        {"cvt.rm.f32.s32 %r1, -16777217", 0xcb800001},
        {"cvt.rn.f16.f32 %rs1, 0f477FF000", 0x7c00},
        {"cvt.rn.f16.f64 %rs1, 0d3FF0020000000001", 0x3c01},
        {"cvt.rn.bf16x2.f32 %r1, 0f3F818000, 0f3F808000", 0x3f823f80},
        {"cvt.f32.f16 %r1, 1", 0x33800000},
        {"mov.b32 {%rs2, %rs3}, 0x00020001; mov.b32 %r1, {%rs3, %rs2}", 0x00010002},
        {"{ .reg .b32 %r2, low; mov.b64 {low, %r2}, 0x500000003; mov.b32 %r1, %r2; } add.s32 %r1, %r1, 0", 5},
        {"st.shared.u8 [tile+1], 128; ld.shared.s8 %r1, [tile+1]", 0xffffff80},
        {"ld.shared.u32 %r1, [tile]", 0xffffffff},
        {".local .align 8 .b8 depot[8]; cvta.local.u64 %rd3, depot; st.u32 [%rd3+4], 7;"
         "ld.local.u64 %rd2, [depot]",
         0x7ffffffff},
        {"cvta.shared.u64 %rd3, tile; st.v2.u16 [%rd3], {1, 2}; ld.shared.u32 %r1, [tile]", 0x20001},
        {"atom.shared.cas.b32 %r2, [tile], -1, 9; atom.shared.exch.b32 %r1, [tile], 0", 9},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char body[1024];
        snprintf(body, sizeof body,
                 "mov.b16 %%rs1, 0; mov.b32 %%r1, 0; mov.b64 %%rd2, 0; mov.pred %%p1, 0; %s;"
                 "cvt.u64.u16 %%rd3, %%rs1; cvt.u64.u32 %%rd4, %%r1; or.b64 %%rd2, %%rd2, %%rd3;"
                 "or.b64 %%rd2, %%rd2, %%rd4; @%%p1 or.b64 %%rd2, %%rd2, 1; st.global.u64 [%%rd0], %%rd2;",
                 cases[at].code);
        run(body, 1, 1);
        uint64_t found = (uint64_t)words[1] << 32 | words[0];
        if (found != cases[at].expected)
            fail_msg("%s gives 0x%lx", cases[at].code, found);
    }
}

static void lanes_meet_again_whatever_the_layout(void **state) {
    (void)state;
    // The join comes before the loop, in which each lane takes its own number of turns.
    run("mov.u32 %r1, 0; mov.u32 %r2, %r0; bra.uni test;"
        "join: bar.sync 0; shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; st.global.u32 [%rd1], %r1; ret;"
        "turn: .pragma \"nounroll\"; add.s32 %r1, %r1, %r2; add.s32 %r2, %r2, -1;"
        "test: setp.eq.s32 %p1, %r2, 0; @!%p1 bra turn; bra join;",
        1, 70);
    for (int thread = 0; thread < 70; thread++)
        assert_int_equal(words[thread ^ 1], thread * (thread + 1) / 2);
    assert_int_equal(counts.shuffles, 3);
    assert_int_equal(counts.barriers, 3);
}

static void shuffles_and_votes_respect_groups(void **state) {
    (void)state;
    run("shfl.sync.up.b32 %r1, %r0, 2, 0x1800, -1; shfl.sync.down.b32 %r2|%p1, %r0, 2, 0x181f, -1;"
        "shfl.sync.idx.b32 %r3, %r0, 11, 0x181f, -1; vote.sync.ballot.b32 %r4, %p1, -1;"
        "mad.wide.u32 %rd2, %r0, 16, %rd0; st.global.v4.u32 [%rd2], {%r1, %r2, %r3, %r4};",
        1, 32);
    for (int lane = 0; lane < 32; lane++) {
        assert_int_equal(words[4 * lane], lane % 8 < 2 ? lane : lane - 2);
        assert_int_equal(words[4 * lane + 1], lane % 8 > 5 ? lane : lane + 2);
        assert_int_equal(words[4 * lane + 2], lane / 8 * 8 + 3);
        assert_int_equal(words[4 * lane + 3], 0x3f3f3f3f);
    }
}

static void global_traffic_is_whole_sectors(void **state) {
    (void)state;
    static const int cases[][3] = {{4, 0, 4}, {4, 4, 5}, {0, 0, 1}, {8, 0, 8}, {64, 0, 32}, {-4, 124, 4}};
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char body[256];
        snprintf(body, sizeof body, "mad.wide.s32 %%rd2, %%r0, %d, %%rd0; ld.global.nc.u32 %%r1, [%%rd2+%d];",
                 cases[at][0], cases[at][1]);
        run(body, 5, 32);
        assert_int_equal(counts.global_bytes_read, 5 * 32 * cases[at][2]);
        assert_int_equal(counts.global_bytes_written, 0);
    }
    assert_int_equal(counts.kernels, 1);
    assert_int_equal(counts.blocks, 5);
    assert_int_equal(counts.shared_bytes, 4096);
    run("setp.gt.u32 %p1, %r0, 22; @%p1 st.global.u32 [%rd1], 0;", 1, 32);
    assert_int_equal(counts.global_bytes_written, 64);
}

static void atomics_see_each_other(void **state) {
    (void)state;
    assert_int_equal(driver->fill(buffer, 0, BYTES, stream), 0);
    run("red.global.add.u32 [%rd0], %r0; atom.shared.add.u32 %r1, [tile], 1; bar.sync 0;"
        "ld.shared.u32 %r1, [tile]; atom.global.max.s32 %r2, [%rd0+4], %r1;",
        10, 64);
    assert_int_equal(words[0], 10 * 63 * 32);
    assert_int_equal(words[1], 63);
    assert_int_equal(counts.atomics, 60);
}

static void bank_conflicts_are_extra_passes(void **state) {
    (void)state;
    static const char *const word = "u32 %r2", *const pair = "u64 %rd2",
                             *const four = "v4.u32 {%r2, %r3, %r4, %r5}";
    const struct {
        const char *access;
        int stride, conflicts;
    } cases[] = {{word, 4, 0},   {word, 0, 0},  {word, 8, 1},  {word, 128, 31},
                 {word, 132, 0}, {pair, 8, 0},  {pair, 16, 2}, {pair, 24, 0},
                 {four, 16, 0},  {four, 32, 4}, {four, 48, 0}, {"u8 %r2", 2, 0}};
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char body[256];
        snprintf(body, sizeof body, "mad.lo.s32 %%r1, %%r0, %d, tile; ld.shared.%s, [%%r1];",
                 cases[at].stride, cases[at].access);
        run(body, 1, 32);
        assert_int_equal(counts.bank_conflicts, cases[at].conflicts);
    }
}

static void bad_addresses_fault(void **state) {
    (void)state;
    expect_fault("mov.u32 %r1, %ctaid.x; setp.ge.u32 %p1, %r1, 2; @%p1 ld.global.u32 %r1, [%rd1+3844];",
                 CUDA_ILLEGAL_ADDRESS, "(kernel probe, PTX line 3, block 2, thread 63)");
    expect_fault("st.global.u8 [%rd1+-1], 0;", CUDA_ILLEGAL_ADDRESS, "out-of-bounds global store of 1 bytes");
    expect_fault("ld.global.v2.u32 {%r1, %r2}, [%rd1];", CUDA_MISALIGNED_ADDRESS, "block 0, thread 1)");
    expect_fault(".shared .b8 next[64]; ld.shared.u8 %r1, [next]; ld.shared.u8 %r1, [tile+4096];",
                 CUDA_ILLEGAL_ADDRESS, "out-of-bounds shared load");
    expect_fault("ld.shared.u32 %r1, [%r9+2];", CUDA_MISALIGNED_ADDRESS, "misaligned shared load");
    expect_fault(".local .b32 depot[2]; st.local.u32 [depot+8], 0;", CUDA_ILLEGAL_ADDRESS, "local store");
    expect_fault(".local .b32 depot[2]; st.local.u16 [depot+1], 0;", CUDA_MISALIGNED_ADDRESS, "local store");
    expect_fault("ld.u32 %r1, [0];", CUDA_ILLEGAL_ADDRESS, "at 0x0");
    expect_fault("trap;", CUDA_LAUNCH_FAILED, "trap");

    DeviceAddress kept = buffer;
    assert_int_equal(driver->allocate(&buffer, BYTES), 0);
    assert_int_equal(driver->release(buffer), 0);
    int result = launch("", "ld.global.u32 %r1, [%rd0];", 1, 1);
    buffer = kept;
    expect_failure(result, CUDA_ILLEGAL_ADDRESS, "out-of-bounds global load");
}

static void noncoherent_memory_must_not_be_written(void **state) {
    (void)state;
    expect_fault("ld.global.nc.u8 %r1, [%rd0+21]; st.global.u32 [%rd1], 0;", CUDA_LAUNCH_FAILED,
                 "reads through ld.global.nc");
    assert_non_null(strstr(message, "thread 5)"));
    run("ld.global.nc.u16 %r1, [%rd1]; st.global.u16 [%rd1+2], 0;", 1, 64);
}

static void shared_races_fault(void **state) {
    (void)state;
    expect_fault("st.shared.u32 [tile], 1;", CUDA_LAUNCH_FAILED,
                 "store at offset 0, which thread 0 has written");
    expect_fault("st.shared.u32 [%r9], 1; ld.shared.u8 %r1, [%r9+7];", CUDA_LAUNCH_FAILED,
                 "load at offset 7, which thread 1 has written");
    expect_fault("ld.shared.u32 %r1, [%r9]; st.shared.u32 [%r9+128], 1;", CUDA_LAUNCH_FAILED, "race");
    expect_fault("ld.shared.u32 %r1, [tile]; st.shared.u32 [%r9], 1;", CUDA_LAUNCH_FAILED,
                 "another thread has read");
    expect_fault("red.shared.add.u32 [tile], 1; ld.shared.u32 %r1, [tile];", CUDA_LAUNCH_FAILED, "race");
    run("add.s32 %r1, %r0, tile; st.shared.u8 [%r1], %r0; ld.shared.u8 %r2, [%r1]; bar.sync 0;"
        "ld.shared.u32 %r2, [tile+60]; st.global.u32 [%rd1], %r2; bar.sync 0; st.shared.u32 [%r9], 0;",
        1, 64);
    assert_int_equal(words[0], 0x3f3e3d3c);
}

static void divergent_barriers_and_shuffles_fault(void **state) {
    (void)state;
    expect_fault("setp.eq.u32 %p1, %r0, 37; @%p1 bra skip; bar.sync 0; skip:", CUDA_LAUNCH_FAILED,
                 "with its warp (kernel probe, PTX line 3, block 0, thread 37)");
    expect_fault("setp.lt.u32 %p1, %r0, 32; @%p1 ret; bar.sync 0;", CUDA_LAUNCH_FAILED, "divergent barrier");
    expect_fault("setp.lt.u32 %p1, %r0, 32; @%p1 bar.sync 0; @!%p1 bar.sync 0;", CUDA_LAUNCH_FAILED,
                 "divergent barrier");
    expect_fault("setp.lt.u32 %p1, %r0, 16; @%p1 shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;", CUDA_LAUNCH_FAILED,
                 "divergent shuffle: it names lanes 0xffffffff");
    expect_fault("setp.lt.u32 %p1, %r0, 16; @%p1 shfl.sync.bfly.b32 %r1, %r0, 16, 31, 0xffff;",
                 CUDA_LAUNCH_FAILED, "reads lane 16");
}

static void launches_keep_to_the_limits(void **state) {
    (void)state;
    expect_failure(launch("", "", 1, 1025), CUDA_INVALID_VALUE, "1025 threads");
    expect_failure(launch(".maxntid 256, 1, 1", "", 1, 257), CUDA_INVALID_VALUE, "the limit is 256");
    expect_failure(launch("", "", 0, 1), CUDA_INVALID_VALUE, "0 blocks");
    expect_failure(launch("", "", 1U << 31, 1), CUDA_INVALID_VALUE, "2147483648 blocks");
    expect_fault(".shared .b8 more[45057]; mov.u32 %r1, more;", CUDA_INVALID_VALUE, "49153 bytes of shared");
    run(".shared .b8 more[45056]; mov.u32 %r1, more;", 1, 1024);

    CudaModule *module;
    CudaFunction *function;
    const char *text = ".version 8.0 .target sm_80 .address_size 64 .entry wide(.param .b8 all[4097]) {}";
    assert_int_equal(driver->module_load(&module, text, 0, NULL, NULL), 0);
    assert_int_equal(driver->module_function(&function, module, "narrow"), CUDA_NOT_FOUND);
    assert_int_equal(driver->module_function(&function, module, "wide"), 0);
    expect_failure(driver->launch(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){words}, NULL),
                   CUDA_INVALID_VALUE, "4097 bytes of parameters");
    assert_int_equal(driver->module_unload(module), 0);
}

static void unknown_ptx_is_refused_by_name(void **state) {
    (void)state;
    expect_fault("sin.approx.f32 %r1, %r0;", CUDA_INVALID_PTX,
                 "line 3: unknown instruction 'sin.approx.f32'");
    expect_fault("add.ftz.f32 %r1, %r0, %r0;", CUDA_INVALID_PTX, "'add.ftz.f32'");
    expect_fault("ld.global.odd.u32 %r1, [%rd0];", CUDA_INVALID_PTX, "'ld.global.odd.u32'");
    expect_fault("bra nowhere;", CUDA_INVALID_PTX, "line 3: no label is named nowhere");
    expect_fault("mov.u32 %r10, 0;", CUDA_INVALID_PTX, "no register is named '%r10'");
    expect_fault("add.s64 %r1, %rd0, 1;", CUDA_INVALID_PTX, "a register of 8 bytes");
    expect_fault("ld.param.u64 %rd2, [data+8];", CUDA_INVALID_PTX, "outside data");
    expect_fault("{", CUDA_INVALID_PTX, "expected }");
}

static void streams_defer_work_and_keep_their_faults(void **state) {
    (void)state;
    CudaStream *other;
    uint32_t word = 7;
    assert_int_equal(driver->stream_create(&other, CUDA_STREAM_NON_BLOCKING), 0);
    assert_int_equal(driver->copy_to_device(buffer, &word, 4, stream), 0);
    assert_int_equal(driver->copy_on_device(buffer + 4, buffer, 4, stream), 0);
    assert_int_equal(launch("", "trap;", 1, 1), 0);
    assert_int_equal(driver->fill(buffer, 0, 8, stream), 0);
    assert_int_equal(driver->copy_to_host(&word, buffer, 4, other), 0);
    assert_int_equal(word, 0xffffffff);
    assert_int_equal(driver->stream_wait(stream), CUDA_LAUNCH_FAILED);
    assert_int_equal(driver->copy_to_host(&word, buffer + 4, 4, other), 0);
    assert_int_equal(word, 7);
    assert_int_equal(driver->stream_destroy(other), 0);
    assert_int_not_equal(driver->stream_wait(other), 0);
}

static void graphs_replay_what_was_captured(void **state) {
    (void)state;
    CudaGraph *graph;
    CudaGraphExecutable *executable;
    assert_int_equal(driver->capture_begin(stream, CUDA_CAPTURE_THREAD_LOCAL), 0);
    assert_int_equal(launch("", "red.global.add.u32 [%rd0], 5;", 1, 1), 0);
    assert_int_equal(driver->capture_end(stream, &graph), 0);
    assert_int_equal(driver->graph_instantiate(&executable, graph, 0), 0);
    assert_int_equal(driver->graph_destroy(graph), 0);
    for (int turn = 0; turn < 3; turn++)
        assert_int_equal(driver->graph_launch(executable, stream), 0);
    assert_int_equal(driver->executable_destroy(executable), 0);
    assert_int_equal(finish(0), 0);
    assert_int_equal(words[0], 14);

    DeviceAddress address;
    assert_int_equal(driver->capture_begin(stream, CUDA_CAPTURE_THREAD_LOCAL), 0);
    assert_int_equal(driver->stream_wait(stream), CUDA_STREAM_CAPTURE_UNSUPPORTED);
    assert_int_equal(driver->allocate(&address, 4), CUDA_STREAM_CAPTURE_UNSUPPORTED);
    assert_int_equal(driver->copy_to_host(words, buffer, 4, stream), CUDA_STREAM_CAPTURE_UNSUPPORTED);
    assert_int_not_equal(driver->capture_end(stream, &graph), 0);
    assert_null(graph);
}

static void memory_is_limited_and_needs_a_context(void **state) {
    (void)state;
    DeviceAddress address;
    setenv("FUSEE_SIM_MEMORY", "4099", 1);
    assert_int_equal(driver->allocate(&address, 4), CUDA_OUT_OF_MEMORY);
    assert_int_equal(driver->allocate(&address, 3), 0);
    unsetenv("FUSEE_SIM_MEMORY");
    assert_int_equal(address % 256, 0);
    assert_int_equal(driver->fill(address, 0, 4, stream), CUDA_INVALID_VALUE);
    assert_int_equal(driver->release(address + 1), CUDA_INVALID_VALUE);
    assert_int_equal(driver->release(address), 0);

    CudaContext *context;
    assert_int_equal(driver->context_pop(&context), 0);
    expect_failure(driver->allocate(&address, 4), 201, "no context");
    assert_int_equal(driver->context_push(context), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(instructions_keep_to_the_manual_at_the_edges),
        TEST(lanes_meet_again_whatever_the_layout),
        TEST(shuffles_and_votes_respect_groups),
        TEST(global_traffic_is_whole_sectors),
        TEST(atomics_see_each_other),
        TEST(bank_conflicts_are_extra_passes),
        TEST(bad_addresses_fault),
        TEST(noncoherent_memory_must_not_be_written),
        TEST(shared_races_fault),
        TEST(divergent_barriers_and_shuffles_fault),
        TEST(launches_keep_to_the_limits),
        TEST(unknown_ptx_is_refused_by_name),
        TEST(streams_defer_work_and_keep_their_faults),
        TEST(graphs_replay_what_was_captured),
        TEST(memory_is_limited_and_needs_a_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
