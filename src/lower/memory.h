// Lays out the tensors between kernels in a few buffers, reusing the room of those that are done with.
#pragma once

#include <cstdint>
#include <vector>

namespace weft {

// What WebGPU asks of a binding's offset.
inline constexpr std::int64_t kBindingAlignment = 256;

struct Lifetime {
  std::int64_t bytes = 0;
  int first = 0;  // the step that writes it
  int last = 0;   // the last step that reads it
  // WebGPU lets no dispatch both read and write one buffer, so these must lie in other arenas.
  std::vector<int> apart_from;
};

struct MemoryPlan {
  struct Place {
    int arena = -1;
    std::int64_t offset = 0;
  };
  std::vector<Place> places;  // one for each lifetime
  std::vector<std::int64_t> arena_bytes;
};

// `apart_from` need be given on one side only. No arena is larger than the largest tensor.
MemoryPlan plan_memory(std::vector<Lifetime> tensors);

}  // namespace weft
