// Attention and rotary position embeddings.
#include <cmath>

#include "import/common/functions.h"
#include "import/common/indexing.h"
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

// [batch, length, heads * size] or [batch, heads, length, size], as the latter.
Value by_heads(Context& c, Value x, std::string_view attribute) {
  const std::int64_t heads = c.integer(attribute, 0);
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1) invalid("expected an input of rank 4, or one of rank 3 and {}", attribute);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

// Back to the form and type of the first input.
Value as_first_input(Context& c, Value y) {
  if (c[0].rank() == 3) y = reshape(transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
  return cast(y, c[0].dtype());
}

// `past` keys come before those of this call.
Value masked_scores(Context& c, Value scores, const Dim& past) {
  const Shape shape = scores.shape();
  const Value never = scalar_like(scores, -INFINITY);
  const Value key = positions(c.graph, shape, 3);
  if (c.has(3)) {
    Value mask = c[3];
    mask = mask.dtype() == DType::boolean ? select(mask, scalar_like(scores, 0), never)
                                          : cast(mask, scores.dtype());
    if (c.opset >= 24 && mask.rank() > 0) {
      Shape missing(mask.rank());
      missing.back() = shape[3] - mask.dim(-1);
      mask = pad(mask, Shape(mask.rank()), missing, never);
    }
    scores = scores + broadcast(mask, shape);
  }
  if (c.flag("is_causal")) {
    const Value query = positions(c.graph, shape, 2) + dim_value(c.graph, DType::i32, past);
    scores = select(map(Fn::at_most, key, query), scores, never);
  }
  if (!c.has(6)) return scores;
  return select(map(Fn::less, key, reshape(cast(c[6], DType::i32), {shape[0], 1, 1, 1})), scores, never);
}

Results attention(Context& c) {
  c.ignore("softmax_precision");  // it is never below f32
  const Value queries = widened(by_heads(c, c[0], "q_num_heads"));
  Value keys = by_heads(c, c[1], "kv_num_heads");
  Value values = by_heads(c, c[2], "kv_num_heads");
  const Dim fresh = keys.dim(2);
  if (c.has(4) || c.has(5)) {
    if (c[4].rank() != 4 || c[5].rank() != 4) invalid("expected a past of rank 4");
    keys = concat({c[4], keys}, 2);
    values = concat({c[5], values}, 2);
  }
  // The query heads that share keys are more rows of one product, so that nothing is repeated.
  const auto times = [&](Value x, Value matrices) {
    const Dim& groups = matrices.dim(1);
    const Value rows = reshape(x, {x.dim(0), groups, x.dim(1) / max(groups, 1) * x.dim(2), x.dim(3)});
    return reshape(matmul(rows, cast(matrices, x.dtype())), {x.dim(0), x.dim(1), x.dim(2), matrices.dim(3)});
  };
  const Value one = scalar_like(queries, 1);
  const Value scale = c.has("scale") ? one * c.real("scale", 1)
                                     : one / map(Fn::sqrt, dim_value(c.graph, one.dtype(), queries.dim(3)));
  const Value scores = times(queries, flipped(keys)) * scale;
  const Value masked = masked_scores(c, scores, keys.dim(2) - fresh);
  const double cap = c.real("softcap", 0);
  const Value capped = cap > 0 ? map(Fn::tanh, masked / cap) * cap : masked;
  // The standard's formula caps -inf too, which would let a hidden key be seen.
  const Value visible = cap > 0 ? select(map(Fn::equal, masked, -INFINITY), masked, capped) : capped;
  // A row that is wholly masked, as padding is, would give NaNs, which the next layer spreads to all rows.
  const Value shares = composite(Op::softmax, map(Fn::max, visible, -std::numeric_limits<float>::max()), {3});
  const std::array stages{scores, masked, capped, shares};
  const std::int64_t shown = c.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) invalid("qk_matmul_output_mode is {}", shown);
  return {as_first_input(c, times(shares, values)), keys, values, cast(stages.at(shown), c[0].dtype())};
}

Results rotary_embedding(Context& c) {
  const Value x = by_heads(c, c[0], "num_heads");
  const std::int64_t given = c.integer("rotary_embedding_dim", 0);
  const Dim half = (given == 0 ? x.dim(3) : given) / 2;
  const Results parts = split_into(x, 3, {half * 2, x.dim(3) - half * 2});
  // The two members of each pair lie along an axis of their own.
  const std::int64_t axis = c.flag("interleaved") ? 4 : 3;
  Shape shape{x.dim(0), x.dim(1), x.dim(2), half};
  shape.insert(shape.begin() + axis, 2);
  const auto table = [&](std::size_t input) {
    if (c[input].rank() != (c.has(3) ? 2 : 3) || (c.has(3) && c[3].rank() != 2)) {
      invalid("expected caches of rank 3, or of rank 2 with a matrix of positions");
    }
    return broadcast(unsqueeze(c.has(3) ? take_checked(c[input], c[3], 0) : c[input], {1, axis}), shape);
  };
  const Value pairs = reshape(parts[0], shape);
  const Value cross = reversed(pairs, axis) * table(2);
  const Value turned =
      pairs * table(1) + select(map(Fn::equal, positions(c.graph, shape, axis), 0), -cross, cross);
  return as_first_input(c, concat({reshape(turned, parts[0].shape()), parts[1]}, 3));
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace weft::onnx
