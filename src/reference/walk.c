// Setting up walks, and the index arithmetic of windows.
#include "reference/walk.h"

static void count_steps(Walk *walk) {
    walk->count = integers_product((Integers){walk->rank, walk->sizes});
}

void walk_append(Walk *walk, int64_t size, int64_t stride) {
    walk->sizes[walk->rank] = size;
    walk->strides[walk->rank++] = stride;
    count_steps(walk);
}

Walk walk_along(Shape shape, Integers dimensions) {
    Walk walk = {.count = 1};
    for (int at = 0; at < dimensions.count; at++)
        walk_append(&walk, shape.sizes[dimensions.values[at]],
                    shape_stride(shape, (int)dimensions.values[at]));
    return walk;
}

Walk walk_across(Shape shape, Integers dimensions) {
    IntegerBuffer others = {0};
    for (int at = 0; at < shape.rank; at++)
        if (integers_find(dimensions, at) < 0)
            append(&others, at);
    return walk_along(shape, integers_of(&others));
}

Walk walk_all(Shape shape) {
    return walk_across(shape, (Integers){0});
}

void walk_narrow(Walk *walk, int axis, int64_t start, int64_t size, int64_t step) {
    // A start or step that is never used may be large enough to overflow.
    walk->offset += size > 0 ? start * walk->strides[axis] : 0;
    walk->strides[axis] *= size > 1 ? step : 0;
    walk->sizes[axis] = size;
    count_steps(walk);
}

int64_t window_source(const Node *node, const Walk *operand, const int64_t *position, const int64_t *tap) {
    const Integers *window = node->attributes;
    int64_t offset = 0;
    for (int axis = 0; axis < operand->rank; axis++) {
        int64_t base_dilation = window[WINDOW_BASE_DILATIONS].values[axis];
        int64_t index = position[axis] * window[WINDOW_STRIDES].values[axis] +
                        tap[axis] * window[WINDOW_DILATIONS].values[axis] -
                        window[WINDOW_PAD_LOW].values[axis];
        if (base_dilation > 1)
            index = index % base_dilation ? -1 : index / base_dilation;
        if (index < 0 || index >= operand->sizes[axis])
            return -1;
        offset += index * operand->strides[axis];
    }
    return offset;
}
