// Dots and convolutions. Each result element is the inner product of a row of each operand.
//
// Rows are copied out as words or doubles, some left rows at a time so that a right row is copied less
// often. Floats accumulate in double. When bounding, a row is its midpoints and radii. Complex rows, and
// rows that are not finite when bounding, go term by term through an accumulator.
#include "reference/evaluator.h"

#include "base/integer.h"
#include "reference/accumulator.h"

#include <math.h>

enum { MAX_LEFT_ROWS = 64, LEFT_TERMS = 1 << 20 };
// Sums are kept in lanes and blocks, for speed and so that those of f64 do not drift.
enum { LANES = 4, BLOCK_TERMS = 128 };

typedef struct {
    int64_t result_offset;
    int64_t *offsets; // Of the terms in the operand; -1 is padding.
    uint64_t *words;  // For integers.
    double *middles, *radii, *sizes;
    double grain; // See Total.
    bool is_exact, is_finite;
} Row;

typedef struct {
    const Step *step;
    int64_t length; // Of a row.
    int left_count, left_capacity;
    Row lefts[MAX_LEFT_ROWS], right;
    Walk right_rows, right_terms; // In the right operand.
    Walk right_results;           // Where each right row puts its results.
} Contraction;

static bool row_open(Evaluator *evaluator, Row *row, int64_t length) {
    length = round_up(length, LANES);
    row->offsets = SCRATCH(evaluator, int64_t, length);
    row->words = SCRATCH(evaluator, uint64_t, length);
    row->middles = SCRATCH(evaluator, double, length);
    row->radii = SCRATCH(evaluator, double, length);
    row->sizes = SCRATCH(evaluator, double, length);
    return !evaluator->error->failed;
}

// The walks over the right operand must be set.
static bool contraction_open(Contraction *contraction, int64_t left_rows) {
    Evaluator *evaluator = contraction->step->evaluator;
    contraction->length = contraction->right_terms.count;
    contraction->left_capacity =
        (int)smaller(smaller(left_rows, MAX_LEFT_ROWS), 1 + LEFT_TERMS / (contraction->length + 1));
    for (int at = 0; at < contraction->left_capacity; at++)
        if (!row_open(evaluator, &contraction->lefts[at], contraction->length))
            return false;
    return row_open(evaluator, &contraction->right, contraction->length);
}

// Widens a range of floats to the nearest values with so few mantissa bits, and then by `steps` more of them.
static Range widen_to_grid(Range range, ElementType type, int mantissa_bits, uint64_t steps) {
    if (range_is_undetermined(range) || isnan(decode_float(type, range.low.bits)))
        return range;
    uint64_t dropped = low_ones(type_info[type].mantissa_bits - mantissa_bits),
             margin = steps * (dropped + 1), sign = (uint64_t)1 << (type_info[type].bits - 1),
             infinity = encode_float(type, INFINITY);
    Element *ends[] = {&range.low, &range.high};
    for (int at = 0; at < COUNT_OF(ends); at++) {
        uint64_t size = ends[at]->bits & ~sign;
        bool grows = (ends[at]->bits & sign) == (at ? 0 : sign);
        size = grows ? (size + dropped + margin) & ~dropped : size > margin ? (size - margin) & ~dropped : 0;
        ends[at]->bits = (ends[at]->bits & sign) | (size < infinity ? size : infinity);
    }
    return range;
}

// The mantissa bits of the narrowest form that a factor has had since it was a quotient of an exponential, or
// 0.
static int softmax_bits(const Node *factor) {
    int fewest = type_info[TYPE_F32].mantissa_bits;
    for (;;) {
        const Node *maker = factor->opcode == OP_RESULT ? factor->operands[0] : factor;
        fewest = (int)smaller(fewest, type_info[factor->shape.type].mantissa_bits);
        if (maker->opcode == OP_CALL)
            factor = maker->graphs[0]->results[maker == factor ? 0 : attribute_value(factor, RESULT_NUMBER)];
        else if (node_has_trait(factor, TRAIT_MOVEMENT) || factor->opcode == OP_CONVERT)
            factor = factor->operands[0];
        else
            return factor->opcode == OP_DIVIDE && factor->operands[0]->opcode == OP_EXP ? fewest : 0;
    }
}

