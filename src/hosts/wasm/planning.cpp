// Answers the requests of a GPU's driver: the commands of a call, and the weights that they name.
#include "backends/gpu/steps.h"
#include "base/math.h"
#include "hosts/wasm/host_source.h"
#include "hosts/wasm/session.h"

namespace weft::wire {
namespace {

// A reply holds its weights until the next request, and the module's memory never shrinks.
constexpr std::size_t kMostPackedBytes = 4 << 20;

Placement placement_of(const std::optional<Texels>& texels) {
  return texels ? Placement{texels->format, texels->width} : Placement{};
}

Placement placement_of(const CommandList::Binding& binding) {
  return {binding.texture.format, binding.texture.width};
}

std::vector<Type> output_types(const Instance& instance) {
  std::vector<Type> types;
  types.reserve(instance.graph->outputs.size());
  const Node* last = nullptr;
  for (const NodeId id : instance.graph->outputs) {
    const Node& node = (*instance.graph)[id];
    // A decoder's many caches have one shape, which is worked out once.
    const bool repeats = last != nullptr && last->shape == node.shape;
    types.push_back({node.dtype, repeats ? types.back().shape : sizes_of(node.shape, instance.symbols)});
    last = &node;
  }
  return types;
}

Step step_of(const StepDescription& step) {
  return {step.kernel, step.result, step.origin, step.ops, step.work.flops, step.work.bytes};
}

bool has_loop(const Graph& graph) {
  return std::ranges::any_of(range(0, graph.size()), [&](NodeId id) { return graph[id].op == Op::loop; });
}

std::vector<Bound> bounds_of(const Resolved& resolved) {
  const auto& [variant, symbols] = resolved;
  std::vector<Bound> all;
  for (const auto& [node, input] : variant->checks.of_inputs) {
    const Bounds bounds(node, symbols);
    all.push_back({input, bounds.low, bounds.high, {bounds.demand}, false});
  }
  if (variant->checks.computed.empty()) return all;
  const std::int64_t none = std::ssize(variant->checks.computed);
  Bound& report = all.emplace_back(Bound{variant->evidence.back(), none, none, {}, true});
  for (const Node& node : variant->checks.computed) report.demands.push_back(Bounds(node, symbols).demand);
  return all;
}

// A device for the call loop that runs nothing. Its values are numbers, and it writes down what JavaScript
// must do with them. A reading is a wait, which ends the segment.
class SegmentRecorder {
 public:
  SegmentRecorder(GpuCompiler& compiler, Call& call, const Plan& request)
      : compiler_(compiler), call_(call), request_(request) {
    for (const Operand& input : request.call.inputs) places_.push_back(placement_of(input.texels));
    if (!call.segment().is_first) {
      for (const Operand& value : request.made) places_.push_back(placement_of(value.texels));
    } else if (!request.made.empty()) {
      commands.emplace_back(Restart{});
    }
    // Only a call of one stage writes where the caller asks.
    if (!call.resolved().variant->staging.is_all_on_gpu()) return;
    for (const std::optional<Operand>& output : request.into) {
      into_.push_back(output ? placement_of(output->texels) : Placement{});
      into_.back().is_callers = output.has_value();
    }
  }

  void record() {
    const auto run = [&](const Staging::Stage& stage, const Ints& symbols, std::span<const int> operands) {
      return add_stage(stage, symbols, {operands.begin(), operands.end()});
    };
    const auto read = [&](std::span<const int> sizes) {
      commands.emplace_back(Read{{sizes.begin(), sizes.end()}});
      return std::optional<Ints>();
    };
    std::optional<std::vector<int>> results = Frame<int>(numbers_from(0)).advance(call_, run, read);
    if (results) commands.emplace_back(Return{std::move(*results), bounds_of(call_.resolved())});
  }

  std::vector<Command> commands;
  std::uint32_t shaders = 0;  // how many there must be
  std::vector<int> tuned;

 private:
  std::vector<int> numbers_from(std::size_t first) const {
    std::vector<int> numbers(places_.size() - first);
    std::iota(numbers.begin(), numbers.end(), static_cast<int>(first));
    return numbers;
  }

