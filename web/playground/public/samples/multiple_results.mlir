// Two inputs, and a result for each.
func.func @multiple_results(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %first = stablehlo.abs %a : tensor<2xf32>
  %second = stablehlo.abs %b : tensor<2xf32>
  return %first, %second : tensor<2xf32>, tensor<2xf32>
}
