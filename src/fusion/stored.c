// Walks the graph backward, carrying to each node the points at which stages would evaluate it. A node is
// computed on the spot if that costs less than storing it once and loading it, in time and in code.
#include "fusion/stored.h"

#include "base/integer.h"
#include "fusion/recomputed.h"
#include "math/expand.h"

#include <math.h>

enum {
    STAGE_CODE_BUDGET = 500, // Bounds a function's size, and the depth of the walks over a stage.
    MOST_MOVEMENT_USES = 256,
    MOST_FUSED_OPERANDS = 4, // Of a concatenate. Its reader may have to evaluate them all.
    SEARCH_BUDGET = 400,
    MOST_MASK_WORK = 12,
    FAR_LOAD_FACTOR = 3,
    SCALAR_FACTOR = 4, // What work costs with no vectors and no threads.
    FEWEST_SCALAR_ELEMENTS = 1024,
    TILE_ROWS = 8,
    MOST_SHARED_WORK = 20,
    FEWEST_FAR_ELEMENTS = 1 << 16,
};

typedef struct {
    Shape domain;
    uint64_t ordered;       // The dimensions that it reduces or scans, whose loops are innermost.
    bool has_register_tile; // It is a CPU's sum of products.
    bool is_scalar;         // It is a CPU's scatter of single elements.
    int size;
    PairMap seen;
} Consumer;

typedef struct {
    Consumer *consumer;
    const Point *point;
    double share; // Of the consumer's points that get here.
} Use;

typedef LIST(Use) Uses;

typedef struct {
    Scheduler *scheduler;
    Arena *arena;
    Storage storage;
    Effort *cones;      // What recomputing each node would take, its private producers included.
    bool *reads_arrays; // Whether a node depends on more than iotas and scalars.
    Uses *uses;
    Use current;
    UnknownStarts starts;
} Chooser;

bool is_outside_kernels(const Node *node) {
    return node->opcode == OP_PARAMETER || (node->opcode == OP_CONSTANT && !node_is_immediate(node)) ||
           node->opcode == OP_ARGSORT || node->opcode == OP_DOT || node_has_trait(node, TRAIT_CONTROL) ||
           (node->opcode == OP_BITCAST_CONVERT && node_is_view(node));
}

static bool is_always_stored(const Node *node) {
    return is_outside_kernels(node) || node->opcode == OP_RESULT || node->opcode == OP_COPY ||
           node_stage_kind(node) != STAGE_MAP ||
           (node->opcode == OP_CONCATENATE && node->operand_count > MOST_FUSED_OPERANDS);
}

static Effort load_effort(const Node *node) {
    return (Effort){1 + type_bytes(node->shape.type) / 4.0, 2};
}

static bool moves_last_dimension(const Node *node) {
    int last = node->shape.rank - 1;
    if (node->opcode == OP_GATHER)
        return integers_find(node->attributes[SLICES_WINDOW_DIMENSIONS], last) < 0;
    return node->opcode == OP_TRANSPOSE && node->attributes[DIMENSIONS].values[last] != last;
}

static bool is_widening(const Node *node) {
    return node->opcode == OP_CONVERT && is_core_op(node) &&
           type_bytes(node->shape.type) > type_bytes(node->operands[0]->shape.type);
}

static Effort cone_of(Chooser *chooser, const Node *node, const int *use_counts) {
    Effort cone = node_effort(&chooser->scheduler->elements, node);
    cone.work += moves_last_dimension(node) ? 8 : 0;
    if (is_widening(node)) // Loading the narrow value and widening it is as quick as loading the wide one.
        cone.work = 0;
    int repeats = 1;
    if (node->opcode == OP_REDUCE) {
        repeats = (int)(shape_elements(node->operands[0]->shape) / shape_elements(node->shape));
        cone = (Effort){repeats, repeats};
    }
    for (int at = 0; at < node->operand_count; at++) {
        const Node *operand = node->operands[at];
        Effort part = chooser->cones[operand->id], load = load_effort(operand);
        // A shared or broadcast operand decides for itself, and is stored if that is cheaper.
        bool is_shared =
            use_counts[operand->id] > 1 || shape_elements(operand->shape) < shape_elements(node->shape);
        if (is_shared)
            part = (Effort){fmin(part.work, load.work), (int)smaller(part.size, load.size)};
        if (shape_elements(operand->shape) * 16 <= shape_elements(node->shape) &&
            node->opcode == OP_BROADCAST)
            part.work /= 4;
        cone.work += part.work * repeats;
        cone.size = (int)smaller(cone.size + (int64_t)part.size * repeats, STAGE_CODE_BUDGET);
    }
    return cone;
}

