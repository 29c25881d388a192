// The map template: elementwise ops, indexing and copies.
#include "kernels/elements.h"
#include "kernels/templates.h"

namespace weft {
namespace {

constexpr int kThreads = 128;

// A word of narrow elements is written whole, so that no two threads share it.
ir::Ref packed_word(Fused& k, const Expr& word, int per_word) {
  ir::Builder& b = k.b;
  const Shape& shape = k.graph[k.group.root].shape;
  ir::Ref packed = b.integer(0, DType::u32);
  for (int i = 0; i < per_word; ++i) {
    const Expr position = b.clamped(word * per_word + i, product(shape));
    const ir::Ref bits = packed_bits(b, k.result(unflatten(position, shape)), k.group.stored);
    const ir::Ref shift = b.integer(i * 32 / per_word, DType::u32);
    packed = b.call(Fn::bit_or, {packed, b.intrinsic(ir::Intrinsic::shift_left, DType::u32, {bits, shift})});
  }
  return packed;
}

}  // namespace

void map_template(Fused& k, const FoldGrid& fold) {
  ir::Builder& b = k.b;
  const Shape& shape = k.graph[k.group.root].shape;
  const Dim count = product(shape);
  const int width = byte_width(k.group.stored);
  const int whole_words = width == 4 && count.is_multiple_of(4) ? 4 : 1;
  const int per_thread = width < 4 ? 4 / width : whole_words;
  const Dim threads = ceil_div(count, per_thread);
  const Dim groups = ceil_div(threads, kThreads);
  const auto [group, thread] = b.launch(groups, kThreads, fold(groups));
  k.compute_anchor = [&](const Index& index) { return window_element(k, index); };
  b.branch(b.below(group * kThreads + thread, threads), [&] {
    const Expr own = b.index(group * kThreads + thread, threads);
    if (width < 4) return b.store(own, packed_word(k, own, per_thread));
    const Expr position = per_thread == 4 ? own * 4 + ir::lane() : own;
    k.write(position, k.result(unflatten(position, shape)));
  });
}

}  // namespace weft
