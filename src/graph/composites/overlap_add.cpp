#include "graph/composites/overlap_add.h"

#include "base/math.h"
#include "graph/axes.h"
#include "graph/composite.h"
#include "graph/functions.h"

namespace weft {
namespace {

ValueTypes check_overlap_add(const attr::OverlapAdd& given, const ValueTypes& operands) {
  const auto& [dtype, shape] = operands[0];
  const auto is_step = [](std::int64_t step) { return step >= 1 && step <= highest_int(DType::i32); };
  if (shape.size() != 5 || dtype == DType::boolean) invalid("{} holds no windows to add", operands[0]);
  if (!is_step(given.stride) || !is_step(given.dilation) || (-given.length - 1).is_nonnegative()) {
    invalid("cannot add windows {} apart, with taps {} apart, into {}", given.stride, given.dilation,
            given.length);
  }
  return {{dtype, {shape[0], shape[2], given.length, shape[4]}}};
}

// Each element sums over the windows that may reach it, or over the taps if those are fewer.
Values decompose_overlap_add(const attr::OverlapAdd& given, const Values& operands) {
  const Value x = operands[0];
  const auto number = [&](const Dim& value) { return dim_value(*x.graph, DType::i32, value); };
  const Dim& taps = x.dim(1);
  const Dim& windows = x.dim(3);
  const bool by_taps = given.stride <= given.dilation;
  const Dim& own = by_taps ? taps : windows;
  const Dim& other = by_taps ? windows : taps;
  const std::int64_t own_step = by_taps ? given.dilation : given.stride;
  const std::int64_t other_step = by_taps ? given.stride : given.dilation;
  const Dim terms = min(own, max(other - 1, 0) * other_step / own_step + 1);
  const Shape shape{x.dim(0), terms, x.dim(2), given.length, x.dim(4)};
  const Value zero = scalar_like(x, 0);
  if (product(x.shape()) == 0) {
    return {drop_axes(broadcast(zero, {shape[0], 1, shape[2], shape[3], shape[4]}), {1})};
  }

  const Value at = positions(*x.graph, shape, 3) + number(given.before);
  const Value chosen = map(Fn::min, at / number(own_step), number(own - 1)) - positions(*x.graph, shape, 1);
  const Value rest = at - chosen * number(own_step);
  const Value implied = rest / number(other_step);
  const Value lies_here = both(map(Fn::equal, implied * number(other_step), rest),
                               both(is_within(chosen, own), is_within(implied, other)));
  const Value seen = gather(x, by_taps ? Values{chosen, implied} : Values{implied, chosen},
                            {0, kIndexed, 2, kIndexed, 4}, shape);
  return {drop_axes(reduce(Fn::add, select(lies_here, seen, zero), {1}), {1})};
}

ValueTypes check_image(const attr::OverlapAddImage& given, const ValueTypes& operands) {
  check_overlap_add(given.down, operands);
  check_overlap_add(given.across, operands);
  return {{operands[0].dtype, {operands[0].shape[0], given.down.length, given.across.length}}};
}

Values decompose_image(const attr::OverlapAddImage& given, const Values& operands) {
  const Value rows = overlap_add(operands[0], given.down);
  return {drop_axes(overlap_add(unsqueeze(rows, {4}), given.across), {3})};
}

}  // namespace

namespace composites {
extern const auto overlap_add_image = define_composite<attr::OverlapAddImage, check_image, decompose_image>();
extern const auto overlap_add =
    define_composite<attr::OverlapAdd, check_overlap_add, decompose_overlap_add>();
}  // namespace composites

Value overlap_add(Value x, const attr::OverlapAdd& options) {
  return composite(Op::overlap_add, options, {x})[0];
}

Value overlap_add_image(Value x, const attr::OverlapAddImage& options) {
  return composite(Op::overlap_add_image, options, {x})[0];
}

}  // namespace weft
