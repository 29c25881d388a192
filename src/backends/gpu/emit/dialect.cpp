#include "backends/gpu/emit/dialect.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace weft {
namespace {

constexpr std::pair<std::string_view, std::string_view> kGlslWords[] = {
    {"f32", "float"},
    {"i32", "int"},
    {"u32", "uint"},
    {"vec2u", "uvec2"},
    {"vec4u", "uvec4"},
    {"vec4f", "vec4"},
    {"vec4<i32>", "ivec4"},
    {"vec4<u32>", "uvec4"},
    {"vec4<bool>", "bvec4"},
    {"round", "roundEven"},
    {"bitcast<f32>", "uintBitsToFloat"},
    {"bitcast<u32>", "floatBitsToUint"},
};

constexpr std::pair<std::string_view, std::string_view> kGlslMacros[] = {
    // A function, as `?:` on expressions is a branch, and a hundred of those in a loop hang some compilers.
    {"select(",
     "#define W_SELECT(T) T select(T no, T yes, bool condition) { return condition ? yes : no; }\n"
     "W_SELECT(float) W_SELECT(int) W_SELECT(uint) W_SELECT(bool) W_SELECT(uvec2)\n"
     "W_SELECT(vec4) W_SELECT(ivec4) W_SELECT(uvec4) W_SELECT(bvec4)\n"},
    {"fma(", "#define fma(a, b, c) ((a) * (b) + (c))\n"},
};

bool is_word_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes a name or a number, with its <arguments>, from the front of `text`.
std::string take_word(std::string_view& text) {
  auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_part) - text.begin());
  if (text.substr(length).starts_with('<')) length = text.find('>') + 1;
  std::string_view word = text.substr(0, length);
  text.remove_prefix(length);
  if (skip(word, "array<i32, ")) return str("int[{}]", word.substr(0, word.size() - 1));
  const auto* const known =
      std::ranges::find(kGlslWords, word, [](const auto& entry) { return entry.first; });
  return std::string(known == std::end(kGlslWords) ? word : known->second);
}

}  // namespace

std::string to_glsl(std::string_view dialect) {
  std::string glsl;
  for (const auto& [use, definition] : kGlslMacros) {
    if (dialect.find(use) != std::string_view::npos) glsl += definition;
  }
  std::size_t function_start = 0;
  while (!dialect.empty()) {
    if (skip(dialect, " -> ")) {
      glsl.insert(function_start, take_word(dialect) + " ");
    } else if (!is_word_part(dialect.front())) {
      glsl += dialect.front();
      dialect.remove_prefix(1);
    } else if (skip(dialect, "fn ")) {
      function_start = glsl.size();
    } else if (!skip(dialect, "let ") && !skip(dialect, "var ")) {
      const std::string word = take_word(dialect);
      glsl += skip(dialect, ": ") ? take_word(dialect) + " " + word : word;
    }
  }
  return glsl;
}

}  // namespace weft
