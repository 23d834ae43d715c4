#include "kernel/stage.h"

#include "base/integer.h"

enum {
    FEWEST_TILED_TERMS = 6,
    FEWEST_FILTERED_ELEMENTS = 1 << 16,
    FEWEST_IN_PLACE_ELEMENTS = 33, // Smaller arrays are cheaper to rebuild with selects.
};

// Whether it is unrolled where it is used. A window of taps around the rows of a large image is not: a
// register tile loads each tap once for many results. Only shapes may decide, as fusion changes what the
// operands are.
static bool is_short_reduction(const Node *node) {
    Integers reduced = node->attributes[DIMENSIONS];
    Shape domain = node->operands[0]->shape;
    int64_t results = shape_elements(node->shape), terms = shape_elements(domain) / results;
    bool is_filter = terms >= FEWEST_TILED_TERMS && reduced.count > 1 &&
                     results >= FEWEST_FILTERED_ELEMENTS &&
                     shape_stride(domain, (int)reduced.values[reduced.count - 1]) > 1;
    return terms <= MOST_INLINE_TERMS && !is_filter;
}

StageKind node_stage_kind(const Node *node) {
    switch (node->opcode) {
    case OP_REDUCE:
        return !node->results && is_short_reduction(node) ? STAGE_MAP : STAGE_REDUCE;
    case OP_SCAN:
        return STAGE_SCAN;
    case OP_SCATTER:
        return STAGE_UPDATE;
    case OP_DYNAMIC_UPDATE_SLICE: {
        int64_t elements = shape_elements(node->shape);
        bool is_mostly_kept = shape_elements(node->operands[1]->shape) <= elements / 2;
        return is_mostly_kept && elements >= FEWEST_IN_PLACE_ELEMENTS ? STAGE_UPDATE : STAGE_MAP;
    }
    default:
        return STAGE_MAP;
    }
}

static int first_term_operand(const Node *node) {
    return node->opcode == OP_SCATTER ? node_result_count(node) + 1 : node->opcode == OP_DYNAMIC_UPDATE_SLICE;
}

Shape stage_domain(const Node *node) {
    return node_stage_kind(node) == STAGE_MAP ? node->shape : node->operands[first_term_operand(node)]->shape;
}

Reads stage_reads(IndexPool *pool, const Node *node, const Point *point, StartReader starts) {
    if (node_stage_kind(node) == STAGE_MAP)
        return node_reads(pool, node, point, starts);
    Reads reads = {0};
    int count = node_result_count(node);
    for (int at = 0; at < count; at++)
        PUSH(pool->arena, &reads,
             (Read){.node = node->operands[first_term_operand(node) + at], .point = point});
    for (int at = 0; node->opcode == OP_REDUCE && at < count; at++)
        PUSH(pool->arena, &reads,
             (Read){.node = node->operands[count + at], .point = point_of(pool, (Shape){0}, NULL)});
    return reads;
}

const Point *stage_destination(IndexPool *pool, const Node *node, const Point *point, StartReader starts) {
    StageKind kind = node_stage_kind(node);
    if (kind == STAGE_UPDATE)
        return update_destination(pool, node, point, starts);
    if (kind != STAGE_REDUCE)
        return point;
    const Index *kept[MAX_RANK];
    for (int at = 0, count = 0; at < point->rank; at++)
        if (integers_find(node->attributes[DIMENSIONS], at) < 0)
            kept[count++] = point->coordinates[at];
    return point_of(pool, node_result_shape(node, 0), kept);
}

const Point *stage_unknown_point(IndexPool *pool, Shape domain) {
    const Index *coordinates[MAX_RANK];
    for (int at = 0; at < domain.rank; at++) {
        Digit digit = {shape_stride(domain, at), domain.sizes[at], 1};
        coordinates[at] = index_variable(pool, 0, digit.extent - 1, (uint64_t)1 << at,
                                         COPY_ARRAY(pool->arena, Digit, &digit, 1));
    }
    return point_of(pool, domain, coordinates);
}

