// Expansions against the reference evaluator, for every elementwise op on every real type that it takes.
// Types of 8 bits or fewer are covered in full, in pairs too. math_test.c holds the math functions' errors.
#include "expansion.h"

#include "ir/verify.h"

#include <string.h>

enum { MOST_CASES = 1 << 16, SAMPLES = 1 << 12 };

// Bit patterns with long runs of zeros and ones, which is where ties, carries and special values lie.
static uint64_t awkward_bits(ElementType type, uint64_t *state) {
    uint64_t bits = random_bits(state), low = UINT64_MAX >> (64 - type_info[type].bits) >>
                                              random_bits(state) % (uint64_t)type_info[type].bits;
    if (type_is_float(type) && bits % 3 == 0)
        bits = bits_from_double(
            type, ldexp((double)(int8_t)random_bits(state), (int)(random_bits(state) % 30) - 22));
    else if (bits % 3 == 1)
        bits &= low;
    low >>= random_bits(state) % 16;
    bits = (random_bits(state) % 2 ? bits & ~low : bits | low) + random_bits(state) % 3 - 1;
    return random_bits(state) % 4 ? bits : 0 - bits;
}

// Returns the number of cases. Types under 8 bits get rubbish in their spare bits.
static int fill_operands(ElementType type, int operand_count, uint64_t *const *operands) {
    int width = type == TYPE_PRED ? 1 : type_info[type].bits, bytes = type_bytes(type);
    bool is_exhaustive = width * operand_count <= 16;
    int count = is_exhaustive ? 1 << width * operand_count : SAMPLES;
    uint64_t state = 0;
    for (int operand = 0; operand < operand_count; operand++)
        for (int at = 0; at < count; at++) {
            uint64_t bits = is_exhaustive ? (uint64_t)at >> width * operand : awkward_bits(type, &state);
            if (width < 8)
                bits = bits % (1U << width) | (type == TYPE_PRED ? 0 : random_bits(&state) << width);
            memcpy((char *)operands[operand] + (ptrdiff_t)at * bytes, &bits, (size_t)bytes);
        }
    return count;
}

static bool results_agree(Operation operation, uint64_t actual, uint64_t expected) {
    if (actual == expected || !type_is_float(operation.to))
        return actual == expected;
    if (isnan(bits_to_double(operation.to, actual)) && isnan(bits_to_double(operation.to, expected)))
        return true;
    if (operation.to == TYPE_F4E2M1FN && (actual | expected) == 8) // A NaN of either sign became a zero.
        return true;
    uint64_t slack = !(op_info[operation.opcode].traits & TRAIT_MATH) ? 0
                     : type_info[operation.to].bits < 32              ? 1
                                                                      : 4;
    return actual - expected <= slack || expected - actual <= slack;
}

// Whether the op is valid and not core. If so, checks that its expansion is valid and all core.
static bool needs_expanding(Operation operation) {
    Module module;
    Error error = {0};
    assert_true(module_open(&module, &error));
    const Graph *plain = operation_graph(&module, operation, INTEGERS(3), false);
    const Node *root = plain->results[0];
    bool needs = verify_node(root, &(Error){0}) && !is_core_op(root);
    const Graph *graph = needs ? operation_graph(&module, operation, INTEGERS(3), true) : NULL;
    for (int at = 0; graph && at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        uint64_t bits;
        assert_true(node->opcode == OP_PARAMETER || node_is_splat(node, &bits) || is_core_op(node));
        // Unlike HLO's, the core bitcast goes by bytes, so that a type under 8 bits can be read as u8.
        if (node->opcode == OP_BITCAST_CONVERT)
            assert_int_equal(type_bytes(node->shape.type), type_bytes(node->operands[0]->shape.type));
        else if (!verify_node(node, &error))
            fail_msg("%s of %s: %s", op_info[operation.opcode].hlo_name, type_info[operation.from].name,
                     error.message);
    }
    assert_true(!graph || shapes_equal(graph->results[0]->shape, root->shape));
    module_release(&module);
    return needs;
}

