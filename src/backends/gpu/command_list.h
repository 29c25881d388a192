// The work of one call at fixed sizes, in the form that every GPU driver replays. It knows no ops.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plan/storage.h"
#include "weft/tensor.h"

namespace weft {

// Every buffer is a multiple of this many bytes, and never empty, so that it holds whole vectors.
inline constexpr std::int64_t kBufferGrain = 16;
std::int64_t buffer_bytes(std::int64_t bytes);

struct CommandList {
  enum class Space : std::uint8_t { input, output, weight, arena, uniforms };

  struct Binding {
    Space space = Space::input;
    std::uint32_t index = 0;  // within the space
    std::uint32_t offset = 0;
    std::uint32_t bytes = 0;
    TextureSize texture;  // the part of one that the tensor takes, if it is not in a buffer
  };

  struct Dispatch {
    std::uint32_t shader = 0;
    // A draw has no groups, and covers its last texture.
    std::uint32_t groups_x = 0;
    std::uint32_t groups_y = 0;
    // Unless this is zero, it starts a new submit, and so does each further part of so many groups, or of so
    // many rows of a draw. While a part runs, the last word of its uniforms is the number of its first group.
    std::uint32_t part = 0;
    std::vector<Binding> bindings;  // by binding number
  };

  // An output that has `rows` rows, `pitch` bytes apart. Before the dispatches, the driver sees to it that
  // each starts with that row of the input, which no dispatch binds.
  struct Cache {
    std::uint32_t input = 0;
    std::uint32_t output = 0;
    std::uint32_t rows = 0;
    std::uint32_t pitch = 0;
  };

  // Lists with the same number have the same arenas, shaders and bindings, but for the sizes of inputs and
  // outputs. So a driver's objects for one serve them all.
  std::uint32_t layout = 0;
  // The whole of each. An input that nothing reads has no bytes.
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  std::vector<Cache> caches;
  std::vector<Binding> arenas;
  std::vector<std::uint32_t> uniforms;  // the contents of one uniform buffer
  std::vector<Dispatch> dispatches;
  std::int64_t peak_live_bytes = 0;  // of the tensors in the arenas, for reports
  // Zero if its schedules suit these sizes. Otherwise tuning is worth its cost once the runs' shares add up
  // to 1.
  double tuning_share = 0;

  // Each list is its length and then its items, and what a layout fixes comes last.
  // web/src/drivers/commands.ts reads this.
  std::vector<std::uint32_t> encode(bool with_layout = true) const;
};

// Shaders and weights that no later list will name.
struct Unused {
  std::vector<int> shaders;
  std::vector<int> weights;

  bool empty() const { return shaders.empty() && weights.empty(); }
};

// What a command list refers to by number. A number keeps its meaning from one list to the next.
class Resources {
 public:
  Resources() = default;
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  virtual ~Resources() = default;

  virtual const std::string& shader(std::uint32_t id) const = 0;
  // Computes it: the caller uploads it once, and lets go.
  virtual Tensor weight(std::uint32_t id) const = 0;
};

}  // namespace weft
