// The ops of graph/searches.h, and suppression, which no number of whole-tensor rounds would do as quickly.
#include <bit>
#include <cmath>

#include "base/order.h"
#include "graph/composites/suppression.h"
#include "reference/internal.h"

namespace weft::reference {
namespace {

// Keys that sort as the elements do. The two zeros are one, and so are all NaNs, which come last.
std::vector<std::uint64_t> sort_keys(const Tensor& x) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  std::vector<std::uint64_t> keys(x.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (is_float(x.dtype())) {
      const auto value = element<double>(x, i);
      const auto bits = std::bit_cast<std::uint64_t>(std::isnan(value) ? NAN : value + 0.0);
      keys[i] = (bits & kSign) != 0 ? ~bits : bits | kSign;
    } else {
      keys[i] = element<std::int64_t>(x, i) ^ (is_signed_int(x.dtype()) ? kSign : 0);
    }
  }
  return keys;
}

// In f32, as a box that is just at the limit must fall on the same side as in other runtimes.
float overlap(const float* a, const float* b, bool orders_corners) {
  const auto edges = [&](const float* box) {
    return orders_corners && box[2] < box[0] ? std::pair(box[2], box[0]) : std::pair(box[0], box[2]);
  };
  float shared = 1;
  float first = 1;
  float second = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = edges(a + axis);
    const auto [b_low, b_high] = edges(b + axis);
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
    first *= a_high - a_low;
    second *= b_high - b_low;
  }
  return shared > 0 ? shared / (first + second - shared) : 0;
}

struct Pick {
  std::int64_t box;
  float score;
};

// The boxes of one class.
struct Rivals {
  bool drops(float shared) const {
    return options.drops_at_limit ? shared >= most_overlap : shared > most_overlap;
  }
  float overlap_of(std::int64_t a, std::int64_t b) const {
    return overlap(boxes + a * 4, boxes + b * 4, options.orders_corners);
  }

  std::vector<Pick> take_best(std::vector<float> scores, std::int64_t most) const {
    Ints left = range(0, std::ssize(scores));
    std::erase_if(left, [&](std::int64_t box) { return !(scores[box] > least_score); });
    std::vector<Pick> picks;
    // Scores that never change need one sort, and each box is then held only against those that were taken.
    if (!(sigma > 0)) {
      sort_positions(left, [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });
      for (auto box = left.begin(); box != left.end() && std::ssize(picks) < most; ++box) {
        const auto covers = [&](const Pick& pick) { return drops(overlap_of(*box, pick.box)); };
        if (std::ranges::none_of(picks, covers)) picks.push_back({*box, scores[*box]});
      }
      return picks;
    }
    while (!left.empty() && std::ssize(picks) < most) {
      const std::int64_t best = std::ranges::max(left, {}, [&](std::int64_t box) { return scores[box]; });
      picks.push_back({best, scores[best]});
      std::erase_if(left, [&](std::int64_t box) {
        const float shared = overlap_of(box, best);
        scores[box] *= std::exp(shared * shared * -0.5F / sigma);
        return box == best || drops(shared) || !(scores[box] > least_score);
      });
    }
    return picks;
  }

  const attr::Suppression& options;
  const float* boxes;
  float most_overlap;
  float least_score;
  float sigma;
};

}  // namespace

void compact(const Tensor& mask, Tensor& out) {
  const std::span<std::int32_t> list = out.data<std::int32_t>();
  const std::span<const std::uint8_t> flags = mask.data<std::uint8_t>();
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != 0) list[++list[0]] = static_cast<std::int32_t>(i);
  }
}

void distinct(const Tensor& rows, bool is_sorted, Tensor& out) {
  const std::int64_t count = rows.shape()[0];
  const std::int64_t width = rows.shape()[1];
  const std::vector<std::uint64_t> keys = sort_keys(rows);
  const auto before = [&](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  Ints order = range(0, count);
  sort_positions(order, before);
  Ints first(count);  // the first row that is equal to each
  for (std::int64_t i = 0; i < count; ++i) {
    first[order[i]] = i == 0 || before(order[i - 1], order[i]) ? order[i] : first[order[i - 1]];
  }
  const std::span<std::int32_t> list = out.data<std::int32_t>();
  const std::span<std::int32_t> which = list.subspan(1 + 2 * count);
  for (const std::int64_t row : is_sorted ? order : range(0, count)) {
    if (first[row] == row) {
      which[row] = list[0]++;
      list[list[0]] = static_cast<std::int32_t>(row);
    }
    which[row] = which[first[row]];
    ++list[1 + count + which[row]];
  }
}

void ranking(const Tensor& rows, bool largest_first, Tensor& out) {
  const std::int64_t width = rows.shape()[1];
  const std::vector<std::uint64_t> keys = sort_keys(rows);
  const std::span<std::int32_t> list = out.data<std::int32_t>();
  for (std::int64_t start = 0; start < std::ssize(keys); start += width) {
    Ints order = range(0, width);
    sort_positions(order, [&](std::int64_t a, std::int64_t b) {
      return largest_first ? keys[start + b] < keys[start + a] : keys[start + a] < keys[start + b];
    });
    for (const std::int64_t position : order) list[++list[0]] = static_cast<std::int32_t>(position);
  }
}

std::vector<Tensor> suppress(const Node& node, Operands operands, const Ints& symbols) {
  const Ints shape = sizes_of(node.shape, symbols);
  const std::int64_t count = operands[1].shape()[2];
  const auto scalar = [&](std::size_t i) { return i < operands.size() ? operands[i].data<float>()[0] : 0; };
  Tensor places(DType::i32, shape);
  Tensor bests(DType::f32, shape);
  std::ranges::fill(places.data<std::int32_t>(), -1);
  std::ranges::fill(bests.data<float>(), kNoScore);
  for (std::int64_t row = 0; shape[2] > 0 && row < shape[0] * shape[1]; ++row) {
    const std::span<const float> scores = operands[1].data<float>().subspan(row * count, count);
    const Rivals rivals{node.as<attr::Suppression>(), &operands[0].data<float>()[row / shape[1] * count * 4],
                        scalar(2), scalar(3), scalar(4)};
    std::size_t at = row * shape[2];
    for (const Pick& pick : rivals.take_best({scores.begin(), scores.end()}, shape[2])) {
      places.data<std::int32_t>()[at] = static_cast<std::int32_t>(pick.box);
      bests.data<float>()[at++] = pick.score;
    }
  }
  return {places, bests};
}

}  // namespace weft::reference
