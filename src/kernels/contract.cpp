// Matmul, and convolution as an implicit one. Each thread sums a tile of the result in registers.
#include <algorithm>

#include "kernels/taps.h"
#include "kernels/templates.h"

namespace weft {
namespace {

using ir::Ref;

// The least shared memory that WebGPU promises, in vectors.
constexpr int kSharedVectors = 1024;

// The two factors of one term of a sum: that of `result`, at a tap of the window and a step of the depth.
Ref left_factor(Fused& k, Index result, const Index& at, const Expr& depth) {
  const Node& node = k.anchor();
  const Dim group_depth = k.graph[node.operands[0]].shape.back() / node.groups;
  const Expr group = node.groups == 1 ? 0 : result.back() / (node.shape.back() / node.groups);
  result.pop_back();
  const Expr channel = group * group_depth + depth;
  if (node.op == Op::matmul) return k.load(node.operands[0], appended(result, {channel}));
  const auto from_window = [&](const Index& index) {
    const Tap tap = locate_tap(k, index, at);
    return k.b.select(tap.inside, k.load(node.operands[0], appended(tap.pixel, {index.back()})), k.b.real(0));
  };
  const Index index = appended(result, {channel});
  return has_lane(result) ? k.lane_by_lane(index, from_window) : from_window(index);
}

Ref right_factor(Fused& k, const Index& result, const Index& at, const Expr& depth) {
  const Node& node = k.anchor();
  const Index outer = node.op == Op::conv ? at : Index(result.begin(), result.end() - 2);
  return k.load(node.operands[1], appended(outer, {depth, result.back()}));
}

// One product of the batch, with its operands addressed as matrices.
class Product {
 public:
  Product(Fused& k, const Expr& batch)
      : k_(k), b_(k.b), node_(k.anchor()), size_(contract_size(k.graph, k.storage, node_)), batch_(batch) {}

  // The sums for these rows and quads of columns, row by row, over this slice's share of the depth.
  std::vector<Ref> sum(const std::vector<Expr>& rows, const std::vector<Expr>& quads, const Expr& slice,
                       const ContractSchedule& schedule) {
    rows_ = rows;
    quads_ = quads;
    sums_.resize(rows.size() * quads.size());
    for (Ref& total : sums_) total = b_.variable(ir::Type{DType::f32, 4});
    // Slices share out the depth, unless it is too short for that.
    const bool share_taps = size_.taps > 1 && (Expr(schedule.slices * 4 - 1) - size_.depth).is_nonnegative();
    const int tap_slices = share_taps ? schedule.slices : 1;
    const Expr tap_slice = share_taps ? slice : 0;
    b_.loop(ceil_div(size_.taps - tap_slice, tap_slices), [&](const Expr& turn) {
      const Expr tap = b_.index(turn * tap_slices + tap_slice, size_.taps);
      sum_depth(unflatten(tap, window_shape(node_)), slice - tap_slice, schedule.slices / tap_slices,
                schedule.unroll);
    });
    std::vector<Ref> totals;
    for (const Ref total : sums_) totals.push_back(b_.read(total));
    return totals;
  }

  // Writes the part of a quad that lies inside the result.
  void store(const Expr& row, const Expr& quad, Ref value) {
    const Dim quads = ceil_div(size_.columns, 4);
    b_.branch(b_.both(b_.below(row, size_.rows), b_.below(quad, quads)), [&] {
      const Expr own_row = b_.index(row, size_.rows);
      const Expr first = b_.index(quad, quads) * 4;
      if (size_.columns.is_multiple_of(4)) return k_.store(result_index(own_row, first + ir::lane()), value);
      for (int lane = 0; lane < 4 && !(lane - size_.columns).is_nonnegative(); ++lane) {
        b_.branch(b_.below(first + lane, size_.columns),
                  [&] { k_.store(result_index(own_row, first + lane), b_.extract(value, lane)); });
      }
    });
  }

 private:
  bool is_conv() const { return node_.op == Op::conv; }
  Index batch_index() const { return unflatten(batch_, {node_.shape.begin(), node_.shape.end() - 2}); }
  Index pixel(const Expr& row) const { return unflatten(row, {node_.shape.begin(), node_.shape.end() - 1}); }

