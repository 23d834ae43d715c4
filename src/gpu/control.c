// The block does each inner kernel's blocks in turn, with a barrier after each. Small buffers move to shared
// memory for the duration.
#include "gpu/control.h"

#include "base/integer.h"
#include "codegen/control.h"
#include "gpu/work.h"
#include "ir/trips.h"

enum {
    MOST_INLINE_BLOCKS = 8, // With more, a launch from the host is quicker.
    MOST_INLINE_CYCLES = 8000,
    LARGEST_INLINE_COPY = 32 << 10,
    LARGEST_SHARED_BUFFER = 4 << 10,
    TURNS_BETWEEN_PAUSES = 4096,
    MOST_UNPAUSED_TURNS = 1 << 17,
};

typedef struct {
    Emitter *emitter;
    const Plan *plan;
    LoopBuffers buffers;
    Value *addresses; // By a buffer's number.
    Value scratch;
    const Step *step; // The one being emitted.
} Control;

static bool may_inline(const Plan *plan, const Step *step) {
    const Kernel *kernel = step->kind == STEP_KERNEL ? step_kernel(plan, step) : NULL;
    if (kernel)
        return kernel->blocks <= MOST_INLINE_BLOCKS && kernel->shared_bytes <= GPU_SHARED_BYTES &&
               kernel->cycles <= MOST_INLINE_CYCLES;
    return step->blocks.count || step->buffers.items[0]->bytes <= LARGEST_INLINE_COPY;
}

int device_control_size(const Plan *plan, const Step *step) {
    return step_inline_size(plan, step, may_inline);
}

bool stays_on_device(const Plan *plan, const Step *step) {
    return step->blocks.count && device_control_size(plan, step) <= LOOP_CODE_BUDGET;
}

int64_t step_trips(const Step *step) {
    return count_trips(step->node->operands, step->node->graphs[0], step->node->graphs[1]);
}

bool may_run_long(const Step *step) {
    return step->kind == STEP_WHILE && (step_trips(step) < 0 || step_trips(step) > MOST_UNPAUSED_TURNS);
}

static Value address_of(const Control *control, const Buffer *buffer) {
    return control
        ->addresses[((const LoopBuffer *)pair_map_get(&control->buffers.by_buffer, buffer, NULL))->number];
}

typedef struct {
    Emitter *emitter;
    Array to, from;
} Copy;

static void copy_turn(void *state, const Index *turn) {
    Copy *copy = state;
    Emitter *emitter = copy->emitter;
    const Index *thread = index_of_value(emitter, thread_number(emitter), 0, GPU_BLOCK_THREADS - 1);
    const Index *offset = index_add(&emitter->pool, thread, turn, GPU_BLOCK_THREADS);
    Value is_inside = also_below(emitter, constant_bits(emitter, TYPE_PRED, 1, true), offset,
                                 index_constant(&emitter->pool, copy->to.elements));
    Branch branch = branch_open(emitter, is_inside.llvm, false);
    gpu_store(emitter, copy->to, offset,
              gpu_load(emitter, copy->from, offset, 1, false, emitter_depth(emitter)), 1);
    branch_close(emitter, &branch);
}

static void emit_copy(Emitter *emitter, Value to, Value from, int64_t bytes) {
    ElementType type = bytes % 4 ? TYPE_U8 : TYPE_U32;
    int64_t elements = bytes / type_bytes(type);
    emitter_forget(emitter);
    emit_repeat(emitter, (Totals){0},
                (Repeat){copy_turn, &(Copy){emitter, {to, type, elements}, {from, type, elements}},
                         ceiling_divide(elements, GPU_BLOCK_THREADS), 1});
}

static LLVMValueRef find_array(void *state, Emitter *emitter, int number) {
    (void)emitter;
    const Control *control = state;
    return address_of(control, control->step->buffers.items[number]).llvm;
}

static void emit_inner_block(void *state, const Index *block) {
    Control *control = state;
    Arrays arrays = {.find = find_array, .state = control, .local = control->scratch.llvm};
    emit_block(control->emitter, step_kernel(control->plan, control->step), arrays,
               emit_index(control->emitter, block));
    emit_barrier(control->emitter);
}

static LLVMValueRef load_selector(void *state, const Step *step, ElementType type) {
    Control *control = state;
    Emitter *emitter = control->emitter;
    Array array = {address_of(control, step->buffers.items[0]), type, 1};
    Value selector =
        gpu_load(emitter, array, index_constant(&emitter->pool, 0), 1, false, emitter_depth(emitter));
    emit_barrier(emitter); // The next step may write over it.
    return selector.llvm;
}

static void emit_steps(void *state, Steps steps);

typedef struct {
    Control *control;
    const Step *loop;
} Body;

static void emit_body(void *state, const Index *turn) {
    (void)turn;
    const Body *body = state;
    emit_steps(body->control, body->loop->blocks.items[1]);
}

