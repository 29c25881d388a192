#include "import/onnx/context.h"

#include "import/host_values.h"

namespace weft::onnx {

Value Context::operator[](std::size_t input) const {
  const std::optional<Value> value = input < inputs_.size() ? inputs_[input] : std::nullopt;
  if (!value) invalid("input {} is missing", input);
  return *value;
}

std::vector<Value> Context::inputs() const {
  std::vector<Value> values{(*this)[0]};
  for (std::size_t i = 1; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

Shape Context::dims(std::size_t input) const { return host_dims((*this)[input]); }

std::vector<double> Context::numbers(std::size_t input) const {
  return elements<double>(host_tensor((*this)[input]));
}

Shape Context::dims(std::string_view attribute, std::size_t input, std::int64_t since) {
  if (opset < since) return to_shape(ints(attribute));
  return has(input) ? dims(input) : Shape();
}

Ints Context::ints(std::string_view attribute, std::size_t input, std::int64_t since) {
  return fixed(dims(attribute, input, since));
}

const AttributeProto* Context::find(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  if (found == node_.attributes.end()) return nullptr;
  return read_.emplace_back(&*found);
}

// A writer may leave out a number that is zero.
std::int64_t Context::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  if (const AttributeProto* attribute = find(name)) {
    if (!attribute->floats.empty()) invalid("the attribute '{}' must be an integer", name);
    return attribute->ints.empty() ? 0 : attribute->ints[0];
  }
  if (!fallback) invalid("the attribute '{}' is missing", name);
  return *fallback;
}

float Context::real(std::string_view name, float fallback) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return fallback;
  if (!attribute->ints.empty()) invalid("the attribute '{}' must be a float", name);
  return attribute->floats.empty() ? 0 : attribute->floats[0];
}

std::string Context::text(std::string_view name, std::string_view fallback) {
  const AttributeProto* attribute = find(name);
  return attribute != nullptr && !attribute->text.empty() ? attribute->text : std::string(fallback);
}

std::vector<std::string> Context::texts(std::string_view name) {
  const AttributeProto* attribute = find(name);
  return attribute != nullptr ? attribute->texts : std::vector<std::string>();
}

Ints Context::ints(std::string_view name, const Ints& fallback) {
  const AttributeProto* attribute = find(name);
  return attribute != nullptr && !attribute->ints.empty() ? attribute->ints : fallback;
}

std::vector<double> Context::reals(std::string_view name) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return {};
  return {attribute->floats.begin(), attribute->floats.end()};
}

Value Context::tensor(std::string_view name) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr || !attribute->tensor) invalid("the attribute '{}' must be a tensor", name);
  return load_tensor_(*attribute->tensor);
}

void Context::check_attributes_read() const {
  for (const AttributeProto& attribute : node_.attributes) {
    if (!contains(read_, &attribute)) unsupported("the attribute '{}' is not supported", attribute.name);
  }
}

}  // namespace weft::onnx
