// HLO's ops that are no single op of the IR: whole algorithms, formulas, and collectives on one device.
#include "formats/hlo_reader.h"

#include "algorithms/algorithms.h"
#include "algorithms/fft.h"
#include "base/integer.h"
#include "math/special.h"

typedef struct {
    Reader *reader;
    Builder *builder;
    Instruction *instruction;
    const Expansion *row;
    Node **operands;
    int operand_count;
    const Value *last_result; // As it is declared, if it is.
} Call;

struct Expansion {
    const char *name;
    int operand_count;
    Node *(*build)(const Call *call);
    const char *attributes[MOST_EXPANSION_FIELDS];
    int variant;
    Term (*formula)(Term x);
};

static Node *refuse(const Call *call, const char *cause) {
    fail_at(call->reader->error, call->instruction->position, "%s %s", call->row->name, cause);
    return NULL;
}

// The position of a field's word among the names, or -1 after a failure.
static int read_choice(const Call *call, int field, int fallback, const char *const *names, int count) {
    Scanner *scanner = &call->instruction->fields[field];
    int choice = scanner->at ? text_find(peek_word(scanner), names, count) : fallback;
    if (choice < 0)
        fail_at(call->reader->error, call->instruction->position,
                "%s needs a known value for '%s', such as %s", call->row->name, call->row->attributes[field],
                names[0]);
    return choice;
}

static bool read_flag(const Call *call, int field) {
    return read_choice(call, field, false, (const char *[]){"false", "true"}, 2) > 0;
}

static bool read_field_list(const Call *call, int field, Integers *list) {
    Reader *reader = call->reader;
    Scanner after = reader->scanner;
    reader->scanner = call->instruction->fields[field];
    bool is_read = !reader->scanner.at || (expect_mark(&reader->scanner, '{') &&
                                           read_integers(reader, list) && expect_mark(&reader->scanner, '}'));
    reader->scanner = after;
    return is_read;
}

static Node *expand_fft(const Call *call) {
    int kind = read_choice(call, 0, -1, fft_kind_names, FFT_KINDS);
    Integers lengths = {0};
    return kind >= 0 && read_field_list(call, 1, &lengths)
               ? build_fft(call->builder, (FftKind)kind, call->operands[0], lengths)
               : NULL;
}

static Node *expand_cholesky(const Call *call) {
    return build_cholesky(call->builder, call->operands[0], read_flag(call, 0));
}

static Node *expand_triangular_solve(const Call *call) {
    int choice = read_choice(call, 3, 0, transposition_names, TRANSPOSITIONS);
    TriangularForm form = {read_flag(call, 0), read_flag(call, 1), read_flag(call, 2), choice > 0,
                           choice > 1};
    return build_triangular_solve(call->builder, call->operands[0], call->operands[1], form);
}

static Node *expand_random_bits(const Call *call) {
    int choice = read_choice(call, 0, -1, (const char *[]){"rng_three_fry", "rng_philox", "rng_default"}, 3);
    if (!call->last_result)
        return refuse(call, "needs a shape before its name");
    Node *both = build_random_bits(call->builder, choice ? GENERATOR_PHILOX : GENERATOR_THREEFRY,
                                   call->operands[0], call->last_result->shape);
    return both && !call->instruction->declared->is_tuple ? build_result(call->builder, both, 1) : both;
}

static Node *expand_random_numbers(const Call *call) {
    int choice = read_choice(call, 0, -1, (const char *[]){"rng_uniform", "rng_normal"}, 2);
    return call->last_result ? build_random_numbers(call->builder, choice > 0, call->operands[0],
                                                    call->operands[1], call->last_result->shape)
                             : refuse(call, "needs a shape before its name");
}

static Node *expand_batch_norm(const Call *call) {
    Scanner *fields = call->instruction->fields;
    double epsilon;
    int64_t feature;
    if (!fields[0].at || !fields[1].at)
        return refuse(call, "needs the attributes 'epsilon' and 'feature_index'");
    return scan_decimal(&fields[0], &epsilon, &(Text){0}) && scan_integer(&fields[1], &feature)
               ? build_batch_norm(call->builder, (BatchNorm)call->row->variant, call->operand_count,
                                  call->operands, feature, (float)epsilon)
               : NULL;
}

static Node *expand_formula(const Call *call) {
    ElementType type = call->operands[0]->shape.type;
    if (!type_is_float(type) && !type_is_complex(type))
        return refuse(call, "needs floats or complex numbers");
    Term operand = convert(term_of(call->builder, call->operands[0]), type_for_formulas(type));
    return convert(call->row->formula(operand), type).node;
}

static Node *expand_device_number(const Call *call) {
    return build_splat_bits(call->builder, (Shape){.type = TYPE_U32}, 0);
}

