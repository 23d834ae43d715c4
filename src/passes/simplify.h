// What the files of the simplify pass share.
//
// A rule sees a node whose operands are simplified, and which neither takes nor gives an empty or complex
// array. It must move toward a simpler form, and give the same bits unless it says otherwise.
#pragma once

#include "passes/rebuild.h"

typedef struct {
    bool fold_constants;
    int depth, fuel;    // Bound the work that one node of the old graph sets off.
    PairMap simplified; // A graph to its simplified form.
    PairMap offsets;    // A concatenate to where each of its operands starts.
} Simplifier;

// The rules for each root opcode, tried in order.
enum { MAX_RULES = 5 };
typedef Rule RuleTable[OP_COUNT][MAX_RULES];
extern const RuleTable algebra_rules, indexing_rules, movement_rules, slice_rules;

// Rules that the engine applies by other signs than the opcode.
Node *remove_empty_arrays(Builder *builder, const Node *node); // Takes any node.
Node *move_before_broadcasts(Builder *builder, const Node *node);
Node *fold_constants(Builder *builder, const Node *node);
Node *simplify_while(Builder *builder, const Node *node);       // Its graphs are not simplified yet.
Node *simplify_conditional(Builder *builder, const Node *node); // Nor are these.

// Fills in the missing `values` of the graph's nodes: all, or those that are `wanted`. False on failure.
bool build_nodes(Builder *builder, const Graph *graph, Node **values, const bool *wanted);
// The results of the graph on these arguments. NULL on failure.
Node **build_graph_results(Builder *builder, const Graph *graph, Node *const *arguments);
const Graph *simplify_graph(const Builder *outer, const Graph *graph);
// Records that a graph, unless NULL, needs no more simplifying. Returns it.
const Graph *note_simplified(const Builder *builder, const Graph *graph);
// Drops the loop state, branch arguments and branch results that nothing needs.
const Graph *prune_control_flow(Module *module, const Graph *graph, Error *error);

// A value seen through the ops that only reorder, add, drop or repeat whole dimensions.
typedef struct {
    Node *source;
    IntegerBuffer targets; // For each dimension of the source, that of the value; -1 where its size is 1.
} Arrangement;
Arrangement find_arrangement(const Node *node);
// Puts the dimensions of an array at `targets`, and repeats it along the others.
Node *build_arranged(Builder *builder, Node *source, const IntegerBuffer *targets, Integers sizes);
// The scalar that the node broadcasts, or NULL.
Node *filled_with(const Node *node);
// Whether the node is a reshape that only adds or drops dimensions of size 1.
bool is_unit_reshape(const Node *node);

// The elements that a slice picks.
typedef struct {
    IntegerBuffer starts, sizes, strides;
} Box;
Box whole_box(Shape shape);
Node *build_box(Builder *builder, Node *operand, const Box *box);
// Where a dynamic-slice or dynamic-update-slice works, if that is known.
bool find_constant_box(const Node *node, Box *box);
