#include "base/order.h"

#include "base/math.h"

namespace weft {

void sort_positions(Ints& positions, const std::function<bool(std::int64_t, std::int64_t)>& before) {
  std::ranges::stable_sort(positions, before);
}

Ints least_first(const Ints& keys) {
  Ints order = range(0, std::ssize(keys));
  sort_positions(order, [&](std::int64_t a, std::int64_t b) { return keys[a] < keys[b]; });
  return order;
}

Ints largest_first(const Ints& keys) {
  Ints order = range(0, std::ssize(keys));
  sort_positions(order, [&](std::int64_t a, std::int64_t b) { return keys[a] > keys[b]; });
  return order;
}

}  // namespace weft
