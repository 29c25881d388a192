// What an operator's importer sees of its node, and the table that names the importers.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/math.h"
#include "import/common/results.h"
#include "import/common/shapes.h"
#include "import/onnx/proto.h"

namespace weft::onnx {

using namespace common;

class Context {
 public:
  using LoadTensor = std::function<Value(const TensorProto&)>;

  Context(Graph& graph, const NodeProto& node, std::vector<std::optional<Value>> inputs, std::int64_t opset,
          const LoadTensor& load_tensor)
      : graph(graph), opset(opset), node_(node), inputs_(std::move(inputs)), load_tensor_(load_tensor) {}

  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input]; }
  Value operator[](std::size_t input) const;
  std::vector<Value> inputs() const;
  std::size_t output_count() const { return node_.outputs.size(); }
  bool wants(std::size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  // An input's elements, known on the host.
  Shape dims(std::size_t input) const;
  std::vector<double> numbers(std::size_t input) const;
  // A list that was an attribute before opset `since`, and is an input from then on. Empty if absent.
  Shape dims(std::string_view attribute, std::size_t input, std::int64_t since);
  Ints ints(std::string_view attribute, std::size_t input, std::int64_t since);

  // Attributes. One that no importer asks for makes the node unsupported, so none is silently ignored.
  bool has(std::string_view name) { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, float fallback);
  std::string text(std::string_view name, std::string_view fallback);
  std::vector<std::string> texts(std::string_view name);
  Ints ints(std::string_view name, const Ints& fallback = {});
  std::vector<double> reals(std::string_view name);
  Value tensor(std::string_view name);
  void ignore(std::string_view name) { find(name); }
  void check_attributes_read() const;

  Graph& graph;
  const std::int64_t opset;

 private:
  const AttributeProto* find(std::string_view name);

  const NodeProto& node_;
  std::vector<std::optional<Value>> inputs_;
  const LoadTensor& load_tensor_;
  std::vector<const AttributeProto*> read_;
};

struct Operator {
  std::string_view name;
  Results (*import)(Context&);
};

// Each family's file has one such table.
std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> window_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> scatter_operators();
std::span<const Operator> ordering_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> patch_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> spectral_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> recurrent_operators();

}  // namespace weft::onnx
