#include "codegen/evaluate.h"

#include "base/integer.h"
#include "codegen/address.h"
#include "codegen/arithmetic.h"
#include "kernel/nest.h"

// Branches share no values, so nesting them multiplies the code.
enum { MOST_OPEN_BRANCHES = 2 };

// Converts between any two types, as a convert node would.
static Value convert_any(Emitter *emitter, Value value, ElementType type) {
    if (value.type == type)
        return value;
    Node *operand = COPY_ARRAY(emitter->unit->arena, Node, &(Node){.shape.type = value.type}, 1);
    Node node = {.opcode = OP_CONVERT, .shape.type = type, .operand_count = 1};
    node.operands = COPY_ARRAY(emitter->unit->arena, Node *, &operand, 1);
    return emit_elementwise(emitter, COPY_ARRAY(emitter->unit->arena, Node, &node, 1), &value);
}

// In at least 32 bits, and in 64 where `highest` needs them.
static Value wide_start(Evaluator *evaluator, const Node *node, const Point *point, int64_t highest) {
    Value start = evaluate(evaluator, node, point);
    int bits = type_bytes(start.type) == 8 || highest > INT32_MAX ? 64 : 32;
    return convert_any(evaluator->emitter, start, integer_type(bits, type_is_signed(start.type)));
}

static Value with_sign(Value value, bool is_signed) {
    value.type = integer_type(type_info[value.type].bits, is_signed);
    return value;
}

static const Index *read_start(void *state, const Node *node, const Point *point, int64_t highest) {
    Evaluator *evaluator = state;
    Emitter *emitter = evaluator->emitter;
    const Index *known = pair_map_get(&evaluator->starts, node, point);
    if (known && known->high == highest)
        return known;
    Value start = wide_start(evaluator, node, point, highest);
    start = emit_binary(emitter, OP_MINIMUM, start, constant_bits(emitter, start.type, 1, (uint64_t)highest));
    if (type_is_signed(start.type))
        start = emit_binary(emitter, OP_MAXIMUM, start, constant_bits(emitter, start.type, 1, 0));
    known = index_of_value(emitter, with_sign(start, true), 0, highest);
    pair_map_set(emitter->unit->arena, &evaluator->starts, node, point, (void *)known);
    return known;
}

typedef struct {
    Evaluator *evaluator;
    Value *is_inside;
} ScatterStarts;

static const Index *read_scatter_start(void *state, const Node *node, const Point *point, int64_t highest) {
    ScatterStarts *starts = state;
    Emitter *emitter = starts->evaluator->emitter;
    Value start = with_sign(wide_start(starts->evaluator, node, point, highest), false);
    Value fits =
        emit_compare(emitter, DIRECTION_LE, start, constant_bits(emitter, start.type, 1, (uint64_t)highest));
    *starts->is_inside = emit_binary(emitter, OP_AND, *starts->is_inside, fits);
    return index_of_value(emitter, start, 0, highest);
}

const Point *evaluate_destination(Evaluator *evaluator, const Node *stage, const Point *point,
                                  Value *is_inside) {
    *is_inside = constant_bits(evaluator->emitter, TYPE_PRED, 1, true);
    ScatterStarts starts = {evaluator, is_inside};
    StartReader reader = stage->opcode == OP_SCATTER ? (StartReader){read_scatter_start, &starts}
                                                     : (StartReader){read_start, evaluator};
    return stage_destination(&evaluator->emitter->pool, stage, point, reader);
}

static Reads reads_of(Evaluator *evaluator, const Node *node, const Point *point) {
    return node_reads(&evaluator->emitter->pool, node, point, (StartReader){read_start, evaluator});
}

static Value all_hold(Emitter *emitter, const Read *read) {
    Value holds = constant_bits(emitter, TYPE_PRED, 1, true);
    FOR_EACH (condition, read->conditions) {
        // Where a border falls between vectors, dividing shows that the lanes agree.
        const Index *coarse =
            index_divide(&emitter->pool, *condition, larger(split_by_lane(emitter, *condition).count, 1));
        Value margin = emit_index(emitter, coarse->dependencies & VARIES_BY_LANE ? *condition : coarse);
        Value own = emit_compare(emitter, DIRECTION_GE, margin, constant_bits(emitter, margin.type, 1, 0));
        holds = condition == read->conditions.items ? own : emit_binary(emitter, OP_AND, holds, own);
    }
    return holds;
}

