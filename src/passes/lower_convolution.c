// A convolution as sums of products, with its input seen through sliding windows.
//
// A dilated input is never built. Each run of phases is a sum of its own over the taps that meet elements,
// and the sums are interleaved. On a CPU, the arrays are first put in the order that the lanes want.
#include "base/integer.h"
#include "passes/contraction.h"
#include "passes/convolution.h"
#include "passes/window.h"

#include <stdlib.h>

enum {
    FEWEST_PANEL_ROWS = 48,
    FEWEST_BANDS = 8,
    MOST_UNROLLED_TERMS = 9,
    MOST_PADDED_READS = 4,
    FEWEST_WIDENED_READS = 16,
    MOST_BAND_COPIES = 3,
    LONGEST_UNPACKED_ROW_BYTES = 512
};

// An array with a role for each dimension.
typedef struct {
    Node *value;
    IntegerBuffer roles;
} Array;

typedef struct {
    Builder *builder;
    const Target *target;
    Convolution convolution;
    ElementType type; // Of the sums.
    FactorFormat format;
    int lane_role; // -1 on a GPU.
    int64_t panels, bands;
    bool is_cropped; // The phases give more results than are wanted.
    Phases *phases;  // For each spatial dimension.
    Array input, kernel;
    int64_t origins[MOST_SPATIAL]; // Where the padded input starts.
    IntegerBuffer interleaved;     // The result's roles, with its phases and panels.
} Plan;

static int find_role(const IntegerBuffer *roles, int64_t role) {
    return integers_find(integers_of(roles), role);
}

// Gives the array exactly these roles. Those that it gains or loses have size 1.
static Array arrange(Builder *builder, const Array *array, const IntegerBuffer *roles) {
    IntegerBuffer order = {0}, sizes = {0};
    for (int at = 0; at < roles->count; at++) {
        int dimension = find_role(&array->roles, roles->values[at]);
        append(&sizes, dimension < 0 ? 1 : array->value->shape.sizes[dimension]);
        if (dimension >= 0)
            append(&order, dimension);
    }
    for (int at = 0; at < array->roles.count; at++)
        if (find_role(roles, array->roles.values[at]) < 0)
            append(&order, at);
    Node *moved = build_transpose(builder, array->value, integers_of(&order));
    return (Array){build_reshape(builder, moved, integers_of(&sizes)), *roles};
}

// Tensor cores take narrow operands, so a GPU widens only what it multiplies.
static Array open_operand(const Plan *plan, int operand, const IntegerBuffer *roles) {
    Builder *builder = plan->builder;
    Node *value = plan->convolution.node->operands[operand];
    if (packs(builder))
        value = build_convert(builder, value, plan->type);
    int group = find_role(roles, ROLE_GROUP);
    if (group >= 0)
        value = split_dimension(builder, value, group, plan->convolution.sizes[ROLE_GROUP]);
    return (Array){value, *roles};
}

typedef struct {
    int64_t start, positions, stride, taps, dilation;
} Slide;

// Each dimension with a role from `from` on becomes positions and taps, with roles from the next two on.
static Array slide(Builder *builder, const Array *array, const Slide *slides, int from, int positions,
                   int taps) {
    IntegerBuffer lists[WINDOW_ATTRIBUTES] = {0}, roles = {0}, tap_roles = {0}, sizes = {0}, tap_sizes = {0};
    for (int at = 0; at < array->roles.count; at++) {
        int64_t role = array->roles.values[at], size = array->value->shape.sizes[at];
        bool slides_here = role_is_among(role, from);
        Slide own = slides_here ? slides[role - from] : (Slide){0, size, 1, 1, 1};
        int64_t end = own.start + (own.positions - 1) * own.stride + (own.taps - 1) * own.dilation + 1;
        const int64_t values[WINDOW_ATTRIBUTES] = {
            [WINDOW_SIZES] = own.taps,      [WINDOW_STRIDES] = own.stride, [WINDOW_PAD_LOW] = -own.start,
            [WINDOW_PAD_HIGH] = end - size, [WINDOW_BASE_DILATIONS] = 1,   [WINDOW_DILATIONS] = own.dilation};
        for (int list = 0; list < WINDOW_ATTRIBUTES; list++)
            append(&lists[list], values[list]);
        append(&roles, slides_here ? positions + role - from : role);
        append(&sizes, own.positions);
        if (slides_here) {
            append(&tap_roles, taps + role - from);
            append(&tap_sizes, own.taps);
        }
    }
    Integers window[WINDOW_ATTRIBUTES];
    for (int list = 0; list < WINDOW_ATTRIBUTES; list++)
        window[list] = integers_of(&lists[list]);
    for (int at = 0; at < tap_roles.count; at++) {
        append(&roles, tap_roles.values[at]);
        append(&sizes, tap_sizes.values[at]);
    }
    Node *zero = build_splat(builder, (Shape){.type = array->value->shape.type}, 0);
    Node *windows = build_windows(builder, array->value, zero, window);
    return (Array){build_reshape(builder, windows, integers_of(&sizes)), roles};
}

