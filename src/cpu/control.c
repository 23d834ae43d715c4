// The plan's steps as generated code: calls, copies, and branches for while and conditional.
//
// The entry calls kernels through the function table. A small loop has its kernels inline instead, and keeps
// its small buffers on the stack, from where LLVM moves them into registers.
#include "codegen/control.h"
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "cpu/functions.h"
#include "cpu/loops.h"
#include "runtime/program.h"

#include <math.h>
#include <stddef.h>

enum { LARGEST_STACK_BUFFER = 256, LARGEST_INLINE_COPY = 256, SHORTEST_KERNEL_TABLE = 8 };
enum { STEP_CYCLES = 4, SORT_CYCLES_PER_KEY = 20, COPIED_BYTES_PER_CYCLE = 8 };

typedef struct {
    Emitter *emitter;
    const Functions *functions;
    LLVMValueRef context;
    const Step *inline_loop;
    const Step *opened_loop; // Until its condition is emitted.
    LLVMValueRef fuel;       // Its address: in the context, or on an inline loop's stack.
    PairMap stacked;         // By buffer.
    LIST(int32_t) slots;     // The slot lists of all calls, end to end,
    LLVMValueRef slot_table; // and a stand-in for the constant that will hold them.
} Control;

#define CONTEXT_FIELD(control, field)                                                                        \
    load_pointer((control)->emitter, (control)->context, offsetof(RunContext, field))

static void emit_steps(void *state, Steps steps);

static LLVMValueRef table_entry(Control *control, const Buffer *buffer) {
    return emit_byte_offset(control->emitter, CONTEXT_FIELD(control, buffers),
                            buffer->slot * (int64_t)sizeof(void *));
}

static LLVMValueRef address_of(Control *control, const Buffer *buffer) {
    LLVMValueRef stack = pair_map_get(&control->stacked, buffer, NULL);
    return stack ? stack : load_pointer(control->emitter, table_entry(control, buffer), 0);
}

static LLVMValueRef function_for(Control *control, const void *key) {
    const Function *function = pair_map_get(&control->functions->by_key, key, NULL);
    if (!function)
        return LLVMConstNull(pointer_type(control->emitter->unit));
    return load_pointer(control->emitter, CONTEXT_FIELD(control, functions),
                        function->number * (int64_t)sizeof(void *));
}

static LLVMValueRef number(const Control *control, int64_t value) {
    return constant_index(control->emitter, value).llvm;
}

static void call(Control *control, LLVMValueRef function, int count, LLVMValueRef *arguments) {
    LLVMTypeRef types[8];
    for (int at = 0; at < count; at++)
        types[at] = LLVMTypeOf(arguments[at]);
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(control->emitter->unit->context), types, count, false);
    LLVMBuildCall2(control->emitter->builder, type, function, arguments, count, "");
}

static LLVMValueRef table_end(Control *control) {
    return emit_byte_offset(control->emitter, control->slot_table,
                            control->slots.count * (int64_t)sizeof(int32_t));
}

static void add_slots(Control *control, const Step *step) {
    FOR_EACH (buffer, step->buffers)
        PUSH(control->emitter->unit->arena, &control->slots, (*buffer)->slot);
}

static LLVMValueRef slot_list(Control *control, const Step *step) {
    LLVMValueRef list = table_end(control);
    add_slots(control, step);
    return list;
}

static void copy_bytes(Control *control, LLVMValueRef to, LLVMValueRef from, int64_t bytes) {
    if (bytes <= LARGEST_INLINE_COPY)
        LLVMBuildMemCpy(control->emitter->builder, to, 1, from, 1, number(control, bytes));
    else
        call(control, CONTEXT_FIELD(control, copy), 4,
             (LLVMValueRef[]){control->context, to, from, number(control, bytes)});
}

typedef struct {
    Control *control;
    const Step *step;
} InlineCall;

static LLVMValueRef find_inline(void *state, Emitter *emitter, int array) {
    (void)emitter;
    InlineCall *inline_call = state;
    return address_of(inline_call->control, inline_call->step->buffers.items[array]);
}

