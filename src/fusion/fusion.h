// The fusion pass. Afterwards the entry, and each graph of a while or conditional, holds only fusions,
// parameters, constants, views, argsorts and control flow.
#pragma once

#include "passes/passes.h"

bool fuse_kernels(Module *module, const PassOptions *options, Error *error);
