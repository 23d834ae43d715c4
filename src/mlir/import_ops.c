// StableHLO's ops, in one table. Most are an op of the IR under another name, with their attributes copied.
#include "mlir/importer.h"

#include "base/integer.h"
#include "formats/conventions.h"
#include "formats/hlo_syntax.h"
#include "ir/custom_call.h"
#include "ir/verify.h"

#include <string.h>

bool expect_counts(Step *step, int operands, int results) {
    return (step->operands.count == operands && step->results.count == results) ||
           REFUSE(step, "takes %d operand%s and gives %d result%s", operands, operands == 1 ? "" : "s",
                  results, results == 1 ? "" : "s");
}

bool read_list(Step *step, MlirEntries attributes, const char *name, Integers *list) {
    const MlirAttribute *attribute = mlir_find(attributes, name);
    return !attribute || mlir_integers(step->importer->scratch, attribute, list) ||
           REFUSE(step, "needs '%s' to be a short list of integers", name);
}

bool read_number(Step *step, MlirEntries attributes, const char *name, int64_t *number) {
    const MlirAttribute *attribute = mlir_find(attributes, name);
    return !attribute || mlir_integer(attribute, number) || REFUSE(step, "needs '%s' to be an integer", name);
}

Node *build_step(Step *step, Node prototype, ShapeList extra) {
    Arena *scratch = step->importer->scratch;
    ShapeList shapes = step->results;
    FOR_EACH (shape, extra)
        PUSH(scratch, &shapes, *shape);
    prototype.operand_count = step->operands.count;
    prototype.operands = step->operands.items;
    prototype.position = step->op->position;
    prototype.result_count = shapes.count;
    if (shapes.count == 1)
        prototype.shape = shapes.items[0];
    else
        prototype.results = shapes.count ? shapes.items : &token_shape; // Any pointer, for a list of none.
    if (!verify_node(&prototype, step->importer->error))
        return NULL;
    Node *node = build_node(step->builder, &prototype);
    if (!extra.count)
        return node;
    Node **kept = NEW_ARRAY(scratch, Node *, step->results.count);
    for (int at = 0; at < step->results.count; at++)
        kept[at] = build_result(step->builder, node, at);
    return build_tuple(step->builder, step->results.count, kept);
}

// ---- Attributes that are not copied as they are. Each function fills its slots, or fails.

static Integers repeat(Step *step, int count, int64_t value) {
    int64_t *values = NEW_ARRAY(step->importer->scratch, int64_t, count);
    for (int at = 0; at < count; at++)
        values[at] = value;
    return (Integers){count, values};
}

static void set_default(Step *step, Integers *list, int count, int64_t value) {
    if (!list->count)
        *list = repeat(step, count, value);
}

static Shape first_shape(const Step *step) {
    return step->operands.count ? step->operands.items[0]->shape : (Shape){0};
}

static bool fill_compare(Step *step, Integers *lists) {
    const MlirAttribute *direction = mlir_find(step->op->attributes, "comparison_direction");
    const MlirAttribute *order = mlir_find(step->op->attributes, "compare_type");
    int found = direction ? text_find(direction->text, direction_names, DIRECTION_GE + 1) : -1;
    lists[COMPARE_DIRECTION] = repeat(step, 1, found);
    lists[COMPARE_TOTAL_ORDER] =
        repeat(step, 1, order && text_is(order->text, "TOTALORDER") && type_is_float(first_shape(step).type));
    return found >= 0 || REFUSE(step, "needs a direction: EQ, NE, LT, LE, GT or GE");
}

// The plain broadcast puts its new dimensions first.
static bool fill_leading_broadcast(Step *step, Integers *lists) {
    Integers added = lists[DIMENSIONS];
    IntegerBuffer dimensions = {0};
    for (int at = 0; at < first_shape(step).rank; at++)
        append(&dimensions, added.count + at);
    lists[DIMENSIONS] = integers_copy(step->importer->scratch, integers_of(&dimensions));
    return (step->results.count == 1 && step->results.items->rank == added.count + dimensions.count &&
            integers_equal(added, (Integers){added.count, step->results.items->sizes})) ||
           REFUSE(step, "has 'broadcast_sizes' that do not agree with its result");
}

