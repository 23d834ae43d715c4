// Settles bundles of strided accesses. Seen as a matrix, a bundle has a row for each lane and a column for
// each access. Memory holds it row by row, and registers want it column by column.
#include "cpu/memory.h"

#include "base/integer.h"

#include <stdlib.h>

enum { LONGEST_DENSE_ROW = 16, LONGEST_SQUARE = 16 };

static LLVMValueRef address_at(Emitter *emitter, const Bundle *bundle, int64_t offset) {
    return emit_byte_offset(emitter, bundle->address, offset * type_bytes(bundle->array.type));
}

// Transposes every square of side `count` that the vectors hold side by side, by perfect shuffles.
static void transpose_squares(Emitter *emitter, LLVMValueRef *vectors, int count, int lanes) {
    for (int round = 1; round < count; round *= 2) {
        LLVMValueRef zipped[LONGEST_SQUARE];
        for (int at = 0; at < count; at++) {
            int64_t picks[MOST_LANES] = {0};
            for (int lane = 0; lane < lanes; lane++)
                picks[lane] =
                    lane / count * count + at % 2 * (count / 2) + lane % count / 2 + lane % 2 * lanes;
            zipped[at] = emit_shuffle(emitter, vectors[at / 2], vectors[at / 2 + count / 2], lanes, picks);
        }
        for (int at = 0; at < count; at++)
            vectors[at] = zipped[at];
    }
}

static LLVMValueRef take_lanes(Emitter *emitter, LLVMValueRef first, LLVMValueRef second, int start, int step,
                               int count) {
    int64_t picks[MOST_LANES] = {0};
    for (int lane = 0; lane < count; lane++)
        picks[lane] = start + lane * step;
    return emit_shuffle(emitter, first, second, count, picks);
}

// Rows `row`, `row + side`... of the square's columns, end to end in one vector of `lanes`.
static LLVMValueRef load_rows(Emitter *emitter, const Bundle *bundle, int64_t offset, int width, int side,
                              int row, int lanes) {
    if (row >= bundle->count)
        return LLVMConstNull(memory_type(emitter->unit, bundle->array.type, lanes));
    if (lanes == side)
        return load_run(emitter, bundle->array, address_at(emitter, bundle, offset + row * bundle->step),
                        NULL, width, side);
    LLVMValueRef low = load_rows(emitter, bundle, offset, width, side, row, lanes / 2);
    LLVMValueRef high = load_rows(emitter, bundle, offset, width, side, row + lanes / 2, lanes / 2);
    return take_lanes(emitter, low, high, 0, 1, lanes);
}

static void load_square(Emitter *emitter, const Bundle *bundle, const Column *columns, int width,
                        LLVMValueRef *results) {
    int side = (int)power_of_two_at_least(width);
    LLVMValueRef vectors[LONGEST_SQUARE];
    for (int row = 0; row < side; row++)
        vectors[row] = load_rows(emitter, bundle, columns[0].offset, width, side, row, bundle->lanes);
    transpose_squares(emitter, vectors, side, bundle->lanes);
    for (int at = 0; at < width; at++)
        results[at] = vectors[at];
}

static void store_square(Emitter *emitter, const Bundle *bundle, const Column *columns, int width) {
    int side = (int)power_of_two_at_least(width);
    LLVMValueRef vectors[LONGEST_SQUARE];
    for (int at = 0; at < side; at++)
        vectors[at] = columns[smaller(at, width - 1)].value;
    transpose_squares(emitter, vectors, side, bundle->lanes);
    for (int row = 0; row < bundle->count; row++) {
        LLVMValueRef piece = take_lanes(emitter, vectors[row % side], NULL, row / side * side, 1, side);
        store_run(emitter, address_at(emitter, bundle, columns[0].offset + row * bundle->step), piece, width);
    }
}

// The vector whose lane l is element places[l] of the vectors laid end to end, merging one in at a time.
static LLVMValueRef collect(Emitter *emitter, const LLVMValueRef *vectors, int count, int lanes,
                            const int64_t *places) {
    LLVMValueRef result = vectors[0];
    for (int source = count > 1; source < count; source++) {
        int64_t picks[MOST_LANES] = {0};
        for (int lane = 0; lane < lanes; lane++) {
            int64_t owner = places[lane] / lanes, within = places[lane] % lanes;
            picks[lane] = owner > source    ? -1
                          : owner == source ? within + (source ? lanes : 0)
                          : source == 1     ? within
                                            : lane;
        }
        result = emit_shuffle(emitter, result, vectors[source], lanes, picks);
    }
    return result;
}