static void emit_kernel_step(Control *control, const Step *step) {
    const Kernel *kernel = step_kernel(&control->functions->plan, step);
    Value first = constant_index(control->emitter, 0),
          end = constant_index(control->emitter, tiling_tiles(kernel->tiling));
    if (control->inline_loop) {
        Arrays arrays = {find_inline, &(InlineCall){control, step}, CONTEXT_FIELD(control, local), true};
        emit_tiles(control->emitter, kernel, arrays, first, end, (NestCaller){0});
        return;
    }
    LLVMValueRef function = function_for(control, kernel->graph), slots = slot_list(control, step);
    if (kernel->is_parallel) {
        call(control, CONTEXT_FIELD(control, launch), 4,
             (LLVMValueRef[]){control->context, function, slots, end.llvm});
        return;
    }
    LLVMValueRef buffers = CONTEXT_FIELD(control, buffers), local = CONTEXT_FIELD(control, local);
    call(control, function, 5, (LLVMValueRef[]){buffers, slots, first.llvm, end.llvm, local});
}

static bool fits_record(const Control *control, const Step *step) {
    return !control->inline_loop && step->kind == STEP_KERNEL &&
           tiling_tiles(step_kernel(&control->functions->plan, step)->tiling) <= INT32_MAX;
}

// A long run of calls is quicker to compile as data, and as quick to run.
static void emit_kernel_table(Control *control, Step *const *steps, int count) {
    emit_here(control->emitter);
    LLVMValueRef records = table_end(control);
    for (int at = 0; at < count; at++) {
        const Kernel *kernel = step_kernel(&control->functions->plan, steps[at]);
        const Function *function = pair_map_get(&control->functions->by_key, kernel->graph, NULL);
        int32_t fields[] = {[RECORD_FUNCTION] = function->number,
                            [RECORD_TILES] = (int32_t)tiling_tiles(kernel->tiling),
                            [RECORD_IS_PARALLEL] = kernel->is_parallel,
                            [RECORD_SLOT_COUNT] = steps[at]->buffers.count};
        for (int field = 0; field < RECORD_FIELDS; field++)
            PUSH(control->emitter->unit->arena, &control->slots, fields[field]);
        add_slots(control, steps[at]);
    }
    call(control, CONTEXT_FIELD(control, run_kernels), 3,
         (LLVMValueRef[]){control->context, records, number(control, count)});
}

static void emit_argsort(Control *control, const Step *step) {
    Shape keys = step->node->operands[0]->shape;
    LLVMValueRef less = function_for(control, step->node);
    call(control, CONTEXT_FIELD(control, argsort), 7,
         (LLVMValueRef[]){control->context, slot_list(control, step), number(control, keys.sizes[0]),
                          number(control, keys.sizes[1]), number(control, step->node->shape.sizes[1]),
                          number(control, type_bytes(keys.type)), less});
}

static void emit_swap(Control *control, const Step *step) {
    LLVMValueRef entries[2], addresses[2];
    for (int at = 0; at < 2; at++) {
        entries[at] = table_entry(control, step->buffers.items[at]);
        addresses[at] = load_pointer(control->emitter, entries[at], 0);
    }
    for (int at = 0; at < 2; at++)
        LLVMBuildStore(control->emitter->builder, addresses[!at], entries[at]);
}

// After an odd number of swaps, the state goes back to the memory that the plan gave it.
static void undo_swap(Control *control, const Step *swap, LLVMValueRef home) {
    Emitter *emitter = control->emitter;
    LLVMValueRef present = address_of(control, swap->buffers.items[0]);
    Branch branch =
        branch_open(emitter, LLVMBuildICmp(emitter->builder, LLVMIntNE, present, home, ""), false);
    copy_bytes(control, home, present, swap->buffers.items[0]->bytes);
    emit_swap(control, swap);
    branch_close(emitter, &branch);
}

static LLVMValueRef context_fuel(Control *control) {
    return emit_byte_offset(control->emitter, control->context, offsetof(RunContext, fuel));
}

static LLVMValueRef load_fuel(Control *control, LLVMValueRef address) {
    return LLVMBuildLoad2(control->emitter->builder, memory_type(control->emitter->unit, TYPE_S64, 1),
                          address, "");
}

