// The graph that every format imports to and every device runs: nodes in dependency order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/expr.h"
#include "base/limits.h"
#include "base/source.h"
#include "graph/scalar.h"

namespace weft {

// Each comment gives an op's operands, then the Node fields that it reads.
enum class Op : std::uint8_t {
  input,    // axes = {its position}
  literal,  // value
  weight,   // range: a constant that stays in its file until it is needed
  dim,      // offsets = {an expression of the open dims}, as a scalar
  iota,     // 0, 1, 2... of rank 1

  // Views. They only rename elements, so they cost no dispatch.
  reshape,    // x
  transpose,  // x; axes[i] is the axis of x that becomes axis i
  broadcast,  // x, of the same rank; its axes of size 1 stretch
  slice,      // x; element i of each axis is x's offsets + i * steps

  // Elementwise, over operands of one shape.
  map,      // operands; fn
  cast,     // x; rounds
  bitcast,  // x; between a float and an integer of its width
  select,   // condition, if true, if false

  pad,     // x, a scalar; x starts at offsets
  concat,  // pieces; axes = {the axis}
  // x, then index tensors of the result's shape. Axis d of x is addressed by the result's axis axes[d],
  // or by the next index tensor where that is kIndexed. Negative indexes count from the end; then they clamp.
  gather,

  reduce,   // x; fn over axes, which stay with size 1
  matmul,   // [batch..., M, K], [batch..., K, N]
  conv,     // [N, spatial..., C], [window..., C / groups, outputs]; window, groups
  pool,     // [N, spatial..., C]; fn over window. Padding takes no part.
  scatter,  // x, rows, updates; fn. See scatter() in ops.h.
  // A condition, the values that it carries, and those that it only reads. The body takes them all and gives
  // the first two kinds again, for as long as the condition holds. axes = {which of those this node is}.
  loop,
  // Listings: listings.h describes them. They run on the CPU.
  compact,   // mask
  distinct,  // rows; axes = {whether sorted}
  ranking,   // rows; axes = {whether the largest come first}
  suppress,  // boxes, scores, limits; offsets = {the most of one class}
  retile,    // x, unchanged, but written to memory anew. Only lowering adds it.

  // Composites: composites.h gives their meaning in the ops above.
  softmax,      // x; axes
  log_softmax,  // x; axes
  layer_norm,   // x; axes, epsilon
  rms_norm,     // x; axes, epsilon
};

inline constexpr std::int64_t kIndexed = -1;

std::string_view to_string(Op op);
inline bool is_view(Op op) { return op >= Op::reshape && op <= Op::slice; }
inline bool is_elementwise(Op op) { return op >= Op::map && op <= Op::select; }
inline bool is_listing(Op op) { return op >= Op::compact && op <= Op::suppress; }
inline bool is_composite(Op op) { return op >= Op::softmax; }

// Output o and tap t read position o * stride + t * dilation - before, in an input that has
// `spread` - 1 zeros between its elements. A spread above 1 makes a transposed convolution.
struct WindowAxis {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t spread = 1;
  Dim before;
  Dim after;

  std::int64_t span() const;
  Dim output_size(const Dim& input) const;
  bool operator==(const WindowAxis&) const = default;
};

using NodeId = int;
class Graph;

struct Node {
  Op op = Op::literal;
  DType dtype = DType::f32;
  Shape shape;
  std::vector<NodeId> operands;

  Fn fn = Fn::add;
  Ints axes;
  Shape offsets;
  Ints steps;
  std::vector<WindowAxis> window;
  std::int64_t groups = 1;
  float epsilon = 0;
  bool rounds = false;  // a cast to a half float may otherwise keep more precision
  Tensor value;
  FileRange range;
  std::shared_ptr<const Graph> body;

  // Set by Graph::add.
  bool is_constant = false;                   // it needs no input, no open dim and no loop
  std::uint64_t fingerprint = 0;              // of the whole expression, comparable between graphs
  std::shared_ptr<const std::string> origin;  // the source file's node, for messages

  int rank() const { return static_cast<int>(shape.size()); }
};

// By position among a graph's measures.
using Readings = std::map<int, std::int64_t>;

// The i64 scalars that a call computes and then reads on the host, such as how many boxes were found.
struct Measures {
  std::vector<NodeId> nodes;  // a constant one only holds a place
  int first_symbol = 0;       // sizes may use measure k as symbol first_symbol + k
  Readings known;             // what import took for granted instead, which each call checks

  Dim symbol(int position) const;
  // The positions of the measures that these use.
  std::vector<int> used_by(const Expr& size) const;
  std::vector<int> used_by(const Node& node) const;
};

class Graph {
 public:
  // Appends the node, unless an equal one is there already. Throws past a limit of base/limits.h.
  NodeId add(Node node);
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }

  // Records that the graph is right only where this holds.
  void assume(Condition condition);

  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
  std::vector<Condition> assumptions;
  Measures measures;
  std::shared_ptr<const std::string> origin;  // given to each node that is added
  std::int64_t most_nodes = limits::kNodes;   // dead ones too

 private:
  struct Entry {
    std::uint32_t hash = 0;
    NodeId id = -1;
  };

  // The entry of a node that equals this one, or else the free one for this hash.
  Entry& find(std::uint32_t hash, const Node* node);

  std::deque<Node> nodes_;  // a deque, so that references outlive later additions
  // Open addressing, at most half full. With a standard table, cache misses are most of adding a node.
  std::vector<Entry> by_fingerprint_;
};

// How often each node is an output or a measure, or an operand of a node that one needs. Zero means dead.
std::vector<int> count_uses(const Graph& graph);

// Whether the node is an input of open length with one piece joined to it, as a decoder's keys are.
bool is_appending(const Graph& graph, const Node& node);

// Throws if a node's type, shape or fields do not follow from its operands.
void verify(const Graph& graph);

// One line a node.
std::string to_string(const Graph& graph);

// "f32[1, 3, height, width]"
std::string type_text(const Node& node);

}  // namespace weft
