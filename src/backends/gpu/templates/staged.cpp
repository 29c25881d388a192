#include "backends/gpu/templates/staged.h"

#include "backends/gpu/templates/taps.h"
#include "base/math.h"

namespace weft {

using ir::Ref;

StagedBlocks::StagedBlocks(const ContractSchedule& s, bool right_is_transposed) : steps(s.iteration_steps()) {
  const bool by_columns = right_is_transposed && s.matrix > 0;
  const int padding = s.matrix > 0 ? 2 : 1;
  left_stride = steps + (s.matrix > 0 || steps > 4 || s.threads_across < 8 ? padding : 0);
  right_stride =
      by_columns ? left_stride : s.tile_quads() + (s.matrix > 0 || right_is_transposed ? padding : 0);
  right_start = s.tile_rows() * left_stride;
  length = right_start + (by_columns ? s.tile_quads() : steps) * 4 * right_stride;
}

void StagedProduct::take_blocks() {
  const Dim iterations = ceil_div(size.depth, blocks.steps * 4L) * size.taps;
  if (iterations == 1) {
    stash(fetch(0));
    multiply();
  } else {
    // An iteration more than there are blocks, so that the shader has one copy of each part.
    b.loop(iterations + 1, [&](const Expr& iteration) {
      const std::vector<Fetched> next = fetch(b.clamped(iteration, iterations));
      b.branch(b.call(Fn::less, {b.integer(0), b.value(iteration)}), [&] { multiply(); });
      b.delay_arithmetic();
      b.barrier();
      stash(next);
    });
  }
}

// Shares the places of a block of `lines` by `length` between the threads.
void StagedProduct::for_own_places(int lines, int length, std::vector<Fetched>& all,
                                   const std::function<Fetched(const Expr& line, const Expr& at)>& load) {
  const int threads = schedule.threads();
  const int width = std::min(length, threads);
  const int height = std::min(threads / width, lines);
  const Index own = b.split(thread, {height, width});
  for (int line = 0; line < lines; line += height) {
    for (int at = 0; at < length; at += width) {
      all.push_back(load(own[0] + line, own[1] + at));
      all.back().wanted = b.below(thread, height * width);
    }
  }
}

// Four steps of the depth, from `step` * 4.
StagedProduct::Fetched StagedProduct::along_depth(const Expr& step,
                                                  const std::function<Ref(const Expr& depth)>& load) {
  if (size.depth.is_multiple_of(4)) {
    return {load(b.clamped(step, size.depth / 4) * 4 + ir::lane()), b.below(step, size.depth / 4)};
  }
  std::vector<Ref> values;
  std::vector<Ref> masks;
  for (int lane = 0; lane < 4; ++lane) {
    values.push_back(load(b.clamped(step * 4 + lane, size.depth)));
    masks.push_back(b.call(Fn::less, {b.value(step * 4 + lane), b.value(size.depth)}));
  }
  return {b.compose(std::move(values)), b.compose(std::move(masks))};
}

StagedProduct::Fetched StagedProduct::along_columns(const Index& tap, const Expr& depth, const Expr& at) {
  const Expr own = b.clamped(depth, size.depth);
  if (size.right_is_in_quads) {
    return {right(tap, own, quad(at) * 4 + ir::lane()), b.below(depth, size.depth)};
  }
  std::vector<Ref> values(4);
  for (int lane = 0; lane < 4; ++lane) values[lane] = right(tap, own, column(at * 4 + lane));
  return {b.compose(std::move(values)), b.below(depth, size.depth)};
}

std::vector<StagedProduct::Fetched> StagedProduct::fetch(const Expr& iteration) {
  const Dim per_tap = ceil_div(size.depth, blocks.steps * 4L);
  const Index place =
      size.taps == 1 ? Index{0, iteration} : unflatten(iteration, {size.taps, max(per_tap, 1)});
  const Index tap = unflatten(b.index(place[0], size.taps), window_shape(k.anchor()));
  const Expr first = b.index(place[1], per_tap) * blocks.steps;
  const auto at = [](Fetched fetched, const Expr& address, const Expr& line = 0) {
    fetched.address = address;
    fetched.line = line;
    return fetched;
  };
  std::vector<Fetched> all;
  for_own_places(schedule.tile_rows(), blocks.steps, all, [&](const Expr& line, const Expr& step) {
    return at(along_depth(first + step, [&](const Expr& depth) { return left(row(line), tap, depth); }),
              line * blocks.left_stride + step, row(line));
  });
  if (!size.right_is_transposed) {
    for_own_places(blocks.steps * 4, schedule.tile_quads(), all, [&](const Expr& line, const Expr& own) {
      return at(along_columns(tap, first * 4 + line, own), right_address(line, own));
    });
    return all;
  }
  // Threads transpose 4 x 4 of these as they read them. Subgroups read whole columns.
  for_own_places(schedule.tile_quads() * 4, blocks.steps, all, [&](const Expr& line, const Expr& step) {
    const Index own = b.split(line, {schedule.tile_quads(), 4});
    return at(along_depth(first + step, [&](const Expr& depth) { return right(tap, depth, column(line)); }),
              schedule.matrix > 0 ? right_address(line, step) : right_address(step * 4 + own[1], own[0]),
              size.rows + column(line));
  });
  return all;
}

void StagedProduct::stash(const std::vector<Fetched>& all) {
  for (const Fetched& fetched : all) {
    const Ref value = b.stretch(b.convert(factor_of(fetched), factor_type()), 4);
    const Ref masked = b.select(fetched.inside, value, b.constant(factor_type(), 0));
    b.branch(fetched.wanted, [&] { b.store_shared(array, fetched.address, masked); });
  }
  b.barrier();
}

namespace {

// Each thread sums a tile of its own, in f32 or in f16.
class VectorProduct final : StagedProduct {
 public:
  using StagedProduct::StagedProduct;

