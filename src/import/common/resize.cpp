#include "import/common/resize.h"

#include <cmath>

#include "base/math.h"

namespace weft::common {
namespace {

// An open size can be scaled exactly by a multiple of 1/64. Any other scale waits for the call's sizes.
constexpr std::int64_t kDenominator = 64;

// Each output's place in the input: whole + part / unit, with 0 <= part < unit.
struct Places {
  Value whole;
  Value part;
  Value unit;
};

// Worked in f32, as other runtimes do, so that ties fall the same way.
Places fixed_places(Graph& graph, const Resampling& options, std::int64_t input, std::int64_t output,
                    std::optional<float> given) {
  const auto in = static_cast<float>(input);
  const auto out = static_cast<float>(output);
  const float scale = given.value_or(out / in);
  const std::string& kind = options.coordinates;
  std::vector<double> whole;
  std::vector<double> part;
  for (std::int64_t i = 0; i < output; ++i) {
    const auto at = static_cast<float>(i);
    float place = (at + 0.5F) / scale - 0.5F;
    if (kind == "asymmetric") place = at / scale;
    if (kind == "tf_half_pixel_for_nn") place = (at + 0.5F) / scale;
    if (kind == "pytorch_half_pixel" && output == 1) place = 0;
    if (kind == "align_corners") place = output == 1 ? 0 : at * (in - 1) / (out - 1);
    if (kind == "half_pixel_symmetric") place += in / 2 * (1 - out / (scale * in));
    if (options.multiplies && kind == "asymmetric") place = at * (in / out);
    if (options.multiplies && kind == "tf_half_pixel_for_nn") place = (at + 0.5F) * (in / out);
    if (options.multiplies && kind == "align_corners" && output > 1) place = at * ((in - 1) / (out - 1));
    whole.push_back(std::floor(place));
    part.push_back(place - std::floor(place));
  }
  return {literal(graph, make_tensor(DType::i32, {output}, whole)),
          literal(graph, make_tensor(DType::f32, {output}, part)), scalar(graph, DType::f32, 1)};
}

// Worked in integers, since a GPU's division may round a whole number down.
Places open_places(Graph& graph, const Resampling& options, const Dim& input, const ResizedAxis& axis) {
  const std::string& kind = options.coordinates;
  Dim up = axis.output;
  Dim down = input;
  if (kind == "align_corners") {
    up = max(axis.output - 1, 1);
    down = input - 1;
  } else if (axis.scale) {
    if (kind == "half_pixel_symmetric") throw NeedsFacts{};
    up = static_cast<std::int64_t>(*axis.scale * kDenominator);
    down = kDenominator;
  } else if (options.mode == "nearest" && !options.multiplies) {
    // A ratio that f32 cannot hold moves ties to another pixel, and only fixed_places follows that.
    graph.assume({Condition::Kind::zero, up * kDenominator % down});
  }
  if (options.multiplies && options.mode == "nearest") {
    graph.assume({Condition::Kind::zero, down * kDenominator % up});
  }
  if (kind == "pytorch_half_pixel") graph.assume({Condition::Kind::nonnegative, axis.output - 2});
  graph.assume({Condition::Kind::nonnegative, (1 << 28) - (axis.output + 1) * down - up});
  // Each place is moved up by one, to keep the numerator from going negative.
  Dim offset = down + up;
  if (kind == "asymmetric" || kind == "align_corners") offset = up * 2;
  if (kind == "tf_half_pixel_for_nn") offset = down + up * 2;
  const auto number = [&](const Dim& dim) { return dim_value(graph, DType::i32, dim); };
  const Value numerator = iota(graph, DType::i32, axis.output) * number(down * 2) + number(offset);
  const Value unit = number(up * 2);
  return {numerator / unit - 1, cast(map(Fn::rem, numerator, unit), DType::f32), cast(unit, DType::f32)};
}

Value rounds_up(const Resampling& options, const Places& places) {
  if (options.rounding == "floor") return scalar(*places.part.graph, DType::boolean, 0);
  if (options.rounding == "ceil") return map(Fn::less, scalar_like(places.part, 0), places.part);
  if (options.rounding == "round_prefer_floor") return map(Fn::less, places.unit, places.part * 2);
  if (options.rounding != "round_prefer_ceil") invalid("nearest_mode is '{}'", options.rounding);
  return map(Fn::at_most, places.unit, places.part * 2);
}

// The weight of the element `tap` places after the whole part.
Value tap_weight(const Resampling& options, Value fraction, int tap) {
  const Value distance = map(Fn::abs, fraction - tap);
  if (options.mode == "linear") return -distance + 1;
  const double a = options.cubic_a;
  if (tap == 0 || tap == 1) return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  return ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

Value resize_axis(Value x, const Resampling& options, const ResizedAxis& axis) {
  Graph& graph = *x.graph;
  const Dim input = x.dim(axis.axis);
  if (input == axis.output && axis.scale.value_or(1) == 1) return x;
  const Places places = is_static({input, axis.output}) ? fixed_places(graph, options, input.constant(),
                                                                       axis.output.constant(), axis.scale)
                                                        : open_places(graph, options, input, axis);
  const Value last = dim_value(graph, DType::i32, input - 1);
  const auto inside = [&](Value index) { return map(Fn::max, map(Fn::min, index, last), 0); };
  if (options.mode == "nearest") {
    return take(x, inside(places.whole + cast(rounds_up(options, places), DType::i32)), axis.axis);
  }
  if (!is_float(x.dtype())) unsupported("interpolating {} is not supported", x.dtype());
  const int reach = options.mode == "linear" ? 1 : 2;
  Value fraction = places.part / places.unit;
  if (options.weight_steps > 0) {
    fraction = map(Fn::round, fraction * options.weight_steps) * (1.0 / options.weight_steps);
  }
  std::vector<Value> weights;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const Value factor = tap_weight(options, fraction, tap);
    const Value index = places.whole + tap;
    weights.push_back(
        options.exclude_outside ? factor * cast(map(Fn::equal, index, inside(index)), DType::f32) : factor);
  }
  const auto sum = [](const std::vector<Value>& items) {
    return std::accumulate(items.begin() + 1, items.end(), items[0]);
  };
  std::vector<Value> terms;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    Value factor = weights[tap + reach - 1];
    if (options.exclude_outside) factor = factor / sum(weights);
    terms.push_back(take(x, inside(places.whole + tap), axis.axis) *
                    along_axis(cast(factor, x.dtype()), axis.axis, x.rank()));
  }
  return sum(terms);
}

}  // namespace

Dim scaled_size(const Dim& size, float scale) {
  if (std::isnan(scale) || scale <= 0 || scale > 1e6F) invalid("a scale is {}", scale);
  if (size.is_constant()) return static_cast<std::int64_t>(scale * static_cast<float>(size.constant()));
  if (scale * kDenominator != std::floor(scale * kDenominator)) throw NeedsFacts{};
  return size * static_cast<std::int64_t>(scale * kDenominator) / kDenominator;
}

Value resize_all(Value x, const Resampling& options, const std::vector<ResizedAxis>& plan) {
  if (options.mode != "nearest" && options.mode != "linear" && options.mode != "cubic") {
    invalid("mode is '{}'", options.mode);
  }
  for (const ResizedAxis& axis : plan) {
    if (axis.output.is_constant() && axis.output.constant() > 1 << 24) {
      invalid("an output size is {}", axis.output);
    }
    x = resize_axis(x, options, axis);
  }
  return x;
}

}  // namespace weft::common
