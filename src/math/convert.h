// Conversions and rounding that back ends lack, as formulas of core ops.
#pragma once

#include "math/formula.h"

// HLO's convert between any two real types.
Term expand_convert(Term value, ElementType type);
// The bits of a type under 8 bits in a whole byte, sign-extended or not, whatever its own type says.
Term extend_integer(Term value, bool is_signed);
// For f16, bf16, f32 and f64.
Term expand_reduce_precision(Term value, int64_t exponent_bits, int64_t mantissa_bits);
