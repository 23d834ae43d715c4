#include "cpu/functions.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "cpu/loops.h"
#include "cpu/memory.h"

enum {
    KERNEL_PARAMETERS = 5,

    SMALLEST_SPLIT_KERNEL = 70,
    FEWEST_SPLIT_TILE_CYCLES = 1200, // Enough to hide a few calls.
    LONGEST_INLINE_KERNEL_CYCLES =
        4000, // Beyond this a call costs nothing, and lets equal kernels share code.
};

typedef struct {
    Arena *arena;

    Functions *functions;
} Lister;

static void add_function(Lister *lister, const void *key, Function function) {
    Functions *functions = lister->functions;
    if (pair_map_get(&functions->by_key, key, NULL))
        return;
    function.number = functions->all.count;
    PUSH(lister->arena, &functions->all, COPY_ARRAY(lister->arena, Function, &function, 1));
    pair_map_set(lister->arena, &functions->by_key, key, NULL, functions->all.items[function.number]);
}

static bool may_inline(const Plan *plan, const Step *step) {
    const Kernel *kernel = step->kind == STEP_KERNEL ? step_kernel(plan, step) : NULL;
    return !kernel || (!kernel->is_parallel && kernel->cycles <= LONGEST_INLINE_KERNEL_CYCLES);
}

static void list_steps(Lister *lister, Steps steps) {
    Functions *functions = lister->functions;
    FOR_EACH (item, steps) {
        const Step *step = *item;
        const Graph *graph = step->node && step->node->graph_count ? step->node->graphs[0] : NULL;
        functions->all.items[0]->size += 2;
        if (step->kind == STEP_KERNEL) {
            add_function(lister, graph,
                         (Function){.kind = FUNCTION_KERNEL,
                                    .graph = graph,
                                    .size = step_kernel(&functions->plan, step)->size});
        } else if (step->kind == STEP_ARGSORT && graph) {
            add_function(lister, step->node,
                         (Function){.kind = FUNCTION_COMPARATOR, .graph = graph, .size = graph->node_count});
        } else if (step->kind == STEP_WHILE &&
                   step_inline_size(&functions->plan, step, may_inline) <= LOOP_CODE_BUDGET) {
            add_function(lister, step,
                         (Function){.kind = FUNCTION_LOOP,
                                    .loop = step,
                                    .size = step_inline_size(&functions->plan, step, may_inline)});
        } else {
            FOR_EACH (block, step->blocks)
                list_steps(lister, *block);
        }
    }
}

static void split_dominant_kernel(Lister *lister) {
    Functions *functions = lister->functions;
    Function *largest = functions->all.items[0];
    int64_t total = 0;
    FOR_EACH (function, functions->all) {
        total += (*function)->size;
        largest = (*function)->size > largest->size ? *function : largest;
    }
    if (largest->kind != FUNCTION_KERNEL || largest->size < SMALLEST_SPLIT_KERNEL ||
        3 * (int64_t)largest->size < 2 * total)
        return;
    const Kernel *kernel = pair_map_get(&functions->plan.kernels, largest->graph, NULL);
    double cycles = 0;
    FOR_EACH (nest, kernel->nests)
        cycles += nest->cycles;
    if (cycles < (double)tiling_tiles(kernel->tiling) * FEWEST_SPLIT_TILE_CYCLES)
        return;
    FOR_EACH (nest, kernel->nests)
        if (nest->size >= SMALLEST_SPLIT_KERNEL / 4 && 3 * (largest->size - nest->size) >= kernel->size) {
            add_function(
                lister, nest,
                (Function){
                    .kind = FUNCTION_NEST, .graph = largest->graph, .nest = nest, .size = nest->size + 10});
            largest->size -= nest->size;
        }
}

bool list_functions(Module *module, const Target *target, Functions *functions, Error *error) {
    Lister lister = {&module->arena, functions};
    *functions = (Functions){0};
    if (!plan_program(module, target, &functions->plan, error))
        return false;
    add_function(&lister, functions, (Function){.kind = FUNCTION_ENTRY});
    list_steps(&lister, functions->plan.steps);
    split_dominant_kernel(&lister);
    return !error->failed;
}

FunctionName function_name(const Function *function) {
    static const char *const kinds[] = {"entry", "kernel", "nest", "comparator", "loop"};
    FunctionName name;
    snprintf(name.text, sizeof name.text, "%s_%d", kinds[function->kind], function->number);
    return name;
}

