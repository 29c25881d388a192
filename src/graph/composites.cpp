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

}  // namespace weft
