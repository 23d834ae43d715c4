// Shapes: an element type and sizes. Arrays are always dense and row-major; the IR has no layouts and
// no tuples. A pass that wants another physical order inserts a transpose.
#pragma once

#include "base/arena.h"
#include "ir/type.h"

// Sliding windows double a rank, and a set of dimensions must fit in one word.
enum { MAX_INPUT_RANK = 30, MAX_RANK = 64 };

typedef struct {
    int count;
    const int64_t *values;
} Integers;

// A list that lives as long as the enclosing block.
#define INTEGERS(...)                                                                                        \
    ((Integers){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]){__VA_ARGS__}})

// Room to put a list of dimensions or sizes together on the stack.
typedef struct {
    int count;
    int64_t values[MAX_RANK];
} IntegerBuffer;

static inline void append(IntegerBuffer *buffer, int64_t value) {
    buffer->values[buffer->count++] = value;
}
static inline Integers integers_of(const IntegerBuffer *buffer) {
    return (Integers){buffer->count, buffer->values};
}

Integers integers_copy(Arena *arena, Integers list);
bool integers_equal(Integers left, Integers right);
int integers_find(Integers list, int64_t value); // The position, or -1.
int64_t integers_product(Integers list);
bool integers_are_identity(Integers list); // 0, 1, 2...

typedef struct {
    ElementType type;
    int rank;
    const int64_t *sizes;
} Shape;

static inline Shape shape_of(ElementType type, Integers sizes) {
    return (Shape){type, sizes.count, sizes.values};
}
static inline Integers shape_sizes(Shape shape) {
    return (Integers){shape.rank, shape.sizes};
}
static inline Shape shape_with_type(Shape shape, ElementType type) {
    return (Shape){type, shape.rank, shape.sizes};
}
static inline int64_t shape_elements(Shape shape) {
    return integers_product(shape_sizes(shape));
}
static inline int64_t shape_bytes(Shape shape) {
    return shape_elements(shape) * type_bytes(shape.type);
}
static inline bool shapes_equal(Shape left, Shape right) {
    return left.type == right.type && integers_equal(shape_sizes(left), shape_sizes(right));
}

// How many elements lie between neighbours along a dimension.
int64_t shape_stride(Shape shape, int dimension);

// "f32[2,3]", by value so that it can stand in an argument list: shape_text(shape).text.
typedef struct {
    char text[MAX_RANK * 21 + 20];
} ShapeText;
ShapeText shape_text(Shape shape);
