#include "backends/gpu/templates/fused.h"

#include <algorithm>

#include "backends/gpu/ir/elements.h"
#include "base/math.h"
#include "graph/ops.h"
#include "plan/work.h"

namespace weft {
namespace {

using ir::Ref;

// Follows the views that are not in memory down to the node below them.
NodeId resolve(const Graph& graph, const StorageMap& storage, NodeId id, Index& index) {
  for (; !storage[id] && is_view(graph[id].op); id = graph[id].operands[0]) {
    index = view_source(graph, graph[id], index);
  }
  return id;
}

// Whether no boundary at a multiple of four can come between the lanes.
bool lanes_stay_together(const Expr& coordinate, const Shape& boundaries) {
  if (!coordinate.depends_on(ir::kLane)) return true;
  return quad_of(coordinate) &&
         std::ranges::all_of(boundaries, [](const Dim& at) { return at.is_multiple_of(4); });
}

ir::Type type_at(const Node& node, const Index& index) {
  return {register_type(node.dtype), has_lane(index) ? 4 : 1};
}

// Where the packed element lies that this one is expanded from.
std::optional<Expr> packed_position(const Graph& graph, const StorageMap& storage, NodeId id, Index index) {
  id = resolve(graph, storage, id, index);
  const Node& node = graph[id];
  if (const std::optional<Storage>& where = storage[id]) {
    if (!is_packed(where->dtype) || where->is_f16) return std::nullopt;
    return flatten(index, where->shape);
  }
  if (node.op == Op::gather && node.is_constant) {
    return packed_position(graph, storage, node.operands[1], index);
  }
  if (node.op == Op::concat) index[node.as<attr::Concat>().axis] = 0;
  if (node.op != Op::concat && !is_elementwise(node.op)) return std::nullopt;
  // Scales and zero points are broadcast.
  const auto source = std::ranges::find_if(node.operands, [&](NodeId operand) {
    return graph[operand].op != Op::broadcast && splat_of(graph, operand) == nullptr;
  });
  return source == node.operands.end() ? std::nullopt : packed_position(graph, storage, *source, index);
}

}  // namespace

bool is_expanded(const Graph& graph, const StorageMap& storage, NodeId id) {
  return packed_position(graph, storage, id, Index(graph[id].shape.size())).has_value();
}

bool loads_as_vector(const Graph& graph, const StorageMap& storage, NodeId id, int axis) {
  const std::optional<Storage>& own = storage[id];
  const Shape& shape = own ? own->shape : graph[id].shape;
  if (!shape[axis].is_multiple_of(4)) return false;
  Index index = quad_along(shape, axis);
  if (const std::optional<Expr> position = packed_position(graph, storage, id, index)) {
    const Expr span = position->with_index(ir::kLane, 3) - position->with_index(ir::kLane, 0);
    return span.is_constant() && span.constant() >= 0 && span.constant() < 4;
  }
  const std::optional<Storage>& base = storage[resolve(graph, storage, id, index)];
  return base && base->squared_axes == 0 && quad_of(flatten(index, base->shape));
}

Ref Fused::lane_by_lane(const Index& index, const std::function<Ref(const Index&)>& scalar) {
  std::vector<Ref> lanes(4);
  for (int lane = 0; lane < 4; ++lane) lanes[lane] = scalar(at_lane(index, lane));
  return b.compose(std::move(lanes));
}

Ref Fused::load(NodeId id, Index index) {
  if (const Tensor* splat = splat_of(graph, id)) return constant_element(b, *splat);
  id = resolve(graph, storage, id, index);
  Hasher hasher;
  hasher.add(id);
  for (const Expr& coordinate : index) hasher.add(coordinate.hash());
  const auto [first, last] = loaded_.equal_range(hasher.value());
  for (auto it = first; it != last; ++it) {
    if (it->second.id == id && it->second.index == index && b.visible(it->second.value)) {
      return it->second.value;
    }
  }
  const std::optional<Storage>& where = storage[id];
  const Ref value = where ? read(id, *where, index) : compute(id, index);
  loaded_.emplace(hasher.value(), Loaded{id, std::move(index), value});
  return value;
}

Ref Fused::result(const Index& index) {
  return group.is_copy ? load(group.root(), index) : compute(group.root(), index);
}

Ref Fused::read(NodeId id, const Storage& where, const Index& index) {
  const Node& node = graph[id];
  return b.convert(load_stored(b, {.id = id}, where, place_of(where, node.shape, index)),
                   register_type(node.dtype));
}

bool Fused::takes_vectors(const Node& node, const Index& index) const {
  if (node.op == Op::pad) {
    const Shape& inner = graph[node.operands[0]].shape;
    return std::ranges::all_of(range(0, node.rank()), [&](std::int64_t d) {
      return inner[d] == node.shape[d] ||
             lanes_stay_together(index[d], {node.as<attr::Pad>().before[d], inner[d]});
    });
  }
  if (node.op == Op::concat) {
    Shape lengths;
    for (const NodeId piece : node.operands) {
      lengths.push_back(graph[piece].shape[node.as<attr::Concat>().axis]);
    }
    return lanes_stay_together(index[node.as<attr::Concat>().axis], lengths);
  }
  if (node.op == Op::gather) {
    return std::ranges::none_of(std::span(node.operands).subspan(1), [&](NodeId indexes) {
      Index at = index;
      resolve(graph, storage, indexes, at);
      return has_lane(at);
    });
  }
  return node.op != Op::iota &&
         std::ranges::none_of(node.operands, [&](NodeId id) { return ir::is_wide(graph[id].dtype); });
}

Ref Fused::compute(NodeId id, const Index& index) {
  const Node& node = graph[id];
  if (id == group.anchor) return compute_anchor(index);
  if (id == group.twin) return twin_sums;
  // The product scales its sums instead.
  if (id == group.norm) return load(node.operands[0], index);
  if (is_view(node.op)) return load(node.operands[0], view_source(graph, node, index));
  if (has_lane(index) && !takes_vectors(node, index)) {
    return lane_by_lane(index, [&](const Index& at) { return compute(id, at); });
  }
  if (node.op == Op::dim || node.op == Op::iota) {
    return cast_element(b, b.value(node.op == Op::dim ? node.as<attr::Size>().value : index[0]), node.dtype);
  }
  if (node.op == Op::pad) return compute_pad(node, index);
  if (node.op == Op::concat) return compute_concat(node, index, 0, 0);
  if (node.op == Op::gather) return compute_gather(node, index);
  ensure(is_elementwise(node.op), "only elementwise ops and indexing are fused");
  std::vector<Ref> args;
  args.reserve(node.operands.size());
  for (const NodeId operand : node.operands) args.push_back(load(operand, index));
  if (node.op == Op::cast) return cast_element(b, args[0], node.dtype);
  if (node.op == Op::bitcast) return bitcast_element(b, args[0], graph[node.operands[0]].dtype, node.dtype);
  if (node.op == Op::select) return b.select(args[0], args[1], args[2]);
  const Fn fn = node.as<attr::Map>().fn;
  const Ref result = apply_function(b, fn, graph[node.operands[0]].dtype, std::move(args));
  // A model's sums must round as they are written: (1 - m) * -1e10 is not m * 1e10 - 1e10 once more is
  // added. A product's loads only expand weights, whose differences are exact.
  const bool is_sum = (fn == Fn::add || fn == Fn::sub) && b.type(result).scalar == DType::f32;
  const bool is_factor =
      !compute_anchor && group.anchor >= 0 && (anchor().op == Op::matmul || anchor().op == Op::conv);
  return is_sum && !is_factor && id != group.root() ? b.intrinsic(ir::Intrinsic::kept, DType::f32, {result})
                                                    : result;
}

Ref Fused::choose(ir::Mask condition, ir::Type type, const std::function<Ref()>& then,
                  const std::function<Ref()>& otherwise) {
  if (!condition) return then();
  const Ref chosen = b.variable(type);
  b.branch(condition, [&] { b.assign(chosen, then()); }, [&] { b.assign(chosen, otherwise()); });
  return b.read(chosen);
}

Ref Fused::compute_pad(const Node& node, const Index& index) {
  const Shape& inner = graph[node.operands[0]].shape;
  Index source;
  ir::Mask inside;
  for (int d = 0; d < node.rank(); ++d) {
    source.push_back(index[d] - node.as<attr::Pad>().before[d]);
    if (inner[d] == node.shape[d]) continue;
    const Ref first = b.value(source[d].with_index(ir::kLane, 0));
    inside = b.both(inside, b.intrinsic(ir::Intrinsic::in_range, DType::boolean, {first, b.value(inner[d])}));
  }
  return choose(
      inside, type_at(node, index), [&] { return load(node.operands[0], source); },
      [&] { return load(node.operands[1], {}); });
}

Ref Fused::compute_concat(const Node& node, const Index& index, std::size_t piece, const Dim& start) {
  const std::int64_t axis = node.as<attr::Concat>().axis;
  const Dim end = start + graph[node.operands[piece]].shape[axis];
  const Expr first = index[axis].with_index(ir::kLane, 0);
  const auto here = [&] {
    Index source = index;
    source[axis] = index[axis] - start;
    return load(node.operands[piece], source);
  };
  const auto later = [&] { return compute_concat(node, index, piece + 1, end); };
  if (piece + 1 == node.operands.size()) return here();
  if ((first - end).is_nonnegative()) return later();
  return choose(b.below(first, end), type_at(node, index), here, later);
}

Ref Fused::compute_gather(const Node& node, const Index& index) {
  const Shape& shape = graph[node.operands[0]].shape;
  const Ints& sources = node.as<attr::Gather>().sources;
  Index source;
  auto next = node.operands.begin();
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (sources[d] != kIndexed) {
      source.push_back(index[sources[d]]);
      continue;
    }
    Ref at = load(*++next, index);
    if (ir::is_wide(b.type(at).scalar)) at = b.intrinsic(ir::Intrinsic::saturate, DType::i32, {at});
    at = b.select(b.call(Fn::less, {at, b.integer(0)}), b.call(Fn::add, {at, b.value(shape[d])}), at);
    at = b.call(Fn::max, {b.call(Fn::min, {at, b.value(shape[d] - 1)}), b.integer(0)});
    source.push_back(b.index(at, shape[d]));
  }
  return load(node.operands[0], source);
}

