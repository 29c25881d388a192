#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> attention_operators() { return {}; }

}  // namespace weft::onnx
