// MLIR text, in its pretty and generic forms.
#pragma once

#include "ir/graph.h"
#include "mlir/model.h"

// Returns a "module" op, which is made up if the text is not exactly one. NULL on failure.
MlirOp *mlir_parse_text(Arena *scratch, Module *module, const char *text, size_t length, Error *error);
