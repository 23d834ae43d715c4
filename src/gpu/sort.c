// A merge sort. Each thread orders a few items in registers, and a block merges those in shared memory into
// one tile, or into several short rows. Tiles are then merged in pairs through the scratch, a launch for each
// doubling. Every merge is cut into equal shares along its merge path, so the work does not depend on the
// keys.
//
// If few items are wanted, each merge drops the rest, and the tiles' survivors are sorted as a shorter row.
#include "gpu/sort.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "gpu/sort_items.h"

enum {
    ENOUGH_BLOCKS = 256,
    LEAST_SHRINKING = 8,   // A round must shorten rows by this factor to be worth more than merging.
    WANTED_SHRINKING = 64, // Tiles are made smaller, for more blocks, only as far as this.
    COMPARATOR_THREAD_ITEMS = 4,
};

// The numbers of a launch that merges tiles.
enum { MERGE_RUN, MERGE_SOURCE_HALF, MERGE_IS_LAST, MERGE_NUMBERS };

// One launch that sorts within tiles. Rows are cut or padded into `spans` pieces of `span` items.
typedef struct {
    int thread_items;
    int64_t length, tile, span, spans;
    int64_t kept; // Of each span.
} Round;

// The rounds are the first variants, and the merge of tiles, if there is one, the last.
typedef struct {
    LIST(Round) rounds;
    bool merges_tiles;
    int64_t half_items; // Launches write the two halves of the scratch in turn.
} Layout;

static Round plan_round(const ItemForm *form, int64_t length, int64_t keep) {
    int64_t whole = power_of_two_at_least(length), needed = smaller(whole, WANTED_SHRINKING * keep);
    int64_t items = form->comparator ? COMPARATOR_THREAD_ITEMS : MOST_THREAD_ITEMS / form->word_count;
    int64_t tile = smaller(items, whole) * GPU_BLOCK_THREADS;
    while (tile > GPU_BLOCK_THREADS && tile / 2 >= needed && form->rows * length / tile < ENOUGH_BLOCKS)
        tile /= 2;
    int64_t span = smaller(whole, tile), spans = ceiling_divide(length, span);
    return (Round){(int)(tile / GPU_BLOCK_THREADS),
                   length,
                   tile,
                   span,
                   spans,
                   spans == 1 || keep * LEAST_SHRINKING <= span ? keep : span};
}

static Layout plan_layout(Arena *arena, const Node *argsort) {
    ItemForm form = item_form(argsort);
    Layout layout = {0};
    Round round = {.spans = 1, .kept = form.length};
    do {
        round = plan_round(&form, round.spans * round.kept, argsort->shape.sizes[1]);
        PUSH(arena, &layout.rounds, round);
        layout.merges_tiles = round.spans > 1 && round.kept == round.span;
        if (round.spans > 1)
            layout.half_items = larger(layout.half_items, round_up(form.rows * round.spans * round.kept, 2));
    } while (round.spans > 1 && !layout.merges_tiles);
    return layout;
}

static int64_t round_blocks(const Round *round, int64_t rows) {
    return ceiling_divide(rows * round->spans, round->tile / round->span);
}

// Where the array of a word begins in the scratch. For the word after the last, that is the scratch's size.
static int64_t scratch_offset(const ItemForm *form, const Layout *layout, int word) {
    int64_t bytes = 0;
    for (int at = 0; at < word; at++)
        bytes += 2 * layout->half_items * type_bytes(form->words[at]);
    return bytes;
}

SortPlan plan_sort(Arena *arena, const Node *argsort) {
    if (!shape_elements(argsort->shape))
        return (SortPlan){0};
    ItemForm form = item_form(argsort);
    Layout layout = plan_layout(arena, argsort);
    SortPlan plan = {.variant_count = layout.rounds.count + layout.merges_tiles,
                     .scratch_bytes = scratch_offset(&form, &layout, form.word_count)};
    for (int at = 0; at < layout.rounds.count; at++)
        PUSH(arena, &plan.launches,
             (SortLaunch){.variant = at, .blocks = round_blocks(&layout.rounds.items[at], form.rows)});
    const Round *last = &layout.rounds.items[layout.rounds.count - 1];
    for (int64_t run = last->tile; run < last->length; run *= 2) {
        Integers numbers = INTEGERS(run, (plan.launches.count - 1) % 2, 2 * run >= last->length);
        PUSH(arena, &plan.launches,
             (SortLaunch){layout.rounds.count, round_blocks(last, form.rows), integers_copy(arena, numbers)});
    }
    return plan;
}

