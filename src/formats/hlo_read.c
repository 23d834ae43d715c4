// The HLO reader: modules, computations and instructions, by recursive descent in one pass.
//
// Each instruction is verified and built as soon as it is read, so an error has its place even in code
// that nothing uses. As in XLA, a name must be defined before its first use.
#include "formats/hlo.h"

#include "base/integer.h"
#include "formats/hlo_reader.h"

#include <string.h>

typedef struct {
    Text name;
    const void *meaning;
} Definition;

static bool has_name(const void *entry, const void *key) {
    const Text *left = &((const Definition *)entry)->name, *right = key;
    return left->length == right->length && memcmp(left->start, right->start, left->length) == 0;
}

static const void *look_up(const Table *table, Text name) {
    const Definition *definition = table_find(table, hash_bytes(0, name.start, name.length), has_name, &name);
    return definition ? definition->meaning : NULL;
}

static bool define(Reader *reader, Table *table, Text name, Position position, const void *meaning) {
    if (look_up(table, name))
        return fail_at(reader->error, position, "'%.*s' is defined twice", TEXT_ARGUMENTS(name));
    Definition *definition = NEW(&reader->scratch, Definition);
    *definition = (Definition){name, meaning};
    table_insert(&reader->scratch, table, hash_bytes(0, name.start, name.length), definition);
    return reader_has_room(reader);
}

static bool read_name(Reader *reader, const char *wanted, Text *name) {
    accept_mark(&reader->scanner, '%');
    if (!scan_word(&reader->scanner, wanted, name))
        return false;
    accept_mark(&reader->scanner, ':'); // As in a signature. XLA allows it after any name.
    return true;
}

// ---- Instructions

// Gives each array of the shape a parameter. They are numbered once the computation is complete.
static Value make_parameters(Reader *reader, const Value *shape) {
    Value value = *shape;
    if (!shape->is_tuple)
        value.node = build_parameter(&reader->scope->builder, shape->shape);
    Value *items = NEW_ARRAY(&reader->scratch, Value, shape->count);
    for (int at = 0; at < shape->count; at++)
        items[at] = make_parameters(reader, &shape->items[at]);
    value.items = items;
    return value;
}

static const Value *find_parameter(const Scope *scope, int64_t number) {
    return look_up(&scope->parameters, (Text){(const char *)&number, sizeof number});
}

static bool read_parameter(Reader *reader, const Value *shape, Value *value) {
    Scope *scope = reader->scope;
    Position position = scanner_position(&reader->scanner);
    int64_t *number = NEW(&reader->scratch, int64_t);
    if (!scan_integer(&reader->scanner, number))
        return false;
    if (*number < 0 || find_parameter(scope, *number))
        return fail_at(reader->error, position, "parameter number %lld is %s", (long long)*number,
                       *number < 0 ? "negative" : "used twice");
    *value = make_parameters(reader, shape);
    return define(reader, &scope->parameters, (Text){(const char *)number, sizeof *number}, position,
                  COPY_ARRAY(&reader->scratch, Value, value, 1));
}

static bool read_operation(Reader *reader, Instruction *instruction, bool is_nested, Value *value);

// Reads a shape if there is one, and then a name: that of an op, or in an operand that of a value.
static bool read_head(Reader *reader, const char *wanted, Value *shape, Instruction *instruction) {
    if (is_at_shape(reader)) {
        instruction->declared = shape;
        if (!read_shape(reader, shape))
            return false;
    }
    instruction->position = scanner_position(&reader->scanner);
    return read_name(reader, wanted, &instruction->name);
}

static bool read_operand(Reader *reader, Value *value) {
    Value shape;
    Instruction head = {0};
    if (!read_head(reader, "an operand", &shape, &head))
        return false;
    if (peek(&reader->scanner) == '(') {
        bool is_read = enter_nesting(reader) && read_operation(reader, &head, true, value);
        reader->nesting--;
        return is_read;
    }
    const Value *named = look_up(&reader->scope->names, head.name);
    if (!named)
        return fail_at(reader->error, head.position, "'%.*s' is not defined", TEXT_ARGUMENTS(head.name));
    *value = *named;
    return !head.declared || expect_shape(reader, head.position, "this operand", value, &shape);
}

static bool read_operands(Reader *reader, ValueList *operands) {
    while (!accept_mark(&reader->scanner, ')')) {
        Value operand;
        if ((operands->count && !expect_separator(&reader->scanner, ')')) ||
            !read_operand(reader, &operand) || !reader_has_room(reader))
            return false;
        PUSH(&reader->scratch, operands, operand);
    }
    return true;
}