static void add_use(void *state, const Node *node, const Point *point) {
    Chooser *chooser = state;
    Use use = {chooser->current.consumer, point, chooser->current.share};
    uint64_t bits;
    if (node_is_splat(node, &bits))
        return;
    if (pair_map_get(&use.consumer->seen, node, point))
        return;
    pair_map_set(chooser->arena, &use.consumer->seen, node, point, chooser);
    PUSH(chooser->arena, &chooser->uses[node->id], use);
}

static void pass_on(Chooser *chooser, const Node *node, Use use, bool is_root) {
    IndexPool *pool = &chooser->scheduler->pool;
    chooser->current = use;
    Reads reads =
        (is_root ? stage_reads : node_reads)(pool, node, use.point, unknown_starts(&chooser->starts));
    if (is_root)
        stage_destination(pool, node, use.point, unknown_starts(&chooser->starts));
    use.consumer->size += node_effort(&chooser->scheduler->elements, node).size + 1;
    FOR_EACH (read, reads) {
        // Loops are cut at the borders of a concatenate, so each operand sees only its own part.
        if (node->opcode == OP_CONCATENATE && reads.count > 1)
            chooser->current.share =
                use.share * (double)shape_elements(read->node->shape) / (double)shape_elements(node->shape);
        add_use(chooser, read->node, read->point);
    }
}

// What does not change along a stage's inner loops is lifted out of them, though it is then scalar.
static double evaluations(Use use) {
    Shape domain = use.consumer->domain;
    double all = (double)shape_elements(domain), outer = 1;
    if (use.point->dependencies & use.consumer->ordered)
        return use.share * all;
    for (int at = 0; at < domain.rank && use.point->dependencies >> at; at++)
        outer *=
            use.consumer->has_register_tile && use.consumer->ordered >> at & 1 ? 1 : (double)domain.sizes[at];
    return use.share * (outer == 1 || outer * 256 <= all || use.consumer->has_register_tile ? outer : all);
}

static bool only_widens(const Node *node) {
    while (node->opcode == OP_RESHAPE || node->opcode == OP_TRANSPOSE)
        node = node->operands[0];
    return node->opcode == OP_CONVERT &&
           type_bytes(node->shape.type) > type_bytes(node->operands[0]->shape.type);
}

// The few rows of a register tile share each vector of the other factor, such as weights being dequantised.
static double sharing_rows(Use use, Effort cone) {
    Shape domain = use.consumer->domain;
    double rows = 1;
    for (int at = 0; at < domain.rank; at++)
        rows *= use.point->dependencies >> at & 1 ? 1 : (double)domain.sizes[at];
    bool is_shared = use.consumer->has_register_tile &&
                     (use.point->dependencies & ~use.consumer->ordered) >> (domain.rank - 1) &&
                     rows <= TILE_ROWS && cone.work <= MOST_SHARED_WORK;
    return is_shared ? rows : 1;
}

static bool is_worth_storing(const Chooser *chooser, const Node *node) {
    Uses uses = chooser->uses[node->id];
    Effort cone = chooser->cones[node->id], load = load_effort(node);
    bool is_only_load = cone.work <= load.work && (node_has_trait(node, TRAIT_MOVEMENT) || is_widening(node));
    double count = 0, elements = (double)shape_elements(node->shape);
    FOR_EACH (use, uses) {
        count +=
            evaluations(*use) / sharing_rows(*use, cone) * (use->consumer->is_scalar ? SCALAR_FACTOR : 1);
        if (use->consumer->size > (is_only_load ? 2 : 1) * STAGE_CODE_BUDGET)
            return true;
    }
    if (is_only_load || chooser->storage.recomputed[node->id])
        return uses.count > MOST_MOVEMENT_USES;
    // Tensor cores want the narrow value, and a GPU's threads have time to spare for a pad's conditions.
    if (chooser->scheduler->target->multiprocessors && (only_widens(node) || node->opcode == OP_PAD))
        return uses.count > MOST_MOVEMENT_USES;
    // Windows reach across tiles, so their padded input would go through memory. A few reads beat that.
    bool is_large = shape_bytes(node->shape) > chooser->scheduler->target->level2_bytes;
    if (count <= elements * (node->opcode == OP_PAD && is_large ? 4 : 1))
        return false;
    if ((uses.count - 1) * cone.size > uses.count * load.size + 12)
        return true;
    double stage_overhead = 100;
    if (!chooser->reads_arrays[node->id] &&
        elements >=
            FEWEST_FAR_ELEMENTS) // What comes from iotas alone, as a mask does, keeps the caches free.
        load.work *= FAR_LOAD_FACTOR;
    return count * cone.work > elements * (cone.work + 1.5 * load.work) + count * load.work + stage_overhead;
}

static const Node *behind_reshapes(const Node *node) {
    while (node->opcode == OP_RESHAPE)
        node = node->operands[0];
    return node;
}

// A reshape of a stored value is only another name for it.
static void need_outside(Chooser *chooser, const Node *node) {
    for (; node->opcode == OP_RESHAPE; node = node->operands[0])
        chooser->storage.outside[node->id] = true;
    chooser->storage.outside[node->id] = chooser->storage.stored[node->id] = true;
}