// One kernel being emitted.
typedef struct {
    Sorter sorter;
    const Layout *layout;
    const Round *round;
    Array result;
    Value scratch;
    ItemStore tile;
    const Index *thread, *block;
    Item items[MOST_THREAD_ITEMS];
} SortKernel;

static ItemStore scratch_items(const SortKernel *kernel, const Index *half, const Index *start,
                               int64_t count) {
    Emitter *emitter = kernel->sorter.emitter;
    const ItemForm *form = &kernel->sorter.form;
    ItemStore store = {.origin = index_add(&emitter->pool, start, half, kernel->layout->half_items),
                       .count = count};
    for (int word = 0; word < form->word_count; word++) {
        const Index *bytes = index_constant(&emitter->pool, scratch_offset(form, kernel->layout, word));
        store.words[word] = (Array){emit_address(emitter, kernel->scratch, bytes, 1), form->words[word],
                                    2 * kernel->layout->half_items};
    }
    return store;
}

static Value index_is_below(Emitter *emitter, const Index *index, int64_t limit) {
    return index->high < limit ? constant_bits(emitter, TYPE_PRED, 1, true)
                               : is_below(emitter, emit_index(emitter, index), limit);
}

static Value small_number(const Emitter *emitter, int64_t number) {
    return constant_bits(emitter, TYPE_S32, 1, (uint64_t)number);
}

static Item load_tile_item(const SortKernel *kernel, const Index *place) {
    Emitter *emitter = kernel->sorter.emitter;
    return load_item(&kernel->sorter, &kernel->tile, emit_index(emitter, place),
                     constant_bits(emitter, TYPE_PRED, 1, true));
}

// The place in the tile of one of the thread's items.
static const Index *own_place(const SortKernel *kernel, int item) {
    return index_affine(&kernel->sorter.emitter->pool, kernel->thread, kernel->round->thread_items, item);
}

static void publish_items(const SortKernel *kernel) {
    for (int at = 0; at < kernel->round->thread_items; at++)
        store_item(&kernel->sorter, &kernel->tile, own_place(kernel, at), kernel->items[at]);
    emit_barrier(kernel->sorter.emitter);
}

// Shares `count` places out among the threads, neighbours to neighbours. The last turn may go beyond them.
static const Index *open_turns(const SortKernel *kernel, int64_t count, Loop *loop) {
    Emitter *emitter = kernel->sorter.emitter;
    int64_t turns = ceiling_divide(count, GPU_BLOCK_THREADS);
    *loop = loop_open(emitter, small_number(emitter, 0), small_number(emitter, turns), 1, 0, NULL);
    return index_add(&emitter->pool, kernel->thread, index_of_value(emitter, loop->counter, 0, turns - 1),
                     GPU_BLOCK_THREADS);
}

static void read_spans(SortKernel *kernel, int number) {
    const Sorter *sorter = &kernel->sorter;
    Emitter *emitter = sorter->emitter;
    IndexPool *pool = &emitter->pool;
    const Round *round = kernel->round;
    int64_t threads = round->span / round->thread_items;
    const Index *span = index_add(pool, index_divide(pool, kernel->thread, threads), kernel->block,
                                  round->tile / round->span);
    const Index *row = index_divide(pool, span, round->spans);
    const Index *start = index_affine(pool, index_remainder(pool, span, round->spans), round->span, 0);
    // Items may be dealt out in the order that coalesces, as their positions settle ties.
    start = index_add(pool, start, index_remainder(pool, kernel->thread, threads), 1);
    Value has_row = index_is_below(emitter, row, sorter->form.rows);
    for (int at = 0; at < round->thread_items; at++) {
        const Index *column = index_affine(pool, start, 1, at * threads);
        Value is_inside =
            emit_binary(emitter, OP_AND, has_row, index_is_below(emitter, column, round->length));
        if (!number) {
            kernel->items[at] = make_item(sorter, row, column, is_inside);
            continue;
        }
        ItemStore survivors = scratch_items(kernel, index_constant(pool, (number - 1) % 2),
                                            index_constant(pool, 0), sorter->form.rows * round->length);
        Value place = emit_index(emitter, index_add(pool, column, row, round->length));
        kernel->items[at] = load_item(sorter, &survivors, place, is_inside);
    }
}

