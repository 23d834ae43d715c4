// How HLO spells each op's attributes. The reader and the printer work from the same rows.
#pragma once

#include "ir/graph.h"

typedef enum {
    FORM_LIST,         // {1,2}
    FORM_NUMBER,       // 1
    FORM_FLAG,         // true
    FORM_DIRECTION,    // LT
    FORM_ORDER,        // TOTALORDER
    FORM_SLICE,        // {[0:4:2], [1:3]}
    FORM_PADDING,      // 1_1_0x0_2
    FORM_WINDOW,       // {size=3x3 pad=1_1x1_1}
    FORM_LABELS,       // b01f_01io->b01f
    FORM_GRAPH,        // A computation. The slot counts graphs, not attributes.
    FORM_BRANCHES,     // {first, second}
    FORM_RESULT_SIZES, // These three repeat what the result's shape says: {2,3}
    FORM_LAST_SIZE,    // 3
    FORM_EVERY_AXIS,   // {0,1}
} AttributeForm;

typedef struct {
    const char *name;
    AttributeForm form;
    int slot; // The first of the node's attributes that it sets.
    bool is_required;
    int64_t fallback; // The value of an absent number or flag. An absent list is empty.
} AttributeSyntax;

enum { MAX_SPELLED_ATTRIBUTES = 8 };

// An op's rows end at the first with no name.
extern const AttributeSyntax attribute_syntax[OP_COUNT][MAX_SPELLED_ATTRIBUTES + 1];

static inline bool form_is_single(AttributeForm form) {
    return form == FORM_NUMBER || form == FORM_FLAG || form == FORM_DIRECTION || form == FORM_ORDER;
}

// A field of a window: for each dimension, `width` numbers that go to consecutive attributes.
typedef struct {
    const char *name;
    int slot, width;
    int64_t fallback;
} WindowField;

enum { WINDOW_FIELDS = 6 };
extern const WindowField window_fields[WINDOW_FIELDS];

// The algorithms that round f32 factors. The list ends at one with no name.
typedef struct {
    const char *name;
    FactorFormat format;
} DotAlgorithm;

extern const DotAlgorithm dot_algorithms[];

extern const char *const direction_names[DIRECTION_GE + 1];
// The letters of the two dimensions that are not spatial, for a convolution's input, kernel and output.
extern const char *const label_letters[3];

// A plain copy is read as its operand. One with this among its frontend_attributes is an OP_COPY.
#define STORED_COPY_MARK "fusee_stored"

// As MLIR spells the types that a custom call's attributes may have. NULL for the others.
extern const char *const attribute_type_names[TYPE_COUNT];
