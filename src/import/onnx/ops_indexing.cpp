// The operators that pick elements by position.
#include "import/host_values.h"
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

// A Slice's start or end, counted from the front and held within [low, high].
Dim slice_bound(Graph& graph, const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  constexpr std::int64_t kEndless = std::numeric_limits<std::int32_t>::max();
  // An open axis nearly always has its first and last few elements, as in x[:, 0] or x[:, -1].
  constexpr std::int64_t kNearTheEdge = 4;
  if (given.is_constant() && given.constant() >= kEndless) return high;
  if (given.is_constant() && given.constant() <= -kEndless) return low;
  const bool from_end = given.is_constant() ? given.constant() < 0 : (-given).is_nonnegative();
  Dim position = from_end ? given + size : given;
  if (given.is_constant() && (size.is_constant() || std::abs(given.constant()) > kNearTheEdge)) {
    return min(max(position, low), high);
  }
  for (const Dim& margin : {from_end ? -given - 1 : given, position - low, high - position}) {
    graph.assume({Condition::Kind::nonnegative, margin});
  }
  return position;
}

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
    constexpr std::int64_t kLongest = std::int64_t{1} << 40;
    const std::int64_t step = std::clamp(steps[i], -kLongest, kLongest);
    if (step == 0) invalid("a step is zero");
    const Dim size = x.dim(axes[i]);
    const Dim high = step > 0 ? size : size - 1;
    const Dim start = slice_bound(c.graph, starts[i], size, 0, high);
    const Dim end = slice_bound(c.graph, ends[i], size, step > 0 ? 0 : -1, high);
    Dim length = ceil_div(step > 0 ? end - start : start - end, std::abs(step));
    if (length.is_constant()) length = max(length, 0);
    x = slice_axis(x, axes[i], start, length, length == 1 ? 1 : step);
  }
  return x;
}

// Constant indexes are checked here. Those of a call are clamped where they are used.
Value checked_indexes(Value indexes, const Dim& size) {
  if (!indexes.node().is_constant || !is_signed_int(indexes.dtype())) return indexes;
  const Ints values = elements<std::int64_t>(host_tensor(indexes));
  if (values.empty()) return indexes;
  const auto [low, high] = std::ranges::minmax(values);
  for (const Dim& margin : {size + low, size - 1 - high}) {
    if (margin.is_constant() && margin.constant() < 0) {
      invalid("indexes from {} to {} do not fit a size of {}", low, high, size);
    }
    indexes.graph->assume({Condition::Kind::nonnegative, margin});
  }
  return indexes;
}

Results gather_axis(Context& c) {
  const Value x = c[0];
  const std::int64_t axis = resolve_axis(c.integer("axis", 0), x.rank());
  const Value indexes = checked_indexes(c[1], x.dim(axis));
  const Value taken = take(x, indexes, axis);
  if (!indexes.node().is_constant || product(indexes.shape()) != 1) return taken;
  // One fixed index is a view.
  const Dim at = c.dims(1)[0];
  return reshape(slice_axis(x, axis, at.constant() < 0 ? at + x.dim(axis) : at, 1), taken.shape());
}

Results gather_elements(Context& c) {
  const std::int64_t axis = resolve_axis(c.integer("axis", 0), c[0].rank());
  if (c[1].rank() != c[0].rank()) invalid("the data and the indexes differ in rank");
  Ints axes = range(0, c[0].rank());
  axes[axis] = kIndexed;
  return gather(c[0], {checked_indexes(c[1], c[0].dim(axis))}, axes, c[1].shape());
}

Results gather_nd(Context& c) {
  const Value x = c[0];
  const Value tuples = c[1];
  const std::int64_t batch = c.integer("batch_dims", 0);
  if (batch < 0 || batch >= tuples.rank()) invalid("batch_dims is {}", batch);
  const std::int64_t depth = fixed({tuples.dim(-1)})[0];
  if (batch + depth > x.rank()) invalid("the indexes have more coordinates than the data has axes");
  Shape shape(tuples.shape().begin(), tuples.shape().end() - 1);
  Shape index_shape = shape;
  Ints axes = range(0, batch);
  axes.resize(batch + depth, kIndexed);
  for (std::int64_t d = batch + depth; d < x.rank(); ++d) {
    axes.push_back(std::ssize(shape));
    shape.push_back(x.dim(d));
    index_shape.emplace_back(1);
  }
  std::vector<Value> indexes;
  for (std::int64_t i = 0; i < depth; ++i) {
    const Value coordinate = reshape(slice_axis(tuples, tuples.rank() - 1, i, 1), index_shape);
    indexes.push_back(checked_indexes(coordinate, x.dim(batch + i)));
  }
  return gather(x, indexes, axes, shape);
}

// Pads one axis with its own elements.
Value pad_from_inside(Value x, std::int64_t axis, const Dim& before, const Dim& after,
                      const std::string& mode) {
  const auto number = [&](const Dim& dim) { return dim_value(*x.graph, DType::i32, dim); };
  const Dim size = x.dim(axis);
  const Value at = iota(*x.graph, DType::i32, before + size + after) - number(before);
  if (mode == "edge") return take(x, map(Fn::max, map(Fn::min, at, number(size - 1)), 0), axis);
  // A negative remainder counts from the end, which is what wrapping needs.
  if (mode == "wrap") return take(x, map(Fn::rem, at, number(size)), axis);
  if (mode != "reflect") invalid("'{}' is not a mode", mode);
  const Value period = number(max(size * 2 - 2, 1));
  const Value phase = map(Fn::rem, map(Fn::abs, at), period);
  return take(x, map(Fn::min, phase, period - phase), axis);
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
    for (const Dim& amount : {before[axis], after[axis]}) {
      c.graph.assume({Condition::Kind::nonnegative, amount});
    }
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
    {"Gather", gather_axis}, {"GatherElements", gather_elements},
    {"GatherND", gather_nd}, {"Pad", pad_of},
    {"Slice", slice_of},     {"Trilu", trilu},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace weft::onnx
