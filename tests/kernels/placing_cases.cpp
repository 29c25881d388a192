// Kernels that read or write where the data says, against their decompositions.
#include <cmath>

#include "graph/composites/grouped_matmul.h"
#include "graph/composites/overlap_add.h"
#include "graph/composites/roi_align.h"
#include "graph/composites/scatter_along.h"
#include "graph/composites/suppression.h"
#include "kernels/cases.h"

namespace weft::test {
namespace {

Dim count() { return Expr::symbol(0, "count"); }
Dim places() { return Expr::symbol(1, "places"); }

// Most are in [0, size), and the rest on either side.
Value indexes_around(Sketch& s, const Shape& shape, double size, DType dtype = DType::i64) {
  return cast(map(Fn::floor, (s.in(shape) * 0.6 + 0.5) * size), dtype);
}

std::vector<Case> scatter_cases() {
  return {
      // Hundreds of threads mark each place, and the last update must win.
      {"scatter_with_repeats",
       [](Sketch& s) {
         s.out(scatter_along(Fn::second, s.in({7, 3}), indexes_around(s, {3000, 1}, 7), s.in({3000, 3}), 0));
         s.out(scatter_along(Fn::second, s.in({2, 90, 3}, DType::i64),
                             indexes_around(s, {2, 70, 3}, 90, DType::i32), s.in({2, 70, 3}, DType::i64), 1));
       }},
      {"scatter_with_each_reduction",
       [](Sketch& s) {
         const Value indexes = indexes_around(s, {2, 13, 3}, 9);
         for (const Fn fn : {Fn::add, Fn::mul, Fn::min, Fn::max}) {
           s.out(scatter_along(fn, s.in({2, 9, 3}), indexes, s.in({2, 13, 3}), 1));
         }
       }},
      {"scatter_of_narrow_types",
       [](Sketch& s) {
         const Value indexes = indexes_around(s, {300, 1}, 200);
         s.out(scatter_along(Fn::add, s.in({200, 2}, DType::i8), indexes, s.in({300, 2}, DType::i8), 0));
         s.out(scatter_along(Fn::max, s.in({200, 2}, DType::boolean), indexes, s.in({300, 2}, DType::boolean),
                             0));
       }},
      // Each place has whole blocks of updates, with a part of one on either side.
      {"scatter_into_a_histogram",
       [](Sketch& s) {
         s.out(scatter_along(Fn::add, s.in({3, 2}, DType::i32), indexes_around(s, {2900, 1}, 3),
                             s.in({2900, 2}, DType::i32), 0));
       }},
      {"scatter_of_open_sizes",
       [](Sketch& s) {
         const Value x = s.in({places(), 2}, DType::i32);
         const Value indexes = indexes_around(s, {count(), 1}, 40);
         for (const Fn fn : {Fn::second, Fn::add}) {
           s.out(scatter_along(fn, x, indexes, s.in({count(), 2}, DType::i32), 0) + x);
         }
         s.calls = {{5, 40}, {0, 3}, {9000, 33}, {1024, 1}, {7, 0}};
       }},
      {"scatter_too_large_to_bind",
       [](Sketch& s) {
         s.target.binding_bytes = s.webgl2.binding_bytes = 16 << 10;
         const Value x = s.in({1500, 1}) * s.in({4});
         s.out(reduce(Fn::max, scatter_along(Fn::add, x, indexes_around(s, {20, 1}, 1500), s.in({20, 4}), 0),
                      {1}));
       }},
  };
}

std::vector<Case> overlap_add_cases() {
  return {
      {"overlap_add",
       [](Sketch& s) {
         s.out(overlap_add(s.in({1, 40, 1, 37, 1}), {.length = 391, .stride = 10, .before = 5}));
         s.out(overlap_add(s.in({2, 3, 2, 9, 5}), {.length = 11, .dilation = 2, .before = 1}));
         s.out(overlap_add(s.in({2, 3, 2, 4, 3}, DType::i8), {.length = 16, .stride = 3, .dilation = 2}));
       }},
      {"overlap_add_of_images",
       [](Sketch& s) {
         s.out(overlap_add_image(s.in({2, 3, 3, 70, 67}),
                                 {{.length = 70, .before = 1}, {.length = 67, .before = 1}}));
         s.out(overlap_add_image(
             s.in({3, 2, 3, 5, 4}),
             {{.length = 9, .stride = 2, .dilation = 3, .before = 2}, {.length = 8, .dilation = 2}}));
         s.out(overlap_add_image(
             s.in({1, 3, 2, 4, 5}, DType::i8),
             {{.length = 4, .dilation = 2, .before = 2}, {.length = 12, .stride = 3, .before = 1}}));
       }},
      {"overlap_add_of_open_lengths",
       [](Sketch& s) {
         s.out(overlap_add(s.in({2, 8, 1, count(), 1}), {.length = count() * 2 + 6, .stride = 2}));
         s.calls = {{1}, {0}, {50}};
       }},
  };
}

std::vector<Case> detection_cases() {
  // Boxes on a coarse grid have overlaps that are just at the limit.
  const auto suppresses = [](Sketch& s, const Dim& boxes, const attr::Suppression& options, bool is_soft) {
    const Value corners = map(Fn::round, s.in({2, boxes, 4}) * 3);
    const Value scores = is_soft ? s.in({2, 3, boxes}) : map(Fn::round, s.in({2, 3, boxes}) * 8);
    Values limits{scalar_like(scores, 1.0 / 3), scalar_like(scores, 0.25)};
    if (is_soft) limits.push_back(scalar_like(scores, 0.3));
    const auto [picks, bests] = suppress(corners, scores, limits, options);
    s.out(picks);
    s.out(bests);
    s.runs_on_webgl2 = false;
  };
  const auto aligns = [](Sketch& s, Value x, const Dim& regions) {
    const Value grids = concat({s.in({regions, 2}) * 8 + 3, s.in({regions, 2}) * 3 + 2}, 1);
    const Value images = indexes_around(s, {regions}, 2, DType::i32);
    s.out(roi_align(x, grids, images, {.rows = 3, .columns = 2, .samples = 2}));
    s.out(roi_align(x, grids, images, {.rows = 2, .columns = 3}));
    s.out(roi_align(x, grids, images, {.rows = 2, .columns = 2, .samples = 1, .averages = false}));
    s.tolerance = {.relative = 1e-4, .of_largest = 1e-5};
  };
  return {
      {"suppression", [=](Sketch& s) { suppresses(s, 700, {.most = 40}, false); }},
      {"suppression_at_the_limit",
       [=](Sketch& s) {
         suppresses(s, 90, {.most = 50, .orders_corners = false, .drops_at_limit = true}, false);
       }},
      {"suppression_that_lowers_scores", [=](Sketch& s) { suppresses(s, 70, {.most = 9}, true); }},
      {"suppression_of_open_counts",
       [=](Sketch& s) {
         suppresses(s, count(), {.most = 12}, false);
         s.calls = {{5}, {0}, {600}};
       }},
      {"roi_align", [=](Sketch& s) { aligns(s, s.in({2, 9, 7, 19}), 6); }},
      {"roi_align_of_open_sizes",
       [=](Sketch& s) {
         aligns(s, transpose(s.in({2, 18, places(), 11}), {0, 2, 3, 1}), count());
         s.calls = {{1, 12}, {0, 3}, {9, 1}};
       }},
  };
}

std::vector<Case> grouped_cases() {
  const auto multiplies = [](Sketch& s, const Shape& rows, const Dim& columns,
                             const attr::GroupedMatmul& format, bool has_zeros) {
    const Value x = s.in(rows);
    const Value chosen = indexes_around(s, {rows[0], 3}, 2, DType::i32);
    GroupMatrices matrices{format.bits == 0 ? s.in({2, columns, rows[2]})
                                            : s.in({2, columns, rows[2] / (8 / format.bits)}, DType::u8)};
    matrices.format = format;
    if (format.bits != 0) matrices.scales = s.in({2, columns, ceil_div(rows[2], format.block)});
    if (has_zeros && matrices.scales) matrices.zeros = s.in(matrices.scales->shape());
    s.out(grouped_matmul(x, chosen, matrices));
    s.tolerance = {.relative = 1e-4, .of_largest = 1e-5};
  };
  return {
      {"grouped_matmul",
       [=](Sketch& s) {
         multiplies(s, {count(), 1, 19}, 7, {}, false);
         s.calls = {{1}, {0}, {400}};
       }},
      {"grouped_matmul_of_codes",
       [=](Sketch& s) {
         multiplies(s, {2, 3, 2100}, 5, {4, 48}, true);
         multiplies(s, {3, 1, 24}, 130, {2, 7}, false);
         multiplies(s, {1, 1, 33}, 4, {8, 33}, false);
       }},
  };
}

}  // namespace

void add_placing_cases(std::vector<Case>& cases) {
  for (const auto& table : {scatter_cases(), overlap_add_cases(), detection_cases(), grouped_cases()}) {
    cases.insert(cases.end(), table.begin(), table.end());
  }
}

}  // namespace weft::test
