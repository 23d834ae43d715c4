// A notation for elementwise formulas: add(multiply(x, 0.5), y) builds two nodes.
//
// An argument is a Term or a C number, and each call needs at least one Term among its values. A number
// takes the shape of that Term: an integer given for an integer type keeps all its bits. Calls may nest,
// since the order in which nodes are made changes no value.
#pragma once

#include "ir/builder.h"

typedef struct {
    Builder *builder;
    Node *node; // NULL for a number.
    double real;
    int64_t integer;
} Term;

static inline Term term_of(Builder *builder, Node *node) {
    return (Term){.builder = builder, .node = node};
}
static inline Term term_itself(Term term) {
    return term;
}
static inline Term term_of_real(double real) {
    return (Term){.real = real};
}
static inline Term term_of_integer(int64_t integer) {
    return (Term){.real = (double)integer, .integer = integer};
}
#define TERM(value)                                                                                          \
    _Generic((value),                                                                                        \
        Term: term_itself,                                                                                   \
        double: term_of_real,                                                                                \
        float: term_of_real,                                                                                 \
        default: term_of_integer)(value)

static inline ElementType type_of(Term term) {
    return term.node->shape.type;
}
static inline const TypeInfo *format_of(Term term) {
    return &type_info[type_of(term)];
}

Term term_like(Term model, Term value);
Term term_unary(Opcode opcode, Term operand);
Term term_binary(Opcode opcode, Term left, Term right);
Term term_fma(Term left, Term right, Term addend);
Term term_compare(Direction direction, Term left, Term right);
Term term_select(Term condition, Term chosen, Term other);

#define splat_like(model, value) term_like(model, TERM(value))
#define add(left, right) term_binary(OP_ADD, TERM(left), TERM(right))
#define subtract(left, right) term_binary(OP_SUBTRACT, TERM(left), TERM(right))
#define multiply(left, right) term_binary(OP_MULTIPLY, TERM(left), TERM(right))
#define divide(left, right) term_binary(OP_DIVIDE, TERM(left), TERM(right))
#define minimum(left, right) term_binary(OP_MINIMUM, TERM(left), TERM(right))
#define maximum(left, right) term_binary(OP_MAXIMUM, TERM(left), TERM(right))
#define bit_and(left, right) term_binary(OP_AND, TERM(left), TERM(right))
#define bit_or(left, right) term_binary(OP_OR, TERM(left), TERM(right))
#define bit_xor(left, right) term_binary(OP_XOR, TERM(left), TERM(right))
#define shift_left(value, count) term_binary(OP_SHIFT_LEFT, value, TERM(count))
#define shift_right(value, count) term_binary(OP_SHIFT_RIGHT_LOGICAL, value, TERM(count))
#define shift_right_signed(value, count) term_binary(OP_SHIFT_RIGHT_ARITHMETIC, value, TERM(count))
#define multiply_add(left, right, addend) term_fma(TERM(left), TERM(right), TERM(addend))
#define equal(left, right) term_compare(DIRECTION_EQ, TERM(left), TERM(right))
#define unequal(left, right) term_compare(DIRECTION_NE, TERM(left), TERM(right))
#define less(left, right) term_compare(DIRECTION_LT, TERM(left), TERM(right))
#define greater(left, right) term_compare(DIRECTION_GT, TERM(left), TERM(right))
#define at_least(left, right) term_compare(DIRECTION_GE, TERM(left), TERM(right))
#define choose(condition, chosen, other) term_select(condition, TERM(chosen), TERM(other))
#define negate(value) term_unary(OP_NEGATE, value)
#define absolute(value) term_unary(OP_ABS, value)
#define square_root(value) term_unary(OP_SQRT, value)
#define bit_not(value) term_unary(OP_NOT, value)

Term choose_rarely(Term condition, Term rare, Term usual); // See build_rare_select.
Term is_whole(Term value);
Term convert(Term value, ElementType type);
Term reinterpret(Term value, ElementType type);

// The rest take floats with a sign bit, of 8 bits or more.
Term bits_of(Term value); // As a signed integer.
Term sign_bit_of(Term value);
Term flip_sign(Term value, Term sign_bit);
Term copy_sign(Term size, Term sign);
// One instruction each, where maximum and minimum take several. A NaN stays.
Term bound_above(Term value, double limit);
Term bound_below(Term value, double limit);
Term bound_size(Term value, double limit);

// f8e8m0fnu has no zero, so a result that underflowed in f32 would become NaN.
static inline ElementType type_for_formulas(ElementType type) {
    return type == TYPE_F8E8M0FNU ? TYPE_F64 : type_is_float(type) ? type_for_arithmetic(type) : type;
}

static inline int64_t low_bits(int count) {
    return (int64_t)(((uint64_t)1 << count) - 1);
}
