// The graph passes, in order.
#pragma once

#include "passes/passes.h"

// Opens `module` with the entry of `source`. Passes build in `module`, so the source stays as it is and may
// be shared among threads. It must outlive `module`.
bool pipeline_open(Module *module, const Module *source, Error *error);
// Runs one pass by its name in the list, such as "simplify", and verifies the graph that it makes.
bool pipeline_run_pass(Module *module, const char *name, const PassOptions *options, Error *error);
// Runs them all, leaving a graph that a back end can compile.
bool pipeline_run(Module *module, const PassOptions *options, bool verify_each, Error *error);