// What is evaluated inside the branch is not known outside it.
static Value evaluate_if(Evaluator *evaluator, const Read *read, Value is_taken, Value otherwise) {
    Emitter *emitter = evaluator->emitter;
    Evaluator outside = *evaluator;
    Branch branch = branch_open_apart(emitter, emit_any_lane(emitter, is_taken).llvm);
    evaluator->values = evaluator->starts = (PairMap){0};
    evaluator->open_branches++;
    Value value = emit_splat(emitter, evaluate(evaluator, read->node, read->point), otherwise.lanes);
    if (is_taken.lanes > 1)
        value = emit_select(emitter, is_taken, value, otherwise);
    branch_close(emitter, &branch);
    *evaluator = outside;
    return (Value){.llvm = branch_join(emitter, &branch, value.llvm, otherwise.llvm),
                   .type = value.type,
                   .lanes = value.lanes,
                   .depth = emitter_depth(emitter)};
}

// A GPU's loops are not cut at a concatenate's borders. Instead each thread evaluates only its own operand.
static Value evaluate_by_branches(Evaluator *evaluator, const Point *point, Reads reads) {
    Emitter *emitter = evaluator->emitter;
    int depth = evaluator->floor, lanes = 1;
    for (int at = 0; at < point->rank; at++) {
        Value coordinate = emit_index(emitter, point->coordinates[at]);
        depth = (int)larger(depth, coordinate.depth);
        lanes = (int)larger(lanes, coordinate.lanes);
    }
    InnerLevels inner = leave_inner_levels(emitter, depth);
    Value result = constant_bits(emitter, reads.items[0].node->shape.type, lanes, 0),
          earlier = constant_bits(emitter, TYPE_PRED, 1, false);
    FOR_EACH (read, reads) { // Each condition holds wherever the one before it does.
        Value holds = all_hold(emitter, read);
        result = evaluate_if(evaluator, read, emit_binary(emitter, OP_XOR, holds, earlier), result);
        earlier = holds;
    }
    restore_inner_levels(emitter, inner);
    return result;
}

static Value evaluate_movement(Evaluator *evaluator, const Node *node, const Point *point, Reads reads) {
    Emitter *emitter = evaluator->emitter;
    if (node->opcode == OP_CONCATENATE && reads.count > 1 && emitter->unit->target->multiprocessors &&
        shape_elements(node->shape) > GPU_BLOCK_THREADS && evaluator->open_branches < MOST_OPEN_BRANCHES)
        return evaluate_by_branches(evaluator, point, reads);
    Value result = evaluate(evaluator, reads.items[reads.count - 1].node, reads.items[reads.count - 1].point);
    for (int at = reads.count - 2; at >= 0; at--) {
        Value holds = all_hold(emitter, &reads.items[at]);
        result = emit_select(emitter, holds, evaluate(evaluator, reads.items[at].node, reads.items[at].point),
                             result);
    }
    return result;
}

Value accumulate(Evaluator *evaluator, const Node *reduction, Value total, const Point *point) {
    Opcode monoid;
    if (!graph_monoid(reduction->graphs[0], &monoid)) {
        accumulate_in_order(evaluator, reduction, &total, point, 1);
        return total;
    }
    const Point *inner = point;
    const Node *product =
        summed_product(&evaluator->emitter->pool, evaluator->kernel->stored, reduction, &inner);
    if (!product || product->opcode == OP_MULTIPLY_TF32)
        return emit_combine(evaluator->emitter, reduction->graphs[0], total,
                            evaluate(evaluator, reduction->operands[0], point));
    Value left = evaluate(evaluator, product->operands[0], inner),
          right = evaluate(evaluator, product->operands[1], inner);
    if (has_packed_sum(evaluator->emitter, product->opcode))
        return emit_packed_sum(evaluator->emitter, product->opcode, total, left, right);
    if (total.type != TYPE_F32 && total.type != TYPE_F64)
        return emit_combine(evaluator->emitter, reduction->graphs[0], total,
                            emit_elementwise(evaluator->emitter, product, (Value[]){left, right}));
    return emit_core_op(evaluator->emitter, OP_FMA, DIRECTION_EQ, total.type, (Value[]){left, right, total});
}

