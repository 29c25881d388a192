// A template's loads and stores. This is where fusion happens: a load computes whatever is not in
// memory, and a store first runs the elementwise ops that follow the template's own node.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/gpu/templates/storage.h"
#include "plan/fusion.h"

namespace weft {

// Whether a node that is not in memory is computed from packed elements that are.
bool is_expanded(const Graph& graph, const StorageMap& storage, NodeId id);
// Whether four neighbours along `axis` of a node come from memory in one load.
bool loads_as_vector(const Graph& graph, const StorageMap& storage, NodeId id, int axis);

class Fused {
 public:
  struct Dispatch {
    ir::Kernel code;
    std::string description;
    Shape terms;  // see terms_of
  };

  // `results` say how each root is written.
  Fused(const Graph& graph, const StorageMap& storage, const Group& group, std::vector<Storage> results)
      : graph(graph), storage(storage), group(group), own(std::move(results)) {}

  const Node& anchor() const { return graph[group.anchor]; }
  const Node& root() const { return graph[group.root()]; }
  const Storage& destination() const { return own.front(); }

  // A vector if the value varies with the lane in `index`, and otherwise a scalar.
  ir::Ref load(NodeId id, Index index);
  // The root's element. It calls `compute_anchor` for the element of the anchor that it needs.
  ir::Ref result(const Index& index);
  // Finishes and writes an element of one of the anchor's results, unless nothing needs that result.
  void store(const Index& index, ir::Ref value, int result = 0);

  // Memory in which one dispatch leaves values for later ones. It starts as garbage.
  ir::Tensor scratch(DType dtype, Shape shape);
  ir::Ref load_own(ir::Tensor tensor, const Index& index);
  void store_own(ir::Tensor tensor, const Index& index, ir::Ref value);
  // What `b` has built becomes a dispatch, and `b` starts afresh.
  void end_dispatch(std::string description);

  // Calls `scalar` for each lane of the index, and joins the results.
  ir::Ref lane_by_lane(const Index& index, const std::function<ir::Ref(const Index&)>& scalar);

  const Graph& graph;
  const StorageMap& storage;
  const Group& group;
  std::vector<Storage> own;  // the results, and then the scratch memory
  std::vector<Dispatch> dispatches;
  ir::Builder b;
  std::function<ir::Ref(const Index&)> compute_anchor;
  ir::Ref twin_sums{};  // those of the group's twin, for the elements that are stored next

 private:
  struct Loaded {
    NodeId id;
    Index index;
    ir::Ref value;
  };

  ir::Ref read(NodeId id, const Storage& where, const Index& index);
  ir::Ref compute(NodeId id, const Index& index);
  bool takes_vectors(const Node& node, const Index& index) const;
  ir::Ref compute_pad(const Node& node, const Index& index);
  ir::Ref compute_concat(const Node& node, const Index& index, std::size_t piece, const Dim& start);
  ir::Ref compute_gather(const Node& node, const Index& index);
  ir::Ref choose(ir::Mask condition, ir::Type type, const std::function<ir::Ref()>& then,
                 const std::function<ir::Ref()>& otherwise);

  std::unordered_multimap<std::uint64_t, Loaded> loaded_;
};

}  // namespace weft
