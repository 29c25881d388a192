// Attention is a chain from one product, through scales, masks and a softmax, to another. Exporters put
// reshapes and transposes anywhere in it, and either operand first, so the axes are told by what the chain
// does with them.
#include "plan/find_attention.h"

#include <cmath>

#include "base/math.h"
#include "graph/axes.h"
#include "graph/composites/attention.h"
#include "graph/composites/normalisation.h"
#include "graph/functions.h"
#include "passes/factors.h"
#include "passes/rewrite.h"
#include "plan/causal_mask.h"
#include "weights/find.h"

namespace weft {
namespace {

using Layout = Factors::Layout;

// A node of the chain, and which operand is the one before.
struct Link {
  Value value;
  std::size_t from = 0;
};

bool is_renaming(Value x) { return x.op() == Op::reshape || x.op() == Op::transpose; }

// select(is_nan(p), 0, p), which PyTorch puts after the softmax.
bool drops_nans(Value x) {
  return x.op() == Op::select && x.operand(0).is(Fn::is_nan) && x.operand(0).operand(0) == x.operand(2) &&
         splat_number(x.operand(1)) == 0.0;
}

// The operands through which the chain may go on, from the last product down.
Ints ways_down(Value x, bool is_below_softmax) {
  // Rounding the scores or the shares to a half float is left out, as the other passes leave it out.
  if (is_renaming(x) || (x.op() == Op::cast && is_float(x.operand(0).dtype()))) return {0};
  if (!is_below_softmax) return x.op() == Op::softmax ? Ints{0} : drops_nans(x) ? Ints{2} : Ints();
  if (x.is(Fn::add) || x.is(Fn::mul)) return {0, 1};
  if (x.is(Fn::div) || x.is(Fn::sub) || x.is(Fn::tanh)) return {0};
  if (x.op() != Op::select) return {};
  return splat_number(x.operand(2)) ? Ints{1} : splat_number(x.operand(1)) ? Ints{2} : Ints();
}

// The chain that ends in x, with the first product first. Nothing else may read any of it.
std::vector<Link> chain_to(Value x, bool is_below_softmax, const Rewriter& rewriter, int links_left) {
  if (is_below_softmax && x.op() == Op::matmul) return {{x}};
  if (links_left == 0 || !is_float(x.dtype())) return {};
  for (const std::int64_t way : ways_down(x, is_below_softmax)) {
    const Value next = x.operand(way);
    if (rewriter.users(next) > (!is_below_softmax && drops_nans(x) ? 2 : 1)) continue;
    std::vector<Link> chain =
        chain_to(next, is_below_softmax || x.op() == Op::softmax, rewriter, links_left - 1);
    if (chain.empty()) continue;
    chain.push_back({x, static_cast<std::size_t>(way)});
    return chain;
  }
  return {};
}

class AttentionMatch {
 public:
  // The chain ends in that operand of the product.
  AttentionMatch(std::vector<Link> chain, Value product, std::size_t side)
      : chain_(std::move(chain)), first_(chain_.front().value), last_(product), side_(side) {}

  // The attention's node, and the product's value from it.
  std::optional<std::pair<Value, Value>> build(WeightFinder& weights) {
    if (!follow_axes() || !assign_roles()) return std::nullopt;
    // A weight is better off in a product, where it may stay packed.
    const auto is_weight = [&](Value x) {
      return splat_number(x) || weights.update(*x.graph)[without_broadcast(x).id];
    };
    const Value keys = first_.operand(key_side_);
    const Value values = last_.operand(1 - side_);
    if (is_weight(keys) || is_weight(values)) return std::nullopt;
    const Ints depth = factors_.of({first_.operand(0).dim(-1)})[0];
    const Ints columns = factors_.of({values.dim(side_ == 0 ? -1 : -2)})[0];
    const auto with = [](Layout layout, std::size_t from_end, const Ints& axis) {
      layout[layout.size() - from_end] = axis;
      return layout;
    };
    const auto factor = [&](std::size_t side) { return with(layouts_.front(), side == 0 ? 1 : 2, depth); };
    const Ints& keys_axis = scores_[3];
    inputs_.queries =
        factors_.rearranged(first_.operand(1 - key_side_), factor(1 - key_side_), with(scores_, 1, depth));
    inputs_.keys = factors_.rearranged(keys, factor(key_side_), {scores_[0], key_heads_, keys_axis, depth});
    const Layout given =
        with(with(layouts_.back(), side_ == 0 ? 2 : 1, keys_axis), side_ == 0 ? 1 : 2, columns);
    inputs_.values = factors_.rearranged(values, given, {scores_[0], key_heads_, keys_axis, columns});

    for (std::size_t i = 1; i < chain_.size(); ++i) {
      if (!take(chain_[i], layouts_[i])) return std::nullopt;
    }
    if (is_in_tanh_) return std::nullopt;
    options_.scale = {scale_};
    add_biases_and_mask();
    const Value fused = attention(inputs_, options_);
    return {{fused, restate(factors_.rearranged(fused, with(scores_, 1, columns),
                                                with(layouts_.back(), side_ == 0 ? 1 : 2, columns)),
                            last_.shape())}};
  }

