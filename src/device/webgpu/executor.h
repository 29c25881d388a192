// Replays command lists on a native WebGPU device.
#pragma once

#include <unordered_map>

#include "device/webgpu/gpu.h"
#include "runtime/command_list.h"

namespace weft::webgpu {

// Holds one model's pipelines, weights and arenas.
class Executor {
 public:
  // A command list with all of its GPU objects made, so that running it makes no more.
  struct Call {
    struct Step {
      WGPUComputePipeline pipeline;
      BindGroup bindings;
      std::uint32_t groups_x;
      std::uint32_t groups_y;
    };
    std::vector<Step> steps;
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    std::vector<TensorType> output_types;
    std::vector<Buffer> readbacks;
  };

  Executor(Gpu& gpu, const Resources& resources) : gpu_(gpu), resources_(resources) {}

  Call prepare(const CommandList& list, std::span<const Tensor> inputs, std::vector<TensorType> outputs);
  std::vector<Tensor> run(const Call& call, std::span<const Tensor> inputs);

  // Fills the arenas and the call's outputs with NaNs, so that a test sees what kernels leave unwritten.
  void poison(const Call& call);

 private:
  void compile_missing(const CommandList& list);
  WGPUBuffer weight(const CommandList::Binding& binding);
  void submit(const Call& call);

  Gpu& gpu_;
  const Resources& resources_;
  std::unordered_map<std::uint32_t, Pipeline> pipelines_;
  std::unordered_map<std::uint32_t, Buffer> weights_;
  std::vector<Buffer> arenas_;
};

}  // namespace weft::webgpu