static const Index *read_unknown_start(void *state, const Node *node, const Point *point, int64_t highest) {
    UnknownStarts *starts = state;
    const Index *start = pair_map_get(&starts->known, node, point);
    if (!start || start->high != highest) {
        start = index_variable(starts->pool, 0, highest, point->dependencies, NULL);
        pair_map_set(starts->pool->arena, &starts->known, node, point, (void *)start);
    }
    starts->dependencies |= point->dependencies;
    starts->visit(starts->state, node, point);
    return start;
}

StartReader unknown_starts(UnknownStarts *starts) {
    return (StartReader){read_unknown_start, starts};
}

static bool atom_digit(const Atom *atom, Digit *digit) {
    if (atom->kind == ATOM_VARIABLE) {
        if (atom->payload)
            *digit = *(const Digit *)atom->payload;
        return atom->payload != NULL;
    }
    const Index *dividend = atom->dividend;
    if (dividend->constant || dividend->term_count != 1 || dividend->terms[0].coefficient != 1 ||
        !atom_digit(dividend->terms[0].atom, digit) || digit->extent % atom->divisor)
        return false;
    if (atom->kind == ATOM_QUOTIENT)
        *digit = (Digit){digit->stride * atom->divisor, digit->extent / atom->divisor, 1};
    else
        digit->extent = atom->divisor;
    return true;
}

// Joins the new digit to any that it continues, in the domain and in the source alike.
static void add_digit(Arena *arena, Digits *digits, Digit digit) {
    for (int at = 0; at < digits->count; at++) {
        Digit other = digits->items[at];
        Digit low = other.stride < digit.stride ? other : digit,
              high = other.stride < digit.stride ? digit : other;
        bool continues =
            low.step == STEP_IRREGULAR ? high.step == STEP_IRREGULAR : high.step == low.step * low.extent;
        if (continues && high.stride == low.stride * low.extent) {
            digit = (Digit){low.stride, low.extent * high.extent, low.step};
            digits->items[at] = digits->items[--digits->count];
            at = -1;
        }
    }
    PUSH(arena, digits, digit);
}

static Digits offset_digits(Arena *arena, Shape domain, const Index *offset, uint64_t irregular) {
    Digits digits = {0};
    for (int at = 0; at < offset->term_count; at++) {
        Digit digit;
        if (atom_digit(offset->terms[at].atom, &digit))
            add_digit(arena, &digits, (Digit){digit.stride, digit.extent, offset->terms[at].coefficient});
        else
            irregular |= offset->terms[at].atom->dependencies;
    }
    for (int at = 0; at < domain.rank; at++)
        if (irregular >> at & 1)
            add_digit(arena, &digits, (Digit){shape_stride(domain, at), domain.sizes[at], STEP_IRREGULAR});
    return digits;
}

// Whether the coordinate is a number written in digits of the domain, taking each value in [0, size) once.
static bool is_exact(const Index *coordinate, int64_t size) {
    int64_t covered = 1;
    for (int found = 0; found < coordinate->term_count; found++) {
        int at = 0;
        while (at < coordinate->term_count && coordinate->terms[at].coefficient != covered)
            at++;
        Digit digit;
        if (at == coordinate->term_count || !atom_digit(coordinate->terms[at].atom, &digit))
            return false;
        covered *= digit.extent;
    }
    return !coordinate->constant && covered == size;
}

static Digits exact_digits(Arena *arena, Shape source, const Point *point) {
    Digits digits = {0};
    for (int dimension = 0; dimension < source.rank; dimension++) {
        const Index *coordinate = point->coordinates[dimension];
        if (!is_exact(coordinate, source.sizes[dimension]))
            continue;
        for (int at = 0; at < coordinate->term_count; at++) {
            Digit digit = {0};
            atom_digit(coordinate->terms[at].atom, &digit);
            digit.step = coordinate->terms[at].coefficient * shape_stride(source, dimension);
            add_digit(arena, &digits, digit);
        }
    }
    return digits;
}

typedef struct {
    IndexPool *pool;
    Elements *elements;
    const bool *stored;
    Stage *stage;
    const Index *position; // Row-major, in the domain.
    PairMap seen;
    UnknownStarts starts;
    double work_by_bytes[9];
} Walk;

