// What a convolution's shape says about how to run it: its roles, its phases, and what goes in the lanes.
#include "passes/convolution.h"

#include "base/integer.h"
#include "passes/contraction.h"

#include <math.h>

enum { LARGEST_SPLIT_DILATION = 1024 };

IntegerBuffer with_last(const IntegerBuffer *list, int64_t item) {
    IntegerBuffer moved = {0};
    for (int at = 0; at < list->count; at++)
        if (list->values[at] != item)
            append(&moved, list->values[at]);
    if (moved.count < list->count)
        append(&moved, item);
    return moved;
}

static IntegerBuffer roles_of(Integers labels, int first, int second, int spatial, int grouped) {
    IntegerBuffer roles = {0};
    for (int at = 0; at < labels.count; at++) {
        int label = integers_find(labels, at);
        int role = label == 0 ? first : label == 1 ? second : spatial + label - 2;
        if (role == grouped)
            append(&roles, ROLE_GROUP);
        append(&roles, role);
    }
    return roles;
}

Convolution describe_convolution(const Node *node) {
    Integers input = node->attributes[CONVOLUTION_INPUT], kernel = node->attributes[CONVOLUTION_KERNEL],
             result = node->attributes[CONVOLUTION_OUTPUT];
    int64_t batch_groups = attribute_value(node, CONVOLUTION_BATCH_GROUPS);
    int64_t groups = batch_groups * attribute_value(node, CONVOLUTION_FEATURE_GROUPS);
    int in_input = groups == 1 ? -1 : batch_groups > 1 ? ROLE_BATCH : ROLE_INPUT;
    int in_others = groups == 1 ? -1 : ROLE_OUTPUT;
    Convolution convolution = {.node = node,
                               .spatial = node->shape.rank - 2,
                               .input = roles_of(input, ROLE_BATCH, ROLE_INPUT, ROLE_POSITION, in_input),
                               .kernel = roles_of(kernel, ROLE_OUTPUT, ROLE_INPUT, ROLE_TAP, in_others),
                               .result = roles_of(result, ROLE_BATCH, ROLE_OUTPUT, ROLE_POSITION, in_others)};
    int64_t *sizes = convolution.sizes;
    for (int role = 0; role < ROLE_COUNT; role++)
        sizes[role] = 1;
    sizes[ROLE_GROUP] = groups;
    sizes[ROLE_BATCH] = node->shape.sizes[result.values[0]];
    sizes[ROLE_INPUT] = node->operands[1]->shape.sizes[kernel.values[1]];
    sizes[ROLE_OUTPUT] = node->shape.sizes[result.values[1]] / groups;
    for (int at = 0; at < convolution.spatial; at++) {
        sizes[ROLE_POSITION + at] = node->shape.sizes[result.values[2 + at]];
        sizes[ROLE_TAP + at] = node->attributes[WINDOW_SIZES].values[at];
    }
    return convolution;
}

static int64_t extent_of(const Convolution *convolution, int first_role) {
    return integers_product((Integers){convolution->spatial, convolution->sizes + first_role});
}

double count_products(const Convolution *convolution) {
    const Node *node = convolution->node;
    double products = (double)shape_elements(node->shape) * (double)convolution->sizes[ROLE_INPUT];
    for (int at = 0; at < convolution->spatial; at++)
        products *= (double)convolution->sizes[ROLE_TAP + at] /
                    (double)node->attributes[WINDOW_BASE_DILATIONS].values[at];
    return products;
}

bool is_kernel_gradient(const Convolution *convolution) {
    Integers batch = convolution->node->attributes[CONVOLUTION_INPUT];
    int64_t taps = extent_of(convolution, ROLE_TAP), positions = extent_of(convolution, ROLE_POSITION);
    return taps > positions && (taps > 25 || batch.values[0] > batch.values[1]);
}

int64_t contiguous_role(const Convolution *convolution, const IntegerBuffer *roles) {
    for (int at = roles->count - 1; at >= 0; at--) {
        int64_t role = roles->values[at];
        bool is_image = roles == &convolution->input && role_is_among(role, ROLE_POSITION);
        if (convolution->sizes[role] > 1 || (is_image && convolution->sizes[role + MOST_SPATIAL] > 1))
            return role;
    }
    return -1;
}