Value evaluate_bound(Evaluator *evaluator, const Node *reduction, const Point *point) {
    const Node *product =
        summed_product(&evaluator->emitter->pool, evaluator->kernel->stored, reduction, &point);
    return evaluate(evaluator, product->operands[2], point);
}

void accumulate_in_order(Evaluator *evaluator, const Node *reduce, Value *totals, const Point *point,
                         int lanes) {
    int count = node_result_count(reduce);
    Value *arguments = NEW_ARRAY(evaluator->emitter->unit->arena, Value, 2 * count);
    for (int at = 0; at < count; at++) {
        arguments[at] = totals[at];
        arguments[count + at] = evaluate(evaluator, reduce->operands[at], point);
    }
    emit_scalar_graph(evaluator->emitter, reduce->graphs[0], arguments, totals);
    for (int at = 0; at < count; at++)
        totals[at] = emit_splat(evaluator->emitter, totals[at], lanes);
}

Value evaluate_initial(Evaluator *evaluator, const Node *reduce, int result) {
    return evaluate(evaluator, reduce->operands[node_result_count(reduce) + result],
                    point_of(&evaluator->emitter->pool, (Shape){0}, NULL));
}

void evaluate_update(Evaluator *evaluator, const Node *update, const Point *point, Updater updater) {
    Emitter *emitter = evaluator->emitter;
    Value is_inside;
    const Point *destination = evaluate_destination(evaluator, update, point, &is_inside);
    if (update->opcode != OP_SCATTER) {
        updater.store(updater.state, 0, destination, evaluate(evaluator, update->operands[1], point));
        return;
    }
    int count = node_result_count(update);
    Value *arguments = NEW_ARRAY(emitter->unit->arena, Value, 3 * count),
          *combined = arguments + 2 * (ptrdiff_t)count;
    for (int at = 0; at < count; at++)
        arguments[count + at] = evaluate(evaluator, update->operands[count + 1 + at], point);
    Branch branch = branch_open(emitter, is_inside.llvm, false);
    for (int at = 0; at < count; at++)
        arguments[at] = updater.reload(updater.state, at, destination);
    emit_scalar_graph(emitter, update->graphs[0], arguments, combined);
    for (int at = 0; at < count; at++)
        updater.store(updater.state, at, destination, combined[at]);
    branch_close(emitter, &branch);
}

Value evaluate_stage(Evaluator *evaluator, const Node *node, const Point *point) {
    Emitter *emitter = evaluator->emitter;
    if (node->opcode == OP_IOTA) {
        const Index *coordinate = point->coordinates[attribute_value(node, DIMENSIONS)];
        return convert_any(emitter, emit_index(emitter, coordinate), node->shape.type);
    }
    if (node_is_elementwise(node)) {
        Value operands[3];
        for (int at = 0; at < node->operand_count; at++)
            operands[at] = evaluate(evaluator, node->operands[at], point);
        return emit_elementwise(emitter, node, operands);
    }
    Reads reads = reads_of(evaluator, node, point);
    if (node->opcode != OP_REDUCE)
        return evaluate_movement(evaluator, node, point, reads);
    Value total = evaluate(evaluator, reads.items[0].node, reads.items[0].point);
    for (int at = 1; at < reads.count; at++)
        total = accumulate(evaluator, node, total, reads.items[at].point);
    return total;
}

static Value compute(Evaluator *evaluator, const Node *node, const Point *point) {
    if (node_is_immediate(node))
        return constant_bits(evaluator->emitter, node->shape.type, 1,
                             load_bits(node->shape.type, node->data, 0));
    const Member *sharer = nest_member(evaluator->nest, node);
    if (evaluator->kernel->stored[node->id] && !(sharer && sharer->stage->kind == STAGE_MAP))
        return evaluator->load(evaluator->state, node, point);
    return evaluate_stage(evaluator, node, point);
}

Value evaluate(Evaluator *evaluator, const Node *node, const Point *point) {
    const Value *known = pair_map_get(&evaluator->values, node, point);
    if (known)
        return *known;
    Value value = compute(evaluator, node, point);
    Arena *arena = evaluator->emitter->unit->arena;
    pair_map_set(arena, &evaluator->values, node, point, COPY_ARRAY(arena, Value, &value, 1));
    return value;
}