static Access describe_access(Walk *walk, const Node *source, Shape shape, const Point *point) {
    Access access = {.source = source, .offset = point_offset(walk->pool, shape, point)};
    access.digits = offset_digits(walk->pool->arena, walk->stage->domain, access.offset, 0);
    access.exact = exact_digits(walk->pool->arena, shape, point);
    access.is_identity =
        access.offset == walk->position && shape_elements(shape) == shape_elements(walk->stage->domain);
    return access;
}

static void add_index_use(Walk *walk, const Index *index, bool is_condition) {
    Arena *arena = walk->pool->arena;
    if (pair_map_get(&walk->seen, index, is_condition ? walk : NULL))
        return;
    pair_map_set(arena, &walk->seen, index, is_condition ? walk : NULL, walk);
    PUSH(arena, &walk->stage->reads,
         (Access){.offset = index,
                  .digits = offset_digits(arena, walk->stage->domain, index, 0),
                  .is_condition = is_condition});
}

// What does not vary is computed once, outside the loops.
static void add_effort(Walk *walk, const Point *point, Effort effort, int bytes) {
    walk->stage->arithmetic_size += effort.size;
    if (point->dependencies) {
        walk->stage->effort.work += effort.work;
        walk->work_by_bytes[bytes] += effort.work;
        for (int at = 0; at < 2; at++)
            if (!(point->dependencies & ~walk->stage->factor_dimensions[at])) {
                walk->stage->factor_efforts[at].work += effort.work;
                walk->stage->factor_efforts[at].size += effort.size;
                break;
            }
    }
}

static int choose_lane_bytes(const Walk *walk) {
    double total = 0, wider = 0;
    for (int bytes = 8; bytes; bytes /= 2)
        total += walk->work_by_bytes[bytes];
    int bytes = 8;
    while (bytes > 1 && (wider += walk->work_by_bytes[bytes]) * 8 <= total)
        bytes /= 2;
    return bytes;
}

static void visit(void *state, const Node *node, const Point *point);

static void visit_reads(Walk *walk, Reads reads) {
    FOR_EACH (read, reads) {
        FOR_EACH (condition, read->conditions)
            add_index_use(walk, *condition, true);
        visit(walk, read->node, read->point);
    }
}

// A sum's bound is evaluated once for each result, so it adds nothing to the effort of a term.
static void visit_bound(Walk *walk, const Read *bound) {
    Stage *stage = walk->stage, before = *stage;
    Walk own = *walk;
    own.seen = (PairMap){0};
    visit(&own, bound->node, bound->point);
    for (int at = before.reads.count; at < stage->reads.count; at++)
        stage->reads.items[at].is_per_result = true;
    before.reads = stage->reads;
    before.computed = stage->computed;
    *stage = before;
}

static void visit_computed(Walk *walk, const Node *node, const Point *point) {
    Reads reads = node_reads(walk->pool, node, point, unknown_starts(&walk->starts));
    Effort effort = node_effort(walk->elements, node);
    PUSH(walk->pool->arena, &walk->stage->computed, node);
    if (node->opcode == OP_REDUCE) {
        Effort term = scalar_graph_effort(walk->elements, node->graphs[0]);
        effort = (Effort){term.work * (reads.count - 1), term.size * (reads.count - 1)};
    }
    bool is_arithmetic =
        node_is_elementwise(node) && node->opcode != OP_SELECT && node->opcode != OP_BITCAST_CONVERT;
    int bytes = is_arithmetic ? type_bytes(type_for_arithmetic(node->operands[0]->shape.type)) : 1;
    add_effort(walk, point, effort, (int)larger(bytes, type_bytes(node->shape.type)));
    if (node->opcode == OP_IOTA)
        add_index_use(walk, point->coordinates[attribute_value(node, DIMENSIONS)], false);
    if (node->opcode == OP_MULTIPLY_UNTIL && walk->stage->is_bounded)
        visit_bound(walk, &reads.items[--reads.count]);
    visit_reads(walk, reads);
}

static void visit(void *state, const Node *node, const Point *point) {
    Walk *walk = state;
    if (node_is_immediate(node) || pair_map_get(&walk->seen, node, point))
        return;
    pair_map_set(walk->pool->arena, &walk->seen, node, point, walk);
    if (!walk->stored[node->id]) {
        visit_computed(walk, node, point);
        return;
    }
    Access access = describe_access(walk, node, node->shape, point);
    PUSH(walk->pool->arena, &walk->stage->reads, access);
    walk->stage->effort.size += 2;
    walk->work_by_bytes[type_bytes(node->shape.type)] += point->dependencies != 0;
}

