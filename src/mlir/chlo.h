// CHLO, the ops that front ends use beyond StableHLO, in terms of the IR's.
#pragma once

#include "ir/builder.h"
#include "mlir/model.h"

// Takes a "chlo." op, or StableHLO's exp2 or log2, with tensors for operands and results, and checks it.
// Returns its results as a tuple, whose shapes the caller compares with those stated, or NULL on failure.
Node *chlo_expand(Builder *builder, const MlirOp *op, Node *const *operands);
// Whether a composite of this name means the op of that name, which then serves better than its body.
bool chlo_replaces_composite(Text name);
