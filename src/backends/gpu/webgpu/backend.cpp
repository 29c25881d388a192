#include "backends/gpu/webgpu/backend.h"

#include "backends/gpu/ir/elements.h"
#include "backends/gpu/passes.h"
#include "backends/gpu/schedule/vendors.h"
#include "backends/gpu/webgpu/kernels.h"
#include "backends/gpu/webgpu/one_row.h"
#include "backends/gpu/webgpu/precision.h"
#include "base/math.h"
#include "passes/rewrite.h"
#include "plan/find_attention.h"
#include "plan/join_products.h"
#include "plan/phases.h"
#include "plan/split.h"
#include "weights/packed.h"

namespace weft {
namespace {

// A matrix reads well along either axis, so it goes from its file as it is. A filter's taps must come first.
std::optional<Graph> pack_weights(const Graph& graph, const Backend&) {
  return keep_weights_packed(graph, [](Value codes, Op product) {
    return product == Op::conv ? std::optional(retile(codes)) : std::nullopt;
  });
}

// Each phase may be a dispatch, which the zeros of a narrow layer do not repay.
std::optional<Graph> skip_zeros_of_convolutions(const Graph& graph, const Backend&) {
  const auto is_wide = [](const Graph& own, const Node& node) {
    constexpr std::int64_t kLeastWeights = 256;
    if (node.op != Op::conv || !own[node.operands[1]].is_constant) return false;
    const Shape& filter = own[node.operands[1]].shape;
    return (filter.end()[-2] * filter.back()).constant() / groups_of(node) >= kLeastWeights;
  };
  const auto may_have_zeros = [&](NodeId id) {
    const Node& node = graph[id];
    return is_wide(graph, node) &&
           (graph[node.operands[0]].op == Op::gather ||
            std::ranges::any_of(window_of(node), [](const WindowAxis& axis) { return axis.spread > 1; }));
  };
  if (std::ranges::none_of(range(0, graph.size()), may_have_zeros)) return std::nullopt;
  return rewrite(graph, [&](Value x, const Rewriter&) {
    return is_wide(*x.graph, x.node()) ? split_into_phases(without_repeats(x)) : x;
  });
}

// A thread's tile takes four columns at a time.
std::optional<Graph> retile_right_operands(const Graph& graph, const Backend&) {
  return rewrite(graph, [](Value x, const Rewriter&) {
    if (x.node().is_constant || x.op() != Op::matmul) return x;
    return with_operands(x, {x.operand(0), below_batch_broadcast(x.operand(1), retile)});
  });
}

Storage buffer_storage(const Fusion& fusion, NodeId id, const Uses& uses) {
  const Node& node = fusion.graph[id];
  if (fusion.is_weight[id]) return with_filter_rows({node.dtype, node.shape}, fusion.graph, id, uses);
  return {unpacked_type(node.dtype), node.shape};
}

// A compute shader cannot read a texture that it was given to write, or write part of a texel.
bool writes_texture(const Node& node, const Uses& uses, Format format) {
  return uses.readers.empty() && uses.outputs == 1 &&
         (channels(format) == 1 || (node.op == Op::matmul && node.shape.back().is_multiple_of(4)));
}

// A convolution reads each pixel many times, so it pays to bring the channels together first.
bool has_scattered_channels(const Fusion& fusion, const Node& node) {
  return node.op == Op::conv && fusion.graph[node.operands[0]].shape.back().is_multiple_of(4) &&
         !loads_as_vector(fusion.graph, fusion.storage, node.operands[0], node.rank() - 1);
}

}  // namespace

Target webgpu_target(std::string_view vendor, int storage_buffers, std::int64_t binding_bytes) {
  Target target = tuned_for(vendor);
  // A kernel gains little from more bindings than this.
  target.bindings = std::min(storage_buffers, 16);
  target.binding_bytes = std::min(binding_bytes, kMaxTensorBytes);
  return target;
}

void use_matrices(Target& target, int side, int subgroup) {
  target.matrix = side;
  target.subgroup = subgroup;
}

GpuBackend webgpu_backend(const Target& target) {
  GpuBackend backend;
  backend.supports = [target](const Graph& graph, const Node& node) {
    return has_kernel(graph, node, target);
  };
  backend.limits = {.bindings = target.bindings, .binding_bytes = target.binding_bytes};
  backend.passes = {find_attention, join_products, skip_zeros_of_convolutions,
                    fit_to_shaders, pack_weights,  split_large_tensors};
  if (target.retiling == Retiling::always) backend.passes.push_back(retile_right_operands);
  backend.passes.push_back(hide_step_offsets);
  backend.fusion = {.storage_of = buffer_storage,
                    .writes_texture = writes_texture,
                    .stores_view = has_scattered_channels,
                    .own_bindings = own_bindings,
                    .finish = target.f16 ? mark_f16_products : mark_exact_products};
  backend.target = target;
  backend.refine = fuse_one_row;
  backend.build = build_kernel;
  backend.print = print_wgsl;
  backend.lay_out = [](const std::vector<Lifetime>& tensors, const Limits& most, bool has_open_sizes) {
    return plan_memory(tensors, most.binding_bytes, !has_open_sizes);
  };
  backend.allows_spare_room = true;
  return backend;
}

}  // namespace weft