static bool check_slice_sizes(Step *step, Integers *lists) {
    return (step->results.count == 1 && integers_equal(lists[0], shape_sizes(*step->results.items))) ||
           REFUSE(step, "has 'slice_sizes' that do not agree with its result");
}

// The last operand gives sizes, which a static result has already.
static bool drop_sizes_operand(Step *step, Integers *lists) {
    (void)lists;
    return step->operands.count-- || REFUSE(step, "needs an operand that gives its sizes");
}

static bool fill_index_vector(Step *step, Integers *lists) {
    set_default(step, &lists[SLICES_INDEX_VECTOR], 1, 0);
    return true;
}

static FactorFormat format_of_type(const MlirAttribute *attribute) {
    const MlirType *type = attribute && attribute->kind == MLIR_TYPE ? attribute->type : NULL;
    if (type && type->kind == MLIR_TYPE_SCALAR)
        return type->shape.type == TYPE_BF16  ? FACTORS_BF16
               : type->shape.type == TYPE_F16 ? FACTORS_TF32
                                              : FACTORS_EXACT;
    return type && type->flaw && strcmp(type->flaw, "the type tf32") == 0 ? FACTORS_TF32 : FACTORS_EXACT;
}

// An algorithm overrides the precisions. VHLO has its fields among the op's attributes, as types if unset.
static FactorFormat read_factor_format(MlirEntries attributes) {
    const MlirAttribute *algorithm = mlir_find(attributes, "algorithm"),
                        *precisions = mlir_find(attributes, "precision_config");
    MlirEntries fields = algorithm ? algorithm->entries : attributes;
    int64_t products;
    if (mlir_integer(mlir_find(fields, "num_primitive_operations"), &products)) {
        FactorFormat left = format_of_type(mlir_find(fields, "lhs_precision_type"));
        return products == 1 && left == format_of_type(mlir_find(fields, "rhs_precision_type"))
                   ? left
                   : FACTORS_EXACT;
    }
    for (int at = 0; precisions && at < precisions->entries.count; at++)
        if (!precision_allows_tf32(precisions->entries.items[at].value->text))
            return FACTORS_EXACT;
    return algorithm ? FACTORS_EXACT : FACTORS_TF32_IF_FASTER;
}

static Integers factor_list(Step *step) {
    FactorFormat format = read_factor_format(step->op->attributes);
    return repeat(step, format != FACTORS_EXACT, format);
}

static bool fill_dot(Step *step, Integers *lists) {
    lists[DOT_FACTORS] = factor_list(step);
    return true;
}

static bool fill_plain_dot(Step *step, Integers *lists) {
    lists[DOT_LEFT_CONTRACTING] = repeat(step, 1, first_shape(step).rank - 1);
    lists[DOT_RIGHT_CONTRACTING] = repeat(step, 1, 0);
    return fill_dot(step, lists);
}

static bool fill_sort(Step *step, Integers *lists) {
    set_default(step, &lists[SORT_DIMENSION], 1, -1);
    set_default(step, &lists[SORT_IS_STABLE], 1, false);
    if (lists[SORT_DIMENSION].values[0] < 0)
        lists[SORT_DIMENSION] = repeat(step, 1, lists[SORT_DIMENSION].values[0] + first_shape(step).rank);
    return true;
}

