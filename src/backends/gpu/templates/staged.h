// Matmul and convolution through shared memory. A workgroup loads each block of the operands once, while it
// multiplies the block before; a second copy in shared memory gains nothing. A subclass does the multiplying.
#pragma once

#include "backends/gpu/templates/product.h"

namespace weft {

// How one iteration's blocks lie in shared memory, in vectors. Each line is padded, to start in another bank.
struct StagedBlocks {
  StagedBlocks(const ContractSchedule& s, bool right_is_transposed);

  int steps;
  int left_stride;
  int right_stride;
  int right_start;
  int length;
};

class StagedProduct : protected ProductTile {
 public:
  using ProductTile::ProductTile;
  virtual ~StagedProduct() = default;

 protected:
  // A vector on its way to shared memory.
  struct Fetched {
    ir::Ref value;
    ir::Mask inside;  // of the depth
    Expr address;
    ir::Mask wanted;
    Expr line;  // its row, or the count of rows plus its column, if it lies along the depth
  };

  std::vector<Fetched> fetch(const Expr& iteration);
  // Calls `multiply` with each block in shared memory.
  void take_blocks();
  virtual void multiply() = 0;
  // What is put there for a vector, before any rounding.
  virtual ir::Ref factor_of(const Fetched& fetched) { return fetched.value; }

  DType factor_type() const { return schedule.f16 ? DType::f16 : DType::f32; }
  Expr right_address(const Expr& line, const Expr& at) const {
    return line * blocks.right_stride + at + blocks.right_start;
  }

  const StagedBlocks blocks{schedule, size.right_is_transposed};
  const int array = b.shared_array({factor_type(), 4}, blocks.length);

 private:
  void for_own_places(int lines, int length, std::vector<Fetched>& all,
                      const std::function<Fetched(const Expr& line, const Expr& at)>& load);
  Fetched along_depth(const Expr& step, const std::function<ir::Ref(const Expr& depth)>& load);
  Fetched along_columns(const Index& tap, const Expr& depth, const Expr& at);
  void stash(const std::vector<Fetched>& all);
};

}  // namespace weft
