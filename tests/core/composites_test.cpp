// What holds for every composite. The formats' tests hold each one's values against that format's own
// runtime.
#include <set>

#include "graph/axes.h"
#include "graph/composites/attention.h"
#include "graph/composites/decode_blocks.h"
#include "graph/composites/dequantise.h"
#include "graph/composites/grouped_matmul.h"
#include "graph/composites/integer_conv.h"
#include "graph/composites/overlap_add.h"
#include "graph/composites/quantise.h"
#include "graph/composites/recurrent.h"
#include "graph/composites/roi_align.h"
#include "graph/composites/rotate.h"
#include "graph/composites/scatter_along.h"
#include "graph/composites/suppression.h"
#include "graph/composites/unpack.h"
#include "passes/passes.h"
#include "plan/expand.h"
#include "plan/split.h"
#include "reference/evaluate.h"
#include "support/stored.h"

namespace weft::test {
namespace {

Region descending_keys() {
  Graph less;
  const Values given{input(less, DType::f32, {}), input(less, DType::i32, {}), input(less, DType::f32, {}),
                     input(less, DType::i32, {})};
  less.outputs = {map(Fn::less, given[2], given[0]).id};
  return std::make_shared<const Graph>(less);
}

Values recurrent_layer(Graph& graph, Op cell, const Dim& n) {
  const auto in = [&](const Shape& shape) { return input(graph, DType::f32, shape); };
  const int gates = cell == Op::rnn ? 1 : cell == Op::gru ? 3 : 4;
  const std::size_t activations = cell == Op::rnn ? 2 : cell == Op::gru ? 4 : 6;
  RecurrentInputs inputs{in({n, 2, 3, 2L * gates}), in({2, 2, 2L * gates}), in({2, 3, 2})};
  if (cell == Op::gru) inputs.late_bias = in({2, 1, 2});
  if (cell == Op::lstm) {
    inputs.cell = in({2, 3, 2});
    inputs.peepholes = in({2, 1, 8});
    inputs.projection = {in({2, 2, 2}), in({2, 1, 2})};
  }
  return recurrent(cell, inputs,
                   {.backwards = {0, 1},
                    .activations = Names(activations, "tanh"),
                    .alphas = Reals(activations),
                    .betas = Reals(activations),
                    .gates = {0, 1, 2, 3},
                    .cell_clip = 0.5});
}

// Its results are the outputs, and symbol 0 is an open size.
Graph example_of(Op op) {
  Graph graph;
  const Dim n = Expr::symbol(0, "n");
  const auto in = [&](const Shape& shape, DType dtype = DType::f32) { return input(graph, dtype, shape); };
  const auto pair = [](const std::pair<Value, Value>& both) { return Values{both.first, both.second}; };
  const auto number = [&](double value) { return scalar(graph, DType::f32, value); };
  const auto build = [&]() -> Values {
    switch (op) {
      case Op::attention:
        return {attention({.queries = in({2, 4, 3, 2}),
                           .keys = in({2, 2, n, 2}),
                           .values = in({2, 2, n, 5}),
                           .bias = in({3, n}),
                           .first = dim_value(graph, DType::i32, n - 3),
                           .sinks = in({4, 1, 1})},
                          {.softcap = 2, .window = 2})};
      case Op::rotate: {
        const Values given{in({2, 3, n, 6}), in({1, n, 2}), in({2, n, 2})};
        return {rotate(given[0], given[1], given[2], {2, true})};
      }
      case Op::rnn:
      case Op::gru:
      case Op::lstm: return recurrent_layer(graph, op, n);
      case Op::scan: return {scan(Fn::max, in({n, 2}), 0)};
      case Op::sort: return sort({in({n, 2}), in({n, 2}, DType::i32)}, 0, descending_keys());
      case Op::top_k: return pair(top_k(in({2, n}), 3));
      case Op::scatter_along: {
        const Values given{in({2, 5, 3}), cast(in({2, n, 3}) * 6, DType::i32), in({2, n, 3})};
        return {scatter_along(Fn::add, given[0], given[1], given[2], 1)};
      }
      case Op::overlap_add: return {overlap_add(in({2, 4, 1, n, 3}), {n * 2, 2, 1, 1})};
      case Op::overlap_add_image: return {overlap_add_image(in({2, 3, 2, n, 4}), {{n + 1, 1, 1, 1}, {8, 2}})};
      case Op::roi_align: {
        const Values given{in({2, n, 5, 3}), in({4, 4}), in({4}, DType::i32)};
        return {roi_align(given[0], given[1], given[2], {.rows = 2})};
      }
      case Op::suppression: {
        const Value boxes = in({2, n, 4});
        return pair(suppress(boxes, in({2, 3, n}), {number(0.1), number(-0.5)}, {.most = 4}));
      }
      case Op::unpack: return {unpack(in({n}, DType::u8), 2, DType::i8, {n, 4})};
      case Op::dequantise: {
        const Values given{in({n, 7}, DType::i8), in({n, 3}), in({3})};
        return {dequantise(given[0], given[1], given[2], {3, 1})};
      }
      case Op::decode_blocks: {
        const Values given{
            in({n, 8}, DType::u8), in({n, 2}, DType::u8), in({n, 2}), in({n, 4}, DType::i8), in({n, 2}),
            in({n, 4}, DType::i8)};
        return {decode_blocks({given[0], given[1], given[2], {}, given[3], given[4], given[5]},
                              {.high_bits = 1, .zero = 3})};
      }
      case Op::quantise_by_range: return quantise_by_range(in({2, n}));
      case Op::integer_conv: {
        const Values given{in({1, n, 4}, DType::u8), in({3, 2, 6}, DType::i8), in({}, DType::i32),
                           in({6}, DType::i32)};
        return {integer_conv(given[0], given[1], given[2], given[3], {{{.size = 3, .before = 2}}, 2})};
      }
      case Op::grouped_matmul: {
        const Values given{in({n, 1, 8}), in({n, 2}, DType::i32), in({3, 5, 4}, DType::u8), in({3, 5, 2}),
                           in({3, 5, 2})};
        return {grouped_matmul(given[0], given[1], {given[2], given[3], given[4], {4, 4}})};
      }
      default: return {normalise(op, in({2, n}), {1}, 0.01F)};
    }
  };
  for (const Value result : build()) graph.outputs.push_back(result.id);
  return graph;
}

std::set<Op> composites_in(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::set<Op> found;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] > 0 && is_composite(graph[id].op)) found.insert(graph[id].op);
  }
  return found;
}