// The padding has been read into the slot of the low edges, as pairs.
static bool fill_window(Step *step, Integers *lists) {
    Integers pairs = lists[WINDOW_PAD_LOW];
    if (pairs.count % 2)
        return REFUSE(step, "needs two numbers of 'padding' for each dimension");
    for (int side = 0; side < 2; side++) {
        IntegerBuffer edges = {0};
        for (int at = side; at < pairs.count; at += 2)
            append(&edges, pairs.values[at]);
        lists[WINDOW_PAD_LOW + side] = integers_copy(step->importer->scratch, integers_of(&edges));
    }
    for (const WindowField *field = window_fields; field < window_fields + WINDOW_FIELDS; field++)
        for (int slot = field->slot; slot < field->slot + field->width; slot++)
            set_default(step, &lists[slot], lists[WINDOW_SIZES].count, field->fallback);
    return true;
}

static bool fill_convolution(Step *step, Integers *lists) {
    static const char *const named[3][2] = {
        {"input_batch_dimension", "input_feature_dimension"},
        {"kernel_output_feature_dimension", "kernel_input_feature_dimension"},
        {"output_batch_dimension", "output_feature_dimension"},
    };
    Arena *scratch = step->importer->scratch;
    if (!expect_counts(step, 2, 1))
        return false;
    Shape kernel = step->operands.items[1]->shape;
    Integers spatial = lists[CONVOLUTION_KERNEL];
    int64_t *sizes = NEW_ARRAY(scratch, int64_t, spatial.count);
    for (int at = 0; at < spatial.count; at++) // The verifier refuses a dimension that is out of range.
        sizes[at] =
            (uint64_t)spatial.values[at] < (uint64_t)kernel.rank ? kernel.sizes[spatial.values[at]] : 0;
    lists[WINDOW_SIZES] = (Integers){spatial.count, sizes};
    for (int array = 0; array < 3; array++) {
        Integers *list = &lists[CONVOLUTION_INPUT + array];
        int64_t *order = NEW_ARRAY(scratch, int64_t, 2 + list->count);
        for (int at = 0; at < list->count; at++)
            order[2 + at] = list->values[at];
        *list = (Integers){2 + list->count, order};
        if (!read_number(step, step->op->attributes, named[array][0], &order[0]) ||
            !read_number(step, step->op->attributes, named[array][1], &order[1]))
            return false;
    }
    lists[CONVOLUTION_FACTORS] = factor_list(step);
    return fill_window(step, lists);
}

// ---- The table

typedef struct {
    const char *name;
    Opcode opcode;
    const char *attributes[MAX_ATTRIBUTES];    // By the IR's slots. An absent one is an empty list.
    bool (*fill)(Step *step, Integers *lists); // Then this runs.
    bool has_regions;
    int constant_slots[3], constant_count; // Slots that the last operands give, in place of attributes.
    Import *import;                        // In place of all the above.
} Spelling;

#define GATHER_NAMES                                                                                         \
    "offset_dims", "collapsed_slice_dims", "start_index_map", "operand_batching_dims",                       \
        "start_indices_batching_dims", "index_vector_dim", "slice_sizes"
#define CONVOLUTION_NAMES                                                                                    \
    NULL, "window_strides", "padding", NULL, "lhs_dilation", "rhs_dilation", "window_reversal",              \
        "input_spatial_dimensions", "kernel_spatial_dimensions", "output_spatial_dimensions",                \
        "feature_group_count", "batch_group_count"