// Device 0 is the only one, so its groups hold no other digit. A permutation with no pair gives zeros.
static Node *expand_collective(const Call *call) {
    Scanner groups = call->instruction->fields[0];
    Text text = {0};
    if (groups.at && !scan_opaque(&groups, &text))
        return NULL;
    for (size_t at = 0; at < text.length; at++)
        if (is_digit(text.start[at]) && text.start[at] != '0')
            return refuse(call, "across several devices is not supported");
    if (call->row->variant && !text_holds(text, "0"))
        return build_convert(
            call->builder,
            build_splat_bits(call->builder, shape_with_type(call->operands[0]->shape, TYPE_U8), 0),
            call->operands[0]->shape.type);
    return build_tuple(call->builder, call->operand_count, call->operands);
}

#define GROUPS                                                                                               \
    {"replica_groups", "channel_id", "dimensions", "to_apply", "use_global_device_ids", "constrain_layout"}
static const Expansion expansions[] = {
    {"fft", 1, expand_fft, .attributes = {"fft_type", "fft_length"}},
    {"cholesky", 1, expand_cholesky, .attributes = {"lower"}},
    {"triangular-solve", 2, expand_triangular_solve,
     .attributes = {"left_side", "lower", "unit_diagonal", "transpose_a"}},
    {"rng-bit-generator", 1, expand_random_bits, .attributes = {"algorithm"}},
    {"rng", 2, expand_random_numbers, .attributes = {"distribution"}},
    {"batch-norm-inference",
     5,
     expand_batch_norm,
     {"epsilon", "feature_index"},
     .variant = BATCH_NORM_INFERENCE},
    {"batch-norm-training",
     3,
     expand_batch_norm,
     {"epsilon", "feature_index"},
     .variant = BATCH_NORM_TRAINING},
    {"batch-norm-grad", 5, expand_batch_norm, {"epsilon", "feature_index"}, .variant = BATCH_NORM_GRADIENT},
    {"acos", 1, expand_formula, .formula = expand_acos},
    {"acosh", 1, expand_formula, .formula = expand_acosh},
    {"asin", 1, expand_formula, .formula = expand_asin},
    {"asinh", 1, expand_formula, .formula = expand_asinh},
    {"atanh", 1, expand_formula, .formula = expand_atanh},
    {"cosh", 1, expand_formula, .formula = expand_cosh},
    {"sinh", 1, expand_formula, .formula = expand_sinh},
    {"partition-id", 0, .build = expand_device_number},
    {"replica-id", 0, .build = expand_device_number},
    {"all-gather", VARIADIC, expand_collective, .attributes = GROUPS},
    {"all-reduce", VARIADIC, expand_collective, .attributes = GROUPS},
    {"all-to-all", VARIADIC, expand_collective, .attributes = GROUPS},
    {"collective-broadcast", VARIADIC, expand_collective, .attributes = GROUPS},
    {"reduce-scatter", VARIADIC, expand_collective, .attributes = GROUPS},
    {"collective-permute", 1, expand_collective, {"source_target_pairs", "channel_id"}, .variant = true},
};

const Expansion *find_expansion(Text name) {
    for (int at = 0; at < COUNT_OF(expansions); at++)
        if (text_is(name, expansions[at].name))
            return &expansions[at];
    return NULL;
}

int find_expansion_field(const Expansion *expansion, Text name) {
    for (int at = 0; at < MOST_EXPANSION_FIELDS && expansion->attributes[at]; at++)
        if (text_is(name, expansion->attributes[at]))
            return at;
    return -1;
}

bool expand_instruction(Reader *reader, Instruction *instruction, Value *value) {
    const Expansion *row = instruction->expansion;
    const Value *declared = instruction->declared;
    int count = instruction->operands.count;
    Call call = {
        reader,  &reader->scope->builder, instruction, row, NEW_ARRAY(&reader->scratch, Node *, count), count,
        declared};
    if (row->operand_count != VARIADIC && !expect_operand_count(reader, instruction, row->operand_count))
        return false;
    if (declared && declared->is_tuple)
        call.last_result = declared->count && !declared->items[declared->count - 1].is_tuple
                               ? &declared->items[declared->count - 1]
                               : NULL;
    for (int at = 0; at < count; at++) {
        if (instruction->operands.items[at].is_tuple)
            return refuse(&call, "cannot take a tuple as an operand");
        call.operands[at] = value_node(reader, &instruction->operands.items[at]);
    }
    Node *outcome = row->build(&call);
    if (!outcome || reader->error->failed)
        return false;
    ValueList items = {0};
    for (int at = 0; at < node_result_count(outcome); at++)
        PUSH(&reader->scratch, &items, array_value(build_result(call.builder, outcome, at)));
    if (items.count != 1 || (declared && declared->is_tuple))
        return make_tuple(reader, items, instruction->position, value);
    *value = items.items[0];
    return true;
}
