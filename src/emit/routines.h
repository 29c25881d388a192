// The library of shader functions. A routine's name starts with w_, and using the name is what brings it in.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace weft {

struct Routine {
  std::string_view name;
  std::string_view text;
};

std::span<const Routine> wgsl_routines();

// The routines that `code` needs, directly or through one another: each once, after those that it calls.
std::string routines_for(std::string_view code, std::span<const Routine> library);

}  // namespace weft
