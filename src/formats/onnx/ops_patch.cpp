// The operators that put what windows took back into an image.
#include "formats/common/indexing.h"
#include "formats/onnx/context.h"
#include "formats/onnx/window_attributes.h"
#include "graph/composites/overlap_add.h"

namespace weft::onnx {
namespace {

Results columns_to_image(Context& c) {
  const Shape image = c.dims(1);
  const Ints block = fixed(c.dims(2));
  if (c[0].rank() != 3 || image.size() != block.size()) {
    invalid("expected columns of rank 3, and as many block sizes as image sizes");
  }
  const std::vector<WindowAxis> window = read_window(c, block);
  const auto count = std::ssize(block);
  Shape places;
  for (int d = 0; d < count; ++d) places.push_back(window[d].output_size(image[d]));
  const Dim channels = c[0].dim(1) / product(block);
  if (!may_equal(c.graph, product(places), c[0].dim(2))) invalid("the image has {} blocks", places);
  const Shape taps = to_shape(block);
  const auto along = [&](std::size_t d) {
    return attr::OverlapAdd{image[d], window[d].stride, window[d].dilation, window[d].before};
  };
  Value x = c[0];
  const Shape result = joined({x.dim(0), channels}, image);
  if (count == 2 && block[0] > 1 && block[1] > 1) {
    x = reshape(x, joined(joined({x.dim(0) * channels}, taps), places));
    return reshape(overlap_add_image(x, {along(0), along(1)}), result);
  }
  // One axis at a time, from the first, so that the pass over the most elements has the longest runs.
  for (std::size_t d = 0; d < block.size(); ++d) {
    const Dim rows = product(std::span(taps).subspan(d + 1)) * product(std::span(image).first(d));
    const Shape shape{c[0].dim(0) * channels, block[d], rows, places[d],
                      product(std::span(places).subspan(d + 1))};
    x = overlap_add(reshape(x, shape), along(d));
  }
  return reshape(x, result);
}

// The indexes count through the result, also where its shape is given.
Results max_unpool(Context& c) {
  const Value x = c[0];
  const std::vector<WindowAxis> window = forward_window(c, c.ints("kernel_shape"));
  Shape shape = x.shape();
  for (int d = 2; d < x.rank(); ++d) {
    const WindowAxis& axis = window[d - 2];
    shape[d] = (shape[d] - 1) * axis.stride + axis.size - axis.before - axis.after;
  }
  if (c.has(2)) shape = c.dims(2);
  if (std::ssize(shape) != x.rank()) invalid("output_shape is {}", shape);
  const Value blank = broadcast(scalar_like(x, 0), {product(shape)});
  return reshape(
      scatter_tuples(Fn::second, blank, reshape(c[1], {product(x.shape()), 1}), x, Negatives::are_errors),
      shape);
}

constexpr Operator kPatchOperators[] = {
    {"Col2Im", columns_to_image},
    {"MaxUnpool", max_unpool},
};

}  // namespace

std::span<const Operator> patch_operators() { return kPatchOperators; }

}  // namespace weft::onnx
