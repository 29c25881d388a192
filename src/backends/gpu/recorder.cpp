#include "backends/gpu/recorder.h"

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "backends/gpu/arena_tensors.h"
#include "base/math.h"

namespace weft {
namespace {

using Space = CommandList::Space;

std::uint32_t as_word(std::int64_t value) { return static_cast<std::uint32_t>(value); }
std::string origin_of(const Node& node) { return node.origin ? *node.origin : "an input"; }
std::int64_t elements_in(std::span<const Dim> shape, const Ints& symbols) {
  std::int64_t count = 1;
  for (const Dim& size : shape) count = checked_mul(count, size.evaluate(symbols));
  return count;
}
std::int64_t uniform_bytes(const Plan::Dispatch& planned) {
  return buffer_bytes(std::ssize(planned.uniforms) * 4);
}

// Which of the graph's outputs a kernel's own tensor is, or -1 if it lies in an arena.
int output_of(const Fusion::Step& step, std::size_t position) {
  return position < step.outputs.size() ? step.outputs[position] : -1;
}

std::uint64_t hash_sizes(const Plan& plan, std::size_t step) {
  const Fusion::Step& fused = plan.fusion->steps[step];
  const auto& [own, dispatches] = plan.kernels[step];
  Hasher hasher;
  for (const NodeId root : fused.group.roots) hasher.add(product(plan.fusion->graph[root].shape).hash());
  for (std::size_t i = 0; i < own.size(); ++i) {
    hasher.add(output_of(fused, i) < 0 ? byte_width(own[i].dtype) : 0).add(product(own[i].shape).hash());
  }
  for (const Plan::Dispatch& planned : dispatches) {
    hasher.add(planned.groups.hash()).add(planned.uniforms.size());
    for (const Expr& value : planned.uniforms) hasher.add(value.hash());
    for (const Dim& factor : planned.terms) hasher.add(factor.hash());
  }
  return hasher.value();
}

// The positions of the bindings that lie in a buffer which the dispatch writes.
std::vector<std::size_t> in_written_memory(const Plan::Dispatch& planned,
                                           const std::vector<CommandList::Binding>& bound) {
  std::vector<std::size_t> positions;
  for (std::size_t written = 0; written < bound.size(); ++written) {
    for (std::size_t i = 0; planned.bindings[written].is_written && i < bound.size(); ++i) {
      if (bound[i].space == bound[written].space && bound[i].index == bound[written].index) {
        positions.push_back(i);
      }
    }
  }
  return positions;
}

// Of a dispatch that would take so many submits whole.
std::uint32_t part_of(const CommandList::Dispatch& dispatch, double submits) {
  std::int64_t all = std::int64_t{dispatch.groups_x} * dispatch.groups_y;
  if (all == 0) {
    for (const CommandList::Binding& binding : dispatch.bindings) {
      if (binding.space != Space::uniforms) all = binding.texture.height;
    }
  }
  if (submits <= 1 || all == 0) return as_word(all);
  // Even parts, so that the last still fills the GPU.
  const auto most =
      std::clamp<std::int64_t>(std::llround(std::floor(static_cast<double>(all) / submits)), 1, ir::kGridRow);
  return as_word(ceil_div(all, ceil_div(all, most)));
}

// The nodes whose elements a kernel may number in one run. That leaves the terms of a sum which are computed
// as it reads them: those have an index for each axis, and so may be more than an i32 counts.
std::vector<bool> numbered_nodes(const Fusion& fusion) {
  const Graph& graph = fusion.graph;
  std::vector<bool> numbered = fusion.is_weight;
  for (const Fusion::Step& step : fusion.steps) {
    for (const NodeId root : step.group.roots) numbered[root] = true;
  }
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (!is_elementwise(node.op) && node.op != Op::gather && node.op != Op::broadcast) numbered[id] = true;
    if (node.op == Op::reduce) {
      const Dim terms = product(permuted(graph[node.operands[0]].shape, node.as<attr::Reduce>().axes));
      if (terms.is_constant() && terms.constant() <= INT32_MAX) continue;
    }
    for (const NodeId operand : node.operands) numbered[operand] = numbered[operand] || numbered[id];
  }
  return numbered;
}

}  // namespace

