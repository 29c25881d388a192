#include "backends/cpu/lower/placing.h"

#include "graph/composites/grouped_matmul.h"
#include "graph/composites/overlap_add.h"
#include "graph/composites/roi_align.h"
#include "graph/composites/suppression.h"

namespace weft::cpu {
namespace {

Size as_size(std::int64_t count) { return static_cast<Size>(count); }

simd::Place dense_place(Builder& b, const Operand& x, DType dtype) {
  return place_of(b.dense(x.term, dtype).result());
}

// Tasks start as whole rows, of about so much work.
simd::Grid grid_of_rows(std::int64_t rows, std::int64_t columns, double cycles) {
  constexpr double kTaskCycles = 32 << 10;
  const auto all = static_cast<double>(rows);
  return {.rows = as_size(rows),
          .columns = as_size(columns),
          .task_rows = static_cast<Size>(std::clamp(kTaskCycles * all / cycles, 1.0, all)),
          .task_columns = as_size(columns)};
}

simd::Taps taps_along(const Site& site, const attr::OverlapAdd& axis, std::int64_t taps,
                      std::int64_t windows) {
  return {.width = as_size(axis.length.evaluate(site.symbols)),
          .input_width = as_size(windows),
          .size = as_size(taps),
          .stride = as_size(axis.stride),
          .dilation = as_size(axis.dilation),
          .before = as_size(axis.before.evaluate(site.symbols))};
}

// Gives the step its grid and its tensors.
std::vector<Term> add_windows(const Site& site, const Operand& x, std::int64_t rows, std::int64_t columns,
                              simd::Step step) {
  step.dtype = simd::register_type(site.node.dtype);
  const Term result = site.b.assembler.add_tensor(step.dtype, product(site.shape));
  const auto cycles = static_cast<double>(product(x.shape) + result.count());
  step.grid = grid_of_rows(rows, columns, cycles);
  step.left = dense_place(site.b, x, step.dtype);
  step.result = place_of(result.result());
  site.b.assembler.add_step(step, nullptr, cycles, step.grid.columns);
  return {site.b.cast(result, site.node.dtype)};
}

}  // namespace

std::vector<Term> lower_scatter(const Site& site, std::vector<Operand> operands) {
  Builder& b = site.b;
  const std::int64_t updates = product(operands[2].shape);
  if (updates == 0) return {operands[0].term};
  const DType dtype = simd::register_type(site.node.dtype);
  const Term result = b.assembler.add_tensor(dtype, product(site.shape));
  b.write(b.cast(operands[0].term, dtype), result);
  const std::int64_t rows = site.shape.size() == 3 ? site.shape[0] : 1;
  const std::int64_t columns = site.shape.back();
  const double cycles = 2.0 * static_cast<double>(updates);
  simd::Step step{.kernel = simd::Kernel::scatter,
                  .fn = site.node.as<attr::Scatter>().fn,
                  .dtype = dtype,
                  .grid = grid_of_rows(rows, columns, cycles),
                  .depth = as_size(updates / rows / columns),
                  .left = dense_place(b, operands[2], dtype),
                  .right = dense_place(b, operands[1], DType::i64),
                  .result = place_of(result.result())};
  step.extent = as_size(result.count() / rows / columns);
  step.indexes_each_column = product(operands[1].shape) == updates;
  b.assembler.add_step(step, nullptr, cycles, step.grid.columns);
  return {b.cast(result, site.node.dtype)};
}

std::vector<Term> lower_overlap_add(const Site& site, std::vector<Operand> operands) {
  const Ints& shape = operands[0].shape;
  return add_windows(site, operands[0], shape[0] * shape[2], shape[4],
                     {.kernel = simd::Kernel::overlap_add,
                      .depth = as_size(shape[2]),
                      .taps = taps_along(site, site.node.as<attr::OverlapAdd>(), shape[1], shape[3])});
}

std::vector<Term> lower_overlap_add_image(const Site& site, std::vector<Operand> operands) {
  const auto& [down, across] = site.node.as<attr::OverlapAddImage>();
  const Ints& shape = operands[0].shape;
  return add_windows(site, operands[0], shape[0], 1,
                     {.kernel = simd::Kernel::overlap_add_image,
                      .taps = taps_along(site, across, shape[2], shape[4]),
                      .taps_down = taps_along(site, down, shape[1], shape[3])});
}

std::vector<Term> lower_roi_align(const Site& site, std::vector<Operand> operands) {
  // Where the channels lie apart, a task takes only as many as have their lines in the cache together.
  constexpr Size kScatteredChannels = 16;
  Builder& b = site.b;
  const auto& given = site.node.as<attr::RoiAlign>();
  const Ints& shape = operands[0].shape;
  const double reads = 4.0 * static_cast<double>(product(site.shape)) *
                       static_cast<double>(given.samples > 0 ? given.samples * given.samples : 4);
  // Bringing the channels together pays if each element is read about once.
  Term x = b.cast(operands[0].term, DType::f32);
  std::optional<Ints> strides = x.strides_over(shape);
  if (!strides || (strides->back() != 1 && reads > static_cast<double>(x.count()))) {
    x = b.dense(x);
    strides = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
  }
  const Term result = b.assembler.add_tensor(DType::f32, product(site.shape));
  simd::Step step{.kernel = simd::Kernel::roi_align,
                  .fn = given.averages ? Fn::add : Fn::max,
                  .grid = grid_of_rows(site.shape[0], shape[3], reads),
                  .left = place_of(x.result()),
                  .right = dense_place(b, operands[1], DType::f32),
                  .result = place_of(result.result())};
  step.third = dense_place(b, operands[2], DType::i32);
  step.regions = {.bin_rows = as_size(given.rows),
                  .bin_columns = as_size(given.columns),
                  .samples = as_size(given.samples)};
  std::ranges::transform(shape, step.regions.sizes.begin(), as_size);
  std::ranges::transform(*strides, step.regions.strides.begin(), as_size);
  if (strides->back() != 1) step.grid.task_columns = std::min(step.grid.columns, kScatteredChannels);
  b.assembler.add_step(step, nullptr, reads, kScatteredChannels);
  return {b.cast(result, site.node.dtype)};
}

// Few of the matrices may be chosen, so each is cut into many tasks.
std::vector<Term> lower_grouped_matmul(const Site& site, std::vector<Operand> operands) {
  constexpr Size kTaskColumns = 128;
  Builder& b = site.b;
  const auto [bits, block] = site.node.as<attr::GroupedMatmul>();
  const Size depth = as_size(operands[0].shape[2]);
  const Size columns = as_size(site.shape[2]);
  const Term result = b.assembler.add_tensor(DType::f32, product(site.shape));
  simd::Step step{.kernel = simd::Kernel::grouped_product,
                  .grid = {.batches = as_size(operands[2].shape[0]),
                           .columns = columns,
                           .task_columns = std::min(columns, kTaskColumns)},
                  .depth = depth,
                  .left = dense_place(b, operands[0], DType::f32),
                  .right = dense_place(b, operands[2], bits != 0 ? DType::u8 : DType::f32),
                  .result = place_of(result.result())};
  step.third = dense_place(b, operands[1], DType::i32);
  step.extent = as_size(site.shape[0] * site.shape[1]);
  step.groups = {.bits = static_cast<int>(bits),
                 .block = as_size(std::min<std::int64_t>(block, depth)),
                 .choices = as_size(site.shape[1] / operands[0].shape[1])};
  if (bits != 0) step.groups.scales = dense_place(b, operands[3], DType::f32);
  if (operands.size() > 4) step.groups.zeros = dense_place(b, operands[4], DType::f32);
  b.assembler.add_step(step, nullptr, static_cast<double>(result.count()) * static_cast<double>(depth) / 8,
                       kTaskColumns);
  return {b.cast(result, site.node.dtype)};
}

std::vector<Term> lower_suppression(const Site& site, std::vector<Operand> operands) {
  Builder& b = site.b;
  const std::int64_t rows = site.shape[0] * site.shape[1];
  const std::int64_t most = site.shape[2];
  const std::int64_t boxes = operands[1].shape[2];
  const Term limits = b.assembler.add_tensor(DType::f32, 2);
  for (const std::int64_t i : {0, 1}) b.write(operands[2 + i].term, b.slice(limits, {2}, {i}, {1}));
  const Term places = b.assembler.add_tensor(DType::i32, rows * most);
  const Term bests = b.assembler.add_tensor(DType::f32, rows * most);
  const auto cycles = static_cast<double>(rows * (boxes + 100 * most));
  simd::Step step{.kernel = simd::Kernel::suppression,
                  .grid = grid_of_rows(rows, most, cycles),
                  .depth = as_size(boxes),
                  .left = dense_place(b, operands[0], DType::f32),
                  .right = dense_place(b, operands[1], DType::f32),
                  .result = place_of(places.result()),
                  .second_result = place_of(bests.result())};
  step.third = place_of(limits.result());
  step.scratch = place_of(b.assembler.add_tensor(DType::i32, rows * (2 * boxes + 5 * most)).result());
  step.extent = as_size(site.shape[1]);
  step.orders_corners = site.node.as<attr::Suppression>().orders_corners;
  step.drops_at_limit = site.node.as<attr::Suppression>().drops_at_limit;
  b.assembler.add_step(step, nullptr, cycles, step.grid.columns);
  return {places, bests};
}

}  // namespace weft::cpu
