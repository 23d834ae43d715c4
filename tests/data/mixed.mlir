// A little of everything that bytecode can hold. mixed.mlirbc is this file as a portable artifact of
// StableHLO 1.17.0, made by jaxlib's stablehlo.serialize_portable_artifact.
module @mixed attributes {mhlo.num_partitions = 1 : i32} {
  func.func @main(%x: tensor<2x4xf32> {tf.aliasing_output = 1 : i32}, %order: !stablehlo.token,
                  %at: tensor<1xi32> {jax.buffer_donor = true, mhlo.memory_kind = "pinned_host"})
      -> (!stablehlo.token, tensor<2x4xf32>, tensor<9xi1>, tensor<2x2xf32>) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %flags = stablehlo.constant dense<[true, false, false, true, true, false, false, false, true]> : tensor<9xi1>
    %factor = stablehlo.constant dense<1.5> : tensor<2x4xf32>
    %grown = stablehlo.while(%y = %x) : tensor<2x4xf32> cond {
      %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0, 1]
          : (tensor<2x4xf32>, tensor<f32>) -> tensor<f32>
      %goes_on = stablehlo.compare LT, %sum, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %goes_on : tensor<i1>
    } do {
      %next = func.call @scale(%y, %factor) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
      stablehlo.return %next : tensor<2x4xf32>
    }
    %both = stablehlo.custom_call @handler(%order, %grown) {
      api_version = 4 : i32, has_side_effect = true,
      backend_config = {count = 7 : ui8, inner = {sizes = dense<5> : tensor<2xi32>}, mode = "fast", rate = 0.5 : f32},
      operand_layouts = [dense<> : tensor<0xindex>, dense<[0, 1]> : tensor<2xindex>],
      result_layouts = [dense<> : tensor<0xindex>, dense<[0, 1]> : tensor<2xindex>],
      output_operand_aliases = [
        #stablehlo.output_operand_alias<output_tuple_indices = [1], operand_index = 1, operand_tuple_indices = []>]
    } : (!stablehlo.token, tensor<2x4xf32>) -> tuple<!stablehlo.token, tensor<2x4xf32>>
      loc("jit(f)/call"(callsite("inner"("user.py":12:4 to :20) at "outer"("main.py":3:1))))
    %after = stablehlo.get_tuple_element %both[0] : (tuple<!stablehlo.token, tensor<2x4xf32>>) -> !stablehlo.token
    %handled = stablehlo.get_tuple_element %both[1] : (tuple<!stablehlo.token, tensor<2x4xf32>>) -> tensor<2x4xf32>
    %picked = "stablehlo.gather"(%x, %at) <{
      dimension_numbers = #stablehlo.gather<offset_dims = [0, 1], start_index_map = [1]>, slice_sizes = array<i64: 2, 2>
    }> : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x2xf32>
    %root = stablehlo.cholesky %picked, lower = true : tensor<2x2xf32>
    return %after, %handled, %flags, %root : !stablehlo.token, tensor<2x4xf32>, tensor<9xi1>, tensor<2x2xf32>
  }
  func.func private @scale(%x: tensor<2x4xf32>, %factor: tensor<2x4xf32>) -> tensor<2x4xf32> {
    %0 = stablehlo.multiply %x, %factor : tensor<2x4xf32>
    %1 = stablehlo.add %0, %factor : tensor<2x4xf32>
    return %1 : tensor<2x4xf32>
  }
}
