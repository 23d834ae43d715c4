// Holding a target's results against the ranges that the evaluator finds.
#include "reference/agreement.h"

#include "reference/evaluator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    char text[64];
} NumberText;

static NumberText float_text(ElementType type, double value) {
    NumberText number;
    snprintf(number.text, sizeof number.text, "%.*g", type == TYPE_F64 ? 17 : 9, value);
    return number;
}

static NumberText element_text(ElementType type, uint64_t bits) {
    if (type_is_float(type))
        return float_text(type, decode_float(type, bits));
    NumberText number;
    if (type_is_signed(type))
        snprintf(number.text, sizeof number.text, "%" PRId64, bits_to_integer(type, bits));
    else
        snprintf(number.text, sizeof number.text, "%" PRIu64, bits);
    return number;
}

static ShapeText index_text(Shape shape, int64_t offset) {
    ShapeText index = {""};
    size_t length = 0;
    for (int at = 0; at < shape.rank; at++)
        length += (size_t)snprintf(index.text + length, sizeof index.text - length, "%s%" PRId64,
                                   at ? "," : "", offset / shape_stride(shape, at) % shape.sizes[at]);
    return index;
}

static bool report_mismatch(int result, Shape shape, int64_t offset, Element got, Range wanted,
                            Error *error) {
    ElementType type = type_real_part(shape.type);
    bool is_imaginary = range_contains(type, range_part(wanted, 0), (Element){.bits = got.bits});
    const char *part = is_imaginary ? " (imaginary part)" : type_is_complex(shape.type) ? " (real part)" : "";
    wanted = range_part(wanted, is_imaginary);
    double low = decode_float(type, wanted.low.bits), high = decode_float(type, wanted.high.bits);
    double allowed = low < high ? high / 2 - low / 2 : 0;
    NumberText middle = allowed > 0 && isfinite(allowed) ? float_text(type, low + allowed)
                                                         : element_text(type, wanted.high.bits);
    return fail(error, "result %d, %s, at [%s]%s: got %s, wanted %s, allowed error %.3g", result,
                shape_text(shape).text, index_text(shape, offset).text, part,
                element_text(type, is_imaginary ? got.imaginary : got.bits).text, middle.text, allowed);
}

static bool check_result(int result, Shape shape, const Array *ranges, const void *data, Coverage *coverage,
                         Error *error) {
    for (int64_t at = 0, count = shape_elements(shape); at < count; at++) {
        Range wanted = array_load(ranges, at);
        Element got = load_element(shape.type, data, at);
        if (!range_contains(shape.type, wanted, got))
            return report_mismatch(result, shape, at, got, wanted, error);
        if (range_is_exact(wanted))
            coverage->exact++;
        else if (range_is_undetermined(wanted) || shape.type == TYPE_PRED)
            coverage->undetermined++;
        else
            coverage->bounded++;
    }
    return true;
}

static bool check_results(Evaluator evaluator, const Graph *graph, const void *const *arguments,
                          const void *const *results, Coverage *coverage) {
    Error *error = evaluator.error;
    evaluator.is_bounding = true;
    Array *ranges = evaluate_entry(&evaluator, graph, arguments);
    bool agrees = ranges != NULL;
    for (int at = 0; agrees && at < graph->result_count; at++)
        agrees = check_result(at, graph->results[at]->shape, &ranges[at], results[at], coverage, error);
    release_results(&evaluator, ranges, graph->result_count);
    return agrees;
}

bool reference_check_coverage(const Graph *graph, const void *const *arguments, const void *const *results,
                              Coverage *coverage, Error *error) {
    return check_results((Evaluator){.error = error}, graph, arguments, results, coverage);
}

bool reference_check_gpu(const Graph *graph, const void *const *arguments, const void *const *results,
                         Error *error) {
    return check_results((Evaluator){.is_for_gpu = true, .error = error}, graph, arguments, results,
                         &(Coverage){0});
}

bool reference_check(const Graph *graph, const void *const *arguments, const void *const *results,
                     Error *error) {
    return reference_check_coverage(graph, arguments, results, &(Coverage){0}, error);
}