  Index result_index(const Expr& row, const Expr& column) const {
    return is_conv() ? appended(pixel(row), {batch_ * size_.columns + column})
                     : appended(batch_index(), {row, column});
  }

  Ref left(const Expr& row, const Index& tap, const Expr& depth) {
    return left_factor(k_, result_index(row, 0), tap, depth);
  }

  Ref right(const Index& tap, const Expr& depth, const Expr& column) {
    return right_factor(k_, result_index(0, column), tap, depth);
  }

  // Four columns at depth first + step, loaded along whichever axis lies together in memory.
  Ref right_quad(const Index& tap, const Expr& first, int step, int count, const Expr& quad) {
    if (size_.right_is_in_quads) return right(tap, first + step, quad * 4 + ir::lane());
    std::vector<Ref> columns(4);
    for (int lane = 0; lane < 4; ++lane) {
      const Expr column = b_.clamped(quad * 4 + lane, size_.columns);
      columns[lane] = size_.right_is_transposed && count == 4
                          ? b_.extract(right(tap, first + ir::lane(), column), step)
                          : right(tap, first + step, column);
    }
    return b_.compose(std::move(columns));
  }

  // Adds `count` elements of the depth, at most four, to every sum.
  void accumulate(const Index& tap, const Expr& first, int count) {
    std::vector<Ref> rights;
    for (const Expr& quad : quads_) {
      for (int step = 0; step < count; ++step) rights.push_back(right_quad(tap, first, step, count, quad));
    }
    auto total = sums_.begin();
    for (const Expr& row : rows_) {
      std::vector<Ref> lefts(count);
      for (int step = 0; step < count; ++step) {
        lefts[step] =
            count == 4 ? b_.extract(left(row, tap, first + ir::lane()), step) : left(row, tap, first + step);
      }
      for (auto factor = rights.begin(); factor != rights.end(); ++total) {
        Ref value = b_.read(*total);
        for (const Ref x : lefts) value = b_.intrinsic(ir::Intrinsic::fma, DType::f32, {x, *factor++, value});
        b_.assign(*total, value);
      }
    }
  }

  void sum_depth(const Index& tap, const Expr& slice, int slices, int unroll) {
    const Dim steps = size_.depth / 4;
    if (!steps.is_multiple_of(std::int64_t{slices} * unroll)) unroll = 1;
    b_.loop(ceil_div(steps / unroll - slice, slices), [&](const Expr& turn) {
      for (int i = 0; i < unroll; ++i) accumulate(tap, ((turn * slices + slice) * unroll + i) * 4, 4);
    });
    const Dim rest = size_.depth % 4;
    if (rest == 0) return;
    b_.branch(b_.below(slice, 1), [&] {
      if (rest.is_constant()) return accumulate(tap, steps * 4, static_cast<int>(rest.constant()));
      b_.loop(rest, [&](const Expr& turn) { accumulate(tap, steps * 4 + turn, 1); });
    });
  }

