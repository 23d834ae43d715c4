#include "formats/hlo_syntax.h"

#define REQUIRED(name, form, slot) {name, form, slot, true, 0}
#define OPTIONAL(name, form, slot, fallback) {name, form, slot, false, fallback}
#define LIST_OR_EMPTY(name, slot) OPTIONAL(name, FORM_LIST, slot, 0)
#define AXES REQUIRED("dimensions", FORM_LIST, DIMENSIONS)
#define TO_APPLY REQUIRED("to_apply", FORM_GRAPH, 0)
#define WINDOW OPTIONAL("window", FORM_WINDOW, WINDOW_SIZES, 0)

const AttributeSyntax attribute_syntax[OP_COUNT][MAX_SPELLED_ATTRIBUTES + 1] = {
    [OP_IOTA] = {REQUIRED("iota_dimension", FORM_NUMBER, DIMENSIONS)},
    [OP_RESULT] = {REQUIRED("index", FORM_NUMBER, RESULT_NUMBER)},
    [OP_REDUCE_PRECISION] = {REQUIRED("exponent_bits", FORM_NUMBER, PRECISION_EXPONENT_BITS),
                             REQUIRED("mantissa_bits", FORM_NUMBER, PRECISION_MANTISSA_BITS)},
    [OP_COMPARE] = {REQUIRED("direction", FORM_DIRECTION, COMPARE_DIRECTION),
                    OPTIONAL("type", FORM_ORDER, COMPARE_TOTAL_ORDER, false)},
    [OP_BROADCAST] = {AXES},
    [OP_TRANSPOSE] = {AXES},
    [OP_REVERSE] = {AXES},
    [OP_SLICE] = {REQUIRED("slice", FORM_SLICE, SLICE_STARTS)},
    [OP_PAD] = {OPTIONAL("padding", FORM_PADDING, PAD_LOW, 0)},
    [OP_CONCATENATE] = {AXES},
    [OP_DYNAMIC_SLICE] = {REQUIRED("dynamic_slice_sizes", FORM_RESULT_SIZES, 0)},
    [OP_GATHER] = {REQUIRED("offset_dims", FORM_LIST, SLICES_WINDOW_DIMENSIONS),
                   REQUIRED("collapsed_slice_dims", FORM_LIST, SLICES_COLLAPSED),
                   REQUIRED("start_index_map", FORM_LIST, SLICES_START_MAP),
                   LIST_OR_EMPTY("operand_batching_dims", SLICES_OPERAND_BATCH),
                   LIST_OR_EMPTY("start_indices_batching_dims", SLICES_INDICES_BATCH),
                   REQUIRED("index_vector_dim", FORM_NUMBER, SLICES_INDEX_VECTOR),
                   REQUIRED("slice_sizes", FORM_LIST, GATHER_SLICE_SIZES)},
    [OP_SCATTER] = {REQUIRED("update_window_dims", FORM_LIST, SLICES_WINDOW_DIMENSIONS),
                    REQUIRED("inserted_window_dims", FORM_LIST, SLICES_COLLAPSED),
                    REQUIRED("scatter_dims_to_operand_dims", FORM_LIST, SLICES_START_MAP),
                    LIST_OR_EMPTY("input_batching_dims", SLICES_OPERAND_BATCH),
                    LIST_OR_EMPTY("scatter_indices_batching_dims", SLICES_INDICES_BATCH),
                    REQUIRED("index_vector_dim", FORM_NUMBER, SLICES_INDEX_VECTOR),
                    LIST_OR_EMPTY("run_dims", SCATTER_RUN_DIMENSION), TO_APPLY},
    [OP_REDUCE] = {AXES, TO_APPLY},
    [OP_REDUCE_WINDOW] = {WINDOW, TO_APPLY},
    [OP_SELECT_AND_SCATTER] = {WINDOW, REQUIRED("select", FORM_GRAPH, 0), REQUIRED("scatter", FORM_GRAPH, 1)},
    [OP_MAP] = {OPTIONAL("dimensions", FORM_EVERY_AXIS, 0, 0), TO_APPLY},
    [OP_DOT] = {LIST_OR_EMPTY("lhs_batch_dims", DOT_LEFT_BATCH),
                LIST_OR_EMPTY("lhs_contracting_dims", DOT_LEFT_CONTRACTING),
                LIST_OR_EMPTY("rhs_batch_dims", DOT_RIGHT_BATCH),
                LIST_OR_EMPTY("rhs_contracting_dims", DOT_RIGHT_CONTRACTING)},
    [OP_CONVOLUTION] = {WINDOW, REQUIRED("dim_labels", FORM_LABELS, CONVOLUTION_INPUT),
                        OPTIONAL("feature_group_count", FORM_NUMBER, CONVOLUTION_FEATURE_GROUPS, 1),
                        OPTIONAL("batch_group_count", FORM_NUMBER, CONVOLUTION_BATCH_GROUPS, 1)},
    [OP_SORT] = {REQUIRED("dimensions", FORM_LIST, SORT_DIMENSION),
                 OPTIONAL("is_stable", FORM_FLAG, SORT_IS_STABLE, false), TO_APPLY},
    [OP_TOP_K] = {REQUIRED("k", FORM_LAST_SIZE, 0), OPTIONAL("largest", FORM_FLAG, TOP_K_LARGEST, true)},
    [OP_CALL] = {TO_APPLY},
    [OP_FUSION] = {REQUIRED("calls", FORM_GRAPH, 0)},
    [OP_WHILE] = {REQUIRED("condition", FORM_GRAPH, 0), REQUIRED("body", FORM_GRAPH, 1)},
    [OP_CONDITIONAL] = {OPTIONAL("true_computation", FORM_GRAPH, 0, 0),
                        OPTIONAL("false_computation", FORM_GRAPH, 1, 0),
                        OPTIONAL("branch_computations", FORM_BRANCHES, 0, 0)},
    [OP_SLIDE] = {REQUIRED("strides", FORM_LIST, SLIDE_STRIDES),
                  REQUIRED("dilations", FORM_LIST, SLIDE_DILATIONS)},
    [OP_SCAN] = {REQUIRED("dimension", FORM_NUMBER, SCAN_DIMENSION),
                 OPTIONAL("is_reversed", FORM_FLAG, SCAN_IS_REVERSED, false), TO_APPLY},
    [OP_ARGSORT] = {OPTIONAL("to_apply", FORM_GRAPH, 0, 0)},
};

