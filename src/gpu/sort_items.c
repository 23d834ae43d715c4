#include "gpu/sort_items.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

enum { BANK_ROW_BYTES = 128 };

ItemForm item_form(const Node *argsort) {
    Shape keys = argsort->operands[0]->shape;
    ItemForm form = {.rows = keys.sizes[0], .length = keys.sizes[1], .word_count = 1};
    if (argsort->graph_count) {
        form.comparator = argsort->graphs[0];
        form.words[0] = shape_elements(keys) < UINT32_MAX ? TYPE_U32 : TYPE_U64;
    } else if (keys.type == TYPE_U64) {
        form.words[0] = TYPE_U64;
        form.words[form.word_count++] = TYPE_U32;
    } else {
        int key_bits = type_info[keys.type].bits;
        form.words[0] = form.length <= (int64_t)1 << (32 - key_bits) ? TYPE_U32 : TYPE_U64;
        form.position_bits = form.words[0] == TYPE_U32 ? 32 - key_bits : 32;
    }
    return form;
}

Value with_number(Emitter *emitter, Opcode opcode, Value value, int64_t number) {
    return emit_binary(emitter, opcode, value, constant_bits(emitter, value.type, 1, (uint64_t)number));
}

Value is_below(Emitter *emitter, Value value, int64_t limit) {
    return emit_compare(emitter, DIRECTION_LT, value, constant_bits(emitter, value.type, 1, (uint64_t)limit));
}

static Item select_item(const Sorter *sorter, Value condition, Item if_true, Item if_false) {
    for (int word = 0; word < sorter->form.word_count; word++)
        if_true.words[word] =
            emit_select(sorter->emitter, condition, if_true.words[word], if_false.words[word]);
    return if_true;
}

static Item item_or_padding(const Sorter *sorter, Value is_inside, Item item) {
    Item padding = {0};
    for (int word = 0; word < sorter->form.word_count; word++)
        padding.words[word] = constant_bits(sorter->emitter, sorter->form.words[word], 1, UINT64_MAX);
    return select_item(sorter, is_inside, item, padding);
}

Item make_item(const Sorter *sorter, const Index *row, const Index *position, Value is_inside) {
    Emitter *emitter = sorter->emitter;
    const ItemForm *form = &sorter->form;
    const Index *offset = index_add(&emitter->pool, position, row, form->length);
    Value first = form->comparator ? emit_index(emitter, offset)
                                   : gpu_load(emitter, sorter->operands[0], offset, 1,
                                              offset->high >= sorter->operands[0].elements, 0);
    Item item = {{emit_convert(emitter, first, form->words[0])}};
    if (!form->comparator) {
        Value place = emit_convert(emitter, emit_index(emitter, position), form->words[form->word_count - 1]);
        if (form->position_bits)
            place =
                emit_binary(emitter, OP_OR,
                            with_number(emitter, OP_SHIFT_LEFT, item.words[0], form->position_bits), place);
        item.words[form->word_count - 1] = place;
    }
    return item_or_padding(sorter, is_inside, item);
}

Value item_position(const Sorter *sorter, Item item) {
    Value last = item.words[sorter->form.word_count - 1];
    if (sorter->form.comparator) // In range even for padding, which an inconsistent one may bring forward.
        last = with_number(sorter->emitter, OP_REMAINDER, last, sorter->form.length);
    else if (sorter->form.position_bits)
        last = with_number(sorter->emitter, OP_AND, last, (int64_t)low_ones(sorter->form.position_bits));
    return emit_convert(sorter->emitter, last, TYPE_S32);
}

ItemStore shared_items(const Sorter *sorter, int64_t count) {
    ItemStore store = {
        .origin = index_constant(&sorter->emitter->pool, 0), .count = count, .is_shared = true};
    for (int word = 0; word < sorter->form.word_count; word++) {
        int bytes = type_bytes(sorter->form.words[word]);
        int64_t elements = count + count * bytes / BANK_ROW_BYTES;
        store.words[word] =
            (Array){shared_memory(sorter->emitter, elements * bytes), sorter->form.words[word], elements};
    }
    return store;
}

