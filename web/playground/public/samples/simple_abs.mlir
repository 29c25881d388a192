// The absolute value of one number.
func.func @abs(%x: tensor<f32>) -> tensor<f32> {
  %magnitude = stablehlo.abs %x : tensor<f32>
  return %magnitude : tensor<f32>
}
