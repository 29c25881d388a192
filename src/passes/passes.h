// Rewrites that make a graph cheaper on every device, and keep its results.
#pragma once

#include "graph/graph.h"

namespace weft {

// All of the passes, in order.
Graph optimise(const Graph& graph);

// Computes half floats in f32. They stay half in inputs, outputs, weights and rounding casts.
Graph widen_half_floats(const Graph& graph);
// Folds small constants, and drops or cheapens arithmetic.
Graph simplify(const Graph& graph);
// Finds the norms and softmaxes that an exporter spelled out.
Graph recognise_composites(const Graph& graph);
// Moves transposes towards the outputs, where they meet their inverses and cancel.
Graph sink_transposes(const Graph& graph);
// Folds padding, batch norm and other scales into the convolutions and matmuls beside them.
Graph fold_into_contractions(const Graph& graph);

}  // namespace weft
