// Turns a parsed instruction into verified nodes. Tuples, layouts and tokens end here: ops that only
// rearrange them pick among their operands' values, and control flow gets its tuples flattened.
#include "formats/hlo_reader.h"

#include "base/integer.h"
#include "ir/verify.h"

static bool refuse(Reader *reader, const Instruction *instruction, const char *cause) {
    return fail_at(reader->error, instruction->position, "%.*s %s", TEXT_ARGUMENTS(instruction->name), cause);
}

bool expect_operand_count(Reader *reader, const Instruction *instruction, int count) {
    return instruction->operands.count == count ||
           fail_at(reader->error, instruction->position, "%.*s takes %d operand%s, found %d",
                   TEXT_ARGUMENTS(instruction->name), count, count == 1 ? "" : "s",
                   instruction->operands.count);
}

// ---- Ops that the IR lacks

bool pass_through(Reader *reader, Instruction *instruction, Value *value) {
    if (!expect_operand_count(reader, instruction, text_is(instruction->name, "add-dependency") ? 2 : 1))
        return false;
    *value = instruction->operands.items[0];
    return true;
}

static bool make_token(Reader *reader, Instruction *instruction, Value *value) {
    (void)instruction;
    *value = array_value(build_constant(&reader->scope->builder, token_shape, ""));
    value->is_token = true;
    return true;
}

// The dimensions from major to minor.
static IntegerBuffer memory_order(const Value *array) {
    IntegerBuffer order = {0};
    for (int at = 0; at < array->shape.rank; at++)
        append(&order, array->layout.count ? array->layout.values[array->shape.rank - 1 - at] : at);
    return order;
}

// Puts the operand in its memory order, names those bytes anew, and undoes the result's memory order.
static bool make_bitcast(Reader *reader, Instruction *instruction, Value *value) {
    if (!expect_operand_count(reader, instruction, 1))
        return false;
    const Value *from = instruction->operands.items, *to = instruction->declared;
    if (!to || to->is_tuple || from->is_tuple)
        return refuse(reader, instruction, "needs an array as its operand and as its shape");
    if (from->is_tiled || to->is_tiled)
        return refuse(reader, instruction, "of a tiled layout is not supported");
    int from_bits = type_info[from->shape.type].bits, to_bits = type_info[to->shape.type].bits;
    int64_t count = shape_elements(to->shape);
    if ((__int128)shape_elements(from->shape) * from_bits != (__int128)count * to_bits)
        return fail_at(reader->error, instruction->position, "bitcast from %s to %s changes the size",
                       shape_text(from->shape).text, shape_text(to->shape).text);

    Builder *builder = &reader->scope->builder;
    IntegerBuffer from_order = memory_order(from), to_order = memory_order(to), sizes = {0};
    IntegerBuffer inverse = {.count = to_order.count};
    for (int at = 0; at < to_order.count; at++) {
        append(&sizes, to->shape.sizes[to_order.values[at]]);
        inverse.values[to_order.values[at]] = at;
    }
    Node *node = build_transpose(builder, value_node(reader, from), integers_of(&from_order));
    if (from->shape.type != to->shape.type) {
        if (from_bits < to_bits)
            node = build_reshape(builder, node, INTEGERS(count, to_bits / from_bits));
        Node cast = {OP_BITCAST_CONVERT, .shape.type = to->shape.type, .operand_count = 1, .operands = &node,
                     .position = instruction->position};
        if (!infer_results(&reader->scratch, &cast, reader->error))
            return false;
        node = build_node(builder, &cast);
    }
    node = build_reshape(builder, node, integers_of(&sizes));
    *value = array_value(build_transpose(builder, node, integers_of(&inverse)));
    return true;
}

typedef struct {
    const char *name;
    bool (*build)(Reader *reader, Instruction *instruction, Value *value);
} ForeignOp;

static const ForeignOp foreign_ops[] = {
    {"bitcast", make_bitcast}, {"opt-barrier", pass_through},    {"domain", pass_through},
    {"after-all", make_token}, {"add-dependency", pass_through}, {"custom-call", make_custom_call},
};

