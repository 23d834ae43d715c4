// StableHLO in: as MLIR bytecode or as MLIR text.
#pragma once

#include "formats/scanner.h"
#include "ir/graph.h"

// What a program says of one parameter or result, beyond its shape.
typedef struct {
    bool is_token;
    bool may_donate;         // Of a parameter: the caller gives its memory up.
    int aliased_result;      // The result that should take that memory over, or -1.
    const char *memory_kind; // Such as "pinned_host", or NULL.
    const char *layout;      // Such as "{0,1}", if it asks for one that is not row-major. Else NULL.
} Port;

// Tuples are flattened, so these match the entry graph's parameters and results. They live in the module.
typedef struct {
    const Port *parameters, *results;
} Signature;

// Whether the input is MLIR, and not HLO text.
bool mlir_is_format_of(const char *input, size_t length);
// Fills an opened module with verified graphs, starting from the function "main", or else the only public
// one. A program for several devices is refused. The input need not outlive the call.
bool mlir_read(Module *module, const char *input, size_t length, Signature *signature, Error *error);

// With no "main", each public function that has no parameters is a test.
typedef struct {
    int number; // Which one to read.
    int count;  // The reader sets it, if there are several.
} TestChoice;

// As mlir_read, which this is if `test` is NULL.
bool mlir_read_test(Module *module, const char *input, size_t length, TestChoice *test, Signature *signature,
                    Error *error);
// Lines of "// -----" divide a text into programs. Takes the first from `rest`, and adds its lines to
// `lines`. An input that is not MLIR text is taken whole.
Text mlir_take_part(Text *rest, int *lines);
