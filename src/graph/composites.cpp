#include "graph/composites.h"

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

Value scatter_by_search(Value scattered) {
  Graph& graph = *scattered.graph;
  const Fn fn = scattered.node().fn;
  const Value x = scattered.operand(0);
  const Value updates = scattered.operand(2);
  Value rows = scattered.operand(1);
  if (rows.dtype() == DType::i64) rows = map(Fn::max, map(Fn::min, rows, 0x7fffffff), -1);
  const Value hit =
      map(Fn::equal, along_axis(iota(graph, DType::i32, x.dim(0)), 0, 2), cast(rows, DType::i32));
  if (fn == Fn::second) {
    const Value turns = iota(graph, DType::i32, rows.dim(0));
    const Value last = reduce(Fn::max, select(hit, turns, scalar_like(turns, -1)), {1});
    // The row of zeros is there for when there are no updates.
    const Value choices = pad(updates, {0, 0}, {rows.dim(0).is_constant() ? 0 : 1, 0}, scalar_like(x, 0));
    return select(map(Fn::less, last, 0), x, gather(choices, {last}, {kIndexed, 1}, x.shape()));
  }
  const Value nothing = literal(graph, identity_of(fn, x.dtype()));
  const Value terms = select(reshape(hit, {x.dim(0), rows.dim(0), 1}), updates, nothing);
  return map(fn, x, reshape(reduce(fn, terms, {1}), x.shape()));
}

}  // namespace weft
