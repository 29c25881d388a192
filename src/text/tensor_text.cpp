#include "text/tensor_text.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/math.h"

namespace weft {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kSeparators = " \t\r\n,[]";

// Lower case, with the characters that editors and web pages put in place of plain ones changed back.
std::string plain(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, char>, 3> kLookalikes{
      {{"\u2212", '-'}, {"\u00d7", 'x'}, {"\u00a0", ' '}}};
  std::string out;
  while (!text.empty()) {
    const auto twin =
        std::ranges::find_if(kLookalikes, [&](const auto& pair) { return text.starts_with(pair.first); });
    const char c = twin != kLookalikes.end() ? twin->second : text[0];
    out += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    text.remove_prefix(twin != kLookalikes.end() ? twin->first.size() : 1);
  }
  return out;
}

std::optional<DType> type_named(std::string_view name) {
  if (name == "i1") return DType::boolean;
  if (name.starts_with("si")) return dtype_named(name.substr(1));
  return dtype_named(name.starts_with("ui") ? "u" + std::string(name.substr(2)) : std::string(name));
}

template <class T>
bool parse_whole(std::string_view digits, T& value, int base) {
  const char* const first = std::to_address(digits.begin());
  const auto [stop, error] = std::from_chars(first, first + digits.size(), value, base);
  return error == std::errc() && stop == first + digits.size();
}

std::int64_t parse_int(std::string_view word, DType dtype) {
  if (dtype == DType::boolean && (word == "true" || word == "false")) return word == "true" ? 1 : 0;
  std::string_view digits = word;
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);
  const bool hex = digits.starts_with("0x");
  const auto limit = static_cast<std::uint64_t>(negative ? lowest_int(dtype) : highest_int(dtype));
  std::uint64_t magnitude = 0;
  if (!parse_whole(digits.substr(hex ? 2 : 0), magnitude, hex ? 16 : 10) ||
      magnitude > (negative ? 0 - limit : limit)) {
    fail(ErrorCode::invalid_input, "'{}' is not a whole number that fits in {}", word, dtype);
  }
  return static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude);
}

double parse_float(std::string_view word, DType dtype) {
  const std::string text(word);
  char* stop = nullptr;
  const double value = std::strtod(text.c_str(), &stop);
  if (stop != text.c_str() + text.size()) fail(ErrorCode::invalid_input, "'{}' is not a number", word);
  if (std::isinf(element<double>(make_tensor<double>(dtype, {}, {value}), 0)) &&
      word.find("inf") == std::string_view::npos) {
    fail(ErrorCode::invalid_input, "'{}' is too large for {}", word, dtype);
  }
  return value;
}

template <class Parse>
Tensor fill(const TensorType& type, std::string_view text, Parse parse) {
  std::vector<decltype(parse(text, type.dtype))> values;
  for (std::size_t at = text.find_first_not_of(kSeparators); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kSeparators, at);
    values.push_back(parse(text.substr(at, end - at), type.dtype));
    at = text.find_first_not_of(kSeparators, end);
  }
  Tensor tensor(type.dtype, type.shape);
  if (values.size() == 1) values.assign(tensor.size(), +values[0]);
  if (!values.empty() && values.size() != tensor.size()) {
    fail(ErrorCode::invalid_input, "{} has {} element{}, but {} values were given", tensor_type_text(tensor),
         tensor.size(), tensor.size() == 1 ? "" : "s", values.size());
  }
  write_elements(tensor, 0, std::span(std::as_const(values)));
  return tensor;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

TensorType parse_tensor_type(std::string_view text) {
  const std::string lower = plain(text);
  std::string_view rest = trimmed(lower);
  Ints shape;
  bool sizes_read = true;
  for (std::size_t x = rest.find('x'); x != std::string_view::npos; x = rest.find('x')) {
    sizes_read =
        parse_whole(trimmed(rest.substr(0, x)), shape.emplace_back(), 10) && shape.back() >= 0 && sizes_read;
    rest = trimmed(rest.substr(x + 1));
  }
  const std::optional<DType> dtype = type_named(rest);
  if (!dtype || !sizes_read) {
    fail(ErrorCode::invalid_input,
         "'{}' is not a shape and a type. Write a tensor as 2x3xf32=1,2,3,4,5,6, with the type f16, bf16, "
         "f32, f64, "
         "i8 to i64, u8 to u64 or bool",
         trimmed(text).substr(0, 60));
  }
  return {*dtype, shape};
}

std::string tensor_type_text(const Tensor& tensor) {
  std::string text;
  for (const std::int64_t size : tensor.shape()) text += str("{}x", size);
  if (tensor.dtype() == DType::boolean) return text + "i1";
  return text + (is_unsigned_int(tensor.dtype()) ? str("ui{}", 8 * byte_width(tensor.dtype()))
                                                 : str("{}", tensor.dtype()));
}

Tensor parse_tensor(std::string_view text) {
  const std::size_t equals = text.find('=');
  const TensorType type = parse_tensor_type(text.substr(0, equals));
  const std::string values = equals == std::string_view::npos ? "" : plain(text.substr(equals + 1));
  return is_float(type.dtype) ? fill(type, values, parse_float) : fill(type, values, parse_int);
}

std::string element_text(const Tensor& tensor, std::size_t index) {
  if (is_float(tensor.dtype())) {
    const auto value = element<double>(tensor, index);
    return std::isnan(value) ? "NAN" : str("{:G}", value);
  }
  const auto value = element<std::int64_t>(tensor, index);
  return tensor.dtype() == DType::u64 ? str("{}", static_cast<std::uint64_t>(value)) : str("{}", value);
}

std::string tensor_text(const Tensor& tensor, std::size_t max_elements) {
  // How many brackets meet just before this element.
  const auto brackets = [&](std::size_t index) {
    std::size_t count = 0;
    for (std::size_t d = tensor.shape().size(), block = 1; d > 1; --d, ++count) {
      block *= tensor.shape()[d - 1];
      if (index % block != 0) break;
    }
    return count;
  };
  std::string text = tensor_type_text(tensor) + "=";
  if (tensor.size() == 0) return text;
  const std::size_t shown = std::min(tensor.size(), max_elements);
  for (std::size_t i = 0; i < shown; ++i) {
    if (i > 0) text += brackets(i) == 0 ? " " : std::string(brackets(i), ']');
    text += std::string(brackets(i), '[') + element_text(tensor, i);
  }
  if (shown < tensor.size()) text += "...";
  return shown == 0 ? text : text + std::string(brackets(0), ']');
}

}  // namespace weft
