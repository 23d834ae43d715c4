// Gives reductions and scans the forms that schedule well. Any that regroups here does so by the shape
// alone, so the order of a sum never depends on the number of threads.
#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rebuild.h"

enum {
    FEWEST_SPLIT_TERMS = 1 << 16, // Less is not worth sharing out.
    FEWEST_SPLIT_PRODUCTS = 1 << 22,
    MOST_PARTS = 32,
    FEWEST_TERMS_IN_PART = 64,
    MOST_PARTIAL_RESULTS = 1 << 17,
    ENOUGH_ROWS = 8,
    ENOUGH_PRODUCT_ROWS = 24,
    LONGEST_SCAN = 512, // Additions in a chain, beyond which a float scan goes in blocks.
    SCAN_LANES = 16,
    // What one block of a GPU takes on.
    PRODUCT_TILE_RESULTS = 64 * 64,
    FEWEST_TILE_TERMS = 256,
    COLUMNS_IN_BLOCK = 32,
    TERMS_IN_BLOCK = 4096,
    TALLEST_COLUMN = 128,
    LONGEST_WARP_SCAN = 1024,
    ROWS_IN_TILE = 16,
    TILE_ARRAYS = 3, // That such a tile keeps in shared memory.
    SEARCH_BUDGET = 32,
};

// Splits a dimension into `outer` parts of equal length, padding the end with `filler`.
static Node *split_padded(Builder *builder, Node *value, Node *filler, int dimension, int64_t outer) {
    int64_t size = value->shape.sizes[dimension];
    IntegerBuffer zeros = {value->shape.rank, {0}}, high = zeros, sizes = {0};
    high.values[dimension] = round_up(size, outer) - size;
    for (int at = 0; at < value->shape.rank; at++) {
        if (at == dimension)
            append(&sizes, outer);
        append(&sizes, at == dimension ? ceiling_divide(size, outer) : value->shape.sizes[at]);
    }
    Node *padded =
        build_pad(builder, value, filler, integers_of(&zeros), integers_of(&high), integers_of(&zeros));
    return build_reshape(builder, padded, integers_of(&sizes));
}

// A divisor near `wanted`, or `wanted` itself if there is none.
static int64_t nearby_divisor(int64_t size, int64_t wanted) {
    for (int64_t parts = wanted; parts * 4 >= wanted && parts > 1; parts--)
        if (size % parts == 0)
            return parts;
    for (int64_t parts = wanted + 1; parts <= 2 * wanted; parts++)
        if (size % parts == 0)
            return parts;
    return wanted;
}

typedef struct {
    int64_t results, terms;
    int64_t rows; // The kept positions before the last reduced dimension.
    bool is_product;
} Extents;

static Extents extents_of(const Node *operand, Integers reduced) {
    Extents extents = {1, 1, 1,
                       node_is_product(operand) && operand->operands[0]->opcode == OP_BROADCAST &&
                           operand->operands[1]->opcode == OP_BROADCAST};
    for (int at = 0; at < operand->shape.rank; at++) {
        bool is_reduced = integers_find(reduced, at) >= 0;
        *(is_reduced ? &extents.terms : &extents.results) *= operand->shape.sizes[at];
        extents.rows = is_reduced && operand->shape.sizes[at] > 1 ? extents.results : extents.rows;
    }
    return extents;
}

// How many parts would give threads enough to do, each reading long runs. Kept dimensions after the last
// reduced one do not count, as sharing those out cuts every row into slivers.
static int64_t cpu_parts(Extents extents) {
    // The first rows of a product share one register tile, and so one thread.
    bool shares_rows = extents.is_product && extents.rows < extents.results &&
                       extents.results * extents.terms >= FEWEST_SPLIT_PRODUCTS;
    if (extents.rows >= (shares_rows ? ENOUGH_PRODUCT_ROWS : ENOUGH_ROWS) ||
        extents.results * extents.terms < FEWEST_SPLIT_TERMS)
        return 1;
    return smaller(MOST_PARTS,
                   smaller(extents.terms / FEWEST_TERMS_IN_PART, MOST_PARTIAL_RESULTS / extents.results));
}

