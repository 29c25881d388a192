#include "formats/common/indexing.h"

#include <limits>

#include "base/math.h"
#include "formats/common/host_values.h"
#include "formats/common/shapes.h"
#include "graph/algorithms.h"
#include "graph/checks.h"
#include "graph/choices.h"
#include "graph/composites/scatter_along.h"

namespace weft::common {
namespace {

// A slice's start or end, counted from the front and held within [low, high].
Dim slice_bound(Graph& graph, const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  constexpr std::int64_t kEndless = std::numeric_limits<std::int32_t>::max();
  // An open axis nearly always has its first and last few elements, as in x[:, 0] or x[:, -1].
  constexpr std::int64_t kNearTheEdge = 4;
  // A longer axis that is cut to an open length, such as a table of positions, is meant to hold it.
  constexpr std::int64_t kShortAxis = 32;
  if (given.is_constant() && given.constant() >= kEndless) return high;
  if (given.is_constant() && given.constant() <= -kEndless) return min(low, high);
  const bool from_end = given.is_constant() ? given.constant() < 0 : (-given).is_nonnegative();
  Dim position = from_end ? given + size : given;
  const bool may_be_outside = given.is_constant()
                                  ? size.is_constant() || std::abs(given.constant()) > kNearTheEdge
                                  : given.is_nonnegative() && (kShortAxis - size).is_nonnegative();
  if (may_be_outside) return min(max(position, low), high);
  // A caller's own bound may be anywhere, as in x[:limit].
  if (uses_input_elements(graph, given)) {
    assume_or_ask(graph, {Condition::Kind::nonnegative, from_end ? -given - 1 : given});
    return min(max(position, low), high);
  }
  for (const Dim& margin : {from_end ? -given - 1 : given, position - low, high - position}) {
    assume_or_ask(graph, {Condition::Kind::nonnegative, margin});
  }
  return position;
}

// Where the rows are constant, the host works out which update each row of x ends up with.
Value replace_known_rows(Value x, Value rows, Value updates) {
  const Value numbers = along_axis(iota(*x.graph, DType::i32, rows.dim(0)), 0, 2);
  const Value sources =
      scatter(Fn::second, broadcast(scalar_like(numbers, -1), {x.dim(0), 1}), rows, numbers);
  const Value last = is_foldable(sources) ? literal(*x.graph, host_tensor(sources)) : sources;
  return select(is_negative(last), x, take_along(updates, last, 0, x.shape()));
}

attr::Check index_bounds(const Dim& size, Negatives negatives) {
  return {negatives == Negatives::are_errors ? 0 : -size, size - 1, {"an index"}};
}

// Tuples are usually stacked from their coordinates. Taking those back spares joining them, and a constant
// one needs no check in a call.
Value coordinate_of(Value tuples, std::int64_t position) {
  const int last = tuples.rank() - 1;
  if (tuples.op() == Op::concat && tuples.as<attr::Concat>().axis == last) {
    std::int64_t within = position;
    for (const Value piece : operands_of(tuples)) {
      if (!piece.dim(last).is_constant()) break;
      if (within < piece.dim(last).constant()) return coordinate_of(piece, within);
      within -= piece.dim(last).constant();
    }
  }
  return slice_axis(tuples, last, position, 1);
}

// Of tuples that are computed, even a constant coordinate fails only a call that comes to it.
Value checked_coordinate(Value tuples, std::int64_t position, const Dim& size, Negatives negatives) {
  const Value at = coordinate_of(tuples, position);
  if (tuples.node().is_constant || !is_int(at.dtype())) return checked_indexes(at, size, negatives);
  return checked(at, at, index_bounds(size, negatives));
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
  if (length.is_constant() || uses_input_elements(*x.graph, length)) length = max(length, 0);
  return slice_axis(x, axis, start, length, length == 1 ? 1 : step);
}

Value checked_within(Value values, const Dim& low, const Dim& high, const std::string& subject) {
  if (!is_int(values.dtype())) return values;
  if (!values.node().is_constant || !is_foldable(values)) {
    return checked(values, values, {low, high, {subject}});
  }
  const Ints known = elements<std::int64_t>(host_tensor(values));
  if (known.empty()) return values;
  const auto [lowest, highest] = std::ranges::minmax(known);
  for (const auto& [value, margin] : {std::pair(lowest, lowest - low), std::pair(highest, high - highest)}) {
    if (margin.is_constant() && margin.constant() < 0) {
      invalid("{} must be from {} to {}, but is {}", subject, low, high, value);
    }
    values.graph->assume({Condition::Kind::nonnegative, margin});
  }
  return values;
}

Value checked_indexes(Value indexes, const Dim& size, Negatives negatives) {
  const auto [low, high, subject] = index_bounds(size, negatives);
  return checked_within(indexes, low, high, subject[0]);
}

Value take_checked(Value x, Value indexes, std::int64_t axis, Negatives negatives) {
  const Value taken = take(x, checked_indexes(indexes, x.dim(axis), negatives), axis);
  if (!indexes.node().is_constant || product(indexes.shape()) != 1 || !is_foldable(indexes)) return taken;
  // One fixed index is a view.
  const Dim at = host_dims(indexes)[0];
  return reshape(slice_axis(x, axis, at.constant() < 0 ? at + x.dim(axis) : at, 1), taken.shape());
}

Value gather_nd(Value x, Value tuples, std::int64_t batch, Negatives negatives) {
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
    indexes.push_back(reshape(checked_coordinate(tuples, i, x.dim(batch + i), negatives), index_shape));
  }
  return gather(x, indexes, axes, shape);
}

Value from_front(Value at, const Dim& size) {
  return select(is_negative(at), at + dim_value(*at.graph, at.dtype(), size), at);
}

Value fold_inside(Value at, const Dim& size, std::string_view mode) {
  const auto number = [&](const Dim& dim) { return dim_value(*at.graph, DType::i32, dim); };
  if (mode == "edge") return map(Fn::max, map(Fn::min, at, number(size - 1)), 0);
  // A negative remainder counts from the end, which is what wrapping needs.
  if (mode == "wrap") return map(Fn::rem, at, number(size));
  if (mode == "symmetric") {
    const Value phase = map(Fn::rem, map(Fn::max, at, -at - 1), number(max(size * 2, 1)));
    return map(Fn::min, phase, number(size * 2 - 1) - phase);
  }
  const Value period = number(max(size * 2 - 2, 1));
  const Value phase = map(Fn::rem, map(Fn::abs, at), period);
  return map(Fn::min, phase, period - phase);
}

Value pad_from_inside(Value x, std::int64_t axis, const Dim& before, const Dim& after,
                      std::string_view mode) {
  Graph& graph = *x.graph;
  for (const Dim& amount : {before, after}) graph.assume({Condition::Kind::nonnegative, amount});
  const Value at =
      iota(graph, DType::i32, before + x.dim(axis) + after) - dim_value(graph, DType::i32, before);
  return take(x, fold_inside(at, x.dim(axis), mode), axis);
}

Value reverse_prefixes(Value x, Value lengths, std::int64_t axis, std::int64_t batch_axis) {
  const Ints chosen = resolve_axes({axis, batch_axis}, x.rank());
  const Value at = positions(*x.graph, x.shape(), chosen[0]);
  lengths = checked_within(lengths, 0, x.dim(chosen[0]), "a length");
  const Value ends = along_axis(cast(lengths, DType::i32), chosen[1], x.rank());
  return take_along(x, select(map(Fn::less, at, ends), ends - at - 1, at), chosen[0], x.shape());
}

Value one_hot_mask(Value classes, const Dim& count, std::int64_t axis) {
  axis = resolve_axis(axis, classes.rank() + 1);
  const Value all = along_axis(iota(*classes.graph, classes.dtype(), count), axis, classes.rank() + 1);
  return map(Fn::equal, unsqueeze(classes, {axis}), all);
}

Value on_diagonal(Graph& graph, const Dim& rows, const Dim& columns, std::int64_t offset) {
  const Value row = along_axis(iota(graph, DType::i32, rows), 0, 2);
  return map(Fn::equal, row + std::clamp(static_cast<double>(offset), -0x1p30, 0x1p30),
             iota(graph, DType::i32, columns));
}

Value scatter_tuples(Fn fn, Value x, Value tuples, Value updates, std::optional<Negatives> negatives) {
  const std::int64_t depth = fixed({tuples.dim(1)})[0];
  if (!is_signed_int(tuples.dtype()) || depth > x.rank()) invalid("the indexes do not fit {}", x.shape());
  if (byte_width(tuples.dtype()) < 4) tuples = cast(tuples, DType::i32);
  const Dim& count = tuples.dim(0);
  Value rows = broadcast(scalar_like(tuples, 0), {count});
  Value inside = scalar(*x.graph, DType::boolean, 1);
  for (std::int64_t d = 0; d < depth; ++d) {
    Value at = reshape(
        negatives ? checked_coordinate(tuples, d, x.dim(d), *negatives) : coordinate_of(tuples, d), {count});
    if (negatives == Negatives::count_from_end) at = from_front(at, x.dim(d));
    // A lone coordinate is the row, which a scatter skips if it is outside.
    if (!negatives && depth > 1) inside = both(inside, is_within(at, x.dim(d)));
    rows = d == 0 ? at : rows * dim_value(*x.graph, at.dtype(), x.dim(d)) + at;
  }
  const std::span<const Dim> shape = x.shape();
  const Dim width = product(shape.subspan(depth));
  const Value matrix = reshape(x, {product(shape.first(depth)), width});
  if (!splat_number(inside)) rows = select(inside, rows, scalar_like(rows, -1));
  updates = reshape(updates, {count, width});
  if (fn == Fn::second && rows.node().is_constant && matrix.dim(0).is_constant() && count != 0) {
    return reshape(replace_known_rows(matrix, rows, updates), x.shape());
  }
  return reshape(scatter_along(fn, matrix, along_axis(rows, 0, 2), updates, 0), x.shape());
}

}  // namespace weft::common
