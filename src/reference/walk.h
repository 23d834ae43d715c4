// Walks: visiting a strided box of an array's elements in row-major order.
#pragma once

#include "ir/graph.h"

typedef struct {
    int rank;
    int64_t count;  // Of the steps that bring the walk back to where it began.
    int64_t offset; // Of the current element. Adding to it moves the whole box.
    int64_t sizes[MAX_RANK], strides[MAX_RANK], index[MAX_RANK];
} Walk;

Walk walk_all(Shape shape);
Walk walk_along(Shape shape, Integers dimensions);  // In the order given.
Walk walk_across(Shape shape, Integers dimensions); // Along all the others.
void walk_append(Walk *walk, int64_t size, int64_t stride);
// Keeps `size` positions of one axis: start, start + step...
void walk_narrow(Walk *walk, int axis, int64_t start, int64_t size, int64_t step);

static inline void walk_step(Walk *walk) {
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        if (++walk->index[axis] < walk->sizes[axis]) {
            walk->offset += walk->strides[axis];
            return;
        }
        walk->offset -= walk->strides[axis] * (walk->index[axis] - 1);
        walk->index[axis] = 0;
    }
}

// Goes once around a walk. Leaving early leaves the walk midway.
#define WALK(walk)                                                                                           \
    for (int64_t walk##_left = (walk).count; walk##_left > 0; walk##_left--, walk_step(&(walk)))

// The offset in `operand`, a walk along the windowed dimensions, that a node's window reads at this
// position and tap. It is -1 for padding and for the holes of a base dilation.
int64_t window_source(const Node *node, const Walk *operand, const int64_t *position, const int64_t *tap);
