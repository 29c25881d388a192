#include "lower/plan.h"

#include "emit/wgsl.h"
#include "kernels/taps.h"
#include "lower/schedule.h"

namespace weft {
namespace {

// Runs the group's template, and says which one that was.
std::string build(Fused& k, const Target& target, Guards& guards) {
  const FoldGrid fold = [&](const Expr& groups) { return !guards.at_most(groups, target.groups_per_axis); };
  if (k.group.anchor < 0 || is_window(k.graph, k.anchor())) {
    map_template(k, fold);
    if (k.group.anchor < 0) return "map";
    return str("{} {}", k.anchor().op == Op::conv ? "depthwise" : "pool", window_shape(k.anchor()));
  }
  const Node& node = k.anchor();
  if (node.op == Op::matmul || node.op == Op::conv) {
    const ContractSize size = contract_size(k);
    const ContractSchedule s = choose_schedule(size, target, guards);
    contract_template(k, s, fold);
    return str("{} batch={} m={} n={} k={} taps={} tile={}x{} threads={}x{}x{}", node.op, size.batch,
               size.rows, size.columns, size.depth, size.taps, s.rows, s.quads * 4, s.threads_down,
               s.threads_across, s.slices);
  }
  const RowSchedule s = choose_schedule(row_size(k.graph, node), target, guards);
  row_template(k, s, fold);
  return str("{} axes={} threads={}x{}", node.op, node.axes, s.rows_per_group, s.threads_per_row);
}

}  // namespace

Plan make_plan(std::shared_ptr<const Fusion> fusion, const Target& target, const Ints& symbols) {
  Plan plan{.fusion = std::move(fusion)};
  Guards guards(symbols);
  for (const Fusion::Step& step : plan.fusion->steps) {
    Plan::Dispatch& dispatch = plan.dispatches.emplace_back();
    if (product(plan.fusion->graph[step.group.root].shape) == 0) continue;
    Fused k(plan.fusion->graph, plan.fusion->storage, step.group);
    dispatch.description = build(k, target, guards);
    const ir::Kernel kernel = k.b.finish();
    dispatch.shader = print_wgsl(kernel);
    for (const ir::Binding& binding : kernel.bindings) dispatch.tensors.push_back(binding.tensor);
    dispatch.uniforms = kernel.uniforms;
    dispatch.groups = kernel.groups;
  }
  plan.guards = guards.conditions();
  return plan;
}

}  // namespace weft
