#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> scatter_operators() { return {}; }

}  // namespace weft::onnx
