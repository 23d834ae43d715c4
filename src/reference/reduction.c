// Reductions, scans and windows. Each result element is a fold over some operand elements.
//
// A fold takes its initial value once and then its terms in row-major order. Where each result of the
// reducer is a monoid on its own pair of parameters, accumulators stand in for the graph.
#include "reference/evaluator.h"

#include "base/integer.h"
#include "reference/accumulator.h"

// A window or a scan of a narrow type may be summed in several steps, each rounded to that type.
enum { WINDOW_NARROW_ROUNDINGS = 8 };

typedef struct {
    int count;
    bool is_bounding;
    Accumulator *accumulators; // NULL if the reducer must be called.
    ScalarCall call;           // Then its results are the running values.
} Fold;

bool is_monoid_result(const Graph *reducer, int result) {
    const Node *root = reducer->results[result];
    if (!node_has_trait(root, TRAIT_COMMUTATIVE))
        return false;
    int left = root->operands[0]->id, right = root->operands[1]->id;
    return smaller(left, right) == result && larger(left, right) == reducer->result_count + result;
}

static bool fold_open(Fold *fold, const Step *step, int graph) {
    const Graph *reducer = step->node->graphs[graph];
    Rounding rounding = step->evaluator->is_bounding ? ROUNDING_REORDERED : ROUNDING_PLAIN;
    *fold = (Fold){.count = reducer->result_count, .is_bounding = step->evaluator->is_bounding};
    for (int at = 0; at < fold->count; at++) {
        if (is_monoid_result(reducer, at))
            continue;
        bool is_open = scalar_call_open(&fold->call, step, graph);
        fold->call.rounding = rounding;
        return is_open;
    }
    fold->accumulators = SCRATCH(step->evaluator, Accumulator, fold->count);
    for (int at = 0; fold->accumulators && at < fold->count; at++)
        fold->accumulators[at] =
            (Accumulator){.opcode = reducer->results[at]->opcode,
                          .type = reducer->results[at]->shape.type,
                          .rounding = rounding,
                          .narrow_roundings = step->node->opcode == OP_REDUCE ? 0 : WINDOW_NARROW_ROUNDINGS};
    return fold->accumulators != NULL;
}

static void fold_add(Fold *fold, const Array *terms, int64_t offset) {
    for (int at = 0; at < fold->count; at++) {
        Range term = array_load(&terms[at], offset);
        if (fold->accumulators) {
            accumulator_add(&fold->accumulators[at], terms[at].type, term);
        } else {
            fold->call.arguments[at] = fold->call.results[at];
            fold->call.arguments[fold->count + at] = term;
        }
    }
    if (!fold->accumulators)
        scalar_call(&fold->call);
}

static void fold_start(Fold *fold, const Array *terms, int64_t offset) {
    for (int at = 0; at < fold->count; at++) {
        if (fold->accumulators)
            accumulator_clear(&fold->accumulators[at]);
        else
            fold->call.results[at] = array_load(&terms[at], offset);
    }
    if (fold->accumulators)
        fold_add(fold, terms, offset);
}

static void fold_store(const Fold *fold, const Array *results, int64_t offset) {
    for (int at = 0; at < fold->count; at++) {
        Range value =
            fold->accumulators ? accumulator_value(&fold->accumulators[at]) : fold->call.results[at];
        if (fold->is_bounding && type_is_float(results[at].type))
            value = range_with_both_zeros(results[at].type, value);
        array_store(&results[at], offset, value);
    }
}

void evaluate_reduce(const Step *step) {
    Shape shape = step->node->operands[0]->shape;
    IntegerBuffer reduced = {0};
    for (int at = 0; at < shape.rank; at++)
        if (integers_find(step->node->attributes[DIMENSIONS], at) >= 0)
            append(&reduced, at);
    Walk rows = walk_across(shape, integers_of(&reduced)), terms = walk_along(shape, integers_of(&reduced));
    Fold fold;
    if (!fold_open(&fold, step, 0))
        return;
    for (int64_t row = 0; row < rows.count; row++, walk_step(&rows)) {
        fold_start(&fold, step->operands + fold.count, 0);
        WALK (terms)
            fold_add(&fold, step->operands, rows.offset + terms.offset);
        fold_store(&fold, step->results, row);
    }
}

// `initial` may be NULL.
static void store_prefixes(const Step *step, Fold *fold, int dimension, bool is_reversed,
                           const Array *initial) {
    Shape shape = step->node->operands[0]->shape;
    Walk rows = walk_across(shape, INTEGERS(dimension)), terms = walk_along(shape, INTEGERS(dimension));
    if (is_reversed)
        walk_narrow(&terms, 0, terms.count - 1, terms.count, -1);
    WALK (rows) {
        if (initial)
            fold_start(fold, initial, 0);
        WALK (terms) {
            (initial || terms.index[0] ? fold_add : fold_start)(fold, step->operands,
                                                                rows.offset + terms.offset);
            fold_store(fold, step->results, rows.offset + terms.offset);
        }
    }
}