// A GPU may round factors. It may round a softmax's weights before it divides them, which takes two more
// steps.
static Range load_factor(const Step *step, int operand, int64_t offset) {
    const Array *array = &step->operands[operand];
    Range range = array_load(array, offset);
    ElementType type = type_real_part(array->type);
    if (!step->evaluator->is_for_gpu || (type != TYPE_F32 && type != TYPE_BF16 && type != TYPE_F16))
        return range;
    int bits = type_info[type].mantissa_bits, weight_bits = softmax_bits(step->node->operands[operand]);
    if (type == TYPE_F32 && node_rounds_factors(step->node))
        bits = node_factor_format(step->node) == FACTORS_BF16 ? type_info[TYPE_BF16].mantissa_bits
                                                              : TF32_MANTISSA_BITS;
    if (array->type != type)
        return range_of_parts(widen_to_grid(range_part(range, 0), type, bits, 0),
                              widen_to_grid(range_part(range, 1), type, bits, 0));
    return widen_to_grid(range, type, weight_bits ? (int)smaller(bits, weight_bits) : bits,
                         weight_bits ? 2 : 0);
}

static Range load_term(const Step *step, int operand, int64_t offset, ElementType type) {
    return offset < 0 ? (Range){0}
                      : range_convert(load_factor(step, operand, offset), step->operands[operand].type, type,
                                      step->rounding);
}

static void fill_float_row(const Contraction *contraction, int operand, Row *row) {
    const Array *array = &contraction->step->operands[operand];
    for (int64_t at = 0; at < contraction->length; at++) {
        Range term =
            row->offsets[at] < 0 ? (Range){0} : load_factor(contraction->step, operand, row->offsets[at]);
        double low = row->offsets[at] < 0 ? 0 : decode_float(array->type, term.low.bits);
        row->middles[at] = low;
        if (contraction->step->rounding == ROUNDING_PLAIN)
            continue;
        double high = range_is_exact(term) ? low : decode_float(array->type, term.high.bits);
        double middle = row->middles[at] = low + (high - low) / 2;
        row->radii[at] = middle - low > high - middle ? middle - low : high - middle;
        row->sizes[at] = fabs(middle) + row->radii[at];
        row->grain = fmin(row->grain, low == high ? grain_of(low) : 0);
        row->is_exact &= low == high;
        row->is_finite &= isfinite(middle) && !range_is_undetermined(term);
    }
}

static void fill_row(const Contraction *contraction, int operand, Row *row) {
    ElementType type = contraction->step->results->type;
    row->is_exact = row->is_finite = true;
    row->grain = INFINITY;
    if (type_is_float(type)) {
        fill_float_row(contraction, operand, row);
    } else if (!type_is_complex(type)) {
        for (int64_t at = 0; at < contraction->length; at++) {
            Range term = load_term(contraction->step, operand, row->offsets[at], type);
            row->words[at] = term.low.bits;
            row->is_exact &= range_is_exact(term);
        }
    }
}

