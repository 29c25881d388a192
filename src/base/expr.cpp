#include "base/expr.h"

#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "base/math.h"

namespace weft {
namespace {

using Atom = Expr::Atom;
using AtomPtr = Expr::AtomPtr;
using Kind = Atom::Kind;
using Term = Expr::Term;

bool same_atom(const AtomPtr& x, const AtomPtr& y) {
  return x == y ||
         (x->hash == y->hash && x->kind == y->kind && x->id == y->id && x->a == y->a && x->b == y->b);
}

// Any fixed order gives a normal form. This one also keeps a kernel's text the same from layer to layer.
bool atom_before(const AtomPtr& x, const AtomPtr& y) {
  return std::tie(x->kind, x->id, x->hash) < std::tie(y->kind, y->id, y->hash);
}

bool same_factors(const Term& x, const Term& y) {
  return std::ranges::equal(x.factors, y.factors, same_atom);
}

std::int64_t count_factors(const Expr& expr) {
  std::int64_t count = 0;
  for (const Term& term : expr.terms()) {
    for (const AtomPtr& atom : term.factors) count += atom->factors;
  }
  return count;
}

// A few nodes can square a size again and again. Addresses are not limited, as lowering makes those.
void limit_size(const Expr& a, const Expr& b, std::int64_t factors, int depth = 0) {
  if ((factors > limits::kSizeFactors || depth > limits::kSizeDepth) && !a.varies() && !b.varies()) {
    unsupported("the formula for an open size is too long. Fix the inputs' sizes");
  }
}

Expr make_atom(Atom atom) {
  for (const Expr* operand : {&atom.a, &atom.b}) {
    for (const Term& term : operand->terms()) {
      for (const AtomPtr& inner : term.factors) atom.depth = std::max(atom.depth, inner->depth + 1);
    }
  }
  atom.factors = std::min(1 + count_factors(atom.a) + count_factors(atom.b), limits::kSizeFactors + 1);
  limit_size(atom.a, atom.b, atom.factors, atom.depth);
  atom.hash =
      Hasher().add(static_cast<int>(atom.kind)).add(atom.id).add(atom.a.hash()).add(atom.b.hash()).value();
  atom.varies = atom.kind == Kind::index || atom.a.varies() || atom.b.varies();
  if (atom.kind == Kind::quotient) atom.nonnegative = atom.a.is_nonnegative();
  if (atom.kind == Kind::min) atom.nonnegative = atom.a.is_nonnegative() && atom.b.is_nonnegative();
  if (atom.kind == Kind::max) atom.nonnegative = atom.a.is_nonnegative() || atom.b.is_nonnegative();
  return Expr(std::make_shared<const Atom>(std::move(atom)));
}

Expr from_term(std::int64_t coefficient, const std::vector<AtomPtr>& factors) {
  Expr result = coefficient;
  for (const AtomPtr& factor : factors) result = result * Expr(factor);
  return result;
}

// The lowest or highest value over all of the indexes, as an expression of the symbols alone.
std::optional<Expr> bound(const Expr& expr, bool upper) {
  if (!expr.varies()) return expr;
  Expr total = expr.constant();
  for (const Term& term : expr.terms()) {
    const bool high = upper == (term.coefficient > 0);
    Expr extreme = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      if (term.factors.size() > 1 && !atom->nonnegative) return std::nullopt;
      if (!atom->varies) {
        extreme = extreme * Expr(atom);
      } else if (atom->kind == Kind::index) {
        extreme = extreme * (high ? atom->a - 1 : Expr(0));
      } else if (const auto top = bound(atom->a, high);
                 top && atom->kind == Kind::quotient && !atom->b.varies()) {
        extreme = extreme * (*top / atom->b);
      } else {
        return std::nullopt;
      }
    }
    total = total + extreme;
  }
  return total;
}

bool lies_below(const Expr& value, const Expr& limit) {
  return value.is_nonnegative() && (limit - 1 - value).is_nonnegative();
}

struct Division {
  Expr quotient;
  Expr remainder;
};

// Sorts the terms of `a` into the multiples of coefficient * factors, and the rest.
Division split(const Expr& a, std::int64_t coefficient, const std::vector<AtomPtr>& factors = {}) {
  const std::int64_t whole = factors.empty() ? floor_div(a.constant(), coefficient) : 0;
  Division result{whole, checked_sub(a.constant(), checked_mul(whole, coefficient))};
  for (const Term& term : a.terms()) {
    std::vector<AtomPtr> rest;
    std::ranges::set_difference(term.factors, factors, std::back_inserter(rest), atom_before);
    const std::int64_t times = floor_div(term.coefficient, coefficient);
    if (checked_mul(times, coefficient) == term.coefficient &&
        rest.size() + factors.size() == term.factors.size()) {
      result.quotient = result.quotient + from_term(times, rest);
    } else {
      result.remainder = result.remainder + from_term(term.coefficient, term.factors);
    }
  }
  return result;
}

std::int64_t magnitude(std::int64_t value) { return value < 0 ? checked_mul(value, -1) : value; }

// The largest constant that divides every term.
std::int64_t content(const Expr& expr) {
  std::int64_t divisor = magnitude(expr.constant());
  for (const Term& term : expr.terms()) divisor = std::gcd(divisor, magnitude(term.coefficient));
  return divisor;
}

// a / b, where no term of `a` is a multiple of `b`.
Expr divide_remainder(const Expr& a, const Expr& b) {
  if (a == 0 || a == -1) return a;
  if (a == b) return 1;
  if (lies_below(a, b)) return 0;
  // (g * p + r) / (g * d) is p / d when 0 <= r < g. This takes a vector's lane out of a quotient.
  for (const Term& term : a.terms()) {
    const std::int64_t common = std::gcd(magnitude(term.coefficient), content(b));
    if (common <= 1) continue;
    const Division parts = split(a, common);
    if (lies_below(parts.remainder, common)) return parts.quotient / split(b, common).quotient;
  }
  // (x / c + k) / b is (x + k * c) / (c * b).
  if (a.terms().size() == 1 && a.terms()[0].coefficient == 1 && a.terms()[0].factors.size() == 1) {
    const Atom& inner = *a.terms()[0].factors[0];
    if (inner.kind == Kind::quotient) return (inner.a + inner.b * a.constant()) / (inner.b * b);
  }
  return make_atom({.kind = Kind::quotient, .a = a, .b = b});
}

Expr combine(Kind kind, const Expr& a, const Expr& b) {
  if (kind == Kind::quotient) return a / b;
  return kind == Kind::min ? min(a, b) : max(a, b);
}

bool atom_depends_on(const Atom& atom, int index_id) {
  if (!atom.varies) return false;
  if (atom.kind == Kind::index) return atom.id == index_id;
  return atom.a.depends_on(index_id) || atom.b.depends_on(index_id);
}

template <class Predicate>
bool any_atom(const Expr& expr, Predicate predicate) {
  for (const Term& term : expr.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (predicate(*atom)) return true;
    }
  }
  return false;
}

