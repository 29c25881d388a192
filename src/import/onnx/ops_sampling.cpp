#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> sampling_operators() { return {}; }

}  // namespace weft::onnx
