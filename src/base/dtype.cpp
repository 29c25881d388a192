#include "base/dtype.h"

#include <algorithm>
#include <array>

#include "base/convert.h"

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

template <class T>
void read_as(const Tensor& tensor, std::size_t first, std::span<T> out) {
  ensure(first + out.size() <= tensor.size(), "a read stays inside its tensor");
  visit_element(tensor.dtype(), [&]<class Stored>(Stored) {
    const auto stored = tensor.data<Stored>().subspan(first);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = convert<T>(stored[i]);
  });
}

template <class T>
void write_as(Tensor& tensor, std::size_t first, std::span<const T> values) {
  ensure(first + values.size() <= tensor.size(), "a write stays inside its tensor");
  visit_element(tensor.dtype(), [&]<class Stored>(Stored) {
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