  Fused& k_;
  ir::Builder& b_;
  const Node& node_;
  ContractSize size_;
  Expr batch_;
  std::vector<Expr> rows_;
  std::vector<Expr> quads_;
  std::vector<Ref> sums_;
};

// Adds up the slices' sums through shared memory, as many at a time as fit. Each slice finishes a share.
void join_slices(ir::Builder& b, const ContractSchedule& schedule, const Expr& thread,
                 const std::vector<Ref>& sums,
                 const std::function<void(const Expr& which, Ref total)>& finish) {
  const int threads = schedule.threads();
  const int tile_threads = threads / schedule.slices;
  const int count = static_cast<int>(sums.size());
  const int per_round = std::min(count, kSharedVectors / threads);
  const int array = b.shared_array({DType::f32, 4}, per_round * threads);
  for (int first = 0; first < count; first += per_round) {
    const int in_round = std::min(per_round, count - first);
    if (first > 0) b.barrier();
    for (int i = 0; i < in_round; ++i) b.store_shared(array, thread + i * threads, sums[first + i]);
    b.barrier();
    for (int offset = 0; offset < in_round; offset += schedule.slices) {
      const Expr own = thread / tile_threads + offset;
      b.branch(b.below(own, in_round), [&] {
        const Expr base = own * threads + thread % tile_threads;
        Ref total = b.load_shared(array, base);
        for (int slice = 1; slice < schedule.slices; ++slice) {
          total = b.call(Fn::add, {total, b.load_shared(array, base + slice * tile_threads)});
        }
        finish(b.index(own + first, count), total);
      });
    }
  }
}

}  // namespace

ContractSize contract_size(const Graph& graph, const StorageMap& storage, const Node& node) {
  const int last = node.rank() - 1;
  const std::span<const Dim> shape = node.shape;
  const bool is_conv = node.op == Op::conv;
  ContractSize size{.batch = is_conv ? node.groups : product(shape.first(last - 1)),
                    .rows = is_conv ? product(shape.first(last)) : shape[last - 1],
                    .columns = shape[last] / node.groups,
                    .depth = graph[node.operands[0]].shape[last] / node.groups,
                    .taps = product(window_shape(node)).constant()};
  size.right_is_in_quads = loads_as_vector(graph, storage, node.operands[1], last) &&
                           (node.groups == 1 || size.columns.is_multiple_of(4));
  size.right_is_transposed =
      !size.right_is_in_quads && loads_as_vector(graph, storage, node.operands[1], last - 1);
  return size;
}

// The lanes may be any four results. Those that share a row or a column share its fetches.
Ref contract_element(Fused& k, const Index& index) {
  ir::Builder& b = k.b;
  const ContractSize size = contract_size(k.graph, k.storage, k.anchor());
  const Ref total = b.variable(ir::Type{DType::f32, has_lane(index) ? 4 : 1});
  b.nested_loops(window_shape(k.anchor()), [&](const Index& tap) {
    b.loop_in_fours(size.depth, [&](const Expr& depth) {
      const Ref x = left_factor(k, index, tap, depth);
      const Ref factor = right_factor(k, index, tap, depth);
      b.assign(total, b.intrinsic(ir::Intrinsic::fma, DType::f32, {x, factor, b.read(total)}));
    });
  });
  return b.read(total);
}

void contract_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold) {
  ir::Builder& b = k.b;
  const ContractSize size = contract_size(k.graph, k.storage, k.anchor());
  const Dim quad_count = ceil_div(size.columns, 4);
  const int tile_rows = schedule.rows * schedule.threads_down;
  const int tile_quads = schedule.quads * schedule.threads_across;
  const Shape grid{size.batch, ceil_div(size.rows, tile_rows), ceil_div(quad_count, tile_quads)};
  const Shape team{schedule.slices, schedule.threads_down, schedule.threads_across};
  const auto [group, thread] = b.launch(product(grid), schedule.threads(), fold(product(grid)));
  Index tile = unflatten(group, grid);
  Index seat = unflatten(thread, team);
  for (int d = 0; d < 3; ++d) {
    tile[d] = b.index(tile[d], grid[d]);
    seat[d] = b.index(seat[d], team[d]);
  }
  // Neighbouring threads take neighbouring rows and columns, so that their loads and stores merge.
  const auto row = [&](const Expr& i) { return tile[1] * tile_rows + i * schedule.threads_down + seat[1]; };
  const auto quad = [&](const Expr& j) {
    return tile[2] * tile_quads + j * schedule.threads_across + seat[2];
  };
  std::vector<Expr> rows(schedule.rows);
  std::vector<Expr> quads(schedule.quads);
  for (int i = 0; i < schedule.rows; ++i) rows[i] = b.clamped(row(i), size.rows);
  for (int j = 0; j < schedule.quads; ++j) quads[j] = b.clamped(quad(j), quad_count);

  Product matrices(k, tile[0]);
  const std::vector<Ref> sums = matrices.sum(rows, quads, seat[0], schedule);
  const auto finish = [&](const Expr& which, Ref total) {
    matrices.store(row(which / schedule.quads), quad(which % schedule.quads), total);
  };
  if (schedule.slices > 1) return join_slices(b, schedule, thread, sums, finish);
  for (int i = 0; i < std::ssize(sums); ++i) finish(i, sums[i]);
}

}  // namespace weft
