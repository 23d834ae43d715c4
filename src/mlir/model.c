#include "mlir/model.h"

#include "base/integer.h"

#include <string.h>

enum { LONGEST_INTEGER_LIST = 2 * MAX_RANK }; // Padding has two numbers for each dimension.

Text mlir_normal_name(Text name) {
    static const char *const dialects[] = {"vhlo", "stablehlo", "mhlo", "func", "builtin"};
    const char *dot = name.length ? memchr(name.start, '.', name.length) : NULL;
    Text dialect = {name.start, dot ? (size_t)(dot - name.start) : 0};
    if (text_find(dialect, dialects, COUNT_OF(dialects)) < 0)
        return name;
    name = (Text){name.start + dialect.length + 1, name.length - dialect.length - 1};
    if (text_is(dialect, "vhlo") && name.length > 3 && memcmp(name.start + name.length - 3, "_v", 2) == 0)
        name.length -= 3;
    return name;
}

// Booleans come as one bit each, as one byte each, or as one byte of equal bits for a splat.
bool mlir_unpack_tensor(Arena *arena, const uint8_t *raw, int64_t size, MlirAttribute *tensor, Error *error) {
    Shape shape = tensor->type->shape;
    int64_t length = shape_bytes(shape);
    bool is_pred = shape.type == TYPE_PRED;
    bool is_packed = is_pred && size == ceiling_divide(length, 8) && size != length;
    tensor->is_splat = size == type_bytes(shape.type) && (!is_packed || *raw == 0 || *raw == 0xFF);
    if (tensor->is_splat)
        length = size;
    else if (!is_packed && size != length)
        return false;
    uint8_t *data = arena_try_allocate(arena, (size_t)length, error);
    if (data && length && !is_pred)
        memcpy(data, raw, (size_t)length);
    for (int64_t at = 0; data && is_pred && at < length; at++)
        data[at] = is_packed ? raw[at / 8] >> at % 8 & 1 : raw[at] != 0;
    tensor->data = data;
    return data;
}

const MlirAttribute *mlir_find(MlirEntries entries, const char *name) {
    FOR_EACH (entry, entries)
        if (text_is(entry->name, name))
            return entry->value;
    return NULL;
}

static bool holds_integers(const MlirAttribute *attribute, MlirAttributeKind kind) {
    return attribute && attribute->kind == kind && attribute->type->kind != MLIR_TYPE_UNSUPPORTED &&
           type_info[attribute->type->shape.type].kind <= KIND_UNSIGNED;
}

bool mlir_integer(const MlirAttribute *attribute, int64_t *value) {
    if (!holds_integers(attribute, MLIR_NUMBER))
        return false;
    *value = bits_to_integer(attribute->type->shape.type, attribute->bits);
    return true;
}

static bool collect_integers(const MlirAttribute *attribute, int levels, int64_t *values, int *count) {
    if (attribute->kind == MLIR_LIST) {
        if (!levels || attribute->entries.count > LONGEST_INTEGER_LIST)
            return false;
        FOR_EACH (entry, attribute->entries)
            if (!collect_integers(entry->value, levels - 1, values, count))
                return false;
        return true;
    }
    if (!holds_integers(attribute, MLIR_TENSOR)) {
        int at = (*count)++;
        return at < LONGEST_INTEGER_LIST && mlir_integer(attribute, &values[at]);
    }
    Shape shape = attribute->type->shape;
    int64_t length = shape_elements(shape);
    if (length > LONGEST_INTEGER_LIST - *count || (length && !attribute->data))
        return false;
    for (int at = 0; at < length; at++)
        values[(*count)++] =
            bits_to_integer(shape.type, load_bits(shape.type, attribute->data, attribute->is_splat ? 0 : at));
    return true;
}

bool mlir_integers(Arena *arena, const MlirAttribute *attribute, Integers *list) {
    int64_t values[LONGEST_INTEGER_LIST];
    int count = 0;
    if (!attribute || !collect_integers(attribute, 2, values, &count))
        return false;
    *list = integers_copy(arena, (Integers){count, values});
    return true;
}
