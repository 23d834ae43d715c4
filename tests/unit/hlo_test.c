// The HLO reader and printer. Equal graphs of one module are one object, so two texts mean the same
// exactly when they read to the same pointer.
#include "hlo_testing.h"

#include <locale.h>

static char *print_module(const Module *module) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    assert_true(stream && hlo_print(module, stream, &(Error){0}));
    fclose(stream);
    return text;
}

static void expect_round_trip(Module *module) {
    const Graph *graph = module->entry;
    char *text = print_module(module);
    if (read_good(module, text) != graph)
        fail_msg("this reads back differently:\n%s", text);
    free(text);
}

static void expect_same(Module *module, const char *text, const char *plain) {
    const Graph *graph = read_good(module, text);
    if (read_good(module, plain) != graph)
        fail_msg("%s\ndiffers from\n%s", text, plain);
    expect_round_trip(module);
}

static char *load_every_op(void) {
    FILE *file = fopen("tests/data/every_op.hlo", "r");
    char *text = NULL;
    if (!file)
        abort();
    assert_true(getdelim(&text, &(size_t){0}, '\0', file) > 0);
    fclose(file);
    return text;
}

static const char decorated[] =
    "\xEF\xBB\xBF// A comment.\r\n"
    "HloModule jit_f.1, is_scheduled=true, entry_computation_layout={(f32[2]{0})->f32[2]{0}}\r\n"
    "FileNames\n1 \"a}.py\"\nFunctionNames\n1 \"<module>\"\nFileLocations\n1 {file_name_id=1 line=6}\n"
    "StackFrames\n1 {file_location_id=1 parent_frame_id=1}\n"
    "ENTRY %main.3 (x.1: f32[2]) -> f32[2] {\r"
    "\t%x.1 = f32[2]{0:T(128)E(32)S(1)} parameter(0), sharding={devices=[2]<=[2]},\n"
    "    metadata={op_name=\"a\\\"}\\\\\" stack_frame_id=1}, parameter_replication={false}\n"
    "  %c = f32[2]{0} custom-call(%x.1), custom_call_target=\"Sharding\", frontend_attributes={a=\"{\"}\n"
    "  ROOT %y-1 = f32[2]{0} add(f32[2]{0} %c, /*index=1*/ %x.1), control-predecessors={%c},\n"
    "    backend_config={\"a\":[{\"b\":\"//\"}]}\n"
    "  dead = f32[2] negate(%y-1), backend_config=\"text\"\n"
    "}, execution_thread=\"main\"\n"
    "unused { a = f32[] constant(1) }";

static void decorations_change_nothing(void **state) {
    Module *module = *state;
    const Node *root = read_good(module, decorated)->results[0];
    assert_string_equal(module->name, "jit_f.1");
    assert_int_equal(root->opcode, OP_ADD);
    assert_int_equal(root->position.line, 15);
    assert_int_equal(root->position.column, 25);
    expect_same(module, decorated,
                "other { a = s8[] constant(1) } e { x = f32[2] parameter(0) y = add(x, x) }");
    expect_same(module, "HloModule m: e: { x = f32[]{} parameter(0) }",
                "e () -> f32[] {x=f32[] parameter(0)}");
}

static void tuples_are_flattened_in_parameter_order(void **state) {
    expect_same(
        *state,
        "e { b = s8[] parameter(1)  a = (f32[], (), (s32[], u8[])) parameter(0)"
        "  inner = get-tuple-element(a), index=2  ROOT r = tuple(b, tuple(tuple(), inner)) }",
        "e { a = f32[] parameter(0) b = s32[] parameter(1) c = u8[] parameter(2) d = s8[] parameter(3)"
        "  ROOT r = tuple(d, b, c) }");
    expect_same(*state, "e { c = (s8[], (pred[2])) constant((-3, ({true, 0}))) }",
                "e { r = tuple(s8[] constant(-3), pred[2] constant({1, false})) }");
    expect_same(*state,
                "e { x = f32[2] parameter(0) z = f32[] constant(0) r = (f32[]) reduce(x, z), dimensions={0},"
                "  to_apply={ a = f32[] parameter(0) b = f32[] parameter(1) c = tuple(add(a, b)) } }",
                "f { a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) }"
                "e { r = reduce(f32[2] parameter(0), f32[] constant(0)), dimensions={0}, to_apply=f }");
}

