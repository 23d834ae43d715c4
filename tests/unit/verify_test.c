// The verifier, driven through the reader, which has it check or infer every instruction.
#include "hlo_testing.h"

#include "ir/builder.h"

// The values and computations that the cases below use.
static const char *in_context(const char *operation) {
    static char text[2000];
    snprintf(
        text, sizeof text,
        "sum { a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) }"
        "difference { a = f32[] parameter(0) b = f32[] parameter(1) c = subtract(a, b) }"
        "less { a = f32[] parameter(0) b = f32[] parameter(1) c = compare(a, b), direction=LT }"
        "same { a = f32[] parameter(0) }"
        "finite { a = is-finite(f32[] parameter(0)) }"
        "e { x = f32[4,6] parameter(0)  n = s32[4,6] parameter(1)  p = pred[4,6] parameter(2)"
        "  z = c64[4,6] parameter(3)  f = f32[] parameter(4)  i = s32[] parameter(5)"
        "  starts = s32[3,1] parameter(6)  image = f32[2,4,8] parameter(7)  kernel = f32[6,2,3] parameter(8)"
        "  empty = f32[0,6] parameter(9)  huge = f32[2147483648] parameter(10)\n r = %s }",
        operation);
    return text;
}

#define ROWS "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1"
#define TO_ROWS                                                                                              \
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
#define LABELS "dim_labels=bf0_oi0->bf0"

