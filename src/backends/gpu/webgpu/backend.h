// The WebGPU backend: compute shaders in WGSL, over buffers.
#pragma once

#include "backends/gpu/backend.h"

namespace weft {

// `vendor` is the adapter's, in lower case, as browsers give it.
Target webgpu_target(std::string_view vendor, int storage_buffers, std::int64_t binding_bytes);
// In a browser, this call fetches their templates.
void use_matrices(Target& target, int side, int subgroup);
GpuBackend webgpu_backend(const Target& target = {});

}  // namespace weft
