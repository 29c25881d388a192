#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace weft {
namespace {

struct Traits {
  std::string_view name;
  int width;
};

constexpr std::array<Traits, 13> kTraits{{
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"bool", 1},
}};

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

template <class Int>
Int saturate(double value) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Int>(value);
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

template <class Visitor>
void visit(DType dtype, Visitor visitor) {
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

template <class T>
void read_as(const Tensor& tensor, std::size_t first, std::span<T> out) {
  ensure(first + out.size() <= tensor.size(), "a read stays inside its tensor");
  visit(tensor.dtype(), [&]<class Stored>(Stored) {
    const auto stored = tensor.data<Stored>().subspan(first);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = convert<T>(stored[i]);
  });
}

template <class T>
void write_as(Tensor& tensor, std::size_t first, std::span<const T> values) {
  ensure(first + values.size() <= tensor.size(), "a write stays inside its tensor");
  visit(tensor.dtype(), [&]<class Stored>(Stored) {
    const auto stored = tensor.data<Stored>().subspan(first);
    for (std::size_t i = 0; i < values.size(); ++i) stored[i] = convert<Stored>(values[i]);
  });
}

}  // namespace

std::string_view to_string(DType dtype) { return kTraits.at(static_cast<std::size_t>(dtype)).name; }
int byte_width(DType dtype) { return kTraits.at(static_cast<std::size_t>(dtype)).width; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::int64_t lowest_int(DType dtype) { return is_signed_int(dtype) ? -highest_int(dtype) - 1 : 0; }

std::int64_t highest_int(DType dtype) {
  if (dtype == DType::boolean) return 1;
  const int unused_bits = 64 - 8 * byte_width(dtype) + (is_signed_int(dtype) ? 1 : 0);
  return static_cast<std::int64_t>(~std::uint64_t{0} >> unused_bits);
}

void read_elements(const Tensor& tensor, std::size_t first, std::span<double> out) {
  read_as(tensor, first, out);
}
void read_elements(const Tensor& tensor, std::size_t first, std::span<std::int64_t> out) {
  read_as(tensor, first, out);
}
void write_elements(Tensor& tensor, std::size_t first, std::span<const double> values) {
  write_as(tensor, first, values);
}
void write_elements(Tensor& tensor, std::size_t first, std::span<const std::int64_t> values) {
  write_as(tensor, first, values);
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace weft