static void foreign_forms_become_plain_ops(void **state) {
    static const char *const pairs[][2] = {
        {"t = after-all() d = domain(x), domain={kind=\"sharding\"} r = add-dependency(opt-barrier(copy(d)), "
         "t)",
         ""},
        {"t = token[] after-all()", "t = pred[0] constant({})"},
        {"r = f32[3,2]{0,1} bitcast(x)", "r = transpose(x), dimensions={1,0}"},
        {"r = f32[6] bitcast(f32[2,3]{0,1} copy(x))",
         "t = transpose(x), dimensions={1,0} r = f32[6] reshape(t)"},
        {"r = f32[3,1,2]{0,2,1} bitcast(x)", "r = transpose(f32[1,2,3] reshape(x)), dimensions={2,0,1}"},
        {"r = u16[12] bitcast(x)", "r = u16[12] reshape(u16[2,3,2] bitcast-convert(x))"},
        {"r = c64[3] bitcast(x)", "r = c64[3] bitcast-convert(f32[3,2] reshape(x))"},
        {"r = select(pred[] parameter(1), x, x)",
         "r = select(pred[2,3] broadcast(pred[] parameter(1)), x, x)"},
        {"c = f32[] parameter(1) r = clamp(c, x, c)",
         "c = f32[2,3] broadcast(f32[] parameter(1)) r = clamp(c, x, c)"},
        {"i = s8[] parameter(1) r = compare(i, i), direction=GE, type=TOTALORDER",
         "i = s8[] parameter(1) r = compare(i, i), direction=GE"},
        {"p = pad(x, f32[] parameter(1)), padding=0_1x0_0 _p = pad(p, f32[] parameter(2)), padding=0_0x1_0 "
         "x2 = abs(_p)",
         "p = pad(x, f32[] parameter(1)), padding=0_1_0x0_0_0 q = pad(p, f32[] parameter(2)), "
         "padding=0_0x1_0 r = abs(q)"},
        {"r = dynamic-slice(f32[5] parameter(1), s8[1] parameter(2)), dynamic_slice_sizes={2}",
         "r = dynamic-slice(f32[5] parameter(1), s8[] reshape(s8[1] parameter(2))), dynamic_slice_sizes={2}"},
        {"r = dot(bf16[2] parameter(1), x), lhs_contracting_dims={0}, rhs_contracting_dims={0},"
         "  operand_precision={highest,highest}",
         "r = f32[3] dot(bf16[2] parameter(1), x), lhs_contracting_dims={0}, rhs_contracting_dims={0},"
         " algorithm=dot_f32_f32_f32"},
    };
    for (int at = 0; at < COUNT_OF(pairs); at++) {
        char texts[2][300];
        for (int side = 0; side < 2; side++)
            snprintf(texts[side], sizeof *texts, "e { x = f32[2,3] parameter(0) %s }", pairs[at][side]);
        expect_same(*state, texts[0], texts[1]);
    }
}

