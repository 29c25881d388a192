#include "import/common/indexing.h"

#include <limits>

#include "base/math.h"
#include "import/common/shapes.h"
#include "import/host_values.h"

namespace weft::common {
namespace {

// A slice's start or end, counted from the front and held within [low, high].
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

}  // namespace

Value slice_between(Value x, std::int64_t axis, const Dim& from, const Dim& to, std::int64_t step) {
  constexpr std::int64_t kLongest = std::int64_t{1} << 40;
  step = std::clamp(step, -kLongest, kLongest);
  if (step == 0) invalid("a step is zero");
  const Dim& size = x.dim(axis);
  const Dim high = step > 0 ? size : size - 1;
  const Dim start = slice_bound(*x.graph, from, size, 0, high);
  const Dim end = slice_bound(*x.graph, to, size, step > 0 ? 0 : -1, high);
  Dim length = ceil_div(step > 0 ? end - start : start - end, std::abs(step));
  if (length.is_constant()) length = max(length, 0);
  return slice_axis(x, axis, start, length, length == 1 ? 1 : step);
}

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

Value take_checked(Value x, Value indexes, std::int64_t axis) {
  checked_indexes(indexes, x.dim(axis));
  const Value taken = take(x, indexes, axis);
  if (!indexes.node().is_constant || product(indexes.shape()) != 1) return taken;
  // One fixed index is a view.
  const Dim at = host_dims(indexes)[0];
  return reshape(slice_axis(x, axis, at.constant() < 0 ? at + x.dim(axis) : at, 1), taken.shape());
}

Value gather_nd(Value x, Value tuples, std::int64_t batch) {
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

Value pad_from_inside(Value x, std::int64_t axis, const Dim& before, const Dim& after,
                      std::string_view mode) {
  for (const Dim& amount : {before, after}) x.graph->assume({Condition::Kind::nonnegative, amount});
  const auto number = [&](const Dim& dim) { return dim_value(*x.graph, DType::i32, dim); };
  const Dim size = x.dim(axis);
  const Value at = iota(*x.graph, DType::i32, before + size + after) - number(before);
  if (mode == "edge") return take(x, map(Fn::max, map(Fn::min, at, number(size - 1)), 0), axis);
  // A negative remainder counts from the end, which is what wrapping needs.
  if (mode == "wrap") return take(x, map(Fn::rem, at, number(size)), axis);
  if (mode == "symmetric") {
    const Value phase = map(Fn::rem, map(Fn::max, at, -at - 1), number(max(size * 2, 1)));
    return take(x, map(Fn::min, phase, number(size * 2 - 1) - phase), axis);
  }
  const Value period = number(max(size * 2 - 2, 1));
  const Value phase = map(Fn::rem, map(Fn::abs, at), period);
  return take(x, map(Fn::min, phase, period - phase), axis);
}

Value position_of(Fn extreme, Value x, std::int64_t axis, bool last) {
  Value hit = map(Fn::equal, x, reduce(extreme, x, {axis}));
  if (is_float(x.dtype())) hit = map(Fn::bit_or, hit, map(Fn::is_nan, x));
  const Fn pick = last ? Fn::max : Fn::min;
  const Value positions = along_axis(iota(*x.graph, DType::i32, x.dim(axis)), axis, x.rank());
  return reduce(pick, select(hit, positions, literal(*x.graph, identity_of(pick, DType::i32))), {axis});
}

}  // namespace weft::common
