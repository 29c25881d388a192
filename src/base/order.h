// Sorting of positions. All of it shares one copy of the sort, which keeps the download small. Equals keep
// their order.
#pragma once

#include <functional>

#include "base/format.h"

namespace weft {

void sort_positions(Ints& positions, const std::function<bool(std::int64_t, std::int64_t)>& before);

// The keys' positions, in that order of the keys.
Ints least_first(const Ints& keys);
Ints largest_first(const Ints& keys);

}  // namespace weft