static void literals_have_exact_bits(void **state) {
    static const struct {
        const char *type, *literal;
        uint64_t bits;
    } cases[] = {
        {"f32", "0.1", 0x3dcccccd},
        {"f32", "-0", 0x80000000},
        {"f32", "1e-45", 1},
        {"f32", "3.40282347e+38", 0x7f7fffff},
        {"f32", "-inf", 0xff800000},
        {"f32", "nan", 0x7fc00000},
        {"f32", "-nan(0x1)", 0xff800001},
        {"f64", "0.30000000000000004", 0x3fd3333333333334},
        {"f64", "nan(0xfffffffffffff)", INT64_MAX},
        {"f16", "65519", 0x7bff},
        {"bf16", "nan(0x7f)", 0x7fff},
        {"f8e4m3fn", "-448", 0xfe},
        {"f4e2m1fn", "-.5", 0x9},
        {"s4", "-8", 0x8},
        {"s64", "-9223372036854775808", (uint64_t)1 << 63},
        {"u64", "18446744073709551615", UINT64_MAX},
        {"c64", "(1, -inf)", 0xff8000003f800000},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        char text[100];
        snprintf(text, sizeof text, "e { c = %s[] constant(%s) }", cases[at].type, cases[at].literal);
        const Node *constant = read_good(*state, text)->results[0];
        assert_memory_equal(constant->data, &cases[at].bits, (size_t)shape_bytes(constant->shape));
        expect_round_trip(*state);
    }
    const Graph *graph =
        read_good(*state, "e { c = s16[2,3]{0,1} constant({{1, 2, 3}, /*i0=1*/ {4, 5, -6}}) }");
    assert_memory_equal(graph->results[0]->data, ((int16_t[]){1, 2, 3, 4, 5, -6}), 12);
    expect_same(*state, "e { c = f32[2,0] constant({{}, {}}) }", "e { c = f32[2,0] constant({...}) }");
    assert_int_equal(((Module *)*state)->elided_constant.line, 0);
}

static void elided_constants_are_zeros_and_noted(void **state) {
    Module *module = *state;
    expect_same(module, "e {\nc = f32[2] constant({...}) }", "e { c = f32[2] constant({0, 0}) }");
    assert_int_equal(module->elided_constant.line, 2);
    assert_int_equal(module->elided_constant.column, 21);
}

// Every pattern of the types up to 8 bits, and a scattering of the others.
static void all_types_print_exactly(void **state) {
    for (ElementType type = 0; type < TYPE_COUNT; type++) {
        char text[100];
        snprintf(text, sizeof text, "e { c = %s[2048] constant({...}) }", type_info[type].name);
        Module source;
        assert_true(module_open(&source, &(Error){0}));
        const Node *constant = read_good(&source, text)->results[0];
        ElementType part = type_real_part(type);
        for (int64_t at = 0; at < shape_bytes(constant->shape) / type_bytes(part); at++)
            store_bits(part, (void *)constant->data, at,
                       type == TYPE_PRED ? at % 2 != 0 : (uint64_t)at * 0x9e3779b97f4a7c15);
        char *printed = print_module(&source);
        assert_memory_equal(read_good(*state, printed)->results[0]->data, constant->data,
                            (size_t)shape_bytes(constant->shape));
        free(printed);
        module_release(&source);
    }
}

static void every_op_reads_and_prints(void **state) {
    char *text = load_every_op();
    const Graph *graph = read_good(*state, text);
    bool is_seen[OP_COUNT] = {[OP_TUPLE] = true, [OP_ADD] = true, [OP_NEGATE] = true, [OP_COMPARE] = true};
    for (int at = 0; at < graph->node_count; at++)
        is_seen[graph->nodes[at]->opcode] = true;
    for (int opcode = 0; opcode < OP_COUNT; opcode++) // Those set above are in the other computations.
        if (!is_seen[opcode])
            fail_msg("the sample lacks %s", op_info[opcode].hlo_name);
    expect_round_trip(*state);
    free(text);
}

static void attributes_land_in_their_slots(void **state) {
    const Node *node =
        read_good(*state, "e { c = convolution(f32[9,4,7,2] parameter(0), f32[2,3,6,2] parameter(1)),"
                          " window={size=3x2 pad=1_2x3_4 rhs_dilate=1x2}, dim_labels=1f0b_10oi->0bf1,"
                          " feature_group_count=2 }")
            ->results[0];
    assert_string_equal(shape_text(node->shape).text, "f32[8,2,6,14]");
    assert_true(integers_equal(node->attributes[CONVOLUTION_INPUT], INTEGERS(3, 1, 2, 0)));
    assert_true(integers_equal(node->attributes[CONVOLUTION_KERNEL], INTEGERS(2, 3, 1, 0)));
    assert_true(integers_equal(node->attributes[WINDOW_PAD_HIGH], INTEGERS(2, 4)));
    assert_true(integers_equal(node->attributes[WINDOW_STRIDES], INTEGERS(1, 1)));
}

