#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> ordering_operators() { return {}; }

}  // namespace weft::onnx
