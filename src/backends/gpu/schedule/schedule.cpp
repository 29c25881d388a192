#include "backends/gpu/schedule/schedule.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

// A thread's tile, the largest first. A larger one loads less for each multiply, but makes fewer threads,
// and costs more to add up after a split-K. The figures are fitted to bench/tune.py's timings.
struct Tile {
  int rows;
  int quads;
  int least_steps;    // in one part of a split-K
  double least_fill;  // of the GPU's resident threads
  bool needs_many_registers = false;
};

constexpr Tile kTiles[] = {
    {.rows = 8, .quads = 2, .least_steps = 16, .least_fill = 0.7, .needs_many_registers = true},
    {.rows = 4, .quads = 2, .least_steps = 8, .least_fill = 0.7},
    {.rows = 4, .quads = 1, .least_steps = 2, .least_fill = 0.09},
    {.rows = 2, .quads = 1, .least_steps = 2, .least_fill = 0.09},
    {.rows = 1, .quads = 1, .least_steps = 2, .least_fill = 0},
};

// A right operand is costly to load if it is transposed or packed.
enum class Need : std::uint8_t { matrices, f16, many_registers, costly_right };

// The schedules through shared memory. The first that suits a product is taken, and if none does, a tile
// above.
struct Staged {
  Need need;
  double least_groups;        // for each of the GPU's cores
  ContractSchedule schedule;  // for matrices of 16
};

constexpr Staged kStaged[] = {
    {.need = Need::matrices,
     .least_groups = 3,
     .schedule = {.rows = 4, .quads = 4, .threads_across = 2, .threads_down = 2, .unroll = 2}},
    {.need = Need::matrices,
     .least_groups = 1,
     .schedule = {.rows = 2, .quads = 2, .threads_across = 2, .threads_down = 2, .unroll = 4}},
    {.need = Need::matrices,
     .least_groups = 0.375,
     .schedule = {.rows = 2, .quads = 1, .threads_across = 4, .threads_down = 1, .split_k = 2, .unroll = 4}},
    {.need = Need::matrices,
     .least_groups = 0.375,
     .schedule = {.rows = 2, .quads = 1, .threads_across = 4, .threads_down = 1, .unroll = 4}},
    {.need = Need::matrices,
     .least_groups = 0.75,
     .schedule = {.rows = 2, .quads = 2, .threads_across = 2, .threads_down = 2, .unroll = 2}},
    {.need = Need::f16,
     .least_groups = 2,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 16, .threads_down = 8, .unroll = 8}},
    {.need = Need::f16,
     .least_groups = 1.5,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 8, .threads_down = 8, .split_k = 2, .unroll = 8}},
    {.need = Need::f16,
     .least_groups = 1.5,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 8, .threads_down = 4, .split_k = 4, .unroll = 8}},
    {.need = Need::many_registers,
     .least_groups = 16,
     .schedule = {.rows = 8, .quads = 2, .threads_across = 16, .threads_down = 8, .unroll = 4}},
    {.need = Need::many_registers,
     .least_groups = 8,
     .schedule = {.rows = 8, .quads = 1, .threads_across = 16, .threads_down = 8, .unroll = 4}},
    {.need = Need::costly_right,
     .least_groups = 4,
     .schedule = {.rows = 8, .quads = 1, .threads_across = 16, .threads_down = 8, .unroll = 4}},
    {.need = Need::costly_right,
     .least_groups = 0.5,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 8, .threads_down = 16, .unroll = 8}},
    {.need = Need::costly_right,
     .least_groups = 0.75,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 8, .threads_down = 8, .split_k = 4, .unroll = 4}},
    {.need = Need::costly_right,
     .least_groups = 1,
     .schedule = {.rows = 4, .quads = 1, .threads_across = 4, .threads_down = 4, .split_k = 8, .unroll = 2}},
};

// A product's sizes, as far as a plan knows them.
struct Extents {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t quads;
  std::int64_t steps;
};