// The share of the processor's multiply-adds that do useful work.
static double efficiency(const Convolution *convolution, int role, int lanes) {
    const int64_t *sizes = convolution->sizes;
    const Integers *window = convolution->node->attributes;
    int64_t extent = sizes[role], rows = sizes[ROLE_BATCH] * extent_of(convolution, ROLE_POSITION);
    double filled = (double)extent / (double)round_up(extent, lanes);
    // A register tile needs a second dimension, along which the loaded vectors are used again.
    int64_t reuses = role == ROLE_GROUP ? 1 : role == ROLE_OUTPUT ? rows : sizes[ROLE_OUTPUT];
    double share = filled * (reuses >= 4 ? 1 : 0.45) * (extent <= lanes ? 0.75 : 1);
    if (role < ROLE_POSITION)
        return share * (role == ROLE_OUTPUT || role == ROLE_GROUP ? 1 : 0.85);
    bool is_tap = role >= ROLE_TAP;
    int dimension = role - (is_tap ? ROLE_TAP : ROLE_POSITION);
    int64_t step = window[is_tap ? WINDOW_DILATIONS : WINDOW_STRIDES].values[dimension];
    int64_t holes = window[WINDOW_BASE_DILATIONS].values[dimension];
    if (holes > 1) {
        extent = ceiling_divide(extent, holes);
        share *= 0.8 * (double)extent / (double)round_up(extent, lanes) / filled;
    }
    return share * 0.75 / fmin((double)step, 8); // Windows are not aligned, and strides take shuffles.
}

static double lane_cycles(const Target *target, const Convolution *convolution, int role,
                          bool is_result_free) {
    const Node *node = convolution->node;
    int lanes = target->vector_bytes / type_bytes(sum_type(node));
    double results = (double)shape_elements(node->shape);
    double cycles = count_products(convolution) / (2 * lanes * efficiency(convolution, role, lanes));
    if (role_is_summed(role))
        cycles += results * 4;
    int in_input = role_is_among(role, ROLE_TAP) ? role - MOST_SPATIAL : role;
    const IntegerBuffer *arrays[] = {&convolution->input, &convolution->kernel, &convolution->result};
    for (int at = 0; at < (is_result_free ? 2 : 3); at++) {
        int wanted = at ? role : in_input;
        if (integers_find(integers_of(arrays[at]), wanted) >= 0 &&
            contiguous_role(convolution, arrays[at]) != wanted)
            cycles += (at < 2 ? (double)shape_elements(node->operands[at]->shape) : results) * 6 / lanes;
    }
    return cycles;
}

int choose_lane_role(const Target *target, const Convolution *convolution, bool is_result_free) {
    int best = ROLE_OUTPUT;
    double fewest = INFINITY;
    for (int role = 0; role < ROLE_PHASE; role++) {
        double cycles =
            convolution->sizes[role] > 1 ? lane_cycles(target, convolution, role, is_result_free) : INFINITY;
        if (cycles < fewest) {
            best = role;
            fewest = cycles;
        }
    }
    return best;
}

static bool extends_run(Run *run, Run phase) {
    int64_t step = phase.first_tap - run->first_tap;
    bool is_in_step = run->phases == 1 ? step != 0 : step == run->phases * run->tap_step;
    if (phase.taps != run->taps || (phase.taps && (phase.offset != run->offset || !is_in_step)))
        return false;
    run->tap_step = step / run->phases++;
    return true;
}

// Result p meets tap t at p * stride + t * dilation - padding, which is an element if the spacing divides it.
void find_phases(const Convolution *convolution, int dimension, int most_runs, Phases *phases) {
    const Integers *window = convolution->node->attributes;
    int64_t stride = window[WINDOW_STRIDES].values[dimension], low = window[WINDOW_PAD_LOW].values[dimension];
    int64_t dilation = window[WINDOW_DILATIONS].values[dimension];
    int64_t spacing = window[WINDOW_BASE_DILATIONS].values[dimension];
    int64_t results = convolution->sizes[ROLE_POSITION + dimension];
    int64_t taps = convolution->sizes[ROLE_TAP + dimension];
    *phases = (Phases){.count = larger(smaller(spacing / common_divisor(stride, spacing), results), 1),
                       .stride = stride / common_divisor(stride, spacing),
                       .dilation = dilation / common_divisor(dilation, spacing),
                       .tap_stride = spacing / common_divisor(dilation, spacing)};
    phases->positions = ceiling_divide(results, phases->count);
    bool is_split = spacing <= LARGEST_SPLIT_DILATION;
    for (int64_t at = 0; is_split && at < phases->count; at++) {
        int64_t start = at * stride - low, tap = 0, limit = smaller(taps, phases->tap_stride);
        while (tap < limit && (start + tap * dilation) % spacing)
            tap++;
        Run phase = {.phases = 1};
        if (tap < limit)
            phase = (Run){1, tap, 0, ceiling_divide(taps - tap, phases->tap_stride),
                          (start + tap * dilation) / spacing};
        if (phases->run_count && extends_run(&phases->runs[phases->run_count - 1], phase))
            continue;
        is_split = phases->run_count < most_runs;
        if (is_split)
            phases->runs[phases->run_count++] = phase;
    }
    if (!is_split)
        *phases = (Phases){1, results, stride, dilation, 1, spacing - 1, 1, {{1, 0, 0, taps, -low}}};
}
