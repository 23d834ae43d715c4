// Programs on complex numbers give the same results in the reference evaluator before and after splitting.
#include "expansion.h"

#include "formats/hlo.h"
#include "ir/verify.h"
#include "passes/passes.h"

#include <complex.h>
#include <stdio.h>
#include <string.h>

static void assert_no_complex(const Graph *graph, bool is_entry) {
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (type_is_complex(node->shape.type))
            assert_true(is_entry && (node->opcode == OP_PARAMETER || node->opcode == OP_BITCAST_CONVERT));
        for (int used = 0; used < node->graph_count; used++)
            assert_no_complex(node->graphs[used], false);
    }
}

static double complex element_at(Shape shape, const void *array, int64_t index) {
    ElementType part = type_real_part(shape.type);
    if (part == shape.type)
        return bits_to_double(part, load_bits(part, array, index));
    return __builtin_complex(bits_to_double(part, load_bits(part, array, 2 * index)),
                             bits_to_double(part, load_bits(part, array, 2 * index + 1)));
}

typedef double (*Sampler)(uint64_t *state);

static double small_whole(uint64_t *state) {
    return (double)(random_bits(state) % 7) - 3;
}

static double moderate(uint64_t *state) {
    return ldexp((double)(int32_t)random_bits(state), -28 - (int)(random_bits(state) % 16));
}

// Squares of these overflow or vanish in f32.
static double extreme(uint64_t *state) {
    return ldexp((double)(int32_t)random_bits(state), (int)(random_bits(state) % 220) - 130);
}

static double special(uint64_t *state) {
    static const double values[] = {0, -0.0, 1, -2, -800, INFINITY, -INFINITY, NAN};
    return values[random_bits(state) % COUNT_OF(values)];
}

static void **run(Module *module, const void *const *arguments) {
    Error error = {0};
    void **results = NEW_ARRAY(&module->arena, void *, module->entry->result_count);
    for (int at = 0; at < module->entry->result_count; at++)
        results[at] = arena_allocate(&module->arena, (size_t)shape_bytes(module->entry->results[at]->shape));
    if (!reference_run(module->entry, arguments, results, &error))
        fail_msg("%s", error.message);
    return results;
}

// Errors are relative to the size of each expected element, where that is finite.
static void check(const char *text, Sampler sampler, double tolerance) {
    Module module;
    Error error = {0};
    assert_true(module_open(&module, &error));
    if (!hlo_read(&module, text, strlen(text), &error))
        fail_msg("%s\nline %d: %s", text, error.position.line, error.message);
    const Graph *original = module.entry;
    const void **arguments = NEW_ARRAY(&module.arena, const void *, original->parameter_count);
    uint64_t state = 0;
    for (int at = 0; at < original->parameter_count; at++) {
        Shape shape = original->nodes[at]->shape;
        ElementType part = type_real_part(shape.type);
        void *data = arena_allocate(&module.arena, (size_t)shape_bytes(shape));
        for (int64_t index = 0; index < shape_bytes(shape) / type_bytes(part); index++)
            store_bits(part, data, index, bits_from_double(part, sampler(&state)));
        arguments[at] = data;
    }
    void **expected = run(&module, arguments);
    if (!split_complex(&module, &(PassOptions){0}, &error) || !verify_graph(module.entry, &error))
        fail_msg("%s\n%s", text, error.message);
    assert_no_complex(module.entry, true);
    void **actual = run(&module, arguments);
    for (int at = 0; at < original->result_count; at++) {
        Shape shape = original->results[at]->shape;
        assert_true(shapes_equal(shape, module.entry->results[at]->shape));
        for (int64_t index = 0; index < shape_elements(shape); index++) {
            double complex got = element_at(shape, actual[at], index),
                           wanted = element_at(shape, expected[at], index);
            if (isfinite(cabs(wanted)) ? !(cabs(got - wanted) <= tolerance * (cabs(wanted) + 0x1p-126))
                                       : isfinite(cabs(got)))
                fail_msg("%s\nresult %d, element %ld is %g%+gi, not %g%+gi", text, at, index, creal(got),
                         cimag(got), creal(wanted), cimag(wanted));
        }
    }
    module_release(&module);
}

