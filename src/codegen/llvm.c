#include "codegen/llvm.h"

#include "base/integer.h"

#include <llvm-c/Error.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static char *host_triple;

static void initialize(void) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    host_triple = LLVMGetDefaultTargetTriple();

    // Passes that mend what a general compiler leaves, and find nothing to gain in our code.
    static const char *const options[] = {"fusee",
                                          "-disable-lsr",
                                          "-disable-cgp",
                                          "-disable-machine-cse",
                                          "-disable-machine-sink",
                                          "-disable-branch-fold",
                                          "-disable-tail-duplicate",
                                          "-disable-early-taildup",
                                          "-disable-copyprop",
                                          "-disable-early-ifcvt",
                                          "-x86-cmov-converter=false",
                                          "-disable-x86-domain-reassignment",
                                          "-disable-constant-hoisting",
                                          "-disable-partial-libcall-inlining",
                                          "-disable-mergeicmps",
                                          "-disable-post-ra",
                                          "-disable-postra-machine-licm",
                                          "-disable-postra-machine-sink",
                                          "-disable-ssc",
                                          "-x86-machine-combiner=false",
                                          "-enable-shrink-wrap=false",
                                          "-disable-x86-lea-opt",
                                          "-x86-disable-avoid-SFB"};
    LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

static void initialize_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize);
}

static void initialize_gpu(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

static const char *triple_of(const Target *target) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    initialize_once();
    if (!target->multiprocessors)
        return host_triple;
    pthread_once(&once, initialize_gpu);
    return "nvptx64-nvidia-cuda";
}

static bool fail_with_message(Error *error, char *message) {
    fail(error, "LLVM failed: %s", message);
    LLVMDisposeMessage(message);
    return false;
}

static bool succeeded(LLVMErrorRef outcome, Error *error) {
    if (!outcome)
        return true;
    char *message = LLVMGetErrorMessage(outcome);
    fail(error, "LLVM failed: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

// Making a machine is a tenth of a small compile, so one of each haste is kept for the next.
static _Atomic(Machine *) spare_machines[2];

static void destroy_machine(Machine *machine) {
    if (machine && machine->llvm)
        LLVMDisposeTargetMachine(machine->llvm);
    free(machine);
}

Machine *machine_open(const Target *target, bool is_hasty, Error *error) {
    Machine wanted = {.is_hasty = is_hasty};
    snprintf(wanted.name, sizeof wanted.name, "%s %s", target->processor, target->features);
    Machine *machine = atomic_exchange(&spare_machines[is_hasty], NULL);
    if (machine && strcmp(machine->name, wanted.name) == 0)
        return machine;
    destroy_machine(machine);
    const char *triple = triple_of(target);
    LLVMTargetRef architecture;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &architecture, &message)) {
        fail_with_message(error, message);
        return NULL;
    }
    machine = malloc(sizeof *machine);
    if (!machine) {
        fail(error, "out of memory");
        return NULL;
    }
    wanted.llvm = LLVMCreateTargetMachine(architecture, triple, target->processor, target->features,
                                          is_hasty ? LLVMCodeGenLevelNone : LLVMCodeGenLevelLess,
                                          LLVMRelocPIC, LLVMCodeModelSmall);
    *machine = wanted;
    return machine;
}

void machine_release(Machine *machine) {
    if (machine)
        destroy_machine(atomic_exchange(&spare_machines[machine->is_hasty], machine));
}

Unit unit_open(Module *scratch, const Target *target, LLVMTargetMachineRef machine, Error *error) {
    Unit unit = {.arena = &scratch->arena, .target = target, .elements = {.module = scratch, .error = error}};
    unit.context = LLVMContextCreate();
    unit.module = LLVMModuleCreateWithNameInContext("fusee", unit.context);
    unit.builder = LLVMCreateBuilderInContext(unit.context);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(unit.module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(unit.module, triple_of(target));
    return unit;
}

void unit_release(Unit *unit) {
    LLVMDisposeBuilder(unit->builder);
    LLVMDisposeModule(unit->module);
    LLVMContextDispose(unit->context);
}

// LLVM 19's C API runs passes only on whole modules, but they skip a function that is marked optnone.
bool unit_promote_buffers(Unit *unit, const PairMap *chosen, LLVMTargetMachineRef machine, Error *error) {
    unsigned skip = LLVMGetEnumAttributeKindForName("optnone", strlen("optnone"));
    LIST(LLVMValueRef) marked = {0};
    for (LLVMValueRef next = LLVMGetFirstFunction(unit->module); next; next = LLVMGetNextFunction(next))
        if (!LLVMIsDeclaration(next) && !pair_map_get(chosen, next, NULL) &&
            !LLVMGetEnumAttributeAtIndex(next, LLVMAttributeFunctionIndex, skip)) {
            LLVMAddAttributeAtIndex(next, LLVMAttributeFunctionIndex,
                                    LLVMCreateEnumAttribute(unit->context, skip, 0));
            PUSH(unit->arena, &marked, next);
        }
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef outcome = LLVMRunPasses(unit->module, "function(sroa,early-cse)", machine, options);
    LLVMDisposePassBuilderOptions(options);
    FOR_EACH (function, marked)
        LLVMRemoveEnumAttributeAtIndex(*function, LLVMAttributeFunctionIndex, skip);
    return succeeded(outcome, error);
}

// At level 0, LLVM 19 folds the load of one float into a blend that reads 16 bytes. It folds no volatile
// load.
void unit_keep_loads_apart(Unit *unit) {
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
         function = LLVMGetNextFunction(function))
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block))
            for (LLVMValueRef next = LLVMGetFirstInstruction(block); next;
                 next = LLVMGetNextInstruction(next))
                if (LLVMIsALoadInst(next))
                    LLVMSetVolatile(next, true);
}

LLVMMemoryBufferRef unit_compile(Unit *unit, LLVMTargetMachineRef machine, LLVMCodeGenFileType form,
                                 Error *error) {
    LLVMMemoryBufferRef output = NULL;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, unit->module, form, &message, &output)) {
        fail_with_message(error, message);
        LLVMDisposeMemoryBuffer(output);
        return NULL;
    }
    return output;
}
