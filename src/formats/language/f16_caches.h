// At precision f16, a language model's caches take half the room. It is done to the graph, so that it serves
// a compiled model too.
#pragma once

#include "graph/model_file.h"

namespace weft::language {

inline bool is_language_model(const ModelFile& file) { return file.documents.contains("decoder.json"); }

void store_caches_as_f16(std::unique_ptr<ModelFile>& file);

}  // namespace weft::language
