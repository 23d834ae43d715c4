// The three batch-norm ops, by the formulas of the StableHLO specification. Narrow floats are worked on in
// f32.
#include "algorithms/algorithms.h"

#include "math/formula.h"

typedef struct {
    Builder *builder;
    Shape shape;
    int64_t feature;
} Batch;

static Term spread(const Batch *batch, Term by_feature) {
    return term_of(batch->builder, build_broadcast(batch->builder, by_feature.node, shape_sizes(batch->shape),
                                                   INTEGERS(batch->feature)));
}

static Term sum_by_feature(const Batch *batch, Term values) {
    IntegerBuffer others = {0};
    for (int at = 0; at < batch->shape.rank; at++)
        if (at != batch->feature)
            append(&others, at);
    Node *zero = build_splat(batch->builder, (Shape){.type = type_of(values)}, 0);
    return term_of(batch->builder,
                   build_reduce(batch->builder, OP_ADD, values.node, zero, integers_of(&others)));
}

static bool check_operands(const Batch *batch, BatchNorm kind, int count, Node *const *operands) {
    Builder *builder = batch->builder;
    Shape shape = batch->shape;
    if (count != (kind == BATCH_NORM_TRAINING ? 3 : 5) || !type_is_float(shape.type) || batch->feature < 0 ||
        batch->feature >= shape.rank)
        return fail_at(builder->error, builder->position,
                       "batch-norm needs %d arrays of floats, and a feature_index in range",
                       kind == BATCH_NORM_TRAINING ? 3 : 5);
    for (int at = 1; at < count; at++) {
        Shape wanted = kind == BATCH_NORM_GRADIENT && at == 4
                           ? shape
                           : shape_of(shape.type, (Integers){1, shape.sizes + batch->feature});
        if (!shapes_equal(operands[at]->shape, wanted))
            return fail_at(builder->error, builder->position,
                           "operand %d of batch-norm is %s, but should be %s", at,
                           shape_text(operands[at]->shape).text, shape_text(wanted).text);
    }
    return true;
}

Node *build_batch_norm(Builder *builder, BatchNorm kind, int count, Node *const *operands, int64_t feature,
                       double epsilon) {
    Batch batch = {builder, count ? operands[0]->shape : (Shape){0}, feature};
    if (!check_operands(&batch, kind, count, operands))
        return NULL;
    Term wide[5] = {0}, results[3];
    for (int at = 0; at < count; at++)
        wide[at] = convert(term_of(builder, operands[at]), type_for_arithmetic(batch.shape.type));
    double size = (double)shape_elements(batch.shape) / (double)batch.shape.sizes[feature];
    int given = kind == BATCH_NORM_GRADIENT ? 2 : 3;
    Term mean = kind == BATCH_NORM_TRAINING ? divide(sum_by_feature(&batch, wide[0]), size) : wide[given];
    Term centred = subtract(wide[0], spread(&batch, mean));
    Term variance = kind == BATCH_NORM_TRAINING
                        ? divide(sum_by_feature(&batch, multiply(centred, centred)), size)
                        : wide[given + 1];
    Term deviation = square_root(add(variance, epsilon));
    Term normal = divide(centred, spread(&batch, deviation));
    if (kind == BATCH_NORM_GRADIENT) {
        results[1] = sum_by_feature(&batch, multiply(wide[4], normal));
        results[2] = sum_by_feature(&batch, wide[4]);
        Term drift = add(spread(&batch, divide(results[2], size)),
                         multiply(normal, spread(&batch, divide(results[1], size))));
        results[0] = multiply(spread(&batch, divide(wide[1], deviation)), subtract(wide[4], drift));
    } else {
        results[0] = add(multiply(spread(&batch, wide[1]), normal), spread(&batch, wide[2]));
        results[1] = mean;
        results[2] = variance;
    }
    Node *narrow[3];
    for (int at = 0; at < 3; at++)
        narrow[at] = convert(results[at], batch.shape.type).node;
    return build_tuple(builder, kind == BATCH_NORM_INFERENCE ? 1 : 3, narrow);
}
