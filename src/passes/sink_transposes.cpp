#include <algorithm>
#include <unordered_set>

#include "base/math.h"
#include "base/order.h"
#include "graph/composites/normalisation.h"
#include "passes/factors.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

bool commutes_with_transpose(Value x) {
  // A cache keeps its layout, or it could not grow in place.
  if (is_appending(*x.graph, x.node())) return false;
  if (x.op() == Op::gather) return x.rank() == x.operand(0).rank();
  return is_elementwise(x.op()) || is_normalisation(x.op()) || x.op() == Op::slice || x.op() == Op::pad ||
         x.op() == Op::concat || x.op() == Op::reduce;
}

// op(transpose(a, order), b) becomes transpose(op(a, transpose(b, inverse)), order).
Value sink(Value x, const Ints& order) {
  const Ints inverse = inverse_permutation(order);
  Node node = x.node();
  for (NodeId& id : node.operands) {
    const Value operand{x.graph, id};
    if (operand.rank() > 0) id = transpose(operand, inverse).id;
  }
  node.shape = permuted(node.shape, inverse);
  const auto renumbered = [&](Ints axes) {
    for (std::int64_t& axis : axes) axis = axis == kIndexed ? axis : order[axis];
    return axes;
  };
  const Ints axes = sorted_axes(renumbered(reduced_axes(node)), x.rank());
  if (is_normalisation(node.op)) {
    return transpose(normalise(node.op, {x.graph, node.operands[0]}, axes, epsilon_of(node)), order);
  }
  if (node.op == Op::reduce) {
    node.attributes = attr::Reduce{x.as<attr::Reduce>().fn, axes};
  } else if (node.op == Op::slice) {
    const auto& [offsets, steps] = x.as<attr::Slice>();
    node.attributes = attr::Slice{permuted(offsets, inverse), permuted(steps, inverse)};
  } else if (node.op == Op::pad) {
    node.attributes = attr::Pad{permuted(x.as<attr::Pad>().before, inverse)};
  } else if (node.op == Op::concat) {
    node.attributes = attr::Concat{order[x.as<attr::Concat>().axis]};
  } else if (node.op == Op::gather) {
    // The index tensors are listed in the order of the axes that they address.
    const Ints sources = renumbered(x.as<attr::Gather>().sources);
    std::vector<NodeId> by_axis;
    auto next = node.operands.begin();
    for (const std::int64_t axis : sources) by_axis.push_back(axis == kIndexed ? *++next : -1);
    node.operands.resize(1);
    std::ranges::copy_if(permuted(by_axis, inverse), std::back_inserter(node.operands),
                         [](NodeId id) { return id >= 0; });
    node.attributes = attr::Gather{permuted(sources, inverse)};
  }
  return transpose(make(*x.graph, std::move(node)), order);
}

// A reshape commutes with a transpose if it only splits axes, or joins axes that were neighbours before it.
Value sink_through_reshape(Value x) {
  const Value source = x.operand(0).operand(0);
  Ints order;  // the transpose, without the axes of size 1
  std::ranges::copy_if(x.operand(0).as<attr::Transpose>().order, std::back_inserter(order),
                       [&](std::int64_t axis) { return source.dim(axis) != 1; });
  // For each axis of the result, the first axis of the source that its run covers.
  Ints starts;
  Dim taken = 1;
  Dim made = 1;
  std::int64_t start = -1;
  auto next = order.begin();
  for (const Dim& size : x.shape()) {
    if (size != 1 && taken == made && next != order.end()) {
      start = *next;
      taken = taken * source.dim(*next++);
    }
    made = made * size;
    while (taken / made * made != taken) {
      if (next == order.begin() || next == order.end() || *next < next[-1] ||
          product(std::span(source.shape()).subspan(next[-1] + 1, *next - next[-1] - 1)) != 1) {
        return x;
      }
      taken = taken * source.dim(*next++);
    }
    starts.push_back(start);
  }
  if (next != order.end() || taken != made) return x;
  const Ints inverse = least_first(starts);
  return transpose(reshape(source, permuted(x.shape(), inverse)), inverse_permutation(inverse));
}

bool is_sinkable(Value x) { return x.op() == Op::transpose && !x.node().is_constant; }

// A group norm's reshape joins channels with pixels. The norm can take those axes apart, and keep the layout.
Value sink_through_joined_axes(Value x) {
  const Value transposed = x.operand(0).operand(0);
  Factors factors;
  const std::optional<Factors::Layout> layout =
      factors.after(x.operand(0).node(), factors.of(transposed.shape()));
  if (!layout) return x;
  Shape shape;
  Ints axes;
  for (std::int64_t d = 0; d < x.rank(); ++d) {
    for (const std::int64_t factor : factors.pieces((*layout)[d])) {
      if (contains(reduced_axes(x.node()), d)) axes.push_back(std::ssize(shape));
      shape.push_back(factors.size_of(factor));
    }
  }
  Value apart = reshape(transposed, shape);
  if (apart.op() == Op::reshape && is_sinkable(apart.operand(0))) apart = sink_through_reshape(apart);
  if (axes.empty() || !is_sinkable(apart)) return x;
  const Value norm = normalise(x.op(), apart, axes, epsilon_of(x.node()));
  return reshape(sink(norm, apart.as<attr::Transpose>().order), x.shape());
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  // A matmul writes whole rows, so what follows from one keeps its layout, and reads other layouts as views.
  std::unordered_set<NodeId> in_rows;
  return rewrite(graph, [&](Value x, const Rewriter&) {
    const bool keeps_layout = is_elementwise(x.op()) || x.op() == Op::reshape;
    if (x.op() == Op::matmul || (keeps_layout && std::ranges::any_of(x.node().operands, [&](NodeId id) {
                                   return in_rows.contains(id);
                                 }))) {
      in_rows.insert(x.id);
      return x;
    }
    if (x.op() == Op::reshape) return is_sinkable(x.operand(0)) ? sink_through_reshape(x) : x;
    if (x.op() == Op::layer_norm && x.operand(0).op() == Op::reshape &&
        is_sinkable(x.operand(0).operand(0))) {
      return sink_through_joined_axes(x);
    }
    if (!commutes_with_transpose(x)) return x;
    for (const Value operand : operands_of(x)) {
      if (is_sinkable(operand)) return sink(x, operand.as<attr::Transpose>().order);
      if (x.op() == Op::gather) break;
    }
    return x;
  });
}

}  // namespace weft
