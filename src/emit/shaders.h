// Prints a kernel as a shader. Binding i of the kernel is named t<i>, and its uniforms `sizes`.
#pragma once

#include <string>

#include "kernels/ir.h"

namespace weft {

// A compute shader with the entry point `main`. The uniforms, if any, are bound last.
std::string print_wgsl(const ir::Kernel& kernel);
// A GLSL ES 3.00 fragment shader. The kernel's last binding is what it draws on.
std::string print_glsl(const ir::Kernel& kernel);

}  // namespace weft