std::int64_t evaluate_atom(const Atom& atom, std::span<const std::int64_t> symbols) {
  ensure(atom.kind != Kind::index, "a size holds no kernel index");
  if (atom.kind == Kind::symbol) {
    ensure(atom.id < std::ssize(symbols), "every open dim has a value");
    return symbols[atom.id];
  }
  const std::int64_t a = atom.a.evaluate(symbols);
  const std::int64_t b = atom.b.evaluate(symbols);
  if (atom.kind == Kind::quotient) return floor_div(a, b);
  return atom.kind == Kind::min ? std::min(a, b) : std::max(a, b);
}

std::string operand_text(const Expr& expr) {
  const std::string text = to_string(expr);
  return text.find_first_of(" *") == std::string::npos ? text : "(" + text + ")";
}

std::string atom_text(const AtomPtr& atom) {
  switch (atom->kind) {
    case Kind::symbol: return atom->name;
    case Kind::index: return str("i{}", atom->id);
    case Kind::quotient: return str("floor({}/{})", operand_text(atom->a), operand_text(atom->b));
    case Kind::min: return str("min({}, {})", atom->a, atom->b);
    case Kind::max: break;
  }
  return str("max({}, {})", atom->a, atom->b);
}

}  // namespace

Expr Expr::symbol(int id, std::string name) {
  return make_atom({.kind = Kind::symbol, .id = id, .name = std::move(name)});
}

