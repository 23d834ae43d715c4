// What a GPU sort moves, and how one thread orders and merges it.
//
// An item is a key with its position, in one word where both fit, so no two items of a row are equal. Under
// a comparator it is an offset into the operands, which settles ties. All ones is padding, which comes last.
#pragma once

#include "gpu/primitives.h"

enum { MOST_ITEM_WORDS = 2, MOST_THREAD_ITEMS = 16 };

typedef struct {
    const Graph *comparator;
    int64_t rows, length;
    int word_count, position_bits;
    ElementType words[MOST_ITEM_WORDS]; // The most significant first.
} ItemForm;

typedef struct {
    Value words[MOST_ITEM_WORDS];
} Item;

typedef struct {
    Emitter *emitter;
    ItemForm form;
    int operand_count;
    Array *operands;
} Sorter;

// `count` items from `origin` on, with an array for each word. The first must have been written.
typedef struct {
    Array words[MOST_ITEM_WORDS];
    const Index *origin;
    int64_t count;
    bool is_shared;
} ItemStore;

// Two sorted runs in a store.
typedef struct {
    Value starts[2], counts[2];
} RunPair;

ItemForm item_form(const Node *argsort);
// value `opcode` number, in the value's type.
Value with_number(Emitter *emitter, Opcode opcode, Value value, int64_t number);
Value is_below(Emitter *emitter, Value value, int64_t limit);

ItemStore shared_items(const Sorter *sorter, int64_t count);
// These two give padding, and may be given any place, unless `is_inside` holds.
Item make_item(const Sorter *sorter, const Index *row, const Index *position, Value is_inside);
Item load_item(const Sorter *sorter, const ItemStore *store, Value place, Value is_inside);
void store_item(const Sorter *sorter, const ItemStore *store, const Index *place, Item item);
Value item_position(const Sorter *sorter, Item item); // An s32.

// `count` is a power of two.
void sort_thread_items(const Sorter *sorter, Item *items, int count);
// How many of the first `diagonal` items of the merge come from the first run. Whatever the comparator
// answers, neither run is asked for more than it has.
Value search_merge_path(const Sorter *sorter, const ItemStore *store, RunPair runs, Value diagonal);
// The `count` items of the merge that follow the first `diagonal`.
void merge_thread_items(const Sorter *sorter, const ItemStore *store, RunPair runs, Value diagonal,
                        Item *items, int count);
