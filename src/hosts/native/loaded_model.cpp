#include "hosts/native/loaded_model.h"

#include <random>

#include "backends/cpu/backend.h"
#include "hosts/native/files.h"
#include "hosts/native/native_machine.h"
#include "runtime/small.h"

namespace weft {
namespace {

Program load_program(const std::filesystem::path& path, const LoadOptions& options, Timeline* timeline) {
  Module module =
      in_phase(timeline, "read", [&] { return open_module(path, options.dims, options.precision); });
  const Phase phase(timeline, "import");
  return module.program(module.find(options.function));
}

std::int64_t unpredictable_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::int64_t>()(entropy);
}

}  // namespace

cpu::Device open_cpu(int threads) {
  if (threads < 0) fail(ErrorCode::invalid_input, "the number of threads cannot be {}.", threads);
  return cpu::Device(std::make_unique<cpu::NativeMachine>(threads));
}

LoadedModel::LoadedModel(const std::filesystem::path& path, const LoadOptions& options, Timeline* timeline)
    : program(load_program(path, options, timeline)),
      cpu(open_cpu(options.threads)),
      precision(options.precision),
      gpu(in_phase(timeline, "open device",
                   [&] {
                     const bool is_small =
                         options.device == Device::automatic && is_too_small_for_a_gpu(program);
                     return open_gpu(is_small ? Device::cpu : options.device, options.precision);
                   })),
      seed(options.seed),
      own(new_state()) {
  program.use(gpu ? gpu->supports() : cpu::backend().supports);
  in_phase(timeline, "import", [&] { return program.general_graph(); });
}

VariableValues LoadedModel::new_state(std::vector<Variable> linked) const {
  const bool draws = std::ranges::any_of(program.signature().variables, &OwnVariable::is_seeded);
  return VariableValues(program.signature(), std::move(linked),
                        draws && !seed ? unpredictable_seed() : seed.value_or(0));
}

std::vector<Tensor> LoadedModel::run(const std::vector<Tensor>& inputs, Timeline* timeline) {
  return run(inputs, own, timeline);
}

std::vector<Tensor> LoadedModel::run(const std::vector<Tensor>& inputs, VariableValues& state,
                                     Timeline* timeline) {
  const std::vector<AnyTensor> all = state.complete(program, inputs);
  // Import may have waited for these inputs.
  Call call = in_phase(timeline, "import", [&] { return call_on(program, all); });
  // A new device is not lost, and has the memory back that earlier calls held.
  if (gpu && gpu->has_failed()) gpu = open_gpu(Device::webgpu, precision);
  if (gpu) return state.advance(gpu->run(call, all, state.variables(), cpu, timeline));
  const Phase phase(timeline, "first run");
  return state.advance(cpu.run(call, all, state.variables()));
}

}  // namespace weft
