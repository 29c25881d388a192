// Winograd's F(2 x 2, 3 x 3) finds a tile of 2 x 2 results from 16 terms in place of 36. The filter and the
// pixels are transformed into scratch memory, the usual template multiplies them, and the products are
// transformed back. A result depends on no pixel outside its window, so a NaN spreads no further than it
// would anyway. Doing all of it in shared memory is slower.
#include "backends/gpu/templates/templates.h"
#include "base/math.h"
#include "graph/ops.h"

namespace weft {
namespace {

using ir::Ref;
using Four = std::array<Ref, 4>;

constexpr int kTerms = 16;

Shape tiles_of(const Node& node) {
  return {node.shape[0], ceil_div(node.shape[1], 2), ceil_div(node.shape[2], 2)};
}

Four transformed_taps(ir::Builder& b, Ref first, Ref middle, Ref last) {
  const Ref ends = b.call(Fn::add, {first, last});
  const auto half = [&](Fn fn) { return b.call(Fn::mul, {b.call(fn, {ends, middle}), b.real(0.5)}); };
  return {first, half(Fn::add), half(Fn::sub), last};
}

Four transformed_pixels(ir::Builder& b, const Four& d) {
  return {b.call(Fn::sub, {d[0], d[2]}), b.call(Fn::add, {d[1], d[2]}), b.call(Fn::sub, {d[2], d[1]}),
          b.call(Fn::sub, {d[1], d[3]})};
}

// The first or the second result along an axis.
Ref transformed_back(ir::Builder& b, const Four& m, int which) {
  return b.call(which == 0 ? Fn::add : Fn::sub, {m[which], b.call(Fn::add, {m[which + 1], m[which + 2]})});
}

// Into [term, input channel, output channel].
ir::Tensor transform_filter(Fused& k, const FoldGrid& fold) {
  const NodeId filter = k.anchor().operands[1];
  const Shape& shape = k.graph[filter].shape;
  const ir::Tensor terms = k.scratch(DType::f32, {kTerms, shape[2], shape[3]});
  for_each_element(k, {shape[2], shape[3] / 4}, fold, [&](const Index& own) {
    const Expr column = own[1] * 4 + ir::lane();
    std::array<Four, 3> rows;
    for (int y = 0; y < 3; ++y) {
      const auto tap = [&](int x) { return k.b.stretch(k.load(filter, {y, x, own[0], column}), 4); };
      rows[y] = transformed_taps(k.b, tap(0), tap(1), tap(2));
    }
    for (int x = 0; x < 4; ++x) {
      const Four whole = transformed_taps(k.b, rows[0][x], rows[1][x], rows[2][x]);
      for (int y = 0; y < 4; ++y) k.store_own(terms, {y * 4 + x, own[0], column}, whole[y]);
    }
  });
  return terms;
}

class WinogradBands {
 public:
  WinogradBands(Fused& k, int bands, const FoldGrid& fold)
      : k_(k),
        b_(k.b),
        node_(k.anchor()),
        fold_(fold),
        size_(winograd_size(k.graph, node_, bands)),
        pixels_(k.scratch(DType::f32, {kTerms, size_.rows, size_.depth})),
        products_(k.scratch(DType::f32, {kTerms, size_.rows, size_.columns})) {}

  void transform_pixels(const Dim& band) {
    const Shape& input = k_.graph[node_.operands[0]].shape;
    for_each_element(k_, {size_.rows, size_.depth / 4}, fold_, [&](const Index& own) {
      const Index tile = tile_at(b_.clamped(band * size_.rows + own[0], product(tiles_of(node_))));
      const Expr channel = own[1] * 4 + ir::lane();
      const auto pixel = [&](int y, int x) {
        Index at{tile[0], tile[1] * 2 + y, tile[2] * 2 + x, channel};
        ir::Mask inside;
        for (const int d : {1, 2}) {
          const Ref position = b_.value(at[d] - window_of(node_)[d - 1].before);
          const Ref fits =
              b_.intrinsic(ir::Intrinsic::in_range, DType::boolean, {position, b_.value(input[d])});
          at[d] = b_.index(b_.select(fits, position, b_.integer(0)), input[d]);
          inside = b_.both(inside, fits);
        }
        return b_.stretch(b_.select(inside, k_.load(node_.operands[0], at), b_.real(0)), 4);
      };
      std::array<Four, 4> rows;
      for (int y = 0; y < 4; ++y) {
        rows[y] = transformed_pixels(b_, {pixel(y, 0), pixel(y, 1), pixel(y, 2), pixel(y, 3)});
      }
      for (int x = 0; x < 4; ++x) {
        const Four terms = transformed_pixels(b_, {rows[0][x], rows[1][x], rows[2][x], rows[3][x]});
        for (int y = 0; y < 4; ++y) k_.store_own(pixels_, {y * 4 + x, own[0], channel}, terms[y]);
      }
    });
  }

