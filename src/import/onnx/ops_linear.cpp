// Matrix products.
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

// x with an axis of size 1 put in, or one taken out, `back` axes from the end.
Value with_unit_axis(Value x, int back) {
  Shape shape = x.shape();
  shape.insert(shape.end() - back, 1);
  return reshape(x, shape);
}

Value without_axis(Value x, int back) {
  Shape shape = x.shape();
  shape.erase(shape.end() - 1 - back);
  return reshape(x, shape);
}

// The graph's matmul takes floats. Integers multiply and add.
Value multiply(Value a, Value b) {
  if (is_float(a.dtype())) return matmul(a, b);
  if (!may_equal(*a.graph, a.dim(-1), b.dim(-2))) invalid("cannot multiply {} by {}", a.shape(), b.shape());
  const Value products = with_unit_axis(a, 0) * with_unit_axis(b, 2);
  return without_axis(reduce(Fn::add, products, {products.rank() - 2}), 1);
}

Results mat_mul(Context& c) {
  if (c[0].rank() == 0 || c[1].rank() == 0) invalid("an operand is a scalar");
  const bool row = c[0].rank() == 1;
  const bool column = c[1].rank() == 1;
  Value result = multiply(row ? with_unit_axis(c[0], 1) : c[0], column ? with_unit_axis(c[1], 0) : c[1]);
  if (row) result = without_axis(result, 1);
  return column ? without_axis(result, 0) : result;
}

Results gemm(Context& c) {
  if (c[0].rank() != 2 || c[1].rank() != 2) invalid("expected two matrices");
  const Value a = c.flag("transA") ? transpose(c[0], {1, 0}) : c[0];
  const Value b = c.flag("transB") ? transpose(c[1], {1, 0}) : c[1];
  const Value scaled = multiply(a, b) * c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  return c.has(2) && beta != 0 ? scaled + broadcast(c[2] * beta, scaled.shape()) : scaled;
}

constexpr Operator kLinearOperators[] = {{"Gemm", gemm}, {"MatMul", mat_mul}};

}  // namespace

std::span<const Operator> linear_operators() { return kLinearOperators; }

}  // namespace weft::onnx
