#include "import/onnx/context.h"

namespace weft::onnx {

std::span<const Operator> spectral_operators() { return {}; }

}  // namespace weft::onnx
