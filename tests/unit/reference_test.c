// The reference evaluator against values worked out from each op's definition.
#include "ir/builder.h"
#include "reference/element.h"
#include "reference/random_input.h"
#include "reference_testing.h"

#include <math.h>

// The evaluator must give the literal bit for bit, and the check must take it but not a wrong last element.
static void expect(void **state, const char *instructions, const char *literal) {
    Module *module = *state;
    const Graph *graph = read_instructions(module, instructions);
    Shape shape = graph->results[0]->shape;
    size_t bytes = (size_t)shape_bytes(shape);
    void *wanted = read_literal(module, shape, literal), *got = arena_allocate(&module->arena, bytes);
    Error error = {0};
    if (!reference_run(graph, NULL, &got, &error) || memcmp(got, wanted, bytes) != 0 ||
        !reference_check(graph, NULL, (const void *[]){wanted}, &error))
        fail_msg("%s\ndoes not give %s. %s", instructions, literal, error.message);
    int64_t last = shape_elements(shape) - 1;
    Element element = load_element(shape.type, wanted, last);
    element.bits ^= type_is_float(shape.type) ? (uint64_t)1 << type_info[shape.type].mantissa_bits : 1;
    store_element(shape.type, wanted, last, element);
    if (reference_check(graph, NULL, (const void *[]){wanted}, &error))
        fail_msg("%s\npasses with a wrong last element", instructions);
}

static void integers_never_trap(void **state) {
    expect(state, "x = s8[4] constant({7,-7,5,-128}) y = s8[4] constant({2,2,0,-1}) r = s8[4] divide(x, y)",
           "{3,-3,-1,-128}");
    expect(state,
           "x = s64[3] constant({-7,5,-9223372036854775808}) y = s64[3] constant({2,0,-1}) "
           "r = s64[3] remainder(x, y)",
           "{-1,5,0}");
    expect(state, "x = u4[2] constant({15,3}) y = u4[2] constant({15,6}) r = u4[2] multiply(x, y)", "{1,2}");
    expect(state, "x = s32[3] constant({1,1,1}) y = s32[3] constant({31,32,-1}) r = s32[3] shift-left(x, y)",
           "{-2147483648,0,0}");
    expect(state,
           "x = u8[3] constant({128,128,64}) y = u8[3] constant({1,200,9}) "
           "r = u8[3] shift-right-arithmetic(x, y)",
           "{192,255,0}");
    expect(state,
           "x = s4[2] constant({-1,-1}) y = s4[2] constant({1,4}) "
           "r = s4[2] shift-right-logical(x, y)",
           "{7,0}");
    expect(state,
           "x = s32[5] constant({3,2,-1,-1,0}) y = s32[5] constant({4,-1,-3,-2,0}) "
           "r = s32[5] power(x, y)",
           "{81,0,-1,1,1}");
    expect(state, "x = s4[3] constant({0,1,-1}) r = s4[3] count-leading-zeros(x)", "{4,3,0}");
    expect(state, "x = s16[2] constant({-1,5}) r = s16[2] popcnt(x)", "{16,2}");
}

static void floats_round_after_each_op(void **state) {
    expect(state, "x = bf16[3] constant({256,256,258}) y = bf16[3] constant({1,3,1}) r = bf16[3] add(x, y)",
           "{256,260,260}");
    expect(state,
           "x = f16[2] constant({256,0.00006103515625}) y = f16[2] constant({256,0.5}) "
           "r = f16[2] multiply(x, y)",
           "{inf,0.000030517578125}");
    expect(state,
           "x = f32[4] constant({nan,1,-0,0}) y = f32[4] constant({1,nan,0,-0}) "
           "r = f32[4] maximum(x, y)",
           "{nan,nan,0,0}");
    expect(state,
           "x = f32[4] constant({nan,-0,0,2}) y = f32[4] constant({1,0,-0,3}) "
           "r = f32[4] minimum(x, y)",
           "{nan,-0,-0,2}");
    expect(state, "x = f64[2] constant({-7.5,1}) y = f64[2] constant({2,inf}) r = f64[2] remainder(x, y)",
           "{-1.5,1}");
    expect(state, "x = f32[3] constant({0.5,-0.5,2.5}) r = f32[3] round-nearest-even(x)", "{0,-0,2}");
    expect(state, "x = f32[3] constant({0.5,-0.25,2.5}) r = f32[3] round-nearest-afz(x)", "{1,-0,3}");
    expect(state, "x = f32[3] constant({-inf,0,inf}) r = f32[3] logistic(x)", "{0,0.5,1}");
    expect(state, "x = bf16[2] constant({1,-inf}) r = bf16[2] exponential(x)", "{2.71875,0}");
    expect(state,
           "x = f32[4] constant({1.125,1.375,65536,1e-5}) "
           "r = f32[4] reduce-precision(x), exponent_bits=5, mantissa_bits=2",
           "{1,1.5,inf,0}");
    expect(state, "x = f32[] constant(4097) r = f32[] fma(x, x, f32[] constant(-16785408))", "1");
    expect(state,
           "x = f32[3] constant({-0,nan,inf}) y = f32[3] constant({0,1,nan}) "
           "r = pred[3] compare(x, y), direction=LT",
           "{false,false,false}");
    expect(state,
           "x = f32[3] constant({-0,nan,inf}) y = f32[3] constant({0,1,nan}) "
           "r = pred[3] compare(x, y), direction=LT, type=TOTALORDER",
           "{true,false,true}");
    expect(state, "x = c64[1] constant({(1,2)}) y = c64[1] constant({(3,-4)}) r = c64[1] multiply(x, y)",
           "{(11,2)}");
}

