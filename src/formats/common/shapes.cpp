#include "formats/common/shapes.h"

#include <cmath>

#include "base/limits.h"
#include "base/math.h"
#include "base/order.h"
#include "formats/common/host_values.h"
#include "graph/choices.h"

namespace weft::common {

Dim only_dim(Value x) { return host_dims(reshape(x, {}))[0]; }

Value dims_value(Graph& graph, DType dtype, const Shape& dims) {
  std::vector pieces{literal(graph, Tensor(dtype, {0}))};
  for (const Dim& dim : dims) pieces.push_back(reshape(dim_value(graph, dtype, dim), {1}));
  return concat(pieces, 0);
}

Value sequence(Value start, Value limit, Value delta, bool divides_in_f64) {
  const auto number = [](Value x) { return element<double>(host_tensor(reshape(x, {})), 0); };
  const DType dtype = start.dtype();
  Dim length;
  const auto is_of_sizes = [](Value x) { return dependence_of(x) == Dependence::sizes; };
  const bool is_open =
      !limit.node().is_constant && is_of_sizes(limit) && is_of_sizes(start) && delta.node().is_constant;
  if (is_float(dtype) && is_open && number(delta) >= 1) {
    // Whole numbers count as integers do, and any other waits for the sizes.
    const Value distance = reshape(limit, {}) - reshape(start, {});
    length = only_dim(cast(map(Fn::ceil, distance / reshape(delta, {})), DType::i64));
  } else if (is_float(dtype)) {
    const auto rounded = [&](double x) { return dtype == DType::f32 ? static_cast<float>(x) : x; };
    const double span = number(limit) - number(start);
    const double steps =
        std::ceil(divides_in_f64 ? span / number(delta) : rounded(rounded(span) / number(delta)));
    if (!(steps < 0x1p62)) invalid("the range never ends");
    length = static_cast<std::int64_t>(std::max(steps, 0.0));
  } else {
    const std::int64_t step = fixed({only_dim(delta)})[0];
    if (step == 0) invalid("the step is zero");
    const Dim distance = only_dim(limit) - only_dim(start);
    length = ceil_div(step > 0 ? distance : -distance, checked_mul(step, step > 0 ? 1 : -1));
    if (length.is_constant() || uses_input_elements(*start.graph, length)) length = max(length, 0);
  }
  return iota(*start.graph, dtype, length) * reshape(delta, {}) + reshape(start, {});
}

Value reshape_inferring(Value x, Shape target, bool zero_is_a_size) {
  Dim* inferred = nullptr;
  for (int d = 0; d < std::ssize(target); ++d) {
    Dim& size = target[d];
    if (size == -1 && inferred == nullptr) {
      inferred = &size;
    } else if (size == 0 && !zero_is_a_size) {
      if (d >= x.rank()) invalid("cannot reshape {} to {}", x.shape(), target);
      size = x.dim(d);
    } else if (!size.is_constant() && !zero_is_a_size && (d >= x.rank() || size != x.dim(d))) {
      x.graph->assume({Condition::Kind::nonnegative, size - 1});
    }
  }
  if (inferred != nullptr) {
    // Cancelling shared sizes first keeps the result a plain product.
    Shape above = x.shape();
    Dim below = 1;
    for (const Dim& size : target) {
      if (&size == inferred) continue;
      if (size.is_constant() && size.constant() < 1) invalid("cannot reshape {} to {}", x.shape(), target);
      x.graph->assume({Condition::Kind::nonnegative, size - 1});
      const auto shared = std::ranges::find(above, size);
      if (shared == above.end()) {
        below = below * size;
      } else {
        above.erase(shared);
      }
    }
    *inferred = product(above) / below;
  }
  return reshape(x, target);
}

Value squeeze(Value x, Ints axes) {
  axes = resolve_axes(axes, x.rank());
  Shape kept;
  for (int d = 0; d < x.rank(); ++d) {
    if (axes.empty() ? fixed({x.dim(d)})[0] != 1 : !contains(axes, d)) {
      kept.push_back(x.dim(d));
    } else if (!may_equal(*x.graph, x.dim(d), 1)) {
      invalid("axis {} does not have size 1", d);
    }
  }
  return reshape(x, kept);
}

Value tile(Value x, const Shape& repeats) {
  if (std::ssize(repeats) != x.rank()) invalid("expected {} repeats, not {}", x.rank(), repeats);
  Shape apart;
  Shape repeated;
  Shape joined;
  for (int d = 0; d < x.rank(); ++d) {
    apart.insert(apart.end(), {1, x.dim(d)});
    repeated.insert(repeated.end(), {repeats[d], x.dim(d)});
    joined.push_back(repeats[d] * x.dim(d));
  }
  return reshape(broadcast(reshape(x, apart), repeated), joined);
}

Results split_into(Value x, std::int64_t axis, const Shape& lengths) {
  if (!may_equal(*x.graph, std::accumulate(lengths.begin(), lengths.end(), Dim()), x.dim(axis))) {
    invalid("cannot split {} into {} parts of {}", x.dim(axis), lengths.size(), lengths);
  }
  Results parts;
  Dim offset;
  for (const Dim& length : lengths) {
    parts.push_back(slice_axis(x, axis, offset, length));
    offset = offset + length;
  }
  return parts;
}

Ints other_axes(std::int64_t rank, const Ints& axes) {
  Ints others = range(0, rank);
  std::erase_if(others, [&](std::int64_t axis) { return contains(axes, axis); });
  return others;
}

Value placed(Value x, const Ints& axes, std::size_t rank) {
  if (std::ssize(axes) != x.rank()) invalid("the axes {} do not fit {}", axes, x.shape());
  Shape shape(rank, 1);
  for (int d = 0; d < x.rank(); ++d) shape.at(axes[d]) = x.dim(d);
  return reshape(transpose(x, least_first(axes)), shape);
}

}  // namespace weft::common
