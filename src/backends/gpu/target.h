// One GPU's limits and features, from which its backend is made.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/gpu/templates/templates.h"

namespace weft {

// The benchmark sets the last two, to measure what re-tiling gains.
enum class Retiling : std::uint8_t { where_it_pays, never, always };

// Addresses are i32s.
inline constexpr std::int64_t kMaxTensorBytes = (std::int64_t{1} << 31) - 256;

// The defaults are the limits that every WebGPU device has.
struct Target {
  int bindings = 8;  // for one dispatch, with what it writes
  std::int64_t binding_bytes = 128 << 20;
  std::int64_t texture_size = 8192;
  std::int64_t groups_per_axis = 65535;
  int shared_bytes = 16384;
  int threads = 256;  // in a workgroup: this, or in compatibility mode 128
  // How often a thread of a recurrence may loop in one dispatch. That takes far less than a watchdog allows,
  // and Mesa's software adapter ends every loop after twice as many.
  std::int64_t loop_iterations = 1 << 15;
  // Precision f16 was asked for, and shaders have that type.
  bool f16 = false;
  // Without that, large products of quantised weights may still round their factors, once those are scaled.
  bool rounds_quantised = false;
  // The side of the subgroup matrices that multiply f16 into f32, if there are any, and a subgroup's threads.
  int matrix = 0;
  int subgroup = 0;
  // WebGPU does not tell these, so they are a vendor's row in schedule/vendors.cpp.
  std::int64_t resident_threads = 8192;  // how many it takes to keep the GPU busy
  bool has_many_registers = false;
  bool has_matrix_units = false;  // on which subgroup matrices are many times as fast as f32
  int product_threads = 128;      // in a workgroup, unless a split-K needs more
  int tile_quads = 16;            // the most vectors of sums that a thread holds
  int most_splits = 32;           // of a product's sum
  bool has_fast_shared_memory = true;
  // How many multiply-adds a submit may have. The vendor's slowest GPUs should do them within a second, as
  // Windows resets one that is busy for two.
  double submit_terms = 0x1p33;

  Retiling retiling = Retiling::where_it_pays;
  // The caller knows that no reduction repays dividing. A thread then takes a whole row, in a loop, so one
  // shader serves every size.
  bool has_short_reductions = false;
  // Set by tests and by the tuner, in place of the usual choice.
  std::optional<ContractSchedule> contract_schedule;
  std::optional<RowSchedule> row_schedule;
  std::optional<AttentionSchedule> attention_schedule;
};

}  // namespace weft
