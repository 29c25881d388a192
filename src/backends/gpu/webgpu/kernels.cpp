#include "backends/gpu/webgpu/kernels.h"

#include "plan/kernel_parts.h"
#include "plan/split.h"

namespace weft {
namespace {

const CompositeKernel* kernel_for(Op op) {
#define WEFT_KERNEL(name, kernel) \
  if (op == Op::name) return &(kernel);
#include "backends/gpu/webgpu/composites.def"
#undef WEFT_KERNEL
  return nullptr;
}

std::string schedule_text(const ContractSchedule& s) {
  const std::string team = str("{}x{}x{}", s.threads_down, s.threads_across, s.split_k);
  const std::string staged = !s.staged ? ""
                                       : str(" staged={}{}", s.iteration_steps() * 4, s.f16 ? " f16" : "") +
                                             (s.scales ? " scaled" : "");
  if (s.matrix > 0) return str("matrices={}x{} subgroups={}{}", s.rows, s.quads, team, staged);
  return str("tile={}x{} threads={}{}", s.rows, s.quads * 4, team, staged);
}

void build_product(Fused& k, const Target& target, Guards& guards) {
  const bool is_plain = !k.group.is_exact && !k.group.rounds_factors;
  if (const auto bands = is_plain ? choose_winograd(k.graph, k.anchor(), target, guards) : std::nullopt) {
    return winograd_template(k, *bands, grid_folder(target, guards),
                             str("{} winograd {}", describe_anchor(k), schedule_text(bands->product)));
  }
  const ContractSchedule s = choose_schedule(contract_size(k.graph, k.storage, k.anchor()),
                                             factors_of(k.graph, k.storage, k.group, target), target, guards);
  contract_template(k, s, grid_folder(target, guards));
  k.end_dispatch(str("{}{}{} {}", describe_anchor(k), k.group.twin >= 0 ? " twice" : "",
                     k.group.norm >= 0 ? " with its norm" : "", schedule_text(s)));
}

void build_rows(Fused& k, const Target& target, Guards& guards) {
  const RowSchedule s = choose_schedule(row_size(k.graph, k.anchor()), target, guards);
  row_template(k, s, grid_folder(target, guards));
  k.end_dispatch(str("{} threads={}x{}", describe_anchor(k), s.rows_per_group, s.threads_per_row));
}

void build_layer_norm(Fused& k, const Target& target, Guards& guards) {
  const Dim rows = product(part_of(k.graph, k.anchor(), false));
  if (!has_few_long_rows(rows, product(part_of(k.graph, k.anchor(), true)), target, guards)) {
    return build_rows(k, target, guards);
  }
  spread_norm_template(k, target.resident_threads, target.threads, grid_folder(target, guards),
                       describe_anchor(k));
}

bool takes_attention(const Graph& graph, const Node& node, const Target& target) {
  const AttentionSize size = attention_size(graph, node);
  // So wide a head leaves room for few rows in a workgroup, and its scores are little beside its products.
  // They go through memory, if that is at most this much. Where the sizes are open, it is so until a call
  // outgrows a binding.
  constexpr std::int64_t kWideHead = 256;
  constexpr Limits kFewScores{.binding_bytes = 128 << 20};
  const Node scores{.dtype = node.dtype, .shape = {size.batch, size.rows, size.keys}};
  const bool is_wide = (size.depth - kWideHead - 1).is_nonnegative();
  return node.dtype == DType::f32 && size.depth != 0 && std::ssize(node.operands) + 2 <= target.bindings &&
         (!is_wide || is_too_large(scores, kFewScores));
}

void build_attention(Fused& k, const Target& target, Guards& guards) {
  const AttentionSize size = attention_size(k.graph, k.anchor());
  const AttentionSchedule s = choose_schedule(size, k.group.rounds_factors, target, guards);
  attention_template(k, s, grid_folder(target, guards),
                     str("attention batch={} rows={} keys={} depth={} block={}x{} threads={}x{}{}",
                         size.batch, size.rows, size.keys, size.depth, s.tile_rows(), s.block_keys(),
                         s.threads_down, s.threads_across, s.matrix > 0 ? " matrices" : ""));
}

}  // namespace

const CompositeKernel kRowKernel{.build = build_rows};
const CompositeKernel kLayerNormKernel{.build = build_layer_norm, .scratch_bindings = 1};
const CompositeKernel kAttentionKernel{
    .supports = takes_attention, .build = build_attention, .scratch_bindings = 1};

// Rounding adds far less error than quantising has put in such weights.
Factors factors_of(const Graph& graph, const StorageMap& storage, const Group& group, const Target& target) {
  if (group.rounds_factors) return Factors::round;
  const Node& node = graph[group.anchor];
  if (!target.rounds_quantised || !target.has_matrix_units || node.op != Op::matmul || group.is_exact ||
      group.norm >= 0) {
    return Factors::keep;
  }
  const ContractSize size = contract_size(graph, storage, node);
  if (size.batch != 1 || !size.right_is_packed || !size.right_is_transposed ||
      !size.depth.is_multiple_of(4)) {
    return Factors::keep;
  }
  const auto holds_codes = [&](NodeId id) { return graph[id].is_constant && !is_float(graph[id].dtype); };
  const bool is_quantised =
      std::ranges::any_of(parts_of(graph, storage, {.roots = {node.operands[1]}}).read, holds_codes);
  // Beside what it reads, it binds its result and its scales.
  const bool binds = std::ssize(parts_of(graph, storage, group).read) + 2 <= target.bindings;
  return is_quantised && binds ? Factors::scale_and_round : Factors::keep;
}

bool has_kernel(const Graph& graph, const Node& composite, const Target& target) {
  const CompositeKernel* kernel = kernel_for(composite.op);
  if (kernel == nullptr) return false;
  // Splitting knows how to cut these, but any other composite only once it is expanded.
  const Limits most{.binding_bytes = target.binding_bytes};
  const bool is_cut = is_normalisation(composite.op) || composite.op == Op::scatter_along;
  if (!is_cut && is_too_large(composite, most)) return false;
  return kernel->supports == nullptr || kernel->supports(graph, composite, target);
}

int own_bindings(const Node& anchor, int results) {
  const CompositeKernel* kernel = kernel_for(anchor.op);
  if (kernel == nullptr) return results;
  return kernel->own_bindings > 0 ? kernel->own_bindings : kernel->scratch_bindings + results;
}

void build_kernel(Fused& k, const Target& target, Guards& guards) {
  if (k.group.anchor >= 0) {
    const Node& node = k.anchor();
    if (const CompositeKernel* kernel = kernel_for(node.op)) return kernel->build(k, target, guards);
    if (is_contraction(k.graph, node)) return build_product(k, target, guards);
    if (node.op == Op::reduce && !target.has_short_reductions) return build_rows(k, target, guards);
  }
  map_template(k, grid_folder(target, guards));
  k.end_dispatch(describe_anchor(k));
}

// A grid of two axes is right for any number of workgroups.
FoldGrid grid_folder(const Target& target, Guards& /*guards*/) {
  return [&](const Expr& groups) { return !(target.groups_per_axis - groups).is_nonnegative(); };
}

}  // namespace weft
