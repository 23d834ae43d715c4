// The graph passes. Each replaces module->entry by a graph with the same signature and meaning, built in
// `module`. The old graph may belong to another module, and is left as it was.
#pragma once

#include "ir/graph.h"
#include "target/target.h"

typedef struct {
    const Target *target;
    bool fold_constants, keeps_layouts;
} PassOptions;

typedef bool (*PassFunction)(Module *module, const PassOptions *options, Error *error);

// Leaves no call or fusion.
bool inline_calls(Module *module, const PassOptions *options, Error *error);
// Leaves complex types only at the entry's parameters and results, each next to a bitcast-convert from or
// to real numbers with a last dimension of 2.
bool split_complex(Module *module, const PassOptions *options, Error *error);
// Transposes the arrays around convolutions to the orders that suit the target, unless told to keep them.
bool assign_layouts(Module *module, const PassOptions *options, Error *error);
// On a CPU, swaps the operands of dots whose readers want the rows last.
bool orient_dots(Module *module, const PassOptions *options, Error *error);
// Leaves no map, sort, topk, reduce-window or select-and-scatter, and no rank-changing bitcast-convert of
// a type under 8 bits. Reducers and comparators hold only scalar elementwise ops and constants.
bool decompose(Module *module, const PassOptions *options, Error *error);
// Algebra, constant folding and the clean-up of control flow. Keeps the promises of the passes above.
// Afterwards an empty array is a parameter, a constant, or a result of a while, a conditional or a
// custom call, and only those ops take one.
bool simplify(Module *module, const PassOptions *options, Error *error);
// Each dot and convolution becomes a sum of products over broadcasts and sliding windows. The only dots left
// are cuBLASLt's: of rank 3, with the batch first.
bool lower_contractions(Module *module, const PassOptions *options, Error *error);
// For a GPU, divides a product by its softmax factor's sums in place of dividing that factor.
bool move_row_scales(Module *module, const PassOptions *options, Error *error);
// For a GPU, turns a scatter of many updates into private copies that are reduced, or sorts it into runs.
bool shape_scatters(Module *module, const PassOptions *options, Error *error);
// Reduces narrow floats in f32, splits reductions with too few results to share out, and leaves no
// reversed scan.
bool shape_reductions(Module *module, const PassOptions *options, Error *error);
// On a CPU, lets products next to a mask skip the terms and the results that it hides.
bool bound_sums(Module *module, const PassOptions *options, Error *error);
// Leaves no concatenate of more than 128 operands.
bool split_concatenates(Module *module, const PassOptions *options, Error *error);
// Turns a sum of a product that nothing else uses into an fma.
bool fuse_multiply_adds(Module *module, const PassOptions *options, Error *error);
