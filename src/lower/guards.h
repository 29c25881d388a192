// Lowering's view of the open dims. It may ask about this call's sizes, and each answer becomes a
// condition on the plan: a later call that meets them all can reuse it.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/expr.h"
#include "base/math.h"

namespace weft {

class Guards {
 public:
  explicit Guards(Ints symbols) : symbols_(std::move(symbols)) {}

  bool at_most(const Dim& size, std::int64_t limit) {
    const bool answer = size.evaluate(symbols_) <= limit;
    add({Condition::Kind::nonnegative, answer ? limit - size : size - limit - 1});
    return answer;
  }

  // With no condition: what follows from it must be required, or be right for any size.
  std::int64_t peek(const Dim& size) const { return size.evaluate(symbols_); }
  void require_equal(const Dim& a, const Dim& b) { add({Condition::Kind::zero, a - b}); }

  // A fixed size itself. For an open one, the next power of four, so that few plans cover every size.
  std::int64_t ceiling(const Dim& size) {
    if (size.is_constant()) return size.constant();
    const std::int64_t value = size.evaluate(symbols_);
    std::int64_t limit = 4;
    while (limit < value) limit = checked_mul(limit, 4);
    at_most(size, limit);
    if (limit > 4) at_most(size, limit / 4);
    return limit;
  }

  const std::vector<Condition>& conditions() const { return conditions_; }

 private:
  void add(const Condition& condition) {
    if (!condition.value.is_constant() && !contains(conditions_, condition)) conditions_.push_back(condition);
  }

  Ints symbols_;
  std::vector<Condition> conditions_;
};

}  // namespace weft
