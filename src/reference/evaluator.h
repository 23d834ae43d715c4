// What the files of the reference evaluator share.
//
// One evaluator both runs a graph and bounds it. Every element is a range; when running, the two ends are
// the same memory.
#pragma once

#include "reference/range.h"
#include "reference/reference.h"
#include "reference/walk.h"

typedef struct Block Block;

// A shared, counted reference to an array. It is written only while there is no other reference.
typedef struct {
    ElementType type;
    char *low, *high; // The same where all elements are exact.
    Block *block;     // NULL if the memory is borrowed.
} Array;

typedef struct {
    bool is_bounding;
    bool is_for_gpu;    // The bounds allow for factors rounded as their op's precision permits.
    int depth;          // Of the graphs being evaluated.
    Block *scratch;     // A stack.
    ReferenceCall call; // Never set when bounding.
    void *call_state;
    Error *error;
} Evaluator;

// One node being evaluated. Its results are allocated, and not all are empty.
typedef struct {
    Evaluator *evaluator;
    const Node *node;
    const Array *operands, *results;
    Rounding rounding;
} Step;

static inline Range array_load(const Array *array, int64_t index) {
    Element low = load_element(array->type, array->low, index);
    return (Range){low, array->high == array->low ? low : load_element(array->type, array->high, index)};
}
static inline void array_store(const Array *array, int64_t index, Range range) {
    store_element(array->type, array->low, index, range.low);
    if (array->high != array->low)
        store_element(array->type, array->high, index, range.high);
}

// array.c
bool array_allocate(Evaluator *evaluator, Shape shape, Array *array);
Array array_borrow(ElementType type, const void *data);
Array array_share(Array array);
bool array_is_unshared(Array array);
void array_release(Array *array); // Harmless on a zeroed or released array.
void array_fill(const Array *array, int64_t count, Range range);
void array_copy(const Array *to, const Array *from, Shape shape);
// Zeroed memory that lasts until the current node is done. NULL on failure.
void *scratch_allocate(Evaluator *evaluator, int64_t count, size_t item_bytes);
void scratch_rewind(Evaluator *evaluator, const Block *mark);
#define SCRATCH(evaluator, Type, count) ((Type *)scratch_allocate(evaluator, count, sizeof(Type)))

// evaluator.c. These take over the references in `arguments` and `operands`, and zero them. They fill the
// zeroed `results`, which the caller releases even after a failure.
bool evaluate_graph(Evaluator *evaluator, const Graph *graph, Array *arguments, Array *results);
bool evaluate_node(Evaluator *evaluator, const Node *node, Rounding rounding, Array *operands,
                   Array *results);

// The results on the caller's arguments, to be passed to release_results. NULL on failure.
Array *evaluate_entry(Evaluator *evaluator, const Graph *graph, const void *const *arguments);
void release_results(Evaluator *evaluator, Array *results, int count);

// elementwise.c. A graph on scalars, set up once for many calls: fill `arguments`, call, read `results`.
typedef struct {
    Evaluator *evaluator;
    const Graph *graph;
    Rounding rounding;
    Range *arguments, *results;
    Array *arrays; // Set if the graph has more in it than scalar elementwise ops and constants.
} ScalarCall;

bool scalar_call_open(ScalarCall *call, const Step *step, int graph);
void scalar_call(ScalarCall *call); // A failure is left in the evaluator's error.

// Each of these leaves a failure in the evaluator's error.
void evaluate_elementwise(const Step *step);
void evaluate_map(const Step *step);
void evaluate_iota(const Step *step);
void evaluate_repacking(const Step *step); // A bitcast-convert that changes the rank.
void evaluate_rearrangement(const Step *step);
void evaluate_pad(const Step *step);
void evaluate_concatenate(const Step *step);
void evaluate_dynamic_slice(const Step *step); // And dynamic-update-slice.
void evaluate_gather(const Step *step);
void evaluate_scatter(const Step *step);
void evaluate_reduce(const Step *step);
void evaluate_reduce_window(const Step *step);
void evaluate_scan(const Step *step);
void evaluate_select_and_scatter(const Step *step);
void evaluate_dot(const Step *step);
void evaluate_convolution(const Step *step);
void evaluate_sort(const Step *step); // And topk and argsort.

// Whether this result of a reducer is one commutative op on its own pair of parameters.
bool is_monoid_result(const Graph *reducer, int result);
void leave_undetermined(const Node *node, const Array *results);
