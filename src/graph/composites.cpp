#include "graph/composites.h"

#include "graph/algorithms.h"

namespace weft {

Value decompose(const Node& node, Value x) {
  ensure(is_composite(node.op), "only composites decompose");
  if (node.op == Op::softmax || node.op == Op::log_softmax) {
    const Value shifted = x - reduce(Fn::max, x, node.axes);
    const Value powers = map(Fn::exp, shifted);
    const Value total = reduce(Fn::add, powers, node.axes);
    return node.op == Op::softmax ? powers / total : shifted - map(Fn::log, total);
  }
  const Value centred = node.op == Op::layer_norm ? x - mean(x, node.axes) : x;
  return centred / map(Fn::sqrt, mean(centred * centred, node.axes) + node.epsilon);
}

Value scatter_by_search(Fn fn, Value x, Value indexes, Value updates, std::int64_t axis) {
  Graph& graph = *x.graph;
  const int rank = x.rank();
  // The updates lie along a new axis, after x's own.
  const auto across = [&](Value v) {
    Shape shape = v.shape();
    shape.insert(shape.begin() + axis, 1);
    return reshape(v, shape);
  };
  const auto over_updates = [&](Fn by, Value terms) {
    Shape shape = terms.shape();
    shape.erase(shape.begin() + axis + 1);
    return reshape(reduce(by, terms, {axis + 1}), shape);
  };
  if (indexes.dtype() == DType::i64) indexes = map(Fn::max, map(Fn::min, indexes, 0x7fffffff), -1);
  const Value own = along_axis(iota(graph, DType::i32, x.dim(axis)), axis, rank + 1);
  const Value hit = map(Fn::equal, own, across(cast(indexes, DType::i32)));
  if (fn != Fn::second) {
    const Value nothing = literal(graph, identity_of(fn, x.dtype()));
    return map(fn, x, over_updates(fn, select(hit, across(updates), nothing)));
  }
  const Value turns = along_axis(iota(graph, DType::i32, updates.dim(axis)), axis + 1, rank + 1);
  const Value last = over_updates(Fn::max, select(hit, turns, scalar_like(turns, -1)));
  // The row of zeros is there for when there are no updates.
  Shape spare(rank);
  spare[axis] = updates.dim(axis).is_constant() ? 0 : 1;
  const Value choices = pad(updates, Shape(rank), spare, scalar_like(x, 0));
  return select(map(Fn::less, last, 0), x, take_along(choices, last, axis, x.shape()));
}

Value scatter_by_search(Value scattered) {
  return scatter_by_search(scattered.node().fn, scattered.operand(0), along_axis(scattered.operand(1), 0, 2),
                           scattered.operand(2), 0);
}

}  // namespace weft
