// Sort and topk, as an argsort of rows and a gather for each result.
//
// A comparator that orders by keys, each an elementwise function of one side, becomes unsigned integers in
// the same order, which a back end can sort without calling anything. Any other comparator is kept.
#include "passes/decompose.h"

#include "base/integer.h"

#include <inttypes.h>

enum { MAX_KEYS = 64 };

typedef struct {
    Node *value;
    bool is_descending, is_total_order;
} Key;

// A comparator, applied to the rows with both of its sides alike. So two of its nodes are the same function
// of their sides exactly if they have the same value.
typedef struct {
    Node **values;
    unsigned *sides;
} Comparator;
enum { LEFT_SIDE = 1, RIGHT_SIDE = 2 };

// Reads a node as "key(left) direction key(right)".
static bool read_comparison(const Comparator *comparator, const Node *node, Key *key, Direction *direction) {
    if (node->opcode != OP_COMPARE)
        return false;
    int first = node->operands[0]->id, second = node->operands[1]->id;
    bool is_mirrored = comparator->sides[first] == RIGHT_SIDE;
    if (comparator->values[first] != comparator->values[second] ||
        comparator->sides[is_mirrored ? second : first] != LEFT_SIDE ||
        comparator->sides[is_mirrored ? first : second] != RIGHT_SIDE)
        return false;
    *direction = (Direction)attribute_value(node, COMPARE_DIRECTION);
    *direction = is_mirrored ? direction_mirrored(*direction) : *direction;
    *key = (Key){comparator->values[first], *direction == DIRECTION_GT,
                 attribute_value(node, COMPARE_TOTAL_ORDER)};
    return true;
}

static bool read_key(const Comparator *comparator, const Node *node, Key *key) {
    Direction direction;
    return read_comparison(comparator, node, key, &direction) &&
           (direction == DIRECTION_LT || direction == DIRECTION_GT);
}

static bool tests_key(const Comparator *comparator, const Node *node, Key key, Direction wanted) {
    Key tested;
    Direction direction;
    return read_comparison(comparator, node, &tested, &direction) && direction == wanted &&
           tested.value == key.value && tested.is_total_order == key.is_total_order;
}

// Reads a node as "by this key, and in a tie as the returned node says". NULL if it is not of that form.
static const Node *read_tie_break(const Comparator *comparator, const Node *node, Key *key) {
    Node *const *operands = node->operands;
    for (int side = 0; side < 2; side++) {
        if (node->opcode == OP_SELECT && read_key(comparator, operands[1 + side], key) &&
            tests_key(comparator, operands[0], *key, side ? DIRECTION_EQ : DIRECTION_NE))
            return operands[2 - side];
        if (node->opcode != OP_OR || operands[!side]->opcode != OP_AND ||
            !read_key(comparator, operands[side], key))
            continue;
        for (int test = 0; test < 2; test++)
            if (tests_key(comparator, operands[!side]->operands[test], *key, DIRECTION_EQ))
                return operands[!side]->operands[!test];
    }
    return NULL;
}

// Returns how many keys there are, the most significant first, or 0 if the comparator has another form.
static int find_keys(Builder *builder, const Graph *graph, Node *const *rows, Key *keys) {
    Node **arguments = NEW_ARRAY(builder->arena, Node *, graph->parameter_count);
    Comparator comparator = {.sides = NEW_ARRAY(builder->arena, unsigned, graph->node_count)};
    for (int at = 0; at < graph->parameter_count; at++) {
        arguments[at] = rows[at / 2];
        comparator.sides[at] = at % 2 ? RIGHT_SIDE : LEFT_SIDE;
    }
    for (int at = 0; at < graph->node_count; at++)
        for (int operand = 0; operand < graph->nodes[at]->operand_count; operand++)
            comparator.sides[at] |= comparator.sides[graph->nodes[at]->operands[operand]->id];
    comparator.values = lift_nodes(builder, graph, arguments, shape_sizes(rows[0]->shape));
    const Node *node = comparator.values ? graph->results[0] : NULL;
    for (int count = 0; node && count < MAX_KEYS; count++) {
        if (read_key(&comparator, node, &keys[count]))
            return count + 1;
        node = read_tie_break(&comparator, node, &keys[count]);
    }
    return 0;
}

static int key_bits(Key key) {
    return key.value->shape.type == TYPE_PRED ? 1 : type_info[key.value->shape.type].bits;
}

static Node *with_constant(Builder *builder, Opcode opcode, Node *operand, uint64_t bits) {
    return build_binary(builder, opcode, operand, build_splat_bits(builder, operand->shape, bits));
}

// An unsigned integer of type `packed`, in the order of the key, that fits in key_bits.
static Node *encode_key(Builder *builder, Key key, ElementType packed) {
    const TypeInfo *info = &type_info[key.value->shape.type];
    int bits = key_bits(key);
    uint64_t sign = (uint64_t)1 << (bits - 1), flipped = key.is_descending ? low_ones(bits) : 0;
    Node *code = key.value;
    if (info->kind != KIND_PRED)
        code = build_bitcast_convert(builder, code, integer_type(bits, false));
    if (info->kind == KIND_FLOAT && info->exponent_bits + info->mantissa_bits < bits) {
        // Negative numbers run backwards. Unless the order is total, -0 lands on +0.
        Node *is_negative =
            build_compare(builder, DIRECTION_GE, code, build_splat_bits(builder, code->shape, sign));
        Node *backwards = build_unary(builder, key.is_total_order ? OP_NOT : OP_NEGATE, code);
        code = build_ternary(builder, OP_SELECT, is_negative, backwards,
                             with_constant(builder, OP_XOR, code, sign));
    }
    flipped ^= info->kind == KIND_SIGNED ? sign : 0;
    code = build_convert(builder, code, packed);
    return flipped ? with_constant(builder, OP_XOR, code, flipped) : code;
}

