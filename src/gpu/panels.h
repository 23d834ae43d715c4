// Moving a product's factors through panels in shared memory, and its totals out.
#pragma once

#include "gpu/work.h"

enum { QUAD = 4 }; // Lanes that share a row of a tensor core's matrix, and words in a lane's share of one.

// The position in the stage's domain, given one along each role. NULL stands for 0.
const Index *frame_position(IndexPool *pool, const Frame *frame, const Index *const *positions);
// The lanes of the vector that starts at `first` along a role, or of the last one if there is none. Adds
// whether there is to *is_inside. The lanes must divide the role's extent.
const Index *vector_within(Emitter *emitter, const Frame *frame, FrameRole role, const Index *first,
                           int lanes, Value *is_inside);
const Index *with_lanes(Emitter *emitter, const Index *first, int lanes);
// Takes the last digit off a block's number, and returns the first of the panel's places that it stands for.
const Index *take_corner(Work *work, const Panel *panel, const Index **block);
// Two steps take turns in shared memory.
Value step_memory(Work *work, const Index *step, int step_bytes);

// A factor at the present position, as narrow as it comes. Loads need not have arrived.
Value evaluate_factor(Work *work, const Stage *stage, int factor, ElementType panel_type);
// The same as a panel holds it. Where `is_term` is set and false, it is a filler that changes no sum.
Value finish_factor(Emitter *emitter, const Panel *panel, int factor, Value value, Value is_term);

// A vector on its way to a panel.
typedef struct {
    Value value, is_term;
    const Index *place, *term;
    const Panel *panel;
} Fetched;

typedef LIST(Fetched) Fetches;

// Adds the thread's share of a panel that starts at this place and term.
void fetch_panel(Work *work, const Panel *panel, const Index *batch, const Index *place, const Index *term,
                 Fetches *fetches);
void store_panels(Work *work, Fetches fetches, Value memory); // Ends with a barrier.

Value load_panel(Emitter *emitter, const Panel *panel, Value memory, const Index *place, const Index *term,
                 int lanes);
// A square is 8 places by 16 bytes of terms, of which each thread holds a word. These are four, in the order
// that tensor cores take them in neighbouring registers: of rows the places change first, and of columns the
// terms.
void load_squares(Work *work, const Panel *panel, Value memory, const Index *place, const Index *term,
                  Value *words);

// Stores work->lanes totals from this column on, if the frame has them, and runs their epilogue.
void store_frame_total(Work *work, const Frame *frame, const Index *batch, const Index *row,
                       const Index *column, Value total);
