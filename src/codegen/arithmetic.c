// Elementwise ops that are not core ops, through their expansions.
#include "codegen/arithmetic.h"

#include "base/integer.h"
#include "math/expand.h"

enum { LONGEST_INLINE_ELEMENT = 24 };

static Value emit_graph_node(Emitter *emitter, const Node *node, const Value *values) {
    if (node->opcode == OP_CONSTANT)
        return constant_bits(emitter, node->shape.type, 1, load_bits(node->shape.type, node->data, 0));
    Value operands[3];
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = values[node->operands[at]->id];
    return emit_elementwise(emitter, node, operands);
}

static Value *open_values(Emitter *emitter, const Graph *graph, const Value *arguments) {
    Value *values = NEW_ARRAY(emitter->unit->arena, Value, graph->node_count);
    for (int at = 0; at < graph->parameter_count; at++)
        values[at] = arguments[at];
    return values;
}

void emit_scalar_graph(Emitter *emitter, const Graph *graph, const Value *arguments, Value *results) {
    Value *values = open_values(emitter, graph, arguments);
    for (int at = graph->parameter_count; at < graph->node_count; at++)
        values[at] = emit_graph_node(emitter, graph->nodes[at], values);
    for (int at = 0; at < graph->result_count; at++)
        results[at] = values[graph->results[at]->id];
}

// Computes the rare operand only when some lane takes it.
static Value emit_rare_select(Emitter *emitter, const Element *element, const Node *select, Value *values,
                              Value widest) {
    InnerLevels inner = leave_inner_levels(emitter, widest.depth);
    Value condition = values[select->operands[0]->operands[0]->operands[0]->id];
    Value usual = emit_splat(emitter, values[select->operands[2]->id], widest.lanes);
    int floor = emitter->floor, depth = emit_here(emitter);
    Branch branch = branch_open(emitter, emit_any_lane(emitter, condition).llvm, true);
    emitter->floor = emitter_depth(emitter);
    for (int at = element->graph->parameter_count; at < select->id; at++)
        if (element->rare_owner[at] == select)
            values[at] = emit_graph_node(emitter, element->graph->nodes[at], values);
    Value mixed = emit_select(emitter, condition, values[select->operands[1]->id], usual);
    branch_close(emitter, &branch);
    emitter->floor = floor;
    Value result = {
        branch_join(emitter, &branch, mixed.llvm, usual.llvm), usual.type, usual.lanes, depth, NULL, false};
    restore_inner_levels(emitter, inner);
    return result;
}

static Value emit_expansion(Emitter *emitter, const Element *element, const Value *operands, Value widest) {
    const Graph *graph = element->graph;
    Value *values = open_values(emitter, graph, operands);
    for (int at = graph->parameter_count; at < graph->node_count; at++) {
        const Node *node = graph->nodes[at];
        if (!element->rare_owner[at])
            values[at] = is_rare_select(node) ? emit_rare_select(emitter, element, node, values, widest)
                                              : emit_graph_node(emitter, node, values);
    }
    return values[graph->results[0]->id];
}

static LLVMValueRef element_function(Unit *unit, const Element *element, int lanes) {
    const Graph *graph = element->graph;
    LLVMTypeRef result = register_type(unit, graph->results[0]->shape.type, lanes), types[3];
    LLVMValueRef function = pair_map_get(&unit->helpers, element, result);
    if (function)
        return function;
    for (int at = 0; at < graph->parameter_count; at++)
        types[at] = register_type(unit, graph->nodes[at]->shape.type, lanes);
    Emitter emitter = emitter_open(unit, NULL, result, graph->parameter_count, types);
    Value arguments[3];
    for (int at = 0; at < graph->parameter_count; at++)
        arguments[at] = (Value){
            .llvm = LLVMGetParam(emitter.function, at), .type = graph->nodes[at]->shape.type, .lanes = lanes};
    emitter_close(
        &emitter,
        emit_splat(&emitter, emit_expansion(&emitter, element, arguments, (Value){.lanes = lanes}), lanes)
            .llvm);
    pair_map_set(unit->arena, &unit->helpers, element, result, emitter.function);
    return emitter.function;
}

