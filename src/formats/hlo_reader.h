// What the files of the HLO reader share.
#pragma once

#include "formats/conventions.h"
#include "formats/hlo_syntax.h"
#include "formats/scanner.h"
#include "ir/custom_call.h"

enum {
    MAX_TEXT_NESTING = 64,     // Of tuples, of instructions as operands, and of computations as attributes.
    MAX_TUPLE_PARTS = 1 << 16, // Tuples of tuples can double in size with each line.
};

// An HLO value: an array, or a tuple of values. With no nodes it is a shape as the text declares it.
typedef struct Value Value;
struct Value {
    bool is_tuple;
    int count, depth, parts; // A tuple's items, its levels, and all the tuples and arrays inside it.
    const Value *items;

    Shape shape;
    Integers layout; // From minor to major. Empty for row-major.
    bool is_tiled, is_token;
    Node *node;
    int result; // Which of the node's results. Its own node is made on first use, to keep the text's order.
};

typedef LIST(Value) ValueList;

typedef struct {
    const Graph *graph;
    ValueList parameters;
    Value result;
    int depth; // Of the longest chain of computations that starts here.
} Computation;

// The computation that is being read.
typedef struct {
    Builder builder;
    Table names;
    Table parameters; // By the bytes of their numbers.
    int depth;        // Of the deepest computation that it uses.
} Scope;

typedef struct {
    Scanner scanner;
    Text source;
    Module *module;
    Error *error;
    Arena scratch;
    Table computations;
    Scope *scope;
    int nesting, rank_limit;
} Reader;

typedef enum {
    CALL_TARGET,
    CALL_API_VERSION,
    CALL_HAS_SIDE_EFFECT,
    CALL_LAYOUTS,
    CALL_ALIASES,
    CALL_CONFIGURATION,
    CALL_FIELDS
} CallField;

typedef struct Expansion Expansion;
enum { MOST_EXPANSION_FIELDS = 6 };

typedef struct {
    Position position;
    Text name; // Of its op.
    Opcode opcode;
    const Value *declared; // NULL if the text gives no shape.
    ValueList operands;
    Integers attributes[MAX_ATTRIBUTES];
    LIST(const Computation *) computations;
    Integers stated_sizes; // Of a FORM_RESULT_SIZES, FORM_LAST_SIZE or FORM_EVERY_AXIS attribute.
    Text frontend_attributes;
    const Expansion *expansion;
    bool wants_highest_precision;
    Text algorithm; // Of a dot.
    // Where the attributes of a custom call or an expansion are, to be read later.
    Scanner
        fields[(int)CALL_FIELDS > (int)MOST_EXPANSION_FIELDS ? (int)CALL_FIELDS : (int)MOST_EXPANSION_FIELDS];
} Instruction;

// In hlo_values.c.
bool make_tuple(Reader *reader, ValueList items, Position position, Value *tuple);
Value array_value(Node *node);
Node *value_node(Reader *reader, const Value *array);
void flatten(Reader *reader, const Value *value, ValueList *arrays);
// The value of the shape whose arrays, from `*next` on, are the results of `node`.
Value bind_results(Reader *reader, const Value *shape, Node *node, int *next);
// Fails unless the shapes agree, layouts aside. The subject completes "... is f32[2], but should be ...".
bool expect_shape(Reader *reader, Position position, const char *subject, const Value *found,
                  const Value *expected);
// The value, with the layouts of an equal shape.
Value with_layouts(Reader *reader, const Value *value, const Value *shape);
bool reader_has_room(Reader *reader);
bool enter_nesting(Reader *reader); // To leave, decrement `nesting`.
bool is_at_shape(const Reader *reader);
bool read_shape(Reader *reader, Value *shape);
bool read_integers(Reader *reader, Integers *list); // "1,2,3", or nothing.

// In hlo_expansions.c.
const Expansion *find_expansion(Text name);                      // NULL if the op has none.
int find_expansion_field(const Expansion *expansion, Text name); // -1 if it has no such attribute.
bool expand_instruction(Reader *reader, Instruction *instruction, Value *value);

// In hlo_literals.c.
bool read_literal(Reader *reader, const Value *shape, Value *value);
bool read_real(Reader *reader, ElementType type, void *data, int64_t index);

// In hlo_calls.c.
bool make_custom_call(Reader *reader, Instruction *instruction, Value *value);

// In hlo_attributes.c.
bool read_attributes(Reader *reader, Instruction *instruction, bool are_allowed);

// In hlo_instructions.c.
bool look_up_op(Reader *reader, Instruction *instruction);
bool expect_operand_count(Reader *reader, const Instruction *instruction, int count);
bool pass_through(Reader *reader, Instruction *instruction, Value *value);
bool build_instruction(Reader *reader, Instruction *instruction, Value *value);

// In hlo_read.c: a computation's name, or its body in braces.
const Computation *read_computation_use(Reader *reader);
