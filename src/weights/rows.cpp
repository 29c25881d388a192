#include "weights/rows.h"

#include <functional>
#include <ranges>

#include "base/math.h"
#include "graph/axes.h"
#include "weights/quantised.h"

namespace weft {
namespace {

// Moves a choice of rows down through the ops that leave each row by itself, for some tensors at once.
class RowChoice {
 public:
  // Makes the choice from the tensors as matrices, where it can go no further down.
  using Choose = std::function<Value(const Values&)>;

  RowChoice(Shape given, Dim chosen, Choose choose)
      : given_(std::move(given)), chosen_(std::move(chosen)), choose_(std::move(choose)) {}

  // The result is a matrix.
  Value of(const Values& all) {
    constexpr int kMostOps = 64;
    const Value x = all[0];
    const Shape flat{chosen_, product(x.shape()) / given_[0]};
    const bool is_alike = ++ops_ <= kMostOps && are_alike(all);
    if (is_alike && splat_number(x)) {
      return broadcast(literal(*x.graph, splat_of(*x.graph, x.id)->reshaped({})), flat);
    }
    // A small tensor is a literal, into which its reshape has been folded.
    if (ops_ <= kMostOps && contains(all | std::views::transform(&Value::op), Op::reshape)) {
      Values below;
      for (const Value each : all) below.push_back(each.op() == Op::reshape ? each.operand(0) : each);
      return of(below);
    }
    const bool keeps_axes =
        is_alike && starts_with_rows(all) &&
        (x.op() == Op::broadcast || (x.op() == Op::concat && x.as<attr::Concat>().axis > 0));
    if (!keeps_axes && !(is_alike && is_elementwise(x.op()))) {
      Values matrices;
      for (std::size_t i = 0; i < all.size(); ++i) {
        reaches_leaves_ = reaches_leaves_ && all[i].node().operands.empty();
        matrices.push_back(reshape(all[i], {given_[i], flat[1]}));
      }
      return choose_(matrices);
    }
    Node node = x.node();
    node.shape = keeps_axes ? shape_of(x) : flat;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const Value operand = x.operand(i);
      // One row serves them all.
      if (keeps_axes && operand.dim(0) != x.dim(0)) continue;
      node.operands[i] = reshape(of(operands(all, i)), keeps_axes ? shape_of(operand) : flat).id;
    }
    return reshape(make(*x.graph, std::move(node)), flat);
  }

  bool reaches_leaves() const { return reaches_leaves_; }

 private:
  static Values operands(const Values& all, std::size_t position) {
    Values found;
    for (const Value each : all) found.push_back(each.operand(position));
    return found;
  }

  static bool are_alike(const Values& all) {
    const Node& first = all[0].node();
    return std::ranges::all_of(all, [&](Value each) {
      const Node& node = each.node();
      const auto same_type = [&](NodeId a, NodeId b) {
        return (*each.graph)[a].dtype == (*each.graph)[b].dtype;
      };
      return node.op == first.op && node.attributes == first.attributes &&
             splat_number(each) == splat_number(all[0]) &&
             std::ranges::equal(node.operands, first.operands, same_type);
    });
  }

  // Whether each tensor's first axis holds its rows, and the other axes are the same in all, as in their
  // operands.
  bool starts_with_rows(const Values& all) const {
    const auto is_like_first = [&](Value each, Value first, std::size_t i) {
      Shape shape = first.shape();
      if (shape.empty() || !shape[0].is_multiple_of(given_[0].constant())) return false;
      shape[0] = shape[0] / given_[0] * given_[i];
      return each.shape() == shape;
    };
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!is_like_first(all[i], all[0], i)) return false;
      for (std::size_t k = 0; i > 0 && k < all[0].node().operands.size(); ++k) {
        if (all[0].operand(k).rank() == 0 || all[0].operand(k).dim(0) != all[0].dim(0) ||
            !is_like_first(all[i].operand(k), all[0].operand(k), i)) {
          return false;
        }
      }
    }
    return true;
  }

  Shape shape_of(Value x) const {
    Shape shape = x.shape();
    shape[0] = chosen_ * (shape[0] / given_[0]);
    return shape;
  }

  Shape given_;  // the rows of each tensor
  Dim chosen_;
  Choose choose_;
  int ops_ = 0;
  bool reaches_leaves_ = true;
};

}  // namespace

Value take_before_expanding(Value x) {
  if (x.op() != Op::gather || x.node().is_constant || !is_quantised_weight(*x.graph, x.node().operands[0])) {
    return x;
  }
  const Value table = x.operand(0);
  const int leading = x.rank() - table.rank() + 1;
  if (leading < 0 || product(table.shape()) == 0 ||
      x.as<attr::Gather>().sources != joined({kIndexed}, range(leading, x.rank()))) {
    return x;
  }
  const Value ids = without_broadcast(x.operand(1));
  const Shape rows(x.shape().begin(), x.shape().begin() + leading);
  const Shape row(table.shape().begin() + 1, table.shape().end());
  if (ids.shape() != joined(rows, Shape(row.size(), 1)) || x.shape() != joined(rows, row)) return x;
  const auto choose = [&](const Values& matrix) { return take(matrix[0], reshape(ids, {product(rows)}), 0); };
  return reshape(RowChoice({table.dim(0)}, product(rows), choose).of({table}), x.shape());
}

std::optional<Value> join_before_expanding(const Values& matrices) {
  Shape rows;
  Dim total = 0;
  for (const Value each : matrices) {
    if (!is_quantised_weight(*each.graph, each.id) || product(each.shape()) == 0) return std::nullopt;
    rows.push_back(each.dim(0));
    total = total + each.dim(0);
  }
  RowChoice choice(rows, total, [](const Values& pieces) { return concat(pieces, 0); });
  const Value all = choice.of(matrices);
  return choice.reaches_leaves() ? std::optional(all) : std::nullopt;
}

}  // namespace weft
