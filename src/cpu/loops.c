// The loops of a nest. Each piece of an axis is a loop over whole turns and then one short turn, whose
// length and place are constants.
#include "cpu/loops.h"
#include "base/integer.h"
#include "codegen/arithmetic.h"
#include "cpu/turn.h"

enum {
    MOST_CALLING_ELEMENTS = 512, // A nest this small calls long math functions, to compile less.
};

// Turns [0, count) of one piece of an axis.
typedef struct {
    int axis;
    int64_t start, end, turn, count;
} Piece;

static void emit_axis(Turn *turn, int axis);

static const Axis *axis_of(const Turn *turn, int axis) {
    return &turn->nest->axes.items[axis];
}

static void emit_span(Turn *turn, int axis, const Index *start, int64_t length) {
    turn->spans[axis] = (Span){start, length};
    emit_axis(turn, axis + 1);
}

static void emit_whole_turn(Turn *turn, const Piece *piece, const Index *number) {
    Emitter *emitter = turn->emitter;
    const Index *start = index_affine(&emitter->pool, number, piece->turn, piece->start);
    int64_t latest = piece->end - piece->turn;
    if (start->low > latest)
        start = index_constant(&emitter->pool, latest);
    else if (start->high > latest)
        start = index_of_value(
            emitter,
            emit_binary(emitter, OP_MINIMUM, emit_index(emitter, start), constant_index(emitter, latest)),
            start->low, latest);
    emit_span(turn, piece->axis, start, piece->turn);
}

// How many additions one total takes in a turn of this axis.
static int64_t chain_within(const Turn *turn, int axis) {
    int64_t chain = axis_of(turn, axis)->lanes > 1 ? 1 : axis_of(turn, axis)->copies;
    for (const Axis *inner = axis_of(turn, axis + 1); inner < turn->nest->axes.items + turn->nest->axes.count;
         inner++)
        chain *= inner->lanes > 1 ? ceiling_divide(inner->extent, (int64_t)inner->lanes * inner->copies)
                                  : inner->extent;
    return chain;
}

// Runs turns [from, to), of which there are at least one and at most `most`.
static void emit_loop(Turn *turn, const Piece *piece, Value from, Value to, int64_t most) {
    Emitter *emitter = turn->emitter;
    bool is_ordered = piece->axis >= turn->kept_axes;
    if (most == 1) {
        emit_whole_turn(turn, piece, index_of_value(emitter, from, 0, piece->count - 1));
        return;
    }
    int64_t block =
        is_ordered && has_float_sum(turn) ? summed_block(most, chain_within(turn, piece->axis)) : 0;
    Loop loop =
        loop_open(emitter, from, to, larger(block, 1), is_ordered ? turn->total_count : 0, turn->totals);
    if (block) {
        Value *aside = set_totals_aside(turn);
        Value block_end = emit_binary(emitter, OP_ADD, loop.counter, constant_index(emitter, block));
        emit_loop(turn, piece, loop.counter, emit_binary(emitter, OP_MINIMUM, block_end, to), block);
        add_totals_back(turn, aside);
    } else {
        emit_whole_turn(turn, piece, index_of_value(emitter, loop.counter, 0, piece->count - 1));
    }
    loop_close(emitter, &loop);
}

// The number of the first turn that starts at or after a position, within [0, count].
static Value first_turn_from(Turn *turn, const Piece *piece, const Index *position) {
    Emitter *emitter = turn->emitter;
    const Index *number =
        index_divide(&emitter->pool,
                     index_affine(&emitter->pool, position, 1, piece->turn - 1 - piece->start), piece->turn);
    Value value = emit_index(emitter, number);
    if (number->low < 0)
        value = emit_binary(emitter, OP_MAXIMUM, value, constant_index(emitter, 0));
    return number->high > piece->count
               ? emit_binary(emitter, OP_MINIMUM, value, constant_index(emitter, piece->count))
               : value;
}

// Its place is a constant, so its work would be lifted out of the branch and done by every tile, outside
// that tile's locals. It therefore shares no value with the code around it.
static void emit_lone_turn(Turn *turn, int axis, int64_t start, int64_t end) {
    Emitter *emitter = turn->emitter;
    Value owner = constant_index(emitter, start / turn->tile->kernel->tiling.block);
    Value is_here = emit_compare(emitter, DIRECTION_EQ, emit_index(emitter, turn->tile->block), owner);
    Turn outside = *turn;
    Branch branch = branch_open_apart(emitter, is_here.llvm);
    turn->evaluator.values = turn->evaluator.starts = (PairMap){0};
    turn->memory = (Memory){.emitter = emitter, .lanes = outside.memory.lanes};
    emit_span(turn, axis, index_constant(&emitter->pool, start), end - start);
    memory_settle_loads(&turn->memory);
    branch_close(emitter, &branch);
    *turn = outside;
}

// A tile does the turns that start within it.
static void emit_shared_piece(Turn *turn, const Piece *piece) {
    Emitter *emitter = turn->emitter;
    IndexPool *pool = &emitter->pool;
    Tiling tiling = turn->tile->kernel->tiling;
    const Index *begin = index_affine(pool, turn->tile->block, tiling.block, 0);
    int64_t rest = piece->start + piece->count * piece->turn;
    if (piece->count == 1) {
        emit_lone_turn(turn, piece->axis, piece->start, rest);
    } else if (piece->count) {
        Value from = first_turn_from(turn, piece, begin),
              to = first_turn_from(turn, piece, index_affine(pool, begin, 1, tiling.block));
        bool may_be_empty = piece->start || rest <= begin->high;
        Branch branch;
        if (may_be_empty)
            branch = branch_open(emitter, emit_compare(emitter, DIRECTION_LT, from, to).llvm, false);
        from.depth = emitter_depth(emitter); // Loads must not be lifted past the test.
        emit_loop(turn, piece, from, to, smaller(ceiling_divide(tiling.block, piece->turn), piece->count));
        if (may_be_empty)
            branch_close(emitter, &branch);
    }
    if (rest < piece->end)
        emit_lone_turn(turn, piece->axis, rest, piece->end);
}