Expr Expr::hidden(std::int64_t value) { return make_atom({.kind = Kind::max, .a = value, .b = value}); }

Expr Expr::index(int id, Expr extent) {
  return extent == 1 ? Expr(0) : make_atom({.kind = Kind::index, .id = id, .a = std::move(extent)});
}

std::uint64_t Expr::hash() const {
  Hasher hasher;
  hasher.add(constant_);
  for (const Term& term : terms_) {
    hasher.add(term.coefficient);
    for (const AtomPtr& atom : term.factors) hasher.add(atom->hash);
  }
  return hasher.value();
}

bool Expr::varies() const {
  return any_atom(*this, [](const Atom& atom) { return atom.varies; });
}

bool Expr::depends_on(int index_id) const {
  return any_atom(*this, [&](const Atom& atom) { return atom_depends_on(atom, index_id); });
}

bool Expr::is_nonnegative() const {
  const auto plainly = [](const Expr& expr) {
    return expr.constant_ >= 0 && !any_atom(expr, [](const Atom& atom) { return !atom.nonnegative; }) &&
           std::ranges::all_of(expr.terms_, [](const Term& term) { return term.coefficient > 0; });
  };
  if (plainly(*this)) return true;
  const std::optional<Expr> lowest = bound(*this, false);
  return lowest && plainly(*lowest);
}

bool Expr::is_multiple_of(std::int64_t factor) const { return content(*this) % factor == 0; }

void Expr::collect_symbols(std::vector<int>& ids) const {
  any_atom(*this, [&](const Atom& atom) {
    if (atom.kind == Kind::symbol && !contains(ids, atom.id)) ids.push_back(atom.id);
    atom.a.collect_symbols(ids);
    atom.b.collect_symbols(ids);
    return false;
  });
}

Expr Expr::with_index(int index_id, const Expr& value) const {
  if (!depends_on(index_id)) return *this;
  Expr total = constant_;
  for (const Term& term : terms_) {
    Expr rebuilt = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      if (!atom_depends_on(*atom, index_id)) {
        rebuilt = rebuilt * Expr(atom);
      } else if (atom->kind == Kind::index) {
        rebuilt = rebuilt * value;
      } else {
        rebuilt = rebuilt * combine(atom->kind, atom->a.with_index(index_id, value),
                                    atom->b.with_index(index_id, value));
      }
    }
    total = total + rebuilt;
  }
  return total;
}

std::int64_t Expr::evaluate(std::span<const std::int64_t> symbols) const {
  std::int64_t total = constant_;
  for (const Term& term : terms_) {
    std::int64_t value = term.coefficient;
    for (const AtomPtr& atom : term.factors) value = checked_mul(value, evaluate_atom(*atom, symbols));
    total = checked_add(total, value);
  }
  return total;
}

void Expr::add_term(Term term) {
  if (term.coefficient == 0) return;
  const auto at = std::ranges::lower_bound(terms_, term, [](const Term& x, const Term& y) {
    return std::ranges::lexicographical_compare(x.factors, y.factors, atom_before);
  });
  if (at == terms_.end() || !same_factors(*at, term)) {
    terms_.insert(at, std::move(term));
    return;
  }
  at->coefficient = checked_add(at->coefficient, term.coefficient);
  if (at->coefficient == 0) terms_.erase(at);
}

