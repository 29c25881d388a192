#include "formats/language/network.h"

#include <cmath>
#include <set>

#include "graph/axes.h"
#include "graph/checks.h"
#include "graph/composites/attention.h"
#include "graph/composites/normalisation.h"
#include "graph/composites/rotate.h"
#include "graph/functions.h"

namespace weft::language {
namespace {

// A size of -1 may be anything above zero.
const StoredTensor& find_tensor(const Decoder& decoder, const std::string& key, const Ints& shape) {
  const auto found = decoder.tensors.find(key);
  if (found == decoder.tensors.end()) invalid("{} has no tensor for {}.", decoder.name, key);
  const StoredTensor& tensor = found->second;
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return size == wanted || (wanted < 0 && size > 0);
  };
  if (!std::ranges::equal(tensor.shape, shape, fits)) {
    invalid("{}: the tensor '{}' is {}, where the model's settings call for [{}].", decoder.name, tensor.name,
            tensor.shape,
            join(shape, ", ", [](std::int64_t size) { return size < 0 ? "?" : str("{}", size); }));
  }
  return tensor;
}

class Network {
 public:
  Network(const Decoder& decoder, const Values& arguments)
      : decoder_(decoder),
        architecture_(*decoder.architecture),
        graph_(*arguments[0].graph),
        arguments_(arguments),
        width_(embeddings_shape(decoder)[1]),
        length_(arguments[0].dim(1)),
        past_(arguments[1].dim(2)) {}

  Values build() {
    if (length_ == 0) fail(ErrorCode::invalid_input, "{} needs at least one token.", decoder_.name);
    graph_.assume({Condition::Kind::nonnegative, length_ - 1});
    // Not the model's name, which is a path or a URL: a .weft file keeps its nodes' origins.
    enter("", "input_ids");
    const StoredTensor& table = tensor("token_embd.weight", {-1, -1});
    Value ids = checked(arguments_[0], arguments_[0], {0, table.shape[0] - 1, {"a token"}});
    ids = checked(ids, dim_value(graph_, DType::i64, past_ + length_),
                  {0, decoder_.context, {"the number of tokens"}});
    Value x = take(decoded(graph_, {table}), reshape(ids, {length_}), 0);
    if (architecture_.is_gemma) x = x * std::sqrt(static_cast<double>(width_));
    Values results(1);
    for (const Layer& layer : decoder_.layers) {
      enter(str("blk.{}.", results.size() - 1), str("layer {}", results.size() - 1));
      Value cache = arguments_[results.size()];
      const Value given = norm(x, "attn_norm");
      x = x + ending(layer.is_convolution ? convolve(given, cache) : attend(given, layer, cache),
                     "post_attention_norm");
      results.push_back(cache);
      x = x + ending(feed_forward(norm(x, "ffn_norm")), "post_ffw_norm");
    }
    enter("", "the output");
    x = norm(slice_axis(x, 0, length_ - 1, 1),
             has("token_embd_norm.weight") ? "token_embd_norm" : "output_norm");
    x = biased(product(x, {has("output.weight") ? tensor("output.weight", table.shape) : table}), "output");
    results[0] = decoder_.logit_cap > 0 ? map(Fn::tanh, x / decoder_.logit_cap) * decoder_.logit_cap : x;
    refuse_unused();
    return results;
  }

 private:
  void enter(std::string prefix, std::string origin) {
    prefix_ = std::move(prefix);
    graph_.origin = std::make_shared<const std::string>(std::move(origin));
  }

  bool has(const std::string& key) const { return decoder_.tensors.contains(prefix_ + key); }

  const StoredTensor& tensor(const std::string& key, const Ints& shape) {
    used_.insert(prefix_ + key);
    return find_tensor(decoder_, prefix_ + key, shape);
  }

  Value values(const std::string& key, const Ints& shape) { return decoded(graph_, {tensor(key, shape)}); }

  // Such a tensor belongs to some variant, which would run and give wrong answers.
  void refuse_unused() const {
    for (const auto& [key, each] : decoder_.tensors) {
      if (used_.contains(key)) continue;
      unsupported("{} has the tensor '{}', which is no part of {} as Weft knows it.", decoder_.name,
                  each.name, architecture_.name);
    }
  }

