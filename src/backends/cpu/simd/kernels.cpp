// Highway compiles this file once for each instruction set. Its parts have no include guards for that reason.
#include "backends/cpu/simd/kernels.h"

#include <bit>
#include <cstring>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "graph/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>
// These come after that.
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::simd::HWY_NAMESPACE {
namespace {

// clang-format off
#include "backends/cpu/simd/vectors.inc"
#include "backends/cpu/simd/elementwise.inc"
#include "backends/cpu/simd/map.inc"
#include "backends/cpu/simd/sums.inc"
#include "backends/cpu/simd/rescale.inc"
#include "backends/cpu/simd/codes.inc"
#include "backends/cpu/simd/product.inc"
#include "backends/cpu/simd/integer_product.inc"
#include "backends/cpu/simd/grouped_product.inc"
#include "backends/cpu/simd/window.inc"
#include "backends/cpu/simd/rows.inc"
#include "backends/cpu/simd/attention.inc"
#include "backends/cpu/simd/scan.inc"
#include "backends/cpu/simd/top_k.inc"
#include "backends/cpu/simd/recurrent.inc"
#include "backends/cpu/simd/scatter.inc"
#include "backends/cpu/simd/detection.inc"
// clang-format on

void run_task(const Frame& frame, const Step& step, Size task) {
  const Tile tile = step.grid.tile(task);
  switch (step.kernel) {
    case Kernel::map: break;
    case Kernel::product:
      multiply(frame, step, tile);
      if (step.rescale.is_used) rescale_tile(frame, step, tile);
      break;
    case Kernel::integer_product:
      if constexpr (kMayHaveByteDot) multiply_bytes(frame, step, tile);
      break;
    case Kernel::dots: multiply_columns(frame, step, tile); break;
    case Kernel::look_up: return look_up(frame, step, tile);
    case Kernel::grouped_product: return multiply_group(frame, step, tile);
    case Kernel::depthwise:
    case Kernel::pool: slide(frame, step, tile); break;
    case Kernel::reduce: reduce(frame, step, tile); break;
    case Kernel::attention: return attend(frame, step, tile);
    case Kernel::scan: return scan(frame, step, tile);
    case Kernel::top_k: return top_k(frame, step, tile);
    case Kernel::recurrent: return recur(frame, step, tile);
    case Kernel::scatter: return scatter(frame, step, tile);
    case Kernel::overlap_add: return overlap_add(frame, step, tile);
    case Kernel::overlap_add_image: return overlap_add_image(frame, step, tile);
    case Kernel::suppression: return suppress(frame, step, tile);
    case Kernel::roi_align: return align_regions(frame, step, tile);
    default: normalise(frame, step, tile);
  }
  if (step.map.code.count > 0) run_map(frame, step.map, tile);
}

Kernels own_kernels() {
  return {
      hwy::TargetName(HWY_TARGET), {kShape.lanes, kShape.rows, kShape.vectors, find_byte_dot()}, run_task};
}

}  // namespace
}  // namespace weft::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::simd {

HWY_EXPORT(own_kernels);

Kernels best_kernels() { return HWY_DYNAMIC_DISPATCH(own_kernels)(); }

}  // namespace weft::simd
#endif
