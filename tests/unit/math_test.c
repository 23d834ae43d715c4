// The error of each math function against long double libm, in units in the last place.
//
// `math_test ROUNDS` takes that many times more samples, and prints the table of docs/numerics.md.
#include "expansion.h"

#include <float.h>
#include <stdio.h>

enum { SAMPLES = 4096 };

static long rounds = 1;

static long double logistic(long double x) {
    return 1 / (1 + expl(-x));
}

static long double inverse_root(long double x) {
    return 1 / sqrtl(x);
}

typedef struct {
    Opcode opcode;
    double bound; // In f32 and f64. Narrower types stay within 0.52.
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} Function;

static const Function functions[] = {
    {OP_EXP, 2, expl, NULL},       {OP_EXPM1, 3, expm1l, NULL},      {OP_LOG, 2, logl, NULL},
    {OP_LOG1P, 2.5, log1pl, NULL}, {OP_LOGISTIC, 3, logistic, NULL}, {OP_TANH, 4, tanhl, NULL},
    {OP_ERF, 4, erfl, NULL},       {OP_SIN, 3.5, sinl, NULL},        {OP_COS, 3.5, cosl, NULL},
    {OP_TAN, 4, tanl, NULL},       {OP_CBRT, 1, cbrtl, NULL},        {OP_RSQRT, 1.5, inverse_root, NULL},
    {OP_POWER, 3, NULL, powl},     {OP_ATAN2, 3.5, NULL, atan2l},
};

static const ElementType types[] = {TYPE_F32, TYPE_F64, TYPE_F16, TYPE_BF16};

// Each is taken with both signs. The last four lie unusually close to multiples of pi/2.
static const double specials[] = {0,
                                  INFINITY,
                                  NAN,
                                  1,
                                  2,
                                  3,
                                  0.5,
                                  2.5,
                                  27,
                                  1 + 0x1p-23,
                                  1 - 0x1p-53,
                                  0x1p23 + 1,
                                  0x1p52 + 1,
                                  FLT_TRUE_MIN,
                                  FLT_MIN,
                                  FLT_MAX,
                                  DBL_TRUE_MIN,
                                  DBL_MIN,
                                  DBL_MAX,
                                  0x1.62e42ep6,
                                  0x1.62e43p6,
                                  103.9,
                                  0x1.62e42fefa39efp9,
                                  0x1.62e42fefa39fp9,
                                  745.1,
                                  M_PI,
                                  0x1.f9cbe2p7,
                                  16367173 * 0x1p72,
                                  0x1.6c6cbc45dc8dep5,
                                  6381956970095103 * 0x1p797};

static double uniform(uint64_t *state) {
    return (double)(random_bits(state) >> 11) * 0x1p-52 - 1;
}

static double sample(ElementType type, uint64_t *state) {
    switch (random_bits(state) % 6) {
    case 0:
        return bits_to_double(type, random_bits(state) >> (64 - type_info[type].bits));
    case 1: // Past overflow and underflow of exp.
        return uniform(state) * type_info[type].bias * 0.85;
    case 2:
        return 1 + ldexp(uniform(state), -(int)(random_bits(state) % 30));
    case 3:
        return round(ldexp(uniform(state), (int)(random_bits(state) % 50))) * M_PI_2;
    default:
        return ldexp(uniform(state), (int)(random_bits(state) % 8) - 3);
    }
}

static void fill_samples(const Function *function, ElementType type, uint64_t *state, void *left,
                         void *right) {
    for (int at = 0; at < SAMPLES; at++) {
        double x = sample(type, state), y = sample(type, state);
        if (function->opcode == OP_POWER && at % 2) { // Results over the whole range, where errors grow most.
            x = fabs(x);
            y = uniform(state) * type_info[type].bias * 1.2 / log2(x);
        }
        store_bits(type, left, at, bits_from_double(type, x));
        store_bits(type, right, at, bits_from_double(type, y));
    }
}

static void fill_specials(ElementType type, void *left, void *right) {
    int count = 2 * COUNT_OF(specials);
    for (int at = 0; at < SAMPLES; at++) {
        int first = at % count, second = at / count % count;
        store_bits(type, left, at, bits_from_double(type, specials[first / 2] * (first % 2 ? -1 : 1)));
        store_bits(type, right, at, bits_from_double(type, specials[second / 2] * (second % 2 ? -1 : 1)));
    }
}

// Infinite where a NaN, a sign, or an exact zero or infinity is wrong.
static double error_in_ulps(ElementType type, double actual, long double expected) {
    if (isnan(actual) || isnan(expected))
        return isnan(actual) && isnan(expected) ? 0 : INFINITY;
    if (!signbit(actual) != !signbit(expected))
        return INFINITY;
    if (expected == 0 || isinf(expected))
        return actual == expected ? 0 : INFINITY;
    const TypeInfo *format = &type_info[type];
    long double overflow = ldexpl(1, format->bias + 1), size = fminl(fabsl(expected), overflow);
    int exponent = (int)smaller(larger(ilogbl(size), 1 - format->bias), format->bias);
    return (double)ldexpl(fabsl(fminl(fabs(actual), overflow) - size), format->mantissa_bits - exponent);
}

