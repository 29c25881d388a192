// Against the standard library's algorithms, and plain loops.
#include "graph/algorithms.h"

#include "reference/evaluate.h"
#include "support/support.h"

namespace weft::test {
namespace {

Value of(Graph& graph, const Ints& values) {
  return literal(graph, make_tensor(DType::i64, {std::ssize(values)}, values));
}
Ints values_of(Value x) { return elements<std::int64_t>(evaluate_constant(*x.graph, x.id)); }

Ints drawn(std::int64_t count) {
  Random random(count);
  Ints values(count);
  for (std::int64_t& value : values) value = random.between(-9, 9);
  return values;
}

// Composes the maps x * a + b, which is associative but does not commute.
Values compose(const Values& earlier, const Values& later) {
  return {earlier[0] * later[0], earlier[1] * later[0] + later[1]};
}

TEST(Algorithms, SortsAreStableAtEveryLength) {
  for (const std::int64_t count : {0, 1, 2, 7, 33, 1024, 1025, 1500}) {
    Graph graph;
    const Ints keys = drawn(count);
    Ints order = range(0, count);
    const auto less = [](const Values& a, const Values& b) { return map(Fn::less, a[0], b[0]); };
    const Values sorted = sort_with({of(graph, keys), of(graph, order)}, 0, less);
    std::ranges::sort(order, {}, [&](std::int64_t i) { return std::pair(keys[i], i); });
    EXPECT_EQ(values_of(sorted[1]), order) << count;
  }
}

TEST(Algorithms, TopKPutsNanFirstAndTiesInOrder) {
  Graph graph;
  const Value x = literal(graph, make_tensor<double>(DType::f32, {6}, {1, 5, NAN, 5, -INFINITY, 2}));
  EXPECT_EQ(values_of(top_k(x, 4).second), (Ints{2, 1, 3, 5}));
  EXPECT_EQ(error_of([&] { top_k(x, 7); }), "cannot take 7 of [6]");
  EXPECT_EQ(values_of(top_k(x, 6, false).second), (Ints{4, 0, 5, 1, 3, 2}));
}

TEST(Algorithms, ReductionsAndWindowsKeepTheOrderOfTheElements) {
  for (std::int64_t count = 1; count < 14; ++count) {
    Graph graph;
    const Ints digits = drawn(count + 4);
    const Values maps{of(graph, Ints(digits.size(), 10)), of(graph, digits)};
    const Values nothing{scalar(graph, DType::i64, 1), scalar(graph, DType::i64, 0)};
    const auto number = [&](std::int64_t first, std::int64_t length) {
      return std::accumulate(digits.begin() + first, digits.begin() + first + length, 0L,
                             [](auto a, auto b) { return a * 10 + b; });
    };
    EXPECT_EQ(values_of(reduce_with(maps, nothing, {0}, compose)[1]), Ints{number(0, count + 4)});
    EXPECT_EQ(values_of(reduce_window_with(maps, nothing, {{.size = count, .stride = 2}}, compose)[1]),
              (Ints{number(0, count), number(2, count), number(4, count)}));
  }
}

TEST(Algorithms, AScanIsARunningTotal) {
  Graph graph;
  Ints values = drawn(37);
  const Value x = of(graph, values);
  std::partial_sum(values.begin(), values.end(), values.begin());
  EXPECT_EQ(values_of(scan(Fn::add, x, 0)), values);
  const Shape open{Expr::symbol(0, "n")};
  EXPECT_EQ(scan(Fn::add, input(graph, DType::f32, open), 0).shape(), open);
}

TEST(Algorithms, PartsAreMovedToFit) {
  Graph graph;
  const Value x = of(graph, {1, 2, 3, 4, 5});
  const auto computed = [&](std::int64_t start) { return -of(graph, {-start}); };
  EXPECT_EQ(values_of(dynamic_slice(x, {computed(1L << 40)}, {2})), (Ints{4, 5}));
  EXPECT_EQ(values_of(dynamic_slice(x, {of(graph, {-3})}, {2})), (Ints{1, 2}));
  EXPECT_EQ(values_of(dynamic_update_slice(x, of(graph, {8, 9}), {computed(2)})), (Ints{1, 2, 8, 9, 5}));
  EXPECT_EQ(values_of(pad_with_gaps(x, {-3}, {1}, {1}, scalar_like(x, 0))), (Ints{0, 3, 0, 4, 0, 5, 0}));
}

TEST(Algorithms, AScatterTakesItsUpdatesInTurnAndSkipsThoseOutside) {
  Graph graph;
  const Value x = reshape(of(graph, {1, 2, 3}), {3, 1});
  const Value rows = of(graph, {2, -1, 2, 3, 0});
  const Value updates = reshape(of(graph, {10, 20, 30, 40, 50}), {5, 1});
  EXPECT_EQ(values_of(scatter(Fn::second, x, rows, updates)), (Ints{50, 2, 30}));
  EXPECT_EQ(values_of(scatter(Fn::add, x, rows, updates)), (Ints{51, 2, 43}));
}

}  // namespace
}  // namespace weft::test
