// The kernel templates, and the schedules that they take. backends/gpu/schedule chooses them.
#pragma once

#include <algorithm>
#include <string>

#include "backends/gpu/templates/fused.h"

namespace weft {

// Says whether a grid of this many workgroups needs two axes.
using FoldGrid = std::function<bool(const Expr& groups)>;

// Each sets the grid, with a thread for each position or element.
void for_each_thread(Fused& k, const Dim& threads, const FoldGrid& fold,
                     const std::function<void(const Expr&)>& work);
void for_each_element(Fused& k, const Shape& shape, const FoldGrid& fold,
                      const std::function<void(const Index&)>& work);

// Each thread computes its own four elements of the root. The anchor, if any, gives them by its `_element`
// function: the form of its template in which threads share nothing.
void map_template(Fused& k, const FoldGrid& fold);
// The same as a fragment shader, which computes one texel.
void fragment_template(Fused& k);

// The anchor and its sizes, as `inspect` shows them.
std::string describe_anchor(const Fused& k);

// Pooling, and convolution with one input channel a group.
bool is_window(const Graph& graph, const Node& node);
ir::Ref window_element(Fused& k, const Index& index);

// Matmul and convolution, as `batch` products of [rows, taps * depth] by [taps * depth, columns].
struct ContractSize {
  Dim batch;
  Dim rows;
  Dim columns;
  Dim depth;
  std::int64_t taps = 1;
  bool right_is_in_quads = false;    // four columns of the right operand are one load
  bool right_is_transposed = false;  // or four steps of its depth are
  bool right_is_packed = false;      // it is expanded from narrower elements as it is loaded
};

// Every figure is a power of two. With subgroup matrices, a subgroup stands where a thread does here, and a
// matrix where a row, a quad or a step does.
struct ContractSchedule {
  int rows = 1;   // of one thread
  int quads = 1;  // groups of four columns, of one thread
  int threads_across = 8;
  int threads_down = 8;
  int split_k = 1;  // threads that each take a part of the sum for one tile
  int unroll = 1;   // steps of four that a thread takes in one iteration of the inner loop

  bool staged = false;  // operands go through shared memory. Otherwise each thread loads its own.
  bool f16 = false;     // they are rounded to f16 there
  int matrix = 0;       // the side of a subgroup matrix, if those multiply them
  int subgroup = 1;     // its threads
  bool scales = false;  // it keeps the factors within the range of f16: see scales.h

  int slots() const { return threads_across * threads_down * split_k; }
  int threads() const { return slots() * subgroup; }
  int tile_rows() const { return rows * threads_down * std::max(matrix, 1); }
  int tile_quads() const { return quads * threads_across * std::max(matrix / 4, 1); }
  int iteration_steps() const { return unroll * split_k * std::max(matrix / 4, 1); }
  // The shared memory through which sums reach their epilogue.
  int joined_vectors() const;
};

inline bool is_contraction(const Graph& graph, const Node& node) {
  return (node.op == Op::matmul || node.op == Op::conv) && !is_window(graph, node);
}
ContractSize contract_size(const Graph& graph, const StorageMap& storage, const Node& node);
ir::Ref contract_element(Fused& k, const Index& index);
void contract_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold);
// What that is for a staged schedule, and for one with subgroup matrices.
void staged_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold);
void matrix_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold);
int shared_bytes(const ContractSchedule& schedule, const ContractSize& size);

// A 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), as sixteen products over tiles of 2 x 2 results.
struct WinogradSchedule {
  int bands = 1;  // the tiles are taken in this many parts, which share their scratch memory
  ContractSchedule product;
};

bool suits_winograd(const Graph& graph, const Node& node);
// That of one band.
ContractSize winograd_size(const Graph& graph, const Node& node, int bands);
// It ends its own dispatches, with this description.
void winograd_template(Fused& k, const WinogradSchedule& schedule, const FoldGrid& fold,
                       const std::string& description);

// Reductions, softmax and the norms, as `rows` rows of `length` steps. Either may count in vectors.
struct RowSize {
  Dim rows;
  Dim length;
  bool contiguous;  // a row's elements are neighbours; otherwise the rows are
  bool vectors;
};

struct RowSchedule {
  int threads_per_row = 1;
  int rows_per_group = 1;
  int held = 0;    // the steps that a thread keeps in registers: all, unless the length is open
  int unroll = 1;  // of the loop over any others
};

// The operand's shape with ones in place of the axes that are, or are not, reduced.
Shape part_of(const Graph& graph, const Node& node, bool reduced);
RowSize row_size(const Graph& graph, const Node& node);
ir::Ref reduce_element(Fused& k, const Index& index);
void row_template(Fused& k, const RowSchedule& schedule, const FoldGrid& fold);
// A layer norm whose rows are too few to fill the GPU, spread over about this many threads. It ends its own
// dispatches, with this description.
void spread_norm_template(Fused& k, std::int64_t threads, int most_threads, const FoldGrid& fold,
                          const std::string& description);

// Attention, as `batch` problems. The query heads that share keys are more rows of one.
struct AttentionSize {
  Dim batch;
  Dim rows;
  Dim keys;
  Dim depth;    // of a query
  Dim columns;  // of a value
};

// A workgroup takes some rows through the keys, a block at a time.
struct AttentionSchedule {
  int rows = 1;         // of one thread
  int key_quads = 1;    // of one thread, in a block
  int value_quads = 1;  // of one thread
  int threads_across = 8;
  int threads_down = 8;
  int depth_steps = 1;        // the quads of each key that are in shared memory at a time
  int key_steps = 1;          // the quads of a block's keys whose values are there at a time
  int unroll = 1;             // steps of four in one iteration of a product's loop
  bool holds_queries = true;  // they stay there whole. Otherwise they come with each part of the keys.
  bool prefetches = false;    // whole blocks of keys and values wait in registers
  int groups = 0;  // if positive, workgroups share a row's keys until there are about this many of them

  int matrix = 0;    // the side of a subgroup matrix, if those multiply the factors, which are then f16
  int subgroup = 1;  // its threads

  // Each subgroup takes whole matrices.
  bool suits_its_matrices() const {
    return matrix == 0 ||
           (threads() % subgroup == 0 && tile_rows() % (threads() / subgroup * matrix) == 0 &&
            depth_steps * 4 % matrix == 0 && key_steps * 4 % matrix == 0 && tile_quads() * 4 % matrix == 0);
  }
  int threads() const { return threads_across * threads_down; }
  int tile_rows() const { return rows * threads_down; }
  int block_keys() const { return 4 * key_quads * threads_across; }
  int tile_quads() const { return value_quads * threads_across; }
};

AttentionSize attention_size(const Graph& graph, const Node& node);
int shared_bytes(const AttentionSchedule& schedule, const AttentionSize& size);
// It ends its own dispatches, with this description.
void attention_template(Fused& k, const AttentionSchedule& schedule, const FoldGrid& fold,
                        const std::string& description);

}  // namespace weft