void evaluate_scan(const Step *step) {
    Fold fold;
    if (fold_open(&fold, step, 0))
        store_prefixes(step, &fold, (int)attribute_value(step->node, SCAN_DIMENSION),
                       attribute_value(step->node, SCAN_IS_REVERSED), NULL);
}

// The dimension along which the windows are the prefixes or the suffixes of the operand, or -1.
static int cumulative_dimension(const Node *node) {
    const Integers *window = node->attributes;
    Shape shape = node->operands[0]->shape;
    int found = -1;
    for (int at = 0; at < shape.rank; at++) {
        int64_t size = window[WINDOW_SIZES].values[at];
        int64_t low = window[WINDOW_PAD_LOW].values[at], high = window[WINDOW_PAD_HIGH].values[at];
        if (window[WINDOW_STRIDES].values[at] != 1 || window[WINDOW_DILATIONS].values[at] != 1 ||
            window[WINDOW_BASE_DILATIONS].values[at] != 1 || (low && high) || low + high != size - 1 ||
            (size > 1 && (size < shape.sizes[at] || found >= 0)))
            return -1;
        found = size > 1 ? at : found;
    }
    return found;
}

static Walk walk_taps(const Node *node) {
    return walk_all(shape_of(TYPE_PRED, node->attributes[WINDOW_SIZES]));
}

void evaluate_reduce_window(const Step *step) {
    const Node *node = step->node;
    Fold fold;
    if (!fold_open(&fold, step, 0))
        return;
    const Array *initial = step->operands + fold.count;
    int dimension = cumulative_dimension(node);
    if (dimension >= 0 && fold.accumulators) { // Window by window would take quadratic time.
        store_prefixes(step, &fold, dimension, node->attributes[WINDOW_PAD_HIGH].values[dimension] > 0,
                       initial);
        return;
    }
    Walk operand = walk_all(node->operands[0]->shape), taps = walk_taps(node);
    Walk positions = walk_all(node_result_shape(node, 0));
    WALK (positions) {
        fold_start(&fold, initial, 0);
        WALK (taps) {
            int64_t source = window_source(node, &operand, positions.index, taps.index);
            if (source >= 0)
                fold_add(&fold, step->operands, source);
        }
        fold_store(&fold, step->results, positions.offset);
    }
}

enum { NO_WINDOW = 0, UNDETERMINED_WINDOW = -1 };

// Lists, for each operand element, the windows that select it: `first` by element, `next` by window, both
// counting windows from 1. Padding is never selected.
static void select_in_windows(const Step *step, ScalarCall *select, int64_t *first, int64_t *next) {
    const Node *node = step->node;
    Walk operand = walk_all(node->shape), taps = walk_taps(node),
         positions = walk_all(node->operands[1]->shape);
    WALK (positions) {
        int64_t chosen = -1;
        bool is_known = true;
        WALK (taps) {
            int64_t source = window_source(node, &operand, positions.index, taps.index);
            if (source >= 0 && chosen >= 0) {
                select->arguments[0] = array_load(&step->operands[0], chosen);
                select->arguments[1] = array_load(&step->operands[0], source);
                scalar_call(select);
                is_known &= range_is_exact(select->results[0]);
            }
            if (source >= 0 && (chosen < 0 || !select->results[0].low.bits))
                chosen = source;
        }
        if (!is_known) {
            WALK (taps) {
                int64_t source = window_source(node, &operand, positions.index, taps.index);
                if (source >= 0)
                    first[source] = UNDETERMINED_WINDOW;
            }
        } else if (chosen >= 0 && first[chosen] != UNDETERMINED_WINDOW) {
            next[positions.offset] = first[chosen];
            first[chosen] = positions.offset + 1;
        }
    }
}

static int64_t reverse_windows(int64_t window, int64_t *next) {
    int64_t reversed = NO_WINDOW;
    while (window != NO_WINDOW) {
        int64_t following = next[window - 1];
        next[window - 1] = reversed;
        reversed = window;
        window = following;
    }
    return reversed;
}

void evaluate_select_and_scatter(const Step *step) {
    int64_t count = shape_elements(step->node->shape);
    int64_t *first = SCRATCH(step->evaluator, int64_t, count);
    int64_t *next = SCRATCH(step->evaluator, int64_t, shape_elements(step->node->operands[1]->shape));
    ScalarCall select;
    Fold fold;
    if (!first || !next || !scalar_call_open(&select, step, 0) || !fold_open(&fold, step, 1))
        return;
    select_in_windows(step, &select, first, next);
    for (int64_t at = 0; at < count; at++) {
        if (first[at] == UNDETERMINED_WINDOW) {
            array_store(step->results, at, UNDETERMINED);
            continue;
        }
        fold_start(&fold, &step->operands[2], 0);
        for (int64_t window = reverse_windows(first[at], next); window != NO_WINDOW;
             window = next[window - 1])
            fold_add(&fold, &step->operands[1], window - 1);
        fold_store(&fold, step->results, at);
    }
}