// Shared memory skips a place after each row of banks, so threads that each write a run use different banks.
static const Index *word_offset(IndexPool *pool, const ItemStore *store, int word, const Index *place) {
    int row = BANK_ROW_BYTES / type_bytes(store->words[word].type);
    return index_add(pool, place, store->is_shared ? index_divide(pool, place, row) : store->origin, 1);
}

Item load_item(const Sorter *sorter, const ItemStore *store, Value place, Value is_inside) {
    Emitter *emitter = sorter->emitter;
    place = emit_select(emitter, is_inside, place, constant_bits(emitter, place.type, 1, 0));
    const Index *index = index_of_value(emitter, place, 0, store->count - 1);
    Item item = {0};
    for (int word = 0; word < sorter->form.word_count; word++)
        item.words[word] =
            gpu_load(emitter, store->words[word], word_offset(&emitter->pool, store, word, index), 1, false,
                     emitter_depth(emitter));
    return item_or_padding(sorter, is_inside, item);
}

void store_item(const Sorter *sorter, const ItemStore *store, const Index *place, Item item) {
    for (int word = 0; word < sorter->form.word_count; word++)
        gpu_store(sorter->emitter, store->words[word],
                  word_offset(&sorter->emitter->pool, store, word, place), item.words[word], 1);
}

// It is only ever asked whether the later item goes first. That keeps ties in order under any exchanges, and
// gives a comparator such as <= the same result as in any other merge sort.
static Value ask_comparator(const Sorter *sorter, Value left, Value right) {
    Emitter *emitter = sorter->emitter;
    int64_t elements = sorter->operands[0].elements;
    Value *arguments = NEW_ARRAY(emitter->unit->arena, Value, 2 * sorter->operand_count), offsets[2],
          overtakes;
    for (int side = 0; side < 2; side++) {
        offsets[side] = emit_binary(emitter, side ? OP_MINIMUM : OP_MAXIMUM, left, right);
        const Index *offset = index_of_value(
            emitter, with_number(emitter, OP_MINIMUM, offsets[side], elements - 1), 0, elements - 1);
        for (int at = 0; at < sorter->operand_count; at++)
            arguments[2 * at + side] = gpu_load(emitter, sorter->operands[at], offset, 1, false, 0);
    }
    emit_scalar_graph(emitter, sorter->form.comparator, arguments, &overtakes);
    overtakes = emit_binary(emitter, OP_AND, overtakes, is_below(emitter, offsets[0], elements));
    return emit_binary(emitter, OP_XOR, overtakes, emit_compare(emitter, DIRECTION_LT, left, right));
}

static Value comes_before(const Sorter *sorter, Item left, Item right) {
    Emitter *emitter = sorter->emitter;
    if (sorter->form.comparator)
        return ask_comparator(sorter, left.words[0], right.words[0]);
    Value by_key = emit_compare(emitter, DIRECTION_LT, left.words[0], right.words[0]);
    if (sorter->form.word_count == 1)
        return by_key;
    Value is_tie = emit_compare(emitter, DIRECTION_EQ, left.words[0], right.words[0]);
    Value by_position = emit_compare(emitter, DIRECTION_LT, left.words[1], right.words[1]);
    return emit_binary(emitter, OP_OR, by_key, emit_binary(emitter, OP_AND, is_tie, by_position));
}

static void order_pair(const Sorter *sorter, Item *first, Item *second) {
    Value swaps = comes_before(sorter, *second, *first);
    Item least = select_item(sorter, swaps, *second, *first);
    *second = select_item(sorter, swaps, *first, *second);
    *first = least;
}

