// NumPy's .npy files, versions 1 to 3.
//
// Types that NumPy lacks travel as void elements: V2 for bf16, and V1, with the value in the low bits, for
// the smaller ones. `data` is the caller's dense row-major array. Messages do not name the file.
#pragma once

#include "ir/shape.h"

#include <stdio.h>

// Fails unless the stream holds an array of exactly this shape. It may be in either order or byte order.
bool npy_read(FILE *stream, Shape expected, void *data, Error *error);
bool npy_write(FILE *stream, Shape shape, const void *data, Error *error);
