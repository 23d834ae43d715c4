// Ops that move elements. Each is a copy from one walk to another of the same length.
#include "reference/evaluator.h"

#include "base/integer.h"
#include "reference/accumulator.h"

enum { SCATTER_NARROW_ROUNDINGS = 256 };

static void copy_walk(const Array *to, Walk *target, const Array *from, const Walk *source_walk) {
    Walk source = *source_walk;
    WALK (source) {
        array_store(to, target->offset, array_load(from, source.offset));
        walk_step(target);
    }
}

// The operand's elements in the order of the result's.
static Walk rearranged_walk(const Node *node) {
    Shape shape = node->shape, operand = node->operands[0]->shape;
    const Integers *attributes = node->attributes;
    Walk whole = walk_all(operand), walk = {.count = 1};
    switch (node->opcode) {
    case OP_TRANSPOSE:
        return walk_along(operand, attributes[DIMENSIONS]);
    case OP_BROADCAST:
        for (int at = 0; at < shape.rank; at++) {
            int source = integers_find(attributes[DIMENSIONS], at);
            walk_append(&walk, shape.sizes[at],
                        source < 0 || operand.sizes[source] == 1 ? 0 : whole.strides[source]);
        }
        return walk;
    case OP_SLIDE:
        for (int at = 0; at < shape.rank; at++) {
            int source = at % operand.rank;
            int64_t step = attributes[at == source ? SLIDE_STRIDES : SLIDE_DILATIONS].values[source];
            walk_append(&walk, shape.sizes[at], whole.strides[source]);
            walk_narrow(&walk, at, 0, shape.sizes[at], step);
        }
        return walk;
    case OP_REVERSE:
        for (int at = 0; at < shape.rank; at++)
            if (integers_find(attributes[DIMENSIONS], at) >= 0)
                walk_narrow(&whole, at, shape.sizes[at] - 1, shape.sizes[at], -1);
        return whole;
    default:
        for (int at = 0; at < shape.rank; at++)
            walk_narrow(&whole, at, attributes[SLICE_STARTS].values[at], shape.sizes[at],
                        attributes[SLICE_STRIDES].values[at]);
        return whole;
    }
}

void evaluate_rearrangement(const Step *step) {
    Walk target = walk_all(step->node->shape), source = rearranged_walk(step->node);
    copy_walk(step->results, &target, &step->operands[0], &source);
}

void evaluate_pad(const Step *step) {
    const Node *node = step->node;
    Walk target = walk_all(node->shape), source = walk_all(node->operands[0]->shape);
    array_fill(step->results, target.count, array_load(&step->operands[1], 0));
    for (int at = 0; at < target.rank; at++) {
        int64_t low = node->attributes[PAD_LOW].values[at],
                pitch = node->attributes[PAD_INTERIOR].values[at] + 1;
        int64_t first = larger(ceiling_divide(-low, pitch), 0);
        int64_t end = smaller(ceiling_divide(target.sizes[at] - low, pitch), source.sizes[at]);
        if (end <= first)
            return;
        walk_narrow(&source, at, first, end - first, 1);
        walk_narrow(&target, at, low + first * pitch, end - first, pitch);
    }
    copy_walk(step->results, &target, &step->operands[0], &source);
}

void evaluate_concatenate(const Step *step) {
    const Node *node = step->node;
    int dimension = (int)attribute_value(node, DIMENSIONS);
    int64_t start = 0;
    for (int at = 0; at < node->operand_count; at++) {
        Walk target = walk_all(node->shape), source = walk_all(node->operands[at]->shape);
        walk_narrow(&target, dimension, start, source.sizes[dimension], 1);
        copy_walk(step->results, &target, &step->operands[at], &source);
        start += source.sizes[dimension];
    }
}

typedef enum { START_INSIDE, START_CLAMPED, START_UNDETERMINED } StartKind; // From best to worst.

static int64_t clamp_index(ElementType type, uint64_t bits, int64_t low, int64_t high) {
    return type == TYPE_U64 && bits > INT64_MAX ? high
                                                : larger(smaller(bits_to_integer(type, bits), high), low);
}

