#include "runtime/gpu_compiler.h"

#include "base/math.h"
#include "graph/ops.h"
#include "lower/memory.h"
#include "reference/evaluate.h"

namespace weft {

// Puts one call's sizes into a plan.
class GpuCompiler::Recorder {
 public:
  Recorder(GpuCompiler& compiler, const Plan& plan, const Ints& symbols)
      : compiler_(compiler), plan_(plan), fusion_(*plan.fusion), graph_(fusion_.graph), symbols_(symbols) {}

  CommandList record() {
    check_addresses();
    place_results();
    for (std::size_t i = 0; i < plan_.dispatches.size(); ++i) {
      if (count(fusion_.steps[i].group.root) > 0) add_dispatch(fusion_.steps[i], plan_.dispatches[i]);
    }
    return std::move(list_);
  }

 private:
  using Space = CommandList::Space;

  std::int64_t count(NodeId id) const { return product(sizes_of(graph_[id].shape, symbols_)); }
  std::string origin(NodeId id) const { return graph_[id].origin ? *graph_[id].origin : "an input"; }

  // Even a tensor that is never stored is addressed by i32s.
  void check_addresses() const {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (count(id) < std::int64_t{1} << 31) continue;
      unsupported("{} has {} elements, and the GPU addresses fewer than 2^31.", origin(id), count(id));
    }
  }

  std::uint32_t bytes(NodeId id, DType dtype, const Shape& shape) const {
    const std::int64_t size = buffer_bytes(product(sizes_of(shape, symbols_)) * byte_width(dtype));
    if (size > compiler_.target_.binding_bytes) {
      unsupported(
          "{} needs a tensor of {} bytes, and this GPU binds at most {}. Use smaller inputs, or the cpu "
          "device.",
          origin(id), size, compiler_.target_.binding_bytes);
    }
    return static_cast<std::uint32_t>(size);
  }

  std::uint32_t result_bytes(const Group& group) const {
    return bytes(group.root, group.stored, graph_[group.root].shape);
  }

  void place_results() {
    std::vector<Lifetime> lifetimes;
    std::unordered_map<NodeId, int> temporaries;
    for (int i = 0; i < std::ssize(fusion_.steps); ++i) {
      const Fusion::Step& step = fusion_.steps[i];
      Lifetime lifetime{.bytes = result_bytes(step.group), .first = i, .last = i};
      for (const NodeId tensor : plan_.dispatches[i].tensors) {
        const auto read = temporaries.find(tensor);
        if (read == temporaries.end()) continue;
        lifetimes[read->second].last = i;
        lifetime.apart_from.push_back(read->second);
      }
      if (step.output < 0) {
        temporaries[step.group.root] = static_cast<int>(lifetimes.size());
        lifetimes.push_back(std::move(lifetime));
      } else if (!step.group.is_copy) {
        results_[step.group.root] = output(step);
      }
    }
    const MemoryPlan memory = plan_memory(lifetimes);
    list_.arena_bytes.assign(memory.arena_bytes.begin(), memory.arena_bytes.end());
    for (const auto& [id, slot] : temporaries) {
      const MemoryPlan::Place place = memory.places[slot];
      results_[id] = {Space::arena, static_cast<std::uint32_t>(place.arena),
                      static_cast<std::uint32_t>(place.offset),
                      static_cast<std::uint32_t>(lifetimes[slot].bytes)};
    }
  }

  CommandList::Binding output(const Fusion::Step& step) const {
    return {Space::output, static_cast<std::uint32_t>(step.output), 0, result_bytes(step.group)};
  }

  CommandList::Binding binding(NodeId id) {
    if (const auto result = results_.find(id); result != results_.end()) return result->second;
    const std::optional<Storage>& storage = fusion_.storage[id];
    if (!storage) fail(ErrorCode::internal, "internal error: a kernel reads %{}, which is not in memory", id);
    const std::uint32_t size = bytes(id, storage->dtype, storage->shape);
    if (graph_[id].op == Op::input) {
      return {Space::input, static_cast<std::uint32_t>(graph_[id].axes[0]), 0, size};
    }
    return {Space::weight, compiler_.weight_id({plan_.fusion, id, sizes_of(storage->shape)}), 0, size};
  }