static void check_function(const char *name, const char *operands, Sampler sampler, double ulps) {
    for (ElementType type = TYPE_C64; type <= TYPE_C128; type++) {
        const char *from = type_info[type].name,
                   *to = strcmp(name, "abs") == 0 ? type_info[type_real_part(type)].name : from;
        char text[256];
        (void)snprintf(text, sizeof text,
                       "main {\n x = %s[500] parameter(0)\ny = %s[500] parameter(1)\nz = %s[500] %s(%s)\n}",
                       from, from, to, name, operands);
        check(text, sampler, ldexp(ulps, -type_info[type].mantissa_bits));
    }
}

TEST(functions_agree) {
    static const char *const names[] = {"abs",  "sign",         "sqrt",        "rsqrt",
                                        "log",  "log-plus-one", "exponential", "exponential-minus-one",
                                        "sine", "cosine",       "tan",         "tanh"};
    static const Sampler samplers[] = {small_whole, moderate, extreme, special};
    for (int sampler = 0; sampler < COUNT_OF(samplers); sampler++) {
        for (int at = 0; at < COUNT_OF(names); at++)
            check_function(names[at], "x", samplers[sampler], 8);
        check_function("divide", "x, y", samplers[sampler], 4);
    }
    check_function("multiply", "x, y", moderate, 2);
    check_function("logistic", "x", moderate, 64);
    check_function("power", "x, y", moderate, 128);
    check_function("atan2", "x, y", moderate, 1 << 16);
}

TEST(exact_ops_agree) {
    check("main {\n x = c64[3,4] parameter(0)\n y = c64[3,4] parameter(1)\n start = s32[] parameter(2)\n"
          "same = pred[3,4] compare(x, y), direction=EQ\n differs = pred[3,4] compare(x, y), direction=NE\n"
          "chosen = c64[3,4] select(same, x, y)\n negated = c64[3,4] negate(chosen)\n"
          "real = f32[3,4] real(x)\n imaginary = f32[3,4] imag(x)\n swapped = c64[3,4] complex(imaginary, "
          "real)\n"
          "wide = c128[3,4] convert(x)\n whole = s32[3,4] convert(x)\n back = c64[3,4] convert(whole)\n"
          "fill = c64[] constant((1, -2))\n padded = c64[5,7] pad(x, fill), padding=1_1_0x0_0_1\n"
          "piece = c64[2,2] dynamic-slice(padded, start, start), dynamic_slice_sizes={2,2}\n"
          "counted = c64[3,4] iota(), iota_dimension=1\n joined = c64[6,4] concatenate(counted, x), "
          "dimensions={0}\n"
          "product = c64[3,3] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
          "words = u32[3,4,2] bitcast-convert(x)\n halves = s16[3,4,4] bitcast-convert(x)\n"
          "again = c64[3,4] bitcast-convert(halves)\n"
          "ROOT all = (pred[3,4], c64[3,4], c64[3,4], c128[3,4], c64[3,4], c64[2,2], c64[6,4], c64[3,3], "
          "u32[3,4,2], c64[3,4])"
          " tuple(differs, negated, swapped, wide, back, piece, joined, product, words, again)\n}",
          small_whole, 0);
    check("main {\n x = c64[1,6,2] parameter(0)\n y = c64[3,2,2] parameter(1)\n"
          "z = c64[1,4,2] convolution(x, y), window={size=3}, dim_labels=b0f_0io->b0f\n}",
          small_whole, 0);
}

#define SCALAR_GRAPH(name, root) name " {\n a = c64[] parameter(0)\n b = c64[] parameter(1)\n" root "\n}\n"

