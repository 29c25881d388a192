#include "session.h"

#include "runtime/steps.h"

namespace weft {

std::string hand_over(Session& session, const Tensor& tensor) {
  const std::span<const std::byte> bytes = session.tensors.emplace_back(tensor).bytes();
  return str(R"({{"dtype":"{}","shape":{},"address":{},"size":{}}})", tensor.dtype(), tensor.shape(),
             reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size());
}

std::string types_json(const Instance& instance) {
  const auto type_json = [](const TensorType& type) {
    return str(R"({{"dtype":"{}","shape":{}}})", type.dtype, type.shape);
  };
  return "[" + join(instance.output_types(), ",", type_json) + "]";
}

// Each stage finds its inputs where the earlier ones left them. Only a plan of one stage writes where the
// caller asks.
std::string stages_json(Session& session, const Instance& instance, const Boundary& boundary,
                        bool describes) {
  const Staging& staging = session.compiler->stages(instance);
  std::vector<Placement> places = boundary.inputs;
  places.resize(instance.graph->inputs.size());
  const auto placement_of = [](const CommandList::Binding& binding) {
    return Placement{binding.texture.format, binding.texture.width};
  };
  std::vector<std::string> stages;
  for (const Staging::Stage& stage : staging.stages) {
    const Instance part{stage.graph, instance.symbols};
    std::string fields = str(R"("inputs":[{}],"outputs":{})", join(stage.inputs, ","), types_json(part));
    const std::size_t first_output = places.size();
    places.resize(first_output + stage.graph->outputs.size());
    std::vector<StepDescription> steps;
    if (stage.why_on_cpu.empty()) {
      const Boundary own{permuted(places, Ints(stage.inputs.begin(), stage.inputs.end()))};
      const Boundary& used = staging.is_all_on_gpu() ? boundary : own;
      const CommandList list = session.compiler->record(part, used);
      if (describes) steps = describe_dispatches(session.compiler->plan(part, used), part.symbols);
      for (std::size_t i = 0; i < list.inputs.size(); ++i) {
        if (list.inputs[i].bytes > 0) places[stage.inputs[i]] = placement_of(list.inputs[i]);
      }
      for (std::size_t i = 0; i < list.outputs.size(); ++i) {
        places[first_output + i] = placement_of(list.outputs[i]);
      }
      const std::vector<std::uint32_t> words = list.encode();
      const Tensor commands(DType::u32, {std::ssize(words)}, std::as_bytes(std::span(words)));
      fields += str(R"(,"commands":{})", hand_over(session, commands));
    } else if (describes) {
      steps = {describe_cpu_step(stage)};
    }
    const auto step_json = [](const StepDescription& step) { return "{" + json_fields(step) + "}"; };
    fields += str(R"(,"steps":[{}])", join(steps, ",", step_json));
    stages.push_back("{" + fields + "}");
  }
  return str(R"("stages":[{}],"results":[{}])", join(stages, ","), join(staging.outputs, ","));
}

}  // namespace weft
