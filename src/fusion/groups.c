// Takes the stages in order. Each tries to join the kernels that make what it reads, then those that read
// the same inputs, most shared bytes first. Small producers of a large stage wait until all others have had
// their try, lest they fix a tile axis that shuts out the large ones. A merge stands if it makes no cycle,
// the stages can share a kernel, and the kernel is cheaper than its parts. Every search is bounded, so the
// time is linear.
#include "fusion/groups.h"

#include "base/integer.h"

enum { CYCLE_SEARCH_BUDGET = 200, RECENT_SIBLINGS = 4, MOST_ATTEMPTS = 8, URGENT_SHARE = 3 };

// Prices are rough, and at a near tie one kernel is quicker to compile and to launch than two.
static const double TOLERANCE = 1.03;

typedef LIST(const Node *) Nodes;

typedef struct {
    Scheduler *scheduler;
    Arena *arena;
    const Graph *graph;
    Storage storage;
    // All by the id of the node that makes a value.
    Stage **stages;
    Group **groups;
    Nodes *readers; // The stages that read it, in order.
    int *readers_placed;
    Nodes postponed; // The stages that have small producers left to try.
    int visit;
    Group *last_effect;
} Grouper;

static Group *current(Group *group) {
    while (group && group->merged_into)
        group = group->merged_into;
    return group;
}

static Group *group_of(const Grouper *grouper, const Node *value) {
    while (!grouper->storage.stored[value->id])
        value = value->operands[0]; // A reshape.
    return current(grouper->groups[value_maker(value)->id]);
}

// Whether `to` needs something that needs `from`, or the search is too long to tell.
static bool has_detour(Grouper *grouper, Group *from, const Group *to) {
    Group *pending[CYCLE_SEARCH_BUDGET + 1] = {from};
    from->visit = ++grouper->visit;
    for (int count = 1, budget = CYCLE_SEARCH_BUDGET; count;) {
        const Group *group = pending[--count];
        FOR_EACH (entry, group->readers) {
            Group *reader = current(*entry);
            if (reader == to && group != from)
                return true;
            if (reader == to || reader->visit == grouper->visit)
                continue;
            if (!budget--)
                return true;
            reader->visit = grouper->visit;
            pending[count++] = reader;
        }
    }
    return false;
}

static bool is_wanted_elsewhere(const Grouper *grouper, const Node *maker, const Group *first,
                                const Group *second) {
    if (grouper->storage.recomputed[maker->id])
        return false;
    FOR_EACH (reader, grouper->readers[maker->id]) {
        const Group *group = current(grouper->groups[(*reader)->id]);
        if (group != first && group != second)
            return true;
    }
    return grouper->storage.outside[maker->id];
}

static void try_merge(Grouper *grouper, Group *group, Group *other) {
    size_t mark = grouper->arena->used;
    int count = group->members.count + other->members.count;
    Member *members = NEW_ARRAY(grouper->arena, Member, count);
    for (int at = 0, first = 0, second = 0; at < count; at++) {
        bool is_first = second == other->members.count ||
                        (first < group->members.count && group->members.items[first].stage->node->id <
                                                             other->members.items[second].stage->node->id);
        members[at] = is_first ? group->members.items[first++] : other->members.items[second++];
        members[at].is_output = is_wanted_elsewhere(grouper, members[at].stage->node, group, other);
        if (at && members[at].stage == members[at - 1].stage) { // Both recompute it.
            at--;
            count--;
        }
    }
    size_t after_members = grouper->arena->used;
    Kernel kernel;
    bool pays = share_kernel(grouper->scheduler, count, members, false, &kernel) &&
                kernel.cycles < TOLERANCE * (group->cycles + other->cycles);
    arena_rewind(grouper->arena, pays ? after_members : mark);
    if (!pays)
        return;
    other->members.items = members;
    other->members.count = other->members.capacity = count;
    other->cycles = kernel.cycles;
    other->position = (int)larger(other->position, group->position);
    group->merged_into = other;
    FOR_EACH (reader, group->readers)
        if (current(*reader) != other)
            PUSH(grouper->arena, &other->readers, *reader);
}

