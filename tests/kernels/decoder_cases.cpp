// What language models need: caches that grow in place, and weights that stay packed.
#include <cmath>

#include "base/math.h"
#include "graph/composites/decode_blocks.h"
#include "graph/composites/normalisation.h"
#include "graph/composites/unpack.h"
#include "kernels/cases.h"

namespace weft::test {
namespace {

Case after_the_passes(const std::string& name, const std::function<void(Sketch&)>& build) {
  return {name, [build](Sketch& s) {
            s.optimised = true;
            s.tolerance = {.relative = 1e-4, .of_largest = 1e-5};
            build(s);
          }};
}

Dim past_length() { return Expr::symbol(0, "past"); }
Dim fresh_length() { return Expr::symbol(1, "fresh"); }

Value grown(Sketch& s, Value piece, std::int64_t axis) {
  Shape shape = piece.shape();
  shape[axis] = past_length();
  const Value all = concat({s.in(shape, piece.dtype()), piece}, axis);
  s.out(all);
  return all;
}

// Three heads of queries share each of two heads of keys.
void attend(Sketch& s, DType held, std::int64_t size) {
  const Dim rows = fresh_length();
  const Value x = s.in({rows, 12});
  const auto heads = [&](std::int64_t count) {
    return transpose(reshape(matmul(x, s.constant({12, count * size})), {rows, count, size}), {1, 0, 2});
  };
  const auto cache = [&](Value piece) {
    // Halves of small whole numbers are exact, so that rounding cannot differ.
    if (held != DType::f32) piece = cast(cast(s.in(piece.shape(), DType::i8), DType::f32) / 64, held);
    return cast(grown(s, piece, 1), DType::f32);
  };
  const Value keys = cache(map(Fn::tanh, heads(2)));
  const Value values = cache(heads(2));
  const Value scores = matmul(reshape(heads(6), {2, rows * 3, size}), transpose(keys, {0, 2, 1})) * 0.1;
  s.out(matmul(normalise(Op::softmax, scores, {2}), values));
  s.calls = {{0, 5}, {5, 1}, {6, 1}, {7, 1}, {255, 1}, {256, 1}, {1100, 1}, {3, 0}, {9, 18}};
}

Value random_bytes(Sketch& s, const Ints& shape, DType dtype = DType::u8) {
  return literal(s.graph, s.random.tensor(dtype, shape));
}

// [depth, columns], from columns that lie together, in blocks with a scale and a zero point each.
Value in_blocks(Sketch& s, int bits, std::int64_t depth, std::int64_t columns, std::int64_t block) {
  const std::int64_t blocks = ceil_div(depth, block);
  const Shape shape{columns, blocks, block};
  const Value bytes = random_bytes(s, {columns, blocks * block * bits / 8});
  const Value steps = cast(unpack(bytes, bits, DType::u8, shape), DType::f32);
  const Value rows = (steps - s.constant({columns, blocks, 1})) * s.constant({columns, blocks, 1});
  return transpose(slice_axis(reshape(rows, {columns, blocks * block}), 1, 0, depth), {1, 0});
}

struct BlockForm {
  attr::DecodeBlocks format;
  std::int64_t block = 32;
  std::int64_t groups = 0;
  bool is_signed = false;
};

Value table_of(Sketch& s, const BlockForm& form, std::int64_t rows, std::int64_t depth) {
  const attr::DecodeBlocks& format = form.format;
  const auto grid = [&] { return s.constant({rows, depth / form.block}); };
  const auto steps = [&] { return random_bytes(s, {rows, depth / form.block * form.groups}, DType::i8); };
  BlockPlanes<Value> planes{
      .codes = random_bytes(s, {rows, depth * format.bits / 8}, form.is_signed ? DType::i8 : DType::u8),
      .scales = grid()};
  if (format.high_bits > 0) planes.high = random_bytes(s, {rows, depth * format.high_bits / 8});
  if (format.has_zeros) planes.zeros = grid();
  if (format.has_offsets) planes.offsets = grid();
  if (form.groups > 0) planes.steps = steps();
  if (form.groups > 0 && format.has_offsets) planes.offset_steps = steps();
  return decode_blocks(planes, format);
}

// A tied table, with a norm before it. In a decoder, the CPU takes one row as integers, each within 2^-15 of
// the largest near it.
Case tied_table(const std::string& name, BlockForm form, bool decodes) {
  form.format.allows_rounding = decodes;
  return after_the_passes(str("{}_of_{}", decodes ? "a_decoders_table" : "a_table", name), [=](Sketch& s) {
    const Value table = table_of(s, form, 70, 384);
    const Value x = s.in({fresh_length(), 384});
    s.out(matmul(normalise(Op::rms_norm, x, {1}, 0.01F) * s.constant({384}), transpose(table, {1, 0})));
    s.out(take(table, s.with(make_tensor<std::int64_t>(DType::i32, {4}, {69, 0, -2, 17})), 0));
    s.calls = {{3, 1}, {4, 1}, {0, 7}};
    if (!decodes) return;
    grown(s, x, 0);
    s.tolerance.of_largest = 1e-4;
  });
}

void add_block_cases(std::vector<Case>& cases) {
  const std::pair<const char*, BlockForm> forms[] = {
      {"bytes", {.format = {.bits = 8}, .block = 192, .is_signed = true}},
      {"nibbles_with_zeros", {.format = {.has_zeros = true}, .block = 24}},
      {"a_book", {{.book = range(-8, 8)}}},
      {"two_bits_in_steps", {{.bits = 2, .has_offsets = true}, 128, 8}},
      {"three_bits_in_steps", {{.bits = 2, .high_bits = 1, .zero = 4}, 64, 4}},
      {"five_bits", {{.high_bits = 1, .has_offsets = true}}},
      {"six_bits_in_steps", {{.high_bits = 2, .zero = 32}, 128, 4}},
  };
  for (const auto& [name, form] : forms) cases.push_back(tied_table(name, form, true));
  for (const auto& [name, form] : std::span(forms).first(3)) cases.push_back(tied_table(name, form, false));
}

// By one row, a few and many.
void multiply_packed(Sketch& s, Value weight) {
  for (const std::int64_t rows : {1, 3, 70}) {
    s.out(matmul(s.in({rows, weight.dim(0)}), weight) + s.constant({weight.dim(1).constant()}));
  }
}

void add_cache_cases(std::vector<Case>& cases) {
  cases.insert(cases.end(),
               {after_the_passes("cache_attention", [](Sketch& s) { attend(s, DType::f32, 8); }),
                after_the_passes("cache_attention_ragged", [](Sketch& s) { attend(s, DType::f32, 5); }),
                after_the_passes("cache_attention_of_halves", [](Sketch& s) { attend(s, DType::f16, 8); }),
                after_the_passes("cache_attention_on_a_large_gpu",
                                 [](Sketch& s) {
                                   s.target = webgpu_target("nvidia", 8, s.target.binding_bytes);
                                   attend(s, DType::f32, 16);
                                 }),
                after_the_passes("cache_kinds",
                                 [](Sketch& s) {
                                   const Dim fresh = fresh_length();
                                   const Value shared = map(Fn::abs, s.in({3, fresh}));
                                   s.out(reduce(Fn::add, grown(s, shared, 1), {1}));
                                   grown(s, shared, 1);
                                   s.out(shared * 2);
                                   s.out(cast(grown(s, s.in({fresh, 2}, DType::i64), 0), DType::i32));
                                   grown(s, s.in({2, fresh, 4}, DType::u8), 1);
                                   grown(s, s.in({2, fresh, 3}, DType::u8), 1);
                                   grown(s, broadcast(s.constant({1, 1, 4}), {2, fresh, 4}), 1);
                                   grown(s, normalise(Op::softmax, s.in({2, fresh, 6}), {2}), 1);
                                   s.calls = {{0, 2}, {2, 3}, {300, 1}, {0, 0}};
                                 }),
                after_the_passes("cache_near_the_binding_limit", [](Sketch& s) {
                  s.target.binding_bytes = 16 << 10;
                  s.out(reduce(Fn::max, grown(s, -s.in({3, fresh_length(), 4}), 1), {1}));
                  s.calls = {{250, 1}, {300, 1}, {340, 1}};
                })});
}

Value normed(Sketch& s, Value x) {
  return normalise(Op::rms_norm, x, {x.rank() - 1}, 0.01F) * s.constant({x.dim(-1).constant()});
}

// A decoder's step, in which `finish` has two products of one operand.
Case with_two_products(const std::string& name, std::int64_t depth, std::int64_t columns,
                       const std::function<void(Sketch&, Value gate, Value up)>& finish) {
  return after_the_passes("a_step_with_" + name, [=](Sketch& s) {
    const Value given = s.in({fresh_length(), depth});
    const Value x = normed(s, given);
    const Value gate = matmul(x, in_blocks(s, 4, depth, columns, 32) / 16);
    finish(s, gate, matmul(x, s.constant({depth, columns})));
    grown(s, given, 0);
    s.calls = {{3, 1}, {4, 1}, {0, 7}, {7, 1}};
  });
}

void add_step_cases(std::vector<Case>& cases) {
  const auto opened = [](Value gate) { return gate * map(Fn::sigmoid, gate); };
  const auto gated = [=](Sketch& s, Value gate, Value up) { s.out(opened(gate) * up); };
  const auto in_heads = [](Value x) { return reshape(x, {fresh_length(), 6, 6}); };
  const auto turned = [=](Value x) { return transpose(in_heads(x), {0, 2, 1}); };
  cases.insert(cases.end(),
               {with_two_products("a_gate", 640, 72, gated), with_two_products("a_short_gate", 8, 72, gated),
                with_two_products("a_ragged_gate", 71, 70, gated),
                with_two_products("a_biased_gate_in_heads", 96, 36,
                                  [=](Sketch& s, Value gate, Value up) {
                                    s.out(opened(in_heads(gate + s.constant({36}))) * in_heads(up));
                                  }),
                with_two_products("a_turned_gate", 96, 36,
                                  [=](Sketch& s, Value gate, Value up) {
                                    s.out(opened(turned(opened(gate))) * in_heads(opened(up)));
                                  }),
                with_two_products("a_turned_product", 96, 36,
                                  [=](Sketch& s, Value gate, Value up) {
                                    s.out(in_heads(opened(gate)) * turned(opened(up)));
                                  }),
                with_two_products("a_gate_that_is_read_again", 96, 36,
                                  [=](Sketch& s, Value gate, Value up) {
                                    gated(s, gate, up);
                                    s.out(reduce(Fn::add, opened(gate), {1}));
                                  }),
                with_two_products("a_gate_that_is_a_result", 96, 36,
                                  [=](Sketch& s, Value gate, Value up) {
                                    gated(s, gate, up);
                                    s.out(opened(gate));
                                  }),
                // Latent attention does so. The cache has one row only at first.
                after_the_passes("a_step_with_a_norm_of_its_cache", [](Sketch& s) {
                  const Value all = grown(s, s.in({fresh_length(), 128}), 0);
                  s.out(matmul(normed(s, all), in_blocks(s, 4, 128, 256, 32)));
                  s.calls = {{0, 1}, {1, 1}, {70, 1}};
                })});
}

// Powers of ten, from far below the range of an f16 to far above it.
Tensor magnitudes(std::int64_t count, int sign) {
  std::vector<double> powers;
  for (std::int64_t i = 0; i < count; ++i) {
    powers.push_back(std::pow(10.0, static_cast<double>(sign * (i * 7 % 31 - 15))));
  }
  return make_tensor<double>(DType::f32, {count, 1}, powers);
}

// Each result is brought back to one size, so that the tolerance holds for all.
void multiply_scaled(Sketch& s, int side, int subgroup) {
  s.target = {
      .shared_bytes = 32 << 10, .rounds_quantised = true, .resident_threads = 256, .has_matrix_units = true};
  use_matrices(s.target, side, subgroup);
  s.out(matmul(s.in({fresh_length(), 96}), in_blocks(s, 4, 96, 70, 32)) + s.constant({70}));
  const Value codes = cast(unpack(random_bytes(s, {68, 100}), 4, DType::i8, {68, 200}), DType::f32);
  const Value weight = transpose(codes * (s.constant({68, 1}) * literal(s.graph, magnitudes(68, 1))), {1, 0});
  const Value product = matmul(s.in({71, 200}) * s.with(magnitudes(71, 1)), weight);
  s.out(product * s.with(magnitudes(71, -1)) * transpose(s.with(magnitudes(68, -1)), {1, 0}));
  s.calls = {{0, 70}, {0, 1}, {0, 130}};
}

void add_packed_cases(std::vector<Case>& cases) {
  for (const auto& [side, subgroup] : {std::pair{8, 8}, {16, 32}}) {
    cases.push_back(after_the_passes(str("packed_and_scaled_in_matrices_of_{}", side),
                                     [=](Sketch& s) { multiply_scaled(s, side, subgroup); }));
  }
  for (const int bits : {2, 4, 8}) {
    cases.push_back(after_the_passes(str("packed_{}_bits", bits), [bits](Sketch& s) {
      multiply_packed(s, in_blocks(s, bits, 96, 70, 32));
    }));
  }
  cases.insert(
      cases.end(),
      {after_the_passes("packed_ragged", [](Sketch& s) { multiply_packed(s, in_blocks(s, 4, 71, 67, 16)); }),
       after_the_passes("packed_long_columns",
                        [](Sketch& s) {
                          s.target.resident_threads = 16;
                          multiply_packed(s, in_blocks(s, 4, 608, 12, 32));
                        }),
       after_the_passes("packed_at_f16",
                        [](Sketch& s) {
                          s.target.f16 = true;
                          s.target.resident_threads = 256;
                          multiply_packed(s, in_blocks(s, 4, 96, 70, 32) / 16);
                        }),
       after_the_passes("packed_by_rows",
                        [](Sketch& s) {
                          multiply_packed(
                              s, s.constant({72}) * cast(random_bytes(s, {66, 72}, DType::i8), DType::f32));
                        }),
       after_the_passes("packed_signed_table",
                        [](Sketch& s) {
                          const Value steps = unpack(random_bytes(s, {2150}), 4, DType::i8, {100, 43});
                          const Value rows = cast(s.in({9}, DType::i8), DType::i32);
                          s.out(take(cast(steps, DType::f32) * s.constant({100, 1}), rows, 0));
                        }),
       after_the_passes("packed_over_the_binding_limit", [](Sketch& s) {
         s.target.binding_bytes = 16 << 10;
         s.out(matmul(s.in({2, 128}), in_blocks(s, 4, 128, 300, 32)));
       })});
}

}  // namespace

void add_decoder_cases(std::vector<Case>& cases) {
  add_block_cases(cases);
  add_cache_cases(cases);
  add_step_cases(cases);
  add_packed_cases(cases);
}

}  // namespace weft::test
