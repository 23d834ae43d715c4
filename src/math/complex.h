// Elementwise ops on complex numbers, as formulas of real ops, which need not be core ops.
#pragma once

#include "math/formula.h"

// A real value has no node in `imaginary`.
typedef struct {
    Term real, imaginary;
} Parts;

// The node's value, given those of its operands. Fails through the builder if the op has no complex form.
Parts expand_complex(const Node *node, const Parts *operands);
Parts convert_parts(Parts value, ElementType type);
Term complex_abs(Parts z);
// To and from a value of a complex type, for formulas that are built before such values are split.
Parts split_parts(Term z);
Term join_parts(Parts z);
