// A record is the target, the counts of operands and results, each array, and then the configuration.
// Bytes are stored as their count and then padded to whole words, with at least one NUL.
#include "ir/custom_call.h"

#include "ir/verify.h"

#include <stdlib.h>
#include <string.h>

const Shape token_shape = {TYPE_PRED, 1, (const int64_t[]){0}};

typedef struct {
    Builder *builder;
    const char *target;
    LIST(int64_t) words;
} Writer;

static bool refuse(const Writer *writer, const char *cause) {
    return fail_at(writer->builder->error, writer->builder->position, "the custom call '%.100s' %s",
                   writer->target, cause);
}

static void put_word(Writer *writer, int64_t word) {
    PUSH(writer->builder->arena, &writer->words, word);
}

static bool put_bytes(Writer *writer, const void *bytes, int64_t count) {
    if (count > MOST_ATTRIBUTE_BYTES - writer->words.count * (int64_t)sizeof(int64_t))
        return refuse(writer, "has over 64 MiB of attributes");
    put_word(writer, count);
    int first = writer->words.count;
    for (int64_t at = 0; at <= count; at += sizeof(int64_t))
        put_word(writer, 0);
    if (count)
        memcpy(writer->words.items + first, bytes, (size_t)count);
    return true;
}

static void put_integers(Writer *writer, Integers list) {
    put_word(writer, list.count);
    for (int at = 0; at < list.count; at++)
        put_word(writer, list.values[at]);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const CallAttribute *)left)->name, ((const CallAttribute *)right)->name);
}

static bool is_attribute_type(ElementType type) {
    return type_for_arithmetic(type) == type && !type_is_complex(type);
}

static bool put_attribute(Writer *writer, const CallAttribute *attribute, int depth) {
    const char *name = depth ? attribute->name : "";
    bool is_typed = attribute->kind == CALL_SCALAR || attribute->kind == CALL_ARRAY;
    int64_t count = attribute->kind == CALL_SCALAR ? 1 : attribute->count;
    if (!put_bytes(writer, name, (int64_t)strlen(name)))
        return false;
    if (is_typed && !is_attribute_type(attribute->type))
        return refuse(writer,
                      "has an attribute that is not a pred, an integer of 8 to 64 bits, an f32 or an f64");
    put_word(writer, attribute->kind);
    put_word(writer, is_typed ? attribute->type : TYPE_U8);
    if (attribute->kind != CALL_DICTIONARY)
        return put_bytes(writer, attribute->data, count * (is_typed ? type_bytes(attribute->type) : 1));
    if (depth == MAX_ATTRIBUTE_DEPTH)
        return refuse(writer, "has dictionaries nested over 32 deep");
    put_word(writer, count);
    if (!count)
        return true;
    CallAttribute *entries = COPY_ARRAY(writer->builder->arena, CallAttribute, attribute->data, count);
    qsort(entries, (size_t)count, sizeof *entries, compare_names);
    for (int64_t at = 0; at < count; at++)
        if ((at && !compare_names(&entries[at - 1], &entries[at]) &&
             !refuse(writer, "has two attributes of one name")) ||
            !put_attribute(writer, &entries[at], depth + 1))
            return false;
    return true;
}

// The dimensions from major to minor. False unless the layout names each once.
static bool find_memory_order(const CallArray *array, IntegerBuffer *order) {
    int rank = array->shape.rank, count = array->is_token ? 0 : array->layout.count;
    uint64_t seen = 0;
    order->count = 0;
    for (int at = 0; at < rank && (!count || count == rank); at++) {
        int64_t dimension = count ? array->layout.values[rank - 1 - at] : at;
        if (dimension < 0 || dimension >= rank || seen >> dimension & 1)
            return false;
        seen |= (uint64_t)1 << dimension;
        append(order, dimension);
    }
    return !count || count == rank;
}

// Also gives the shape of the array as it lies in memory.
static bool put_array(Writer *writer, const CallArray *array, IntegerBuffer *order, Shape *stored) {
    Builder *builder = writer->builder;
    if (!verify_shape(array->shape, builder->position, builder->error))
        return false;
    if (!find_memory_order(array, order))
        return refuse(writer, "has a layout that does not name each dimension once");
    IntegerBuffer sizes = {0}, layout = {0};
    for (int at = 0; at < order->count; at++) {
        append(&sizes, array->shape.sizes[order->values[at]]);
        append(&layout, order->values[order->count - 1 - at]);
    }
    *stored = shape_of(array->shape.type, integers_copy(builder->arena, integers_of(&sizes)));
    put_word(writer, array->shape.type);
    put_integers(writer, shape_sizes(array->shape));
    put_integers(writer, integers_are_identity(integers_of(order)) ? (Integers){0} : integers_of(&layout));
    put_word(writer, array->is_token);
    put_word(writer, array->is_aliased ? array->operand : -1);
    return arena_has_room(builder->arena, builder->error);
}