// Follows broadcasts and reshapes, or only reshapes, as long as they are not stored.
static const Node *look_through(IndexPool *pool, const bool *stored, const Node *node, const Point **point,
                                bool broadcasts) {
    while (!stored[node->id] &&
           (node->opcode == OP_RESHAPE || (broadcasts && node->opcode == OP_BROADCAST))) {
        *point = node_reads(pool, node, *point, (StartReader){0}).items[0].point;
        node = node->operands[0];
    }
    return node;
}

const Node *summed_product(IndexPool *pool, const bool *stored, const Node *reduce, const Point **point) {
    Opcode monoid;
    if (reduce->opcode != OP_REDUCE || !graph_monoid(reduce->graphs[0], &monoid) || monoid != OP_ADD)
        return NULL;
    const Node *term = look_through(pool, stored, reduce->operands[0], point, false);
    return node_is_product(term) && !stored[term->id] ? term : NULL;
}

const Node *narrowest_factor(IndexPool *pool, const bool *stored, const Node *factor, const Point **point) {
    factor = look_through(pool, stored, factor, point, true);
    while (!stored[factor->id] && factor->opcode == OP_TRANSPOSE) {
        *point = node_reads(pool, factor, *point, (StartReader){0}).items[0].point;
        factor = look_through(pool, stored, factor->operands[0], point, true);
    }
    return !stored[factor->id] && factor->opcode == OP_CONVERT ? factor->operands[0] : factor;
}

static void describe_factors(Walk *walk, const Point *point) {
    const Node *product = summed_product(walk->pool, walk->stored, walk->stage->node, &point);
    walk->stage->rounds_factors = product && product->opcode == OP_MULTIPLY_TF32;
    walk->stage->is_bounded = product && product->opcode == OP_MULTIPLY_UNTIL;
    for (int at = 0; product && at < 2; at++) {
        const Point *own = point;
        walk->stage->factor_types[at] =
            narrowest_factor(walk->pool, walk->stored, product->operands[at], &own)->shape.type;
        walk->stage->factor_dimensions[at] = own->dependencies;
    }
}

uint64_t stage_ordered_dimensions(const Node *node) {
    StageKind kind = node_stage_kind(node);
    uint64_t ordered = 0;
    for (int at = 0; (kind == STAGE_REDUCE || kind == STAGE_SCAN) && at < node->attributes[DIMENSIONS].count;
         at++)
        ordered |= (uint64_t)1 << node->attributes[DIMENSIONS].values[at];
    return ordered;
}

static void describe_combiner(Walk *walk, const Point *point) {
    Stage *stage = walk->stage;
    const Node *node = stage->node;
    stage->ordered = stage_ordered_dimensions(node);
    if (node->graph_count) {
        stage->is_monoid = stage->kind != STAGE_UPDATE && graph_monoid(node->graphs[0], &stage->monoid);
        add_effort(walk, point, scalar_graph_effort(walk->elements, node->graphs[0]),
                   type_bytes(type_for_arithmetic(stage->domain.type)));
    }
    describe_factors(walk, point);
    PUSH(walk->pool->arena, &stage->computed, node);
    visit_reads(walk, stage_reads(walk->pool, node, point, unknown_starts(&walk->starts)));
}

static bool is_plain(const Stage *stage) {
    int64_t elements = shape_elements(stage->domain);
    bool has_full_read = stage->kind == STAGE_MAP;
    FOR_EACH (access, stage->reads) {
        int64_t touched = 1;
        FOR_EACH (digit, access->digits) {
            if (access->source && digit->stride == 1 && digit->step != 1)
                return false;
            touched *= digit->step == STEP_IRREGULAR ? 1 : digit->extent;
        }
        has_full_read |= touched == elements;
    }
    return has_full_read && stage->root->opcode != OP_CONCATENATE &&
           (stage->kind == STAGE_MAP || (stage->kind == STAGE_REDUCE && stage->is_monoid));
}