static void conversions_saturate_or_keep_bits(void **state) {
    expect(state, "x = f32[4] constant({nan,-1e9,1e9,-2.9}) r = s8[4] convert(x)", "{0,-128,127,-2}");
    expect(state, "x = s32[3] constant({9,-1,256}) r = s4[3] convert(x)", "{-7,-1,0}");
    expect(state, "x = s64[1] constant({4611686293305294849}) r = f32[1] convert(x)",
           "{4611686568183201792}");
    expect(state, "x = f32[3] constant({448,1000,0.001}) r = f8e4m3fn[3] convert(x)",
           "{448,nan,0.001953125}");
    expect(state, "r = u8[4] bitcast-convert(f32[] constant(1))", "{0,0,128,63}");
    expect(state, "r = u8[] bitcast-convert(s4[2] constant({-1,2}))", "47");
    expect(state, "r = c64[] bitcast-convert(f32[2] constant({1,2}))", "(1,2)");
}

static void movement(void **state) {
    expect(state, "m = s32[2,3] constant({{1,2,3},{4,5,6}}) r = s32[3,2] transpose(m), dimensions={1,0}",
           "{{1,4},{2,5},{3,6}}");
    expect(state, "m = s32[2,3] constant({{1,2,3},{4,5,6}}) r = s32[2,3] reverse(m), dimensions={1}",
           "{{3,2,1},{6,5,4}}");
    expect(state, "m = s32[2,3] constant({{1,2,3},{4,5,6}}) r = s32[1,2] slice(m), slice={[1:2], [0:3:2]}",
           "{{4,6}}");
    expect(state, "m = s32[2,3] constant({{1,2,3},{4,5,6}}) r = s32[2,2,3] broadcast(m), dimensions={0,2}",
           "{{{1,2,3},{1,2,3}},{{4,5,6},{4,5,6}}}");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "i = s32[2,1] iota(), iota_dimension=0 r = s32[2,4] concatenate(i, m), dimensions={1}",
           "{{0,1,2,3},{1,4,5,6}}");
    expect(state, "v = s32[4] constant({1,2,3,4}) r = s32[7] pad(v, s32[] constant(9)), padding=-1_1_1",
           "{9,2,9,3,9,4,9}");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[1,2] dynamic-slice(m, s32[] constant(-4), s32[] constant(7)), "
           "dynamic_slice_sizes={1,2}",
           "{{2,3}}");
    expect(state,
           "v = s32[4] constant({1,2,3,4}) "
           "r = s32[4] dynamic-update-slice(v, s32[2] constant({8,9}), u64[] "
           "constant(18446744073709551615))",
           "{1,2,8,9}");
}

static void gather_clamps_and_scatter_drops(void **state) {
    expect(state,
           "v = s32[4] constant({1,2,3,4}) "
           "r = s32[3,2] gather(v, s32[3] constant({-1,1,3})), offset_dims={1}, collapsed_slice_dims={}, "
           "start_index_map={0}, index_vector_dim=1, slice_sizes={2}",
           "{{1,2},{2,3},{3,4}}");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[2] gather(m, s32[1,2] constant({{2,0}})), offset_dims={}, collapsed_slice_dims={1}, "
           "start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={1}, "
           "index_vector_dim=0, slice_sizes={1,1}",
           "{3,4}");
    expect(state,
           "v = s32[4] constant({1,2,3,4}) "
           "r = s32[4] scatter(v, s32[3] constant({1,3,0}), s32[3,2] constant({{5,6},{7,7},{8,9}})), "
           "update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, "
           "index_vector_dim=1, to_apply=digits",
           "{18,259,36,4}");
}

