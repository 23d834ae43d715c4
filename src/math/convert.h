// Conversions and rounding that back ends lack, as formulas of core ops.
#pragma once

#include "math/formula.h"

// HLO's convert between any two real types.
Term expand_convert(Term value, ElementType type);
// An integer under 8 bits in a whole byte, sign-extended or not, whatever its own type says.
Term extend_integer(Term value, bool is_signed);
// For a float type with infinities, of 8 bits or more.
Term expand_reduce_precision(Term value, int64_t exponent_bits, int64_t mantissa_bits);
