#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> loss_operators() { return {}; }

}  // namespace weft::onnx