Recorder::Recorder(Plan plan, const GpuBackend& backend) : plan_(std::move(plan)), backend_(&backend) {
  const Graph& graph = plan_.fusion->graph;
  std::unordered_set<std::uint64_t> counts;
  const std::vector<bool> numbered = numbered_nodes(*plan_.fusion);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (numbered[id] && counts.insert(product(graph[id].shape).hash()).second) sized_.push_back(id);
  }
  std::unordered_map<std::uint64_t, std::size_t> positions;
  for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
    const auto [entry, is_new] = positions.try_emplace(hash_sizes(plan_, i), kinds_.size());
    kind_of_.push_back(entry->second);
    if (!is_new) continue;
    Kind& kind = kinds_.emplace_back(Kind{.first_step = i, .room = Ints(plan_.kernels[i].own.size())});
    for (const Plan::Dispatch& planned : plan_.kernels[i].dispatches) {
      const std::int64_t offset = round_up(std::ssize(list_.uniforms) * 4, kBindingAlignment);
      kind.uniforms_offsets.push_back(as_word(offset));
      if (!planned.uniforms.empty()) list_.uniforms.resize((offset + uniform_bytes(planned)) / 4);
    }
  }
}

CommandList& Recorder::record(const Ints& symbols, const Numbering& numbering) {
  symbols_ = symbols;
  check_addresses();
  size_boundary();
  // A failure leaves no layout to keep.
  const std::uint32_t layout = std::exchange(list_.layout, 0);
  if (make_room() || layout == 0 || !backend_->allows_spare_room) {
    list_dispatches(numbering);
    list_.layout = numbering.new_layout();
  } else {
    list_.layout = layout;
  }
  size_dispatches();
  return list_;
}

std::int64_t Recorder::count(NodeId id) const { return elements_in(plan_.fusion->graph[id].shape, symbols_); }

// Even a tensor that is never stored may be addressed by i32s.
void Recorder::check_addresses() const {
  for (const NodeId id : sized_) {
    if (count(id) < std::int64_t{1} << 31) continue;
    unsupported("{} has {} elements, and the GPU addresses fewer than 2^31.",
                origin_of(plan_.fusion->graph[id]), count(id));
  }
}

// The whole of a buffer or a texture that just holds the node.
CommandList::Binding Recorder::whole(Space space, std::int64_t index, NodeId id,
                                     const Storage& storage) const {
  const std::int64_t bytes = buffer_bytes(elements_in(storage.shape, symbols_) * byte_width(storage.dtype));
  if (bytes > backend_->limits.binding_bytes) {
    unsupported(
        "{} needs a tensor of {} bytes, and this GPU binds at most {}. Use smaller inputs, or the cpu "
        "device.",
        origin_of(plan_.fusion->graph[id]), bytes, backend_->limits.binding_bytes);
  }
  Binding binding{.space = space, .index = as_word(index), .bytes = as_word(bytes)};
  if (const std::optional<Texture>& texture = storage.texture) {
    const std::int64_t width = std::max<std::int64_t>(texture->width().evaluate(symbols_), 1);
    const std::int64_t height = ceil_div(storage.texels(texture->format).evaluate(symbols_), width);
    binding.texture = {texture->format, width, std::max<std::int64_t>(height, 1)};
  }
  return binding;
}

CommandList::Binding Recorder::own_tensor(std::size_t step, std::size_t position) const {
  const Fusion::Step& fused = plan_.fusion->steps[step];
  const int output = output_of(fused, position);
  return whole(output < 0 ? Space::arena : Space::output, std::max(output, 0), fused.group.root(),
               plan_.kernels[step].own[position]);
}

