#include "graph/scalar.h"

#include <array>

#include "graph/scalar_math.h"

namespace weft {
namespace {

template <Fn fn>
double on_doubles(double a, double b) {
  return static_cast<double>(scalar_math::Function<fn>::on_floats(a, b));
}

#define FUNCTION(name, arity, result, floats, ints, ...)   \
  ScalarFunction{Fn::name,                                 \
                 #name,                                    \
                 arity,                                    \
                 ScalarFunction::Result::result,           \
                 on_doubles<Fn::name>,                     \
                 scalar_math::Function<Fn::name>::on_ints, \
                 __VA_ARGS__},

constexpr std::array kFunctions{
#include "graph/scalar_functions.def"
};

#undef FUNCTION

}  // namespace

std::span<const ScalarFunction> scalar_functions() { return kFunctions; }

}  // namespace weft
