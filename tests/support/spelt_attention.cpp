#include "support/spelt_attention.h"

#include <cmath>

#include "graph/axes.h"
#include "graph/composites/normalisation.h"
#include "graph/functions.h"

namespace weft::test {
namespace {

constexpr double kLeastScore = std::numeric_limits<float>::lowest();

Value floats(Graph& graph, const Shape& shape) { return input(graph, DType::f32, shape); }
Value shares_of(Value scores) { return normalise(Op::softmax, scores, {scores.rank() - 1}); }

// Two sentences of three heads, with `between` from the scores to the shares.
auto heads_with(const std::function<Value(Value)>& between, std::int64_t past = 0) {
  return [=](Graph& graph, const Dim& n) {
    const auto heads = [&](const Dim& length) {
      return transpose(floats(graph, {2, length, 3, 4}), {0, 2, 1, 3});
    };
    const Values given{heads(n), heads(n + past), heads(n + past)};
    return matmul(between(matmul(given[0], flipped(given[1]))), given[2]);
  };
}

// key - query.
Value distances(Value scores) {
  const auto along = [&](int axis) {
    return cast(positions(*scores.graph, scores.shape(), axis), DType::i64);
  };
  const Value keys = along(scores.rank() - 1);
  return keys - along(scores.rank() - 2);
}

Value hidden_unless(Value seen, Value scores, double score) {
  return select(seen, scores, scalar_like(scores, score));
}

Value padding_of(Value scores) { return input(*scores.graph, DType::boolean, {2, 1, 1, scores.dim(3)}); }

std::vector<SpeltAttention> masked_forms() {
  return {
      {"scaled", "", heads_with([](Value s) { return shares_of(s / 2); })},
      {"capped", "bias", heads_with([](Value s) {
         return shares_of(map(Fn::tanh, s * 0.5 / 3) * 3 + floats(*s.graph, {2, 1, 1, s.dim(3)}));
       })},
      {"scaled_by_head_and_last", "bias", heads_with([](Value s) {
         const Value scaled = s * floats(*s.graph, {3, 1, 1});
         return shares_of((floats(*s.graph, {3, s.dim(2), s.dim(3)}) + scaled) * 0.25);
       })},
      {"biased_then_filled", "mask bias", heads_with([](Value s) {
         const Value biased = s - floats(*s.graph, {s.dim(3)});
         return shares_of(select(padding_of(s), scalar_like(s, -2), biased));
       })},
      {"without_nans", "mask", heads_with([](Value s) {
         const Value p =
             shares_of(hidden_unless(input(*s.graph, DType::boolean, {s.dim(2), 1}), s, -INFINITY));
         return select(map(Fn::is_nan, p), scalar_like(p, 0), p);
       })},
      {"causal_by_a_bias", "causal",
       heads_with(
           [](Value s) {
             const Value ones = cast(map(Fn::at_most, distances(s), 3), DType::f32);
             return shares_of(s +
                              select(map(Fn::equal, ones, 0), scalar_like(s, -INFINITY), scalar_like(s, 0)));
           },
           3)},
      {"banded", "causal window=3", heads_with([](Value s) {
         const Value back = distances(s) * -1;
         return shares_of(
             hidden_unless(both(negated(is_negative(back)), map(Fn::less, back, 3)), s, kLeastScore));
       })},
      // A padded row's softmax is over the keys that the triangle hides too.
      {"causal_and_padded", "mask bias", heads_with([](Value s) {
         const Value causal = hidden_unless(map(Fn::at_most, distances(s), 0), s, -1e30);
         return shares_of(causal + hidden_unless(padding_of(s), scalar_like(s, 0), -1e31));
       })},
      {"looking_ahead", "mask", heads_with([](Value s) {
         return shares_of(hidden_unless(negated(is_negative(distances(s))), s, -INFINITY));
       })},
      {"over_the_queries", "none", heads_with([](Value s) { return normalise(Op::softmax, s, {2}); })},
      {"scaled_by_key", "none",
       heads_with([](Value s) { return shares_of(s * floats(*s.graph, {s.dim(3)})); })},
  };
}

std::vector<SpeltAttention> rearranged_forms() {
  return {
      {"with_heads_in_the_batch", "bias",
       [](Graph& graph, const Dim& n) {
         const Values given{floats(graph, {6, n, 4}), floats(graph, {6, 4, n}), floats(graph, {2, 1, n, n}),
                            floats(graph, {6, n, 5})};
         const Value scores = reshape(matmul(given[0], given[1]), {2, 3, n, n}) + given[2];
         return matmul(shares_of(reshape(scores, {6, n, n})), given[3]);
       }},
      // As JAX's einsums are, with two heads of queries for each of keys.
      {"with_the_keys_first", "causal",
       [](Graph& graph, const Dim& n) {
         const Values given{floats(graph, {2, 3, n, 4}), floats(graph, {2, 3, 4, n * 2}),
                            floats(graph, {2, 3, 5, n})};
         const Value scores =
             transpose(reshape(matmul(given[0], given[1]), {2, 3, n, n, 2}), {0, 1, 4, 3, 2});
         const Value shares = shares_of(hidden_unless(map(Fn::at_most, distances(scores), 0), scores, -1e30));
         return matmul(given[2], reshape(transpose(shares, {0, 1, 4, 2, 3}), {2, 3, n, n * 2}));
       }},
      {"of_matrices_under_a_written_triangle", "causal",
       [](Graph& graph, const Dim& n) {
         const Values given{floats(graph, {n, 4}), floats(graph, {4, n}), floats(graph, {n, 4})};
         std::vector<double> ones(81);
         for (int i = 0; i < 81; ++i) ones[i] = i % 9 <= i / 9 ? 1 : 0;
         const Value seen =
             slice(literal(graph, make_tensor(DType::boolean, {9, 9}, ones)), {0, 0}, {n, n}, {1, 1});
         return matmul(shares_of(hidden_unless(seen, matmul(given[0], given[1]), kLeastScore)), given[2]);
       }},
      // Constants, but too large beside what they come from for the host to work them out.
      {"over_a_computed_grid", "",
       [](Graph& graph, const Dim& n) {
         const auto along = [&](int axis) { return cast(positions(graph, {1100, 64}, axis), DType::f32); };
         const Value grid = map(Fn::tanh, (along(0) - along(1) * 17) / 256);
         return matmul(shares_of(matmul(floats(graph, {n, 64}), flipped(grid))), grid);
       }},
      {"whose_shares_are_wanted", "none",
       [](Graph& graph, const Dim& n) {
         const Value x = floats(graph, {n, n});
         const Value shares = shares_of(matmul(x, x));
         return matmul(shares, x) + shares;
       }},
  };
}

}  // namespace

const std::vector<SpeltAttention>& spelt_attentions() {
  static const std::vector<SpeltAttention> all = weft::joined(masked_forms(), rearranged_forms());
  return all;
}

}  // namespace weft::test
