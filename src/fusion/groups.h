// The second half of fusion: which stages share a kernel, and the order of the kernels.
#pragma once

#include "fusion/recomputed.h"
#include "fusion/stored.h"

// A kernel, or one node that stays outside kernels.
typedef struct Group Group;

struct Group {
    const Node *outside;
    Members members; // In the graph's order.
    double cycles;
    int position; // The highest id among its nodes.
    Group *merged_into;
    LIST(Group *) readers; // Some may since have merged, even into this group.
    int visit, waiting, level;
};

typedef LIST(Group *) Groups;

// Gives the groups in an order that they can run in.
bool form_groups(Scheduler *scheduler, const Graph *graph, Storage storage, Groups *ordered);