 private:
  bool follow_axes() {
    layouts_ = {factors_.of(first_.shape())};
    for (const auto& [value, from] : std::span(chain_).subspan(1)) {
      const std::optional<Layout> next =
          is_renaming(value) ? factors_.after(value.node(), layouts_.back()) : layouts_.back();
      if (!next) return false;
      if (value.op() == Op::softmax) softmax_ = layouts_.size();
      layouts_.push_back(*next);
    }
    for (Layout& layout : layouts_) {
      for (Ints& axis : layout) axis = factors_.pieces(axis);
    }
    return true;
  }

  // Sorts the factors into the batch, the heads, the queries and the keys.
  bool assign_roles() {
    const Layout& made = layouts_.front();
    const Layout& used = layouts_.back();
    const Ints& keys = used.end()[side_ == 0 ? -1 : -2];
    key_side_ = made.back() == keys ? 1 : 0;
    if (keys.empty() || made.end()[key_side_ == 1 ? -1 : -2] != keys) return false;
    Ints rows;
    for (std::size_t d = 0; d < layouts_[softmax_].size(); ++d) {
      const bool is_reduced =
          contains(reduced_axes(chain_[softmax_].value.node()), static_cast<std::int64_t>(d));
      for (const std::int64_t factor : layouts_[softmax_][d]) {
        if (is_reduced != contains(keys, factor)) return false;
        if (is_reduced) continue;
        const bool is_row = contains(made.end()[key_side_ == 1 ? -2 : -1], factor) &&
                            contains(used.end()[side_ == 0 ? -2 : -1], factor);
        (is_row ? rows : key_heads_).push_back(factor);
      }
    }
    scores_ = {{}, {}, {}, keys};
    if (key_heads_.size() > 1 || (key_heads_.size() == 1 && rows.size() > 1)) {
      scores_[0] = {key_heads_.front()};
      key_heads_.erase(key_heads_.begin());
    }
    // Heads that share keys are few, and of a fixed number.
    const auto queries = std::ranges::max_element(rows, {}, [&](std::int64_t factor) {
      const Dim& size = factors_.size_of(factor);
      return size.is_constant() ? size.constant() : std::numeric_limits<std::int64_t>::max();
    });
    if (queries != rows.end()) {
      scores_[2] = {*queries};
      rows.erase(queries);
    }
    scores_[1] = joined(key_heads_, rows);
    return true;
  }

  // An operand that joins the chain, on the axes of the scores. Those along which it does not vary are of
  // size 1.
  Value on_scores(Value operand, Layout layout) const {
    operand = without_broadcast(operand);
    Ints varying;
    for (int d = 0; d < operand.rank(); ++d) {
      if (operand.dim(d) == 1) layout[d].clear();
      varying = joined(varying, layout[d]);
    }
    Layout wanted = scores_;
    for (Ints& axis : wanted) {
      if (std::ranges::find_first_of(axis, varying) == axis.end()) axis.clear();
    }
    return factors_.rearranged(operand, layout, wanted);
  }

  bool take_scale(Value x, Value other) {
    if (inputs_.mask) return false;
    const std::optional<double> number = splat_number(other);
    if (!number) {
      if (other.dim(3) != 1 || !biases_.empty() || is_in_tanh_ || options_.softcap > 0) return false;
      inputs_.queries = map(x.as<attr::Map>().fn, inputs_.queries, other);
      return true;
    }
    const double factor = x.is(Fn::mul) ? *number : 1 / *number;
    if (!std::isnormal(factor) || options_.softcap > 0) return false;
    scale_ *= factor;
    for (Value& bias : biases_) bias = bias * factor;
    if (!std::exchange(is_in_tanh_, false)) return true;
    options_.softcap = static_cast<float>(factor);
    return factor > 0;
  }