// A loop runs at least once, which is right as terms past a bound need not be left out.
static void emit_bounded_loop(Turn *turn, const Piece *piece, Value from, Value to, int64_t most) {
    Emitter *emitter = turn->emitter;
    if (turn->bound && piece->axis == turn->kept_axes) {
        to = emit_binary(emitter, OP_MINIMUM, to, first_turn_from(turn, piece, turn->bound));
        to = emit_binary(emitter, OP_MAXIMUM, to,
                         emit_binary(emitter, OP_ADD, from, constant_index(emitter, 1)));
    }
    emit_loop(turn, piece, from, to, most);
}

// A register tile of very few rows waits for its own sums, so it shares out the rows of the turn before it.
static bool evens_out_tail(const Turn *turn, const Piece *piece) {
    int64_t rest = piece->end - piece->start - piece->count * piece->turn;
    return piece->axis < turn->kept_axes && axis_of(turn, piece->axis)->lanes == 1 && piece->count > 1 &&
           rest > 0 && 2 * rest < piece->turn && (piece->turn + rest) % 2 == 0 && has_float_sum(turn);
}

static void emit_piece(Turn *turn, int axis, int64_t start, int64_t end) {
    Emitter *emitter = turn->emitter;
    const Axis *own = axis_of(turn, axis);
    Tiling tiling = turn->tile->kernel->tiling;
    Piece piece = {axis, start, end, (int64_t)own->lanes * own->copies, 0};
    bool overlaps = own->overlaps && end - start > piece.turn;
    piece.count = overlaps ? ceiling_divide(end - start, piece.turn) : (end - start) / piece.turn;
    if (own->is_tiled && tiling.block < tiling.run) {
        emit_shared_piece(turn, &piece);
        return;
    }
    bool is_evened = evens_out_tail(turn, &piece);
    piece.count -= is_evened;
    if (turn->strip && axis == turn->kept_axes) {
        int64_t strip = turn->nest->strip;
        const Index *from = index_affine(&emitter->pool, turn->strip, strip, 0);
        emit_bounded_loop(turn, &piece, emit_index(emitter, from),
                          first_turn_from(turn, &piece, index_affine(&emitter->pool, from, 1, strip)), strip);
    } else if (own->is_unrolled || piece.count <= 1) {
        for (int64_t number = 0; number < piece.count; number++)
            emit_whole_turn(turn, &piece, index_constant(&emitter->pool, number));
    } else {
        emit_bounded_loop(turn, &piece, constant_index(emitter, 0), constant_index(emitter, piece.count),
                          piece.count);
    }
    int64_t rest = start + piece.count * piece.turn;
    if (is_evened)
        emit_loop(turn, &(Piece){axis, rest, end, (end - rest) / 2, 2}, constant_index(emitter, 0),
                  constant_index(emitter, 2), 2);
    else if (rest < end)
        emit_span(turn, axis, index_constant(&emitter->pool, rest), end - rest);
}

static void emit_axis(Turn *turn, int axis) {
    if (axis == turn->kept_axes)
        open_totals(turn);
    if (axis == turn->nest->axes.count) {
        emit_turn(turn);
    } else {
        const Axis *own = axis_of(turn, axis);
        for (int piece = 0; piece <= own->cuts.count; piece++)
            emit_piece(turn, axis, piece ? own->cuts.items[piece - 1] : 0,
                       piece < own->cuts.count ? own->cuts.items[piece] : own->extent);
    }
    if (axis == turn->kept_axes)
        store_totals(turn);
}

void emit_nest(Tile *tile, const Nest *nest) {
    Emitter *emitter = tile->emitter;
    emitter_forget(emitter); // Earlier nests have written what this one loads.
    emitter->prefers_calls = shape_elements(nest->members.items[0]->stage->domain) <= MOST_CALLING_ELEMENTS;
    Turn *turn = turn_open(tile, nest);
    if (nest->strip) {
        int64_t strips = ceiling_divide(axis_of(turn, turn->kept_axes)->extent, nest->strip);
        Loop loop =
            loop_open(emitter, constant_index(emitter, 0), constant_index(emitter, strips), 1, 0, NULL);
        turn->strip = index_of_value(emitter, loop.counter, 0, strips - 1);
        emit_axis(turn, 0);
        loop_close(emitter, &loop);
    } else {
        emit_axis(turn, 0);
    }
    memory_settle_loads(&turn->memory);
}

void emit_tiles(Emitter *emitter, const Kernel *kernel, Arrays arrays, Value begin, Value end,
                NestCaller caller) {
    bool has_loop = tiling_tiles(kernel->tiling) > 1;
    Loop loop = {.counter = constant_index(emitter, 0)};
    if (has_loop)
        loop = loop_open(emitter, begin, end, 1, 0, NULL);
    Tile *tile = open_tile(emitter, kernel, arrays, loop.counter);
    FOR_EACH (nest, kernel->nests)
        if (!caller.call || !caller.call(caller.state, emitter, nest, loop.counter))
            emit_nest(tile, nest);
    if (has_loop)
        loop_close(emitter, &loop);
}
