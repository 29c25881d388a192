// Integer arithmetic for sizes, which come from untrusted files, and for hashes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>

#include "base/format.h"

namespace weft {

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) invalid("a size does not fit in 64 bits");
  return result;
}

inline std::int64_t checked_sub(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_sub_overflow(a, b, &result)) invalid("a size does not fit in 64 bits");
  return result;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) invalid("a size does not fit in 64 bits");
  return result;
}

// A count of items of this width, as the length of an array. In WebAssembly that has only 32 bits.
inline std::size_t to_size(std::int64_t count, std::size_t width = 1) {
  if (static_cast<std::uint64_t>(count) > PTRDIFF_MAX / width) {
    fail(ErrorCode::device, "out of memory for {} elements", count);
  }
  return static_cast<std::size_t>(count);
}

// Rounds down. A zero divisor, which is the stride of an empty tensor, gives zero.
inline std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return floor_div(checked_add(a, checked_sub(b, 1)), b);
}
inline std::int64_t round_up(std::int64_t a, std::int64_t b) { return checked_mul(ceil_div(a, b), b); }

inline std::int64_t product(const Ints& values) {
  return std::accumulate(values.begin(), values.end(), std::int64_t{1}, checked_mul);
}

// {first, first + 1, ..., last - 1}
inline Ints range(std::int64_t first, std::int64_t last) {
  Ints values(to_size(std::max<std::int64_t>(checked_sub(last, first), 0), sizeof(std::int64_t)));
  std::iota(values.begin(), values.end(), first);
  return values;
}

template <class Range, class T>
bool contains(const Range& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// A well-mixed 64-bit hash that is the same on every platform.
class Hasher {
 public:
  Hasher& add(std::uint64_t word) {
    state_ = (state_ ^ word) + 0x9e3779b97f4a7c15;
    state_ = (state_ ^ (state_ >> 30)) * 0xbf58476d1ce4e5b9;
    state_ = (state_ ^ (state_ >> 27)) * 0x94d049bb133111eb;
    state_ ^= state_ >> 31;
    return *this;
  }

  Hasher& add(std::span<const std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at], std::min<std::size_t>(8, bytes.size() - at));
      add(word);
    }
    return add(bytes.size());
  }

  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace weft
