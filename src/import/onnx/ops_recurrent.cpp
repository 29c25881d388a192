#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> recurrent_operators() { return {}; }

}  // namespace weft::onnx
