// An f16 has a narrow range. A product may first scale each row of its left operand, and each column of its
// right, by the power of two that takes its largest element to the top of that range. Then none overflows,
// and only what is under 2^-28 of that one loses more than the rounding. Keeping 22 bits, as three products
// of f16s, is no faster than f32.
#pragma once

#include "backends/gpu/templates/templates.h"

namespace weft {

// It ends a dispatch. The scales of the columns follow those of the rows.
ir::Tensor find_scales(Fused& k, const FoldGrid& fold);

ir::Ref unscaled(ir::Builder& b, ir::Ref sums, ir::Ref row_scale, ir::Ref column_scales);

}  // namespace weft
