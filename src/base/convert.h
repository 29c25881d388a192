// The C++ type of each element type, and the conversions between them that a cast makes.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "weft/tensor.h"

namespace weft {

// A 16-bit float with `Mantissa` stored fraction bits.
template <int Mantissa>
struct Half {
  static constexpr int kBias = (1 << (14 - Mantissa)) - 1;
  static constexpr int kInfinity = (2 * kBias + 1) << Mantissa;
  static constexpr int kOne = 1 << Mantissa;
  std::uint16_t bits;

  double decode() const {
    const int magnitude = bits & 0x7fff;
    const int exponent = magnitude >> Mantissa;
    const int fraction = magnitude % kOne + (exponent == 0 ? 0 : kOne);
    const auto scale =
        std::bit_cast<double>(std::int64_t{std::max(exponent, 1) - kBias - Mantissa + 1023} << 52);
    double value = fraction * scale;
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -value : value;
  }

  static Half encode(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    // Adding a power of two whose last place is that of the result rounds to it, and leaves the fraction in
    // the low bits. One that rounds up to 2 carries into the exponent field by itself.
    const auto size = std::bit_cast<std::int64_t>(std::fabs(value));
    const std::int64_t field = std::clamp<std::int64_t>((size >> 52) - 1023 + kBias, 1, 2 * kBias + 1);
    const std::int64_t power = (field - kBias + 1023 + 52 - Mantissa) << 52;
    const auto sum = std::bit_cast<std::int64_t>(std::fabs(value) + std::bit_cast<double>(power));
    const std::int64_t rounded = std::min<std::int64_t>(((field - 1) << Mantissa) + (sum - power), kInfinity);
    const std::int64_t magnitude = std::isnan(value) ? kInfinity + kOne / 2 : rounded;
    return {static_cast<std::uint16_t>(sign | magnitude)};
  }
};

struct Bool {
  std::uint8_t byte;
  std::int64_t decode() const { return byte != 0 ? 1 : 0; }
  static Bool encode(double value) { return {static_cast<std::uint8_t>(value != 0 ? 1 : 0)}; }
};

template <class Int, class Real>
Int saturate(Real value) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<Real>(Limits::min())) return Limits::min();
  return value >= static_cast<Real>(Limits::max()) ? Limits::max() : static_cast<Int>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(value.decode());
  } else if constexpr (std::is_class_v<To>) {
    return To::encode(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(saturate<std::conditional_t<(sizeof(To) < 4), std::int32_t, To>>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls the visitor with a value of the C++ type that holds such an element.
template <class Visitor>
void visit_element(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::f16: return visitor(Half<10>{});
    case DType::bf16: return visitor(Half<7>{});
    case DType::f32: return visitor(float{});
    case DType::f64: return visitor(double{});
    case DType::i8: return visitor(std::int8_t{});
    case DType::i16: return visitor(std::int16_t{});
    case DType::i32: return visitor(std::int32_t{});
    case DType::i64: return visitor(std::int64_t{});
    case DType::u8: return visitor(std::uint8_t{});
    case DType::u16: return visitor(std::uint16_t{});
    case DType::u32: return visitor(std::uint32_t{});
    case DType::u64: return visitor(std::uint64_t{});
    case DType::boolean: return visitor(Bool{});
  }
}

}  // namespace weft
