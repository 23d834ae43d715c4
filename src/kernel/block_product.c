// Schedules a sum of products on a GPU: chooses the tile of results that a block computes, and lays out the
// panels through which the factors pass.
#include "base/integer.h"
#include "kernel/blocks.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_ROWS = 4,
    FEWEST_COLUMNS = 16,
    WIDEST_TILE = 128,
    BANK_ROW_BYTES = 128,
    VECTOR_BYTES = 16,
    SCHEDULERS = 4,    // Of a multiprocessor. Each issues one warp's instruction a cycle.
    STEP_CYCLES = 700, // A step waits at least for one load from the second cache, and for a barrier.
};

// Tensor cores multiply narrow factors exactly, and sum in 32 bits. Their f32 is tf32. TYPE_COUNT if none
// suits.
static ElementType tensor_core_type(const Stage *stage) {
    static const ElementType types[][2] = {{TYPE_S32, TYPE_S8}, {TYPE_F32, TYPE_BF16}, {TYPE_F32, TYPE_F16}};
    for (int at = 0; at < COUNT_OF(types); at++)
        if (stage->domain.type == types[at][0] && type_holds(types[at][1], stage->factor_types[0]) &&
            type_holds(types[at][1], stage->factor_types[1]))
            return types[at][1];
    return stage->rounds_factors ? TYPE_F32 : TYPE_COUNT;
}

// The load that moves the most of a factor, if any.
static const Access *main_access(const Stage *stage, uint64_t dimensions) {
    const Access *best = NULL;
    FOR_EACH (access, stage->reads)
        if (access->source && !(access->offset->dependencies & ~dimensions) &&
            (!best || shape_bytes(access->source->shape) > shape_bytes(best->source->shape)))
            best = access;
    return best;
}

// Threads fetch a factor along the direction in which it is contiguous, in vectors if those are aligned.
static void choose_fetch(const Stage *stage, int factor, ElementType type, ProductSide *side) {
    const Access *access = main_access(stage, stage->factor_dimensions[factor]);
    side->lanes = 1;
    if (!access)
        return;
    FOR_EACH (digit, access->digits)
        if (llabs(digit->step == STEP_IRREGULAR ? 0 : digit->step) == 1)
            side->is_contiguous_in_terms = stage_is_ordered_at(stage, digit->stride);
    int last = 63 - __builtin_clzll(side->is_contiguous_in_terms ? stage->ordered : side->dimensions);
    Axis axis = {.stride = shape_stride(stage->domain, last), .extent = stage->domain.sizes[last]};
    for (int lanes = VECTOR_BYTES / type_bytes(type); lanes > 1 && side->lanes == 1; lanes /= 2)
        if (axis.extent % lanes == 0 && is_aligned_for_lanes(access, &axis, lanes) &&
            lanes * stage->effort.size <= 1000)
            side->lanes = lanes;
}

// A tensor core's panel lies as its source does. Any other has a row for each term, as threads read it.
static void lay_out(const Stage *stage, Product *product) {
    int bytes = type_bytes(product->panel_type);
    product->panel_elements = 0;
    for (ProductSide *side = product->sides; side < product->sides + 2; side++) {
        side->has_terms_in_rows = product->uses_tensor_cores && side->is_contiguous_in_terms;
        // The padding moves each row on by some banks.
        side->pitch = (side->has_terms_in_rows ? product->depth : side->width) +
                      (product->uses_tensor_cores || side->is_contiguous_in_terms ? VECTOR_BYTES / bytes : 0);
        if (product->uses_tensor_cores && bytes == 4 && !side->has_terms_in_rows) // Read 8 words to a row.
            side->pitch += VECTOR_BYTES / bytes;
        side->start = product->panel_elements;
        product->panel_elements += side->pitch * (side->has_terms_in_rows ? side->width : product->depth);
        while (side->lanes > 1 && side->lanes * GPU_BLOCK_THREADS > side->width * product->depth)
            side->lanes /= 2;
    }
    product->steps = ceiling_divide(stage_extent(stage, stage->ordered), product->depth);
    product->result_pitch = product->sides[1].width + (product->uses_tensor_cores ? MATRIX_COLUMNS : 0);
    // Warps make the squarest parts that hold whole matrices.
    for (product->warp_rows = 1; product->warp_rows < GPU_BLOCK_THREADS / GPU_WARP_THREADS &&
                                 product->sides[0].width * GPU_BLOCK_THREADS / GPU_WARP_THREADS >
                                     2 * product->sides[1].width * product->warp_rows * product->warp_rows;)
        product->warp_rows *= 2;
}

static int64_t shared_bytes(const Stage *stage, const Product *product) {
    return larger(smaller(product->steps, 2) * product->panel_elements * type_bytes(product->panel_type),
                  (int64_t)product->sides[0].width * product->result_pitch * type_bytes(stage->domain.type));
}

