// The graph as text.
#include <array>

#include "graph/graph.h"

namespace weft {
namespace {

std::string fields_text(const Node& node) {
  constexpr std::size_t kShownElements = 8;
  std::string text;
  if (node.op == Op::reduce || node.op == Op::pool || node.op == Op::scatter) text += str(" {}", node.fn);
  if (node.op == Op::literal && node.value.size() <= kShownElements) {
    const bool floats = is_float(node.dtype);
    text += " " + (floats ? join(elements<double>(node.value), " ", [](double x) { return str("{:g}", x); })
                          : join(elements<std::int64_t>(node.value), " "));
  }
  if (!node.axes.empty()) text += str(" {}={}", node.op == Op::input ? "position" : "axes", node.axes);
  if (!node.offsets.empty()) text += str(" {}={}", node.op == Op::dim ? "value" : "offsets", node.offsets);
  if (!node.steps.empty()) text += str(" steps={}", node.steps);
  for (const WindowAxis& axis : node.window) {
    text += str(" (size={} stride={} pad={},{}", axis.size, axis.stride, axis.before, axis.after);
    if (axis.dilation != 1) text += str(" dilation={}", axis.dilation);
    if (axis.spread != 1) text += str(" spread={}", axis.spread);
    text += ")";
  }
  if (node.rounds) text += " rounds";
  if (node.groups != 1) text += str(" groups={}", node.groups);
  if (node.epsilon != 0) text += str(" epsilon={}", node.epsilon);
  return text;
}

}  // namespace

std::string_view to_string(Op op) {
  constexpr std::array kNames{
      "input",   "literal",  "weight", "dim",     "iota",        "reshape",    "transpose", "broadcast",
      "slice",   "map",      "cast",   "bitcast", "select",      "pad",        "concat",    "gather",
      "reduce",  "matmul",   "conv",   "pool",    "scatter",     "loop",       "compact",   "distinct",
      "ranking", "suppress", "retile", "softmax", "log_softmax", "layer_norm", "rms_norm"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::rms_norm) + 1);
  return kNames.at(static_cast<std::size_t>(op));
}

std::string type_text(const Node& node) { return str("{}{}", node.dtype, node.shape); }

std::string to_string(const Graph& graph) {
  const auto reference = [](NodeId id) { return str("%{}", id); };
  std::string text;
  const Graph* shown = nullptr;
  for (const Condition& condition : graph.assumptions) text += str("assume {}\n", condition);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += str("%{} = {}({}){} : {}\n", id, node.op == Op::map ? to_string(node.fn) : to_string(node.op),
                join(node.operands, ", ", reference), fields_text(node), type_text(node));
    if (node.body && std::exchange(shown, node.body.get()) != node.body.get()) {
      text += str("{{\n{}}}\n", *node.body);
    }
  }
  for (int k = 0; k < std::ssize(graph.measures.nodes); ++k) {
    text += str("{} = %{}\n", graph.measures.symbol(k), graph.measures.nodes[k]);
  }
  return text + str("return {}\n", join(graph.outputs, ", ", reference));
}

}  // namespace weft