Expr operator+(const Expr& a, const Expr& b) {
  Expr sum = a;
  sum.constant_ = checked_add(a.constant_, b.constant_);
  for (const Term& term : b.terms_) sum.add_term(term);
  return sum;
}

Expr operator*(const Expr& a, const Expr& b) {
  if (!a.is_constant() && !b.is_constant()) {
    limit_size(a, b, count_factors(a) * std::ssize(b.terms_) + count_factors(b) * std::ssize(a.terms_));
  }
  Expr result = checked_mul(a.constant_, b.constant_);
  for (const Term& y : b.terms_) result.add_term({checked_mul(a.constant_, y.coefficient), y.factors});
  for (const Term& x : a.terms_) {
    result.add_term({checked_mul(x.coefficient, b.constant_), x.factors});
    for (const Term& y : b.terms_) {
      Term term{checked_mul(x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), atom_before);
      limit_size(a, b, 0, static_cast<int>(term.factors.size()));
      result.add_term(std::move(term));
    }
  }
  return result;
}

bool operator==(const Expr& a, const Expr& b) {
  return a.constant_ == b.constant_ &&
         std::ranges::equal(a.terms_, b.terms_, [](const Term& x, const Term& y) {
           return x.coefficient == y.coefficient && same_factors(x, y);
         });
}

Expr operator/(const Expr& a, const Expr& b) {
  if (b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return floor_div(a.constant(), b.constant());
  Division parts{0, a};
  if (b.is_constant()) {
    if (b.constant() < 0) invalid("a size is divided by {}", b);
    parts = split(a, b.constant());
  } else if (b.constant() == 0 && b.terms().size() == 1) {
    parts = split(a, b.terms()[0].coefficient, b.terms()[0].factors);
  }
  return parts.quotient + divide_remainder(parts.remainder, b);
}

Expr min(const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant(), b.constant());
  if ((b - a).is_nonnegative()) return a;
  return (a - b).is_nonnegative() ? b : make_atom({.kind = Kind::min, .a = a, .b = b});
}

Expr max(const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant(), b.constant());
  if ((b - a).is_nonnegative()) return b;
  return (a - b).is_nonnegative() ? a : make_atom({.kind = Kind::max, .a = a, .b = b});
}

std::string to_string(const Expr& expr) {
  std::string text;
  const auto append = [&](std::int64_t coefficient, const std::string& factors) {
    std::string digits = str("{}", coefficient);
    if (coefficient < 0) digits.erase(0, 1);
    if (text.empty()) {
      text = coefficient < 0 ? "-" : "";
    } else {
      text += coefficient < 0 ? " - " : " + ";
    }
    if (factors.empty()) {
      text += digits;
    } else {
      text += digits == "1" ? factors : digits + "*" + factors;
    }
  };
  for (const Term& term : expr.terms()) append(term.coefficient, join(term.factors, "*", atom_text));
  if (text.empty() || expr.constant() != 0) append(expr.constant(), "");
  return text;
}

Expr product(std::span<const Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr(1), std::multiplies<>());
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Expr::is_constant); }

Ints sizes_of(const Shape& shape, std::span<const std::int64_t> symbols) {
  Ints sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.evaluate(symbols));
  return sizes;
}

std::string to_string(const Shape& shape) { return "[" + join(shape, ", ") + "]"; }

bool Condition::holds(std::span<const std::int64_t> symbols) const {
  return kind == Kind::zero ? value.evaluate(symbols) == 0 : value.evaluate(symbols) >= 0;
}

bool all_hold(const std::vector<Condition>& conditions, std::span<const std::int64_t> symbols) {
  return std::ranges::all_of(conditions,
                             [&](const Condition& condition) { return condition.holds(symbols); });
}

std::string to_string(const Condition& condition) {
  return str("{} {} 0", condition.value, condition.kind == Condition::Kind::zero ? "==" : ">=");
}

}  // namespace weft
