#include "backends/gpu/webgpu/one_row.h"

#include <set>

#include "plan/kernel_parts.h"

namespace weft {
namespace {

// Whether the step writes a norm of whole rows, at most multiplied by constants, which no caller sees.
bool is_plain_norm(const Graph& graph, const Fusion::Step& step) {
  const Group& group = step.group;
  if (group.anchor < 0 || graph[group.anchor].op != Op::rms_norm || step.outputs[0] >= 0) return false;
  const Node& norm = graph[group.anchor];
  if (reduced_axes(norm) != Ints{norm.rank() - 1} || norm.dtype != DType::f32) return false;
  const Node& root = graph[group.root()];
  if (group.root() == group.anchor) return true;
  if (root.op != Op::map || root.as<attr::Map>().fn != Fn::mul || root.operands[0] != group.anchor) {
    return false;
  }
  const Node& factor = graph[root.operands[1]];
  return (factor.op == Op::broadcast ? graph[factor.operands[0]] : factor).is_constant;
}

// It must be scheduled for one row too, which a product of a whole cache is not even while that has one.
bool is_product_of_one_row(const Graph& graph, const Group& group, Guards& guards) {
  if (group.anchor < 0) return false;
  const Node& node = graph[group.anchor];
  return node.op == Op::matmul && node.rank() == 2 && graph[node.operands[1]].is_constant &&
         guards.peek(node.shape[0]) == 1 && guards.ceiling(node.shape[0]) == 1;
}

class RowFuser {
 public:
  RowFuser(const Fusion& fusion, const Limits& most, Guards& guards)
      : result(fusion), graph_(fusion.graph), most_(most), guards_(guards), readers_(graph_.size()) {
    const std::vector<int> uses = count_uses(graph_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId operand : uses[id] > 0 ? graph_[id].operands : std::vector<NodeId>()) {
        readers_[operand].push_back(id);
      }
    }
    for (Fusion::Step& step : result.steps) {
      if (is_product_of_one_row(graph_, step.group, guards_)) products_[step.group.anchor] = &step.group;
    }
  }

  // Both say whether the group's step is needed no more.
  bool inline_norm(const Group& norm) {
    std::vector<Group*> products;
    if (!find_products(norm.root(), graph_[norm.anchor].shape.back(), products) ||
        !dissolve(norm, products)) {
      return false;
    }
    for (Group* const product : products) product->norm = norm.anchor;
    return true;
  }

  bool join_twin(const Group& twin) {
    if (!products_.contains(twin.anchor) || twin.twin >= 0) return false;
    const Node& node = graph_[twin.anchor];
    for (const NodeId reader : readers_[node.operands[0]]) {
      if (reader == twin.anchor || !products_.contains(reader)) continue;
      Group* const product = products_[reader];
      if (product->twin < 0 && graph_[reader].shape == node.shape && node.shape[1].is_multiple_of(4) &&
          meet_in_epilogue(*product, twin) && dissolve(twin, {product})) {
        product->twin = twin.anchor;
        products_.erase(twin.anchor);
        return true;
      }
    }
    return false;
  }

  Fusion result;

 private:
  // Takes the group's result out of memory, if those products can bind all that they then read.
  bool dissolve(const Group& group, const std::vector<Group*>& products) {
    const std::optional<Storage> stored = std::exchange(result.storage[group.root()], std::nullopt);
    const auto fits = [&](const Group* product) {
      return std::ssize(parts_of(graph_, result.storage, *product).read) < most_.bindings &&
             guards_.at_most(graph_[product->anchor].shape[0], 1);
    };
    if (std::ranges::all_of(products, fits)) return true;
    result.storage[group.root()] = stored;
    return false;
  }

  // False unless the value is read only as the rows of products.
  bool find_products(NodeId id, const Dim& width, std::vector<Group*>& found) {
    if (contains(graph_.outputs, id)) return false;
    return std::ranges::all_of(readers_[id], [&](NodeId reader) {
      if (graph_[reader].op == Op::reshape) {
        return !result.storage[reader] && find_products(reader, width, found);
      }
      if (graph_[id].shape.back() != width || !products_.contains(reader)) return false;
      found.push_back(products_[reader]);
      return true;
    });
  }

  // Whether all that follows either product comes to the first one's root, with each element in its place.
  bool meet_in_epilogue(const Group& product, const Group& twin) const {
    std::set<NodeId> waiting{product.anchor, twin.anchor};
    while (*waiting.begin() != product.root()) {
      const NodeId id = waiting.extract(waiting.begin()).value();
      if ((result.storage[id] && id != twin.root()) || contains(graph_.outputs, id)) return false;
      for (const NodeId reader : readers_[id]) {
        const Node& node = graph_[reader];
        // The sums come as vectors, which 64-bit integers cannot be.
        const bool is_wide = byte_width(graph_[node.operands.back()].dtype) == 8;
        if (is_wide || (node.op != Op::reshape && !is_elementwise(node.op))) return false;
        waiting.insert(reader);
      }
    }
    return waiting.size() == 1;
  }

  const Graph& graph_;
  const Limits& most_;
  Guards& guards_;
  std::vector<std::vector<NodeId>> readers_;
  std::map<NodeId, Group*> products_;  // by anchor
};

}  // namespace

std::optional<Fusion> fuse_one_row(const Fusion& fusion, const GpuBackend& backend, Guards& guards) {
  const auto has_one_row = [&](const Fusion::Step& step) {
    return is_product_of_one_row(fusion.graph, step.group, guards);
  };
  if (fusion.caches.empty() || backend.target.contract_schedule ||
      std::ranges::none_of(fusion.steps, has_one_row)) {
    return std::nullopt;
  }
  RowFuser fuser(fusion, backend.limits, guards);
  std::vector<Fusion::Step>& steps = fuser.result.steps;
  std::vector<NodeId> gone;
  for (const Fusion::Step& step : steps) {
    if (is_plain_norm(fusion.graph, step) ? fuser.inline_norm(step.group) : fuser.join_twin(step.group)) {
      gone.push_back(step.group.anchor);
    }
  }
  if (gone.empty()) return std::nullopt;
  std::erase_if(steps, [&](const Fusion::Step& step) { return contains(gone, step.group.anchor); });
  return std::move(fuser.result);
}

}  // namespace weft
