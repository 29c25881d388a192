// Prints a kernel as a WGSL compute shader with the entry point `main`.
#pragma once

#include <string>

#include "kernels/ir.h"

namespace weft {

// Bindings are numbered as the kernel lists them, and the uniforms, if any, come last.
std::string print_wgsl(const ir::Kernel& kernel);

}  // namespace weft