static Branch if_negative(Control *control, LLVMValueRef value) {
    LLVMBuilderRef builder = control->emitter->builder;
    return branch_open(control->emitter, LLVMBuildICmp(builder, LLVMIntSLT, value, number(control, 0), ""),
                       true);
}

// Returns the context's fuel.
static LLVMValueRef return_if_failed(Control *control) {
    LLVMValueRef fuel = load_fuel(control, context_fuel(control));
    Branch failed = if_negative(control, fuel);
    LLVMBuildRetVoid(control->emitter->builder);
    continue_in(control->emitter, new_block(control->emitter));
    branch_close(control->emitter, &failed);
    return fuel;
}

// Roughly, and without the loops inside it, which pay for themselves.
static double cycles_of_blocks(const Plan *plan, const Step *outer) {
    double cycles = STEP_CYCLES;
    FOR_EACH (block, outer->blocks)
        FOR_EACH (item, *block) {
            const Step *step = *item;
            if (step->kind == STEP_KERNEL)
                cycles += step_kernel(plan, step)->cycles;
            else if (step->kind == STEP_ARGSORT)
                cycles += (double)shape_elements(step->node->operands[0]->shape) * SORT_CYCLES_PER_KEY;
            else if (step->kind == STEP_COPY)
                cycles += (double)step->buffers.items[0]->bytes / COPIED_BYTES_PER_CYCLE;
            else if (step->kind == STEP_CONDITIONAL)
                cycles += cycles_of_blocks(plan, step);
        }
    return cycles;
}

static void pay_for_turn(Control *control, const Step *loop) {
    LLVMBuilderRef builder = control->emitter->builder;
    emit_here(control->emitter);
    int64_t cycles = (int64_t)fmin(cycles_of_blocks(&control->functions->plan, loop), INT32_MAX);
    LLVMValueRef left = LLVMBuildSub(builder, load_fuel(control, control->fuel), number(control, cycles), "");
    LLVMBuildStore(builder, left, control->fuel);
    Branch empty = if_negative(control, left);
    call(control, CONTEXT_FIELD(control, refuel), 1, &control->context);
    LLVMBuildStore(builder, return_if_failed(control), control->fuel);
    branch_close(control->emitter, &empty);
}

static LLVMValueRef load_selector(void *state, const Step *step, ElementType type) {
    Control *control = state;
    emit_here(control->emitter);
    LLVMValueRef address = address_of(control, step->buffers.items[0]);
    return LLVMBuildLoad2(control->emitter->builder, memory_type(control->emitter->unit, type, 1), address,
                          "");
}

static void emit_while(Control *control, const Step *step) {
    Emitter *emitter = control->emitter;
    Steps body = step->blocks.items[1];
    LLVMValueRef *homes = NEW_ARRAY(emitter->unit->arena, LLVMValueRef, body.count);
    for (int at = 0; at < body.count; at++)
        if (body.items[at]->kind == STEP_SWAP)
            homes[at] = address_of(control, body.items[at]->buffers.items[0]);
    control->opened_loop = step;
    emit_while_step(emitter, step, (StepEmitter){emit_steps, load_selector, control});
    for (int at = 0; at < body.count; at++)
        if (homes[at])
            undo_swap(control, body.items[at], homes[at]);
}

static void emit_step(Control *control, const Step *step) {
    emit_here(control->emitter);
    switch (step->kind) {
    case STEP_KERNEL:
        emit_kernel_step(control, step);
        break;
    case STEP_ARGSORT:
        emit_argsort(control, step);
        break;
    case STEP_BLAS: // Only for a GPU.
        break;
    case STEP_COPY: {
        LLVMValueRef to = address_of(control, step->buffers.items[0]),
                     from = address_of(control, step->buffers.items[1]);
        copy_bytes(control, to, from, step->buffers.items[0]->bytes);
        break;
    }
    case STEP_SWAP:
        emit_swap(control, step);
        break;
    case STEP_WHILE:
        if (!control->inline_loop && pair_map_get(&control->functions->by_key, step, NULL)) {
            call(control, function_for(control, step), 1, &control->context);
            return_if_failed(control);
        } else {
            emit_while(control, step);
        }
        break;
    case STEP_CALL:
        call(control, CONTEXT_FIELD(control, call), 4,
             (LLVMValueRef[]){control->context, number(control, step->call), slot_list(control, step),
                              number(control, step->buffers.count)});
        return_if_failed(control);
        break;
    case STEP_CONDITIONAL:
        emit_conditional_step(control->emitter, step, (StepEmitter){emit_steps, load_selector, control});
        break;
    }
}