// An elementwise op needs no row if only its name would be there: that is HLO's, with '_' for '-'.
static const Spelling spellings[] = {
    {"constant", .import = import_constant},
    {"broadcast_in_dim", OP_BROADCAST, .attributes = {"broadcast_dimensions"}},
    {"compare", OP_COMPARE, .fill = fill_compare},
    {"reshape", .opcode = OP_RESHAPE},
    {"slice", OP_SLICE, .attributes = {"start_indices", "limit_indices", "strides"}},
    {"transpose", OP_TRANSPOSE, .attributes = {"permutation"}},
    {"reverse", OP_REVERSE, .attributes = {"dimensions"}},
    {"concatenate", OP_CONCATENATE, .attributes = {"dimension"}},
    {"iota", OP_IOTA, .attributes = {"iota_dimension"}},
    {"pad", OP_PAD, .attributes = {"edge_padding_low", "edge_padding_high", "interior_padding"}},
    {"broadcast", OP_BROADCAST, {"broadcast_sizes"}, .fill = fill_leading_broadcast},
    {"reduce_precision", OP_REDUCE_PRECISION, .attributes = {"exponent_bits", "mantissa_bits"}},
    {"dynamic_slice", OP_DYNAMIC_SLICE, {"slice_sizes"}, .fill = check_slice_sizes},
    {"dynamic_update_slice", .opcode = OP_DYNAMIC_UPDATE_SLICE},
    {"dynamic_reshape", OP_RESHAPE, .fill = drop_sizes_operand},
    {"dynamic_iota", OP_IOTA, {"iota_dimension"}, .fill = drop_sizes_operand},
    {"dynamic_broadcast_in_dim", OP_BROADCAST, {"broadcast_dimensions"}, .fill = drop_sizes_operand},
    {"dynamic_pad", OP_PAD, .constant_slots = {PAD_LOW, PAD_HIGH, PAD_INTERIOR}, 3},
    {"real_dynamic_slice", OP_SLICE, .constant_slots = {SLICE_STARTS, SLICE_LIMITS, SLICE_STRIDES}, 3},
    {"gather", OP_GATHER, {GATHER_NAMES}, .fill = fill_index_vector},
    {"dynamic_gather",
     OP_GATHER,
     {GATHER_NAMES},
     fill_index_vector,
     .constant_slots = {GATHER_SLICE_SIZES},
     1},
    {"scatter",
     OP_SCATTER,
     {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims", "input_batching_dims",
      "scatter_indices_batching_dims", "index_vector_dim"},
     fill_index_vector,
     .has_regions = true},
    {"dot", OP_DOT, .fill = fill_plain_dot},
    {"dot_general", OP_DOT,
     .attributes = {"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
                    "rhs_contracting_dimensions"},
     .fill = fill_dot},
    {"convolution", OP_CONVOLUTION, {CONVOLUTION_NAMES}, .fill = fill_convolution},
    {"dynamic_conv",
     OP_CONVOLUTION,
     {CONVOLUTION_NAMES},
     fill_convolution,
     .constant_slots = {WINDOW_PAD_LOW},
     1},
    {"reduce", OP_REDUCE, {"dimensions"}, .has_regions = true},
    {"reduce_window",
     OP_REDUCE_WINDOW,
     {"window_dimensions", "window_strides", "padding", NULL, "base_dilations", "window_dilations"},
     fill_window,
     .has_regions = true},
    {"select_and_scatter",
     OP_SELECT_AND_SCATTER,
     {"window_dimensions", "window_strides", "padding"},
     fill_window,
     .has_regions = true},
    {"sort", OP_SORT, {"dimension", "is_stable"}, fill_sort, .has_regions = true},
    {"map", OP_MAP, .has_regions = true},
    {"while", .import = import_while},
    {"case", .import = import_conditional},
    {"if", .import = import_conditional},
    {"call", .import = import_call},
    {"composite", .import = import_composite},
    {"custom_call", .import = import_custom_call},
    {"rng_bit_generator", .import = import_random_bits},
    {"rng", .import = import_random_numbers},
    {"batch_norm_inference", .import = import_batch_norm},
    {"batch_norm_training", .import = import_batch_norm},
    {"batch_norm_grad", .import = import_batch_norm},
    {"bitcast_convert", .import = import_bitcast},
    {"einsum", .import = import_einsum},
    {"unary_einsum", .import = import_einsum},
    {"torch_index_select", .import = import_index_select},
    {"chlo.scan", .import = import_scan},
    {"async_start", .import = import_asynchronous},
    {"async_done", .import = import_identity},
    {"cross-replica-sum", .import = import_collective},
    {"collective_reduce", .import = import_collective},
    {"cholesky", .import = import_cholesky},
    {"triangular_solve", .import = import_triangular_solve},
    {"fft", .import = import_fft},
    {"exp2", .import = import_chlo},
    {"log2", .import = import_chlo},
    {"chlo.constant", .import = import_constant},
    {"optimization_barrier", .import = import_identity},
    {"create_token", .import = import_token},
    {"after_all", .import = import_token},
    {"get_dimension_size", .import = import_dimension_size},
    {"partition_id", .import = import_device_number},
    {"replica_id", .import = import_device_number},
    {"all_gather", .import = import_collective},
    {"all_reduce", .import = import_collective},
    {"all_to_all", .import = import_collective},
    {"reduce_scatter", .import = import_collective},
    {"collective_broadcast", .import = import_collective},
    {"collective_permute", .import = import_collective},
};

