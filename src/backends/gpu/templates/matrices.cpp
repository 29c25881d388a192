// A staged product by subgroup matrices, whose factors are rounded to f16.
#include "backends/gpu/templates/scales.h"
#include "backends/gpu/templates/staged.h"
#include "base/math.h"

namespace weft {
namespace {

using ir::Ref;

class MatrixProduct final : StagedProduct {
 public:
  MatrixProduct(Fused& fused, const ContractSchedule& chosen, const FoldGrid& fold,
                std::optional<ir::Tensor> scales)
      : StagedProduct(fused, chosen, fold), scales_(scales) {}

  void build() {
    // A thread has the same lines of every block, so their scales are loaded once.
    if (scales_) {
      for (const Fetched& each : fetch(0)) k.load_own(*scales_, {each.line});
    }
    take_blocks();
    // No thread knows which elements of a matrix it has, so each goes through shared memory to its epilogue.
    const int joined = b.shared_array({DType::f32, 4}, schedule.joined_vectors());
    // A loop leaves one copy of that in the shader, which then compiles sooner.
    b.loop(std::ssize(sums_), [&](const Expr& which) { finish_matrix(joined, which); });
  }

 private:
  ir::Type matrix_type(ir::Matrix use) const {
    return {use == ir::Matrix::result ? DType::f32 : DType::f16, side_, use};
  }

  Ref factor_of(const Fetched& fetched) override {
    return scales_ ? b.call(Fn::mul, {fetched.value, k.load_own(*scales_, {fetched.line})}) : fetched.value;
  }

  void multiply() override {
    const bool by_columns = size.right_is_transposed;
    for (int iteration = 0; iteration < schedule.unroll; ++iteration) {
      const Expr step = (k_part * schedule.unroll + iteration) * (side_ / 4);
      std::vector<Ref> rights;
      for (int j = 0; j < schedule.quads; ++j) {
        const Expr first = own_quad(j) * (side_ / 4);
        const Expr address = by_columns ? right_address(first * 4, step) : right_address(step * 4, first);
        rights.push_back(
            b.load_matrix(matrix_type(ir::Matrix::right), array, address, blocks.right_stride, by_columns));
      }
      auto sum = sums_.begin();
      for (int i = 0; i < schedule.rows; ++i) {
        const Expr address = own_row(i) * side_ * blocks.left_stride + step;
        const Ref lefts =
            b.load_matrix(matrix_type(ir::Matrix::left), array, address, blocks.left_stride, false);
        for (const Ref factor : rights) b.add_matrix_product(*sum++, lefts, factor);
      }
    }
  }

  void finish_matrix(int joined, const Expr& which) {
    const Ints layout{schedule.threads_down, schedule.threads_across, side_, side_ / 4};
    const std::int64_t vectors = product(layout);
    const Expr address = k_part * vectors + flatten({down, across, 0, 0}, to_shape(layout));
    b.barrier();
    for (int i = 0; i < std::ssize(sums_); ++i) {
      b.branch(b.call(Fn::equal, {b.value(which), b.integer(i)}),
               [&] { b.store_matrix(joined, address, side_ / 4, b.read(sums_[i])); });
    }
    b.barrier();
    b.loop(ceil_div(vectors, schedule.threads()), [&](const Expr& iteration) {
      const Expr own = iteration * schedule.threads() + thread;
      b.branch(b.below(own, vectors), [&] {
        const Index at = b.split(own, layout);
        const Expr first = flatten(at, to_shape(layout));
        Ref total = b.load_shared(joined, first);
        for (int other = 1; other < schedule.split_k; ++other) {
          total = b.call(Fn::add, {total, b.load_shared(joined, first + other * vectors)});
        }
        const Expr own_row = (at[0] + which / schedule.quads * schedule.threads_down) * side_ + at[2];
        const Expr own_quad =
            (at[1] + which % schedule.quads * schedule.threads_across) * (side_ / 4) + at[3];
        store(own_row, own_quad, scales_ ? without_scales(*scales_, total, own_row, own_quad) : total);
      });
    });
  }

  Ref without_scales(ir::Tensor scales, Ref total, const Expr& own_row, const Expr& own_quad) {
    std::vector<Ref> columns(4);
    for (int lane = 0; lane < 4; ++lane) {
      columns[lane] = k.load_own(scales, {size.rows + column(own_quad * 4 + lane)});
    }
    return unscaled(b, total, k.load_own(scales, {row(own_row)}), b.compose(std::move(columns)));
  }

  const std::optional<ir::Tensor> scales_;
  const int side_ = schedule.matrix;
  const std::vector<Ref> sums_ = zeroed(b, schedule.rows* schedule.quads, matrix_type(ir::Matrix::result));
};

}  // namespace

void matrix_template(Fused& k, const ContractSchedule& schedule, const FoldGrid& fold) {
  const std::optional<ir::Tensor> scales =
      schedule.scales ? std::optional(find_scales(k, fold)) : std::nullopt;
  MatrixProduct(k, schedule, fold, scales).build();
}

}  // namespace weft
