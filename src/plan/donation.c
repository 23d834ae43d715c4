// Finds, for results, donated parameters whose memory they may share. The steps stay as they are, and so are
// right whether or not the caller shares it.
//
// A pair is safe if no step can read the parameter after one has used the result. The one step that does both
// must be a copy, which is then skipped, or a map that reads each element just before it replaces it.
#include "plan/plan.h"

#include <stdlib.h>

enum { SEARCH_BUDGET = 2000 }; // For each use of a result.

typedef struct Place Place;

struct Place {
    const Step *step;
    const Place *outer; // The while or conditional around it, and which of its blocks it is in.
    int block, depth;
};

typedef LIST(const Place *) Places;

typedef struct {
    Arena *arena;
    Plan *plan;
    Places all;
    Places *uses;  // By slot, in the order of time.
    bool *is_free; // By slot: donated and not yet taken.
    int budget;
} Matcher;

static void list_places(Matcher *matcher, Steps steps, const Place *outer, int block) {
    FOR_EACH (step, steps) {
        Place *place = NEW(matcher->arena, Place);
        *place = (Place){*step, outer, block, outer ? outer->depth + 1 : 0};
        PUSH(matcher->arena, &matcher->all, place);
        FOR_EACH (buffer, (*step)->buffers)
            PUSH(matcher->arena, &matcher->uses[(*buffer)->slot], place);
        for (int at = 0; at < (*step)->blocks.count; at++)
            list_places(matcher, (*step)->blocks.items[at], place, at);
    }
}

// The time from which a step may have run: its own, or the start of the outermost loop that it is in.
static int earliest_time(const Place *place) {
    int time = place->step->time;
    for (; place; place = place->outer)
        time = place->step->kind == STEP_WHILE ? place->step->time : time;
    return time;
}

static bool are_in_different_branches(const Place *first, const Place *second) {
    while (first->outer != second->outer) {
        if (first->depth > second->depth)
            first = first->outer;
        else
            second = second->outer;
    }
    return first->block != second->block && earliest_time(first->outer) == first->outer->step->time &&
           first->outer->step->kind == STEP_CONDITIONAL;
}

// A stage finds an earlier one's value in registers only at the very same point. At any other it would
// compute that value again, from inputs that have been replaced by then.
static bool moves_whole_arrays(const Stage *stage) {
    FOR_EACH (node, stage->computed)
        for (int at = 0;
             !node_is_elementwise(*node) && (*node)->opcode != OP_COPY && at < (*node)->operand_count; at++)
            if (shape_elements((*node)->operands[at]->shape) >= shape_elements(stage->domain))
                return true;
    return false;
}

static bool maps_in_place(const Kernel *kernel, const Step *step, const Buffer *parameter,
                          const Buffer *result) {
    int inputs = step->node->operand_count, number = 0;
    while (step->buffers.items[number] != result)
        number++;
    const Member *writer =
        number < inputs ? NULL : kernel_member(kernel, kernel->graph->results[number - inputs]);
    if (!writer || writer->is_epilogue)
        return false;
    const Nest *nest = &kernel->nests.items[writer->nest];
    FOR_EACH (member, nest->members)
        if ((*member)->stage->kind != STAGE_MAP || (*member > writer && moves_whole_arrays((*member)->stage)))
            return false;
    for (const Member *member = kernel->members; member < kernel->members + kernel->member_count; member++)
        FOR_EACH (access, member->stage->reads) {
            const Node *source = access->source;
            if (source && source->opcode == OP_PARAMETER && step->buffers.items[source->id] == parameter &&
                (member > writer || member->nest != writer->nest || !access->is_identity))
                return false;
        }
    return !nest->threads.stagings.count;
}

static bool is_harmless(const Matcher *matcher, const Place *read, const Place *write,
                        const Buffer *parameter, const Buffer *result) {
    const Step *step = write->step;
    if (read != write)
        return are_in_different_branches(read, write);
    if (earliest_time(write) != step->time)
        return false;
    return step->kind == STEP_COPY ||
           (step->kind == STEP_KERNEL &&
            maps_in_place(step_kernel(matcher->plan, step), step, parameter, result));
}

