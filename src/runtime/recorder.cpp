#include "runtime/recorder.h"

#include "base/math.h"
#include "emit/shaders.h"
#include "lower/memory.h"

namespace weft {
namespace {

class Recorder {
 public:
  Recorder(const Plan& plan, const Target& target, const Ints& symbols, const Numbering& numbering)
      : plan_(plan),
        steps_(plan.fusion->steps),
        graph_(plan.fusion->graph),
        target_(target),
        symbols_(symbols),
        numbering_(numbering) {}

  CommandList record() {
    check_addresses();
    place_boundary();
    place_temporaries();
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (count(steps_[i].group.root) > 0) add_dispatch(steps_[i], plan_.dispatches[i]);
    }
    return std::move(list_);
  }

 private:
  using Space = CommandList::Space;
  using Binding = CommandList::Binding;

  static std::uint32_t word(std::int64_t value) { return static_cast<std::uint32_t>(value); }
  std::int64_t count(NodeId id) const { return product(sizes_of(graph_[id].shape, symbols_)); }
  std::string origin(NodeId id) const { return graph_[id].origin ? *graph_[id].origin : "an input"; }

  // Even a tensor that is never stored is addressed by i32s.
  void check_addresses() const {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (count(id) < std::int64_t{1} << 31) continue;
      unsupported("{} has {} elements, and the GPU addresses fewer than 2^31.", origin(id), count(id));
    }
  }

  // The whole of a buffer or a texture that just holds the node.
  Binding whole(Space space, std::int64_t index, NodeId id, const Storage& storage) const {
    const std::int64_t bytes =
        buffer_bytes(product(sizes_of(storage.shape, symbols_)) * byte_width(storage.dtype));
    if (bytes > target_.binding_bytes) {
      unsupported(
          "{} needs a tensor of {} bytes, and this GPU binds at most {}. Use smaller inputs, or the cpu "
          "device.",
          origin(id), bytes, target_.binding_bytes);
    }
    Binding binding{.space = space, .index = word(index), .bytes = word(bytes)};
    if (const std::optional<Texture>& texture = storage.texture) {
      const std::int64_t width = std::max<std::int64_t>(texture->width().evaluate(symbols_), 1);
      const std::int64_t height = ceil_div(storage.texels(texture->format).evaluate(symbols_), width);
      binding.texture = {texture->format, width, std::max<std::int64_t>(height, 1)};
    }
    return binding;
  }

  void place_boundary() {
    list_.inputs.resize(graph_.inputs.size());
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      const NodeId id = graph_.inputs[i];
      if (const std::optional<Storage>& storage = plan_.storage[id]) {
        list_.inputs[i] = placed_[id] = whole(Space::input, static_cast<std::int64_t>(i), id, *storage);
      }
    }
    list_.outputs.resize(graph_.outputs.size());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const auto& [group, output] = steps_[i];
      if (output < 0) continue;
      list_.outputs[output] = whole(Space::output, output, group.root, plan_.dispatches[i].result);
      if (!group.is_copy) placed_[group.root] = list_.outputs[output];
    }
  }

  void place_temporaries() {
    std::vector<Lifetime> lifetimes;
    std::unordered_map<NodeId, int> temporaries;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      const NodeId root = steps_[i].group.root;
      const Binding needed = whole(Space::arena, 0, root, plan_.dispatches[i].result);
      Lifetime lifetime{.bytes = needed.bytes, .first = i, .last = i, .texture = needed.texture};
      for (const NodeId tensor : plan_.dispatches[i].tensors) {
        const auto read = temporaries.find(tensor);
        if (read == temporaries.end()) continue;
        lifetimes[read->second].last = i;
        lifetime.apart_from.push_back(read->second);
      }
      if (steps_[i].output >= 0) continue;
      temporaries[root] = static_cast<int>(lifetimes.size());
      lifetimes.push_back(std::move(lifetime));
      placed_[root] = needed;
    }
    const MemoryPlan memory =
        target_.draws ? plan_textures(lifetimes) : plan_memory(lifetimes, target_.binding_bytes);
    list_.peak_live_bytes = peak_live_bytes(lifetimes);
    for (std::size_t i = 0; i < memory.arena_bytes.size(); ++i) {
      list_.arenas.push_back({.space = Space::arena,
                              .index = static_cast<std::uint32_t>(i),
                              .bytes = word(memory.arena_bytes[i]),
                              .texture = target_.draws ? memory.textures[i] : TextureSize()});
    }
    for (const auto& [id, slot] : temporaries) {
      placed_[id].index = word(memory.places[slot].arena);
      placed_[id].offset = word(memory.places[slot].offset);
    }
  }

  Binding binding(NodeId id) const {
    if (const auto known = placed_.find(id); known != placed_.end()) return known->second;
    const std::optional<Storage>& storage = plan_.storage[id];
    if (!storage) fail(ErrorCode::internal, "internal error: a kernel reads %{}, which is not in memory", id);
    return whole(Space::weight, numbering_.weight(id, sizes_of(storage->shape)), id, *storage);
  }

  Binding uniforms(const std::vector<Expr>& values) {
    std::vector<std::uint32_t>& words = list_.uniforms;
    const std::int64_t offset = round_up(std::ssize(words) * 4, kBindingAlignment);
    const std::int64_t size = buffer_bytes(std::ssize(values) * 4);
    words.resize(offset / 4);
    // Addresses wrap as the GPU's integers do, so a term that overflows still gives the right sum.
    for (const Expr& value : values) words.push_back(word(value.evaluate(symbols_)));
    words.resize((offset + size) / 4);
    return {Space::uniforms, 0, word(offset), word(size)};
  }

  void add_dispatch(const Fusion::Step& step, const Plan::Dispatch& planned) {
    CommandList::Dispatch dispatch;
    if (!target_.draws) {
      const std::int64_t groups = planned.groups.evaluate(symbols_);
      const std::int64_t across =
          groups > target_.groups_per_axis ? std::min<std::int64_t>(groups, ir::kGridRow) : groups;
      dispatch.groups_x = word(across);
      dispatch.groups_y = word(ceil_div(groups, across));
    }
    const Binding result = step.output >= 0 ? list_.outputs[step.output] : binding(step.group.root);
    std::string shader = planned.shader;
    for (const NodeId tensor : planned.tensors) {
      const Binding bound = tensor == ir::kResult ? result : binding(tensor);
      if (tensor != ir::kResult && bound.space == result.space && bound.index == result.index) {
        shader = with_writable(std::move(shader), dispatch.bindings.size());
      }
      dispatch.bindings.push_back(bound);
    }
    dispatch.shader = numbering_.shader(shader);
    if (!planned.uniforms.empty()) dispatch.bindings.push_back(uniforms(planned.uniforms));
    list_.dispatches.push_back(std::move(dispatch));
  }

  const Plan& plan_;
  const std::vector<Fusion::Step>& steps_;
  const Graph& graph_;
  const Target& target_;
  const Ints& symbols_;
  const Numbering& numbering_;
  std::unordered_map<NodeId, Binding> placed_;  // all but the weights
  CommandList list_;
};

}  // namespace

CommandList record_plan(const Plan& plan, const Target& target, const Ints& symbols,
                        const Numbering& numbering) {
  return Recorder(plan, target, symbols, numbering).record();
}

}  // namespace weft