void Recorder::size_boundary() {
  const Fusion& fusion = *plan_.fusion;
  const Graph& graph = fusion.graph;
  list_.inputs.resize(graph.inputs.size());
  for (std::int64_t i = 0; i < std::ssize(graph.inputs); ++i) {
    if (const std::optional<Storage>& storage = plan_.storage[graph.inputs[i]]) {
      list_.inputs[i] = whole(Space::input, i, graph.inputs[i], *storage);
    }
  }
  list_.outputs.resize(graph.outputs.size());
  for (std::size_t i = 0; i < fusion.steps.size(); ++i) {
    const std::vector<int>& outputs = fusion.steps[i].outputs;
    for (std::size_t r = 0; r < outputs.size(); ++r) {
      if (outputs[r] >= 0) list_.outputs[outputs[r]] = own_tensor(i, r);
    }
  }
  list_.caches.clear();
  for (const auto [input, output] : fusion.caches) {
    const auto [rows, pitch] = room_of(graph[graph.outputs[output]], backend_->limits, symbols_);
    list_.caches.push_back({as_word(input), as_word(output), as_word(rows), as_word(pitch)});
  }
}

// Whether the last layout will not do. A tensor that has outgrown one may well grow again.
bool Recorder::make_room() {
  constexpr std::int64_t kDoubledBytes = 1 << 20;
  bool changes = false;
  for (Kind& kind : kinds_) {
    const Fusion::Step& step = plan_.fusion->steps[kind.first_step];
    const bool is_empty = std::ranges::all_of(step.group.roots, [&](NodeId id) { return count(id) == 0; });
    changes = std::exchange(kind.is_empty, is_empty) != is_empty || changes;
    for (std::size_t i = 0; i < kind.room.size(); ++i) {
      const std::int64_t bytes = output_of(step, i) < 0 ? own_tensor(kind.first_step, i).bytes : 0;
      if (bytes <= kind.room[i]) continue;
      const std::int64_t spare =
          kind.room[i] == 0 ? 0 : std::max(std::min(bytes, kDoubledBytes), round_up(bytes / 4, kBufferGrain));
      kind.room[i] = bytes + spare <= backend_->limits.binding_bytes ? bytes + spare : bytes;
      changes = true;
    }
  }
  return changes;
}

Recorder::Places Recorder::place_tensors() {
  const Fusion& fusion = *plan_.fusion;
  Places places;
  ArenaTensors tensors;
  for (std::size_t i = 0; i < fusion.steps.size(); ++i) {
    std::vector<Binding>& own = places.own.emplace_back();
    for (const std::int64_t room : kinds_[kind_of_[i]].room) {
      Binding& needed = own.emplace_back(own_tensor(i, own.size()));
      if (needed.space == Space::arena && backend_->allows_spare_room) needed.bytes = as_word(room);
    }
    tensors.add(fusion.steps[i].group, plan_.kernels[i], own);
  }
  const bool has_open_sizes =
      std::ranges::any_of(sized_, [&](NodeId id) { return !is_static(fusion.graph[id].shape); });
  const MemoryPlan memory = backend_->lay_out(tensors.lifetimes, backend_->limits, has_open_sizes);
  list_.peak_live_bytes = peak_live_bytes(tensors.lifetimes);
  list_.arenas.clear();
  for (std::size_t i = 0; i < memory.arena_bytes.size(); ++i) {
    list_.arenas.push_back({.space = Space::arena,
                            .index = static_cast<std::uint32_t>(i),
                            .bytes = as_word(memory.arena_bytes[i]),
                            .texture = memory.textures.empty() ? TextureSize() : memory.textures[i]});
  }

  for (std::size_t i = 0; i < list_.inputs.size(); ++i) {
    places.nodes[fusion.graph.inputs[i]] = list_.inputs[i];
  }
  for (const Variable& cache : fusion.caches) {
    places.nodes[fusion.graph.outputs[cache.output]] = list_.outputs[cache.output];
  }
  auto next = memory.places.begin();
  for (std::size_t i = 0; i < fusion.steps.size(); ++i) {
    for (Binding& binding : places.own[i]) {
      if (binding.space != Space::arena) continue;
      binding.index = as_word(next->arena);
      binding.offset = as_word(next++->offset);
    }
    const Group& group = fusion.steps[i].group;
    for (std::size_t r = 0; !group.is_copy && r < group.roots.size(); ++r) {
      places.nodes[group.roots[r]] = places.own[i][r];
    }
  }
  return places;
}

