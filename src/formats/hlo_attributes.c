// The attributes after an instruction's operands. An attribute that is neither in the op's rows nor known
// to be harmless is an error, since skipping it could change the result.
#include "formats/hlo_reader.h"

#include "base/integer.h"
#include "formats/conventions.h"

// Hints, promises and debugging aids.
static const char *const harmless_attributes[] = {
    "metadata",
    "sharding",
    "backend_config",
    "control-predecessors",
    "parameter_replication",
    "statistics",
    "origin",
    "algorithm",
    "result_accuracy",
    "indices_are_sorted",
    "unique_indices",
    "is_stable",
    "kind",
    "is_composite",
    "output_to_operand_aliasing",
    "domain",
    "inferred_dimension",
    "schedule",
};

static const char *const call_fields[CALL_FIELDS] = {
    [CALL_TARGET] = "custom_call_target",
    [CALL_API_VERSION] = "api_version",
    [CALL_HAS_SIDE_EFFECT] = "custom_call_has_side_effect",
    [CALL_LAYOUTS] = "operand_layout_constraints",
    [CALL_ALIASES] = "output_to_operand_aliasing",
    [CALL_CONFIGURATION] = "backend_config",
};

static Integers repeat(Reader *reader, int count, int64_t value) {
    int64_t *values = NEW_ARRAY(&reader->scratch, int64_t, count);
    for (int at = 0; at < count; at++)
        values[at] = value;
    return (Integers){count, values};
}

static bool read_list(Reader *reader, Integers *list) {
    return expect_mark(&reader->scanner, '{') && read_integers(reader, list) &&
           expect_mark(&reader->scanner, '}');
}

static bool read_choice(Scanner *scanner, const char *wanted, const char *const *names, int count,
                        int64_t *choice) {
    Text word = peek_word(scanner);
    *choice = text_find(word, names, count);
    if (*choice < 0)
        return fail_expecting(scanner, wanted);
    scanner_advance(scanner, word.length);
    return true;
}

static bool read_single(Reader *reader, AttributeForm form, Integers *list) {
    static const char *const flags[] = {"false", "true"};
    static const char *const orders[] = {"TOTALORDER", "FLOAT", "SIGNED", "UNSIGNED"};
    Scanner *scanner = &reader->scanner;
    int64_t *value = NEW(&reader->scratch, int64_t);
    *list = (Integers){1, value};
    if (form == FORM_FLAG)
        return read_choice(scanner, "true or false", flags, COUNT_OF(flags), value);
    if (form == FORM_DIRECTION)
        return read_choice(scanner, "EQ, NE, LT, LE, GT or GE", direction_names, DIRECTION_GE + 1, value);
    if (form != FORM_ORDER)
        return scan_integer(scanner, value);
    bool is_known = read_choice(scanner, "a type of comparison", orders, COUNT_OF(orders), value);
    *value = *value == 0;
    return is_known;
}

// Up to three numbers for each dimension, one to a list.
typedef struct {
    IntegerBuffer lists[3];
} Columns;

// In a pattern such as 1_1x0_2, an 'x' or a '_' after a space would be the start of the next name.
static bool is_at_joint(const Scanner *scanner, char joint) {
    return peek(scanner) == joint && (joint == ':' || is_digit(scanner->at[-1]));
}

// Reads from `least` to `most` numbers. Those left out are `fallback`.
static bool read_row(Scanner *scanner, char separator, int least, int most, int64_t fallback,
                     Columns *columns) {
    if (columns->lists[0].count == MAX_RANK)
        return fail_at(scanner->error, scanner_position(scanner), "a list has over %d entries", MAX_RANK);
    for (int at = 0; at < most; at++) {
        int64_t value = fallback;
        bool is_given = at < least || is_at_joint(scanner, separator);
        if (is_given && ((at && !expect_mark(scanner, separator)) || !scan_integer(scanner, &value)))
            return false;
        append(&columns->lists[at], value);
    }
    return true;
}

static void keep_columns(Reader *reader, const Columns *columns, int count, Integers *lists) {
    for (int at = 0; at < count; at++)
        lists[at] = integers_copy(&reader->scratch, integers_of(&columns->lists[at]));
}

// Such as 3x3 or 1_1x0_2.
static bool read_crossed(Reader *reader, int least, int most, Integers *lists) {
    Columns columns = {0};
    do {
        if (!read_row(&reader->scanner, '_', least, most, 0, &columns))
            return false;
    } while (is_at_joint(&reader->scanner, 'x') && accept_mark(&reader->scanner, 'x'));
    keep_columns(reader, &columns, most, lists);
    return true;
}

