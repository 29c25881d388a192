#include "backends/gpu/templates/scales.h"

#include "backends/gpu/templates/product.h"
#include "backends/gpu/templates/team.h"

namespace weft {
namespace {

using ir::Ref;

constexpr std::int64_t kExponentStep = 1 << 23;
constexpr std::int64_t kExponentBias = 127;

Ref exponent_bits(ir::Builder& b, Ref x) {
  return b.call(Fn::bit_and, {b.intrinsic(ir::Intrinsic::float_bits, DType::u32, {x}),
                              b.integer(255 * kExponentStep, DType::u32)});
}

// 2 to the power of `exponent`, over the power of two that has these bits.
Ref power_over(ir::Builder& b, int exponent, Ref bits) {
  const Ref top = b.integer((2 * kExponentBias + exponent) * kExponentStep, DType::u32);
  return b.intrinsic(ir::Intrinsic::bitcast, DType::f32, {b.call(Fn::sub, {top, bits})});
}

}  // namespace

ir::Tensor find_scales(Fused& k, const FoldGrid& fold) {
  constexpr int kTopExponent = 14;
  constexpr RowSchedule kTeams{.threads_per_row = 32, .rows_per_group = 4};
  ir::Builder& b = k.b;
  const Node& node = k.anchor();
  const ContractSize size = contract_size(k.graph, k.storage, node);
  const ir::Tensor scales = k.scratch(DType::f32, {size.rows + size.columns});
  const Team team(b, size.rows + size.columns, true, kTeams, fold);
  // A scale and its inverse must both be normal numbers.
  const Ref largest = b.variable(b.stretch(b.integer((kTopExponent + 1) * kExponentStep, DType::u32), 4));
  const auto scan = [&](const Expr& row, const Expr& column, auto factor) {
    const Index result = appended(Index(node.rank() - 2, 0), {row, column});
    b.unrolled_loop(ceil_div(size.depth / 4, team.members), 4, [&](const Expr& iteration) {
      const Expr step = b.clamped(iteration * team.members + team.member, size.depth / 4);
      const Ref bits = exponent_bits(b, factor(k, result, {}, step * 4 + ir::lane()));
      b.assign(largest, b.call(Fn::max, {b.read(largest), bits}));
    });
  };
  b.branch(
      b.call(Fn::less, {b.value(team.row), b.value(size.rows)}),
      [&] { scan(b.index(team.row, size.rows), 0, left_factor); },
      [&] { scan(0, b.index(team.row - size.rows, size.columns), right_factor); });
  const int shared = b.shared_array({DType::u32, 1}, team.members * team.teams);
  Ref own = b.extract(b.read(largest), 0);
  for (int lane = 1; lane < 4; ++lane) own = b.call(Fn::max, {own, b.extract(b.read(largest), lane)});
  b.store_shared(shared, team.thread_of(team.member), own);
  b.barrier();
  b.branch(b.both(team.has_row, b.below(team.member, 1)), [&] {
    for (int other = 1; other < team.members; ++other) {
      own = b.call(Fn::max, {own, b.load_shared(shared, team.thread_of(other))});
    }
    k.store_own(scales, {team.row}, power_over(b, kTopExponent, own));
  });
  k.end_dispatch("scales of rows and columns");
  k.dispatches.back().terms.clear();
  return scales;
}

// The smaller inverse comes first, so that nothing overflows on the way to a finite result.
Ref unscaled(ir::Builder& b, Ref sums, Ref row_scale, Ref column_scales) {
  const std::vector scales{exponent_bits(b, row_scale), exponent_bits(b, column_scales)};
  for (const Fn which : {Fn::max, Fn::min}) {
    const Ref product = b.call(Fn::mul, {sums, power_over(b, 0, b.call(which, scales))});
    sums = b.intrinsic(ir::Intrinsic::kept, DType::f32, {product});
  }
  return sums;
}

}  // namespace weft