std::optional<ContractSchedule> choose_staged(const ContractSize& size, const Extents& extents,
                                              Factors factors, const Target& target) {
  const auto is_met = [&](Need need) {
    switch (need) {
      case Need::matrices: return factors != Factors::keep && target.matrix > 0;
      case Need::f16: return factors == Factors::round;
      case Need::many_registers: return target.has_many_registers;
      case Need::costly_right: break;
    }
    return size.right_is_packed || (target.has_many_registers && size.right_is_transposed);
  };
  for (auto [need, least_groups, s] : kStaged) {
    const bool in_matrices = need == Need::matrices;
    if (!is_met(need)) continue;
    if (!in_matrices && (!target.has_fast_shared_memory || s.rows * s.quads > target.tile_quads)) continue;
    s.staged = true;
    s.f16 = in_matrices || need == Need::f16;
    s.scales = in_matrices && factors == Factors::scale_and_round;
    if (in_matrices) {
      if (s.rows * s.quads > 4 && !target.has_matrix_units) continue;
      s.matrix = target.matrix;
      s.subgroup = target.subgroup;
      // Smaller matrices make the same tile, if there are as many threads to hold it.
      const int scale = target.subgroup >= 32 ? 16 / target.matrix : 1;
      for (int* const count : {&s.rows, &s.quads, &s.unroll}) *count *= scale;
    }
    const std::int64_t groups =
        extents.batch * ceil_div(extents.rows, s.tile_rows()) * ceil_div(extents.quads, s.tile_quads());
    const bool wastes =
        s.tile_rows() >= 2 * extents.rows || s.tile_quads() >= 2 * extents.quads ||
        3 * round_up(std::max<std::int64_t>(extents.steps, 1), s.iteration_steps()) > 4 * extents.steps;
    const bool fills = static_cast<double>(groups) >= least_groups * cores_of(target);
    if (fills && !wastes && s.threads() <= target.threads && shared_bytes(s, size) <= target.shared_bytes) {
      return s;
    }
  }
  return std::nullopt;
}

}  // namespace

int power_of_two(std::int64_t at_least, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(at_least, 1, limit))));
}

ContractSchedule choose_schedule(const ContractSize& size, Factors factors, const Target& target,
                                 Guards& guards) {
  if (target.contract_schedule) return *target.contract_schedule;
  const std::int64_t batch = guards.ceiling(size.batch);
  const std::int64_t rows = guards.ceiling(size.rows);
  // One token's products are a few long sums, which only a wider split-K can shorten.
  const bool is_packed_row = rows == 1 && size.right_is_packed && size.right_is_transposed;
  const int most_parts = target.most_splits * (is_packed_row                        ? 4
                                               : guards.is_cache_length(size.depth) ? 2
                                                                                    : 1);
  const std::int64_t quads = ceil_div(guards.ceiling(size.columns), 4);
  const std::int64_t steps = ceil_div(guards.ceiling(size.depth), 4);

  if (const auto staged = choose_staged(size, {batch, rows, quads, steps}, factors, target)) {
    return *staged;
  }

  // The largest tile that fills the GPU, with split-K where that helps.
  ContractSchedule s;
  for (const Tile& tile : kTiles) {
    if ((tile.needs_many_registers && !target.has_many_registers) ||
        tile.rows * tile.quads > target.tile_quads) {
      continue;
    }
    if (tile.rows > power_of_two(rows, 8) || (tile.quads > 1 && quads < 8)) continue;
    s = {.rows = tile.rows, .quads = tile.quads};
    const std::int64_t threads = batch * ceil_div(rows, tile.rows) * ceil_div(quads, tile.quads);
    while (s.split_k < most_parts && threads * s.split_k < target.resident_threads &&
           steps * size.taps / s.split_k / 2 >= tile.least_steps) {
      s.split_k *= 2;
    }
    if (static_cast<double>(threads * s.split_k) >=
        tile.least_fill * static_cast<double>(target.resident_threads)) {
      break;
    }
  }

  // Its workgroup has no other rows to fill a subgroup with.
  if (is_packed_row && steps >= 64) s.split_k = std::max(s.split_k, 8);

  // Eight threads across read a whole cache line. Four are better where eight would leave threads idle
  // or groups few, and where each column lies in a line of its own anyway.
  const std::int64_t down = ceil_div(rows, s.rows);
  const std::int64_t across = ceil_div(quads, s.quads);
  const bool narrow = size.right_is_transposed || round_up(across, 8) * 7 > across * 8 ||
                      batch * down * ceil_div(across, 8) < target.resident_threads / target.threads;
  s.threads_across = power_of_two(across, std::min(narrow ? 4 : 8, target.threads / s.split_k));
  s.threads_down = power_of_two(down, std::max(target.product_threads / (s.threads_across * s.split_k), 1));
  while (target.has_many_registers && s.unroll < 4 && !size.right_is_transposed &&
         steps / s.split_k / s.unroll >= 4 && (size.depth / 4).is_multiple_of(2L * s.split_k * s.unroll)) {
    s.unroll *= 2;
  }
  // A packed column is read a word at a time, or by one row, 16 bytes of 4-bit elements at a time.
  while (size.right_is_packed && size.right_is_transposed && s.unroll < (rows == 1 ? 8 : 2) &&
         steps >= (rows == 1 ? s.split_k * s.unroll + 1 : 2 * s.split_k * s.unroll) &&
         (size.depth / 4).is_multiple_of(2L * s.unroll)) {
    s.unroll *= 2;
  }
  return s;
}

