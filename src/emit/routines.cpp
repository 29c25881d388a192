#include "emit/routines.h"

#include <algorithm>
#include <vector>

#include "base/math.h"

namespace weft {
namespace {

void collect(std::string_view code, std::span<const Routine> library, std::vector<std::string_view>& seen,
             std::string& out) {
  for (std::size_t at = code.find("w_"); at != std::string_view::npos; at = code.find("w_", at)) {
    const std::string_view name =
        code.substr(at, code.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", at) - at);
    const bool starts_word = at == 0 || code[at - 1] < 'a' || code[at - 1] > 'z';
    at += name.size();
    if (!starts_word || contains(seen, name)) continue;
    seen.push_back(name);
    const auto routine = std::ranges::find(library, name, &Routine::name);
    ensure(routine != library.end(), "every routine that a shader calls is in the library");
    collect(routine->text, library, seen, out);
    out += routine->text;
    out += '\n';
  }
}

}  // namespace

std::string routines_for(std::string_view code, std::span<const Routine> library) {
  std::vector<std::string_view> seen;
  std::string out;
  collect(code, library, seen, out);
  return out;
}

}  // namespace weft
