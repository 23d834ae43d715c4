// The names of each VHLO op's attributes. Since version 5 the bytecode leaves them out, and stores the values
// in the alphabetical order of the names.
#include "mlir/bytecode_reader.h"

#include "base/integer.h"

#include <stdio.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ACCURACY NAMES("result_accuracy")
#define ALL_GATHER NAMES("all_gather_dim", "channel_id", "replica_groups", "use_global_device_ids")
#define ALL_REDUCE NAMES("channel_id", "replica_groups", "use_global_device_ids")
#define ALL_TO_ALL NAMES("channel_id", "concat_dimension", "replica_groups", "split_count", "split_dimension")
#define BATCH_NORM NAMES("epsilon", "feature_index")
#define COMPOSITE NAMES("composite_attributes", "decomposition", "name", "version")
#define CONVOLUTION_START                                                                                    \
    "batch_group_count", "feature_group_count", "input_batch_dimension", "input_feature_dimension",          \
        "input_spatial_dimensions", "kernel_input_feature_dimension", "kernel_output_feature_dimension",     \
        "kernel_spatial_dimensions", "lhs_dilation", "output_batch_dimension", "output_feature_dimension",   \
        "output_spatial_dimensions"
#define CONVOLUTION_END "precision_config", "rhs_dilation", "window_reversal", "window_strides"
#define CUSTOM_CALL                                                                                          \
    "api_version", "backend_config", "call_target_name", "called_computations", "has_side_effect",           \
        "operand_layouts", "output_operand_aliases", "result_layouts"

