#include "backends/gpu/webgpu/driver/gpu.h"

#include <wgpu.h>

#include <algorithm>

#include "base/math.h"

namespace weft::webgpu {
namespace {

std::string vendor_name(std::uint32_t pci_id, WGPUBackendType backend) {
  if (pci_id == 0x10de) return "nvidia";
  if (pci_id == 0x1002) return "amd";
  if (pci_id == 0x8086) return "intel";
  if (pci_id == 0x13b5) return "arm";
  if (pci_id == 0x5143) return "qualcomm";
  return backend == WGPUBackendType_Metal ? "apple" : "";
}

Adapter describe_adapter(AdapterHandle handle) {
  WGPUAdapterInfo info{};  // NOLINT(bugprone-invalid-enum-default-initialization): the call fills it
  wgpuAdapterGetInfo(handle.get(), &info);
  const bool is_hardware = info.adapterType != WGPUAdapterType_CPU;
  Adapter adapter{
      .name = std::string(view_of(info.device)),
      .driver = std::string(view_of(info.description)),
      .vendor = vendor_name(info.vendorID, info.backendType),
      .is_hardware = is_hardware,
      .preference = (is_hardware ? 1 : 0) + (info.adapterType == WGPUAdapterType_DiscreteGPU ? 1 : 0),
      .handle = std::move(handle)};
  wgpuAdapterInfoFreeMembers(info);
  return adapter;
}

WGPUInstance create_instance() {
  WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                            .backends = WGPUInstanceBackend_Primary,
                            .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  return wgpuCreateInstance(&descriptor);
}

}  // namespace

std::vector<Adapter> list_adapters() {
  // It is never released, as each new one loads the drivers again.
  static WGPUInstance instance = create_instance();
  if (instance == nullptr) return {};
  std::vector<WGPUAdapter> handles(wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
  wgpuInstanceEnumerateAdapters(instance, nullptr, handles.data());
  std::vector<Adapter> adapters;
  adapters.reserve(handles.size());
  for (WGPUAdapter handle : handles) adapters.push_back(describe_adapter(AdapterHandle(handle)));
  // Between two builds of one driver, the later version has the greater description.
  std::ranges::stable_sort(adapters, std::greater(),
                           [](const Adapter& a) { return std::tie(a.preference, a.driver); });
  return adapters;
}

Gpu::Gpu(const Adapter& adapter, bool wants_f16) {
  WGPULimits limits{};
  wgpuAdapterGetLimits(adapter.handle.get(), &limits);
  target_ = webgpu_target(
      adapter.vendor, static_cast<int>(std::min(limits.maxStorageBuffersPerShaderStage, 1024U)),
      static_cast<std::int64_t>(std::min(limits.maxStorageBufferBindingSize, limits.maxBufferSize)));
  target_.shared_bytes = static_cast<int>(limits.maxComputeWorkgroupStorageSize);
  if (std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX) < 256) {
    target_.threads = 128;
  }
  std::vector<WGPUFeatureName> features;
  for (const WGPUFeatureName feature : {WGPUFeatureName_ShaderF16, WGPUFeatureName_TimestampQuery}) {
    if (wgpuAdapterHasFeature(adapter.handle.get(), feature) != 0) features.push_back(feature);
  }
  target_.f16 = wants_f16 && contains(features, WGPUFeatureName_ShaderF16);
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous,
                                 .callback =
                                     [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message,
                                        void* self, void*) {
                                       static_cast<Gpu*>(self)->report(
                                           str("the device was lost: {}", view_of(message)));
                                     },
                                 .userdata1 = this},
      .uncapturedErrorCallbackInfo = {
          .callback = [](const WGPUDevice*, WGPUErrorType, WGPUStringView message, void* self,
                         void*) { static_cast<Gpu*>(self)->report(view_of(message)); },
          .userdata1 = this}};
  // wgpu-native calls back before it returns.
  wgpuAdapterRequestDevice(
      adapter.handle.get(), &descriptor,
      {.mode = WGPUCallbackMode_AllowSpontaneous,
       .callback =
           [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message, void* self, void*) {
             static_cast<Gpu*>(self)->device_.reset(device);
             if (device == nullptr) static_cast<Gpu*>(self)->report(view_of(message));
           },
       .userdata1 = this});
  if (!device_) fail(ErrorCode::device, "{} could not be opened: {}", adapter.name, error_);
  queue_.reset(wgpuDeviceGetQueue(device()));
}

// wgpu-native waits for a device when it is released, and ends the process if the driver has lost it. Such a
// device is abandoned instead, after its buffers.
Gpu::~Gpu() {
  error_.clear();
  probe();
  if (!error_.empty()) std::ignore = device_.release();
}

void Gpu::probe() const {
  const WGPUBufferDescriptor descriptor{.usage = WGPUBufferUsage_CopyDst, .size = 4};
  const Buffer buffer(wgpuDeviceCreateBuffer(device(), &descriptor));
}

void Gpu::finish() {
  probe();
  check();
  wgpuQueueSubmit(queue(), 0, nullptr);
  wgpuDevicePoll(device(), 1, nullptr);
}

Buffer Gpu::create_buffer(std::uint64_t bytes, WGPUBufferUsage usage) {
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = bytes};
  Buffer buffer(wgpuDeviceCreateBuffer(device(), &descriptor));
  check();
  return buffer;
}

void Gpu::write(const Buffer& buffer, std::span<const std::byte> bytes, std::uint64_t offset) const {
  // Writes are in whole words.
  const std::size_t whole = bytes.size() / 4 * 4;
  if (whole > 0) wgpuQueueWriteBuffer(queue(), buffer.get(), offset, bytes.data(), whole);
  if (whole == bytes.size()) return;
  std::array<std::byte, 4> tail{};
  std::ranges::copy(bytes.subspan(whole), tail.begin());
  wgpuQueueWriteBuffer(queue(), buffer.get(), offset + whole, tail.data(), tail.size());
}

Pipeline Gpu::compile(std::string_view shader) const {
  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                                    .code = {std::to_address(shader.begin()), shader.size()}};
  const WGPUShaderModuleDescriptor module_descriptor{.nextInChain = &source.chain};
  const ShaderModule module(wgpuDeviceCreateShaderModule(device(), &module_descriptor));
  const WGPUComputePipelineDescriptor descriptor{
      .compute = {.module = module.get(), .entryPoint = {"main", WGPU_STRLEN}}};
  return Pipeline(wgpuDeviceCreateComputePipeline(device(), &descriptor));
}

void Gpu::report(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  has_failed_ = true;
  if (error_.empty()) error_ = message.empty() ? "it gave no reason" : message;
}

void Gpu::check() {
  const std::scoped_lock lock(mutex_);
  if (!error_.empty()) fail(ErrorCode::device, "WebGPU failed: {}", std::exchange(error_, {}));
}

}  // namespace weft::webgpu
