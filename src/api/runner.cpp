#include "api/runner.h"

namespace weft {

std::vector<Tensor> GpuRunner::run(Call& call, const std::vector<Tensor>& inputs) {
  return run_to_end(
      call, inputs, [&](const Staging::Stage& stage, const Ints& symbols, std::span<const Tensor> operands) {
        return stage.why_on_cpu.empty() ? run_stage({stage.graph, symbols}, operands)
                                        : own_copies(run_on_reference(stage, symbols, operands));
      });
}

std::vector<Tensor> GpuRunner::run_stage(const Instance& instance, std::span<const Tensor> inputs) {
  const Prepared* prepared = calls_.find([&](const Prepared& p) {
    return p.instance.graph == instance.graph && p.instance.symbols == instance.symbols;
  });
  if (prepared == nullptr) {
    prepared = &calls_.add(
        {instance, executor_.prepare(compiler_.record(instance), inputs, instance.output_types())});
  }
  return executor_.run(prepared->call, inputs);
}

std::unique_ptr<GpuRunner> open_gpu(Device wanted, Precision precision) {
  if (wanted == Device::cpu) return nullptr;
  const std::vector<webgpu::Adapter> adapters = webgpu::list_adapters();
  if (wanted == Device::automatic && (adapters.empty() || !adapters[0].is_hardware)) return nullptr;
  if (adapters.empty()) {
    fail(ErrorCode::device,
         "WebGPU found no adapter. Install a Vulkan driver for the GPU, or use the cpu device.");
  }
  return std::make_unique<GpuRunner>(adapters[0], precision);
}

std::vector<Tensor> own_copies(std::vector<Tensor> results) {
  for (Tensor& result : results) result = Tensor(result.dtype(), result.shape(), result.bytes());
  return results;
}

}  // namespace weft
