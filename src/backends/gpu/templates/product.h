// What the two templates for matmul and convolution share: the operands as matrices, and the tiles of the
// result.
#pragma once

#include <span>

#include "backends/gpu/templates/templates.h"

namespace weft {

// The two factors of one term of a sum: that of `result`, at a tap of the window and a step of the depth.
ir::Ref left_factor(Fused& k, Index result, const Index& tap, const Expr& depth);
ir::Ref right_factor(Fused& k, const Index& result, const Index& tap, const Expr& depth);

// One workgroup's tile of one product of the batch. Making it sets the grid.
class ProductTile {
 public:
  ProductTile(Fused& fused, const ContractSchedule& chosen, const FoldGrid& fold);

  // From a place in the tile to the nearest one in the matrix.
  Expr row(const Expr& in_tile) { return b.clamped(first_row_ + in_tile, size.rows); }
  Expr quad(const Expr& in_tile) { return b.clamped(first_quad_ + in_tile, ceil_div(size.columns, 4)); }
  Expr column(const Expr& in_tile) { return b.clamped(first_quad_ * 4 + in_tile, size.columns); }

  ir::Ref left(const Expr& row, const Index& tap, const Expr& depth);
  ir::Ref right(const Index& tap, const Expr& depth, const Expr& column);
  // Writes the part of a quad of the tile that lies inside the result.
  void store(const Expr& row, const Expr& quad, ir::Ref value);

  // Where each thread has sums of its own, neighbouring threads take neighbouring rows and quads, so that
  // their loads and stores merge.
  Expr own_row(const Expr& i) const { return i * schedule.threads_down + down; }
  Expr own_quad(const Expr& j) const { return j * schedule.threads_across + across; }
  // Adds up such sums over the parts of a split-K, and stores them. They come row by row, and then those of
  // the group's twin. `scale` may read what every part has put in shared memory before.
  void finish(const std::vector<ir::Ref>& sums, const std::function<ir::Ref()>& scale = {});

  Fused& k;
  ir::Builder& b;
  const ContractSchedule& schedule;
  const ContractSize size;
  Expr thread;
  // The thread's slot in the workgroup, or with subgroup matrices, its subgroup's.
  Expr k_part;  // of a split-K
  Expr down;
  Expr across;

 private:
  Index result_index(const Expr& row, const Expr& column) const;

  Expr batch_;
  Expr first_row_;
  Expr first_quad_;
};

// A thread's row and column in a rectangle of threads. Four neighbours make a square, so that each loads what
// another does from both operands, which halves the cost of a vector's load on some GPUs.
std::pair<Expr, Expr> place_in_squares(ir::Builder& b, const Expr& thread, int down, int across);

// Adds the products of a row's steps and of the same steps of each quad to that row's variables.
void add_products(ir::Builder& b, std::span<const ir::Ref> lefts, std::span<const ir::Ref> rights,
                  std::span<const ir::Ref> sums);

std::vector<ir::Ref> zeroed(ir::Builder& b, int count, ir::Type type);

}  // namespace weft
