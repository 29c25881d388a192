// Attention's schedules. The figures are fitted to bench/tune.py's timings.
#include <cmath>

#include "backends/gpu/schedule/schedule.h"

namespace weft {
namespace {

// Takes less into shared memory at a time, and then fewer rows, until the schedule fits.
AttentionSchedule fitted(AttentionSchedule s, const AttentionSize& size, int most_bytes) {
  const auto halve = [](int& count, int least) {
    const bool can = count > least;
    if (can) count = ceil_div(count, 2);
    return can;
  };
  while (shared_bytes(s, size) > most_bytes) {
    if (halve(s.key_steps, 4) || halve(s.depth_steps, 8) || halve(s.key_quads, 1)) continue;
    if (halve(s.key_steps, 2) || halve(s.depth_steps, 4) || halve(s.threads_down, 8)) continue;
    if (std::exchange(s.holds_queries, false) || halve(s.key_steps, 1) || halve(s.threads_down, 1)) continue;
    ensure(halve(s.depth_steps, 1), "the smallest block of attention fits in shared memory");
  }
  return s;
}

// The most threads that share a value's quads with little left over.
int threads_across_for(std::int64_t quads) {
  for (const int threads : {16, 8}) {
    if (quads > 2L * threads || round_up(quads, threads) * 4 <= quads * 5) return threads;
  }
  return 4;
}

// The largest block of subgroup matrices that fits, if any does.
std::optional<AttentionSchedule> in_matrices(AttentionSchedule s, const AttentionSize& size,
                                             const Target& target) {
  s.matrix = target.matrix;
  s.subgroup = target.subgroup;
  const std::int64_t quads = std::max<std::int64_t>(ceil_div(size.columns.constant(), 4), 1);
  // With much to do, small workgroups are shared out more evenly.
  AttentionSchedule small = s;
  small.rows = 2;
  small.key_quads = 4;
  small.threads_across = 4;
  small.threads_down = 16;
  small.value_quads = value_quads_for(quads, small.threads_across);
  small.depth_steps = small.key_steps = 8;
  if (s.rows == 4 && quads <= small.tile_quads() && small.suits_its_matrices() &&
      shared_bytes(small, size) <= target.shared_bytes) {
    return small;
  }
  s.rows = 4;
  s.threads_across = 8;
  s.value_quads = value_quads_for(quads, s.threads_across);
  s.depth_steps = static_cast<int>(round_up(s.depth_steps, s.matrix / 4));
  for (const auto& [threads, key_quads, parts] :
       {std::array{128, 2, 1}, {128, 1, 1}, {64, 1, 1}, {64, 1, 2}}) {
    s.threads_down = threads / s.threads_across;
    s.key_quads = key_quads;
    s.key_steps = s.block_keys() / 4 / parts;
    if (s.suits_its_matrices() && shared_bytes(s, size) <= target.shared_bytes) return s;
  }
  return std::nullopt;
}

}  // namespace

// More would not fit in registers. Other workgroups take the rest, and find the scores again.
int value_quads_for(std::int64_t quads, int threads_across) {
  constexpr std::int64_t kMostQuads = 4;
  const std::int64_t tiles = ceil_div(quads, kMostQuads * threads_across);
  return static_cast<int>(ceil_div(quads, tiles * threads_across));
}

AttentionSchedule choose_schedule(const AttentionSize& size, bool rounds_factors, const Target& target,
                                  Guards& guards) {
  if (target.attention_schedule) return *target.attention_schedule;
  constexpr std::int64_t kMostHeldSteps = 32;
  const std::int64_t batch = guards.ceiling(size.batch);
  const std::int64_t rows = guards.ceiling(size.rows);
  const std::int64_t keys = guards.ceiling(size.keys);
  const std::int64_t steps = std::max<std::int64_t>(ceil_div(guards.ceiling(size.depth), 4), 1);
  const std::int64_t quads = std::max<std::int64_t>(ceil_div(guards.ceiling(size.columns), 4), 1);

  AttentionSchedule s{.holds_queries = size.depth.is_constant() && steps <= kMostHeldSteps};
  // A thread has more rows only once there are enough to keep the GPU busy. More than four are too many for
  // its registers.
  const std::int64_t work = rows < 32 ? 0 : batch * rows * ceil_div(keys, 8);
  s.rows = work >= target.resident_threads ? 4 : work * 8 >= target.resident_threads ? 2 : 1;
  s.threads_across = s.rows > 1 ? threads_across_for(quads) : quads >= 32 ? 32 : 16;
  const int most_down = s.rows == 4 ? 16 : 8;
  s.threads_down =
      std::max(power_of_two(ceil_div(rows, s.rows), std::min(most_down, target.threads / s.threads_across)),
               s.rows == 1 ? 64 / s.threads_across : 8);
  s.key_quads = s.rows == 2 && s.threads_across <= 8 ? 2 : 1;
  s.value_quads = value_quads_for(quads, s.threads_across);
  s.depth_steps = static_cast<int>(ceil_div(steps, ceil_div(steps, 16)));
  s.key_steps = std::min(s.block_keys() / 4, s.rows == 4 ? 8 : 16);
  // Each step in the code takes a driver about 7 ms to compile, which only the largest tile repays.
  s.unroll = s.rows == 4 ? 8 : 1;
  const bool has_matrices =
      rounds_factors && target.matrix > 0 && s.rows > 1 && size.columns.is_constant() && quads % 8 == 0;
  s = (has_matrices ? in_matrices(s, size, target) : std::nullopt)
          .value_or(fitted(s, size, target.shared_bytes));
  s.prefetches = target.has_many_registers && s.matrix == 0 && s.threads_across == 4 &&
                 size.depth.is_constant() && s.depth_steps == steps && s.key_steps * 4 == s.block_keys();

  // The cores are shared out evenly only if each gets several workgroups.
  const auto tiles =
      static_cast<double>(batch * ceil_div(rows, s.tile_rows()) * ceil_div(quads, s.tile_quads()));
  if (tiles < 3 * cores_of(target) && keys > 2L * s.block_keys()) {
    s.groups = static_cast<int>(std::ceil((s.matrix == 0 ? 6 : s.rows == 2 ? 10 : 4) * cores_of(target)));
  }
  return s;
}

}  // namespace weft
