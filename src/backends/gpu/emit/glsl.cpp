#include "backends/gpu/emit/dialect.h"
#include "backends/gpu/emit/printer.h"
#include "backends/gpu/emit/routines.h"
#include "backends/gpu/emit/shaders.h"
#include "base/math.h"

namespace weft {
namespace {

class GlslPrinter final : Printer {
 public:
  using Printer::Printer;

  Shader print() {
    ensure(kernel.bindings.back().is_written, "a fragment shader ends by writing its texel");
    const std::string statements = body();
    Shader shader{.directives = "#version 300 es\nprecision highp float;\nprecision highp int;\n"};
    for (std::size_t i = 0; i < kernel.bindings.size(); ++i) {
      const std::string_view prefix = kernel.bindings[i].scalar == DType::u32 ? "u" : "";
      const std::string declaration = kernel.bindings[i].is_written
                                          ? str("out {}vec4 t{};\n", prefix, i)
                                          : str("uniform highp {}sampler2D t{};\n", prefix, i);
      shader.bindings.push_back({declaration, declaration});
    }
    if (!kernel.uniforms.empty()) {
      shader.code = str("uniform ivec4 sizes[{}];\n", ceil_div(std::ssize(kernel.uniforms), 4));
    }
    // Nothing sets `zero`. On Metal, ANGLE compiles a shader with fast math unless it calls isnan.
    shader.code += "uniform uint zero;\n";
    shader.code += to_glsl(str("{}void main() {{\n  if (isnan(uintBitsToFloat(zero))) {{ return; }}\n{}}}\n",
                               routines_for(statements, hidden_zero()), statements));
    return shader;
  }

 private:
  std::string_view hidden_zero() const override { return "zero"; }
  bool infers_types() const override { return false; }

  std::string own_form(const ir::Instruction& i) const override {
    if (i.kind == ir::Kind::fragment) return str("int(gl_FragCoord.{})", kLanes[i.immediate]);
    if (i.kind == ir::Kind::load_texel) {
      return str("texelFetch(t{}, ivec2({}, {}), 0){}", i.immediate, arg(i, 0), arg(i, 1),
                 i.type.width == 1 ? ".x" : "");
    }
    ensure(i.kind == ir::Kind::store_texel, "a fragment shader has only textures");
    return str("t{} = {}({});", i.immediate, type_name({kernel[i.args[2]].type.scalar, 4}), arg(i, 2));
  }
};

}  // namespace

Shader print_glsl(const ir::Kernel& kernel) { return GlslPrinter(kernel).print(); }

}  // namespace weft