// The ops after OP_FMA are fusee's own.
static bool is_named_as_in_hlo(Text name, Opcode opcode) {
    const char *hlo_name = op_info[opcode].hlo_name;
    for (size_t at = 0; at < name.length; at++)
        if (!hlo_name[at] || name.start[at] != (hlo_name[at] == '-' ? '_' : hlo_name[at]))
            return false;
    return !hlo_name[name.length] && opcode <= OP_FMA && (op_info[opcode].traits & TRAIT_ELEMENTWISE);
}

// Takes the last operand, which says what a static op's attribute would.
static bool take_constant_list(Step *step, Integers *list) {
    const Node *operand = step->operands.count ? step->operands.items[--step->operands.count] : NULL;
    uint64_t bits = 0;
    bool is_splat = operand && node_is_splat(operand, &bits);
    if (!operand || (!is_splat && operand->opcode != OP_CONSTANT) || !type_is_integer(operand->shape.type) ||
        shape_elements(operand->shape) > 2 * (int64_t)MAX_RANK)
        return REFUSE(step, "is supported only with constant sizes, as dynamic shapes are not");
    ElementType type = operand->shape.type;
    int count = (int)shape_elements(operand->shape);
    int64_t *values = NEW_ARRAY(step->importer->scratch, int64_t, count);
    for (int at = 0; at < count; at++)
        values[at] = bits_to_integer(type, is_splat ? bits : load_bits(type, operand->data, at));
    *list = (Integers){count, values};
    return true;
}

static Node *import_spelled(Step *step, const Spelling *spelling) {
    Integers lists[MAX_ATTRIBUTES] = {0};
    for (int at = 0; at < MAX_ATTRIBUTES; at++)
        if (spelling->attributes[at] &&
            !read_list(step, step->op->attributes, spelling->attributes[at], &lists[at]))
            return NULL;
    FOR_EACH (operand, step->op->operands)
        if (!(*operand)->binding->node)
            return REFUSE(step, "cannot take a tuple as an operand");
    for (int at = spelling->constant_count - 1; at >= 0; at--)
        if (!take_constant_list(step, &lists[spelling->constant_slots[at]]))
            return NULL;
    if (spelling->fill && !spelling->fill(step, lists))
        return NULL;
    broadcast_scalar_operands(step->builder, spelling->opcode, step->operands.count, step->operands.items);
    Node prototype = {spelling->opcode, .attributes = lists};
    return spelling->has_regions ? build_with_regions(step, prototype)
                                 : build_step(step, prototype, (ShapeList){0});
}

Node *import_op(Step *step) {
    Text name = step->op->name;
    for (const Spelling *row = spellings; row < spellings + COUNT_OF(spellings); row++)
        if (text_is(name, row->name))
            return row->import ? row->import(step) : import_spelled(step, row);
    for (Opcode opcode = 0; opcode < OP_COUNT; opcode++)
        if (is_named_as_in_hlo(name, opcode))
            return import_spelled(step, &(Spelling){.opcode = opcode});
    if (is_of_dialect(name, "chlo"))
        return import_chlo(step);
    if (is_of_dialect(name, "check"))
        return import_assertion(step, name);
    fail_at(step->importer->error, step->op->position, "the op '%.*s' is unknown or not supported",
            TEXT_ARGUMENTS(name));
    return NULL;
}