static void emit_step(Control *control, const Step *step) {
    Emitter *emitter = control->emitter;
    StepEmitter inner = {emit_steps, load_selector, control};
    control->step = step;
    emitter_forget(emitter);
    if (step->kind == STEP_KERNEL) {
        emit_repeat(emitter, (Totals){0},
                    (Repeat){emit_inner_block, control, step_kernel(control->plan, step)->blocks, 1});
    } else if (step->kind == STEP_WHILE && step_trips(step) >= 0) {
        emit_repeat(emitter, (Totals){0}, (Repeat){emit_body, &(Body){control, step}, step_trips(step), 1});
    } else if (step->blocks.count) {
        (step->kind == STEP_WHILE ? emit_while_step : emit_conditional_step)(emitter, step, inner);
    } else {
        emit_copy(emitter, address_of(control, step->buffers.items[0]),
                  address_of(control, step->buffers.items[1]), step->buffers.items[0]->bytes);
        emit_barrier(emitter);
    }
}

static void emit_steps(void *state, Steps steps) {
    FOR_EACH (step, steps)
        emit_step(state, *step);
}

static void store_flag(Emitter *emitter, Value address, bool value) {
    emit_here(emitter);
    Value thread = thread_number(emitter);
    emit_here(emitter);
    Branch first = branch_open(emitter, LLVMBuildIsNull(emitter->builder, thread.llvm, ""), false);
    gpu_store(emitter, (Array){address, TYPE_S32, 1}, index_constant(&emitter->pool, 0),
              constant_bits(emitter, TYPE_S32, 1, value), 1);
    branch_close(emitter, &first);
}

static void emit_pausing_loop(Control *control, const Step *step, Value flag) {
    Emitter *emitter = control->emitter;
    LLVMBasicBlockRef inside = new_block(emitter), after = new_block(emitter);
    store_flag(emitter, flag, false);
    Loop turns = loop_open(emitter, constant_index(emitter, 0), constant_index(emitter, TURNS_BETWEEN_PAUSES),
                           1, 0, NULL);
    emitter_forget(emitter);
    emit_steps(control, step->blocks.items[0]);
    LLVMValueRef goes_on = load_selector(control, step, TYPE_U8);
    LLVMBuildCondBr(emitter->builder, LLVMBuildIsNotNull(emitter->builder, goes_on, ""), inside, after);
    continue_in(emitter, inside);
    emit_steps(control, step->blocks.items[1]);
    loop_close(emitter, &turns);
    emitter_forget(emitter);
    store_flag(emitter, flag, true);
    LLVMBuildBr(emitter->builder, after);
    continue_in(emitter, after);
    emitter_forget(emitter);
}

static int64_t most_shared_bytes(const Plan *plan, const Step *step) {
    int64_t bytes = step->kind == STEP_KERNEL ? step_kernel(plan, step)->shared_bytes : 0;
    FOR_EACH (block, step->blocks)
        FOR_EACH (inner, *block)
            bytes = larger(bytes, most_shared_bytes(plan, *inner));
    return round_up(bytes, 16);
}

void emit_device_control(Unit *unit, const char *name, const Plan *plan, const Step *step, bool pauses) {
    LoopBuffers buffers = loop_buffers(unit->arena, step);
    Emitter emitter = kernel_open(unit, name, buffers.list.count + pauses, 0, -1);
    Control control = {.emitter = &emitter,
                       .plan = plan,
                       .buffers = buffers,
                       .addresses = NEW_ARRAY(unit->arena, Value, buffers.list.count)};
    int64_t used = most_shared_bytes(plan, step);
    if (used)
        control.scratch = shared_memory(&emitter, used);
    FOR_EACH (item, buffers.list) {
        int64_t bytes = (*item)->buffer->bytes;
        Value global = control.addresses[(*item)->number] = kernel_parameter(&emitter, (*item)->number);
        if (step->kind != STEP_WHILE || bytes > LARGEST_SHARED_BUFFER || used + bytes > GPU_SHARED_BYTES)
            continue;
        used += round_up(bytes, 16);
        control.addresses[(*item)->number] = shared_memory(&emitter, bytes);
        if ((*item)->is_from_outside)
            emit_copy(&emitter, control.addresses[(*item)->number], global, bytes);
    }
    emit_barrier(&emitter);
    if (pauses)
        emit_pausing_loop(&control, step, kernel_parameter(&emitter, buffers.list.count));
    else
        emit_step(&control, step);
    FOR_EACH (item, buffers.list) {
        Value global = kernel_parameter(&emitter, (*item)->number),
              used_instead = control.addresses[(*item)->number];
        if (used_instead.llvm != global.llvm && (*item)->is_written && (*item)->is_from_outside)
            emit_copy(&emitter, global, used_instead, (*item)->buffer->bytes);
    }
    emitter_close(&emitter, NULL);
}