  CommandList::Binding uniforms(const std::vector<Expr>& values) {
    std::vector<std::uint32_t>& words = list_.uniforms;
    const std::int64_t offset = round_up(std::ssize(words) * 4, kBindingAlignment);
    const std::int64_t size = buffer_bytes(std::ssize(values) * 4);
    words.resize(offset / 4);
    // Addresses wrap as the GPU's integers do, so a term that overflows still gives the right sum.
    for (const Expr& value : values) words.push_back(static_cast<std::uint32_t>(value.evaluate(symbols_)));
    words.resize((offset + size) / 4);
    return {Space::uniforms, 0, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)};
  }

  void add_dispatch(const Fusion::Step& step, const Plan::Dispatch& planned) {
    const std::int64_t groups = planned.groups.evaluate(symbols_);
    const std::int64_t across =
        groups > compiler_.target_.groups_per_axis ? std::min<std::int64_t>(groups, ir::kGridRow) : groups;
    CommandList::Dispatch dispatch{.shader = compiler_.shader_id(planned.shader),
                                   .groups_x = static_cast<std::uint32_t>(across),
                                   .groups_y = static_cast<std::uint32_t>(ceil_div(groups, across))};
    for (const NodeId tensor : planned.tensors) {
      if (tensor != ir::kResult) {
        dispatch.bindings.push_back(binding(tensor));
      } else {
        dispatch.bindings.push_back(step.output >= 0 ? output(step) : binding(step.group.root));
      }
    }
    if (!planned.uniforms.empty()) dispatch.bindings.push_back(uniforms(planned.uniforms));
    list_.dispatches.push_back(std::move(dispatch));
  }

  GpuCompiler& compiler_;
  const Plan& plan_;
  const Fusion& fusion_;
  const Graph& graph_;
  const Ints& symbols_;
  std::unordered_map<NodeId, CommandList::Binding> results_;
  CommandList list_;
};

const Plan& GpuCompiler::plan(const Instance& instance) {
  const auto same_graph = [&](const CachedPlan& cached) { return cached.graph == instance.graph; };
  const auto serves = [&](const CachedPlan& cached) {
    return same_graph(cached) && all_hold(cached.plan.guards, instance.symbols);
  };
  if (const CachedPlan* cached = plans_.find(serves)) return cached->plan;
  // Fusion does not depend on sizes.
  const CachedPlan* sibling = plans_.find(same_graph);
  auto fusion = sibling != nullptr ? sibling->plan.fusion
                                   : std::make_shared<const Fusion>(fuse(*instance.graph, target_));
  return plans_.add({instance.graph, make_plan(std::move(fusion), target_, instance.symbols)}).plan;
}

CommandList GpuCompiler::record(const Instance& instance) {
  return Recorder(*this, plan(instance), instance.symbols).record();
}

std::uint32_t GpuCompiler::shader_id(const std::string& text) {
  const auto [entry, added] = shader_ids_.try_emplace(text, shaders_.size());
  if (added) shaders_.push_back(&entry->first);
  return entry->second;
}

// Keyed by the whole expression, so that the graphs of one model share their weights.
std::uint32_t GpuCompiler::weight_id(Weight weight) {
  const auto [entry, added] =
      weight_ids_.try_emplace({weight.fusion->graph[weight.node].fingerprint, weight.shape}, weights_.size());
  if (added) weights_.push_back(std::move(weight));
  return entry->second;
}

Tensor GpuCompiler::weight(std::uint32_t id) const {
  const Weight& wanted = weights_.at(id);
  Tensor value = evaluate_constant(wanted.fusion->graph, wanted.node);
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
  if (node->shape != to_shape(wanted.shape)) return std::nullopt;
  if (node->op == Op::reshape) node = &graph[node->operands[0]];
  if (node->op != Op::weight) return std::nullopt;
  return std::pair(node->range, product(wanted.shape) * byte_width(node->dtype));
}

}  // namespace weft
