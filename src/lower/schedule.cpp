#include "lower/schedule.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

constexpr int kMaxThreads = 256;

int power_of_two(std::int64_t at_least, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(at_least, 1, limit))));
}

// A thread's tile, the largest first. A larger one loads less for each multiply, but makes fewer threads,
// and costs more to add up between slices. The figures are fitted to bench/tune.py's timings.
struct Tile {
  int rows;
  int quads;
  int least_steps;    // in one slice
  double least_fill;  // of the GPU's resident threads
};

constexpr Tile kTiles[] = {{8, 2, 16, 0.7}, {4, 2, 8, 0.7}, {4, 1, 2, 0.09}, {2, 1, 2, 0.09}, {1, 1, 2, 0}};

}  // namespace

ContractSchedule choose_schedule(const ContractSize& size, bool rounds_factors, const Target& target, Guards& guards) {
  if (target.contract_schedule) return *target.contract_schedule;
  constexpr int kMaxSlices = 32;
  constexpr int kUsualThreads = 128;
  const std::int64_t batch = guards.ceiling(size.batch);
  const std::int64_t rows = guards.ceiling(size.rows);
  const std::int64_t quads = ceil_div(guards.ceiling(size.columns), 4);
  const std::int64_t steps = ceil_div(guards.ceiling(size.depth), 4);

  if (rounds_factors && rows >= 16 && quads >= 4 && steps >= 4) {
    if (target.matrix > 0) return {1, 1, 2, 2, 2, 2, 1, true, target.matrix, target.subgroup};
    return {4, 1, 8, 8, 1, 8, 1, true};
  }
  // The largest tile that fills the GPU, with the sum split between slices of threads where that helps.
  ContractSchedule s;
  for (const Tile& tile : std::span(kTiles).subspan(target.has_many_registers ? 0 : 1)) {
    if (tile.rows > power_of_two(rows, 8) || (tile.quads > 1 && quads < 8)) continue;
    s = {.rows = tile.rows, .quads = tile.quads};
    const std::int64_t threads = batch * ceil_div(rows, tile.rows) * ceil_div(quads, tile.quads);
    while (s.slices < kMaxSlices && threads * s.slices < target.resident_threads &&
           steps * size.taps / s.slices / 2 >= tile.least_steps) {
      s.slices *= 2;
    }
    if (static_cast<double>(threads * s.slices) >=
        tile.least_fill * static_cast<double>(target.resident_threads)) {
      break;
    }
  }

  // Eight threads across read a whole cache line. Four are better where eight would leave threads idle
  // or groups few, and where each column lies in a line of its own anyway.
  const std::int64_t down = ceil_div(rows, s.rows);
  const std::int64_t across = ceil_div(quads, s.quads);
  const bool narrow = size.right_is_transposed || round_up(across, 8) * 7 > across * 8 ||
                      batch * down * ceil_div(across, 8) < target.resident_threads / kMaxThreads;
  s.threads_across = power_of_two(across, narrow ? 4 : 8);
  s.threads_down = power_of_two(down, std::max(kUsualThreads / (s.threads_across * s.slices), 1));
  while (target.has_many_registers && s.unroll < 4 && !size.right_is_transposed &&
         steps / s.slices / s.unroll >= 4 && (size.depth / 4).is_multiple_of(2L * s.slices * s.unroll)) {
    s.unroll *= 2;
  }
  return s;
}

RowSchedule choose_schedule(const RowSize& size, const Target& target, Guards& guards) {
  if (target.row_schedule) return *target.row_schedule;
  constexpr int kMaxHeld = 8;
  const std::int64_t rows = guards.ceiling(size.rows);
  const std::int64_t length = guards.ceiling(size.length);
  RowSchedule s;
  // Where rows lie side by side, a few of them share a group so that its loads merge.
  const int least_rows = size.contiguous ? 1 : power_of_two(rows, 8);
  // A thread takes several steps only once there are enough threads to fill the GPU.
  const std::int64_t steps = std::clamp<std::int64_t>(rows * length / target.resident_threads, 2, kMaxHeld);
  s.threads_per_row = power_of_two(ceil_div(length, steps), kMaxThreads / least_rows);
  s.rows_per_group = std::max(least_rows, power_of_two(rows, std::max(64 / s.threads_per_row, 1)));
  const std::int64_t turns = ceil_div(length, s.threads_per_row);
  if (turns <= kMaxHeld) s.held = static_cast<int>(turns);
  return s;
}

}  // namespace weft
