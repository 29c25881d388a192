#include "formats/language/sampler.h"

#include <cmath>

#include "formats/common/random.h"
#include "graph/axes.h"
#include "graph/composites/scan.h"
#include "graph/composites/top_k.h"
#include "graph/functions.h"

namespace weft::language {
namespace {

Value largest_of(Value row) { return position_of(Fn::max, row, 1, false); }
Value taken(Value row, Value places) { return take(reshape(row, {row.dim(1)}), places, 0); }

class Sampler final : public ModelFile {
 public:
  explicit Sampler(const Sampling& sampling) : sampling_(sampling) {
    using Dims = std::vector<DeclaredDim>;
    name = "The sampler";
    Function& only =
        functions.emplace_back(Function{"main",
                                        {{"logits", DType::f32, Dims{{1}, {sampling.vocabulary}}},
                                         {"settings", DType::f32, Dims{{4}}},
                                         {"counter", DType::u32, Dims{{3}}}},
                                        {{"token"}, {"settings"}, {"counter"}}});
    if (!sampling.adjusts) return;
    only.inputs.push_back({"history", DType::f32, Dims{{2}, {sampling.vocabulary}}});
    only.outputs.push_back({"history"});
  }

 private:
  Values build(std::size_t function, const Facts& facts, Graph& graph) const override {
    const Values given = arguments(function, facts, graph);
    const auto setting = [&](int i) { return reshape(slice_axis(given[1], 0, i, 1), {}); };
    const auto history = [&](int row) { return slice_axis(given[3], 0, row, 1); };
    const Value logits = sampling_.adjusts ? given[0] + history(0) : given[0];
    const Value peak = reduce(Fn::max, logits, {1});
    const Value token =
        sampling_.draws == 0 ? largest_of(logits) : drawn((logits - peak) / setting(0), setting(1), given[2]);
    Values results{cast(select(map(Fn::is_nan, peak), scalar_like(token, -1), token), DType::i64), given[1],
                   given[2] + literal(graph, make_tensor<std::int64_t>(DType::u32, {3}, {1, 0, 0}))};
    if (!sampling_.adjusts) return results;
    const Value is_picked = map(Fn::equal, positions(graph, logits.shape(), 1), token);
    const Value penalty = setting(2) + setting(3) * (scalar_like(logits, 1) - history(1));
    results.push_back(concat({select(is_picked, history(0) - penalty, history(0)),
                              select(is_picked, scalar_like(logits, 1), history(1))},
                             0));
    return results;
  }

  // With Gumbel noise, the order of the scores is that of draws without repeats. A token is within top_p if
  // those that are likelier come to less than that.
  Value drawn(Value scores, Value top_p, Value counter) const {
    const auto noisy = [&](Value x) {
      return x - map(Fn::log, -map(Fn::log, common::random_uniform({.counter = counter}, x.shape())));
    };
    const auto total_of = [](Value x) { return reduce(Fn::add, map(Fn::exp, x), {1}); };
    if (sampling_.top > 0) {
      const auto [best, tokens] = top_k(scores, sampling_.top);
      const Value ahead = scan(Fn::add, delayed(Fn::add, map(Fn::exp, best), 1, 1), 1);
      const Value is_within = map(Fn::less, ahead, top_p * total_of(sampling_.renormalises ? best : scores));
      return taken(tokens, largest_of(select(is_within, noisy(best), scalar_like(best, -INFINITY))));
    }
    if (sampling_.draws == 1) return largest_of(noisy(scores));
    const Value tokens = top_k(noisy(scores), sampling_.draws).second;
    const Value is_ahead = map(Fn::less, flipped(taken(scores, tokens)), scores);
    const Value ahead =
        flipped(reduce(Fn::add, select(is_ahead, map(Fn::exp, scores), scalar_like(scores, 0)), {1}));
    const Value is_within = cast(map(Fn::less, ahead, top_p * total_of(scores)), DType::f32);
    return select(is_positive(reduce(Fn::max, is_within, {1})), taken(tokens, largest_of(is_within)),
                  largest_of(scores));
  }

  Sampling sampling_;
};

}  // namespace

std::unique_ptr<ModelFile> open_sampler(const Sampling& sampling) {
  return std::make_unique<Sampler>(sampling);
}

}  // namespace weft::language