static int64_t count_rows(const Convolution *convolution) {
    return shape_elements(convolution->node->shape) / convolution->sizes[ROLE_GROUP] /
           convolution->sizes[ROLE_OUTPUT];
}

static int64_t kernel_bytes(const Plan *plan) {
    return shape_elements(plan->convolution.node->operands[1]->shape) * type_bytes(plan->type);
}

static bool is_widened(const Plan *plan, int operand) {
    return plan->convolution.node->operands[operand]->shape.type != plan->type;
}

// Windows reach across tiles, so a large padded input would go through memory. Bands of rows that overlap
// give each tile a copy of its own, which stays in cache.
static Array cut_into_bands(Plan *plan, const Array *input) {
    const Convolution *convolution = &plan->convolution;
    Shape shape = input->value->shape;
    int64_t images = convolution->sizes[ROLE_BATCH], cache = plan->target->level2_bytes;
    int first = images > 1 ? 1 : convolution->result.values[0] == ROLE_BATCH;
    if (!convolution->spatial || shape_bytes(shape) <= larger(cache, kernel_bytes(plan)) ||
        convolution->result.values[first] != ROLE_POSITION ||
        (first && convolution->result.values[0] != ROLE_BATCH) || plan->lane_role == ROLE_BATCH ||
        (images >= FEWEST_BANDS && shape_bytes(shape) / images <= cache / 4))
        return *input;
    Phases *phases = &plan->phases[0];
    int64_t rows = shape.sizes[find_role(&input->roles, ROLE_POSITION)],
            row_bytes = shape_bytes(shape) / images / rows;
    int64_t reach = rows - (phases->positions - 1) * phases->stride; // Of one position.
    int64_t height = 0;
    for (int64_t tried = 1; tried <= smaller(phases->positions, cache); tried++) {
        int64_t own_rows = (tried - 1) * phases->stride + reach;
        if (own_rows * row_bytes > (height > 2 ? cache / 3 : cache / 2) ||
            (height && images * phases->positions < FEWEST_BANDS * tried))
            break;
        if (phases->positions % tried == 0 && own_rows <= MOST_BAND_COPIES * tried * phases->stride &&
            (convolution->spatial > 1 || tried >= FEWEST_PACKED_REUSES))
            height = tried;
    }
    if (!height || height == phases->positions)
        return *input;
    plan->bands = phases->positions / height;
    phases->positions = height;
    Slide slides[MOST_SPATIAL] = {
        {0, plan->bands, height * phases->stride, (height - 1) * phases->stride + reach, 1}};
    for (int at = 1; at < convolution->spatial; at++)
        slides[at] = (Slide){0, 1, 1, shape.sizes[find_role(&input->roles, ROLE_POSITION + at)], 1};
    Array bands = slide(plan->builder, input, slides, ROLE_POSITION, ROLE_BAND, ROLE_POSITION);
    IntegerBuffer roles = {2, {ROLE_BATCH, ROLE_BAND}};
    for (int at = 0; at < input->roles.count; at++)
        if (input->roles.values[at] != ROLE_BATCH)
            append(&roles, input->roles.values[at]);
    return arrange(plan->builder, &bands, &roles);
}