static void printed_text_is_plain_hlo(void **state) {
    Module *module = *state;
    read_good(module, "f { p = (s8[], f32[]) parameter(0) r = get-tuple-element(p), index=1 }"
                      "e { t = tuple(s8[] parameter(0), f32[] constant(-0.25))"
                      "    r = conditional(pred[] parameter(1), t, t), branch_computations={f, f} }");
    module->name = "1 {odd}\n";
    char *text = print_module(module);
    assert_string_equal(
        text, "HloModule _1__odd__\n\n"
              "computation.0 {\n"
              "  parameters = (s8[], f32[]) parameter(0)\n"
              "  parameter.0 = s8[] get-tuple-element(parameters), index=0\n"
              "  ROOT parameter.1 = f32[] get-tuple-element(parameters), index=1\n"
              "}\n\n"
              "ENTRY main {\n"
              "  parameter.0 = s8[] parameter(0)\n"
              "  parameter.1 = pred[] parameter(1)\n"
              "  constant.2 = f32[] constant(-0.25)\n"
              "  arguments.3.0 = (s8[], f32[]) tuple(parameter.0, constant.2)\n"
              "  arguments.3.1 = (s8[], f32[]) tuple(parameter.0, constant.2)\n"
              "  ROOT conditional.3 = f32[] conditional(parameter.1, arguments.3.0, arguments.3.1), "
              "true_computation=computation.0, false_computation=computation.0\n"
              "}\n");
    free(text);

    FILE *small = fmemopen(NULL, 10, "w");
    Error error = {0};
    assert_false(hlo_print(module, small, &error));
    assert_non_null(strstr(error.message, "cannot write"));
    fclose(small);
}

