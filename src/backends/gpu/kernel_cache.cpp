#include "backends/gpu/kernel_cache.h"

#include <algorithm>
#include <unordered_map>

#include "base/math.h"
#include "plan/kernel_parts.h"

namespace weft {
namespace {

// Structs are taken apart by bindings here, so that a new field does not compile until it is in the key.
void hash_storage(Hasher& hasher, const Storage& storage) {
  const auto& [dtype, shape, texture, squared_axes, is_f16, first] = storage;
  hasher.add(static_cast<int>(dtype))
      .add(squared_axes)
      .add(is_f16 ? 1 : 0)
      .add(shape.size())
      .add(texture ? 1 : 0);
  for (const Dim& size : shape) hasher.add(size.hash());
  for (const Expr& coordinate : first) hasher.add(coordinate.hash());
  if (!texture) return;
  const auto& [format, columns, fold] = *texture;
  hasher.add(static_cast<int>(format)).add(columns.hash()).add(fold);
}

// A hash of all that a template can see. The kernel is copied into a graph of its own, whose inputs are what
// it reads, for the fingerprints.
std::uint64_t kernel_key(const Fused& k, const KernelParts& parts) {
  Hasher hasher;
  Graph alone;
  std::unordered_map<NodeId, NodeId> copies;
  for (const NodeId id : parts.read) {
    const Node& node = k.graph[id];
    copies[id] = alone.add(
        {.op = Op::input, .dtype = node.dtype, .shape = node.shape, .attributes = attr::Input{alone.size()}});
    hash_storage(hasher.add(node.is_constant ? 1 : 0), k.storage[id].value_or(Storage()));
  }
  for (const NodeId id : parts.computed) {
    Node node = k.graph[id];
    for (NodeId& operand : node.operands) operand = copies[operand];
    copies[id] = alone.add(std::move(node));
  }
  const auto add_node = [&](NodeId id) { hasher.add(id < 0 ? 0 : alone[copies[id]].fingerprint); };
  const auto& [roots, anchor, views, is_copy, rounds_factors, is_exact, norm, twin] = k.group;
  std::ranges::for_each(roots, add_node);
  add_node(anchor);
  add_node(norm);
  add_node(twin);
  std::ranges::for_each(views, add_node);
  hasher.add(roots.size()).add(is_copy ? 1 : 0).add(rounds_factors ? 1 : 0).add(is_exact ? 1 : 0);
  for (const Storage& result : k.own) hash_storage(hasher, result);
  return hasher.value();
}

}  // namespace

bool KernelCache::reuse(const Fused& k, Plan::Kernel& kernel) {
  const KernelParts parts = parts_of(k.graph, k.storage, k.group);
  const auto [entry, is_new] = firsts_.try_emplace(kernel_key(k, parts), First{&kernel, parts.read});
  if (is_new) return false;
  const auto& [first, read] = entry->second;
  kernel = *first;
  for (Plan::Dispatch& dispatch : kernel.dispatches) {
    for (ir::Binding& binding : dispatch.bindings) {
      ir::Tensor& tensor = binding.tensor;
      if (!tensor.is_own) tensor.id = parts.read.at(std::ranges::find(read, tensor.id) - read.begin());
    }
  }
  return true;
}

}  // namespace weft
