#include "backends/gpu/plan.h"

#include <unordered_map>

#include "backends/gpu/kernel_cache.h"
#include "backends/gpu/textures.h"
#include "base/checkpoint.h"
#include "base/math.h"

namespace weft {
namespace {

// Gives each cache's new piece, by output. Caches of one size share a symbol, and so their kernels.
std::unordered_map<int, Storage> place_caches(Plan& plan, std::size_t first_capacity) {
  const Graph& graph = plan.fusion->graph;
  const std::vector<Variable>& caches = plan.fusion->caches;
  std::unordered_map<int, Storage> pieces;
  for (const Variable& cache : caches) {
    const Node& node = graph[graph.outputs[cache.output]];
    const std::int64_t axis = node.as<attr::Concat>().axis;
    const auto alike = std::ranges::find_if(caches, [&](const Variable& other) {
      const Node& twin = graph[graph.outputs[other.output]];
      return twin.shape == node.shape && twin.dtype == node.dtype && twin.attributes == node.attributes;
    });
    Storage storage{node.dtype, node.shape};
    storage.shape[axis] =
        Expr::symbol(static_cast<int>(first_capacity + (alike - caches.begin())), "capacity");
    plan.storage[graph.outputs[cache.output]] = storage;
    storage.first.resize(node.rank());
    storage.first[axis] = graph[node.operands[0]].shape[axis];
    pieces[cache.output] = storage;
  }
  return pieces;
}

void place_tensors(Plan& plan, const GpuBackend& backend, const Boundary& boundary, std::size_t dims,
                   Guards& guards) {
  const Fusion& fusion = *plan.fusion;
  const std::unordered_map<int, Storage> pieces = place_caches(plan, dims);
  const std::size_t first_width = dims + fusion.caches.size();
  const auto at_boundary = [&](Storage& storage, const std::vector<Placement>& list, std::size_t position) {
    if (position < list.size() && list[position].format != Format::none) {
      const std::size_t id =
          first_width + position + (&list == &boundary.outputs ? boundary.inputs.size() : 0);
      const Dim width = Expr::symbol(static_cast<int>(id), str("width{}", id - first_width));
      storage.texture = given_texture(storage, list[position].format, width, guards);
    } else if (backend.texture_of != nullptr) {
      storage.texture = backend.texture_of(storage, true, backend.target, guards);
    }
  };
  for (NodeId id = 0; id < fusion.graph.size(); ++id) {
    std::optional<Storage>& storage = plan.storage[id];
    if (storage && fusion.graph[id].op == Op::input) {
      at_boundary(*storage, boundary.inputs, fusion.graph[id].as<attr::Input>().position);
    } else if (storage && backend.texture_of != nullptr) {
      storage->texture = backend.texture_of(*storage, false, backend.target, guards);
    }
  }
  for (const auto& [group, outputs] : fusion.steps) {
    Plan::Kernel& kernel = plan.kernels.emplace_back();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Node& root = fusion.graph[group.roots[i]];
      std::optional<Storage>& stored = plan.storage[group.roots[i]];
      const int output = outputs[i];
      Storage result = pieces.contains(output) ? pieces.at(output) : Storage{root.dtype, root.shape};
      if (output >= 0) {
        at_boundary(result, boundary.outputs, output);
        if (!group.is_copy) stored = result;
      }
      kernel.own.push_back(output >= 0 ? result : stored.value_or(result));
    }
  }
}

void build(Plan::Kernel& kernel, Fused& k, const GpuBackend& backend, Guards& guards) {
  backend.build(k, backend.target, guards);
  // Scratch memory follows from a schedule, so a call that outgrows it may fit another.
  for (const Storage& scratch : std::span(k.own).subspan(k.group.roots.size())) {
    guards.at_most(product(scratch.shape), backend.limits.binding_bytes / byte_width(scratch.dtype));
  }
  kernel.own = std::move(k.own);
  for (auto& [code, description, terms] : k.dispatches) {
    // A draw needs nothing for that.
    code.runs_in_parts =
        code.groups != 0 && (!is_static(terms) || count_terms(terms, {}) > backend.target.submit_terms);
    if (code.runs_in_parts) code.uniforms.resize(round_up(std::ssize(code.uniforms) + 1, 4));
    kernel.dispatches.push_back({.shader = std::make_shared<const Shader>(backend.print(code)),
                                 .description = std::move(description),
                                 .bindings = code.bindings,
                                 .uniforms = code.uniforms,
                                 .groups = code.groups,
                                 .terms = terms});
    if (backend.on_shader != nullptr) backend.on_shader(*kernel.dispatches.back().shader);
  }
}

}  // namespace

double count_terms(const Shape& factors, const Ints& symbols) {
  double terms = factors.empty() ? 0 : 1;
  for (const Dim& factor : factors) terms *= static_cast<double>(factor.evaluate(symbols));
  return terms;
}

Ints plan_symbols(const Fusion& fusion, const Limits& most, const Ints& dims, const Boundary& boundary) {
  Ints symbols = dims;
  for (const Variable& cache : fusion.caches) {
    symbols.push_back(capacity_of(fusion.graph[fusion.graph.outputs[cache.output]], most, dims));
  }
  for (const auto* list : {&boundary.inputs, &boundary.outputs}) {
    for (const Placement& placement : *list) symbols.push_back(placement.width);
  }
  return symbols;
}

Plan make_plan(const std::shared_ptr<const Fusion>& general, const GpuBackend& backend, const Ints& symbols,
               const Boundary& boundary) {
  Guards guards(plan_symbols(*general, backend.limits, symbols, boundary),
                growing_symbols(general->graph, general->caches));
  std::optional<Fusion> refined =
      backend.refine != nullptr ? backend.refine(*general, backend, guards) : std::nullopt;
  const auto fusion = refined ? std::make_shared<const Fusion>(std::move(*refined)) : general;
  Plan plan{.general = general, .fusion = fusion, .storage = fusion->storage};
  place_tensors(plan, backend, boundary, symbols.size(), guards);
  KernelCache kernels;
  for (std::size_t i = 0; i < fusion->steps.size(); ++i) {
    checkpoint();
    Plan::Kernel& kernel = plan.kernels[i];
    if (std::ranges::all_of(kernel.own, [](const Storage& result) { return product(result.shape) == 0; })) {
      continue;
    }
    Fused k(fusion->graph, plan.storage, fusion->steps[i].group, kernel.own);
    if (!kernels.reuse(k, kernel)) build(kernel, k, backend, guards);
  }
  plan.guards = guards.conditions();
  plan.tuning = guards.tuning();
  return plan;
}

}  // namespace weft