Stage *describe_stage(IndexPool *pool, Elements *elements, const Node *node, const bool *stored) {
    Stage *stage = NEW(pool->arena, Stage);
    *stage = (Stage){.node = node, .kind = node_stage_kind(node), .domain = stage_domain(node)};
    stage->root = node;
    while ((stage->root->opcode == OP_COPY || stage->root->opcode == OP_RESHAPE) &&
           !stored[stage->root->operands[0]->id])
        stage->root = stage->root->operands[0];
    const Point *point = stage_unknown_point(pool, stage->domain);
    Walk walk = {.pool = pool, .elements = elements, .stored = stored, .stage = stage};
    walk.position = point_offset(pool, stage->domain, point);
    walk.starts = (UnknownStarts){.pool = pool, .visit = visit, .state = &walk};
    if (stage->kind == STAGE_MAP)
        visit_computed(&walk, node, point);
    else
        describe_combiner(&walk, point);

    walk.starts.dependencies = 0;
    const Point *destination = stage_destination(pool, node, point, unknown_starts(&walk.starts));
    stage->write = describe_access(&walk, node, node_result_shape(node, 0), destination);
    // Even where only a start of 0 fits, a scatter must test each start on its own.
    if (node->opcode == OP_SCATTER)
        stage->write.digits =
            offset_digits(pool->arena, stage->domain, stage->write.offset, walk.starts.dependencies);
    // Tiles may split the stage along the write's exact digits.
    if (node->opcode == OP_DYNAMIC_UPDATE_SLICE) {
        stage->write.exact = exact_digits(pool->arena, stage->domain, point);
    } else if (stage->kind == STAGE_SCAN) {
        const Index *free_coordinates[MAX_RANK];
        for (int at = 0; at < point->rank; at++)
            free_coordinates[at] =
                stage->ordered >> at & 1 ? index_constant(pool, 0) : point->coordinates[at];
        stage->write.exact =
            exact_digits(pool->arena, stage->domain, point_of(pool, stage->domain, free_coordinates));
    }
    stage->effort.size += stage->arithmetic_size + 2 * node_result_count(node);
    walk.work_by_bytes[type_bytes(stage->domain.type)] += 1;
    stage->lane_bytes = choose_lane_bytes(&walk);
    stage->is_plain = is_plain(stage);
    return stage;
}

// Whether [stride, stride * extent) is a digit of the digit that starts at `base`.
static bool is_within(int64_t base, int64_t base_extent, int64_t stride, int64_t extent) {
    return stride % base == 0 && base_extent % (stride / base * extent) == 0;
}

int64_t access_step(const Access *access, int64_t stride, int64_t extent) {
    int64_t step = 0;
    FOR_EACH (digit, access->digits) {
        bool is_below = stride % (digit->stride * digit->extent) == 0,
             is_above = digit->stride % (stride * extent) == 0;
        if (is_below || is_above)
            continue;
        if (digit->step == STEP_IRREGULAR || !is_within(digit->stride, digit->extent, stride, extent))
            return STEP_IRREGULAR;
        step += digit->step * (stride / digit->stride);
    }
    return step;
}

int64_t access_map_forward(const Access *access, int64_t stride, int64_t extent) {
    FOR_EACH (digit, access->exact)
        if (is_within(digit->stride, digit->extent, stride, extent))
            return stride / digit->stride * digit->step;
    return 0;
}

int64_t access_map_back(const Access *access, int64_t source_stride, int64_t extent) {
    FOR_EACH (digit, access->exact)
        if (is_within(digit->step, digit->extent, source_stride, extent))
            return source_stride / digit->step * digit->stride;
    return 0;
}

uint64_t stage_dimension_at(const Stage *stage, int64_t stride) {
    for (int at = stage->domain.rank - 1; at >= 0; stride /= stage->domain.sizes[at--])
        if (stride < stage->domain.sizes[at])
            return (uint64_t)1 << at;
    return 0;
}

bool stage_is_ordered_at(const Stage *stage, int64_t stride) {
    return stage->ordered & stage_dimension_at(stage, stride);
}

int64_t stage_extent(const Stage *stage, uint64_t dimensions) {
    int64_t extent = 1;
    for (int at = 0; at < stage->domain.rank; at++)
        extent *= dimensions >> at & 1 ? stage->domain.sizes[at] : 1;
    return extent;
}
