// MLIR bytecode in the VHLO dialect: StableHLO's portable form, which JAX sends and exports.
#pragma once

#include "ir/graph.h"
#include "mlir/model.h"

bool mlir_is_bytecode(const char *input, size_t length);
// Returns the op at the top, or NULL.
MlirOp *mlir_parse_bytecode(Arena *scratch, Module *module, const char *input, size_t length, Error *error);
