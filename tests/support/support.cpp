#include "support/support.h"

#include <cmath>

namespace weft::test {

Tensor Random::tensor(DType dtype, const Ints& shape) {
  if (is_float(dtype)) {
    std::vector<double> values(product(shape));
    for (double& value : values) value = static_cast<double>(between(-100000, 100000)) / 100000;
    return make_tensor(dtype, shape, values);
  }
  Ints values(product(shape));
  for (std::int64_t& value : values) {
    value = dtype == DType::boolean ? between(0, 1) : static_cast<std::int64_t>(engine_());
  }
  return make_tensor(dtype, shape, values);
}

namespace {

testing::AssertionResult close_one(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << str("is {}{}, not {}{}", actual.dtype(), actual.shape(), expected.dtype(), expected.shape());
  }
  const std::vector<double> got = elements<double>(actual);
  const std::vector<double> wanted = elements<double>(expected);
  double largest = 0;
  for (const double value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double slack =
        tolerance.absolute + tolerance.of_largest * largest + tolerance.relative * std::abs(wanted[i]);
    const bool near = std::isfinite(wanted[i])
                          ? std::abs(got[i] - wanted[i]) <= slack
                          : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (is_float(actual.dtype()) ? near
                                 : element<std::int64_t>(actual, i) == element<std::int64_t>(expected, i)) {
      continue;
    }
    return testing::AssertionFailure()
           << str("has {} at {} of {}{}, not {}", got[i], i, actual.dtype(), actual.shape(), wanted[i]);
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                               Tolerance tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the number of results differs";
  std::string faults;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (const auto result = close_one(actual[i], expected[i], tolerance); !result) {
      faults += str("\nresult {} {}", i, result.message());
    }
  }
  return faults.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << faults;
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

std::vector<Tensor> random_inputs(const Graph& graph, const Ints& symbols, Random& random) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs) {
    inputs.push_back(random.tensor(graph[id].dtype, sizes_of(graph[id].shape, symbols)));
  }
  return inputs;
}

}  // namespace weft::test