// Merges the threads' runs until each span is one. Runs stop growing at `longest`, and from then on each
// merge packs them closer, so that whole warps fall idle.
static void merge_within_tile(SortKernel *kernel, int64_t longest) {
    Emitter *emitter = kernel->sorter.emitter;
    const Round *round = kernel->round;
    int first_level = __builtin_ctz((unsigned)round->thread_items);
    Loop loop = loop_open(emitter, small_number(emitter, first_level),
                          small_number(emitter, __builtin_ctzll((uint64_t)round->span)), 1, 0, NULL);
    Value covered = emit_binary(emitter, OP_SHIFT_LEFT, small_number(emitter, 1), loop.counter);
    Value run = with_number(emitter, OP_MINIMUM, covered, longest);
    Value merged = with_number(emitter, OP_MINIMUM, with_number(emitter, OP_MULTIPLY, run, 2), longest);
    Value place = emit_index(emitter, own_place(kernel, 0));
    Value diagonal = emit_binary(emitter, OP_AND, place, with_number(emitter, OP_ADD, merged, -1));
    Value start = emit_binary(emitter, OP_SUBTRACT, place, diagonal);
    bool drops = longest < round->span;
    Branch branch = {0};
    if (drops) {
        Value is_growing = is_below(emitter, run, longest);
        start = emit_select(emitter, is_growing, start, with_number(emitter, OP_MULTIPLY, start, 2));
        Value runs =
            emit_binary(emitter, OP_SHIFT_RIGHT_LOGICAL, small_number(emitter, round->tile), loop.counter);
        Value is_busy =
            emit_compare(emitter, DIRECTION_LT, start, emit_binary(emitter, OP_MULTIPLY, runs, run));
        branch = branch_open(emitter, is_busy.llvm, false);
    }
    RunPair pair = {{start, emit_binary(emitter, OP_ADD, start, run)}, {run, run}};
    merge_thread_items(&kernel->sorter, &kernel->tile, pair, diagonal, kernel->items, round->thread_items);
    if (drops) {
        branch_close(emitter, &branch);
        for (int at = 0; at < round->thread_items; at++)
            for (int word = 0; word < kernel->sorter.form.word_count; word++) {
                Value *value = &kernel->items[at].words[word];
                value->llvm =
                    branch_join(emitter, &branch, value->llvm, LLVMConstNull(LLVMTypeOf(value->llvm)));
                value->depth = emitter_depth(emitter);
            }
    }
    emit_barrier(emitter);
    publish_items(kernel);
    loop_close(emitter, &loop);
}

static void emit_round(SortKernel *kernel, int number) {
    const Sorter *sorter = &kernel->sorter;
    Emitter *emitter = sorter->emitter;
    IndexPool *pool = &emitter->pool;
    const Round *round = kernel->round;
    int64_t longest = power_of_two_at_least(larger(round->kept, round->thread_items));
    read_spans(kernel, number);
    sort_thread_items(sorter, kernel->items, round->thread_items);
    publish_items(kernel);
    if (round->span > round->thread_items)
        merge_within_tile(kernel, longest);

    int64_t share = round->tile / round->span * round->kept,
            total = sorter->form.rows * round->spans * round->kept;
    Loop loop;
    const Index *place = open_turns(kernel, share, &loop),
                *offset = index_add(pool, place, kernel->block, share);
    Value is_in_share = index_is_below(emitter, place, share);
    Branch branch = branch_open(
        emitter, emit_binary(emitter, OP_AND, is_in_share, index_is_below(emitter, offset, total)).llvm,
        false);
    Item item = load_tile_item(
        kernel, index_add(pool, place, index_divide(pool, place, round->kept), longest - round->kept));
    if (round->spans == 1) {
        gpu_store(emitter, kernel->result, offset, item_position(sorter, item), 1);
    } else {
        ItemStore target =
            scratch_items(kernel, index_constant(pool, number % 2), index_constant(pool, 0), total);
        store_item(sorter, &target, offset, item);
    }
    branch_close(emitter, &branch);
    loop_close(emitter, &loop);
}

