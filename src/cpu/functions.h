// The functions that a CPU program is made of. Each can be compiled on its own, as the entry reaches the
// others through a table, by number.
#pragma once

#include "codegen/emitter.h"
#include "kernel/kernel.h"
#include "plan/plan.h"

typedef enum {
    FUNCTION_ENTRY,
    FUNCTION_KERNEL,
    FUNCTION_NEST, // One nest of a kernel that is most of the program, so that threads can share its
                   // compiling.
    FUNCTION_COMPARATOR,
    FUNCTION_LOOP, // A small while with its kernels inline and its state in registers.
} FunctionKind;

typedef struct {
    FunctionKind kind;
    int number;
    const Graph *graph; // A kernel's, a nest's or a comparator's.
    const Step *loop;
    const Nest *nest;
    int size; // Instructions, roughly.
} Function;

typedef struct {
    Plan plan;
    LIST(Function *) all; // The entry first.
    PairMap by_key;       // By graph, by nest, or by a loop's step.
} Functions;

bool list_functions(Module *module, const Target *target, Functions *functions, Error *error);

typedef struct {
    char text[32];
} FunctionName;

FunctionName function_name(const Function *function);
void emit_function(Unit *unit, const Functions *functions, const Function *function);
// The entry, or a loop.
void emit_control_function(Unit *unit, const Functions *functions, const Function *function);

// Emits where the builder stands.
LLVMValueRef load_pointer(Emitter *emitter, LLVMValueRef address, int64_t byte_offset);