// Ops in their first version need a row only if the importer reads their attributes.
static const struct {
    const char *name;
    const char *const *properties;
} vhlo_ops[] = {
    {"all_gather_v1", ALL_GATHER},
    {"all_gather_v2", ALL_GATHER},
    {"all_reduce_v1", ALL_REDUCE},
    {"all_reduce_v2", ALL_REDUCE},
    {"all_to_all_v1", ALL_TO_ALL},
    {"all_to_all_v2", ALL_TO_ALL},
    {"batch_norm_grad_v1", BATCH_NORM},
    {"batch_norm_inference_v1", BATCH_NORM},
    {"batch_norm_training_v1", BATCH_NORM},
    {"broadcast_in_dim_v1", NAMES("broadcast_dimensions")},
    {"broadcast_v1", NAMES("broadcast_sizes")},
    {"call_v1", NAMES("callee")},
    {"cbrt_v2", ACCURACY},
    {"cholesky_v1", NAMES("lower")},
    {"collective_broadcast_v1", NAMES("channel_id", "replica_groups")},
    {"collective_broadcast_v2", NAMES("channel_id", "has_dynamic_root", "replica_groups")},
    {"collective_permute_v1", NAMES("channel_id", "source_target_pairs")},
    {"collective_reduce_v1",
     NAMES("channel_id", "has_dynamic_root", "replica_groups", "use_global_device_ids")},
    {"compare_v1", NAMES("compare_type", "comparison_direction")},
    {"composite_v1", COMPOSITE},
    {"composite_v2", COMPOSITE},
    {"concatenate_v1", NAMES("dimension")},
    {"constant_v1", NAMES("value")},
    {"convolution_v1", NAMES(CONVOLUTION_START, "padding", CONVOLUTION_END)},
    {"cosine_v2", ACCURACY},
    {"cross-replica-sum_v1", NAMES("replica_groups")},
    {"custom_call_v1", NAMES(CUSTOM_CALL)},
    {"custom_call_v2", NAMES(CUSTOM_CALL, "result_tilings")},
    {"dot_general_v1", NAMES("lhs_batching_dimensions", "lhs_contracting_dimensions", "precision_config",
                             "rhs_batching_dimensions", "rhs_contracting_dimensions")},
    {"dot_general_v2", NAMES("accumulation_type", "allow_imprecise_accumulation", "lhs_batching_dimensions",
                             "lhs_component_count", "lhs_contracting_dimensions", "lhs_precision_type",
                             "num_primitive_operations", "precision_config", "rhs_batching_dimensions",
                             "rhs_component_count", "rhs_contracting_dimensions", "rhs_precision_type")},
    {"dot_v1", NAMES("precision_config")},
    {"dynamic_broadcast_in_dim_v1",
     NAMES("broadcast_dimensions", "known_expanding_dimensions", "known_nonexpanding_dimensions")},
    {"dynamic_conv_v1", NAMES(CONVOLUTION_START, "padding", CONVOLUTION_END)},
    {"dynamic_conv_v2", NAMES(CONVOLUTION_START, CONVOLUTION_END)},
    {"dynamic_gather_v1", NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted",
                                "offset_dims", "start_index_map")},
    {"dynamic_gather_v2",
     NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
           "operand_batching_dims", "start_index_map", "start_indices_batching_dims")},
    {"dynamic_iota_v1", NAMES("iota_dimension")},
    {"dynamic_slice_v1", NAMES("slice_sizes")},
    {"einsum_v1", NAMES("einsum_config")},
    {"exponential_minus_one_v2", ACCURACY},
    {"exponential_v2", ACCURACY},
    {"fft_v1", NAMES("fft_length", "fft_type")},
    {"func_v1", NAMES("arg_attrs", "function_type", "res_attrs", "sym_name", "sym_visibility")},
    {"gather_v1", NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
                        "slice_sizes", "start_index_map")},
    {"gather_v2",
     NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
           "operand_batching_dims", "slice_sizes", "start_index_map", "start_indices_batching_dims")},
    {"get_dimension_size_v1", NAMES("dimension")},
    {"get_tuple_element_v1", NAMES("index")},
    {"iota_v1", NAMES("iota_dimension")},
    {"log_plus_one_v2", ACCURACY},
    {"log_v2", ACCURACY},
    {"logistic_v2", ACCURACY},
    {"map_v1", NAMES("dimensions")},
    {"pad_v1", NAMES("edge_padding_high", "edge_padding_low", "interior_padding")},
    {"reduce_precision_v1", NAMES("exponent_bits", "mantissa_bits")},
    {"reduce_scatter_v1",
     NAMES("channel_id", "replica_groups", "scatter_dimension", "use_global_device_ids")},
    {"reduce_v1", NAMES("dimensions")},
    {"reduce_window_v1",
     NAMES("base_dilations", "padding", "window_dilations", "window_dimensions", "window_strides")},
    {"reverse_v1", NAMES("dimensions")},
    {"rng_bit_generator_v1", NAMES("rng_algorithm")},
    {"rng_v1", NAMES("rng_distribution")},
    {"rsqrt_v2", ACCURACY},
    {"scatter_v1", NAMES("index_vector_dim", "indices_are_sorted", "inserted_window_dims",
                         "scatter_dims_to_operand_dims", "unique_indices", "update_window_dims")},
    {"scatter_v2", NAMES("index_vector_dim", "indices_are_sorted", "input_batching_dims",
                         "inserted_window_dims", "scatter_dims_to_operand_dims",
                         "scatter_indices_batching_dims", "unique_indices", "update_window_dims")},
    {"select_and_scatter_v1", NAMES("padding", "window_dimensions", "window_strides")},
    {"sine_v2", ACCURACY},
    {"slice_v1", NAMES("limit_indices", "start_indices", "strides")},
    {"sort_v1", NAMES("dimension", "is_stable")},
    {"sqrt_v2", ACCURACY},
    {"tan_v2", ACCURACY},
    {"tanh_v2", ACCURACY},
    {"torch_index_select_v1", NAMES("batch_dims", "dim")},
    {"transpose_v1", NAMES("permutation")},
    {"triangular_solve_v1", NAMES("left_side", "lower", "transpose_a", "unit_diagonal")},
    {"unary_einsum_v1", NAMES("einsum_config")},
};

OpName look_up_op_name(Decoder *decoder, Text dialect, Text name) {
    enum { LONGEST_NAME = 2 * 100 + 2 }; // TEXT_ARGUMENTS cuts each part.
    char *joined = arena_allocate(decoder->scratch, LONGEST_NAME);
    int length = snprintf(joined, LONGEST_NAME, "%.*s.%.*s", TEXT_ARGUMENTS(dialect), TEXT_ARGUMENTS(name));
    Text full = {joined, (size_t)length}, normal = mlir_normal_name(full);
    if (text_is(full, "builtin.module")) {
        static const char *const properties[] = {"sym_name", "sym_visibility", NULL};
        return (OpName){normal, properties, true};
    }
    if (text_is(dialect, "vhlo")) {
        for (int at = 0; at < COUNT_OF(vhlo_ops); at++)
            if (text_is(name, vhlo_ops[at].name))
                return (OpName){.name = normal, .properties = vhlo_ops[at].properties};
        // A later version may mean something else. It keeps its full name, by which it is refused.
        return (OpName){.name = joined[length - 1] == '1' ? normal : full};
    }
    if (!text_is(dialect, "builtin") && (normal.length < full.length || text_is(dialect, "chlo")))
        fail(decoder->error,
             "bytecode with the op '%s' is not supported, as only VHLO has a stable encoding: give a "
             "portable artifact, as jax.export does, or MLIR text",
             joined);
    return (OpName){.name = normal};
}