// From the parenthesis on. A nested instruction has no attributes: a comma there starts the next operand.
static bool read_operation(Reader *reader, Instruction *instruction, bool is_nested, Value *value) {
    Scanner *scanner = &reader->scanner;
    const Value *declared = instruction->declared;
    Builder *builder = &reader->scope->builder;
    if (!look_up_op(reader, instruction) || !expect_mark(scanner, '('))
        return false;
    builder->position = instruction->position;
    if (instruction->opcode == OP_PARAMETER || instruction->opcode == OP_CONSTANT) {
        if (!declared)
            return fail_at(reader->error, instruction->position, "%.*s needs a shape before its name",
                           TEXT_ARGUMENTS(instruction->name));
        if (!(instruction->opcode == OP_PARAMETER ? read_parameter : read_literal)(reader, declared, value) ||
            !expect_mark(scanner, ')') || !read_attributes(reader, instruction, !is_nested))
            return false;
    } else {
        if (!read_operands(reader, &instruction->operands) ||
            !read_attributes(reader, instruction, !is_nested))
            return false;
        builder->position = instruction->position;
        if (!build_instruction(reader, instruction, value) ||
            (declared && !expect_shape(reader, instruction->position, "the result", value, declared)))
            return false;
    }
    if (declared)
        *value = with_layouts(reader, value, declared);
    return !reader->error->failed;
}

static const Value *read_instruction(Reader *reader, const char *wanted) {
    Position position = scanner_position(&reader->scanner);
    Value shape, *value = NEW(&reader->scratch, Value);
    Instruction instruction = {0};
    Text name;
    bool is_read = read_name(reader, wanted, &name) && expect_mark(&reader->scanner, '=') &&
                   read_head(reader, "an op", &shape, &instruction) &&
                   read_operation(reader, &instruction, false, value) &&
                   define(reader, &reader->scope->names, name, position, value);
    return is_read ? value : NULL;
}

// ---- Computations

// Puts the parameters' arrays in the order of their numbers, which the text need not follow.
static bool order_parameters(Reader *reader, Position position, ValueList *parameters) {
    Builder *builder = &reader->scope->builder;
    ValueList arrays = {0};
    for (int number = 0; number < (int)reader->scope->parameters.count; number++) {
        const Value *parameter = find_parameter(reader->scope, number);
        if (!parameter)
            return fail_at(reader->error, position, "this computation has no parameter %d", number);
        PUSH(&reader->scratch, parameters, *parameter);
        flatten(reader, parameter, &arrays);
    }
    for (int at = 0; at < arrays.count; at++) {
        Integers number = integers_copy(builder->arena, INTEGERS(at));
        arrays.items[at].node->attributes = COPY_ARRAY(builder->arena, Integers, &number, 1);
        builder->parameters.items[at] = arrays.items[at].node;
    }
    return true;
}

static bool read_body_in_scope(Reader *reader, Computation *computation) {
    Scanner *scanner = &reader->scanner;
    Position position = scanner_position(scanner);
    const Value *root = NULL, *last = NULL;
    if (!expect_mark(scanner, '{'))
        return false;
    while (!last || !accept_mark(scanner, '}')) {
        Position start = scanner_position(scanner);
        bool is_root = accept_word(scanner, "ROOT");
        if (is_root && root)
            return fail_at(reader->error, start, "this computation already has a ROOT");
        last = read_instruction(reader, last && !is_root ? "an instruction or '}'" : "an instruction");
        if (!last)
            return false;
        root = is_root ? last : root;
    }
    computation->result = root ? *root : *last;
    computation->depth = reader->scope->depth + 1;
    ValueList arrays = {0};
    flatten(reader, &computation->result, &arrays);
    Node **results = NEW_ARRAY(&reader->scratch, Node *, arrays.count);
    for (int at = 0; at < arrays.count; at++)
        results[at] = value_node(reader, &arrays.items[at]);
    if (order_parameters(reader, position, &computation->parameters))
        computation->graph = builder_finish(&reader->scope->builder, arrays.count, results);
    return computation->graph != NULL;
}

static const Computation *read_body(Reader *reader) {
    Computation *computation = NEW(&reader->scratch, Computation);
    Scope *outer = reader->scope, scope = {.builder = builder_open(reader->module, reader->error)};
    reader->scope = &scope;
    bool is_read = read_body_in_scope(reader, computation);
    reader->scope = outer;
    return is_read ? computation : NULL;
}

const Computation *read_computation_use(Reader *reader) {
    Position position = scanner_position(&reader->scanner);
    const Computation *computation = NULL;
    Text name;
    if (peek(&reader->scanner) == '{') {
        computation = enter_nesting(reader) ? read_body(reader) : NULL;
        reader->nesting--;
    } else if (read_name(reader, "a computation", &name)) {
        computation = look_up(&reader->computations, name);
        if (!computation)
            fail_at(reader->error, position, "the computation '%.*s' is not defined before this use",
                    TEXT_ARGUMENTS(name));
    }
    return computation;
}