static double worst_error(const Function *function, ElementType type) {
    uint64_t left[SAMPLES], right[SAMPLES], results[SAMPLES], state = 0;
    double worst = 0, bound = type_info[type].bits < 32 ? 0.52 : function->bound;
    for (long turn = 0; turn <= rounds; turn++) {
        if (turn)
            fill_samples(function, type, &state, left, right);
        else
            fill_specials(type, left, right);
        run_operation((Operation){function->opcode, type, type, {0}}, true, SAMPLES,
                      (const void *[]){left, right}, results);
        for (int at = 0; at < SAMPLES; at++) {
            double x = bits_to_double(type, load_bits(type, left, at)),
                   y = bits_to_double(type, load_bits(type, right, at));
            double actual = bits_to_double(type, load_bits(type, results, at));
            long double expected = function->unary ? function->unary(x) : function->binary(x, y);
            double error = error_in_ulps(type, actual, expected);
            if (error > bound)
                fail_msg("%s %s of %a, %a is %a, not %La: %.2f ULPs", type_info[type].name,
                         op_info[function->opcode].hlo_name, x, y, actual, expected, error);
            worst = fmax(worst, error);
        }
    }
    return worst;
}

// Leaves out constants, bitcasts and what only a rare path needs.
static int usual_op_count(Opcode opcode, ElementType type) {
    Module module;
    assert_true(module_open(&module, &(Error){0}));
    const Graph *graph = operation_graph(&module, (Operation){opcode, type, type, {0}}, (Integers){0}, true);
    bool *needed = NEW_ARRAY(&module.arena, bool, graph->node_count);
    needed[graph->results[0]->id] = true;
    int count = 0;
    for (int at = graph->node_count - 1; at >= 0; at--) {
        const Node *node = graph->nodes[at];
        if (!needed[at])
            continue;
        count += node->operand_count && node->opcode != OP_BITCAST_CONVERT && node->opcode != OP_NOT;
        for (int operand = 0; operand < node->operand_count; operand++)
            needed[node->operands[operand]->id] |= operand != 1 || !is_rare_select(node);
    }
    module_release(&module);
    return count;
}

TEST(functions_stay_within_their_bounds) {
    for (const Function *function = functions; function < functions + COUNT_OF(functions); function++) {
        double worst[COUNT_OF(types)];
        for (int at = 0; at < COUNT_OF(types); at++)
            worst[at] = worst_error(function, types[at]);
        if (rounds > 1)
            printf("| `%s` | %.2f | %.2f | %.3f | %.3f | %d | %d |\n", op_info[function->opcode].hlo_name,
                   worst[0], worst[1], worst[2], worst[3], usual_op_count(function->opcode, TYPE_F32),
                   usual_op_count(function->opcode, TYPE_F64));
    }
}

static double evaluate(Opcode opcode, ElementType type, double x, double y) {
    uint64_t left = bits_from_double(type, x), right = bits_from_double(type, y), result = 0;
    run_operation((Operation){opcode, type, type, {0}}, true, 1, (const void *[]){&left, &right}, &result);
    return bits_to_double(type, result);
}

TEST(landmark_values_are_exact) {
    static const struct {
        Opcode opcode;
        double x, y, expected;
    } cases[] = {{OP_EXP, 0, 0, 1},       {OP_LOGISTIC, 0, 0, 0.5}, {OP_LOGISTIC, 50, 0, 1},
                 {OP_TANH, 50, 0, 1},     {OP_TANH, -50, 0, -1},    {OP_ERF, 50, 0, 1},
                 {OP_EXPM1, -50, 0, -1},  {OP_COS, 0, 0, 1},        {OP_SIN, M_PI_2, 0, 1},
                 {OP_COS, M_PI, 0, -1},   {OP_CBRT, -27, 0, -3},    {OP_CBRT, 1000, 0, 10},
                 {OP_POWER, 2, 10, 1024}, {OP_POWER, 2, -3, 0.125}, {OP_POWER, -3, 3, -27},
                 {OP_POWER, 10, 2, 100},  {OP_POWER, 9, 0.5, 3},    {OP_POWER, 7, 1, 7}};
    for (int type = 0; type < COUNT_OF(types); type++)
        for (int at = 0; at < COUNT_OF(cases); at++) {
            double actual = evaluate(cases[at].opcode, types[type], cases[at].x, cases[at].y);
            if (actual != cases[at].expected)
                fail_msg("%s %s of %g, %g is %a", type_info[types[type]].name,
                         op_info[cases[at].opcode].hlo_name, cases[at].x, cases[at].y, actual);
        }
}

TEST(usual_paths_are_short) {
    assert_in_range(usual_op_count(OP_EXP, TYPE_F32), 1, 18);
    assert_in_range(usual_op_count(OP_TANH, TYPE_F32), 1, 19);
    assert_in_range(usual_op_count(OP_SIN, TYPE_F64), 1, 25);
}

int main(int count, char **arguments) {
    if (count > 1)
        rounds = strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_stay_within_their_bounds),
                                       cmocka_unit_test(landmark_values_are_exact),
                                       cmocka_unit_test(usual_paths_are_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
