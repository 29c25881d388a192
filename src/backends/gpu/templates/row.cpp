// Reductions, softmax and the norms. A team of threads shares each row, all in one dispatch.
#include <cmath>

#include "backends/gpu/ir/elements.h"
#include "backends/gpu/templates/team.h"
#include "base/math.h"
#include "graph/composites/normalisation.h"
#include "graph/ops.h"

namespace weft {
namespace {

using ir::Ref;
using Join = std::function<Ref(Ref, Ref)>;
using Transform = std::function<Ref(Ref)>;

class Row {
 public:
  Row(Fused& k, const RowSchedule& schedule, const FoldGrid& fold)
      : k_(k),
        b_(k.b),
        node_(k.anchor()),
        size_(row_size(k.graph, node_)),
        schedule_(schedule),
        team_(b_, size_.rows, size_.contiguous, schedule, fold),
        row_(unflatten(in_elements(team_.row, !size_.contiguous), part_of(k.graph, node_, false))) {}

  // Combines `transform` of each of the row's elements. Every member gets the result.
  Ref reduce(Ref identity, const Join& combine, const Transform& transform) {
    const Ref partial = b_.variable(b_.stretch(identity, size_.vectors ? 4 : 1));
    for_each_step([&](const Index& index, ir::Mask inside) {
      b_.assign(partial, combine(b_.read(partial),
                                 b_.select(inside, transform(k_.load(node_.operands[0], index)), identity)));
    });
    Ref total = b_.read(partial);
    if (size_.vectors && size_.contiguous) {
      total = combine(combine(b_.extract(total, 0), b_.extract(total, 1)),
                      combine(b_.extract(total, 2), b_.extract(total, 3)));
    }
    // Two short exchanges wait at fewer barriers than a binary tree.
    constexpr int kFanIn = 16;
    const int members = schedule_.threads_per_row;
    const int first = members > kFanIn ? kFanIn : members;
    const Index place = b_.split(team_.member, {members / first, first});
    total = exchange(total, combine, place[0] * first, 1, first);
    return exchange(total, combine, place[1], first, members / first);
  }

  // Stores `transform` of each of the row's elements.
  void store_row(const Transform& transform) {
    for_each_step([&](const Index& index, ir::Mask inside) {
      const Ref value = transform(k_.load(node_.operands[0], index));
      b_.branch(b_.both(team_.has_row, inside), [&] { k_.store(index, value); });
    });
  }

  void store_total(Ref total) {
    b_.branch(b_.both(team_.has_row, b_.below(team_.member, 1)), [&] { k_.store(row_, total); });
  }

 private:
  Expr in_elements(const Expr& step, bool is_vector_axis) const {
    return size_.vectors && is_vector_axis ? step * 4 + ir::lane() : step;
  }

  void for_each_step(const std::function<void(const Index&, ir::Mask)>& visit) {
    const int members = schedule_.threads_per_row;
    const auto at = [&](const Expr& step) {
      Index index = unflatten(in_elements(step, size_.contiguous), part_of(k_.graph, node_, true));
      for (std::size_t d = 0; d < index.size(); ++d) index[d] = index[d] + row_[d];
      return index;
    };
    // Unrolled steps repeat the same loads in each pass, which the builder then makes once.
    for (int iteration = 0; iteration < schedule_.held; ++iteration) {
      const Expr step = team_.member + iteration * members;
      visit(at(b_.clamped(step, size_.length)), b_.below(step, size_.length));
    }
    const Expr first = schedule_.held * members;
    if (schedule_.held > 0 && (first - size_.length).is_nonnegative()) return;
    const Expr iterations = ceil_div(max(size_.length - first, 0) - team_.member, members);
    b_.unrolled_loop(iterations, schedule_.unroll, [&](const Expr& iteration) {
      visit(at(b_.index(first + iteration * members + team_.member, size_.length)), std::nullopt);
    });
  }

  // Combines the values of `count` members: `first`, and those that follow it at a distance of `apart`.
  Ref exchange(Ref value, const Join& combine, const Expr& first, int apart, int count) {
    if (count == 1) return value;
    const int array = b_.shared_array(b_.type(value), schedule_.threads_per_row * schedule_.rows_per_group);
    b_.store_shared(array, team_.thread_of(team_.member), value);
    b_.barrier();
    const auto of_member = [&](int i) { return b_.load_shared(array, team_.thread_of(first + i * apart)); };
    Ref total = of_member(0);
    for (int i = 1; i < count; ++i) total = combine(total, of_member(i));
    return total;
  }

