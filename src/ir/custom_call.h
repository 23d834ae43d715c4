// Custom calls: work that a handler outside the program does.
//
// A call is described as plain data, and its node holds that as a record: a list of words with no pointers,
// which compiled programs keep too. The node's own arrays are the bytes that the handler works on, so passes
// may reshape or retype them; the record says what the handler is told of them.
//
// Calls with side effects run once each, in the order in which they were built. That order agrees with every
// chain of tokens, so a token carries nothing and is an empty array.
#pragma once

#include "ir/builder.h"

enum { MAX_ATTRIBUTE_DEPTH = 32, MOST_ATTRIBUTE_BYTES = 64 << 20 }; // Each pass copies the record.

extern const Shape token_shape;

typedef enum { CALL_SCALAR, CALL_ARRAY, CALL_STRING, CALL_DICTIONARY } CallAttributeKind;

typedef struct {
    const char *name;
    CallAttributeKind kind;
    ElementType type; // Of a scalar or an array.
    int64_t count;    // An array's elements, a string's bytes or a dictionary's entries.
    const void *data; // The elements, the bytes, or a CallAttribute for each entry, in any order.
} CallAttribute;

typedef struct {
    Shape shape;
    Integers layout; // From minor to major. Empty for row-major.
    bool is_token;
    bool is_aliased; // Of a result: the handler finds operand number `operand` in its memory.
    int operand;
} CallArray;

typedef struct {
    const char *target;
    bool has_side_effect;        // A call that takes or gives a token has one too.
    CallAttribute configuration; // A dictionary. Calls in XLA's older, untyped convention have a string.
    int operand_count, result_count;
    const CallArray *operands, *results;
} CustomCall;

#define NEXT_KEY_TARGET "fusee.next_key" // Gives a state of u64[2] that it has not given before.

// Checks the call, and builds it between the transposes that its layouts ask for. Keeps nothing of `call`.
// Returns the results as a tuple, or NULL after a failure at builder->position.
Node *build_custom_call(Builder *builder, const CustomCall *call, Node *const *operands);

const char *custom_call_target(const Node *node);
// The description in a record, with each dictionary sorted by name. It points into the record.
CustomCall custom_call_of(Arena *arena, const int64_t *record);
