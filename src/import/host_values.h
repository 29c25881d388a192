// The values that an importer needs on the host, such as a Reshape's target, read out of the graph.
#pragma once

#include "graph/ops.h"

namespace weft {

// Both throw NeedsFacts where the answer depends on the call.

// The elements of a small integer tensor, as expressions of the open dims.
Shape host_dims(Value x);
Tensor host_tensor(Value x);

}  // namespace weft
