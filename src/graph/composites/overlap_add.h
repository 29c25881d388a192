// The transpose of taking windows along one axis or two: they are laid back where they came from, and summed.
#pragma once

#include "graph/ops.h"

namespace weft {
namespace attr {

// The operand is [outer, taps, rows, windows, columns], and the result [outer, rows, length, columns]. Tap t
// of window w goes to w * stride + t * dilation - before, unless that is outside the length.
struct OverlapAdd {
  Dim length;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Dim before;
  Fields fields() {
    return {{"length", &length}, {"stride", &stride}, {"dilation", &dilation}, {"before", &before}};
  }
};

// The operand is [outer, taps down, taps across, windows down, windows across], and the result is
// [outer, height, width].
struct OverlapAddImage {
  OverlapAdd down;
  OverlapAdd across;
  Fields fields() {
    return {{"height", &down.length},
            {"stride_down", &down.stride},
            {"dilation_down", &down.dilation},
            {"above", &down.before},
            {"width", &across.length},
            {"stride_across", &across.stride},
            {"dilation_across", &across.dilation},
            {"left", &across.before}};
  }
};

}  // namespace attr

Value overlap_add(Value x, const attr::OverlapAdd& options);
Value overlap_add_image(Value x, const attr::OverlapAddImage& options);

}  // namespace weft