static const ForeignOp *find_foreign_op(Text name) {
    for (int at = 0; at < COUNT_OF(foreign_ops); at++)
        if (text_is(name, foreign_ops[at].name))
            return &foreign_ops[at];
    return NULL;
}

bool look_up_op(Reader *reader, Instruction *instruction) {
    for (instruction->opcode = 0; instruction->opcode < OP_COUNT; instruction->opcode++)
        if (instruction->opcode != OP_CUSTOM_CALL &&
            text_is(instruction->name, op_info[instruction->opcode].hlo_name))
            return true;
    instruction->opcode = OP_COPY; // Like a copy, the foreign ops have no attributes of their own.
    instruction->expansion = find_expansion(instruction->name);
    return instruction->expansion || find_foreign_op(instruction->name) ||
           fail_at(reader->error, instruction->position, "the op '%.*s' is unknown or not supported",
                   TEXT_ARGUMENTS(instruction->name));
}

static bool pick_item(Reader *reader, Instruction *instruction, Value *value) {
    if (!expect_operand_count(reader, instruction, 1))
        return false;
    const Value *tuple = instruction->operands.items;
    int64_t index = instruction->attributes[RESULT_NUMBER].values[0];
    if (!tuple->is_tuple)
        return refuse(reader, instruction, "needs a tuple as its operand");
    if (index < 0 || index >= tuple->count)
        return fail_at(reader->error, instruction->position, "index %lld is out of range for a tuple of %d",
                       (long long)index, tuple->count);
    *value = tuple->items[index];
    if (!value->is_tuple)
        value->node = value_node(reader, value);
    return true;
}

// ---- Ops of the IR

static bool expect_call(Reader *reader, const Instruction *instruction, const Computation *callee, int first,
                        int count) {
    if (callee->parameters.count != count)
        return fail_at(
            reader->error, instruction->position, "%.*s passes %d argument%s to a computation that takes %d",
            TEXT_ARGUMENTS(instruction->name), count, count == 1 ? "" : "s", callee->parameters.count);
    for (int at = 0; at < count; at++)
        if (!expect_shape(reader, instruction->position, "an argument",
                          &instruction->operands.items[first + at], &callee->parameters.items[at]))
            return false;
    return true;
}

// The verifier sees only flattened values, so their tuples are compared here.
static bool check_control_flow(Reader *reader, const Instruction *instruction) {
    const Computation *const *callees = instruction->computations.items;
    int count = instruction->computations.count;
    if (instruction->opcode == OP_WHILE)
        return expect_operand_count(reader, instruction, 1) &&
               expect_call(reader, instruction, callees[0], 0, 1) &&
               expect_call(reader, instruction, callees[1], 0, 1) &&
               expect_shape(reader, instruction->position, "the condition's result", &callees[0]->result,
                            &(Value){.shape.type = TYPE_PRED}) &&
               expect_shape(reader, instruction->position, "the body's result", &callees[1]->result,
                            instruction->operands.items);
    if (instruction->opcode != OP_CONDITIONAL)
        return expect_call(reader, instruction, callees[0], 0, instruction->operands.count);
    if (!count)
        return refuse(reader, instruction, "needs at least one branch");
    if (!expect_operand_count(reader, instruction, 1 + count))
        return false;
    if (instruction->operands.items[0].is_tuple)
        return refuse(reader, instruction, "cannot take a tuple as its selector");
    for (int at = 0; at < count; at++)
        if (!expect_call(reader, instruction, callees[at], 1 + at, 1) ||
            !expect_shape(reader, instruction->position, "a branch's result", &callees[at]->result,
                          &callees[0]->result))
            return false;
    return true;
}

static bool gather_graphs(Reader *reader, const Instruction *instruction, Node *node) {
    const Graph **graphs = NEW_ARRAY(&reader->scratch, const Graph *, instruction->computations.count);
    FOR_EACH (callee, instruction->computations) {
        if (!*callee)
            return refuse(reader, instruction, "needs the attribute 'true_computation'");
        if ((*callee)->depth >= MAX_CALL_DEPTH)
            return fail_at(reader->error, instruction->position, "computations call each other over %d deep",
                           MAX_CALL_DEPTH);
        reader->scope->depth = (int)larger(reader->scope->depth, (*callee)->depth);
        graphs[node->graph_count++] = (*callee)->graph;
    }
    node->graphs = graphs;
    return !node_has_trait(node, TRAIT_CONTROL) || check_control_flow(reader, instruction);
}

