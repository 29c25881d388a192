// String formatting and error raising, with {fmt}'s code kept in one translation unit.
#pragma once

#include <fmt/base.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/error.h"

namespace weft {

using Ints = std::vector<std::int64_t>;

// "[1, 3, 224, 224]"
std::string to_string(const Ints& values);
std::string_view to_string(ErrorCode code);

namespace detail {

// Any type with a `to_string` can be a format argument.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); } && !std::is_arithmetic_v<T>) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class... Args>
using Pattern = fmt::format_string<decltype(printable(std::declval<const Args&>()))...>;

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
std::string str(detail::Pattern<Args...> pattern, const Args&... args) {
  return detail::format_printable(pattern.get(), detail::printable(args)...);
}

[[noreturn]] void raise_error(ErrorCode code, const std::string& message);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, detail::Pattern<Args...> pattern, const Args&... args) {
  raise_error(code, str(pattern, args...));
}

template <class... Args>
[[noreturn]] void invalid(detail::Pattern<Args...> pattern, const Args&... args) {
  raise_error(ErrorCode::invalid_model, str(pattern, args...));
}

template <class... Args>
[[noreturn]] void unsupported(detail::Pattern<Args...> pattern, const Args&... args) {
  raise_error(ErrorCode::unsupported, str(pattern, args...));
}

// Checks one of Weft's own invariants. It stays on in release builds: an error beats a wrong result.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) fail(ErrorCode::internal, "internal error: expected that {}", invariant);
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) text += separator;
    text += show(item);
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return str("{}", item); });
}

// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

}  // namespace weft