// Clamps a start to [0, last].
static StartKind load_start(const Array *indices, int64_t offset, int64_t last, int64_t *start) {
    Range range = array_load(indices, offset);
    int64_t low = clamp_index(indices->type, range.low.bits, -1, last + 1);
    *start = larger(smaller(low, last), 0);
    if (range_is_undetermined(range) || low != clamp_index(indices->type, range.high.bits, -1, last + 1))
        return START_UNDETERMINED;
    return low >= 0 && low <= last ? START_INSIDE : START_CLAMPED;
}

void evaluate_dynamic_slice(const Step *step) {
    const Node *node = step->node;
    bool updates = node->opcode == OP_DYNAMIC_UPDATE_SLICE;
    Walk box = walk_all(node->operands[0]->shape);
    Walk piece = walk_all(updates ? node->operands[1]->shape : node->shape);
    for (int at = 0; at < box.rank; at++) {
        int64_t start, last = box.sizes[at] - piece.sizes[at];
        if (load_start(&step->operands[1 + updates + at], 0, last, &start) == START_UNDETERMINED) {
            leave_undetermined(node, step->results);
            return;
        }
        walk_narrow(&box, at, start, piece.sizes[at], 1);
    }
    copy_walk(step->results, updates ? &box : &piece, &step->operands[updates], updates ? &piece : &box);
}

// The slices that a gather reads or a scatter updates. `slices` is the result of one, the updates of the
// other.
typedef struct {
    const Integers *attributes;
    const Array *indices;
    Walk operand;              // All of it.
    int64_t extents[MAX_RANK]; // Of a slice, in each of the operand's dimensions.
    Walk window, piece;        // One slice, in the operand and in `slices`.
    Walk starts, pieces;       // From slice to slice, in the indices and in `slices`.
    int64_t component_stride;  // Between the components of one start.
} Slices;

static void slices_open(Slices *slices, const Step *step, int indices_number, Shape shape) {
    const Integers *attributes = step->node->attributes;
    Shape operand = step->node->operands[0]->shape, indices = step->node->operands[indices_number]->shape;
    int vector = (int)attributes[SLICES_INDEX_VECTOR].values[0];
    *slices = (Slices){.attributes = attributes,
                       .indices = &step->operands[indices_number],
                       .operand = walk_all(operand),
                       .window = {.count = 1},
                       .piece = walk_along(shape, attributes[SLICES_WINDOW_DIMENSIONS]),
                       .starts = walk_across(indices, attributes[SLICES_INDEX_VECTOR]),
                       .pieces = walk_across(shape, attributes[SLICES_WINDOW_DIMENSIONS]),
                       .component_stride = vector < indices.rank ? shape_stride(indices, vector) : 0};
    for (int at = 0; at < operand.rank; at++) {
        slices->extents[at] = 1;
        if (integers_find(attributes[SLICES_COLLAPSED], at) < 0 &&
            integers_find(attributes[SLICES_OPERAND_BATCH], at) < 0) {
            slices->extents[at] = slices->piece.sizes[slices->window.rank];
            walk_append(&slices->window, slices->extents[at], slices->operand.strides[at]);
        }
    }
}

// Moves `window` and `piece` to the next slice.
static StartKind next_slice(Slices *slices) {
    const Integers *attributes = slices->attributes;
    StartKind kind = START_INSIDE;
    slices->window.offset = 0;
    slices->piece.offset = slices->pieces.offset;
    for (int at = 0; at < attributes[SLICES_START_MAP].count; at++) {
        int64_t dimension = attributes[SLICES_START_MAP].values[at], start;
        int64_t last = slices->operand.sizes[dimension] - slices->extents[dimension];
        StartKind component =
            load_start(slices->indices, slices->starts.offset + at * slices->component_stride, last, &start);
        kind = component > kind ? component : kind;
        slices->window.offset += start * slices->operand.strides[dimension];
    }
    for (int at = 0; at < attributes[SLICES_OPERAND_BATCH].count; at++) {
        int64_t dimension = attributes[SLICES_INDICES_BATCH].values[at];
        int64_t batch =
            slices->starts.index[dimension - (dimension > attributes[SLICES_INDEX_VECTOR].values[0])];
        slices->window.offset += batch * slices->operand.strides[attributes[SLICES_OPERAND_BATCH].values[at]];
    }
    walk_step(&slices->starts);
    walk_step(&slices->pieces);
    return kind;
}

static void step_in_slice(Slices *slices) {
    walk_step(&slices->window);
    walk_step(&slices->piece);
}

