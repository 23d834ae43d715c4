// Index maps: which operand elements one element of a node is made from. No array here is empty.
#pragma once

#include "ir/graph.h"
#include "ir/index.h"

typedef struct {
    const Node *node;
    const Point *point;
    LIST(const Index *) conditions; // Each holds when it is at least 0.
} Read;

typedef LIST(Read) Reads;

// Gives an index for the integer that `node` holds at `point`, clamped to [0, highest].
typedef struct {
    const Index *(*read)(void *state, const Node *node, const Point *point, int64_t highest);
    void *state;
} StartReader;

// - An elementwise node reads each operand in turn.
// - A movement node copies its first read whose conditions all hold. The last has none. A read whose
//   conditions fail may lie outside its array.
// - A reduce of one array reads its initial value, then every term.
Reads node_reads(IndexPool *pool, const Node *node, const Point *point, StartReader starts);

// Where the update element at `point` of a scatter or dynamic-update-slice goes, its start clamped.
const Point *update_destination(IndexPool *pool, const Node *node, const Point *point, StartReader starts);
