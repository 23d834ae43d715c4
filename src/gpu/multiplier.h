// The two ways in which a block's threads multiply a product's panels: with a square of results for each
// thread, or with matrices for each warp on tensor cores.
#pragma once

#include "gpu/panels.h"

// The thread's share of the tile's results, all zero.
Totals multiplier_open(Work *work, const Graph *sum);
// Adds the products of one pair of panels.
void multiplier_add(Work *work, Totals totals, Value memory);
// Writes the totals into a tile of results.
void multiplier_store(Work *work, Totals totals, Array tile);
