// Plays the program's allocations through a best-fit allocator, ahead of time.
#include "plan/plan.h"

#include "base/integer.h"

#include <string.h>

typedef struct {
    int64_t start, end;
} Gap;

typedef struct {
    Arena *arena;
    LIST(Gap) gaps; // Ascending, and none touches the next.
    int64_t top;
} Heap;

static void remove_gap(Heap *heap, int at) {
    memmove(&heap->gaps.items[at], &heap->gaps.items[at + 1],
            (size_t)(--heap->gaps.count - at) * sizeof(Gap));
}

static int64_t take(Heap *heap, int64_t bytes) {
    Gap *best = NULL;
    FOR_EACH (gap, heap->gaps)
        if (gap->end - gap->start >= bytes && (!best || gap->end - gap->start < best->end - best->start))
            best = gap;
    if (!best) { // Grow, taking in a gap at the top.
        int64_t start = heap->top;
        if (heap->gaps.count && heap->gaps.items[heap->gaps.count - 1].end == heap->top)
            start = heap->gaps.items[--heap->gaps.count].start;
        heap->top = start + bytes;
        return start;
    }
    int64_t start = best->start;
    best->start += bytes;
    if (best->start == best->end)
        remove_gap(heap, (int)(best - heap->gaps.items));
    return start;
}

static void give_back(Heap *heap, Gap freed) {
    int at = heap->gaps.count;
    PUSH(heap->arena, &heap->gaps, freed);
    Gap *gaps = heap->gaps.items;
    for (; at && gaps[at - 1].start > freed.start; at--)
        gaps[at] = gaps[at - 1];
    gaps[at] = freed;
    for (int left = at; left >= at - 1; left--)
        if (left >= 0 && left + 1 < heap->gaps.count && gaps[left].end == gaps[left + 1].start) {
            gaps[left].end = gaps[left + 1].end;
            remove_gap(heap, left + 1);
        }
}

bool place_temporaries(Arena *arena, Plan *plan, int times, Error *error) {
    Buffers *born = NEW_ARRAY(arena, Buffers, times), *dying = NEW_ARRAY(arena, Buffers, times);
    FOR_EACH (buffer, plan->buffers)
        if ((*buffer)->kind == SLOT_TEMPORARY && (*buffer)->bytes) {
            PUSH(arena, &born[(*buffer)->first], *buffer);
            PUSH(arena, &dying[larger((*buffer)->first, (*buffer)->last)], *buffer);
        }
    Heap heap = {.arena = arena};
    for (int time = 0; time < times; time++) {
        FOR_EACH (buffer, born[time]) {
            (*buffer)->place = take(&heap, round_up((*buffer)->bytes, BUFFER_ALIGNMENT));
            if (heap.top >> 61)
                return fail(error, "out of memory: the program's temporaries need over 2^61 bytes");
        }
        FOR_EACH (buffer, dying[time])
            give_back(&heap, (Gap){(*buffer)->place,
                                   (*buffer)->place + round_up((*buffer)->bytes, BUFFER_ALIGNMENT)});
    }
    plan->temporary_bytes = heap.top;
    return true;
}