static void emit_steps(void *state, Steps steps) {
    Control *control = state;
    const Unit *unit = control->emitter->unit;
    if (control->opened_loop)
        pay_for_turn(control, control->opened_loop);
    control->opened_loop = NULL;
    for (int at = 0, run; at < steps.count && arena_has_room(unit->arena, unit->elements.error); at += run) {
        run = 0;
        while (at + run < steps.count && fits_record(control, steps.items[at + run]))
            run++;
        if (run >= SHORTEST_KERNEL_TABLE) {
            emit_kernel_table(control, steps.items + at, run);
        } else {
            emit_step(control, steps.items[at]);
            run = 1;
        }
    }
}

static void emit_inline_loop(Control *control) {
    Arena *arena = control->emitter->unit->arena;
    LoopBuffers buffers = loop_buffers(arena, control->inline_loop);
    FOR_EACH (item, buffers.list) {
        const Buffer *buffer = (*item)->buffer;
        if (buffer->bytes > LARGEST_STACK_BUFFER)
            continue;
        LLVMValueRef stack = emit_stack_buffer(control->emitter, buffer->bytes);
        if ((*item)->is_from_outside)
            copy_bytes(control, stack, address_of(control, buffer), buffer->bytes);
        pair_map_set(arena, &control->stacked, buffer, NULL, stack);
    }
    LLVMBuilderRef builder = control->emitter->builder;
    control->fuel = emit_stack_buffer(control->emitter, sizeof(int64_t));
    LLVMBuildStore(builder, load_fuel(control, context_fuel(control)), control->fuel);
    emit_step(control, control->inline_loop);
    LLVMValueRef left = load_fuel(control, control->fuel);
    LLVMBuildStore(builder, left, context_fuel(control));
    FOR_EACH (item, buffers.list) {
        const Buffer *buffer = (*item)->buffer;
        if (buffer->bytes <= LARGEST_STACK_BUFFER && (*item)->is_written && (*item)->is_from_outside)
            copy_bytes(control, load_pointer(control->emitter, table_entry(control, buffer), 0),
                       address_of(control, buffer), buffer->bytes);
    }
}

static void emit_entry(Control *control) {
    Unit *unit = control->emitter->unit;
    // It only calls, so it is not worth optimising.
    add_function_attribute(control->emitter, "optnone");
    add_function_attribute(control->emitter, "noinline");
    control->slot_table = LLVMAddGlobal(unit->module, memory_type(unit, TYPE_U8, 1), "");
    emit_here(control->emitter);
    control->fuel = context_fuel(control);
    emit_steps(control, control->functions->plan.steps);
    LLVMValueRef data = LLVMConstStringInContext2(unit->context, (const char *)control->slots.items,
                                                  (size_t)control->slots.count * sizeof(int32_t), true);
    LLVMValueRef table = LLVMAddGlobal(unit->module, LLVMTypeOf(data), "slots");
    LLVMSetInitializer(table, data);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    LLVMSetAlignment(table, sizeof(int32_t));
    LLVMReplaceAllUsesWith(control->slot_table, table);
    LLVMDeleteGlobal(control->slot_table);
}

void emit_control_function(Unit *unit, const Functions *functions, const Function *function) {
    LLVMTypeRef pointer = pointer_type(unit);
    Emitter emitter =
        emitter_open(unit, function_name(function).text, LLVMVoidTypeInContext(unit->context), 1, &pointer);
    Control control = {.emitter = &emitter,
                       .functions = functions,
                       .context = LLVMGetParam(emitter.function, 0),
                       .inline_loop = function->loop};
    if (function->loop)
        emit_inline_loop(&control);
    else
        emit_entry(&control);
    emitter_close(&emitter, NULL);
}
