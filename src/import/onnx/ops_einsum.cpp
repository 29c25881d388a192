#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> einsum_operators() { return {}; }

}  // namespace weft::onnx