// One padded input, which holds all that any phase reads.
static void prepare_input(Plan *plan) {
    Builder *builder = plan->builder;
    const Convolution *convolution = &plan->convolution;
    Array input = open_operand(plan, 0, &convolution->input);
    int last = plan->lane_role - (role_is_among(plan->lane_role, ROLE_TAP) ? MOST_SPATIAL : 0);
    bool is_moved =
        find_role(&input.roles, last) >= 0 && contiguous_role(convolution, &convolution->input) != last;
    if (is_moved) {
        IntegerBuffer roles = with_last(&input.roles, last);
        input = arrange(builder, &input, &roles);
    }
    IntegerBuffer low = repeated(0, input.roles.count), high = low, holes = low;
    bool is_padded = false;
    for (int dimension = 0; dimension < convolution->spatial; dimension++) {
        const Phases *phases = &plan->phases[dimension];
        int64_t start = INT64_MAX, end = INT64_MIN;
        for (const Run *run = phases->runs; run < phases->runs + phases->run_count; run++)
            if (run->taps) {
                start = smaller(start, run->offset);
                end = larger(end, run->offset + (phases->positions - 1) * phases->stride +
                                      (run->taps - 1) * phases->dilation + 1);
            }
        if (start > end)
            continue;
        int at = find_role(&input.roles, ROLE_POSITION + dimension);
        plan->origins[dimension] = start;
        low.values[at] = -start;
        high.values[at] = end - (input.value->shape.sizes[at] - 1) * (phases->holes + 1) - 1;
        holes.values[at] = phases->holes;
        is_padded |= low.values[at] > 0 || high.values[at] > 0;
    }
    Node *zero = build_splat(builder, (Shape){.type = input.value->shape.type}, 0);
    input.value =
        build_pad(builder, input.value, zero, integers_of(&low), integers_of(&high), integers_of(&holes));
    double reads = count_products(convolution) / (double)shape_elements(input.value->shape);
    bool is_stored = packs(builder) && (is_moved || (is_padded && reads > MOST_PADDED_READS) ||
                                        (is_widened(plan, 0) && reads >= FEWEST_WIDENED_READS));
    if (is_stored)
        input = cut_into_bands(plan, &input);
    if (is_stored)
        input.value = build_unary(builder, OP_COPY, input.value);
    plan->input = input;
}

static void prepare_kernel(Plan *plan) {
    Builder *builder = plan->builder;
    const Convolution *convolution = &plan->convolution;
    const Node *node = convolution->node;
    Array kernel = open_operand(plan, 1, &convolution->kernel);
    IntegerBuffer reversed = {0}, roles = {0};
    for (int at = 0; at < kernel.roles.count; at++) {
        int64_t role = kernel.roles.values[at];
        if (role_is_among(role, ROLE_TAP) && node->attributes[WINDOW_REVERSALS].values[role - ROLE_TAP])
            append(&reversed, at);
        if (role == ROLE_OUTPUT && plan->panels > 1)
            append(&roles, ROLE_PANEL);
        append(&roles, role);
    }
    kernel.value = build_reverse(builder, kernel.value, integers_of(&reversed));
    if (plan->panels > 1)
        kernel.value = split_dimension(builder, kernel.value, find_role(&roles, ROLE_PANEL), plan->panels);
    plan->kernel = (Array){kernel.value, roles};
}

// The product's dimensions. Those of the result keep its order, and the terms take the input's. Phases stand
// before the output features, which they extend.
static IntegerBuffer order_product(const Plan *plan, int64_t terms) {
    const Convolution *convolution = &plan->convolution;
    int lane = plan->lane_role;
    IntegerBuffer kept = with_last(&convolution->result, lane), order = {0};
    // A GPU's thread does best to unroll a few terms, which it does if they come last.
    bool sums_last = role_is_summed(lane) || (!packs(plan->builder) && terms <= MOST_UNROLLED_TERMS);
    if (plan->panels > 1)
        append(&order, ROLE_PANEL);
    for (int at = 0; at <= kept.count; at++) {
        for (int term = 0; at == kept.count - !sums_last && term < plan->input.roles.count; term++) {
            int64_t role = plan->input.roles.values[term];
            if (role == ROLE_INPUT || role_is_among(role, ROLE_POSITION))
                append(&order, role == ROLE_INPUT ? role : role + MOST_SPATIAL);
        }
        if (at == kept.count)
            break;
        for (int phase = 0; kept.values[at] == ROLE_OUTPUT && phase < convolution->spatial; phase++)
            append(&order, ROLE_PHASE + phase);
        if (kept.values[at] == ROLE_POSITION)
            append(&order, ROLE_BAND);
        append(&order, kept.values[at]);
    }
    return order;
}

