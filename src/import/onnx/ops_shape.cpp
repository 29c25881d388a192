// Constants, sizes, and the operators that only rearrange a tensor.
#include <cmath>

#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

Results constant(Context& c) {
  if (c.has("value")) return c.tensor("value");
  if (c.has("value_float")) return scalar(c.graph, DType::f32, c.real("value_float", 0));
  if (c.has("value_int")) return dim_value(c.graph, DType::i64, c.integer("value_int"));
  if (c.has("value_floats")) {
    const std::vector<double> values = c.reals("value_floats");
    return literal(c.graph, make_tensor(DType::f32, {std::ssize(values)}, values));
  }
  if (!c.has("value_ints")) unsupported("string and sparse constants are not supported");
  const Ints values = c.ints("value_ints");
  return literal(c.graph, make_tensor(DType::i64, {std::ssize(values)}, values));
}

Results constant_of_shape(Context& c) {
  return broadcast(c.has("value") ? reshape(c.tensor("value"), {}) : scalar(c.graph, DType::f32, 0),
                   c.dims(0));
}

Results shape(Context& c) {
  const std::int64_t rank = c[0].rank();
  const auto bounded = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  std::vector pieces{literal(c.graph, Tensor(DType::i64, {0}))};
  for (const std::int64_t axis : range(bounded(c.integer("start", 0)), bounded(c.integer("end", rank)))) {
    pieces.push_back(reshape(dim_value(c.graph, DType::i64, c[0].dim(axis)), {1}));
  }
  return concat(pieces, 0);
}

Results range_of(Context& c) {
  const DType dtype = c[0].dtype();
  Dim length;
  if (is_float(dtype)) {
    const double steps = std::ceil((c.numbers(1).at(0) - c.numbers(0).at(0)) / c.numbers(2).at(0));
    if (!(steps < 0x1p62)) invalid("the range never ends");
    length = static_cast<std::int64_t>(std::max(steps, 0.0));
  } else {
    const std::int64_t step = fixed(c.dims(2)).at(0);
    if (step == 0) invalid("the step is zero");
    const Dim distance = c.dims(1).at(0) - c.dims(0).at(0);
    length = ceil_div(step > 0 ? distance : -distance, checked_mul(step, step > 0 ? 1 : -1));
    if (length.is_constant()) length = max(length, 0);
  }
  return iota(c.graph, dtype, length) * reshape(c[2], {}) + reshape(c[0], {});
}

