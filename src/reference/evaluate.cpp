#include "reference/evaluate.h"

#include <map>

#include "graph/composites.h"
#include "reference/internal.h"

namespace weft {
namespace {

Tensor evaluate_composite(const Node& node, const Tensor& x) {
  Graph graph;
  const Value wide = cast(input(graph, x.dtype(), to_shape(x.shape())), DType::f64);
  graph.outputs = {cast(decompose(node, wide), x.dtype()).id};
  return evaluate(graph, {&x, 1})[0];
}

std::vector<Tensor> run_loop(const Node& node, std::span<const Tensor> operands, const Ints& symbols,
                             const RunBody& run_body, LoopProgress& progress) {
  return progress.run(operands, [&](std::span<const Tensor> state) {
    return run_body ? run_body(node.body, state) : evaluate(*node.body, state, symbols, {}, &progress);
  });
}

// Computes just what `wanted` needs, and drops each value after its last use.
std::vector<Tensor> run(const Graph& graph, const std::vector<NodeId>& wanted, std::span<const Tensor> inputs,
                        const Ints& symbols, const RunBody& run_body, LoopProgress& progress) {
  struct Slot {
    int uses = 0;
    Tensor value;
  };
  std::map<NodeId, Slot> slots;
  for (std::vector<NodeId> pending = wanted; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (slots[id].uses++ == 0) {
      pending.insert(pending.end(), graph[id].operands.begin(), graph[id].operands.end());
    }
  }
  const auto take = [&](const std::vector<NodeId>& ids) {
    std::vector<Tensor> values;
    for (const NodeId id : ids) {
      Slot& slot = slots.at(id);
      values.push_back(--slot.uses == 0 ? std::exchange(slot.value, {}) : slot.value);
    }
    return values;
  };
  // The nodes of one loop share one run of it.
  std::map<std::pair<const Graph*, std::vector<NodeId>>, std::vector<Tensor>> loops;
  for (auto& [id, slot] : slots) {
    const Node& node = graph[id];
    if (node.op == Op::loop) {
      std::vector<Tensor>& results = loops[{node.body.get(), node.operands}];
      const std::vector<Tensor> operands = take(node.operands);
      if (results.empty()) results = run_loop(node, operands, symbols, run_body, progress);
      slot.value = results.at(node.axes[0]);
      continue;
    }
    ensure(node.op != Op::input || static_cast<std::uint64_t>(node.axes[0]) < inputs.size(),
           "every input has a value");
    slot.value =
        node.op == Op::input ? inputs[node.axes[0]] : evaluate_node(node, take(node.operands), symbols);
  }
  return take(wanted);
}

}  // namespace

Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, const Ints& symbols) {
  ensure(node.op != Op::loop, "a loop runs as a part of its graph");
  const Ints shape = sizes_of(node.shape, symbols);
  if (node.op == Op::literal) return node.value;
  if (node.op == Op::reshape || node.op == Op::retile) return operands[0].reshaped(shape);
  Tensor out(node.dtype, shape);
  if (out.size() == 0) return out;
  switch (node.op) {
    case Op::weight: node.range.source->read(node.range.offset, out.bytes()); break;
    case Op::dim: return make_tensor(node.dtype, shape, sizes_of(node.offsets, symbols));
    case Op::iota: return make_tensor(node.dtype, shape, range(0, shape[0]));
    case Op::transpose:
    case Op::broadcast:
    case Op::slice: reference::view(node, operands[0], symbols, out); break;
    case Op::map: reference::map(node.fn, operands, out); break;
    case Op::cast: reference::cast(operands[0], out); break;
    case Op::bitcast: return {node.dtype, shape, operands[0].bytes()};
    case Op::scatter: reference::scatter(node.fn, operands, out); break;
    case Op::compact: reference::compact(operands[0], out); break;
    case Op::distinct: reference::distinct(operands[0], node.axes[0] != 0, out); break;
    case Op::ranking: reference::ranking(operands[0], node.axes[0] != 0, out); break;
    case Op::suppress: reference::suppress(operands, node.offsets[0].evaluate(symbols), out); break;
    case Op::select: reference::select(operands, out); break;
    case Op::pad: reference::pad(node, operands, symbols, out); break;
    case Op::concat: reference::concat(node, operands, out); break;
    case Op::gather: reference::gather(node, operands, out); break;
    case Op::reduce: reference::reduce(node, operands[0], out); break;
    case Op::matmul: reference::matmul(operands[0], operands[1], out); break;
    case Op::conv: reference::conv(node, operands, symbols, out); break;
    case Op::pool: reference::pool(node, operands[0], symbols, out); break;
    default: return evaluate_composite(node, operands[0]);
  }
  return out;
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Ints& symbols,
                             const RunBody& run_body, LoopProgress* progress) {
  LoopProgress unbroken;
  return run(graph, graph.outputs, inputs, symbols, run_body, progress != nullptr ? *progress : unbroken);
}

Tensor evaluate_constant(const Graph& graph, NodeId id) {
  ensure(graph[id].is_constant, "only constants fold");
  LoopProgress unbroken;
  return run(graph, {id}, {}, {}, {}, unbroken)[0];
}

}  // namespace weft
