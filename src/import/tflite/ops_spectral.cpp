// The Fourier transform, as matrix products, and the parts of its complex results.
#include <cmath>
#include <numbers>

#include "import/tflite/context.h"

namespace weft::tflite {
namespace {

constexpr std::int64_t kLongestTransform = 8192;

// The real and imaginary parts of exp(-2 pi i * row * column / length), looked up in one turn of the circle.
std::pair<Value, Value> fourier_matrix(Graph& graph, std::int64_t rows, std::int64_t columns,
                                       std::int64_t length) {
  const Value products = along_axis(iota(graph, DType::i32, rows), 0, 2) * iota(graph, DType::i32, columns);
  const Value phases = map(Fn::rem, products, static_cast<double>(length));
  const auto part = [&](bool real) {
    std::vector<double> turn;
    for (std::int64_t i = 0; i < length; ++i) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
      turn.push_back(real ? std::cos(angle) : std::sin(angle));
    }
    return take(literal(graph, make_tensor(DType::f32, {length}, turn)), phases, 0);
  };
  return {part(true), part(false)};
}

// The input is cropped to the lengths. Where it is shorter, the zeros that pad it add nothing.
Results real_fourier_2d(Context& c) {
  Value x = c[0];
  const Ints lengths = fixed(c.dims(1));
  if (x.rank() < 2 || lengths.size() != 2 || std::ranges::min(lengths) < 1) {
    invalid("expected a matrix and two positive lengths");
  }
  if (std::ranges::max(lengths) > kLongestTransform) {
    unsupported("lengths above {} are not supported", kLongestTransform);
  }
  const std::int64_t height = std::min(fixed({x.dim(-2)})[0], lengths[0]);
  const std::int64_t width = std::min(fixed({x.dim(-1)})[0], lengths[1]);
  x = slice_axis(slice_axis(x, x.rank() - 2, 0, height), x.rank() - 1, 0, width);
  const auto [row_real, row_imaginary] = fourier_matrix(c.graph, width, lengths[1] / 2 + 1, lengths[1]);
  const Value real = matmul(x, row_real);
  const Value imaginary = matmul(x, row_imaginary);
  if (lengths[0] == 1) return {real, imaginary};
  const auto [a, b] = fourier_matrix(c.graph, lengths[0], height, lengths[0]);
  return {matmul(a, real) - matmul(b, imaginary), matmul(a, imaginary) + matmul(b, real)};
}

Value imaginary_part(Context& c) {
  const std::optional<Value> part = c.held(0).imaginary;
  if (!part) invalid("expected complex numbers");
  return *part;
}

// Scaled by the larger part, so that the squares stay in range.
Results magnitude(Context& c) {
  const Value a = map(Fn::abs, c[0]);
  const Value b = map(Fn::abs, imaginary_part(c));
  const Value larger = map(Fn::max, a, b);
  const Value ratio = select(map(Fn::equal, a, b), scalar_like(a, 1), map(Fn::min, a, b) / larger);
  return larger * map(Fn::sqrt, ratio * ratio + 1);
}

constexpr Operator kSpectralOperators[] = {
    {"COMPLEX_ABS", magnitude, Kind::complex},
    {"IMAG", [](Context& c) -> Results { return imaginary_part(c); }, Kind::complex},
    {"REAL", [](Context& c) -> Results { return c[0]; }, Kind::complex},
    {"RFFT2D", real_fourier_2d, Kind::complex},
};

}  // namespace

std::span<const Operator> spectral_operators() { return kSpectralOperators; }

}  // namespace weft::tflite