// Copies into the tile the parts of two runs that make up the block's share of their merge.
static RunPair stage_share(SortKernel *kernel, const ItemStore *source, RunPair runs, Value diagonal) {
    const Sorter *sorter = &kernel->sorter;
    Emitter *emitter = sorter->emitter;
    IndexPool *pool = &emitter->pool;
    int64_t tile = kernel->round->tile;
    Array borders = {shared_memory(emitter, 2 * sizeof(int64_t)), TYPE_S64, 2};
    Branch branch = branch_open(emitter, index_is_below(emitter, kernel->thread, 2).llvm, false);
    Value beyond =
        emit_convert(emitter, emit_index(emitter, index_affine(pool, kernel->thread, tile, 0)), TYPE_S64);
    gpu_store(emitter, borders, kernel->thread,
              search_merge_path(sorter, source, runs, emit_binary(emitter, OP_ADD, diagonal, beyond)), 1);
    branch_close(emitter, &branch);
    emit_barrier(emitter);
    Value before = gpu_load(emitter, borders, index_constant(pool, 0), 1, false, emitter_depth(emitter));
    Value after = gpu_load(emitter, borders, index_constant(pool, 1), 1, false, emitter_depth(emitter));
    Value count = emit_binary(emitter, OP_SUBTRACT, after, before);
    // Only an inconsistent comparator needs the clamp.
    count = with_number(emitter, OP_MINIMUM, with_number(emitter, OP_MAXIMUM, count, 0), tile);
    Value first = emit_binary(emitter, OP_ADD, runs.starts[0], before);
    Value second = emit_binary(emitter, OP_ADD, runs.starts[1], diagonal);
    second = emit_binary(emitter, OP_SUBTRACT, second, emit_binary(emitter, OP_ADD, before, count));
    count = emit_convert(emitter, count, TYPE_S32);
    // All loads come before the first store, so that they are in flight together.
    for (int at = 0; at < kernel->round->thread_items; at++) {
        Value place =
            emit_index(emitter, index_affine(pool, kernel->thread, 1, (int64_t)at * GPU_BLOCK_THREADS));
        Value start = emit_select(emitter, emit_compare(emitter, DIRECTION_LT, place, count), first, second);
        place = emit_binary(emitter, OP_ADD, start, emit_convert(emitter, place, TYPE_S64));
        kernel->items[at] = load_item(sorter, source, place, constant_bits(emitter, TYPE_PRED, 1, true));
    }
    for (int at = 0; at < kernel->round->thread_items; at++)
        store_item(sorter, &kernel->tile,
                   index_affine(pool, kernel->thread, 1, (int64_t)at * GPU_BLOCK_THREADS), kernel->items[at]);
    emit_barrier(emitter);
    return (RunPair){{small_number(emitter, 0), count},
                     {count, emit_binary(emitter, OP_SUBTRACT, small_number(emitter, tile), count)}};
}

