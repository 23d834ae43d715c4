// What the files of the bytecode reader share.
//
// Failure is sticky: after it, reads give zeros, lookups give harmless blanks and `more` ends every loop. So
// no single read needs a check.
#pragma once

#include "mlir/bytecode.h"

typedef struct {
    const uint8_t *at, *end;
} Bytes;

typedef enum { DIALECT_OTHER, DIALECT_BUILTIN, DIALECT_VHLO } Dialect;

// An attribute, a location or a type. Each is decoded on first use, and once.
typedef struct {
    Bytes bytes;
    Dialect dialect; // DIALECT_OTHER too if it is stored as text.
    int height;      // Of the entries that it is made of, itself included. Zero until it is decoded.
    const MlirAttribute *attribute;
    const MlirType *type;
    const Origin *origin;
    const char *string; // A lasting copy of the attribute's text, once an origin has needed it.
} Entry;

typedef LIST(Entry) Entries;

typedef struct {
    Text name;
    const char *const *properties; // The names of its inherent attributes in their stored order, or NULL.
    bool has_optional_properties;
} OpName;

typedef struct {
    Arena *scratch;
    Module *module;
    Error *error;
    const uint8_t *start;
    uint64_t version;
    LIST(Text) strings;
    LIST(Text) dialects;
    LIST(OpName) op_names;
    LIST(Bytes) properties;
    Entries attributes, types;
    int entry_depth, tallest; // How deep the entry being decoded is, and the height of its tallest part.

    LIST(MlirValue *) values; // Those of all open regions. One that is not yet defined is NULL.
    int first_value;          // Of the innermost isolated region, where numbering starts anew.
    size_t unclaimed_values;  // Each takes a byte, so all regions together have no more than the input has.
    int region_depth;
} Decoder;

// In bytecode_numbers.c.
bool is_damaged(Decoder *decoder, const Bytes *place, const char *cause); // Fails.
Bytes take_bytes(Decoder *decoder, Bytes *bytes, uint64_t count);         // Empty after a failure.
uint8_t take_byte(Decoder *decoder, Bytes *bytes);
uint64_t take_number(Decoder *decoder, Bytes *bytes);
int64_t take_signed(Decoder *decoder, Bytes *bytes);
uint64_t take_flagged(Decoder *decoder, Bytes *bytes, bool *flag);
Text string_at(Decoder *decoder, const Bytes *place, uint64_t index);
bool is_in_table(Decoder *decoder, const Bytes *place, uint64_t index, int count);
// Whether a loop has a turn left, which it counts off. Each turn must take a byte, or fail.
bool more(Decoder *decoder, uint64_t *count);
#define FOR_EACH_STORED(decoder, bytes)                                                                      \
    for (uint64_t left = take_number(decoder, bytes); more(decoder, &left);)

// In bytecode_entries.c.
const MlirAttribute *attribute_at(Decoder *decoder, const Bytes *place, uint64_t index);
const MlirType *type_at(Decoder *decoder, const Bytes *place, uint64_t index);
const Origin *origin_at(Decoder *decoder, const Bytes *place, uint64_t index);

// In bytecode_ops.c.
OpName look_up_op_name(Decoder *decoder, Text dialect, Text name);
