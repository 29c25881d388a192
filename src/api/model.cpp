// weft::Model: a program, and the device that runs it.
#include "weft/weft.h"

#include "api/files.h"
#include "base/math.h"
#include "device/webgpu/executor.h"
#include "reference/evaluate.h"
#include "runtime/gpu_compiler.h"

namespace weft {
namespace {

// Results are copied, since one may share its elements with an input or with the model.
std::vector<Tensor> run_on_cpu(const Instance& instance, std::span<const Tensor> inputs) {
  std::vector<Tensor> results = evaluate(*instance.graph, inputs, instance.symbols);
  for (Tensor& result : results) result = Tensor(result.dtype(), result.shape(), result.bytes());
  return results;
}

class GpuRunner {
 public:
  explicit GpuRunner(const webgpu::Adapter& adapter)
      : gpu_(adapter), compiler_(gpu_.target()), executor_(gpu_, compiler_) {}

  std::vector<Tensor> run(const Instance& instance, std::vector<Tensor> values) {
    const Staging& staging = compiler_.stages(instance);
    const auto pick = [&](const std::vector<int>& numbers) {
      return permuted(values, Ints(numbers.begin(), numbers.end()));
    };
    for (const Staging::Stage& stage : staging.stages) {
      const Instance part{stage.graph, instance.symbols};
      const std::vector<Tensor> inputs = pick(stage.inputs);
      for (Tensor& result : stage.why_on_cpu.empty() ? run_stage(part, inputs) : run_on_cpu(part, inputs)) {
        values.push_back(std::move(result));
      }
    }
    return pick(staging.outputs);
  }

 private:
  std::vector<Tensor> run_stage(const Instance& instance, std::span<const Tensor> inputs) {
    const Prepared* prepared = calls_.find([&](const Prepared& p) {
      return p.instance.graph == instance.graph && p.instance.symbols == instance.symbols;
    });
    if (prepared == nullptr) {
      prepared = &calls_.add(
          {instance, executor_.prepare(compiler_.record(instance), inputs, instance.output_types())});
    }
    return executor_.run(prepared->call, inputs);
  }

  struct Prepared {
    Instance instance;
    webgpu::Executor::Call call;
  };

  webgpu::Gpu gpu_;
  GpuCompiler compiler_;
  webgpu::Executor executor_;
  Recent<Prepared> calls_{16};
};

std::unique_ptr<GpuRunner> open_gpu(Device wanted) {
  if (wanted == Device::cpu) return nullptr;
  const std::vector<webgpu::Adapter> adapters = webgpu::list_adapters();
  if (wanted == Device::automatic && (adapters.empty() || !adapters[0].is_hardware)) return nullptr;
  if (adapters.empty()) {
    fail(ErrorCode::device,
         "WebGPU found no adapter. Install a Vulkan driver for the GPU, or use the cpu device.");
  }
  return std::make_unique<GpuRunner>(adapters[0]);
}

}  // namespace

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
  state->gpu = open_gpu(options.device);
  return Model(std::move(state));
}

const std::vector<Declaration>& Model::inputs() const { return state_->program.inputs(); }
const std::vector<Declaration>& Model::outputs() const { return state_->program.outputs(); }
Device Model::device() const { return state_->gpu ? Device::webgpu : Device::cpu; }

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) {
  const Instance instance = state_->program.resolve(inputs);
  return state_->gpu ? state_->gpu->run(instance, inputs) : run_on_cpu(instance, inputs);
}

}  // namespace weft
