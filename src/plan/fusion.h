// Divides a graph into kernels: which values go through memory, and which are computed where they are used.
#pragma once

#include <vector>

#include "plan/backend.h"
#include "plan/variables.h"

namespace weft {

// The work of one kernel.
struct Group {
  // The nodes that it writes. There are several only if they are the results of the anchor itself.
  std::vector<NodeId> roots;
  NodeId anchor = -1;           // the node that needs a template of its own, if any
  std::vector<NodeId> views;    // the reshapes and transposes on the way from the anchor to the root
  bool is_copy = false;         // the root may be in memory already
  bool rounds_factors = false;  // the anchor is a product that may multiply in f16
  bool is_exact = false;        // its factors are whole numbers, whose sum must be exact
  NodeId norm = -1;             // the RMS norm behind that product's rows, if the product does its work
  NodeId twin = -1;             // another product of those rows, which it sums too, for its epilogue

  NodeId root() const { return roots.front(); }
};

struct Fusion {
  struct Step {
    Group group;
    std::vector<int> outputs;  // for each root, the graph's output that it is written as, or -1
  };

  Graph graph;  // the given one, after the backend's passes
  StorageMap storage;
  std::vector<bool> is_weight;   // computed on the host, once
  std::vector<Step> steps;       // in the order to run them
  std::vector<Variable> caches;  // the step of such an output writes only the new piece
};

// Of the boundary, only the formats of the outputs matter. `caches` are those that may grow in place.
Fusion fuse(const Graph& graph, const Backend& backend, const Boundary& boundary = {},
            const std::vector<Variable>& caches = {});

}  // namespace weft
