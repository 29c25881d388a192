#include <algorithm>
#include <unordered_set>

#include "base/math.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

bool commutes_with_transpose(Value x) {
  // A cache keeps its layout, or it could not grow in place.
  if (is_appending(*x.graph, x.node())) return false;
  if (x.op() == Op::gather) return x.rank() == x.operand(0).rank();
  return is_elementwise(x.op()) || is_composite(x.op()) || x.op() == Op::slice || x.op() == Op::pad ||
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
  if (!node.offsets.empty()) node.offsets = permuted(node.offsets, inverse);
  if (!node.steps.empty()) node.steps = permuted(node.steps, inverse);
  for (std::int64_t& axis : node.axes) {
    if (axis != kIndexed) axis = order[axis];
  }
  if (node.op == Op::gather) {
    // The index tensors are listed in the order of the axes that they address.
    std::vector<NodeId> by_axis;
    auto next = node.operands.begin();
    for (const std::int64_t axis : node.axes) by_axis.push_back(axis == kIndexed ? *++next : -1);
    node.operands.resize(1);
    std::ranges::copy_if(permuted(by_axis, inverse), std::back_inserter(node.operands),
                         [](NodeId id) { return id >= 0; });
    node.axes = permuted(node.axes, inverse);
  } else {
    std::ranges::sort(node.axes);
  }
  return transpose(make(*x.graph, std::move(node)), order);
}

// A reshape commutes with a transpose if it only splits axes, or joins axes that were neighbours before it.
Value sink_through_reshape(Value x) {
  const Value source = x.operand(0).operand(0);
  Ints order;  // the transpose, without the axes of size 1
  std::ranges::copy_if(x.operand(0).node().axes, std::back_inserter(order),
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
  Ints inverse = range(0, x.rank());
  std::ranges::sort(inverse, {}, [&](std::int64_t axis) { return std::pair(starts[axis], axis); });
  return transpose(reshape(source, permuted(x.shape(), inverse)), inverse_permutation(inverse));
}

bool is_sinkable(Value x) { return x.op() == Op::transpose && !x.node().is_constant; }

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
    if (!commutes_with_transpose(x)) return x;
    for (const Value operand : operands_of(x)) {
      if (is_sinkable(operand)) return sink(x, operand.node().axes);
      if (x.op() == Op::gather) break;
    }
    return x;
  });
}

}  // namespace weft