  Fused& k_;
  ir::Builder& b_;
  const Node& node_;
  RowSize size_;
  RowSchedule schedule_;
  Team team_;
  Index row_;
};

Ref unchanged(Ref x) { return x; }

Ref sum(ir::Builder& b, Row& row, const Transform& transform) {
  return row.reduce(b.real(0), [&](Ref x, Ref y) { return b.call(Fn::add, {x, y}); }, transform);
}

void softmax(ir::Builder& b, Row& row, bool logarithm) {
  // A NaN needs no care here: it reaches the sum anyway.
  const auto larger = [&](Ref x, Ref y) {
    return b.intrinsic(ir::Intrinsic::max_number, DType::f32, {x, y});
  };
  const Ref peak = row.reduce(b.real(std::numeric_limits<float>::lowest()), larger, unchanged);
  const auto shifted = [&](Ref x) { return b.call(Fn::sub, {x, peak}); };
  const auto power = [&](Ref x) { return b.call(Fn::exp, {shifted(x)}); };
  const Ref total = sum(b, row, power);
  // The total is zero only for a row of minus infinities, whose softmax is NaN.
  const Ref divisor = b.select(b.call(Fn::equal, {total, b.real(0)}), b.real(NAN), total);
  const Ref term = logarithm ? b.call(Fn::log, {divisor}) : b.call(Fn::div, {b.real(1), divisor});
  row.store_row([&](Ref x) {
    return logarithm ? b.call(Fn::sub, {shifted(x), term}) : b.call(Fn::mul, {power(x), term});
  });
}

void standardise(Fused& k, Row& row) {
  ir::Builder& b = k.b;
  const Node& node = k.anchor();
  const Ref count = b.convert(b.value(product(part_of(k.graph, node, true))), DType::f32);
  const auto mean = [&](const Transform& transform) {
    return b.call(Fn::div, {sum(b, row, transform), count});
  };
  Transform centred = unchanged;
  if (node.op == Op::layer_norm) {
    centred = [&b, centre = mean(unchanged)](Ref x) { return b.call(Fn::sub, {x, centre}); };
  }
  const Ref variance = mean([&](Ref x) { return b.call(Fn::mul, {centred(x), centred(x)}); });
  const Ref scale = b.call(
      Fn::div,
      {b.real(1), b.call(Fn::sqrt, {b.call(Fn::add, {variance, b.real(node.as<attr::Norm>().epsilon)})})});
  row.store_row([&](Ref x) { return b.call(Fn::mul, {centred(x), scale}); });
}

}  // namespace

Shape part_of(const Graph& graph, const Node& node, bool reduced) {
  Shape shape = graph[node.operands[0]].shape;
  for (int d = 0; d < node.rank(); ++d) {
    if (contains(reduced_axes(node), d) != reduced) shape[d] = 1;
  }
  return shape;
}

RowSize row_size(const Graph& graph, const Node& node) {
  const Shape& shape = graph[node.operands[0]].shape;
  int last = node.rank() - 1;
  while (last > 0 && shape[last] == 1) --last;
  RowSize size{product(part_of(graph, node, false)), product(part_of(graph, node, true)),
               contains(reduced_axes(node), last), false};
  Dim& neighbours = size.contiguous ? size.length : size.rows;
  size.vectors = neighbours.is_multiple_of(4) && !ir::is_wide(node.dtype);
  if (size.vectors) neighbours = neighbours / 4;
  return size;
}

Ref reduce_element(Fused& k, const Index& index) {
  ir::Builder& b = k.b;
  const Node& node = k.anchor();
  const Fn fn = node.as<attr::Reduce>().fn;
  const Ints& axes = reduced_axes(node);
  Shape counts = permuted(k.graph[node.operands[0]].shape, axes);
  const Dim innermost = counts.back();
  counts.pop_back();
  const Ref identity = constant_element(b, identity_of(fn, node.dtype));
  const Ref total = b.variable(b.stretch(identity, has_lane(index) ? 4 : 1));
  b.nested_loops(counts, [&](const Index& outer) {
    b.unrolled_loop(innermost, 4, [&](const Expr& step) {
      Index at = index;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        at[axes[i]] = i < outer.size() ? outer[i] : step;
      }
      b.assign(total, apply_function(b, fn, node.dtype, {b.read(total), k.load(node.operands[0], at)}));
    });
  });
  return b.read(total);
}

void row_template(Fused& k, const RowSchedule& schedule, const FoldGrid& fold) {
  const Node& node = k.anchor();
  Row row(k, schedule, fold);
  if (node.op == Op::softmax || node.op == Op::log_softmax) {
    return softmax(k.b, row, node.op == Op::log_softmax);
  }
  if (node.op != Op::reduce) return standardise(k, row);
  const Fn fn = node.as<attr::Reduce>().fn;
  const auto combine = [&](Ref x, Ref y) { return apply_function(k.b, fn, node.dtype, {x, y}); };
  row.store_total(row.reduce(constant_element(k.b, identity_of(fn, node.dtype)), combine, unchanged));
}

}  // namespace weft