// An older form of the dynamic slices holds the starts in one vector, after `first` other operands.
static void split_starts(Reader *reader, int first, ValueList *arrays) {
    if (arrays->count != first + 1 || arrays->items[0].is_tuple || arrays->items[first].is_tuple)
        return;
    int rank = arrays->items[0].shape.rank;
    if (!integers_equal(shape_sizes(arrays->items[first].shape), INTEGERS(rank)))
        return;
    Builder *builder = &reader->scope->builder;
    Node *starts = value_node(reader, &arrays->items[--arrays->count]);
    for (int at = 0; at < rank; at++) {
        Node *start = build_slice_along(builder, starts, 0, at, at + 1);
        PUSH(&reader->scratch, arrays, array_value(build_reshape(builder, start, (Integers){0})));
    }
}

static bool gather_operands(Reader *reader, const Instruction *instruction, Node *node) {
    ValueList arrays = instruction->operands;
    if (node_has_trait(node, TRAIT_CONTROL)) {
        arrays = (ValueList){0};
        FOR_EACH (operand, instruction->operands) {
            flatten(reader, operand, &arrays);
            if (arrays.count > MAX_TUPLE_PARTS)
                return fail_at(reader->error, instruction->position, "the operands hold over %d arrays",
                               MAX_TUPLE_PARTS);
        }
    }
    if (node->opcode == OP_DYNAMIC_SLICE || node->opcode == OP_DYNAMIC_UPDATE_SLICE)
        split_starts(reader, node->opcode == OP_DYNAMIC_SLICE ? 1 : 2, &arrays);
    Node **operands = NEW_ARRAY(&reader->scratch, Node *, arrays.count);
    FOR_EACH (array, arrays) {
        if (array->is_tuple)
            return refuse(reader, instruction, "cannot take a tuple as an operand");
        operands[node->operand_count++] = value_node(reader, array);
    }
    node->operands = operands;
    broadcast_scalar_operands(&reader->scope->builder, node->opcode, arrays.count, operands);
    return true;
}

// Of two operand types, the one that a contraction gives when the text names none.
static ElementType wider_type(ElementType left, ElementType right) {
    const TypeInfo *first = &type_info[left], *second = &type_info[right];
    if (first->kind != second->kind && !(type_is_integer(left) && type_is_integer(right)))
        return first->kind > second->kind ? left : right;
    if (first->exponent_bits != second->exponent_bits)
        return first->exponent_bits > second->exponent_bits ? left : right;
    return first->bits > second->bits || (first->bits == second->bits && type_is_signed(left)) ? left : right;
}

static bool infer_undeclared(Reader *reader, const Instruction *instruction, Node *node) {
    switch (node->opcode) {
    case OP_IOTA:
    case OP_CONVERT:
    case OP_BITCAST_CONVERT:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_SLIDE:
    case OP_ARGSORT:
        return refuse(reader, instruction, "needs a shape before its name");
    case OP_DOT:
    case OP_CONVOLUTION:
        if (node->operand_count == 2)
            node->shape.type = wider_type(node->operands[0]->shape.type, node->operands[1]->shape.type);
        break;
    case OP_DYNAMIC_SLICE:
    case OP_TOP_K:
        node->shape = shape_of(TYPE_PRED, instruction->stated_sizes);
        break;
    default:
        break;
    }
    return infer_results(&reader->scratch, node, reader->error);
}

static bool verify_declared(Reader *reader, const Value *declared, Node *node) {
    if (!declared->is_tuple) {
        node->shape = declared->shape;
        return verify_node(node, reader->error);
    }
    ValueList arrays = {0};
    flatten(reader, declared, &arrays);
    Shape *results = NEW_ARRAY(&reader->scratch, Shape, arrays.count);
    FOR_EACH (array, arrays)
        results[node->result_count++] = array->shape;
    if (arrays.count == 1)
        node->shape = results[0];
    else
        node->results = results;
    return verify_node(node, reader->error);
}

