// Models and other files on disk.
#pragma once

#include <filesystem>

#include "runtime/module.h"
#include "weft/weft.h"

namespace weft {

inline constexpr std::string_view kStandardInput = "/dev/stdin";

SourcePtr open_file(const std::filesystem::path& path);

// Opens the model, which may be a folder, and the files beside it that hold its weights.
Module open_module(const std::filesystem::path& given, const std::map<std::string, std::int64_t>& dims,
                   Precision precision = Precision::f32);

}  // namespace weft
