#include "backends/gpu/ir/builder.h"

#include <algorithm>
#include <bit>

#include "base/math.h"

namespace weft::ir {

Builder::Builder() : blocks_{{0, {}}} {}

Kernel Builder::finish() {
  kernel_.body = std::move(blocks_[0].body);
  verify(kernel_);
  return std::move(kernel_);
}

Builder::Place Builder::launch(const Expr& groups, int threads, bool folded) {
  kernel_.groups = groups;
  kernel_.threads = threads;
  const Ref group = here({.kind = Kind::group_id, .type = {DType::i32}, .immediate = folded ? 1U : 0U});
  if (folded) branch(call(Fn::at_most, {value(groups), group}), [&] { here({.kind = Kind::exit}); });
  return {index(group, groups), index(here({.kind = Kind::thread_id, .type = {DType::i32}}), threads)};
}

Expr Builder::subgroup(int count) {
  return index(here({.kind = Kind::subgroup_id, .type = {DType::i32}}), count);
}

Texel Builder::fragment(const Dim& width, const Dim& height) {
  const auto along = [&](std::uint64_t axis) {
    return here({.kind = Kind::fragment, .type = {DType::i32}, .immediate = axis});
  };
  return {index(along(0), width), index(along(1), height)};
}

bool Builder::visible(Ref ref) const {
  const Home home = homes_[ref.id];
  return home.depth <= innermost() && blocks_[home.depth].serial == home.serial;
}

Ref Builder::create(Instruction instruction, int depth) {
  kernel_.instructions.push_back(std::move(instruction));
  homes_.push_back({depth, blocks_[depth].serial});
  return {static_cast<int>(homes_.size()) - 1};
}

// An open loop or branch joins its block only when it closes, so this lands ahead of it.
Ref Builder::place(Instruction instruction, int depth) {
  return blocks_[depth].body.emplace_back(create(std::move(instruction), depth));
}

Ref Builder::pure(Instruction instruction) {
  Hasher hasher;
  hasher.add(static_cast<int>(instruction.kind)).add(instruction.immediate);
  int home = 0;
  for (const Ref arg : instruction.args) {
    hasher.add(arg.id);
    home = std::max(home, depth(arg));
  }
  const auto [first, last] = known_.equal_range(hasher.value());
  for (auto it = first; it != last; ++it) {
    const auto fields = [](const Instruction& i) { return std::tie(i.kind, i.type, i.args, i.immediate); };
    if (visible(it->second) && fields(kernel_[it->second]) == fields(instruction)) return it->second;
  }
  // A load stays behind the conditions that keep its address in range.
  if (instruction.kind == Kind::load || instruction.kind == Kind::load_texel) home = innermost();
  return known_.emplace(hasher.value(), place(std::move(instruction), home))->second;
}

Ref Builder::fixed_value(const Expr& expr) {
  if (expr.is_constant()) return integer(expr.constant());
  if (!contains(kernel_.uniforms, expr)) kernel_.uniforms.push_back(expr);
  const auto position = std::ranges::find(kernel_.uniforms, expr) - kernel_.uniforms.begin();
  return pure(
      {.kind = Kind::uniform, .type = {DType::i32}, .immediate = static_cast<std::uint64_t>(position)});
}

Ref Builder::atom_value(const Expr::Atom& atom) {
  if (atom.kind == Expr::Atom::Kind::index) {
    ensure(atom.id != kLane, "the lane is resolved before an address is computed");
    return {atom.id - 1};
  }
  ensure(atom.kind == Expr::Atom::Kind::quotient, "only indexes and quotients vary");
  return intrinsic(atom.nonnegative ? Intrinsic::quotient : Intrinsic::floor_quotient, DType::i32,
                   {value(atom.a), value(atom.b)});
}

Ref Builder::value(const Expr& expr) {
  // Terms with the same varying factors share one multiplier, which the host works out.
  struct Part {
    Ref varying;
    Expr multiplier;
  };
  // Outer values are summed first, so that their sum leaves the inner loops.
  const auto key = [&](Ref varying) { return std::pair(depth(varying), varying.id); };
  std::vector<Part> parts;
  Expr fixed = expr.constant();
  for (const Expr::Term& term : expr.terms()) {
    std::optional<Ref> varying;
    Expr multiplier = term.coefficient;
    for (const Expr::AtomPtr& atom : term.factors) {
      if (atom->varies) {
        varying = varying ? call(Fn::mul, {*varying, atom_value(*atom)}) : atom_value(*atom);
      } else {
        multiplier = multiplier * Expr(atom);
      }
    }
    if (!varying) {
      fixed = fixed + multiplier;
      continue;
    }
    const auto part = std::ranges::lower_bound(parts, key(*varying), {},
                                               [&](const Part& each) { return key(each.varying); });
    if (part != parts.end() && part->varying == *varying) {
      part->multiplier = part->multiplier + multiplier;
    } else {
      parts.insert(part, {*varying, multiplier});
    }
  }
  std::optional<Ref> sum;
  const auto add = [&](Ref term) { sum = sum ? call(Fn::add, {*sum, term}) : term; };
  for (const Part& part : parts) {
    add(part.multiplier == 1 ? part.varying : call(Fn::mul, {part.varying, fixed_value(part.multiplier)}));
  }
  if (!sum) return fixed_value(fixed);
  return fixed == 0 ? *sum : call(Fn::add, {*sum, fixed_value(fixed)});
}

Expr Builder::index(Ref value, const Expr& extent) { return Expr::index(value.id + 1, extent); }

std::vector<Expr> Builder::split(const Expr& position, const Ints& shape) {
  std::vector<Expr> coordinates(shape.size());
  std::int64_t inner = product(shape);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    inner /= shape[d];
    if (shape[d] == 1) continue;
    Ref outer = value(position);
    if (inner > 1) outer = intrinsic(Intrinsic::quotient, DType::i32, {outer, integer(inner)});
    coordinates[d] = index(intrinsic(Intrinsic::remainder, DType::i32, {outer, integer(shape[d])}), shape[d]);
  }
  return coordinates;
}

