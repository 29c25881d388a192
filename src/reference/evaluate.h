// The plain evaluator of a graph: it folds constants, and is the oracle for every pass and device.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft {

// The graph's outputs. `symbols` gives each open dim its value.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Ints& symbols = {});

// The value of a constant node.
Tensor evaluate_constant(const Graph& graph, NodeId id);

// One node, from the values of its operands.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, const Ints& symbols = {});

}  // namespace weft