static void bad_text_is_refused_at_its_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"^", "expected a computation, found the end of the text"},
        {"HloModule m\n^", "expected a computation"},
        {"^\xff\xfeH", "found the byte 0xff"},
        {"e {^}", "expected an instruction, found '}'"},
        {"e {\n  a = f32[] parameter(0)\n^", "expected an instruction or '}'"},
        {"e { a = f32[] parameter(0) }\n ^/* open", "this comment never ends"},
        {"e { a = f32[] parameter(0), metadata={a=^\"b} }", "this string never ends"},
        {"e { a = f32[] parameter(0), metadata=^{{ }", "never closed"},
        {"e { a ^f32[] parameter(0) }", "expected '=', found 'f32'"},
        {"e { a = ^f33[] parameter(0) }", "element type 'f33'"},
        {"e { a = f32[2,^<=3] parameter(0) }", "dynamic dimensions"},
        {"e { a = f32[^?] parameter(0) }", "dynamic dimensions"},
        {"e { a = ^f32[-1] parameter(0) }", "negative size"},
        {"e { a = ^f32[0,1152921504606846976] parameter(0) }", "62 bits"},
        {"e { a = f32[^9223372036854775808] parameter(0) }", "fits in 63 bits"},
        {"e { a = f32[2,2]^{1,1} parameter(0) }", "each dimension of f32[2,2] once"},
        {"e { a = ^parameter(0) }", "needs a shape"},
        {"e ^{ a = f32[] parameter(1) }", "no parameter 0"},
        {"e { a = f32[] parameter(0) b = f32[] parameter(^0) }", "used twice"},
        {"e { a = f32[] parameter(0) ^a = abs(a) }", "'a' is defined twice"},
        {"e { ROOT a = f32[] parameter(0) ^ROOT b = abs(a) }", "already has a ROOT"},
        {"ENTRY e { a = f32[] parameter(0) } ^ENTRY f {", "already has an ENTRY"},
        {"e { a = f32[] parameter(0) } ^e { a = f32[] parameter(0) }", "'e' is defined twice"},
        {"^e () -> s32[] { a = f32[] parameter(0) }", "the root is f32[], but should be s32[]"},
        {"e { a = abs(^a) }", "'a' is not defined"},
        {"e { a = call(), to_apply=^e }", "the computation 'e' is not defined"},
        {"e { a = f32[] parameter(0) b = abs(s32[] ^a) }", "this operand is f32[], but should be s32[]"},
        {"e { a = f32[] parameter(0) b = add(a ^a) }", "expected ',' or ')'"},
        {"e { a = f32[] parameter(0) b = ^infeed(a) }", "the op 'infeed' is unknown or not supported"},
        {"e { a = c64[4] parameter(0) b = ^fft(a), fft_type=FFT, fft_length={3} }", "do not fit its operand"},
        {"e { a = ^custom-call(), custom_call_target=\"lapack\" }", "the custom call 'lapack'"},
        {"e { a = f32[] parameter(0) b = abs(a), ^index=1 }", "abs has no attribute 'index'"},
        {"e { a = f32[] parameter(0) b = ^compare(a, a) }", "needs the attribute 'direction'"},
        {"e { a = f32[] parameter(0) b = compare(a, a), direction=^lt }", "expected EQ, NE"},
        {"e { a = s8[2] iota(), iota_dimension=0, ^iota_dimension=0 }", "given twice"},
        {"e { a = reduce-window(), window={size=1 ^size=1} }", "a new field of the window"},
        {"e { a = convolution(), dim_labels=b0f_^1io->b0f }", "these labels must hold 'o', 'i'"},
        {"e { a = (f32[]) parameter(0) b = ^abs(a) }", "cannot take a tuple"},
        {"e { a = (f32[]) parameter(0) b = ^get-tuple-element(a), index=1 }",
         "out of range for a tuple of 1"},
        {"e { a = f32[] parameter(0) b = ^get-tuple-element(a), index=0 }", "needs a tuple"},
        {"e { a = f32[] parameter(0) b = (f32[], (f32[])) ^tuple(a, a) }", "should hold a tuple of 1"},
        {"f { a = ((s8[])) parameter(0) } e { b = ^call((s8[]) parameter(0)), to_apply=f }",
         "an argument holds"},
        {"e { a = f32[2] parameter(0) b = f32[3] ^bitcast(a) }", "changes the size"},
        {"e { a = f32[2]{0:T(8)} parameter(0) b = f32[2] ^bitcast(a) }", "tiled layout"},
        {"e { a = f32[3] parameter(0) b = (f32[2], s32[2]) ^topk(a), k=1 }", "'k' does not agree"},
        {"e { ROOT a = f32[] parameter(0)\n dead = s32[] ^abs(a) }",
         "abs gives f32[], but its shape is s32[]"},
        {"e { c = s8[] constant(^128) }", "128 is out of range for s8"},
        {"e { c = u8[] constant(^-1) }", "-1 is out of range for u8"},
        {"e { c = s32[] constant(^1.5) }", "expected an integer, found '1.5'"},
        {"e { c = f16[] constant(^65520) }", "65520 is out of range for f16"},
        {"e { c = f64[] constant(^1e999) }", "out of range for f64"},
        {"e { c = f32[] constant(^1.2.3) }", "expected a number"},
        {"e { c = bf16[] constant(nan(^0x80)) }", "cannot have the payload 0x80"},
        {"e { c = f32[3] constant({1, 2^}) }", "too few elements in dimension 0 of f32[3]"},
        {"e { c = f32[1,1] constant({{1, ^2}}) }", "too many elements in dimension 1"},
        {"e { c = f32[2] constant(^1) }", "expected '{'"},
        {"e { c = f32[1000000000000] constant(^{1}) }", "out of memory"},
    };
    for (int at = 0; at < COUNT_OF(cases); at++)
        expect_refusal(cases[at][0], cases[at][1]);
}

// Writes `line` so many times between the ends. In it, '#' stands for the turn and '@' for the one before.
static char *repeated(const char *head, const char *line, int count, const char *tail) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    assert_non_null(stream);
    fputs(head, stream);
    for (int turn = 1; turn <= count; turn++)
        for (const char *at = line; *at; at++)
            if (*at == '#' || *at == '@')
                fprintf(stream, "%d", turn - (*at == '@'));
            else
                fputc(*at, stream);
    fputs(tail, stream);
    fclose(stream);
    return text;
}

