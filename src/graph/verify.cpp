// Each op's rules, stated apart from the code that builds nodes, so that it catches a faulty pass.
#include <algorithm>
#include <array>

#include "base/math.h"
#include "graph/graph.h"

namespace weft {
namespace {

class NodeCheck {
 public:
  NodeCheck(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  bool passes() const {
    const Node& n = node_;
    switch (n.op) {
      case Op::input: return arity(0) && n.axes.size() == 1;
      case Op::literal: return arity(0) && n.dtype == n.value.dtype() && n.shape == to_shape(n.value.shape());
      case Op::weight: return arity(0) && n.range.source && is_static(n.shape);
      case Op::dim: return arity(0) && n.rank() == 0 && n.offsets.size() == 1 && is_int(n.dtype);
      case Op::iota: return arity(0) && n.rank() == 1 && is_int(n.dtype);
      case Op::reshape: return unary() && same_count();
      case Op::transpose: return unary() && same_rank() && transposes();
      case Op::broadcast:
        return unary() && same_rank() && each_axis([&](int d) { return x(d) == 1 || x(d) == n.shape[d]; });
      case Op::slice: return unary() && same_rank() && per_axis(n.offsets) && per_axis(n.steps) && slices();
      case Op::map: return maps();
      case Op::cast: return arity(1) && same_shapes(0);
      case Op::bitcast:
        return arity(1) && same_shapes(0) && byte_width(n.dtype) == byte_width(operand(0).dtype) &&
               is_float(n.dtype) != is_float(operand(0).dtype) && n.rounds;
      case Op::select:
        return arity(3) && same_shapes(0) && operand(0).dtype == DType::boolean && same_types(1);
      case Op::pad:
        return arity(2) && same_types(0) && same_rank() && operand(1).rank() == 0 && per_axis(n.offsets);
      case Op::concat: return concatenates();
      case Op::gather: return gathers();
      case Op::reduce:
        return unary() && same_rank() && valid_axes() && describe(n.fn).takes(n.dtype) &&
               each_axis([&](int d) { return n.shape[d] == (contains(n.axes, d) ? Dim(1) : x(d)); });
      case Op::matmul: return multiplies();
      case Op::conv: return arity(2) && same_types(0) && slides() && convolves();
      case Op::pool: return unary() && slides() && n.shape.back() == operand(0).shape.back();
      case Op::scatter: return scatters();
      case Op::loop: return loops();
      case Op::compact:
      case Op::distinct:
      case Op::ranking:
      case Op::suppress: return lists();
      case Op::retile: return unary() && same_shapes(0);
      case Op::softmax:
      case Op::log_softmax:
      case Op::layer_norm:
      case Op::rms_norm: return unary() && same_shapes(0) && is_float(n.dtype) && valid_axes();
    }
    return false;
  }

 private:
  const Node& operand(std::size_t i) const { return graph_[node_.operands[i]]; }
  const Dim& x(std::int64_t axis) const { return operand(0).shape[axis]; }
  bool arity(std::size_t count) const { return node_.operands.size() == count; }
  bool unary() const { return arity(1) && same_types(0); }
  bool same_rank() const { return operand(0).rank() == node_.rank(); }
  bool per_axis(const auto& values) const { return values.size() == node_.shape.size(); }
  bool each_axis(const auto& holds) const {
    return std::ranges::all_of(range(0, node_.rank()),
                               [&](std::int64_t d) { return holds(static_cast<int>(d)); });
  }
  bool operands_from(std::size_t first, const auto& holds) const {
    return std::ranges::all_of(std::span(node_.operands).subspan(first),
                               [&](NodeId id) { return holds(graph_[id]); });
  }
  bool same_types(std::size_t first) const {
    return operands_from(first, [&](const Node& n) { return n.dtype == node_.dtype; });
  }
  bool same_shapes(std::size_t first) const {
    return operands_from(first, [&](const Node& n) { return n.shape == node_.shape; });
  }
  bool valid_axes() const {
    return std::ranges::is_sorted(node_.axes) && std::ranges::adjacent_find(node_.axes) == node_.axes.end() &&
           std::ranges::all_of(node_.axes, [&](std::int64_t d) { return d >= 0 && d < node_.rank(); });
  }

  // Open counts may differ in form; the graph's assumptions make them equal.
  bool same_count() const {
    const Dim difference = product(operand(0).shape) - product(node_.shape);
    return difference == 0 || !difference.is_constant();
  }

  bool transposes() const {
    return std::ranges::is_permutation(node_.axes, range(0, node_.rank())) &&
           each_axis([&](int d) { return node_.shape[d] == x(node_.axes[d]); });
  }

  bool slices() const {
    return each_axis([&](int d) {
      const Dim last = node_.offsets[d] + (node_.shape[d] - 1) * node_.steps[d];
      if (node_.shape[d] == 0 || !is_static({node_.offsets[d], last, x(d)})) return true;
      return std::min(node_.offsets[d].constant(), last.constant()) >= 0 &&
             std::max(node_.offsets[d].constant(), last.constant()) < x(d).constant();
    });
  }

  bool maps() const {
    const ScalarFunction& function = describe(node_.fn);
    if (!arity(function.arity) || !same_shapes(0)) return false;
    const DType dtype = operand(0).dtype;
    return function.takes(dtype) && node_.dtype == function.result_type(dtype) &&
           operands_from(1, [&](const Node& n) { return n.dtype == dtype; });
  }

  bool concatenates() const {
    if (node_.operands.empty() || node_.axes.size() != 1 || !valid_axes() || !same_types(0)) return false;
    const std::int64_t axis = node_.axes[0];
    Dim total;
    const bool aligned = operands_from(0, [&](const Node& piece) {
      if (piece.rank() != node_.rank()) return false;
      total = total + piece.shape[axis];
      return each_axis([&](int d) { return d == axis || piece.shape[d] == node_.shape[d]; });
    });
    return aligned && total == node_.shape[axis];
  }

  bool gathers() const {
    return arity(1 + std::ranges::count(node_.axes, kIndexed)) && operand(0).dtype == node_.dtype &&
           node_.axes.size() == operand(0).shape.size() && same_shapes(1) &&
           operands_from(1, [](const Node& n) { return is_signed_int(n.dtype); }) &&
           std::ranges::all_of(node_.axes, [&](std::int64_t d) { return d >= kIndexed && d < node_.rank(); });
  }

  bool scatters() const {
    return arity(3) && node_.rank() == 2 && operand(0).shape == node_.shape &&
           operand(0).dtype == node_.dtype && operand(1).rank() == 1 && is_signed_int(operand(1).dtype) &&
           operand(2).dtype == node_.dtype &&
           operand(2).shape == Shape{operand(1).shape[0], node_.shape[1]} &&
           contains(std::array{Fn::second, Fn::add, Fn::mul, Fn::min, Fn::max}, node_.fn);
  }

  bool loops() const {
    if (!node_.body || node_.axes.size() != 1) return false;
    const Graph& body = *node_.body;
    verify(body);
    const auto alike = [](const Node& a, const Node& b) { return a.dtype == b.dtype && a.shape == b.shape; };
    if (!arity(body.inputs.size()) || body.outputs.size() > body.inputs.size() || node_.axes[0] < 0 ||
        node_.axes[0] >= std::ssize(body.outputs)) {
      return false;
    }
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      if (!alike(operand(i), body[body.inputs[i]])) return false;
      if (i < body.outputs.size() && !alike(operand(i), body[body.outputs[i]])) return false;
    }
    return operand(0).dtype == DType::boolean && operand(0).rank() == 0 &&
           alike(node_, operand(node_.axes[0]));
  }