std::vector<Op> all_composites() {
  std::vector<Op> ops;
  for (const OpRow& row : op_table()) {
    if (row.composite != nullptr) ops.push_back(row.op);
  }
  return ops;
}

class EachComposite : public testing::TestWithParam<Op> {
 protected:
  static constexpr Tolerance kTolerance{1e-4, 1e-5};
  Random random{1};
  const Graph graph = example_of(GetParam());
  const std::vector<Tensor> inputs = random_inputs(graph, {9}, random);
  const std::vector<Tensor> expected = evaluate(graph, inputs, {9});
};

TEST_P(EachComposite, OutlivesThePassesAndABackendThatSupportsIt) {
  const Graph optimised = optimise(graph);
  EXPECT_EQ(composites_in(optimised), std::set{GetParam()});
  EXPECT_FALSE(expand(optimised, [](const Graph&, const Node&) { return true; }));
}

TEST_P(EachComposite, IsSpeltOutForABackendThatLacksIt) {
  const Graph expanded = expand(with_sizes(graph, {9}), {}).value_or(graph);
  EXPECT_EQ(composites_in(expanded), std::set<Op>());
  EXPECT_TRUE(close(evaluate(optimise(expanded), inputs), expected, kTolerance));
}

TEST_P(EachComposite, IsStoredWholeWithItsSizesOpen) {
  const std::vector<std::byte> bytes = stored_bytes(graph);
  Module module = open_stored(bytes);
  EXPECT_EQ(composites_in(module.program(0).to_store(std::nullopt).graph), std::set{GetParam()});
  EXPECT_TRUE(close(run_stored(bytes, inputs), expected, kTolerance));
}