static bool check_stated_sizes(Reader *reader, const Instruction *instruction, const Node *node) {
    Integers stated = instruction->stated_sizes;
    if (!stated.count && node->opcode != OP_DYNAMIC_SLICE)
        return true;
    Shape result = node_result_shape(node, 0);
    if (node->opcode == OP_MAP)
        return (stated.count == result.rank && integers_are_identity(stated)) ||
               refuse(reader, instruction, "needs all its dimensions, in order");
    bool agrees = node->opcode == OP_TOP_K ? stated.values[0] == result.sizes[result.rank - 1]
                                           : integers_equal(stated, shape_sizes(result));
    return agrees || fail_at(reader->error, instruction->position, "'%s' does not agree with the shape %s",
                             attribute_syntax[node->opcode][0].name, shape_text(result).text);
}

// A shape that the text does not spell out may be over the limit, and some ops need room to be lowered.
static bool check_ranks(Reader *reader, const Node *node) {
    bool grows =
        node->opcode == OP_DOT || node->opcode == OP_REDUCE_WINDOW || node->opcode == OP_SELECT_AND_SCATTER;
    int limit = grows ? MAX_INPUT_RANK : reader->rank_limit;
    int64_t rank = node_result_count(node) ? node_result_shape(node, 0).rank : 0;
    for (int at = 0; grows && at < node->operand_count; at++)
        rank = larger(rank, node->operands[at]->shape.rank);
    return rank <= limit ||
           fail_at(reader->error, node->position, "rank %d is over the limit of %d", (int)rank, limit);
}

static bool make_node(Reader *reader, Instruction *instruction, Value *value) {
    Node prototype = {instruction->opcode, .attributes = instruction->attributes,
                      .position = instruction->position};
    if (!gather_graphs(reader, instruction, &prototype) || !gather_operands(reader, instruction, &prototype))
        return false;
    static const int64_t zero = 0;
    if (prototype.opcode == OP_COMPARE && prototype.operand_count &&
        !type_is_float(prototype.operands[0]->shape.type))
        instruction->attributes[COMPARE_TOTAL_ORDER].values = &zero;
    if (instruction->declared ? !verify_declared(reader, instruction->declared, &prototype)
                              : !infer_undeclared(reader, instruction, &prototype))
        return false;
    if (!check_stated_sizes(reader, instruction, &prototype) || !check_ranks(reader, &prototype))
        return false;

    Node *node = build_node(&reader->scope->builder, &prototype);
    if (node_has_trait(node, TRAIT_CONTROL)) {
        const Computation *last = instruction->computations.items[node->graph_count - 1];
        *value = bind_results(reader, &last->result, node, &(int){0});
        return true;
    }
    *value = array_value(node);
    // A reduction of one array gives a tuple of one if its computation does.
    bool is_reduction = node->opcode == OP_REDUCE || node->opcode == OP_REDUCE_WINDOW;
    if (!node->results && !(is_reduction && instruction->computations.items[0]->result.is_tuple))
        return true;
    ValueList items = {0};
    for (int at = 0; at < node_result_count(node); at++)
        PUSH(&reader->scratch, &items,
             (Value){.shape = node_result_shape(node, at), .node = node, .result = at});
    return make_tuple(reader, items, instruction->position, value);
}

bool build_instruction(Reader *reader, Instruction *instruction, Value *value) {
    if (instruction->opcode == OP_TUPLE)
        return make_tuple(reader, instruction->operands, instruction->position, value);
    if (instruction->opcode == OP_RESULT)
        return pick_item(reader, instruction, value);
    if (instruction->opcode != OP_COPY)
        return make_node(reader, instruction, value);
    if (instruction->expansion)
        return expand_instruction(reader, instruction, value);
    const ForeignOp *foreign = find_foreign_op(instruction->name);
    if (foreign)
        return foreign->build(reader, instruction, value);
    return text_holds(instruction->frontend_attributes, STORED_COPY_MARK)
               ? make_node(reader, instruction, value)
               : pass_through(reader, instruction, value);
}