static void limits_are_enforced(void **state) {
    static const struct {
        const char *head, *line, *tail, *message;
        int most; // Lines that still read. Zero if no number does.
    } cases[] = {
        {"e { a = f32[1", ",1", "] parameter(0) }", "rank 31 is over the limit of 30", 29},
        {"e { s = f32[] slide(f32[] parameter(1)), strides={}, dilations={} a = f32[1", ",1",
         "] parameter(0) }", "rank 63 is over the limit of 62", 61},
        {"e { a = f32[1", ",1", "", "over 64 entries", 0},
        {"e { a = ", "(", "", "nests over 64 deep", 0},
        {"e { a = ", "abs(", "", "nests over 64 deep", 0},
        {"e ", "{ a = call(), to_apply=", "", "nests over 64 deep", 0},
        {"e { a = f32[] constant(", "1", "", "over 1100 characters", 0},
        {"e { t0 = s8[] parameter(0)", " t# = tuple(t@)", "}", "tuples nest over 64 deep", 64},
        {"e { t0 = s8[] parameter(0)", " t# = tuple(t@, t@)", "}", "over 65536 parts", 15},
        {"f0 { a = s8[] constant(1) }", "f# { a = call(), to_apply=f@ }", "", "over 200 deep", 199},
        {"f { a = s8[] constant(1) b = tuple(a,a,a,a,a,a,a,a) c = tuple(b,b,b,b,b,b,b,b)"
         " d = tuple(c,c,c,c,c,c,c,c) e = tuple(d,d,d,d,d,d,d,d) f = tuple(e,e,e,e,e,e,e,e) } e {",
         " a# = call(), to_apply=f", "}", "bytes for each character", 0},
    };
    for (int at = 0; at < COUNT_OF(cases); at++) {
        int most = cases[at].most;
        char *text = repeated(cases[at].head, cases[at].line, most ? most + 1 : 2000, cases[at].tail);
        Error error = {0};
        read_exactly(*state, text, strlen(text), &error);
        if (!strstr(error.message, cases[at].message) || error.position.line != 1)
            fail_msg("wanted %s, found %s", cases[at].message, error.message);
        free(text);
        text = repeated(cases[at].head, cases[at].line, most, cases[at].tail);
        if (most)
            read_good(*state, text);
        free(text);
    }
}

static void every_truncation_is_handled(void **state) {
    char *every_op = load_every_op();
    const char *const samples[] = {decorated, every_op};
    for (int at = 0; at < COUNT_OF(samples); at++) {
        int depth = 0;
        for (size_t length = 0; samples[at][length]; length++) {
            Error error = {0};
            if (read_exactly(*state, samples[at], length, &error))
                assert_true(verify_graph(((Module *)*state)->entry, &error) && (!at || !depth));
            else
                assert_true(error.position.line > 0 && error.position.column > 0);
            depth += (samples[at][length] == '{') - (samples[at][length] == '}');
        }
    }
    free(every_op);
}

static void numbers_ignore_the_locale(void **state) {
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        skip();
    const Node *constant = read_good(*state, "e { c = f32[2] constant({1.5,2.25}) }")->results[0];
    expect_round_trip(*state);
    setlocale(LC_NUMERIC, "C");
    assert_memory_equal(constant->data, ((float[]){1.5F, 2.25F}), 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MODULE_TEST(decorations_change_nothing),
        MODULE_TEST(tuples_are_flattened_in_parameter_order),
        MODULE_TEST(foreign_forms_become_plain_ops),
        MODULE_TEST(literals_have_exact_bits),
        MODULE_TEST(elided_constants_are_zeros_and_noted),
        MODULE_TEST(all_types_print_exactly),
        MODULE_TEST(every_op_reads_and_prints),
        MODULE_TEST(attributes_land_in_their_slots),
        MODULE_TEST(printed_text_is_plain_hlo),
        cmocka_unit_test(bad_text_is_refused_at_its_place),
        MODULE_TEST(limits_are_enforced),
        MODULE_TEST(every_truncation_is_handled),
        MODULE_TEST(numbers_ignore_the_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
