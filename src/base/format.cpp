#include "base/format.h"

#include <fmt/format-inl.h>

// What {fmt}'s own library would define.
template char fmt::detail::decimal_point_impl<char>(fmt::locale_ref);
template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl<char>(fmt::locale_ref);

namespace weft {

std::string detail::format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

void raise_error(ErrorCode code, const std::string& message) { throw Error(code, message); }

std::string to_string(const Ints& values) { return "[" + join(values, ", ") + "]"; }

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_model: return "invalid-model";
    case ErrorCode::unsupported: return "unsupported";
    case ErrorCode::invalid_input: return "invalid-input";
    case ErrorCode::io: return "io";
    case ErrorCode::device: return "device";
    case ErrorCode::internal: break;
  }
  return "internal";
}

std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    if (static_cast<unsigned char>(c) < 0x20) {
      out += str("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out + '"';
}

}  // namespace weft
