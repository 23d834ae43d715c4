// Sliding windows as movement, for reduce-window, select-and-scatter and convolution.
#pragma once

#include "ir/builder.h"

// The windows over `operand`, of twice its rank: [positions..., taps...]. `window_attributes` holds the
// WINDOW_* lists, with an entry for every dimension. Padding and the holes of a base dilation read the
// scalar `padding_value`. The taps of a reversed dimension come last first.
Node *build_windows(Builder *builder, Node *operand, Node *padding_value, const Integers *window_attributes);