static void reductions_take_the_initial_value_once_then_rows(void **state) {
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[] reduce(m, s32[] constant(7)), dimensions={1,0}, to_apply=digits",
           "7123456");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[3] reduce(m, s32[] constant(7)), dimensions={0}, to_apply=calls_digits",
           "{714,725,736}");
    expect(state,
           "x = s32[2,0] iota(), iota_dimension=0 r = s32[2] reduce(x, s32[] constant(7)), dimensions={1}, "
           "to_apply=add",
           "{7,7}");
    expect(state,
           "x = bf16[1000] broadcast(bf16[] constant(1)), dimensions={} "
           "r = bf16[] reduce(x, bf16[] constant(0)), dimensions={0}, to_apply=narrow_sum",
           "1000");
    expect(state,
           "r = f32[] reduce(f32[3] constant({2,-3,0.5}), f32[] constant(5)), dimensions={0}, "
           "to_apply=product",
           "-15");
    expect(state,
           "v = s32[4] constant({1,2,3,4}) "
           "r = s32[3] reduce-window(v, s32[] constant(9)), window={size=2 stride=2 pad=1_0 lhs_dilate=2 "
           "rhs_dilate=3}, to_apply=digits",
           "{92,93,94}");
    expect(state,
           "v = s32[4] constant({1,2,3,4}) "
           "r = s32[4] reduce-window(v, s32[] constant(0)), window={size=4 pad=0_3}, to_apply=add",
           "{10,9,7,4}");
    expect(state,
           "r = s32[4] select-and-scatter(s32[4] constant({5,5,9,1}), s32[3] constant({1,2,3}), s32[] "
           "constant(0)), window={size=2}, select=at_least, scatter=digits",
           "{1,0,23,0}");
    expect(state, "v = s32[4] constant({1,2,3,4}) r = s32[4] map(v, v), dimensions={0}, to_apply=digits",
           "{11,22,33,44}");
}

static void contractions(void **state) {
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[3,3] dot(m, m), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
           "{{17,22,27},{22,29,36},{27,36,45}}");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[3] dot(m, m), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={0}, "
           "rhs_contracting_dims={0}",
           "{17,29,45}");
    expect(state,
           "x = s8[2] constant({-128,100}) r = s32[] dot(x, x), lhs_contracting_dims={0}, "
           "rhs_contracting_dims={0}",
           "26384");
    expect(state,
           "x = bf16[5] constant({16,1,1,1,1}) r = bf16[] dot(x, x), lhs_contracting_dims={0}, "
           "rhs_contracting_dims={0}",
           "260");
    expect(state,
           "x = c64[2] constant({(1,2),(0,3)}) r = c64[] dot(x, x), lhs_contracting_dims={0}, "
           "rhs_contracting_dims={0}",
           "(-12,4)");
    expect(state,
           "r = f32[1,2,3] convolution(f32[1,2,3] constant({{{1,2,3},{4,5,6}}}), f32[2,1,2] "
           "constant({{{1,10}},{{100,1}}})), window={size=2 pad=1_0 rhs_reversal=1}, "
           "dim_labels=bf0_oi0->bf0, feature_group_count=2",
           "{{{1,12,23},{400,504,605}}}");
    expect(state,
           "m = s32[2,3] constant({{1,2,3},{4,5,6}}) "
           "r = s32[1,2] convolution(m, m), dim_labels=bf_oi->bf, batch_group_count=2",
           "{{14,77}}");
}

static void sorts_are_stable(void **state) {
    expect(state,
           "i = s32[5] iota(), iota_dimension=0 "
           "s = (f32[5], s32[5]) sort(f32[5] constant({2,0,-0,2,-1}), i), dimensions={0}, to_apply=by_key "
           "r = s32[5] get-tuple-element(s), index=1",
           "{4,1,2,0,3}");
    expect(state,
           "t = (f32[4], s32[4]) topk(f32[5] constant({-0,3,nan,0,3})), k=4, largest=true "
           "r = s32[4] get-tuple-element(t), index=1",
           "{2,1,4,3}");
}

static void control_flow(void **state) {
    expect(state,
           "x = s32[] constant(3) r = s32[] conditional(s32[] constant(-1), x, x), "
           "branch_computations={negated, squared}",
           "9");
    expect(state,
           "x = s32[] constant(3) r = s32[] conditional(pred[] constant(true), x, x), "
           "true_computation=negated, false_computation=squared",
           "-3");
    expect(state,
           "x = s32[2] negate(s32[2] constant({7,8})) s = (s32[], s32[2], s32[2]) tuple(s32[] constant(0), "
           "x, x) "
           "w = (s32[], s32[2], s32[2]) while(s), condition=below_five, body=swap_and_mark "
           "a = s32[2] get-tuple-element(w), index=1 b = s32[2] get-tuple-element(w), index=2 "
           "r = s32[6] concatenate(a, b, x), dimensions={0}",
           "{-7,3,0,4,-7,-8}");
}

