#include "graph/scalar.h"

#include <array>
#include <cmath>

namespace weft {
namespace {

// A 64-bit integer with every operation defined: it wraps, and dividing by zero gives zero.
struct Int {
  std::uint64_t bits;
  bool is_signed;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Int(std::uint64_t value, bool sign = true) : bits(value), is_signed(sign) {}
  bool negative() const { return is_signed && static_cast<std::int64_t>(bits) < 0; }
  std::uint64_t magnitude() const { return negative() ? 0 - bits : bits; }
};

Int operator+(Int a, Int b) { return a.bits + b.bits; }
Int operator-(Int a, Int b) { return a.bits - b.bits; }
Int operator*(Int a, Int b) { return a.bits * b.bits; }
bool operator==(Int a, Int b) { return a.bits == b.bits; }
bool operator<(Int a, Int b) { return a.negative() != b.negative() ? a.negative() : a.bits < b.bits; }

Int operator/(Int a, Int b) {
  if (b == 0) return 0;
  const std::uint64_t quotient = a.magnitude() / b.magnitude();
  return a.negative() != b.negative() ? 0 - quotient : quotient;
}

Int operator%(Int a, Int b) { return b == 0 ? Int(0) : a - a / b * b; }

Int operator<<(Int a, Int b) { return b.bits < 64 ? a.bits << b.bits : 0; }

Int operator>>(Int a, Int b) {
  const std::uint64_t sign = a.negative() ? ~std::uint64_t{0} : 0;
  return (b.bits < 64 ? (a.bits ^ sign) >> b.bits : 0) ^ sign;
}

Int power(Int base, Int exponent) {
  if (exponent.negative() && base.magnitude() != 1) return 0;
  Int result = 1;
  for (std::uint64_t rest = exponent.bits; rest != 0; rest >>= 1, base = base * base) {
    if ((rest & 1) != 0) result = result * base;
  }
  return result;
}

#define NONE 0
#define FUNCTION(name, arity, result, on_floats, on_ints, ...)                                             \
  ScalarFunction{                                                                                          \
      Fn::name,                                                                                            \
      #name,                                                                                               \
      arity,                                                                                               \
      ScalarFunction::Result::result,                                                                      \
      []([[maybe_unused]] double a, [[maybe_unused]] double b) { return static_cast<double>(on_floats); }, \
      [](std::int64_t x, std::int64_t y, bool is_signed) {                                                 \
        [[maybe_unused]] const Int a(x, is_signed);                                                        \
        [[maybe_unused]] const Int b(y, is_signed);                                                        \
        return static_cast<std::int64_t>(Int(on_ints).bits);                                               \
      },                                                                                                   \
      __VA_ARGS__},

constexpr std::array kFunctions{
#include "graph/scalar_functions.def"
};

#undef FUNCTION
#undef NONE

}  // namespace

std::span<const ScalarFunction> scalar_functions() { return kFunctions; }

}  // namespace weft
