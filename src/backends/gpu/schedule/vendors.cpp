#include "backends/gpu/schedule/vendors.h"

namespace weft {

// Only NVIDIA's row is measured. The others take their tiles from the convolutions of TFLite's GPU delegate,
// and make a product's workgroup a few subgroups. That delegate puts no operand in shared memory on Adreno
// or Mali, and Arm's OpenCL guide says that Mali's is main memory.
Target tuned_for(std::string_view vendor) {
  static const std::pair<std::string_view, Target> kVendors[] = {
      {"nvidia",
       {.resident_threads = 98304,
        .has_many_registers = true,
        .has_matrix_units = true,
        .submit_terms = 0x1p36}},
      {"amd",
       {.resident_threads = 24576, .has_many_registers = true, .most_splits = 16, .submit_terms = 0x1p35}},
      {"apple",
       {.resident_threads = 24576,
        .product_threads = 64,
        .tile_quads = 8,
        .most_splits = 16,
        .submit_terms = 0x1p35}},
      {"intel", {.product_threads = 64, .tile_quads = 4, .most_splits = 16}},
      {"qualcomm", {.tile_quads = 8, .most_splits = 8, .has_fast_shared_memory = false}},
      {"arm",
       {.resident_threads = 4096,
        .product_threads = 64,
        .tile_quads = 4,
        .most_splits = 8,
        .has_fast_shared_memory = false}},
  };
  for (const auto& [name, target] : kVendors) {
    if (name == vendor) return target;
  }
  return {};
}

}  // namespace weft