static void expect_node(Node node, const Node *operand, const void *data, const int32_t *wanted) {
    int32_t got[8];
    node.operand_count = 1;
    node.operands = (Node *const *)&operand;
    assert_true(reference_run_node(&node, &data, (void *[]){got}, &(Error){0}));
    assert_memory_equal(got, wanted, (size_t)shape_bytes(node.shape));
}

static void ops_that_passes_make(void **state) {
    Builder builder = builder_open(*state, &(Error){0});
    const int32_t data[] = {3, 1, 4, 1, 5};
    Node *row = build_parameter(&builder, shape_of(TYPE_S32, INTEGERS(5)));
    Node *keys = build_parameter(&builder, shape_of(TYPE_U32, INTEGERS(1, 5)));
    const Graph *add = build_monoid(&builder, OP_ADD, TYPE_S32);
    expect_node((Node){.opcode = OP_SLIDE,
                       .shape = shape_of(TYPE_S32, INTEGERS(2, 2)),
                       .attributes = (Integers[]){INTEGERS(1), INTEGERS(3)}},
                row, data, (int32_t[]){3, 1, 1, 5});
    expect_node((Node){.opcode = OP_SCAN,
                       .shape = row->shape,
                       .graph_count = 1,
                       .graphs = &add,
                       .attributes = (Integers[]){INTEGERS(0), INTEGERS(true)}},
                row, data, (int32_t[]){14, 11, 10, 6, 5});
    expect_node((Node){.opcode = OP_ARGSORT, .shape = shape_of(TYPE_S32, INTEGERS(1, 3))}, keys, data,
                (int32_t[]){1, 3, 0});
}

static void a_huge_array_is_an_error(void **state) {
    const Graph *graph =
        read_instructions(*state, "x = s32[1000000000,1000000000] iota(), iota_dimension=0\n"
                                  "r = s32[] reduce(x, s32[] constant(0)), dimensions={0,1}, to_apply=add");
    Error error = {0};
    assert_false(reference_run(graph, NULL, (void *[]){&(int32_t){0}}, &error));
    assert_non_null(strstr(error.message, "out of memory"));
    assert_true(error.position.line > 0);
}

static void random_inputs_span_their_range(void **state) {
    static const struct {
        ElementType type;
        double low, high;
    } cases[] = {{TYPE_PRED, 0, 1}, {TYPE_S2, 0, 1},        {TYPE_U2, 0, 3},      {TYPE_S4, 0, 7},
                 {TYPE_U64, 0, 7},  {TYPE_BF16, -0.9, 1.1}, {TYPE_F64, -0.9, 1.1}};
    enum { COUNT = 10000 };
    Module *module = *state;
    double *data = NEW_ARRAY(&module->arena, double, COUNT),
           *other = NEW_ARRAY(&module->arena, double, COUNT);
    for (int at = 0; at < COUNT_OF(cases); at++) {
        Shape shape = shape_of(cases[at].type, INTEGERS(COUNT));
        fill_random(shape, 1, data);
        fill_random(shape, 2, other);
        assert_memory_not_equal(data, other, (size_t)shape_bytes(shape));
        fill_random(shape, 1, other);
        assert_memory_equal(data, other, (size_t)shape_bytes(shape));
        double low = INFINITY, high = -INFINITY;
        for (int index = 0; index < COUNT; index++) {
            double value = bits_to_double(shape.type, load_bits(shape.type, data, index));
            low = fmin(low, value);
            high = fmax(high, value);
        }
        assert_true(fabs(low - cases[at].low) < 0.01 && fabs(high - cases[at].high) < 0.01);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MODULE_TEST(integers_never_trap),
        MODULE_TEST(floats_round_after_each_op),
        MODULE_TEST(conversions_saturate_or_keep_bits),
        MODULE_TEST(movement),
        MODULE_TEST(gather_clamps_and_scatter_drops),
        MODULE_TEST(reductions_take_the_initial_value_once_then_rows),
        MODULE_TEST(contractions),
        MODULE_TEST(sorts_are_stable),
        MODULE_TEST(control_flow),
        MODULE_TEST(ops_that_passes_make),
        MODULE_TEST(a_huge_array_is_an_error),
        MODULE_TEST(random_inputs_span_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