static Node *restore_order(Builder *builder, const CallArray *array, Node *stored) {
    IntegerBuffer order, inverse = {.count = array->shape.rank};
    find_memory_order(array, &order);
    for (int at = 0; at < order.count; at++)
        inverse.values[order.values[at]] = at;
    return build_transpose(builder, stored, integers_of(&inverse));
}

Node *build_custom_call(Builder *builder, const CustomCall *call, Node *const *operands) {
    Arena *arena = builder->arena;
    Writer writer = {.builder = builder, .target = call->target};
    Node **values = NEW_ARRAY(arena, Node *, call->operand_count + call->result_count);
    Shape *shapes = NEW_ARRAY(arena, Shape, call->result_count), stored;
    int64_t *aliases = NEW_ARRAY(arena, int64_t, call->result_count), has_effect = call->has_side_effect;
    IntegerBuffer order;
    if (!put_bytes(&writer, call->target, (int64_t)strlen(call->target)))
        return NULL;
    put_word(&writer, call->operand_count);
    put_word(&writer, call->result_count);
    for (int at = 0; at < call->operand_count; at++) {
        CallArray array = call->operands[at];
        array.shape = operands[at]->shape;
        if (!put_array(&writer, &array, &order, &stored))
            return NULL;
        values[at] = build_transpose(builder, operands[at], integers_of(&order));
        has_effect |= array.is_token;
    }
    for (int at = 0; at < call->result_count; at++) {
        const CallArray *array = &call->results[at];
        if ((array->is_aliased && array->operand < 0 && !refuse(&writer, "aliases a negative operand")) ||
            !put_array(&writer, array, &order, &shapes[at]))
            return NULL;
        aliases[at] = array->is_aliased ? array->operand : -1;
        has_effect |= array->is_token;
    }
    if (!put_attribute(&writer, &call->configuration, 0))
        return NULL;
    Integers attributes[] = {[CUSTOM_CALL_RECORD] = {writer.words.count, writer.words.items},
                             [CUSTOM_CALL_ALIASES] = {call->result_count, aliases},
                             [CUSTOM_CALL_HAS_EFFECT] = {1, &has_effect}};
    Node prototype = {.opcode = OP_CUSTOM_CALL,
                      .results = shapes,
                      .result_count = call->result_count,
                      .operand_count = call->operand_count,
                      .operands = values,
                      .attributes = attributes,
                      .position = builder->position};
    if (!verify_node(&prototype, builder->error))
        return NULL;
    Node *node = build_node(builder, &prototype), **results = values + call->operand_count;
    for (int at = 0; at < call->result_count; at++)
        results[at] = restore_order(builder, &call->results[at], build_result(builder, node, at));
    return build_tuple(builder, call->result_count, results);
}

static const char *take_bytes(const int64_t **next, int64_t *count) {
    *count = *(*next)++;
    const char *bytes = (const char *)*next;
    *next += *count / (int64_t)sizeof(int64_t) + 1;
    return bytes;
}

static Integers take_integers(const int64_t **next) {
    Integers list = {(int)**next, *next + 1};
    *next += 1 + list.count;
    return list;
}

static CallAttribute take_attribute(Arena *arena, const int64_t **next) {
    CallAttribute attribute = {.name = take_bytes(next, &(int64_t){0})};
    attribute.kind = (CallAttributeKind) * (*next)++;
    attribute.type = (ElementType) * (*next)++;
    if (attribute.kind != CALL_DICTIONARY) {
        attribute.data = take_bytes(next, &attribute.count);
        attribute.count /= type_bytes(attribute.type);
        return attribute;
    }
    attribute.count = *(*next)++;
    CallAttribute *entries = NEW_ARRAY(arena, CallAttribute, attribute.count);
    for (int64_t at = 0; at < attribute.count; at++)
        entries[at] = take_attribute(arena, next);
    attribute.data = entries;
    return attribute;
}

const char *custom_call_target(const Node *node) {
    const int64_t *record = node->attributes[CUSTOM_CALL_RECORD].values;
    return take_bytes(&record, &(int64_t){0});
}

CustomCall custom_call_of(Arena *arena, const int64_t *record) {
    CustomCall call = {.target = take_bytes(&record, &(int64_t){0})};
    call.operand_count = (int)*record++;
    call.result_count = (int)*record++;
    CallArray *arrays = NEW_ARRAY(arena, CallArray, call.operand_count + call.result_count);
    for (CallArray *array = arrays; array < arrays + call.operand_count + call.result_count; array++) {
        ElementType type = (ElementType)*record++;
        array->shape = shape_of(type, take_integers(&record));
        array->layout = take_integers(&record);
        array->is_token = *record++;
        array->operand = (int)*record++;
        array->is_aliased = array->operand >= 0;
    }
    call.operands = arrays;
    call.results = arrays + call.operand_count;
    call.configuration = take_attribute(arena, &record);
    return call;
}