// Sorts `step` vectors, which hold whole rows, into the columns that are wanted.
static void deal_columns(Emitter *emitter, const LLVMValueRef *vectors, int step, int lanes,
                         LLVMValueRef **wanted) {
    for (int column = 0; step % 2 && column < step; column++) {
        int64_t places[MOST_LANES] = {0};
        for (int lane = 0; lane < lanes; lane++)
            places[lane] = column + (int64_t)lane * step;
        if (wanted[column])
            *wanted[column] = step == 1 ? vectors[0] : collect(emitter, vectors, step, lanes, places);
    }
    // An even step halves, as the even and the odd columns part ways.
    for (int parity = 0; step % 2 == 0 && parity < 2; parity++) {
        LLVMValueRef halves[LONGEST_DENSE_ROW] = {0}, *half_wanted[LONGEST_DENSE_ROW] = {0};
        bool is_wanted = false;
        for (int at = parity; at < step; at += 2)
            is_wanted |= (half_wanted[at / 2] = wanted[at]) != NULL;
        for (int at = 0; is_wanted && at < step; at += 2)
            halves[at / 2] = take_lanes(emitter, vectors[at], vectors[at + 1], parity, 2, lanes);
        if (is_wanted)
            deal_columns(emitter, halves, step / 2, lanes, half_wanted);
    }
}

// Reads all from the first element wanted to the last. The columns lie within one step.
static void load_dense(Emitter *emitter, const Bundle *bundle, const Column *columns, int width,
                       LLVMValueRef *results) {
    int step = (int)bundle->step, lanes = bundle->lanes;
    int64_t span = columns[width - 1].offset - columns[0].offset + (int64_t)(bundle->count - 1) * step + 1;
    LLVMValueRef vectors[LONGEST_DENSE_ROW] = {0}, *wanted[LONGEST_DENSE_ROW] = {0};
    for (int at = 0; at < step; at++) {
        int64_t start = (int64_t)at * lanes, offset = columns[0].offset + start;
        LLVMValueRef position = bundle->position ? LLVMBuildAdd(emitter->builder, bundle->position,
                                                                constant_index(emitter, offset).llvm, "")
                                                 : NULL;
        vectors[at] = start >= span ? LLVMConstNull(memory_type(emitter->unit, bundle->array.type, lanes))
                                    : load_run(emitter, bundle->array, address_at(emitter, bundle, offset),
                                               position, (int)smaller(span - start, lanes), lanes);
    }
    for (int at = 0; at < width; at++)
        wanted[columns[at].offset - columns[0].offset] = &results[at];
    deal_columns(emitter, vectors, step, lanes, wanted);
}

static void store_dense(Emitter *emitter, const Bundle *bundle, const Column *columns) {
    int step = (int)bundle->step, lanes = bundle->lanes;
    LLVMValueRef vectors[LONGEST_DENSE_ROW];
    for (int at = 0; at < step; at++)
        vectors[at] = columns[at].value;
    for (int start = 0; start < bundle->count * step; start += lanes) {
        int64_t places[MOST_LANES] = {0};
        for (int lane = 0; lane < lanes; lane++)
            places[lane] = (start + lane) % step * lanes + (start + lane) / step;
        store_run(emitter, address_at(emitter, bundle, columns[0].offset + start),
                  collect(emitter, vectors, step, lanes, places),
                  (int)smaller(bundle->count * step - start, lanes));
    }
}

static void lane_offsets(const Bundle *bundle, const Column *column, int64_t *offsets) {
    for (int lane = 0; lane < bundle->lanes; lane++)
        offsets[lane] = column->offset + smaller(lane, bundle->count - 1) * bundle->step;
}

static LLVMValueRef load_column(Emitter *emitter, const Bundle *bundle, const Column *column) {
    int64_t offsets[MOST_LANES] = {0};
    lane_offsets(bundle, column, offsets);
    LLVMValueRef mask = bundle->position
                            ? lanes_inside(emitter, bundle->array, bundle->position, bundle->lanes, offsets)
                            : NULL;
    bool is_short = larger(llabs(offsets[0]), llabs(offsets[bundle->lanes - 1])) < INT32_MAX;
    return load_scattered(emitter, bundle->array, bundle->address,
                          constant_vector(emitter, is_short ? TYPE_S32 : TYPE_S64, bundle->lanes, offsets),
                          mask);
}

