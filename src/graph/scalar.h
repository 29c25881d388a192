// The scalar functions that a map applies, as listed in scalar_functions.def.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"

namespace weft {

enum class Fn : std::uint8_t {
#define FUNCTION(name, ...) name,
#include "graph/scalar_functions.def"
#undef FUNCTION
};

struct ScalarFunction {
  enum class Result : std::uint8_t { same, boolean };

  Fn fn;
  std::string_view name;
  int arity;
  Result result;
  double (*on_floats)(double a, double b);
  std::int64_t (*on_ints)(std::int64_t a, std::int64_t b, bool is_signed);
  std::string_view shader_float;
  std::string_view shader_int;
  std::string_view shader_wide;

  bool takes(DType dtype) const { return !(is_float(dtype) ? shader_float : shader_int).empty(); }
  DType result_type(DType operand) const { return result == Result::boolean ? DType::boolean : operand; }
};

std::span<const ScalarFunction> scalar_functions();
inline const ScalarFunction& describe(Fn fn) { return scalar_functions()[static_cast<std::size_t>(fn)]; }
inline std::string_view to_string(Fn fn) { return describe(fn).name; }

}  // namespace weft
