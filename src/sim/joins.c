// Finds where the lanes that part at a branch meet again: at its immediate post-dominator.
//
// This is Cooper, Harvey and Kennedy's iteration, on the reversed graph of instructions. Paths that never
// end (a trap, an endless loop) are left out, so they keep no other lanes apart.
#include "sim/ptx.h"

typedef struct {
    int successors[2];
    int first_edge, next_edges[2]; // Lists of incoming edges, each 2 * source + side + 1. 0 ends a list.
    int order;                     // In post-order from the end, from 1. 0 if not reached.
    int parent, join;
} Point;

// Returns how many points lead to the end, and lists them in post-order.
static int order_points(Point *points, int end, int *ordered) {
    int count = 0;
    points[end].parent = points[end].order = -1;
    for (int at = end; at >= 0;) {
        int edge = points[at].first_edge - 1;
        if (edge < 0) {
            ordered[count] = at;
            points[at].order = ++count;
            at = points[at].parent;
            continue;
        }
        Point *source = &points[edge / 2];
        points[at].first_edge = source->next_edges[edge % 2];
        if (!source->order) {
            source->order = -1;
            source->parent = at;
            at = edge / 2;
        }
    }
    return count;
}

static int meeting_of(const Point *points, int left, int right) {
    if (left < 0 || points[left].join < 0)
        return right;
    if (right < 0 || points[right].join < 0)
        return left;
    while (left != right)
        if (points[left].order < points[right].order)
            left = points[left].join;
        else
            right = points[right].join;
    return left;
}

void ptx_find_joins(Arena *arena, PtxKernel *kernel) {
    size_t mark = arena->used;
    int end = kernel->code.count, *ordered = NEW_ARRAY(arena, int, end + 1);
    Point *points = NEW_ARRAY(arena, Point, end + 1);
    for (int at = 0; at < end; at++) {
        const Instruction *instruction = &kernel->code.items[at];
        bool leaves = instruction->action == DO_BRANCH || instruction->action == DO_TRAP;
        points[at].join = -1;
        points[at].successors[0] = !leaves || instruction->guard ? at + 1 : -1;
        points[at].successors[1] = instruction->action == DO_BRANCH ? instruction->target : -1;
        for (int side = 0; side < 2; side++)
            if (points[at].successors[side] >= 0) {
                Point *next = &points[points[at].successors[side]];
                points[at].next_edges[side] = next->first_edge;
                next->first_edge = 2 * at + side + 1;
            }
    }
    points[end].join = end;
    int count = order_points(points, end, ordered);
    for (bool changed = true; changed;) {
        changed = false;
        for (int rank = count - 2; rank >= 0; rank--) {
            Point *point = &points[ordered[rank]];
            int join = meeting_of(points, point->successors[0], point->successors[1]);
            changed |= join != point->join;
            point->join = join;
        }
    }
    for (int at = 0; at < end; at++)
        kernel->code.items[at].join = points[at].join < 0 ? end : points[at].join;
    arena_rewind(arena, mark);
}
