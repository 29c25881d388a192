#include "device/webgpu/executor.h"

#include <wgpu.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "base/math.h"

namespace weft::webgpu {
namespace {

const WGPUBufferUsage kStorage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst | WGPUBufferUsage_CopySrc;

std::uint64_t size_of(const Buffer& buffer) { return wgpuBufferGetSize(buffer.get()); }

}  // namespace

// wgpu-native compiles on the calling thread, and the first result waits for every shader.
void Executor::compile_missing(const CommandList& list) {
  std::vector<std::uint32_t> missing;
  for (const CommandList::Dispatch& dispatch : list.dispatches) {
    if (!pipelines_.contains(dispatch.shader) && !contains(missing, dispatch.shader)) {
      missing.push_back(dispatch.shader);
    }
  }
  std::vector<Pipeline> compiled(missing.size());
  {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> workers(
        std::min<std::size_t>(missing.size(), std::max(std::thread::hardware_concurrency(), 1U)));
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        for (std::size_t i = next++; i < missing.size(); i = next++) {
          compiled[i] = gpu_.compile(resources_.shader(missing[i]));
        }
      });
    }
  }
  gpu_.check();
  for (std::size_t i = 0; i < missing.size(); ++i) pipelines_[missing[i]] = std::move(compiled[i]);
}

WGPUBuffer Executor::weight(const CommandList::Binding& binding) {
  Buffer& known = weights_[binding.index];
  if (!known) {
    Buffer buffer = gpu_.create_buffer(binding.bytes, kStorage);
    gpu_.write(buffer, resources_.weight(binding.index).bytes());
    gpu_.check();
    known = std::move(buffer);
  }
  return known.get();
}

Executor::Call Executor::prepare(const CommandList& list, std::span<const Tensor> inputs,
                                 std::vector<TensorType> outputs) {
  compile_missing(list);
  Call call{.output_types = std::move(outputs)};
  for (const Tensor& input : inputs) {
    call.inputs.push_back(gpu_.create_buffer(buffer_bytes(std::ssize(input.bytes())), kStorage));
  }
  for (const TensorType& output : call.output_types) {
    const std::int64_t bytes = buffer_bytes(product(output.shape) * byte_width(output.dtype));
    call.outputs.push_back(gpu_.create_buffer(bytes, kStorage));
    call.readbacks.push_back(gpu_.create_buffer(bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst));
  }
  // An arena that is outgrown lives on in the bind groups of the calls that were prepared with it.
  arenas_.resize(std::max(arenas_.size(), list.arenas.size()));
  for (std::size_t i = 0; i < list.arenas.size(); ++i) {
    if (!arenas_[i] || size_of(arenas_[i]) < list.arenas[i].bytes) {
      arenas_[i] = gpu_.create_buffer(list.arenas[i].bytes, kStorage);
    }
  }
  const Buffer uniforms = gpu_.create_buffer(buffer_bytes(std::ssize(list.uniforms) * 4),
                                             WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
  gpu_.write(uniforms, std::as_bytes(std::span(list.uniforms)));

  const auto buffer_of = [&](const CommandList::Binding& binding) {
    switch (binding.space) {
      case CommandList::Space::input: return call.inputs.at(binding.index).get();
      case CommandList::Space::output: return call.outputs.at(binding.index).get();
      case CommandList::Space::weight: return weight(binding);
      case CommandList::Space::arena: return arenas_.at(binding.index).get();
      case CommandList::Space::uniforms: break;
    }
    return uniforms.get();
  };
  for (const CommandList::Dispatch& dispatch : list.dispatches) {
    std::vector<WGPUBindGroupEntry> entries;
    entries.reserve(dispatch.bindings.size());
    for (const CommandList::Binding& binding : dispatch.bindings) {
      entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                         .buffer = buffer_of(binding),
                         .offset = binding.offset,
                         .size = binding.bytes});
    }
    WGPUComputePipeline pipeline = pipelines_.at(dispatch.shader).get();
    const BindGroupLayout layout(wgpuComputePipelineGetBindGroupLayout(pipeline, 0));
    const WGPUBindGroupDescriptor descriptor{
        .layout = layout.get(), .entryCount = entries.size(), .entries = entries.data()};
    call.steps.push_back({pipeline, BindGroup(wgpuDeviceCreateBindGroup(gpu_.device(), &descriptor)),
                          dispatch.groups_x, dispatch.groups_y});
  }
  gpu_.check();
  return call;
}

void Executor::poison(const Call& call) {
  for (const std::vector<Buffer>* buffers : {&std::as_const(arenas_), &call.outputs}) {
    for (const Buffer& buffer : *buffers) gpu_.write(buffer, std::vector(size_of(buffer), std::byte{0xff}));
  }
}

void Executor::submit(const Call& call) {
  const CommandEncoder encoder(wgpuDeviceCreateCommandEncoder(gpu_.device(), nullptr));
  {
    const ComputePass pass(wgpuCommandEncoderBeginComputePass(encoder.get(), nullptr));
    for (const Call::Step& step : call.steps) {
      wgpuComputePassEncoderSetPipeline(pass.get(), step.pipeline);
      wgpuComputePassEncoderSetBindGroup(pass.get(), 0, step.bindings.get(), 0, nullptr);
      wgpuComputePassEncoderDispatchWorkgroups(pass.get(), step.groups_x, step.groups_y, 1);
    }
    wgpuComputePassEncoderEnd(pass.get());
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), call.outputs[i].get(), 0, call.readbacks[i].get(), 0,
                                         size_of(call.outputs[i]));
  }
  const CommandBuffer commands(wgpuCommandEncoderFinish(encoder.get(), nullptr));
  // wgpu-native ends the process if it is given faulty commands to run.
  gpu_.check();
  WGPUCommandBuffer raw = commands.get();
  wgpuQueueSubmit(gpu_.queue(), 1, &raw);
}

std::vector<Tensor> Executor::run(const Call& call, std::span<const Tensor> inputs) {
  std::vector<Tensor> results;
  results.reserve(call.output_types.size());
  for (const TensorType& type : call.output_types) results.emplace_back(type.dtype, type.shape);
  for (std::size_t i = 0; i < inputs.size(); ++i) gpu_.write(call.inputs[i], inputs[i].bytes());
  submit(call);

  std::vector<WGPUMapAsyncStatus> statuses(results.size(), WGPUMapAsyncStatus_Force32);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto note = [](WGPUMapAsyncStatus status, WGPUStringView, void* slot, void*) {
      *static_cast<WGPUMapAsyncStatus*>(slot) = status;
    };
    wgpuBufferMapAsync(
        call.readbacks[i].get(), WGPUMapMode_Read, 0, size_of(call.readbacks[i]),
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = &statuses[i]});
  }
  while (contains(statuses, WGPUMapAsyncStatus_Force32)) wgpuDevicePoll(gpu_.device(), 1, nullptr);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (statuses[i] != WGPUMapAsyncStatus_Success) continue;
    const void* mapped =
        wgpuBufferGetConstMappedRange(call.readbacks[i].get(), 0, size_of(call.readbacks[i]));
    std::memcpy(results[i].bytes().data(), mapped, results[i].bytes().size());
    wgpuBufferUnmap(call.readbacks[i].get());
  }
  gpu_.check();
  if (std::ranges::count(statuses, WGPUMapAsyncStatus_Success) != std::ssize(statuses)) {
    fail(ErrorCode::device, "WebGPU could not read a result back.");
  }
  return results;
}

}  // namespace weft::webgpu
