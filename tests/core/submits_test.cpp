// No submit has more work than a GPU's watchdog allows.
#include "backends/gpu/gpu_compiler.h"
#include "backends/gpu/webgl2/backend.h"
#include "backends/gpu/webgpu/backend.h"
#include "graph/composites/attention.h"
#include "support/support.h"

namespace weft::test {
namespace {

const double kMostTerms = Target().submit_terms;

class Submits : public testing::Test {
 protected:
  Value square(const Dim& side) { return input(graph, DType::f32, {side, side}); }
  Instance instance(Value result, Ints symbols = {}) {
    graph.outputs = {result.id};
    return {std::make_shared<const Graph>(graph), std::move(symbols)};
  }

  Graph graph;
  GpuCompiler compiler{webgpu_backend()};
};

// The share of a dispatch's groups that one submit takes.
double share_of(const CommandList::Dispatch& dispatch) {
  return dispatch.part == 0 ? 1 : 1.0 * dispatch.part / dispatch.groups_x / dispatch.groups_y;
}

TEST_F(Submits, TakeAPartOfALargeProductWithTheShaderOfASmallOne) {
  const Dim side = Expr::symbol(0, "side");
  Instance call = instance(matmul(square(side), square(side)), {2000});
  const CommandList::Dispatch small = compiler.record(call).dispatches.at(0);
  EXPECT_EQ(small.part, 0);
  call.symbols = {5000};
  const CommandList::Dispatch large = compiler.record(call).dispatches.at(0);
  EXPECT_EQ(large.shader, small.shader);
  EXPECT_LE(share_of(large) * 125e9, kMostTerms);
  EXPECT_GE(share_of(large) * 125e9, kMostTerms / 2);
}

TEST_F(Submits, TakeAPartOfLongAttention) {
  const auto heads = [&] { return input(graph, DType::f32, {1, 12, 16384, 64}); };
  const CommandList& list = compiler.record(instance(attention({heads(), heads(), heads()}, {})));
  EXPECT_LE(share_of(list.dispatches.at(0)) * 12 * 16384 * 16384 * 128, kMostTerms);
}

TEST_F(Submits, EndBeforeTheirProductsAddUpToTooMuch) {
  const Value x = square(1400);
  Value y = x;
  for (int i = 0; i < 7; ++i) y = matmul(y, x);
  std::vector<bool> starts;
  for (const CommandList::Dispatch& each : compiler.record(instance(y)).dispatches) {
    starts.push_back(each.part > 0);
    EXPECT_EQ(share_of(each), 1);
  }
  // Three make 0.96 of the bound, and the first submit is short.
  EXPECT_EQ(starts, (std::vector{false, true, false, false, true, false, false}));
}

TEST_F(Submits, TakeSomeRowsOfALargeDraw) {
  GpuCompiler drawing(webgl2_backend(webgl2_target(8192)));
  int cut = 0;
  for (const CommandList::Dispatch& draw :
       drawing.record(instance(matmul(square(4096), square(4096)))).dispatches) {
    const std::int64_t height = draw.bindings.back().texture.height;
    if (draw.part == 0 || draw.part == height) continue;
    ++cut;
    EXPECT_LE(0x1p36 * draw.part / static_cast<double>(height), kMostTerms);
  }
  EXPECT_EQ(cut, 1);
}

}  // namespace
}  // namespace weft::test
