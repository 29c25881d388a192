// Measures the most arithmetic and memory traffic that Weft's kernels get from a GPU.
#pragma once

#include "device/webgpu/gpu.h"
#include "runtime/work.h"

namespace weft {

struct Peaks {
  double flops_a_second = 0;
  double bytes_a_second = 0;

  // The seconds that the work would take at whichever peak binds it.
  double floor(const Work& work) const;
};

// Times a large matmul and a large copy. The GPU must have timestamp queries.
Peaks measure_peaks(webgpu::Gpu& gpu);

}  // namespace weft
