// Element functions, written once for every target in terms of the core ops.
//
// The core ops are what a back end implements itself:
// - on pred and 8- to 64-bit integers: not, and, or, xor;
// - on 8- to 64-bit integers: popcnt, count-leading-zeros, the shifts;
// - on those integers, f32 and f64: add, subtract, multiply, divide, remainder, negate, abs, maximum,
// minimum;
// - on f32 and f64: fma, sqrt, floor, ceil, round-nearest-even;
// - on pred, those integers, f32 and f64: compare (not by total order), and convert among them;
// - convert between f32 and f16 or bf16;
// - on any real type: select, and bitcast-convert between types that take the same number of bytes.
// Each has its HLO meaning in full, edge cases included. Constants are splats.
#pragma once

#include "ir/builder.h"

// Both take an elementwise node, or a prototype, with no complex operand or result.
bool is_core_op(const Node *node);
// An equal value, made from the node's operands by core ops alone. Works at any shape.
Node *expand_to_core_ops(Builder *builder, const Node *node);

// select(condition, rare, usual), marked by a double `not` on the condition, which is seldom true. A back
// end may branch around the nodes that only `rare` needs. The mark changes no value.
Node *build_rare_select(Builder *builder, Node *condition, Node *rare, Node *usual);
bool is_rare_select(const Node *node);
