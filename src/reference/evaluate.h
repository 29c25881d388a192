// The plain evaluator of a graph: it folds constants, and is the oracle for every pass and device.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "reference/loop_progress.h"

namespace weft {

// Takes one turn of a loop, in place of the evaluator.
using RunBody =
    std::function<std::vector<Tensor>(const std::shared_ptr<const Graph>&, std::span<const Tensor>)>;

// The graph's outputs. `symbols` gives each open dim its value.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Ints& symbols = {},
                             const RunBody& run_body = {}, LoopProgress* progress = nullptr);

// The value of a constant node.
Tensor evaluate_constant(const Graph& graph, NodeId id);

// One node that is not a loop, from the values of its operands.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, const Ints& symbols = {});

}  // namespace weft
