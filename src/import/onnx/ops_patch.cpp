#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> patch_operators() { return {}; }

}  // namespace weft::onnx
