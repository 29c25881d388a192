// Loops and branches. The callbacks build in the importer's own graph, and may use any value from outside.
#pragma once

#include <functional>

#include "graph/ops.h"

namespace weft {

// While the condition is known at import, the loop is unrolled, and so runs on any device. What is left is
// one loop op, whose values must keep their types and shapes. Each callback may be called many times.
Values while_loop(Graph& graph, Values carried, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body);

// The results of arm `index`, which is an integer or bool scalar. One out of range takes the last arm.
// Unless it is known at import, every arm is computed and one is selected. Where the arms differ in shape or
// hold a loop op, the index must be known on the host.
Values branch(Value index, const std::vector<std::function<Values()>>& arms);

}  // namespace weft