  void build() {
    take_blocks();
    finish(sums_);
  }

 private:
  void multiply() override {
    if (!schedule.f16) return multiply_vectors(sums_);
    // Only one iteration's terms are summed in f16.
    const std::vector<Ref> parts = zeroed(b, schedule.rows * schedule.quads, {DType::f16, 4});
    multiply_vectors(parts);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      b.assign(sums_[i], b.call(Fn::add, {b.read(sums_[i]), b.convert(b.read(parts[i]), DType::f32)}));
    }
  }

  void multiply_vectors(std::span<const Ref> sums) {
    const auto lanes_of = [&](Ref x) {
      return std::vector{b.extract(x, 0), b.extract(x, 1), b.extract(x, 2), b.extract(x, 3)};
    };
    for (int iteration = 0; iteration < schedule.unroll; ++iteration) {
      const Expr step = k_part * schedule.unroll + iteration;
      std::vector<Ref> rights;
      for (int j = 0; j < schedule.quads; ++j) {
        std::vector<Ref> square(4);
        for (int i = 0; i < 4; ++i) {
          square[i] = b.load_shared(array, right_address(step * 4 + i, own_quad(j)));
        }
        for (int i = 0; i < 4; ++i) {
          const auto of = [&](int column) { return b.extract(square[column], i); };
          rights.push_back(size.right_is_transposed ? b.compose({of(0), of(1), of(2), of(3)}) : square[i]);
        }
      }
      for (int i = 0; i < schedule.rows; ++i) {
        const Ref lefts = b.load_shared(array, own_row(i) * blocks.left_stride + step);
        add_products(b, lanes_of(lefts), rights,
                     sums.subspan(std::size_t{1} * i * schedule.quads, schedule.quads));
      }
    }
  }

  const std::vector<Ref> sums_ = zeroed(b, schedule.rows* schedule.quads, {DType::f32, 4});
};

}  // namespace

int shared_bytes(const ContractSchedule& schedule, const ContractSize& size) {
  const int blocks = StagedBlocks(schedule, size.right_is_transposed).length;
  return blocks * (schedule.f16 ? 8 : 16) + schedule.joined_vectors() * 16;
}

void staged_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold) {
  VectorProduct(k, schedule, fold).build();
}

}  // namespace weft
