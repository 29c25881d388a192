#pragma once

#include "program/model_file.h"

namespace weft {

// Tells the format by content, and reads all but the weights.
std::unique_ptr<ModelFile> open_model(const SourcePtr& source);

}  // namespace weft
