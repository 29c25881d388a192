#include "passes/passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

// `source` reduced over `axes`.
struct Reduction {
  Value source;
  Ints axes;
};

std::optional<Reduction> match_reduce(Value x, Fn fn) {
  x = without_broadcast(x);
  if (x.op() != Op::reduce || x.node().fn != fn) return std::nullopt;
  return Reduction{x.operand(0), x.node().axes};
}

std::optional<Reduction> match_mean(Value x) {
  x = without_broadcast(x);
  if (!x.is(Fn::div)) return std::nullopt;
  auto sum = match_reduce(x.operand(0), Fn::add);
  if (!sum) return std::nullopt;
  const Dim count = product(permuted(sum->source.shape(), sum->axes));
  Value divisor = x.operand(1);
  if (count.is_constant()) {
    return splat_number(divisor) == static_cast<double>(count.constant()) ? sum : std::nullopt;
  }
  while (is_view(divisor.op()) || divisor.op() == Op::cast) divisor = divisor.operand(0);
  return divisor.op() == Op::dim && divisor.node().offsets[0] == count ? sum : std::nullopt;
}

// x / d, or x * (1 / d) in either order.
std::optional<std::pair<Value, Value>> match_quotient(Value x) {
  if (x.is(Fn::div)) return std::pair(x.operand(0), without_broadcast(x.operand(1)));
  for (std::size_t side = 0; x.is(Fn::mul) && side < 2; ++side) {
    const Value inverse = without_broadcast(x.operand(side));
    if (inverse.is(Fn::div) && splat_number(inverse.operand(0)) == 1.0) {
      return std::pair(x.operand(1 - side), inverse.operand(1));
    }
  }
  return std::nullopt;
}

// top / sqrt(mean(top * top) + epsilon), where top may be x - mean(x).
std::optional<Value> match_norm(Value top, Value bottom) {
  if (!bottom.is(Fn::sqrt) || !bottom.operand(0).is(Fn::add)) return std::nullopt;
  const std::optional<double> epsilon = splat_number(bottom.operand(0).operand(1));
  const auto variance = match_mean(bottom.operand(0).operand(0));
  if (!epsilon || !variance || !variance->source.is(Fn::mul)) return std::nullopt;
  if (variance->source.operand(0) != top || variance->source.operand(1) != top) return std::nullopt;
  const auto centre = top.is(Fn::sub) ? match_mean(top.operand(1)) : std::nullopt;
  const bool centred = centre && centre->source == top.operand(0) && centre->axes == variance->axes;
  return composite(centred ? Op::layer_norm : Op::rms_norm, centred ? top.operand(0) : top, variance->axes,
                   static_cast<float>(*epsilon));
}

// exp(x - max(x)) / sum(exp(x - max(x)))
std::optional<Value> match_softmax(Value top, Value bottom) {
  const auto total = match_reduce(bottom, Fn::add);
  if (!total || total->source != top || !top.is(Fn::exp) || !top.operand(0).is(Fn::sub)) return std::nullopt;
  const Value x = top.operand(0).operand(0);
  const auto peak = match_reduce(top.operand(0).operand(1), Fn::max);
  if (!peak || peak->source != x || peak->axes != total->axes) return std::nullopt;
  return composite(Op::softmax, x, total->axes);
}

}  // namespace

Graph recognise_composites(const Graph& graph) {
  return rewrite(graph, [](Value x, const Rewriter&) {
    const auto quotient = x.dtype() == DType::f32 ? match_quotient(x) : std::nullopt;
    if (!quotient) return x;
    const auto& [top, bottom] = *quotient;
    if (const auto norm = match_norm(top, bottom)) return *norm;
    return match_softmax(top, bottom).value_or(x);
  });
}

}  // namespace weft
