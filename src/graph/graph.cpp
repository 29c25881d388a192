#include "graph/graph.h"

#include <algorithm>
#include <bit>

#include "base/limits.h"
#include "base/math.h"

namespace weft {
namespace {

std::uint64_t fingerprint(const Graph& graph, const Node& node) {
  Hasher hasher;
  const auto add_all = [&](const auto& items, auto word) {
    hasher.add(items.size());
    for (const auto& item : items) hasher.add(std::invoke(word, item));
  };
  hasher.add(static_cast<int>(node.op)).add(static_cast<int>(node.dtype)).add(static_cast<int>(node.fn));
  add_all(node.operands, [&](NodeId id) { return graph[id].fingerprint; });
  add_all(node.shape, &Expr::hash);
  add_all(node.offsets, &Expr::hash);
  add_all(node.axes, std::identity());
  add_all(node.steps, std::identity());
  for (const WindowAxis& axis : node.window) {
    hasher.add(axis.size).add(axis.stride).add(axis.dilation).add(axis.spread);
    hasher.add(axis.before.hash()).add(axis.after.hash());
  }
  hasher.add(node.rounds ? 1 : 0)
      .add(node.groups)
      .add(std::bit_cast<std::uint32_t>(node.epsilon))
      .add(node.value.bytes());
  if (node.range.source) {
    hasher.add(std::as_bytes(std::span(node.range.source->name()))).add(node.range.offset);
  }
  if (node.body) add_all(node.body->outputs, [&](NodeId id) { return (*node.body)[id].fingerprint; });
  return hasher.value();
}

bool same_node(const Node& a, const Node& b) {
  const auto fields = [](const Node& n) {
    return std::tie(n.op, n.dtype, n.shape, n.operands, n.fn, n.axes, n.offsets, n.steps, n.window, n.groups,
                    n.epsilon, n.rounds, n.range, n.body);
  };
  return fields(a) == fields(b) && identical(a.value, b.value);
}

bool has_fixed_sizes(const Node& node) {
  return is_static(node.shape) && is_static(node.offsets) &&
         std::ranges::all_of(node.window, [](const WindowAxis& axis) { return axis.before.is_constant(); });
}

void check_limits(const Node& node) {
  if (node.rank() > limits::kRank) {
    unsupported("a tensor has {} axes, and the limit is {}", node.rank(), limits::kRank);
  }
  double bytes = byte_width(node.dtype);
  for (const Dim& size : node.shape) {
    if (!size.is_constant()) continue;
    if (size.constant() < 0) invalid("a size comes to {}", size);
    bytes *= static_cast<double>(std::max<std::int64_t>(size.constant(), 1));
  }
  if (bytes > limits::kTensorBytes) {
    unsupported("{} is too large: the limit is {} bytes", type_text(node), limits::kTensorBytes);
  }
  for (const WindowAxis& axis : node.window) {
    for (const std::int64_t length : {axis.span(), axis.stride, axis.dilation, axis.spread,
                                      axis.before.constant(), axis.after.constant()}) {
      if (length < -limits::kWindow || length > limits::kWindow) {
        unsupported("a window reaches {} elements, and the limit is {}", length, limits::kWindow);
      }
    }
  }
}

// A loop might never end, so it waits for a call, which can be stopped.
bool is_constant(const Graph& graph, const Node& node) {
  return node.op != Op::input && node.op != Op::loop && has_fixed_sizes(node) &&
         std::ranges::all_of(node.operands, [&](NodeId id) { return graph[id].is_constant; });
}

void collect_symbols(const Node& node, std::vector<int>& ids) {
  for (const Shape* sizes : {&node.shape, &node.offsets}) {
    for (const Dim& size : *sizes) size.collect_symbols(ids);
  }
  for (const WindowAxis& axis : node.window) {
    axis.before.collect_symbols(ids);
    axis.after.collect_symbols(ids);
  }
  for (NodeId id = 0; node.body && id < node.body->size(); ++id) collect_symbols((*node.body)[id], ids);
}

std::vector<int> counted_from(int first, std::vector<int> ids) {
  std::erase_if(ids, [&](int id) { return id < first; });
  for (int& id : ids) id -= first;
  return ids;
}

}  // namespace

Dim Measures::symbol(int position) const {
  return Expr::symbol(first_symbol + position, str("measured{}", position));
}

std::vector<int> Measures::used_by(const Expr& size) const {
  std::vector<int> ids;
  if (!nodes.empty()) size.collect_symbols(ids);
  return counted_from(first_symbol, ids);
}

std::vector<int> Measures::used_by(const Node& node) const {
  std::vector<int> ids;
  if (!nodes.empty()) collect_symbols(node, ids);
  return counted_from(first_symbol, ids);
}

std::int64_t WindowAxis::span() const { return checked_add(checked_mul(checked_sub(size, 1), dilation), 1); }

Dim WindowAxis::output_size(const Dim& input) const {
  return ((input - 1) * spread + 1 + before + after - span()) / stride + 1;
}

NodeId Graph::add(Node node) {
  for (const NodeId id : node.operands) ensure(id >= 0 && id < size(), "operands come before their users");
  node.fingerprint = fingerprint(*this, node);
  if (2 * nodes_.size() >= by_fingerprint_.size()) {
    std::vector<Entry> larger(std::max<std::size_t>(2 * by_fingerprint_.size(), 16));
    for (const Entry entry : std::exchange(by_fingerprint_, std::move(larger))) {
      if (entry.id >= 0) find(entry.hash, nullptr) = entry;
    }
  }
  const auto hash = static_cast<std::uint32_t>(node.fingerprint);
  Entry& entry = find(hash, &node);
  if (entry.id >= 0) return entry.id;
  if (size() >= most_nodes) unsupported("the graph has more than {} nodes", limits::kNodes);
  check_limits(node);
  node.is_constant = is_constant(*this, node);
  node.origin = origin;
  nodes_.push_back(std::move(node));
  entry = {hash, size() - 1};
  return entry.id;
}

Graph::Entry& Graph::find(std::uint32_t hash, const Node* node) {
  for (std::size_t at = hash;; ++at) {
    Entry& entry = by_fingerprint_[at & (by_fingerprint_.size() - 1)];
    if (entry.id < 0) return entry;
    if (node != nullptr && entry.hash == hash && same_node(nodes_[entry.id], *node)) return entry;
  }
}

void Graph::assume(Condition condition) {
  const bool proved =
      condition.kind == Condition::Kind::zero ? condition.value == 0 : condition.value.is_nonnegative();
  if (!proved && !contains(assumptions, condition)) assumptions.push_back(std::move(condition));
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const NodeId id : graph.outputs) ++uses[id];
  for (const NodeId id : graph.measures.nodes) ++uses[id];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

bool is_appending(const Graph& graph, const Node& node) {
  if (node.op != Op::concat || node.operands.size() != 2) return false;
  const Node& first = graph[node.operands[0]];
  return first.op == Op::input && !first.shape[node.axes[0]].is_constant();
}

}  // namespace weft
