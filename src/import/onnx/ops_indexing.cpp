// The operators that pick elements by position.
#include "import/common/indexing.h"
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

Results slice_of(Context& c) {
  Value x = c[0];
  const Shape starts = c.dims("starts", 1, 10);
  const Shape ends = c.dims("ends", 2, 10);
  Ints axes = c.ints("axes", 3, 10);
  axes = resolve_axes(axes.empty() ? range(0, std::ssize(starts)) : axes, x.rank());
  const Ints steps = c.has(4) ? fixed(c.dims(4)) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    invalid("starts, ends, axes and steps differ in length");
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = slice_between(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Results gather_axis(Context& c) {
  return take_checked(c[0], c[1], resolve_axis(c.integer("axis", 0), c[0].rank()));
}

Results gather_elements(Context& c) {
  const std::int64_t axis = resolve_axis(c.integer("axis", 0), c[0].rank());
  if (c[1].rank() != c[0].rank()) invalid("the data and the indexes differ in rank");
  Ints axes = range(0, c[0].rank());
  axes[axis] = kIndexed;
  return gather(c[0], {checked_indexes(c[1], c[0].dim(axis))}, axes, c[1].shape());
}

Results pad_of(Context& c) {
  Value x = c[0];
  const std::string mode = c.text("mode", "constant");
  const Shape pads = c.dims("pads", 1, 11);
  const Ints axes = c.has(3) ? resolve_axes(fixed(c.dims(3)), x.rank()) : range(0, x.rank());
  if (pads.size() != 2 * axes.size()) invalid("expected {} pads, not {}", 2 * axes.size(), pads);
  const Value fill =
      c.has(2) && product(c[2].shape()) != 0 ? c[2] : scalar_like(x, c.opset < 11 ? c.real("value", 0) : 0);
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t axis = axes[i];
    // A negative pad crops.
    const auto crop = [](const Dim& amount) { return amount.is_constant() ? max(-amount, 0) : Dim(0); };
    const Dim& front = pads[i];
    const Dim& back = pads[i + axes.size()];
    x = slice_axis(x, axis, crop(front), x.dim(axis) - crop(front) - crop(back));
    before[axis] = front + crop(front);
    after[axis] = back + crop(back);
    if (mode == "constant" || before[axis] + after[axis] == 0) continue;
    if (mode != "edge" && mode != "wrap" && mode != "reflect") invalid("'{}' is not a mode", mode);
    x = pad_from_inside(x, axis, before[axis], after[axis], mode);
  }
  return mode == "constant" ? pad(x, before, after, fill) : x;
}

Results trilu(Context& c) {
  const Value x = c[0];
  if (x.rank() < 2) invalid("expected a matrix");
  const Value rows = along_axis(iota(c.graph, DType::i64, x.dim(-2)), 0, 2);
  const Value diagonal = iota(c.graph, DType::i64, x.dim(-1)) - rows;
  const Value limit = c.has(1) ? reshape(c[1], {}) : scalar_like(rows, 0);
  const Value kept =
      c.flag("upper", true) ? map(Fn::at_most, limit, diagonal) : map(Fn::at_most, diagonal, limit);
  return select(kept, x, scalar_like(x, 0));
}

constexpr Operator kIndexingOperators[] = {
    {"Gather", gather_axis},
    {"GatherElements", gather_elements},
    {"GatherND", [](Context& c) -> Results { return gather_nd(c[0], c[1], c.integer("batch_dims", 0)); }},
    {"Pad", pad_of},
    {"Slice", slice_of},
    {"Trilu", trilu},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace weft::onnx
