#include "backends/cpu/lower/composites.h"

#include "backends/cpu/lower/placing.h"
#include "graph/composites/scan.h"
#include "graph/composites/top_k.h"

namespace weft::cpu {
namespace {

using Operands = std::vector<Operand>;
using Terms = std::vector<Term>;

// A step whose tasks are whole rows, or for a scan, some of their columns.
void add_row_step(Builder& b, simd::Step step, const Term& x, double cycles_an_element, Size least_columns) {
  constexpr std::int64_t kLeastTaskElements = 8 << 10;
  step.dtype = x.dtype();
  step.left = place_of(x.result());
  step.grid.task_columns = step.grid.columns;
  step.grid.task_rows =
      std::clamp<Size>(static_cast<Size>(kLeastTaskElements * step.grid.rows / x.count()), 1, step.grid.rows);
  b.assembler.add_step(step, nullptr, cycles_an_element * static_cast<double>(x.count()), least_columns);
}

Term in_registers(Builder& b, Term x) {
  const DType dtype = simd::register_type(x.dtype());
  return b.dense(std::move(x), dtype);
}

Terms lower_scan(const Site& site, Operands operands) {
  const auto [fn, axis] = site.node.as<attr::Scan>();
  const Term x = in_registers(site.b, std::move(operands[0].term));
  const Term result = site.b.assembler.add_tensor(x.dtype(), x.count());
  const auto rows = static_cast<Size>(product(Ints(site.shape.begin(), site.shape.begin() + axis)));
  const auto depth = static_cast<Size>(site.shape[axis]);
  const auto columns = static_cast<Size>(x.count() / rows / depth);
  const simd::Step step{.kernel = simd::Kernel::scan,
                        .fn = fn,
                        .grid = {.rows = rows, .columns = columns},
                        .depth = depth,
                        .result = place_of(result.result())};
  add_row_step(site.b, step, x, columns == 1 ? 4 : 1, 4 * site.b.assembler.shape.lanes);
  return {site.b.cast(result, site.node.dtype)};
}

Terms lower_top_k(const Site& site, Operands operands) {
  const DType dtype = operands[0].term.dtype();
  const Term x = in_registers(site.b, std::move(operands[0].term));
  const std::int64_t count = product(site.shape);
  const Term values = site.b.assembler.add_tensor(x.dtype(), count);
  const Term positions = site.b.assembler.add_tensor(DType::i32, count);
  const auto kept = static_cast<Size>(site.shape.back());
  const simd::Step step{.kernel = simd::Kernel::top_k,
                        .fn = site.node.as<attr::TopK>().largest ? Fn::max : Fn::min,
                        .grid = {.rows = static_cast<Size>(count / kept), .columns = kept},
                        .depth = static_cast<Size>(operands[0].shape.back()),
                        .result = place_of(values.result()),
                        .second_result = place_of(positions.result())};
  add_row_step(site.b, step, x, 4, kept);
  return {site.b.cast(values, dtype), positions};
}

Terms lower_normalised(const Site& site, Operands operands) {
  return {lower_normalisation(site, std::move(operands[0]))};
}

struct CompositeRow {
  Op op;
  Terms (*lower)(const Site&, Operands);
};

constexpr CompositeRow kComposites[] = {
    {.op = Op::softmax, .lower = lower_normalised},
    {.op = Op::log_softmax, .lower = lower_normalised},
    {.op = Op::layer_norm, .lower = lower_normalised},
    {.op = Op::rms_norm, .lower = lower_normalised},
    {.op = Op::attention, .lower = lower_attention},
    {.op = Op::scan, .lower = lower_scan},
    {.op = Op::top_k, .lower = lower_top_k},
    {.op = Op::rnn, .lower = lower_recurrent},
    {.op = Op::gru, .lower = lower_recurrent},
    {.op = Op::lstm, .lower = lower_recurrent},
    {.op = Op::scatter, .lower = lower_scatter},
    {.op = Op::scatter_along, .lower = lower_scatter},
    {.op = Op::overlap_add, .lower = lower_overlap_add},
    {.op = Op::overlap_add_image, .lower = lower_overlap_add_image},
    {.op = Op::roi_align, .lower = lower_roi_align},
    {.op = Op::grouped_matmul, .lower = lower_grouped_matmul},
    {.op = Op::suppression, .lower = lower_suppression},
};

const CompositeRow* row_of(Op op) {
  const CompositeRow* const row = std::ranges::find(kComposites, op, &CompositeRow::op);
  return row == std::end(kComposites) ? nullptr : row;
}

}  // namespace

bool has_kernel(Op composite) { return row_of(composite) != nullptr; }

std::vector<Term> lower_composite(const Site& site, std::vector<Operand> operands) {
  const CompositeRow* const row = row_of(site.node.op);
  if (row == nullptr) fail(ErrorCode::internal, "internal error: the CPU has no kernel for {}", site.node.op);
  return row->lower(site, std::move(operands));
}

}  // namespace weft::cpu
