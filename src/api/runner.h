// Runs calls on this machine's GPU.
#pragma once

#include "api/timeline.h"
#include "cpu/device.h"
#include "device/webgpu/executor.h"
#include "runtime/call.h"
#include "runtime/gpu_compiler.h"
#include "runtime/steps.h"
#include "weft/weft.h"

namespace weft {

struct TimedKernel {
  StepDescription description;
  std::uint32_t shader;
  double start;  // in seconds, on a timeline
  double duration;
};

class GpuRunner {
 public:
  GpuRunner(const webgpu::Adapter& adapter, Precision precision)
      : gpu_(adapter, precision == Precision::f16), compiler_(gpu_.target()), executor_(gpu_, compiler_) {}

  // `cpu` runs the steps that have no kernel.
  std::vector<Tensor> run(Call& call, const std::vector<Tensor>& inputs, cpu::Device& cpu,
                          Timeline* timeline = nullptr);
  // Runs the call with a timestamp before and after each dispatch, which the GPU must be able to do.
  std::vector<TimedKernel> time_kernels(Call& call, const std::vector<Tensor>& inputs,
                                        const Timeline& timeline);

  webgpu::Gpu& gpu() { return gpu_; }

 private:
  struct Prepared {
    Instance instance;
    webgpu::Executor::Call call;
  };

  const webgpu::Executor::Call& prepare(const Instance& instance, Timeline* timeline);

  webgpu::Gpu gpu_;
  GpuCompiler compiler_;
  webgpu::Executor executor_;
  Recent<Prepared> calls_{16};
};

// None for the CPU.
std::unique_ptr<GpuRunner> open_gpu(Device wanted, Precision precision);
cpu::Device open_cpu(int threads);

}  // namespace weft
