// Lets the loops of one piece of work pause between turns, for a host that must not be kept waiting.
//
// A pause is an exception. The host does the same work again, and each loop that it meets goes on from the
// state that it had reached. So only what lies around the loops is repeated.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft {

struct Paused {};

class LoopProgress {
 public:
  using Turn = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  // `after_turn` may throw, to pause the work or to end it.
  explicit LoopProgress(std::function<void()> after_turn = {}) : after_turn_(std::move(after_turn)) {}

  // Before the same work is done again.
  void rewind() { place_ = {}; }
  // Before other work.
  void clear() {
    rewind();
    loops_.clear();
  }

  // The first of the state is the condition. `turn` gives the next values of those that change.
  std::vector<Tensor> run(std::span<const Tensor> first_state, const Turn& turn);

 private:
  struct Loop {
    std::vector<Tensor> state;
    std::vector<Loop> inner;  // those of the turn that has begun
  };

  // Loops are known by the order in which they are met.
  struct Place {
    Loop* within = nullptr;
    std::size_t next = 0;
  };

  std::function<void()> after_turn_;
  std::vector<Loop> loops_;
  Place place_;
};

}  // namespace weft