Mask Builder::below(const Expr& expr, const Expr& extent) {
  if ((extent - 1 - expr).is_nonnegative()) return std::nullopt;
  return call(Fn::less, {value(expr), value(extent)});
}

Expr Builder::clamped(const Expr& expr, const Expr& extent) {
  if ((extent - 1 - expr).is_nonnegative()) return expr;
  return index(call(Fn::min, {value(expr), value(max(extent - 1, 0))}), extent);
}

Mask Builder::both(Mask a, Mask b) {
  if (a && b) return call(Fn::bit_and, {*a, *b});
  return a ? a : b;
}

Ref Builder::integer(std::int64_t value, DType scalar) {
  return pure({.kind = Kind::integer, .type = {scalar}, .immediate = static_cast<std::uint32_t>(value)});
}

Ref Builder::constant(DType scalar, std::uint64_t bits) {
  return pure({.kind = Kind::constant, .type = {scalar}, .immediate = bits});
}

Ref Builder::real(double value) {
  return constant(DType::f32, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

int Builder::common_width(std::vector<Ref>& args) {
  int width = 1;
  for (const Ref arg : args) width = std::max(width, type(arg).width);
  for (Ref& arg : args) arg = stretch(arg, width);
  return width;
}

Ref Builder::call(Fn fn, std::vector<Ref> args) {
  const Type result{describe(fn).result_type(type(args[0]).scalar), common_width(args)};
  return pure(
      {.kind = Kind::call, .type = result, .args = args, .immediate = static_cast<std::uint64_t>(fn)});
}

Ref Builder::intrinsic(Intrinsic which, DType result, std::vector<Ref> args) {
  const int width = common_width(args);
  return pure({.kind = Kind::intrinsic,
               .type = {result, width},
               .args = args,
               .immediate = static_cast<std::uint64_t>(which)});
}

Ref Builder::convert(Ref value, DType scalar) {
  if (type(value).scalar == scalar) return value;
  if (const Instruction& made = kernel_[value]; scalar == DType::f16 && made.kind == Kind::convert) {
    if (type(made.args[0]).scalar == scalar) return made.args[0];
  }
  return pure({.kind = Kind::convert, .type = {scalar, type(value).width}, .args = {value}});
}

Ref Builder::select(Mask condition, Ref if_true, Ref if_false) {
  if (!condition) return if_true;
  const int width = std::max({type(*condition).width, type(if_true).width, type(if_false).width});
  return pure({.kind = Kind::select,
               .type = {type(if_true).scalar, width},
               .args = {*condition, stretch(if_true, width), stretch(if_false, width)}});
}

Ref Builder::compose(std::vector<Ref> lanes) {
  return pure({.kind = Kind::compose, .type = {type(lanes[0]).scalar, 4}, .args = std::move(lanes)});
}

Ref Builder::stretch(Ref value, int width) { return type(value).width == width ? value : compose({value}); }

Ref Builder::extract(Ref value, int lane) {
  if (type(value).width == 1) return value;
  if (const Instruction& vector = kernel_[value]; vector.kind == Kind::compose) {
    return vector.args[lane % vector.args.size()];
  }
  return pure({.kind = Kind::extract,
               .type = {type(value).scalar},
               .args = {value},
               .immediate = static_cast<std::uint64_t>(lane)});
}

int Builder::binding(Tensor tensor, Type type, Format format, bool is_written) {
  auto found = std::ranges::find(kernel_.bindings, tensor, &Binding::tensor);
  if (found == kernel_.bindings.end()) {
    found = kernel_.bindings.insert(found, {tensor, type.scalar, format, is_written});
  }
  ensure(found->is_written == is_written, "a dispatch does not read what it writes");
  (type.width == 1 ? found->has_scalar_access : found->has_vector_access) = true;
  return static_cast<int>(found - kernel_.bindings.begin());
}

Ref Builder::load(Tensor tensor, Type type, const Expr& address) {
  const std::uint64_t slot = binding(tensor, type, Format::none, false);
  // Only a branch that is never taken has a negative constant here, but compilers refuse it all the same.
  const Ref at = value(address.is_constant() ? max(address, 0) : address);
  return pure({.kind = Kind::load, .type = type, .args = {at}, .immediate = slot});
}

void Builder::store(Tensor tensor, const Expr& address, Ref value) {
  const std::uint64_t slot = binding(tensor, type(value), Format::none, true);
  here({.kind = Kind::store, .args = {this->value(address), value}, .immediate = slot});
}

Ref Builder::reload(Tensor tensor, Type type, const Expr& address) {
  const std::uint64_t slot = binding(tensor, type, Format::none, true);
  return here({.kind = Kind::load, .type = type, .args = {value(address)}, .immediate = slot});
}

void Builder::atomic_max(Tensor tensor, const Expr& address, Ref value) {
  const std::uint64_t slot = binding(tensor, type(value), Format::none, true);
  kernel_.bindings[slot].is_atomic = true;
  here({.kind = Kind::atomic_max, .args = {this->value(address), value}, .immediate = slot});
}

// NVIDIA's Vulkan driver fetches zeros at a coordinate such as 3 - x. It does not if the difference is
// clamped.
Ref Builder::coordinate(const Expr& expr) {
  const bool subtracts =
      std::ranges::any_of(expr.terms(), [](const Expr::Term& term) { return term.coefficient < 0; });
  return subtracts ? call(Fn::max, {value(expr), integer(0)}) : value(expr);
}

Ref Builder::load_texel(Tensor tensor, Format format, const Texel& at) {
  const Type texel{format == Format::rgba32uint ? DType::u32 : DType::f32, channels(format)};
  const std::uint64_t slot = binding(tensor, texel, format, false);
  return pure({.kind = Kind::load_texel,
               .type = texel,
               .args = {coordinate(at.x), coordinate(at.y)},
               .immediate = slot});
}

void Builder::store_texel(Tensor tensor, Format format, const Texel& at, Ref value) {
  const std::uint64_t slot = binding(tensor, type(value), format, true);
  here({.kind = Kind::store_texel, .args = {this->value(at.x), this->value(at.y), value}, .immediate = slot});
}

int Builder::shared_array(Type type, int length) {
  kernel_.shared.push_back({type, length});
  return static_cast<int>(kernel_.shared.size()) - 1;
}

Ref Builder::load_shared(int array, const Expr& address) {
  return here({.kind = Kind::load_shared,
               .type = kernel_.shared[array].type,
               .args = {value(address)},
               .immediate = static_cast<std::uint64_t>(array)});
}

void Builder::store_shared(int array, const Expr& address, Ref value) {
  here({.kind = Kind::store_shared,
        .args = {this->value(address), value},
        .immediate = static_cast<std::uint64_t>(array)});
}

Ref Builder::load_matrix(Type type, int array, const Expr& address, int stride, bool by_columns) {
  return here({.kind = Kind::load_matrix,
               .type = type,
               .args = {value(address), integer(stride), integer(by_columns ? 1 : 0)},
               .immediate = static_cast<std::uint64_t>(array)});
}

void Builder::store_matrix(int array, const Expr& address, int stride, Ref value) {
  here({.kind = Kind::store_matrix,
        .args = {this->value(address), integer(stride), value},
        .immediate = static_cast<std::uint64_t>(array)});
}

void Builder::add_matrix_product(Ref variable, Ref left, Ref right) {
  here({.kind = Kind::add_matrix_product, .args = {variable, left, right}});
}

void Builder::barrier() { here({.kind = Kind::barrier}); }

void Builder::delay_arithmetic() {
  static constexpr std::array kArithmetic{Kind::call,   Kind::intrinsic, Kind::convert,
                                          Kind::select, Kind::compose,   Kind::extract};
  std::vector<Ref>& body = blocks_.back().body;
  std::vector<bool> needed(kernel_.instructions.size());
  const std::function<void(Ref)> keep = [&](Ref ref) {
    needed[ref.id] = true;
    for (const Ref arg : kernel_[ref].args) needed[arg.id] = true;
    std::ranges::for_each(kernel_[ref].body, keep);
    std::ranges::for_each(kernel_[ref].otherwise, keep);
  };
  for (const Ref ref : std::views::reverse(body)) {
    if (needed[ref.id] || !contains(kArithmetic, kernel_[ref].kind)) keep(ref);
  }
  const std::vector<Ref> all = std::exchange(body, {});
  for (const bool stays : {true, false}) {
    std::ranges::copy_if(all, std::back_inserter(body), [&](Ref ref) { return needed[ref.id] == stays; });
  }
}

Ref Builder::uniformly(const Expr& thread, Ref value) {
  const int array = shared_array(type(value), 1);
  branch(below(thread, 1), [&] { store_shared(array, 0, value); });
  return here(
      {.kind = Kind::load_uniformly, .type = type(value), .immediate = static_cast<std::uint64_t>(array)});
}

Ref Builder::variable(Ref first) {
  return here({.kind = Kind::variable, .type = type(first), .args = {first}});
}
Ref Builder::variable(Type type) {
  if (type.matrix != Matrix::none) return here({.kind = Kind::variable, .type = type});
  return variable(stretch(constant(type.scalar, 0), type.width));
}

Ref Builder::read(Ref variable) {
  return here({.kind = Kind::read, .type = type(variable), .args = {variable}});
}

void Builder::assign(Ref variable, Ref value) {
  here({.kind = Kind::assign, .args = {variable, stretch(value, type(variable).width)}});
}

std::vector<Ref> Builder::nested(const std::function<void()>& body) {
  blocks_.push_back({next_serial_++, {}});
  body();
  std::vector<Ref> statements = std::move(blocks_.back().body);
  blocks_.pop_back();
  return statements;
}

void Builder::loop(const Expr& count, const std::function<void(const Expr&)>& body) {
  if (count == 0) return;
  if (count == 1) return body(0);
  const Ref limit = value(count);
  Ref counter;
  std::vector<Ref> statements = nested([&] {
    counter = create({.kind = Kind::loop, .type = {DType::i32}, .args = {limit}}, innermost());
    body(index(counter, count.varies() ? Expr(std::numeric_limits<std::int32_t>::max()) : count));
  });
  kernel_.instructions[counter.id].body = std::move(statements);
  blocks_.back().body.push_back(counter);
}

void Builder::nested_loops(const Shape& counts, const std::function<void(const std::vector<Expr>&)>& body,
                           std::vector<Expr> outer) {
  if (outer.size() == counts.size()) return body(outer);
  loop(counts[outer.size()], [&](const Expr& iteration) {
    outer.push_back(iteration);
    nested_loops(counts, body, outer);
  });
}

void Builder::unrolled_loop(const Expr& count, int steps, const std::function<void(const Expr&)>& body) {
  loop(count / steps, [&](const Expr& iteration) {
    for (int i = 0; i < steps; ++i) body(iteration * steps + i);
  });
  const Expr rest = count % steps;
  if (!rest.is_constant()) return loop(rest, [&](const Expr& iteration) { body(count - rest + iteration); });
  for (std::int64_t i = 0; i < rest.constant(); ++i) body(count - rest + i);
}

void Builder::branch(Mask condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  if (!condition) return then();
  Instruction instruction{.kind = Kind::branch, .args = {*condition}, .body = nested(then)};
  if (otherwise) instruction.otherwise = nested(otherwise);
  here(std::move(instruction));
}

}  // namespace weft::ir