TEST(ops_with_graphs_agree) {
    check(
        SCALAR_GRAPH("sum", "ROOT c = c64[] add(a, b)") SCALAR_GRAPH("times", "ROOT c = c64[] multiply(a, b)")
            SCALAR_GRAPH(
                "before",
                "p = f32[] real(a)\n q = f32[] imag(b)\n r = f32[] imag(a)\n ROOT c = pred[] compare(r, q), "
                "direction=LT") "replace {\n a = c64[] parameter(0)\n ROOT b = c64[] parameter(1)\n}\n"
                                "ENTRY main {\n x = c64[4,6] parameter(0)\n y = c64[4,3] parameter(1)\n "
                                "first = c64[] parameter(2)\n"
                                "one = c64[] constant((1, 0))\n zero = c64[] constant((0, 0))\n rows = "
                                "s32[2] constant({3, 1})\n"
                                "total = c64[4] reduce(x, first), dimensions={1}, to_apply=sum\n"
                                "product = c64[6] reduce(x, one), dimensions={0}, to_apply=times\n"
                                "pooled = c64[4,3] reduce-window(x, one), window={size=1x2 stride=1x2}, "
                                "to_apply=times\n"
                                "mapped = c64[4,3] map(pooled, y), dimensions={0,1}, to_apply=times\n"
                                "sorted = c64[4,6] sort(x), dimensions={1}, is_stable=true, to_apply=before\n"
                                "two = c64[2] slice(product), slice={[0:2]}\n"
                                "set = c64[4] scatter(total, rows, two), update_window_dims={}, "
                                "inserted_window_dims={0},"
                                " scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=replace\n"
                                "scaled = c64[4] scatter(total, rows, two), update_window_dims={}, "
                                "inserted_window_dims={0},"
                                " scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=times\n"
                                "spread = c64[4,6] select-and-scatter(x, y, zero), window={size=1x3 "
                                "stride=1x2 pad=0_0x1_0}, select=before, scatter=sum\n"
                                "ROOT all = (c64[4,3], c64[4,6], c64[4], c64[4], c64[4,6]) tuple(mapped, "
                                "sorted, set, scaled, spread)\n}",
        small_whole, 0);
}

TEST(control_flow_agrees) {
    check("square {\n z = c128[2] parameter(0)\n ROOT r = c128[2] multiply(z, z)\n}\n"
          "flip {\n z = c128[2] parameter(0)\n ROOT r = c128[2] reverse(z), dimensions={0}\n}\n"
          "more {\n s = (c128[2], s32[]) parameter(0)\n i = s32[] get-tuple-element(s), index=1\n"
          "n = s32[] constant(3)\n ROOT c = pred[] compare(i, n), direction=LT\n}\n"
          "step {\n s = (c128[2], s32[]) parameter(0)\n z = c128[2] get-tuple-element(s), index=0\n"
          "i = s32[] get-tuple-element(s), index=1\n one = s32[] constant(1)\n next = s32[] add(i, one)\n"
          "w = c128[2] conditional(i, z, z), branch_computations={flip, square}\n"
          "ROOT t = (c128[2], s32[]) tuple(w, next)\n}\n"
          "ENTRY main {\n z = c128[2] parameter(0)\n zero = s32[] constant(0)\n s = (c128[2], s32[]) "
          "tuple(z, zero)\n"
          "ROOT w = (c128[2], s32[]) while(s), condition=more, body=step\n}",
          small_whole, 0);
}

TEST(real_programs_are_left_alone) {
    Module module;
    Error error = {0};
    assert_true(module_open(&module, &error));
    const Graph *graph =
        operation_graph(&module, (Operation){OP_EXP, TYPE_F32, TYPE_F32, {0}}, INTEGERS(3), false);
    module.entry = graph;
    assert_true(split_complex(&module, &(PassOptions){0}, &error));
    assert_ptr_equal(module.entry, graph);
    module_release(&module);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_agree), cmocka_unit_test(exact_ops_agree),
                                       cmocka_unit_test(ops_with_graphs_agree),
                                       cmocka_unit_test(control_flow_agrees),
                                       cmocka_unit_test(real_programs_are_left_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
