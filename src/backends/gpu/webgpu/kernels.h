// Which template and which schedule each group gets on WebGPU.
#pragma once

#include "backends/gpu/schedule/schedule.h"

namespace weft {

struct CompositeKernel {
  // It is asked before any size is known. Without it, the kernel takes every node of its op.
  bool (*supports)(const Graph&, const Node&, const Target&) = nullptr;
  // It ends each dispatch with Fused::end_dispatch.
  void (*build)(Fused&, const Target&, Guards&) = nullptr;
  // The most scratch tensors that one dispatch binds beside the operands and the results.
  int scratch_bindings = 0;
  // In place of that, if no dispatch binds every result: the most that one binds beside the operands.
  int own_bindings = 0;
};

#define WEFT_KERNEL(op, kernel) extern const CompositeKernel kernel;  // NOLINT
#include "backends/gpu/webgpu/composites.def"
#undef WEFT_KERNEL

Factors factors_of(const Graph& graph, const StorageMap& storage, const Group& group, const Target& target);
bool has_kernel(const Graph& graph, const Node& composite, const Target& target);
int own_bindings(const Node& anchor, int results);
void build_kernel(Fused& k, const Target& target, Guards& guards);

FoldGrid grid_folder(const Target& target, Guards& guards);

}  // namespace weft