  bool lists() const {
    if (node_.dtype != DType::i32 || node_.rank() != 1 || !arity(node_.op == Op::suppress ? 3 : 1)) {
      return false;
    }
    const Dim room = node_.shape[0] - 1;
    if (node_.op == Op::compact) return operand(0).dtype == DType::boolean && operand(0).shape == Shape{room};
    if (node_.op != Op::suppress) {
      return operand(0).rank() == 2 && node_.axes.size() == 1 &&
             room == x(0) * (node_.op == Op::distinct ? 3 : x(1));
    }
    const Shape& scores = operand(1).shape;
    return operands_from(0, [](const Node& n) { return n.dtype == DType::f32; }) && scores.size() == 3 &&
           operand(0).shape == Shape{scores[0], scores[2], 4} && operand(2).shape == Shape{2} &&
           node_.offsets.size() == 1 && room == scores[0] * scores[1] * min(scores[2], node_.offsets[0]);
  }

  bool multiplies() const {
    const int rank = node_.rank();
    if (!arity(2) || !same_types(0) || !is_float(node_.dtype) || rank < 2) return false;
    if (!same_rank() || operand(1).rank() != rank) return false;
    const Shape& right = operand(1).shape;
    return x(rank - 1) == right[rank - 2] && each_axis([&](int d) {
             return (d == rank - 1 || node_.shape[d] == x(d)) &&
                    (d == rank - 2 || node_.shape[d] == right[d]);
           });
  }

  bool slides() const {
    if (!is_float(node_.dtype) || !same_rank() || std::ssize(node_.window) + 2 != node_.rank()) return false;
    return node_.shape[0] == x(0) && each_axis([&](int d) {
             return d == 0 || d == node_.rank() - 1 ||
                    node_.shape[d] == node_.window[d - 1].output_size(x(d));
           });
  }

  bool convolves() const {
    Shape expected;
    for (const WindowAxis& axis : node_.window) expected.emplace_back(axis.size);
    expected.push_back(operand(0).shape.back() / node_.groups);
    expected.push_back(node_.shape.back());
    return operand(1).shape == expected && operand(0).shape.back().is_multiple_of(node_.groups) &&
           node_.shape.back().is_multiple_of(node_.groups);
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (NodeCheck(graph, node).passes()) continue;
    fail(ErrorCode::internal, "internal error: malformed node %{} = {}({}) : {}{}", id, node.op,
         join(node.operands, ", ", [&](NodeId operand) { return type_text(graph[operand]); }),
         type_text(node), node.origin ? ", from " + *node.origin : "");
  }
  for (const NodeId id : graph.outputs) ensure(id >= 0 && id < graph.size(), "outputs are nodes");
  for (const NodeId id : graph.measures.nodes) {
    ensure(graph[id].dtype == DType::i64 && graph[id].rank() == 0, "a measure is an i64 scalar");
  }
  for (const NodeId id : graph.inputs) ensure(graph[id].op == Op::input, "inputs are input nodes");
}

}  // namespace weft
