// What the files of the MLIR text parser share. It is a recursive descent, whose every cycle passes through
// parser_descend. A function that fails returns false or NULL, after which the parser is not used again.
#pragma once

#include "base/table.h"
#include "mlir/text.h"

typedef LIST(const MlirType *) MlirTypes;

// Whatever the text gives a name to. The first character tells which: '%', '#', '!', or else a resource.
typedef struct {
    Text name;
    struct ValueGroup *values;
    const MlirAttribute *attribute;
    const MlirType *type;
    const Origin *origin;
    int height;                    // How many levels of nesting an alias adds where it is used.
    LIST(MlirAttribute *) tensors; // Those that await this resource.
} Symbol;

// The values that one name stands for in one region.
typedef struct ValueGroup {
    Symbol *symbol;
    struct ValueGroup *hidden, *previous; // Of the same name further out; and the one defined before it.
    MlirValue **values;
    int count, depth;
} ValueGroup;

typedef struct {
    MlirOp *op;
    const Symbol *alias;
} LateLocation;

typedef struct {
    Scanner scanner;
    Arena *scratch, *lasting;
    Error *error;
    Table symbols;
    ValueGroup *newest;
    LIST(LateLocation) late_locations;
    int depth, deepest;
    MlirType scalars[TYPE_COUNT];
} Parser;

// An argument of a region, which is named before the region opens.
typedef struct {
    Text name;
    Position position;
    const MlirType *type;
} Argument;
typedef LIST(Argument) Arguments;

// text_tokens.c

Text peek_identifier(const Parser *parser); // Empty if none is next.
bool accept_keyword(Parser *parser, const char *keyword);
bool expect_keyword(Parser *parser, const char *keyword);
bool parse_identifier(Parser *parser, const char *wanted, Text *identifier);
bool parse_name(Parser *parser, char sigil, Text *name); // Such as %x or #loc1, with the sigil.
bool parse_string(Parser *parser, Text *string);
bool parse_key(Parser *parser, Text *key); // An identifier or a string.
bool skip_group(Parser *parser);           // From the bracket that is next to the one that closes it.
// Steps through a list whose opening bracket has been taken. After the loop, see whether there is an error.
#define FOR_ITEMS(parser, closing)                                                                           \
    for (bool is_first = true; has_item(parser, closing, is_first); is_first = false)
bool has_item(Parser *parser, char closing, bool is_first);
bool parser_has_room(Parser *parser);
bool parser_descend(Parser *parser, int levels); // The caller lowers `depth` again.
Symbol *symbol_of(Parser *parser, Text name);
bool use_alias(Parser *parser, const Symbol *alias, bool is_defined, Position position);

// text_types.c

const MlirType *parse_type(Parser *parser);
bool parse_type_list(Parser *parser, MlirTypes *types);    // One or more, with no brackets.
bool parse_result_types(Parser *parser, MlirTypes *types); // One, or any number in parentheses.
const MlirType *function_type(Parser *parser, MlirTypes inputs, MlirTypes results);
const MlirType *tensor_type(Parser *parser, Shape shape);

// text_attributes.c

const MlirAttribute *parse_attribute(Parser *parser);
// As pretty forms write it: no type follows a number or a string, and a bare word is an enumerator.
const MlirAttribute *parse_bare_attribute(Parser *parser);
bool parse_entries(Parser *parser, MlirEntries *entries); // A dictionary's, added to those there.
bool parse_convolution_layouts(Parser *parser, MlirEntries *entries);
MlirAttribute *new_attribute(Parser *parser, MlirAttribute attribute);
const MlirAttribute *integer_attribute(Parser *parser, int64_t value);
const MlirAttribute *list_attribute(Parser *parser, Integers values);
void add_entry(Parser *parser, MlirEntries *entries, const char *name, const MlirAttribute *value);

// text_tensors.c

const MlirAttribute *parse_number(Parser *parser, bool may_have_type);
// These start after their keyword.
const MlirAttribute *parse_dense(Parser *parser);
const MlirAttribute *parse_dense_resource(Parser *parser);
const MlirAttribute *parse_complex_number(Parser *parser); // As a tensor of rank 0.
const MlirAttribute *parse_array(Parser *parser);
bool parse_resources(Parser *parser); // After "{-#".

// text_locations.c

bool parse_location(Parser *parser, const Origin **origin); // After "loc".
bool parse_trailing_location(Parser *parser, MlirOp *op);   // If there is one. `op` may be NULL.

// text.c

bool parse_operand(Parser *parser, MlirOp *op);
bool parse_operands(Parser *parser, MlirOp *op); // Any number. A comma that no operand follows is left.
bool parse_argument(Parser *parser, Arguments *arguments, MlirEntries *attributes);
bool parse_arguments(Parser *parser, Arguments *arguments); // In parentheses.
bool parse_region(Parser *parser, MlirOp *op, Arguments arguments);
bool parse_generic_form(Parser *parser, MlirOp *op); // After the name.
bool parse_signature(Parser *parser, MlirOp *op);    // (operand types) -> result types
bool check_operand_types(Parser *parser, const MlirOp *op, MlirTypes types);
void add_results(Parser *parser, MlirOp *op, int count, const MlirType *const *types);
MlirValue *new_value(Parser *parser, const MlirType *type);

// text_forms.c

bool parse_pretty_form(Parser *parser, MlirOp *op, Text full_name); // After the name.
