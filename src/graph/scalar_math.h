// The scalar functions as C++, for the loops of the reference evaluator and of the CPU device.
#pragma once

#include <cmath>

#include "graph/scalar.h"

namespace weft::scalar_math {

// A 64-bit integer with every operation defined: it wraps, and dividing by zero gives zero.
struct Int {
  std::uint64_t bits;
  bool is_signed;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Int(std::uint64_t value, bool sign = true) : bits(value), is_signed(sign) {}
  bool negative() const { return is_signed && static_cast<std::int64_t>(bits) < 0; }
  std::uint64_t magnitude() const { return negative() ? 0 - bits : bits; }
};

inline Int operator+(Int a, Int b) { return a.bits + b.bits; }
inline Int operator-(Int a, Int b) { return a.bits - b.bits; }
inline Int operator*(Int a, Int b) { return a.bits * b.bits; }
inline bool operator==(Int a, Int b) { return a.bits == b.bits; }
inline bool operator<(Int a, Int b) { return a.negative() != b.negative() ? a.negative() : a.bits < b.bits; }

inline Int operator/(Int a, Int b) {
  if (b == 0) return 0;
  const std::uint64_t quotient = a.magnitude() / b.magnitude();
  return a.negative() != b.negative() ? 0 - quotient : quotient;
}

inline Int operator%(Int a, Int b) { return b == 0 ? Int(0) : a - a / b * b; }

inline Int operator<<(Int a, Int b) { return b.bits < 64 ? a.bits << b.bits : 0; }

inline Int operator>>(Int a, Int b) {
  const std::uint64_t sign = a.negative() ? ~std::uint64_t{0} : 0;
  return (b.bits < 64 ? (a.bits ^ sign) >> b.bits : 0) ^ sign;
}

inline Int power(Int base, Int exponent) {
  if (exponent.negative() && base.magnitude() != 1) return 0;
  Int result = 1;
  for (std::uint64_t rest = exponent.bits; rest != 0; rest >>= 1, base = base * base) {
    if ((rest & 1) != 0) result = result * base;
  }
  return result;
}

template <Fn fn>
struct Function;

#define NONE 0
#define FUNCTION(name, operands, result, floats, ints, shader_float, shader_int, ...) \
  template <>                                                                         \
  struct Function<Fn::name> {                                                         \
    static constexpr int kArity = operands;                                           \
    static constexpr auto kResult = ScalarFunction::Result::result;                   \
    static constexpr bool kTakesFloats = !std::string_view(shader_float).empty();     \
    static constexpr bool kTakesInts = !std::string_view(shader_int).empty();         \
    template <class Real>                                                             \
    static auto on_floats([[maybe_unused]] Real a, [[maybe_unused]] Real b) {         \
      return floats;                                                                  \
    }                                                                                 \
    static std::int64_t on_ints(std::int64_t x, std::int64_t y, bool is_signed) {     \
      [[maybe_unused]] const Int a(x, is_signed);                                     \
      [[maybe_unused]] const Int b(y, is_signed);                                     \
      return static_cast<std::int64_t>(Int(ints).bits);                               \
    }                                                                                 \
  };
#include "graph/scalar_functions.def"
#undef FUNCTION
#undef NONE

}  // namespace weft::scalar_math