// Each block makes one tile of the merge of two runs. Rows are padded to whole tiles.
static void emit_merge(SortKernel *kernel, const Value *numbers, int64_t keep) {
    const Sorter *sorter = &kernel->sorter;
    Emitter *emitter = sorter->emitter;
    IndexPool *pool = &emitter->pool;
    const Round *round = kernel->round;
    int64_t padded = round->spans * round->tile, wanted = round_up(keep, round->tile);
    const Index *row = index_divide(pool, kernel->block, round->spans);
    const Index *column =
        index_affine(pool, index_remainder(pool, kernel->block, round->spans), round->tile, 0);
    const Index *half = index_of_value(emitter, numbers[MERGE_SOURCE_HALF], 0, 1);
    const Index *row_start = index_affine(pool, row, padded, 0);
    ItemStore source = scratch_items(kernel, half, row_start, padded);
    ItemStore target = scratch_items(kernel, index_affine(pool, half, -1, 1), row_start, padded);

    Value run = numbers[MERGE_RUN], start = emit_convert(emitter, emit_index(emitter, column), TYPE_S64);
    Value mask = with_number(emitter, OP_ADD, with_number(emitter, OP_MULTIPLY, run, 2), -1);
    Value diagonal = emit_binary(emitter, OP_AND, start, mask);
    Value longest = with_number(emitter, OP_MINIMUM, run, wanted);
    RunPair runs = {.starts = {emit_binary(emitter, OP_SUBTRACT, start, diagonal)}};
    runs.starts[1] =
        with_number(emitter, OP_MINIMUM, emit_binary(emitter, OP_ADD, runs.starts[0], run), padded);
    for (int at = 0; at < 2; at++)
        runs.counts[at] =
            emit_binary(emitter, OP_MINIMUM, longest,
                        emit_binary(emitter, OP_SUBTRACT, constant_index(emitter, padded), runs.starts[at]));

    Branch is_wanted = branch_open(emitter, is_below(emitter, diagonal, wanted).llvm, false);
    RunPair staged = stage_share(kernel, &source, runs, diagonal);
    merge_thread_items(sorter, &kernel->tile, staged, emit_index(emitter, own_place(kernel, 0)),
                       kernel->items, round->thread_items);
    emit_barrier(emitter);
    publish_items(kernel);

    Loop loop;
    const Index *place = open_turns(kernel, round->tile, &loop);
    Item item = load_tile_item(kernel, place);
    column = index_add(pool, column, place, 1);
    Value goes_on = is_below(emitter, numbers[MERGE_IS_LAST], 1);
    Branch branch = branch_open(emitter, goes_on.llvm, false);
    store_item(sorter, &target, column, item);
    branch_close(emitter, &branch);
    Value is_last = with_number(emitter, OP_XOR, goes_on, 1);
    branch = branch_open(
        emitter, emit_binary(emitter, OP_AND, is_last, index_is_below(emitter, column, keep)).llvm, false);
    gpu_store(emitter, kernel->result, index_add(pool, column, row, keep), item_position(sorter, item), 1);
    branch_close(emitter, &branch);
    loop_close(emitter, &loop);
    branch_close(emitter, &is_wanted);
}

void emit_sort_kernel(Unit *unit, const char *name, const Node *argsort, int variant) {
    Layout layout = plan_layout(unit->arena, argsort);
    bool is_merge = variant == layout.rounds.count;
    int count = argsort->operand_count, pointers = count + 2;
    Emitter emitter = kernel_open(unit, name, pointers, is_merge ? MERGE_NUMBERS : 0, -1);
    SortKernel kernel = {
        .sorter = {&emitter, item_form(argsort), count, NEW_ARRAY(unit->arena, Array, count)},
        .layout = &layout,
        .round = &layout.rounds.items[variant - is_merge],
        .result = {kernel_parameter(&emitter, 0), TYPE_S32, shape_elements(argsort->shape)},
        .scratch = kernel_parameter(&emitter, count + 1)};
    for (int at = 0; at < count; at++) {
        Shape shape = argsort->operands[at]->shape;
        kernel.sorter.operands[at] =
            (Array){kernel_parameter(&emitter, at + 1), shape.type, shape_elements(shape)};
    }
    kernel.tile = shared_items(&kernel.sorter, kernel.round->tile);
    kernel.thread = index_of_value(&emitter, thread_number(&emitter), 0, GPU_BLOCK_THREADS - 1);
    kernel.block = index_of_value(&emitter, block_number(&emitter), 0,
                                  round_blocks(kernel.round, kernel.sorter.form.rows) - 1);
    if (is_merge) {
        Value numbers[MERGE_NUMBERS];
        for (int at = 0; at < MERGE_NUMBERS; at++)
            numbers[at] = kernel_parameter(&emitter, pointers + at);
        emit_merge(&kernel, numbers, argsort->shape.sizes[1]);
    } else {
        emit_round(&kernel, variant);
    }
    emitter_close(&emitter, NULL);
}
