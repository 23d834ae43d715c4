// The LLVM wrapper: modules and their machine code. No general optimisation runs, as the emitter
// has already vectorised and lifted; LLVM selects instructions and allocates registers.
#pragma once

#include "codegen/emitter.h"

#include <llvm-c/TargetMachine.h>
#include <stdio.h>

// One thread's code generator. A hasty one takes about half the time, and makes slower code.
typedef struct {
    LLVMTargetMachineRef llvm;
    bool is_hasty;
    char name[96]; // The processor and its features.
} Machine;

Machine *machine_open(const Target *target, bool is_hasty, Error *error);
void machine_release(Machine *machine); // Harmless on NULL.

// `scratch` holds the unit's working memory.
Unit unit_open(Module *scratch, const Target *target, LLVMTargetMachineRef machine, Error *error);
void unit_release(Unit *unit);
// Moves small stack buffers into registers, in the functions that are keys of `chosen` and in no others.
bool unit_promote_buffers(Unit *unit, const PairMap *chosen, LLVMTargetMachineRef machine, Error *error);
void unit_keep_loads_apart(Unit *unit); // A hasty machine needs this.
LLVMMemoryBufferRef unit_compile(Unit *unit, LLVMTargetMachineRef machine, LLVMCodeGenFileType form,
                                 Error *error);