LLVMValueRef load_pointer(Emitter *emitter, LLVMValueRef address, int64_t byte_offset) {
    return LLVMBuildLoad2(emitter->builder, pointer_type(emitter->unit),
                          emit_byte_offset(emitter, address, byte_offset), "");
}

// buffers[slots[number]], from the function's first two parameters.
static LLVMValueRef find_by_slot(void *state, Emitter *emitter, int number) {
    (void)state;
    LLVMValueRef address =
        emit_byte_offset(emitter, LLVMGetParam(emitter->function, 1), number * (int64_t)sizeof(int32_t));
    LLVMValueRef slot =
        LLVMBuildLoad2(emitter->builder, memory_type(emitter->unit, TYPE_S32, 1), address, "");
    address = LLVMBuildGEP2(emitter->builder, pointer_type(emitter->unit), LLVMGetParam(emitter->function, 0),
                            &slot, 1, "");
    return load_pointer(emitter, address, 0);
}

static Value index_parameter(const Emitter *emitter, int number) {
    return (Value){.llvm = LLVMGetParam(emitter->function, number), .type = TYPE_S64, .lanes = 1};
}

static LLVMValueRef declare_like(const Emitter *emitter, const char *name) {
    LLVMValueRef function = LLVMGetNamedFunction(emitter->unit->module, name);
    return function ? function
                    : LLVMAddFunction(emitter->unit->module, name, LLVMGlobalGetValueType(emitter->function));
}

// A nest with a function of its own is called by name, as a kernel on one tile.
static bool call_nest(const void *state, Emitter *emitter, const Nest *nest, Value tile) {
    const Function *function = pair_map_get(&((const Functions *)state)->by_key, nest, NULL);
    if (!function)
        return false;
    LLVMValueRef callee = declare_like(emitter, function_name(function).text), arguments[KERNEL_PARAMETERS];
    LLVMGetParams(emitter->function, arguments);
    arguments[2] = tile.llvm;
    emit_here(emitter);
    LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, arguments, KERNEL_PARAMETERS,
                   "");
    return true;
}

// A KernelFunction.
static void emit_kernel(Unit *unit, const Functions *functions, const Function *function) {
    const Kernel *kernel = pair_map_get(&functions->plan.kernels, function->graph, NULL);
    LLVMTypeRef pointer = pointer_type(unit), index = memory_type(unit, TYPE_S64, 1);
    Emitter emitter =
        emitter_open(unit, function_name(function).text, LLVMVoidTypeInContext(unit->context),
                     KERNEL_PARAMETERS, (LLVMTypeRef[]){pointer, pointer, index, index, pointer});
    Arrays arrays = {.find = find_by_slot, .local = LLVMGetParam(emitter.function, 4)};
    Value begin = index_parameter(&emitter, 2);
    if (function->nest)
        emit_nest(open_tile(&emitter, kernel, arrays, begin), function->nest);
    else
        emit_tiles(&emitter, kernel, arrays, begin, index_parameter(&emitter, 3),
                   (NestCaller){call_nest, functions});
    emitter_close(&emitter, NULL);
}

// A LessFunction.
static void emit_comparator(Unit *unit, const char *name, const Graph *graph) {
    LLVMTypeRef pointer = pointer_type(unit), index = memory_type(unit, TYPE_S64, 1);
    Emitter emitter = emitter_open(unit, name, memory_type(unit, TYPE_S32, 1), 4,
                                   (LLVMTypeRef[]){pointer, pointer, index, index});
    Memory memory = {.emitter = &emitter, .lanes = 1};
    Value *arguments = NEW_ARRAY(unit->arena, Value, graph->parameter_count), is_less;
    for (int at = 0; at < graph->parameter_count; at++) {
        Array array = {.base.llvm = find_by_slot(NULL, &emitter, 1 + at / 2),
                       .type = graph->nodes[at]->shape.type};
        arguments[at] = memory_load(
            &memory, array,
            index_of_value(&emitter, index_parameter(&emitter, 2 + at % 2), 0, (int64_t)1 << 56), false);
    }
    emit_scalar_graph(&emitter, graph, arguments, &is_less);
    emitter_close(&emitter, emit_convert(&emitter, is_less, TYPE_S32).llvm);
}

void emit_function(Unit *unit, const Functions *functions, const Function *function) {
    if (function->kind == FUNCTION_KERNEL || function->kind == FUNCTION_NEST)
        emit_kernel(unit, functions, function);
    else if (function->kind == FUNCTION_COMPARATOR)
        emit_comparator(unit, function_name(function).text, function->graph);
    else
        emit_control_function(unit, functions, function);
}