Value emit_elementwise(Emitter *emitter, const Node *node, const Value *operands) {
    if (has_packed_sum(emitter, node->opcode))
        return emit_packed_sum(emitter, node->opcode, constant_bits(emitter, TYPE_S32, 1, 0), operands[0],
                               operands[1]);
    if (has_paired_op(emitter, node))
        return emit_paired_op(emitter, node->opcode, operands[0], operands[1]);
    const Element *element = element_of(&emitter->unit->elements, node);
    if (!element->graph) {
        Direction direction =
            node->opcode == OP_COMPARE ? (Direction)attribute_value(node, COMPARE_DIRECTION) : DIRECTION_EQ;
        return emit_core_op(emitter, node->opcode, direction, node->shape.type, operands);
    }
    Value result = {.type = node->shape.type, .lanes = 1};
    for (int at = 0; at < node->operand_count; at++) {
        result.lanes = (int)larger(result.lanes, operands[at].lanes);
        result.depth = (int)larger(result.depth, operands[at].depth);
    }
    if (!emitter->prefers_calls || element->size <= LONGEST_INLINE_ELEMENT)
        return emit_expansion(emitter, element, operands, result);
    LLVMValueRef function = element_function(emitter->unit, element, result.lanes), arguments[3];
    for (int at = 0; at < node->operand_count; at++)
        arguments[at] = emit_splat(emitter, operands[at], result.lanes).llvm;
    result.depth = emit_at(emitter, result.depth);
    result.llvm = LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments,
                                 node->operand_count, "");
    return result;
}

Value emit_combine(Emitter *emitter, const Graph *monoid, Value total, Value term) {
    Opcode opcode = monoid->results[0]->opcode;
    bool is_plain_best = emitter->unit->target->multiprocessors
                             ? total.type != TYPE_F64
                             : total.type != TYPE_F32 && total.type != TYPE_F64;
    if (is_plain_best || (opcode != OP_MAXIMUM && opcode != OP_MINIMUM))
        return emit_elementwise(emitter, monoid->results[0], (Value[]){total, term});
    Value keeps = emit_compare(emitter, opcode == OP_MAXIMUM ? DIRECTION_GT : DIRECTION_LT, total, term);
    Value extreme = emit_select(emitter, keeps, total, term);
    return emit_select(emitter, emit_compare(emitter, DIRECTION_EQ, total, total), extreme, total);
}

Value emit_shuffled(Emitter *emitter, Value first, LLVMValueRef second, int lanes, const int64_t *picks) {
    int depth = emit_here(emitter);
    LLVMValueRef llvm = lanes == 1 ? LLVMBuildExtractElement(emitter->builder, first.llvm,
                                                             constant_index(emitter, picks[0]).llvm, "")
                                   : emit_shuffle(emitter, first.llvm, second, lanes, picks);
    return (Value){.llvm = llvm, .type = first.type, .lanes = lanes, .depth = depth};
}

Value emit_lane(Emitter *emitter, Value value, int lane) {
    return value.lanes == 1 ? value : emit_shuffled(emitter, value, NULL, 1, (int64_t[]){lane});
}

Value emit_fold_lanes(Emitter *emitter, const Graph *monoid, Value total) {
    int64_t numbers[MOST_LANES] = {0};
    for (int lane = 0; lane < total.lanes; lane++)
        numbers[lane] = lane;
    for (int half = total.lanes / 2; half; half /= 2) {
        Value low = emit_shuffled(emitter, total, NULL, half, numbers);
        total = emit_combine(emitter, monoid, low, emit_shuffled(emitter, total, NULL, half, numbers + half));
    }
    return total;
}