TEST_P(EachComposite, RefusesAnOperandTooFewOrTooManyOrOfAnotherRank) {
  Graph other = graph;
  const Node node = other[other.outputs[0]].op == GetParam() ? other[other.outputs[0]]
                                                             : other[other[other.outputs[0]].operands[0]];
  const Values operands = operands_of({&other, other.add(node)});
  const auto refuses = [&](const Values& given) {
    const std::string error = error_of([&] { composite(node.op, node.attributes, given); });
    return !error.empty() && !error.starts_with("internal");
  };
  EXPECT_FALSE(refuses(operands));
  EXPECT_TRUE(refuses({}));
  EXPECT_TRUE(refuses(joined(operands, {operands[0], operands[0]})));
  // It takes any rank.
  if (node.op == Op::quantise_by_range) return;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Values changed = operands;
    changed[i] = input(other, operands[i].dtype(), operands[i].rank() == 0 ? Shape{2} : Shape());
    EXPECT_TRUE(refuses(changed)) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Composites, EachComposite, testing::ValuesIn(all_composites()),
                         [](const auto& info) { return std::string(to_string(info.param)); });

TEST(Composites, OneThatNeedsALengthStopsExpansionWithoutAnError) {
  const Expansion stopped = expand_for_passes(example_of(Op::sort), {}).value_or(Expansion());
  EXPECT_TRUE(stopped.needs_sizes);
  EXPECT_TRUE(stopped.graph.outputs.empty());
}

TEST(Composites, ResultsOfOneOpFindEachOther) {
  Graph graph;
  const Value x = input(graph, DType::f32, {9});
  const auto [values, places] = top_k(x, 2);
  const Value other = top_k(x, 3).second;
  EXPECT_EQ(graph.sibling(values.id, 1), places.id);
  EXPECT_EQ(graph.sibling(places.id, 0), values.id);
  EXPECT_NE(other, places);
  graph.outputs = {places.id};
  const Graph half = optimise(graph);
  EXPECT_EQ(half.sibling(half.outputs[0], 0), -1);
}

TEST(Composites, SuppressionInRoundsTakesTheBoxesThatItsCpuStepDoes) {
  for (int form = 0; form < 8; ++form) {
    Graph graph;
    // Corners and scores on a coarse grid give ties, and overlaps that are just at the limit.
    const auto coarse = [&](const Shape& shape) {
      return map(Fn::round, input(graph, DType::f32, shape) * 2);
    };
    const Value boxes = coarse({2, 60, 4});
    Values limits{scalar_like(boxes, 0.5), scalar_like(boxes, -0.75)};
    const bool is_soft = (form & 4) != 0;
    if (is_soft) limits.push_back(scalar_like(boxes, 0.3));
    const Value scores = is_soft ? input(graph, DType::f32, {2, 3, 60}) : coarse({2, 3, 60});
    const auto [places, bests] = suppress(boxes, scores, limits, {30, (form & 1) != 0, (form & 2) != 0});
    graph.outputs = {places.id, bests.id};
    Random random(form);
    const std::vector<Tensor> inputs = random_inputs(graph, {}, random);
    const Graph rounds = expand(graph, {}).value_or(graph);
    ASSERT_EQ(composites_in(rounds), std::set<Op>());
    EXPECT_TRUE(close(evaluate(rounds, inputs), evaluate(graph, inputs), {1e-5, 0})) << form;
  }
}

}  // namespace
}  // namespace weft::test
