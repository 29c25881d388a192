#include "backends/gpu/templates/attention_rows.h"

#include <cmath>

#include "backends/gpu/templates/taps.h"

namespace weft {

using ir::Ref;

AttentionSize attention_size(const Graph& graph, const Node& node) {
  const Shape& keys = graph[node.operands[1]].shape;
  return {keys[0] * keys[1], node.shape[1] / max(keys[1], 1) * node.shape[2], keys[2], keys[3],
          node.shape[3]};
}

AttentionRows::AttentionRows(Fused& fused)
    : k(fused),
      b(k.b),
      node(k.anchor()),
      options(node.as<attr::Attention>()),
      operands(options),
      size(attention_size(k.graph, node)),
      key_heads_(max(k.graph[node.operands[1]].shape[1], 1)),
      sharers_(node.shape[1] / key_heads_) {}

Index AttentionRows::key_head(const Expr& problem) const {
  return unflatten(problem, {node.shape[0], key_heads_});
}

Index AttentionRows::query(const Expr& problem, const Expr& row) const {
  const Index head = key_head(problem);
  const Index own = unflatten(row, {node.shape[2], max(sharers_, 1)});
  return {head[0], head[1] * sharers_ + own[1], own[0]};
}

Ref AttentionRows::stretched(int operand, Index index) const {
  const NodeId id = node.operands[operand];
  for (std::size_t d = 0; d < index.size(); ++d) {
    if (k.graph[id].shape[d] == 1) index[d] = 0;
  }
  return k.load(id, index);
}

std::function<Ref(Ref)> AttentionRows::normaliser(const Index& at, Partial whole) const {
  Ref top = b.real(1);
  if (options.has_sinks) {
    const Ref sink = stretched(operands.sinks, {0, at[1], 0, 0});
    const Ref peak = larger(whole.peak, sink);
    top = share(whole.peak, peak);
    whole.total = b.call(Fn::add, {b.call(Fn::mul, {whole.total, top}), share(sink, peak)});
  }
  const Ref is_hidden = b.call(Fn::equal, {whole.total, b.real(0)});
  Ref is_replaced = is_hidden;
  if (options.zeroes_nan_rows) {
    is_replaced = b.call(Fn::bit_or, {is_hidden, b.call(Fn::is_nan, {whole.total})});
  }
  const bool zeroes = options.zeroes_hidden_rows || options.zeroes_nan_rows;
  const Ref other = zeroes ? b.real(0) : b.select(b.below(0, size.keys), b.real(NAN), b.real(0));
  const Ref factor = b.call(Fn::div, {top, whole.total});
  return [=, &b = b](Ref sum) { return b.select(is_replaced, other, b.call(Fn::mul, {sum, factor})); };
}

void AttentionRows::store(const Index& at, const Expr& quad, Ref value) const {
  if (size.columns.is_multiple_of(4)) return k.store(appended(at, {quad * 4 + ir::lane()}), value);
  for (int lane = 0; lane < 4 && !(lane - size.columns).is_nonnegative(); ++lane) {
    b.branch(b.below(quad * 4 + lane, size.columns),
             [&] { k.store(appended(at, {quad * 4 + lane}), b.extract(value, lane)); });
  }
}

void AttentionRows::merge(const Parts& parts, const FoldGrid& fold) const {
  for_each_element(k, {size.batch, size.rows, quads}, fold, [&](const Index& own) {
    const Ref peak = b.variable(b.real(kLowest));
    const Ref total = b.variable({DType::f32});
    const Ref sum = b.variable({DType::f32, 4});
    b.unrolled_loop(parts.count, 4, [&](const Expr& part) {
      const auto left = [&](const Expr& quad) {
        return k.load_own(parts.sums, {part, own[0], own[1], quad * 4 + ir::lane()});
      };
      const Ref partial = left(quads);
      const Ref before = b.read(peak);
      const Ref after = larger(before, b.extract(partial, 0));
      const auto add = [&](Ref variable, Ref term) {
        const Ref kept = b.call(Fn::mul, {b.read(variable), share(before, after)});
        b.assign(variable,
                 b.call(Fn::add, {kept, b.call(Fn::mul, {term, share(b.extract(partial, 0), after)})}));
      };
      add(total, b.extract(partial, 1));
      add(sum, left(own[2]));
      b.assign(peak, after);
    });
    const Index at = query(own[0], own[1]);
    store(at, own[2], normaliser(at, {b.read(peak), b.read(total)})(b.read(sum)));
  });
}

}  // namespace weft
