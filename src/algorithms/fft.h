// Fourier transforms, in terms of the IR's products and data movement.
#pragma once

#include "ir/builder.h"

typedef enum { FFT_FORWARD, FFT_INVERSE, FFT_FROM_REAL, FFT_TO_REAL, FFT_KINDS } FftKind;

extern const char *const fft_kind_names[FFT_KINDS]; // As HLO and StableHLO both spell them.

// Transforms the last lengths.count dimensions. Checks its arguments, and fails at the builder's position
// with NULL.
Node *build_fft(Builder *builder, FftKind kind, Node *operand, Integers lengths);
