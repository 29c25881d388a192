// A model's input or output, as its file describes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/tensor.h"

namespace weft {

struct DeclaredDim {
  std::int64_t size = -1;  // negative where each call chooses it
  std::string name;        // of an open dim; may be empty
};

struct Declaration {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<DeclaredDim>> shape;  // none where even the rank is open
};

}  // namespace weft
