#include "backends/cpu/lower/epilogue.h"

#include <bit>
#include <cmath>

#include "backends/cpu/lower/assembler.h"
#include "base/order.h"

namespace weft::cpu {
namespace {

float number_of(const Operation& constant) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(constant.bits));
}

// A bias, or a residual: its columns are neighbours.
std::optional<simd::Finish::Addend> addend_of(const Operation& load, const Ints& sizes, const Ints& matrix) {
  const std::optional<Ints> strides = Term{sizes, {load}}.strides_over(matrix);
  if (!strides || (*strides)[1] != 1) return std::nullopt;
  return simd::Finish::Addend{place_of(load), static_cast<Size>((*strides)[0])};
}

bool take_over(simd::Finish& finish, Fn fn, const Operation& other, const Ints& sizes, const Ints& matrix) {
  const simd::Finish plain;
  if (fn == Fn::add && finish.count < std::ssize(finish.addends) && finish.low == plain.low &&
      finish.high == plain.high) {
    const std::optional<simd::Finish::Addend> addend = addend_of(other, sizes, matrix);
    if (addend) finish.addends[finish.count++] = *addend;
    return addend.has_value();
  }
  const float bound = number_of(other);
  const bool narrows = finish.low <= bound && bound <= finish.high;  // a NaN does not
  if ((fn != Fn::max && fn != Fn::min) || other.code != Code::constant || !narrows) return false;
  (fn == Fn::max ? finish.low : finish.high) = bound;
  return true;
}

// The ops that follow a step's result one after another. The step takes them off the front.
class Chain {
 public:
  Chain(Term& map, int sums) : map_(map), sums_(sums) {}

  // The only op that reads this one, if it reads it once.
  Operation* reader_of(int position) const {
    const auto reads = [&](const Operation& each) { return std::ranges::count(each.operands, position); };
    if (std::ranges::count_if(map_.code, reads) != 1) return nullptr;
    Operation& found = *std::ranges::find_if(map_.code, reads);
    return reads(found) == 1 ? &found : nullptr;
  }
  Operation* next() const { return reader_of(sums_); }
  Operation* after(const Operation& op) const { return reader_of(position_of(op)); }
  bool comes_first_in(const Operation& op) const { return op.operands[0] == sums_; }
  // The op itself if it has one operand.
  const Operation& other_of(const Operation& op) const {
    return map_.code[op.operands[1] < 0 ? position_of(op) : op.operands[comes_first_in(op) ? 1 : 0]];
  }

  void drop(Operation& op) {
    op = {};
    for (Operation& each : map_.code) std::ranges::replace(each.operands, position_of(op), sums_);
  }

 private:
  int position_of(const Operation& op) const { return static_cast<int>(&op - map_.code.data()); }

  Term& map_;
  int sums_;
};

bool is_float_function(const Operation& op) { return op.code == Code::apply && op.dtype == DType::f32; }

void take_finish(simd::Finish& finish, Chain chain, const Ints& sizes, const Ints& matrix) {
  for (Operation* op = chain.next(); op != nullptr && is_float_function(*op); op = chain.next()) {
    if (op->operands[1] < 0 || !take_over(finish, op->fn, chain.other_of(*op), sizes, matrix)) break;
    chain.drop(*op);
  }
}

bool is_unbounded(const simd::Finish& finish) { return std::isinf(finish.low) && std::isinf(finish.high); }

bool holds_results(const simd::Rescale& rescale, DType dtype) {
  return is_byte(dtype) && rescale.rounds && rescale.finish.low >= static_cast<float>(lowest_int(dtype)) &&
         rescale.finish.high <= static_cast<float>(highest_int(dtype));
}

bool take_scales(simd::Rescale& rescale, const Operation& other, const Ints& sizes, const Ints& matrix) {
  if (rescale.factor != 1 || rescale.scales.tensor >= 0 || rescale.finish.count > 0 || rescale.divisor != 1 ||
      rescale.offset != 0 || !is_unbounded(rescale.finish)) {
    return false;
  }
  if (other.code == Code::constant) {
    rescale.factor = number_of(other);
  } else {
    const std::optional<Ints> strides = Term{sizes, {other}}.strides_over(matrix);
    if (!strides || ((*strides)[0] != 0 && matrix[0] > 1) || ((*strides)[1] != 0 && (*strides)[1] != 1)) {
      return false;
    }
    rescale.scales = place_of(other);
    rescale.scales_each_column = (*strides)[1] == 1;
  }
  rescale.rounds_sums = std::exchange(rescale.rounds, false) || rescale.rounds_sums;
  return true;
}