typedef struct {
    Group *group;
    int64_t bytes;
} Partner;

typedef struct {
    Partner items[MOST_ATTEMPTS];
    int count;
} Partners;

// Keeps the best few, in order.
static void add_partner(Partners *partners, Group *group, int64_t bytes) {
    int at = 0;
    while (at < partners->count && partners->items[at].group != group)
        at++;
    at = (int)smaller(at, MOST_ATTEMPTS - 1);
    if (!group || group->outside || (at < partners->count && partners->items[at].bytes >= bytes))
        return;
    partners->count = (int)larger(partners->count, at + 1);
    for (; at && partners->items[at - 1].bytes < bytes; at--)
        partners->items[at] = partners->items[at - 1];
    partners->items[at] = (Partner){group, bytes};
}

static Partners find_partners(Grouper *grouper, const Stage *stage, bool with_siblings) {
    Partners partners = {0};
    int64_t most_bytes = 0;
    FOR_EACH (access, stage->reads)
        if (access->source) {
            add_partner(&partners, group_of(grouper, access->source), shape_bytes(access->source->shape));
            most_bytes = larger(most_bytes, shape_bytes(access->source->shape));
        }
    FOR_EACH (access, stage->reads) {
        if (!with_siblings || !access->source || shape_bytes(access->source->shape) * 8 < most_bytes)
            continue;
        int maker = value_maker(access->source)->id, *placed = &grouper->readers_placed[maker];
        const Nodes *readers = &grouper->readers[maker];
        while (readers->items[*placed] != stage->node)
            ++*placed;
        for (int at = *placed - 1; at >= 0 && at >= *placed - RECENT_SIBLINGS; at--)
            add_partner(&partners, group_of(grouper, readers->items[at]),
                        shape_bytes(access->source->shape) / 2);
    }
    return partners;
}

// Returns whether it left out any partner for having under `fewest_bytes`.
static bool join_partners(Grouper *grouper, const Stage *stage, bool with_siblings, int64_t fewest_bytes) {
    Partners partners = find_partners(grouper, stage, with_siblings);
    for (int at = 0; at < partners.count; at++) {
        Group *group = group_of(grouper, stage->node), *other = current(partners.items[at].group);
        if (group != other && partners.items[at].bytes < fewest_bytes)
            return true;
        if (group != other && !has_detour(grouper, other, group) && !has_detour(grouper, group, other))
            try_merge(grouper, group, other);
    }
    return false;
}

static bool join_producers(Grouper *grouper, const Stage *stage, bool with_siblings, int64_t fewest_bytes) {
    bool has_more = join_partners(grouper, stage, with_siblings, fewest_bytes);
    FOR_EACH (access,
              stage->reads) // A packed operand is of most use in its reader's kernel, so it has waited.
        if (access->source && access->source->opcode == OP_COPY)
            join_partners(grouper, grouper->stages[access->source->id], false, fewest_bytes);
    return has_more;
}

static int64_t fewest_urgent_bytes(const Grouper *grouper, const Stage *stage) {
    int64_t most = shape_bytes(node_result_shape(stage->node, 0));
    FOR_EACH (access, stage->reads)
        most = larger(most, access->source ? shape_bytes(access->source->shape) : 0);
    return most > grouper->scheduler->target->level2_bytes ? most / URGENT_SHARE : 0;
}

// A product's large result may be worth keeping in its tiles only once all its readers share a kernel.
static void rejoin_product(Grouper *grouper, const Stage *stage) {
    const Nodes *readers = &grouper->readers[stage->node->id];
    if (!stage->factor_dimensions[0] || readers->count < 2 ||
        shape_bytes(stage->node->shape) <= grouper->scheduler->target->level2_bytes)
        return;
    Group *group = group_of(grouper, stage->node), *other = group_of(grouper, readers->items[0]);
    if (group != other && !is_wanted_elsewhere(grouper, stage->node, group, other) &&
        !has_detour(grouper, group, other))
        try_merge(grouper, other, group);
}