static bool read_slice(Reader *reader, Integers *lists) {
    Scanner *scanner = &reader->scanner;
    Columns columns = {0};
    if (!expect_mark(scanner, '{'))
        return false;
    while (!accept_mark(scanner, '}'))
        if ((columns.lists[0].count && !expect_separator(scanner, '}')) || !expect_mark(scanner, '[') ||
            !read_row(scanner, ':', 2, SLICE_ATTRIBUTES, 1, &columns) || !expect_mark(scanner, ']'))
            return false;
    keep_columns(reader, &columns, SLICE_ATTRIBUTES, lists);
    return true;
}

static bool read_window(Reader *reader, Integers *lists) {
    Scanner *scanner = &reader->scanner;
    const WindowField *end = window_fields + WINDOW_FIELDS;
    if (!expect_mark(scanner, '{'))
        return false;
    while (!accept_mark(scanner, '}')) {
        const WindowField *field = window_fields;
        while (field < end && (lists[field->slot].count || !accept_word(scanner, field->name)))
            field++;
        if (field == end)
            return fail_expecting(scanner, "a new field of the window, or '}'");
        if (!expect_mark(scanner, '=') ||
            !read_crossed(reader, field->width, field->width, &lists[field->slot]))
            return false;
    }
    for (const WindowField *field = window_fields; field < end; field++)
        for (int slot = field->slot; slot < field->slot + field->width; slot++)
            if (!lists[slot].count)
                lists[slot] = repeat(reader, lists[WINDOW_SIZES].count, field->fallback);
    return true;
}

// One array's labels, such as b01f. The list gets the place of each letter, then that of each digit.
static bool read_label_group(Reader *reader, const char *letters, Integers *list) {
    Scanner *scanner = &reader->scanner, start = *scanner;
    int64_t places[2 + 10];
    unsigned seen = 0;
    int count = 0;
    for (;; count++, scanner->at++) {
        char next = peek(scanner);
        int label = is_digit(next) ? 2 + next - '0' : next == letters[0] ? 0 : next == letters[1] ? 1 : -1;
        if (label < 0 || seen >> label & 1)
            break;
        seen |= 1U << label;
        places[label] = count;
    }
    if (count < 2 || seen != (1U << count) - 1)
        return fail_at(reader->error, scanner_position(&start),
                       "these labels must hold '%c', '%c' and the digits from 0 up, once each", letters[0],
                       letters[1]);
    scanner_advance(scanner, 0);
    *list = integers_copy(&reader->scratch, (Integers){count, places});
    return true;
}

static bool read_labels(Reader *reader, Integers *lists) {
    Scanner *scanner = &reader->scanner;
    return read_label_group(reader, label_letters[0], &lists[0]) && expect_mark(scanner, '_') &&
           read_label_group(reader, label_letters[1], &lists[1]) &&
           (accept_prefix(scanner, "->") || fail_expecting(scanner, "'->'")) &&
           read_label_group(reader, label_letters[2], &lists[2]);
}

static bool read_graph(Reader *reader, Instruction *instruction, int slot) {
    while (instruction->computations.count <= slot)
        PUSH(&reader->scratch, &instruction->computations, NULL);
    if (instruction->computations.items[slot])
        return fail_at(reader->error, scanner_position(&reader->scanner), "this branch is given twice");
    instruction->computations.items[slot] = read_computation_use(reader);
    return instruction->computations.items[slot] && reader_has_room(reader);
}

static bool read_branches(Reader *reader, Instruction *instruction) {
    if (!expect_mark(&reader->scanner, '{'))
        return false;
    for (int at = 0; !accept_mark(&reader->scanner, '}'); at++)
        if ((at && !expect_separator(&reader->scanner, '}')) || !read_graph(reader, instruction, at))
            return false;
    return true;
}

static bool read_form(Reader *reader, Instruction *instruction, const AttributeSyntax *syntax) {
    Integers *lists = &instruction->attributes[syntax->slot];
    switch (syntax->form) {
    case FORM_LIST:
        return read_list(reader, lists);
    case FORM_SLICE:
        return read_slice(reader, lists);
    case FORM_PADDING:
        return read_crossed(reader, 2, PAD_ATTRIBUTES, lists);
    case FORM_WINDOW:
        return read_window(reader, lists);
    case FORM_LABELS:
        return read_labels(reader, lists);
    case FORM_GRAPH:
        return read_graph(reader, instruction, syntax->slot);
    case FORM_BRANCHES:
        return read_branches(reader, instruction);
    case FORM_RESULT_SIZES:
    case FORM_EVERY_AXIS:
        return read_list(reader, &instruction->stated_sizes);
    case FORM_LAST_SIZE:
        return read_single(reader, FORM_NUMBER, &instruction->stated_sizes);
    default:
        return read_single(reader, syntax->form, lists);
    }
}

