// HLO text, in and out.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// Fills an opened module with verified graphs. The text need not end in a NUL, nor outlive the call.
bool hlo_read(Module *module, const char *text, size_t length, Error *error);
// Writes module->entry and the graphs that it uses, as text that hlo_read takes back.
bool hlo_print(const Module *module, FILE *stream, Error *error);