static void add_reader(Grouper *grouper, const Node *value, Group *reader) {
    Group *maker = group_of(grouper, value);
    if (maker && !(maker->readers.count && maker->readers.items[maker->readers.count - 1] == reader))
        PUSH(grouper->arena, &maker->readers, reader);
}

static void place_node(Grouper *grouper, const Node *node) {
    const Stage *stage = grouper->stages[node->id];
    Group *group = grouper->groups[node->id] = NEW(grouper->arena, Group);
    group->position = node->id;
    int direct_operands = !stage                        ? node->operand_count
                          : stage->kind == STAGE_UPDATE ? node_result_count(node)
                                                        : 0;
    for (int at = 0; at < direct_operands; at++)
        add_reader(grouper, node->operands[at], group);
    if (node_has_effects(node)) { // These keep their order, as if each read the one before.
        if (grouper->last_effect)
            PUSH(grouper->arena, &grouper->last_effect->readers, group);
        grouper->last_effect = group;
    }
    if (!stage) {
        group->outside = node;
        return;
    }
    group->members = members_for_stage(grouper->arena, stage, grouper->stages, grouper->storage.recomputed);
    FOR_EACH (member, group->members)
        FOR_EACH (access, member->stage->reads)
            if (access->source)
                add_reader(grouper, access->source, group);
    size_t mark = grouper->arena->used;
    Kernel alone;
    share_kernel(grouper->scheduler, group->members.count, group->members.items, false, &alone);
    group->cycles = alone.cycles;
    arena_rewind(grouper->arena, mark);
    if (node->opcode != OP_COPY && join_producers(grouper, stage, true, fewest_urgent_bytes(grouper, stage)))
        PUSH(grouper->arena, &grouper->postponed, node);
}

static void heap_push(Arena *arena, Groups *heap, Group *group) {
    int at = heap->count;
    PUSH(arena, heap, group);
    for (; at && heap->items[(at - 1) / 2]->position > group->position; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = group;
}

static Group *heap_pop(Groups *heap) {
    Group *first = heap->items[0], *last = heap->items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1]->position < heap->items[child]->position;
        if (heap->items[child]->position >= last->position)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return first;
}

// An update that ran before another reader of its base would have to copy the base first.
static void delay_update(Grouper *grouper, Group *group) {
    const Stage *stage = group->outside ? NULL : group->members.items[0].stage;
    if (!stage || stage->kind != STAGE_UPDATE)
        return;
    FOR_EACH (reader, grouper->readers[value_maker(stage->node->operands[0])->id])
        if (group_of(grouper, *reader))
            group->position = (int)larger(group->position, group_of(grouper, *reader)->position + 1);
}

// Keeps as close to the source's order as it can, which usually keeps few values alive.
static void order_groups(Grouper *grouper, Groups *ordered) {
    Groups all = {0}, ready = {0};
    for (int at = 0; at < grouper->graph->node_count; at++)
        if (grouper->groups[at] && !grouper->groups[at]->merged_into)
            PUSH(grouper->arena, &all, grouper->groups[at]);
    FOR_EACH (group, all) {
        delay_update(grouper, *group);
        FOR_EACH (reader, (*group)->readers)
            current(*reader)->waiting += current(*reader) != *group;
        FOR_EACH (member, (*group)->members)
            member->is_output = is_wanted_elsewhere(grouper, member->stage->node, *group, *group);
    }
    FOR_EACH (group, all)
        if (!(*group)->waiting)
            heap_push(grouper->arena, &ready, *group);
    while (ready.count) {
        Group *group = heap_pop(&ready);
        PUSH(grouper->arena, ordered, group);
        FOR_EACH (reader, group->readers)
            if (current(*reader) != group && !--current(*reader)->waiting)
                heap_push(grouper->arena, &ready, current(*reader));
    }
}

