// What the check lets through, and what it does not.
#include "reference_testing.h"

static void expect(void **state, const char *instructions, const char *allowed, const char *refused) {
    const Graph *graph = read_instructions(*state, instructions);
    Shape shape = graph->results[0]->shape;
    Error error = {0};
    if (!reference_check(graph, NULL, (const void *[]){read_literal(*state, shape, allowed)}, &error))
        fail_msg("%s\n%s", instructions, error.message);
    if (reference_check(graph, NULL, (const void *[]){read_literal(*state, shape, refused)}, &error))
        fail_msg("%s\npasses with %s", instructions, refused);
}

static void exact_ops_allow_nothing(void **state) {
    expect(state, "r = f32[] divide(f32[] constant(1), f32[] constant(3))", "0.33333334", "0.33333331");
    expect(state, "r = f32[] multiply(f32[] constant(4097), f32[] constant(4097))", "16785408", "16785410");
    expect(state, "r = f32[] negate(f32[] constant(0))", "-0", "0");
    expect(state, "r = f32[] sqrt(f32[] constant(-1))", "-nan", "inf");
    expect(state,
           "r = f32[] reduce(f32[3] constant({8000000,-8000000,1}), f32[] constant(0)), dimensions={0}, "
           "to_apply=sum",
           "1", "1.0000001");
}

static void functions_get_their_ulps(void **state) {
    expect(state, "e = f32[] exponential(f32[] constant(0))", "1.0000005", "1.0000006");
    expect(state, "e = f32[] exponential(f32[] constant(0)) r = f32[] subtract(e, f32[] constant(1))", "4e-7",
           "6e-7");
    expect(state, "r = bf16[] exponential(bf16[] constant(1))", "2.71875", "2.703125");
    expect(state, "r = f32[] exponential(f32[] constant(-103))", "0", "1e-44");
    expect(state, "r = f32[] exponential(f32[] constant(88.72284))", "inf", "3.4e38");
    expect(state, "r = c64[] exponential(c64[] constant((0,0)))", "(1,1e-6)", "(1,1e-5)");
}

static void products_may_fuse_into_sums(void **state) {
    expect(state,
           "x = f32[] constant(4097) r = f32[] subtract(f32[] multiply(x, x), f32[] constant(16785408))", "1",
           "3");
}

static void sums_may_be_reordered(void **state) {
    expect(state,
           "r = f32[] reduce(f32[3] constant({1e8,1,-1e8}), f32[] constant(0)), dimensions={0}, "
           "to_apply=sum",
           "0", "100");
    expect(state,
           "r = f32[] reduce(f32[2] constant({1,-1}), f32[] constant(0)), dimensions={0}, to_apply=sum", "-0",
           "1e-30");
    expect(state,
           "r = f32[] reduce(f32[2] constant({inf,-inf}), f32[] constant(0)), dimensions={0}, to_apply=sum",
           "nan", "inf");
    expect(state,
           "x = f32[100000] broadcast(f32[] constant(0.1)), dimensions={} "
           "r = f32[] reduce(x, f32[] constant(0)), dimensions={0}, to_apply=sum",
           "10000.01", "9998.557");
    expect(state,
           "x = f32[2] constant({0.1,0.2}) r = f32[] dot(x, x), lhs_contracting_dims={0}, "
           "rhs_contracting_dims={0}",
           "0.050000005", "0.05000002");
    expect(state,
           "r = f32[] reduce(f32[2] constant({0.1,0.7}), f32[] constant(3)), dimensions={0}, "
           "to_apply=product",
           "0.21000001", "0.2100001");
}

static void doubt_spreads_no_further_than_it_must(void **state) {
    expect(state, "e = f32[] exponential(f32[] constant(0)) r = s32[] convert(e)", "0", "2");
    expect(state,
           "e = f32[] exponential(f32[] constant(0)) "
           "r = f32[] floor(f32[] add(e, f32[] constant(0.5)))",
           "1", "0");
    expect(state,
           "e = f32[] exponential(f32[] constant(0)) "
           "p = pred[] compare(e, f32[] constant(1)), direction=EQ "
           "r = s32[] select(p, s32[] constant(4), s32[] constant(6))",
           "4", "7");
    expect(state, "e = f32[] exponential(f32[] constant(0)) r = pred[] compare(e, e), direction=NE", "false",
           "true");
    expect(state,
           "x = f32[4] exponential(f32[4] constant({1,0,1,2})) i = s32[4] iota(), iota_dimension=0 "
           "s = (f32[4], s32[4]) sort(x, i), dimensions={0}, to_apply=by_key "
           "r = s32[4] get-tuple-element(s), index=1",
           "{1,2,0,3}", "{1,0,3,2}");
    expect(state,
           "i = s32[2] convert(f32[2] exponential(f32[2] constant({0,0.5}))) "
           "r = s32[2] gather(s32[2] constant({7,8}), i), offset_dims={}, collapsed_slice_dims={0}, "
           "start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
           "{7,8}", "{8,7}");
}

static void a_doubtful_branch_is_counted_as_undetermined(void **state) {
    const Graph *graph =
        read_instructions(*state, "e = f32[] exponential(f32[] constant(0)) "
                                  "x = s32[] constant(3) i = s32[] convert(e) "
                                  "c = s32[] conditional(i, x, x), branch_computations={negated, squared} "
                                  "r = (s32[], f32[], s32[]) tuple(x, e, c)");
    Coverage coverage = {0};
    const void *results[] = {&(int32_t){3}, &(float){1}, &(int32_t){-3}};
    assert_true(reference_check_coverage(graph, NULL, results, &coverage, &(Error){0}));
    assert_memory_equal(&coverage, (&(Coverage){.exact = 1, .bounded = 1, .undetermined = 1}),
                        sizeof coverage);
}

static void the_message_names_the_element(void **state) {
    const Graph *graph = read_instructions(*state, "x = s4[] parameter(0) y = f32[2,2] parameter(1)\n"
                                                   "r = (s4[], f32[2,2]) tuple(x, f32[2,2] rsqrt(y))");
    const void *arguments[] = {&(uint8_t){0x05}, (float[]){1, 1, 1, 0.25F}};
    const void *results[] = {&(uint8_t){0xf5}, (float[]){1, 1, 1, 2.5F}}; // Bits above an s4 do not count.
    Error error = {0};
    assert_false(reference_check(graph, arguments, results, &error));
    assert_string_equal(error.message,
                        "result 1, f32[2,2], at [1,1]: got 2.5, wanted 2, allowed error 9.54e-07");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MODULE_TEST(exact_ops_allow_nothing),
        MODULE_TEST(functions_get_their_ulps),
        MODULE_TEST(products_may_fuse_into_sums),
        MODULE_TEST(sums_may_be_reordered),
        MODULE_TEST(doubt_spreads_no_further_than_it_must),
        MODULE_TEST(a_doubtful_branch_is_counted_as_undetermined),
        MODULE_TEST(the_message_names_the_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