static double inner_product(const double *left, const double *right, int64_t length) {
    double total = 0;
    for (int64_t start = 0; start < length; start += BLOCK_TERMS) {
        double lanes[LANES] = {0};
        for (int64_t at = start, end = smaller(length, start + BLOCK_TERMS); at < end; at += LANES)
#pragma GCC unroll 4
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += left[at + lane] * right[at + lane];
        total += (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    }
    return total;
}

static void add_rows(Accumulator *sum, const Row *left, const Row *right, int64_t length) {
    double middle = inner_product(left->middles, right->middles, length), radius = 0;
    Total total = {.size = inner_product(left->sizes, right->sizes, length)};
    total.grain = total.size == 0 && (isinf(left->grain) || isinf(right->grain)) ? INFINITY
                                                                                 : left->grain * right->grain;
    if (!left->is_exact)
        radius += inner_product(left->radii, right->sizes, length);
    if (!right->is_exact)
        radius += inner_product(left->sizes, right->radii, length);
    for (int end = 0; end < 2; end++) {
        total.value = end ? middle + radius : middle - radius;
        sum->totals[0][end] = total;
    }
    sum->count = length;
}

static bool is_finite_range(Range range) {
    return !range_is_undetermined(range) && isfinite(decode_float(TYPE_F64, range.low.bits)) &&
           isfinite(decode_float(TYPE_F64, range.high.bits));
}

// A complex product counts as two terms in each part.
static void add_terms(Accumulator *sum, const Contraction *contraction, const Row *left) {
    const Step *step = contraction->step;
    bool is_complex = type_is_complex(sum->type);
    ElementType wide = is_complex ? TYPE_C128 : TYPE_F64;
    Rounding fused = step->rounding == ROUNDING_STATED ? ROUNDING_FUSED : step->rounding;
    for (int64_t at = 0; at < contraction->length; at++) {
        Range x = load_term(step, 0, left->offsets[at], wide);
        Range y = load_term(step, 1, contraction->right.offsets[at], wide);
        Range real = range_part(y, 0), imaginary = range_part(y, 1);
        // A target may skip padding, or multiply it by an infinity.
        if (left->offsets[at] < 0 && !(is_finite_range(real) && is_finite_range(imaginary)))
            sum->is_undetermined = true;
        for (int part = 0; part <= is_complex; part++) {
            Range factor = range_part(x, part);
            Range by_real = range_binary(OP_MULTIPLY, TYPE_F64, factor, real, fused);
            if (!is_complex) {
                accumulator_add(sum, wide, by_real);
                break;
            }
            Range by_imaginary = range_binary(OP_MULTIPLY, TYPE_F64, factor, imaginary, fused);
            if (part)
                by_imaginary = range_binary(OP_SUBTRACT, TYPE_F64, (Range){0}, by_imaginary, step->rounding);
            accumulator_add(sum, wide,
                            part ? range_of_parts(by_imaginary, by_real)
                                 : range_of_parts(by_real, by_imaginary));
        }
    }
}

static Range multiply_rows(const Contraction *contraction, const Row *left) {
    const Row *right = &contraction->right;
    ElementType type = contraction->step->results->type;
    if (!type_is_float(type) && !type_is_complex(type)) {
        uint64_t total = 0;
        for (int64_t at = 0; at < contraction->length; at++)
            total += left->words[at] * right->words[at];
        return left->is_exact && right->is_exact
                   ? exactly(element_convert((Element){.bits = total}, TYPE_U64, type))
                   : UNDETERMINED;
    }
    if (type_is_float(type) && contraction->step->rounding == ROUNDING_PLAIN)
        return exactly((Element){
            .bits = encode_float(type, inner_product(left->middles, right->middles, contraction->length))});
    Accumulator sum = {.opcode = OP_ADD, .type = type, .rounding = contraction->step->rounding};
    accumulator_clear(&sum);
    if (type_is_float(type) && left->is_finite && right->is_finite)
        add_rows(&sum, left, right, contraction->length);
    else
        add_terms(&sum, contraction, left);
    return accumulator_value(&sum);
}

// Multiplies the waiting left rows by every right row.
static void flush_left_rows(Contraction *contraction) {
    Walk *rows = &contraction->right_rows, *terms = &contraction->right_terms;
    for (int64_t row = 0; contraction->left_count && row < rows->count; row++) {
        for (int64_t at = 0; at < terms->count; at++, walk_step(terms))
            contraction->right.offsets[at] = rows->offset + terms->offset;
        fill_row(contraction, 1, &contraction->right);
        for (const Row *left = contraction->lefts; left < contraction->lefts + contraction->left_count;
             left++)
            array_store(contraction->step->results, left->result_offset + contraction->right_results.offset,
                        multiply_rows(contraction, left));
        walk_step(rows);
        walk_step(&contraction->right_results);
    }
    contraction->left_count = 0;
}

static int64_t *next_left_offsets(Contraction *contraction) {
    return contraction->lefts[contraction->left_count].offsets;
}

static void push_left_row(Contraction *contraction, int64_t result_offset) {
    Row *row = &contraction->lefts[contraction->left_count++];
    row->result_offset = result_offset;
    fill_row(contraction, 0, row);
    if (contraction->left_count == contraction->left_capacity)
        flush_left_rows(contraction);
}

static Walk walk_free_dimensions(Shape shape, Integers batch, Integers contracting) {
    IntegerBuffer bound = {0};
    for (int at = 0; at < batch.count + contracting.count; at++)
        append(&bound, at < batch.count ? batch.values[at] : contracting.values[at - batch.count]);
    return walk_across(shape, integers_of(&bound));
}

void evaluate_dot(const Step *step) {
    Contraction *contraction = SCRATCH(step->evaluator, Contraction, 1);
    if (!contraction)
        return;
    const Integers *attributes = step->node->attributes;
    Shape left = step->node->operands[0]->shape, right = step->node->operands[1]->shape;
    Walk batches = walk_along(left, attributes[DOT_LEFT_BATCH]);
    Walk right_batches = walk_along(right, attributes[DOT_RIGHT_BATCH]);
    Walk rows = walk_free_dimensions(left, attributes[DOT_LEFT_BATCH], attributes[DOT_LEFT_CONTRACTING]);
    Walk terms = walk_along(left, attributes[DOT_LEFT_CONTRACTING]);
    contraction->step = step;
    contraction->right_rows =
        walk_free_dimensions(right, attributes[DOT_RIGHT_BATCH], attributes[DOT_RIGHT_CONTRACTING]);
    contraction->right_terms = walk_along(right, attributes[DOT_RIGHT_CONTRACTING]);
    walk_append(&contraction->right_results, contraction->right_rows.count, 1);
    if (!contraction_open(contraction, rows.count))
        return;
    int64_t rows_done = 0;
    WALK (batches) {
        contraction->right_rows.offset = right_batches.offset;
        WALK (rows) {
            int64_t *offsets = next_left_offsets(contraction);
            WALK (terms)
                *offsets++ = batches.offset + rows.offset + terms.offset;
            push_left_row(contraction, rows_done++ * contraction->right_rows.count);
        }
        flush_left_rows(contraction);
        walk_step(&right_batches);
    }
}

static Integers list_from(Integers list, int first) {
    return (Integers){list.count - first, list.values + first};
}

// A left row is one window of the input: its taps, then the features of one group.
void evaluate_convolution(const Step *step) {
    Contraction *contraction = SCRATCH(step->evaluator, Contraction, 1);
    if (!contraction)
        return;
    const Node *node = step->node;
    const Integers *attributes = node->attributes;
    Walk input = walk_along(node->operands[0]->shape, attributes[CONVOLUTION_INPUT]);
    Walk kernel = walk_along(node->operands[1]->shape, attributes[CONVOLUTION_KERNEL]);
    Walk output = walk_along(node->shape, attributes[CONVOLUTION_OUTPUT]);
    Walk image = walk_along(node->operands[0]->shape, list_from(attributes[CONVOLUTION_INPUT], 2));
    Walk taps = walk_along(node->operands[1]->shape, list_from(attributes[CONVOLUTION_KERNEL], 2));
    Walk positions = walk_along(node->shape, list_from(attributes[CONVOLUTION_OUTPUT], 2));
    for (int at = 0; at < taps.rank; at++)
        if (attributes[WINDOW_REVERSALS].values[at])
            walk_narrow(&taps, at, taps.sizes[at] - 1, taps.sizes[at], -1);
    int64_t batch_groups = attribute_value(node, CONVOLUTION_BATCH_GROUPS);
    int64_t groups = batch_groups * attribute_value(node, CONVOLUTION_FEATURE_GROUPS);
    int64_t outputs = output.sizes[1] / groups, features = kernel.sizes[1];
    int64_t group_stride =
        batch_groups > 1 ? output.sizes[0] * input.strides[0] : features * input.strides[1];
    contraction->step = step;
    contraction->right_terms = taps;
    walk_append(&contraction->right_terms, features, kernel.strides[1]);
    walk_append(&contraction->right_rows, outputs, kernel.strides[0]);
    walk_append(&contraction->right_results, outputs, output.strides[1]);
    if (!contraction_open(contraction, output.sizes[0] * positions.count))
        return;
    for (int64_t group = 0; group < groups; group++) {
        contraction->right_rows.offset = group * outputs * kernel.strides[0];
        contraction->right_results.offset = group * outputs * output.strides[1];
        for (int64_t batch = 0; batch < output.sizes[0]; batch++) {
            int64_t origin = group * group_stride + batch * input.strides[0];
            WALK (positions) {
                int64_t *offsets = next_left_offsets(contraction);
                WALK (taps) {
                    int64_t source = window_source(node, &image, positions.index, taps.index);
                    for (int64_t feature = 0; feature < features; feature++)
                        *offsets++ = source < 0 ? -1 : origin + source + feature * input.strides[1];
                }
                push_left_row(contraction, batch * output.strides[0] + positions.offset);
            }
        }
        flush_left_rows(contraction);
    }
}
