#include "backends/gpu/command_list.h"

#include "base/math.h"

namespace weft {

std::int64_t buffer_bytes(std::int64_t bytes) {
  return round_up(std::max<std::int64_t>(bytes, 1), kBufferGrain);
}

std::vector<std::uint32_t> CommandList::encode(bool with_layout) const {
  std::vector<std::uint32_t> words;
  const auto put = [&](auto... values) { (words.push_back(static_cast<std::uint32_t>(values)), ...); };
  const auto put_bindings = [&](const std::vector<Binding>& bindings) {
    put(bindings.size());
    for (const Binding& b : bindings) {
      put(b.space, b.index, b.offset, b.bytes, b.texture.format, b.texture.width, b.texture.height);
    }
  };
  put(layout);
  put_bindings(inputs);
  put_bindings(outputs);
  put(caches.size());
  for (const Cache& cache : caches) put(cache.input, cache.output, cache.rows, cache.pitch);
  put(uniforms.size());
  words.insert(words.end(), uniforms.begin(), uniforms.end());
  put(dispatches.size());
  for (const Dispatch& dispatch : dispatches) put(dispatch.groups_x, dispatch.groups_y, dispatch.part);
  if (!with_layout) return words;
  put_bindings(arenas);
  for (const Dispatch& dispatch : dispatches) {
    put(dispatch.shader);
    put_bindings(dispatch.bindings);
  }
  return words;
}

}  // namespace weft