  Value norm_scales(const std::string& name, const Dim& width) {
    const Value scales = values(name + ".weight", {width.constant()});
    return decoder_.norm_offset == 0 ? scales : scales + decoder_.norm_offset;
  }

  Value normalised(Value x) const {
    return normalise(Op::rms_norm, x, {x.rank() - 1}, static_cast<float>(decoder_.epsilon));
  }

  Value norm(Value x, const std::string& name) {
    const Value scales = norm_scales(name, x.dim(-1));
    return normalised(x) * scales;
  }

  // As one norm, which is one dispatch.
  void normalise_heads(Value& queries, Value& keys) {
    const auto scales_of = [&](const std::string& name, Value x) {
      return broadcast(norm_scales(name, x.dim(3)), {x.dim(2), x.dim(3)});
    };
    const Value scales = concat({scales_of("attn_q_norm", queries), scales_of("attn_k_norm", keys)}, 0);
    const Value both = normalised(concat({queries, keys}, 2)) * scales;
    queries = slice_axis(both, 2, 0, decoder_.heads);
    keys = slice_axis(both, 2, decoder_.heads, decoder_.key_heads);
  }

  Value ending(Value x, const std::string& name) { return architecture_.is_gemma ? norm(x, name) : x; }

  Value product(Value x, const std::vector<StoredTensor>& matrices) {
    return matmul(x, flipped(decoded(graph_, matrices)));
  }

  Value biased(Value y, const std::string& name) {
    return has(name + ".bias") ? y + values(name + ".bias", {y.dim(-1).constant()}) : y;
  }

  Value linear(Value x, const std::string& name, std::int64_t outputs) {
    return biased(product(x, {tensor(name + ".weight", {outputs, x.dim(1).constant()})}), name);
  }

  static void cut_into(Values& pieces, Value whole, std::span<const std::int64_t> widths) {
    std::int64_t start = 0;
    for (const std::int64_t width : widths) {
      pieces.push_back(slice_axis(whole, 1, std::exchange(start, start + width), width));
    }
  }

  // The queries, keys and values. Neighbours of one type are one product.
  Values projections(Value x) {
    const std::int64_t of_keys = decoder_.key_heads * decoder_.head_size;
    const Ints widths{decoder_.heads * decoder_.head_size, of_keys, of_keys};
    Values pieces;
    if (has("attn_qkv.weight")) {
      cut_into(pieces, linear(x, "attn_qkv", widths[0] + 2 * of_keys), widths);
      return pieces;
    }
    const Names names{"attn_q", "attn_k", "attn_v"};
    const auto matrix = [&](std::size_t i) { return tensor(names[i] + ".weight", {widths[i], width_}); };
    const auto kind = [&](std::size_t i) { return std::pair(matrix(i).type, has(names[i] + ".bias")); };
    while (pieces.size() < names.size()) {
      const std::size_t first = pieces.size();
      std::vector<StoredTensor> matrices;
      Values biases;
      for (std::size_t i = first; i < names.size() && kind(i) == kind(first); ++i) {
        matrices.push_back(matrix(i));
        if (kind(i).second) biases.push_back(values(names[i] + ".bias", {widths[i]}));
      }
      const Value whole = product(x, matrices);
      cut_into(pieces, biases.empty() ? whole : whole + concat(biases, 0),
               std::span(widths).subspan(first, matrices.size()));
    }
    return pieces;
  }

  Value counted_from(const Dim& first) const {
    return iota(graph_, DType::i32, length_) + dim_value(graph_, DType::i32, first);
  }