// "(name: shape, ...) -> shape". XLA holds only the result against the body.
static bool read_signature(Reader *reader, Value *result) {
    Scanner *scanner = &reader->scanner;
    Text name;
    for (bool is_first = true; !accept_mark(scanner, ')'); is_first = false)
        if ((!is_first && !expect_separator(scanner, ')')) || !read_name(reader, "a parameter", &name) ||
            !read_shape(reader, result) || !reader_has_room(reader))
            return false;
    return (accept_prefix(scanner, "->") || fail_expecting(scanner, "'->'")) && read_shape(reader, result);
}

// Those of a module or a computation say how to place and schedule it, never what it computes.
// Keeps the two attributes that name donated parameters.
static bool skip_attributes(Scanner *scanner, Text *donors) {
    for (Text name, value; accept_mark(scanner, ',');) {
        if (!scan_word(scanner, "an attribute", &name) || !expect_mark(scanner, '=') ||
            !scan_opaque(scanner, &value))
            return false;
        int kept = text_find(name, (const char *[]){"buffer_donor", "input_output_alias"}, 2);
        if (kept >= 0)
            donors[kept] = value;
    }
    return true;
}

// Each parameter stands after a '('. Donating is only a permission, so it is left unused if some are tuples.
static void mark_donors(Reader *reader, const Computation *entry, const Text *donors) {
    int count = entry->graph->parameter_count;
    FOR_EACH (parameter, entry->parameters)
        if (parameter->is_tuple)
            return;
    bool *donated = NEW_ARRAY(&reader->module->arena, bool, count);
    for (const Text *list = donors; list < donors + 2; list++)
        for (size_t at = 1; at < list->length; at++) {
            if (list->start[at - 1] != '(')
                continue;
            Error ignored = {0};
            Scanner rest = scanner_open(list->start + at, list->length - at, &ignored);
            int64_t number;
            if (scan_integer(&rest, &number) && number >= 0 && number < count) {
                donated[number] = true;
                reader->module->donated = donated;
            }
            at = (size_t)(rest.at - list->start);
        }
}

static const Computation *read_computation(Reader *reader) {
    Position position = scanner_position(&reader->scanner);
    Text name;
    Value result;
    if (!read_name(reader, "a computation", &name))
        return NULL;
    bool has_signature = accept_mark(&reader->scanner, '(');
    if (has_signature && !read_signature(reader, &result))
        return NULL;
    const Computation *computation = read_body(reader);
    bool is_read =
        computation &&
        (!has_signature || expect_shape(reader, position, "the root", &computation->result, &result)) &&
        skip_attributes(&reader->scanner, (Text[2]){0}) &&
        define(reader, &reader->computations, name, position, computation);
    return is_read ? computation : NULL;
}

// ---- Modules

// The numbered file names, function names, locations and frames that metadata refers to.
static bool skip_stack_frames(Scanner *scanner) {
    static const char *const titles[] = {"FileNames", "FunctionNames", "FileLocations", "StackFrames"};
    int64_t number;
    Text skipped;
    for (int at = 0; at < COUNT_OF(titles); at++)
        for (bool is_there = accept_word(scanner, titles[at]); is_there && is_digit(peek(scanner));)
            if (!scan_integer(scanner, &number) || !scan_opaque(scanner, &skipped))
                return false;
    return true;
}

static bool read_module(Reader *reader) {
    Scanner *scanner = &reader->scanner;
    Text donors[2] = {0};
    if (accept_word(scanner, "HloModule")) {
        Text name;
        if (!read_name(reader, "the module's name", &name) || !skip_attributes(scanner, donors))
            return false;
        char *copy = arena_try_allocate(&reader->module->arena, name.length + 1, reader->error);
        if (!copy)
            return false;
        reader->module->name = memcpy(copy, name.start, name.length);
    }
    if (!skip_stack_frames(scanner))
        return false;
    const Computation *entry = NULL, *last = NULL;
    while (!last || scanner->at < scanner->end) {
        Position position = scanner_position(scanner);
        bool is_entry = accept_word(scanner, "ENTRY");
        if (is_entry && entry)
            return fail_at(reader->error, position, "this module already has an ENTRY");
        last = read_computation(reader);
        if (!last || !skip_stack_frames(scanner))
            return false;
        entry = is_entry ? last : entry;
    }
    if (reader->error->failed)
        return false;
    reader->module->entry = (entry ? entry : last)->graph;
    mark_donors(reader, entry ? entry : last, donors);
    return true;
}

bool hlo_read(Module *module, const char *text, size_t length, Error *error) {
    Reader reader = {.scanner = scanner_open(text, length, error),
                     .source = {text, length},
                     .module = module,
                     .error = error,
                     .rank_limit = MAX_INPUT_RANK};
    bool is_read = arena_open(&reader.scratch, error) && read_module(&reader);
    arena_release(&reader.scratch);
    return is_read;
}
