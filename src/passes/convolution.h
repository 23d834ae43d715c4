// A convolution described by the role of each dimension, for the passes that lay it out and lower it.
#pragma once

#include "passes/rebuild.h"
#include "target/target.h"

enum { MOST_SPATIAL = 10 };

// The last four are the first of a range, with one role for each spatial dimension.
enum {
    ROLE_GROUP,
    ROLE_BATCH,  // Within a group, as are the next two.
    ROLE_INPUT,  // Feature.
    ROLE_OUTPUT, // Feature.
    ROLE_PANEL,  // Of output features, which then count within it.
    ROLE_POSITION,
    ROLE_TAP = ROLE_POSITION + MOST_SPATIAL,
    ROLE_PHASE = ROLE_TAP + MOST_SPATIAL,
    ROLE_BAND = ROLE_PHASE + MOST_SPATIAL, // Of positions, which then count within it.
    ROLE_COUNT = ROLE_BAND + MOST_SPATIAL,
};

static inline bool role_is_among(int64_t role, int first) {
    return role >= first && role < first + MOST_SPATIAL;
}
static inline bool role_is_summed(int64_t role) {
    return role == ROLE_INPUT || role_is_among(role, ROLE_TAP);
}

// Roles are listed in the order of an array's dimensions. The group comes before the dimension that it
// divides, and only if there are several.
typedef struct {
    const Node *node;
    int spatial;
    int64_t sizes[ROLE_COUNT]; // The positions are the result's.
    IntegerBuffer input, kernel, result;
} Convolution;

// The list with this item, if it has it, moved to the end.
IntegerBuffer with_last(const IntegerBuffer *list, int64_t item);

Convolution describe_convolution(const Node *node);
double count_products(const Convolution *convolution); // Without those of inserted zeros.
// Whether it has more taps than positions, as when an image is the kernel and the result is the weights.
bool is_kernel_gradient(const Convolution *convolution);
// The last of these roles whose size is above 1, or -1.
int64_t contiguous_role(const Convolution *convolution, const IntegerBuffer *roles);
// The role that a CPU does best to put in vector lanes, counting the transposes that this needs. With
// `is_result_free`, the result may come in any order.
int choose_lane_role(const Target *target, const Convolution *convolution, bool is_result_free);

// The results along one dimension of a dilated input fall into phases: those `count` apart meet the input
// with the same taps. Neighbouring phases that read the same input elements make a run.
enum { MOST_RUNS = 64 }; // Of all dimensions multiplied.

typedef struct {
    int64_t phases;
    int64_t first_tap, tap_step; // Of its first phase, and from one phase to the next.
    int64_t taps;                // Of each phase. With none, its results are zero.
    int64_t offset;              // In the input, of the first window.
} Run;

typedef struct {
    int64_t count, positions; // The last phases may have a position more than the result wants.
    int64_t stride, dilation; // Of each phase's windows in the input.
    int64_t tap_stride;       // Between a phase's taps in the kernel.
    int64_t holes;            // That stay between the input's elements.
    int run_count;
    Run runs[MOST_RUNS];
} Phases;

// A dimension that would take more than `most_runs` keeps its holes, and is one phase.
void find_phases(const Convolution *convolution, int dimension, int most_runs, Phases *phases);