static bool may_read(const Chooser *chooser, const Node *node, const Node *base, int *budget) {
    if (node == base || --*budget < 0)
        return true;
    for (int at = 0; node->id > base->id && !chooser->storage.stored[node->id] && at < node->operand_count;
         at++)
        if (may_read(chooser, node->operands[at], base, budget))
            return true;
    return false;
}

// What an update reads of its own base must be read before it starts to write.
static void prepare_update(Chooser *chooser, const Node *node) {
    for (int base = 0; base < node_result_count(node); base++) {
        need_outside(chooser, node->operands[base]);
        for (int at = node_result_count(node); at < node->operand_count; at++) {
            int budget = SEARCH_BUDGET;
            if (may_read(chooser, node->operands[at], behind_reshapes(node->operands[base]), &budget))
                chooser->storage.stored[behind_reshapes(node->operands[at])->id] = true;
        }
    }
}

static bool has_single_elements(const Node *scatter, Shape updates) {
    Integers window = scatter->attributes[SLICES_WINDOW_DIMENSIONS];
    for (int at = 0; at < window.count; at++)
        if (updates.sizes[window.values[at]] > 1)
            return false;
    return shape_elements(updates) >= FEWEST_SCALAR_ELEMENTS &&
           !scatter->attributes[SLICES_OPERAND_BATCH].count;
}

static void decide(Chooser *chooser, const Node *node) {
    bool *stored = &chooser->storage.stored[node->id];
    if (is_outside_kernels(node)) {
        for (int at = 0; at < node->operand_count; at++)
            need_outside(chooser, node->operands[at]);
    } else if (node->opcode == OP_RESULT || node_is_immediate(node)) {
        return;
    } else if (*stored || is_worth_storing(chooser, node)) {
        *stored = true;
        if (node_stage_kind(node) == STAGE_UPDATE)
            prepare_update(chooser, node);
        Consumer *consumer = NEW(chooser->arena, Consumer);
        consumer->domain = stage_domain(node);
        consumer->ordered = stage_ordered_dimensions(node);
        consumer->has_register_tile = consumer->ordered &&
                                      node_is_product(behind_reshapes(node->operands[0])) &&
                                      !chooser->scheduler->target->multiprocessors;
        consumer->is_scalar = node->opcode == OP_SCATTER && !chooser->scheduler->target->multiprocessors &&
                              has_single_elements(node, consumer->domain);
        pass_on(chooser, node,
                (Use){consumer, stage_unknown_point(&chooser->scheduler->pool, consumer->domain), 1}, true);
    } else {
        FOR_EACH (use, chooser->uses[node->id])
            pass_on(chooser, node, *use, false);
        // A stored mask would be as large as the product that is not stored.
        for (int at = 0; at < node->operand_count && chooser->storage.recomputed[node->id]; at++) {
            int id = node->operands[at]->id;
            chooser->storage.recomputed[id] |=
                !chooser->reads_arrays[id] && chooser->cones[id].work <= MOST_MASK_WORK;
        }
    }
}

bool choose_stored_values(Scheduler *scheduler, const Graph *graph, Storage *storage) {
    Arena *arena = scheduler->arena;
    *storage = (Storage){NEW_ARRAY(arena, bool, graph->node_count), NEW_ARRAY(arena, bool, graph->node_count),
                         NEW_ARRAY(arena, bool, graph->node_count)};
    find_recomputed(scheduler->target, arena, graph, storage->recomputed);
    Chooser chooser = {.scheduler = scheduler,
                       .arena = arena,
                       .storage = *storage,
                       .cones = NEW_ARRAY(arena, Effort, graph->node_count),
                       .reads_arrays = NEW_ARRAY(arena, bool, graph->node_count),
                       .uses = NEW_ARRAY(arena, Uses, graph->node_count)};
    chooser.starts = (UnknownStarts){.pool = &scheduler->pool, .visit = add_use, .state = &chooser};
    const int *use_counts = graph_count_uses(arena, graph);
    for (int at = 0; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        storage->stored[at] = is_always_stored(node);
        chooser.reads_arrays[at] = storage->stored[at] && (node->results || node->shape.rank);
        for (int operand = 0; operand < node->operand_count; operand++)
            chooser.reads_arrays[at] |= chooser.reads_arrays[node->operands[operand]->id] && node->shape.rank;
        chooser.cones[at] = storage->stored[at] ? load_effort(node) : cone_of(&chooser, node, use_counts);
    }
    for (int at = 0; at < graph->result_count; at++)
        need_outside(&chooser, graph->results[at]);
    for (int at = graph->node_count - 1; at >= 0 && arena_has_room(arena, scheduler->elements.error); at--)
        decide(&chooser, graph->nodes[at]);
    return !scheduler->elements.error->failed;
}
