// What the tests of the reference evaluator share: programs without parameters, as short texts.
#pragma once

#include "hlo_testing.h"
#include "reference/agreement.h"
#include "reference/reference.h"

// The instructions of an entry, which may apply these computations. The last one is the result.
static inline const Graph *read_instructions(Module *module, const char *instructions) {
    static const char *const computations =
        "add { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] add(a, b) }\n"
        "digits { a = s32[] parameter(0) b = s32[] parameter(1)\n"
        "  c = s32[] add(s32[] multiply(a, s32[] constant(10)), b) }\n"
        "calls_digits { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] call(a, b), to_apply=digits "
        "}\n"
        "at_least { a = s32[] parameter(0) b = s32[] parameter(1) c = pred[] compare(a, b), direction=GE }\n"
        "negated { a = s32[] parameter(0) b = s32[] negate(a) }\n"
        "squared { a = s32[] parameter(0) b = s32[] multiply(a, a) }\n"
        "sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }\n"
        "product { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] multiply(a, b) }\n"
        "narrow_sum { a = bf16[] parameter(0) b = bf16[] parameter(1) c = bf16[] add(a, b) }\n"
        "by_key { a = f32[] parameter(0) b = f32[] parameter(1) i = s32[] parameter(2) j = s32[] "
        "parameter(3)\n"
        "  c = pred[] compare(a, b), direction=LT }\n"
        "below_five { s = (s32[], s32[2], s32[2]) parameter(0) i = s32[] get-tuple-element(s), index=0\n"
        "  c = pred[] compare(i, s32[] constant(5)), direction=LT }\n"
        "swap_and_mark { s = (s32[], s32[2], s32[2]) parameter(0) i = s32[] get-tuple-element(s), index=0\n"
        "  a = s32[2] get-tuple-element(s), index=1 b = s32[2] get-tuple-element(s), index=2\n"
        "  c = s32[2] dynamic-update-slice(a, s32[1] reshape(i), i) j = s32[] add(i, s32[] constant(1))\n"
        "  t = (s32[], s32[2], s32[2]) tuple(j, b, c) }\n";
    char *text = NULL;
    assert_true(asprintf(&text, "%sENTRY main {\n%s\n}", computations, instructions) > 0);
    const Graph *graph = read_good(module, text);
    free(text);
    return graph;
}

// A copy of the literal's elements, as an array of this shape.
static inline void *read_literal(Module *module, Shape shape, const char *literal) {
    char *text = NULL;
    assert_true(asprintf(&text, "c = %s constant(%s)", shape_text(shape).text, literal) > 0);
    const Graph *graph = read_instructions(module, text);
    free(text);
    void *data = arena_allocate(&module->arena, (size_t)shape_bytes(shape));
    assert_true(reference_run(graph, NULL, &data, &(Error){0}));
    return data;
}
