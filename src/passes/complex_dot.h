// A thin complex dot as two real ones, which read the large operand's pairs as they lie.
#pragma once

#include "math/complex.h"

// The operands are the dot's, in its type. The result has no nodes if four products of parts are better.
Parts multiply_pairs(Builder *builder, const Node *dot, const Parts *operands);
