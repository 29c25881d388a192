#include "runtime/gpu_compiler.h"

#include <cmath>

#include "base/math.h"
#include "graph/ops.h"
#include "lower/split.h"
#include "reference/evaluate.h"
#include "runtime/recorder.h"

namespace weft {
namespace {

Tensor halved(const Tensor& weight) {
  const Tensor half =
      evaluate_node({.op = Op::cast, .dtype = DType::f16, .shape = to_shape(weight.shape())}, {&weight, 1});
  const std::span<const std::uint16_t> bits = half.data<std::uint16_t>();
  for (std::size_t i = 0; i < bits.size(); ++i) {
    if ((bits[i] & 0x7fff) != 0x7c00 || std::isinf(weight.data<float>()[i])) continue;
    unsupported("The model has a weight of {}, which f16 cannot hold. Use precision f32.",
                weight.data<float>()[i]);
  }
  return half;
}

}  // namespace

// Only a graph of fixed sizes can have its large tensors split.
const Plan& GpuCompiler::plan(const Instance& instance, const Boundary& boundary) {
  const Graph& graph = *instance.graph;
  const auto outgrows = [&](std::int64_t id) {
    const Node& node = graph[static_cast<NodeId>(id)];
    return !is_view(node.op) && !is_static(node.shape) && is_too_large(node, target_, &instance.symbols);
  };
  if (std::ranges::none_of(range(0, graph.size()), outgrows)) return plan_as_given(instance, boundary);
  const auto* known = at_own_sizes_.find([&](const auto& entry) {
    return entry.first.graph == instance.graph && entry.first.symbols == instance.symbols;
  });
  if (known == nullptr) {
    known =
        &at_own_sizes_.add({instance, std::make_shared<const Graph>(with_sizes(graph, instance.symbols))});
  }
  return plan_as_given({known->second, instance.symbols}, boundary);
}

const Plan& GpuCompiler::plan_as_given(const Instance& instance, const Boundary& boundary) {
  const auto same_formats = [](const std::vector<Placement>& a, const std::vector<Placement>& b) {
    return std::ranges::equal(a, b, {}, &Placement::format, &Placement::format);
  };
  // Fusion does not depend on sizes.
  const auto same_fusion = [&](const CachedPlan& cached) {
    return cached.graph == instance.graph && same_formats(cached.boundary.outputs, boundary.outputs);
  };
  const Ints symbols = with_widths(instance.symbols, boundary);
  const auto serves = [&](const CachedPlan& cached) {
    return same_fusion(cached) && same_formats(cached.boundary.inputs, boundary.inputs) &&
           all_hold(cached.plan.guards, symbols);
  };
  if (const CachedPlan* cached = plans_.find(serves)) return cached->plan;
  const CachedPlan* sibling = plans_.find(same_fusion);
  auto fusion = sibling != nullptr ? sibling->plan.fusion
                                   : std::make_shared<const Fusion>(fuse(*instance.graph, target_, boundary));
  return plans_.add({instance.graph, boundary, make_plan(fusion, target_, instance.symbols, boundary)}).plan;
}

CommandList GpuCompiler::record(const Instance& instance, const Boundary& boundary) {
  const Plan& chosen = plan(instance, boundary);
  const Numbering numbering{
      .shader = [&](const std::string& text) { return shader_id(text); },
      .weight = [&](NodeId id, Ints shape) { return weight_id({chosen.fusion, id, std::move(shape)}); }};
  return record_plan(chosen, target_, with_widths(instance.symbols, boundary), numbering);
}

std::uint32_t GpuCompiler::shader_id(const std::string& text) {
  const auto [entry, added] = shader_ids_.try_emplace(text, shaders_.size());
  if (added) shaders_.push_back(&entry->first);
  return entry->second;
}

// Keyed by the whole expression, so that the graphs of one model share their weights.
std::uint32_t GpuCompiler::weight_id(Weight weight) {
  const auto [entry, added] = weight_ids_.try_emplace(
      {weight.fusion->graph[weight.node].fingerprint, weight.shape, weight.is_halved()}, weights_.size());
  if (added) weights_.push_back(std::move(weight));
  return entry->second;
}

Tensor GpuCompiler::weight(std::uint32_t id) const {
  const Weight& wanted = weights_.at(id);
  Tensor value = evaluate_constant(wanted.fusion->graph, wanted.node);
  if (wanted.is_halved()) value = halved(value);
  if (value.shape() == wanted.shape) return value;
  const Node lengthen{.op = Op::pad,
                      .dtype = value.dtype(),
                      .shape = to_shape(wanted.shape),
                      .offsets = Shape(wanted.shape.size())};
  return evaluate_node(lengthen, std::array{value, Tensor(value.dtype(), {})});
}

std::optional<std::pair<FileRange, std::int64_t>> GpuCompiler::weight_in_file(std::uint32_t id) const {
  const Weight& wanted = weights_.at(id);
  const Graph& graph = wanted.fusion->graph;
  const Node* node = &graph[wanted.node];
  if (node->shape != to_shape(wanted.shape) || wanted.is_halved()) return std::nullopt;
  if (node->op == Op::reshape) node = &graph[node->operands[0]];
  if (node->op != Op::weight) return std::nullopt;
  return std::pair(node->range, product(wanted.shape) * byte_width(node->dtype));
}

}  // namespace weft