  Value rotated(Value x, const Rotation& rotation) const {
    const std::int64_t pairs = std::ssize(rotation.frequencies);
    const auto listed = [&](const Reals& list) {
      return literal(graph_, make_tensor(DType::f32, {pairs}, list));
    };
    Value frequencies = listed(rotation.frequencies);
    if (rotation.longest_short) {
      const Value excess = dim_value(graph_, DType::i32, past_ + length_ - *rotation.longest_short);
      frequencies = select(is_positive(excess), listed(rotation.long_frequencies), frequencies);
    }
    const Value angles = reshape(cast(counted_from(past_), DType::f32), {1, length_, 1}) * frequencies;
    return rotate(x, map(Fn::cos, angles) * rotation.magnitude, map(Fn::sin, angles) * rotation.magnitude,
                  {pairs, decoder_.pairs_neighbours});
  }

  Value attend(Value x, const Layer& layer, Value& cache) {
    const std::int64_t size = decoder_.head_size;
    Values heads = projections(x);
    for (Value& each : heads) each = reshape(each, {1, length_, each.dim(1) / size, size});
    if (architecture_.normalises_heads) normalise_heads(heads[0], heads[1]);
    for (std::size_t i = 0; i < heads.size(); ++i) {
      Value& each = heads[i];
      each = transpose(each, {0, 2, 1, 3});
      if (i < 2 && layer.rotation >= 0) each = rotated(each, decoder_.rotations[layer.rotation]);
    }
    cache = concat({cache, concat({heads[1], heads[2]}, 1)}, 2);
    const Value mixed = attention({.queries = heads[0],
                                   .keys = slice_axis(cache, 1, 0, decoder_.key_heads),
                                   .values = slice_axis(cache, 1, decoder_.key_heads, decoder_.key_heads),
                                   .first = dim_value(graph_, DType::i32, past_)},
                                  {.scale = {decoder_.score_scale}, .window = layer.window});
    return linear(reshape(transpose(mixed, {0, 2, 1, 3}), {length_, decoder_.heads * size}), "attn_output",
                  width_);
  }

  // A short causal convolution of each channel, with a gate before it and one after.
  Value convolve(Value x, Value& cache) {
    constexpr std::int64_t kMostTaps = 16;
    Values parts;
    cut_into(parts, linear(x, "shortconv.in_proj", 3 * width_), Ints(3, width_));
    cache = concat({cache, reshape(parts[0] * parts[2], {1, 1, length_, width_})}, 2);
    const Value filter = values("shortconv.conv.weight", {width_, -1});
    const std::int64_t taps = filter.dim(1).constant();
    if (taps > kMostTaps) unsupported("{} has a convolution of more than {} taps.", decoder_.name, kMostTaps);
    const auto term = [&](std::int64_t tap) {
      const Value places = counted_from(past_ + tap + 1 - taps);
      const Value inputs = reshape(take(cache, places, 2), {length_, width_});
      return select(unsqueeze(is_negative(places), {1}), scalar_like(x, 0), inputs) *
             reshape(slice_axis(filter, 1, tap, 1), {width_});
    };
    Value sum = term(0);
    for (std::int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
    return linear(parts[1] * biased(sum, "shortconv.conv"), "shortconv.out_proj", width_);
  }

  Value feed_forward(Value x) {
    const std::int64_t inner = tensor("ffn_down.weight", {width_, -1}).shape[1];
    const auto half = [&](const std::string& name, std::int64_t first) {
      return has("ffn_gate.weight")
                 ? linear(x, name, inner)
                 : product(x, {tensor("ffn_up.weight", {2 * inner, width_}).rows(first, inner)});
    };
    const Value gate = half("ffn_gate", 0);
    const Value opened = architecture_.is_gemma ? gelu(gate, true) : gate * map(Fn::sigmoid, gate);
    return linear(half("ffn_up", inner) * opened, "ffn_down", width_);
  }

  const Decoder& decoder_;
  const Architecture& architecture_;
  Graph& graph_;
  const Values& arguments_;
  std::int64_t width_;
  Dim length_;
  Dim past_;
  std::string prefix_;  // of the tensors' names
  std::set<std::string> used_;
};

}  // namespace

Ints embeddings_shape(const Decoder& decoder) {
  return find_tensor(decoder, "token_embd.weight", {-1, -1}).shape;
}

Values build_network(const Decoder& decoder, const Values& arguments) {
  return Network(decoder, arguments).build();
}

}  // namespace weft::language
