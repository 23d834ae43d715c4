#include "codegen/llvm.h"

#include "base/integer.h"

#include <llvm-c/Error.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <math.h>
#include <pthread.h>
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

LLVMTargetMachineRef machine_open(const Target *target, Error *error) {
    const char *triple = triple_of(target);
    LLVMTargetRef architecture;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &architecture, &message)) {
        fail_with_message(error, message);
        return NULL;
    }
    return LLVMCreateTargetMachine(architecture, triple, target->processor, target->features,
                                   LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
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

bool unit_promote_buffers(Unit *unit, LLVMTargetMachineRef machine, Error *error) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef outcome = LLVMRunPasses(unit->module, "function(sroa,early-cse)", machine, options);
    LLVMDisposePassBuilderOptions(options);
    return succeeded(outcome, error);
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

// Part of the C compiler's run-time library, for processors that cannot convert f16.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern void __extendhfsf2(void), __truncsfhf2(void);
// NOLINTEND(bugprone-reserved-identifier)

// All that LLVM may call for an instruction that the processor lacks.
// clang-format off
#define FOR_EACH_LIBRARY_FUNCTION(X) \
    X(memcpy) X(memmove) X(memset) X(fma) X(fmaf) X(floor) X(floorf) X(ceil) X(ceilf) \
    X(rint) X(rintf) X(trunc) X(truncf) X(__extendhfsf2) X(__truncsfhf2)
// clang-format on

static bool define_library_functions(Loader *loader, Error *error) {
#define AS_SYMBOL(name)                                                                                      \
    {LLVMOrcLLJITMangleAndIntern(loader, #name), {(uintptr_t)(name), {LLVMJITSymbolGenericFlagsExported, 0}}},
    LLVMOrcCSymbolMapPair symbols[] = {FOR_EACH_LIBRARY_FUNCTION(AS_SYMBOL)};
    LLVMOrcMaterializationUnitRef definitions = LLVMOrcAbsoluteSymbols(symbols, COUNT_OF(symbols));
    if (succeeded(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(loader), definitions), error))
        return true;
    LLVMOrcDisposeMaterializationUnit(definitions);
    return false;
}

// By default the session would print. A failure also reaches the lookup that caused it.
static void drop_error(void *context, LLVMErrorRef outcome) {
    (void)context;
    LLVMConsumeError(outcome);
}

Loader *loader_open(Error *error) {
    // It compiles nothing, and would take longest to describe the real processor.
    LLVMTargetMachineRef machine = machine_open(&(Target){.processor = "", .features = ""}, error);
    if (!machine)
        return NULL;
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
        builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
    Loader *loader;
    if (!succeeded(LLVMOrcCreateLLJIT(&loader, builder), error))
        return NULL;
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(loader), drop_error, NULL);
    if (define_library_functions(loader, error))
        return loader;
    loader_release(loader);
    return NULL;
}

bool loader_add(Loader *loader, LLVMMemoryBufferRef object, Error *error) {
    return succeeded(LLVMOrcLLJITAddObjectFile(loader, LLVMOrcLLJITGetMainJITDylib(loader), object), error);
}

void *loader_find(Loader *loader, const char *name, Error *error) {
    LLVMOrcExecutorAddress address = 0;
    succeeded(LLVMOrcLLJITLookup(loader, &address, name), error);
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

void loader_release(Loader *loader) {
    if (loader)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(loader));
}