// How many parts would fill the device with blocks, each still with a good stretch of terms.
static int64_t gpu_parts(const Target *target, Extents extents) {
    if (extents.is_product && extents.results >= PRODUCT_TILE_RESULTS / 16 && extents.rows > 1) {
        int64_t tiles = ceiling_divide(extents.results, PRODUCT_TILE_RESULTS);
        return 2 * tiles >= target->multiprocessors
                   ? 1
                   : smaller(extents.terms / FEWEST_TILE_TERMS, 2 * (int64_t)target->multiprocessors / tiles);
    }
    bool is_rows = extents.rows == extents.results;
    int64_t blocks = is_rows ? extents.results : ceiling_divide(extents.results, COLUMNS_IN_BLOCK);
    int64_t shortest = larger(TERMS_IN_BLOCK / (extents.results / extents.rows), TALLEST_COLUMN);
    if (blocks >= target->multiprocessors || extents.terms < (is_rows ? 4 : 2) * shortest ||
        extents.results * extents.terms < FEWEST_SPLIT_TERMS)
        return 1;
    return smaller(extents.terms / shortest, 8 * (int64_t)target->multiprocessors / blocks);
}

// Whether the terms use a computed value that varies only along the reduced dimensions, as the gradient of a
// norm's gain uses each row's statistics.
static bool uses_row_values(const Node *node, Integers reduced, int *budget) {
    if (node->opcode == OP_BROADCAST) {
        Integers own = node->attributes[DIMENSIONS];
        for (int at = 0; at < own.count; at++)
            if (integers_find(reduced, own.values[at]) < 0)
                return false;
        return own.count && node->operands[0]->operand_count;
    }
    for (int at = 0; node_is_elementwise(node) && at < node->operand_count && --*budget > 0; at++)
        if (uses_row_values(node->operands[at], reduced, budget))
            return true;
    return false;
}

// Parts of a few rows each can join the kernel that works on those rows, which saves reading them again.
static int64_t row_tile_parts(const Target *target, const Node *operand, Integers reduced, Extents extents) {
    int64_t parts = extents.terms / ROWS_IN_TILE,
            bytes = ROWS_IN_TILE * extents.results * type_bytes(operand->shape.type);
    bool pays = extents.rows == 1 && TILE_ARRAYS * bytes <= target->level1_bytes &&
                4 * parts >= 3 * (int64_t)target->multiprocessors;
    return pays && uses_row_values(operand, reduced, &(int){SEARCH_BUDGET}) ? parts : 0;
}

static Node *split_reduce(Builder *builder, Opcode monoid, Node *operand, Node *initial, Integers reduced) {
    const Target *target = builder->state;
    Extents extents = extents_of(operand, reduced);
    int64_t parts =
        target->multiprocessors ? row_tile_parts(target, operand, reduced, extents) : cpu_parts(extents);
    if (target->multiprocessors && !parts)
        parts = gpu_parts(target, extents);
    if (parts < 2)
        return build_reduce(builder, monoid, operand, initial, reduced);
    // The outer reduced dimensions become the parts: short ones whole, and then a share of the next.
    Node *identity = build_identity(builder, monoid, operand->shape.type), *terms = operand;
    IntegerBuffer inner = {0}, outer = {0};
    for (int at = 0, shift = 0; at < operand->shape.rank; at++) {
        int64_t size = operand->shape.sizes[at];
        if (integers_find(reduced, at) < 0)
            continue;
        if (parts < 2) {
            append(&inner, at + shift);
            continue;
        }
        append(&outer, at);
        if (size > 2 * parts) {
            int64_t count = nearby_divisor(size, parts);
            if (size % count && extents.is_product && extents.rows > 1) // Padding would hide the product.
                return build_reduce(builder, monoid, operand, initial, reduced);
            terms = split_padded(builder, operand, identity, at, count);
            shift = 1;
            append(&inner, at + shift);
        }
        parts /= size;
    }
    Node *partial = build_reduce(builder, monoid, terms, identity, integers_of(&inner));
    // So many parts are a tall column in their turn.
    return (target->multiprocessors ? split_reduce : build_reduce)(builder, monoid, partial, initial,
                                                                   integers_of(&outer));
}

static Node *build_scan(Builder *builder, Opcode monoid, Node *operand, int dimension);

