#include "import/control_flow.h"

#include <map>

#include "base/math.h"
#include "import/host_values.h"
#include "reference/evaluate.h"

namespace weft {
namespace {

// Past this many nodes, unrolling costs more in compile time than a loop on the CPU does.
constexpr NodeId kMaxUnrolledNodes = 60000;
constexpr int kMaxUnrolledTurns = 4096;
constexpr std::int64_t kMaxFoldedElements = 4096;

// Keeps the work of finding each turn's condition from growing with the turns.
Value folded(Value x) {
  const Node& node = x.node();
  if (!node.is_constant || node.op == Op::literal || product(node.shape).constant() > kMaxFoldedElements) {
    return x;
  }
  return literal(*x.graph, evaluate_constant(*x.graph, x.id));
}

Value as_condition(Value x) {
  if (product(x.shape()) != 1) invalid("a condition must be one value, not {}", type_text(x.node()));
  return cast(reshape(x, {}), DType::boolean);
}

// A count that comes from the open dims alone is known once they are.
bool depends_on_inputs(Value x) {
  std::vector<bool> needed(x.id + 1);
  needed[x.id] = true;
  for (NodeId id = x.id; id >= 0; --id) {
    if (!needed[id]) continue;
    if ((*x.graph)[id].op == Op::input) return true;
    for (const NodeId operand : (*x.graph)[id].operands) needed[operand] = true;
  }
  return false;
}

// The nodes that depend on the parameters, as a graph. What else they read joins `operands`.
Graph extract_body(const Values& parameters, const Values& results, Values& operands) {
  Graph& outer = *parameters[0].graph;
  const NodeId first = parameters[0].id;
  Graph body;
  std::map<NodeId, NodeId> inner;
  for (const Value parameter : parameters) {
    inner[parameter.id] = input(body, parameter.dtype(), parameter.shape()).id;
  }
  std::map<NodeId, NodeId> captured;
  const auto lookup = [&](NodeId id) {
    if (inner.contains(id)) return inner[id];
    if (!captured.contains(id)) {
      operands.push_back({&outer, id});
      captured[id] = input(body, outer[id].dtype, outer[id].shape).id;
    }
    return captured[id];
  };
  std::vector<bool> needed(outer.size());
  for (const Value result : results) needed[result.id] = true;
  for (NodeId id = outer.size() - 1; id >= first; --id) {
    for (const NodeId operand : outer[id].operands) needed[operand] = needed[operand] || needed[id];
  }
  for (NodeId id = first; id < outer.size(); ++id) {
    if (!needed[id]) continue;
    Node node = outer[id];
    if (std::ranges::none_of(node.operands, [&](NodeId operand) { return inner.contains(operand); })) {
      continue;
    }
    for (NodeId& operand : node.operands) operand = lookup(operand);
    body.origin = node.origin;
    inner[id] = body.add(std::move(node));
  }
  for (const Value result : results) body.outputs.push_back(lookup(result.id));
  return body;
}

// `state` is the condition, then the carried values, and `turn` gives the next.
Values loop_op(Graph& graph, const Values& state, const std::function<Values(const Values&)>& turn) {
  const auto origin = graph.origin;
  Values parameters;
  for (const Value x : state) {
    // Their positions are no input's, and no other parameter's.
    parameters.push_back(
        make(graph, {.op = Op::input, .dtype = x.dtype(), .shape = x.shape(), .axes = {-1 - graph.size()}}));
  }
  Values results = turn(parameters);
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (results.at(i).dtype() == state[i].dtype() && results[i].shape() == state[i].shape()) continue;
    if (!is_static(results[i].shape()) || !is_static(state[i].shape())) throw NeedsFacts{};
    unsupported("a loop whose count depends on the data changes {} to {}", type_text(state[i].node()),
                type_text(results[i].node()));
  }
  Values operands = state;
  Node node{.op = Op::loop,
            .body = std::make_shared<const Graph>(extract_body(parameters, results, operands))};
  for (const Value operand : operands) node.operands.push_back(operand.id);
  graph.origin = origin;
  for (std::size_t i = 0; i < state.size(); ++i) {
    node.dtype = state[i].dtype();
    node.shape = state[i].shape();
    node.axes = {static_cast<std::int64_t>(i)};
    results[i] = make(graph, node);
  }
  return results;
}

}  // namespace

Values while_loop(Graph& graph, Values carried, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body) {
  const auto step = [&](const Values& values) {
    Values next = body(values);
    if (next.size() != values.size()) {
      invalid("a loop takes {} values, but gives {}", values.size(), next.size());
    }
    return next;
  };
  Value goes_on = as_condition(condition(carried));
  for (int turns = 0; turns < kMaxUnrolledTurns && graph.size() < kMaxUnrolledNodes; ++turns) {
    if (!goes_on.node().is_constant && depends_on_inputs(goes_on)) break;
    if (element<std::int64_t>(host_tensor(goes_on), 0) == 0) return carried;
    carried = step(carried);
    for (Value& x : carried) x = folded(x);
    goes_on = as_condition(condition(carried));
  }
  carried.insert(carried.begin(), goes_on);
  Values results = loop_op(graph, carried, [&](const Values& state) {
    Values next = step({state.begin() + 1, state.end()});
    next.insert(next.begin(), as_condition(condition(next)));
    return next;
  });
  results.erase(results.begin());
  return results;
}

Values branch(Value index, const std::vector<std::function<Values()>>& arms) {
  if (arms.empty() || product(index.shape()) != 1 || is_float(index.dtype())) {
    invalid("a branch needs an arm and one integer, not {}", type_text(index.node()));
  }
  Graph& graph = *index.graph;
  index = cast(reshape(index, {}), byte_width(index.dtype()) < 4 ? DType::i32 : index.dtype());
  const auto known_arm = [&] {
    const auto position = static_cast<std::uint64_t>(element<std::int64_t>(host_tensor(index), 0));
    return arms[std::min<std::uint64_t>(position, arms.size() - 1)]();
  };
  if (!depends_on_inputs(index)) return known_arm();
  const NodeId first = graph.size();
  Values chosen = arms.back()();
  for (std::size_t arm = 0; arm + 1 < arms.size(); ++arm) {
    const Values results = arms[arm]();
    if (results.size() != chosen.size()) {
      invalid("the arms give {} and {} values", results.size(), chosen.size());
    }
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (results[i].shape() != chosen[i].shape()) return known_arm();
      chosen[i] = select(map(Fn::equal, index, static_cast<double>(arm)), results[i], chosen[i]);
    }
  }
  // A loop in an arm that is not taken might never end.
  for (NodeId id = first; id < graph.size(); ++id) {
    if (graph[id].op == Op::loop) return known_arm();
  }
  return chosen;
}

}  // namespace weft