// A GPU's launch takes longer than a small kernel, so those that need nothing of each other share one. Groups
// with equally long chains before them are such, and merging them can make no cycle.
static void merge_side_by_side(Grouper *grouper, Groups ordered) {
    Groups *levels = NEW_ARRAY(grouper->arena, Groups, ordered.count);
    FOR_EACH (item, ordered)
        FOR_EACH (reader, (*item)->readers)
            if (current(*reader) != *item)
                current(*reader)->level = (int)larger(current(*reader)->level, (*item)->level + 1);
    FOR_EACH (item, ordered) {
        Group *group = *item;
        Groups *peers = &levels[group->level];
        if (group->outside || group->cycles > 2 * grouper->scheduler->target->launch_cycles)
            continue;
        for (int at = peers->count - 1;
             at >= 0 && at >= peers->count - RECENT_SIBLINGS && !group->merged_into; at--)
            try_merge(grouper, group, peers->items[at]);
        if (!group->merged_into)
            PUSH(grouper->arena, peers, group);
    }
}

static void describe_node(Grouper *grouper, const Node *node) {
    Scheduler *scheduler = grouper->scheduler;
    Stage *stage = describe_stage(&scheduler->pool, &scheduler->elements, node, grouper->storage.stored);
    grouper->stages[node->id] = stage;
    FOR_EACH (access, stage->reads) {
        Nodes *readers = access->source ? &grouper->readers[value_maker(access->source)->id] : NULL;
        if (readers && !(readers->count && readers->items[readers->count - 1] == node))
            PUSH(grouper->arena, readers, node);
    }
}

static bool has_group(Storage storage, const Node *node) {
    return storage.stored[node->id] && node->opcode != OP_RESULT && !node_is_immediate(node);
}

bool form_groups(Scheduler *scheduler, const Graph *graph, Storage storage, Groups *ordered) {
    Arena *arena = scheduler->arena;
    Error *error = scheduler->elements.error;
    Grouper grouper = {.scheduler = scheduler,
                       .arena = arena,
                       .graph = graph,
                       .storage = storage,
                       .stages = NEW_ARRAY(arena, Stage *, graph->node_count),
                       .groups = NEW_ARRAY(arena, Group *, graph->node_count),
                       .readers = NEW_ARRAY(arena, Nodes, graph->node_count),
                       .readers_placed = NEW_ARRAY(arena, int, graph->node_count)};
    for (int at = 0; at < graph->node_count && arena_has_room(arena, error); at++) {
        const Node *node = graph->nodes[at];
        storage.outside[value_maker(node)->id] |= storage.outside[at];
        if (has_group(storage, node) && !is_outside_kernels(node))
            describe_node(&grouper, node);
    }
    if (!error->failed)
        confirm_recomputed(scheduler, graph, grouper.stages, storage.recomputed);
    for (int at = 0; at < graph->node_count && !error->failed && arena_has_room(arena, error); at++)
        if (has_group(storage, graph->nodes[at]) && !storage.recomputed[at])
            place_node(&grouper, graph->nodes[at]);
    for (int at = 0; at < graph->node_count && !error->failed && arena_has_room(arena, error); at++)
        if (grouper.stages[at] && !scheduler->target->multiprocessors)
            rejoin_product(&grouper, grouper.stages[at]);
    for (int at = 0; at < grouper.postponed.count && !error->failed && arena_has_room(arena, error); at++)
        join_producers(&grouper, grouper.stages[grouper.postponed.items[at]->id], false, 0);
    if (error->failed)
        return false;
    order_groups(&grouper, ordered);
    if (scheduler->target->multiprocessors) {
        merge_side_by_side(&grouper, *ordered);
        ordered->count = 0;
        order_groups(&grouper, ordered);
    }
    return true;
}
