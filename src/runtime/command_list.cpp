#include "runtime/command_list.h"

#include "base/math.h"

namespace weft {

std::int64_t buffer_bytes(std::int64_t bytes) {
  return round_up(std::max<std::int64_t>(bytes, 1), kBufferGrain);
}

std::vector<std::uint32_t> CommandList::encode() const {
  std::vector<std::uint32_t> words;
  const auto count = [](const auto& list) { return static_cast<std::uint32_t>(list.size()); };
  for (const auto* list : {&arena_bytes, &uniforms}) {
    words.push_back(count(*list));
    words.insert(words.end(), list->begin(), list->end());
  }
  words.push_back(count(dispatches));
  for (const Dispatch& dispatch : dispatches) {
    words.insert(words.end(),
                 {dispatch.shader, dispatch.groups_x, dispatch.groups_y, count(dispatch.bindings)});
    for (const Binding& binding : dispatch.bindings) {
      words.insert(words.end(),
                   {static_cast<std::uint32_t>(binding.space), binding.index, binding.offset, binding.bytes});
    }
  }
  return words;
}

}  // namespace weft
