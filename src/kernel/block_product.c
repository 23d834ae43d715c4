// Schedules a sum of products on a GPU: chooses the tile of results that a block computes, and lays out the
// panels through which the factors pass.
#include "base/integer.h"
#include "kernel/blocks.h"
#include "kernel/panel.h"

#include <math.h>

enum {
    FEWEST_ROWS = 4,
    FEWEST_COLUMNS = 16,
    WIDEST_TILE = 128,
};

static void lay_out(Product *product, int depth) {
    product->step_bytes = 0;
    for (Panel *side = product->sides; side < product->sides + 2; side++)
        place_panel(side, side->width, depth, &product->step_bytes);
    product->steps = ceiling_divide(frame_extent(product->sides[0].frame, FRAME_TERMS), depth);
    product->result_pitch =
        product->sides[1].width + (product->sides[0].is_for_tensor_cores ? MATRIX_COLUMNS : 0);
    // Warps make the squarest parts that hold whole matrices.
    for (product->warp_rows = 1; product->warp_rows < GPU_BLOCK_THREADS / GPU_WARP_THREADS &&
                                 product->sides[0].width * GPU_BLOCK_THREADS / GPU_WARP_THREADS >
                                     2 * product->sides[1].width * product->warp_rows * product->warp_rows;)
        product->warp_rows *= 2;
}

static int64_t shared_bytes(const Stage *stage, const Product *product) {
    return larger(smaller(product->steps, 2) * product->step_bytes,
                  (int64_t)product->sides[0].width * product->result_pitch * type_bytes(stage->domain.type));
}

static int64_t count_blocks(const Product *product) {
    int64_t blocks = frame_extent(product->sides[0].frame, FRAME_BATCH);
    for (const Panel *side = product->sides; side < product->sides + 2; side++)
        blocks *= ceiling_divide(frame_extent(side->frame, side->places), side->width);
    return blocks;
}

static double product_cycles(const Target *target, const Stage *stage, const Product *product) {
    const Panel *sides = product->sides;
    double rows = sides[0].width, columns = sides[1].width,
           depth_bytes = sides[0].depth * type_bytes(sides[0].type);
    double multiplying = rows * columns * depth_bytes /
                         (sides[0].is_for_tensor_cores ? TENSOR_CORE_BYTES : 4 * THREAD_OPERATIONS);
    // What the warps read of the panels, at a row of banks a cycle.
    double reading =
        sides[0].is_for_tensor_cores
            ? rows * GPU_BLOCK_THREADS / GPU_WARP_THREADS / product->warp_rows + columns * product->warp_rows
            : 8 * (columns + rows / 2);
    double work = fmax(stage->effort.work - 6, 0) / 2;
    double step = multiplying + reading * depth_bytes / BANK_ROW_BYTES / 2 + fetch_cycles(&sides[0], work) +
                  fetch_cycles(&sides[1], work);
    return stepped_cycles(target, count_blocks(product), rows * columns > 64 * 64 ? 2 : 4, product->steps,
                          step, rows * columns / 16);
}

// Narrow tiles go deeper, so that a step has as much to fetch.
static int choose_depth(const Stage *stage, const Product *product) {
    int bytes = type_bytes(product->sides[0].type);
    int least = product->sides[0].is_for_tensor_cores ? BANK_ROW_BYTES / bytes : PRODUCT_SIDE;
    int64_t most = product->sides[0].is_for_tensor_cores
                       ? least
                       : PRODUCT_SIDE * WIDEST_TILE * 4 /
                             (int)larger(product->sides[0].width, product->sides[1].width) / bytes;
    return (int)larger(least, smaller(smaller(most, 4 * (int64_t)least),
                                      power_of_two_at_least(stage_extent(stage, stage->ordered))));
}

static bool fits_warps(const Stage *stage, const Product *product) {
    int rows = product->sides[0].width, columns = product->sides[1].width;
    if (!product->sides[0].is_for_tensor_cores) // The totals take at most 64 registers.
        return rows * columns * type_bytes(stage->domain.type) <= 64 * 4 * GPU_BLOCK_THREADS;
    return rows * columns >= MATRIX_ROWS * MATRIX_ROWS * GPU_BLOCK_THREADS / GPU_WARP_THREADS;
}

static const Frame *frame_product(Arena *arena, const Stage *stage, uint64_t rows, uint64_t columns) {
    Frame *frame = NEW(arena, Frame);
    frame->stage = stage;
    frame->roles[FRAME_BATCH] = domain_digits(arena, stage, ~(rows | columns | stage->ordered));
    frame->roles[FRAME_ROWS] = domain_digits(arena, stage, rows);
    frame->roles[FRAME_COLUMNS] = domain_digits(arena, stage, columns);
    frame->roles[FRAME_TERMS] = domain_digits(arena, stage, stage->ordered);
    return frame;
}

bool schedule_product(Scheduler *scheduler, Nest *nest) {
    const Target *target = scheduler->target;
    const Stage *stage = nest->members.items[0]->stage;
    const uint64_t *factors = stage->factor_dimensions;
    if (nest->members.count > 1 || !factors[0] || !stage->ordered || type_bytes(stage->domain.type) < 4)
        return false;
    uint64_t own[] = {factors[0] & ~factors[1] & ~stage->ordered, factors[1] & ~factors[0] & ~stage->ordered};
    int64_t extents[] = {stage_extent(stage, own[0]), stage_extent(stage, own[1])};
    if (smaller(extents[0], extents[1]) < FEWEST_ROWS || larger(extents[0], extents[1]) < FEWEST_COLUMNS)
        return false;
    int with_rows = own[1] < own[0];
    const Frame *frame = frame_product(scheduler->arena, stage, own[with_rows], own[!with_rows]);
    Product plain = {
        .sides = {open_panel(frame, with_rows, FRAME_ROWS), open_panel(frame, !with_rows, FRAME_COLUMNS)}};
    Product best = {0};
    double fewest = INFINITY;
    for (int rows = PRODUCT_SIDE; rows <= WIDEST_TILE; rows *= 2)
        for (int columns = PRODUCT_SIDE; columns <= WIDEST_TILE; columns *= 2) {
            Product product = plain;
            product.sides[0].width = rows;
            product.sides[1].width = columns;
            lay_out(&product, choose_depth(stage, &product));
            double cycles = product_cycles(target, stage, &product);
            if (fits_warps(stage, &product) && shared_bytes(stage, &product) <= target->level1_bytes &&
                cycles < 0.99 * fewest) {
                best = product;
                fewest = cycles;
            }
        }
    nest->threads = (Threads){.pattern = PATTERN_PRODUCT,
                              .term_threads = 1,
                              .items = 1,
                              .items_per_block = 1,
                              .terms = 1,
                              .blocks = count_blocks(&best),
                              .shared_bytes = shared_bytes(stage, &best),
                              .product = best};
    nest->cycles = fewest;
    nest->size = 8 * stage->effort.size + 150 + best.sides[0].width * best.sides[1].width / 64;
    return true;
}