// The transforms move ten times the bytes of the image, which takes a GPU with memory of its own, and wide
// layers.
std::optional<WinogradSchedule> choose_winograd(const Graph& graph, const Node& node, const Target& target,
                                                Guards& guards) {
  constexpr double kLeastProductsInCore = 6e6;
  constexpr std::int64_t kLeastTiles = 256;  // to repay the filter's transform
  constexpr std::int64_t kBandBytes = 64 << 20;
  constexpr std::int64_t kMostBands = 64;
  if (target.contract_schedule || !target.has_many_registers || !suits_winograd(graph, node)) {
    return std::nullopt;
  }
  const ContractSize whole = winograd_size(graph, node, 1);
  const auto [depth, columns] = std::array{whole.depth.constant(), whole.columns.constant()};
  if (depth * columns < 64 * (depth + columns) || 64 * depth * columns > target.binding_bytes) {
    return std::nullopt;
  }
  const std::int64_t most = guards.ceiling(whole.rows);
  std::int64_t bands =
      ceil_div(64 * most * std::max(depth, columns), std::min(kBandBytes, target.binding_bytes));
  // The plan serves larger images too. With four bands, none is larger than its image.
  if (!whole.rows.is_constant()) bands = std::max<std::int64_t>(bands, 4);
  // An open size may be a quarter of its ceiling.
  const std::int64_t tiles = whole.rows.is_constant() ? most : most / 2;
  const std::int64_t products = 16 * tiles * depth * columns / std::max<std::int64_t>(bands, 1);
  if (tiles < kLeastTiles || bands > kMostBands ||
      static_cast<double>(products) < kLeastProductsInCore * cores_of(target)) {
    return std::nullopt;
  }
  const ContractSize band = winograd_size(graph, node, static_cast<int>(bands));
  return WinogradSchedule{static_cast<int>(bands), choose_schedule(band, Factors::keep, target, guards)};
}

bool has_few_long_rows(const Dim& rows, const Dim& length, const Target& target, Guards& guards) {
  constexpr std::int64_t kLongRow = 16384;
  return guards.ceiling(length) > kLongRow &&
         guards.ceiling(rows) * target.threads <= target.resident_threads;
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
  s.threads_per_row = power_of_two(ceil_div(length, steps), target.threads / least_rows);
  s.rows_per_group = std::max(least_rows, power_of_two(rows, std::max(64 / s.threads_per_row, 1)));
  const std::int64_t iterations = ceil_div(length, s.threads_per_row);
  if (iterations <= kMaxHeld && !guards.is_cache_length(size.length)) s.held = static_cast<int>(iterations);
  // With few threads, nothing else hides the wait for each load.
  if (iterations >= 32 && rows * s.threads_per_row < target.resident_threads / 8) s.unroll = 8;
  return s;
}

}  // namespace weft