  // The template builds the product of a graph of its own, whose tensors are then exchanged for the scratch
  // memory.
  ir::Kernel product_with(ir::Tensor filter, const ContractSchedule& schedule) const {
    Graph graph;
    const Value left = input(graph, DType::f32, k_.own[pixels_.id].shape);
    const Value right = input(graph, DType::f32, k_.own[filter.id].shape);
    const NodeId id = matmul(left, right).id;
    StorageMap storage(graph.size());
    storage[left.id] = k_.own[pixels_.id];
    storage[right.id] = k_.own[filter.id];
    const Group group{.roots = {id}, .anchor = id};
    Fused inner(graph, storage, group, {k_.own[products_.id]});
    contract_template(inner, schedule, fold_);
    ir::Kernel kernel = inner.b.finish();
    for (ir::Binding& binding : kernel.bindings) {
      binding.tensor = binding.tensor.is_own ? products_ : binding.tensor.id == left.id ? pixels_ : filter;
    }
    return kernel;
  }

  void transform_back(const Dim& band) {
    for_each_element(k_, {size_.rows, size_.columns / 4}, fold_, [&](const Index& own) {
      const Expr column = own[1] * 4 + ir::lane();
      std::array<Four, 2> rows;
      for (int x = 0; x < 4; ++x) {
        const auto term = [&](int y) { return k_.load_own(products_, {y * 4 + x, own[0], column}); };
        for (int y = 0; y < 2; ++y) {
          rows[y][x] = transformed_back(b_, {term(0), term(1), term(2), term(3)}, y);
        }
      }
      const Expr position = band * size_.rows + own[0];
      const Dim count = product(tiles_of(node_));
      b_.branch(b_.below(position, count), [&] {
        const Index tile = tile_at(b_.index(position, count));
        for (int i = 0; i < 4; ++i) {
          const Expr y = tile[1] * 2 + i / 2;
          const Expr x = tile[2] * 2 + i % 2;
          b_.branch(b_.both(b_.below(y, node_.shape[1]), b_.below(x, node_.shape[2])), [&] {
            k_.store({tile[0], b_.index(y, node_.shape[1]), b_.index(x, node_.shape[2]), column},
                     transformed_back(b_, rows[i / 2], i % 2));
          });
        }
      });
    });
  }

 private:
  Index tile_at(const Expr& position) const {
    const Shape tiles = tiles_of(node_);
    Index tile = unflatten(position, tiles);
    for (std::size_t d = 0; d < tile.size(); ++d) tile[d] = b_.index(tile[d], tiles[d]);
    return tile;
  }

  Fused& k_;
  ir::Builder& b_;
  const Node& node_;
  const FoldGrid& fold_;
  ContractSize size_;
  ir::Tensor pixels_;
  ir::Tensor products_;
};

}  // namespace

// The scratch memory takes the binding of the filter, which must therefore have one.
bool suits_winograd(const Graph& graph, const Node& node) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1 && axis.spread == 1;
  };
  if (node.op != Op::conv || node.rank() != 4 || groups_of(node) != 1 ||
      !std::ranges::all_of(window_of(node), is_plain)) {
    return false;
  }
  const Node& filter = graph[node.operands[1]];
  return filter.is_constant && splat_of(graph, node.operands[1]) == nullptr &&
         filter.shape[2].is_multiple_of(4) && filter.shape[3].is_multiple_of(4);
}

ContractSize winograd_size(const Graph& graph, const Node& node, int bands) {
  return {.batch = kTerms,
          .rows = ceil_div(product(tiles_of(node)), bands),
          .columns = node.shape[3],
          .depth = graph[node.operands[1]].shape[2],
          .right_is_in_quads = true};
}

void winograd_template(Fused& k, const WinogradSchedule& schedule, const FoldGrid& fold,
                       const std::string& description) {
  const auto end_transform = [&](const char* name) {
    k.end_dispatch(name);
    k.dispatches.back().terms.clear();
  };
  const ContractSize size = winograd_size(k.graph, k.anchor(), schedule.bands);
  const ir::Tensor filter = transform_filter(k, fold);
  end_transform("conv winograd filter");
  WinogradBands bands(k, schedule.bands, fold);
  const ir::Kernel multiply = bands.product_with(filter, schedule.product);
  for (int i = 0; i < schedule.bands; ++i) {
    // As a uniform, so that the bands share their shaders.
    const Dim band = schedule.bands == 1 ? 0 : Expr::hidden(i);
    bands.transform_pixels(band);
    end_transform("conv winograd pixels");
    k.dispatches.push_back({multiply, description, {size.batch, size.rows, size.columns, size.depth}});
    bands.transform_back(band);
    end_transform("conv winograd results");
  }
}

}  // namespace weft
