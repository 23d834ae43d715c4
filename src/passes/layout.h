// Values whose dimensions lie in another order than the program's, and the ops that can work on them so.
#pragma once

#include "passes/rebuild.h"

typedef struct {
    Node *node;
    Integers order;    // For each dimension of the node, the program's. Empty if the orders agree.
    bool is_repeated;  // A broadcast, which takes any order at no cost.
    bool is_invariant; // In the loop around it.
} Laid;

// The program's dimensions, in the order that the value has them.
IntegerBuffer order_of(Laid value);
// Where an order puts each of these dimensions.
IntegerBuffer places_in(Integers order, Integers dimensions);
IntegerBuffer picked_from(Integers list, Integers positions);
// A node whose dimensions are these of the program's.
Laid lay(Builder *builder, Node *node, Integers order);
// The value transposed to an order. An empty one is the program's.
Node *in_order(Builder *builder, Laid value, Integers order);
// A prototype of the node on operands in the program's order.
Node in_program_order(Builder *builder, const Node *node, const Laid *operands);
bool is_repeated(const Node *node, const Laid *operands);

// Whether an op may pass its operands' order on.
bool passes_order_on(const Node *node);
// Builds the op in its operands' order, or returns a NULL node if it cannot or should not. With `is_wanted`,
// other operands are transposed to suit. For a node with several results, the order is that of each.
Laid build_in_operand_order(Builder *builder, const Node *node, const Laid *operands, bool is_wanted);
