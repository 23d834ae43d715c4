#include "ir/shape.h"

#include <inttypes.h>
#include <stdio.h>

Integers integers_copy(Arena *arena, Integers list) {
    return (Integers){list.count, COPY_ARRAY(arena, int64_t, list.values, list.count)};
}

bool integers_equal(Integers left, Integers right) {
    if (left.count != right.count)
        return false;
    for (int at = 0; at < left.count; at++)
        if (left.values[at] != right.values[at])
            return false;
    return true;
}

int integers_find(Integers list, int64_t value) {
    for (int at = 0; at < list.count; at++)
        if (list.values[at] == value)
            return at;
    return -1;
}

int64_t integers_product(Integers list) {
    uint64_t product = 1; // Unsigned, as the sizes before a 0 may be huge.
    for (int at = 0; at < list.count; at++)
        product *= (uint64_t)list.values[at];
    return (int64_t)product;
}

bool integers_are_identity(Integers list) {
    for (int at = 0; at < list.count; at++)
        if (list.values[at] != at)
            return false;
    return true;
}

int64_t shape_stride(Shape shape, int dimension) {
    return integers_product((Integers){shape.rank - dimension - 1, shape.sizes + dimension + 1});
}

ShapeText shape_text(Shape shape) {
    ShapeText result;
    char *at = result.text, *end = result.text + sizeof result.text;
    at += snprintf(at, (size_t)(end - at), "%s[", type_info[shape.type].name);
    for (int dimension = 0; dimension < shape.rank; dimension++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, dimension ? "," : "", shape.sizes[dimension]);
    snprintf(at, (size_t)(end - at), "]");
    return result;
}
