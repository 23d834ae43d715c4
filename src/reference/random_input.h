// Seeded random arrays, for running a program when no inputs are given.
#pragma once

#include "ir/shape.h"

// Floats, and both parts of a complex number, are uniform in [-0.9, 1.1) before rounding, or positive if
// the type has no sign. Integers are 0 to 7, as far as the type reaches. A pred is 0 or 1.
void fill_random(Shape shape, uint64_t seed, void *data);
