#include "plan/memory.h"

#include <algorithm>
#include <array>

#include "base/checkpoint.h"
#include "base/math.h"
#include "base/order.h"
#include "graph/ops.h"
#include "plan/occupancy.h"

namespace weft {
namespace {

// Up to this many, a tensor that shares no room gets an arena of its own, which binds later ones least.
constexpr int kFewArenas = 32;
constexpr int kLayoutsFromOneStart = 12;
// Of the peak of live tensors.
constexpr int kMostPercent = 130;

int count_steps(const std::vector<Lifetime>& tensors) {
  int steps = 0;
  for (const Lifetime& tensor : tensors) steps = std::max(steps, tensor.last + 1);
  return steps;
}

// Places tensors one at a time, each in the arena that grows least for it.
class ArenaLayout {
 public:
  ArenaLayout(const std::vector<Lifetime>& tensors, std::int64_t arena_limit, bool may_share)
      : plan{.places = std::vector<MemoryPlan::Place>(tensors.size())},
        tensors_(tensors),
        arena_limit_(arena_limit),
        may_share_(may_share),
        steps_(count_steps(tensors)) {}

  // Returns how many bytes that added.
  std::int64_t place(std::int64_t i) {
    const Lifetime& tensor = tensors_[i];
    const int arenas = static_cast<int>(occupancy_.size());
    std::vector<bool> barred(arenas);
    for (const int other : tensor.apart_from) {
      if (plan.places[other].arena >= 0) barred[plan.places[other].arena] = true;
    }
    MemoryPlan::Place chosen{arenas, 0};
    std::int64_t least = arenas < kFewArenas ? tensor.bytes : INT64_MAX;
    for (int attempt = 0; attempt < arenas * (may_share_ ? 2 : 1) && least > 0; ++attempt) {
      const int arena = attempt % arenas;
      if (barred[arena] != (attempt >= arenas)) continue;
      const std::int64_t offset = occupancy_[arena].find_room(tensor.first, tensor.last, tensor.bytes);
      const std::int64_t growth = std::max<std::int64_t>(offset + tensor.bytes - plan.arena_bytes[arena], 0);
      if (growth >= least || offset + tensor.bytes > arena_limit_) continue;
      chosen = {arena, offset};
      least = growth;
    }
    if (chosen.arena == arenas) {
      occupancy_.emplace_back(steps_);
      plan.arena_bytes.push_back(0);
      least = tensor.bytes;
    }
    occupancy_[chosen.arena].take(tensor.first, tensor.last, chosen.offset,
                                  round_up(tensor.bytes, kBindingAlignment));
    plan.arena_bytes[chosen.arena] += least;
    plan.places[i] = chosen;
    return least;
  }

  MemoryPlan plan;

 private:
  const std::vector<Lifetime>& tensors_;
  std::int64_t arena_limit_;
  bool may_share_;  // an arena with an operand, where that saves room
  int steps_;
  std::vector<Occupancy> occupancy_;
};

// A model's calls share arenas by number, which wastes least if they all have the largest first.
MemoryPlan with_arenas_by_size(MemoryPlan plan) {
  const Ints order = largest_first(plan.arena_bytes);
  const Ints numbers = inverse_permutation(order);
  for (MemoryPlan::Place& place : plan.places) place.arena = static_cast<int>(numbers[place.arena]);
  plan.arena_bytes = permuted(plan.arena_bytes, order);
  return plan;
}

// The first layout takes the largest tensors first. That can shut a smaller one out of every arena, so each
// later layout begins with the tensors that took the one before past the peak. If that stays far off, it
// starts afresh, and moves forward all that lie in the added room, which mends every layer of a deep model at
// once. The last two starts are the order of the steps, which lets a chain alternate, and its reverse.
MemoryPlan search_layouts(std::vector<Lifetime> tensors, std::int64_t arena_limit, bool may_share) {
  Ints sizes;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    sizes.push_back(tensors[i].bytes);
    for (const int other : tensors[i].apart_from) tensors[other].apart_from.push_back(i);
  }
  const std::int64_t peak = peak_live_bytes(tensors);
  const Ints forwards = range(0, std::ssize(tensors));
  const Ints by_size = largest_first(sizes);
  const std::array starts{by_size, by_size, forwards, Ints(forwards.rbegin(), forwards.rend())};
  Ints order;
  MemoryPlan best;
  std::int64_t least = INT64_MAX;
  for (int tried = 0; tried < std::ssize(starts) * kLayoutsFromOneStart; ++tried) {
    if (tried % kLayoutsFromOneStart == 0) order = starts[tried / kLayoutsFromOneStart];
    const bool is_first_start = tried < kLayoutsFromOneStart;
    ArenaLayout layout(tensors, arena_limit, may_share);
    std::int64_t total = 0;
    Ints within_peak;  // the arenas' sizes before their total passed it
    Ints costly;
    Ints others;
    for (const std::int64_t i : order) {
      checkpoint();
      const std::int64_t growth = layout.place(i);
      const auto [arena, offset] = layout.plan.places[i];
      total += growth;
      within_peak.resize(layout.plan.arena_bytes.size());
      if (total <= peak) within_peak[arena] += growth;
      const bool moves = offset + sizes[i] > within_peak[arena] && (growth > 0 || !is_first_start);
      (moves ? costly : others).push_back(i);
    }
    if (total < least) best = std::move(layout.plan);
    least = std::min(least, total);
    // The peak itself is often out of reach, so the percentage of it that is good enough keeps rising.
    if (least * 100 <= peak * (is_first_start ? std::min(110 + 2 * tried, 125) : kMostPercent)) break;
    order = std::move(costly);
    order.insert(order.end(), others.begin(), others.end());
  }
  return with_arenas_by_size(std::move(best));
}

}  // namespace

std::int64_t peak_live_bytes(const std::vector<Lifetime>& tensors) {
  Ints changes(count_steps(tensors) + 1);
  for (const Lifetime& tensor : tensors) {
    changes[tensor.first] += tensor.bytes;
    changes[tensor.last + 1] -= tensor.bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

MemoryPlan plan_memory(const std::vector<Lifetime>& tensors, std::int64_t arena_limit, bool may_share) {
  const auto total = [](const MemoryPlan& plan) {
    return std::reduce(plan.arena_bytes.begin(), plan.arena_bytes.end());
  };
  MemoryPlan apart = search_layouts(tensors, arena_limit, false);
  if (!may_share || total(apart) * 100 <= peak_live_bytes(tensors) * kMostPercent) return apart;
  MemoryPlan together = search_layouts(tensors, arena_limit, true);
  return total(together) < total(apart) ? together : apart;
}

}  // namespace weft