// How many columns from here on are neighbours in memory, up to the side of a square.
static int adjacent_columns(const Bundle *bundle, const Column *columns, int remaining) {
    int width = 1;
    while (width < smaller(remaining, smaller(bundle->lanes, LONGEST_SQUARE)) &&
           columns[width].offset == columns[0].offset + width)
        width++;
    return width;
}

static int load_some(Emitter *emitter, const Bundle *bundle, const Column *columns, int remaining,
                     LLVMValueRef *results) {
    int width = 1;
    while (width < remaining && columns[width].offset < columns[0].offset + bundle->step)
        width++;
    if (bundle->step > 0 &&
        bundle->step <= (2 * width >= bundle->step ? LONGEST_DENSE_ROW : bundle->lanes / 2) &&
        bundle->step <= LONGEST_DENSE_ROW) {
        load_dense(emitter, bundle, columns, width, results);
        return width;
    }
    width = bundle->position ? 1 : adjacent_columns(bundle, columns, remaining);
    if (width > 1)
        load_square(emitter, bundle, columns, width, results);
    else
        results[0] = load_column(emitter, bundle, columns);
    return width;
}

static int store_some(Emitter *emitter, const Bundle *bundle, const Column *columns, int remaining) {
    int64_t step = bundle->step;
    if (step > 0 && step <= 8 && step <= remaining &&
        columns[step - 1].offset == columns[0].offset + step - 1) {
        store_dense(emitter, bundle, columns);
        return (int)step;
    }
    int width = adjacent_columns(bundle, columns, remaining);
    if (width > 1) {
        store_square(emitter, bundle, columns, width);
        return width;
    }
    int64_t offsets[MOST_LANES] = {0};
    lane_offsets(bundle, columns, offsets);
    store_scattered(emitter, bundle->array, bundle->address,
                    constant_vector(emitter, TYPE_S64, bundle->lanes, offsets), columns->value,
                    bundle->count);
    return 1;
}

static int compare_offsets(const void *left, const void *right) {
    int64_t first = ((const Column *)left)->offset, second = ((const Column *)right)->offset;
    return (first > second) - (first < second);
}

static void sort_columns(Bundle *bundle) {
    qsort(bundle->columns.items, (size_t)bundle->columns.count, sizeof(Column), compare_offsets);
}

void memory_settle_stores(Memory *memory) {
    emit_here(memory->emitter);
    FOR_EACH (bundle, memory->stores.all) {
        sort_columns(*bundle);
        for (int at = 0; at < (*bundle)->columns.count;)
            at += store_some(memory->emitter, *bundle, (*bundle)->columns.items + at,
                             (*bundle)->columns.count - at);
    }
    memory->stores = (Bundles){0};
}

static void settle_load(Emitter *emitter, Bundle *bundle) {
    LLVMPositionBuilderBefore(emitter->builder, bundle->columns.items[0].value);
    sort_columns(bundle);
    Column *distinct = NEW_ARRAY(emitter->unit->arena, Column, bundle->columns.count);
    int count = 0;
    FOR_EACH (column, bundle->columns)
        if (!count || distinct[count - 1].offset != column->offset)
            distinct[count++] = *column;
    LLVMValueRef *results = NEW_ARRAY(emitter->unit->arena, LLVMValueRef, count);
    for (int at = 0; at < count;)
        at += load_some(emitter, bundle, distinct + at, count - at, results + at);
    int at = 0;
    FOR_EACH (column, bundle->columns) {
        at += distinct[at].offset != column->offset;
        LLVMReplaceAllUsesWith(column->value, results[at]);
        LLVMInstructionEraseFromParent(column->value);
    }
}

void memory_settle_loads(Memory *memory) {
    FOR_EACH (bundle, memory->loads.all)
        settle_load(memory->emitter, *bundle);
    FOR_EACH (bundle, memory->guarded_loads.all)
        settle_load(memory->emitter, *bundle);
    memory->loads = memory->guarded_loads = (Bundles){0};
}