static bool read_precisions(Scanner *scanner, bool *is_highest) {
    if (!expect_mark(scanner, '{'))
        return false;
    for (int at = 0; !accept_mark(scanner, '}'); at++) {
        Text word;
        if ((at && !expect_separator(scanner, '}')) || !scan_word(scanner, "a precision", &word))
            return false;
        *is_highest |= !precision_allows_tf32(word);
    }
    return true;
}

// An algorithm overrides the precisions.
static FactorFormat factor_format(const Instruction *instruction) {
    Text algorithm = instruction->algorithm;
    if (!algorithm.length || text_is(algorithm, "unset"))
        return instruction->wants_highest_precision ? FACTORS_EXACT : FACTORS_TF32_IF_FASTER;
    for (const DotAlgorithm *known = dot_algorithms; known->name; known++)
        if (text_is(algorithm, known->name))
            return known->format;
    return FACTORS_EXACT;
}

static bool read_other_attribute(Reader *reader, Instruction *instruction, Text name, Position position) {
    Scanner *scanner = &reader->scanner;
    Text value;
    if (text_is(name, "frontend_attributes"))
        return scan_opaque(scanner, &instruction->frontend_attributes);
    if (text_is(name, "operand_precision"))
        return read_precisions(scanner, &instruction->wants_highest_precision);
    if (instruction->opcode == OP_DOT && text_is(name, "algorithm"))
        return scan_word(scanner, "an algorithm", &instruction->algorithm);
    int field = text_is(instruction->name, "custom-call") ? text_find(name, call_fields, CALL_FIELDS) : -1;
    if (instruction->expansion)
        field = find_expansion_field(instruction->expansion, name);
    if (field >= 0 && instruction->fields[field].at)
        return fail_at(reader->error, position, "the attribute '%.*s' is given twice", TEXT_ARGUMENTS(name));
    if (field >= 0)
        instruction->fields[field] = *scanner;
    if (instruction->expansion) // A collective names its reducer.
        accept_mark(scanner, '%');
    if (field >= 0 || text_find(name, harmless_attributes, COUNT_OF(harmless_attributes)) >= 0)
        return scan_opaque(scanner, &value);
    return fail_at(reader->error, position, "%.*s has no attribute '%.*s'", TEXT_ARGUMENTS(instruction->name),
                   TEXT_ARGUMENTS(name));
}

bool read_attributes(Reader *reader, Instruction *instruction, bool are_allowed) {
    Scanner *scanner = &reader->scanner;
    const AttributeSyntax *rows = attribute_syntax[instruction->opcode];
    bool is_given[MAX_SPELLED_ATTRIBUTES] = {0};
    while (are_allowed && accept_mark(scanner, ',')) {
        Position position = scanner_position(scanner);
        Text name;
        if (!scan_word(scanner, "an attribute", &name) || !expect_mark(scanner, '='))
            return false;
        int row = 0;
        while (rows[row].name && !text_is(name, rows[row].name))
            row++;
        if (!rows[row].name) {
            if (!read_other_attribute(reader, instruction, name, position))
                return false;
            continue;
        }
        if (is_given[row])
            return fail_at(reader->error, position, "the attribute '%s' is given twice", rows[row].name);
        is_given[row] = true;
        if (!read_form(reader, instruction, &rows[row]))
            return false;
    }
    for (int row = 0; rows[row].name; row++) {
        // XLA lets a broadcast of a scalar leave its dimensions out. The verifier catches any other.
        if (!is_given[row] && rows[row].is_required && instruction->opcode != OP_BROADCAST)
            return fail_at(reader->error, instruction->position, "%.*s needs the attribute '%s'",
                           TEXT_ARGUMENTS(instruction->name), rows[row].name);
        if (!is_given[row] && form_is_single(rows[row].form))
            instruction->attributes[rows[row].slot] = repeat(reader, 1, rows[row].fallback);
    }
    bool is_dot = instruction->opcode == OP_DOT;
    if ((is_dot || instruction->opcode == OP_CONVOLUTION) && factor_format(instruction))
        instruction->attributes[is_dot ? DOT_FACTORS : CONVOLUTION_FACTORS] =
            repeat(reader, 1, factor_format(instruction));
    return true;
}
