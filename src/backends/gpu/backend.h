// What a GPU's backend adds to a plain one: how its kernels become shaders, and where its tensors lie.
#pragma once

#include "backends/gpu/emit/shaders.h"
#include "backends/gpu/guards.h"
#include "backends/gpu/target.h"
#include "plan/backend.h"
#include "plan/memory.h"

namespace weft {

struct GpuBackend : Backend {
  Target target;
  // Another fusion of the same graph, if one suits these sizes better.
  std::optional<Fusion> (*refine)(const Fusion&, const GpuBackend&, Guards&) = nullptr;
  // Chooses a group's template and schedule, and builds its dispatches.
  void (*build)(Fused&, const Target&, Guards&) = nullptr;
  Shader (*print)(const ir::Kernel&) = nullptr;
  // Hears of each shader as soon as it is made, so that a host may compile it while the plan goes on.
  void (*on_shader)(const Shader&) = nullptr;
  // For a tensor that the caller has not placed. Without this it is a buffer.
  Texture (*texture_of)(const Storage&, bool shared, const Target&, Guards&) = nullptr;
  // If the sizes are open, no shader may depend on the layout, as the next may differ.
  MemoryPlan (*lay_out)(const std::vector<Lifetime>&, const Limits&, bool has_open_sizes) = nullptr;
  // A tensor may lie in more room than it needs. Then caches grow in place, and a layout serves many sizes.
  bool allows_spare_room = false;
};

// For `storage_of`: a filter's rows are lengthened to whole vectors.
Storage with_filter_rows(Storage weight, const Graph& graph, NodeId id, const Uses& uses);

}  // namespace weft