static bool packs_kernel(const Plan *plan) {
    const Convolution *convolution = &plan->convolution;
    int lane = plan->lane_role;
    return packs(plan->builder) && (is_widened(plan, 1) || plan->panels > 1 ||
                                    (find_role(&convolution->kernel, lane) >= 0 &&
                                     contiguous_role(convolution, &convolution->kernel) != lane));
}

static Factor factor_of(const Plan *plan, const Array *array, const int64_t *places) {
    Factor factor = {.value = build_convert(plan->builder, array->value, plan->type)};
    for (int at = 0; at < array->roles.count; at++)
        factor.places[at] = places[array->roles.values[at]];
    return factor;
}

// The results of one run from each dimension, with the roles of plan->interleaved.
static Node *build_piece(Plan *plan, const Run *const *runs) {
    Builder *builder = plan->builder;
    int64_t sizes[ROLE_COUNT], places[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++)
        sizes[role] = plan->convolution.sizes[role];
    sizes[ROLE_PANEL] = plan->panels;
    sizes[ROLE_BAND] = plan->bands;
    sizes[ROLE_OUTPUT] /= plan->panels;
    Slide windows[MOST_SPATIAL], taps[MOST_SPATIAL];
    IntegerBuffer descending = {0};
    bool is_zero = false, takes_all_taps = true;
    for (int at = 0; at < plan->convolution.spatial; at++) {
        const Phases *phases = &plan->phases[at];
        const Run *run = runs[at];
        sizes[ROLE_POSITION + at] = phases->positions;
        sizes[ROLE_TAP + at] = run->taps;
        sizes[ROLE_PHASE + at] = run->phases;
        is_zero |= !run->taps;
        takes_all_taps &= run->phases == 1 && run->taps == plan->convolution.sizes[ROLE_TAP + at];
        windows[at] = (Slide){run->offset - plan->origins[at], phases->positions, phases->stride, run->taps,
                              phases->dilation};
        taps[at] = (Slide){run->first_tap + smaller(run->tap_step, 0) * (run->phases - 1), run->phases,
                           larger(llabs(run->tap_step), 1), run->taps, phases->tap_stride};
        if (run->tap_step < 0)
            append(&descending, find_role(&plan->kernel.roles, ROLE_TAP + at));
    }
    int64_t terms = sizes[ROLE_INPUT] * integers_product((Integers){MOST_SPATIAL, sizes + ROLE_TAP});
    IntegerBuffer order = is_zero ? plan->interleaved : order_product(plan, terms), kept = {0},
                  kept_sizes = {0};
    Product product = {.format = plan->format};
    for (int at = 0; at < order.count; at++) {
        int64_t role = order.values[at];
        places[role] = add_dimension(&product, sizes[role], role_is_summed(role));
        if (!role_is_summed(role)) {
            append(&kept, role);
            append(&kept_sizes, sizes[role]);
        }
    }
    if (is_zero)
        return build_splat(builder, shape_of(plan->type, integers_of(&kept_sizes)), 0);

    Array input = slide(builder, &plan->input, windows, ROLE_POSITION, ROLE_POSITION, ROLE_TAP);
    Array kernel =
        takes_all_taps ? plan->kernel : slide(builder, &plan->kernel, taps, ROLE_TAP, ROLE_PHASE, ROLE_TAP);
    kernel.value = build_reverse(builder, kernel.value, integers_of(&descending));
    Factor left = factor_of(plan, &input, places), right = factor_of(plan, &kernel, places);
    if (packs_kernel(plan))
        pack(builder, &right);
    Node *sum = build_reshape(builder, build_sum(builder, &product, &left, &right), integers_of(&kept_sizes));
    // A short sum would be unrolled into whatever interleaves the phases, and divide to find each index.
    if (packs(builder) && terms <= MOST_UNROLLED_TERMS && plan->is_cropped)
        sum = build_unary(builder, OP_COPY, sum);
    return arrange(builder, &(Array){sum, kept}, &plan->interleaved).value;
}

// Joins the pieces of all runs from this dimension on.
static Node *build_pieces(Plan *plan, const Run **runs, int dimension) {
    if (dimension == plan->convolution.spatial)
        return build_piece(plan, runs);
    const Phases *phases = &plan->phases[dimension];
    Node *pieces[MOST_RUNS];
    for (int at = 0; at < phases->run_count; at++) {
        runs[dimension] = &phases->runs[at];
        pieces[at] = build_pieces(plan, runs, dimension + 1);
    }
    return build_concatenate(plan->builder, phases->run_count, pieces,
                             find_role(&plan->interleaved, ROLE_PHASE + dimension));
}