// Scans each block, then adds to it the scanned totals of the blocks before.
static Node *scan_in_blocks(Builder *builder, Opcode monoid, Node *operand, int dimension, int64_t longest) {
    int64_t size = operand->shape.sizes[dimension];
    Node *identity = build_identity(builder, monoid, operand->shape.type);
    int64_t blocks = ceiling_divide(size, longest);
    Node *within = build_scan(builder, monoid, split_padded(builder, operand, identity, dimension, blocks),
                              dimension + 1);
    int64_t length = within->shape.sizes[dimension + 1];
    IntegerBuffer sizes = {0}, places = {0}, zeros = {operand->shape.rank, {0}}, low = zeros, high = zeros;
    for (int at = 0; at < operand->shape.rank; at++) {
        append(&sizes, at == dimension ? blocks : operand->shape.sizes[at]);
        append(&places, at + (at > dimension));
    }
    Node *totals = build_reshape(
        builder, build_slice_along(builder, within, dimension + 1, length - 1, length), integers_of(&sizes));
    low.values[dimension] = 1;
    high.values[dimension] = -1;
    Node *shifted =
        build_pad(builder, totals, identity, integers_of(&low), integers_of(&high), integers_of(&zeros));
    Node *before = build_broadcast(builder, build_scan(builder, monoid, shifted, dimension),
                                   shape_sizes(within->shape), integers_of(&places));
    sizes.values[dimension] = blocks * length;
    Node *whole = build_reshape(builder, build_binary(builder, monoid, before, within), integers_of(&sizes));
    return build_slice_along(builder, whole, dimension, 0, size);
}

static Node *build_scan(Builder *builder, Opcode monoid, Node *operand, int dimension) {
    bool drifts = monoid == OP_ADD && type_is_float(operand->shape.type);
    int64_t longest = (int64_t)LONGEST_SCAN * (shape_stride(operand->shape, dimension) == 1 ? SCAN_LANES : 1);
    // On a GPU a scan has one thread, or along a row one warp, so a few long ones would leave it idle.
    const Target *target = builder->state;
    int64_t threads = shape_elements(operand->shape) / operand->shape.sizes[dimension] *
                      (longest > LONGEST_SCAN ? GPU_WARP_THREADS : 1);
    bool is_idle = threads < (int64_t)target->multiprocessors * GPU_BLOCK_THREADS;
    if (is_idle)
        longest = longest > LONGEST_SCAN ? LONGEST_WARP_SCAN : TALLEST_COLUMN;
    if ((drifts || is_idle) && operand->shape.sizes[dimension] > longest)
        return scan_in_blocks(builder, monoid, operand, dimension, longest);
    if (operand->shape.sizes[dimension] == 1)
        return operand;
    const Graph *combiner = build_monoid(builder, monoid, operand->shape.type);
    return build_node(builder, &(Node){.opcode = OP_SCAN,
                                       .shape = operand->shape,
                                       .operand_count = 1,
                                       .operands = &operand,
                                       .graph_count = 1,
                                       .graphs = &combiner,
                                       .attributes = (Integers[]){INTEGERS(dimension), INTEGERS(false)}});
}

static Node *reshape_reduction(Builder *builder, const Node *node) {
    Opcode monoid;
    if ((node->opcode != OP_REDUCE && node->opcode != OP_SCAN) || !graph_monoid(node->graphs[0], &monoid))
        return NULL;
    // Narrow floats are summed in f32 and rounded once.
    ElementType type = node->shape.type, wide = type_is_float(type) ? type_for_arithmetic(type) : type;
    Node *operand = build_convert(builder, node->operands[0], wide), *result;
    if (node->opcode == OP_REDUCE) {
        Node *initial = build_convert(builder, node->operands[1], wide);
        result = split_reduce(builder, monoid, operand, initial, node->attributes[DIMENSIONS]);
    } else {
        int dimension = (int)attribute_value(node, SCAN_DIMENSION);
        Integers reversed =
            attribute_value(node, SCAN_IS_REVERSED) ? node->attributes[SCAN_DIMENSION] : (Integers){0};
        result = build_reverse(
            builder, build_scan(builder, monoid, build_reverse(builder, operand, reversed), dimension),
            reversed);
    }
    return build_convert(builder, result, type);
}

bool shape_reductions(Module *module, const PassOptions *options, Error *error) {

    Rewrite rewrite = {
        .rule = reshape_reduction, .state = (void *)options->target, .skip_scalar_graphs = true};
    return set_entry(module, rewrite_graph(module, module->entry, rewrite, error));
}
