// Convolution and pooling. ONNX has channels first and the graph has them last; the passes cancel the
// transposes between one layer and the next.
#include "import/common/windows.h"
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

Ints to_channels_last(int rank) {
  if (rank < 3) invalid("expected a batch, channels and at least one more axis");
  Ints axes = range(1, rank);
  axes[0] = 0;
  axes.push_back(1);
  return axes;
}

Value channels_last(Value x) { return transpose(x, to_channels_last(x.rank())); }
Value channels_first(Value x) { return transpose(x, inverse_permutation(to_channels_last(x.rank()))); }
Value add_bias(Context& c, Value y) { return channels_first(c.has(2) ? y + reshape(c[2], {y.dim(-1)}) : y); }

Ints list_of(Context& c, std::string_view name, std::size_t count, std::int64_t fallback,
             std::int64_t least) {
  const Ints values = c.ints(name, Ints(count, fallback));
  if (values.size() != count || std::ranges::min(values) < least) invalid("{} is {}", name, values);
  return values;
}

std::string auto_pad(Context& c) {
  std::string mode = c.text("auto_pad", "NOTSET");
  if (mode != "NOTSET" && mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER") {
    invalid("auto_pad is '{}'", mode);
  }
  return mode;
}

// The window as the attributes give it, with explicit pads alone.
std::vector<WindowAxis> read_window(Context& c, const Ints& sizes) {
  const std::size_t count = sizes.size();
  if (count == 0 || std::cmp_not_equal(count + 2, c[0].rank())) {
    invalid("a window of {} does not fit the input", sizes);
  }
  const Ints strides = list_of(c, "strides", count, 1, 1);
  const Ints dilations = list_of(c, "dilations", count, 1, 1);
  Ints pads = list_of(c, "pads", 2 * count, 0, 0);
  if (auto_pad(c) != "NOTSET") pads.assign(2 * count, 0);
  std::vector<WindowAxis> window;
  window.reserve(count);
  for (std::size_t d = 0; d < count; ++d) {
    window.push_back({.size = sizes[d],
                      .stride = strides[d],
                      .dilation = dilations[d],
                      .before = pads[d],
                      .after = pads[count + d]});
  }
  return window;
}

std::vector<WindowAxis> forward_window(Context& c, const Ints& sizes) {
  std::vector<WindowAxis> window = read_window(c, sizes);
  const std::string mode = auto_pad(c);
  for (int d = 0; mode.starts_with("SAME") && d < std::ssize(window); ++d) {
    pad_to_same(window[d], c[0].dim(d + 2), mode == "SAME_UPPER");
  }
  return window;
}

Ints filter_sizes(Context& c) {
  if (c[1].rank() != c[0].rank() || c[1].rank() < 3) invalid("the filter and the input differ in rank");
  const Ints shape = fixed(c[1].shape());
  Ints sizes(shape.begin() + 2, shape.end());
  if (c.ints("kernel_shape", sizes) != sizes) invalid("kernel_shape is not the filter's");
  return sizes;
}

Results convolution(Context& c) {
  const std::vector<WindowAxis> window = forward_window(c, filter_sizes(c));
  Ints order = range(2, c[1].rank());
  order.insert(order.end(), {1, 0});
  return add_bias(c, conv(channels_last(c[0]), transpose(c[1], order), window, c.integer("group", 1)));
}

Results conv_transpose(Context& c) {
  const Ints sizes = filter_sizes(c);
  std::vector<WindowAxis> window = read_window(c, sizes);
  const std::string mode = auto_pad(c);
  const Ints extra = list_of(c, "output_padding", sizes.size(), 0, 0);
  Ints wanted = c.ints("output_shape");
  if (wanted.size() == sizes.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != sizes.size()) invalid("output_shape is {}", wanted);
  for (int d = 0; d < std::ssize(window); ++d) {
    WindowAxis& axis = window[d];
    const Dim size = c[0].dim(d + 2);
    Dim growth = extra[d];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Dim full = (size - 1) * axis.stride + extra[d] + axis.span();
      const Dim excess = full - (wanted.empty() ? size * axis.stride : wanted[d]);
      share_padding(axis, max(excess, 0), mode == "SAME_UPPER");
      if (!wanted.empty()) growth = growth + max(-excess, 0);
    }
    turn_around(axis, growth);
  }
  const std::int64_t groups = c.integer("group", 1);
  return add_bias(c, conv(channels_last(c[0]), mirrored_filter(c[1], sizes, groups), window, groups));
}

// With ceil_mode, one more window is kept if it starts inside the input or the padding before it.
std::vector<WindowAxis> with_overhang(Context& c, std::vector<WindowAxis> window) {
  if (!c.flag("ceil_mode")) return window;
  for (WindowAxis& axis : window) {
    axis.after = max(axis.after, min(axis.after + axis.stride - 1, axis.span() - 1));
  }
  return window;
}

Results max_pool(Context& c) {
  c.ignore("storage_order");  // of the second output, which is refused
  const Value x = is_float(c[0].dtype()) ? c[0] : cast(c[0], DType::f32);
  const auto window = with_overhang(c, forward_window(c, c.ints("kernel_shape")));
  return cast(channels_first(pool(Fn::max, channels_last(x), window)), c[0].dtype());
}

Results average_pool(Context& c) {
  const Value x = channels_last(c[0]);
  const std::vector<WindowAxis> declared = forward_window(c, c.ints("kernel_shape"));
  const std::vector<WindowAxis> window = with_overhang(c, declared);
  const bool count_padding = c.flag("count_include_pad");
  return channels_first(window_mean(x, window, count_padding ? declared : std::vector<WindowAxis>()));
}

constexpr Operator kWindowOperators[] = {
    {"AveragePool", average_pool},
    {"Conv", convolution},
    {"ConvTranspose", conv_transpose},
    {"MaxPool", max_pool},
};

}  // namespace

std::span<const Operator> window_operators() { return kWindowOperators; }

}  // namespace weft::onnx