// Panels as wide as a register tile are read in order. They are worth a copy of their own only for many rows.
static int64_t count_panels(const Plan *plan) {
    int64_t row_bytes = plan->convolution.sizes[ROLE_OUTPUT] * type_bytes(plan->type);
    int64_t panel_bytes = panel_width(plan->builder, plan->type) * type_bytes(plan->type);
    bool stays_cached =
        row_bytes <= LONGEST_UNPACKED_ROW_BYTES && kernel_bytes(plan) <= plan->target->level2_bytes;
    if (plan->lane_role != ROLE_OUTPUT || row_bytes % panel_bytes || stays_cached)
        return 1;
    return packs_kernel(plan) || count_rows(&plan->convolution) >= FEWEST_PANEL_ROWS ? row_bytes / panel_bytes
                                                                                     : 1;
}

// With more output features, which the result then loses again.
static void fill_last_panel(Plan *plan) {
    Builder *builder = plan->builder;
    const Convolution *convolution = &plan->convolution;
    Node node = *convolution->node, *operands[] = {node.operands[0], node.operands[1]};
    if (plan->lane_role != ROLE_OUTPUT || convolution->sizes[ROLE_GROUP] > 1 ||
        count_rows(convolution) < FEWEST_PANEL_ROWS)
        return;
    int features = (int)node.attributes[CONVOLUTION_KERNEL].values[0];
    int64_t terms = shape_elements(operands[1]->shape) / convolution->sizes[ROLE_OUTPUT];
    operands[1] = pad_to_panels(builder, operands[1], features, terms, plan->type);
    int64_t *sizes = COPY_ARRAY(builder->arena, int64_t, node.shape.sizes, node.shape.rank);
    sizes[node.attributes[CONVOLUTION_OUTPUT].values[1]] = operands[1]->shape.sizes[features];
    node.shape.sizes = sizes;
    node.operands = COPY_ARRAY(builder->arena, Node *, operands, 2);
    plan->convolution = describe_convolution(COPY_ARRAY(builder->arena, Node, &node, 1));
}

Node *lower_convolution(Builder *builder, const Node *node) {
    Plan plan = {.builder = builder,
                 .target = &((const ContractionState *)builder->state)->target,
                 .convolution = describe_convolution(node),
                 .type = sum_type(node),
                 .format = node_rounds_factors(node),
                 .bands = 1};
    const Convolution *convolution = &plan.convolution;
    plan.lane_role = packs(builder) ? choose_lane_role(plan.target, convolution, false) : -1;
    fill_last_panel(&plan);
    plan.panels = count_panels(&plan);
    plan.phases = NEW_ARRAY(builder->arena, Phases, convolution->spatial);
    IntegerBuffer sizes = buffer_of(shape_sizes(convolution->node->shape));
    for (int at = 0, runs = MOST_RUNS; at < convolution->spatial; at++) {
        Phases *phases = &plan.phases[at];
        find_phases(convolution, at, runs, phases);
        runs /= phases->run_count;
        sizes.values[node->attributes[CONVOLUTION_OUTPUT].values[2 + at]] = phases->positions * phases->count;
    }
    for (int at = 0; at < convolution->result.count; at++) {
        int64_t role = convolution->result.values[at];
        if (role == ROLE_OUTPUT && plan.panels > 1)
            append(&plan.interleaved, ROLE_PANEL);
        if (role == ROLE_POSITION)
            append(&plan.interleaved, ROLE_BAND);
        append(&plan.interleaved, role);
        if (role_is_among(role, ROLE_POSITION))
            append(&plan.interleaved, role - ROLE_POSITION + ROLE_PHASE);
    }
    plan.is_cropped = !integers_equal(integers_of(&sizes), shape_sizes(node->shape));
    prepare_input(&plan);
    prepare_kernel(&plan);
    const Run *runs[MOST_SPATIAL];
    Node *result = build_reshape(builder, build_pieces(&plan, runs, 0), integers_of(&sizes));
    IntegerBuffer zeros = repeated(0, sizes.count), ones = repeated(1, sizes.count);
    result = build_slice(builder, result, integers_of(&zeros), shape_sizes(node->shape), integers_of(&ones));
    return build_convert(builder, result, node->shape.type);
}
