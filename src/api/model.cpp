// weft::Model: a program, and the device that runs it.
#include "weft/weft.h"

#include "api/files.h"
#include "api/runner.h"

namespace weft {

struct Model::State {
  Program program;
  std::unique_ptr<GpuRunner> gpu;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  Module module = open_module(path, options.dims);
  auto state = std::make_unique<State>(module.program(module.find(options.function)));
  state->gpu = open_gpu(options.device, options.precision);
  return Model(std::move(state));
}

const std::vector<Declaration>& Model::inputs() const { return state_->program.inputs(); }
const std::vector<Declaration>& Model::outputs() const { return state_->program.outputs(); }
Device Model::device() const { return state_->gpu ? Device::webgpu : Device::cpu; }

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) {
  Call call(state_->program, inputs);
  if (state_->gpu) return state_->gpu->run(call, inputs);
  return own_copies(run_to_end(call, inputs));
}

}  // namespace weft