// Returns whether there was an expansion to check.
static bool check(Operation operation) {
    static uint64_t first[MOST_CASES], second[MOST_CASES], third[MOST_CASES], actual[MOST_CASES],
        expected[MOST_CASES];
    if (!needs_expanding(operation))
        return false;
    int count = fill_operands(operation.from, op_info[operation.opcode].operand_count,
                              (uint64_t *[]){first, second, third});
    if (op_info[operation.opcode].traits & TRAIT_MATH && type_is_float(operation.from))
        count = (int)smaller(count, SAMPLES); // These are long, and the same for every narrow type.
    run_operation(operation, true, count, (const void *[]){first, second, third}, actual);
    run_operation(operation, false, count, (const void *[]){first, second, third}, expected);
    ElementType raw = integer_type(8 * type_bytes(operation.to), false); // Spare bits must be clear.
    for (int at = 0; at < count; at++)
        if (!results_agree(operation, load_bits(raw, actual, at), load_bits(raw, expected, at)))
            fail_msg("%s {%ld, %ld} from %s to %s of %#lx, %#lx is %#lx, not %#lx",
                     op_info[operation.opcode].hlo_name, operation.attributes[0], operation.attributes[1],
                     type_info[operation.from].name, type_info[operation.to].name,
                     load_bits(operation.from, first, at), load_bits(operation.from, second, at),
                     load_bits(raw, actual, at), load_bits(raw, expected, at));
    return true;
}

TEST(plain_ops_agree) {
    int checked = 0;
    for (Opcode opcode = 0; opcode < OP_COUNT; opcode++) {
        if (!(op_info[opcode].traits & TRAIT_ELEMENTWISE) || op_info[opcode].attribute_count ||
            opcode == OP_CONVERT)
            continue;
        for (ElementType type = 0; type < TYPE_C64; type++)
            checked += check((Operation){opcode, type, opcode == OP_IS_FINITE ? TYPE_PRED : type, {0}});
    }
    assert_true(checked > 400);
}

TEST(conversions_agree) {
    int checked = 0;
    for (ElementType from = 0; from < TYPE_C64; from++)
        for (ElementType to = 0; to < TYPE_C64; to++)
            checked += from != to && check((Operation){OP_CONVERT, from, to, {0}});
    assert_int_equal(checked, 26 * 25 - 11 * 10 - 4);
}

TEST(comparisons_agree) {
    for (ElementType type = 0; type < TYPE_C64; type++)
        for (Direction direction = DIRECTION_EQ; direction <= DIRECTION_LT; direction += DIRECTION_LT) {
            check((Operation){OP_COMPARE, type, TYPE_PRED, {direction, false}});
            if (type_is_float(type))
                assert_true(check((Operation){OP_COMPARE, type, TYPE_PRED, {direction, true}}));
        }
}

TEST(reduce_precision_agrees) {
    static const int64_t formats[][2] = {{1, 0}, {2, 1},  {4, 3},  {5, 0},  {5, 10},
                                         {8, 7}, {8, 23}, {11, 2}, {30, 90}};
    for (ElementType type = TYPE_F16; type <= TYPE_F64; type++)
        for (int at = 0; at < COUNT_OF(formats); at++)
            assert_true(
                check((Operation){OP_REDUCE_PRECISION, type, type, {formats[at][0], formats[at][1]}}));
}

// The expected values are those of XLA's CPU back end.
TEST(tiny_floats_reduce_as_f16) {
    static const struct {
        ElementType type;
        double value, expected;
    } cases[] = {{TYPE_F4E2M1FN, 0.5, 0.5},       {TYPE_F4E2M1FN, 3, 2},     {TYPE_F4E2M1FN, 6, 6},
                 {TYPE_F8E4M3FN, 0x3p-9, 0x4p-9}, {TYPE_F8E4M3FN, 240, 256}, {TYPE_F8E4M3, 240, INFINITY},
                 {TYPE_F8E5M2FNUZ, 0x3p-17, 0}};
    for (int at = 0; at < COUNT_OF(cases); at++) {
        ElementType type = cases[at].type;
        uint64_t value = bits_from_double(type, cases[at].value), result = 0;
        run_operation((Operation){OP_REDUCE_PRECISION, type, type, {8, 0}}, true, 1, (const void *[]){&value},
                      &result);
        assert_int_equal(result, bits_from_double(type, cases[at].expected));
    }
}

TEST(wide_values_round_once) {
    // Each lies just above a tie, by less than f32 or f64 can hold.
    double real = 1 + 0x1p-8 + 0x1p-40;
    int64_t whole = ((int64_t)257 << 54) + 1;
    uint16_t result;
    run_operation((Operation){OP_CONVERT, TYPE_F64, TYPE_BF16, {0}}, true, 1, (const void *[]){&real},
                  &result);
    assert_true(bits_to_double(TYPE_BF16, result) == 1 + 0x1p-7);
    run_operation((Operation){OP_CONVERT, TYPE_S64, TYPE_BF16, {0}}, true, 1, (const void *[]){&whole},
                  &result);
    assert_true(bits_to_double(TYPE_BF16, result) == 258 * 0x1p54);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_ops_agree),           cmocka_unit_test(conversions_agree),
        cmocka_unit_test(comparisons_agree),         cmocka_unit_test(reduce_precision_agrees),
        cmocka_unit_test(tiny_floats_reduce_as_f16), cmocka_unit_test(wide_values_round_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
