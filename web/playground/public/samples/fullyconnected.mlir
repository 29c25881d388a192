// Two dense layers with ReLUs over five steps of three features. A step whose mask is positive gives zeros.
// The weights are multiples of a quarter, so small whole inputs give exact results on every device.
func.func @main(%mask: tensor<1x5xf32>, %steps: tensor<1x5x3x1xf32>) -> tensor<5x1x5xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<5x5xf32>
  %w1 = stablehlo.constant dense<[
    [0.5, -0.25, 0.75, 0.25, -0.5],
    [-0.25, 0.5, 0.25, -0.75, 0.25],
    [0.25, 0.25, -0.5, 0.25, 0.75]]> : tensor<3x5xf32>
  %w2 = stablehlo.constant dense<[
    [0.25, 0.5, -0.75, 0.25, 0.0],
    [0.5, -0.25, 0.25, 0.0, 0.75],
    [-0.25, 0.75, 0.25, -0.5, 0.25],
    [0.75, 0.0, -0.25, 0.5, -0.5],
    [0.25, -0.5, -0.25, 0.75, -0.25]]> : tensor<5x5xf32>

  %x = stablehlo.reshape %steps : (tensor<1x5x3x1xf32>) -> tensor<5x3xf32>
  %sum1 = stablehlo.dot %x, %w1 : (tensor<5x3xf32>, tensor<3x5xf32>) -> tensor<5x5xf32>
  %hidden = stablehlo.maximum %sum1, %zero : tensor<5x5xf32>
  %sum2 = stablehlo.dot %hidden, %w2 : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  %features = stablehlo.maximum %sum2, %zero : tensor<5x5xf32>

  %column = stablehlo.reshape %mask : (tensor<1x5xf32>) -> tensor<5xf32>
  %spread = stablehlo.broadcast_in_dim %column, dims = [0] : (tensor<5xf32>) -> tensor<5x5xf32>
  %masked = stablehlo.compare GT, %spread, %zero : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xi1>
  %kept = stablehlo.select %masked, %zero, %features : tensor<5x5xi1>, tensor<5x5xf32>
  %result = stablehlo.reshape %kept : (tensor<5x5xf32>) -> tensor<5x1x5xf32>
  return %result : tensor<5x1x5xf32>
}
