// Matmul, and convolution as an implicit one. Each thread loads its own factors, and sums a tile in
// registers.
#include "backends/gpu/templates/product.h"
#include "backends/gpu/templates/taps.h"
#include "graph/composites/normalisation.h"

namespace weft {
namespace {

using ir::Ref;

class DirectProduct : ProductTile {
 public:
  using ProductTile::ProductTile;

  void build() {
    for (int i = 0; i < schedule.rows; ++i) rows_.push_back(row(own_row(i)));
    for (int j = 0; j < schedule.quads; ++j) quads_.push_back(quad(own_quad(j)));
    sums_ = zeroed(b, schedule.rows * schedule.quads * (k.group.twin >= 0 ? 2 : 1), {DType::f32, 4});
    if (k.group.norm >= 0) squares_ = b.variable(ir::Type{DType::f32, 1});
    // Split-K divides the depth, or the taps if the depth is too short for that.
    const bool splits_taps = size.taps > 1 && (Expr(schedule.split_k * 4 - 1) - size.depth).is_nonnegative();
    const int tap_parts = splits_taps ? schedule.split_k : 1;
    const Expr tap_part = splits_taps ? k_part : 0;
    b.loop(ceil_div(size.taps - tap_part, tap_parts), [&](const Expr& iteration) {
      const Expr tap = b.index(iteration * tap_parts + tap_part, size.taps);
      sum_depth(unflatten(tap, window_shape(k.anchor())), k_part - tap_part, schedule.split_k / tap_parts);
    });
    if (!squares_) return finish(sums_);
    finish_with_norm(*squares_);
  }

 private:
  void add_squares(Ref squares, const Expr& first, int count) {
    const Node& norm = k.graph[k.group.norm];
    const Index row = unflatten(rows_[0], {norm.shape.begin(), norm.shape.end() - 1});
    const auto element = [&](const Expr& at) { return k.load(norm.operands[0], appended(row, {at})); };
    Ref sum = b.read(squares);
    for (int step = 0; step < count; ++step) {
      const Ref x = count == 4 ? b.extract(element(first + ir::lane()), step) : element(first + step);
      sum = b.intrinsic(ir::Intrinsic::fma, DType::f32, {x, x, sum});
    }
    b.assign(squares, sum);
  }

  void finish_with_norm(Ref squares) {
    const int array = schedule.split_k > 1 ? b.shared_array({DType::f32, 1}, schedule.threads()) : -1;
    if (array >= 0) b.store_shared(array, across * schedule.split_k + k_part, b.read(squares));
    finish(sums_, [&] {
      const Ref total = b.variable(array < 0 ? b.read(squares) : b.load_shared(array, 0));
      b.loop(schedule.split_k - 1, [&](const Expr& other) {
        b.assign(total, b.call(Fn::add, {b.read(total), b.load_shared(array, other + 1)}));
      });
      const Ref mean = b.call(Fn::div, {b.read(total), b.convert(b.value(size.depth), DType::f32)});
      return b.call(Fn::div,
                    {b.real(1),
                     b.call(Fn::sqrt, {b.call(Fn::add, {mean, b.real(epsilon_of(k.graph[k.group.norm]))})})});
    });
  }

  // Four columns at depth first + step, loaded along whichever axis lies together in memory.
  Ref right_quad(bool of_twin, const Index& tap, const Expr& first, int step, int count, const Expr& at) {
    const auto load = [&](const Expr& depth, const Expr& column) {
      return of_twin ? k.load(k.graph[k.group.twin].operands[1], {depth, column}) : right(tap, depth, column);
    };
    if (size.right_is_in_quads) return load(first + step, at * 4 + ir::lane());
    std::vector<Ref> columns(4);
    for (int lane = 0; lane < 4; ++lane) {
      const Expr own = b.clamped(at * 4 + lane, size.columns);
      columns[lane] = size.right_is_transposed && count == 4 ? b.extract(load(first + ir::lane(), own), step)
                                                             : load(first + step, own);
    }
    return b.compose(std::move(columns));
  }

  // Adds `count` elements of the depth, at most four, to every sum.
  void accumulate(const Index& tap, const Expr& first, int count) {
    if (squares_) add_squares(*squares_, first, count);
    std::vector<Ref> rights;
    const std::size_t in_row = sums_.size() / rows_.size();
    for (std::size_t j = 0; j < in_row; ++j) {
      for (int step = 0; step < count; ++step) {
        rights.push_back(right_quad(j >= quads_.size(), tap, first, step, count, quads_[j % quads_.size()]));
      }
    }
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      std::vector<Ref> lefts(count);
      for (int step = 0; step < count; ++step) {
        lefts[step] = count == 4 ? b.extract(left(rows_[i], tap, first + ir::lane()), step)
                                 : left(rows_[i], tap, first + step);
      }
      add_products(b, lefts, rights, std::span(sums_).subspan(i * in_row, in_row));
    }
  }

  void sum_depth(const Index& tap, const Expr& part, int parts) {
    const Dim steps = size.depth / 4;
    const int unroll = steps.is_multiple_of(schedule.unroll) ? schedule.unroll : 1;
    b.loop(ceil_div(steps / unroll - part, parts), [&](const Expr& iteration) {
      for (int i = 0; i < unroll; ++i) accumulate(tap, ((iteration * parts + part) * unroll + i) * 4, 4);
    });
    const Dim rest = size.depth % 4;
    if (rest == 0) return;
    b.branch(b.below(part, 1), [&] {
      if (rest.is_constant()) return accumulate(tap, steps * 4, static_cast<int>(rest.constant()));
      b.loop(rest, [&](const Expr& iteration) { accumulate(tap, steps * 4 + iteration, 1); });
    });
  }

  std::vector<Expr> rows_;
  std::vector<Expr> quads_;
  std::vector<Ref> sums_;
  std::optional<Ref> squares_;  // of the one row, where it does a norm's work
};

}  // namespace

// The lanes may be any four results. Those that share a row or a column share its fetches.
Ref contract_element(Fused& k, const Index& index) {
  ir::Builder& b = k.b;
  const ContractSize size = contract_size(k.graph, k.storage, k.anchor());
  const Ref total = b.variable(ir::Type{DType::f32, has_lane(index) ? 4 : 1});
  b.nested_loops(window_shape(k.anchor()), [&](const Index& tap) {
    b.unrolled_loop(size.depth, 4, [&](const Expr& depth) {
      const Ref x = left_factor(k, index, tap, depth);
      const Ref factor = right_factor(k, index, tap, depth);
      b.assign(total, b.intrinsic(ir::Intrinsic::fma, DType::f32, {x, factor, b.read(total)}));
    });
  });
  return b.read(total);
}

void contract_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold) {
  ensure((k.group.norm < 0 && k.group.twin < 0) || (schedule.tile_rows() == 1 && !schedule.staged),
         "a product with a norm or a twin has one row");
  if (schedule.matrix > 0) return matrix_template(k, schedule, fold);
  if (schedule.staged) return staged_template(k, schedule, fold);
  DirectProduct(k, schedule, fold).build();
}

}  // namespace weft
