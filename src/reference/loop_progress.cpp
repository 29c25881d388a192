#include "reference/loop_progress.h"

#include <algorithm>

namespace weft {

std::vector<Tensor> LoopProgress::run(std::span<const Tensor> first_state, const Turn& turn) {
  const Place outer = place_;
  std::vector<Loop>& met = outer.within != nullptr ? outer.within->inner : loops_;
  if (outer.next == met.size()) met.push_back({{first_state.begin(), first_state.end()}});
  Loop& loop = met[outer.next];
  while (element<std::int64_t>(loop.state[0], 0) != 0) {
    place_ = {&loop};
    std::ranges::copy(turn(loop.state), loop.state.begin());
    loop.inner.clear();
    if (after_turn_) after_turn_();
  }
  place_ = {outer.within, outer.next + 1};
  return loop.state;
}

}  // namespace weft