static bool may_share(Matcher *matcher, const Buffer *parameter, const Buffer *result) {
    Places reads = matcher->uses[parameter->slot];
    FOR_EACH (write, matcher->uses[result->slot]) {
        if ((*write)->step->time > parameter->last)
            break;
        int from = earliest_time(*write);
        for (int at = reads.count - 1; at >= 0 && reads.items[at]->step->time >= from; at--)
            if (--matcher->budget < 0 || !is_harmless(matcher, reads.items[at], *write, parameter, result))
                return false;
    }
    return true;
}

// A last turn that steps back would read what the one before it wrote.
static void allow_overwriting(Matcher *matcher, const Kernel *kernel) {
    pair_map_set(matcher->arena, &matcher->plan->overwriting, kernel, NULL, (void *)kernel);
    FOR_EACH (nest, kernel->nests)
        FOR_EACH (axis, nest->axes)
            axis->overlaps = false;
}

static void share(Matcher *matcher, const Buffer *parameter, Buffer *result) {
    matcher->is_free[parameter->slot] = false;
    result->donor = parameter;
    int first_write = earliest_time(matcher->uses[result->slot].items[0]);
    FOR_EACH (read, matcher->uses[parameter->slot])
        if ((*read)->step->kind == STEP_KERNEL && (*read)->step->time >= first_write)
            allow_overwriting(matcher, step_kernel(matcher->plan, (*read)->step));
}

static bool wants_donor(const Buffer *buffer) {
    return buffer->kind == SLOT_RESULT && buffer->bytes && !buffer->donor;
}

// Results take what their own steps read, in the order of writing, since later ones have the wider choice.
static void match_within_steps(Matcher *matcher) {
    FOR_EACH (place, matcher->all)
        FOR_EACH (result, (*place)->step->buffers) {
            matcher->budget = wants_donor(*result) ? SEARCH_BUDGET : 0;
            FOR_EACH (parameter, (*place)->step->buffers) {
                if (--matcher->budget < 0 || (*result)->donor)
                    break;
                if (matcher->is_free[(*parameter)->slot] && (*parameter)->bytes == (*result)->bytes &&
                    may_share(matcher, *parameter, *result))
                    share(matcher, *parameter, *result);
            }
        }
}

typedef struct {
    Buffer *buffer;
    int time; // Of a result's first use, or just after a parameter's last. Doubled, to keep the two apart.
} Event;

static int compare_events(const void *left, const void *right) {
    const Event *first = left, *second = right;
    if (first->buffer->bytes != second->buffer->bytes)
        return first->buffer->bytes < second->buffer->bytes ? -1 : 1;
    return first->time != second->time ? first->time - second->time
                                       : first->buffer->slot - second->buffer->slot;
}

// Other results take the parameter of their size that was last to die before them.
static void match_with_dead(Matcher *matcher) {
    LIST(Event) events = {0};
    FOR_EACH (item, matcher->plan->buffers) {
        Buffer *buffer = *item;
        Places uses = matcher->uses[buffer->slot];
        if (matcher->is_free[buffer->slot])
            PUSH(matcher->arena, &events, (Event){buffer, 2 * buffer->last + 1});
        else if (wants_donor(buffer) && uses.count)
            PUSH(matcher->arena, &events, (Event){buffer, 2 * earliest_time(uses.items[0])});
    }
    if (events.count)
        qsort(events.items, (size_t)events.count, sizeof(Event), compare_events);
    Buffers dead = {0};
    FOR_EACH (event, events) {
        if (event->buffer->kind == SLOT_PARAMETER)
            PUSH(matcher->arena, &dead, event->buffer);
        else if (dead.count && dead.items[dead.count - 1]->bytes == event->buffer->bytes)
            share(matcher, dead.items[--dead.count], event->buffer);
    }
}

void find_donors(Arena *arena, Plan *plan, const bool *donated) {
    Matcher matcher = {.arena = arena,
                       .plan = plan,
                       .uses = NEW_ARRAY(arena, Places, plan->buffers.count),
                       .is_free = NEW_ARRAY(arena, bool, plan->buffers.count)};
    bool has_any = false;
    FOR_EACH (buffer, plan->buffers)
        if (donated && (*buffer)->kind == SLOT_PARAMETER && donated[(*buffer)->place])
            has_any = matcher.is_free[(*buffer)->slot] = true;
    if (!has_any)
        return;
    list_places(&matcher, plan->steps, NULL, 0);
    match_within_steps(&matcher);
    match_with_dead(&matcher);
}