// The bounds come last, so an op that follows them, and keeps the order of numbers, is applied to them too.
bool take_over(simd::Rescale& rescale, Fn fn, const Operation& other, const Ints& sizes, const Ints& matrix) {
  constexpr float kExact = 1 << 22;
  simd::Finish& finish = rescale.finish;
  const auto move_bounds = [&](const auto& move) {
    for (float* const bound : {&finish.low, &finish.high}) *bound = move(*bound);
    return true;
  };
  if (fn == Fn::mul) return take_scales(rescale, other, sizes, matrix);
  if (fn == Fn::round) {
    rescale.rounds = true;
    return move_bounds([](float bound) { return std::nearbyint(bound); });
  }
  if (other.code != Code::constant) {
    return !rescale.rounds && rescale.divisor == 1 && take_over(finish, fn, other, sizes, matrix);
  }
  const float number = number_of(other);
  const bool is_whole = number == std::nearbyint(number) && std::abs(number) < kExact;
  if (fn == Fn::min || fn == Fn::max) {
    return (!rescale.rounds || is_whole) && take_over(finish, fn, other, sizes, matrix);
  }
  if (fn == Fn::exact_div && !rescale.rounds && rescale.divisor == 1 && std::isnormal(number) && number > 0) {
    rescale.divisor = number;
    return move_bounds([&](float bound) { return bound / number; });
  }
  const bool adds_exactly = rescale.offset == 0 || (finish.low > -kExact && finish.high < kExact);
  if ((fn != Fn::add && fn != Fn::sub) || !rescale.rounds || !is_whole || !adds_exactly) return false;
  const float term = fn == Fn::add ? number : -number;
  rescale.offset += term;
  return move_bounds([&](float bound) { return bound + term; });
}

simd::Rescale take_rescale(Chain chain, const Ints& sizes, const Ints& matrix) {
  simd::Rescale rescale{.is_used = true};
  for (Operation* op = chain.next(); op != nullptr; op = chain.next()) {
    Operation* const back =
        op->code == Code::cast && holds_results(rescale, op->dtype) ? chain.after(*op) : nullptr;
    if (back != nullptr && back->code == Code::cast && back->dtype == DType::f32) {
      chain.drop(*op);
      op = back;
    } else if (!is_float_function(*op) || (!chain.comes_first_in(*op) && op->fn != Fn::add) ||
               !take_over(rescale, op->fn, chain.other_of(*op), sizes, matrix)) {
      break;
    }
    chain.drop(*op);
  }
  return rescale;
}

}  // namespace

std::optional<Epilogue> fuse_epilogue(simd::Step& step, Term map) {
  const auto is_result = [&](const Operation& each) { return each.tensor == step.result.tensor; };
  const auto find_result = [&] { return std::ranges::find_if(map.code, is_result); };
  const Ints matrix{step.grid.has_groups ? step.grid.rows : step.grid.batches * step.grid.rows,
                    step.grid.result_columns()};
  if (std::ranges::count_if(map.code, is_result) != 1 || map.count() != product(matrix)) return std::nullopt;
  map.reorder(largest_first(find_result()->strides));
  if (!Term{map.sizes, {*find_result()}}.is_dense() || !map.align(matrix)) return std::nullopt;

  using simd::Kernel;
  const auto chain_of = [&](Term& term) {
    return Chain(term, static_cast<int>(std::ranges::find_if(term.code, is_result) - term.code.begin()));
  };
  const bool rescales =
      contains(std::array{Kernel::product, Kernel::integer_product, Kernel::depthwise}, step.kernel);
  if (rescales || step.kernel == Kernel::pool) take_finish(step.finish, chain_of(map), map.sizes, matrix);
  if (rescales) {
    Term rest = map;
    const simd::Rescale rescale = take_rescale(chain_of(rest), map.sizes, matrix);
    if (rescale.rounds || step.kernel == Kernel::integer_product) {
      step.rescale = rescale;
      map = std::move(rest);
    }
  }
  map.prune();
  if (map.code.size() == 3 && map.code[1].code == Code::cast &&
      holds_results(step.rescale, map.code[1].dtype) && map.code[2].strides == map.code[0].strides) {
    step.rescale.bytes = place_of(map.code[2]);
    return Epilogue();
  }
  Epilogue epilogue{.row_axes = map.align(matrix).value_or(Ints(2))[1]};
  Operation& store = map.code.back();
  epilogue.is_in_place = store.dtype == step.dtype && store.strides == find_result()->strides;
  if (epilogue.is_in_place) store.tensor = static_cast<int>(step.result.tensor);
  if (epilogue.is_in_place && map.code.size() == 2) return epilogue;
  if (epilogue.row_axes == std::ssize(map.sizes)) map.insert_size(epilogue.row_axes, 1);
  if (epilogue.row_axes == 0) map.insert_size(epilogue.row_axes++, 1);
  epilogue.rest = std::move(map);
  return epilogue;
}

}  // namespace weft::cpu