static int64_t count_blocks(const Stage *stage, const Product *product) {
    int64_t blocks = shape_elements(stage->node->shape);
    for (const ProductSide *side = product->sides; side < product->sides + 2; side++) {
        int64_t extent = stage_extent(stage, side->dimensions);
        blocks = blocks / extent * ceiling_divide(extent, side->width);
    }
    return blocks;
}

static double product_cycles(const Target *target, const Stage *stage, const Product *product) {
    double rows = product->sides[0].width, columns = product->sides[1].width, depth = product->depth;
    double bytes = type_bytes(product->panel_type), warp_rate = SCHEDULERS * GPU_WARP_THREADS;
    double multiplying = rows * columns * depth * bytes / (product->uses_tensor_cores ? 2048 : 4 * warp_rate);
    // What the warps read of the panels, at a row of banks a cycle.
    double reading =
        product->uses_tensor_cores
            ? rows * GPU_BLOCK_THREADS / GPU_WARP_THREADS / product->warp_rows + columns * product->warp_rows
            : 8 * (columns + rows / 2);
    double fetching = 0;
    for (const ProductSide *side = product->sides; side < product->sides + 2; side++)
        fetching += side->width * depth *
                    (bytes / 48 + (fmax(stage->effort.work - 6, 0) + 12.0 / side->lanes) / 2 / warp_rate);
    double step = multiplying + reading * depth * bytes / BANK_ROW_BYTES / 2 + fetching;
    double turns = ceil((double)count_blocks(stage, product) / target->multiprocessors);
    double resident = fmin(turns, rows * columns > 64 * 64 ? 2 : 4);
    return turns * ((double)product->steps * fmax(step, (STEP_CYCLES + step / 2) / resident) +
                    rows * columns / 16 + STEP_CYCLES / resident);
}

// Narrow tiles go deeper, so that a step has as much to fetch.
static int choose_depth(const Stage *stage, const Product *product) {
    int bytes = type_bytes(product->panel_type);
    int least = product->uses_tensor_cores ? BANK_ROW_BYTES / bytes : PRODUCT_SIDE;
    int64_t most = product->uses_tensor_cores
                       ? least
                       : PRODUCT_SIDE * WIDEST_TILE * 4 /
                             (int)larger(product->sides[0].width, product->sides[1].width) / bytes;
    return (int)larger(least, smaller(smaller(most, 4 * (int64_t)least),
                                      power_of_two_at_least(stage_extent(stage, stage->ordered))));
}

static bool fits_warps(const Stage *stage, const Product *product) {
    int rows = product->sides[0].width, columns = product->sides[1].width;
    if (!product->uses_tensor_cores) // The totals take at most 64 registers.
        return rows * columns * type_bytes(stage->domain.type) <= 64 * 4 * GPU_BLOCK_THREADS;
    return rows * columns >= MATRIX_ROWS * MATRIX_ROWS * GPU_BLOCK_THREADS / GPU_WARP_THREADS;
}

bool schedule_product(const Target *target, Nest *nest) {
    const Stage *stage = nest->members.items[0]->stage;
    const uint64_t *factors = stage->factor_dimensions;
    if (nest->members.count > 1 || !factors[0] || !stage->ordered || type_bytes(stage->domain.type) < 4)
        return false;
    Product plain = {.uses_tensor_cores = tensor_core_type(stage) != TYPE_COUNT};
    plain.panel_type = plain.uses_tensor_cores ? tensor_core_type(stage) : stage->domain.type;
    uint64_t own[] = {factors[0] & ~factors[1] & ~stage->ordered, factors[1] & ~factors[0] & ~stage->ordered};
    int64_t extents[] = {stage_extent(stage, own[0]), stage_extent(stage, own[1])};
    if (smaller(extents[0], extents[1]) < FEWEST_ROWS || larger(extents[0], extents[1]) < FEWEST_COLUMNS)
        return false;
    for (int factor = 0; factor < 2; factor++) {
        ProductSide *side = &plain.sides[own[factor] > own[!factor]];
        *side = (ProductSide){.factor = factor, .dimensions = own[factor]};
        choose_fetch(stage, factor, plain.panel_type, side);
    }
    Product best = {0};
    double fewest = INFINITY;
    for (int rows = PRODUCT_SIDE; rows <= WIDEST_TILE; rows *= 2)
        for (int columns = PRODUCT_SIDE; columns <= WIDEST_TILE; columns *= 2) {
            Product product = plain;
            product.sides[0].width = rows;
            product.sides[1].width = columns;
            product.depth = choose_depth(stage, &product);
            lay_out(stage, &product);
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
                              .blocks = count_blocks(stage, &best),
                              .shared_bytes = shared_bytes(stage, &best),
                              .product = best};
    nest->cycles = fewest;
    nest->size = 8 * stage->effort.size + 150 + best.sides[0].width * best.sides[1].width / 64;
    return true;
}
