// What every back end needs of a plan's steps: their kernels' schedules, and what a loop would take inline.
#include "plan/plan.h"

#include "base/integer.h"

#include <string.h>

static bool schedule_steps(Scheduler *scheduler, Plan *plan, Steps steps) {
    FOR_EACH (step, steps) {
        FOR_EACH (block, (*step)->blocks)
            if (!schedule_steps(scheduler, plan, *block))
                return false;
        if ((*step)->kind != STEP_KERNEL || step_kernel(plan, *step))
            continue;
        Kernel *kernel = schedule_kernel(scheduler, (*step)->node->graphs[0]);
        if (!kernel || !arena_has_room(scheduler->arena, scheduler->elements.error))
            return false;
        pair_map_set(scheduler->arena, &plan->kernels, kernel->graph, NULL, kernel);
        plan->local_bytes = larger(plan->local_bytes, kernel->local_bytes);
    }
    return true;
}

bool plan_program(Module *module, const Target *target, Plan *plan, Error *error) {
    Scheduler scheduler = scheduler_open(module, target, error);
    if (!plan_buffers(&module->arena, module->entry, target, plan, error) ||
        !schedule_steps(&scheduler, plan, plan->steps))
        return false;
    find_donors(&module->arena, plan, module->donated);
    return true;
}

int step_inline_size(const Plan *plan, const Step *step,
                     bool (*may_inline)(const Plan *plan, const Step *step)) {
    if (step->kind == STEP_ARGSORT || step->kind == STEP_BLAS || step->kind == STEP_CALL ||
        !may_inline(plan, step))
        return LOOP_CODE_BUDGET + 1;
    int size = step->kind == STEP_KERNEL ? step_kernel(plan, step)->size : 4;
    FOR_EACH (block, step->blocks)
        FOR_EACH (inner, *block)
            size += size <= LOOP_CODE_BUDGET ? step_inline_size(plan, *inner, may_inline) : 0;
    return size;
}

static bool writes_buffer(const Step *step, int number) {
    return step->kind == STEP_KERNEL ? number >= step->node->operand_count
                                     : (step->kind == STEP_COPY || step->kind == STEP_SWAP) && !number;
}

static void collect_buffers(Arena *arena, const Step *loop, const Step *step, LoopBuffers *all) {
    for (int at = 0; at < step->buffers.count; at++) {
        const Buffer *buffer = step->buffers.items[at];
        LoopBuffer *known = pair_map_get(&all->by_buffer, buffer, NULL);
        if (!known) {
            known = NEW(arena, LoopBuffer);
            *known = (LoopBuffer){
                .buffer = buffer, .number = all->list.count, .is_from_outside = buffer->first < loop->time};
            pair_map_set(arena, &all->by_buffer, buffer, NULL, known);
            PUSH(arena, &all->list, known);
        }
        known->is_written |= writes_buffer(step, at);
    }
    FOR_EACH (block, step->blocks)
        FOR_EACH (inner, *block)
            collect_buffers(arena, loop, *inner, all);
}

LoopBuffers loop_buffers(Arena *arena, const Step *loop) {
    LoopBuffers all = {0};
    collect_buffers(arena, loop, loop, &all);
    return all;
}

void plan_fill_slots(const Plan *plan, Slot *slots, char *constants) {
    FOR_EACH (item, plan->buffers) {
        const Buffer *buffer = *item;
        slots[buffer->slot] = (Slot){.kind = buffer->kind,
                                     .bytes = buffer->bytes,
                                     .place = buffer->place,
                                     .has_donor = buffer->donor != NULL,
                                     .donor = buffer->donor ? (int)buffer->donor->place : 0};
        if (buffer->kind == SLOT_CONSTANT && buffer->bytes)
            memcpy(constants + buffer->place, buffer->data, (size_t)buffer->bytes);
    }
}
