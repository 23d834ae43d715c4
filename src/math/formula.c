// The functions behind the notation for formulas, and the mark of a rare select.
#include "math/formula.h"

#include "math/expand.h"

Term term_like(Term model, Term value) {
    if (value.node)
        return value;
    Shape shape = model.node->shape;
    uint64_t bits =
        type_is_float(shape.type) ? bits_from_double(shape.type, value.real) : (uint64_t)value.integer;
    return term_of(model.builder, build_splat_bits(model.builder, shape, bits));
}

// Gives whichever is a number the shape of the other.
static Builder *match(Term *left, Term *right) {
    Term model = left->node ? *left : *right;
    *left = term_like(model, *left);
    *right = term_like(model, *right);
    return model.builder;
}

Term term_unary(Opcode opcode, Term operand) {
    return term_of(operand.builder, build_unary(operand.builder, opcode, operand.node));
}

Term term_binary(Opcode opcode, Term left, Term right) {
    Builder *builder = match(&left, &right);
    return term_of(builder, build_binary(builder, opcode, left.node, right.node));
}

Term term_fma(Term left, Term right, Term addend) {
    Builder *builder = match(&left, &right);
    return term_of(builder,
                   build_ternary(builder, OP_FMA, left.node, right.node, term_like(left, addend).node));
}

Term term_compare(Direction direction, Term left, Term right) {
    Builder *builder = match(&left, &right);
    return term_of(builder, build_compare(builder, direction, left.node, right.node));
}

Term term_select(Term condition, Term chosen, Term other) {
    Builder *builder = match(&chosen, &other);
    return term_of(builder, build_ternary(builder, OP_SELECT, condition.node, chosen.node, other.node));
}

Node *build_rare_select(Builder *builder, Node *condition, Node *rare, Node *usual) {
    Node *marked = build_unary(builder, OP_NOT, build_unary(builder, OP_NOT, condition));
    return build_ternary(builder, OP_SELECT, marked, rare, usual);
}

bool is_rare_select(const Node *node) {
    return node->opcode == OP_SELECT && node->operands[0]->opcode == OP_NOT &&
           node->operands[0]->operands[0]->opcode == OP_NOT;
}

Term choose_rarely(Term condition, Term rare, Term usual) {
    return term_of(usual.builder, build_rare_select(usual.builder, condition.node, rare.node, usual.node));
}

Term is_whole(Term value) {
    return equal(term_unary(OP_FLOOR, value), value);
}

Term convert(Term value, ElementType type) {
    return term_of(value.builder, build_convert(value.builder, value.node, type));
}

Term reinterpret(Term value, ElementType type) {
    return term_of(value.builder, build_bitcast_convert(value.builder, value.node, type));
}

Term bits_of(Term value) {
    return reinterpret(value, integer_type(format_of(value)->bits, true));
}

Term sign_bit_of(Term value) {
    return bit_and(bits_of(value), ~low_bits(format_of(value)->bits - 1));
}

Term flip_sign(Term value, Term sign_bit) {
    return reinterpret(bit_xor(bits_of(value), sign_bit), type_of(value));
}

Term copy_sign(Term size, Term sign) {
    return flip_sign(absolute(size), sign_bit_of(sign));
}

Term bound_above(Term value, double limit) {
    return choose(less(limit, value), limit, value);
}

Term bound_below(Term value, double limit) {
    return choose(greater(limit, value), limit, value);
}

Term bound_size(Term value, double limit) {
    return bound_above(bound_below(value, -limit), limit);
}
