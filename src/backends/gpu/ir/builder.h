// Builds kernel IR. Equal values are made once, and arithmetic moves out of the loops it does not vary in.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/gpu/ir/ir.h"

namespace weft::ir {

// An address or coordinate that holds the lane stands for four of them, one for each part of a vector.
inline constexpr int kLane = 0;
inline Expr lane() { return Expr::index(kLane, 4); }

// True where it is absent.
using Mask = std::optional<Ref>;

struct Texel {
  Expr x;
  Expr y;
};

class Builder {
 public:
  Builder();
  Kernel finish();

  struct Place {
    Expr group;
    Expr thread;
  };
  // Sets the grid. `folded` lays it over two axes, for more groups than one holds.
  Place launch(const Expr& groups, int threads, bool folded);
  // Which of the workgroup's `count` subgroups the thread is in.
  Expr subgroup(int count);
  // In place of a grid: the kernel runs once for each texel of its result.
  Texel fragment(const Dim& width, const Dim& height);

  // Integer expressions become instructions on demand; their open dims become uniforms.
  Ref value(const Expr& expr);
  // Names an i32 that the caller knows to lie in [0, extent).
  Expr index(Ref value, const Expr& extent);
  Expr index(const Expr& expr, const Expr& extent) {
    return expr.is_constant() ? expr : index(value(expr), extent);
  }
  // The coordinates of `position`, which wraps, in a fixed shape. They are computed in a form whose range
  // browsers can prove, so that shared memory is addressed with no clamp and with constant offsets.
  std::vector<Expr> split(const Expr& position, const Ints& shape);
  // For an `expr` that is not negative: the nearest index below `extent`, and whether that is `expr`.
  Expr clamped(const Expr& expr, const Expr& extent);
  Mask below(const Expr& expr, const Expr& extent);
  Mask both(Mask a, Mask b);

  Ref integer(std::int64_t value, DType scalar = DType::i32);
  Ref constant(DType scalar, std::uint64_t bits);
  Ref real(double value);

  // Scalars stretch to vectors where the two are mixed.
  Ref call(Fn fn, std::vector<Ref> args);
  Ref intrinsic(Intrinsic which, DType result, std::vector<Ref> args);
  Ref convert(Ref value, DType scalar);
  Ref select(Mask condition, Ref if_true, Ref if_false);
  Ref compose(std::vector<Ref> lanes);
  Ref stretch(Ref value, int width);
  Ref extract(Ref value, int lane);

  Ref load(Tensor tensor, Type type, const Expr& address);
  void store(Tensor tensor, const Expr& address, Ref value);
  // What this thread has stored.
  Ref reload(Tensor tensor, Type type, const Expr& address);
  // Of i32s, which the dispatch may use in no other way.
  void atomic_max(Tensor tensor, const Expr& address, Ref value);
  Ref load_texel(Tensor tensor, Format format, const Texel& at);
  void store_texel(Tensor tensor, Format format, const Texel& at, Ref value);
  int shared_array(Type type, int length);
  Ref load_shared(int array, const Expr& address);
  void store_shared(int array, const Expr& address, Ref value);
  Ref load_matrix(Type type, int array, const Expr& address, int stride, bool by_columns);
  void store_matrix(int array, const Expr& address, int stride, Ref value);
  void add_matrix_product(Ref variable, Ref left, Ref right);
  void barrier();
  // Moves to here the arithmetic of this block that nothing else in it needs, so that no load is waited for
  // until now.
  void delay_arithmetic();
  // The first thread's scalar, in a form on which a barrier may depend. It is a barrier itself.
  Ref uniformly(const Expr& thread, Ref value);

  Ref variable(Ref first);
  Ref variable(Type type);
  Ref read(Ref variable);
  void assign(Ref variable, Ref value);

  void loop(const Expr& count, const std::function<void(const Expr&)>& body);
  void nested_loops(const Shape& counts, const std::function<void(const std::vector<Expr>&)>& body,
                    std::vector<Expr> outer = {});
  // Visits each step of [0, count), several to an iteration, so that their loads overlap or are shared.
  void unrolled_loop(const Expr& count, int steps, const std::function<void(const Expr&)>& body);
  void branch(Mask condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});

  Type type(Ref ref) const { return kernel_[ref].type; }
  // Whether the value's block is still open.
  bool visible(Ref ref) const;

 private:
  struct Block {
    int serial;
    std::vector<Ref> body;
  };
  struct Home {
    int depth;
    int serial;
  };

  int innermost() const { return static_cast<int>(blocks_.size()) - 1; }
  int depth(Ref ref) const { return homes_[ref.id].depth; }
  Ref create(Instruction instruction, int depth);
  Ref place(Instruction instruction, int depth);
  Ref here(Instruction instruction) { return place(std::move(instruction), innermost()); }
  Ref pure(Instruction instruction);
  std::vector<Ref> nested(const std::function<void()>& body);
  int common_width(std::vector<Ref>& args);
  int binding(Tensor tensor, Type type, Format format, bool is_written);
  Ref coordinate(const Expr& expr);
  Ref fixed_value(const Expr& expr);
  Ref atom_value(const Expr::Atom& atom);

  Kernel kernel_;
  std::vector<Block> blocks_;
  int next_serial_ = 1;
  std::vector<Home> homes_;
  std::unordered_multimap<std::uint64_t, Ref> known_;
};

}  // namespace weft::ir
