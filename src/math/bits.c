// Functions that work on bit patterns.
#include "math/special.h"

Term expand_next_after(Term x, Term toward) {
    int width = format_of(x)->bits;
    Term bits = reinterpret(x, integer_type(width, false)), rises = less(x, toward);
    // A size is ordered as its bits are. The way down to zero ends in -0 only if the type has one.
    Term stepped = choose(bit_xor(rises, less(x, 0)), add(bits, 1), subtract(bits, 1));
    int64_t sign = (int64_t)((uint64_t)1 << (width - 1));
    if (format_of(x)->specials == SPECIALS_NAN_SIGN_ONLY)
        stepped = choose(equal(stepped, sign), 0, stepped);
    stepped = choose(equal(x, 0), choose(rises, splat_like(bits, 1), sign + 1), stepped);
    Term unmoved = choose(equal(x, x), toward, x);
    return choose(bit_or(rises, less(toward, x)), reinterpret(stepped, type_of(x)), unmoved);
}

Term expand_multiply_high(Term left, Term right) {
    ElementType type = type_of(left);
    int width = format_of(left)->bits;
    if (width < 64) {
        ElementType wide = integer_type(2 * width, type_is_signed(type));
        return convert(shift_right(multiply(convert(left, wide), convert(right, wide)), width), type);
    }
    // Long multiplication in halves. The upper ones and the carries have the type's sign.
    Opcode upper = type_is_signed(type) ? OP_SHIFT_RIGHT_ARITHMETIC : OP_SHIFT_RIGHT_LOGICAL;
    Term half = TERM(32);
    Term left_low = bit_and(left, low_bits(32)), left_high = term_binary(upper, left, half);
    Term right_low = bit_and(right, low_bits(32)), right_high = term_binary(upper, right, half);
    Term first = add(multiply(left_high, right_low), shift_right(multiply(left_low, right_low), half));
    Term second = add(multiply(left_low, right_high), bit_and(first, low_bits(32)));
    return add(multiply(left_high, right_high),
               add(term_binary(upper, first, half), term_binary(upper, second, half)));
}
