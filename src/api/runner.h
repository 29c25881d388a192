// Runs calls on this machine's GPU.
#pragma once

#include "device/webgpu/executor.h"
#include "runtime/call.h"
#include "runtime/gpu_compiler.h"
#include "weft/weft.h"

namespace weft {

class GpuRunner {
 public:
  GpuRunner(const webgpu::Adapter& adapter, Precision precision)
      : gpu_(adapter, precision == Precision::f16), compiler_(gpu_.target()), executor_(gpu_, compiler_) {}

  std::vector<Tensor> run(Call& call, const std::vector<Tensor>& inputs);

 private:
  struct Prepared {
    Instance instance;
    webgpu::Executor::Call call;
  };

  std::vector<Tensor> run_stage(const Instance& instance, std::span<const Tensor> inputs);

  webgpu::Gpu gpu_;
  GpuCompiler compiler_;
  webgpu::Executor executor_;
  Recent<Prepared> calls_{16};
};

// None for the CPU.
std::unique_ptr<GpuRunner> open_gpu(Device wanted, Precision precision);

// The evaluator's results may share their elements with an input or with the model.
std::vector<Tensor> own_copies(std::vector<Tensor> results);

}  // namespace weft
