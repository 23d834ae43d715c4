// Index expressions: sums of multiples of variables, quotients and remainders, each with a known range.
//
// They are simplified as they are made, and interned, so equal pointers mean equal values. Division rounds
// down. An index may lie outside its array, under a pad for instance; the algebra still holds.
#pragma once

#include "base/table.h"
#include "ir/shape.h"

typedef struct Index Index;

typedef struct {
    enum { ATOM_VARIABLE, ATOM_QUOTIENT, ATOM_REMAINDER } kind;
    int id;
    int64_t low, high;     // Inclusive.
    uint64_t dependencies; // The union of its variables' bits, whose meaning is the caller's.
    const Index *dividend;
    int64_t divisor;
    const void *payload; // A variable's, for the caller.
} Atom;

typedef struct {
    const Atom *atom;
    int64_t coefficient;
} Term;

struct Index {
    int64_t low, high;
    uint64_t dependencies;
    int64_t constant;
    int term_count;
    Term terms[]; // Oldest atom first.
};

// One index for each dimension of an array. Interned too.
typedef struct {
    uint64_t dependencies;
    int rank;
    const Index *coordinates[];
} Point;

typedef struct {
    Arena *arena;
    Table indices, points;
    PairMap atoms;
    int atom_count;
} IndexPool;

const Index *index_constant(IndexPool *pool, int64_t value);
// A new unknown in [low, high]; a constant if that is one value.
const Index *index_variable(IndexPool *pool, int64_t low, int64_t high, uint64_t dependencies,
                            const void *payload);
const Index *index_of_term(IndexPool *pool, Term term);
const Index *index_affine(IndexPool *pool, const Index *index, int64_t scale, int64_t offset);
// left + right * scale
const Index *index_add(IndexPool *pool, const Index *left, const Index *right, int64_t scale);
const Index *index_divide(IndexPool *pool, const Index *index, int64_t divisor);
const Index *index_remainder(IndexPool *pool, const Index *index, int64_t divisor);

// The row-major offset of these coordinates, and the reverse.
const Index *index_flatten(IndexPool *pool, const Index *const *coordinates, Integers sizes);
void index_unflatten(IndexPool *pool, const Index *offset, Integers sizes, const Index **coordinates);

// Coordinates along dimensions of size 1 become 0.
const Point *point_of(IndexPool *pool, Shape shape, const Index *const *coordinates);
const Point *point_at_offset(IndexPool *pool, Shape shape, const Index *offset);
const Index *point_offset(IndexPool *pool, Shape shape, const Point *point);
