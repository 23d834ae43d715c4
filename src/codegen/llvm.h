// The LLVM wrapper: modules and their machine code. No general optimisation runs, as the emitter
// has already vectorised and lifted; LLVM selects instructions and allocates registers.
#pragma once

#include "codegen/emitter.h"

#include <llvm-c/TargetMachine.h>
#include <stdio.h>

// One thread's code generator.
LLVMTargetMachineRef machine_open(const Target *target, Error *error);

// `scratch` holds the unit's working memory.
Unit unit_open(Module *scratch, const Target *target, LLVMTargetMachineRef machine, Error *error);
void unit_release(Unit *unit);
// Moves small stack buffers into registers.
bool unit_promote_buffers(Unit *unit, LLVMTargetMachineRef machine, Error *error);
LLVMMemoryBufferRef unit_compile(Unit *unit, LLVMTargetMachineRef machine, LLVMCodeGenFileType form,
                                 Error *error);
