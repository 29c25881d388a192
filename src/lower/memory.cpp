#include "lower/memory.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/math.h"

namespace weft {
namespace {

// The lowest offset at which the tensor fits among those that are alive with it.
std::optional<std::int64_t> find_gap(const std::vector<Lifetime>& tensors, const MemoryPlan& plan,
                                     const std::vector<int>& residents, const Lifetime& tensor,
                                     std::int64_t capacity) {
  std::vector<std::pair<std::int64_t, std::int64_t>> taken;
  for (const int other : residents) {
    if (tensors[other].first > tensor.last || tensors[other].last < tensor.first) continue;
    taken.emplace_back(plan.places[other].offset, plan.places[other].offset + tensors[other].bytes);
  }
  std::ranges::sort(taken);
  std::int64_t offset = 0;
  for (const auto& [start, end] : taken) {
    if (start - offset >= tensor.bytes) break;
    offset = std::max(offset, end);
  }
  return offset + tensor.bytes <= capacity ? std::optional(offset) : std::nullopt;
}

}  // namespace

// Largest first, each into the first arena that has room for it.
MemoryPlan plan_memory(std::vector<Lifetime> tensors) {
  const int count = static_cast<int>(tensors.size());
  std::vector<std::vector<int>> conflicts(count);
  for (int i = 0; i < count; ++i) {
    tensors[i].bytes = round_up(tensors[i].bytes, kBindingAlignment);
    for (const int other : tensors[i].apart_from) {
      conflicts[i].push_back(other);
      conflicts[other].push_back(i);
    }
  }
  Ints order = range(0, count);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return std::pair(-tensors[i].bytes, i); });

  MemoryPlan plan{.places = std::vector<MemoryPlan::Place>(count)};
  std::vector<std::vector<int>> residents;
  for (const std::int64_t i : order) {
    for (int arena = 0; plan.places[i].arena < 0; ++arena) {
      if (arena == std::ssize(residents)) {
        residents.emplace_back();
        plan.arena_bytes.push_back(tensors[i].bytes);
      }
      if (std::ranges::any_of(conflicts[i], [&](int other) { return plan.places[other].arena == arena; })) {
        continue;
      }
      if (const auto offset =
              find_gap(tensors, plan, residents[arena], tensors[i], plan.arena_bytes[arena])) {
        plan.places[i] = {arena, *offset};
        residents[arena].push_back(static_cast<int>(i));
      }
    }
  }
  return plan;
}

// Widths are rounded up to a power of two, so that tensors of many shapes share a few textures.
MemoryPlan plan_textures(const std::vector<Lifetime>& tensors) {
  MemoryPlan plan;
  std::vector<int> busy_until;
  for (const Lifetime& tensor : tensors) {
    TextureSize needed = tensor.texture;
    needed.width = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(needed.width)));
    // The one that grows least, and then the smallest.
    const auto cost = [&](std::size_t i) {
      return std::pair(std::max<std::int64_t>(needed.height - plan.textures[i].height, 0),
                       plan.textures[i].height);
    };
    std::size_t best = plan.textures.size();
    for (std::size_t i = 0; i < plan.textures.size(); ++i) {
      const bool usable = busy_until[i] < tensor.first && plan.textures[i].format == needed.format &&
                          plan.textures[i].width == needed.width;
      if (usable && (best == plan.textures.size() || cost(i) < cost(best))) best = i;
    }
    if (best == plan.textures.size()) {
      plan.textures.push_back(needed);
      busy_until.emplace_back();
    }
    plan.textures[best].height = std::max(plan.textures[best].height, needed.height);
    busy_until[best] = tensor.last;
    plan.places.push_back({static_cast<int>(best), 0});
  }
  for (const TextureSize& texture : plan.textures) {
    plan.arena_bytes.push_back(texture.width * texture.height * 16);
  }
  return plan;
}

}  // namespace weft
