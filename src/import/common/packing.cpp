#include "import/common/packing.h"

namespace weft::common {

Value unpack(Value bytes, int bits, DType held, const Shape& shape) {
  const Value column = reshape(bytes, {product(bytes.shape()), 1});
  const Value shifted = map(Fn::shift_right, column, iota(*bytes.graph, DType::u8, 8 / bits) * bits);
  Value x = cast(map(Fn::bit_and, shifted, (1 << bits) - 1), held);
  if (is_signed_int(held)) x = map(Fn::bit_xor, x, 1 << (bits - 1)) - (1 << (bits - 1));
  return reshape(slice_axis(reshape(x, {product(x.shape())}), 0, 0, product(shape)), shape);
}

}  // namespace weft::common
