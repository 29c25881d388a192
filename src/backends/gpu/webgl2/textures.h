// Folds each tensor into the two axes of a texture, and shares textures between tensors. A tensor's rows,
// padded to whole texels, are the texture's rows: wrapping every tensor at one width scatters a warp's
// fetches, and takes up to twice as long.
#pragma once

#include "backends/gpu/guards.h"
#include "backends/gpu/target.h"
#include "plan/memory.h"

namespace weft {

// A tensor that leaves the model is `shared`: its width does not follow an open size, so that whoever takes
// it next need not plan again for each.
Texture choose_texture(const Storage& storage, bool shared, const Target& target, Guards& guards);

// A draw may not sample its target, so a texture holds one tensor at a time, in its first rows and columns.
// The tensors come in the order that they are written.
MemoryPlan plan_textures(const std::vector<Lifetime>& tensors);

}  // namespace weft