const WindowField window_fields[WINDOW_FIELDS] = {
    {"size", WINDOW_SIZES, 1, 0},           {"stride", WINDOW_STRIDES, 1, 1},
    {"pad", WINDOW_PAD_LOW, 2, 0},          {"lhs_dilate", WINDOW_BASE_DILATIONS, 1, 1},
    {"rhs_dilate", WINDOW_DILATIONS, 1, 1}, {"rhs_reversal", WINDOW_REVERSALS, 1, 0},
};

// tf32 has the digits of f16.
const DotAlgorithm dot_algorithms[] = {
    {"dot_tf32_tf32_f32", FACTORS_TF32},  {"dot_f16_f16_f32", FACTORS_TF32},
    {"dot_f16_f16_f16", FACTORS_TF32},    {"dot_bf16_bf16_f32", FACTORS_BF16},
    {"dot_bf16_bf16_bf16", FACTORS_BF16}, {0}};

const char *const direction_names[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
const char *const label_letters[] = {"bf", "oi", "bf"};

const char *const attribute_type_names[TYPE_COUNT] = {
    [TYPE_PRED] = "i1",  [TYPE_S8] = "i8",   [TYPE_S16] = "i16",  [TYPE_S32] = "i32",
    [TYPE_S64] = "i64",  [TYPE_U8] = "ui8",  [TYPE_U16] = "ui16", [TYPE_U32] = "ui32",
    [TYPE_U64] = "ui64", [TYPE_F32] = "f32", [TYPE_F64] = "f64"};