void evaluate_gather(const Step *step) {
    Slices slices;
    slices_open(&slices, step, 1, step->node->shape);
    // Collapsing an empty dimension leaves nothing to read, and the result stays zero.
    for (int64_t slice = 0; slices.operand.count && slice < slices.pieces.count; slice++) {
        bool is_known = next_slice(&slices) != START_UNDETERMINED;
        for (int64_t at = 0; at < slices.piece.count; at++, step_in_slice(&slices))
            array_store(step->results, slices.piece.offset,
                        is_known ? array_load(&step->operands[0], slices.window.offset) : UNDETERMINED);
    }
}

// The updates of one element, as a list through their offsets. Links count from 1, and 0 ends the list.
typedef struct {
    Range initial;
    int64_t latest;
} History;

// Room for histories if a target may treat this result's updates as a reduction, and so give other floats.
static History *open_histories(const Step *step, int result) {
    const Node *root = step->node->graphs[0]->results[result];
    bool may_regroup = step->evaluator->is_bounding && type_is_float(type_real_part(root->shape.type)) &&
                       is_monoid_result(step->node->graphs[0], result) && root->opcode != OP_MULTIPLY;
    return may_regroup ? SCRATCH(step->evaluator, History, shape_elements(step->node->operands[0]->shape))
                       : NULL;
}

static void allow_regrouping(const Step *step, int result, const History *histories, const int64_t *earlier) {
    const Array *array = &step->results[result],
                *updates = &step->operands[node_result_count(step->node) + 1 + result];
    Accumulator accumulator = {.opcode = step->node->graphs[0]->results[result]->opcode,
                               .type = array->type,
                               .rounding = ROUNDING_REORDERED,
                               .narrow_roundings = SCATTER_NARROW_ROUNDINGS};
    for (int64_t at = 0, count = shape_elements(step->node->operands[0]->shape); at < count; at++) {
        if (!histories[at].latest || !earlier[histories[at].latest - 1])
            continue;
        accumulator_clear(&accumulator);
        accumulator_add(&accumulator, array->type, histories[at].initial);
        for (int64_t link = histories[at].latest; link; link = earlier[link - 1])
            accumulator_add(&accumulator, array->type, array_load(updates, link - 1));
        Range regrouped = accumulator_value(&accumulator);
        if (type_is_float(array->type))
            regrouped = range_with_both_zeros(array->type, regrouped);
        array_store(array, at, range_union(array->type, array_load(array, at), regrouped));
    }
}

// The results start as the operands. Updates are applied in the order of their indices.
void evaluate_scatter(const Step *step) {
    int count = node_result_count(step->node);
    Slices slices;
    ScalarCall call;
    slices_open(&slices, step, count, step->node->operands[count + 1]->shape);
    if (!slices.piece.count || !scalar_call_open(&call, step, 0))
        return;
    History **histories = SCRATCH(step->evaluator, History *, count);
    int64_t *earlier = NULL;
    for (int at = 0; histories && at < count; at++) {
        histories[at] = open_histories(step, at);
        if (histories[at] && !earlier)
            earlier = SCRATCH(step->evaluator, int64_t, slices.pieces.count *slices.piece.count);
    }
    if (!histories || step->evaluator->error->failed)
        return;
    for (int64_t slice = 0; slice < slices.pieces.count; slice++) {
        StartKind start = next_slice(&slices);
        if (start == START_UNDETERMINED) {
            leave_undetermined(step->node, step->results);
            return;
        }
        for (int64_t done = 0; start == START_INSIDE && done < slices.piece.count;
             done++, step_in_slice(&slices)) {
            for (int at = 0; at < count; at++) {
                call.arguments[at] = array_load(&step->results[at], slices.window.offset);
                call.arguments[count + at] = array_load(&step->operands[count + 1 + at], slices.piece.offset);
                if (histories[at] && earlier) {
                    History *history = &histories[at][slices.window.offset];
                    earlier[slices.piece.offset] = history->latest;
                    *history = (History){history->latest ? history->initial : call.arguments[at],
                                         slices.piece.offset + 1};
                }
            }
            scalar_call(&call);
            for (int at = 0; at < count; at++)
                array_store(&step->results[at], slices.window.offset, call.results[at]);
        }
    }
    for (int at = 0; earlier && at < count; at++)
        if (histories[at])
            allow_regrouping(step, at, histories[at], earlier);
}