Results reshape_to(Context& c) {
  const Value x = c[0];
  const bool zero_is_a_size = c.flag("allowzero");
  Shape target = c.dims(1);
  Dim* inferred = nullptr;
  for (int d = 0; d < std::ssize(target); ++d) {
    Dim& size = target[d];
    if (size == -1 && inferred == nullptr) {
      inferred = &size;
    } else if (size == 0 && !zero_is_a_size) {
      if (d >= x.rank()) invalid("cannot reshape {} to {}", x.shape(), target);
      size = x.dim(d);
    } else if (!size.is_constant() && !zero_is_a_size && (d >= x.rank() || size != x.dim(d))) {
      c.graph.assume({Condition::Kind::nonnegative, size - 1});
    }
  }
  if (inferred != nullptr) {
    // Cancelling shared sizes first keeps the result a plain product.
    Shape above = x.shape();
    Dim below = 1;
    for (const Dim& size : target) {
      if (&size == inferred) continue;
      if (size.is_constant() && size.constant() < 1) invalid("cannot reshape {} to {}", x.shape(), target);
      c.graph.assume({Condition::Kind::nonnegative, size - 1});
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

Results flatten(Context& c) {
  const std::int64_t given = c.integer("axis", 1);
  const std::int64_t axis = given == c[0].rank() ? given : resolve_axis(given, c[0].rank());
  const std::span<const Dim> dims = c[0].shape();
  return reshape(c[0], {product(dims.first(axis)), product(dims.subspan(axis))});
}

Results squeeze(Context& c) {
  const Value x = c[0];
  const Ints axes = resolve_axes(c.ints("axes", 1, 13), x.rank());
  Shape kept;
  for (int d = 0; d < x.rank(); ++d) {
    if (axes.empty() ? fixed({x.dim(d)})[0] != 1 : !contains(axes, d)) {
      kept.push_back(x.dim(d));
    } else if (!may_equal(c.graph, x.dim(d), 1)) {
      invalid("axis {} does not have size 1", d);
    }
  }
  return reshape(x, kept);
}

Results unsqueeze(Context& c) {
  Ints axes = c.ints("axes", 1, 13);
  axes = resolve_axes(axes, c[0].rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  Shape target = c[0].shape();
  for (const std::int64_t axis : axes) target.insert(target.begin() + axis, 1);
  return reshape(c[0], target);
}

Results transpose_axes(Context& c) {
  const Ints forward = range(0, c[0].rank());
  return transpose(c[0], resolve_axes(c.ints("perm", Ints(forward.rbegin(), forward.rend())), c[0].rank()));
}

Results tile(Context& c) {
  const Value x = c[0];
  const Shape repeats = c.dims(1);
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

Results split(Context& c) {
  const Value x = c[0];
  const std::int64_t axis = resolve_axis(c.integer("axis", 0), x.rank());
  const auto count = static_cast<std::int64_t>(c.output_count());
  if (count == 0 || c.integer("num_outputs", count) != count) {
    invalid("num_outputs is not the number of outputs");
  }
  Shape lengths = c.dims("split", 1, 13);
  if (lengths.empty()) {
    lengths.assign(count, ceil_div(x.dim(axis), count));
    if (c.opset >= 18) lengths.back() = x.dim(axis) - lengths[0] * (count - 1);
  }
  if (std::ssize(lengths) != count ||
      !may_equal(c.graph, std::accumulate(lengths.begin(), lengths.end(), Dim()), x.dim(axis))) {
    invalid("cannot split {} into {} parts of {}", x.dim(axis), count, lengths);
  }
  Results parts;
  Dim offset;
  for (const Dim& length : lengths) {
    parts.push_back(slice_axis(x, axis, offset, length));
    offset = offset + length;
  }
  return parts;
}

std::int64_t block_size(Context& c) {
  const std::int64_t block = c.integer("blocksize");
  if (c[0].rank() != 4 || block < 1) invalid("expected an input of rank 4 and a positive block size");
  return block;
}

Results depth_to_space(Context& c) {
  const Value x = c[0];
  const Dim block = block_size(c);
  const Dim channels = x.dim(1) / (block * block);
  const std::string mode = c.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") invalid("'{}' is not a mode", mode);
  const Value spread =
      mode == "DCR"
          ? transpose(reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Results space_to_depth(Context& c) {
  const Value x = c[0];
  const Dim block = block_size(c);
  const Dim height = x.dim(2) / block;
  const Dim width = x.dim(3) / block;
  const Value blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}), {x.dim(0), x.dim(1) * block * block, height, width});
}

constexpr Operator kShapeOperators[] = {
    {"Concat",
     [](Context& c) -> Results { return concat(c.inputs(), resolve_axis(c.integer("axis"), c[0].rank())); }},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"DepthToSpace", depth_to_space},
    {"Expand",
     [](Context& c) -> Results {
       return broadcast(c[0], broadcast_shapes(c.graph, c[0].shape(), c.dims(1)));
     }},
    {"Flatten", flatten},
    {"Range", range_of},
    {"Reshape", reshape_to},
    {"Shape", shape},
    {"Size", [](Context& c) -> Results { return dim_value(c.graph, DType::i64, product(c[0].shape())); }},
    {"SpaceToDepth", space_to_depth},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose_axes},
    {"Unsqueeze", unsqueeze},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace weft::onnx
