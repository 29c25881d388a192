// What lowering needs to know of a GPU.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/templates.h"

namespace weft {

// The defaults are the limits that every WebGPU device has.
struct Target {
  int storage_buffers = 8;  // for one kernel
  std::int64_t binding_bytes = 128 << 20;
  std::int64_t groups_per_axis = 65535;
  // WebGPU does not tell these two, so they are guesses by vendor.
  std::int64_t resident_threads = 8192;  // how many it takes to keep the GPU busy
  bool has_many_registers = false;

  // Set by tests and by the tuner, in place of the usual choice.
  std::optional<ContractSchedule> contract_schedule;
  std::optional<RowSchedule> row_schedule;
};

// `vendor` is the adapter's, in lower case, as browsers give it.
Target target_for(std::string_view vendor, int storage_buffers, std::int64_t binding_bytes);

}  // namespace weft
