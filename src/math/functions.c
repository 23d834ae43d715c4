// Polynomials, and rounding with no conversion to an integer.
#include "math/functions.h"

#include <math.h>

// Past this length, one more multiplication is worth halving the chain of dependent steps.
enum { LONGEST_CHAIN = 9 };

// The terms first, first + step... as a polynomial in x.
static Term horner(const Polynomial *polynomial, Term x, int first, int step) {
    int at = first + (polynomial->count - 1 - first) / step * step;
    Term sum = splat_like(x, polynomial->coefficients[at]);
    while ((at -= step) >= first)
        sum = multiply_add(sum, x, polynomial->coefficients[at]);
    return sum;
}

Term evaluate_polynomial(const Polynomial *polynomial, Term x) {
    if (polynomial->count <= LONGEST_CHAIN)
        return horner(polynomial, x, 0, 1);
    Term square = multiply(x, x);
    Term sum = multiply_add(horner(polynomial, square, 4, 2), x, horner(polynomial, square, 3, 2));
    for (int at = 2; at >= 0; at--) // The largest terms come last, so that they are rounded least.
        sum = multiply_add(sum, x, polynomial->coefficients[at]);
    return sum;
}

Rounded round_product(Term x, double factor, int offset) {
    // Floats of this size are one apart, so adding it rounds, and leaves the integer in the mantissa.
    double shifter = ldexp(1.5, format_of(x)->mantissa_bits) + offset;
    Term shifted = factor == 1 ? add(x, shifter) : multiply_add(x, factor, shifter);
    return (Rounded){subtract(shifted, shifter), bits_of(shifted)};
}

Term power_of_two(Rounded biased) {
    return reinterpret(shift_left(biased.bits, format_of(biased.value)->mantissa_bits),
                       type_of(biased.value));
}
