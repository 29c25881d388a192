#include "backends/gpu/templates/product.h"

#include <algorithm>

#include "backends/gpu/templates/taps.h"
#include "base/math.h"

namespace weft {

using ir::Ref;

ContractSize contract_size(const Graph& graph, const StorageMap& storage, const Node& node) {
  const int last = node.rank() - 1;
  const std::span<const Dim> shape = node.shape;
  const bool is_conv = node.op == Op::conv;
  ContractSize size{.batch = is_conv ? groups_of(node) : product(shape.first(last - 1)),
                    .rows = is_conv ? product(shape.first(last)) : shape[last - 1],
                    .columns = shape[last] / groups_of(node),
                    .depth = graph[node.operands[0]].shape[last] / groups_of(node),
                    .taps = product(window_shape(node)).constant()};
  size.right_is_in_quads = loads_as_vector(graph, storage, node.operands[1], last) &&
                           (groups_of(node) == 1 || size.columns.is_multiple_of(4));
  size.right_is_transposed =
      !size.right_is_in_quads && loads_as_vector(graph, storage, node.operands[1], last - 1);
  size.right_is_packed = is_expanded(graph, storage, node.operands[1]);
  return size;
}

int ContractSchedule::joined_vectors() const {
  // The least shared memory that WebGPU promises.
  constexpr int kMostVectors = 1024;
  if (matrix > 0) return slots() * matrix * matrix / 4;
  return split_k == 1 ? 0 : std::min(rows * quads, kMostVectors / threads()) * threads();
}

Ref left_factor(Fused& k, Index result, const Index& tap, const Expr& depth) {
  const Node& node = k.anchor();
  const Dim group_depth = k.graph[node.operands[0]].shape.back() / groups_of(node);
  const Expr group = groups_of(node) == 1 ? 0 : result.back() / (node.shape.back() / groups_of(node));
  result.pop_back();
  const Expr channel = group * group_depth + depth;
  if (node.op == Op::matmul) return k.load(node.operands[0], appended(result, {channel}));
  const auto from_window = [&](const Index& index) {
    const Tap at = locate_tap(k, index, tap);
    return k.b.select(at.inside, k.load(node.operands[0], appended(at.pixel, {index.back()})), k.b.real(0));
  };
  const Index index = appended(result, {channel});
  return has_lane(result) ? k.lane_by_lane(index, from_window) : from_window(index);
}

Ref right_factor(Fused& k, const Index& result, const Index& tap, const Expr& depth) {
  const Node& node = k.anchor();
  const Index outer = node.op == Op::conv ? tap : Index(result.begin(), result.end() - 2);
  return k.load(node.operands[1], appended(outer, {depth, result.back()}));
}

std::pair<Expr, Expr> place_in_squares(ir::Builder& b, const Expr& thread, int down, int across) {
  const int side = down % 2 == 0 && across % 2 == 0 ? 2 : 1;
  const Index own = b.split(thread, {down / side, across / side, side, side});
  return {own[0] * side + own[2], own[1] * side + own[3]};
}

ProductTile::ProductTile(Fused& fused, const ContractSchedule& chosen, const FoldGrid& fold)
    : k(fused), b(k.b), schedule(chosen), size(contract_size(k.graph, k.storage, k.anchor())) {
  const Shape grid{size.batch, ceil_div(size.rows, schedule.tile_rows()),
                   ceil_div(ceil_div(size.columns, 4), schedule.tile_quads())};
  const ir::Builder::Place place = b.launch(product(grid), schedule.threads(), fold(product(grid)));
  const Index tile = unflatten(place.group, grid);
  batch_ = b.index(tile[0], grid[0]);
  first_row_ = b.index(tile[1], grid[1]) * schedule.tile_rows();
  first_quad_ = b.index(tile[2], grid[2]) * schedule.tile_quads();
  thread = place.thread;
  const Index slot = b.split(schedule.matrix > 0 ? b.subgroup(schedule.slots()) : thread,
                             {schedule.split_k, schedule.threads_down, schedule.threads_across});
  k_part = slot[0];
  down = slot[1];
  across = slot[2];
  if (schedule.staged && schedule.matrix == 0) {
    std::tie(down, across) = place_in_squares(b, thread, schedule.threads_down, schedule.threads_across);
  }
}

Index ProductTile::result_index(const Expr& row, const Expr& column) const {
  const Node& node = k.anchor();
  if (node.op == Op::conv) {
    return appended(unflatten(row, {node.shape.begin(), node.shape.end() - 1}),
                    {batch_ * size.columns + column});
  }
  return appended(unflatten(batch_, {node.shape.begin(), node.shape.end() - 2}), {row, column});
}

Ref ProductTile::left(const Expr& row, const Index& tap, const Expr& depth) {
  return left_factor(k, result_index(row, 0), tap, depth);
}

Ref ProductTile::right(const Index& tap, const Expr& depth, const Expr& column) {
  return right_factor(k, result_index(0, column), tap, depth);
}

void ProductTile::store(const Expr& row, const Expr& quad, Ref value) {
  const Dim quads = ceil_div(size.columns, 4);
  b.branch(b.both(b.below(first_row_ + row, size.rows), b.below(first_quad_ + quad, quads)), [&] {
    const Expr line = b.index(first_row_ + row, size.rows);
    const Expr first = b.index(first_quad_ + quad, quads) * 4;
    if (size.columns.is_multiple_of(4)) return k.store(result_index(line, first + ir::lane()), value);
    for (int lane = 0; lane < 4 && !(lane - size.columns).is_nonnegative(); ++lane) {
      b.branch(b.below(first + lane, size.columns),
               [&] { k.store(result_index(line, first + lane), b.extract(value, lane)); });
    }
  });
}

// The partial sums go through shared memory, as many at a time as fit. Each part's thread finishes some.
void ProductTile::finish(const std::vector<Ref>& sums, const std::function<Ref()>& scale) {
  const int products = k.group.twin >= 0 ? 2 : 1;
  const int count = static_cast<int>(sums.size()) / products;
  // `totals` has a variable for each product.
  const auto store_sum = [&](const Expr& which, std::vector<Ref> totals) {
    for (Ref& total : totals) total = b.read(total);
    if (scale) {
      const Ref factor = scale();
      for (Ref& total : totals) total = b.call(Fn::mul, {total, factor});
    }
    k.twin_sums = totals.back();
    store(own_row(which / schedule.quads), own_quad(which % schedule.quads), totals[0]);
  };
  std::vector<Ref> totals(products);
  if (schedule.split_k == 1) {
    for (int i = 0; i < count; ++i) {
      for (int p = 0; p < products; ++p) totals[p] = sums[p * count + i];
      store_sum(i, totals);
    }
    return;
  }
  const int threads = schedule.threads();
  const int joined = schedule.joined_vectors();
  const int per_round = joined / threads;
  const int array = b.shared_array({DType::f32, 4}, joined * products);
  const Expr slot = (k_part * schedule.threads_down + down) * schedule.threads_across + across;
  for (int first = 0; first < count; first += per_round) {
    const int in_round = std::min(per_round, count - first);
    if (first > 0) b.barrier();
    for (int p = 0; p < products; ++p) {
      for (int i = 0; i < in_round; ++i) {
        b.store_shared(array, slot + (p * joined + i * threads), b.read(sums[p * count + first + i]));
      }
    }
    b.barrier();
    b.loop(ceil_div(in_round, schedule.split_k), [&](const Expr& iteration) {
      const Expr own = k_part + iteration * schedule.split_k;
      b.branch(b.below(own, in_round), [&] {
        const Expr base = b.split(own, {in_round})[0] * threads + down * schedule.threads_across + across;
        for (int p = 0; p < products; ++p) totals[p] = b.variable(b.load_shared(array, base + p * joined));
        b.loop(schedule.split_k - 1, [&](const Expr& other) {
          const Expr next = base + (other + 1) * (threads / schedule.split_k);
          for (int p = 0; p < products; ++p) {
            const Ref part = b.load_shared(array, next + p * joined);
            b.assign(totals[p], b.call(Fn::add, {b.read(totals[p]), part}));
          }
        });
        store_sum(b.index(own + first, count), totals);
      });
    });
  }
}

void add_products(ir::Builder& b, std::span<const Ref> lefts, std::span<const Ref> rights,
                  std::span<const Ref> sums) {
  auto factor = rights.begin();
  for (const Ref sum : sums) {
    Ref value = b.read(sum);
    for (const Ref x : lefts) {
      value = b.intrinsic(ir::Intrinsic::fma, b.type(sum).scalar, {x, *factor++, value});
    }
    b.assign(sum, value);
  }
}

std::vector<Ref> zeroed(ir::Builder& b, int count, ir::Type type) {
  std::vector<Ref> variables(count);
  for (Ref& variable : variables) variable = b.variable(type);
  return variables;
}

}  // namespace weft