void Recorder::list_dispatches(const Numbering& numbering) {
  const Places places = place_tensors();
  const auto of_node = [&](NodeId id) {
    if (const auto known = places.nodes.find(id); known != places.nodes.end()) return known->second;
    const std::optional<Storage>& storage = plan_.storage[id];
    if (!storage) fail(ErrorCode::internal, "internal error: a kernel reads %{}, which is not in memory", id);
    return whole(Space::weight, numbering.weight(id, sizes_of(storage->shape)), id, *storage);
  };
  list_.dispatches.clear();
  for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
    const Kind& kind = kinds_[kind_of_[i]];
    if (kind.is_empty) continue;
    auto offset = kind.uniforms_offsets.begin();
    for (const Plan::Dispatch& planned : plan_.kernels[i].dispatches) {
      CommandList::Dispatch& dispatch = list_.dispatches.emplace_back();
      for (const ir::Binding& binding : planned.bindings) {
        const auto [id, is_own] = binding.tensor;
        dispatch.bindings.push_back(is_own ? places.own[i][id] : of_node(id));
      }
      dispatch.shader = numbering.shader(planned.shader->text(in_written_memory(planned, dispatch.bindings)));
      const Binding uniforms{Space::uniforms, 0, *offset++, as_word(uniform_bytes(planned))};
      if (!planned.uniforms.empty()) dispatch.bindings.push_back(uniforms);
    }
  }
}

void Recorder::size_dispatches() {
  Ints groups;
  std::vector<double> shares;       // of what one submit may do
  std::vector<std::size_t> starts;  // of each kind's groups
  for (const Kind& kind : kinds_) {
    starts.push_back(groups.size());
    if (kind.is_empty) continue;
    auto offset = kind.uniforms_offsets.begin();
    for (const Plan::Dispatch& planned : plan_.kernels[kind.first_step].dispatches) {
      groups.push_back(planned.groups.evaluate(symbols_));
      shares.push_back(count_terms(planned.terms, symbols_) / backend_->target.submit_terms);
      // Addresses wrap as the GPU's integers do, so a term that overflows still gives the right sum.
      std::size_t word = *offset++ / 4;
      for (const Expr& value : planned.uniforms) list_.uniforms[word++] = as_word(value.evaluate(symbols_));
    }
  }
  starts.push_back(groups.size());
  auto dispatch = list_.dispatches.begin();
  // The first submit ends early, so that the GPU starts while a browser is still checking the next.
  double submitted = 0;
  bool is_first = true;
  for (const std::size_t kind : kind_of_) {
    for (std::size_t i = starts[kind]; i < starts[kind + 1]; ++i, ++dispatch) {
      const std::int64_t all = groups[i];
      const std::int64_t across =
          all > backend_->target.groups_per_axis ? std::min<std::int64_t>(all, ir::kGridRow) : all;
      dispatch->groups_x = as_word(across);
      dispatch->groups_y = all == 0 ? 0 : as_word(ceil_div(all, across));
      for (Binding& binding : dispatch->bindings) {
        if (binding.space == Space::input) binding = list_.inputs[binding.index];
        if (binding.space == Space::output) binding = list_.outputs[binding.index];
      }
      const bool is_new = submitted + shares[i] > 1 || (is_first && submitted > 1.0 / 16);
      dispatch->part = is_new ? part_of(*dispatch, shares[i]) : 0;
      submitted = is_new ? std::min(shares[i], 1.0) : submitted + shares[i];
      is_first = is_first && !is_new;
    }
  }
}

}  // namespace weft
