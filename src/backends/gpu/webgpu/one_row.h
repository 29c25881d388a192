// A decoder's step for one token is bound by the number of its dispatches, so there a product takes on more:
// - The RMS norm before it. It sums the squares of the row as it reads that, and scales its own results.
// - Its twin: another product of that row, which only its epilogue reads, as in a gated feed-forward layer.
#pragma once

#include "backends/gpu/backend.h"

namespace weft {

// The fusion without those steps, if this call has one row.
std::optional<Fusion> fuse_one_row(const Fusion& fusion, const GpuBackend& backend, Guards& guards);

}  // namespace weft
