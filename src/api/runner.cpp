#include "api/runner.h"

#include "device/cpu/native_machine.h"

namespace weft {

std::vector<Tensor> GpuRunner::run(Call& call, const std::vector<Tensor>& inputs, cpu::Device& cpu,
                                   Timeline* timeline) {
  return run_to_end(
      call, inputs, [&](const Staging::Stage& stage, const Ints& symbols, std::span<const Tensor> operands) {
        const webgpu::Executor::Call* prepared =
            stage.why_on_cpu.empty() ? &prepare({stage.graph, symbols}, timeline) : nullptr;
        const Phase phase(timeline, "first run");
        return prepared != nullptr ? executor_.run(*prepared, operands) : cpu.run(stage, symbols, operands);
      });
}

std::vector<TimedKernel> GpuRunner::time_kernels(Call& call, const std::vector<Tensor>& inputs,
                                                 const Timeline& timeline) {
  std::vector<TimedKernel> kernels;
  run_to_end(
      call, inputs, [&](const Staging::Stage& stage, const Ints& symbols, std::span<const Tensor> operands) {
        if (!stage.why_on_cpu.empty()) return run_on_reference(stage, symbols, operands);
        const Instance instance{stage.graph, symbols};
        const CommandList list = compiler_.record(instance);
        const std::vector<StepDescription> steps = describe_dispatches(compiler_.plan(instance), symbols);
        const webgpu::Executor::Call& prepared = prepare(instance, nullptr);
        // The plain run gives the next stage its inputs, and leaves the GPU as a steady run finds it.
        std::vector<Tensor> results = executor_.run(prepared, operands);
        const double start = timeline.now();
        const std::vector<webgpu::Executor::Interval> times = executor_.time(prepared);
        for (std::size_t i = 0; i < times.size(); ++i) {
          kernels.push_back(
              {steps.at(i), list.dispatches[i].shader, start + times[i].start, times[i].duration});
        }
        return results;
      });
  return kernels;
}

const webgpu::Executor::Call& GpuRunner::prepare(const Instance& instance, Timeline* timeline) {
  const Prepared* known = calls_.find([&](const Prepared& p) {
    return p.instance.graph == instance.graph && p.instance.symbols == instance.symbols;
  });
  if (known != nullptr) return known->call;
  const CommandList list = in_phase(timeline, "lowering", [&] { return compiler_.record(instance); });
  in_phase(timeline, "shader compile", [&] { executor_.compile_missing(list); });
  const Phase phase(timeline, "upload");
  const Prepared& added = calls_.add({instance, executor_.prepare(list, instance.output_types())});
  // Otherwise the weights would travel as a part of the run.
  if (timeline != nullptr) executor_.finish_uploads();
  return added.call;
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

cpu::Device open_cpu(int threads) {
  if (threads < 0) fail(ErrorCode::invalid_input, "the number of threads cannot be {}.", threads);
  return cpu::Device(std::make_unique<cpu::NativeMachine>(threads));
}

}  // namespace weft
