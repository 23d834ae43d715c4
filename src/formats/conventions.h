// What HLO and StableHLO have in common beyond the IR's own rules.
#pragma once

#include "formats/scanner.h"
#include "ir/builder.h"

enum { MAX_CALL_DEPTH = 200 }; // Of graphs that use each other. Later stages recurse on it.

// Whether a custom call only says where or how its operands should be kept, and so gives them back.
bool is_annotation_target(Text target);
// Both allow a scalar as a select's predicate and as a clamp's bounds. This broadcasts those in place.
void broadcast_scalar_operands(Builder *builder, Opcode opcode, int count, Node **operands);

// Of an operand of a dot or a convolution, in either case.
bool precision_allows_tf32(Text precision);