void Fused::store(const Index& index, Ref value, int result) {
  if (group.roots.size() > 1) {
    for (int i = 0; i < std::ssize(group.roots); ++i) {
      const Node& node = graph[group.roots[i]];
      if (node.result == result) {
        store_own({.id = i, .is_own = true}, place_of(own[i], node.shape, index), value);
      }
    }
    return;
  }
  if (anchor().result != result) return;
  Index target = index;
  for (const NodeId view : group.views) target = view_target(graph, graph[view], target);
  // Fusion follows only elementwise ops and these views, so the element asked for is this one.
  compute_anchor = [value](const Index&) { return value; };
  const Index place = place_of(destination(), root().shape, target);
  store_own(ir::kResult, place, compute(group.root(), target));
}

ir::Tensor Fused::scratch(DType dtype, Shape shape) {
  own.push_back({unpacked_type(dtype), std::move(shape)});
  return {.id = static_cast<int>(own.size()) - 1, .is_own = true};
}

Ref Fused::load_own(ir::Tensor tensor, const Index& index) {
  return load_stored(b, tensor, own[tensor.id], index);
}

void Fused::store_own(ir::Tensor tensor, const Index& index, Ref value) {
  store_in(b, tensor, own[tensor.id], index, value);
}

void Fused::end_dispatch(std::string description) {
  dispatches.push_back({std::exchange(b, {}).finish(), std::move(description),
                        group.anchor >= 0 ? terms_of(graph, anchor()) : Shape()});
  loaded_.clear();
}

}  // namespace weft