static void results_are_inferred(void **state) {
    static const char *const cases[][2] = {
        {"add(p, multiply(p, maximum(p, p)))", "pred[4,6]"},
        {"abs(z)", "f32[4,6]"},
        {"imag(x)", "f32[4,6]"},
        {"power(n, n)", "s32[4,6]"},
        {"complex(f, f)", "c64[]"},
        {"s4[4,6,8] bitcast-convert(x)", "s4[4,6,8]"},
        {"f32[5,3,7] broadcast(f32[3,1] convert(starts)), dimensions={1,0}", "f32[5,3,7]"},
        {"slice(x), slice={[4:4], [1:6:2]}", "f32[0,3]"},
        {"pad(x, f), padding=-5_1_2x0_-6", "f32[6,0]"},
        {"pad(empty, f), padding=1_1_9x0_0", "f32[2,6]"},
        {"concatenate(x, empty, x), dimensions={0}", "f32[8,6]"},
        {"gather(x, starts), " ROWS ", slice_sizes={1,5}", "f32[3,5]"},
        {"gather(x, i), offset_dims={0,1}, collapsed_slice_dims={}, start_index_map={1}, index_vector_dim=0,"
         " slice_sizes={2,0}",
         "f32[2,0]"},
        {"scatter(empty, starts, f32[3,6] broadcast(f)), " TO_ROWS ", to_apply=sum", "f32[0,6]"},
        {"reduce(x, f), dimensions={1,0}, to_apply=difference", "f32[]"},
        {"reduce-window(x, f), window={size=5x2 stride=1x2 pad=0_0x1_-1 lhs_dilate=1x2}, to_apply=sum",
         "f32[0,5]"},
        {"reduce-window(f, f), to_apply=sum", "f32[]"},
        {"map(x), to_apply=finite", "pred[4,6]"},
        {"dot(x, z), lhs_batch_dims={1}, rhs_batch_dims={1}", "c64[6,4,4]"},
        {"convolution(image, kernel), window={size=3 stride=2}, " LABELS ", feature_group_count=2",
         "f32[2,6,3]"},
        {"convolution(kernel, kernel), window={size=3}, " LABELS ", batch_group_count=3", "f32[2,6,1]"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++)
        assert_string_equal(shape_text(read_good(*state, in_context(cases[at][0]))->results[0]->shape).text,
                            cases[at][1]);
}

static void unsound_nodes_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"^add(x, x, x)", "add takes 2 operands, found 3"},
        {"^add(x, n)", "add needs operand 1 to be f32[4,6], found s32[4,6]"},
        {"^add(x, bf16[4,6] convert(x))", "found bf16[4,6]"},
        {"^subtract(p, p)", "subtract is not defined on pred"},
        {"^sine(n)", "not defined on s32"},
        {"^and(x, x)", "not defined on f32"},
        {"^remainder(z, z)", "not defined on c64"},
        {"^fma(n, n, n)", "not defined on s32"},
        {"^select(n, x, x)", "operand 0 to be pred[4,6]"},
        {"(f32[], f32[]) ^abs(f)", "gives 1 result, but its shape has 2"},
        {"f64[4] ^bitcast-convert(x)", "last dimension of size 2"},
        {"pred[4,6,4] ^bitcast-convert(x)", "cannot give pred"},
        {"^reduce-precision(x), exponent_bits=0, mantissa_bits=1", "at least one exponent bit"},
        {"s32[2] ^iota(), iota_dimension=1", "out of range for rank 1"},
        {"f32[6,4] ^broadcast(x), dimensions={0,1}", "cannot map dimension 0"},
        {"f32[25] ^reshape(x)", "changes the number of elements"},
        {"^transpose(x), dimensions={1,1}", "dimension 1 a second time"},
        {"^transpose(x), dimensions={0}", "needs 2 entries in dimensions, found 1"},
        {"^reverse(x), dimensions={-1}", "out of range"},
        {"^slice(x), slice={[0:5], [0:6]}", "cannot take [0:5:1] of dimension 0"},
        {"^slice(x), slice={[0:4], [0:6:0]}", "cannot take [0:6:0]"},
        {"^pad(x, f), padding=-5_0x0_0", "negative"},
        {"^pad(x, f), padding=0_0_-1x0_0", "negative interior"},
        {"^pad(x, f), padding=0_0_4000000000000000000x0_0", "too large"},
        {"^pad(x, i), padding=0_0x0_0", "operand 1 to be f32[]"},
        {"^concatenate(), dimensions={0}", "at least one operand"},
        {"^concatenate(x, empty), dimensions={1}", "found f32[0,6]"},
        {"^concatenate(x, f), dimensions={1}", "found f32[]"},
        {"^dynamic-slice(x, i), dynamic_slice_sizes={1,1}", "takes 3 operands, found 2"},
        {"^dynamic-slice(x, i, f), dynamic_slice_sizes={1,1}", "integer indices"},
        {"^dynamic-slice(x, i, i), dynamic_slice_sizes={5,1}", "cannot fit a slice of size 5"},
        {"^dynamic-update-slice(empty, x, i, i)", "cannot fit"},
        {"^dynamic-update-slice(x, n, i, i)", "operand 1 to be f32[4,6]"},
        {"^gather(x, starts), " ROWS ", slice_sizes={2,6}", "slice size of 1 in dimension 0"},
        {"^gather(empty, starts), " ROWS ", slice_sizes={0,6}", "slice size of 1 in dimension 0"},
        {"^gather(x, starts), " ROWS ", slice_sizes={1,7}", "cannot fit"},
        {"^gather(x, n), " ROWS ", slice_sizes={1,6}", "index vectors of size 6"},
        {"^gather(x, i), " ROWS ", slice_sizes={1,6}", "index_vector_dim"},
        {"^gather(x, starts), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, "
         "index_vector_dim=1,"
         " operand_batching_dims={1}, start_indices_batching_dims={0}, slice_sizes={1,1}",
         "different sizes"},
        {"^gather(x, starts), offset_dims={2,1}, collapsed_slice_dims={}, start_index_map={0},"
         " index_vector_dim=1, slice_sizes={1,1}",
         "ascending order"},
        {"^scatter(x, starts), " TO_ROWS ", to_apply=sum", "as many updates"},
        {"^scatter(x, starts, f), " TO_ROWS ", to_apply=sum", "updates of rank 2"},
        {"^scatter(x, starts, x), " TO_ROWS ", to_apply=sum", "operand 2 to be f32[3,6]"},
        {"^scatter(x, starts, f32[3,7] broadcast(f)), " TO_ROWS ", to_apply=sum", "cannot fit"},
        {"^reduce(x), dimensions={0}, to_apply=sum", "one initial value"},
        {"^reduce(x, f), dimensions={0}, to_apply=same", "with 2 parameters, found 1"},
        {"^reduce(x, f), dimensions={0}, to_apply=less", "result 0 of its computation to be f32[]"},
        {"^reduce(n, i), dimensions={0}, to_apply=sum", "parameter 0 of its computation to be s32[]"},
        {"^reduce-window(x, f), window={size=2}, to_apply=sum", "2 entries in window"},
        {"^reduce-window(x, f), window={size=2x2 stride=0x1}, to_apply=sum", "has 0 in dimension 0"},
        {"^reduce-window(huge, f), window={size=2147483648 pad=2147483648_0}, to_apply=sum", "62 bits"},
        {"^select-and-scatter(x, x, f), window={size=2x2}, select=less, scatter=sum", "to be f32[3,5]"},
        {"^sort(x), dimensions={0}, to_apply=sum", "to be pred[]"},
        {"^sort(x), dimensions={}, to_apply=less", "1 entry in dimensions"},
        {"^map(x, empty), to_apply=sum", "found f32[0,6]"},
        {"^topk(x), k=7", "cannot take 7 of 6"},
        {"^topk(huge), k=1", "in s32"},
        {"^dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={1}", "cannot pair dimension 0"},
        {"^dot(x, x), lhs_contracting_dims={0}", "1 entry in the contracting dimensions"},
        {"f32[4,6,4,6] ^dot(z, z)", "cannot give f32"},
        {"^dot(huge, huge)", "62 bits"},
        {"^convolution(image, kernel), window={size=3}, " LABELS, "4 input features"},
        {"^convolution(image, kernel), window={size=2}, " LABELS ", feature_group_count=2", "its kernel"},
        {"^convolution(kernel, kernel), window={size=3}, " LABELS ", batch_group_count=4", "does not divide"},
        {"^convolution(kernel, kernel), window={size=3}, " LABELS ", batch_group_count=0", "positive group"},
        {"^call(f), to_apply=sum", "passes 1 argument to a computation that takes 2"},
        {"^while(f), condition=same, body=same", "the condition's result is f32[]"},
        {"^while(f), condition=finite, body=finite", "the body's result is pred[]"},
        {"^conditional(f, f), branch_computations={same}", "operand 0 to be s32[]"},
        {"^conditional(is-finite(f), f), true_computation=same", "needs 2 branches"},
        {"^conditional(i, f, f), branch_computations={same, finite}", "a branch's result"},
        {"f32[2,2,3,4] ^slide(x), strides={1,1}, dilations={1,2}", "past the end of dimension 1"},
        {"^prefix-scan(x), dimension=0, to_apply=difference", "one commutative op"},
        {"s32[4,2] ^argsort(x)", "with no comparator is not defined on f32"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++)
        expect_refusal(in_context(cases[at][0]), cases[at][1]);
}

static void graphs_are_checked_throughout(void **state) {
    const Graph *graph = read_good(*state, in_context("reduce(x, f), dimensions={0}, to_apply=sum"));
    Node *inner = graph->results[0]->graphs[0]->results[0];
    Error error = {0};
    inner->opcode = OP_XOR;
    assert_false(verify_graph(graph, &error));
    assert_string_equal(error.message, "xor is not defined on f32");

    Builder builder = builder_open(*state, &(Error){0});
    Node *own = build_parameter(&builder, inner->shape);
    Node *root = build_binary(&builder, OP_MULTIPLY, own, inner->operands[0]);
    error = (Error){0};
    assert_false(verify_graph(builder_finish(&builder, 1, &root), &error));
    assert_non_null(strstr(error.message, "a node of another graph"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MODULE_TEST(results_are_inferred),
        cmocka_unit_test(unsound_nodes_are_refused),
        MODULE_TEST(graphs_are_checked_throughout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