static Node *pack_keys(Builder *builder, const Key *keys, int count, int bits) {
    ElementType type = integer_type(bits < 8 ? 8 : bits, false);
    Node *packed = encode_key(builder, keys[0], type);
    for (int at = 1; at < count; at++) {
        packed = with_constant(builder, OP_SHIFT_LEFT, packed, (uint64_t)key_bits(keys[at]));
        packed = build_binary(builder, OP_OR, packed, encode_key(builder, keys[at], type));
    }
    return packed;
}

// Keys that do not fit in one word take several stable sorts, the least significant first.
static Node *order_by_keys(Builder *builder, const Key *keys, int count, int64_t kept) {
    Node *order = NULL;
    for (int end = count, start = count; end > 0; end = start) {
        int bits = 0;
        while (start > 0 && bits + key_bits(keys[start - 1]) <= 64)
            bits += key_bits(keys[--start]);
        Node *packed = pack_keys(builder, keys + start, end - start, bits);
        packed = order ? build_gather_rows(builder, packed, order) : packed;
        Node *step = build_argsort(builder, 1, &packed, NULL, kept);
        order = order ? build_gather_rows(builder, order, step) : step;
    }
    return order;
}

// The transpose that moves one dimension to another place.
static Node *move_dimension(Builder *builder, Node *operand, int from, int to) {
    IntegerBuffer permutation = {0};
    for (int at = 0, other = 0; at < operand->shape.rank; at++) {
        other += at != to && other == from;
        append(&permutation, at == to ? from : other++);
    }
    return build_transpose(builder, operand, integers_of(&permutation));
}

static Node *as_rows(Builder *builder, Node *operand, int dimension) {
    int64_t length = operand->shape.sizes[dimension];
    if (length > INT32_MAX)
        fail_at(builder->error, builder->position,
                "cannot sort %" PRId64 " elements in a row: the limit is %d", length, INT32_MAX);
    Node *moved = move_dimension(builder, operand, dimension, operand->shape.rank - 1);
    return build_reshape(builder, moved, INTEGERS(shape_elements(operand->shape) / length, length));
}

static Node *from_rows(Builder *builder, Node *rows, Shape shape, int dimension) {
    IntegerBuffer sizes = {0};
    for (int at = 0; at < shape.rank; at++)
        if (at != dimension)
            append(&sizes, shape.sizes[at]);
    append(&sizes, shape.sizes[dimension]);
    return move_dimension(builder, build_reshape(builder, rows, integers_of(&sizes)), shape.rank - 1,
                          dimension);
}

Node *decompose_sort(Builder *builder, const Node *node) {
    int count = node->operand_count, dimension = (int)attribute_value(node, SORT_DIMENSION);
    int64_t length = node->operands[0]->shape.sizes[dimension];
    if (length == 1 || !shape_elements(node->operands[0]->shape))
        return build_tuple(builder, count, node->operands);
    Node **rows = NEW_ARRAY(builder->arena, Node *, count);
    for (int at = 0; at < count; at++)
        rows[at] = as_rows(builder, node->operands[at], dimension);
    Key keys[MAX_KEYS];
    int key_count = find_keys(builder, node->graphs[0], rows, keys);
    if (key_count > 1 && !keys[key_count - 1].is_descending && counts_along(keys[key_count - 1].value, 1))
        key_count--; // A stable sort breaks ties by position anyway.
    Node *order = key_count ? order_by_keys(builder, keys, key_count, length)
                            : build_argsort(builder, count, rows, node->graphs[0], length);
    for (int at = 0; at < count; at++) {
        Shape shape = node->operands[at]->shape;
        Node *sorted = counts_along(node->operands[at], dimension)
                           ? build_convert(builder, order, shape.type)
                           : build_gather_rows(builder, rows[at], order);
        rows[at] = from_rows(builder, sorted, shape, dimension);
    }
    return build_tuple(builder, count, rows);
}

Node *decompose_top_k(Builder *builder, const Node *node) {
    int last = node->results[0].rank - 1;
    Node *results[2];
    if (!shape_elements(node->results[0])) {
        for (int at = 0; at < 2; at++)
            results[at] = build_splat_bits(builder, node->results[at], 0);
        return build_tuple(builder, 2, results);
    }
    Node *rows = as_rows(builder, node->operands[0], last);
    Key key = {rows, .is_descending = attribute_value(node, TOP_K_LARGEST), .is_total_order = true};
    Node *order = order_by_keys(builder, &key, 1, node->results[0].sizes[last]);
    results[0] = from_rows(builder, build_gather_rows(builder, rows, order), node->results[0], last);
    results[1] =
        from_rows(builder, build_convert(builder, order, node->results[1].type), node->results[1], last);
    return build_tuple(builder, 2, results);
}
