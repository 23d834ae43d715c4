// Stages. A stage computes one stored value by looping over a domain. What it needs that is not stored,
// it computes on the spot. This file sums a stage up as the cost of one point and the pattern of each
// access, so that kernels can be scheduled and priced by arithmetic alone.
#pragma once

#include "ir/index_map.h"
#include "kernel/element.h"

enum { MOST_INLINE_TERMS = 9 }; // A 3x3 window. Shorter reductions are unrolled where they are used.

typedef enum {
    STAGE_MAP,    // Its domain is its result.
    STAGE_REDUCE, // Its domain is its operand, as is a scan's.
    STAGE_SCAN,
    STAGE_UPDATE, // A scatter or dynamic-update-slice, in place. Its domain is the update.
} StageKind;

// Any node whose kind is not STAGE_MAP must be stored.
StageKind node_stage_kind(const Node *node);
Shape stage_domain(const Node *node);
uint64_t stage_ordered_dimensions(const Node *node); // Those of its domain that it reduces or scans.
// What the stage reads at one point of its domain. For a map, that is node_reads. Otherwise it is one
// element of each array that is reduced, scanned or written, followed by a reduce's initial values.
Reads stage_reads(IndexPool *pool, const Node *node, const Point *point, StartReader starts);
const Point *stage_destination(IndexPool *pool, const Node *node, const Point *point, StartReader starts);

// The node that makes this value.
static inline const Node *value_maker(const Node *value) {
    return value->opcode == OP_RESULT ? value->operands[0] : value;
}

// Which of that node's results it is.
static inline int value_number(const Node *value) {
    return value->opcode == OP_RESULT ? (int)attribute_value(value, RESULT_NUMBER) : 0;
}

// A constant of one element, which code holds itself.
static inline bool node_is_immediate(const Node *node) {
    return node->opcode == OP_CONSTANT && shape_elements(node->shape) == 1;
}

// Part of a row-major position p in the domain: (p / stride) % extent. One more of it moves an access
// `step` elements on.
typedef struct {
    int64_t stride, extent, step;
} Digit;

#define STEP_IRREGULAR INT64_MIN

typedef LIST(Digit) Digits;

typedef struct {
    const Node *source; // NULL for an iota or a condition, which use an index but no memory.
    const Index *offset;
    Digits digits;
    // The digits that are also digits of the position in the source: any block of one maps to the same
    // block of the other.
    Digits exact;
    bool is_identity, is_condition, is_per_result;
} Access;

typedef struct {
    const Node *node;
    const Node *root;            // The node, or what it copies or reshapes if that is computed here.
    LIST(const Node *) computed; // Each node that it evaluates, its own too; some more than once.
    StageKind kind;
    Shape domain;
    uint64_t ordered; // The dimensions that it reduces or scans.
    bool is_monoid;   // It reduces or scans by `monoid`, so it may regroup.
    Opcode monoid;
    // If it is a sum of products, the dimensions that each factor varies along.
    uint64_t factor_dimensions[2];
    ElementType factor_types[2]; // Before they are widened.
    Effort factor_efforts[2];    // The part of a point's arithmetic that varies only with each.
    bool rounds_factors;         // To tf32.
    bool is_bounded;             // Its terms are a multiply-until.
    LIST(Access) reads;
    Access write;
    Effort effort;       // Of one point.
    int arithmetic_size; // Its size without the loads and stores.
    int lane_bytes;      // The width at which it does its work. A few wider values take two vectors each.
    bool is_plain;       // Every access is contiguous or fixed along the last dimension, and none is reused.
} Stage;

// A point of the stage's domain whose coordinates are unknowns. Dimension d has dependency bit d.
const Point *stage_unknown_point(IndexPool *pool, Shape domain);

// Makes one unknown for each start that is read, and tells `visit` of the read.
typedef struct {
    IndexPool *pool;
    PairMap known;
    uint64_t dependencies; // Of all the starts read so far.
    void (*visit)(void *state, const Node *node, const Point *point);
    void *state;
} UnknownStarts;

StartReader unknown_starts(UnknownStarts *starts);

// `stored` says, by node id, which values are read from memory.
Stage *describe_stage(IndexPool *pool, Elements *elements, const Node *node, const bool *stored);

uint64_t stage_dimension_at(const Stage *stage, int64_t stride); // As a set.
bool stage_is_ordered_at(const Stage *stage, int64_t stride);
int64_t stage_extent(const Stage *stage, uint64_t dimensions);
// The multiply that a sum's terms are, if they are computed on the spot. It moves `point` there.
const Node *summed_product(IndexPool *pool, const bool *stored, const Node *reduce, const Point **point);
// The narrow value that a factor widens on the spot, or else the factor. It moves `point` there.
const Node *narrowest_factor(IndexPool *pool, const bool *stored, const Node *factor, const Point **point);

// How far the access moves for each step of an axis of the domain.
int64_t access_step(const Access *access, int64_t stride, int64_t extent);
// The stride in the source of this axis of the domain, or the other way round. 0 if it has none.
int64_t access_map_forward(const Access *access, int64_t stride, int64_t extent);
int64_t access_map_back(const Access *access, int64_t source_stride, int64_t extent);
