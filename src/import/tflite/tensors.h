// How a TFLite tensor is held in the graph. Quantised ones are computed with as the floats that they stand
// for.
#pragma once

#include <optional>

#include "graph/ops.h"
#include "import/tflite/model.h"

namespace weft::tflite {

// Both forms of a tensor are built, and whichever nothing reads is dropped with the other dead nodes.
struct Held {
  Value stored;                    // in the tensor's own type
  Value number;                    // the same, unless the tensor is quantised
  std::optional<Value> imaginary;  // the other two are then the real part
};

// That of a complex tensor's parts, and the 8-bit type that holds a narrower integer.
DType dtype_of(const TensorInfo& tensor);
bool is_complex(const TensorInfo& tensor);
// The width of an integer type that shares its bytes, or else 0.
int packed_bits(const TensorInfo& tensor);
// Wider integers with a scale are biases, which only the layers that add them dequantise.
bool is_quantised(const TensorInfo& tensor);

Value dequantise(Value stored, const Grid& grid);
Held hold_stored(const TensorInfo& tensor, Value stored);
// Rounds and clamps to the tensor's grid, unless the numbers are known to be on it.
Held hold_number(const TensorInfo& tensor, Value number, bool on_grid);

}  // namespace weft::tflite