  std::vector<int> add_stage(const Staging::Stage& stage, const Ints& symbols, std::vector<int> operands) {
    const Instance instance{stage.graph, symbols};
    const std::size_t first_output = places_.size();
    places_.resize(first_output + stage.graph->outputs.size());
    if (stage.why_on_cpu.empty()) {
      commands.emplace_back(submit(instance, std::move(operands), first_output));
    } else {
      const auto position = static_cast<int>(&stage - call_.segment().stages.data());
      Evaluate command{std::move(operands), output_types(instance), position, has_loop(*stage.graph)};
      if (request_.describes) command.steps.push_back(step_of(describe_cpu_step(stage)));
      commands.emplace_back(std::move(command));
    }
    return numbers_from(first_output);
  }

  // Each stage finds its operands where the earlier ones left them.
  Submit submit(const Instance& instance, std::vector<int> operands, std::size_t first_output) {
    const Boundary boundary{permuted(places_, Ints(operands.begin(), operands.end())), into_};
    std::uint32_t plan = 0;
    const CommandList& list =
        request_.tunes ? compiler_.tune(instance, boundary, plan) : compiler_.record(instance, boundary);
    if (request_.tunes) tuned.push_back(static_cast<int>(plan));
    for (std::size_t i = 0; i < list.inputs.size(); ++i) {
      if (list.inputs[i].bytes > 0) places_[operands[i]] = placement_of(list.inputs[i]);
    }
    for (std::size_t i = 0; i < list.outputs.size(); ++i) {
      places_[first_output + i] = placement_of(list.outputs[i]);
    }
    for (const CommandList::Dispatch& each : list.dispatches) shaders = std::max(shaders, each.shader + 1);
    const std::vector<std::uint32_t> words =
        list.encode(std::cmp_not_equal(list.layout, request_.known_layout.value_or(0)));
    Submit command{std::move(operands),
                   output_types(instance),
                   {Tensor(DType::u32, {std::ssize(words)}, std::as_bytes(std::span(words)))},
                   list.tuning_share};
    if (!request_.describes) return command;
    for (const StepDescription& step :
         describe_dispatches(compiler_.plan(instance, boundary), instance.symbols)) {
      command.steps.push_back(step_of(step));
    }
    return command;
  }

  GpuCompiler& compiler_;
  Call& call_;
  const Plan& request_;
  std::vector<Placement> places_;  // by value
  std::vector<Placement> into_;
};

Weight pack(const Session& session, int id, const std::vector<int>& lent) {
  const auto in_file = session.compiler->weight_in_file(id);
  // An importer may have sources of its own, such as one that decodes text.
  const auto found = std::ranges::find_if(
      session.sources, [&](const auto& source) { return in_file && source == in_file->first.source; });
  if (!in_file || found == session.sources.end()) return Packed{{session.compiler->weight(id)}};
  const HostSource* const host = found->get();
  const InFile place{host->id(), in_file->first.offset, in_file->second, contains(lent, host->id())};
  if (!place.is_lent) host->expect(place.offset, place.size);
  return place;
}

}  // namespace

Planned answer(Session& session, const Plan& request) {
  if (request.sweeps) session.compiler->sweep(session.unused);
  Call call = session.call_of(request.call, arguments_of(request.call));
  Planned reply;
  if (request.call.callee) reply.pinned = session.module->program(*request.call.callee).pinned_inputs();
  if (!call.is_ready()) return reply;
  SegmentRecorder recorder(*session.compiler, call, request);
  recorder.record();
  reply.commands = std::move(recorder.commands);
  reply.tuned = std::move(recorder.tuned);
  for (std::uint32_t id = request.known_shaders; id < recorder.shaders; ++id) {
    reply.shaders.push_back(session.compiler->shader(id));
  }
  if (request.sweeps && !session.unused.empty()) {
    auto [shaders, weights] = std::exchange(session.unused, {});
    reply.unused = {std::move(shaders), std::move(weights)};
  }
  return reply;
}

Done answer(Session& session, const Adopt& request) {
  for (const int plan : request.plans) session.compiler->adopt(plan);
  return {};
}

Weights answer(Session& session, const PackWeights& request) {
  Weights reply;
  std::size_t bytes = 0;
  for (const int id : request.ids) {
    const auto add = [&] { reply.weights.push_back(pack(session, id, request.lent)); };
    // Only the first is worth waiting for.
    if (reply.weights.empty()) {
      add();
    } else if (bytes >= kMostPackedBytes || wait_of(add)) {
      break;
    }
    const auto* packed = std::get_if<Packed>(&reply.weights.back());
    if (packed != nullptr) bytes += packed->bytes.tensor.bytes().size();
  }
  return reply;
}

}  // namespace weft::wire