void sort_thread_items(const Sorter *sorter, Item *items, int count) {
    // Batcher's odd-even merges.
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap; gap /= 2)
            for (int at = 0; at + gap < count; at++)
                if (at / gap % 2 == (gap < run) && at / (2 * run) == (at + gap) / (2 * run))
                    order_pair(sorter, &items[at], &items[at + gap]);
}

Value search_merge_path(const Sorter *sorter, const ItemStore *store, RunPair runs, Value diagonal) {
    Emitter *emitter = sorter->emitter;
    Value bounds[2], *low = &bounds[0], *high = &bounds[1];
    *low = with_number(emitter, OP_MAXIMUM, emit_binary(emitter, OP_SUBTRACT, diagonal, runs.counts[1]), 0);
    *high = emit_binary(emitter, OP_MINIMUM, diagonal, runs.counts[0]);
    Value last = with_number(emitter, OP_ADD, emit_binary(emitter, OP_ADD, runs.starts[1], diagonal), -1);
    // One halving for each bit of the width.
    Value width = emit_convert(emitter, emit_binary(emitter, OP_SUBTRACT, *high, *low), TYPE_S32);
    Value spare_bits = emit_core_op(emitter, OP_COUNT_LEADING_ZEROS, DIRECTION_EQ, TYPE_S32, &width);
    Loop loop = loop_open(emitter, spare_bits, constant_bits(emitter, TYPE_S32, 1, 32), 1, 2, bounds);
    Value is_open = emit_compare(emitter, DIRECTION_LT, *low, *high);
    Value middle = with_number(emitter, OP_SHIFT_RIGHT_LOGICAL, emit_binary(emitter, OP_ADD, *low, *high), 1);
    Item first = load_item(sorter, store, emit_binary(emitter, OP_ADD, runs.starts[0], middle), is_open);
    Item second = load_item(sorter, store, emit_binary(emitter, OP_SUBTRACT, last, middle), is_open);
    Value is_too_many = comes_before(sorter, second, first);
    Value above = emit_binary(emitter, OP_MINIMUM, with_number(emitter, OP_ADD, middle, 1), *high);
    *low = emit_select(emitter, is_too_many, *low, above);
    *high = emit_select(emitter, is_too_many, middle, *high);
    loop_close(emitter, &loop);
    return *low;
}

void merge_thread_items(const Sorter *sorter, const ItemStore *store, RunPair runs, Value diagonal,
                        Item *items, int count) {
    Emitter *emitter = sorter->emitter;
    Value taken[2] = {search_merge_path(sorter, store, runs, diagonal)}, places[2], ends[2];
    taken[1] = emit_binary(emitter, OP_SUBTRACT, diagonal, taken[0]);
    Item heads[2];
    for (int run = 0; run < 2; run++) {
        places[run] = emit_binary(emitter, OP_ADD, runs.starts[run], taken[run]);
        ends[run] = emit_binary(emitter, OP_ADD, runs.starts[run], runs.counts[run]);
        heads[run] = load_item(sorter, store, places[run],
                               emit_compare(emitter, DIRECTION_LT, places[run], ends[run]));
    }
    for (int at = 0; at < count; at++) {
        Value is_second = comes_before(sorter, heads[1], heads[0]);
        items[at] = select_item(sorter, is_second, heads[1], heads[0]);
        if (at == count - 1)
            break;
        Value place = with_number(emitter, OP_ADD, emit_select(emitter, is_second, places[1], places[0]), 1);
        Value end = emit_select(emitter, is_second, ends[1], ends[0]);
        Item next = load_item(sorter, store, place, emit_compare(emitter, DIRECTION_LT, place, end));
        heads[0] = select_item(sorter, is_second, heads[0], next);
        heads[1] = select_item(sorter, is_second, next, heads[1]);
        places[0] = emit_select(emitter, is_second, places[0], place);
        places[1] = emit_select(emitter, is_second, place, places[1]);
    }
}
