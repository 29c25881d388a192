// A fused graph as shaders, with sizes still written over the open dims.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lower/fusion.h"

namespace weft {

struct Plan {
  // One for each step of the fusion.
  struct Dispatch {
    std::string shader;
    std::string description;
    std::vector<NodeId> tensors;  // by binding; ir::kResult is what it writes
    std::vector<Expr> uniforms;
    Expr groups;
  };

  std::shared_ptr<const Fusion> fusion;
  std::vector<Dispatch> dispatches;
  std::vector<Condition> guards;  // the sizes that it serves
};

// `symbols` are one call's sizes. They steer the schedules, and the guards say how far those choices hold.
Plan make_plan(std::shared_ptr<const Fusion> fusion, const Target& target, const Ints& symbols);

}  // namespace weft
