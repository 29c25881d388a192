// Puts one call's sizes into a plan, and lays out its memory.
#pragma once

#include <functional>

#include "lower/plan.h"
#include "runtime/command_list.h"

namespace weft {

// Give the numbers that a command list knows these by.
struct Numbering {
  std::function<std::uint32_t(const std::string&)> shader;
  std::function<std::uint32_t(NodeId, Ints stored_shape)> weight;
};

CommandList record_plan(const Plan& plan, const Target& target, const Ints& symbols,
                        const Numbering& numbering);

}  // namespace weft
