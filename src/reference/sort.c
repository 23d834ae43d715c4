// Sort, topk and argsort: a stable merge sort of each row's positions.
//
// When bounding, rows are sorted by their low ends. Then each is cut wherever all that comes before is
// sure to precede all that comes after. A run between cuts whose order is in doubt may come in any order,
// so each of its places gets the union of the run's ranges.
#include "reference/evaluator.h"

#include "base/integer.h"

typedef struct {
    const Step *step;
    ScalarCall comparator; // If the node has one.
    int width;             // An item is a range from each operand, then its position in the row.
    int64_t length;
    Range *items, *suffixes; // The union of each sorted suffix.
    Range *prefix, *run;     // Unions too.
    int64_t *order, *spare;
} Sorter;

static ElementType field_type(const Sorter *sorter, int field) {
    return field < sorter->width - 1 ? sorter->step->operands[field].type : TYPE_S32;
}

static Range *sorted_item(const Sorter *sorter, int64_t place) {
    return &sorter->items[sorter->order[place] * sorter->width];
}

static Range precedes(Sorter *sorter, const Range *first, const Range *second, bool by_low_ends) {
    const Node *node = sorter->step->node;
    Range pair[MAX_ELEMENTWISE_OPERANDS],
        *arguments = node->graph_count ? sorter->comparator.arguments : pair;
    for (int at = 0; at < node->operand_count; at++) {
        *arguments++ = by_low_ends ? exactly(first[at].low) : first[at];
        *arguments++ = by_low_ends ? exactly(second[at].low) : second[at];
    }
    if (node->graph_count) {
        scalar_call(&sorter->comparator);
        return sorter->comparator.results[0];
    }
    bool descends = node->opcode == OP_TOP_K && attribute_value(node, TOP_K_LARGEST);
    Operation compare = {OP_COMPARE, TYPE_PRED, field_type(sorter, 0),
                         (Integers[]){INTEGERS(descends ? DIRECTION_GT : DIRECTION_LT), INTEGERS(true)}};
    return range_apply(&compare, pair, false, by_low_ends ? ROUNDING_PLAIN : ROUNDING_STATED);
}

static void merge_sort(Sorter *sorter) {
    for (int64_t run = 1; run < sorter->length; run *= 2) {
        for (int64_t start = 0; start < sorter->length; start += 2 * run) {
            int64_t middle = smaller(start + run, sorter->length),
                    end = smaller(middle + run, sorter->length);
            for (int64_t at = start, left = start, right = middle; at < end; at++) {
                bool takes_right =
                    left == middle ||
                    (right < end &&
                     precedes(sorter, sorted_item(sorter, right), sorted_item(sorter, left), true).low.bits);
                sorter->spare[at] = sorter->order[takes_right ? right++ : left++];
            }
        }
        int64_t *merged = sorter->spare;
        sorter->spare = sorter->order;
        sorter->order = merged;
    }
}

// Whether the items at place - 1 and place are sure to be in that order.
static bool is_order_sure(Sorter *sorter, int64_t place) {
    const Range *first = sorted_item(sorter, place - 1), *second = sorted_item(sorter, place);
    bool wins_ties = sorter->order[place - 1] < sorter->order[place];
    Range verdict =
        wins_ties ? precedes(sorter, second, first, false) : precedes(sorter, first, second, false);
    return range_is_exact(verdict) && verdict.low.bits != wins_ties;
}

// `others` may be NULL.
static void unite_items(const Sorter *sorter, Range *united, const Range *item, const Range *others) {
    for (int field = 0; field < sorter->width; field++)
        united[field] =
            others ? range_union(field_type(sorter, field), item[field], others[field]) : item[field];
}

static void blur_doubtful_runs(Sorter *sorter) {
    int64_t length = sorter->length, sure = 1;
    while (sure < length && is_order_sure(sorter, sure))
        sure++;
    if (sure == length)
        return;
    for (int64_t place = length - 1; place >= 0; place--) {
        Range *suffix = &sorter->suffixes[place * sorter->width];
        unite_items(sorter, suffix, sorted_item(sorter, place),
                    place < length - 1 ? suffix + sorter->width : NULL);
    }
    bool is_sure = true;
    for (int64_t place = 0, start = 0; place < length; place++) {
        unite_items(sorter, sorter->prefix, sorted_item(sorter, place), place ? sorter->prefix : NULL);
        unite_items(sorter, sorter->run, sorted_item(sorter, place), place > start ? sorter->run : NULL);
        if (place + 1 < length) {
            Range cut =
                precedes(sorter, sorter->prefix, &sorter->suffixes[(place + 1) * sorter->width], false);
            if (!range_is_exact(cut) || !cut.low.bits) {
                is_sure = is_sure && is_order_sure(sorter, place + 1);
                continue;
            }
        }
        for (; start <= place; start++)
            if (!is_sure)
                unite_items(sorter, sorted_item(sorter, start), sorter->run, NULL);
        is_sure = true;
    }
}

static bool sorter_open(Sorter *sorter, const Step *step, int64_t length) {
    Evaluator *evaluator = step->evaluator;
    int width = step->node->operand_count + 1;
    size_t item_bytes = (size_t)width * sizeof(Range);
    *sorter =
        (Sorter){.step = step,
                 .width = width,
                 .length = length,
                 .items = scratch_allocate(evaluator, length, item_bytes),
                 .suffixes = scratch_allocate(evaluator, evaluator->is_bounding ? length : 0, item_bytes),
                 .prefix = SCRATCH(evaluator, Range, width),
                 .run = SCRATCH(evaluator, Range, width),
                 .order = SCRATCH(evaluator, int64_t, length),
                 .spare = SCRATCH(evaluator, int64_t, length)};
    return !evaluator->error->failed &&
           (!step->node->graph_count || scalar_call_open(&sorter->comparator, step, 0));
}

void evaluate_sort(const Step *step) {
    const Node *node = step->node;
    Shape shape = node->operands[0]->shape, result = node_result_shape(node, 0);
    Integers dimension =
        INTEGERS(node->opcode == OP_SORT ? attribute_value(node, SORT_DIMENSION) : shape.rank - 1);
    Walk rows = walk_across(shape, dimension), row = walk_along(shape, dimension);
    Walk result_rows = walk_across(result, dimension), places = walk_along(result, dimension);
    int first_field = node->opcode == OP_ARGSORT ? node->operand_count : 0;
    Sorter sorter;
    if (!sorter_open(&sorter, step, row.count))
        return;
    WALK (rows) {
        WALK (row) {
            sorter.order[row.index[0]] = row.index[0];
            Range *item = sorted_item(&sorter, row.index[0]);
            for (int at = 0; at < node->operand_count; at++)
                item[at] = array_load(&step->operands[at], rows.offset + row.offset);
            item[node->operand_count] = exactly((Element){.bits = (uint64_t)row.index[0]});
        }
        merge_sort(&sorter);
        if (step->evaluator->is_bounding)
            blur_doubtful_runs(&sorter);
        WALK (places)
            for (int at = 0; at < node_result_count(node); at++)
                array_store(&step->results[at], result_rows.offset + places.offset,
                            sorted_item(&sorter, places.index[0])[first_field + at]);
        walk_step(&result_rows);
    }
}
