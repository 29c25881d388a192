// Integer expressions in a normal form: tensor sizes over open dims, and addresses inside kernels.
//
// An Expr is a polynomial over atoms. A remainder is written a - b * (a / b), so an index that one
// reshape takes apart and the next puts together cancels by plain addition.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/format.h"

namespace weft {

class Expr {
 public:
  struct Atom;
  using AtomPtr = std::shared_ptr<const Atom>;
  struct Term {
    std::int64_t coefficient;
    std::vector<AtomPtr> factors;  // sorted, and never empty
  };

  Expr(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Expr(AtomPtr atom) : terms_{{1, {std::move(atom)}}} {}

  // An open dim: not negative, and the same throughout one call.
  static Expr symbol(int id, std::string name);
  // A constant that is not seen to be one, so that a kernel takes it as a uniform.
  static Expr hidden(std::int64_t value);
  // A kernel's variable in [0, extent).
  static Expr index(int id, Expr extent);

  bool is_constant() const { return terms_.empty(); }
  // The constant term.
  std::int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  std::uint64_t hash() const;

  // Whether it holds any index, or the given one.
  bool varies() const;
  bool depends_on(int index_id) const;
  // These two are true only where that can be proved.
  bool is_nonnegative() const;
  bool is_multiple_of(std::int64_t factor) const;
  void collect_symbols(std::vector<int>& ids) const;

  Expr with_index(int index_id, const Expr& value) const;
  std::int64_t evaluate(std::span<const std::int64_t> symbols) const;

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  void add_term(Term term);

  std::int64_t constant_ = 0;
  std::vector<Term> terms_;  // sorted by their factors
};

struct Expr::Atom {
  enum class Kind : std::uint8_t { symbol, index, quotient, min, max };
  Kind kind;
  int id = 0;
  Expr a;  // an index's extent, or the first operand
  Expr b;
  std::string name;
  std::uint64_t hash = 0;
  bool varies = false;
  bool nonnegative = true;
  int depth = 0;
  std::int64_t factors = 1;  // itself and those in its operands, at any depth
};

inline Expr operator-(const Expr& a) { return a * -1; }
inline Expr operator-(const Expr& a, const Expr& b) { return a + -b; }
// Rounds down. The divisor must be positive.
Expr operator/(const Expr& a, const Expr& b);
inline Expr operator%(const Expr& a, const Expr& b) { return a - a / b * b; }
inline Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
std::string to_string(const Expr& expr);

using Dim = Expr;
using Shape = std::vector<Dim>;

Expr product(std::span<const Expr> factors);
bool is_static(const Shape& shape);
inline Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }
Ints sizes_of(const Shape& shape, std::span<const std::int64_t> symbols = {});
std::string to_string(const Shape& shape);

// Something taken to be true of the open dims, to be checked at each call.
struct Condition {
  enum class Kind : std::uint8_t { zero, nonnegative };
  Kind kind;
  Expr value;

  bool holds(std::span<const std::int64_t> symbols) const;
  bool operator==(const Condition&) const = default;
};

bool all_hold(const std::vector<Condition>& conditions, std::span<const std::int64_t> symbols);
std::string to_string(const Condition& condition);

}  // namespace weft