  bool take_mask(Value x, std::size_t from, const Layout& layout) {
    const Value condition = on_scores(x.operand(0), layout);
    const Value seen = from == 1 ? condition : negated(condition);
    const auto score = static_cast<float>(splat_number(x.operand(3 - from)).value_or(0));
    if (inputs_.mask && score != options_.masked_score) return false;
    options_.masked_score = score;
    inputs_.mask = inputs_.mask ? both(*inputs_.mask, seen) : seen;
    for (Value& bias : biases_) bias = select(seen, bias, scalar_like(bias, 0));
    return true;
  }

  bool take(const Link& link, const Layout& layout) {
    const auto& [x, from] = link;
    if (is_renaming(x) || x.op() == Op::cast || x.op() == Op::softmax) return true;
    if (x.dtype() != DType::f32 || (is_in_tanh_ && !x.is(Fn::mul))) return false;
    if (drops_nans(x)) return options_.zeroes_nan_rows = true;
    if (x.op() == Op::select) return take_mask(x, from, layout);
    if (x.is(Fn::tanh)) return is_in_tanh_ = !inputs_.mask && biases_.empty() && options_.softcap == 0;
    const Value other = on_scores(x.operand(1 - from), layout);
    if (x.is(Fn::mul) || x.is(Fn::div)) return take_scale(x, other);
    biases_.push_back(x.is(Fn::sub) ? -other : other);
    return true;
  }

  // Takes a triangle as the causal form, which skips the hidden keys. `masked_score` is none for a bias.
  bool take_as_causal(Value x, std::optional<double> masked_score) {
    const std::optional<CausalMask> mask = inputs_.first ? std::nullopt : match_causal_mask(x);
    if (!mask || mask->seen != (masked_score ? 1 : 0) || mask->seen == mask->hidden) return false;
    // A finite score hides a key only beside one that nothing else hides.
    constexpr double kFarBelow = -1e9;
    const bool always_sees = biases_.size() + (inputs_.mask ? 1 : 0) == 1 && mask->first.is_nonnegative() &&
                             (mask->window == 0 || (x.dim(3) - x.dim(2) - mask->first).is_nonnegative());
    const double hidden = masked_score.value_or(mask->hidden);
    if (std::isnan(hidden) || hidden > (always_sees ? kFarBelow : -INFINITY)) return false;
    inputs_.first = dim_value(*x.graph, DType::i32, mask->first);
    options_.window = mask->window;
    return true;
  }

  void add_biases_and_mask() {
    if (inputs_.mask && take_as_causal(*inputs_.mask, options_.masked_score)) inputs_.mask.reset();
    for (const Value bias : biases_) {
      if (!take_as_causal(bias, std::nullopt)) inputs_.bias = inputs_.bias ? *inputs_.bias + bias : bias;
    }
  }

  std::vector<Link> chain_;
  Value first_;
  Value last_;
  std::size_t side_;
  std::size_t key_side_ = 1;  // of the first product
  std::size_t softmax_ = 0;   // its place in the chain
  Factors factors_;
  std::vector<Layout> layouts_;  // of each link
  Layout scores_;                // as the attention has them
  Ints key_heads_;

  AttentionInputs inputs_;
  attr::Attention options_;
  double scale_ = 1;
  Values biases_;
  bool is_in_tanh_ = false;  // the factor after it is still to come
};

}  // namespace

std::optional<Graph> find_attention(const Graph& graph, const Backend& backend) {
  constexpr int kMostLinks = 16;
  if (std::ranges::none_of(range(0, graph.size()), [&](NodeId id) { return graph[id].op == Op::softmax; })) {
    return std::nullopt;
  }
  bool has_found = false;
  WeightFinder weights;
  const Graph result = rewrite(graph, [&](Value x, const Rewriter& rewriter) {
    if (x.op() != Op::matmul || x.dtype() != DType::f32) return x;
    for (const std::size_t side : {0, 1}) {
      if (!rewriter.has_one_user(x.operand(side))) continue;
      std::vector<Link> chain = chain_to(x.operand(side), false, rewriter, kMostLinks);
      if (chain.empty() || chain[0].value.dtype() != DType::f32) continue;
      const auto found = AttentionMatch(std::move(chain), x, side).build(weights);
      if (!found || !backend.supports(*x.graph, found->first.node())) continue;
      has_found = true;
      return found->second;
    }
    return x;
  });
  return has_found ? std::optional(without_dead_nodes(result)) : std::nullopt;
}

}  // namespace weft
